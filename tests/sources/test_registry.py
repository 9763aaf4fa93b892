"""Messages in Schema Registry framing, from Confluent's serialiser and a mock registry."""

import json
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.monitor.rig import Rig
from tests.programs import wait_for
from tests.sources.feeds import counted, running

FIELDS = {
    "score": "double",
    "label": ["null", "int"],
    "timestamp": {"type": "long", "logicalType": "timestamp-millis"},
}
SCHEMA = json.dumps(
    {
        "type": "record",
        "name": "Scored",
        "fields": [{"name": k, "type": v} for k, v in FIELDS.items()],
    }
)
FRAMED_JSON = b'\0\0\0\0\x09{"score": 0.2, "label": 0}'
WHEN = datetime(2026, 2, 1, tzinfo=UTC)


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.failure:
            self.answer(self.server.failure, {"error_code": 50001, "message": "down"})
        elif self.path.partition("?")[0] == "/schemas/ids/7":
            self.answer(200, {"schema": SCHEMA})
        else:
            self.answer(404, {"error_code": 40403, "message": "Schema not found"})

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200, {"id": 7, "version": 1, "subject": "t-value", "schema": SCHEMA})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.failure, server.url = None, f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def avro(registry, score):
    serialiser = AvroSerializer(SchemaRegistryClient({"url": registry.url}), SCHEMA)
    event = {"score": score, "label": 1, "timestamp": WHEN}
    return serialiser(event, SerializationContext("t", MessageField.VALUE))


def reading(cluster, **more):
    return Rig(sources=[cluster.settings("t")["sources"][0] | more])


def test_avro_and_framed_json_count_and_poison_is_passed(cluster, registry):
    good = avro(registry, 0.9)
    cluster.send("t", good, good[:8], b"\0\0\0\0\x63" + good[5:], FRAMED_JSON)
    with running(rig := reading(cluster, schema_registry=registry.url)):
        wait_for(lambda: counted(rig) == 2)
    assert (rig.result().metrics["roc_auc"], rig.result().start) == (1, WHEN)
    unknown, cut = (each.message for each in rig.engine.recent_rejections())
    assert (unknown, cut[:24]) == ("the registry has no schema 99", "not Avro of the schema 7")


@pytest.mark.slow
def test_framed_json_needs_no_registry_and_avro_asks_for_one(cluster, registry):
    cluster.send("t", avro(registry, 0.9), FRAMED_JSON)
    with running(rig := reading(cluster)):
        wait_for(lambda: counted(rig) == 1)
    assert "set schema_registry" in rig.engine.recent_rejections()[0].message


@pytest.mark.slow
@pytest.mark.parametrize("status", [401, 503])
def test_a_registry_that_fails_pauses_the_source_and_loses_nothing(
    cluster, registry, caplog, status
):
    cluster.send("t", FRAMED_JSON, *(avro(registry, n / 10) for n in range(5)))
    registry.failure = status
    options = {"url": registry.url, "basic.auth.user.info": "key:hunter2"}
    with running(rig := reading(cluster, schema_registry=options)) as source:
        wait_for(lambda: "does not give the schema 7" in caplog.text)
        assert (source.health().up, counted(rig)) == (False, 0)
        registry.failure = None
        wait_for(lambda: source.health().up and source.health().lag == 0)
    assert (counted(rig), source.health().rows["rejected"]) == (6, 0)
    assert "hunter2" not in caplog.text

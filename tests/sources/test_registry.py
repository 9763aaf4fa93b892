"""Messages in Schema Registry framing, from Confluent's serialiser and a mock registry."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Thread
from uuid import UUID

import fastavro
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
        elif self.path in self.server.answers:
            self.answer(200, self.server.answers[self.path])
        elif self.path.partition("?")[0] == "/schemas/ids/7":
            self.answer(200, {"schema": SCHEMA})
        elif self.path.startswith(f"/schemas/ids/{2**31}"):  # it is no Java int
            self.answer(404, {"error_code": 404, "message": "HTTP 404 Not Found"})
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
        server.answers = {}
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def avro(registry, score):
    serialiser = AvroSerializer(SchemaRegistryClient({"url": registry.url}), SCHEMA)
    event = {"score": score, "label": 1, "timestamp": WHEN}
    return serialiser(event, SerializationContext("t", MessageField.VALUE))


def record(name="Scored", **fields):
    fields = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": fields}


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def framed(number, schema, **values):
    fastavro.schemaless_writer(payload := BytesIO(), schema, values)
    return b"\0" + number.to_bytes(4) + payload.getvalue()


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
def test_an_id_that_no_registry_can_have_is_rejected_at_once(cluster, registry):
    good = avro(registry, 0.9)
    cluster.send("t", b"\0\x80\0\0\0" + good[5:], good)
    with running(rig := reading(cluster, schema_registry=registry.url)):
        wait_for(lambda: counted(rig) == 1, 20)
    assert rig.engine.recent_rejections()[0].message == f"the registry has no schema {2**31}"


@pytest.mark.slow
def test_each_topic_has_the_schema_of_its_own_context(cluster, registry):
    schemas = {
        "t": record(score="double", label="int"),
        "u": record(label="int", score="double"),
        "v": record(note="string", label="int", score="double"),
    }
    for topic, schema in schemas.items():
        subject = "" if topic == "v" else f"?subject={topic}-value"  # v's is named after its record
        registry.answers[f"/schemas/ids/1{subject}"] = {"schema": json.dumps(schema)}
        cluster.send(topic, framed(1, schema, score=0.75, label=1, note="n"))
    source = cluster.settings(*schemas)["sources"][0] | {"schema_registry": registry.url}
    with running(rig := Rig(sources=[source])):
        wait_for(lambda: counted(rig) + len(rig.engine.recent_rejections()) == 3, 20)
    assert (rig.counts(), rig.result().metrics["mean_score"]) == ((3, 0, 0), 0.75)


@pytest.mark.slow
def test_an_odd_value_costs_its_message_only_in_a_field_that_is_used(cluster, registry):
    odd = {
        "ends": (logical("long", "timestamp-micros"), 2**63 - 1),
        "starts": (["null", logical("long", "local-timestamp-millis")], -(2**63)),
        "days": ({"type": "array", "items": logical("int", "date")}, [2**31 - 1]),
        "clock": (logical("int", "time-millis"), 86_400_000),
        "trace": (logical("string", "uuid"), ""),
    }
    inner = record("Inner", **{name: kind for name, (kind, _) in odd.items()})
    fields = FIELDS | {"note": "bytes", "first": inner, "second": "Inner"}
    registry.answers["/subjects/inner/versions/1?deleted=true"] = {"schema": json.dumps(inner)}
    registry.answers["/schemas/ids/1"] = {
        "schema": json.dumps(record(**fields | {"note": "string", "first": "Inner"})),
        "references": [{"name": "Inner", "subject": "inner", "version": 1}],
    }
    inner["fields"][-1]["type"] = "string"  # fastavro would not write what is no UUID
    values = {name: value for name, (_, value) in odd.items()}
    event = {"score": 0.5, "label": 1, "note": b"\xff", "first": values, "second": values}
    cluster.send(
        "t", *(framed(1, record(**fields), **event, timestamp=t) for t in (2**63 - 1, WHEN))
    )
    with running(rig := reading(cluster, schema_registry=registry.url)) as source:
        wait_for(lambda: sum(source.health().rows.values()) == 2, 20)
    (rejection,) = rig.engine.recent_rejections()
    assert (counted(rig), rejection.reason) == (1, "timestamp_invalid")


@pytest.mark.slow
def test_each_type_is_read_as_its_value(cluster, registry):
    loan = UUID("0190163d-8694-739b-aea5-966c26f8ad91")
    sixteen = {"type": "fixed", "name": "Sixteen", "size": 16}
    decimal = logical("bytes", "decimal", precision=9, scale=3)
    enum = {"type": "enum", "name": "Answer", "symbols": ["no", "yes"]}
    events = [  # for each field, its type and its value
        {"id": (sixteen, loan.bytes), "label": ("bytes", b"\1"), "score": ("float", 0.7)},
        {"id": (decimal, Decimal(7)), "label": (enum, "yes"), "score": (decimal, Decimal("0.7"))},
        {"id": (sixteen, b"L-8".ljust(16, b"\0")), "score": (["null", "float"], 0.7)},
    ]
    for number, event in enumerate(events, 1):
        schema = record(**{name: kind for name, (kind, _) in event.items()})
        registry.answers[f"/schemas/ids/{number}"] = {"schema": json.dumps(schema)}
        cluster.send("t", framed(number, schema, **{n: value for n, (_, value) in event.items()}))
    with running(rig := reading(cluster, schema_registry=registry.url)) as source:
        wait_for(lambda: sum(source.health().rows.values()) == 3, 20)
    assert (rig.counts(), rig.result().metrics["mean_score"]) == (
        (2, 0, 1),
        pytest.approx(0.7, 1e-12),
    )
    rig.send(*({"id": name, "label": 0} for name in (str(loan), 7, "L-8")))
    assert rig.counts() == (0, 3, 0)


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

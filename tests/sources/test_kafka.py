import logging
import signal
import subprocess
import sys
from zlib import crc32

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from streameval.errors import StreamevalError
from streameval.sources import build
from tests.monitor.rig import Rig
from tests.programs import ROOT, wait_for
from tests.sources.feeds import counted, lines, rejections, running

GOOD = lines(0, 1).strip()


def overflow(cluster, topic, partition=0):
    """The mock keeps about 5 MB of a partition. Blank messages hold no events."""
    for _ in range(12):
        cluster.send(topic, b" " * 900_000, partition=partition)


def test_every_shape_of_message_counts_and_poison_is_passed(cluster, caplog, monkeypatch):
    cluster.send("scores", b'{"id": 1, "score": 0.9}', partition=1)
    cluster.send("labels", b'{"id": 1, "label": 1}')
    shapes = [
        None,
        b"\0\0\0\0\x07avro\n\xff\n",
        b'[{"score": 0.1, "label": 0}, {"score": NaN}]',
        lines(0, 2),
        b'{\n  "score": 0.2,\n  "label": 0\n}\n',
        GOOD,
    ]
    cluster.send("scores", *shapes, partition=2)
    monkeypatch.setenv("WHO", "hunter2")
    caplog.set_level(logging.INFO)
    rig = Rig(**cluster.settings("scores", "labels", debug="conf", **{"client.rack": "${WHO}"}))
    with running(rig) as source:
        wait_for(lambda: source.health().lag == 0)
        assert (source.health().up, source.health().gaps, source.health().shared) == (
            True,
            0,
            False,
        )
        assert rig.counts() == (2, 4, 0)
        group = Consumer({"bootstrap.servers": cluster.address, "group.id": "streameval"})
        wait_for(lambda: group.committed([TopicPartition("scores", 2)], 30)[0].offset == 6)
        group.close()
    assert rejections(rig) == [("topic scores, partition 2", offset) for offset in (1, 2)]
    assert "rejected topic scores, partition 2, offset 1: not a JSON object" in caplog.text
    assert "client.rack = ***" in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.slow
def test_stored_offsets_of_the_first_release_are_sought_and_gaps_are_counted(cluster, caplog):
    overflow(cluster, "t", partition=1)
    for partition in range(4):
        cluster.send("t", *[GOOD] * 10, partition=partition)
    rig = Rig(**cluster.settings("t"))
    rig.send(
        positions={
            f"kafka::{cluster.id}:t:0": {"offset": 7, "crc": crc32(GOOD)},
            f"kafka::{cluster.id}:t:1": {"offset": 1},  # overtaken by retention
            f"kafka::{cluster.id}:t:2": {"offset": 500, "crc": 1},  # made again
            f"kafka::{cluster.id}:t:3": {"offset": 5, "crc": 1},  # made again, and regrown
        }
    )
    with running(rig) as source:
        wait_for(lambda: source.health().lag == 0)
    assert (counted(rig), source.health().gaps) == (3 + 10 + 10 + 10, 3)
    assert "partition 1: offsets 1 to" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sasl.password": "${UNSET}"}, "sasl.password: the environment variable UNSET is not set"),
        ({"enable.auto.commit": "true"}, "each message counts once"),
        ({"topic.auto.commit.enable": "true"}, "each message counts once"),
        ({"isolation.level": "read_uncommitted"}, "each message counts once"),
        ({"group.id": "mine"}, "use the key group"),
        ({"auto.offset.reset": "error"}, "earliest or latest"),
        ({"sasl.pasword": "${SECRET}"}, 'No such configuration property: "sasl.pasword"'),
        ({"debug": "${SECRET}"}, "options.debug: librdkafka refuses"),
        ({"security.protocol": "tls"}, 'Invalid value "tls"'),
        ({"error_cb": "print"}, "error_cb"),
    ],
)
def test_options_that_cannot_work_stop_the_start(cluster, monkeypatch, capfd, options, message):
    monkeypatch.setenv("SECRET", "hunter2,hunter3")
    with pytest.raises(StreamevalError, match=r"^sources\[0\]: options") as refusal:
        build(Rig(**cluster.settings("t", **options)).engine.config)
    assert message in str(refusal.value)
    assert "hunter" not in str(refusal.value) + capfd.readouterr().err


def test_a_topic_pattern_or_a_topic_given_twice_stops_the_start(cluster):
    with pytest.raises(StreamevalError, match="list each by its name"):
        build(Rig(**cluster.settings("^t.*")).engine.config)
    sources = cluster.settings("a", "b")["sources"] + cluster.settings("b")["sources"]
    with pytest.raises(StreamevalError, match="the topic b is in an earlier source"):
        build(Rig(sources=sources).engine.config)


def test_a_missing_extra_says_what_to_install(cluster, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    with pytest.raises(StreamevalError, match=r"pip install confluent-kafka$"):
        build(Rig(**cluster.settings("t")).engine.config)


@pytest.mark.slow
def test_latest_skips_only_what_came_before_the_first_start(cluster):
    cluster.spread("t", 0, 100)
    rig = Rig(**cluster.settings("t", **{"auto.offset.reset": "latest"}))
    with running(rig) as source:
        wait_for(lambda: source.health().lag == 0)
    cluster.spread("t", 100, 130)
    with running(rig) as source:
        wait_for(lambda: source.health().lag == 0)
    assert counted(rig) == 30


@pytest.mark.slow
def test_retention_that_overtakes_a_running_monitor_is_a_gap(cluster):
    cluster.send("t", GOOD)
    rig = Rig(**cluster.settings("t", **{"queued.min.messages": "1"}))
    with running(rig) as source:
        wait_for(lambda: counted(rig))
        with rig.store.lock:  # holds up the next commit, and so the fetching
            for _ in range(3):
                overflow(cluster, "t")
            cluster.send("t", GOOD)
        wait_for(lambda: counted(rig) == 2)
    assert source.health().gaps == 1


@pytest.mark.slow
def test_two_monitors_in_one_group_say_so_and_the_survivor_catches_up(cluster, caplog):
    cluster.spread("t", 0, 100)
    first, second = Rig(**cluster.settings("t")), Rig(**cluster.settings("t"))
    with running(first) as one:
        with running(second) as other:
            wait_for(lambda: one.health().shared and other.health().shared)
            cluster.spread("t", 100, 200)
            wait_for(lambda: counted(second) == 100)
        wait_for(lambda: not one.health().shared and one.health().lag == 0)
    assert counted(first) == 200
    assert "this monitor sees 2 of 4: give each monitor a group of its own" in caplog.text


@pytest.mark.slow
def test_a_broker_outage_shows_and_heals():
    code = "from tests.sources.feeds import *; c = Cluster(); print(c.address, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, **pipes) as broker:
        address = broker.stdout.readline().strip()
        producer = Producer({"bootstrap.servers": address})
        options = {"session.timeout.ms": "3000", "heartbeat.interval.ms": "300"}
        rig = Rig(
            sources=[{"type": "kafka", "brokers": address, "topics": "t", "options": options}]
        )
        try:
            producer.produce("t", GOOD)
            producer.flush(30)
            with running(rig) as source:
                wait_for(lambda: counted(rig) and source.health().up)
                broker.send_signal(signal.SIGSTOP)
                wait_for(lambda: not source.health().up)
                broker.send_signal(signal.SIGCONT)
                producer.produce("t", GOOD)
                producer.flush(30)
                wait_for(lambda: counted(rig) > 1 and source.health().up)
        finally:
            producer.close()
            broker.kill()
    assert (counted(rig), source.health().gaps) == (2, 0)


def test_a_password_from_the_environment_keeps_its_spaces(monkeypatch):
    monkeypatch.setenv("SECRET", " hunter2 ")
    source = {"type": "kafka", "brokers": "b", "topics": "t"}
    rig = Rig(sources=[source | {"options": {"sasl.password": "${SECRET}"}}])
    (subscriber,) = build(rig.engine.config)
    assert subscriber.options.values["sasl.password"] == " hunter2 "

"""Topics and partitions that change or fail under the source."""

import time
from zlib import crc32

import pytest
from confluent_kafka import KafkaError

from tests.monitor.rig import Rig
from tests.programs import wait_for
from tests.sources.brokers import FETCH, FIND_COORDINATOR, Brokers
from tests.sources.feeds import counted, lines, running

LATEST = {"auto.offset.reset": "latest"}
REFUSED = KafkaError.TOPIC_AUTHORIZATION_FAILED


@pytest.fixture
def brokers():
    brokers = Brokers()
    yield brokers
    brokers.close()


def reaches(rig, source, count):
    """Until all is read, and all is well."""
    wait_for(lambda: counted(rig) >= count and source.up and source.lag == 0, 30)
    assert counted(rig) == count


def stays_down(source, seconds=2.5):
    """Over several surveys."""
    wait_for(lambda: not source.up, 30)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert not source.up
        time.sleep(0.02)


def remake(brokers, start, stop):
    """The monitor finds the new topic full, as it does after a long commit."""
    brokers.fail(FETCH, KafkaError.NOT_LEADER_FOR_PARTITION)
    brokers.delete("t")
    brokers.create("t", 2)
    brokers.send("t", start, stop)
    brokers.heal(FETCH)


def stored(rig):
    return rig.engine.positions(dict, "kafka:")


@pytest.fixture
def rig(brokers):
    """A monitor of the topic t, which has 100 events in the first of its two partitions."""
    brokers.create("t", 2)
    brokers.send("t", 0, 100)
    return Rig(**brokers.settings("t"))


@pytest.mark.slow
def test_a_remade_topic_is_a_gap_and_read_whole_though_its_messages_match(brokers, rig):
    with running(rig) as source:
        reaches(rig, source, 100)
        remake(brokers, 0, 300)
        reaches(rig, source, 400)
    assert source.gaps == 1


@pytest.mark.slow
def test_a_topic_remade_while_the_monitor_was_down_is_a_gap(brokers, rig, caplog):
    with running(rig) as source:
        reaches(rig, source, 100)
    remake(brokers, 0, 300)
    with running(rig) as source:
        reaches(rig, source, 400)
    assert source.gaps == 1
    assert "topic t has a new id, so it was made again" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    "lack", ["give_no_topic_ids", pytest.param("lose_controller", marks=pytest.mark.slow)]
)
def test_with_no_id_the_checksum_finds_a_remade_topic(brokers, rig, lack):
    getattr(brokers, lack)()
    with running(rig) as source:
        reaches(rig, source, 100)
        brokers.send("t", 100, 110)
        reaches(rig, source, 110)
        assert source.gaps == 0
        remake(brokers, 1000, 1300)
        reaches(rig, source, 410)
    assert source.gaps == 1


def test_positions_of_the_first_release_gain_an_id_with_no_gap_or_recount(brokers, rig):
    key = f"kafka::{brokers.cluster_id()}:t:"
    last = {"offset": 100, "crc": crc32(lines(99, 100).strip())}
    rig.send(positions={f"{key}0": last, f"{key}1": {"offset": 0}})
    with running(rig) as source:
        wait_for(lambda: all("topic_id" in each for each in stored(rig).values()), 10)
        brokers.send("t", 100, 105)
        reaches(rig, source, 5)
    assert source.gaps == 0


@pytest.mark.slow
@pytest.mark.parametrize(("offset", "unread"), [(500, 0), (91, 10)])
def test_a_partition_that_was_cut_back_is_a_gap_and_no_recount(brokers, rig, offset, unread):
    at = {"offset": offset, "crc": 1, "topic_id": brokers.topic_id("t")}
    rig.send(positions={f"kafka::{brokers.cluster_id()}:t:0": at})
    with running(rig) as source:
        wait_for(lambda: source.gaps, 30)
        brokers.send("t", 100, 105)
        reaches(rig, source, unread + 5)
    assert source.gaps == 1


@pytest.mark.slow
@pytest.mark.parametrize("waiting", [50, pytest.param(0, marks=pytest.mark.slow)])
def test_an_error_that_comes_once_stands_until_the_partition_delivers(brokers, rig, waiting):
    with running(rig) as source:
        reaches(rig, source, 100)
        brokers.fail(FETCH, REFUSED)
        stays_down(source)
        brokers.send("t", 100, 100 + waiting)
        brokers.heal(FETCH)
        reaches(rig, source, 100 + waiting)
    assert source.gaps == 0


@pytest.mark.slow
def test_a_refused_partition_stops_no_other(brokers, rig, caplog):
    brokers.fail_partition("t", 1, FETCH, REFUSED, times=500)
    with running(rig) as source:
        wait_for(lambda: counted(rig) == 100, 30)
        stays_down(source)
        brokers.send("t", 100, 150)
        wait_for(lambda: counted(rig) == 150, 30)
        assert not source.up
    assert "topic t, partition 1: " in caplog.text


@pytest.mark.slow
def test_a_refusal_to_join_the_group_stands(brokers, rig, caplog):
    brokers.fail(FIND_COORDINATOR, KafkaError.GROUP_AUTHORIZATION_FAILED)
    with running(rig) as source:
        wait_for(lambda: "Group authorization failed" in caplog.text, 30)
        stays_down(source)
        brokers.heal(FIND_COORDINATOR)
        reaches(rig, source, 100)


@pytest.mark.slow
def test_an_error_that_librdkafka_keeps_to_itself_shows_as_a_stall(brokers, rig, caplog):
    brokers.fail(FETCH, KafkaError.KAFKA_STORAGE_ERROR)
    with running(rig) as source:
        wait_for(lambda: "partition 0: it has unread messages" in caplog.text, 30)
        stays_down(source)
        brokers.heal(FETCH)
        reaches(rig, source, 100)


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(lambda brokers: brokers.lead("t", 1, -1), id="no leader"),
        pytest.param(
            lambda brokers: brokers.switch(2, on=False), id="down", marks=pytest.mark.slow
        ),
        pytest.param(lambda brokers: brokers.slow(2, 20_000), id="hung", marks=pytest.mark.slow),
    ],
)
def test_a_partition_that_cannot_be_reached_stops_no_other(brokers, rig, fault):
    brokers.send("t", 100, 150, partition=1)
    brokers.lead("t", 1, 2)
    fault(brokers)
    with running(rig) as source:
        wait_for(lambda: counted(rig) == 100, 30)
        stays_down(source)
        brokers.lead("t", 1, 1)
        reaches(rig, source, 150)
    assert source.gaps == 0


@pytest.mark.slow
def test_a_refused_or_deleted_topic_stops_no_other(brokers, rig):
    brokers.create("u")
    brokers.send("u", 0, 50)
    brokers.fail_topic("u", REFUSED)
    rig = Rig(**brokers.settings("u", "t"))
    with running(rig) as source:
        wait_for(lambda: counted(rig) == 100, 30)
        stays_down(source)
        brokers.fail_topic("u", 0)
        reaches(rig, source, 150)
        brokers.delete("u")
        stays_down(source)
        brokers.send("t", 100, 120)
        wait_for(lambda: counted(rig) == 170, 30)


@pytest.mark.slow
@pytest.mark.parametrize("options", [LATEST, pytest.param({}, marks=pytest.mark.slow)])
def test_a_late_topic_is_read_from_its_start(brokers, caplog, options):
    brokers.create("t")
    rig = Rig(**brokers.settings("t", "late", **options))
    with running(rig) as source:
        wait_for(lambda: source.lag == 0, 30)
        assert not source.up
        brokers.create("late", 2)
        brokers.send("late", 0, 30)
        brokers.send("late", 30, 50, partition=1)
        reaches(rig, source, 50)
    assert source.gaps == 0
    assert "another consumer" not in caplog.text


def test_latest_reads_a_topic_that_was_made_between_two_runs(brokers, caplog):
    rig = Rig(**brokers.settings("late", **LATEST))
    with running(rig):
        wait_for(lambda: "topic late: " in caplog.text, 30)
    brokers.create("late", 2)
    brokers.send("late", 0, 50, partition=1)
    with running(rig) as source:
        reaches(rig, source, 50)


@pytest.mark.slow
def test_a_late_partition_is_read_from_its_start(brokers, caplog):
    # The mock cannot add a partition. Where it gives no ids, a wider topic passes for the old one.
    brokers.give_no_topic_ids()
    brokers.create("t", 1)
    rig = Rig(**brokers.settings("t", **LATEST))
    with running(rig) as source:
        reaches(rig, source, 0)
        brokers.delete("t")
        brokers.create("t", 2)
        brokers.send("t", 0, 50, partition=1)
        reaches(rig, source, 50)
    assert source.gaps == 0
    assert "another consumer" not in caplog.text


def test_latest_says_so_when_it_learns_an_end_late(brokers, rig):
    brokers.lead("t", 0, -1)
    rig = Rig(**brokers.settings("t", **LATEST))
    with running(rig) as source:
        wait_for(lambda: stored(rig), 30)
        brokers.lead("t", 0, 1)
        wait_for(lambda: source.gaps, 30)
        brokers.send("t", 100, 110)
        reaches(rig, source, 10)

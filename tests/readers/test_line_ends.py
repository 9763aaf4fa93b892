"""In NDJSON, only a line feed ends a line."""

import pytest

from streameval.readers import streams
from tests.monitor.rig import Rig
from tests.programs import wait_for
from tests.sources.feeds import Cluster, running

LINES = (
    '{\r"score": 0.9,\r"label": 1}\n'
    '{"score": 0.5, "label": 1, "note": "a raw \r is no JSON"}\r\n'
    '{"score": 0.1\r, "label": 0}\r\r\n'
)


@pytest.mark.parametrize("block", [7, streams.BLOCK])
def test_a_carriage_return_is_a_space(way, block, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK", block)
    seen = way(LINES)
    assert (seen.accepted, seen.rejected, seen.skipped, seen.counts) == (2, 1, 0, (1, 1, 0))


def test_in_a_single_line(way):
    assert way('{"score": 0.9,\r"label": 1}').counts == (1, 0, 0)


def test_in_a_half_written_line_of_a_log(ways):
    assert ways.log(LINES, cuts=[5]).counts == (1, 1, 0)
    assert "no line feed" not in ways.log(LINES, cuts=[5]).said


@pytest.mark.slow
def test_in_a_kafka_message():
    cluster = Cluster()
    cluster.send("t", LINES.encode())
    with running(rig := Rig(**cluster.settings("t"))) as source:
        wait_for(lambda: source.health().rows["rejected"])
    cluster.producer.close()
    assert (rig.counts(), source.health().rows["rejected"]) == ((1, 1, 0), 1)


def test_lines_that_end_in_one_are_rejected_with_the_mend(cli):
    done = cli("evaluate", "a", a='{"score": 0.9}\r{"score": 0.1}\r')
    assert (done.status, "end each line with a line feed" in done.err) == (2, True)

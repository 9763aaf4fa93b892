import json
import time

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from streameval import Monitor
from streameval.errors import StreamevalError
from tests.spark.samples import SCHEMA, events, plain, to_rounding

pytestmark = pytest.mark.slow

SETTINGS = {
    "listen": "127.0.0.1:0",
    "evaluate_every": "50ms",
    "fields": {"weight": "w"},
    "limits": {"segment_values": 4},
    "defaults": {"segments": ["channel"]},
}


class Topic:
    """A folder that Spark reads a file at a time."""

    def __init__(self, spark, folder):
        self.spark, self.folder, self.rows = spark, folder / "topic", []
        self.config = SETTINGS | {"state_dir": folder / "state"}
        self.folder.mkdir()

    def stream(self):
        return self.spark.readStream.schema(SCHEMA).json(str(self.folder))

    def send(self, running, count):
        rows = events(count, time.time() - 700, 600, seed=len(self.rows))
        (hidden := self.folder / ".part").write_text("\n".join(map(json.dumps, rows)))
        hidden.rename(self.folder / f"{len(self.rows)}.json")
        self.rows += rows
        running.query.processAllAvailable()


@pytest.fixture
def topic(spark, tmp_path):
    return Topic(spark, tmp_path)


@pytest.fixture
def monitor(spark):
    from streameval.spark import monitor

    return monitor


def counted(report):
    """The edges of time windows, and when an alert began, depend on the moment of asking."""
    results = [each | {"start": 0, "end": 0, "checks": 0} for each in plain(report)["results"]]
    return {"results": results, "rejected": report.rejected}


def expected(rows):
    with Monitor(SETTINGS) as single:
        single.observe_many(rows)
        return to_rounding(counted(single.report()))


def scraped(url, name, **labels):
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return [each.value for each in samples if (each.name, each.labels) == (name, labels)]


def test_a_replayed_batch_counts_once_and_a_new_checkpoint_is_no_replay(topic, monitor, tmp_path):
    with monitor(topic.stream(), topic.config) as running:
        topic.send(running, 900)
        topic.send(running, 700)
        assert counted(running.report()) == expected(topic.rows)
        whole = running.report("a", "all").results[0]
        total = whole.positives + whole.negatives + whole.unlabelled
        for _ in range(600):
            if scraped(running.url, "streameval_events_total", model="a") == [total]:
                break
            time.sleep(0.05)
        assert scraped(running.url, "streameval_events_total", model="a") == [total]
        gauge = scraped(running.url, "streameval_ks", model="a", window="all")
        assert gauge == [whole.metrics["ks"]]
    with pytest.raises(httpx.ConnectError):
        httpx.get(running.url)

    # As if the driver had died between its own commit and Spark's.
    for name in ("1", ".1.crc"):
        (tmp_path / "state/spark/commits" / name).unlink()
    with monitor(topic.stream(), topic.config) as running:
        running.query.processAllAvailable()
        assert running.query.recentProgress[0]["batchId"] == 1
        topic.send(running, 500)
        assert counted(running.report()) == expected(topic.rows)

    once = {"checkpoint": tmp_path / "new", "trigger": {"availableNow": True}}
    with monitor(topic.stream(), topic.config, **once) as running:
        running.query.awaitTermination()
        assert counted(running.report()) == expected(topic.rows * 2)


def test_a_stateful_query_survives_a_replay(topic, monitor, tmp_path):
    with monitor(topic.stream().dropDuplicates(), topic.config) as running:
        topic.send(running, 200)
    for name in ("0", ".0.crc"):
        (tmp_path / "state/spark/commits" / name).unlink()
    with monitor(topic.stream().dropDuplicates(), topic.config) as running:
        running.query.processAllAvailable()
        topic.send(running, 200)
        whole = counted(running.report())["results"][0]
    assert whole == expected(topic.rows)["results"][0]


def test_what_would_lose_events_is_refused_before_anything_starts(spark, topic, monitor, tmp_path):
    from streameval.spark import evaluate

    with pytest.raises(StreamevalError, match="set state_dir"):
        monitor(topic.stream(), SETTINGS, checkpoint=tmp_path / "checkpoint")
    with pytest.raises(StreamevalError, match="sources"):
        monitor(topic.stream(), SETTINGS | {"sources": [{"type": "file", "path": "a.csv"}]})
    with pytest.raises(StreamevalError, match="no column 'score'"):
        monitor(topic.stream().drop("score"), topic.config)
    with pytest.raises(StreamevalError, match="is no stream"):
        monitor(spark.createDataFrame([], SCHEMA), topic.config)
    with pytest.raises(StreamevalError, match="is a stream"):
        evaluate(topic.stream())
    assert not spark.streams.active
    assert not (tmp_path / "state").exists()
    with Monitor(topic.config) as earlier:
        earlier.observe(score=0.5)
    with pytest.raises(StreamevalError, match="has kept events"):
        monitor(topic.stream(), topic.config)

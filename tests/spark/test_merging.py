"""The executors' and the driver's code in one process, where any cut and any fault can be tried."""

import itertools
import random

import pytest
from msgspec.structs import replace

from streameval.errors import StoreUnavailable
from streameval.events.mappings import from_mappings
from streameval.events.validate import wanted
from tests.monitor.rig import DAY, HOUR, START, Rig
from tests.spark.samples import events, plain, to_rounding

pytestmark = pytest.mark.slow

SETTINGS = {
    "fields": {"weight": "w"},
    "limits": {"segment_values": 4, "models": 4},
    "defaults": {
        "segments": ["channel"],
        "bins": 64,
        "retention": "2d",
        "windows": {"1h": {"span": "1h"}, "late": {"span": "1d", "delay": "1d"}, "all": {}},
        "alerts": [],
    },
}


@pytest.fixture
def merge(monkeypatch):
    """Commits rows as one micro-batch, cut at random and merged in a random order."""
    pytest.importorskip("pyspark", reason="needs the extra: pip install '.[spark]'")
    from streameval.spark import streaming
    from streameval.spark.partition import summarise

    chance = random.Random(1)

    def run(partitions, job):
        parts = [
            summarise([from_mappings(rows, job.names)], job, number)
            for number, rows in enumerate(partitions)
        ]
        while len(parts) > 1:
            chance.shuffle(parts)
            parts.append(job.merged(parts.pop(), parts.pop()))
        return parts[0]

    def commit(rig, rows, batch=0):
        cuts = [0, *sorted(chance.choices(range(len(rows) + 1), k=6)), len(rows)]
        partitions = [rows[start:end] for start, end in itertools.pairwise(cuts)]
        names = wanted(rig.engine.config)
        streaming.commit(rig.engine, partitions, names, None, {"spark test": batch})

    monkeypatch.setattr(streaming, "run", run)
    return commit


def everything(rig):
    engine = rig.engine
    trends = [engine.trend(feed.model) for feed in engine.evaluation()[1].feeds]
    counts = [[(point.time, point.positives) for point in trend] for trend in trends]
    report, status = engine.evaluation()
    feeds = [replace(each, kept_bytes=0, oldest_kept=None) for each in status.feeds]
    rejections = (each for each in report.health if each.check == "rejections")
    levels = {each.model: each.level for each in rejections if each.model in engine.models}
    return [plain(replace(report, health=[])), feeds, counts, levels]


@pytest.mark.parametrize("seed", range(8))
def test_any_cut_gives_the_state_of_one_machine(merge, tmp_path, seed):
    spark, single, chance = Rig(tmp_path, **SETTINGS), Rig(**SETTINGS), random.Random(seed)
    for batch in range(4):
        rows = events(chance.choice([3, 300]), spark.time - 3 * DAY, 3 * DAY, 10 * seed + batch)
        for row in chance.sample(rows, len(rows) // 10):
            row["model"] = f"m{chance.randrange(9)}"
        merge(spark, rows, batch)
        single.send(*rows)
        for rig in (spark, single):  # events by HTTP share the panes, and wait in the journal
            rig.send({"model": "a", "id": batch, "score": 0.5}, {"model": "a", "id": 0, "label": 1})
            rig.time += HOUR / 2
        if chance.random() < 0.5:
            spark.restart(crash=True)
        assert everything(spark) == to_rounding(everything(single))


def test_a_count_window_takes_a_batch_whole_and_never_falls_short(merge):
    rig, sizes = Rig(defaults={"windows": {"last": {"last": 100}}, "alerts": []}), []
    for size, covered in [(60, 60), (250, 250), (7, 257), (90, 347), (3, 100), (10, 103)]:
        sizes.append(size)
        merge(rig, [{"score": 0.5, "label": 1}] * size + [{"score": 0.5}] * 5)
        assert rig.counts("last") == (covered, 0, 0)
        assert covered >= min(100, sum(sizes))


def test_values_past_the_limit_of_the_process_pool_in_a_stream(merge):
    rig = Rig(limits={"segments": 2}, defaults={"segments": ["channel"]})
    merge(rig, [{"score": 0.5, "label": 1, "channel": name} for name in "zyxwz"])
    found = {each.segment and each.segment.value: each.positives for each in rig.results()}
    assert found == {None: 5, "z": 2, "y": 1, "(other)": 2}


def test_a_failed_commit_applies_nothing_and_can_be_tried_again(merge, tmp_path):
    rig, single = Rig(tmp_path, **SETTINGS), Rig(**SETTINGS)
    first = events(20, START - HOUR, HOUR)
    second = [*events(3000, START - 2 * DAY, 2 * DAY, 1), {"model": "new", "score": 0.5}]
    merge(rig, first, 0)
    before = everything(rig)
    rig.store.run("PRAGMA max_page_count = 1")
    with pytest.raises(StoreUnavailable, match="full"):
        merge(rig, second, 1)
    assert everything(rig) == before
    assert rig.engine.positions(int, "spark") == {"spark test": 0}
    rig.store.run("PRAGMA max_page_count = 100000")
    merge(rig, second, 1)
    rig.restart(crash=True)
    single.send(*first, *second)
    assert everything(rig) == to_rounding(everything(single))
    assert rig.engine.positions(int, "spark") == {"spark test": 1}

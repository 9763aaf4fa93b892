"""Models that share their settings go through a commit together, and each as if it were alone."""

import random
from itertools import chain

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from streameval.query.export import export
from tests.monitor.brute_force import WITHDRAWN, random_event
from tests.monitor.rig import HOUR, START, Rig

NAMES = "abcde"
SETTINGS = {"segments": ["channel"], "indeterminate": [WITHDRAWN], "label_timeout": "2d"}


def figures(rig, model):
    results = rig.engine.report(model).results
    (feed,) = (feed for feed in rig.status().feeds if feed.model == model)
    return (
        [(result.window, result.segment, result.events, result.confusion) for result in results],
        (feed.events, feed.join, feed.waiting),
    )


def counts(receipt):
    return receipt.accepted, receipt.duplicates, receipt.rejected, receipt.joined, receipt.waiting


@pytest.mark.parametrize("seed", range(3))
def test_a_model_among_others_counts_as_in_a_monitor_of_its_own(seed, tmp_path):
    chance, shared = random.Random(seed), Rig(tmp_path, defaults=SETTINGS)
    alone = {name: Rig(defaults=SETTINGS) for name in NAMES}
    rigs = [shared, *alone.values()]
    for step in range(12):
        events = [
            random_event(chance, shared.time, False, True, False) | {"model": chance.choice(NAMES)}
            for _ in range(60)
        ]
        batch = f"batch {step % 3}"
        receipts = [
            rig.send(*(event for event in events if event["model"] == name), batch=batch)
            for name, rig in alone.items()
        ]
        expected = tuple(map(sum, zip(*map(counts, receipts), strict=True)))
        assert counts(shared.send(*events, batch=batch)) == expected
        if step == 4:
            shared.write_files()
        if step == 8:
            shared.restart(crash=True)
        for rig in rigs:
            rig.time += 7 * HOUR
    assert all(figures(shared, name) == figures(rig, name) for name, rig in alone.items())
    for rig in rigs:
        rig.engine.undo("batch 1")
    assert all(figures(shared, name) == figures(rig, name) for name, rig in alone.items())


def test_a_reset_erases_the_texts_that_came_in_one_request_with_another_models(tmp_path):
    rig = Rig(tmp_path, defaults={"segments": ["shop"], "features": ["town"]})
    rig.send(
        {"model": "gone", "id": "secret id", "score": 0.5, "shop": "secret 1", "town": "secret 2"},
        {"model": "kept", "id": "open id", "score": 0.5, "shop": "open 1", "town": "open 2"},
    )
    rig.engine.reset("gone")
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert (b"secret" in stored, b"open 2" in stored) == (False, True)
    rig.restart(crash=True)
    assert rig.send({"model": "kept", "id": "open id", "label": 1}).joined == 1


def test_a_model_whose_rows_are_all_too_heavy_leaves_the_others_as_they_are():
    rig = Rig()
    rig.send(*({"model": name, "id": n, "score": 0.5} for name in "abc" for n in range(50)))
    events = [
        {"model": name, "id": "new", "score": 0.5, "label": 1, "sample_weight": weight}
        for name, weight in (("a", 2), ("b", 1e12), ("c", 3))
    ]
    assert [error.model for error in rig.send(*events).errors] == ["b"]
    rig.reload(defaults={"threshold": 0.4})  # which rebuilds them from what was kept
    rig.maintain()
    assert [result.confusion.tp for result in rig.results()] == [2, 0, 3]


def test_rows_that_were_read_together_follow_a_setting_that_has_since_parted_their_models():
    rig = Rig()
    submission = rig.submission([{"model": name, "score": 0.5} for name in "ab"])
    rig.reload(models={"b": {"missing_label": "negative", "alerts": []}})
    rig.engine.submit(submission)
    assert [(result.negatives, result.unlabelled) for result in rig.results()] == [(0, 1), (1, 0)]


def test_commits_with_unlike_columns_are_sealed_and_folded_as_they_came(tmp_path):
    def events(first, count, **fields):
        rows = range(first, first + count)
        return [
            {"score": n / 1000, "label": n % 2} | {key: of(n) for key, of in fields.items()}
            for n in rows
        ]

    commits = [
        events(0, 1, shop=lambda n: "one"),
        events(1, 3, shop=lambda n: f"shop {n % 2}", id=str),
        events(4, 300, shop=lambda n: f"shop {n}", sample_weight=lambda n: 2),
        events(304, 2, shop=lambda n: n),
        events(306, 4, timestamp=lambda n: START - n),
        events(310, 2, shop=lambda n: "one"),
    ]
    rig, sent = Rig(tmp_path, defaults={"features": ["shop"]}), [*chain(*commits)]
    for commit in commits:
        rig.send(*commit)
    columns = [[event.get(key, 1) for event in sent] for key in ("label", "score", "sample_weight")]
    expected = roc_auc_score(*columns[:2], sample_weight=columns[2])
    assert rig.result().metrics["roc_auc"] == pytest.approx(expected, abs=1e-12)

    rig.write_files()
    export(rig.engine, "default", None, tmp_path / "kept.parquet", "parquet")
    kept = pl.read_parquet(tmp_path / "kept.parquet")
    for name in ("id", "shop"):
        assert kept[name].to_list() == [str(e[name]) if name in e else None for e in sent]
    assert [kept[name].to_list() for name in ("label", "score", "sample_weight")] == columns
    assert kept["timestamp"].dt.epoch("s").to_list() == [e.get("timestamp", START) for e in sent]


def test_a_step_of_maintenance_merges_the_files_of_only_a_few_models(tmp_path):
    rig, names = Rig(tmp_path), [f"model {number}" for number in range(20)]
    for _ in range(4):
        rig.send(*({"model": name, "score": 0.5, "label": 1} for name in names))
        rig.write_files()

    def merged():
        return sum(len(rig.model(name).event_log.stored.files) == 1 for name in names)

    assert rig.engine.maintain()
    assert 0 < merged() <= 10
    rig.maintain()
    assert merged() == len(names)

"""Models that share their settings go through a commit together, and each as if it were alone."""

import random

import pytest

from tests.monitor.brute_force import WITHDRAWN, random_event
from tests.monitor.rig import HOUR, Rig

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

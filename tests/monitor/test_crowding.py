"""Scores that crowd into one row. The oracles are scikit-learn and SciPy, on the events."""

import json
import subprocess
import sys
from math import isnan

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn.metrics import average_precision_score, roc_auc_score

from streameval import Evaluator, Monitor, MulticlassEvaluator
from streameval.config import parse
from streameval.events.mappings import from_mappings
from streameval.events.validate import wanted
from streameval.query import spool
from streameval.query.evaluation import Evaluation
from streameval.river import ROCAUC
from streameval.sketch import crowding
from tests.monitor.rig import DAY, START, Rig
from tests.stats.samples import SHAPES, sample

SIZE = 30_000


def crowded(width=1e-6, seed=0, size=SIZE):
    """Most scores lie within about `width` of 0.3, and the others all over [0, 1]."""
    chance = np.random.default_rng(seed)
    labels = (chance.random(size) < 0.3).astype(int)
    z = chance.normal(size=size) + 1.2 * labels
    return labels, np.where(chance.random(size) < 0.7, 0.3 + width * z, expit(z))


def events(labels, scores, **fields):
    rows = zip(labels.tolist(), scores.tolist(), strict=True)
    return [{"label": label, "score": score, **fields} for label, score in rows]


def exact(labels, scores):
    positives, negatives = scores[labels == 1], scores[labels == 0]
    figures = {
        "roc_auc": roc_auc_score(labels, scores),
        "ks": ks_2samp(negatives, positives, "greater", method="asymp").statistic,
        "average_precision": average_precision_score(labels, scores),
    }
    return pytest.approx(figures, abs=1e-3)


def figures(metrics):
    return {name: metrics[name] for name in ("roc_auc", "ks", "average_precision")}


def evaluated(rows, batch=SIZE, **settings):
    evaluation = Evaluation(config := parse({"defaults": settings}), round(START * 1e6))
    for start in range(0, len(rows), batch):
        evaluation.add(from_mappings(rows[start : start + batch], wanted(config)))
    try:
        return evaluation.report().results
    finally:
        evaluation.close()


def test_an_evaluator_gives_the_bounds_and_the_mend_in_place_of_a_figure():
    labels, scores = crowded()
    evaluator, metric = Evaluator(), ROCAUC()
    evaluator.update_many(labels, scores)
    result = evaluator.result()
    for name in ("roc_auc", "gini", "ks", "ks_threshold", "average_precision", "break_even"):
        assert result.metrics[name] is None
        assert "raise bins" in result.undefined[name]
    low, high = result.bounds["roc_auc"]
    assert low < roc_auc_score(labels, scores) < high
    assert result.ks_band is None
    assert result.metrics["brier"] == pytest.approx(np.mean((labels - scores) ** 2))
    for label, score in zip(labels.tolist(), scores.tolist(), strict=True):
        metric.update(label, score)
    assert isnan(metric.get())


def test_a_mean_over_classes_is_not_made_up_when_one_of_them_crowds():
    labels, scores = crowded()
    evaluator = MulticlassEvaluator(["a", "b"])
    evaluator.update_many(np.array(["a", "b"])[labels], np.stack([1 - labels / 2, scores], axis=1))
    result = evaluator.result()
    assert [of_class.metrics["roc_auc"] for of_class in result.classes] == [1, None]
    assert (result.metrics["roc_auc"], "roc_auc" in result.bounds) == (None, True)


@pytest.mark.parametrize("width", [1e-6, 1e-13, 0])
def test_a_file_is_right_in_any_order_and_batching(width):
    labels, scores = crowded(width)
    rows = events(labels, scores)
    (result,), (again,) = evaluated(rows), evaluated(rows[::-1], batch=7000)
    assert figures(result.metrics) == exact(labels, scores)
    assert (figures(again.metrics), again.bounds) == (figures(result.metrics), result.bounds)


def test_a_crowd_in_one_small_segment_is_split_too():
    labels, scores = crowded(size=6000)
    others = events(*sample("balanced", 200_000), channel="web")
    _, broker, _ = evaluated(
        events(labels, scores, channel="broker") + others, segments=["channel"]
    )
    assert figures(broker.metrics) == exact(labels, scores)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_small_crowd_at_the_strict_end_leaves_average_precision_right(direction):
    chance = np.random.default_rng(0)
    z, is_top = chance.normal(size=100_000), chance.random(100_000) < 0.003
    labels = (chance.random(len(z)) < np.where(is_top, expit(4 * z - 2), expit(z - 4))).astype(int)
    scores = np.where(is_top, 0.97 + 1e-6 * z, 0.9 * expit(z - 2))
    (result,) = evaluated(events(labels, direction * scores), higher_is_positive=direction > 0)
    assert figures(result.metrics) == exact(labels, scores)


def test_many_small_crowds_are_split():
    chance = np.random.default_rng(0)
    z, centres = chance.normal(size=150_000), chance.choice(chance.random(300), 150_000)
    labels = (chance.random(len(z)) < expit(1.5 * z - 1)).astype(int)
    scores = np.where(chance.random(len(z)) < 0.95, centres + 1e-7 * z, expit(z))
    (result,) = evaluated(events(labels, scores))
    assert figures(result.metrics) == exact(labels, scores)


def test_the_order_of_segments_changes_no_figure():
    rows = [
        row
        for seed in range(3)
        for row in events(*crowded(10.0 ** (-4 - seed), seed, 10_000), channel="abc"[seed])
    ]
    forwards, backwards = (evaluated(order, segments=["channel"]) for order in (rows, rows[::-1]))
    for result, again in zip(forwards, backwards, strict=True):
        assert figures(result.metrics) == figures(again.metrics)


def test_a_crowd_that_keeps_moving_takes_the_room_of_the_oldest(monkeypatch):
    monkeypatch.setattr(crowding, "_MOST_PIECES", 14_000)
    rig = Rig(defaults={"windows": {"1h": {"span": "1h"}}, "alerts": []})
    for day in range(8):
        labels, scores = crowded(seed=day)
        rig.time += DAY
        rig.send(*events(labels, scores + day / 50))
        while rig.result("1h") and rig.engine.refine():
            pass
        assert figures(rig.result("1h").metrics) == exact(labels, scores + day / 50)


def test_standard_input_is_right_too():
    labels, scores = crowded()
    text = "".join(f"{json.dumps(row)}\n" for row in events(labels, scores))
    command = [sys.executable, "-m", "streameval", "evaluate", "-", "--json"]
    report = json.loads(subprocess.check_output(command, input=text, text=True))
    assert figures(report["results"][0]["metrics"]) == exact(labels, scores)


def test_with_no_room_for_a_second_pass_the_figure_is_undefined(monkeypatch):
    monkeypatch.setattr(spool, "_IN_MEMORY", 1000)
    monkeypatch.setattr("tempfile.tempdir", "/nowhere")
    (result,) = evaluated(events(*crowded()))
    assert (result.events, result.metrics["roc_auc"]) == (SIZE, None)


def test_a_report_is_right_at_once_and_so_are_days_and_what_if():
    labels, scores = crowded()
    for asked in ({}, {"start": "2026-03-01", "end": "2026-03-02"}, {"threshold": 0.2}):
        monitor = Monitor({"defaults": {"windows": {"all": {}}, "alerts": []}}, clock=lambda: START)
        monitor.observe_many(events(labels, scores))
        (result,) = monitor.report(**asked).results
        assert (figures(result.metrics), result.complete) == (exact(labels, scores), True)


def test_the_gauges_become_right_and_stay_so_through_a_kill_and_late_labels(tmp_path):
    labels, scores = crowded()
    rig = Rig(tmp_path)
    rig.send(*({"id": n, **row} for n, row in enumerate(events(labels, scores))))
    assert rig.result().metrics["roc_auc"] is None
    for _ in range(2):  # the first rebuild finds where in its row the crowd lies
        rig.maintain()
        assert figures(rig.result().metrics) == exact(labels, scores)
    rig.restart(crash=True)
    labels[:5000] = 1 - labels[:5000]
    rig.send(*({"id": n, "label": label} for n, label in enumerate(labels[:5000].tolist())))
    assert figures(rig.result("24h").metrics) == exact(labels, scores)
    assert rig.engine.trend("default")[0].roc_auc == rig.result().metrics["roc_auc"]
    assert not rig.engine.refine()


def test_with_no_kept_events_only_the_later_windows_become_right():
    rig = Rig(defaults={"keep_events": False})
    rig.send(*events(*crowded()))
    rig.result()
    rig.maintain()
    rig.time += 2 * DAY
    labels, scores = crowded(seed=1)
    for _ in range(2):  # each round splits the crowded rows further
        rig.send(*events(labels, scores))
        rig.results(None)
        rig.maintain()
        rig.time += 2 * DAY
    rig.send(*events(labels, scores))
    assert figures(rig.result("24h").metrics) == exact(labels, scores)
    assert (rig.result().metrics["roc_auc"], rig.result().events) == (None, 4 * SIZE)
    assert rig.engine.trend("default")[0].roc_auc is None
    assert not rig.engine.refine()


@pytest.mark.parametrize("shape", SHAPES)
def test_ordinary_scores_cause_no_rebuild(shape):
    labels, scores = sample(shape, SIZE)
    rig = Rig(defaults={"segments": ["channel"]})
    rig.send(*({**row, "channel": n % 7} for n, row in enumerate(events(labels, scores))))
    rig.engine.evaluation()
    assert not rig.engine.refine()

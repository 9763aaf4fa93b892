"""Decisions: blocked cases, a holdout that stands for them, and a cut-off that moves."""

from datetime import date
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

from streameval import Monitor
from streameval.config import parse
from streameval.errors import StreamevalError
from streameval.query.report import ReportRequest, report
from streameval.stats.reference import reference_json
from streameval.windows.results import QueryOptions
from tests.monitor.rig import DAY, START, Rig

FIELDS = {"decision": "action"}
BLOCKING = {"decisions": {"flagged": ["review"], "blocked": ["block"]}}
HOLDING = {"decisions": BLOCKING["decisions"] | {"holdout": ["let"]}, "holdout_rate": 0.1}
RECALL = [{"metric": "recall", "window": window, "min": 0.5} for window in ("all", "recent")]


def payments(size, seed, block=0.3, review=0.2, rate=0.1, noise=0):
    """The scores, the true labels and the actions."""
    chance = np.random.default_rng(seed)
    risks = chance.normal(-4.2, 2.6, size)
    labels = chance.random(size) < expit(risks)
    scores = expit(
        -4.2 + np.sqrt(1 - noise**2) * (risks + 4.2) + noise * chance.normal(0, 2.6, size)
    )
    actions = np.select([scores >= block, scores >= review], ["block", "review"], "approve")
    return (
        scores,
        labels,
        np.where((actions == "block") & (chance.random(size) < rate), "let", actions),
    )


def events(scores, labels, actions):
    return [
        {"score": score, "action": action, "label": None if action == "block" else label}
        for score, label, action in zip(
            scores.tolist(), labels.tolist(), actions.tolist(), strict=True
        )
    ]


def test_decisions_that_are_not_listed_are_named_once_there_are_several():
    monitor = Monitor({"fields": FIELDS, "defaults": BLOCKING})
    monitor.observe_many({"score": 0.5, "action": it} for it in ("approve", "approve", "blocked"))
    hints = {hint.code: hint.message for hint in monitor.report(window="all").results[0].hints}
    assert "passes: 'approve' (2), 'blocked' (1)." in hints["unlisted_decisions"]


def codes(result):
    return {hint.code for hint in result.hints}


def test_a_holdout_weighs_more_only_in_the_metrics_that_use_labels():
    scores, labels, actions = sample = payments(4000, 0)
    rig = Rig(fields=FIELDS, defaults=HOLDING | {"grades": [0.1, 0.3]})
    rig.send(*events(*sample))
    result, seen, flagged = rig.result(), actions != "block", actions != "approve"
    weighted = {"y_true": labels[seen], "sample_weight": np.where(actions == "let", 10, 1)[seen]}
    expected = {
        "roc_auc": metrics.roc_auc_score(y_score=scores[seen], **weighted),
        "recall": metrics.recall_score(y_pred=flagged[seen], **weighted),
        "precision": metrics.precision_score(y_pred=flagged[seen], **weighted),
        "flag_rate": flagged.mean(),
        "mean_score": scores.mean(),
    }
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected, abs=1e-12)
    assert (result.blocked, result.events, result.labelled_share) == ((~seen).sum(), 4000, 1)
    assert result.grades[2].share == pytest.approx((scores >= 0.3).mean())
    assert "unlisted_decisions" not in [hint.code for hint in result.hints]

    for exact in (False, True):
        asked = ReportRequest(window="all", options=QueryOptions(threshold=0.5), exact=exact)
        (what_if,) = report(rig.engine, asked).results
        recall = metrics.recall_score(y_pred=scores[seen] >= 0.5, **weighted)
        assert (what_if.confusion.threshold, what_if.blocked) == (0.5, result.blocked)
        assert what_if.metrics["recall"] == pytest.approx(recall)
        assert what_if.metrics["flag_rate"] == pytest.approx((scores >= 0.5).mean())


@pytest.mark.slow
@pytest.mark.parametrize(("size", "rate"), [(10_000, 0.1), (30_000, 0.02)])
def test_a_blocking_model_is_measured_without_bias_and_its_intervals_cover(size, rate):
    scores, labels, actions = payments(4_000_000, 0)
    truth = {
        "roc_auc": metrics.roc_auc_score(labels, scores),
        "recall": metrics.recall_score(labels, actions != "approve"),
        "precision": metrics.precision_score(labels, actions != "approve"),
    }
    results = []
    for seed in range(1, 401):
        rig = Rig(fields=FIELDS, defaults=HOLDING | {"holdout_rate": rate, "keep_events": False})
        rig.send(*events(*payments(size, seed, rate=rate)))
        results.append(rig.result())
    for name, value in truth.items():
        assert np.mean([result.metrics[name] for result in results]) == pytest.approx(
            value, abs=0.005
        )
        ends = np.array([result.intervals[name] for result in results])
        assert np.mean((ends[:, 0] <= value) & (value <= ends[:, 1])) >= 0.93


@pytest.mark.parametrize("window", ["all", "recent"])
def test_with_no_holdout_what_needs_the_blocked_is_undefined_and_pages_nobody(window):
    scores, labels, actions = sample = payments(8000, 1, rate=0)
    rig = Rig(fields=FIELDS, defaults=BLOCKING | {"alerts": RECALL})
    rig.send(*events(*sample))
    result, seen = rig.result(window), actions != "block"
    assert result.metrics["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(labels[seen], scores[seen]), abs=1e-4
    )
    assert all("blocked" in result.undefined[name] for name in ("recall", "precision", "fpr", "f1"))
    assert ("let_through" in codes(result), result.alerts) == (True, [])


def test_a_holdout_that_is_far_from_its_rate_does_not_stand_for_the_blocked():
    rig = Rig(fields=FIELDS, defaults=HOLDING)
    rig.send(*events(*payments(20_000, 1, rate=0.02)))
    assert (rig.result().metrics["recall"], "holdout_rate" in codes(rig.result())) == (None, True)


def test_a_blocked_event_is_never_a_negative_nor_overdue_and_takes_no_label():
    settings = BLOCKING | {"missing_label": "negative", "alerts": [], "label_timeout": "2d"}
    rig = Rig(fields=FIELDS, defaults=settings)
    assert (
        rig.send(
            {"id": 1, "score": 0.9, "action": " BLOCK"}, {"id": 2, "score": 0.9, "action": "block"}
        ).waiting
        == 0
    )
    rig.send({"id": 1, "label": 1})
    rig.time += 3 * DAY
    assert (rig.counts(), rig.result().blocked, rig.result().metrics["flag_rate"]) == (
        (0, 0, 0),
        2,
        1,
    )
    assert (rig.feed().join["expired"], rig.feed().waiting["prediction"]) == (0, 0)


@pytest.mark.parametrize("missing_label", ["ignore", "negative"])
@pytest.mark.parametrize("is_blocking", [True, False])
def test_a_model_that_blocks_and_does_not_say_so_is_told_and_not_paged(missing_label, is_blocking):
    windows = {"all": {"span": "9d", "delay": "1d"}, "recent": {"last": 100_000}}
    alerts = [rule | {"min": 0.9} for rule in RECALL[: 1 if missing_label == "negative" else 2]]
    rig = Rig(
        defaults={
            "threshold": 0.3,
            "missing_label": missing_label,
            "windows": windows,
            "alerts": alerts,
        }
    )
    rig.send(*events(*payments(20_000, 2, rate=0.02 if is_blocking else 1)))
    rig.time += 2 * DAY
    for rule in alerts:
        result = rig.result(rule["window"])
        assert ("flagged_unlabelled" in codes(result), not result.alerts) == (is_blocking,) * 2


@pytest.mark.parametrize("has_bands", [True, False], ids=["", "a reference of 0.2"])
@pytest.mark.parametrize("noise", [0, 0.6])
def test_a_tighter_cut_off_is_no_decay_and_a_worse_model_is(tmp_path, noise, has_bands):
    earlier = Rig(fields=FIELDS, defaults=BLOCKING)
    earlier.send(*events(*payments(80_000, 3, block=0.6, rate=0)))
    reference = earlier.engine.reference("default", date(2026, 3, 1), date(2026, 3, 2))
    reference = reference if has_bands else reference.with_overall(outcomes=None)
    Path(path := tmp_path / "reference.json").write_bytes(reference_json(reference))
    alerts = [
        {"metric": "gini", "window": window, "max_drop": 0.15} for window in ("all", "recent")
    ]
    windows = {"all": {}, "recent": {"last": 100_000}}
    rig = Rig(
        fields=FIELDS, defaults=BLOCKING | {"reference": path, "alerts": alerts, "windows": windows}
    )
    rig.send(*events(*payments(80_000, 4, block=0.05, rate=0, noise=noise)))
    result = rig.result()
    assert result.metrics["gini"] < 0.8 * reference.overall.metrics["gini"]
    assert result.metrics["psi"] < 0.01
    assert bool(result.alerts) == bool(noise)
    if has_bands or not noise:
        assert bool(rig.result("recent").alerts) == bool(noise)
    if not noise:
        assert result.development.shifts[0].before == pytest.approx(
            result.metrics["gini"], abs=0.05
        )
        assert result.metrics["estimated_roc_auc"] == pytest.approx(
            result.metrics["roc_auc"], abs=0.03
        )


def test_the_swap_set_counts_the_cases_that_have_no_label():
    models = {"old": BLOCKING | {"threshold": 0.5}, "new": {"challenges": "old", "threshold": 0.5}}
    with Monitor({"fields": FIELDS, "models": models}) as monitor:
        for number, (old, new, action) in enumerate(
            [(0.9, 0.1, "block")] * 3 + [(0.1, 0.9, "pass")]
        ):
            monitor.observe(model="old", id=number, score=old, action=action)
            monitor.observe(model="new", id=number, score=new)
        monitor.observe(model="old", id=3, label=1)
        (challenge,) = monitor.report().challenges
    swaps = {swap.flagged_by: (swap.positives, swap.unlabelled) for swap in challenge.swaps}
    assert swaps == {"both": (0, 0), "challenger": (1, 0), "champion": (0, 3), "neither": (0, 0)}


@pytest.mark.parametrize(
    ("fields", "settings", "problem"),
    [
        ({}, BLOCKING, "fields.decision"),
        (FIELDS, {}, "say what its values mean"),
        (FIELDS, {"decisions": HOLDING["decisions"]}, "holdout_rate: give the share"),
        (FIELDS, {"decisions": {"flagged": "x", "blocked": "X"}}, "given twice"),
        (FIELDS, BLOCKING | {"classes": ["a", "b", "c"]}, "only for binary models"),
        ({}, {"versions": {"v2": {"threshold": 0.8}}}, "no event could have it"),
        ({}, {"versions": {"v2": {"since": "March"}}}, "is not a time"),
    ],
)
def test_settings_that_cannot_work_are_refused(fields, settings, problem):
    with pytest.raises(StreamevalError, match=problem):
        parse({"fields": fields, "defaults": settings})


def test_a_holdout_that_gets_no_labels_stands_for_nothing():
    rig, sent = Rig(fields=FIELDS, defaults=HOLDING | {"alerts": RECALL[:1]}), payments(9000, 0)
    rig.send(*(e | {"label": None} if e["action"] == "let" else e for e in events(*sent)))
    result = rig.result()
    assert (result.metrics["recall"], result.alerts) == (None, [])
    assert "holdout_unlabelled" in codes(result)


@pytest.mark.parametrize(("rate", "is_sound"), [(0.1, True), (0.02, False), (0.5, False)])
def test_a_count_window_goes_by_the_holdout_of_its_days(rate, is_sound):
    rig = Rig(fields=FIELDS, defaults=HOLDING)
    rig.send(*events(*payments(20_000, 0, rate=rate)))
    exact = report(rig.engine, ReportRequest(window="recent", exact=True)).results[0]
    for result in (rig.result("recent"), exact):
        assert (result.metrics["recall"] is not None) == is_sound
        assert ("holdout_rate" in codes(result)) != is_sound


@pytest.mark.parametrize("noise", [0, 0.99])
def test_a_tighter_cutoff_is_no_fall_between_versions_periods_or_days(noise):
    time = [START]
    settings = {"fields": FIELDS | {"version": "release"}, "defaults": BLOCKING}
    monitor = Monitor(settings, clock=lambda: time[0])
    for day in range(12):
        block, release = (0.5, "v1") if day < 6 else (0.02, "v2")
        sent = payments(20_000, 100 + day, block, block, rate=0, noise=noise if day > 8 else 0)
        monitor.observe_many([event | {"release": release} for event in events(*sent)])
        time[0] += DAY
    days = {"start": "2026-03-07", "end": "2026-03-13"}
    periods = monitor.report(every="day").results
    falls = [result.start.day for result in periods[1:] if result.change_point]
    verdicts = monitor.compare(versions=["v1", "v2"]).verdict, monitor.explain(**days).verdict
    if noise:
        assert (falls, verdicts) == ([10], ("worse", "fell"))
    else:
        assert (falls, verdicts) == ([], ("undecided", "noise"))


def test_versions_stand_side_by_side_as_they_were_decided():
    monitor = Monitor({"fields": FIELDS | {"version": "release"}, "defaults": HOLDING})
    for release, rate in (("a", 0.1), ("b", 0)):
        sent = events(*payments(9000, 0, rate=rate))
        monitor.observe_many([event | {"release": release} for event in sent])
    found, (_, first, _) = monitor.compare(versions="a,b"), monitor.report(window="all").results
    for name in ("precision", "recall"):
        assert found.champion_metrics[name] == pytest.approx(first.metrics[name])
        assert found.metrics[name] is None

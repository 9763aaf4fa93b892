"""The early warning, on the simulated years of its benchmark and on a monitor."""

import numpy as np
import pytest

from benchmarks.early_warning import AUC, DAY, FEEDS, HISTORY, first_alarm, simulated
from streameval import Monitor
from streameval.query import early_warning
from streameval.query.explain import ExplainRequest, explain
from streameval.stats.ageing import Aged, Spells
from streameval.stats.early_fall import EarlyLooks
from tests.monitor.rig import Rig
from tests.monitor.test_vintages import Clocked, at


@pytest.mark.parametrize("feed", FEEDS)
def test_labels_that_come_otherwise_are_no_fall(feed):
    assert first_alarm(75, seed=0, feed=feed, a_day=6000) is None


@pytest.mark.parametrize("feed", ["steady", "monthly files", "half in monthly files"])
def test_a_fall_is_told_with_its_size_and_its_start(feed):
    day, fall = first_alarm(65, seed=0, auc=AUC - 0.15, feed=feed, a_day=6000)
    assert day <= (20 if feed == "steady" else 35)
    assert (fall.has_fallen, fall.has_risen) == (True, False)
    assert fall.since / DAY == pytest.approx(HISTORY, abs=8)
    assert 0.03 < fall.usual_roc_auc - fall.roc_auc < 0.15


def test_a_higher_rate_is_told():
    _, fall = first_alarm(30, seed=0, rise=2)
    assert (fall.has_fallen, fall.has_risen) == (False, True)
    assert fall.rate / fall.usual_rate == pytest.approx(2, abs=0.5)


@pytest.mark.parametrize("cutoffs", [(2.5, 1), (1, 2.5)])
def test_a_new_cutoff_is_no_fall(cutoffs):
    times, scores, rows, known = simulated(0, HISTORY + 60)
    stands_for = 1.0 * (scores < np.where(times < HISTORY, *cutoffs))
    spells = Spells.of(rows, np.ones(len(rows), np.int8), (known * DAY).astype(int), rows >= 0)
    aged = Aged((times * DAY).astype(int), scores, np.ones(len(times)), stands_for, spells)
    looks = EarlyLooks(aged, 120 * DAY, 0)
    assert not any(looks.fall((HISTORY + day) * DAY) for day in range(5, 60, 5))


def days_of(chance, first, stop, *, is_broken):
    """Each day's predictions, and its labels with the days on which they come."""
    for day in range(first, stop):
        risks, shops = chance.normal(size=600), chance.choice(["web", "app", "shop"], 600)
        is_bad = chance.random(600) < 0.25 / (1 + np.exp(2.5 - 3 * risks))
        scores = np.where(is_broken & (shops == "app"), chance.normal(size=600), risks)
        ids = [f"{day}-{n}" for n in range(600)]
        yield (
            day,
            [
                {"id": i, "score": s, "shop": h}
                for i, s, h in zip(ids, scores.tolist(), shops, strict=True)
            ],
            [(day + chance.integers(1, 20), ids[n]) for n in np.flatnonzero(is_bad)],
        )


def test_it_fires_is_explained_outlasts_a_restart_and_ends(tmp_path):
    settings = {"outcome_window": "30d", "missing_label": "negative", "segments": "shop"}
    config = {"defaults": settings | {"alerts": []}, "state_dir": tmp_path}
    rig, chance, due = Clocked(**config), np.random.default_rng(0), []

    def run(first, stop, is_broken):
        for day, predictions, labels in days_of(chance, first, stop, is_broken=is_broken):
            due.extend(labels)
            rig.send(day, *predictions, *({"id": i, "label": 1} for on, i in due if on == day))
        return next(check for check in rig.monitor.report().health if check.check == "early_fall")

    assert run(0, 50, False).level == 0
    check = run(50, 64, True)
    assert check.level == 1
    assert "The cohorts since 2025-02-" in check.message
    assert "ROC AUC is 0." in check.message
    (cause, *_) = rig.monitor.explain(metric="roc_auc").causes
    assert (cause.field, "app" in cause.message) == ("shop", True)
    assert cause.since is None  # by labels of all ages, any date would be that of an age
    request = ExplainRequest("default", "all", is_of_early_fall=True)  # whatever else is asked
    assert explain(rig.monitor._engine, request).periods[1].name == "the young cohorts"
    rig.monitor.close()
    rig.monitor = Monitor(config, clock=lambda: at(rig.day))
    assert [c.level for c in rig.monitor._engine.report().health if c.check == "early_fall"] == [1]
    gauges = (sample for family in rig.monitor.collector().collect() for sample in family.samples)
    levels = {s.name: s.value for s in gauges if s.labels.get("check") == "early_fall"}
    assert levels == {"streameval_health": 1, "streameval_incident_alert": 1}
    assert run(64, 110, False).level == 0
    record = [c for c in rig.monitor._engine.alert_log.listed("default") if c.check == "early_fall"]
    assert [(change.severity, change.recovered) for change in record] == [
        ("warning", False),
        (None, True),
    ]
    rig.monitor.close()


def test_a_second_version_on_another_scale_is_no_fall():
    rig = Clocked(fields={"version": "shop"}, defaults={"outcome_window": "30d"})
    chance, due = np.random.default_rng(0), []
    for day, predictions, labels in days_of(chance, 0, 64, is_broken=False):
        due += labels
        for event in predictions:
            is_new = day >= 50 and event["shop"] == "app"
            event |= {"shop": "v2", "score": event["score"] + 5} if is_new else {"shop": "v1"}
        rig.send(day, *predictions, *({"id": i, "label": 1} for on, i in due if on == day))
    assert not any(check.level for check in rig.monitor.report().health)


def test_history_with_no_times_is_no_baseline_and_a_model_with_no_window_has_no_check():
    rig, chance, due = Clocked(defaults={"outcome_window": "30d"}), np.random.default_rng(0), []
    for day, predictions, labels in days_of(chance, 0, 62, is_broken=False):
        due += labels
        rig.send(max(day, 50), *(event | {"timestamp": at(day)} for event in predictions))
        if day >= 50:
            rig.send(day, *({"id": i, "label": 1} for on, i in due if on <= day))
            assert not any(check.level for check in rig.monitor.report().health)
    plain = Clocked()
    plain.send(0, {"score": 0.5})
    assert "early_fall" not in {check.check for check in plain.monitor.report().health}


def test_a_look_reads_only_the_latest_events_and_gives_way_to_a_request(monkeypatch):
    rig = Rig(defaults={"outcome_window": "30d"})
    for _ in range(5):
        rig.time += 86400
        rig.send(*[{"score": 0.5}] * 100)
    monkeypatch.setattr(early_warning, "MAX_PREDICTIONS", 200)
    with rig.engine.kept("default") as kept:
        assert len(early_warning.look(rig.engine, kept).history.predictions) == 200
    warnings = early_warning.EarlyWarnings(rig.engine)
    with warnings.giving_way():
        warnings.refresh()
    assert not warnings.vintages
    warnings.refresh()
    assert [*warnings.vintages] == ["default"]

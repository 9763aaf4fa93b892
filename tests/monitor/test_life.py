"""A model from planned to retired: patterns, its first moments, its traffic and its limits."""

import numpy as np
import pytest

from benchmarks import volume
from streameval import Evaluator
from streameval.config import parse
from streameval.config.patterns import matches
from streameval.errors import StreamevalError
from tests.monitor.rig import DAY, HOUR, Rig, with_ks

NOW = {"windows": {"now": {"last": 400}, "all": {}}}
KS = {"metric": "ks", "window": "now", "min": 0.2}


def firing(rig):
    """After an evaluation such as a server makes."""
    alerts = (alert for _, alert in rig.engine.evaluation(is_periodic=True)[1].firing)
    return {(alert.model, alert.check): alert.severity for alert in alerts}


def test_a_planned_model_is_quiet_until_its_first_prediction():
    expect = {"predictions": "1m", "labels": "1d"}
    rig = Rig(
        models={"next": {"status": "planned", "expect": expect, "alerts": [KS | {"window": "all"}]}}
    )
    rig.send({"model": "next", "id": 1, "label": 1})
    rig.send(*with_ks(0.0, model="next"), backfill=True)
    rig.time += 99 * DAY
    assert (firing(rig), rig.result("all", "next").alerts) == ({}, [])
    rig.send({"model": "next", "score": 0.5})
    rig.time += 61
    assert firing(rig) == {("next", "feed_stale"): "critical", ("next", "ks"): "critical"}


def test_a_planned_model_tells_of_predictions_that_are_all_rejected():
    rig = Rig(models={"next": {"status": "planned"}})
    rig.send(*[{"model": "next", "score": "NaN"}] * 100)
    assert firing(rig) == {("next", "rejections"): "critical"}


@pytest.mark.parametrize("earlier", [{}, {"next": {"status": "planned"}}])
def test_a_model_that_is_configured_before_it_is_deployed_has_a_grace(earlier):
    rig = Rig(models=earlier)
    rig.time += DAY
    assert firing(rig) == {}
    rig.reload(models={"next": {"expect": {"predictions": "1s"}}})
    assert firing(rig) == {}
    rig.time += 14 * 60
    assert firing(rig) == {}
    rig.time += 61
    assert firing(rig) == {("next", "feed_stale"): "critical"}


def test_a_retired_model_raises_nothing_takes_late_labels_and_leaves_its_place(tmp_path):
    settings = {"defaults": NOW | {"alerts": [KS]}, "limits": {"models": 1}}
    rig = Rig(tmp_path, **settings)
    rig.send(*with_ks(0.05, model="old"), {"model": "old", "id": "late", "score": 0.9})
    rig.time += 2 * HOUR
    assert firing(rig) == {("old", "ks"): "critical", ("old", "feed_stale"): "warning"}
    assert rig.send({"model": "new", "score": 0.5}).rejected == 1

    rig.reload(**settings, models={"old": {"status": "retired"}})
    assert ("old", "ks") not in firing(rig)
    ends = [it for it in rig.engine.alert_log.listed("old") if it.previous]
    assert [("is retired" in end.message, end.recovered) for end in ends] == [(True, False)] * 2
    rig.restart()
    rig.time += 30 * DAY
    assert rig.send({"model": "new", "score": 0.5}).accepted == 1
    assert rig.send({"model": "old", "id": "late", "label": 1}).joined == 1
    assert rig.send({"model": "newer", "score": 0.5}).rejected == 1
    assert rig.result("all", "old").positives == 201
    assert [model for model, _ in firing(rig) if model == "old"] == []
    assert ("old", None) in rig.status().muted


def test_a_pattern_of_retired_models_lets_no_new_one_in():
    rig = Rig(models={"old-*": {"status": "retired"}})
    (error,) = rig.send({"model": "old-1", "score": 0.5}).errors
    assert "fits a pattern of retired ones" in error.message


def test_a_model_takes_its_closest_pattern_under_its_own_settings():
    models = {
        "cards-*": {"threshold": 0.2, "tags": {"team": "cards"}},
        "cards-eu-*": {"threshold": 0.4},
        "cards-gold": {"beta": 2},
    }
    rig = Rig(models=models)
    names = ("cards-us", "cards-eu-1", "cards-gold", "loans", "xcards-1")
    rig.send(*({"model": name, "score": 0.3, "label": 1} for name in names))
    results = [rig.result("all", name) for name in names]
    assert [it.confusion.threshold for it in results] == [0.2, 0.4, 0.2, 0.5, 0.5]
    assert [it.confusion.tp for it in results] == [1, 0, 1, 0, 0]
    assert rig.engine.config.model("cards-gold").tags == {"team": "cards"}
    assert sorted(rig.engine.models) == sorted(names)


@pytest.mark.parametrize(
    ("name", "pattern", "expected"),
    [
        ("a.b", "a.*", True),
        ("axb", "a.*", False),
        ("a[1]", "a[1]*", True),
        ("abab", "*ab*ab", True),
        ("ab", "ab*b", False),
        ("a" * 250, "*a" * 40 + "*b", False),
    ],
)
def test_only_a_star_is_special_in_a_pattern(name, pattern, expected):
    assert matches(name, pattern) == expected


def test_a_challenger_takes_its_champions_settings_unless_it_has_its_own():
    champion = NOW | {"alerts": [KS], "threshold": 0.1, "tags": {"team": "cards"}}
    models = {
        "old": champion,
        "new": {"challenges": "old"},
        "own": {"challenges": "old", "threshold": 0.3, "tags": {}},
    }
    old, new, own = map(parse({"models": models}).model, models)
    assert (new.windows, new.alerts, new.threshold, new.tags) == (
        old.windows,
        old.alerts,
        0.1,
        {"team": "cards"},
    )
    assert (own.windows, own.threshold, own.tags) == (old.windows, 0.3, {})


def test_a_champion_goes_before_the_pattern_that_it_shares_with_its_challenger():
    models = {
        "cards-*": {"threshold": 0.4, "alerts": [KS | {"window": "recent"}]},
        "trial-*": {"threshold": 0.3},
        "cards-1": NOW | {"threshold": 0.2, "alerts": [KS]},
        "cards-2": {"challenges": "cards-1"},
        "trial-1": {"challenges": "cards-1"},
    }
    found = map(parse({"models": models}).model, ["cards-2", "trial-1"])
    assert [(it.threshold, it.alerts[0].window) for it in found] == [(0.2, "now"), (0.3, "now")]


@pytest.mark.parametrize(
    ("challenger", "said"),
    [
        ({"challenges": "old*"}, "is a pattern"),
        ({"challenges": "old", "windows": {"all": {}}}, "no window 'now'"),
    ],
)
def test_a_challenger_of_a_pattern_or_with_no_alert_left_is_refused(challenger, said):
    with pytest.raises(StreamevalError, match=said):
        parse({"models": {"old": NOW | {"alerts": [KS]}, "new": challenger}})


def test_a_challenger_on_another_scale_keeps_its_direction_and_gets_no_threshold():
    models = {
        "points": {"higher_is_positive": False, "threshold": 600},
        "probability": {"challenges": "points"},
        "alike": {"challenges": "points", "higher_is_positive": False},
    }
    found = map(parse({"models": models}).model, ["probability", "alike"])
    assert [(it.higher_is_positive, it.threshold) for it in found] == [(True, None), (False, 600)]


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("ages", [(300, 200, 100), (100, 200, 300)])
def test_half_of_a_file_of_history_raises_nothing(marked, ages):
    rig = Rig(defaults={"windows": {"all": {}}, "alerts": [KS | {"window": "all"}]})
    rig.send((0.5, 1))
    for days, ks in zip(ages, (0.0, 0.1, 0.9), strict=True):
        rig.send(*with_ks(ks, timestamp=rig.time - days * DAY), backfill=marked)
        rig.time += 5
        assert firing(rig) == {}
    rig.time += 60
    assert (firing(rig), rig.engine.incidents()) == ({}, [])


def test_history_that_is_bad_as_a_whole_alerts_once_it_is_in():
    rig = Rig(defaults={"windows": {"all": {}}, "alerts": [KS | {"window": "all"}]})
    rig.send(*with_ks(0.0, timestamp=rig.time - DAY), backfill=True)
    assert firing(rig) == {}
    rig.time += 10
    assert firing(rig) == {("default", "ks"): "critical"}


@pytest.mark.parametrize(("ks", "first"), [(0.18, 30), (0.05, 1)])
def test_a_models_first_seconds_give_no_warning_but_may_page(ks, first):
    rig = Rig(defaults=NOW | {"alerts": [KS]})
    seconds = 0
    while not (seconds and firing(rig)):
        rig.send(*with_ks(ks))
        rig.time, seconds = rig.time + 1, seconds + 1
    assert seconds == first


def test_a_warning_and_a_critical_limit_are_one_alert_with_two_levels(tmp_path):
    alerts = [KS | {"min": 0.3, "severity": "critical"}, KS | {"min": 0.5}]
    rig, seen = Rig(tmp_path, defaults=NOW | {"alerts": alerts}), []
    for ks in (0.6, 0.32, 0.29, 0.305, 0.32, 0.6):
        rig.send(*with_ks(ks))
        result = rig.result("now")
        seen.append(([alert.severity for alert in result.alerts], result.checks[0].min))
        rig.restart()
    warning, critical = (["warning"], 0.5), (["critical"], 0.3)
    assert seen == [([], 0.5), warning, critical, critical, warning, ([], 0.5)]
    assert len(rig.engine.incidents()) == 1
    with pytest.raises(StreamevalError, match="has two alerts"):
        parse({"defaults": NOW | {"alerts": [KS, KS | {"min": 0.5}]}})


def test_a_high_ks_is_no_leakage_if_the_reference_is_as_high(tmp_path):
    def hints(**settings):
        rig = Rig(defaults=settings)
        rig.send(*with_ks(0.9))
        return [hint.code for hint in rig.result().hints]

    evaluator = Evaluator()
    evaluator.update_many(*zip(*((it["label"], it["score"]) for it in with_ks(0.88)), strict=True))
    (tmp_path / "reference.json").write_bytes(evaluator.reference())
    assert "leakage" in hints()
    assert "leakage" not in hints(reference=str(tmp_path / "reference.json"))


def traffic(rig, per_minute, minutes):
    """The levels of what fires on the traffic, minute by minute."""
    seen = []
    for _ in range(minutes):
        rig.send(*[{"score": 0.5}] * per_minute)
        rig.time += 60
        seen.append({check: level for (_, check), level in firing(rig).items()})
    return seen


def test_a_collapse_of_traffic_is_told_outlasts_a_restart_and_ends(tmp_path):
    rig = Rig(tmp_path, defaults={"alerts": []})
    assert traffic(rig, 300, 45)[-1] == {}
    seen = traffic(rig, 30, 15)
    assert seen.index({"volume": "warning"}) == 8
    assert (
        "where at least 3,000 came just before"
        in rig.engine.incidents()[0].members[0].alert.message
    )
    rig.restart(crash=True)
    assert traffic(rig, 30, 90) == [{"volume": "warning"}] * 90
    assert traffic(rig, 300, 10)[-1] == {}


def test_a_fall_that_lasts_a_day_ends_but_has_not_recovered():
    rig = Rig(defaults={"alerts": []})
    traffic(rig, 300, 45)
    traffic(rig, 30, 15)
    for _ in range(145):
        rig.send(*[{"score": 0.5}] * 300)
        rig.time += 600
        firing(rig)
    start, end = rig.engine.alert_log.listed("default")
    assert (start.check, end.recovered, "taken as usual" in end.message) == ("volume", False, True)


def test_a_file_of_history_is_no_traffic():
    rig = Rig(defaults={"alerts": []})
    for _ in range(45):
        rig.send(*[{"score": 0.5}] * 300, backfill=True)
        traffic(rig, 3, 1)
    assert traffic(rig, 3, 20) == [{}] * 20


def test_events_can_be_alerted_on_once_the_window_is_full():
    alert = {"metric": "events", "window": "10m", "min": 100, "max": 900}
    rig = Rig(defaults={"windows": {"10m": {"span": "10m"}}, "alerts": [alert]})
    rig.send({"score": 0.5, "timestamp": rig.time - DAY}, backfill=True)
    rig.time += HOUR / 2
    assert traffic(rig, 20, 15) == [{}] * 15
    assert traffic(rig, 2, 11)[-1] == {"events": "warning"}
    assert rig.engine.incidents()[0].title == "default: too few predictions"
    assert traffic(rig, 20, 11)[-1] == {}
    with pytest.raises(StreamevalError, match="a window with a span"):
        parse({"defaults": NOW | {"alerts": [alert | {"window": "all"}]}})


@pytest.mark.slow
@pytest.mark.parametrize("shape", volume.SHAPES)
def test_cycles_of_traffic_raise_nothing_after_their_first_week(shape):
    chance = np.random.default_rng(7)
    alarms = volume.alarms(chance.poisson(volume.rates(shape, 5, 100, chance)))
    assert len(alarms) <= 1
    assert all(minute < 7 * volume.DAY for minute in alarms)


@pytest.mark.parametrize(
    ("shape", "days"),
    [(volume.shop, [1, 4, 17, 24]), (volume.shop, [22, 29, 37]), (volume.office, [8, 22])],
)
def test_an_outage_hides_no_later_one_and_a_lasting_fall_is_told_once(shape, days):
    chance, starts = np.random.default_rng(0), [day * volume.DAY + 800 for day in days]
    rates = volume.rates(shape, 5, days[-1] + 16, chance)
    for start in starts[:-1]:
        rates[start : start + 100] /= 10
    rates[starts[-1] :] /= 10
    alarms = [minute for minute in volume.alarms(chance.poisson(rates)) if minute > volume.DAY]
    assert all(0 < delay <= 15 for delay in np.subtract(alarms, starts))


def test_an_outage_of_over_a_day_neither_makes_a_weekend_page_nor_hides_the_next():
    chance, day = np.random.default_rng(0), volume.DAY
    rates, starts = volume.rates(volume.quiet_weekends, 5, 45, chance), [29 * day, 31 * day + 800]
    rates[starts[0] : starts[0] + day + 60] = rates[starts[1] : starts[1] + 180] = 0
    alarms = [minute for minute in volume.alarms(chance.poisson(rates)) if minute > 7 * day]
    assert all(0 < delay <= 15 for delay in np.subtract(alarms, starts))


def test_a_short_dip_does_not_hide_the_stop_that_follows():
    assert len(volume.alarms([300] * 3000 + [0] * 20 + [300] * 30 + [0] * 60)) == 2


def test_a_slow_model_is_judged_on_up_to_an_hour():
    (alarm,) = volume.alarms([2] * 300 + [0] * 100)
    assert 320 < alarm <= 350

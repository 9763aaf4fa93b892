import pytest

from streameval import StreamevalError
from streameval.events.days import day_range
from streameval.results import Alert
from streameval.stats.reference import reference_json
from tests.monitor.rig import DAY, HOUR, Rig, with_ks


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """KS is 0.7 on the web, 0.3 in the app and 0.5 overall."""
    rig = Rig(defaults={"segments": ["channel"]})
    rig.send(*with_ks(0.7, channel="web"), *with_ks(0.3, channel="app"))
    path = tmp_path_factory.mktemp("trusted") / "reference.json"
    made = rig.engine.reference("default", *day_range("2026-03-01", "2026-03-02"))
    path.write_bytes(reference_json(made))
    return path


def watching(reference, settings=(), **rule):
    alerts = [{"metric": "ks", "window": "1h", "max_drop": 0.2, **rule}]
    defaults = {"reference": reference, "segments": ["channel"], "alerts": alerts}
    return Rig(defaults=defaults | dict(settings))


def level_after(rig, events, wait=2 * HOUR):
    rig.time += wait
    if events:
        rig.send(*events)
    return [alert.severity for alert in rig.result("1h").alerts]


def test_a_drop_warns_turns_critical_and_clears_only_past_the_margin(reference):
    rig = watching(reference)
    levels = [level_after(rig, with_ks(ks)) for ks in (0.4, 0.39, 0.25, 0.405, 0.41)]
    assert levels == [[], ["warning"], ["critical"], ["warning"], []]


def test_a_drop_is_held_while_there_is_too_little_data(reference):
    rig = watching(reference)
    assert level_after(rig, with_ks(0.1, per_class=40)) == []
    assert level_after(rig, with_ks(0.1)) == ["critical"]
    assert level_after(rig, []) == level_after(rig, [], DAY - 1) == ["critical"]
    assert level_after(rig, [], 1) == []


@pytest.mark.parametrize(("least", "limit", "level"), [(0.2, 0.4, []), (0.45, 0.45, ["warning"])])
def test_the_tighter_of_min_and_max_drop_applies(reference, least, limit, level):
    rig = watching(reference, min=least)
    assert level_after(rig, with_ks(0.42)) == level
    assert rig.result("1h").checks[0].min == pytest.approx(limit)


def test_each_segment_drops_from_its_own_value_and_a_new_one_has_no_verdict(reference):
    rig = watching(reference, segments=True)
    for channel, ks in (("web", 0.53), ("app", 0.3), ("branch", 0.1)):
        rig.send(*with_ks(ks, channel=channel))
    found = {r.segment.value: (r.checks[0].min, len(r.alerts)) for r in rig.results("1h")[1:]}
    near = pytest.approx
    assert found == {"app": (near(0.24), 0), "branch": (None, 0), "web": (near(0.56), 1)}
    assert [r.checks[0].evaluable for r in rig.results("1h")[1:]] == [True, False, True]


@pytest.mark.parametrize(
    ("rule", "side"),
    [
        ({"metric": "estimated_ks"}, "low"),
        ({"metric": "psi", "max": 0.25, "max_drop": None}, "high"),
    ],
)
def test_psi_and_the_estimates_alert_on_enough_predictions_with_no_label(reference, rule, side):
    rig = watching(reference, **rule)
    assert level_after(rig, [{"score": 0.1}] * 49) == []
    rig.send({"score": 0.1})
    assert rig.result("1h").alerts == [Alert(rule["metric"], side, "warning")]


@pytest.mark.parametrize(
    ("settings", "rule", "cause"),
    [
        ({"reference": None}, {}, "max_drop needs the setting reference"),
        ({"reference": None}, {"metric": "psi", "max": 1}, "needs the setting reference"),
        ({}, {"metric": "psi"}, "no psi for max_drop"),
        ({}, {"metric": "estimated_ks", "window": "recent"}, "count window"),
        ({"threshold": 0.3}, {"metric": "recall"}, "another threshold"),
        ({"beta": 2}, {"metric": "f_beta"}, "another beta"),
        ({}, {"max": 0.35}, "lower limit is 0.4, which is not below max"),
        ({}, {"max": 0.45, "margin": 0.1}, "no room for margin"),
        ({}, {"max_drop": 20}, "max_drop: 20 is not valid"),
    ],
)
def test_an_alert_that_cannot_work_stops_start_up(reference, settings, rule, cause):
    with pytest.raises(StreamevalError, match=cause):
        watching(reference, settings, **rule)


@pytest.mark.parametrize(
    ("settings", "metric"), [({"threshold": 0.3}, "ks"), ({"beta": 2}, "recall")]
)
def test_a_setting_that_the_metric_does_not_use_may_differ(reference, settings, metric):
    assert watching(reference, settings, metric=metric).engine.config.defaults.reference


def test_a_count_window_reports_no_drift_and_no_estimates(reference):
    rig = watching(reference)
    rig.send(*with_ks(0.5), *[{"score": 0.1}] * 50)
    for name in ("psi", "estimated_roc_auc"):
        assert rig.result("recent").metrics[name] is None
        assert rig.result("1h").metrics[name] is not None

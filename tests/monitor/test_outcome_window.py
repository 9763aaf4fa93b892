"""`outcome_window`: when a label is final, and what is not judged until then."""

import json
from datetime import UTC, date, datetime, timedelta

import pytest

from streameval.config import parse
from streameval.config.durations import parse_duration
from streameval.errors import StreamevalError
from tests.monitor.rig import DAY, START, Rig, with_ks


@pytest.mark.parametrize(("text", "days"), [("12mo", 365), ("3mo", 92), ("1y 6mo", 548)])
def test_months_are_twelfths_of_a_year_rounded_up(text, days):
    assert parse_duration(text) == timedelta(days=days)


@pytest.mark.parametrize(
    ("wait", "span", "retention"), [("18mo", "90d", 948), ("90d", "30d", 490), ("30m", "1h", 400)]
)
def test_it_gives_a_window_an_alert_and_time_enough(wait, span, retention):
    model = parse({"models": {"m": {"outcome_window": wait}}}).model("m")
    matured = model.windows["matured"]
    assert (matured.span, matured.delay) == (parse_duration(span), parse_duration(wait))
    assert [(rule.metric, rule.window) for rule in model.alerts] == [("ks", "matured")]
    assert model.retention == model.kept_for == model.id_lifetime == timedelta(days=retention)


def test_a_label_at_the_end_of_the_window_joins_though_no_event_is_kept():
    rig = Rig(defaults={"outcome_window": "12mo", "keep_events": False})
    rig.send({"id": 1, "score": 0.7})
    for _ in range(40):
        rig.time += 10 * DAY
        rig.maintain()
    assert rig.send({"id": 1, "label": 1}).joined == 1


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"alerts": [{"metric": "ks", "window": "recent", "min": 0.2}]}, "use the window matured"),
        ({"alerts": [{"metric": "recall", "window": "all", "min": 0.2}]}, "never mature"),
        ({"windows": {"matured": {"span": "7d", "delay": "30d"}}}, "give it a delay"),
        ({"label_timeout": "60d"}, "late labels would be lost"),
    ],
)
def test_what_could_never_be_mature_is_refused(settings, problem):
    with pytest.raises(StreamevalError, match=problem):
        parse({"defaults": {"outcome_window": "90d", **settings}})


def test_young_predictions_are_shown_and_marked_and_judged_only_once_they_are_mature():
    flag_rate = {"metric": "flag_rate", "window": "24h", "min": 0.3}
    alerts = [{"metric": "ks", "window": "matured", "min": 0.3}, flag_rate]
    rig = Rig(defaults={"outcome_window": "90d", "alerts": alerts, "segments": ["channel"]})
    rig.send(*with_ks(0.1, channel="web"))
    due = datetime.fromtimestamp(START + 90 * DAY, UTC)

    def march():
        return rig.engine.history(None, date(2026, 3, 1), date(2026, 4, 1)).results

    for result in (*rig.results("24h"), *march()):
        assert (result.mature, result.mature_at) == (False, due)
        assert result.metrics["ks"] == pytest.approx(0.1)
    assert [alert.metric for alert in march()[0].alerts] == ["flag_rate"]
    assert "not final until 2026-05-30" in march()[0].hints[-1].message
    assert (rig.result("matured").mature, rig.result("matured").events) == (True, 0)
    with pytest.raises(StreamevalError, match="not final until 2026-05-30"):
        rig.engine.reference("default", date(2026, 3, 1), date(2026, 4, 1))

    rig.time += 94 * DAY
    assert [alert.metric for alert in march()[0].alerts] == ["ks", "flag_rate"]
    assert [alert.severity for alert in rig.result("matured").alerts] == ["critical"]


def test_without_it_maturity_is_unknown():
    rig = Rig()
    rig.send(*with_ks(0.5))
    assert json.loads(rig.result().to_json())["mature"] is None


def test_a_monthly_file_of_labels_is_not_overdue():
    rig = Rig(defaults={"outcome_window": "12mo"})
    rig.send(*with_ks(0.5))
    for days, level in ((35, 0), (15, 1)):
        rig.time += days * DAY
        levels = {check.check: check.level for check in rig.engine.report(record=True).health}
        assert levels["labels_stale"] == level

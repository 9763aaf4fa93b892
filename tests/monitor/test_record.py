"""The record of alerts, and the trends that stand beside it."""

import pytest

from streameval.errors import TooLarge
from streameval.events.times import as_datetime
from streameval.rules import alert_log
from tests.monitor.rig import DAY, HOUR, Rig, with_ks
from tests.monitor.test_alerts import step, watching


def record(rig):
    return [each for each in rig.engine.alert_log.listed(None) if each.window]


def test_each_change_is_kept_with_its_figures(tmp_path):
    rig = watching(tmp_path)
    for ks in (0.5, 0.18, 0.18, 0.05, 0.5):
        step(rig, ks)
        rig.restart(crash=True)
    assert [(c.previous, c.severity, c.value, c.limit, c.positives) for c in record(rig)] == [
        (None, "warning", pytest.approx(0.18), 0.2, 200),
        ("warning", "critical", pytest.approx(0.05), 0.2, 200),
        ("critical", None, 0.5, 0.2, 200),
    ]


def test_a_read_that_does_not_record_changes_no_later_verdict():
    rig = watching()
    rig.send(*with_ks(0.19))
    assert rig.engine.report().results[0].alerts
    rig.send(*with_ks(0.22))
    assert (rig.engine.evaluation()[0].results[0].alerts, record(rig)) == ([], [])


def test_what_has_ended_goes_after_retention_and_what_fires_stays():
    rig = Rig(defaults={"retention": "2d", "windows": {"recent": {"last": 400}}})
    for ks in (0.05, 0.5, 0.05):
        rig.send(*with_ks(ks))
        rig.result("recent")
    kept = []
    for _ in range(3):
        rig.time += 0.9 * DAY
        rig.engine.checkpoint()
        kept.append(len(record(rig)))
    assert kept == [3, 3, 1]


def test_too_long_a_list_is_refused(monkeypatch):
    rig = watching()
    for ks in (0.05, 0.5, 0.05):
        step(rig, ks)
    monkeypatch.setattr(alert_log, "LISTED", 2)
    with pytest.raises(TooLarge, match="choose a model or a shorter time"):
        record(rig)


def test_a_trend_is_fine_lately_coarse_long_ago_and_survives_a_kill(tmp_path):
    rig = Rig(tmp_path)
    rig.send(*with_ks(0.5))
    trends, report = rig.engine.trends(), rig.engine.report(window="all")
    for gap in [HOUR] * 240 + [5] * 604:
        rig.time += gap
        trends.add(report, as_datetime(rig.engine.now()))
    points = trends.points("default", "all")
    ages = [rig.time - each.time.timestamp() for each in points]
    assert (len(points) < 300, 6 * DAY < ages[0] < 7.1 * DAY, ages[-3:]) == (True, True, [10, 5, 0])
    rig.restart(crash=True)
    assert rig.engine.trends().points("default", "all") in (points, points[:-1], points[:-2])

from datetime import UTC, date, datetime

import numpy as np
import pytest

from streameval import Evaluator
from streameval.events.times import EPOCH
from streameval.render import prometheus
from streameval.results import Point
from streameval.stats.scoring import Scoring
from streameval.stats.trend import point, with_change_points
from tests.early_warning.population import events, population
from tests.monitor.rig import DAY, Rig


def period(auc, per_class=400, error=None):
    error = 0.3 / per_class**0.5 if error is None else error
    return Point(datetime(2026, 3, 1, tzinfo=UTC), per_class, per_class, 0, auc, error, None, None)


def marked(points):
    return [n for n, each in enumerate(with_change_points(points, 50)) if each.change_point]


HIGH, LOW = [period(0.85)] * 6, [period(0.7)] * 6


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        pytest.param(HIGH + LOW * 5, [6], id="a lasting fall is marked once"),
        pytest.param(HIGH + LOW + [period(0.55)], [6, 12], id="a further fall is marked"),
        pytest.param(LOW + HIGH * 5, [], id="a rise is not"),
        pytest.param(HIGH + LOW[:1] + HIGH + LOW, [6, 13], id="nor is a recovery"),
        pytest.param(HIGH + [period(0.7, 10**5), period(0.7, 50)] * 9, [6], id="unequal sizes"),
        pytest.param([period(0.82, 50)] * 6 + [period(0.8, 10**5)] * 9, [], id="a lucky start"),
        pytest.param([period(1, error=0)] * 6 + [period(0.5, error=0)], [6], id="no error"),
    ],
)
def test_a_change_point_is_where_auc_falls_and_later_periods_do_not_move_it(points, expected):
    for length in range(len(points) + 1):
        assert marked(points[:length]) == [n for n in expected if n < length]


@pytest.mark.parametrize(
    ("later", "found"),
    [
        pytest.param([period(0.1, 49), period(None, 0, 0), *LOW], 8, id="too few for a verdict"),
        pytest.param([period(0.79)] * 6, 8, id="a slight fall"),
    ],
)
def test_a_fall_that_is_found_late_is_marked_where_it_began(later, found):
    points = HIGH + later
    for length in range(len(points) + 1):
        assert marked(points[:length]) == ([6] if length > found else [])


def gauge(rig):
    rows = prometheus.gauges(rig.engine.report(), rig.engine.evaluation()[1]).rows()
    times = [value for name, _, value in rows if name == "last_change_point_timestamp_seconds"]
    return [datetime.fromtimestamp(time, UTC).isoformat() for time in times]


def live_through(rig, days):
    for seed, (size, meaning) in enumerate(days):
        rig.time += DAY
        rig.send(*events(*population(seed, size, meaning=meaning)))
        if seed % 2:
            rig.engine.checkpoint()


def test_a_fall_reaches_the_gauge_when_its_day_is_over_and_survives_a_restart(tmp_path):
    rig = Rig(tmp_path)
    live_through(rig, [(600, 1)] * 5 + [(60, -1), (600, 0)])
    assert gauge(rig) == []
    rig.time += DAY
    for crash in (True, False, False):
        assert gauge(rig) == ["2026-03-07T00:00:00+00:00"]
        assert [each.change_point for each in rig.engine.trend("default")] == [False] * 5 + [
            True,
            False,
        ]
        rig.restart(crash=crash)
    days = [rig.engine.history(None, date(2026, 3, n), date(2026, 3, n + 1)) for n in (6, 7, 8)]
    assert [each.results[0].change_point for each in days] == [False, True, False]


def test_a_day_is_tested_only_when_as_old_as_the_longest_delay():
    windows = {"matured": {"span": "7d", "delay": "30d"}}
    rig = Rig(defaults={"windows": windows, "alerts": []})
    live_through(rig, [(600, 1)] * 5 + [(600, 0)])
    rig.time += 30 * DAY
    assert gauge(rig) == []
    rig.time += DAY
    assert gauge(rig) == ["2026-03-07T00:00:00+00:00"]


def test_labels_that_come_for_a_day_already_saved_can_reveal_its_fall(tmp_path):
    rig = Rig(tmp_path)
    live_through(rig, [(600, 1)] * 5)
    rig.time += DAY
    late = events(*population(9, 600, meaning=0))
    rig.send(*({"id": n, "score": each["score"]} for n, each in enumerate(late)))
    rig.time += 5 * DAY
    rig.restart()
    assert gauge(rig) == []
    rig.send(*({"id": n, "label": each["label"]} for n, each in enumerate(late)))
    assert gauge(rig) == ["2026-03-07T00:00:00+00:00"]


def test_thin_days_pool_until_a_fall_can_be_found():
    chance, days = np.random.default_rng(0), []
    for day in range(60):
        evaluator, labels = Evaluator(), np.arange(1000) < 20
        evaluator.update_many(labels, chance.normal(labels * (1.5 if day < 40 else 0.5)))
        days.append(point(evaluator._flush(), Scoring(), EPOCH))
    (marked,) = (n for n, each in enumerate(with_change_points(days, 50)) if each.change_point)
    assert 39 <= marked <= 41

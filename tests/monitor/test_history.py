from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streameval.events.days import day_number, days_of
from tests.monitor.rig import DAY, Rig

MARCH = date(2026, 3, 1), date(2026, 4, 1)


def test_a_month_is_whole_local_days_and_the_same_after_a_restart(tmp_path):
    rig = Rig(tmp_path, timezone="Europe/Berlin", defaults={"segments": ["channel"]})
    rig.time += 60 * DAY
    times = ["02-28T22:59:59Z", "02-28T23:00:00Z", "03-31T23:59:59", "03-31T22:00:00Z"]
    rig.send(*({"id": t, "score": 0.5, "timestamp": f"2026-{t}", "channel": "web"} for t in times))
    rig.engine.checkpoint()
    rig.send(*({"id": time, "label": 1} for time in times[:2]))
    report = rig.engine.history(None, *MARCH)
    assert [(r.positives, r.unlabelled) for r in report.results] == [(1, 1), (1, 1)]
    month = report.to_dict()["results"][0]
    assert (month["start"], month["end"]) == ("2026-02-28T23:00:00Z", "2026-03-31T22:00:00Z")
    assert month["labelled_share"] == 0.5
    for crash in (True, False):
        rig.restart(crash=crash)
        assert rig.engine.history(None, *MARCH) == report


def test_days_past_retention_go_and_the_report_says_where_it_starts():
    rig = Rig(defaults={"retention": "10d"})
    for _ in range(20):
        rig.send((0.5, 1))
        rig.engine.checkpoint()
        rig.time += DAY
    (month,) = rig.engine.history(None, *MARCH).results
    assert (month.start.date(), month.positives) == (date(2026, 3, 11), 10)
    assert rig.panes("days") == 11
    assert rig.counts("all") == (20, 0, 0)


@pytest.mark.parametrize("month", [1, 6])
def test_days_with_no_events_give_an_empty_result(month):
    rig = Rig()
    rig.send((0.5, 1))
    (result,) = rig.engine.history(None, date(2026, month, 1), date(2026, month, 9)).results
    assert (result.positives, result.metrics["ks"], result.labelled_share) == (0, None, None)


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago", "America/Santiago"])
def test_times_a_century_apart_each_get_their_local_day(zone):
    seconds = np.random.default_rng(0).integers(-(2 * 10**9), 2 * 10**9, 300)
    expected = [day_number(datetime.fromtimestamp(t, ZoneInfo(zone)).date()) for t in seconds]
    assert days_of(seconds * 10**6, ZoneInfo(zone)).tolist() == expected

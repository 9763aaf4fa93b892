from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streameval import Monitor
from streameval.events.days import DAY, day_number, day_of, days_of

CHANGES = [
    ("America/St_Johns", date(2010, 11, 7)),  # back from 00:01 to 23:01
    ("America/Havana", date(2025, 11, 2)),  # midnight comes twice
    ("America/Santiago", date(2025, 9, 7)),  # it never comes
    ("America/Santiago", date(2025, 4, 6)),
    ("Pacific/Apia", date(2011, 12, 31)),  # the day before it never came
    ("Pacific/Kiritimati", date(2025, 1, 1)),
]


@pytest.mark.parametrize(("name", "day"), CHANGES)
def test_a_moment_is_of_the_latest_day_that_the_clocks_have_shown(name, day):
    zone = ZoneInfo(name)
    times = (day_number(day) - 2) * DAY + np.arange(0, 4 * DAY, 300 * 10**6)
    shown = [day_number(datetime.fromtimestamp(time / 1e6, zone).date()) for time in times]
    expected = np.maximum.accumulate(shown).tolist()
    assert [day_of(time, zone) for time in times.tolist()] == expected
    assert days_of(times, zone).tolist() == expected
    assert [days_of(times[n : n + 1], zone)[0] for n in range(len(times))] == expected


@pytest.mark.parametrize(("name", "day"), CHANGES)
def test_a_bare_date_counts_on_that_day(name, day):
    monitor = Monitor({"timezone": name, "defaults": {"retention": "50y"}})
    monitor.observe(score=0.5, timestamp=day.isoformat())
    after = date.fromordinal(day.toordinal() + 1)
    assert monitor.report(start=day, end=after).results[0].unlabelled == 1

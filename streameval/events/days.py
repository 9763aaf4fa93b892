"""Calendar days in a time zone, numbered from 1970-01-01. Times are microseconds since 1970."""

from datetime import date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from streameval.config.durations import microseconds
from streameval.errors import StreamevalError, shown
from streameval.events.times import EPOCH, as_microseconds, parse
from streameval.sketch.arrays import Ints

DAY = 86_400 * 10**6


def day_number(day: date) -> int:
    return (day - EPOCH.date()).days


def as_date(day: int) -> date:
    return EPOCH.date() + timedelta(days=day)


def day_of(moment: int, zone: ZoneInfo) -> int:
    """The last day that has begun by this moment, even if the clocks have since gone back."""
    day = moment // DAY + 1  # a local day is within one of the day in UTC
    while moment < midnight(day, zone):
        day -= 1
    return day


@lru_cache(4096)
def midnight(day: int, zone: ZoneInfo) -> int:
    """When a day begins: where the clocks show 00:00 twice, at the first."""
    return microseconds(datetime.combine(as_date(day), time(), zone) - EPOCH)


def winter_offset(zone: ZoneInfo) -> int:
    """How far a zone's clocks are from UTC, leaving summer time aside."""
    moment = datetime(2026, 1, 1, tzinfo=zone)
    return microseconds((moment.utcoffset() or timedelta()) - (moment.dst() or timedelta()))


def days_of(times: Ints, zone: ZoneInfo) -> Ints:
    first = day_of(int(times.min()), zone)
    if times.max() < midnight(first + 1, zone):
        return np.full(len(times), first)
    # Only the days next to those in UTC are looked up, however far apart the times lie.
    days = np.unique(np.unique(times // DAY)[:, None] + np.arange(-1, 2))
    midnights = [midnight(day, zone) for day in days.tolist()]
    return days[np.searchsorted(midnights, times, side="right") - 1]


def day_range(start: object, end: object, window: str | None = None) -> tuple[date, date]:
    """The two ends of a request for past days, as a user gave them."""
    if start is None or end is None:
        raise StreamevalError("give both ends of the range of days: from and to")
    if window is not None:
        raise StreamevalError("give a window or a range of days, not both")
    first, stop = _day(start), _day(end)
    if first >= stop:
        raise StreamevalError(f"{first} to {stop} holds no day: the last date is not included")
    return first, stop


def arrival_range(start: object, end: object, zone: ZoneInfo) -> tuple[int, int]:
    """The two ends of a request for a time of arrival, as a user gave them."""
    if start is None or end is None:
        raise StreamevalError("give both ends of the time of arrival: from and to")
    first, stop = moment_of(start, zone), moment_of(end, zone)
    if first >= stop:
        raise StreamevalError(f"{shown(str(start))} is not before {shown(str(end))}")
    return first, stop


def prediction_range(start: object, end: object, zone: ZoneInfo) -> tuple[int, int] | None:
    """The same for the time of a prediction, if either end is given."""
    if (start is None) != (end is None):
        raise StreamevalError("give both ends of a period: from and to")
    return None if start is None else arrival_range(start, end, zone)


def time_range(start: object, end: object, zone: ZoneInfo) -> tuple[int, int]:
    """The same, but either end may be left open."""
    if start is not None and end is not None:
        return arrival_range(start, end, zone)
    first = 0 if start is None else moment_of(start, zone)
    return first, 2**62 if end is None else moment_of(end, zone)


def moment_of(value: object, zone: ZoneInfo) -> int:
    if moment := parse(value):
        return as_microseconds(moment, zone)
    raise StreamevalError(f"{shown(str(value))} is not a time: write it like 2026-03-01T09:30:00Z")


def past_moment(value: object, zone: ZoneInfo, now: int) -> int | None:
    """The time that something is to be as of, if one is given."""
    if value is None:
        return None
    if (moment := moment_of(value, zone)) > now:
        raise StreamevalError(f"{shown(str(value))} is still to come: give a time in the past")
    return moment


def _day(value: object) -> date:
    if (moment := parse(value)) and moment.time() == time():
        return moment.date()
    raise StreamevalError(f"{shown(str(value))} is not a whole day: write it like 2026-03-01")

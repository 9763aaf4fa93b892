"""The one parser of times. It takes only spellings that have a single meaning."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
YEAR_1980 = 315_532_800  # from here on, a number's size tells seconds from ms, µs and ns
YEAR_2200 = 7_258_118_400

_MICROSECOND = timedelta(microseconds=1)
_LONGEST = 80
_MONTHS = [
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
]
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_MONTH = r"(?P<month>[a-z]{3,9})\.?"
_DATES = [
    re.compile(rf"{_WEEKDAY}{spelling}(?:(?:[ t,:]+|(?<=日))(?:at )?(?P<clock>.*))?", re.ASCII)
    for spelling in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
        rf"{_DAY}[ /-]?{_MONTH}[ ,/-]*(?P<year>\d{{4}}|\d\d)",
        rf"{_MONTH} +{_DAY},? +(?P<year>\d{{4}})",
    )
]
_CLOCK = re.compile(
    r"(\d\d?)([\d:.,]*) *(?:([ap])\.?m\.?)? *(z|utc|gmt|)? *([+-][\d:]+)?", re.ASCII
)
_DIGITS = re.compile(r"((?:19|20)\d{6})(?:(\d{4}|\d{6})|(\d{6})(\d{3}))?(?:\.0+)?", re.ASCII)


def parse(value: object) -> datetime | None:
    """With a zone if the value has one, as an epoch number does. None if it is no time."""
    moment = value if isinstance(value, datetime) else None
    if moment is None and isinstance(value, str | date | Real | Decimal):
        with suppress(ValueError, OverflowError):
            moment = _parse(" ".join(str(value).split()))
    return moment if moment and 1900 <= moment.year < 9999 else None


def as_microseconds(moment: datetime, zone: ZoneInfo) -> int:
    """Since 1970. A time with no zone is in `zone`."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=zone)) - EPOCH) // _MICROSECOND


def as_datetime(microseconds: int) -> datetime:
    return EPOCH + timedelta(microseconds=microseconds)


def epoch_microseconds(numbers: Any) -> Any:
    """Of epoch numbers in s, ms, µs or ns; NaN for those that are not plainly one."""
    units = np.searchsorted([YEAR_1980 * 1e3, YEAR_1980 * 1e6, YEAR_1980 * 1e9], numbers, "right")
    plain = (numbers >= YEAR_1980) & (numbers < YEAR_2200 * 1e3**units)
    return (np.where(plain, numbers, np.nan) * np.array([1e6, 1e3, 1, 1e-3])[units]).round()


def with_century(year: str) -> str:
    """Two digits are read as strptime reads them."""
    return year if len(year) == 4 else ("20" if year < "69" else "19") + year


def _parse(text: str) -> datetime | None:
    if digits := _DIGITS.fullmatch(text):  # as an epoch, 20260131235959 would be centuries ahead
        day, clock, seconds, milliseconds = digits.groups("")
        return datetime.fromisoformat(
            f"{day}T{seconds}.{milliseconds}" if seconds else f"{day}T{clock or '00'}"
        )
    with suppress(ValueError):
        microseconds = epoch_microseconds(np.float64(float(text)))
        return None if np.isnan(microseconds) else as_datetime(int(microseconds))
    if len(text) > _LONGEST:
        return None
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    for pattern in _DATES:
        if parts := pattern.fullmatch(text.lower()):
            day = f"{with_century(parts['year'])}-{_month(parts['month']):02}-{parts['day']:0>2}"
            return datetime.fromisoformat(f"{day}T{_clock(parts['clock'] or '0')}")
    return None


def _month(text: str) -> int:
    if text.isdigit():
        return int(text)
    return next((number for number, name in enumerate(_MONTHS, 1) if name.startswith(text)), 0)


def _clock(text: str) -> str:
    """In ISO 8601."""
    if not (clock := _CLOCK.fullmatch(text)):
        raise ValueError(text)
    hour, rest, half, utc, offset = clock.groups("")
    if half and int(hour) <= 12:
        hour = str(int(hour) % 12 + (12 if half == "p" else 0))
    return f"{hour:0>2}{rest}{offset or ('Z' if utc else '')}"

"""The values of a cursor: numbers, times, times as ISO text, other text and bytes.

A time with no zone is the dearest cursor, since 13 hours of rows must be read again in place of
one. Text is compared as text, so all its times must be written in one format.
"""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from math import ceil, isfinite
from typing import Any
from uuid import UUID

from streameval.errors import StreamevalError, shown

Stored = tuple[str, str]  # the name of its type, and its text

_READERS: dict[str, Any] = {
    "int": int,
    "float": float,
    "Decimal": Decimal,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "UUID": UUID,
    "str": str,
    "bytes": bytes.fromhex,
    "NoneType": lambda _: None,
}
_SLOWEST_COMMIT = timedelta(hours=1)
_FURTHEST_WEST, _FURTHEST_EAST = timedelta(hours=12), timedelta(hours=14)  # of zones, from UTC
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d.*)?")
# As PostgreSQL and MySQL write the times that Python does not have.
_NO_TIME = re.compile(r"-?infinity|\d{5,}-\d\d-\d\d([ T].*)?|\d{4}-\d\d-\d\d.* BC")


def checked(value: Any) -> Any:
    """The value as it is compared and stored. Raises if its type cannot be a cursor."""
    value = plain(value)
    if not isinstance(value, datetime) and type(value).__name__ not in _READERS:
        raise StreamevalError(
            f"the cursor {shown(value)} is no number, time or text: choose another"
        )
    return value


def plain(value: Any) -> Any:
    """In UTC if it has a zone, since Python compares two times of one zone by their clocks."""
    if isinstance(value, datetime) and value.tzinfo:
        with suppress(OverflowError):
            return value.astimezone(UTC)
    return bytes(value) if isinstance(value, memoryview | bytearray) else value


def is_ordinary(value: Any) -> bool:
    """Whether reading can go on from it, unlike from null, NaN, infinity or MySQL's zero date."""
    if isinstance(value, float | Decimal):
        return isfinite(value)
    if not isinstance(value, str):
        return value is not None
    if _ISO.fullmatch(value):
        try:
            date.fromisoformat(value[:10])
        except ValueError:
            return False
    return not _NO_TIME.fullmatch(value)


def is_collated(value: Any) -> bool:
    """Whether it is text whose order only the database knows."""
    return isinstance(value, str) and not _ISO.fullmatch(value)


def stored(value: Any) -> Stored:
    if isinstance(value, bytes):
        return "bytes", value.hex()
    return "datetime" if isinstance(value, datetime) else type(value).__name__, str(value)


def loaded(value: Stored) -> Any:
    return _READERS[value[0]](value[1])


def is_before(value: Any, limit: Any) -> bool:
    try:
        return bool(value < limit)
    except TypeError:
        raise StreamevalError(
            f"the cursor has values of two types, {shown(str(value))} and {shown(str(limit))}: "
            "cast it to one"
        ) from None


def settled(value: Any, now: datetime) -> Any:
    """The value or, if it is a time that rows may still get, the last that they no longer can.

    A time with no zone may be by any clock on earth, and text is compared without its zone.
    """
    has_zone = isinstance(value, datetime) and value.tzinfo
    latest = now - _SLOWEST_COMMIT
    return at_most(value, latest if has_zone else latest - _FURTHEST_WEST)


def at_most(value: Any, latest: datetime) -> Any:
    """The value or, if it is a later time, `latest` in its form. No zone is taken for UTC."""
    if isinstance(value, datetime) and value.tzinfo:
        return min(value, latest)
    latest = latest.replace(tzinfo=None)
    if isinstance(value, datetime):
        return min(value, latest)
    if isinstance(value, date):
        return min(value, latest.date())
    if isinstance(value, str) and (iso := _ISO.fullmatch(value)):
        return min(value, latest.isoformat(iso[1], "seconds") if iso[1] else str(latest.date()))
    return value


def is_far_ahead(value: Any, now: datetime) -> bool:
    """Whether it is a time that no clock on earth has reached."""
    return bool(settled(value, now + _SLOWEST_COMMIT + _FURTHEST_WEST + _FURTHEST_EAST) != value)


def earlier(value: Any, lookback: Any) -> Any:
    """Where to read from, once this value has been seen. Too early a start does no harm."""
    if isinstance(value, float):
        value -= abs(value) * 1e-6  # the column may have single precision
    try:
        return _less(value, lookback)
    except StreamevalError:
        raise
    except (OverflowError, ValueError):  # such as the year 1, or text that only begins like a time
        return value


def _less(value: Any, lookback: Any) -> Any:
    """A plain number counts the seconds of a time, and the days of a date."""
    is_span = isinstance(lookback, timedelta)
    if isinstance(value, datetime):
        return value - (lookback if is_span else timedelta(seconds=float(lookback)))
    if isinstance(value, date):
        return value - timedelta(ceil(lookback / timedelta(1) if is_span else lookback))
    if isinstance(value, str) and (iso := _ISO.fullmatch(value)):
        if not iso[1]:
            return str(_less(date.fromisoformat(value), lookback))
        # With no fraction and no zone, it sorts before every text of that second.
        clock = datetime.fromisoformat(value).replace(tzinfo=None)
        return _less(clock, lookback).isoformat(iso[1], "seconds")
    if not lookback:
        return value
    if not (is_span or isinstance(value, str | bytes | UUID)):
        return value - (ceil(lookback) if isinstance(value, int) else type(value)(lookback))
    raise StreamevalError(
        f"lookback cannot be taken from the cursor {shown(str(value))}: give a number for a "
        "number, and none for text"
    )

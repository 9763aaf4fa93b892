"""Durations as Prometheus spells them, and months: 90s, 1h30m, 30d, 12mo."""

import re
from datetime import timedelta
from math import ceil

from streameval.errors import StreamevalError, shown

_SECONDS = {"y": 365 * 86400, "w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PART = re.compile(r"(\d+(?:\.\d+)?) *(ms|mo|[ywdhms]) *")
_LONGEST = 100 * _SECONDS["y"]


def parse_duration(value: object) -> timedelta:
    text = str(value).strip()
    if not text or len(text) > 40 or _PART.sub("", text):
        raise StreamevalError(
            f"{shown(value)} is not a duration: write it like 90s, 24h, 30d or 12mo"
        )
    seconds = sum(_seconds(float(number), unit) for number, unit in _PART.findall(text))
    if seconds > _LONGEST:
        raise StreamevalError(f"{shown(value)} is too long: the most is 100y")
    return timedelta(milliseconds=round(seconds * 1000))


def _seconds(number: float, unit: str) -> float:
    """A month is a twelfth of a year, and months are rounded up to whole days."""
    if unit == "mo":
        return ceil(number * 365 / 12) * _SECONDS["d"]
    return number * _SECONDS[unit]


def duration_text(duration: timedelta) -> str:
    """In the largest unit, up to days, that divides it."""
    millis = microseconds(duration) // 1000
    unit = next(
        unit for unit in ("d", "h", "m", "s", "ms") if millis % round(_SECONDS[unit] * 1000) == 0
    )
    return f"{millis // round(_SECONDS[unit] * 1000)}{unit}"


def microseconds(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1)

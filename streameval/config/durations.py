"""Durations as Prometheus spells them: 90s, 1h30m, 30d."""

import re
from datetime import timedelta

from streameval.errors import StreamevalError, shown

_SECONDS = {"y": 365 * 86400, "w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PART = re.compile(r"(\d+(?:\.\d+)?) *(ms|[ywdhms]) *")
_LONGEST = 100 * _SECONDS["y"]


def parse_duration(value: object) -> timedelta:
    text = str(value).strip()
    if not text or len(text) > 40 or _PART.sub("", text):
        raise StreamevalError(f"{shown(value)} is not a duration: write it like 90s, 24h or 30d")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
    if seconds > _LONGEST:
        raise StreamevalError(f"{shown(value)} is too long: the most is 100y")
    return timedelta(milliseconds=round(seconds * 1000))


def duration_text(duration: timedelta) -> str:
    """In the largest unit, up to days, that divides it."""
    millis = microseconds(duration) // 1000
    unit = next(
        unit for unit in ("d", "h", "m", "s", "ms") if millis % round(_SECONDS[unit] * 1000) == 0
    )
    return f"{millis // round(_SECONDS[unit] * 1000)}{unit}"


def microseconds(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1)

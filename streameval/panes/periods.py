"""The periods of `--every`: so many rows, a length of time, or a unit of the calendar."""

import re
from dataclasses import dataclass
from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np

from streameval.config.durations import microseconds, parse_duration
from streameval.errors import StreamevalError, shown
from streameval.events.days import days_of, midnight, winter_offset
from streameval.panes.axes import Axis
from streameval.panes.changes import Changes
from streameval.sketch.arrays import Ints

_NAMED = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo", "quarter": "3mo", "year": "12mo"}
_JUDGED_BY = {
    "month": timedelta(60),
    "week": timedelta(21),
    "day": timedelta(3),
    "hour": timedelta(hours=3),
}
MAX_PERIODS = 10_000
_MONDAY = -3  # the day number of the Monday before 1970-01-01


@dataclass(frozen=True)
class Periods(Axis):
    """Exactly one of the four sizes is set. Days and months are those of `zone`."""

    text: str
    zone: ZoneInfo
    rows: int = 0
    span: int = 0
    days: int = 0
    months: int = 0

    @classmethod
    def parse(cls, text: str, zone: ZoneInfo) -> "Periods":
        word = _NAMED.get(text.strip().lower(), text.strip().lower())
        if months := re.fullmatch(r"([1-9]\d{0,2}) *(mo|months?)", word):
            return cls(text, zone, months=int(months[1]))
        if word.isdecimal() and len(word) < 18 and int(word):
            return cls(text, zone, rows=int(word))
        try:
            length = parse_duration(word if word in _NAMED.values() else text)
        except StreamevalError:
            length = timedelta(0)
        if not length:
            raise StreamevalError(
                f"{shown(text)} is not a period: give rows like 5000, a time like 1h, or day, "
                "week, month, quarter, year or 6mo"
            )
        if length % timedelta(days=1):
            return cls(text, zone, span=microseconds(length))
        return cls(text, zone, days=length.days)

    @classmethod
    def to_judge(cls, span: timedelta, zone: ZoneInfo) -> "Periods | None":
        """Those that a verdict on predictions of this span rests on. None if it is very short."""
        names = (name for name, shortest in _JUDGED_BY.items() if span >= shortest)
        return cls.parse(name, zone) if (name := next(names, None)) else None

    @property
    def key(self) -> str:
        return "periods"

    @property
    def is_whole_days(self) -> bool:
        return bool(self.days or self.months)

    def of(self, times: Ints, ordinals: Ints) -> Ints:
        """The period of each prediction, from its time or its place among the predictions."""
        if self.rows:
            return ordinals // self.rows
        if self.span:
            return (times + winter_offset(self.zone)) // self.span
        days = days_of(times, self.zone)
        if self.days:
            return (days - _MONDAY) // self.days
        return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) // self.months

    def panes(self, changes: Changes) -> Ints:
        return changes.days

    def edges(self, index: int, within: tuple[int, int]) -> tuple[int, int]:
        return max(self._start(index), within[0]), min(self._start(index + 1), within[1])

    def _start(self, index: int) -> int:
        if self.span:
            return index * self.span - winter_offset(self.zone)
        month = np.datetime64(index * self.months, "M")
        day = int(month.astype("datetime64[D]").astype(np.int64))
        return midnight(day if self.months else index * self.days + _MONDAY, self.zone)


def require_few_periods(count: int) -> None:
    if count > MAX_PERIODS:
        raise StreamevalError(f"that makes over {MAX_PERIODS:,} periods: give a longer one")

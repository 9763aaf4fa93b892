"""A file's cells as the values that an event would hold."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from math import isfinite
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from streameval.events import values
from streameval.events.files.columns import Cells
from streameval.events.files.dates import Dates
from streameval.events.files.decimals import Decimals
from streameval.events.files.reading import UTC, Reading
from streameval.events.table import Column
from streameval.stats.arrays import Floats, Ints

_MISSING = {"na", "nan", "null", "n/a", "#n/a", "<na>", "nat", "\\n"}
_COMMA_NUMBER = re.compile(r"[+-]?\d+,\d+")


@dataclass(frozen=True, slots=True)
class Cleaned:
    """A column whose distinct values pass through `clean`, so that each is cleaned only once."""

    raw: Column
    clean: Callable[[object], object]
    reading: Reading

    def numbers(self) -> Floats:
        return self.raw.numbers()

    def epochs(self, zone: ZoneInfo) -> Floats:
        epochs = self.raw.epochs(zone if self.reading.timezone == UTC else self.reading.timezone)
        # Under a format, what looks like an epoch or an ISO date may be something else.
        return np.full_like(epochs, np.nan) if self.reading.time_format else epochs

    def distinct(self) -> tuple[Sequence[object], Ints]:
        distinct, codes = self.raw.distinct()
        return list(map(self.clean, distinct)), codes

    def take(self, rows: Ints) -> "Cleaned":
        return replace(self, raw=self.raw.take(rows))


class Cleaner:
    """Cleans the blocks of one file, each column by its role."""

    def __init__(self, reading: Reading, decimals: Decimals) -> None:
        self.decimals, self.dates = decimals, Dates(reading.time_format)
        self._reading = reading
        self._rules: dict[str | None, Callable[[object], object]] = {
            "score": _score,
            "label": _label,
            "weight": _optional,
            "timestamp": self._time,
        }

    def columns(self, raw: Mapping[str, pl.Series], lines: Ints) -> dict[str, Column]:
        roles, numeric = self._reading.roles, {}
        for name, series in raw.items():
            if series.dtype == pl.String and roles.get(name) in ("score", "weight"):
                numeric[name] = series
            elif series.dtype == pl.String and roles.get(name) == "timestamp":
                self.dates.learn(name, series, lines)
        respelled = {**raw, **self.decimals.respelled(numeric, lines)}
        return {name: self.column(name, Cells(series)) for name, series in respelled.items()}

    def column(self, name: str, raw: Column) -> Column:
        return Cleaned(raw, self._rules.get(self._reading.roles.get(name), _plain), self._reading)

    def _time(self, value: object) -> object:
        value, zone = _optional(value), self._reading.timezone
        if isinstance(value, str) or (isinstance(value, int) and self._reading.time_format):
            value = self.dates.iso(str(value))
        if value is not None and zone != UTC:
            with suppress(values.Invalid):
                return values.as_datetime(values.timestamp(value, zone)).isoformat()
        return value


def _plain(value: object) -> object:
    """A value that JSON can carry."""
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, float) and not isfinite(value):
        return str(value) if value == value else None
    if value is None or isinstance(value, int | float | dict | list):
        return value
    if isinstance(value, bytes):
        return _plain(value.decode("utf-8", "backslashreplace"))
    return value.isoformat() if isinstance(value, date) else str(value)


def _score(value: object) -> object:
    """NaN is a fault to count, where an absent score may be a label on its own."""
    return "NaN" if isinstance(value, float) and value != value else _plain(value)


def _optional(value: object) -> object:
    value = _plain(value)
    return None if isinstance(value, str) and value.lower() in _MISSING else value


def _label(value: object) -> object:
    value = _optional(value)
    if isinstance(value, str) and _COMMA_NUMBER.fullmatch(value):
        return value.replace(",", ".")
    return value

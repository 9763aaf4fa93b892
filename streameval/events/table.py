"""What every decoder produces: named columns of values that nobody has checked yet."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, repeat
from operator import is_not
from types import NoneType
from typing import Any, Protocol
from zoneinfo import ZoneInfo

import numpy as np

from streameval.stats.arrays import Floats, Ints

_TEXT = {str, NoneType}


class Column(Protocol):
    """The fast methods may give NaN for any row: validation then looks at the value itself."""

    def numbers(self) -> Floats:
        """The values that are plainly numbers."""

    def epochs(self, zone: ZoneInfo) -> Floats:
        """The values that are plainly times, as epoch numbers in s, ms, µs or ns."""

    def distinct(self) -> tuple[Sequence[object], Ints]:
        """The different values, None for a missing one, and each row's position among them."""

    def take(self, rows: Ints) -> "Column": ...


@dataclass(frozen=True, slots=True)
class Table:
    """A block of rows. A column that the input lacks, or that is empty, may be left out."""

    lines: Ints
    columns: Mapping[str, Column]
    malformed: Sequence[tuple[int, str]] = ()  # lines that are not rows, each with a message

    def take(self, rows: Ints) -> "Table":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Table(self.lines[rows], columns, self.malformed)


class Values:
    """A column of Python values."""

    def __init__(self, values: list[Any]) -> None:
        self._values = values

    def numbers(self) -> Floats:
        values = self._values
        with suppress(OverflowError):
            if set(map(type, values)) <= {float, int, NoneType}:
                return np.array(values, np.float64)
        return np.full(len(values), np.nan)

    def epochs(self, zone: ZoneInfo) -> Floats:
        return self.numbers()

    def distinct(self) -> tuple[Sequence[object], Ints]:
        values = self._values
        with suppress(TypeError):
            found, codes = _numbered(values)
            if {*map(type, found)} <= _TEXT or {*map(type, values)} <= _TEXT | {int}:
                return found, codes
        # As keys, True and 1 are the same, and a list is none at all.
        keys = [(type(v), v if isinstance(v, str | int | float) else id(v)) for v in values]
        return list(dict(zip(keys, values, strict=True)).values()), _numbered(keys)[1]

    def take(self, rows: Ints) -> "Values":
        return Values([self._values[row] for row in rows.tolist()])


def _numbered(keys: list[Any]) -> tuple[list[Any], Ints]:
    position: defaultdict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(position.__getitem__, keys), np.int64, len(keys))
    return list(position), codes


def value_columns(named: Iterable[tuple[str, list[Any]]]) -> dict[str, Column]:
    return {
        name: Values(values)
        for name, values in named
        if values and (values[0] is not None or any(map(is_not, values, repeat(None))))
    }


def dig(event: Mapping[str, Any], path: str) -> object:
    """The value under a key, or else along its dotted path."""
    value: Any = event
    if path in event:
        return event[path]
    for key in path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def from_mappings(events: Sequence[object], paths: Iterable[str], first_line: int = 1) -> Table:
    lines, rows, malformed = [], [], []
    for line, event in enumerate(events, first_line):
        if isinstance(event, Mapping):
            lines.append(line)
            rows.append(event)
        else:
            malformed.append((line, 'not an event: give an object like {"score": 0.8, "label": 1}'))
    columns = value_columns((path, [dig(row, path) for row in rows]) for path in paths)
    return Table(np.array(lines, np.int64), columns, malformed)

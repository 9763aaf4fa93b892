"""What every decoder produces: named columns of values that nobody has checked yet."""

import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from operator import is_not, itemgetter
from types import NoneType
from typing import Any, NamedTuple, Protocol
from zoneinfo import ZoneInfo

import numpy as np

from streameval.events.paths import ValuesOf, folded, values_at
from streameval.events.values import Invalid
from streameval.results import Note
from streameval.sketch.arrays import Floats, Ints, Mask
from streameval.sketch.groups import distinct, distinct_small

_TEXT = {str, NoneType}
_FEW = 100


class Column(Protocol):
    """The fast methods may give NaN for any row: validation then looks at the value itself."""

    def numbers(self) -> Floats:
        """The values that are plainly numbers."""

    def typed_numbers(self) -> Floats | None:
        """All the values, if each is a number and not text, or is missing."""

    def vectors(self, classes: Sequence[str]) -> Floats:
        """The values that are plainly a number for each class, with a column for each."""

    def texts(self) -> list[Any] | None:
        """All the values, if they may all be text."""

    def epochs(self, zone: ZoneInfo) -> Floats:
        """The values that are plainly times, as epoch numbers in s, ms, µs or ns."""

    def distinct(self) -> tuple[Sequence[object], Ints]:
        """The different values, None for a missing one, and each row's position among them."""

    def take(self, rows: Ints) -> "Column": ...


class Fault(NamedTuple):
    """Cells of a column that might pass alone, but not in the file that they came from."""

    rows: Mask
    invalid: Invalid


@dataclass(frozen=True, slots=True)
class Table:
    """A block of rows. A column that the input lacks, or that is empty, may be left out.

    Each row of the input is in `lines` or in `malformed`, or is one of the `skipped`.
    """

    lines: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    columns: Mapping[str, Column] = field(default_factory=dict)
    malformed: Sequence[tuple[int, str]] = ()  # each a line and a message
    skipped: int = 0
    faults: Mapping[str, Fault] = field(default_factory=dict)
    notes: Sequence[Note] = ()
    keys: Sequence[str] = ()  # of JSON objects: all that they have, wanted or not

    @property
    def rows(self) -> int:
        return len(self.lines) + len(self.malformed) + self.skipped

    def cell(self, name: str, row: int) -> object:
        values, codes = self.columns[name].take(np.array([row])).distinct()
        return values[codes[0]]

    def renamed(self, names: Mapping[str, str]) -> "Table":
        columns = {names.get(name, name): column for name, column in self.columns.items()}
        faults = {names.get(name, name): fault for name, fault in self.faults.items()}
        return replace(self, columns=columns, faults=faults)

    def only(self, kept: Mask) -> "Table":
        """With the other rows counted as skipped."""
        rows = kept.nonzero()[0]
        return replace(self.take(rows), skipped=self.skipped + len(kept) - len(rows))

    def take(self, rows: Ints) -> "Table":
        return replace(
            self,
            lines=self.lines[rows],
            columns={name: column.take(rows) for name, column in self.columns.items()},
            faults={
                name: Fault(fault.rows[rows], fault.invalid) for name, fault in self.faults.items()
            },
        )


class Values:
    """A column of Python values."""

    def __init__(self, values: list[Any]) -> None:
        self._values = values

    def numbers(self) -> Floats:
        numbers = self.typed_numbers()
        return np.full(len(self._values), np.nan) if numbers is None else numbers

    def typed_numbers(self) -> Floats | None:
        values, types = self._values, _types(self._values)
        with suppress(OverflowError, struct.error):
            if types <= {float, int}:
                return np.frombuffer(struct.pack(f"{len(values)}d", *values))
            if types <= {float, int, NoneType}:
                return np.array(values, np.float64)
        return None

    def vectors(self, classes: Sequence[str]) -> Floats:
        size, names, in_order = len(classes), {*classes}, itemgetter(*classes)
        unsettled = [np.nan] * size
        rows = (
            value
            if type(value) is list and len(value) == size
            else in_order(value)
            if type(value) is dict and value.keys() == names
            else unsettled
            for value in self._values
        )
        return Values([*chain.from_iterable(rows)]).numbers().reshape(-1, size)

    def texts(self) -> list[Any]:
        return self._values

    def epochs(self, zone: ZoneInfo) -> Floats:
        return self.numbers()

    def distinct(self) -> tuple[Sequence[object], Ints]:
        values = self._values
        if len(values) > _FEW and type(values[0]) is int and _types(values) == {int}:
            with suppress(ValueError):  # labels are mostly small integers
                return distinct_small(np.frombuffer(bytearray(values), np.uint8))
        with suppress(TypeError):
            found, codes = distinct(values)
            if {*map(type, found)} <= _TEXT or {*map(type, values)} <= _TEXT | {int}:
                return found, codes
        # As keys, True and 1 are the same, and a list is none at all.
        keys = [
            (type(value), value if isinstance(value, str | int | float) else _key(value))
            for value in values
        ]
        return list(dict(zip(keys, values, strict=True)).values()), distinct(keys)[1]

    def take(self, rows: Ints) -> "Values":
        return Values([self._values[row] for row in rows.tolist()])


def _types(values: list[Any]) -> set[type]:
    """Most columns hold one type throughout, and a count is quicker than a set."""
    types = [*map(type, values)]
    return {*types[:1]} if types and types.count(types[0]) == len(types) else {*types}


def _key(value: object) -> object:
    """Lists of the names of classes come again and again."""
    return (*value,) if type(value) is list and {*map(type, value)} <= {str} else id(value)


def columns_at(
    paths: Sequence[str], keys: Sequence[str], values_of: ValuesOf
) -> dict[str, list[Any]]:
    """The values at each path at which some object has one."""
    present = {*map(folded, keys)}
    likely = (path for path in paths if "." in path or folded(path) in present)
    found = ((path, values_at(path, keys, values_of, paths)) for path in likely)
    return {
        path: values
        for path, values in found
        if values and (values[0] is not None or any(map(is_not, values, repeat(None))))
    }

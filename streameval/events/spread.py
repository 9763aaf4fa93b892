"""Scores or labels that are spread over a column for each class, such as p_ok and p_spam."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from streameval.events.table import Column, Fault, Table
from streameval.events.values import is_missing
from streameval.sketch.arrays import Floats, Ints

_WORD = re.compile(r"\d+|[^\W\d_]+")


def spellings(field: str, classes: Sequence[str]) -> list[list[str]]:
    """Each way to name the columns. The field is a list of them, with commas between; a pattern,
    with a star for the class; or a prefix."""
    if len(listed := field.split(",")) == len(classes):
        return [_in_order_of(classes, [name.strip() for name in listed])]
    if "*" in field:
        before, _, after = field.rpartition("*")
        return [[before + name + after for name in classes]]
    marks = ("",) if field.endswith(("_", ".")) else ("_", "", ".")
    return [[field + mark + name for name in classes] for mark in marks]


def _in_order_of(classes: Sequence[str], columns: list[str]) -> list[str]:
    """If each column names another class, as p_good does, that decides. Else their order does."""

    def words(name: str) -> str:
        return f" {' '.join(_WORD.findall(name.casefold()))} "

    def class_named_by(column: str) -> str:
        return max((name for name in classes if words(name) in words(column)), key=len, default="")

    by_class = {class_named_by(column): column for column in columns}
    return [by_class[name] for name in classes] if by_class.keys() == {*classes} else columns


def spread(prefix: str, classes: Sequence[str]) -> list[str]:
    """The usual way."""
    return spellings(prefix, classes)[0]


@lru_cache(64)
def undotted(prefix: str, class_lists: tuple[tuple[str, ...], ...]) -> tuple[str, ...]:
    """The names to look for among the keys of objects, where a dot would lead into the field."""
    every = (
        name for classes in class_lists for names in spellings(prefix, classes) for name in names
    )
    return tuple(name for name in every if not name.startswith(f"{prefix}."))


def spread_over(prefix: str, classes: Sequence[str], columns: Collection[str]) -> list[str]:
    """The columns that stand for a field, if every class has one."""
    found = (
        names for names in spellings(prefix, classes) if all(name in columns for name in names)
    )
    return next(found, []) if classes else []


def gathered(table: Table, field: str, classes: Sequence[str], *, partly: bool = False) -> Table:
    """With one column for the field, in place of several. A value of its own comes first.

    `partly` takes even some of the classes, so that the others are then found to be missing.
    """
    names = max(
        spellings(field, classes), key=lambda spelling: len(table.columns.keys() & spelling)
    )
    pairs = zip(classes, names, strict=True)
    columns = {key: table.columns[name] for key, name in pairs if name in table.columns}
    if len(columns) < (1 if partly else len(classes)):
        return table
    column = _Spread(columns, table.columns.get(field))
    faults = dict(table.faults)
    if class_faults := [faults[name] for name in names if name in faults]:
        faults[field] = Fault(
            np.any([fault.rows for fault in class_faults], axis=0), class_faults[0].invalid
        )
    return replace(table, columns={**table.columns, field: column}, faults=faults)


class _Spread:
    """The Column protocol. A value maps each class to its cell, unless all of them are empty."""

    def __init__(self, columns: Mapping[str, Column], whole: Column | None) -> None:
        self._columns, self._whole = columns, whole

    def vectors(self, classes: Sequence[str]) -> Floats:
        if self._whole:
            return self._whole.vectors(classes)
        columns = (self._columns.get(name) for name in classes)
        return np.array([column.numbers() if column else self.numbers() for column in columns]).T

    def distinct(self) -> tuple[Sequence[object], Ints]:
        maps, places = self._maps()
        if not self._whole:
            return maps, places
        values, codes = self._whole.distinct()
        is_absent = np.array([value is None for value in values])[codes]
        return [*values, *maps], np.where(is_absent, len(values) + places, codes)

    def _maps(self) -> tuple[Sequence[object], Ints]:
        values, codes = zip(*(column.distinct() for column in self._columns.values()), strict=True)
        rows = np.ascontiguousarray(np.array(codes).T)
        whole = rows.view(f"V{rows.itemsize * len(codes)}").ravel()
        _, firsts, places = np.unique(whole, return_index=True, return_inverse=True)
        cells = (
            [column_values[code] for column_values, code in zip(values, row, strict=True)]
            for row in rows[firsts]
        )
        return [
            None if all(map(_is_empty, row)) else dict(zip(self._columns, row, strict=True))
            for row in cells
        ], places

    def take(self, rows: Ints) -> "_Spread":
        columns = {name: column.take(rows) for name, column in self._columns.items()}
        return _Spread(columns, self._whole and self._whole.take(rows))

    def numbers(self) -> Floats:
        return np.full_like(next(iter(self._columns.values())).numbers(), np.nan)

    def epochs(self, zone: ZoneInfo) -> Floats:
        return self.numbers()

    def typed_numbers(self) -> None:
        return None

    def texts(self) -> None:
        return None


def _is_empty(cell: object) -> bool:
    return isinstance(cell, str | None) and is_missing(cell)

"""The numbering of a model's segments, within the limits."""

from collections.abc import Collection, Iterable
from copy import copy
from unicodedata import normalize

import numpy as np

from streameval.events.batch import NO_VALUE, OTHER_VALUE, Coded
from streameval.results import Segment
from streameval.sketch.arrays import Ints
from streameval.stats.sameness import segment_key


def likeness(name: str) -> str:
    """The same for names that differ only in letter case, width or spaces."""
    return " ".join(normalize("NFKC", name).casefold().split())


class Segments:
    """Numbers start at 1 and never change, because ids, panes and changes store them.

    The spellings of a number are one value, which is shown as it was first written.
    """

    def __init__(self, known: Iterable[Segment] = ()) -> None:
        self.known: list[Segment] = []
        self._numbers: dict[tuple[str, str], int] = {}
        self.alike: list[tuple[Segment, Segment]] = []
        self._first_alike: dict[tuple[str, str], Segment] = {}
        self._named: dict[str, int] = {}
        for segment in known:
            self._add(segment.field, segment.value)

    def copy(self) -> "Segments":
        new = copy(self)
        new.known, new.alike, new._named = self.known[:], self.alike[:], self._named.copy()
        new._numbers, new._first_alike = dict(self._numbers), dict(self._first_alike)
        return new

    def named(self, fields: Collection[str]) -> int:
        """How many values count against the limits; the two pools are always there."""
        return sum(self._named.get(field, 0) for field in fields)

    def number(self, field: str, column: Coded, rows: Ints, room: int) -> Ints:
        """The number of each of these rows. The first `room` new values get their own."""
        codes = column.codes[rows]
        numbers, used = np.zeros(len(column.values), np.int64), np.bincount(codes).nonzero()[0]
        known = [
            self._numbers.get((field, segment_key(column.values[code])), 0)
            for code in used.tolist()
        ]
        numbers[used] = known
        for code in () if all(known) else dict.fromkeys(codes[numbers[codes] == 0].tolist()):
            value = column.values[code]
            is_new = (field, segment_key(value)) not in self._numbers
            if is_new and value not in (NO_VALUE, OTHER_VALUE):
                room -= 1
                value = value if room >= 0 else OTHER_VALUE
            number = self._numbers.get((field, segment_key(value)))
            numbers[code] = number or self._add(field, value)
        return numbers[codes]

    def _add(self, field: str, value: str) -> int:
        self.known.append(segment := Segment(field, value))
        first = self._first_alike.setdefault((field, likeness(segment_key(value))), segment)
        if first != segment:
            self.alike.append((first, segment))
        if value not in (NO_VALUE, OTHER_VALUE):
            self._named[field] = self._named.get(field, 0) + 1
        self._numbers.setdefault((field, segment_key(value)), len(self.known))
        return len(self.known)

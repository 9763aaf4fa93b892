"""The numbering of a model's segments, within the limits."""

from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from streameval.events.batch import NO_VALUE, Coded
from streameval.report import Segment
from streameval.stats.arrays import Ints

OTHER = "(other)"


class Segments:
    """Numbers start at 1 and never change, because ids, panes and the journal store them."""

    def __init__(self, known: Iterable[Segment] = ()) -> None:
        self.known: list[Segment] = []
        self._numbers: dict[tuple[str, str], int] = {}
        self._named: Counter[str] = Counter()
        for segment in known:
            self._add(segment.field, segment.value)

    def named(self, fields: Collection[str]) -> int:
        """How many values count against the limits; the two pools are always there."""
        return sum(self._named[field] for field in fields)

    def number(self, field: str, column: Coded, rows: Ints, room: int) -> Ints:
        """The number of each of these rows. The first `room` new values get their own."""
        codes = column.codes[rows]
        first_row = np.full(len(column.values), len(codes))
        np.minimum.at(first_row, codes, np.arange(len(codes)))
        numbers = np.zeros(len(column.values), np.int64)
        for code in first_row.argsort()[: np.count_nonzero(first_row < len(codes))].tolist():
            value = column.values[code]
            if (field, value) not in self._numbers and value not in (NO_VALUE, OTHER):
                room -= 1
                value = value if room >= 0 else OTHER
            numbers[code] = self._numbers.get((field, value)) or self._add(field, value)
        return numbers[codes]

    def _add(self, field: str, value: str) -> int:
        self.known.append(Segment(field, value))
        self._named[field] += value not in (NO_VALUE, OTHER)
        self._numbers[field, value] = len(self.known)
        return len(self.known)

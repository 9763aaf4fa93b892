"""The numbering of a model's segments, within the limits."""

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from unicodedata import normalize

from streameval.events.batch import NO_VALUE, OTHER_VALUE
from streameval.results import Segment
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

    def named(self, fields: Collection[str]) -> int:
        """How many values count against the limits; the two pools are always there."""
        return sum(self._named.get(field, 0) for field in fields)

    def numbered(
        self, field: str, values: Sequence[str], room: int
    ) -> tuple["Segments", list[int]]:
        """The segments with these values too, and the number of each value. The first `room` new
        ones get their own."""
        segments, numbers = self, []
        for value in values:
            number = segments._numbers.get((field, segment_key(value)))
            if not number and value not in (NO_VALUE, OTHER_VALUE):
                room -= 1
                if room < 0:
                    value, number = OTHER_VALUE, segments._numbers.get((field, OTHER_VALUE))
            if not number and segments is self:
                segments = self._copy()
            numbers.append(number or segments._add(field, value))
        return segments, numbers

    def _copy(self) -> "Segments":
        new = copy(self)
        new.known, new.alike, new._named = self.known[:], self.alike[:], self._named.copy()
        new._numbers, new._first_alike = dict(self._numbers), dict(self._first_alike)
        return new

    def _add(self, field: str, value: str) -> int:
        self.known.append(segment := Segment(field, value))
        first = self._first_alike.setdefault((field, likeness(segment_key(value))), segment)
        if first != segment:
            self.alike.append((first, segment))
        if value not in (NO_VALUE, OTHER_VALUE):
            self._named[field] = self._named.get(field, 0) + 1
        self._numbers.setdefault((field, segment_key(value)), len(self.known))
        return len(self.known)

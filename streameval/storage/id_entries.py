"""What is remembered of ids, so that a late label finds its prediction.

Entries are a matrix of integers with a column for each entry. An id is known by its 128-bit hash.
One that has timed out and come again has several entries, which differ in their time of arrival.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from xxhash import xxh3_128_digest

from streameval.panes.changes import UNRANKED
from streameval.sketch.amounts import NOT_KEPT
from streameval.sketch.arrays import UNLABELLED, Ints, Mask
from streameval.sketch.class_rows import words_for
from streameval.sketch.compiled import Written, compiled
from streameval.sketch.groups import groups

Entries = Ints

# The lines of the matrix. Scores, weights and amounts are the bits of floats. From SEGMENTS on,
# there is a line for each segment field. A model with classes has `ClassLines` ahead of those.
HIGH, LOW, ARRIVED, LABEL, RANK, KIND, SCORE, WEIGHT, TIME, DAY, SERIAL, AMOUNT = range(12)
SEGMENTS = 12
_NO_AMOUNT = np.float64(NOT_KEPT).view(np.int64)
# The values of KIND: no score yet, a prediction, one that brought its own timestamp, and no score
# yet for an id that a champion or a challenger has shared, so that its label is no stray.
UNSCORED, SCORED, STAMPED, SHARED = range(4)
# The higher bits of KIND are marks, by which the join knows what an id has had before: another
# prediction, another score that passed for a retry, a label on its own that replaced another, and a
# label that came late beside the score.
REUSED, RESCORED, CORRECTED, OUTCOME_HAD_SCORE = 4, 8, 16, 32
KINDS = 3  # the bits that are not marks
_NO_ENTRIES = np.zeros((SEGMENTS, 0), np.int64)
_SIZES = [next(size for size in (0, 1, 2, 4, 8) if bits <= 8 * size) for bits in range(65)]


class ClassLines(NamedTuple):
    """The true classes as bits, and then a score for each. A binary model has neither."""

    truth: slice
    scores: slice

    @classmethod
    def of(cls, classes: int) -> "ClassLines":
        middle = SEGMENTS + words_for(classes)
        return cls(slice(SEGMENTS, middle), slice(middle, middle + classes))


class IdExpiry(NamedTuple):
    """An id is forgotten if it arrived by `timed_out`. A prediction with its own timestamp is
    still known by the two together, unless it arrived by `unkept`."""

    timed_out: int
    unkept: int

    def spare(self, entries: Entries) -> Mask:
        lasting = is_stamped(entries[KIND]) & (entries[ARRIVED] > self.unkept)
        spared: Mask = lasting | (entries[ARRIVED] > self.timed_out)
        return spared

    def earliest(self, *others: "IdExpiry") -> "IdExpiry":
        return IdExpiry(*map(min, zip(self, *others, strict=True)))

    def latest(self, other: "IdExpiry") -> "IdExpiry":
        return IdExpiry(*map(max, self, other))


def unmarked(kinds: Any) -> Any:
    return kinds & KINDS


def is_stamped(kinds: Any) -> Any:
    return unmarked(kinds) == STAMPED


def bulk(count: int, lines: int) -> int:
    """How many entries of a binary model would take as much memory."""
    return count * max(lines // 16, 1)


def hashes(keys: Sequence[str]) -> Ints:
    """The lines HIGH and LOW. Stored entries depend on this hash, so it never changes."""
    digests = b"".join(map(xxh3_128_digest, map(str.encode, keys)))
    return np.frombuffer(digests, "<i8").reshape(-1, 2).T.copy()


def blank(count: int, lines: int = SEGMENTS) -> Entries:
    entries = np.zeros((lines, count), np.int64)
    entries[LABEL], entries[RANK], entries[AMOUNT] = UNLABELLED, UNRANKED, _NO_AMOUNT
    return entries


def joined(parts: Sequence[Entries], lines: int = SEGMENTS) -> Entries:
    """Side by side, with at least so many lines."""
    shape = max([lines, *map(len, parts)]), sum(part.shape[1] for part in parts)
    entries, start = np.zeros(shape, np.int64), 0
    for part in parts:
        entries[: len(part), start : (start := start + part.shape[1])] = part
    return entries


def sorting(entries: Entries, models: Ints) -> Ints:
    """The order of some entries by model, and then by hash and arrival."""
    order = entries[HIGH].argsort()
    highs = entries[HIGH][order]
    if (highs[1:] == highs[:-1]).any():
        order = np.lexsort(entries[ARRIVED::-1])
    return np.concatenate([order[:0], *(order[rows] for _, rows in groups(models[order]))])


def latest(parts: Sequence[Entries]) -> Entries:
    """Sorted parts, oldest first, as one that has only the last version of each entry."""
    newer = parts[-1] if parts else _NO_ENTRIES
    for older in reversed(parts[:-1]):
        sources = np.empty(older.shape[1] + newer.shape[1], np.int64)
        count = _merge(older, newer, sources)
        both = np.empty((max(len(older), len(newer)), count), np.int64)
        _gather(older, newer, sources, both)
        newer = both
    return newer


@compiled
def _merge(older: Entries, newer: Entries, sources: Written[Ints]) -> int:
    """Note the places of the merged entries in the two side by side, and give their number."""
    old = new = count = 0
    while old < older.shape[1] or new < newer.shape[1]:
        if old < older.shape[1] and new < newer.shape[1]:
            line = HIGH
            while line < ARRIVED and older[line, old] == newer[line, new]:
                line += 1
            if older[line, old] == newer[line, new]:
                old += 1
                continue
            is_older_next = older[line, old] < newer[line, new]
        else:
            is_older_next = old < older.shape[1]
        if is_older_next:
            sources[count], old = old, old + 1
        else:
            sources[count], new = older.shape[1] + new, new + 1
        count += 1
    return count


@compiled
def _gather(older: Entries, newer: Entries, sources: Ints, both: Written[Entries]) -> None:
    for place in range(both.shape[1]):
        source = sources[place]
        if source < older.shape[1]:
            for line in range(len(both)):
                both[line, place] = older[line, source] if line < len(older) else 0
        else:
            for line in range(len(both)):
                both[line, place] = newer[line, source - older.shape[1]] if line < len(newer) else 0


def only(entries: Entries, chosen: Mask) -> Entries:
    return entries if chosen.all() else entries.compress(chosen, axis=1)


def matches(highs: Ints, wanted: Ints) -> Ints:
    """The places among `highs` of all that are `wanted`. Both are sorted."""
    places = np.empty(len(highs), np.int64)
    return places[: _match(highs, wanted, places)]


@compiled
def _match(highs: Ints, wanted: Ints, places: Written[Ints]) -> int:
    place = count = 0
    for high in wanted:
        step = 1  # strides that double, and then halve, pass all that are lower
        while place + step <= len(highs) and highs[place + step - 1] < high:
            place, step = place + step, 2 * step
        while step := step // 2:
            if place + step <= len(highs) and highs[place + step - 1] < high:
                place += step
        while place < len(highs) and highs[place] == high:
            places[count] = place
            place, count = place + 1, count + 1
    return count


class Packing(Struct, frozen=True, array_like=True):
    """A matrix as records in which each line takes only the bytes that its range needs."""

    count: int
    lows: list[int]
    sizes: list[int]
    has_amounts: bool = False

    @classmethod
    def pack(cls, matrix: Ints, bounds: Sequence[int]) -> list[tuple["Packing", bytes]]:
        """The columns from each bound to the next."""
        some = matrix if matrix.size else np.zeros((len(matrix), 1), np.int64)
        lows, highs = some.min(axis=1).tolist(), some.max(axis=1).tolist()
        sizes = [_SIZES[(high - low).bit_length()] for low, high in zip(lows, highs, strict=True)]
        records = np.empty(matrix.shape[1], _record(*sizes))
        for name in records.dtype.names or ():
            records[name] = matrix[int(name)] - lows[int(name)]  # this may wrap round, and back
        data, size = records.tobytes(), records.itemsize
        return [
            (cls(stop - start, lows, sizes, True), data[start * size : stop * size])
            for start, stop in pairwise(bounds)
        ]

    def unpack(self, data: bytes | memoryview, places: Ints | slice = slice(None)) -> Ints:
        lows = np.array(self.lows, np.int64)[:, None]
        count = len(range(self.count)[places]) if isinstance(places, slice) else len(places)
        matrix = np.zeros((len(lows), count), np.int64)
        if any(self.sizes):
            records = np.frombuffer(data, _record(*self.sizes), self.count)
            records = records[places] if isinstance(places, slice) else records.take(places)
            for name in records.dtype.names or ():
                matrix[int(name)] = records[name]
        matrix += lows
        return matrix

    def whole(self, entries: Entries) -> Entries:
        """Older entries lack the line of amounts."""
        return entries if self.has_amounts else np.insert(entries, AMOUNT, _NO_AMOUNT, axis=0)


@lru_cache(256)
def _record(*sizes: int) -> np.dtype[Any]:
    return np.dtype([(str(line), f"<u{size}") for line, size in enumerate(sizes) if size])

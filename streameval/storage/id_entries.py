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
from streameval.sketch import treatments
from streameval.sketch.amounts import NOT_KEPT
from streameval.sketch.arrays import UNLABELLED, Ints, Mask
from streameval.sketch.class_rows import words_for
from streameval.sketch.compiled import Written, compiled

Entries = Ints

# The lines of the matrix. Scores, weights, amounts and treatments are the bits of floats. From
# SEGMENTS on, there is a line for each segment field. A model with classes has
# `ClassLines` ahead of those.
# A further line goes just before SEGMENTS: see `with_newer_lines`.
HIGH, LOW, ARRIVED, LABEL, RANK, KIND, SCORE, WEIGHT, TIME, DAY, SERIAL, AMOUNT = range(12)
LABEL_TIME = 12  # when the label became known, if its model is told that
TREATMENT = slice(13, 13 + treatments.COLUMNS)
SEGMENTS = TREATMENT.stop
_NO_AMOUNT = np.float64(NOT_KEPT).view(np.int64)
# The values of KIND: no score yet, a prediction, one that brought its own timestamp, and no score
# yet for an id that a champion or a challenger has shared, so that its label is not unmatched.
UNSCORED, SCORED, SCORED_WITH_TIME, SHARED = range(4)
# The higher bits of KIND are marks, by which the join knows what an id has had before: another
# prediction, another score that passed for a retry, a label on its own that replaced another, and a
# label that came late beside the score.
REUSED, RESCORED, RELABELLED, OUTCOME_HAD_SCORE = 4, 8, 16, 32
BLOCKED = 64  # a further mark, for a prediction that waits for no label
UNDATED_NEGATIVE = 128  # and for an id whose first label was a negative with no time of its own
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
    still known by the two together, unless it arrived by `trimmed`."""

    timed_out: int
    trimmed: int

    def unexpired(self, entries: Entries) -> Mask:
        lasting = has_timestamp(entries[KIND]) & (entries[ARRIVED] > self.trimmed)
        spared: Mask = lasting | (entries[ARRIVED] > self.timed_out)
        return spared

    def earliest(self, *others: "IdExpiry") -> "IdExpiry":
        return IdExpiry(*map(min, zip(self, *others, strict=True)))

    def latest(self, other: "IdExpiry") -> "IdExpiry":
        return IdExpiry(*map(max, self, other))


def unmarked(kinds: Any) -> Any:
    return kinds & KINDS


def has_timestamp(kinds: Any) -> Any:
    return unmarked(kinds) == SCORED_WITH_TIME


def bulk(count: int, lines: int) -> int:
    """How many entries of a binary model would take as much memory."""
    return count * max(lines // 20, 1)


def hashes(keys: Sequence[str]) -> Ints:
    """The lines HIGH and LOW. Stored entries depend on this hash, so it never changes."""
    digests = b"".join(map(xxh3_128_digest, map(str.encode, keys)))
    return np.frombuffer(digests, "<i8").reshape(-1, 2).T.copy()


def blank(count: int, lines: int = SEGMENTS) -> Entries:
    entries = np.zeros((lines, count), np.int64)
    entries[LABEL], entries[RANK], entries[AMOUNT] = UNLABELLED, UNRANKED, _NO_AMOUNT
    return entries


def with_newer_lines(entries: Entries, fixed: int) -> Entries:
    """Entries that were stored when SEGMENTS was `fixed`, with the lines added since as blanks."""
    if fixed == SEGMENTS:
        return entries
    return np.vstack([entries[:fixed], blank(entries.shape[1])[fixed:], entries[fixed:]])


def joined(parts: Sequence[Entries], lines: int = SEGMENTS) -> Entries:
    """Side by side, with at least so many lines."""
    shape = max([lines, *map(len, parts)]), sum(part.shape[1] for part in parts)
    entries, start = np.zeros(shape, np.int64), 0
    for part in parts:
        entries[: len(part), start : (start := start + part.shape[1])] = part
    return entries


def latest(parts: Sequence[Entries]) -> Entries:
    """Some entries, oldest first: sorted by hash and arrival, with the last version of each."""
    if not parts:
        return _NO_ENTRIES
    keys = np.concatenate([part[: ARRIVED + 1] for part in parts], axis=1)
    order, places = _rough_order(keys[HIGH]), np.empty(keys.shape[1], np.int64)
    entries = np.empty((max(map(len, parts)), _find_places(keys, order, places)), np.int64)
    for part in parts:
        _place(part, places, entries)
        places = places[part.shape[1] :]
    return entries


def _rough_order(highs: Ints) -> Ints:
    """The stable order of hashes by all but their lowest bits. Those make room for each one's
    place, so that a plain sort does it, which is ten times as quick as a stable one."""
    low_bits = (1 << len(highs).bit_length()) - 1
    order: Ints = np.sort(highs & ~low_bits | np.arange(len(highs))) & low_bits
    return order


@compiled
def _find_places(keys: Ints, order: Written[Ints], places: Written[Ints]) -> int:
    """Give the place of each entry, from their rough `order`, and say how many places
    there are. The versions of an entry get the same."""
    for start in range(1, len(order)):
        at = start
        while at > 0 and _compare(keys, order[at - 1], order[at]) > 0:
            order[at - 1], order[at] = order[at], order[at - 1]
            at -= 1
    count = 0
    for at in range(len(order)):
        if at == 0 or _compare(keys, order[at - 1], order[at]) != 0:
            count += 1
        places[order[at]] = count - 1
    return count


@compiled
def _compare(keys: Ints, first: int, second: int) -> int:
    for line in range(len(keys)):
        if keys[line, first] != keys[line, second]:
            return 1 if keys[line, first] > keys[line, second] else -1
    return 0


@compiled
def _place(part: Entries, places: Ints, entries: Written[Entries]) -> None:
    for line in range(len(entries)):
        for entry in range(part.shape[1]):
            entries[line, places[entry]] = part[line, entry] if line < len(part) else 0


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
        for stride in (1024, 32, 1):  # pass all that are lower
            while place + stride <= len(highs) and highs[place + stride - 1] < high:
                place += stride
        while place < len(highs) and highs[place] == high:
            places[count] = place
            place, count = place + 1, count + 1
    return count


class Packing(Struct, frozen=True, array_like=True):
    """A matrix as records in which each line takes only the bytes that its range needs."""

    count: int
    lows: list[int]
    sizes: list[int]

    @classmethod
    def pack(cls, matrix: Ints, bounds: Sequence[int]) -> list[tuple["Packing", bytes]]:
        """The columns from each bound to the next."""
        some = matrix if matrix.size else np.zeros((len(matrix), 1), np.int64)
        lows, highs = some.min(axis=1).tolist(), some.max(axis=1).tolist()
        sizes = [_SIZES[(high - low).bit_length()] for low, high in zip(lows, highs, strict=True)]
        # A line of full size needs no offset, which would put one model's hash in another's row.
        lows = [0 if size == 8 else low for low, size in zip(lows, sizes, strict=True)]
        records = np.empty(matrix.shape[1], _record(*sizes))
        for name in records.dtype.names or ():
            records[name] = matrix[int(name)] - lows[int(name)]  # this may wrap round, and back
        data, size = records.tobytes(), records.itemsize
        return [
            (cls(stop - start, lows, sizes), data[start * size : stop * size])
            for start, stop in pairwise(bounds)
        ]

    def unpack(self, data: bytes) -> Ints:
        matrix = np.empty((len(self.lows), self.count), np.int64)
        self.unpack_into(matrix, data, slice(None))
        return matrix

    def unpack_into(self, matrix: Ints, data: bytes | memoryview, places: Ints | slice) -> None:
        """Fill a matrix with the columns at these places."""
        matrix[:] = np.array(self.lows, np.int64)[:, None]
        if any(self.sizes):
            records = np.frombuffer(data, _record(*self.sizes), self.count)
            records = records[places] if isinstance(places, slice) else records.take(places)
            for name in records.dtype.names or ():
                matrix[int(name)] += records[name].astype(np.int64)


@lru_cache(256)
def _record(*sizes: int) -> np.dtype[Any]:
    return np.dtype([(str(line), f"<u{size}") for line, size in enumerate(sizes) if size])

"""What is remembered of ids, so that a late label finds its prediction.

Entries are a matrix of integers with a column for each entry. An id is known by its 128-bit hash.
One that has timed out and come again has several entries, which differ in their time of arrival.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from xxhash import xxh3_128_digest

from streameval.panes.changes import UNRANKED
from streameval.sketch.amounts import NOT_KEPT
from streameval.sketch.arrays import UNLABELLED, Ints, Mask
from streameval.sketch.class_rows import words_for

Entries = Ints

# The lines of the matrix. Scores, weights and amounts are the bits of floats. From SEGMENTS on,
# there is a line for each segment field. A model with classes has `ClassLines` ahead of those.
HIGH, LOW, ARRIVED, LABEL, RANK, KIND, SCORE, WEIGHT, TIME, DAY, SERIAL, AMOUNT = range(12)
SEGMENTS = 12
_NO_AMOUNT = np.float64(NOT_KEPT).view(np.int64)
# The values of KIND: no score yet, a prediction, one that brought its own timestamp, and no score
# yet for an id that a champion or a challenger has shared, so that its label is no stray.
UNSCORED, SCORED, STAMPED, SHARED = range(4)
# The higher bits of KIND are marks, by which reuse.py knows what an id has had before: another
# prediction, another score that passed for a retry, a label on its own that replaced another, and a
# label that came late beside the score.
REUSED, RESCORED, CORRECTED, OUTCOME_HAD_SCORE = 4, 8, 16, 32
_KINDS = 3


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
    return kinds & _KINDS


def is_stamped(kinds: Any) -> Any:
    return unmarked(kinds) == STAMPED


def is_scored(kinds: Any) -> Any:
    return (unmarked(kinds) == SCORED) | is_stamped(kinds)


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


def latest(parts: Sequence[Entries]) -> Entries:
    """Sorted by hash and arrival, with only the last version of each entry."""
    entries = parts[0] if len(parts) == 1 else joined(parts)
    highs = entries[HIGH]
    if (highs[1:] > highs[:-1]).all():
        return entries
    order = highs.argsort(kind="stable")
    highs = highs[order]
    if (same := highs[1:] == highs[:-1]).any():
        tied = (np.append(same, False) | np.append(False, same)).nonzero()[0]
        identities = entries[: ARRIVED + 1].take(order[tied], axis=1)
        within = np.lexsort(identities[::-1])
        order[tied], identities = order[tied][within], identities.take(within, axis=1)
        outdated = (identities[:, 1:] == identities[:, :-1]).all(axis=0)
        order = np.delete(order, tied[:-1][outdated])
    chosen: Entries = entries.take(order, axis=1)
    return chosen


def only(entries: Entries, chosen: Mask) -> Entries:
    return entries if chosen.all() else entries.compress(chosen, axis=1)


def matches(highs: Ints, wanted: Ints) -> Ints:
    """The places among sorted `highs` of all that are `wanted`, which are distinct and sorted."""
    places = highs.searchsorted(wanted)
    found = []
    while len(places):  # once more for each further entry of an id
        hit = (places < len(highs)) & (highs.take(places, mode="clip") == wanted)
        found.append(places[hit])
        places, wanted = found[-1] + 1, wanted[hit]
    return np.concatenate(found) if found else places


class Packing(Struct, frozen=True, array_like=True):
    """A matrix as records in which each line takes only the bytes that its range needs."""

    count: int
    lows: list[int]
    sizes: list[int]
    has_amounts: bool = False

    @classmethod
    def pack(cls, matrix: Ints) -> tuple["Packing", bytes]:
        lows, highs = matrix.min(axis=1).tolist(), matrix.max(axis=1).tolist()
        spreads = (high - low for low, high in zip(lows, highs, strict=True))
        sizes = [next(size for size in (0, 1, 2, 4, 8) if spread < 256**size) for spread in spreads]
        packing = cls(matrix.shape[1], lows, sizes, True)
        if not any(sizes):
            return packing, b""
        records = np.empty(packing.count, packing._record)
        for name in records.dtype.names or ():
            records[name] = matrix[int(name)] - lows[int(name)]  # this may wrap round, and back
        return packing, records.tobytes()

    def unpack(self, data: bytes | memoryview, places: Ints | slice = slice(None)) -> Ints:
        lows = np.array(self.lows, np.int64)[:, None]
        count = len(range(self.count)[places]) if isinstance(places, slice) else len(places)
        matrix = np.zeros((len(lows), count), np.int64)
        if any(self.sizes):
            records = np.frombuffer(data, self._record, self.count)
            records = records[places] if isinstance(places, slice) else records.take(places)
            for name in records.dtype.names or ():
                matrix[int(name)] = records[name]
        matrix += lows
        return matrix

    def whole(self, entries: Entries) -> Entries:
        """Older entries lack the line of amounts."""
        return entries if self.has_amounts else np.insert(entries, AMOUNT, _NO_AMOUNT, axis=0)

    @property
    def _record(self) -> np.dtype[Any]:
        return np.dtype([(str(line), f"<u{size}") for line, size in enumerate(self.sizes) if size])

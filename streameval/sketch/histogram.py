"""A score histogram that scales itself.

While the distinct scores fit in `bins` rows, each has its own. Past that, scores with equal
`key >> shift` share a row, for the smallest shift that fits. The rows therefore depend only on
the set of events: any order, batching or merging gives the same ones.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from streameval.sketch.arrays import Floats, Ints, Labels, Mask
from streameval.sketch.keys import keys

EXACT = -1  # the shift of a histogram with a row for each distinct score
MIN_BINS, MAX_BINS = 2, 1 << 22
UNBINNED = 1 << 60  # so many bins that each distinct score has a row
_TABLE_PER_SCORE = 32  # a lookup table up to this much longer than the scores beats sorting them


@dataclass(frozen=True, slots=True, eq=False)
class Histogram:
    """Ascending rows. `mass` has a line of counts for each label code, and once any event has
    had a weight, three more of weights and three of squared weights. In a `compact` one, the counts
    are small integers."""

    low: Floats
    high: Floats
    mass: NDArray[Any]
    shift: int
    cells: Ints | None = None  # each row's `key >> shift`, where one merge has left it for the next

    @classmethod
    def of(
        cls,
        scores: Floats,
        labels: Labels,
        weights: Floats | None,
        signs: Floats | None,
        bins: int,
        shift: int = EXACT,
    ) -> "Histogram":
        """Bin events. A sign of -1 takes an event out of the histogram this is merged with.

        Giving that histogram's `shift` changes nothing in the merge, and saves a sort.
        """
        if not len(scores):
            return EMPTY
        if shift == EXACT and len(scores) > 4 * bins:
            # A part never needs a larger shift than the whole, and a short sort spares a long one.
            shift, _, _ = _place(scores[: 2 * bins], shift, bins, "quicksort")
        shift, rows, size = _place(scores, shift, bins, "quicksort")
        low, high = _edges(rows, size, scores, scores)
        rows += np.multiply(labels, size, dtype=np.int64)
        amounts = [signs]
        if weights is not None:
            signed = weights if signs is None else weights * signs
            amounts += [signed, signed * weights]
        mass = np.array([np.bincount(rows, amount, 3 * size) for amount in amounts], np.float64)
        return cls(low, high, mass.reshape(-1, size), shift)._fitted(bins)

    @classmethod
    def merged(cls, parts: Sequence["Histogram"], bins: int) -> "Histogram":
        first, *others = parts = [part for part in parts if len(part.low)] or [EMPTY]
        if not others and len(first.low) <= bins:
            return cls(*first._columns, first.shift)
        if others and first._can_take(others) and (grown := first._taking(others, bins)):
            return grown
        low, high, mass = _side_by_side(parts, max(len(part.mass) for part in parts))
        # The stable sort joins sorted runs in linear time.
        shift, rows, size = _place(low, max(part.shift for part in parts), bins, "stable")
        low, high = _edges(rows, size, low, high)
        mass = np.array([np.bincount(rows, line) for line in mass])
        return cls(low, high, mass, shift)._fitted(bins)

    def is_merged(self, bins: int) -> bool:
        """Whether a merge of it alone would change nothing."""
        return 0 < len(self.low) <= bins and self.mass.dtype == np.float64

    @property
    def counts(self) -> Floats:
        return self.mass[:3].astype(np.float64, copy=False)

    @property
    def weights(self) -> Floats:
        return settled(self.counts, self.mass[3:6]) if self.is_weighted else self.counts

    def squares(self, weights: Floats) -> Floats:
        """The squared weights, held to what its `weights` allow: moved labels leave a residue."""
        if not self.is_weighted:
            return self.counts
        most = weights * weights
        squares: Floats = np.minimum(self.mass[6:], most)
        return np.maximum(squares, most / np.maximum(self.counts, 1), out=squares)

    @property
    def is_weighted(self) -> bool:
        return len(self.mass) > 3

    @property
    def middle(self) -> Floats:
        """A score that stands for each row: a tie's own score, else the midpoint."""
        return np.where(self.low == self.high, self.low, self.low / 2 + self.high / 2)

    @property
    def holds_probabilities(self) -> bool:
        return not len(self.low) or bool(self.low[0] >= 0 and self.high[-1] <= 1)

    def compact(self) -> "Histogram":
        """The same in about half the room, for one that is seldom read."""
        if self.mass.dtype != np.float64 or len(self.mass) != 3 or self.mass.min(initial=0) < 0:
            return replace(self, cells=None)
        mass = self.mass.astype(np.min_scalar_type(int(self.mass.max(initial=0))))
        return replace(self, mass=mass, cells=None)

    def _fitted(self, bins: int) -> "Histogram":
        """Without the rows that no score has reached, and with no more than `bins`."""
        held = (self.low <= self.high).nonzero()[0]
        if len(held) == len(self.low) <= bins:
            return self
        low, high, mass = (column.take(held, axis=-1) for column in self._columns)
        return self.merged([Histogram(low, high, mass, self.shift)], bins)

    def _can_take(self, others: Sequence["Histogram"]) -> bool:
        are_finer = all(
            other.shift <= self.shift and len(other.mass) <= len(self.mass) for other in others
        )
        are_few = sum(len(other.low) for other in others) <= len(self.low)
        return self.shift != EXACT and are_finer and are_few

    def _taking(self, others: Sequence["Histogram"], bins: int) -> "Histogram | None":
        """A merge that works only on the rows of the others. None if the shift has to rise."""
        lows, highs, masses = _side_by_side(others, len(self.mass))
        incoming = keys(lows) >> self.shift
        cells = keys(self.low) >> self.shift if self.cells is None else self.cells
        rows = cells.searchsorted(incoming)
        new = incoming[cells.take(rows, mode="clip") != incoming]
        if len(new):
            cells = np.concatenate([cells, new := np.unique(new)])
            order = cells.argsort(kind="stable")
            low, high, mass = (column.take(order, axis=-1, mode="clip") for column in self._columns)
            cells = cells[order]
            added, rows = cells.searchsorted(new), cells.searchsorted(incoming)
            low[added], high[added], mass[:, added] = np.inf, -np.inf, 0
        else:
            low, high, mass = (column.copy() for column in self._columns)
        if len(cells) > bins:
            return None
        np.minimum.at(low, rows, lows)
        np.maximum.at(high, rows, highs)
        for line, more in zip(mass, masses, strict=True):
            np.add.at(line, rows, more)
        return Histogram(low, high, mass, self.shift, cells)

    @property
    def _columns(self) -> tuple[Floats, Floats, Floats]:
        return self.low, self.high, self.mass.astype(np.float64, copy=False)


EMPTY = Histogram(np.empty(0), np.empty(0), np.empty((3, 0)), EXACT)


def settled(counts: Floats, weights: Floats) -> Floats:
    """Weights without the rounding residue of moved labels: zero exactly where the count is."""
    return np.where(counts > 0, np.maximum(weights, 1e-70), 0.0)


def _side_by_side(parts: Sequence[Histogram], lines: int) -> tuple[Floats, Floats, Floats]:
    """The rows of all. Where there are no weights, the counts stand for them."""
    masses = [
        part.mass if len(part.mass) == lines else np.tile(part.mass, (lines // 3, 1))
        for part in parts
    ]
    return (
        np.concatenate([part.low for part in parts]),
        np.concatenate([part.high for part in parts]),
        np.concatenate(masses, axis=1, dtype=np.float64),
    )


def _place(
    scores: Floats, shift: int, bins: int, sort: Literal["quicksort", "stable"]
) -> tuple[int, Ints, int]:
    """The smallest shift from the given one up that fits, each score's row, and how many rows.

    Where the scores are many and their cells few, it is quicker to give every cell a row, and to
    leave the rest to `_fitted`.
    """
    if shift != EXACT:
        cells = keys(scores)
        cells >>= shift
        first, last = int(cells.min()), int(cells.max())
        if last - first <= _TABLE_PER_SCORE * len(scores):
            cells -= first
            if last - first < len(scores) // 4:
                return shift, cells, last - first + 1
            occupied = np.zeros(last - first + 1, np.bool_)
            occupied[cells] = True
            distinct = occupied.nonzero()[0]
            shift, begins = _fit((distinct + first) << shift, shift, bins)
            table = np.empty(len(occupied), np.int64)
            table[distinct] = ranks = begins.cumsum()
            return shift, table.take(cells), int(ranks[-1]) + 1

    order = scores.argsort(kind=sort)
    ranked = scores[order]
    begins = np.concatenate([[False], ranked[1:] != ranked[:-1]])
    if shift != EXACT or np.count_nonzero(begins) >= bins:
        shift, begins = _fit(keys(ranked), max(shift, 0), bins)
    rows = np.empty_like(order)
    rows[order] = ranks = begins.cumsum()
    return shift, rows, int(ranks[-1]) + 1


def _fit(ascending_keys: Ints, shift: int, bins: int) -> tuple[int, Mask]:
    """Raise the shift until the rows fit, and mark the keys that begin each row but the first."""
    # Two neighbours lie in different rows for as long as their highest differing bit survives.
    difference = np.zeros(len(ascending_keys), np.uint64)
    np.bitwise_xor(ascending_keys[1:], ascending_keys[:-1], out=difference.view(np.int64)[1:])

    def fits(candidate: int) -> bool:
        return int(np.count_nonzero(difference >= 1 << candidate)) < bins

    if not fits(shift):
        shift = bisect_left(range(64), True, lo=shift + 1, key=fits)
    return shift, difference >= 1 << shift


def _edges(rows: Ints, size: int, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
    low, high = np.full(size, np.inf), np.full(size, -np.inf)
    np.minimum.at(low, rows, lows)
    np.maximum.at(high, rows, highs)
    return low + 0.0, high + 0.0  # adding zero turns -0.0 into 0.0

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

from streameval.stats.arrays import Floats, Ints, Labels, Mask
from streameval.stats.keys import keys

EXACT = -1  # the shift of a histogram with a row for each distinct score
MIN_BINS, MAX_BINS = 2, 1 << 22
UNBINNED = 1 << 60  # so many bins that each distinct score has a row
_TABLE_PER_SCORE = 32  # a lookup table up to this much longer than the scores beats sorting them


@dataclass(frozen=True, slots=True, eq=False)
class Histogram:
    """Ascending rows. `mass` has a line of counts for each label code, and three more lines of
    weights once any event has had one. In a `compact` one, the counts are small integers."""

    low: Floats
    high: Floats
    mass: NDArray[Any]
    shift: int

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
            amounts.append(weights if signs is None else weights * signs)
        mass = np.array([np.bincount(rows, each, 3 * size) for each in amounts], np.float64)
        return cls(low, high, mass.reshape(-1, size), shift)

    @classmethod
    def merged(cls, parts: Sequence["Histogram"], bins: int) -> "Histogram":
        parts = [part for part in parts if len(part.low)] or [EMPTY]
        if len(parts) == 1 and len(parts[0].low) <= bins:
            return replace(parts[0], mass=parts[0].mass.astype(np.float64, copy=False))
        low = np.concatenate([part.low for part in parts])
        # The stable sort joins sorted runs in linear time.
        shift, rows, size = _place(low, max(part.shift for part in parts), bins, "stable")
        low, high = _edges(rows, size, low, np.concatenate([part.high for part in parts]))
        lines = max(len(part.mass) for part in parts)
        mass = np.concatenate([part._mass(lines) for part in parts], axis=1, dtype=np.float64)
        return cls(low, high, np.array([np.bincount(rows, line) for line in mass]), shift)

    def is_merged(self, bins: int) -> bool:
        """Whether a merge of it alone would change nothing."""
        return 0 < len(self.low) <= bins and self.mass.dtype == np.float64

    @property
    def counts(self) -> Floats:
        return self.mass[:3].astype(np.float64, copy=False)

    @property
    def weights(self) -> Floats:
        return self.counts if len(self.mass) == 3 else settled(self.counts, self.mass[3:])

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
            return self
        return replace(
            self, mass=self.mass.astype(np.min_scalar_type(int(self.mass.max(initial=0))))
        )

    def _mass(self, lines: int) -> NDArray[Any]:
        return self.mass if len(self.mass) == lines else np.concatenate([self.mass, self.mass])


EMPTY = Histogram(np.empty(0), np.empty(0), np.empty((3, 0)), EXACT)


def settled(counts: Floats, weights: Floats) -> Floats:
    """Weights without the rounding residue of moved labels: zero exactly where the count is."""
    return np.where(counts > 0, np.maximum(weights, 1e-70), 0.0)


def _place(
    scores: Floats, shift: int, bins: int, sort: Literal["quicksort", "stable"]
) -> tuple[int, Ints, int]:
    """The smallest shift from the given one up that fits, each score's row, and how many rows."""
    if shift != EXACT:
        cells = keys(scores)
        cells >>= shift
        first, last = int(cells.min()), int(cells.max())
        if last - first <= _TABLE_PER_SCORE * len(scores):
            cells -= first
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

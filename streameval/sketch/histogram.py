"""Score histograms that scale themselves, and a table of them that is updated in place.

While the distinct scores fit in `bins` rows, each has its own. Past that, scores with equal
`key >> shift` share a row, for the smallest shift that fits, and the lowest and the highest score
keep theirs. The rows therefore depend only on the set of events: any order, batching or merging
gives the same ones.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streameval.sketch import binning
from streameval.sketch.arrays import Floats, Ints, Labels
from streameval.sketch.binning import (
    COUNTS,
    EXACT,
    HIGH,
    LOW,
    SHIFT,
    SIZE,
    SQUARES,
    START,
    UNWEIGHTED_COLUMNS,
    WEIGHTED_COLUMNS,
    WEIGHTS,
)

MIN_BINS, MAX_BINS = 2, 1 << 22
UNBINNED = 1 << 60  # so many bins that each distinct score has a row
LEAST_WEIGHT = 1e-70  # of a row that holds an event, whatever rounding has left
NO_EDGES = np.zeros(0)
ONES: Floats = np.broadcast_to(1.0, 1 << 40)  # a column of any length, which takes no memory
_FIRST_ROUND = 8192  # events: enough to fill the default bins, so that later rounds find rows


class Histogram(NamedTuple):
    """Ascending rows, each with its lowest and highest score and a count for each label. Once any
    event has had a weight, a row also has the weight of each label and its sum of squares."""

    rows: Floats
    shift: int

    @property
    def low(self) -> Floats:
        return self.rows[:, LOW]

    @property
    def high(self) -> Floats:
        return self.rows[:, HIGH]

    @property
    def counts(self) -> Floats:
        """With a line for each label, as are the weights and their squares."""
        return self.rows[:, COUNTS:WEIGHTS].T

    @property
    def weights(self) -> Floats:
        if not self.is_weighted:
            return self.counts
        return settled(self.counts, self.rows[:, WEIGHTS:SQUARES].T)

    def squares(self, weights: Floats) -> Floats:
        """The squared weights, held to what its `weights` allow: moved labels leave a residue."""
        most = weights * weights
        squares: Floats = np.minimum(self.rows[:, SQUARES:].T, most)
        return np.maximum(squares, most / np.maximum(self.counts, 1), out=squares)

    @property
    def is_weighted(self) -> bool:
        return bool(self.rows.shape[1] == WEIGHTED_COLUMNS)

    @property
    def middle(self) -> Floats:
        """A score that stands for each row: a tie's own score, else the midpoint."""
        return np.where(self.low == self.high, self.low, self.low / 2 + self.high / 2)


EMPTY = Histogram(np.zeros((0, UNWEIGHTED_COLUMNS)), EXACT)


class Split(NamedTuple):
    """The scores from `low` to `high`, cut into so many equal pieces that no row spans two."""

    low: float
    high: float
    pieces: int


@lru_cache(256)
def edges_of(splits: tuple[Split, ...]) -> Floats:
    """The highest score of each piece but the last, in ascending order."""
    edges = [NO_EDGES]
    for low, high, pieces in splits:
        shares = np.arange(1, pieces) / pieces
        edges.append(low * (1 - shares) + high * shares)
    return np.unique(np.concatenate(edges))


class Histograms:
    """A table of histograms. All their rows lie in one array, in which each has a slot."""

    __slots__ = ("edges", "rows", "slots")

    def __init__(self, edges: Floats = NO_EDGES) -> None:
        self.edges, self.rows, self.slots = edges, EMPTY.rows, np.zeros((0, 5), np.int64)

    @classmethod
    def of(cls, histograms: Sequence[Histogram]) -> "Histograms":
        """A table that is only to be read, or added to another."""
        parts = [histogram.rows for histogram in histograms]
        if any(histogram.is_weighted for histogram in histograms):
            parts = [*map(_with_weights, parts)]
        rows = parts[0] if len(parts) == 1 else np.concatenate(parts or [EMPTY.rows])
        return cls._of_rows(rows, [*map(len, parts)], [part.shift for part in histograms])

    @classmethod
    def _of_rows(
        cls, rows: Floats, sizes: Ints | list[int], shifts: int | list[int]
    ) -> "Histograms":
        table = cls()
        table.rows, table.slots = rows, np.zeros((len(sizes), 5), np.int64)
        table.slots[:, SIZE], table.slots[:, SHIFT] = sizes, shifts
        table.slots[1:, START] = table.slots[:-1, SIZE].cumsum()
        return table

    def __getitem__(self, slot: int) -> Histogram:
        """A view, which holds only until the table is next changed."""
        start, size, _, shift, _ = self.slots[slot].tolist()
        return Histogram(self.rows[start : start + size], shift)

    def extend(self, bins: Sequence[int]) -> None:
        """Add an empty histogram for each of these limits."""
        empty = np.array([(0, 0, 0, EXACT, limit) for limit in bins], np.int64)
        self.slots = np.concatenate([self.slots, empty])

    def fold(
        self,
        slots: Ints,
        bounds: Ints,
        scores: Floats,
        labels: Labels,
        weights: Floats | None,
        signs: Floats | None,
    ) -> None:
        """Count the events from `bounds[i]` to `bounds[i + 1]` in `slots[i]`. A sign of -1 takes an
        event out again.

        They go in rounds that grow with the rows, so that most find a row that is already there.
        Only the others are sorted, and merged in.
        """
        if weights is not None:
            self.rows = _with_weights(self.rows)
        is_plain = weights is None and signs is None
        events = scores, labels, or_ones(weights), or_ones(signs)
        starts, ends = bounds[:-1], bounds[1:]
        while (starts < ends).any():
            stops = np.minimum(starts + _FIRST_ROUND + 32 * self.slots[slots, SIZE], ends)
            missed = binning.fold(
                self.rows, self.slots, self.edges, slots, starts, stops, *events, is_plain
            )
            if len(missed):
                places = missed.searchsorted(bounds)
                sizes, by_score = places[1:] - places[:-1], scores[missed].argsort()
                runs = np.arange(len(sizes), dtype=np.min_scalar_type(len(sizes))).repeat(sizes)
                missed = missed[by_score[runs[by_score].argsort(kind="stable")]]
                rows = np.zeros((len(missed), self.rows.shape[1]))
                binning.as_rows(rows, missed, *events)
                self.add(slots, self._of_rows(rows, sizes, EXACT))
            starts = stops

    def add(self, slots: Ints, other: "Histograms") -> None:
        """Merge each histogram of another table into one of these slots, which are distinct."""
        rows = other.rows
        if rows.shape[1] != self.rows.shape[1]:
            rows, self.rows = _with_weights(rows), _with_weights(self.rows)
        if binning.reserve(self.slots, len(self.edges), slots, other.slots):
            self.rows = binning.respaced(self.rows, self.slots)
        binning.merge(self.rows, self.slots, self.edges, slots, rows, other.slots)


def or_ones(column: Floats | None) -> Floats:
    return ONES if column is None else column


def settled(counts: Floats, weights: Floats) -> Floats:
    """Weights without the rounding residue of moved labels: zero exactly where the count is."""
    return np.where(counts > 0, np.maximum(weights, LEAST_WEIGHT), 0.0)


def _with_weights(rows: Floats) -> Floats:
    """Where there are no weights yet, the counts stand for them and for their squares."""
    if rows.shape[1] == WEIGHTED_COLUMNS:
        return rows
    return np.hstack([rows, rows[:, COUNTS:], rows[:, COUNTS:]])

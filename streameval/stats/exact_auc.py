"""The exact AUC of events: whole, within groups, and as the difference between two models.

All of it is read from tables of weight, whose last two axes are the label and the level of score.
"""

from dataclasses import dataclass
from functools import cached_property
from math import hypot, sqrt
from typing import NamedTuple

import numpy as np

from streameval.results import Range
from streameval.sketch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Ints, Labels
from streameval.sketch.groups import totals

TINY = 1e-300  # in place of a divisor of 0


def outranked(weights: Floats) -> Floats:
    """For each level, the weight of the lower levels and half of its own, since ties count half."""
    below: Floats = weights.cumsum(axis=-1) - weights / 2
    return below


def _class_totals(table: Floats) -> Floats:
    """The weight of the negatives and of the positives."""
    summed: Floats = table[..., :UNLABELLED, :].sum(axis=-1)
    return summed


def placements(table: Floats) -> Floats:
    """For each class and level, the share of the other class that it is rightly ordered against."""
    below = _shares(outranked(table[..., :UNLABELLED, :]), table)
    return np.stack([1 - below[..., POSITIVE, :], below[..., NEGATIVE, :]], axis=-2)


def _shares(cells: Floats, table: Floats) -> Floats:
    """Each cell over the weight of its class in the table."""
    return cells / np.maximum(_class_totals(table), TINY)[..., None]


def _table(labels: Labels, levels: Ints, weights: Floats) -> Floats:
    """Of labelled events."""
    size = int(levels.max()) + 1
    return totals(labels.astype(np.int64) * size + levels, weights, 2 * size).reshape(2, size)


@dataclass(frozen=True, eq=False)
class LabelledScores:
    """Labelled events, with higher scores positive."""

    scores: Floats
    labels: Labels
    weights: Floats

    def take(self, rows: Ints) -> "LabelledScores":
        return LabelledScores(self.scores[rows], self.labels[rows], self.weights[rows])

    @cached_property
    def fewest(self) -> int:
        """The number of events of the smaller class."""
        return int(np.bincount(self.labels, minlength=2).min())

    @cached_property
    def sums(self) -> Floats:
        return totals(self.labels, self.weights, 2)

    @cached_property
    def sizes(self) -> Floats:
        """The effective number of events of each class."""
        return self.sums**2 / totals(self.labels, self.weights**2, 2)

    @property
    def size(self) -> float:
        """It grows in proportion to the events, and is mostly the rarer class's."""
        return float(1 / (1 / self.sizes).sum())

    @cached_property
    def placements(self) -> Floats:
        """For each event, the share of the other class that it is rightly ordered against."""
        table, levels = self._tabled()
        return placements(table)[self.labels, levels]

    def mean_ranks(self) -> Floats:
        """For each event, the share of a class that it outranks, averaged over the two classes."""
        table, levels = self._tabled()
        ranks: Floats = _shares(outranked(table), table).mean(axis=0)
        return ranks[levels]

    @property
    def auc(self) -> float:
        return self.mean(self.placements)

    def mean(self, values: Floats) -> float:
        """Over the positives. Of placements, that is the AUC."""
        return float(totals(self.labels, self.weights * values, 2)[POSITIVE] / self.sums[POSITIVE])

    def variance(self, values: Floats) -> float:
        """Of that mean, if the values are placements or differences of them."""
        squares = totals(self.labels, (self.weights * (values - self.mean(values))) ** 2, 2)
        corrections = self.sizes / np.maximum(self.sizes - 1, 1e-10)
        return float((squares / self.sums**2) @ corrections)

    def _tabled(self) -> tuple[Floats, Ints]:
        """The table that has a level for each distinct score, and the level of each event."""
        _, levels = np.unique(self.scores, return_inverse=True)
        return _table(self.labels, levels, self.weights), levels


class Difference(NamedTuple):
    """Of two AUCs. `size` is as that of LabelledScores."""

    value: float
    error: float
    size: float

    def within(self, errors: float) -> Range:
        """So many standard errors to each side, and never less than the rule of three: a model
        that has not failed so far may still lose 3 in `size` events wholly, as by a timeout."""
        half = max(errors * self.error, 3 / self.size)
        return max(self.value - half, -1.0), min(self.value + half, 1.0)


def paired(first: LabelledScores, second: LabelledScores) -> Difference:
    """The first's AUC less the second's, on the same events (DeLong et al. 1988)."""
    gaps = first.placements - second.placements
    return Difference(first.mean(gaps), sqrt(first.variance(gaps)), first.size)


def unpaired(first: LabelledScores, second: LabelledScores) -> Difference:
    """The first's AUC less the second's, on other events."""
    sides = [(side.size, sqrt(side.variance(side.placements))) for side in (first, second)]
    size = 1 / (1 / first.size + 1 / second.size)
    return Difference(first.auc - second.auc, unpaired_error(*sides), size)


def unpaired_error(*sides: tuple[float, float]) -> float:
    """The standard error of a difference, from the size and the standard error of its two sides.

    A few events that happen to be ranked well also seem to have a small error, so the smaller
    side's is at least what the larger's spread would give it.
    """
    (small, small_error), (large, large_error) = sorted(sides)
    return hypot(max(small_error, large_error * sqrt(large / small)), large_error)


def within_groups(events: LabelledScores, groups: Ints) -> tuple[Floats, Floats]:
    """The AUC of each group that has events, and its weight, or 0 if it lacks a class."""
    if not len(groups):
        return np.zeros(0), np.zeros(0)
    order = np.lexsort([events.scores, groups])
    events, groups = events.take(order), groups[order]
    begins_group = np.append(True, groups[1:] != groups[:-1])
    begins_level = begins_group | np.append(True, events.scores[1:] != events.scores[:-1])
    groups, levels = begins_group.cumsum() - 1, begins_level.cumsum() - 1

    # As shares of their group's class, so that a heavy group's sums cannot drown a light one's.
    classes = _table(events.labels, groups, events.weights)
    shares = events.weights / classes[events.labels, groups]
    negatives, positives = _table(events.labels, levels, shares)
    below, owners, firsts = outranked(negatives), groups[begins_level], levels[begins_group]
    of_earlier_groups = below[firsts] - negatives[firsts] / 2
    aucs = totals(owners, positives * (below - of_earlier_groups[owners]), len(firsts))
    return aucs, np.where(classes.all(axis=0), classes.sum(axis=0), 0)

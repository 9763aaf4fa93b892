"""DeLong's placement values, and from them the difference of two AUCs with its standard error."""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import NamedTuple

import numpy as np

from streameval.results import Range
from streameval.sketch.arrays import NEGATIVE, POSITIVE, Floats, Ints, Labels
from streameval.sketch.groups import totals


@dataclass(frozen=True, eq=False)
class Ranked:
    """Labelled events, with higher scores positive."""

    scores: Floats
    labels: Labels
    weights: Floats

    def take(self, rows: Ints) -> "Ranked":
        return Ranked(self.scores[rows], self.labels[rows], self.weights[rows])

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
    def below(self) -> Floats:
        """For each event, the share of each class that it outranks, with ties counted half."""
        order, rows = self.scores.argsort(), np.empty(len(self.scores), np.int64)
        ranked = self.scores[order]
        rows[order] = np.append(0, (ranked[1:] != ranked[:-1]).cumsum())
        table = totals(2 * rows + self.labels, self.weights, 2 * int(rows.max()) + 2).reshape(-1, 2)
        shares: Floats = (table.cumsum(axis=0) - table / 2) / self.sums
        return shares[rows]

    @cached_property
    def placements(self) -> Floats:
        """For each event, the share of the other class that it is rightly ordered against."""
        return np.where(
            self.labels == POSITIVE, self.below[:, NEGATIVE], 1 - self.below[:, POSITIVE]
        )

    def mean(self, values: Floats) -> float:
        """Over the positives. Of placements, that is the AUC."""
        return float(totals(self.labels, self.weights * values, 2)[POSITIVE] / self.sums[POSITIVE])

    def variance(self, values: Floats) -> float:
        """Of that mean, if the values are placements or differences of them."""
        squares = totals(self.labels, (self.weights * (values - self.mean(values))) ** 2, 2)
        corrections = self.sizes / np.maximum(self.sizes - 1, 1e-10)
        return float((squares / self.sums**2) @ corrections)


class Difference(NamedTuple):
    """Of two AUCs. `size` is as that of Ranked."""

    value: float
    error: float
    size: float

    def within(self, errors: float) -> Range:
        """So many standard errors to each side, and never less than the rule of three: a model
        that has not failed so far may still lose 3 in `size` events wholly, as by a timeout."""
        half = max(errors * self.error, 3 / self.size)
        return max(self.value - half, -1.0), min(self.value + half, 1.0)


def paired(first: Ranked, second: Ranked) -> Difference:
    """The first's AUC less the second's, on the same events (DeLong et al. 1988)."""
    gaps = first.placements - second.placements
    return Difference(first.mean(gaps), sqrt(first.variance(gaps)), first.size)


def unpaired(first: Ranked, second: Ranked) -> Difference:
    """On other events. A few events that happen to be ranked well also seem to have a small error,
    so the smaller side's is at least what the larger's spread would give it."""
    sides = [
        (ranked.size, ranked.mean(placements := ranked.placements), ranked.variance(placements))
        for ranked in (first, second)
    ]
    (small, _, small_variance), (large, _, large_variance) = sorted(sides)
    variance = max(small_variance, large_variance * large / small) + large_variance
    return Difference(sides[0][1] - sides[1][1], sqrt(variance), 1 / (1 / small + 1 / large))

"""The ways in which later events can differ from earlier ones, and one test for all of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import log
from typing import NamedTuple

import numpy as np

from streameval.explanations.effects import Effects, normal_scale
from streameval.explanations.fields import Field
from streameval.explanations.period import Pair, Period
from streameval.sketch.arrays import POSITIVE, UNLABELLED, Floats, Ints, Mask
from streameval.sketch.groups import totals
from streameval.stats.exact_auc import TINY
from streameval.stats.features import quantiles

_EXPECTED = np.array([1 / 3, 2 / 3])
_GROSS = np.array([-1.0, 1.0])  # residuals, in standard deviations of the score
_RESIDUALS = np.array([0.04, 0.2, 0.5, 0.8, 0.96])


class Divergence(NamedTuple):
    """A likelihood-ratio statistic (G), less its degrees of `freedom`, which chance gives."""

    excess: Floats
    freedom: Floats

    def is_clear(self, tried: int = 1) -> bool:
        """Whether it is too large to be the largest of so many by chance."""
        return bool(self.excess > 3 * np.sqrt(2 * self.freedom) + 2 * log(tried) + 5)


def divergence(tallies: Floats) -> Divergence:
    """How far the outcomes of two periods differ within each stratum.

    The last four axes are the weights and their squares, the period, the stratum and the outcome.
    """
    weights, squares = np.moveaxis(tallies, -4, 0)

    def over(table: Floats, *axes: int) -> Floats:
        summed: Floats = table.sum(axis=axes, keepdims=True)
        return summed

    # Weights become effective counts, by factors that leave equal shares equal.
    by_period = over(weights, -1) / over(squares, -1).clip(TINY)
    counts = weights * by_period
    counts *= over(counts, -3) / over(squares * by_period**2, -3).clip(TINY)
    expected = over(counts, -1) * over(counts, -3) / over(counts, -1, -3).clip(TINY)
    ratios = np.where(counts > 0, counts / expected.clip(TINY), 1)
    is_shared = (counts.sum(axis=-1) > 0).all(axis=-2)
    freedom = np.where(is_shared, (counts.sum(axis=-3) > 0).sum(axis=-1) - 1, 0).sum(axis=-1)
    return Divergence(2 * (counts * np.log(ratios)).sum(axis=(-1, -2, -3)) - freedom, freedom)


@dataclass(frozen=True, eq=False)
class Symptom:
    """Puts each event in a stratum and gives it an outcome. In a sound model, the outcomes of each
    stratum keep their shares. `cells` gives both as one number, with the events' weights."""

    strata: int
    outcomes: int
    cells: Callable[[Period], tuple[Ints, Floats]]
    needs_labels: bool = False

    def tallies(self, pair: Pair, field: Field | None = None) -> Floats:
        """As `divergence` takes them; with a field, for each of its bins."""
        size, bins, sums = self.strata * self.outcomes, field.size if field else 1, []
        for period in pair:
            cells, weights = period.once(self.cells)
            if field:
                cells = cells + np.multiply(period.codes[field.name], size, dtype=np.intp)
            sums.append([totals(cells, terms, bins * size) for terms in (weights, weights**2)])
        shaped = np.reshape(sums, (2, 2, bins, self.strata, self.outcomes)).transpose(2, 1, 0, 3, 4)
        return shaped if field else shaped[0]

    def between(self, pair: Pair) -> Divergence:
        return divergence(self.tallies(pair))


def of_values(field: Field, chosen: Mask | None = None) -> Symptom:
    """The shares of a field's bins have moved, or that of the `chosen` ones has."""
    outcomes = np.arange(field.size) if chosen is None else chosen.astype(np.intp)

    def cells(period: Period) -> tuple[Ints, Floats]:
        return outcomes[period.codes[field.name]], period.weights

    return Symptom(1, field.size if chosen is None else 2, cells)


def of_labels(pair: Pair, bands: int = 5) -> Symptom:
    """The same scores no longer have the same labels."""
    earlier = pair.before.judged
    known = earlier.where(earlier.labels != UNLABELLED).some
    # Each class has half the say, so that rare positives are told apart as finely as negatives.
    balanced = known.weights / np.bincount(known.labels, known.weights)[known.labels]
    edges = quantiles(known.scores, balanced, np.arange(1, bands) / bands)

    def cells(period: Period) -> tuple[Ints, Floats]:
        weights = np.where(period.labels == UNLABELLED, 0, period.weights)
        if period.stands_for is not None:
            weights *= period.stands_for
        return 2 * edges.searchsorted(period.scores) + (period.labels == POSITIVE), weights

    return Symptom(len(edges) + 1, 2, cells, needs_labels=True)


def of_scores(pair: Pair, fields: Sequence[Field], *, only_gross: bool = False) -> Symptom:
    """The same values of these fields no longer get the same scores."""
    pooled = pair.pooled()
    scale = normal_scale(pooled)
    effects = Effects(scale(pooled.scores), pooled, fields)

    def parts(period: Period) -> tuple[Floats, Floats]:
        expected = effects.predicted(period)
        return expected, scale(period.scores) - expected

    expected, residuals = parts(pooled)
    levels = quantiles(expected, pooled.weights, _EXPECTED)
    edges = _GROSS if only_gross else quantiles(residuals, pooled.weights, _RESIDUALS)

    def cells(period: Period) -> tuple[Ints, Floats]:
        expected, residuals = parts(period)
        strata = levels.searchsorted(expected)
        return strata * (len(edges) + 1) + edges.searchsorted(residuals), period.weights

    return Symptom(len(levels) + 1, len(edges) + 1, cells)


def of_classes(truth: Field) -> Symptom:
    """The events of a class no longer get the same classes as their highest score."""

    def cells(period: Period) -> tuple[Ints, Floats]:
        true = np.multiply(period.codes[truth.name], truth.size, dtype=np.intp)
        predicted = period.columns["predicted"].clip(max=truth.size - 2)
        return true + predicted, np.where(period.labels == UNLABELLED, 0, period.weights)

    return Symptom(truth.size, truth.size, cells, needs_labels=True)

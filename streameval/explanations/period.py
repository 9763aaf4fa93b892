"""The events of one period, and the metric on them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from streameval.explanations.explanation import Explained
from streameval.panes.changes import Changes
from streameval.results import Range
from streameval.sketch.arrays import (
    NEGATIVE,
    POSITIVE,
    UNLABELLED,
    Codes,
    Floats,
    Ints,
    Labels,
    Mask,
)
from streameval.sketch.groups import shares, totals
from streameval.sketch.histogram import UNBINNED
from streameval.sketch.summary import Summary
from streameval.stats.exact_auc import TINY, unpaired_error
from streameval.stats.features import quantiles
from streameval.stats.intervals import Z
from streameval.stats.metric_inputs import MetricInputs
from streameval.stats.scoring import Scoring

T = TypeVar("T")
R = TypeVar("R")

FEWEST = 20  # of each class, for a verdict on a period or on a part of it
LEVELS = 64  # of the score, which is fine enough to compare slices
_ALL = slice(None)
_FITTED = 40_000  # events that settle edges and fits


class Measured(NamedTuple):
    value: float
    error: float
    size: float  # half the harmonic mean of the two classes' effective sizes
    bias: float = 0.0


@dataclass(frozen=True, eq=False)
class Period:
    """Higher scores are positive. `codes` has each event's bin in each field."""

    scores: Floats
    labels: Labels
    weights: Floats
    codes: Mapping[str, Codes] = field(default_factory=dict)

    @classmethod
    def of(cls, predictions: Changes, rows: Ints, higher_is_positive: bool) -> "Period":
        scores = predictions.scores[rows] if higher_is_positive else -predictions.scores[rows]
        return cls(scores, predictions.labels[rows], predictions.weights[rows])

    def where(self, chosen: Mask) -> "Period":
        rows = chosen.nonzero()[0]
        codes = _Chosen(self.codes, rows)
        return Period(self.scores[rows], self.labels[rows], self.weights[rows], codes)

    def weighted(self, factors: Floats) -> "Period":
        heavier = replace(self, weights=self.weights * factors)
        return heavier if factors.all() else heavier.where(factors > 0)

    @cached_property
    def counts(self) -> list[int]:
        """Of negatives, positives and unlabelled events."""
        counts: list[int] = np.bincount(self.labels, minlength=3).tolist()
        return counts

    @property
    def can_be_judged(self) -> bool:
        return min(self.counts[:UNLABELLED]) >= FEWEST

    @cached_property
    def unevenness(self) -> Floats:
        """For each class, what turns a sum of weights into the sum of their squares."""
        squares, sums = (np.bincount(self.labels, self.weights**power, 3) for power in (2, 1))
        return squares / np.maximum(sums, TINY)

    @cached_property
    def some(self) -> Ints | slice:
        """Few enough rows to fit on."""
        return some_rows(len(self.scores))

    @cached_property
    def cells(self) -> Codes:
        """Each event's label and level of score. The levels part the two classes' mean
        distribution evenly, so that rare positives are told apart as finely as negatives."""
        rows = np.concatenate([self._some_of(NEGATIVE), self._some_of(POSITIVE)])
        labels, weights = self.labels[rows], self.weights[rows]
        weights = weights / np.bincount(labels, weights)[labels]
        edges = quantiles(self.scores[rows], weights, np.arange(1, LEVELS) / LEVELS)
        return (self.labels.astype(np.int64) * LEVELS + edges.searchsorted(self.scores)).astype(
            np.uint8
        )

    @cached_property
    def bands(self) -> Ints:
        """For `some` of the events, the rank of the score, in steps of about ten events."""
        scores = self.scores[self.some]
        return np.sort(scores).searchsorted(scores) // 10

    @cached_property
    def has_commonest(self) -> Mask:
        """The events that have the score which is given most often."""
        scores, counts = np.unique(self.scores[self.some], return_counts=True)
        chosen: Mask = self.scores == scores[counts.argmax()]
        return chosen

    @property
    def commonest_share(self) -> float:
        return float(self.has_commonest.mean())

    def table(self, name: str, size: int, rows: Ints | slice = _ALL) -> Floats:
        """The weight in each bin of a field, by label and level of score."""
        places = np.multiply(self.codes[name][rows], 3 * LEVELS, dtype=np.intp) + self.cells[rows]
        return totals(places, self.weights[rows], size * 3 * LEVELS).reshape(size, 3, LEVELS)

    @cached_property
    def whole_table(self) -> Floats:
        return totals(self.cells, self.weights, 3 * LEVELS).reshape(3, LEVELS)

    def shares(self, name: str, size: int) -> Floats:
        """Of all predictions, labelled or not."""
        return shares(self.codes[name], self.weights, size)

    def measured(self, metric: Explained, chosen: Mask | None = None) -> Measured | None:
        """Exact, on all events or on the chosen."""
        if chosen is not None:
            return self.where(chosen).measured(metric)
        if min(self.counts[:UNLABELLED]) < 2:
            return None
        inputs = self._inputs
        size = 1 / (1 / inputs.sizes[0] + 1 / inputs.sizes[1])
        if metric == "roc_auc":
            return Measured(inputs.statistics.roc_auc, inputs.roc_auc_error or 1, size)
        # A maximum is too high by a multiple of n^(-2/3). The factor is from simulation.
        return Measured(
            inputs.statistics.ks, inputs.ks_error, size, 1.8 * inputs.ks_error / size ** (1 / 6)
        )

    @cached_property
    def _inputs(self) -> MetricInputs:
        weights = None if (self.weights == 1).all() else self.weights
        summary = Summary.of(Scoring().spec(UNBINNED), self.scores, self.labels, weights)
        return MetricInputs(summary, Scoring())

    def _some_of(self, label: int) -> Ints:
        rows = np.flatnonzero(self.labels == label)
        return rows[some_rows(len(rows))]


class _Chosen(Mapping[str, Codes]):
    """Some rows of each field, which are taken only once they are asked for."""

    def __init__(self, codes: Mapping[str, Codes], rows: Ints) -> None:
        self._all, self._rows, self._taken = codes, rows, dict[str, Codes]()

    def __getitem__(self, name: str) -> Codes:
        if name not in self._taken:
            self._taken[name] = self._all[name].take(self._rows)
        return self._taken[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)


class Pair(NamedTuple):
    before: Period
    after: Period

    @property
    def can_be_judged(self) -> bool:
        return self.before.can_be_judged and self.after.can_be_judged

    def change(self, metric: Explained) -> float | None:
        old, new = (period.measured(metric) for period in self)
        return new.value - old.value if old and new else None

    def interval(self, metric: Explained) -> Range | None:
        """The 95% interval of the change."""
        old, new = (period.measured(metric) for period in self)
        if not (old and new and self.can_be_judged):
            return None
        centre = (new.value - new.bias) - (old.value - old.bias)
        half = Z * unpaired_error((old.size, old.error), (new.size, new.error))
        return max(centre - half, -1.0), min(centre + half, 1.0)


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """On two threads. The work is numpy's, which does not hold the interpreter."""
    with ThreadPoolExecutor(2) as pool:
        return [*pool.map(work, items)]


@lru_cache(16)
def some_rows(size: int) -> Ints | slice:
    """At random, since events in their own order may have a rhythm. Always the same ones."""
    if size <= _FITTED:
        return _ALL
    return np.flatnonzero(np.random.default_rng(0).random(size) < _FITTED / size)

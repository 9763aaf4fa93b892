"""The events of one period."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from streameval.sketch.arrays import POSITIVE, UNLABELLED, Codes, Floats, Ints, Labels, Mask
from streameval.sketch.groups import shares
from streameval.stats.exact_auc import TINY

T = TypeVar("T")
R = TypeVar("R")

FEWEST = 20  # of each class, for a verdict on a period or on a part of it
_FITTED = 30_000  # events that settle edges and fits


@dataclass(frozen=True, eq=False)
class Period:
    """Predictions whose higher scores are positive. `codes` has each one's bin in each field.

    In a metric that uses labels, each `stands_for` so many: a blocked one for none, and a holdout
    for many. `columns` may have their `times`, whether they were `flagged`, the `chances` and
    `amounts` of the metrics that need those, and their `predicted` and `true` classes.
    """

    scores: Floats
    labels: Labels
    weights: Floats
    stands_for: Floats | None = None
    columns: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    codes: Mapping[str, Codes] = field(default_factory=dict)
    _known: dict[object, Any] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: Ints) -> "Period":
        stands_for = None if self.stands_for is None else self.stands_for[rows]
        further = stands_for, _Taken(self.columns, rows), _Taken(self.codes, rows)
        return Period(self.scores[rows], self.labels[rows], self.weights[rows], *further)

    def where(self, chosen: Mask) -> "Period":
        return self.take(chosen.nonzero()[0])

    def weighted(self, factors: Floats) -> "Period":
        heavier = replace(self, weights=self.weights * factors)
        return heavier if factors.all() else heavier.where(factors > 0)

    def once(self, work: Callable[["Period"], T]) -> T:
        """The result of some work on these events, which is done only the first time."""
        if work not in self._known:
            self._known[work] = work(self)
        result: T = self._known[work]
        return result

    @cached_property
    def judged(self) -> "Period":
        """The predictions as they count in a metric that uses labels."""
        if self.stands_for is None:
            return self
        return replace(self, stands_for=None).weighted(self.stands_for)

    @cached_property
    def counts(self) -> list[int]:
        """Of negatives, positives and unlabelled events."""
        counts: list[int] = np.bincount(self.judged.labels, minlength=3).tolist()
        return counts

    @property
    def can_be_judged(self) -> bool:
        return min(self.counts[:UNLABELLED]) >= FEWEST

    @property
    def prevalence(self) -> float:
        weights = np.bincount(self.judged.labels, self.judged.weights, 3)
        return float(weights[POSITIVE] / max(weights[:UNLABELLED].sum(), TINY))

    @property
    def labelled_share(self) -> float:
        weights = np.bincount(self.judged.labels, self.judged.weights, 3)
        return float(weights[:UNLABELLED].sum() / max(weights.sum(), TINY))

    @property
    def size(self) -> float:
        """The effective number of events."""
        return float(self.weights.sum() ** 2 / max(self.weights @ self.weights, TINY))

    @cached_property
    def some(self) -> "Period":
        """Few enough events to fit on."""
        return self if len(self) <= _FITTED else self.take(some_rows(len(self)))

    def shares(self, name: str, size: int) -> Floats:
        """Of each bin of a field, among all predictions, labelled or not."""
        return shares(self.codes[name], self.weights, size)


class _Taken(Mapping[str, NDArray[Any]]):
    """Some rows of each column, which are taken only once they are asked for."""

    def __init__(self, columns: Mapping[str, NDArray[Any]], rows: Ints) -> None:
        self._all, self._rows, self._taken = columns, rows, dict[str, NDArray[Any]]()

    def __getitem__(self, name: str) -> NDArray[Any]:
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

    @property
    def judged(self) -> "Pair":
        return Pair(self.before.judged, self.after.judged)

    def pooled(self) -> Period:
        """Some events of both, the earlier first. What is fitted on these favours neither."""
        old, new = self.before.some, self.after.some
        return Period(
            np.append(old.scores, new.scores),
            np.append(old.labels, new.labels),
            np.append(old.weights / old.weights.mean(), new.weights / new.weights.mean()),
            codes={name: np.append(old.codes[name], new.codes[name]) for name in old.codes},
        )


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """On two threads. The work is numpy's, which does not hold the interpreter."""
    with ThreadPoolExecutor(2) as pool:
        return [*pool.map(work, items)]


@lru_cache(16)
def some_rows(size: int) -> Ints:
    """At random, since events in their own order may have a rhythm. Always the same ones."""
    return np.flatnonzero(np.random.default_rng(0).random(size) * size < _FITTED)

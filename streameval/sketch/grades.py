"""Rating grades: the rate that each was to have, against the one that it had.

Both tests take events as independent, so a bad year for everyone fails them too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NewType

import numpy as np
from msgspec import Struct

from streameval.results import GradeResult, Risk
from streameval.sketch.arrays import NEGATIVE, POSITIVE, Floats, Ints, Labels
from streameval.sketch.histogram import settled

LEVEL = 0.05  # of the test on each side
_SURE = 1e-12  # how near to 0 or 1 a predicted rate is taken to be, at most


class Grade(Struct, frozen=True):
    """The grade of the highest scores has no `upper` edge."""

    name: str | None = None
    upper: float | None = None
    probability: float | None = None


Grades = NewType("Grades", tuple[Grade, ...])  # from the lowest scores to the highest


def grade_sums(
    grades: Ints, size: int, labels: Labels, chances: Floats, weights: Floats, signs: Floats
) -> Floats:
    """For each label and grade: the events, their weight, its squares, and the positives due."""
    cells, mass = np.multiply(labels, size, dtype=np.int64) + grades, signs * weights
    lines = signs, mass, mass * weights, mass * chances
    return np.concatenate([np.bincount(cells, line, 3 * size) for line in lines])


@dataclass(frozen=True)
class Graded:
    """Without `are_probabilities`, only a grade with an assigned probability has a prediction."""

    grades: Sequence[Grade]
    sums: Floats
    higher_is_positive: bool
    are_probabilities: bool
    traffic_sums: Floats  # of all the predictions, the blocked too

    @cached_property
    def results(self) -> list[GradeResult]:
        return [self._result(index) for index in range(len(self.grades))]

    @cached_property
    def tested(self) -> list[tuple[float, float, float, float]]:
        """Of each grade with labels: its weight, its effective size, and its predicted and its
        observed rate. Empty unless all of them have a prediction."""
        found = []
        for index, grade in enumerate(self.results):
            if grade.observed is not None:
                if grade.predicted is None:
                    return []
                found.append((*self._size(index), grade.predicted, grade.observed))
        return found

    @property
    def error(self) -> float:
        weights, _, predicted, observed = np.transpose(self.tested)
        return float(np.average(np.abs(observed - predicted), weights=weights))

    @property
    def hosmer_lemeshow(self) -> float:
        _, sizes, predicted, observed = np.transpose(self.tested)
        predicted = predicted.clip(_SURE, 1 - _SURE)
        return float((sizes * (observed - predicted) ** 2 / predicted / (1 - predicted)).sum())

    @property
    def hosmer_lemeshow_p(self) -> float:
        """The model was not fitted to these events, so no degree of freedom is lost."""
        from scipy.special import chdtrc

        return float(chdtrc(len(self.tested), self.hosmer_lemeshow))

    @cached_property
    def _lines(self) -> Floats:
        lines = self.sums.reshape(4, 3, -1)
        return np.array([lines[0], *(settled(lines[0], line) for line in lines[1:])])

    @cached_property
    def _traffic(self) -> Floats:
        counts, weights, _, _ = self.traffic_sums.reshape(4, 3, -1)
        by_grade: Floats = settled(counts, weights).sum(axis=0)
        return by_grade

    def _result(self, index: int) -> GradeResult:
        from scipy.special import betainc

        counts, weights, _, due = self._lines[:, :, index]
        grade, (weight, size) = self.grades[index], self._size(index)
        low = self.grades[index - 1].upper if index else None
        predicted, observed, p = grade.probability, None, None
        if weight:
            observed = float(weights[POSITIVE] / weight)
            if predicted is None and self.are_probabilities:
                predicted = min(float(due[NEGATIVE] + due[POSITIVE]) / weight, 1.0)
            if predicted is not None:
                p = float(betainc(size * observed + 0.5, size * (1 - observed) + 0.5, predicted))
        return GradeResult(
            name=grade.name or self._name(low, grade.upper),
            low=low,
            high=grade.upper,
            events=int(counts[NEGATIVE] + counts[POSITIVE]),
            positives=int(counts[POSITIVE]),
            share=float(self._traffic[index] / (self._traffic.sum() or 1)),
            predicted=predicted,
            observed=observed,
            p=p,
            risk=_risk(p),
        )

    def _size(self, index: int) -> tuple[float, float]:
        """A grade's labelled weight, and how many plain events would give as sure a rate. An
        event of an absent class would weigh what those of other grades do."""
        _, weights, squares, _ = self._lines[:, : POSITIVE + 1]
        if not (weight := float(weights[:, index].sum())):
            return 0, 0
        negative, positive = (
            next(
                squares[place].sum() / weights[place].sum()
                for place in (np.s_[label, index], np.s_[label], np.s_[:, index])
                if weights[place].any()
            )
            for label in (NEGATIVE, POSITIVE)
        )
        rate = weights[POSITIVE, index] / weight
        return weight, float(weight / ((1 - rate) * positive + rate * negative))

    def _name(self, low: float | None, high: float | None) -> str:
        if low is None:
            return f"{'below' if self.higher_is_positive else 'up to'} {high:.10g}"
        if high is None:
            return f"{'from' if self.higher_is_positive else 'above'} {low:.10g}"
        return f"{low:.10g} to {high:.10g}"


def failing_together(ps: Sequence[float], level: float) -> list[int]:
    """The places of the grades that fail at this level, given how many tests there are: alone, or
    in the run of neighbours whose one-sided `ps` are the least likely, by Stouffer's method.

    Safe grades have few positives each, so that a miss which they share shows only in their sum.
    """
    from scipy.special import ndtr, ndtri

    failing = {place for place, p in enumerate(ps) if p < level / len(ps)}
    others = [p for place, p in enumerate(ps) if place not in failing]
    if len(others) > 1:
        # A grade that fails alone would carry its sound neighbours along, so it counts as neutral.
        zs = [0.0 if place in failing else ndtri(min(p, 1 - _SURE)) for place, p in enumerate(ps)]
        sums = np.cumsum([0.0, *zs])
        firsts, stops = np.triu_indices(len(sums), 2)
        chances = ndtr((sums[stops] - sums[firsts]) / np.sqrt(stops - firsts))
        if chances[run := chances.argmin()] < level / len(chances):
            failing.update(range(firsts[run], stops[run]))
    return sorted(failing)


def _risk(p: float | None) -> Risk | None:
    if p is None or LEVEL <= p <= 1 - LEVEL:
        return None
    return "understated" if p < LEVEL else "overstated"

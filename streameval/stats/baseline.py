"""A trusted sample, and later events beside it: their drift, what to expect of them, and a test of
each change in a metric."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import compress, pairwise
from math import hypot, inf, nextafter, sqrt

import msgspec
import numpy as np

from streameval.results import (
    Development,
    DriftBin,
    GradeResult,
    GradeShift,
    Shift,
    SpecialScore,
    UnlabelledScores,
)
from streameval.sketch.arrays import NEGATIVE, POSITIVE, Floats, Mask
from streameval.sketch.groups import totals
from streameval.sketch.histogram import Histogram
from streameval.stats.cutoff_counts import decile_ends
from streameval.stats.features import psi_parts
from streameval.stats.intervals import p_value
from streameval.stats.sameness import cuts, with_common_values

_SPIKE = 0.01  # a row with less of the weight cannot move PSI much, however it is shared


class Outcomes(msgspec.Struct, frozen=True):
    """A reference's labelled events in the bands between some `edges`. Each has its mean score, the
    weight of each class, and the share of its predictions that was not blocked."""

    edges: list[float]
    scores: list[float]
    negatives: list[float]
    positives: list[float]
    let_through: list[float]

    def __post_init__(self) -> None:
        edges, *columns = msgspec.structs.astuple(self)
        if {*map(len, columns)} != {len(edges) - 1} or not self.scores:
            raise ValueError("its lists differ in length")


class Baseline(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The reference of one model or segment.

    `shares` has one more entry than `edges`, which cut as `sameness.cuts` says. `knots` and
    `rates` are the isotonic calibration, and are empty where a class was too small. `start` and
    `end` are the times of its predictions, and `name` is that of the file that it was read from.
    Each of its `classes` has a baseline too, with the `threshold` at which that class was
    predicted, if any.
    """

    positives: int
    negatives: int
    unlabelled: int
    metrics: dict[str, float]
    edges: list[float]
    shares: list[float]
    knots: list[float]
    rates: list[float]
    errors: dict[str, float] = {}
    grades: list[GradeResult] = []
    start: datetime | None = None
    end: datetime | None = None
    name: str | None = None
    classes: dict[str, "Baseline"] = {}
    threshold: float | None = None
    unlabelled_scores: UnlabelledScores | None = None
    outcomes: Outcomes | None = None
    special: list[SpecialScore] = []

    def __post_init__(self) -> None:
        if len(self.shares) != len(self.edges) + 1 or len(self.knots) != len(self.rates):
            raise ValueError("its lists differ in length")
        if self.edges != sorted(self.edges) or self.knots != sorted(self.knots):
            raise ValueError("its scores are out of order")
        if min(self.shares) < 0 or abs(sum(self.shares) - 1) > 1e-6:
            raise ValueError("its shares do not add up to 1")

    @property
    def labelled_range(self) -> tuple[float, float]:
        return self.knots[0], self.knots[-1]

    def value(self, metric: str) -> float | None:
        """What `max_drop` and `max_rise` start from. For an estimate, the realised value."""
        return self.metrics.get(metric.removeprefix("estimated_"))


def deciles(rows: Histogram) -> tuple[list[float], list[float]]:
    """The edges between the deciles and common scores of all predictions, and each bin's share."""
    counts, weights = rows.counts.sum(axis=0), rows.weights.sum(axis=0)
    between = rows.high[decile_ends(weights)[:-1]].tolist()
    edges = with_common_values(between, rows.low, rows.high, counts, weights)
    shares = totals(cuts(edges).searchsorted(rows.high), weights, len(edges) + 1) / weights.sum()
    return [*edges], shares.tolist()


def calibration(rows: Histogram, higher_is_positive: bool) -> tuple[list[float], list[float]]:
    """The corners of the isotonic fit of the positive rate to the score."""
    from scipy.optimize import isotonic_regression

    weights = rows.weights
    labelled = weights[NEGATIVE] + weights[POSITIVE]
    kept = labelled > 0
    fit = isotonic_regression(
        weights[POSITIVE, kept] / labelled[kept],
        weights=labelled[kept],
        increasing=higher_is_positive,
    )
    corners = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    return rows.middle[kept][corners].tolist(), fit.x[corners].tolist()


def drift(rows: Histogram, baseline: Baseline) -> list[DriftBin]:
    """The population stability index, in each bin that either side has events in."""
    weights = rows.weights.sum(axis=0)
    below, known = _share_up_to(rows, weights / weights.sum(), baseline.edges)
    shares = np.diff(below[known], prepend=0, append=1)
    shares[shares < 1e-12] = 0
    expected = np.add.reduceat(baseline.shares, [0, *known.nonzero()[0] + 1])
    used = (shares > 0) | (expected > 0)
    shares, expected = shares[used], expected[used]
    trusted = baseline.positives + baseline.negatives + baseline.unlabelled
    parts = psi_parts(expected, shares, (max(trusted, 1), float(rows.counts.sum())))
    uppers = [
        nextafter(edge, -inf) if edge == following else edge
        for edge, following in pairwise([*baseline.edges, inf])
    ]
    edges = [None, *compress(uppers, known), None]
    lows, highs = compress(edges, used), compress(edges[1:], used)
    return list(map(DriftBin, lows, highs, expected.tolist(), shares.tolist(), parts.tolist()))


def expected_classes(rows: Histogram, baseline: Baseline) -> tuple[Floats, Floats]:
    """Each row's weight, labelled or not, split into the negatives and positives to expect.

    This is known as confidence-based performance estimation.
    """
    weights = rows.weights.sum(axis=0)
    rates = np.interp(rows.middle, baseline.knots, baseline.rates).clip(0, 1)
    return weights * (1 - rates), weights * rates


def _share_up_to(rows: Histogram, shares: Floats, edges: list[float]) -> tuple[Floats, Mask]:
    """The share up to each edge, and whether it is known.

    A row that straddles an edge is shared in proportion to its width. But one that towers over its
    neighbours holds a common score, which may lie on either side: that edge has to be left out. So
    has an edge of a bin that is narrower than the row, as that of a common score is.
    """
    highest = cuts(tuple(edges))
    whole = rows.high.searchsorted(highest, side="right")
    total = np.concatenate([[0.0], shares.cumsum()])[whole]
    known = np.ones(len(edges), np.bool_)
    for index, (row, cut) in enumerate(zip(whole.tolist(), highest.tolist(), strict=True)):
        if row < len(shares) and rows.low[row] <= cut:
            total[index] += shares[row] * (cut - rows.low[row]) / (rows.high[row] - rows.low[row])
            if np.count_nonzero(np.abs(highest - cut) < rows.high[row] - rows.low[row]) > 1:
                known[index] = shares[row] <= _SPIKE
            else:
                neighbours = shares[max(row - 1, 0) : row + 2].sum() - shares[row]
                known[index] = shares[row] <= max(_SPIKE, 2 * neighbours)
    return total, known


def development(
    then: Baseline,
    metrics: Mapping[str, float | None],
    errors: Mapping[str, float],
    grades: Sequence[GradeResult] = (),
    drift: Sequence[DriftBin] = (),
) -> Development:
    shifts = []
    for name, error in errors.items():
        before, now = then.value(name), metrics[name]
        if before is not None and now is not None:
            spread = hypot(error, then.errors.get(name) or _likely_error(then, name))
            shifts.append(Shift(name, before, now, p_value(now - before, spread)))
    is_alike = [grade.high for grade in then.grades] == [grade.high for grade in grades]
    return Development(
        name=then.name,
        start=then.start,
        end=then.end,
        positives=then.positives,
        negatives=then.negatives,
        metrics=then.metrics,
        shifts=shifts,
        grades=[*map(_grade_shift, then.grades, grades)] if is_alike else [],
        drift=[*drift],
    )


def _grade_shift(then: GradeResult, now: GradeResult) -> GradeShift:
    """The pooled test of two proportions."""
    if then.observed is None or now.observed is None:
        return GradeShift(now.name, then.share, then.observed, None)
    old, new = _size(then, then.observed), _size(now, now.observed)
    pooled = (old * then.observed + new * now.observed) / (old + new)
    error = sqrt(max(pooled * (1 - pooled), 0) * (1 / old + 1 / new))
    return GradeShift(
        now.name, then.share, then.observed, p_value(now.observed - then.observed, error)
    )


def _size(grade: GradeResult, rate: float) -> float:
    """Its events, or their effective number where one class weighs more than the other."""
    plain = grade.positives / grade.events
    return grade.events * plain * (1 - plain) / rate / (1 - rate) if 0 < rate < 1 else grade.events


def _likely_error(then: Baseline, name: str) -> float:
    """For a reference that holds none. That of AUC is Hanley and McNeil's (1982), and that of KS
    is the largest possible."""
    positives, negatives, auc = then.positives, then.negatives, then.metrics["roc_auc"]
    if name == "ks":
        return sqrt((1 / positives + 1 / negatives) / 4)
    variance = auc * (1 - auc) + (positives - 1) * (auc / (2 - auc) - auc**2)
    variance += (negatives - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    return 2 * sqrt(max(variance, 0) / positives / negatives)

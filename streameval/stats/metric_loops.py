"""The loops that measure histograms: all that a metric or its interval needs of their rows."""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple

import numpy as np

from streameval.results import Range
from streameval.sketch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Ints
from streameval.sketch.binning import (
    COUNTS,
    HIGH,
    LOW,
    SIZE,
    SQUARES,
    START,
    WEIGHTED_COLUMNS,
    WEIGHTS,
)
from streameval.sketch.compiled import Written, compiled, inlined
from streameval.sketch.crowding import WIDEST_BOUNDS
from streameval.sketch.histogram import LEAST_WEIGHT, Histogram, Histograms
from streameval.sketch.summary import SummaryTable
from streameval.sketch.sums import CELL_COUNTS, FLAGGED, SCORES, SUMS
from streameval.sketch.tallies import Cell, ConfusionCells, Tally
from streameval.stats.cutoff_counts import ROUNDING
from streameval.stats.intervals import Spread, ks_error, mean_interval, roc_auc_margins, wilson

_NO_SUMS = np.zeros(SUMS)


class Statistics(NamedTuple):
    """Of one histogram. A statistic means nothing without the classes that it needs."""

    negatives: float
    positives: float
    unlabelled: float
    n: float  # the weight of each of those
    p: float
    u: float
    n_squares: float  # the sum of the squares of their weights
    p_squares: float
    u_squares: float
    lowest: float  # score
    highest: float
    roc_auc: float
    roc_auc_slack: float  # how far the order within the rows could move it, either way
    average_precision: float
    break_even: float
    ks: float
    ks_at_most: float  # if the positives came first within each row
    ks_threshold: float  # NaN if KS is 0
    ks_tpr: float
    ks_fpr: float
    positives_variance: float  # of AUC, by DeLong's (1988) placements of the positives
    positives_skew: float
    negatives_variance: float
    negatives_skew: float
    flag_rate: float
    mean_score: float
    score_variance: float  # of that mean, in units of the range of the scores
    score_skew: float
    unlabelled_beyond: float  # as in UnlabelledScores
    unlabelled_auc: float

    def tally(self, label: int) -> Tally:
        """The count, weight and squares of one label, from among the first nine fields."""
        return Tally(*self[label:9:3])

    @property
    def roc_auc_bounds(self) -> Range:
        return self._padded(self.roc_auc - self.roc_auc_slack, self.roc_auc + self.roc_auc_slack)

    @property
    def ks_bounds(self) -> Range:
        return self._padded(self.ks, self.ks_at_most if self.roc_auc_slack else self.ks)

    def _padded(self, low: float, high: float) -> Range:
        pad = 10 * ROUNDING if self.roc_auc_slack else 0.0
        return max(low - pad, 0.0), min(high + pad, 1.0)


def is_certain(bounds: Range) -> bool:
    return bounds[1] - bounds[0] <= WIDEST_BOUNDS


class Intervals(NamedTuple):
    """Those of the usual metrics, if no event has a weight. One that cannot be had is NaN."""

    roc_auc_margins: Range
    precision: Range
    recall: Range
    flag_rate: Range
    mean_score: Range
    ks_error: float


Measurement = tuple[Statistics, Intervals]
_RANGE = np.dtype("f8,f8")  # which `tolist` makes a tuple


def measure_table(table: SummaryTable, segments: Sequence[int]) -> dict[int, Measurement]:
    """Those of these segments that have events, in one pass."""
    held = [segment for segment in segments if segment in table.slots]
    slots = np.array([table.slots[segment] for segment in held], np.int64)
    measured = _measured(table.histograms, table.sums, slots, table.spec.higher_is_positive)
    return dict(zip(held, measured, strict=True))


def measure_one(rows: Histogram, higher_is_positive: bool, sums: Floats = _NO_SUMS) -> Measurement:
    table = Histograms.of([rows])
    return _measured(table, sums[None], np.zeros(1, np.int64), higher_is_positive)[0]


def _measured(
    table: Histograms, sums: Floats, slots: Ints, higher_is_positive: bool
) -> list[Measurement]:
    size = len(Statistics._fields)
    columns = np.empty((len(slots), size + 11))
    measure(columns, table.rows, table.slots, sums, slots, higher_is_positive)
    ranges = columns[:, size:-1].copy().view(_RANGE).tolist()
    return [
        (Statistics._make(row[:size]), Intervals._make([*ends, row[-1]]))
        for row, ends in zip(columns.tolist(), ranges, strict=True)
    ]


@compiled
def measure(
    columns: Written[Floats],
    rows: Floats,
    slots: Ints,
    sums: Floats,
    chosen: Ints,
    higher_is_positive: bool,
) -> None:
    """Fill a row of the columns for each chosen slot: its Statistics, and then its Intervals."""
    for place in range(len(chosen)):
        slot = chosen[place]
        held = rows[slots[slot, START] : slots[slot, START] + slots[slot, SIZE]]
        statistics = _statistics(held, sums[slot], higher_is_positive)
        for column, value in enumerate(statistics):
            columns[place, column] = value
        for column, value in enumerate(_intervals(statistics, sums[slot]), len(statistics)):
            columns[place, column] = value


@inlined
def _intervals(s: Statistics, sums: Floats) -> tuple[float, ...]:
    positives = Spread(s.positives_variance, s.positives_skew)
    negatives = Spread(s.negatives_variance, s.negatives_skew)
    margins = roc_auc_margins(s.roc_auc, positives, negatives, (s.p, s.n), 1 / min(s.p, s.n), 0.0)

    tp, fn, fp = (_cell(sums, 3), _cell(sums, 2), _cell(sums, 1))
    events, scores = s.n + s.p + s.u, Spread(s.score_variance, s.score_skew)
    precision, recall = wilson(tp / (tp + fp), tp + fp), wilson(tp / (tp + fn), tp + fn)
    mean_score = mean_interval(s.lowest, s.mean_score, s.highest, scores, events)

    tp, fp = s.ks_tpr * s.p, s.ks_fpr * s.n
    hits, misses = Cell(tp, 1.0, 0.0), Cell(s.p - tp, 1.0, 0.0)
    error = ks_error(ConfusionCells(hits, misses, Cell(fp, 1.0, 0.0), Cell(s.n - fp, 1.0, 0.0)))
    return *margins, *precision, *recall, *wilson(s.flag_rate, events), *mean_score, error


@inlined
def _cell(sums: Floats, cell: int) -> float:
    """As `Summary.cells`: one that is overdrawn hands its balance to the other of its class."""
    return max(sums[CELL_COUNTS + cell] + min(sums[CELL_COUNTS + (cell ^ 1)], 0.0), 0.0)


@compiled
def _statistics(rows: Floats, sums: Floats, higher_is_positive: bool) -> Statistics:
    lowest, highest = (rows[0, LOW], rows[-1, HIGH]) if len(rows) else (nan, nan)
    rows = rows[:: -1 if higher_is_positive else 1]  # from the strictest cut-off to the loosest
    negatives, n, n_squares = _class_totals(rows, NEGATIVE)
    positives, p, p_squares = _class_totals(rows, POSITIVE)
    unlabelled, u, u_squares = _class_totals(rows, UNLABELLED)
    roc_auc, slack, average_precision, break_even = _areas(rows, p, n)
    ks, ks_at_most, ks_row, tp, fp = _ks(rows, p, n)
    ks_threshold = rows[ks_row, LOW if higher_is_positive else HIGH] if ks else nan
    of_positives, of_negatives = _placement_spreads(rows, p, n, roc_auc)
    mean = sums[SCORES] / (n + p + u)
    if abs(mean) < np.inf:
        mean = min(max(mean, lowest), highest)
    of_scores = _score_spread(rows, mean, highest - lowest, n + p + u)
    beyond, unlabelled_auc = _unlabelled_ranks(rows, n + p) if u and n + p else (0.0, 0.5)
    return Statistics(
        negatives=negatives,
        positives=positives,
        unlabelled=unlabelled,
        n=n,
        p=p,
        u=u,
        n_squares=n_squares,
        p_squares=p_squares,
        u_squares=u_squares,
        lowest=lowest,
        highest=highest,
        roc_auc=roc_auc,
        roc_auc_slack=slack,
        average_precision=average_precision,
        break_even=break_even,
        ks=ks,
        ks_at_most=ks_at_most,
        ks_threshold=ks_threshold,
        ks_tpr=tp / p,
        ks_fpr=fp / n,
        positives_variance=of_positives[0],
        positives_skew=of_positives[1],
        negatives_variance=of_negatives[0],
        negatives_skew=of_negatives[1],
        flag_rate=min(max(sums[FLAGGED] / (n + p + u), 0.0), 1.0),
        mean_score=mean,
        score_variance=of_scores[0],
        score_skew=of_scores[1],
        unlabelled_beyond=beyond,
        unlabelled_auc=unlabelled_auc,
    )


@inlined
def _events(rows: Floats, row: int, label: int) -> tuple[float, float, float]:
    """A row's number of events with this label, their weight, and the sum of its squares, without
    the rounding residue of moved labels."""
    count = rows[row, COUNTS + label]
    if rows.shape[1] != WEIGHTED_COLUMNS:
        return count, count, count
    if count <= 0:
        return count, 0.0, 0.0
    weight = max(rows[row, WEIGHTS + label], LEAST_WEIGHT)
    return count, weight, max(min(rows[row, SQUARES + label], weight**2), weight**2 / count)


@inlined
def _weight(rows: Floats, row: int, label: int) -> float:
    return _events(rows, row, label)[1]


@inlined
def _plus(first: tuple[float, ...], other: tuple[float, ...]) -> tuple[float, float, float]:
    return first[0] + other[0], first[1] + other[1], first[2] + other[2]


@compiled
def _class_totals(rows: Floats, label: int) -> tuple[float, float, float]:
    totals = 0.0, 0.0, 0.0
    for row in range(len(rows)):
        totals = _plus(totals, _events(rows, row, label))
    return totals


@compiled
def _areas(rows: Floats, p: float, n: float) -> tuple[float, float, float, float]:
    """ROC AUC with its slack, average precision, and break-even."""
    tp = fp = wins = unordered = precisions = hits = 0.0
    for row in range(len(rows)):
        positives, negatives = _weight(rows, row, POSITIVE), _weight(rows, row, NEGATIVE)
        flagged_before = tp + fp
        tp, fp = tp + positives, fp + negatives
        wins += negatives * (tp - positives / 2)
        unordered += positives * negatives if rows[row, LOW] != rows[row, HIGH] else 0.0
        precisions += positives * (tp / (tp + fp)) if tp + fp else 0.0
        if flagged_before < p <= tp + fp:  # as many are flagged as there are positives
            hits = tp - (tp + fp - p) * (positives / (positives + negatives))
    roc_auc, slack = min(wins / (p * n), 1.0), unordered / (2 * p * n)
    return roc_auc, slack, min(precisions / p, 1.0), max(hits / p, 0.0)


@compiled
def _ks(rows: Floats, p: float, n: float) -> tuple[float, float, int, float, float]:
    """KS and its upper bound, and the strictest row that reaches it, with its tp and fp.

    TPR - FPR is kept over one denominator, so that equal gaps of whole counts are equal floats.
    """
    tp = fp = widest = hidden = 0.0
    for row in range(len(rows)):
        tp += _weight(rows, row, POSITIVE)
        if rows[row, LOW] != rows[row, HIGH]:
            hidden = max(hidden, tp * n - fp * p)
        fp += _weight(rows, row, NEGATIVE)
        widest = max(widest, tp * n - fp * p)
    at_most, enough = max(widest, hidden) / (p * n), widest - ROUNDING * p * n
    tp = fp = 0.0
    for row in range(len(rows) if enough > 0 else 0):
        tp, fp = tp + _weight(rows, row, POSITIVE), fp + _weight(rows, row, NEGATIVE)
        if tp * n - fp * p >= enough:
            return (tp * n - fp * p) / (p * n), at_most, row, tp, fp
    return 0.0, at_most, 0, p / 2, n / 2  # whose error is the largest possible


@inlined
def _pulled(
    sums: tuple[float, ...], pull: float, events: tuple[float, ...]
) -> tuple[float, float, float]:
    """Add events that each move a mean by `pull` for each unit of their weight. The sums are of
    the first three powers of the pulls, in which an event counts by the square of its weight. In
    the third it counts by the cube, taking uneven weights to follow a gamma distribution."""
    count, weight, squares = events
    heavy = 2 * squares / weight - weight / count if squares != weight else 1.0
    first = squares * pull
    return _plus(sums, (first, first * pull, first * pull * pull * heavy))


@inlined
def _spread(sums: tuple[float, ...], weight: float) -> tuple[float, float]:
    """The variance and the skew of a weighted mean. A heavy event adds to its denominator too,
    which takes some of the skew back."""
    return sums[1], sums[2] - 4 * sums[1] * sums[0] / weight


@compiled
def _placement_spreads(
    rows: Floats, p: float, n: float, roc_auc: float
) -> tuple[tuple[float, float], tuple[float, float]]:
    """An event's placement is the share of the other class that it is rightly ordered against."""
    of_positives = of_negatives = 0.0, 0.0, 0.0
    tp, fp, per_positive, per_negative = 0.0, 0.0, 1 / p, 1 / n
    for row in range(len(rows)):
        positives, negatives = _events(rows, row, POSITIVE), _events(rows, row, NEGATIVE)
        negatives_below = 1 - (fp + negatives[1] / 2) * per_negative
        positives_above = (tp + positives[1] / 2) * per_positive
        of_positives = _pulled(of_positives, (negatives_below - roc_auc) * per_positive, positives)
        of_negatives = _pulled(of_negatives, (positives_above - roc_auc) * per_negative, negatives)
        tp, fp = tp + positives[1], fp + negatives[1]
    return _spread(of_positives, p), _spread(of_negatives, n)


@compiled
def _score_spread(rows: Floats, mean: float, width: float, weight: float) -> tuple[float, float]:
    """In units of the `width` of all the scores, so that no cube overflows."""
    sums = 0.0, 0.0, 0.0
    for row in range(len(rows)):
        events = _plus(_events(rows, row, NEGATIVE), _events(rows, row, POSITIVE))
        deviation = ((rows[row, LOW] + rows[row, HIGH]) / 2 - mean) / width
        sums = _pulled(
            sums, deviation * (1 / weight), _plus(events, _events(rows, row, UNLABELLED))
        )
    return _spread(sums, weight)


@compiled
def _unlabelled_ranks(rows: Floats, labelled: float) -> tuple[float, float]:
    """How many unlabelled events come before every labelled one, and the AUC of the others."""
    beyond = reached = others = wins = 0.0
    for row in range(len(rows)):
        here = _weight(rows, row, NEGATIVE) + _weight(rows, row, POSITIVE)
        count, weight, _ = _events(rows, row, UNLABELLED)
        if reached + here:
            wins += weight * (1 - (reached + here / 2) / labelled)
            others += weight
        else:
            beyond += count
        reached += here
    return beyond, wins / others if others else 0.5


@compiled
def calibration_spread(rows: Floats, chances: Floats, p: float) -> tuple[float, float, float]:
    """The variance and the skew of the logarithm of predicted over observed positives, by the delta
    method; and the largest share that one unit of weight has in the predicted ones."""
    predicted = highest = 0.0
    for row in range(len(rows)):
        weight = _weight(rows, row, NEGATIVE) + _weight(rows, row, POSITIVE)
        predicted += weight * chances[row]
        highest = max(highest, chances[row] if weight else 0.0)
    of_positives = of_negatives = 0.0, 0.0, 0.0
    for row in range(len(rows)):
        share = chances[row] / predicted
        of_negatives = _pulled(of_negatives, share, _events(rows, row, NEGATIVE))
        of_positives = _pulled(of_positives, share - 1 / p, _events(rows, row, POSITIVE))
    _, variance, skew = _plus(of_positives, of_negatives)
    # An event adds to the two sums that the pulls are shares of, and that changes the skew.
    in_observed = of_positives[0] / p
    skew += 2 * in_observed**2 - 2 * (variance + in_observed) ** 2
    return variance, skew, highest / predicted

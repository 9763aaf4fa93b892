"""95% sampling intervals. Each weight counts where its event lies, so weights may depend on the
label, the score or the flag.

Those that are `inlined` are also steps of the loop in `metric_loops.py`.

Events are taken to be independent. Where low scores are sampled thinly, a sample often holds no
heavy positive among them. The heavy negatives show what one would weigh, so an interval leaves room
for about three, on the side to which they would move the metric. That is why the interval of an AUC
can reach 0.2 below it even with hundreds of positives.
"""

from math import erfc, exp, hypot, nan, sqrt
from typing import NamedTuple

from streameval.results import Range
from streameval.sketch.compiled import inlined
from streameval.sketch.tallies import Cell, ConfusionCells, Labelled, Tally
from streameval.stats.cutoff_counts import CutoffCounts

Z = 1.959963984540054
_BELOW_KS, _ABOVE_KS = 3, 1.645  # standard errors
KS_WIDTH = _BELOW_KS + _ABOVE_KS
_OVER_ONE = 1 + 1e-9  # the least effective number of events that shows a spread


class Spread(NamedTuple):
    """How a mean varies between samples. `skew` over `variance` is how much the variance would
    grow for each unit that the mean rose."""

    variance: float
    skew: float = 0.0


@inlined
def margin(variance: float, skew: float, unseen: float) -> float:
    """How far an interval reaches upward from a mean, where one more event could add `unseen`.

    That is the usual 1.96 standard errors, unless few events carry the variance, so that it tends
    to be too low just when the mean is off. Then the margin is the score bound d, where d^2 is
    three times the variance that the mean would have if it lay d further on. With the unseen event
    counted in, that is the rule of three for a sample that shows no spread.
    """
    unseen = min(unseen, 1.0)  # however heavy it may be
    with_unseen = variance + unseen**2
    if not with_unseen:
        return 0.0
    growth = (skew + unseen**3) / with_unseen
    return max(Z * sqrt(variance), 1.5 * growth + sqrt(3 * with_unseen + (1.5 * growth) ** 2))


@inlined
def margins(variance: float, skew: float, down: float, up: float) -> Range:
    """Below and above a mean, where one more event could move it so far each way."""
    return margin(variance, -skew, down), margin(variance, skew, up)


@inlined
def roc_auc_margins(
    auc: float, positives: Spread, negatives: Spread, sizes: Range, misranked: float, extra: float
) -> Range:
    """Below and above the AUC, from the spread of each class's placements and its effective size.
    They are NaN without two events of each class.

    The unseen event goes half of the way to being ranked wholly wrong, with a `misranked` share
    of its class, or to being wholly right. If a well-ranked event may be heavier than most, its
    `extra` share goes the whole way.
    """
    size = min(sizes[0], sizes[1])
    if size <= _OVER_ONE:
        return nan, nan
    of_positives, of_negatives = sizes[0] / (sizes[0] - 1), sizes[1] / (sizes[1] - 1)  # Bessel's
    variance = positives.variance * of_positives + negatives.variance * of_negatives
    skew = positives.skew * of_positives + negatives.skew * of_negatives
    return margins(variance, skew, auc / 2 * misranked, (1 - auc) / 2 / size + (1 - auc) * extra)


@inlined
def mean_interval(least: float, mean: float, most: float, spread: Spread, size: float) -> Range:
    """The unseen event lies half of the way to the lowest score, or to the highest. The spread is
    in units of the width between those. The ends are NaN for one event, and for huge scores."""
    if size <= _OVER_ONE or max(-least, most) > 1e100:
        return nan, nan
    width, correction = most - least, size / (size - 1)
    if not width:
        return mean, mean
    down, up = (mean - least) / width / 2 / size, (most - mean) / width / 2 / size
    below, above = margins(spread.variance * correction, spread.skew * correction, down, up)
    return max(mean - below * width, least), min(mean + above * width, most)


def normal(value: float, error: float) -> Range:
    return within_unit(value - Z * error, value + Z * error)


@inlined
def wilson(share: float, size: float) -> Range:
    centre = (share + Z**2 / (2 * size)) / (1 + Z**2 / size)
    half = Z * sqrt(share * (1 - share) / size + Z**2 / (4 * size**2)) / (1 + Z**2 / size)
    return within_unit(min(centre - half, share), max(centre + half, share))


def share_interval(share: float, hits: Cell, misses: Cell) -> Range:
    """The interval of the share of hits. An unseen miss lowers it, and an unseen hit raises it."""
    low, _ = _weighted_wilson(hits, _raised(misses))
    _, high = _weighted_wilson(_raised(hits), misses)
    return min(low, share), max(high, share)


def _weighted_wilson(hits: Cell, misses: Cell) -> Range:
    """Wilson's interval for the effective numbers of hits and misses, turned back into weight."""
    found, missed = hits.weight / hits.unit, misses.weight / misses.unit
    low, high = (
        end * hits.unit / (end * hits.unit + (1 - end) * misses.unit)
        for end in wilson(found / (found + missed), found + missed)
    )
    return low, high


@inlined
def _raised(cell: Cell) -> Cell:
    """The cell to take an upper bound from. Two unseen events count towards its unit, so that a
    bound of two standard errors has room for about three: the rule of three."""
    if cell.unseen <= cell.unit:
        return cell
    squares = cell.weight * cell.unit + 2 * cell.unseen**2
    return Cell(cell.weight, squares / (cell.weight + 2 * cell.unseen), 0.0)


@inlined
def ks_error(at_ks: ConfusionCells) -> float:
    return sqrt(_share_variance(at_ks.tp, at_ks.fn) + _share_variance(at_ks.fp, at_ks.tn))


@inlined
def _share_variance(hits: Cell, misses: Cell) -> float:
    """The variance of the share of hits, with one more event in each cell, so that an empty one
    is not taken for certain."""
    hit, miss = _raised(hits).unit, _raised(misses).unit
    weight = hits.weight + misses.weight + (hit - hits.unit) + (miss - misses.unit)
    share = (hits.weight + hit) / (weight + hit + miss)
    return share * (1 - share) * ((1 - share) * hit + share * miss) / weight


def ks_interval(ks: float, error: float) -> Range:
    """Lopsided, because a maximum over cut-offs is biased upward.

    Scores with only two levels lack that bias, so for them the upper end is more often too low.
    """
    return within_unit(ks - _BELOW_KS * error, ks + _ABOVE_KS * error)


def budget_interval(cutoffs: CutoffCounts, max_fpr: float, labelled: Labelled) -> Range:
    """The positives are a sample, and so are the negatives that set the cut-off."""
    r, recall = cutoffs, cutoffs.within(max_fpr).recall
    tp, fn, fp, tn = labelled.cut(recall, max_fpr)
    sampled, (_, most_fpr) = share_interval(recall, tp, fn), share_interval(max_fpr, fp, tn)
    # The sample may show the true cut-off with so few false positives, or with so many.
    least_fpr, _ = normal(max_fpr, sqrt(_share_variance(fp, tn)))
    # If it may show none, that cut-off may lie anywhere above the first negative.
    moved = r.within(least_fpr).recall if least_fpr else 0.0, r.within(most_fpr).recall
    below, above = (hypot(a - recall, b - recall) for a, b in zip(sampled, moved, strict=True))
    high = recall + above
    # A band of tied scores that overruns the budget by luck may belong within it as a whole.
    band = int(r.fp.searchsorted(max_fpr * r.n, "right"))
    if band < len(r.fp) and r.positives[band] and r.fp[band] <= most_fpr * r.n:
        with_band = float(r.tp[band]) / r.p
        tp, fn, _, _ = labelled.cut(with_band, float(r.fp[band]) / r.n)
        high = max(high, share_interval(with_band, tp, fn)[1])
    return within_unit(recall - below, high)


def ratio_interval(
    ratio: float, spread: Spread, largest_share: float, positives: Tally, labelled: Labelled
) -> Range:
    """Of predicted over observed positives, from what `metric_loops.calibration_spread` gives."""
    positive, negative = labelled.strays
    # Half of a usual positive is allowed for, and all that a misranked one weighs beyond that.
    down = (positive - positives.unit / 2) / positives.weight
    below, above = margins(*spread, down, negative * largest_share / 2)
    return ratio / exp(min(below, 100)), ratio * exp(min(above, 100))


def p_value(difference: float, error: float) -> float:
    """The two-sided chance of so large a difference, if it is normal and truly 0."""
    if not error:
        return 0.0 if difference else 1.0
    return erfc(abs(difference) / error / sqrt(2))


def chance(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


@inlined
def within_unit(low: float, high: float) -> Range:
    return max(low, 0.0), min(high, 1.0)

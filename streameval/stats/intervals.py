"""95% sampling intervals. Each weight counts where its event lies, so weights may depend on the
label, the score or the flag."""

from math import exp, hypot, isfinite, sqrt
from operator import add
from typing import NamedTuple

from streameval.results import Range
from streameval.sketch.arrays import Floats
from streameval.sketch.histogram import Histogram
from streameval.sketch.tallies import Cell, Labelled, Tally, Weighted
from streameval.stats.ranking import Ranking
from streameval.stats.statistics import Statistics, calibration_spread

Z = 1.959963984540054
_BELOW_KS, _ABOVE_KS = 3, 1.645  # standard errors
KS_WIDTH = _BELOW_KS + _ABOVE_KS


class Spread(NamedTuple):
    """How a mean varies between samples. `skew` over `variance` is how much the variance would
    grow for each unit that the mean rose."""

    variance: float
    skew: float = 0.0

    @classmethod
    def of_sample(cls, variance: float, skew: float, size: float) -> "Spread":
        """With Bessel's correction. The size must be over 1."""
        correction = size / (size - 1)
        return cls(variance * correction, skew * correction)

    def margin(self, unseen: float) -> float:
        """How far an interval reaches upward, where one more event could add `unseen`.

        That is the usual 1.96 standard errors, unless few events carry the variance, so that it
        tends to be too low just when the mean is off. Then the margin is the score bound d, where
        d^2 is three times the variance that the mean would have if it lay d further on. With the
        unseen event counted in, that is the rule of three for a sample that shows no spread.
        """
        unseen = min(unseen, 1.0)  # however heavy it may be
        variance, skew = self.variance + unseen**2, self.skew + unseen**3
        if not variance:
            return 0.0
        growth = skew / variance
        bound = 1.5 * growth + sqrt(3 * variance + (1.5 * growth) ** 2)
        return max(Z * sqrt(self.variance), bound)

    def margins(self, down: float, up: float) -> Range:
        """Below and above, where one more event could move the mean so far each way."""
        return Spread(self.variance, -self.skew).margin(down), self.margin(up)


def roc_auc_margins(
    statistics: Statistics, positives: Tally, negatives: Tally, labelled: Labelled
) -> Range | None:
    """Below and above the AUC, from DeLong's (1988) placements. It needs two events of each class.

    The unseen event goes half of the way to being ranked wholly wrong, or wholly right. If a
    well-ranked event may be heavier than most, its extra weight goes the whole way.
    """
    s, p_size, n_size = statistics, positives.size, negatives.size
    if (size := min(p_size, n_size)) <= 1 + 1e-9:
        return None
    of_positives = Spread.of_sample(s.positives_variance, s.positives_skew, p_size)
    of_negatives = Spread.of_sample(s.negatives_variance, s.negatives_skew, n_size)
    spread = Spread(*map(add, of_positives, of_negatives))
    stray, extra = 1 / size, 0.0
    if isinstance(labelled, Weighted):
        # A margin has room for about three strays, whose extra weight would add to their class too.
        classes = zip(labelled.strays, (positives, negatives), strict=True)
        stray = max(
            weight / (tally.weight + 3 * (weight - tally.unit)) for weight, tally in classes
        )
        tp, _, _, tn = labelled.cut(0.5, 0.5)
        extra = max(tp.unseen / s.p - 1 / size, tn.unseen / s.n - 1 / size, 0)
    auc = s.roc_auc
    return spread.margins(auc / 2 * stray, (1 - auc) / 2 / size + (1 - auc) * extra)


def mean_interval(statistics: Statistics, size: float) -> Range | None:
    """The unseen event lies half of the way to the lowest score, or to the highest."""
    least, mean, most = statistics.lowest, statistics.mean_score, statistics.highest
    if size <= 1 + 1e-9 or max(-least, most) > 1e100:
        return None
    if not (width := most - least):
        return mean, mean
    down, up = (mean - least) / width / 2 / size, (most - mean) / width / 2 / size
    spread = Spread.of_sample(statistics.score_variance, statistics.score_skew, size)
    below, above = spread.margins(down, up)
    return max(mean - below * width, least), min(mean + above * width, most)


def normal(value: float, error: float) -> Range:
    return within_unit(value - Z * error, value + Z * error)


def wilson(share: float, size: float) -> Range:
    centre = (share + Z**2 / (2 * size)) / (1 + Z**2 / size)
    half = Z * sqrt(share * (1 - share) / size + Z**2 / (4 * size**2)) / (1 + Z**2 / size)
    return within_unit(min(centre - half, share), max(centre + half, share))


def share_interval(share: float, hits: Cell, misses: Cell) -> Range:
    """The interval of the share of hits. An unseen miss lowers it, and an unseen hit raises it."""
    low, high = _weighted_wilson(hits, misses.raised)
    if hits.unseen or misses.unseen:
        _, high = _weighted_wilson(hits.raised, misses)
    return min(low, share), max(high, share)


def _weighted_wilson(hits: Cell, misses: Cell) -> Range:
    """Wilson's interval for the effective numbers of hits and misses, turned back into weight."""
    found, missed = hits.weight / hits.unit, misses.weight / misses.unit
    low, high = wilson(found / (found + missed), found + missed)
    ratio = misses.unit / hits.unit
    return low / (low + (1 - low) * ratio), high / (high + (1 - high) * ratio)


def ks_error(statistics: Statistics, labelled: Labelled) -> float:
    """A KS of 0 has no cut-off; its error is then the largest possible, that of the median."""
    tp, fn, fp, tn = labelled.cut(statistics.ks_tpr, statistics.ks_fpr)
    return sqrt(_share_variance(tp, fn) + _share_variance(fp, tn))


def _share_variance(hits: Cell, misses: Cell) -> float:
    """The variance of the share of hits, with one more event in each cell, so that an empty one
    is not taken for certain."""
    units = hits.unit + misses.unit
    hits, misses = hits.raised, misses.raised
    weight = hits.weight + misses.weight + (hits.unit + misses.unit - units)
    share = (hits.weight + hits.unit) / (weight + hits.unit + misses.unit)
    return share * (1 - share) * ((1 - share) * hits.unit + share * misses.unit) / weight


def ks_interval(ks: float, error: float) -> Range:
    """Lopsided, because a maximum over cut-offs is biased upward."""
    return within_unit(ks - _BELOW_KS * error, ks + _ABOVE_KS * error)


def budget_interval(ranking: Ranking, max_fpr: float, labelled: Labelled) -> Range:
    """The positives are a sample, and so are the negatives that set the cut-off."""
    r, recall = ranking, ranking.within(max_fpr).recall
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
    rows: Histogram, chances: Floats, ratio: float, positives: Tally, labelled: Labelled
) -> Range | None:
    """Of predicted over observed positives, by the delta method on its logarithm."""
    variance, skew, largest_share = calibration_spread(rows.rows, chances, positives.weight)
    if not isfinite(largest_share):  # none are predicted
        return None
    positive, negative = labelled.strays
    # Half of a usual positive is allowed for, and all that a stray one weighs beyond that.
    down = (positive - positives.unit / 2) / positives.weight
    below, above = Spread(variance, skew).margins(down, negative * largest_share / 2)
    return ratio / exp(min(below, 100)), ratio * exp(min(above, 100))


def chance(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def within_unit(low: float, high: float) -> Range:
    return max(low, 0.0), min(high, 1.0)

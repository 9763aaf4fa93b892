"""95% sampling intervals. Each weight counts where its event lies, so weights may depend on the
label, the score or the flag."""

from math import exp, hypot, sqrt
from typing import NamedTuple

from streameval.results import Range
from streameval.sketch.arrays import Floats
from streameval.sketch.histogram import Histogram
from streameval.sketch.tallies import Cell, Labelled, Line
from streameval.stats.ranking import Ranking

Z = 1.959963984540054
_BELOW_KS, _ABOVE_KS = 3, 1.645  # standard errors
KS_WIDTH = _BELOW_KS + _ABOVE_KS


class Spread(NamedTuple):
    """How a mean varies between samples. `skew` over `variance` is how much the variance would
    grow for each unit that the mean rose."""

    variance: float
    skew: float = 0.0

    @classmethod
    def of(cls, deviations: Floats, line: Line) -> "Spread":
        """Of a weighted mean, from each row's deviation from it. The size must be over 1."""
        whole = line.whole
        pulls = deviations / whole.weight
        variances = line.squares * pulls * pulls
        variance = float(variances.sum())
        if line.is_weighted:
            # A heavy event adds to the mean's denominator too, which takes some of the skew back.
            skew = float(variances @ (pulls * line.heavy))
            skew -= 4 * variance * float(line.squares @ pulls) / whole.weight
        else:
            skew = float(variances @ pulls)
        correction = whole.size / (whole.size - 1)
        return cls(variance * correction, skew * correction)

    def plus(self, other: "Spread") -> "Spread":
        return Spread(self.variance + other.variance, self.skew + other.skew)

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


def roc_auc_margins(ranking: Ranking, labelled: Labelled) -> Range | None:
    """Below and above the AUC, from DeLong's (1988) placements. It needs two events of each class.

    The unseen event goes half of the way to being ranked wholly wrong, or wholly right. If a
    well-ranked event may be heavier than most, its extra weight goes the whole way.
    """
    positives, negatives = labelled.positives, labelled.negatives
    size = min(positives.whole.size, negatives.whole.size)
    if size <= 1 + 1e-9:
        return None
    r, auc = ranking, ranking.roc_auc
    of_positives = 1 - auc - (r.fp - r.negatives / 2) / r.n
    of_negatives = r.positives_above / r.p - auc
    spread = Spread.of(of_positives, positives).plus(Spread.of(of_negatives, negatives))
    # A margin has room for about three strays, whose extra weight would add to their class too.
    classes = zip(labelled.strays, (r.p, r.n), (positives.whole, negatives.whole), strict=True)
    stray = max(weight / (total + 3 * (weight - tally.unit)) for weight, total, tally in classes)
    extra = 0.0
    if positives.is_weighted:
        tp, _, _, tn = labelled.cut(0.5, 0.5)
        extra = max(tp.unseen / r.p - 1 / size, tn.unseen / r.n - 1 / size, 0)
    return spread.margins(auc / 2 * stray, (1 - auc) / 2 / size + (1 - auc) * extra)


def mean_interval(rows: Histogram, mean: float, line: Line) -> Range | None:
    """The unseen event lies half of the way to the lowest score, or to the highest."""
    least, most, size = float(rows.low[0]), float(rows.high[-1]), line.whole.size
    if size <= 1 + 1e-9 or max(-least, most) > 1e100:
        return None
    if not (width := most - least):
        return mean, mean
    deviations = ((rows.low + rows.high) / 2 - mean) / width  # so that no cube overflows
    down, up = (mean - least) / width / 2 / size, (most - mean) / width / 2 / size
    below, above = Spread.of(deviations, line).margins(down, up)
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
    low, high = (
        end * hits.unit / (end * hits.unit + (1 - end) * misses.unit)
        for end in wilson(found / (found + missed), found + missed)
    )
    return low, high


def ks_error(ranking: Ranking, labelled: Labelled) -> float:
    """A KS of 0 has no cut-off; its error is then the largest possible, that of the median."""
    row = ranking.ks_row
    tpr = 0.5 if row is None else float(ranking.tp[row]) / ranking.p
    fpr = 0.5 if row is None else float(ranking.fp[row]) / ranking.n
    tp, fn, fp, tn = labelled.cut(tpr, fpr)
    return sqrt(_share_variance(tp, fn) + _share_variance(fp, tn))


def _share_variance(hits: Cell, misses: Cell) -> float:
    """The variance of the share of hits, with one more event in each cell, so that an empty one
    is not taken for certain."""
    added = sum(cell.raised.unit - cell.unit for cell in (hits, misses))
    hits, misses = hits.raised, misses.raised
    weight = hits.weight + misses.weight + added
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
    ranking: Ranking, chances: Floats, ratio: float, labelled: Labelled
) -> Range | None:
    """Of predicted over observed positives, by the delta method on its logarithm."""
    r = ranking
    if not (due := float((r.positives + r.negatives) @ chances)):
        return None
    shares = chances / due
    variance = skew = in_due = 0.0
    for line, pulls in ((labelled.negatives, shares), (labelled.positives, shares - 1 / r.p)):
        variances = line.squares * pulls * pulls
        variance += float(variances.sum())
        skew += float(variances @ (pulls * line.heavy if line.is_weighted else pulls))
        in_due += float((line.squares * pulls) @ shares)
    # An event adds to the two sums that the pulls are shares of, and that changes the skew.
    skew += 2 * (in_due - variance) ** 2 - 2 * in_due**2
    positive, negative = labelled.strays
    # Half of a usual positive is allowed for, and all that a stray one weighs beyond that.
    down = (positive - labelled.positives.whole.unit / 2) / r.p
    up = negative * float(shares.max()) / 2
    below, above = Spread(variance, skew).margins(down, up)
    return ratio / exp(min(below, 100)), ratio * exp(min(above, 100))


def chance(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def within_unit(low: float, high: float) -> Range:
    return max(low, 0.0), min(high, 1.0)

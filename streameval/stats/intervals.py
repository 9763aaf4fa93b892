"""95% sampling intervals. Sizes are effective ones: (sum of weights)^2 / sum of their squares."""

from math import exp, hypot, sqrt

from streameval.report import Range
from streameval.stats.arrays import Floats
from streameval.stats.histogram import Histogram
from streameval.stats.ranking import Ranking

Z = 1.959963984540054
_BELOW_KS, _ABOVE_KS = 3, 1.645  # standard errors
KS_WIDTH = _BELOW_KS + _ABOVE_KS


def delong_error(ranking: Ranking, positives: float, negatives: float) -> float | None:
    """The standard error of the AUC (DeLong et al. 1988); it needs two events of each class."""
    if min(positives, negatives) <= 1 + 1e-9:
        return None
    r, auc = ranking, ranking.roc_auc
    of_positives = 1 - (r.fp - r.negatives / 2) / r.n - auc
    of_negatives = r.positives_above / r.p - auc
    return sqrt(
        float(r.positives @ of_positives**2) / r.p / (positives - 1)
        + float(r.negatives @ of_negatives**2) / r.n / (negatives - 1)
    )


def least_error(size: float) -> float:
    """What a verdict allows for, where scores that are perfect, constant or alike show no spread.

    By the rule of three, 3 in `size` events may yet be otherwise, and each that lands at random
    would move the AUC by half its share. That reach is two of these errors.
    """
    return 0.75 / size


def normal(value: float, error: float) -> Range:
    return _within_unit(value - Z * error, value + Z * error)


def wilson(share: float, size: float) -> Range:
    centre = (share + Z**2 / (2 * size)) / (1 + Z**2 / size)
    half = Z * sqrt(share * (1 - share) / size + Z**2 / (4 * size**2)) / (1 + Z**2 / size)
    return _within_unit(min(centre - half, share), max(centre + half, share))


def mean_interval(rows: Histogram, mean: float, weight: float, size: float) -> Range | None:
    least, most = float(rows.low[0]), float(rows.high[-1])
    if size <= 1 + 1e-9 or max(-least, most) > 1e100:
        return None
    squares = ((rows.low + rows.high) / 2 - mean) ** 2
    half = Z * sqrt(sum((rows.weights @ squares).tolist()) / weight / (size - 1))
    return max(mean - half, least), min(mean + half, most)


def ks_error(ranking: Ranking, positives: float, negatives: float) -> float:
    """A KS of 0 has no cut-off; its error is then the largest possible, that of the median."""
    row = ranking.ks_row
    tpr = 0.5 if row is None else ranking.tp[row] / ranking.p
    fpr = 0.5 if row is None else ranking.fp[row] / ranking.n
    a = (tpr * positives + 1) / (positives + 2)
    b = (fpr * negatives + 1) / (negatives + 2)
    return sqrt(a * (1 - a) / positives + b * (1 - b) / negatives)


def ks_interval(ranking: Ranking, positives: float, negatives: float) -> Range:
    """Lopsided, because a maximum over cut-offs is biased upward."""
    error = ks_error(ranking, positives, negatives)
    return _within_unit(ranking.ks - _BELOW_KS * error, ranking.ks + _ABOVE_KS * error)


def budget_interval(ranking: Ranking, max_fpr: float, positives: float, negatives: float) -> Range:
    """The positives are a sample, and so are the negatives that set the cut-off."""
    recall = ranking.within(max_fpr).recall
    moved = (ranking.within(each).recall for each in wilson(max_fpr, negatives))
    ends = zip(wilson(recall, positives), moved, strict=True)
    below, above = (hypot(own - recall, other - recall) for own, other in ends)
    return _within_unit(recall - below, recall + above)


def ratio_interval(
    ranking: Ranking, chances: Floats, ratio: float, positives: float, negatives: float
) -> Range | None:
    """Of predicted over observed positives, by the delta method on its logarithm."""
    r = ranking
    if not (due := float((r.positives + r.negatives) @ chances)):
        return None
    variance = r.p / positives * float(r.positives @ (chances / due - 1 / r.p) ** 2)
    if negatives:
        variance += r.n / negatives * float(r.negatives @ (chances / due) ** 2)
    factor = exp(min(Z * sqrt(variance), 100))
    return ratio / factor, ratio * factor


def chance(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def _within_unit(low: float, high: float) -> Range:
    return max(low, 0.0), min(high, 1.0)

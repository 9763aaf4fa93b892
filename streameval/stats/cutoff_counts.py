"""The counts at every cut-off, for the curves and for choosing a threshold."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from streameval.results import Range
from streameval.sketch.arrays import Floats, Ints
from streameval.sketch.histogram import Histogram

ROUNDING = 1e-13  # differences below this come from summing weights, and decide nothing


class Budget(NamedTuple):
    """The best recall within a false positive rate. `threshold` gives the lower of its `bounds`."""

    recall: float
    bounds: Range
    threshold: float | None


class CutoffCounts:
    """The rows that hold labelled events, from the strictest cut-off to the loosest.

    Cutting at `threshold[i]` flags rows 0 to i: `tp[i]` positives and `fp[i]` negatives.
    """

    def __init__(self, rows: Histogram, higher_is_positive: bool) -> None:
        negatives, positives, _ = rows.weights
        kept = (positives + negatives).nonzero()[0]
        if higher_is_positive:
            kept = kept[::-1]
        self.kept: Ints = kept  # their places in the histogram
        self.low: Floats = rows.low[kept]
        self.high: Floats = rows.high[kept]
        self.threshold = self.low if higher_is_positive else self.high
        self.positives: Floats = positives[kept]
        self.negatives: Floats = negatives[kept]
        self.tp: Floats = self.positives.cumsum()
        self.fp: Floats = self.negatives.cumsum()
        self.p = float(self.tp[-1]) if len(kept) else 0.0
        self.n = float(self.fp[-1]) if len(kept) else 0.0

    @cached_property
    def precision(self) -> Floats:
        return self.tp / (self.tp + self.fp)

    @cached_property
    def gap(self) -> Floats:
        """TPR - FPR, over one denominator so that equal gaps of whole counts are equal floats."""
        return (self.tp * self.n - self.fp * self.p) / (self.p * self.n)

    def within(self, max_fpr: float) -> Budget:
        """A row that overruns the budget counts in proportion, unless it is a true tie."""
        allowed = max_fpr * self.n
        over = int(self.fp.searchsorted(allowed * (1 + 10 * ROUNDING), "right"))
        tp, fp = (float(counts[over - 1]) if over else 0.0 for counts in (self.tp, self.fp))
        hidden = part = 0.0
        if over < len(self.tp) and self.low[over] != self.high[over]:
            hidden, part = self.positives[over], max(allowed - fp, 0) / self.negatives[over]
        threshold = float(self.threshold[self.tp.searchsorted(tp)]) if tp else None
        bounds = tp / self.p, min(float(tp + hidden) / self.p, 1.0)
        return Budget(min(float(tp + part * hidden) / self.p, 1.0), bounds, threshold)


def first_best(values: Floats) -> int:
    """The strictest of the cut-offs that reach the maximum."""
    return int((values >= values.max() - ROUNDING).argmax())


def decile_ends(weights: Floats) -> Ints:
    """The last row of each tenth of the weight. Rows are never split, so ties give fewer."""
    inner = weights.cumsum()[:-1] / weights.sum()
    if not len(inner):
        return np.arange(len(weights))
    distance = np.abs(inner - np.arange(1, 10)[:, None] / 10)
    return np.unique([*(first_best(-to_edge) for to_edge in distance), len(inner)])

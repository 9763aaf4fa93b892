"""The metrics that depend only on the order of the scores."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from streameval.results import Range
from streameval.sketch.arrays import Floats, Ints, Mask
from streameval.sketch.histogram import Histogram

ROUNDING = 1e-13  # differences below this come from summing weights, and decide nothing


class Budget(NamedTuple):
    """The best recall within a false positive rate. `threshold` gives the lower of its `bounds`."""

    recall: float
    bounds: Range
    threshold: float | None


class Ranking:
    """The rows that hold labelled events, from the strictest cut-off to the loosest.

    Cutting at `threshold[i]` flags rows 0 to i: `tp[i]` positives and `fp[i]` negatives.
    """

    def __init__(
        self, rows: Histogram, negatives: Floats, positives: Floats, higher_is_positive: bool
    ) -> None:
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

    @cached_property
    def positives_above(self) -> Floats:
        """For each row, the positives that outrank it, with its own counted half."""
        return self.tp - self.positives / 2

    @cached_property
    def roc_auc(self) -> float:
        return min(float((self.negatives * self.positives_above).sum()) / (self.p * self.n), 1.0)

    @cached_property
    def ks_row(self) -> int | None:
        row = first_best(self.gap)
        return row if self.gap[row] > ROUNDING else None

    @property
    def ks(self) -> float:
        return 0.0 if self.ks_row is None else float(self.gap[self.ks_row])

    @property
    def ks_threshold(self) -> float | None:
        return None if self.ks_row is None else float(self.threshold[self.ks_row])

    @property
    def average_precision(self) -> float:
        return min(float((self.positives * self.precision).sum()) / self.p, 1.0)

    @property
    def break_even(self) -> float:
        flagged = self.tp + self.fp
        row = int(flagged.searchsorted(self.p))
        rate = self.positives[row] / (self.positives[row] + self.negatives[row])
        return max(float(self.tp[row] - (flagged[row] - self.p) * rate) / self.p, 0.0)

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

    @cached_property
    def _hidden(self) -> Ints:
        """The rows that hide the order of positives and negatives. A true tie hides none."""
        hides: Mask = (self.low != self.high) & (self.positives > 0) & (self.negatives > 0)
        return hides.nonzero()[0]

    @cached_property
    def roc_auc_bounds(self) -> Range:
        slack = float((self.positives * self.negatives)[self._hidden].sum()) / (2 * self.p * self.n)
        return self._padded(self.roc_auc - slack, self.roc_auc + slack)

    @property
    def ks_bounds(self) -> Range:
        positives_first = (self.gap + self.negatives / self.n)[self._hidden]
        return self._padded(self.ks, float(positives_first.max(initial=self.ks)))

    def _padded(self, low: float, high: float) -> Range:
        pad = 10 * ROUNDING if len(self._hidden) else 0.0
        return max(low - pad, 0.0), min(high + pad, 1.0)


def first_best(values: Floats) -> int:
    """The strictest of the cut-offs that reach the maximum."""
    return int((values >= values.max() - ROUNDING).argmax())


def decile_ends(weights: Floats) -> Ints:
    """The last row of each tenth of the weight. Rows are never split, so ties give fewer."""
    inner = weights.cumsum()[:-1] / weights.sum()
    if not len(inner):
        return np.arange(len(weights))
    distance = np.abs(inner - np.arange(1, 10)[:, None] / 10)
    return np.unique([*(first_best(-line) for line in distance), len(inner)])

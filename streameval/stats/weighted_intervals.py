"""The usual intervals where events have weights, which depend on where the heavy ones lie."""

from functools import cached_property

from streameval.results import Range
from streameval.sketch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Ints
from streameval.sketch.summary import Summary
from streameval.sketch.sums import CELL_COUNTS, FLAGGED
from streameval.sketch.tallies import Cell, ConfusionCells, LabelRows, Weighted
from streameval.stats.cutoff_counts import CutoffCounts
from streameval.stats.intervals import (
    Spread,
    ks_error,
    mean_interval,
    roc_auc_margins,
    share_interval,
)
from streameval.stats.metric_loops import Statistics


class WeightedIntervals:
    """It has the attributes of `metric_loops.Intervals`, each of which is worked out on request."""

    def __init__(self, summary: Summary, statistics: Statistics, higher_is_positive: bool) -> None:
        self._summary, self._statistics = summary, statistics
        self._higher_is_positive = higher_is_positive
        rows, weights = summary.histogram, summary.histogram.weights
        self._masses = rows.counts, weights, rows.squares(weights)
        labelled = CutoffCounts(rows, higher_is_positive).kept
        self.labelled = Weighted(self._line(POSITIVE, labelled), self._line(NEGATIVE, labelled))

    @cached_property
    def table(self) -> ConfusionCells:
        """At the threshold."""
        _, false_alarms, _, hits = self._summary.sums[CELL_COUNTS:][:4].clip(0).tolist()
        (_, fp, _, tp), labelled = self._summary.cells, self.labelled
        return labelled.table(
            labelled.positives.flagged(hits, tp), labelled.negatives.flagged(false_alarms, fp)
        )

    @cached_property
    def roc_auc_margins(self) -> Range:
        s, labelled = self._statistics, self.labelled
        tallies = labelled.positives.whole, labelled.negatives.whole
        sizes = tallies[0].size, tallies[1].size
        # A margin allows for about three misranked events, whose extra weight adds to their class.
        misranked = max(
            weight / (tally.weight + 3 * (weight - tally.unit))
            for weight, tally in zip(labelled.strays, tallies, strict=True)
        )
        tp, _, _, tn = labelled.cut(0.5, 0.5)
        extra = max(max(tp.unseen / s.p, tn.unseen / s.n) - 1 / min(sizes), 0)
        positives = Spread(s.positives_variance, s.positives_skew)
        negatives = Spread(s.negatives_variance, s.negatives_skew)
        return roc_auc_margins(s.roc_auc, positives, negatives, sizes, misranked, extra)

    @cached_property
    def ks_error(self) -> float:
        return ks_error(self.labelled.cut(self._statistics.ks_tpr, self._statistics.ks_fpr))

    @property
    def precision(self) -> Range:
        _, fp, _, tp = self._summary.cells
        return share_interval(tp / (tp + fp), self.table.tp, self.table.fp)

    @property
    def recall(self) -> Range:
        _, _, fn, tp = self._summary.cells
        return share_interval(tp / (tp + fn), self.table.tp, self.table.fn)

    @property
    def flag_rate(self) -> Range:
        _, false_alarms, _, hits = self._summary.cells
        unlabelled = float(self._summary.sums[FLAGGED]) - hits - false_alarms
        line = self._line(UNLABELLED, slice(None, None, -1 if self._higher_is_positive else 1))
        flagged, passed = line.whole.split(line.first(max(unlabelled, 0)))
        tp, fn, fp, tn = self.table
        cells = Cell.joined([tp, fp, flagged]), Cell.joined([fn, tn, passed])
        return share_interval(self._statistics.flag_rate, *cells)

    @property
    def mean_score(self) -> Range:
        s = self._statistics
        size = s.tally(NEGATIVE).plus(s.tally(POSITIVE)).plus(s.tally(UNLABELLED)).size
        spread = Spread(s.score_variance, s.score_skew)
        return mean_interval(s.lowest, s.mean_score, s.highest, spread, size)

    def _line(self, label: int, rows: Ints | slice) -> LabelRows:
        counts, weights, squares = (mass[label][rows] for mass in self._masses)
        return LabelRows(counts, weights, squares, self._statistics.tally(label))

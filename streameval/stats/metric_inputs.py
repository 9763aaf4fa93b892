"""A Summary read under a model's settings: what the metrics are computed from."""

from enum import StrEnum
from functools import cache, cached_property
from math import isnan

import numpy as np

from streameval.results import Confusion, DriftBin, Holdout
from streameval.sketch.amounts import Money
from streameval.sketch.arrays import NEGATIVE, POSITIVE, Floats
from streameval.sketch.class_summary import ClassSummary
from streameval.sketch.grades import Graded
from streameval.sketch.histogram import Histogram
from streameval.sketch.summary import Summary
from streameval.sketch.sums import LOSSES
from streameval.sketch.tallies import Cell, ConfusionCells, Labelled, Unweighted
from streameval.stats.baseline import Baseline, drift, expected_classes
from streameval.stats.cutoff_counts import Budget, CutoffCounts
from streameval.stats.intervals import Z
from streameval.stats.metric_loops import Intervals, Measurement, Statistics, measure_one
from streameval.stats.population import holdout_fault
from streameval.stats.scoring import Scoring
from streameval.stats.special import Specials
from streameval.stats.weighted_intervals import WeightedIntervals

TOO_COARSE = "so many scores share a histogram row that their order is unknown: raise bins"


class Need(StrEnum):
    """What a metric cannot do without. The value says why it is undefined otherwise."""

    REFERENCE = "no reference applies"
    ALL_PREDICTIONS = "a count window holds only the labelled predictions"
    CALIBRATION = "the reference has too few of a class here"
    PREDICTIONS = "there are no predictions"
    LABELS = "there are no labelled events"
    POSITIVES = "there are no positives"
    NEGATIVES = "there are no negatives"
    THRESHOLD = "scores leave [0, 1] and no threshold is set"
    BLOCKED_OUTCOMES = "blocked events have no outcome, and no holdout stands for them"
    PROBABILITIES = "the scores are not probabilities of the positive class"
    POINTS = "older events were summed up without these points"
    GRADES = "older events were summed up without these grades"
    AMOUNTS = "older events were summed up without their amounts, or at another threshold"
    PREDICTED_RATES = "a grade has no probability: assign it one, or set points"


@cache
def _unmet(*are_met: bool) -> tuple[Need, ...]:
    return tuple(need for need, is_met in zip(Need, are_met, strict=True) if not is_met)


class MetricInputs:
    def __init__(
        self,
        summary: Summary,
        scoring: Scoring,
        baseline: Baseline | None = None,
        measurement: Measurement | None = None,
        *,
        unbinned: bool = False,
        only_labelled: bool = False,
    ) -> None:
        """The `measurement` is made here, unless it came with those of a whole table."""
        self.unbinned = unbinned
        self.summary = summary
        self.scoring = scoring
        self.development_baseline = baseline  # for metrics with labels, which any window gives
        self.baseline = baseline = None if only_labelled else baseline
        self.rows = rows = summary.histogram
        s, intervals = measurement or measure_one(rows, scoring.higher_is_positive, summary.sums)
        self.statistics = s
        self.intervals: Intervals | WeightedIntervals = intervals
        if rows.is_weighted:
            self.intervals = WeightedIntervals(summary, s, scoring.higher_is_positive)
        self.negatives, self.positives = int(s.negatives), int(s.positives)
        self.unlabelled = int(s.unlabelled)
        self.tn, self.fp, self.fn, self.tp = cells = summary.cells
        self.total = sum(cells)
        further = {name: summary.further.get(key) for name, key in scoring.further_keys.items()}
        self._traffic, self.blocked, self.holdout = None, 0, None
        if summary.traffic:
            self._traffic = MetricInputs(summary.traffic, scoring)
            self.blocked = self._traffic.negatives
            self.holdout = self._holdout(further.get("holdout"))
        known = scoring.known_holdout if only_labelled else self.holdout
        self.holdout_fault = known and holdout_fault(known)
        self.covers_blocked = self._covers_blocked(only_labelled)
        sent = self.traffic.statistics
        self.specials = None
        if (special_sums := further.get("special")) is not None:
            weight = sent.n + sent.p + sent.u
            self.specials = Specials(scoring.spec().special, special_sums, summary.events, weight)
        in_unit_range = not (sent.lowest < 0 or sent.highest > 1)
        self.are_probabilities = bool(
            scoring.points or (scoring.higher_is_positive and in_unit_range)
        )
        self._points_losses = further.get("points")
        self.graded = self._graded(further["grades"]) if "grades" in further else None
        self.money = None if (sums := further.get("amount")) is None else Money.of(sums)
        self.unmet = _unmet(  # in the order of Need
            baseline is not None,
            not only_labelled,
            bool(baseline and baseline.knots),
            len(self.traffic.rows.rows) > 0,
            bool(self.positives or self.negatives),
            self.positives != 0,
            self.negatives != 0,
            scoring.threshold is not None or in_unit_range or scoring.decides,
            self.covers_blocked,
            self.are_probabilities,
            not scoring.points or self._points_losses is not None,
            self.graded is not None,
            self.money is not None,
            bool(self.graded and self.graded.tested),
        )

    @property
    def traffic(self) -> "MetricInputs":
        """Those of the metrics that use no labels, in which every prediction counts once."""
        return self._traffic or self

    def _holdout(self, labelled: Floats | None) -> Holdout:
        s, sent = self.statistics, self.traffic.statistics
        events, labels = self.traffic.positives, self.positives + self.negatives
        due = events * labels / max(labels + self.unlabelled, 1)
        stands_for = max(s.n + s.p + s.u - sent.u, sent.p) if events else 0
        has_labels = due if labelled is None else max(float(labelled[0]), 0)
        return Holdout(events, sent.n + sent.p, stands_for, has_labels, due)

    def _covers_blocked(self, only_labelled: bool) -> bool:
        """Whether the metrics that use labels are of all the predictions. A count window never
        holds the blocked ones, so there the settings must say whether there are any."""
        if self.holdout and self.holdout.events:
            return not self.holdout_fault
        return not (self.scoring.blocks if only_labelled else self.blocked)

    @property
    def confusion(self) -> Confusion | None:
        if Need.THRESHOLD in self.unmet:
            return None
        tn, fp, fn, tp = map(whole_if_so, (self.tn, self.fp, self.fn, self.tp))
        threshold, exact = self.summary.threshold, self.summary.exact
        return Confusion(threshold, tp, fp, fn, tn, exact, as_decided=threshold is None)

    def mean(self, loss: int) -> float:
        """Of one of the LOSSES, over the labelled events."""
        if self._points_losses is None:
            total = float(self.summary.sums[loss])
        else:
            total = float(self._points_losses[LOSSES.index(loss)])
        return total / self.total if total > 0 or isnan(total) else 0.0

    def probabilities(self, scores: Floats) -> Floats:
        return self.scoring.points.probabilities(scores) if self.scoring.points else scores

    @cached_property
    def cutoffs(self) -> CutoffCounts:
        return CutoffCounts(self.rows, self.scoring.higher_is_positive)

    @property
    def ks_row(self) -> int | None:
        """The place among the cut-offs at which KS is reached, unless that is 0."""
        is_reached = self.cutoffs.threshold == self.statistics.ks_threshold
        return int(is_reached.argmax()) if is_reached.any() else None

    @cached_property
    def expected(self) -> Statistics:
        """Of the classes that the reference's calibration predicts; labels play no part."""
        return measure_one(self._expected_rows, self.scoring.higher_is_positive)[0]

    @cached_property
    def expected_flagged(self) -> tuple[float, float]:
        """The true and false positives to expect at the threshold. Where that does not decide, as
        many of the riskiest predictions as were flagged stand for those."""
        rows = self._expected_rows
        if self.summary.threshold is None:
            cutoffs, rate = (
                CutoffCounts(rows, self.scoring.higher_is_positive),
                self.traffic.statistics.flag_rate,
            )
            flagged = rate * (cutoffs.p + cutoffs.n)
            tp = float(np.interp(flagged, [0, *(cutoffs.tp + cutoffs.fp)], [0, *cutoffs.tp]))
            return tp, flagged - tp
        fp, tp, _ = rows.counts[:, self.scoring.spec().flags(rows.middle)].sum(axis=1).tolist()
        return tp, fp

    @cached_property
    def drift(self) -> list[DriftBin]:
        rows = self.traffic.rows
        bins = drift(rows, self.baseline) if self.baseline and len(rows.low) else []
        return self.specials.drift(bins, self.baseline) if self.specials and self.baseline else bins

    @property
    def sizes(self) -> tuple[float, float]:
        """The effective numbers of positives and of negatives."""
        return self.statistics.tally(POSITIVE).size, self.statistics.tally(NEGATIVE).size

    @property
    def labelled(self) -> Labelled:
        if isinstance(self.intervals, WeightedIntervals):
            return self.intervals.labelled
        return Unweighted(self.statistics.p, self.statistics.n)

    @property
    def table(self) -> ConfusionCells:
        """At the threshold."""
        if isinstance(self.intervals, WeightedIntervals):
            return self.intervals.table
        return ConfusionCells(
            Cell(self.tp, 1), Cell(self.fn, 1), Cell(self.fp, 1), Cell(self.tn, 1)
        )

    @property
    def roc_auc_error(self) -> float | None:
        """The standard error that the longer side of the interval stands for."""
        below, above = self.intervals.roc_auc_margins
        return None if isnan(below) else max(below, above) / Z

    @property
    def ks_error(self) -> float:
        return self.intervals.ks_error

    @property
    def errors(self) -> dict[str, float]:
        """The standard errors of Gini and KS, if there are events enough for them."""
        if not (self.positives and self.negatives) or self.roc_auc_error is None:
            return {}
        return {"gini": 2 * self.roc_auc_error, "ks": self.ks_error}

    @cached_property
    def budget(self) -> Budget:
        return self.cutoffs.within(self.scoring.max_fpr or 0)

    @cached_property
    def _expected_rows(self) -> Histogram:
        """Of the population that the metrics with labels are of."""
        assert self.baseline
        rows = self.traffic.rows if self.covers_blocked else self.rows
        classes = expected_classes(rows, self.baseline)
        columns = rows.low, rows.high, *classes, np.zeros(len(rows.low))
        return Histogram(np.stack(columns, axis=1), rows.shift)

    def _graded(self, sums: Floats | None) -> Graded | None:
        grades, direction = self.scoring.grades, self.scoring.higher_is_positive
        if not len(self.rows.low):
            sums = np.zeros(4 * 3 * len(grades))
        if sums is None:
            return None
        of_traffic = self._traffic and self._traffic.graded
        traffic_sums = of_traffic.sums if of_traffic else sums
        return Graded(grades, sums, direction, self.are_probabilities, traffic_sums)


def whole_if_so(weight: float) -> float:
    """227 and not 227.0, since most sums of weights are counts."""
    return int(weight) if weight.is_integer() and weight < 2**53 else weight


def class_inputs(
    summary: ClassSummary, scoring: Scoring, baseline: Baseline | None = None, **options: bool
) -> list[MetricInputs]:
    """Those of each class against the rest. The `options` are those of MetricInputs."""
    baselines = (baseline.classes.get(name) if baseline else None for name in scoring.classes)
    parts = zip(summary.classes, scoring.of_classes, baselines, strict=True)
    return [MetricInputs(part, settings, then, None, **options) for part, settings, then in parts]

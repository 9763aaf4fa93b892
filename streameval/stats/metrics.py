"""The table of metrics, from which gauges, JSON, the terminal table and alert checks follow."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf, isfinite, log, sqrt

from streameval.results import ClassResult, Range, Result
from streameval.sketch.arrays import POSITIVE
from streameval.sketch.grades import Graded
from streameval.sketch.sums import LOG_LOSS, PREDICTED_POSITIVES, SQUARED_ERROR
from streameval.sketch.tallies import Cell, ConfusionCells
from streameval.stats.intervals import (
    Spread,
    budget_interval,
    ks_interval,
    ratio_interval,
    share_interval,
    within_unit,
)
from streameval.stats.metric_inputs import MetricInputs, Need
from streameval.stats.metric_loops import calibration_spread


@dataclass(frozen=True)
class Measure:
    """What an alert can watch. Without its `setting`, a result does not have it at all."""

    name: str
    title: str
    help: str
    needs: tuple[Need, ...]
    range: Range = field(default=(0.0, 1.0), kw_only=True)
    setting: str | None = field(default=None, kw_only=True)

    @property
    def needs_labels(self) -> bool:
        return Need.LABELS in self.needs

    @property
    def noun(self) -> str:
        """The title as it is written within a sentence."""
        first = self.title.split()[0]
        is_a_name = not first[1:].islower() or first in ("Gini", "Brier", "F-beta")
        return self.title if is_a_name else first.lower() + self.title.removeprefix(first)

    @property
    def judges_calibration(self) -> bool:
        return Need.PROBABILITIES in self.needs or Need.GRADES in self.needs


@dataclass(frozen=True)
class Metric(Measure):
    value: Callable[[MetricInputs], float | None]
    interval: Callable[[MetricInputs, float], Range] | None = None  # NaN if it cannot be had
    bounds: Callable[[MetricInputs], Range] | None = None
    as_certain_as: str | None = None  # the metric whose bounds stand for its own
    none_means: str = "its denominator is zero"
    cells: tuple[str, ...] = ()  # those of the confusion matrix that it rests on, if not all
    # Whether it looks at one class at a time, and so holds while one class is labelled sooner.
    is_within_classes: bool = False

    def sample(self, result: Result | ClassResult) -> float:
        """How many events the value rests on; of two classes, those of the smaller."""
        if self.cells and (confusion := result.confusion):
            is_never_predicted = not any(getattr(confusion, cell) for cell in self.cells)
            if is_never_predicted:
                return result.positives
            positive = ratio(result.positives, confusion.tp + confusion.fn) or 0
            negative = ratio(result.negatives, confusion.fp + confusion.tn) or 0
            per_weight = {"tp": positive, "fn": positive, "fp": negative, "tn": negative}
            return round(
                sum(float(getattr(confusion, cell)) * per_weight[cell] for cell in self.cells)
            )
        counts = {
            Need.PREDICTIONS: result.events,
            Need.LABELS: result.positives + result.negatives,
            Need.POSITIVES: result.positives,
            Need.NEGATIVES: result.negatives,
        }
        return min(count for need, count in counts.items() if need in self.needs)


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def f_beta(tp: float, fp: float, fn: float, beta: float) -> float | None:
    return ratio((1 + beta**2) * tp, (1 + beta**2) * tp + beta**2 * fn + fp)


def _mcc(inputs: MetricInputs) -> float | None:
    tp, fp, fn, tn = inputs.tp, inputs.fp, inputs.fn, inputs.tn
    margins = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
    return max(-1.0, min((tp * tn - fp * fn) / sqrt(margins), 1.0)) if margins else None


def _roc_auc_interval(inputs: MetricInputs, value: float) -> Range:
    below, above = inputs.intervals.roc_auc_margins
    return within_unit(value - below, value + above)


def _as_gini(ends: Range) -> Range:
    return 2 * ends[0] - 1, 2 * ends[1] - 1


def _normalized_entropy(inputs: MetricInputs) -> float | None:
    rates = (inputs.tp + inputs.fn) / inputs.total, (inputs.tn + inputs.fp) / inputs.total
    return ratio(inputs.mean(LOG_LOSS), -sum(rate * log(rate) for rate in rates))


def _calibration_ratio(inputs: MetricInputs) -> float | None:
    predicted = inputs.mean(PREDICTED_POSITIVES) * inputs.total
    return ratio(predicted, inputs.tp + inputs.fn) if isfinite(predicted) else None


def _calibration_interval(inputs: MetricInputs, value: float) -> Range:
    rows, positives = inputs.rows, inputs.statistics.tally(POSITIVE)
    chances = inputs.probabilities(rows.low / 2 + rows.high / 2)
    variance, skew, largest_share = calibration_spread(rows.rows, chances, positives.weight)
    return ratio_interval(value, Spread(variance, skew), largest_share, positives, inputs.labelled)


def _amount_interval(inputs: MetricInputs, value: float) -> Range:
    assert inputs.money
    positives = inputs.statistics.tally(POSITIVE)
    # The weights of the unseen events are turned into money just as the units are.
    unseen = inputs.money.cells(
        ConfusionCells(*(Cell(0, cell.unseen) for cell in inputs.table)), positives
    )
    flagged, passed = inputs.money.cells(inputs.table, positives)
    return share_interval(
        value, flagged._replace(unseen=unseen[0].unit), passed._replace(unseen=unseen[1].unit)
    )


def _graded(inputs: MetricInputs) -> Graded:
    assert inputs.graded
    return inputs.graded


_UNLABELLED_TOO = (Need.ALL_PREDICTIONS, Need.PREDICTIONS)
_BOTH = (Need.LABELS, Need.POSITIVES, Need.NEGATIVES)
_POSITIVES = (Need.LABELS, Need.POSITIVES)
_CELLS = (Need.LABELS, Need.THRESHOLD, Need.BLOCKED_OUTCOMES)
_LOSS = (Need.LABELS, Need.PROBABILITIES, Need.POINTS)
_GRADED = (Need.LABELS, Need.GRADES, Need.PREDICTED_RATES)
_ESTIMATE = (Need.REFERENCE, Need.CALIBRATION, Need.PREDICTIONS)
_BLIND = "estimated from the reference without labels; blind to a change in what a score means."

_TABLE = (
    Metric(
        "roc_auc",
        "ROC AUC",
        "The chance that a positive outranks a negative, with ties counted half.",
        _BOTH,
        lambda e: e.statistics.roc_auc,
        interval=_roc_auc_interval,
        bounds=lambda e: e.statistics.roc_auc_bounds,
        is_within_classes=True,
    ),
    Metric(
        "gini",
        "Gini",
        "Twice the ROC AUC, less one.",
        _BOTH,
        lambda e: 2 * e.statistics.roc_auc - 1,
        interval=lambda e, _: _as_gini(_roc_auc_interval(e, e.statistics.roc_auc)),
        bounds=lambda e: _as_gini(e.statistics.roc_auc_bounds),
        range=(-1, 1),
        is_within_classes=True,
    ),
    Metric(
        "ks",
        "KS",
        "The largest TPR - FPR over all cut-offs; signed, so a reversed model reads near 0.",
        _BOTH,
        lambda e: e.statistics.ks,
        interval=lambda e, value: ks_interval(value, e.ks_error),
        bounds=lambda e: e.statistics.ks_bounds,
        is_within_classes=True,
    ),
    Metric(
        "ks_threshold",
        "KS cut-off",
        "The strictest cut-off at which KS is reached, in the units of the score.",
        _BOTH,
        lambda e: e.statistics.ks_threshold if e.statistics.ks else None,
        range=(-inf, inf),
        as_certain_as="ks",
        none_means="KS is 0",
    ),
    Metric(
        "average_precision",
        "Average precision",
        "The step-wise area under the precision-recall curve.",
        _POSITIVES,
        lambda e: e.statistics.average_precision,
        as_certain_as="roc_auc",
    ),
    Metric(
        "break_even",
        "Break-even",
        "Precision where it equals recall: among as many top scores as there are positives.",
        _POSITIVES,
        lambda e: e.statistics.break_even,
        as_certain_as="roc_auc",
    ),
    Metric(
        "precision",
        "Precision",
        "TP / (TP + FP): the share of flagged events that are positive.",
        _CELLS,
        lambda e: ratio(e.tp, e.tp + e.fp),
        interval=lambda e, _: e.intervals.precision,
        none_means="no event is predicted positive",
        cells=("tp", "fp"),
    ),
    Metric(
        "recall",
        "Recall",
        "TP / (TP + FN): the share of positives that are flagged.",
        (*_CELLS, Need.POSITIVES),
        lambda e: ratio(e.tp, e.tp + e.fn),
        interval=lambda e, _: e.intervals.recall,
        is_within_classes=True,
    ),
    Metric(
        "f1",
        "F1",
        "2TP / (2TP + FP + FN): the harmonic mean of precision and recall.",
        _CELLS,
        lambda e: f_beta(e.tp, e.fp, e.fn, 1),
        cells=("tp", "fp", "fn"),
    ),
    Metric(
        "f_beta",
        "F-beta",
        "F1 with recall counted beta times as much as precision.",
        _CELLS,
        lambda e: f_beta(e.tp, e.fp, e.fn, e.scoring.beta),
        cells=("tp", "fp", "fn"),
    ),
    Metric(
        "specificity",
        "Specificity",
        "TN / (TN + FP): the share of negatives that are passed.",
        (*_CELLS, Need.NEGATIVES),
        lambda e: ratio(e.tn, e.tn + e.fp),
        is_within_classes=True,
    ),
    Metric(
        "npv",
        "NPV",
        "TN / (TN + FN): the share of passed events that are negative.",
        (Need.LABELS, Need.THRESHOLD),
        lambda e: ratio(e.tn, e.tn + e.fn),
        none_means="no event is predicted negative",
        cells=("tn", "fn"),
    ),
    Metric(
        "fpr",
        "FPR",
        "FP / (FP + TN): the share of negatives that are flagged.",
        (*_CELLS, Need.NEGATIVES),
        lambda e: ratio(e.fp, e.fp + e.tn),
        is_within_classes=True,
    ),
    Metric(
        "accuracy",
        "Accuracy",
        "(TP + TN) / all: the share of events that are classed rightly.",
        _CELLS,
        lambda e: ratio(e.tp + e.tn, e.total),
    ),
    Metric(
        "majority_accuracy",
        "Majority accuracy",
        "The accuracy of always guessing the larger class.",
        (Need.LABELS,),
        lambda e: ratio(max(e.tp + e.fn, e.tn + e.fp), e.total),
    ),
    Metric(
        "balanced_accuracy",
        "Balanced accuracy",
        "The mean of recall and specificity.",
        (*_BOTH, *_CELLS),
        lambda e: (e.tp / (e.tp + e.fn) + e.tn / (e.tn + e.fp)) / 2,
        is_within_classes=True,
    ),
    Metric(
        "mcc",
        "MCC",
        "The Matthews correlation between prediction and label.",
        (*_BOTH, *_CELLS),
        _mcc,
        range=(-1, 1),
        none_means="every event has the same prediction",
    ),
    Metric(
        "prevalence",
        "Prevalence",
        "The share of labelled events that are positive.",
        (Need.LABELS,),
        lambda e: ratio(e.tp + e.fn, e.total),
    ),
    Metric(
        "brier",
        "Brier score",
        "The mean squared difference between probability and label.",
        _LOSS,
        lambda e: e.mean(SQUARED_ERROR),
    ),
    Metric(
        "log_loss",
        "Log loss",
        "The mean negative logarithm of the probability given to the true class.",
        _LOSS,
        lambda e: e.mean(LOG_LOSS),
        range=(0, inf),
    ),
    Metric(
        "normalized_entropy",
        "Normalised entropy",
        "Log loss over that of always giving the base rate; below 1 is better than that.",
        (*_BOTH, *_LOSS),
        _normalized_entropy,
        range=(0, inf),
    ),
    Metric(
        "calibration_ratio",
        "Calibration ratio",
        "The positives that the scores predict over those observed; below 1 understates risk.",
        (*_POSITIVES, *_LOSS),
        _calibration_ratio,
        interval=_calibration_interval,
        none_means="older events were summed up without it",
        range=(0, inf),
    ),
    Metric(
        "calibration_error",
        "Calibration error",
        "The mean gap between the predicted and the observed rate of an event's grade.",
        _GRADED,
        lambda e: _graded(e).error,
        setting="grades",
    ),
    Metric(
        "hosmer_lemeshow",
        "Hosmer-Lemeshow",
        "The chi-squared statistic of the grades' observed against their predicted rates.",
        _GRADED,
        lambda e: _graded(e).hosmer_lemeshow,
        range=(0, inf),
        setting="grades",
    ),
    Metric(
        "hosmer_lemeshow_p",
        "Hosmer-Lemeshow p",
        "The chance of so large a statistic if every grade's predicted rate is true.",
        _GRADED,
        lambda e: _graded(e).hosmer_lemeshow_p,
        setting="grades",
    ),
    Metric(
        "recall_at_fpr",
        "Recall at max FPR",
        "The best recall of any cut-off whose FPR is at most max_fpr.",
        (*_BOTH, Need.BLOCKED_OUTCOMES),
        lambda e: e.budget.recall,
        interval=lambda e, _: budget_interval(e.cutoffs, e.scoring.max_fpr or 0, e.labelled),
        bounds=lambda e: e.budget.bounds,
        setting="max_fpr",
        is_within_classes=True,
    ),
    Metric(
        "threshold_at_fpr",
        "Cut-off at max FPR",
        "The cut-off with the best recall within max_fpr, of those at the edges of rows.",
        (*_BOTH, Need.BLOCKED_OUTCOMES),
        lambda e: e.budget.threshold,
        range=(-inf, inf),
        none_means="no cut-off within max_fpr flags a positive",
        setting="max_fpr",
    ),
    Metric(
        "amount_recall",
        "Amount recall",
        "The share of the positives' money that is flagged.",
        (*_CELLS, Need.POSITIVES, Need.AMOUNTS),
        lambda e: ratio(e.money.flagged.weight, e.money.total) if e.money else None,
        interval=_amount_interval,
        none_means="no positive has an amount above 0",
        setting="amount",
        is_within_classes=True,
    ),
    Metric(
        "flag_rate",
        "Flag rate",
        "The share of all predictions, labelled or not, that are flagged.",
        (*_UNLABELLED_TOO, Need.THRESHOLD),
        lambda e: e.traffic.statistics.flag_rate,
        interval=lambda e, _: e.traffic.intervals.flag_rate,
    ),
    Metric(
        "mean_score",
        "Mean score",
        "The mean score of all predictions, labelled or not.",
        _UNLABELLED_TOO,
        lambda e: (
            e.traffic.statistics.mean_score if isfinite(e.traffic.statistics.mean_score) else None
        ),
        interval=lambda e, _: e.traffic.intervals.mean_score,
        range=(-inf, inf),
        none_means="the scores are too large to add up",
    ),
    Metric(
        "psi",
        "PSI",
        "The population stability index of the scores over the deciles of the reference.",
        (Need.REFERENCE, Need.PREDICTIONS),
        lambda e: sum(decile.psi for decile in e.drift),
        range=(0, inf),
    ),
    Metric(
        "estimated_roc_auc",
        "Estimated ROC AUC",
        f"ROC AUC {_BLIND}",
        _ESTIMATE,
        lambda e: e.expected.roc_auc if e.expected.p and e.expected.n else None,
        none_means="only one class is expected",
    ),
    Metric(
        "estimated_ks",
        "Estimated KS",
        f"KS {_BLIND}",
        _ESTIMATE,
        lambda e: e.expected.ks if e.expected.p and e.expected.n else None,
        none_means="only one class is expected",
    ),
    Metric(
        "estimated_precision",
        "Estimated precision",
        f"Precision {_BLIND}",
        (*_ESTIMATE, Need.THRESHOLD, Need.BLOCKED_OUTCOMES),
        lambda e: ratio(e.expected_flagged[0], sum(e.expected_flagged)),
        none_means="no event is predicted positive",
    ),
    Metric(
        "estimated_recall",
        "Estimated recall",
        f"Recall {_BLIND}",
        (*_ESTIMATE, Need.THRESHOLD, Need.BLOCKED_OUTCOMES),
        lambda e: ratio(e.expected_flagged[0], e.expected.p),
        none_means="no positives are expected",
    ),
)
METRICS = {metric.name: metric for metric in _TABLE}
# Those that every segment has gauges of.
SEGMENT_GAUGES = ("roc_auc", "ks", "precision", "recall", "psi", "flag_rate", "mean_score")
_OF_FEATURES = (
    Measure(
        "feature_psi",
        "Feature PSI",
        "The population stability index of a feature over its bins in the reference.",
        (Need.REFERENCE, *_UNLABELLED_TOO),
        range=(0, inf),
    ),
    Measure(
        "feature_missing",
        "Missing share",
        "The share of all predictions in which a feature is missing.",
        _UNLABELLED_TOO,
    ),
)
FEATURE_METRICS = {measure.name: measure for measure in _OF_FEATURES}
_OF_CLASSES = (
    Measure(
        "weighted_f1",
        "Weighted F1",
        "The mean F1 of the classes, each counted by its share of the labels.",
        _CELLS,
        setting="classes",
    ),
    Measure(
        "micro_f1",
        "Micro F1",
        "F1 from the TP, FP and FN of all the classes added up.",
        _CELLS,
        setting="classes",
    ),
)
CLASS_METRICS = {measure.name: measure for measure in _OF_CLASSES}
# A result has this among its metrics only if an alert watches it.
EVENTS = Measure(
    "events",
    "The number of predictions",
    "How many predictions the window holds, labelled or not.",
    (Need.ALL_PREDICTIONS,),
    range=(0, inf),
)
MEASURES: dict[str, Measure] = {**METRICS, **FEATURE_METRICS, **CLASS_METRICS, EVENTS.name: EVENTS}
GROUP_AUC = Measure(
    "group_auc",
    "Group AUC",
    "The mean ROC AUC within each group that has both classes, weighted by its events.",
    _BOTH,
    setting="group",
)
# All that a result can have.
SHOWN: dict[str, Measure] = {**METRICS, GROUP_AUC.name: GROUP_AUC, **CLASS_METRICS}

# Each band with its upper edge. Only `none` leaves its edge to the next.
KS_BANDS = {
    "none": 0.2,
    "marginal": 0.4,
    "fair": 0.5,
    "good": 0.6,
    "excellent": 0.75,
    "suspicious": 1.0,
}


def ks_band(ks: float) -> str:
    ks = round(ks, 12)
    if ks == KS_BANDS["none"]:
        return "marginal"
    return next(band for band, edge in KS_BANDS.items() if ks <= edge)


def psi_reading(psi: float) -> str:
    return "stable" if psi < 0.1 else "shifted" if psi > 0.25 else "drifting"


def psi_is_telling(result: Result) -> bool:
    """Whether it rests on 20 predictions for each bin, or is too high to be the luck of fewer."""
    drift = result.development.drift if result.development else []
    bins = len(drift) or 10  # a model with classes does not list them
    return result.events * max(result.metrics["psi"] or 0, 0.25) >= 5 * bins

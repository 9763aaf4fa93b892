"""The metrics of a model with classes, from those of each class against the rest.

A macro average is the plain mean over the classes, without those that no event has.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from statistics import fmean

from streameval.results import ClassResult, Range, Result
from streameval.sketch.class_summary import ClassSummary
from streameval.stats.metric_inputs import TOO_COARSE, MetricInputs, Need
from streameval.stats.metrics import SHOWN, f_beta, ratio

_RANKING = ("roc_auc", "gini", "ks", "average_precision")
_DECISIONS = ("precision", "recall", "f1", "f_beta")
_OF_MULTI_LABEL = ("balanced_accuracy", "mcc", "log_loss")  # otherwise they are no averages
GUESSING_ERROR = 12**-0.5  # the error of an AUC that rests on one event, which gives no estimate
PER_CLASS = "only each class has it"
_OTHER_THRESHOLDS = "the events were summed up at other thresholds"
_MEANINGS = {
    "accuracy": "The share of events for which exactly the right class or classes are predicted.",
    "majority_accuracy": "The accuracy of always guessing the largest class.",
    "balanced_accuracy": "The mean recall of the classes.",
}


class Undefined(Exception):
    """Its message says why."""


@dataclass(frozen=True)
class Averages:
    summary: ClassSummary
    inputs: Sequence[MetricInputs]
    classes: Sequence[ClassResult]
    multilabel: bool

    def value(self, name: str) -> float:
        """The metric of the whole model. Raises Undefined if there is none."""
        if not of_the_model(name, self.multilabel):
            raise Undefined(PER_CLASS)
        if name != "psi" and not self.inputs[0].total:
            raise Undefined(Need.LABELS.value)
        if not is_macro(name, self.multilabel):
            return _OF_THE_WHOLE[name](self)
        averaged = self._averaged(name)
        if any(result.undefined.get(name) == TOO_COARSE for result in averaged):
            raise Undefined(TOO_COARSE)
        return fmean(result.metrics[name] or 0 for result in averaged)

    def bounds(self, name: str) -> Range | None:
        return _mean_range(name, [result.bounds for result in self._averaged(name)])

    def interval(self, name: str) -> Range | None:
        """Since the classes share their events, the true interval is at most this wide."""
        return _mean_range(name, [result.intervals for result in self._averaged(name)])

    def _averaged(self, name: str) -> Sequence[ClassResult]:
        present = [result for result in self.classes if result.positives or name == "psi"]
        reasons = [result.undefined.get(name) for result in present]
        for need in (Need.REFERENCE, Need.PREDICTIONS, Need.THRESHOLD, Need.PROBABILITIES):
            if need in reasons:
                raise Undefined(need.value)
        kept = [
            result for result, why in zip(present, reasons, strict=True) if why != Need.NEGATIVES
        ]
        if not kept:
            raise Undefined("no class has both events of its own and others")
        return kept

    @cached_property
    def _decided(self) -> Sequence[MetricInputs]:
        if any(Need.THRESHOLD in inputs.unmet for inputs in self.inputs):
            raise Undefined(Need.THRESHOLD.value)
        return self.inputs

    def _accuracy(self) -> float:
        inputs = self._decided
        if not self.multilabel:
            return min(sum(of_class.tp for of_class in inputs) / inputs[0].total, 1.0)
        if (weights := self.summary.weights) is None:
            raise Undefined(_OTHER_THRESHOLDS)
        return float(weights[1] / weights.sum())

    def _majority_accuracy(self) -> float:
        return max((inputs.tp + inputs.fn) / inputs.total for inputs in self.inputs)

    def _mcc(self) -> float:
        """Gorodkin's, from the cells of each class so that no large sums cancel."""
        inputs = self.inputs
        predicted = sum((cells.tp + cells.fp) * (cells.tn + cells.fn) for cells in inputs)
        actual = sum((cells.tp + cells.fn) * (cells.tn + cells.fp) for cells in inputs)
        if not (predicted and actual):
            raise Undefined(f"every event has the same {'label' if predicted else 'prediction'}")
        mcc = sum(cells.tp * cells.tn - cells.fp * cells.fn for cells in inputs) / sqrt(
            predicted * actual
        )
        return max(-1.0, min(mcc, 1.0))

    def _log_loss(self) -> float:
        if not all(inputs.are_probabilities for inputs in self.inputs):
            raise Undefined(Need.PROBABILITIES.value)
        return max(self.summary.loss / self.inputs[0].total, 0.0)

    def _weighted_f1(self) -> float:
        parts = [
            (inputs.tp + inputs.fn, f_beta(inputs.tp, inputs.fp, inputs.fn, 1) or 0)
            for inputs in self._decided
        ]
        return _defined(ratio(sum(size * f1 for size, f1 in parts), sum(size for size, _ in parts)))

    def _micro_f1(self) -> float:
        cells = [(inputs.tp, inputs.fp, inputs.fn) for inputs in self._decided]
        tp, fp, fn = map(sum, zip(*cells, strict=True))
        return _defined(f_beta(tp, fp, fn, 1))


_OF_THE_WHOLE: dict[str, Callable[[Averages], float]] = {
    "accuracy": Averages._accuracy,
    "majority_accuracy": Averages._majority_accuracy,
    "balanced_accuracy": lambda averages: averages.value("recall"),
    "mcc": Averages._mcc,
    "log_loss": Averages._log_loss,
    "weighted_f1": Averages._weighted_f1,
    "micro_f1": Averages._micro_f1,
}


def of_the_model(name: str, multilabel: bool) -> bool:
    """Whether the model as a whole has it, and not only each class."""
    is_of_the_whole = name in _OF_THE_WHOLE and not (multilabel and name == "majority_accuracy")
    return is_of_the_whole or is_macro(name, multilabel)


def is_macro(name: str, multilabel: bool) -> bool:
    return name in (*_RANKING, *_DECISIONS, "psi") or (multilabel and name in _OF_MULTI_LABEL)


def title_of(name: str, result: Result) -> str:
    """Of a metric of the whole model, be it binary or not."""
    if result.classes and is_macro(name, result.matrix is None):
        return f"Macro {SHOWN[name].noun}"
    return SHOWN[name].title


def sample(name: str, result: Result) -> float:
    """How many events a value rests on. A mean over classes is as unsure as its small ones."""
    if name == "psi":
        return result.events
    if name != "balanced_accuracy" and not is_macro(name, result.matrix is None):
        return result.labelled
    sizes = [
        min(of_class.positives, of_class.negatives) or of_class.positives
        for of_class in result.classes
        if of_class.positives
    ]
    return round(len(sizes) ** 2 / sum(1 / size for size in sizes)) if sizes else 0


def extremes(name: str, result: Result, fewest: int) -> Range | None:
    """The least and the most that a mean would be, whatever its small classes are really like."""
    if name == "balanced_accuracy" and result.matrix:
        name = "recall"
    if name == "psi" or not is_macro(name, result.matrix is None):
        return None
    ends = [
        (value, value)
        if min(of_class.positives, of_class.negatives) >= fewest
        and (value := of_class.metrics[name]) is not None
        else SHOWN[name].range
        for of_class in result.classes
        if of_class.positives
    ]
    return fmean(low for low, _ in ends), fmean(high for _, high in ends)


def meaning_of(name: str, result: Result) -> str:
    if result.classes and is_macro(name, result.matrix is None):
        return f"The mean over the classes, each against the rest. {SHOWN[name].help}"
    return _MEANINGS.get(name, SHOWN[name].help) if result.classes else SHOWN[name].help


def _mean_range(name: str, by_class: Sequence[Mapping[str, Range]]) -> Range | None:
    """A class that has no range for the metric could lie anywhere."""
    if not any(name in ranges for ranges in by_class):
        return None
    anything = (-1 if name == "gini" else 0, 1)
    lows, highs = zip(*(ranges.get(name, anything) for ranges in by_class), strict=True)
    return fmean(lows), fmean(highs)


def _defined(value: float | None) -> float:
    if value is None:
        raise Undefined("no event has a class")
    return value


def mean_errors(inputs: Sequence[MetricInputs]) -> dict[str, float]:
    """The standard errors of the mean Gini and KS are at most the means of the classes' own."""
    ranked = [of_class for of_class in inputs if of_class.positives and of_class.negatives]
    if all(of_class.roc_auc_error is None for of_class in ranked):
        return {}
    return {
        "gini": fmean(2 * (of_class.roc_auc_error or GUESSING_ERROR) for of_class in ranked),
        "ks": fmean(of_class.ks_error for of_class in ranked),
    }

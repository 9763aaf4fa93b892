"""A row of the table of metrics."""

from collections.abc import Callable
from dataclasses import dataclass, field

from streameval.results import ClassResult, Range, Result
from streameval.stats.metric_inputs import MetricInputs, Need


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

"""A Summary read under a model's settings: what the metrics are computed from."""

from enum import StrEnum
from functools import cached_property

import numpy as np

from streameval.report import Confusion, DriftBin
from streameval.stats.amounts import Money
from streameval.stats.arrays import NEGATIVE, POSITIVE, Floats
from streameval.stats.baseline import Baseline, drift, expected_classes
from streameval.stats.grades import Graded
from streameval.stats.intervals import delong_error, least_error
from streameval.stats.ranking import Budget, Ranking
from streameval.stats.scoring import Scoring
from streameval.stats.summary import LOSSES, SQUARED_WEIGHTS, Summary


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
    PROBABILITIES = "the scores are not probabilities of the positive class"
    POINTS = "older events were summed up without these points"
    GRADES = "older events were summed up without these grades"
    AMOUNTS = "older events were summed up without their amounts, or at another threshold"
    PREDICTED_RATES = "a grade has no probability: assign it one, or set points"


class MetricInputs:
    def __init__(
        self,
        summary: Summary,
        scoring: Scoring,
        baseline: Baseline | None = None,
        *,
        unbinned: bool = False,
        only_labelled: bool = False,
    ) -> None:
        self.unbinned = unbinned
        self.summary = summary
        self.scoring = scoring
        self.developed = baseline  # for the metrics that need labels, which any window can give
        self.baseline = baseline = None if only_labelled else baseline
        self.rows = summary.histogram
        counts: list[int] = self.rows.counts.sum(axis=1).astype(int).tolist()
        self.negatives, self.positives, self.unlabelled = counts
        cells: list[float] = summary.cells.tolist()
        self.tn, self.fp, self.fn, self.tp = cells
        self.total = sum(cells)
        in_unit_range = self.rows.holds_probabilities
        self.are_probabilities = bool(
            scoring.points or (scoring.higher_is_positive and in_unit_range)
        )
        further = {name: summary.further.get(key) for name, key in scoring.grid(0).keys.items()}
        self._losses = further.get("points", summary.sums[LOSSES])
        self.graded = self._graded(further["grades"]) if "grades" in further else None
        self.money = None if (sums := further.get("amount")) is None else Money.of(sums)
        met = {
            Need.REFERENCE: baseline is not None,
            Need.ALL_PREDICTIONS: not only_labelled,
            Need.CALIBRATION: baseline is not None and baseline.knots,
            Need.PREDICTIONS: len(self.rows.low),
            Need.LABELS: self.positives or self.negatives,
            Need.POSITIVES: self.positives,
            Need.NEGATIVES: self.negatives,
            Need.THRESHOLD: scoring.threshold is not None or in_unit_range,
            Need.PROBABILITIES: self.are_probabilities,
            Need.POINTS: self._losses is not None,
            Need.GRADES: self.graded,
            Need.AMOUNTS: self.money,
            Need.PREDICTED_RATES: self.graded and self.graded.tested,
        }
        self.unmet = [need for need, is_met in met.items() if not is_met]

    @property
    def confusion(self) -> Confusion | None:
        if Need.THRESHOLD in self.unmet:
            return None
        tn, fp, fn, tp = map(whole_if_so, (self.tn, self.fp, self.fn, self.tp))
        return Confusion(self.summary.threshold, tp, fp, fn, tn, self.summary.exact)

    @property
    def losses(self) -> list[float]:
        """The squared error, the log loss and the predicted rate, as means."""
        assert self._losses is not None
        return [max(each / self.total, 0.0) for each in self._losses.tolist()]

    def probabilities(self, scores: Floats) -> Floats:
        return self.scoring.points.probabilities(scores) if self.scoring.points else scores

    @cached_property
    def ranking(self) -> Ranking:
        weights = self.rows.weights
        return Ranking(
            self.rows, weights[NEGATIVE], weights[POSITIVE], self.scoring.higher_is_positive
        )

    @cached_property
    def expected(self) -> Ranking:
        """The ranking that the reference's calibration predicts; labels play no part."""
        assert self.baseline
        classes = expected_classes(self.rows, self.baseline)
        return Ranking(self.rows, *classes, self.scoring.higher_is_positive)

    @cached_property
    def expected_flagged(self) -> tuple[float, float]:
        """The true and false positives to expect at the threshold."""
        rows = self.expected
        flagged = self.scoring.grid(0).flags(rows.low / 2 + rows.high / 2)
        return float(rows.positives[flagged].sum()), float(rows.negatives[flagged].sum())

    @cached_property
    def drift(self) -> list[DriftBin]:
        return drift(self.rows, self.baseline) if self.baseline and len(self.rows.low) else []

    @cached_property
    def sizes(self) -> tuple[float, float]:
        """The effective numbers of positives and of negatives."""
        squares = self.summary.sums[SQUARED_WEIGHTS].tolist()
        return (
            _effective_size(self.ranking.p, squares[POSITIVE], self.positives),
            _effective_size(self.ranking.n, squares[NEGATIVE], self.negatives),
        )

    @property
    def flagged_size(self) -> float:
        """The effective number of flagged events, each class at its own weight per event."""
        positives, negatives = self.sizes
        squares = sum(
            cell * total / size
            for cell, total, size in (
                (self.tp, self.ranking.p, positives),
                (self.fp, self.ranking.n, negatives),
            )
            if size
        )
        return max((self.tp + self.fp) ** 2 / squares, 1.0)

    @cached_property
    def all_weight(self) -> float:
        return float(self.rows.weights.sum())

    @property
    def all_size(self) -> float:
        """The effective number of predictions."""
        squares = sum(self.summary.sums[SQUARED_WEIGHTS].tolist())
        events = self.positives + self.negatives + self.unlabelled
        return _effective_size(self.all_weight, squares, events)

    @cached_property
    def roc_auc_error(self) -> float | None:
        return delong_error(self.ranking, *self.sizes)

    @property
    def cautious_roc_auc_error(self) -> float:
        return max(self.roc_auc_error or 0, least_error(min(self.sizes)))

    @cached_property
    def budget(self) -> Budget:
        return self.ranking.within(self.scoring.max_fpr or 0)

    def _graded(self, sums: Floats | None) -> Graded | None:
        grades, direction = self.scoring.grades, self.scoring.higher_is_positive
        if not len(self.rows.low):
            sums = np.zeros(4 * 3 * len(grades))
        return None if sums is None else Graded(grades, sums, direction, self.are_probabilities)


def whole_if_so(weight: float) -> float:
    """227 and not 227.0, since most sums of weights are counts."""
    return int(weight) if weight.is_integer() and weight < 2**53 else weight


def _effective_size(weight: float, squares: float, count: int) -> float:
    return min(max(weight**2 / squares, 1.0), count) if squares > 0 else count

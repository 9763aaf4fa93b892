"""A Summary read under a model's settings: what the metrics are computed from."""

from enum import StrEnum
from functools import cached_property, reduce

import numpy as np

from streameval.results import Confusion, DriftBin, Range
from streameval.sketch.amounts import Money
from streameval.sketch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Ints
from streameval.sketch.grades import Graded
from streameval.sketch.summary import CELL_COUNTS, FLAGGED, LOSSES, Summary
from streameval.sketch.tallies import Cell, Labelled, Line, Table, Tally
from streameval.stats.baseline import Baseline, drift, expected_classes
from streameval.stats.intervals import Z, ks_error, roc_auc_margins
from streameval.stats.ranking import Budget, Ranking
from streameval.stats.scoring import Scoring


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
        further = {name: summary.further.get(key) for name, key in scoring.spec(0).keys.items()}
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
        return [max(loss / self.total, 0.0) for loss in self._losses.tolist()]

    def probabilities(self, scores: Floats) -> Floats:
        return self.scoring.points.probabilities(scores) if self.scoring.points else scores

    @cached_property
    def ranking(self) -> Ranking:
        weights = self._weights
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
        flagged = self.scoring.spec(0).flags(rows.low / 2 + rows.high / 2)
        return float(rows.positives[flagged].sum()), float(rows.negatives[flagged].sum())

    @cached_property
    def drift(self) -> list[DriftBin]:
        return drift(self.rows, self.baseline) if self.baseline and len(self.rows.low) else []

    @cached_property
    def tallies(self) -> list[Tally]:
        """Of the negatives, the positives and the unlabelled."""
        events = self.negatives, self.positives, self.unlabelled
        if not self.rows.is_weighted:
            return [*map(Tally, events, events, events)]
        weights, squares = (sums.sum(axis=1).tolist() for sums in (self._weights, self._squares))
        return [*map(Tally, events, weights, squares)]

    @property
    def sizes(self) -> tuple[float, float]:
        """The effective numbers of positives and of negatives."""
        return self.tallies[POSITIVE].size, self.tallies[NEGATIVE].size

    @cached_property
    def predictions(self) -> Line:
        """Of every label, in the rows of the histogram."""
        counts, whole = self.rows.counts.sum(axis=0), reduce(Tally.plus, self.tallies)
        if not self.rows.is_weighted:
            return Line(counts, counts, counts, whole)
        return Line(counts, self._weights.sum(axis=0), self._squares.sum(axis=0), whole)

    @cached_property
    def labelled(self) -> Labelled:
        ranking = self.ranking
        return Labelled(
            self._line(POSITIVE, ranking.kept, ranking.positives),
            self._line(NEGATIVE, ranking.kept, ranking.negatives),
        )

    @cached_property
    def table(self) -> Table:
        """At the threshold."""
        _, fp, _, tp = self.summary.sums[CELL_COUNTS].clip(0).tolist()
        positives, negatives = self.labelled.positives, self.labelled.negatives
        return self.labelled.table(positives.flagged(tp, self.tp), negatives.flagged(fp, self.fp))

    @property
    def flagged_and_passed(self) -> tuple[Cell, Cell]:
        """Of all predictions, labelled or not."""
        weight = float(self.summary.sums[FLAGGED])
        if not self.rows.is_weighted:
            return Cell(weight, 1), Cell(self.predictions.whole.weight - weight, 1)
        rows = slice(None, None, -1 if self.scoring.higher_is_positive else 1)
        line = self._line(UNLABELLED, rows, self._weights[UNLABELLED, rows])
        flagged, passed = line.whole.split(line.first(max(weight - self.tp - self.fp, 0)))
        tp, fn, fp, tn = self.table
        return Cell.joined([tp, fp, flagged]), Cell.joined([fn, tn, passed])

    @cached_property
    def roc_auc_margins(self) -> Range | None:
        return roc_auc_margins(self.ranking, self.labelled)

    @property
    def roc_auc_error(self) -> float | None:
        """The standard error that the longer side of the interval stands for."""
        return None if self.roc_auc_margins is None else max(self.roc_auc_margins) / Z

    @cached_property
    def ks_error(self) -> float:
        return ks_error(self.ranking, self.labelled)

    @cached_property
    def budget(self) -> Budget:
        return self.ranking.within(self.scoring.max_fpr or 0)

    @cached_property
    def _weights(self) -> Floats:
        return self.rows.weights

    @cached_property
    def _squares(self) -> Floats:
        return self.rows.squares(self._weights)

    def _line(self, label: int, rows: Ints | slice, weights: Floats) -> Line:
        if not self.rows.is_weighted:
            return Line(weights, weights, weights, self.tallies[label])
        counts, squares = self.rows.counts[label][rows], self._squares[label][rows]
        return Line(counts, weights, squares, self.tallies[label])

    def _graded(self, sums: Floats | None) -> Graded | None:
        grades, direction = self.scoring.grades, self.scoring.higher_is_positive
        if not len(self.rows.low):
            sums = np.zeros(4 * 3 * len(grades))
        return None if sums is None else Graded(grades, sums, direction, self.are_probabilities)


def whole_if_so(weight: float) -> float:
    """227 and not 227.0, since most sums of weights are counts."""
    return int(weight) if weight.is_integer() and weight < 2**53 else weight

"""A Summary read under a model's settings: what the metrics are computed from."""

from enum import StrEnum
from functools import cache, cached_property

import numpy as np

from streameval.results import Confusion, DriftBin, Range
from streameval.sketch.amounts import Money
from streameval.sketch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Ints
from streameval.sketch.grades import Graded
from streameval.sketch.histogram import Histogram
from streameval.sketch.summary import Summary
from streameval.sketch.sums import CELL_COUNTS, FLAGGED, LOSSES, SCORES
from streameval.sketch.tallies import Cell, Labelled, Line, Table, Tally, Unweighted, Weighted
from streameval.stats.baseline import Baseline, drift, expected_classes
from streameval.stats.intervals import Z, ks_error, roc_auc_margins
from streameval.stats.ranking import Budget, Ranking
from streameval.stats.scoring import Scoring
from streameval.stats.statistics import Statistics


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


@cache
def _unmet(*are_met: bool) -> tuple[Need, ...]:
    return tuple(need for need, is_met in zip(Need, are_met, strict=True) if not is_met)


class MetricInputs:
    def __init__(
        self,
        summary: Summary,
        scoring: Scoring,
        baseline: Baseline | None = None,
        statistics: Statistics | None = None,
        *,
        unbinned: bool = False,
        only_labelled: bool = False,
    ) -> None:
        """The `statistics` are worked out here, unless they came with those of a whole table."""
        self.unbinned = unbinned
        self.summary = summary
        self.scoring = scoring
        self.developed = baseline  # for the metrics that need labels, which any window can give
        self.baseline = baseline = None if only_labelled else baseline
        self.rows = rows = summary.histogram
        self.statistics = s = statistics or Statistics.of(
            rows, scoring.higher_is_positive, summary.sums[SCORES]
        )
        self.negatives, self.positives = int(s.negatives), int(s.positives)
        self.unlabelled = int(s.unlabelled)
        self.tn, self.fp, self.fn, self.tp = cells = summary.cells
        self.total = sum(cells)
        self.tallies = (  # by label
            Tally(s.negatives, s.n, s.n_squares),
            Tally(s.positives, s.p, s.p_squares),
            Tally(s.unlabelled, s.u, s.u_squares),
        )
        self.labelled: Labelled = self._weighted() if rows.is_weighted else Unweighted(s.p, s.n)
        in_unit_range = not (s.lowest < 0 or s.highest > 1)
        self.are_probabilities = bool(
            scoring.points or (scoring.higher_is_positive and in_unit_range)
        )
        further = {name: summary.further.get(key) for name, key in scoring.further_keys.items()}
        self._points_losses = further.get("points")
        self.graded = self._graded(further["grades"]) if "grades" in further else None
        self.money = None if (sums := further.get("amount")) is None else Money.of(sums)
        self.unmet = _unmet(  # in the order of Need
            baseline is not None,
            not only_labelled,
            bool(baseline and baseline.knots),
            len(rows.rows) > 0,
            bool(self.positives or self.negatives),
            self.positives != 0,
            self.negatives != 0,
            scoring.threshold is not None or in_unit_range,
            self.are_probabilities,
            not scoring.points or self._points_losses is not None,
            self.graded is not None,
            self.money is not None,
            bool(self.graded and self.graded.tested),
        )

    @property
    def confusion(self) -> Confusion | None:
        if Need.THRESHOLD in self.unmet:
            return None
        tn, fp, fn, tp = map(whole_if_so, (self.tn, self.fp, self.fn, self.tp))
        return Confusion(self.summary.threshold, tp, fp, fn, tn, self.summary.exact)

    @cached_property
    def losses(self) -> list[float]:
        """The squared error, the log loss and the predicted rate, as means."""
        sums = self.summary.sums[LOSSES] if self._points_losses is None else self._points_losses
        return [max(loss / self.total, 0.0) for loss in sums.tolist()]

    def probabilities(self, scores: Floats) -> Floats:
        return self.scoring.points.probabilities(scores) if self.scoring.points else scores

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(self.rows, self.scoring.higher_is_positive)

    @property
    def ks_row(self) -> int | None:
        """The place in the ranking at which KS is reached, unless that is 0."""
        is_reached = self.ranking.threshold == self.statistics.ks_threshold
        return int(is_reached.argmax()) if is_reached.any() else None

    @cached_property
    def expected(self) -> Statistics:
        """Of the classes that the reference's calibration predicts; labels play no part."""
        return Statistics.of(self._expected_rows, self.scoring.higher_is_positive)

    @cached_property
    def expected_flagged(self) -> tuple[float, float]:
        """The true and false positives to expect at the threshold."""
        rows = self._expected_rows
        fp, tp, _ = rows.counts[:, self.scoring.spec(0).flags(rows.middle)].sum(axis=1).tolist()
        return tp, fp

    @cached_property
    def drift(self) -> list[DriftBin]:
        return drift(self.rows, self.baseline) if self.baseline and len(self.rows.low) else []

    @property
    def sizes(self) -> tuple[float, float]:
        """The effective numbers of positives and of negatives."""
        return self.tallies[POSITIVE].size, self.tallies[NEGATIVE].size

    @property
    def predictions(self) -> Tally:
        """Of every label."""
        return self.tallies[NEGATIVE].plus(self.tallies[POSITIVE]).plus(self.tallies[UNLABELLED])

    @cached_property
    def table(self) -> Table:
        """At the threshold."""
        if not isinstance(labelled := self.labelled, Weighted):
            return Table(Cell(self.tp, 1), Cell(self.fn, 1), Cell(self.fp, 1), Cell(self.tn, 1))
        _, fp, _, tp = self.summary.sums[CELL_COUNTS:][:4].clip(0).tolist()
        positives, negatives = labelled.positives, labelled.negatives
        return labelled.table(positives.flagged(tp, self.tp), negatives.flagged(fp, self.fp))

    @property
    def flagged_and_passed(self) -> tuple[Cell, Cell]:
        """Of all predictions, labelled or not."""
        weight, s = float(self.summary.sums[FLAGGED]), self.statistics
        if not isinstance(self.labelled, Weighted):
            return Cell(weight, 1), Cell(s.n + s.p + s.u - weight, 1)
        line = self._line(
            UNLABELLED, slice(None, None, -1 if self.scoring.higher_is_positive else 1)
        )
        flagged, passed = line.whole.split(line.first(max(weight - self.tp - self.fp, 0)))
        tp, fn, fp, tn = self.table
        return Cell.joined([tp, fp, flagged]), Cell.joined([fn, tn, passed])

    @cached_property
    def roc_auc_margins(self) -> Range | None:
        positives, negatives = self.tallies[POSITIVE], self.tallies[NEGATIVE]
        return roc_auc_margins(self.statistics, positives, negatives, self.labelled)

    @property
    def roc_auc_error(self) -> float | None:
        """The standard error that the longer side of the interval stands for."""
        return None if self.roc_auc_margins is None else max(self.roc_auc_margins) / Z

    @cached_property
    def ks_error(self) -> float:
        return ks_error(self.statistics, self.labelled)

    @cached_property
    def budget(self) -> Budget:
        return self.ranking.within(self.scoring.max_fpr or 0)

    @cached_property
    def _expected_rows(self) -> Histogram:
        assert self.baseline
        rows, classes = self.rows, expected_classes(self.rows, self.baseline)
        columns = rows.low, rows.high, *classes, np.zeros(len(rows.low))
        return Histogram(np.stack(columns, axis=1), rows.shift)

    @cached_property
    def _masses(self) -> tuple[Floats, Floats, Floats]:
        weights = self.rows.weights
        return self.rows.counts, weights, self.rows.squares(weights)

    def _weighted(self) -> Weighted:
        rows = self.ranking.kept
        return Weighted(self._line(POSITIVE, rows), self._line(NEGATIVE, rows))

    def _line(self, label: int, rows: Ints | slice) -> Line:
        counts, weights, squares = (mass[label][rows] for mass in self._masses)
        return Line(counts, weights, squares, self.tallies[label])

    def _graded(self, sums: Floats | None) -> Graded | None:
        grades, direction = self.scoring.grades, self.scoring.higher_is_positive
        if not len(self.rows.low):
            sums = np.zeros(4 * 3 * len(grades))
        return None if sums is None else Graded(grades, sums, direction, self.are_probabilities)


def whole_if_so(weight: float) -> float:
    """227 and not 227.0, since most sums of weights are counts."""
    return int(weight) if weight.is_integer() and weight < 2**53 else weight

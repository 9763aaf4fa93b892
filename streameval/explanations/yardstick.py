"""The metric that is being explained, on any events, and the interval of its change."""

from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import numpy as np

from streameval.explanations.period import FEWEST, Pair, Period
from streameval.results import Range, Result
from streameval.sketch.arrays import UNLABELLED
from streameval.sketch.histogram import UNBINNED
from streameval.sketch.summary import WHOLE, Postings, SummaryTable
from streameval.sketch.treatments import CHANCE, untreated
from streameval.stats.baseline import Baseline, deciles
from streameval.stats.exact_auc import unpaired_error
from streameval.stats.intervals import Z
from streameval.stats.measuring import measure_only
from streameval.stats.metric_inputs import MetricInputs
from streameval.stats.metrics import METRICS, Metric
from streameval.stats.scoring import Scoring

RANKING = ("ks", "roc_auc", "gini")
_HALVES, _BINS = 32, 2048  # for the error of a metric that has no interval
_PSI_BY_CHANCE = 9  # over the number of events, with ten bins


class Measured(NamedTuple):
    """`size` grows in proportion to the events that the value rests on."""

    value: float
    error: float
    size: float
    bias: float = 0.0


@dataclass(frozen=True, eq=False)
class Yardstick:
    """A metric under a model's settings. Drift is measured from the `baseline`."""

    name: str
    scoring: Scoring = field(default_factory=Scoring)
    baseline: Baseline | None = None

    @property
    def metric(self) -> Metric:
        return METRICS[self.name]

    def with_a_baseline(self, earlier: Period) -> "Yardstick":
        """Where PSI has no reference, it is measured from the deciles of the earlier scores."""
        if self.name != "psi" or self.baseline:
            return self
        edges, shares = deciles(self._inputs(earlier, UNBINNED).rows)
        baseline = Baseline(
            positives=0,
            negatives=0,
            unlabelled=len(earlier),
            metrics={},
            edges=edges,
            shares=shares,
            knots=[],
            rates=[],
        )
        return Yardstick(self.name, self.scoring, baseline)

    def has_enough(self, period: Period) -> bool:
        return period.can_be_judged if self.metric.needs_labels else len(period) >= FEWEST

    def value(self, period: Period, bins: int = UNBINNED) -> float | None:
        if self.name == "accuracy" and "predicted" in period.columns:  # it is of all the classes
            known = period.where(period.labels != UNLABELLED)
            is_right = known.columns["predicted"] == known.columns["true"]
            return float(np.average(is_right, weights=known.weights)) if len(known) else None
        result = period.once(self._exact)[1] if bins == UNBINNED else self._result(period, bins)[1]
        return result.metrics[self.name]

    def why_undefined(self, period: Period) -> str | None:
        return period.once(self._exact)[1].undefined.get(self.name)

    def change(self, pair: Pair) -> float | None:
        old, new = map(self.value, pair)
        return None if old is None or new is None else new - old

    def measured(self, period: Period) -> Measured | None:
        return period.once(self._measured)

    def interval(self, pair: Pair) -> Range | None:
        """The 95% interval of the change, if there are events enough."""
        if not all(map(self.has_enough, pair)):
            return None
        old, new = map(self.measured, pair)
        if not (old and new):
            return None
        centre = (new.value - new.bias) - (old.value - old.bias)
        half = Z * unpaired_error((old.size, old.error), (new.size, new.error))
        least, most = self.metric.range
        return max(centre - half, least - most), min(centre + half, most - least)

    def direction(self, pair: Pair) -> int:
        """1 for a rise beyond noise, -1 for such a fall, and otherwise 0."""
        low, high = self.interval(pair) or (-inf, inf)
        if low > 0:
            return 1
        return -1 if high < 0 else 0

    def _measured(self, period: Period) -> Measured | None:
        if (value := self.value(period)) is None:
            return None
        inputs, result = period.once(self._exact)
        if self.name in RANKING:
            size = 1 / (1 / inputs.sizes[0] + 1 / inputs.sizes[1])
            if self.name == "ks":
                # A maximum is too high by a multiple of n^(-2/3). The factor is from simulation.
                error = inputs.ks_error
                return Measured(value, error, size, 1.8 * error / size ** (1 / 6))
            error = inputs.roc_auc_error or 1
            return Measured(value, 2 * error if self.name == "gini" else error, size)
        size = self.metric.sample(result) or 1
        if ends := result.intervals.get(self.name):
            return Measured(value, max(value - ends[0], ends[1] - value) / Z, size)
        floor = _PSI_BY_CHANCE / period.size if self.name == "psi" else 0.5 / size
        return Measured(value, self._spread_of_halves(period.judged) + floor, size)

    def _spread_of_halves(self, period: Period) -> float:
        """Random halves of the events differ from the whole as much as that does from the truth."""
        chance = np.random.default_rng(0)
        halves = (period.where(chance.random(len(period)) < 0.5) for _ in range(_HALVES))
        values = [value for half in halves if (value := self.value(half, _BINS)) is not None]
        return float(np.std(values, ddof=1)) if len(values) > 1 else inf

    def _exact(self, period: Period) -> tuple[MetricInputs, Result]:
        return self._result(period, UNBINNED)

    def _result(self, period: Period, bins: int) -> tuple[MetricInputs, Result]:
        inputs = self._inputs(period.judged if self.metric.needs_labels else period, bins)
        return inputs, measure_only(inputs, {self.name: self.metric})

    def _inputs(self, period: Period, bins: int) -> MetricInputs:
        scores = period.scores if self.scoring.higher_is_positive else -period.scores
        weights = None if (period.weights == 1).all() else period.weights
        columns, treatments = period.columns, None
        if "chances" in columns:
            treatments = untreated(len(period))
            treatments[:, CHANCE] = columns["chances"]
        events = Postings(scores, period.labels, weights, None, columns.get("amounts"), treatments)
        table = SummaryTable(self.scoring.spec(bins))
        table.fold(events, flagged=columns.get("flagged"))
        return MetricInputs(table[WHOLE], self.scoring, self.baseline)


AUC = Yardstick("roc_auc")

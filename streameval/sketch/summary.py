"""Everything kept about a set of events: a histogram, exact confusion counts and running sums."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import log

import numpy as np

from streameval.sketch.amounts import amount_sums
from streameval.sketch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Labels, Mask
from streameval.sketch.grades import grade_sums
from streameval.sketch.histogram import EXACT, Histogram, settled
from streameval.sketch.spec import SketchSpec

EPSILON = float(np.finfo(np.float64).eps)  # log loss clips here, as scikit-learn does
_FACTORS = 16

# The layout of `Summary.sums`. The four cells are in the order tn, fp, fn, tp.
CELL_COUNTS, CELL_WEIGHTS, SQUARED_WEIGHTS = slice(0, 4), slice(4, 8), slice(8, 11)
LOSSES = [11, 12, 15]  # squared error, log loss, and the positives that the scores predict
FLAGGED, SCORES = 13, 14  # of all predictions, labelled or not
SUMS = 16
EARLIER_SUMS = 13, 15


@dataclass(frozen=True, slots=True, eq=False)
class Summary:
    """`further` has the sums that only some settings ask for, by the `keys` of a SketchSpec. It
    lacks those that any of its events were summed up without."""

    histogram: Histogram
    sums: Floats
    threshold: float
    exact: bool = True  # whether the cells are the true ones for this threshold
    further: Mapping[str, Floats] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        spec: SketchSpec,
        scores: Floats,
        labels: Labels,
        weights: Floats | None = None,
        signs: Floats | None = None,
        shift: int = EXACT,
        amounts: Floats | None = None,
        flagged: Mask | None = None,
    ) -> "Summary":
        """Summarise events. A label moves as the old event with sign -1 and the new with +1.

        Those that are `flagged` are by default the ones that reach the threshold.
        """
        histogram = Histogram.of(scores, labels, weights, signs, spec.bins, shift)
        mass = signs if weights is None else weights if signs is None else weights * signs
        sums = np.zeros(SUMS)
        flagged = spec.flags(scores) if flagged is None else flagged
        if mass is None:
            sums[SQUARED_WEIGHTS] = totals = histogram.mass.sum(axis=1)
            fp, tp = (
                np.count_nonzero(flagged & (labels == label)) for label in (NEGATIVE, POSITIVE)
            )
            sums[CELL_COUNTS] = totals[NEGATIVE] - fp, fp, totals[POSITIVE] - tp, tp
            sums[CELL_WEIGHTS] = sums[CELL_COUNTS]
            sums[FLAGGED] = np.count_nonzero(flagged)
        else:
            cells = labels * 2 + flagged
            sums[CELL_COUNTS] = np.bincount(cells, signs, 4)[:4]
            sums[CELL_WEIGHTS] = np.bincount(cells, mass, 4)[:4]
            squares = mass if weights is None else mass * weights
            sums[SQUARED_WEIGHTS] = np.bincount(labels, squares, 3)
            sums[FLAGGED] = mass[flagged].sum()
        sums[SCORES] = _total(scores, mass)
        # One score outside [0, 1] makes both losses undefined for every set that holds it.
        if histogram.holds_probabilities:
            sums[LOSSES] = _losses(scores, labels, mass)
        further = _further(spec, scores, labels, weights, signs, amounts) if spec.keys else {}
        return cls(histogram, sums, spec.threshold, further=further)

    @classmethod
    def merged(cls, spec: SketchSpec, parts: Sequence["Summary"]) -> "Summary":
        parts = [part._completed(spec)._at_threshold(spec) for part in parts]
        if len(parts) == 1 and parts[0].histogram.is_merged(spec.bins):
            return parts[0]
        histogram = Histogram.merged([part.histogram for part in parts], spec.bins)
        sums = sum((part.sums for part in parts), np.zeros(SUMS))
        held = [part.further for part in parts if len(part.histogram.low)] or [{}]
        further = {
            key: np.sum([by_key[key] for by_key in held], axis=0)
            for key in held[0]
            if all(key in by_key for by_key in held)
        }
        return cls(histogram, sums, spec.threshold, all(part.exact for part in parts), further)

    @property
    def events(self) -> int:
        return int(self.histogram.counts.sum())

    @property
    def size(self) -> int:
        """About how many bytes it takes."""
        return self.histogram.mass.nbytes + 2 * self.histogram.low.nbytes

    def compact(self) -> "Summary":
        return replace(self, histogram=self.histogram.compact())

    @property
    def cells(self) -> Floats:
        """The weights of tn, fp, fn and tp."""
        counts, weights = self.sums[CELL_COUNTS], self.sums[CELL_WEIGHTS]
        if not self.exact:
            # A label that leaves a straddling row may be taken from the wrong cell of its class.
            # A cell that this empties or overdraws hands its balance to the other.
            other = [1, 0, 3, 2]
            total = weights + weights[other]
            weights = np.where(counts[other] > 0, np.minimum(weights, total), total)
            counts = np.minimum(counts, counts + counts[other])
        return settled(counts, weights)

    def _completed(self, spec: SketchSpec) -> "Summary":
        """An older summary lacks the last sums, which are then read from its cells and rows."""
        if len(self.sums) == SUMS:
            return self
        rows, (_, fp, _, tp) = self.histogram, self.cells
        unlabelled = rows.weights[UNLABELLED, spec.flags(rows.middle)].sum()
        labelled = rows.weights[:UNLABELLED].sum(axis=0)
        least, most = (edge.clip(0, 1) @ labelled for edge in (rows.low, rows.high))
        due = (least + most) / 2 if most <= 1.01 * least else np.nan
        last = [fp + tp + unlabelled, _total(rows.middle, rows.weights.sum(axis=0)), due]
        return replace(self, sums=np.append(self.sums, last[len(self.sums) - SUMS :]))

    def _at_threshold(self, spec: SketchSpec) -> "Summary":
        """The same events with their cells read from the histogram, if the threshold differs."""
        if spec.threshold == self.threshold:
            return self
        rows = self.histogram
        flagged = spec.flags(rows.middle)
        sums = self.sums.copy()
        for part, mass in ((CELL_COUNTS, rows.counts), (CELL_WEIGHTS, rows.weights)):
            sums[part] = np.concatenate([np.bincount(flagged, line, 2) for line in mass[:2]])
        sums[FLAGGED] = rows.weights[:, flagged].sum()
        straddles = spec.flags(rows.low) != spec.flags(rows.high)
        exact = not rows.counts[:, straddles].any()
        return replace(self, sums=sums, threshold=spec.threshold, exact=exact)


def _total(scores: Floats, mass: Floats | None) -> float:
    """NaN if it is so large that merging might overflow."""
    with np.errstate(over="ignore", invalid="ignore"):
        total = float((scores if mass is None else scores * mass).sum())
    return total if abs(total) < 1e290 else np.nan


def _losses(chances: Floats, labels: Labels, mass: Floats | None) -> tuple[float, float, float]:
    """The LOSSES of the labelled events."""
    labelled = labels != UNLABELLED
    if not labelled.all():
        chances, labels = chances[labelled], labels[labelled]
        mass = None if mass is None else mass[labelled]
    errors = labels.astype(np.float64)
    given = errors - 1
    given += chances  # in magnitude, the probability given to what happened
    np.abs(given, out=given).clip(EPSILON, 1 - EPSILON, out=given)
    errors -= chances
    errors *= errors
    if mass is not None:
        return _total(errors, mass), -_total(np.log(given), mass), _total(chances, mass)
    # A product of so few cannot underflow, and takes one logarithm for all of them.
    rest = len(given) % _FACTORS
    logs = np.log(given[rest:].reshape(_FACTORS, -1).prod(axis=0)).sum() + log(given[:rest].prod())
    return float(errors.sum()), -float(logs), float(chances.sum())


def _further(
    spec: SketchSpec,
    scores: Floats,
    labels: Labels,
    weights: Floats | None,
    signs: Floats | None,
    amounts: Floats | None,
) -> dict[str, Floats]:
    further, keys = {}, spec.keys
    weights, signs = (
        np.ones(len(scores)) if column is None else column for column in (weights, signs)
    )
    chances = spec.points.probabilities(scores) if spec.points else scores.clip(0, 1)
    if spec.points:
        further[keys["points"]] = np.array(_losses(chances, labels, weights * signs))
    if spec.edges:
        grades, size = spec.grades(scores), len(spec.edges) + 1
        further[keys["grades"]] = grade_sums(grades, size, labels, chances, weights, signs)
    if spec.amount and amounts is not None:
        columns = amounts, spec.flags(scores), weights, signs
        further[keys["amount"]] = amount_sums(*(column[labels == POSITIVE] for column in columns))
    return further

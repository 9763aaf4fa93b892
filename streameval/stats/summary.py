"""Everything kept about a set of events: a histogram, exact confusion counts and running sums."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streameval.stats.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Labels, Mask
from streameval.stats.histogram import EXACT, Histogram, settled

_EPSILON = float(np.finfo(np.float64).eps)  # log loss clips here, as scikit-learn does

# The layout of `Summary.sums`. The four cells are in the order tn, fp, fn, tp.
CELL_COUNTS, CELL_WEIGHTS, SQUARED_WEIGHTS = slice(0, 4), slice(4, 8), slice(8, 11)
SQUARED_ERROR, LOG_LOSS = 11, 12
FLAGGED, SCORES = 13, 14  # of all predictions, labelled or not
SUMS = 15


class Grid(NamedTuple):
    """The settings that decide what a Summary records."""

    bins: int
    threshold: float
    higher_is_positive: bool

    def flags(self, scores: Floats) -> Mask:
        """Which scores are predicted positive."""
        return scores >= self.threshold if self.higher_is_positive else scores <= self.threshold


@dataclass(frozen=True, slots=True, eq=False)
class Summary:
    histogram: Histogram
    sums: Floats
    threshold: float
    exact: bool = True  # whether the cells are the true ones for this threshold

    @classmethod
    def of(
        cls,
        grid: Grid,
        scores: Floats,
        labels: Labels,
        weights: Floats | None = None,
        signs: Floats | None = None,
        shift: int = EXACT,
    ) -> "Summary":
        """Summarise events. A label moves as the old event with sign -1 and the new with +1."""
        histogram = Histogram.of(scores, labels, weights, signs, grid.bins, shift)
        amounts = signs if weights is None else weights if signs is None else weights * signs
        sums = np.zeros(SUMS)
        flagged = grid.flags(scores)
        if amounts is None:
            sums[SQUARED_WEIGHTS] = totals = histogram.mass.sum(axis=1)
            fp, tp = (np.count_nonzero(flagged & (labels == each)) for each in (NEGATIVE, POSITIVE))
            sums[CELL_COUNTS] = totals[NEGATIVE] - fp, fp, totals[POSITIVE] - tp, tp
            sums[CELL_WEIGHTS] = sums[CELL_COUNTS]
            sums[FLAGGED] = np.count_nonzero(flagged)
        else:
            cells = labels * 2 + flagged
            sums[CELL_COUNTS] = np.bincount(cells, signs, 4)[:4]
            sums[CELL_WEIGHTS] = np.bincount(cells, amounts, 4)[:4]
            squares = amounts if weights is None else amounts * weights
            sums[SQUARED_WEIGHTS] = np.bincount(labels, squares, 3)
            sums[FLAGGED] = amounts[flagged].sum()
        sums[SCORES] = _total(scores, amounts)
        # One score outside [0, 1] makes both losses undefined for every set that holds it.
        if histogram.holds_probabilities:
            sums[SQUARED_ERROR], sums[LOG_LOSS] = _losses(scores, labels, amounts)
        return cls(histogram, sums, grid.threshold)

    @classmethod
    def merged(cls, grid: Grid, parts: Sequence["Summary"]) -> "Summary":
        parts = [part._completed(grid)._at_threshold(grid) for part in parts]
        histogram = Histogram.merged([part.histogram for part in parts], grid.bins)
        sums = sum((part.sums for part in parts), np.zeros(SUMS))
        return cls(histogram, sums, grid.threshold, all(part.exact for part in parts))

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

    def _completed(self, grid: Grid) -> "Summary":
        """Format 1 lacks the last two sums. What its cells cannot tell is read from its rows."""
        if len(self.sums) == SUMS:
            return self
        rows, (_, fp, _, tp) = self.histogram, self.cells
        unlabelled = rows.weights[UNLABELLED, grid.flags(rows.middle)].sum()
        more = fp + tp + unlabelled, _total(rows.middle, rows.weights.sum(axis=0))
        return replace(self, sums=np.append(self.sums, more))

    def _at_threshold(self, grid: Grid) -> "Summary":
        """The same events with their cells read from the histogram, if the threshold differs."""
        if grid.threshold == self.threshold:
            return self
        rows = self.histogram
        flagged = grid.flags(rows.middle)
        sums = self.sums.copy()
        for part, mass in ((CELL_COUNTS, rows.counts), (CELL_WEIGHTS, rows.weights)):
            sums[part] = np.concatenate([np.bincount(flagged, line, 2) for line in mass[:2]])
        sums[FLAGGED] = rows.weights[:, flagged].sum()
        straddles = grid.flags(rows.low) != grid.flags(rows.high)
        exact = not rows.counts[:2, straddles].any()
        return replace(self, sums=sums, threshold=grid.threshold, exact=exact)


def _total(scores: Floats, amounts: Floats | None) -> float:
    """NaN if it is so large that merging might overflow."""
    with np.errstate(over="ignore", invalid="ignore"):
        total = float((scores if amounts is None else scores * amounts).sum())
    return total if abs(total) < 1e290 else np.nan


def _losses(scores: Floats, labels: Labels, amounts: Floats | None) -> tuple[float, float]:
    """The summed squared error and log loss of the labelled events."""
    labelled = labels != UNLABELLED
    if not labelled.all():
        scores, labels = scores[labelled], labels[labelled]
        amounts = None if amounts is None else amounts[labelled]
    errors = scores - labels
    errors *= errors
    logs = scores + (labels - 1)  # in magnitude, the probability given to what happened
    np.abs(logs, out=logs).clip(_EPSILON, 1 - _EPSILON, out=logs)
    np.log(logs, out=logs)
    if amounts is not None:
        errors *= amounts
        logs *= amounts
    return float(errors.sum()), -float(logs.sum())

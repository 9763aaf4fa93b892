"""Weighted events, summed up to what a sampling interval needs of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isclose, sqrt
from typing import NamedTuple

import numpy as np

from streameval.sketch.arrays import Floats

_CLEARLY = 3  # standard errors
_PAIRS = 200  # enough for a median


class Cell(NamedTuple):
    """A weight that is as uncertain as if it were made of events that each weigh `unit`.

    The sample may also have missed an event as heavy as `unseen`. That can only have made the
    weight too low, so it counts only towards the upper bound.
    """

    weight: float
    unit: float
    unseen: float = 0.0

    @classmethod
    def joined(cls, cells: Sequence["Cell"]) -> "Cell":
        """The cell that holds the events of all these."""
        unseen = max(cell.unseen for cell in cells)
        weight = sum(cell.weight for cell in cells)
        squares = sum(cell.weight * cell.unit for cell in cells)
        return cls(weight, squares / weight if weight else unseen, unseen)


class ConfusionCells(NamedTuple):
    """The confusion matrix at some cut-off."""

    tp: Cell
    fn: Cell
    fp: Cell
    tn: Cell


class Tally(NamedTuple):
    """A number of events, the sum of their weights, and the sum of the squares of those."""

    events: float
    weight: float
    squares: float

    @property
    def size(self) -> float:
        """The effective number of events: so many of equal weight would be as sure."""
        if self.squares <= 0:
            return self.events
        return min(max(self.weight / self.squares * self.weight, 1.0), self.events)

    @property
    def unit(self) -> float:
        """What each of those would weigh."""
        return self.weight / self.size if self.weight > 0 and self.events > 0 else 0.0

    @property
    def heavy(self) -> float:
        """The weight of the events that carry the variance: the sum of cubes over that of squares,
        taking uneven weights to follow a gamma distribution."""
        return 2 * self.unit - self.weight / self.events if self.unit else 0.0

    def plus(self, other: "Tally") -> "Tally":
        return Tally(
            self.events + other.events, self.weight + other.weight, self.squares + other.squares
        )

    def without(self, part: "Tally") -> "Tally":
        return Tally(
            max(self.events - part.events, 0.0),
            max(self.weight - part.weight, 0.0),
            max(self.squares - part.squares, 0.0),
        )

    def cell(self, whole: "Tally | None" = None, beside: float = 0.0) -> Cell:
        """These events as a Cell. The one that they may lack is as heavy as their heavy ones, as
        the weight seen `beside` them, or as their `whole` class unless they are clearly lighter."""
        unseen = max(self.heavy, beside)
        if whole and whole.unit > unseen and not self._is_clearly_lighter(whole):
            unseen = whole.unit
        if not self.unit:
            return Cell(self.weight, unseen, unseen)
        # Where weights are uneven the unit is itself a guess, and more so the fewer they are.
        doubt = 2 * (1 - self.size / self.events) / sqrt(self.size)
        return Cell(self.weight, self.unit * (1 + doubt), unseen)

    def split(self, part: "Tally") -> tuple[Cell, Cell]:
        """Some of these events, and the rest."""
        return part.cell(self), self.without(part).cell(self)

    def at_worst(self, weight: float) -> Cell:
        """A part of which only the weight is known. All the unevenness may lie in it."""
        if not weight or isclose(self.size, self.events):
            return Cell(weight, self.unit)
        mean = self.weight / self.events
        uneven = self.weight * (self.unit - mean)
        # By Cauchy and Schwarz, its squares S are at most mean * weight + sqrt(S * uneven).
        squares = (sqrt(uneven) + sqrt(uneven + 4 * mean * weight)) ** 2 / 4
        return Cell(weight, max(min(min(squares, self.squares) / weight, weight), self.unit))

    def _is_clearly_lighter(self, other: "Tally") -> bool:
        mean = other.weight / other.events
        error = sqrt(max(self.events * mean * (other.unit - mean), 0.0))
        return self.unit > 0 and self.events * mean - self.weight > _CLEARLY * error


@dataclass(eq=False)
class LabelRows:
    """Weighted events row by row, and their `whole` tally."""

    counts: Floats
    weights: Floats
    squares: Floats
    whole: Tally

    def first(self, weight: float) -> Tally:
        """The events of the first rows that make up this weight."""
        if not weight:
            return Tally(0, 0, 0)
        row = min(int(self._reached.searchsorted(weight)), len(self.weights) - 1)
        if not (held := float(self.weights[row])):  # rounding has led past the last event
            return self.whole
        part = min(max(1 - (float(self._reached[row]) - weight) / held, 0.0), 1.0)
        events = float(self.counts[:row].sum() + part * self.counts[row])
        return Tally(events, weight, float(self.squares[:row].sum() + part * self.squares[row]))

    def top(self, share: float) -> Tally:
        return self.first(share * self.whole.weight)

    def flagged(self, events: float, weight: float) -> Tally:
        """So many events of this weight. Where the highest of several scores decides, the first
        rows hold only most of them, so their squares are kept within what the counts allow."""
        rest = self.whole.without(Tally(events, weight, 0))
        most = self.whole.squares - rest.weight**2 / max(rest.events, 1)
        least = weight**2 / max(events, 1)
        return Tally(events, weight, max(min(self.first(weight).squares, most), least))

    def heaviest(self, flagged: Tally) -> tuple[float, float]:
        """The unit of the heaviest row among the `flagged` events, and among the rest."""
        row = int(self._reached.searchsorted(flagged.weight))  # it may straddle the cut-off
        units, rest = self._units, self.whole.without(flagged)
        above = float(units[:row].max(initial=flagged.unit))
        return above, float(units[row + 1 :].max(initial=rest.unit))

    @cached_property
    def _units(self) -> Floats:
        return self.squares / np.maximum(self.weights, 1e-100)

    @cached_property
    def _reached(self) -> Floats:
        return self.weights.cumsum()


@dataclass(eq=False)
class Weighted:
    """The positives and the negatives in the same rows, from the strictest cut-off."""

    positives: LabelRows
    negatives: LabelRows

    @cached_property
    def ratio(self) -> float:
        """What a negative weighs beside a positive of about the same score."""
        p, n = self.positives, self.negatives
        if not (p.whole.events and n.whole.events):
            return 1.0
        rows, others = (p.counts > 0).nonzero()[0], (n.counts > 0).nonzero()[0]
        rows = rows[:: len(rows) // _PAIRS + 1]
        nearest = others.take(others.searchsorted(rows), mode="clip")
        ratios = n.weights[nearest] / n.counts[nearest] * p.counts[rows] / p.weights[rows]
        order = ratios.argsort()
        events = p.counts[rows][order].cumsum()
        median = float(ratios[order[events.searchsorted(events[-1] / 2)]])
        return min(max(median, 1e-12), 1e12)  # so that no square overflows

    @cached_property
    def strays(self) -> tuple[float, float]:
        """What a positive would weigh that strayed among the last negatives, and a negative among
        the first positives. There may be none in the sample."""
        p, n = self.positives, self.negatives
        last, first = n.whole.without(n.top(0.9)), p.top(0.1)
        positive = _stray(p.whole, n.whole, last, 1 / self.ratio)
        return positive, _stray(n.whole, p.whole, first, self.ratio)

    def table(self, tp: Tally, fp: Tally) -> ConfusionCells:
        """The confusion matrix with these events flagged. A cell may lack an event as heavy as
        the other class's heaviest on its side of the cut-off, however light its events look."""
        positives, negatives = self.positives.whole, self.negatives.whole
        fn, tn = positives.without(tp), negatives.without(fp)
        heavy_tp, heavy_fn = self.positives.heaviest(tp)
        heavy_fp, heavy_tn = self.negatives.heaviest(fp)
        return ConfusionCells(
            tp.cell(positives, heavy_fp / self.ratio),
            fn.cell(positives, heavy_tn / self.ratio),
            fp.cell(negatives, heavy_tp * self.ratio),
            tn.cell(negatives, heavy_fn * self.ratio),
        )

    def cut(self, tpr: float, fpr: float) -> ConfusionCells:
        return self.table(self.positives.top(tpr), self.negatives.top(fpr))


class Unweighted(NamedTuple):
    """So many positives and negatives, each of which weighs 1."""

    positives: float
    negatives: float

    @property
    def strays(self) -> tuple[float, float]:
        return 1, 1

    def cut(self, tpr: float, fpr: float) -> ConfusionCells:
        tp, fp = tpr * self.positives, fpr * self.negatives
        return ConfusionCells(
            Cell(tp, 1), Cell(self.positives - tp, 1), Cell(fp, 1), Cell(self.negatives - fp, 1)
        )


Labelled = Weighted | Unweighted


def _stray(strayed: Tally, others: Tally, far_tenth: Tally, factor: float) -> float:
    """What an event of the `strayed` class would weigh among the `others`, whose weights `factor`
    converts. Their far tenth may be heavier, but chance puts only a tenth of a class there."""
    at_far_end = min(far_tenth.heavy * factor, strayed.weight / 10)
    return max(strayed.unit, others.unit * factor, at_far_end)

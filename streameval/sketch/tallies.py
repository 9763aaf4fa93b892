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
    """A weight that is as uncertain as if it were made of events that each weigh `unit`."""

    weight: float
    unit: float

    @classmethod
    def joined(cls, cells: Sequence["Cell"]) -> "Cell":
        """One more event of the heaviest kind is counted in, since its cell may be empty."""
        heaviest = max(cell.unit for cell in cells)
        weight = sum(cell.weight for cell in cells)
        squares = sum(cell.weight * cell.unit for cell in cells)
        return cls(weight, (squares + heaviest * heaviest) / (weight + heaviest))


class Table(NamedTuple):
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

    def scaled(self, factor: float) -> "Tally":
        return Tally(self.events, self.weight * factor, self.squares * factor**2)

    def cell(self, *kin: "Tally") -> Cell:
        """These events may lack a heavy one by mere luck, so they are taken to be as heavy as
        their kin unless they are clearly lighter. And where their own weights are uneven, their
        unit is itself a guess, which is raised the more the fewer they are."""
        unit = self.unit
        if unit:
            unit *= 1 + 2 * (1 - self.size / self.events) / sqrt(self.size)
        for other in kin:
            if other.unit > unit and not self._is_clearly_lighter(other):
                unit = other.unit
        return Cell(self.weight, unit)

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
class Line:
    """Events row by row, and their `whole` tally. If none has a weight, the arrays are one."""

    counts: Floats
    weights: Floats
    squares: Floats
    whole: Tally

    @property
    def is_weighted(self) -> bool:
        return self.weights is not self.counts

    @cached_property
    def heavy(self) -> Floats:
        """As that of a Tally, for each row."""
        units = self.squares / np.maximum(self.weights, 1e-100)
        heavy: Floats = 2 * units - self.weights / np.maximum(self.counts, 1)
        return heavy

    def first(self, weight: float) -> Tally:
        """The events of the first rows that make up this weight."""
        if not (self.is_weighted and weight):
            return Tally(weight, weight, weight)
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
        if not self.is_weighted:
            return self.first(weight)
        rest = self.whole.without(Tally(events, weight, 0))
        most = self.whole.squares - rest.weight**2 / max(rest.events, 1)
        least = weight**2 / max(events, 1)
        return Tally(events, weight, max(min(self.first(weight).squares, most), least))

    @cached_property
    def _reached(self) -> Floats:
        return self.weights.cumsum()


@dataclass(eq=False)
class Labelled:
    """The positives and the negatives in the same rows, from the strictest cut-off."""

    positives: Line
    negatives: Line

    @cached_property
    def ratio(self) -> float:
        """What a negative weighs beside a positive of about the same score."""
        p, n = self.positives, self.negatives
        if not (p.is_weighted and p.whole.events and n.whole.events):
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
        if not p.is_weighted:
            return 1, 1
        last = n.whole.without(n.top(0.9))
        return (
            max(p.whole.unit, last.heavy / self.ratio),
            max(n.whole.unit, p.top(0.1).heavy * self.ratio),
        )

    def table(self, tp: Tally, fp: Tally) -> Table:
        """A cell's kin are its class, and the other class on its side of the cut-off. Where only a
        few of the flagged events are ever labelled, no false positive may be among them."""
        positives, negatives = self.positives.whole, self.negatives.whole
        fn, tn = positives.without(tp), negatives.without(fp)
        if not self.positives.is_weighted:
            return Table(*(Cell(part.weight, 1) for part in (tp, fn, fp, tn)))
        return Table(
            tp.cell(positives, fp.scaled(1 / self.ratio)),
            fn.cell(positives, tn.scaled(1 / self.ratio)),
            fp.cell(negatives, tp.scaled(self.ratio)),
            tn.cell(negatives, fn.scaled(self.ratio)),
        )

    def cut(self, tpr: float, fpr: float) -> Table:
        return self.table(self.positives.top(tpr), self.negatives.top(fpr))


def likely_squares(counts: Floats, weights: Floats, total: float) -> Floats:
    """The squared weights in each row, where only their total was kept.

    Equal weights within each row would explain a part of the total. The excess may lie with all
    events alike, or with those of the heavier rows, and each row gets the larger of its shares.
    """
    if not (held := counts > 0).any():
        return np.zeros(len(counts))
    means = weights / np.maximum(counts, 1)
    squares = means * weights
    excess = max(total - float(squares.sum()), 0.0)
    others = np.maximum(counts - 1, 0)
    shares = np.zeros(len(counts))
    for claims in (others, others * (means - means[held].min())):
        if claims.any():
            shares = np.maximum(shares, claims / claims.sum())
    return squares + excess * shares

"""How much of the positives' money is flagged."""

from dataclasses import dataclass

import numpy as np

from streameval.sketch.arrays import Floats, Mask
from streameval.sketch.histogram import settled
from streameval.sketch.tallies import Cell, ConfusionCells, Tally

NOT_KEPT = -1.0  # in place of the amount of an event from before the setting; NaN is a missing one
MAX_AMOUNT = 1e15
_PASSED, _FLAGGED, _MISSING, _UNKEPT, _ZERO = range(5)


def amount_sums(amounts: Floats, flagged: Mask, weights: Floats, signs: Floats) -> Floats:
    """Of positives. For each kind of them: their number, their money, and its sum of squares."""
    kinds = np.select([amounts > 0, amounts == 0, amounts < 0], [flagged, _ZERO, _UNKEPT], _MISSING)
    money = np.where(amounts > 0, amounts * weights, 0)
    return np.concatenate([np.bincount(kinds, signs * money**power, 5) for power in range(3)])


def missing_sums(positives: float) -> Floats:
    return np.bincount([_MISSING], [positives], 3 * 5).astype(np.float64)


@dataclass(frozen=True)
class Money:
    """The tallies are of the positives that have an amount, each weighted by it."""

    flagged: Tally
    passed: Tally
    missing: int  # positives that came with no amount

    @classmethod
    def of(cls, sums: Floats) -> "Money | None":
        """None if the amounts of some positives were not kept."""
        counts, money, squares = sums.reshape(3, -1)
        if counts[_UNKEPT]:
            return None
        kinds = np.transpose([counts, settled(counts, money), settled(counts, squares)]).tolist()
        return cls(Tally(*kinds[_FLAGGED]), Tally(*kinds[_PASSED]), int(counts[_MISSING]))

    @property
    def total(self) -> float:
        return self.flagged.weight + self.passed.weight

    def cells(self, table: ConfusionCells, positives: Tally) -> tuple[Cell, Cell]:
        """The flagged and the passed money. Either may lack, by luck, a positive that is as heavy
        as its cell of the `table` allows, with an amount like those of all."""
        amount = self.flagged.plus(self.passed).unit / positives.unit
        flagged, passed = (
            Cell(money.weight, max(money.cell().unit, events.unit * amount))
            for money, events in ((self.flagged, table.tp), (self.passed, table.fn))
        )
        return flagged, passed

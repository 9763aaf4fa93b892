"""A candidate for a cause, before it is put into words."""

from dataclasses import dataclass
from math import log
from typing import Literal, NamedTuple

import numpy as np

from streameval.explanations.fields import Field
from streameval.explanations.period import Pair, Period
from streameval.sketch.arrays import Mask
from streameval.sketch.groups import common_shares

LEAST_SHARE = 0.35


class Part(NamedTuple):
    """Some bins of a field."""

    field: Field
    bins: Mask

    @property
    def value(self) -> str:
        return self.field.value(self.bins)

    def holds(self, period: Period) -> Mask:
        return self.bins[period.codes[self.field.name]]


@dataclass(frozen=True, eq=False)
class Finding:
    """`z` is the part of the fall that it accounts for, in standard errors of that part.

    `undone_by` says how the periods look without it: with its `parts` left out, with the same
    shares of its field, or with that field's effect taken out of the scores. Nothing undoes a
    field that has swamped the score.
    """

    kind: Literal["input", "slice", "mix"]
    field: Field
    z: float
    share: float
    undone_by: Literal["leaving_out", "same_shares", "effect", "nothing"]
    parts: tuple[Part, ...] = ()
    tried: int = 1  # how many candidates it is the best of

    @property
    def strength(self) -> float:
        """About twice the logarithm of the odds in its favour."""
        return max(self.z, 0) ** 2 * min(self.share, 1) - 2 * log(self.tried)

    @property
    def stands(self) -> bool:
        """Whether it is large enough to matter, and too strong to be the best of many by chance."""
        if self.kind == "input" and self.field.fault and self.tried == 1:
            return self.share >= LEAST_SHARE / 1.5 and self.z > 2.4  # its values are evidence too
        return self.share >= LEAST_SHARE and self.strength > 5

    def holds(self, period: Period) -> Mask:
        inside: Mask = np.logical_and.reduce([part.holds(period) for part in self.parts])
        return inside

    def inside(self, pair: Pair) -> Pair:
        return Pair(*(period.where(self.holds(period)) for period in pair))

    def outside(self, pair: Pair) -> Pair:
        return Pair(*(period.where(~self.holds(period)) for period in pair))


def with_same_shares(pair: Pair, field: Field) -> Pair:
    factors = common_shares(*(period.shares(field.name, field.size) for period in pair))
    return Pair(
        *(
            period.weighted(period_factors[period.codes[field.name]])
            for period, period_factors in zip(pair, factors, strict=True)
        )
    )

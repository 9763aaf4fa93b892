"""Scorecard points as probabilities."""

from math import log

import numpy as np
from msgspec import Struct

from streameval.sketch.arrays import Floats


class Points(Struct, frozen=True):
    """At `score` there are `odds` negatives to each positive, and twice as many `double_every`
    points higher."""

    score: float
    odds: float
    double_every: float

    def probabilities(self, scores: Floats) -> Floats:
        with np.errstate(over="ignore"):
            doublings = (scores - self.score) / self.double_every
            odds: Floats = np.exp(log(self.odds) + log(2) * doublings)
        return 1 / (1 + odds)

    @property
    def higher_is_positive(self) -> bool:
        return self.double_every < 0

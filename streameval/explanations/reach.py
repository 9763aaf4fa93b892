"""Whether a broken field has reached the score, or only resembles an input that would have."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streameval.explanations.effects import Effects, normal_scale
from streameval.explanations.fields import Field
from streameval.explanations.period import Pair
from streameval.sketch.arrays import Floats


class Reach(NamedTuple):
    """How the part of the scores that the intact fields leave unexplained has changed: in its mean,
    in its spread, and in its slope on what they predict of the broken field. A field that the model
    does not use changes none of these. While an input worked, its lookalikes stood in for it.

    `seen` has the three changes in standard errors, and `due` those that the loss of the field's
    effect would bring.
    """

    seen: Floats
    due: Floats

    @property
    def size(self) -> float:
        """By chance, a chi-squared statistic with three degrees of freedom."""
        return float(self.seen @ self.seen)

    @property
    def log_odds(self) -> float:
        """Of that loss against no change. The mean is left out: it depends on the broken value."""
        return float((self.seen - self.due / 2)[1:] @ self.due[1:])


def reach(pair: Pair, field: Field, intact: Sequence[Field], earlier: Effects) -> Reach:
    """`earlier` is the fit of the earlier scores on all the fields."""
    pooled, before = pair.pooled(), pair.before.some
    codes, count = before.codes[field.name], len(before)
    likeness = Effects(earlier.marginal[field.name][codes], before, intact, 2).predicted(pooled)
    scores = normal_scale(pooled)(pooled.scores)
    fit = Effects(scores, pooled, intact)
    residuals = scores - np.average(scores, weights=pooled.weights) - fit.predicted(pooled)

    def moments(rest: Floats, rows: slice) -> tuple[Floats, Floats]:
        weights = pooled.weights[rows] / pooled.weights[rows].sum()
        centred, along = rest - weights @ rest, likeness[rows] - weights @ likeness[rows]
        terms = np.array([rest, np.abs(centred), centred * along])
        means = terms @ weights
        return means, (terms - means[:, None]) ** 2 @ weights**2

    old, new = slice(count), slice(count, None)
    (was, old_variance), (now, new_variance) = (moments(residuals[it], it) for it in (old, new))
    effect = earlier.partial[field.name][codes]
    lost, _ = moments(residuals[old] - effect, old)
    errors = np.sqrt(old_variance + new_variance).clip(1e-9)
    return Reach((now - was) / errors, (lost - was) / errors)

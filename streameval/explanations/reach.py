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
    effect would bring. `turn` is the change of the slope that no recalibration could bring.
    """

    seen: Floats
    due: Floats
    turn: float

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
    codes, old, new = before.codes[field.name], slice(len(before)), slice(len(before), None)
    likeness = Effects(earlier.marginal[field.name][codes], before, intact, 2).predicted(pooled)
    scores = normal_scale(pooled)(pooled.scores)
    expected = Effects(scores, pooled, intact).predicted(pooled)

    def moments(rows: slice, lost: Floats | float = 0) -> tuple[Floats, Floats]:
        """The mean of each term, and its variance."""
        weights = pooled.weights[rows] / pooled.weights[rows].sum()
        residuals = scores[rows] - lost - expected[rows]
        both = np.column_stack([residuals, likeness[rows]])
        rest, along = (both - weights @ both).T
        powers, roots = np.vander(expected[rows], 4), np.sqrt(weights)[:, None]
        sideways = both - powers @ np.linalg.lstsq(powers * roots, both * roots, rcond=None)[0]
        terms = np.array([residuals, np.abs(rest), rest * along, sideways.prod(axis=1)])
        means = terms @ weights
        return means, (terms - means[:, None]) ** 2 @ weights**2

    (was, old_variance), (now, new_variance) = moments(old), moments(new)
    due, _ = moments(old, earlier.partial[field.name][codes])
    errors = np.sqrt(old_variance + new_variance).clip(1e-9)
    seen = (now - was) / errors
    return Reach(seen[:3], ((due - was) / errors)[:3], float(seen[3]))

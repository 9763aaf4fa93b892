"""Finds an input that has been shuffled, as by a wrong join. No field's shares show that."""

from collections.abc import Sequence
from dataclasses import replace
from math import sqrt
from typing import NamedTuple

import numpy as np

from streameval.explanations.effects import Effects
from streameval.explanations.fields import Field
from streameval.explanations.period import Pair, Period, in_parallel
from streameval.sketch.arrays import Floats


class _Tie(NamedTuple):
    """In standard errors: its `loss` if that is marked, and how much more is `kept` than lost."""

    loss: float
    kept: float


def lost_ties(pair: Pair, fields: Sequence[Field], effects: Sequence[Effects]) -> Field | None:
    """An input whose values look as before, but belong to other events. It no longer goes with the
    other fields or the label, while the score still follows it."""
    pooled, earlier = pair.pooled(), len(pair.before.some)
    label = Field("", ("negative", "positive", "none"))
    pooled = replace(pooled, codes={**pooled.codes, label.name: pooled.labels.view(np.uint8)})
    old, new = effects
    interacting = new.interacting(pair.after, fields)
    inputs = [
        field for field in fields if new.importance(field.name) > 0.005 or field.name in interacting
    ]
    inputs.sort(key=lambda field: -new.importance(field.name))
    by_bin = {field.name: old.partial[field.name] for field in inputs[:10]}
    by_bin[label.name] = np.array([0, 1, pair.before.prevalence])
    candidates = [field for field in (*fields, label) if field.name in by_bin]

    def tie(field: Field, apart: Field | None = None) -> _Tie:
        others = [other for other in (*fields, label) if other is not field and other is not apart]
        return _tie(by_bin[field.name][pooled.codes[field.name]], pooled, earlier, others)

    losses = {
        field: found.loss
        for field, found in zip(candidates, in_parallel(tie, candidates), strict=True)
    }
    best, *rivals = sorted(candidates, key=lambda field: -losses[field])
    if losses[best] < 4:
        return None
    # When two have come apart, the one to blame has also lost its ties to the rest.
    for rival in [field for field in rivals[:3] if losses[field] > losses[best] / 2]:
        if tie(rival, best).loss > max(tie(best, rival).loss, 2):
            best = rival
    if best is label:
        return None
    of_input, of_label = tie(best, label), tie(label, best)
    if of_input.loss > 3:
        return best if of_label.kept > -3 else None
    # It may have been tied to nothing but the label, which must then have kept its other ties.
    by_chance = sqrt(sum(field.size for field in fields)) / 2  # a fit of so many bins finds a tie
    return best if of_input.kept < by_chance + 4 and of_label.kept > 4 else None


def _tie(values: Floats, pooled: Period, earlier: int, others: Sequence[Field]) -> _Tie:
    """How the values go with what the other fields predict of them, before and after."""
    expected, slopes, variance = Effects(values, pooled, others, 2).predicted(pooled), [], 1e-12
    for rows in (slice(earlier), slice(earlier, None)):
        weights = pooled.weights[rows] / pooled.weights[rows].sum()
        x, y = (column[rows] - weights @ column[rows] for column in (expected, values))
        spread = max(float(weights @ x**2), 1e-12)
        slopes.append(float(weights @ (x * y)) / spread)
        variance += float(((weights * x * (y - slopes[-1] * x)) ** 2).sum()) / spread**2
    was, now = (slope / sqrt(variance) for slope in slopes)
    return _Tie(was - now if now < 0.85 * was else 0, 2 * now - was)

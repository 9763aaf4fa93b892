"""Finds an input that has been shuffled, as by a wrong join. No field's shares show that."""

from collections.abc import Sequence
from dataclasses import replace
from math import sqrt

import numpy as np

from streameval.explanations.effects import Effects
from streameval.explanations.fields import Field
from streameval.explanations.period import Pair, Period, in_parallel
from streameval.sketch.arrays import Floats


def lost_ties(pair: Pair, fields: Sequence[Field], effects: Sequence[Effects]) -> Field | None:
    """An input whose values look as before, but belong to other events. It no longer goes with the
    other fields or the label, while the score still follows it."""
    pooled, earlier = pair.pooled(), len(pair.before.some)
    label = Field("", ("negative", "positive", "none"))
    pooled = replace(pooled, codes={**pooled.codes, label.name: pooled.labels.view(np.uint8)})
    inputs = sorted(fields, key=lambda field: -effects[1].importance(field.name))[:8]
    by_bin = {
        field.name: effects[0].partial[field.name]
        for field in inputs
        if effects[1].importance(field.name) > 0.005
    }
    by_bin[label.name] = np.array([0, 1, pair.before.prevalence])
    candidates = [field for field in (*fields, label) if field.name in by_bin]

    def loss(field: Field, apart: Field | None = None) -> float:
        others = [other for other in (*fields, label) if other is not field and other is not apart]
        return _lost_tie(by_bin[field.name][pooled.codes[field.name]], pooled, earlier, others)

    losses = dict(zip(candidates, in_parallel(loss, candidates), strict=True))
    best, *rivals = sorted(candidates, key=lambda field: -losses[field])
    if (strength := losses[best]) < 4:
        return None
    # When two have come apart, the one to blame has also lost its ties to the rest.
    for rival in (field for field in rivals[:3] if losses[field] > strength / 2):
        ours, theirs = loss(best, rival), loss(rival, best)
        is_unsettled = rival is label and ours < 2 and strength**2 - losses[label] ** 2 < 4
        if theirs > max(ours, 2) or is_unsettled:
            best = rival
    return None if best is label else best


def _lost_tie(values: Floats, pooled: Period, earlier: int, others: Sequence[Field]) -> float:
    """In standard errors, how much less the values go with what the other fields predict of them.
    A slight loss counts as none."""
    expected, slopes, variance = Effects(values, pooled, others, 2).predicted(pooled), [], 1e-12
    for rows in (slice(earlier), slice(earlier, None)):
        weights = pooled.weights[rows] / pooled.weights[rows].sum()
        x, y = (column[rows] - weights @ column[rows] for column in (expected, values))
        spread = max(float(weights @ x**2), 1e-12)
        slopes.append(float(weights @ (x * y)) / spread)
        variance += float(((weights * x * (y - slopes[-1] * x)) ** 2).sum()) / spread**2
    return (slopes[0] - slopes[1]) / sqrt(variance) if slopes[1] < 0.85 * slopes[0] else 0

"""Working out what the summaries of earlier releases did not store.

This is done as one is read, since a serialised evaluator has no migration.
"""

import numpy as np

from streameval.sketch.arrays import UNLABELLED, Floats
from streameval.sketch.spec import SketchSpec
from streameval.sketch.summary import Summary
from streameval.sketch.sums import LARGEST_TOTAL, SUMS

EARLIER_SUMS = 13, 15  # how many there were


def completed(summary: Summary, spec: SketchSpec) -> Summary:
    """An older summary lacks the last sums, which are then read from its cells and rows."""
    rows, (_, fp, _, tp) = summary.histogram, summary.cells
    unlabelled = rows.weights[UNLABELLED, spec.flags(rows.middle)].sum()
    with np.errstate(over="ignore", invalid="ignore"):
        scores = rows.middle @ rows.weights.sum(axis=0)
    labelled = rows.weights[:UNLABELLED].sum(axis=0)
    least, most = (edge.clip(0, 1) @ labelled for edge in (rows.low, rows.high))
    due = (least + most) / 2 if most <= 1.01 * least else np.nan
    last = [fp + tp + unlabelled, scores if abs(scores) < LARGEST_TOTAL else np.nan, due]
    return summary._replace(sums=np.append(summary.sums, last[len(summary.sums) - SUMS :]))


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

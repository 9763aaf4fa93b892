"""The AUC within each group, such as each user, and its mean."""

import numpy as np
from msgspec.structs import replace

from streameval.results import Hint, Result
from streameval.sketch.arrays import UNLABELLED, Floats, Ints, Labels
from streameval.sketch.groups import totals

NO_GROUP = -1


def with_group_auc(
    result: Result, scores: Floats, labels: Labels, weights: Floats, groups: Ints
) -> Result:
    """Of the result's own events, with higher scores positive."""
    aucs, sizes = _within_groups(scores, labels, weights, groups)
    lacking = np.count_nonzero((labels != UNLABELLED) & (groups == NO_GROUP))
    unnamed = ""
    if lacking:
        unnamed = f"; {lacking:,} events have no group, or one over limits.text_bytes"
    if not sizes.any():
        undefined = result.undefined | {"group_auc": "no group has both classes" + unnamed}
        return replace(result, metrics=result.metrics | {"group_auc": None}, undefined=undefined)
    share = sizes.sum() / weights[labels != UNLABELLED].sum()
    message = (
        f"Group AUC rests on the {np.count_nonzero(sizes):,} of {len(sizes):,} groups that have "
        f"both classes, which hold {100 * share:.3g}% of the labelled events{unnamed}."
    )
    return replace(
        result,
        metrics=result.metrics | {"group_auc": min(float(np.average(aucs, weights=sizes)), 1.0)},
        hints=[*result.hints, Hint("groups_left_out", message)] if share < 0.995 else result.hints,
    )


def _within_groups(
    scores: Floats, labels: Labels, weights: Floats, groups: Ints
) -> tuple[Floats, Floats]:
    """The AUC of each group, and its weight if it has both classes."""
    rows = np.flatnonzero((labels != UNLABELLED) & (groups != NO_GROUP))
    if not len(rows):
        return np.zeros(0), np.zeros(0)
    rows = rows[np.lexsort([scores[rows], groups[rows]])]
    scores, labels, weights, groups = scores[rows], labels[rows], weights[rows], groups[rows]
    begins_group = np.append(True, groups[1:] != groups[:-1])
    begins_tie = begins_group | np.append(True, scores[1:] != scores[:-1])
    group, tie = begins_group.cumsum() - 1, begins_tie.cumsum() - 1

    # As shares of their group's class, so that a heavy group's sums cannot drown a light one's.
    classes = totals(2 * group + labels, weights, 2 * int(group[-1]) + 2).reshape(-1, 2)
    shares = weights / classes[group, labels]
    negatives, positives = totals(2 * tie + labels, shares, 2 * int(tie[-1]) + 2).reshape(-1, 2).T
    below, owner = negatives.cumsum() - negatives, group[begins_tie]
    below -= below[tie[begins_group]][owner]
    aucs = totals(owner, positives * (below + negatives / 2), len(classes))
    return aucs, classes.sum(axis=1) * classes.all(axis=1)

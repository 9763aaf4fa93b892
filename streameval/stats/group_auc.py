"""The AUC within each group, such as each user, and its mean."""

import numpy as np
from msgspec.structs import replace

from streameval.results import Hint, Result
from streameval.sketch.arrays import UNLABELLED, Floats, Ints, Labels
from streameval.stats.placements import Ranked, within_groups

NO_GROUP = -1


def with_group_auc(
    result: Result, scores: Floats, labels: Labels, weights: Floats, groups: Ints
) -> Result:
    """Of the result's own events, with higher scores positive."""
    rows = np.flatnonzero((labels != UNLABELLED) & (groups != NO_GROUP))
    aucs, sizes = within_groups(Ranked(scores, labels, weights).take(rows), groups[rows])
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

"""Sums for the scores that are only codes, such as a bureau's 9999 for no record."""

from collections.abc import Sequence

import numpy as np

from streameval.sketch import treatments
from streameval.sketch.arrays import Floats, Labels
from streameval.sketch.groups import totals

# The lines of the sums, each with a column for every code. The first two are for each label, and
# then for the blocked. The other weights are those that were sent.
COUNTS, WEIGHTS, SENT, DECIDED, FLAGGED = slice(0, 4), slice(4, 8), 8, 9, 10
LINES = 11
_BLOCKED = 3


def special_sums(
    codes: Sequence[float],
    scores: Floats,
    labels: Labels,
    weights: Floats,
    signs: Floats,
    treated: Floats,
) -> Floats:
    """Of events whose scores are all among the ascending `codes`."""
    places, size = np.searchsorted(codes, scores), len(codes)
    decisions, sent = treated[:, treatments.DECISION], weights * signs
    cells = np.where(decisions == treatments.BLOCKED, _BLOCKED, labels.astype(int)) * size + places
    by_label = signs, treatments.outcome_weights(treated, sent)
    chosen = True, decisions != treatments.UNDECIDED, decisions >= treatments.FLAGGED
    return np.concatenate(
        [
            *(totals(cells, column, 4 * size) for column in by_label),
            *(totals(places, np.where(is_chosen, sent, 0), size) for is_chosen in chosen),
        ]
    )

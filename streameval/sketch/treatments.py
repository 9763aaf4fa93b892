"""How the business treated each prediction: what it decided, and under which version's settings.

Treatments are a matrix with a row for each prediction. A row of zeros says nothing, so that its
prediction is read by the model's own threshold and points.
"""

import numpy as np

from streameval.sketch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Labels, Mask

# The columns. Only a holdout has a rate, and only a version with points of its own has a chance.
DECISION, HOLDOUT_RATE, CHANCE = range(3)
COLUMNS = 3
UNDECIDED, PASSED, FLAGGED, BLOCKED, HOLDOUT = range(5)
# A summary of traffic has no outcomes. It sorts its predictions by these in place of labels.
IN_TRAFFIC = {BLOCKED: NEGATIVE, HOLDOUT: POSITIVE}
_TRAFFIC_LABELS = np.array([IN_TRAFFIC.get(code, UNLABELLED) for code in range(5)], np.int8)


def untreated(size: int) -> Floats:
    return np.zeros((size, COLUMNS))


def flagged(treatments: Floats, by_threshold: Mask) -> Mask:
    """Which predictions count as positive ones."""
    decisions = treatments[:, DECISION]
    return np.where(decisions == UNDECIDED, by_threshold, decisions >= FLAGGED)


def any_withheld(treatments: Floats) -> bool:
    """Whether any prediction was blocked, or would have been but for the holdout."""
    return bool((treatments[:, DECISION] >= BLOCKED).any())


def traffic_labels(treatments: Floats) -> Labels:
    return _TRAFFIC_LABELS[treatments[:, DECISION].astype(np.int64)]


def outcome_weights(treatments: Floats, weights: Floats) -> Floats:
    """In a metric that uses labels, a holdout stands for the blocked predictions too."""
    return weights / np.where(treatments[:, DECISION] == HOLDOUT, treatments[:, HOLDOUT_RATE], 1)

"""The sums that are kept beside a histogram, so that they stay exact however it is binned."""

from math import log, nan

import numpy as np

from streameval.sketch.arrays import UNLABELLED, Floats, Ints, Labels, Mask
from streameval.sketch.compiled import Written, compiled

EPSILON = float(np.finfo(np.float64).eps)  # log loss clips here, as scikit-learn does

# The columns. The cells are in the order tn, fp, fn, tp, and the squared weights are by label.
CELL_COUNTS, CELL_WEIGHTS, SQUARED_WEIGHTS = 0, 4, 8
# FLAGGED and SCORES are of all predictions, labelled or not.
SQUARED_ERROR, LOG_LOSS, FLAGGED, SCORES, PREDICTED_POSITIVES = range(11, 16)
SUMS = 16
LOSSES = [SQUARED_ERROR, LOG_LOSS, PREDICTED_POSITIVES]
_BLOCK = 512  # events that are summed apart, which keeps the rounding error small
_LEAST_PRODUCT = 1e-280  # that one more likelihood cannot make underflow
LARGEST_TOTAL = 1e290  # past which a merge might overflow


@compiled
def add_up(
    sums: Written[Floats],
    slots: Ints,
    bounds: Ints,
    scores: Floats,
    labels: Labels,
    flagged: Mask,
    weights: Floats,
    signs: Floats,
) -> None:
    """Add the events from `bounds[i]` to `bounds[i + 1]` to the row `slots[i]` of the sums."""
    for run, slot in enumerate(slots):
        for start in range(bounds[run], bounds[run + 1], _BLOCK):
            stop = min(start + _BLOCK, bounds[run + 1])
            _add_block(sums[slot], start, stop, scores, labels, flagged, weights, signs)
        if not abs(sums[slot, SCORES]) < LARGEST_TOTAL:
            sums[slot, SCORES] = nan


@compiled
def _add_block(
    sums: Written[Floats],
    start: int,
    stop: int,
    scores: Floats,
    labels: Labels,
    flagged: Mask,
    weights: Floats,
    signs: Floats,
) -> None:
    """Plain events, with a weight and a sign of 1, are only counted, and share a logarithm."""
    plain, tallies = np.zeros(6, np.int64), np.zeros((6, 3))  # by label, passed and then flagged
    total = squared_error = predicted = log_loss = 0.0
    likelihoods = 1.0
    for event in range(np.uint64(start), np.uint64(stop)):
        score, label, weight, sign = scores[event], labels[event], weights[event], signs[event]
        cell, mass = np.uint8(2 * label + (1 if flagged[event] else 0)), weight * sign
        total += mass * score
        likelihood = 1.0
        if label != UNLABELLED:
            chance = min(max(score, 0.0), 1.0)  # the losses of other scores are never read
            squared_error += mass * (label - chance) ** 2
            predicted += mass * chance
            likelihood = min(max(abs(label - 1 + chance), EPSILON), 1 - EPSILON)
        if weight == 1 and sign == 1:
            plain[cell] += 1
            likelihoods *= likelihood
            if likelihoods < _LEAST_PRODUCT:
                log_loss, likelihoods = log_loss - log(likelihoods), 1.0
        else:
            tallies[cell, 0] += sign
            tallies[cell, 1] += mass
            tallies[cell, 2] += mass * weight
            log_loss -= mass * log(likelihood)

    for place in range(6):
        label, weight = place // 2, plain[place] + tallies[place, 1]
        if label != UNLABELLED:
            sums[CELL_COUNTS + place] += plain[place] + tallies[place, 0]
            sums[CELL_WEIGHTS + place] += weight
        sums[SQUARED_WEIGHTS + label] += plain[place] + tallies[place, 2]
        if place % 2:
            sums[FLAGGED] += weight
    sums[SCORES] += total
    sums[SQUARED_ERROR] += squared_error
    sums[PREDICTED_POSITIVES] += predicted
    sums[LOG_LOSS] += log_loss - log(likelihoods)

"""The sums that are kept beside a histogram, so that they stay exact however it is binned."""

from math import log, nan

import numpy as np

from streameval.sketch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Ints, Labels, Mask
from streameval.sketch.compiled import Dense, Written, compiled, inlined

EPSILON = float(np.finfo(np.float64).eps)  # log loss clips here, as scikit-learn does

# The columns. The cells are in the order tn, fp, fn, tp, and the squared weights are by label.
CELL_COUNTS, CELL_WEIGHTS, SQUARED_WEIGHTS = 0, 4, 8
# FLAGGED and SCORES are of all predictions, labelled or not.
SQUARED_ERROR, LOG_LOSS, FLAGGED, SCORES, PREDICTED_POSITIVES = range(11, 16)
SUMS = 16
LOSSES = [SQUARED_ERROR, LOG_LOSS, PREDICTED_POSITIVES]
LARGEST_TOTAL = 1e290  # past which a merge might overflow
_LANES = 32  # sums that run side by side, so that the processor can add to several at once
_BLOCK = 16 * _LANES  # events that are summed apart; 16 likelihoods cannot make a product underflow


@compiled
def add_up(
    sums: Written[Floats],
    slots: Ints,
    bounds: Ints,
    scores: Dense[Floats],
    labels: Dense[Labels],
    flagged: Dense[Mask],
    weights: Floats,
    signs: Floats,
    is_plain: bool,
) -> None:
    """Add the events from `bounds[i]` to `bounds[i + 1]` to the row `slots[i]` of the sums. They
    are plain if every weight and every sign is 1."""
    for run, slot in enumerate(slots):
        for start in range(bounds[run], bounds[run + 1], _BLOCK):
            block = slice(start, min(start + _BLOCK, bounds[run + 1]))
            events = scores[block], labels[block], flagged[block]
            if is_plain:
                _add_plain(sums[slot], *events)
            else:
                _add_weighted(sums[slot], *events, weights[block], signs[block])
        if not abs(sums[slot, SCORES]) < LARGEST_TOTAL:
            sums[slot, SCORES] = nan


@compiled
def _add_weighted(
    sums: Written[Floats],
    scores: Floats,
    labels: Labels,
    flagged: Mask,
    weights: Floats,
    signs: Floats,
) -> None:
    block = np.zeros(SUMS)
    for event in range(len(scores)):
        label, weight, sign = labels[event], weights[event], signs[event]
        mass = weight * sign
        _tally(block, label, flagged[event], sign, mass, mass * weight)
        block[SCORES] += mass * scores[event]
        chance, squared_error, likelihood = _losses(scores[event], label)
        block[PREDICTED_POSITIVES] += mass * chance
        block[SQUARED_ERROR] += mass * squared_error
        block[LOG_LOSS] -= mass * log(likelihood)
    for column in range(SUMS):
        sums[column] += block[column]


@compiled
def _add_plain(sums: Written[Floats], scores: Floats, labels: Labels, flagged: Mask) -> None:
    """As `_add_weighted`, but the events are only counted, and share their logarithms."""
    for label in (NEGATIVE, POSITIVE, UNLABELLED):
        events = flags = 0
        for event in range(len(labels)):
            flag = 1 if flagged[event] else 0  # read outside the `if`, which then needs no branch
            if labels[event] == label:
                events += 1
                flags += flag
        _tally(sums, label, False, events - flags, events - flags, events - flags)
        _tally(sums, label, True, flags, flags, flags)

    lanes = min(len(scores), _LANES)
    totals, chances, squared_errors = np.zeros(lanes), np.zeros(lanes), np.zeros(lanes)
    likelihoods = np.ones(lanes)
    for first in range(0, len(scores), _LANES):
        for lane in range(min(_LANES, len(scores) - first)):
            place = np.uint64(first + lane)
            chance, squared_error, likelihood = _losses(scores[place], labels[place])
            totals[lane] += scores[place]
            chances[lane] += chance
            squared_errors[lane] += squared_error
            likelihoods[lane] *= likelihood
    total = predicted = squared_error = log_loss = 0.0
    for lane in range(lanes):
        total += totals[lane]
        predicted += chances[lane]
        squared_error += squared_errors[lane]
        log_loss -= log(likelihoods[lane])
    sums[SCORES] += total
    sums[PREDICTED_POSITIVES] += predicted
    sums[SQUARED_ERROR] += squared_error
    sums[LOG_LOSS] += log_loss


@inlined
def _tally(
    sums: Written[Floats], label: int, is_flagged: bool, count: float, weight: float, squares: float
) -> None:
    sums[SQUARED_WEIGHTS + label] += squares
    if is_flagged:
        sums[FLAGGED] += weight
    if label != UNLABELLED:
        cell = 2 * label + 1 if is_flagged else 2 * label
        sums[CELL_COUNTS + cell] += count
        sums[CELL_WEIGHTS + cell] += weight


@inlined
def _losses(score: float, label: int) -> tuple[float, float, float]:
    """A labelled event's chance of being positive, its squared error and its likelihood."""
    if label == UNLABELLED:
        return 0.0, 0.0, 1.0
    chance = min(max(score, 0.0), 1.0)  # the losses of other scores are never read
    return chance, (label - chance) ** 2, min(max(abs(label - 1 + chance), EPSILON), 1 - EPSILON)

"""AUC from tables of weight whose last two axes are the label and the level of score.

The search compares thousands of candidates, and does so by AUC, which is steadier than KS.
"""

import numpy as np

from streameval.sketch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats

TINY = 1e-300


def totals(table: Floats) -> Floats:
    """Of negatives and of positives."""
    summed: Floats = table[..., :UNLABELLED, :].sum(axis=-1)
    return summed


def placements(table: Floats) -> Floats:
    """For each class and level, the share of the other class that it is rightly ordered against."""
    shares = table[..., :UNLABELLED, :] / np.maximum(totals(table), TINY)[..., None]
    below = shares.cumsum(axis=-1) - shares / 2
    return np.stack([1 - below[..., POSITIVE, :], below[..., NEGATIVE, :]], axis=-2)


def auc(table: Floats) -> Floats:
    positives, negatives = table[..., POSITIVE, :], table[..., NEGATIVE, :]
    outranked = negatives.cumsum(axis=-1) - negatives / 2
    pairs = positives.sum(axis=-1) * negatives.sum(axis=-1)
    right = (positives * outranked).sum(axis=-1)
    return np.where(pairs > 0, right / np.maximum(pairs, TINY), 0.5)


def ks(table: Floats) -> Floats:
    shares = (table[..., :UNLABELLED, :] / np.maximum(totals(table), TINY)[..., None]).cumsum(
        axis=-1
    )
    widest: Floats = (shares[..., NEGATIVE, :] - shares[..., POSITIVE, :]).max(axis=-1)
    return widest


def influences(table: Floats) -> Floats:
    """How far a unit of weight in each cell moves the AUC (DeLong)."""
    spread = placements(table) - auc(table)[..., None, None]
    moved: Floats = spread / np.maximum(totals(table), TINY)[..., None]
    return moved


def variances(part: Floats, whole: Floats, unevenness: Floats) -> Floats:
    """For each class, what the events of a part add to the variance of the whole's AUC."""
    squares = (part[..., :UNLABELLED, :] * influences(whole) ** 2).sum(axis=-1)
    added: Floats = squares * unevenness[:UNLABELLED]
    return added

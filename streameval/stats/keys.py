"""A fixed, monotone map from finite floats to integers, whose high bits name a histogram row.

A float's IEEE bits already order it, on a logarithmic scale. Two changes suit that scale to
scores: (0.5, 1] is measured from 1, so both ends of a probability are fine; and below 2^-40 cells
are 32 times wider, so a far tail cannot use up the rows. key(-x) is -key(x).

Stored histograms depend on this map, so it never changes.
"""

import numpy as np

from streameval.stats.arrays import Floats, Ints


def _bits(value: float) -> int:
    return int(np.float64(value).view(np.int64))


_HALF, _ONE, _TAIL = _bits(0.5), _bits(1.0), _bits(2.0**-40)
_TAIL_SAVING = _TAIL - (_TAIL >> 5)
_KEY_OF_HALF = _HALF - _TAIL_SAVING


def keys(scores: Floats) -> Ints:
    """Written without branches, which cost more on unsorted scores than the arithmetic does."""
    magnitude = np.abs(scores)
    bits = magnitude.view(np.int64)
    to_nearer_end = np.minimum(magnitude, 1.0 - magnitude)
    key: Ints = to_nearer_end.view(np.int64)
    if beyond_one := magnitude.max() > 1:
        np.maximum(key, 0, out=key)
    np.maximum(key >> 5, key - _TAIL_SAVING, out=key)
    key -= _KEY_OF_HALF
    _negate(key, where_negative=_HALF - bits)
    key += _KEY_OF_HALF
    if beyond_one:
        key += np.maximum(bits - _ONE, 0)
    if scores.min() < 0:
        _negate(key, where_negative=scores.view(np.int64))
    return key


def _negate(values: Ints, where_negative: Ints) -> None:
    ones = where_negative >> 63
    values ^= ones
    values -= ones

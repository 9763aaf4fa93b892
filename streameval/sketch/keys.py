"""A fixed, monotone map from finite floats to integers, whose high bits name a histogram row.

A float's IEEE bits already order it, on a logarithmic scale. Two changes suit that scale to
scores: (0.5, 1] is measured from 1, so both ends of a probability are fine; and below 2^-40 cells
are 32 times wider, so a far tail cannot use up the rows. key(-x) is -key(x).

Stored histograms depend on this map, so it never changes.
"""

import numpy as np

from streameval.sketch.arrays import Floats, Ints


def _bits(value: float) -> int:
    return int(np.float64(value).view(np.int64))


_ONE, _TAIL = _bits(1.0), 2.0**-40
_TAIL_SAVING = _bits(_TAIL) - (_bits(_TAIL) >> 5)
_KEY_OF_HALF = _bits(0.5) - _TAIL_SAVING


def keys(scores: Floats) -> Ints:
    """Written without branches, which cost more on unsorted scores than the arithmetic does."""
    least, most = scores.min(), scores.max()
    magnitude = scores if least > 0 else np.abs(scores)
    from_one = 1.0 - magnitude
    key = _from_end(magnitude, least)
    key -= _from_end(from_one, 1.0 - max(most, -least), out=from_one)
    key += _KEY_OF_HALF
    if most > 1 or least < -1:
        key += np.maximum(magnitude.view(np.int64) - _ONE, 0)
    if least < 0:
        ones = scores.view(np.int64) >> 63
        key ^= ones
        key -= ones
    return key


def _from_end(distance: Floats, least: float, out: Floats | None = None) -> Ints:
    """The bits of a distance from 0 or from 1, which stop growing at a half."""
    bits: Ints = distance.clip(0.0, 0.5, out=out).view(np.int64)
    if least < _TAIL:
        np.maximum(bits, (bits >> 5) + _TAIL_SAVING, out=bits)
    return bits

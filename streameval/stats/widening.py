"""float32 and float16 as the float64 of their shortest decimal spelling: what a CSV would hold.

A plain cast turns float32 0.7 into 0.699999988, which misses a threshold of 0.7.
"""

from fractions import Fraction
from functools import cache
from math import floor, frexp, ldexp, log10
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.sketch.arrays import Floats

NARROW = np.float32, np.float16

_BLOCK = 8192  # with its temporaries, it stays in the processor's cache
_DOUBT = 1e-6  # of a last digit; the rounding errors are below 1e-7


def widened(values: NDArray[Any]) -> Floats:
    """A column of numbers as float64. A narrow `x` gives exactly `float(str(x))`."""
    if values.dtype.type not in NARROW:
        return values.astype(np.float64, copy=False)
    wide = np.empty(len(values))
    with np.errstate(invalid="ignore"):
        for start in range(0, len(values), _BLOCK):
            rows = slice(start, start + _BLOCK)
            wide[rows] = _shortest(np.ascontiguousarray(values[rows], values.dtype.type))
    return wide


def _shortest(values: NDArray[Any]) -> Floats:
    """Counted in the largest power of ten that fits between a value and its neighbour, the
    spelling is the nearest multiple of 10 if that is within half the gap, or else the nearest
    whole number."""
    bits, fraction_bits = values.view(f"u{values.itemsize}"), np.finfo(values.dtype).nmant
    exponents = (bits >> fraction_bits).astype(np.intp)
    per_unit, half_gap, head, tail = (line.take(exponents) for line in _units(values.dtype))
    units = values * per_unit
    tens, ones = np.rint(units * 0.1) * 10, np.rint(units)
    room = half_gap - np.abs(tens - units)
    digits = ones + (room > 0) * (tens - ones)
    head *= digits
    tail *= digits
    wide: Floats = head + tail * (1 + 2**-50)

    # Close calls are spelt out. So are powers of two, whose gap below is half of that above.
    doubtful = wide != head + tail * (1 - 2**-50)
    doubtful |= np.abs(room) < _DOUBT
    doubtful |= np.abs(ones - units) > 0.5 - _DOUBT
    doubtful |= bits & ((1 << fraction_bits) - 1) == 0
    if len(rows := np.flatnonzero(doubtful)):
        distinct, places = np.unique(bits[rows], return_inverse=True)
        wide[rows] = distinct.view(values.dtype).astype(str).astype(np.float64)[places]
    return wide


@cache
def _units(kind: np.dtype[Any]) -> Floats:
    """For each sign and exponent: 1 / unit, half the gap in units, and the unit in two parts.

    The first part has 24 bits, so that its product with the digits is exact.
    """
    info, rows = np.finfo(kind), []
    for exponent in range(1 << info.nexp):
        gap = Fraction(2) ** (max(exponent, 1) - 1 + info.minexp - info.nmant)
        unit = Fraction(10) ** floor(log10(gap))
        fraction, power = frexp(unit)
        head = ldexp(floor(fraction * 2**24), power - 24)
        rows.append([1 / unit, gap / unit / 2, head, unit - Fraction(head)])
    return np.array(rows * 2, np.float64).T.copy()

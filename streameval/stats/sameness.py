"""When two values are one: 0.1 is 0.10000000149011612 once it has been through a float32."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache

import numpy as np

from streameval.sketch.arrays import Floats, Ints
from streameval.stats.whole_numbers import key

FLAGS = {"false": 0, "true": 1}
_FLOAT32 = 2.0**-23  # of a number, the most by which its spellings in a float32 differ
_COMMON, _FEWEST = 0.05, 10  # the share and the events that make a value common
_FRACTION = re.compile(r"-?\d{1,7}\.\d{1,40}([eE]-[0-2]?\d)?", re.ASCII)


def tolerances(ascending: Floats) -> Floats:
    """How far a number may lie from each of these and be the same. Numbers that all lie close
    together, as dates do, need their last digits. But three may be spellings of one constant."""
    most = (float(ascending[-1]) - float(ascending[0])) / 1e4 if len(ascending) else 0
    if len(np.unique(ascending)) <= 3:
        most = max(most, 0.5)
    return np.minimum(np.abs(ascending) * _FLOAT32, most)


def snapped(numbers: Floats, ascending: Floats) -> Floats:
    """With each number that is the same as one of `ascending` replaced by the first such."""
    if not len(ascending):
        return numbers
    with np.errstate(over="ignore"):
        lows, highs = ascending - (room := tolerances(ascending)), ascending + room
    places = highs.searchsorted(numbers).clip(max=len(ascending) - 1)
    is_same = (numbers >= lows[places]) & (numbers <= highs[places])
    return np.where(is_same, ascending[places], numbers)


@lru_cache(4096)
def cuts(edges: tuple[float, ...]) -> Floats:
    """The highest number in each bin but the last.

    A bin includes its upper edge, however that is spelt. An edge that stands twice makes a bin for
    that value alone.
    """
    values = np.array(edges, np.float64)
    is_first_of_two = values == np.append(values[1:], np.nan)
    with np.errstate(over="ignore"):
        under = np.nextafter(values - tolerances(values), -np.inf)
        return np.maximum.accumulate(np.where(is_first_of_two, under, values + tolerances(values)))


def with_common_values(
    edges: Sequence[float], low: Floats, high: Floats, counts: Floats | Ints, weights: Floats
) -> tuple[float, ...]:
    """The edges, with two more around each common value of these ascending rows, so that it is
    missed wherever it goes. A row that hides one among other values is enclosed as a whole."""
    common = np.flatnonzero((weights >= _COMMON * weights.sum()) & (counts >= _FEWEST))
    needless = {*high[common].tolist(), *high[common[common > 0] - 1].tolist()}
    found = [edge for edge in edges if edge not in needless]
    for least, most in zip(low[common].tolist(), high[common].tolist(), strict=True):
        under = least - max(2 * _FLOAT32 * abs(least), 1e-300)
        found += [most if least == most else under, most]
    return tuple(sorted(found))


def segment_key(text: str) -> str:
    """One spelling for a value that names a segment: that of `key` for a whole number, 1 for true,
    and the shortest for a float32. Since 1.10 may be a version, short decimals stay as they are."""
    if text.lower() in FLAGS:
        return str(FLAGS[text.lower()])
    text = key(text)
    if len(text) > 9 and _FRACTION.fullmatch(text):
        digits, narrow = len(Decimal(text).as_tuple().digits), np.float32(text)
        if digits >= 15 or (digits >= 9 and float(f"{float(narrow):.{digits}g}") == float(text)):
            return key(repr(float(str(narrow))))
    return text

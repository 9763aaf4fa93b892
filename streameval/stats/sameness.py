"""When two values are one, and how to write those that are not so that they read differently.

A float32 makes 0.10000000149011612 of 0.1, and exports round numbers.
"""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from math import inf

import numpy as np

from streameval.sketch.arrays import Floats, Ints
from streameval.stats.whole_numbers import key

FLAGS = {"false": 0, "true": 1}
_FLOAT32 = 2.0**-23  # of a number, the most by which its spellings in a float32 differ
_COMMON, _FEWEST = 0.05, 10  # the share and the events that make a value common
_SPELLINGS = 3  # a number, its float32, and the shortest text of that
_BYSTANDERS = 0.05  # of a common value's weight, the most that its bin takes in on either side
_FRACTION = re.compile(r"-?\d{1,7}\.\d{1,40}([eE]-[0-2]?\d)?", re.ASCII)

_USUAL_DIGITS = 4


def tolerances(ascending: Floats) -> Floats:
    """How far a number may lie from each of these and be its spelling in a float32.

    That is the error of a float32, unless the numbers need their last digits. It stays well under
    their widest step, and joins two whole numbers only where they stand far from the rest, as
    99,999,999 does and a date among dates does not.
    """
    distinct = np.unique(ascending)
    with np.errstate(over="ignore"):
        if len(distinct) <= _SPELLINGS:
            most = max(np.diff(distinct).sum() / 1e4, 0.5)
        else:
            # A span of more numbers than a value has spellings holds one that truly differs.
            spans = distinct[_SPELLINGS:] - distinct[:-_SPELLINGS]
            spans = np.pad(spans, _SPELLINGS, "edge")
            around = np.minimum(spans[:-_SPELLINGS], spans[_SPELLINGS:])
            step = min(np.diff(distinct).max() / 3, 0.5)
            most = np.maximum(around / 1e4, step)[distinct.searchsorted(ascending)]
    return np.minimum(np.abs(ascending) * _FLOAT32, most)


def rounding_errors(numbers: Floats) -> Floats:
    """How far rounding may move each number and leave it the same value: to four decimals, to fewer
    if that changes it by under 1%, or to five significant digits. It never moves a whole number."""
    sizes = np.abs(numbers)
    errors = np.maximum((sizes / 100).clip(5e-5, 0.05), sizes * 5e-5)
    return np.where(numbers == np.rint(numbers), 0, errors * 1.001)  # a half may go either way


def snapped(numbers: Floats, ascending: Floats) -> Floats:
    """The numbers, with each that is one of `ascending`, through a float32 or rounded, replaced by
    the first spelling of that one."""
    if not len(ascending):
        return numbers
    with np.errstate(over="ignore"):
        numbers, room = _unrounded(numbers, ascending), tolerances(ascending)
        lows, highs = ascending - room, np.maximum.accumulate(ascending + room)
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
    """The edges, with two more around each common value of these ascending rows.

    Its bin reaches as far as rounding may move it, but takes in little other weight, so that the
    value is missed when it truly moves. A row that hides one among other values is enclosed whole.
    """
    common = np.flatnonzero((weights >= _COMMON * weights.sum()) & (counts >= _FEWEST))
    needless = set(high[common[common > 0] - 1].tolist())
    found = [edge for edge in edges if edge not in needless]
    for row, room in zip(common.tolist(), tolerances(high)[common].tolist(), strict=True):
        # The rows from `first` up to `stop` are the spellings of this value.
        first = int(high.searchsorted(float(low[row]) - room))
        stop = int(low.searchsorted(float(high[row]) + room, side="right"))
        least, most = float(low[first]), float(high[stop - 1])
        farthest = float(rounding_errors(np.array([least, most])).max())
        spare = _BYSTANDERS * weights[row]
        with np.errstate(over="ignore"):
            down = min(farthest, _reach(least - high[:first][::-1], weights[:first][::-1], spare))
            up = min(farthest, _reach(low[stop:] - most, weights[stop:], spare))
        narrowest = max(2 * _FLOAT32 * abs(least), 1e-300)  # `cuts` moves each edge up a little
        if least == most and down < narrowest:
            under, over = most, most
        else:
            under, over = least - max(down, narrowest), most + up
        found = [edge for edge in found if not under <= edge <= over] + [under, over]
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


def _reach(distances: Floats, weights: Floats, spare: float) -> float:
    """A third of the way to the neighbour at which their weight, nearest first, passes `spare`."""
    passed = int(weights.cumsum().searchsorted(spare, side="right"))
    return float(distances[passed]) / 3 if passed < len(distances) else inf


def _unrounded(numbers: Floats, ascending: Floats) -> Floats:
    """The numbers, with each that is a rounding of the nearest of `ascending` replaced by it."""
    places = (ascending[:-1] / 2 + ascending[1:] / 2).searchsorted(numbers)
    distances = np.abs(numbers - ascending[places])
    near = np.flatnonzero((distances > 0) & (distances <= rounding_errors(ascending)[places]))
    # The finest rounding that can move a number so far must leave no more decimals than it has.
    scales = 10 ** np.floor(np.log10(0.501 / distances[near])).clip(max=15)
    rounded = near[np.rint(numbers[near] * scales) / scales == numbers[near]]
    numbers = numbers.copy()
    numbers[rounded] = ascending[places[rounded]]
    return numbers


def told_apart(values: Iterable[float]) -> dict[float, str]:
    """Each number as text, with four significant digits or as many more as set it apart from the
    others, and from 1."""
    digits = dict.fromkeys(sorted({*values, 1.0}), _USUAL_DIGITS)
    while True:
        texts = {value: _rounded(value, count) for value, count in digits.items()}
        blurred = {
            value
            for low, high in pairwise(texts)
            if float(texts[low]) >= float(texts[high])
            for value in (low, high)
        }
        if not blurred:
            return texts
        for value in blurred:
            digits[value] += 1


def _rounded(value: float, digits: int) -> str:
    """The digits before the point are all kept."""
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value:z.{digits}g}"

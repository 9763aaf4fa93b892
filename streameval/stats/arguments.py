"""What a caller hands to an Evaluator, checked and as float64: one value, or a column."""

from collections.abc import Callable, Sized
from contextlib import suppress
from fractions import Fraction
from functools import cache, lru_cache
from math import floor, frexp, ldexp, log10, nan, nextafter
from sys import float_info
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from streameval.errors import StreamevalError, shown
from streameval.sketch.amounts import MAX_AMOUNT
from streameval.sketch.arrays import MAX_WEIGHT, MIN_WEIGHT, Floats, Labels
from streameval.sketch.histogram import MAX_BINS, MIN_BINS
from streameval.sketch.spec import SketchSpec
from streameval.stats.labels import DEFAULT_LABELS, label_text

NARROW = np.float32, np.float16

_BLOCK = 8192  # with its temporaries, it stays in the processor's cache
_DOUBT = 1e-6  # of a last digit; the rounding errors are below 1e-7


class Limits(NamedTuple):
    """The numbers from `low` to `high`, and how a message asks for one."""

    low: float
    high: float
    wanted: str
    or_zero: bool = False
    spec: SketchSpec | None = None  # of scores: the threshold that narrow floats must not miss

    def one(self, value: Any, name: str) -> float:
        try:
            if type(value) is float:
                number = value
            elif type(scalar := value[()] if type(value) is np.ndarray else value) in NARROW:
                number = float(str(scalar))
                if self.spec and number == _near_miss(scalar.dtype, self.spec):
                    number = self.spec.threshold
            else:
                number = float(value)
        except (TypeError, ValueError, OverflowError):
            number = nan
        if self.low <= number <= self.high or (self.or_zero and number == 0):
            return number
        raise StreamevalError(f"{name} is {shown(value)}: give {self.wanted}")

    def many(self, values: ArrayLike, name: str) -> Floats:
        column = _column(values, name, _uncast)
        if column.dtype.kind in "biuf" and len(column):
            numbers = widened(column)
            if self.spec and column.dtype.type in NARROW:
                numbers[numbers == _near_miss(column.dtype, self.spec)] = self.spec.threshold
            high_enough = numbers.min() >= self.low or (
                self.or_zero and not ((numbers < self.low) & (numbers != 0)).any()
            )
            if high_enough and numbers.max() <= self.high:
                return numbers
            column = numbers if column.dtype.type in NARROW else column
        checked = (self.one(value, f"{name}[{at}]") for at, value in enumerate(column.tolist()))
        return np.fromiter(checked, np.float64, len(column))


SCORE = Limits(-float_info.max, float_info.max, "a finite number")
WEIGHT = Limits(
    MIN_WEIGHT,
    MAX_WEIGHT,
    f"a number above 0 ({MIN_WEIGHT} to {MAX_WEIGHT}), or 0 to leave the event out",
    or_zero=True,
)
BETA = Limits(float_info.min, 1e6, "a number above 0, up to 1e6")
MAX_FPR = Limits(float_info.min, nextafter(1, 0), "a share between 0 and 1, such as 0.001")
AMOUNT = Limits(0, MAX_AMOUNT, f"a number from 0 to {MAX_AMOUNT:g}")


def bin_count(bins: object) -> int:
    if not (isinstance(bins, int | np.integer) and MIN_BINS <= bins <= MAX_BINS):
        raise StreamevalError(f"bins is {shown(bins)}: give {MIN_BINS} to {MAX_BINS}")
    return int(bins)


def switch(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise StreamevalError(f"{name} is {shown(value)}: give True or False")
    return bool(value)


def require_aligned(scores: int, **columns: Sized | None) -> None:
    for name, column in columns.items():
        if column is not None and len(column) != scores:
            raise StreamevalError(
                f"{name} has {len(column)} values and scores has {scores}: "
                "give one of each for every event"
            )


def label(value: object, name: str = "y_true") -> int:
    if (code := DEFAULT_LABELS.get(label_text(value))) is None:
        raise StreamevalError(
            f"{name} is {shown(value)}: give 1, true or yes for positive, "
            "and 0, -1, false or no for negative"
        )
    return code


def labels(y_true: ArrayLike) -> Labels:
    column = _column(y_true, "y_true", np.asarray)
    if column.dtype.kind in "biuf":
        positive = column == 1
        if (positive | (column == 0) | (column == -1)).all():
            codes: Labels = positive.view(np.int8)
            return codes
    checked = (label(value, f"y_true[{at}]") for at, value in enumerate(column.tolist()))
    return np.fromiter(checked, np.int8, len(column))


@lru_cache(256)
def _near_miss(kind: np.dtype[Any], spec: SketchSpec) -> float:
    """The narrow score that numpy calls equal to the threshold, if its spelling falls short of it.

    NaN if there is none. Such a score is taken as the threshold, which passes no other of its type.
    """
    with np.errstate(over="ignore", under="ignore"):
        score = widened(np.array([spec.threshold]).astype(kind))
    return float(score[0]) if np.isfinite(score) and not spec.flags(score) else nan


def _column(values: ArrayLike, name: str, as_array: Callable[[Any], Any]) -> Any:
    try:
        column = as_array(values)
    except (TypeError, ValueError):
        raise StreamevalError(f"{name} is not a column: give one value for each event") from None
    if column.shape[1:] not in ((), (1,)) or not column.ndim:
        raise StreamevalError(
            f"{name} has the shape {column.shape}: give one value for each event "
            "(of predict_proba, the column [:, 1]; for more classes, use MulticlassEvaluator)"
        )
    return column if column.ndim == 1 else column[:, 0]


def _uncast(values: Any) -> Any:
    """As `np.asarray`, but with no float32 cast to float64 on the way."""
    if hasattr(values, "iloc") and values.shape[1:] == (1,):
        values = values.iloc[:, 0]  # pandas casts a nullable column of a frame
    elif isinstance(values, list | tuple):
        with suppress(msgspec.ValidationError):  # the quickest proof that all are plain numbers
            return np.fromiter(msgspec.convert(values, list[float]), np.float64, len(values))
        kinds = set(map(type, values))
        if kinds == {np.float64}:
            return np.fromiter(values, np.float64, len(values))
        if len(kinds) > 1 and not kinds.isdisjoint(NARROW):
            return np.array(values, object)
    return np.asarray(values)


def widened(values: NDArray[Any]) -> Floats:
    """A column of numbers as float64. A narrow `x` gives exactly `float(str(x))`.

    That is what a CSV would hold. A plain cast turns float32 0.7 into 0.699999988, which misses a
    threshold of 0.7.
    """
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
    per_unit, half_gap, head, tail = (column.take(exponents) for column in _units(values.dtype))
    units = values * per_unit
    tens, ones = np.rint(units * 0.1) * 10, np.rint(units)
    room = half_gap - np.abs(tens - units)
    digits = ones + (room > 0) * (tens - ones)  # np.where would slow the whole by a sixth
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

"""What a caller hands to an Evaluator, checked: one value at a time, or as columns."""

from math import nan
from sys import float_info
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streameval.errors import StreamevalError, shown
from streameval.stats.arrays import MAX_WEIGHT, MIN_WEIGHT, Floats, Labels
from streameval.stats.labels import DEFAULT_LABELS, label_text


class Limits(NamedTuple):
    """The numbers from `low` to `high`, and how a message asks for one."""

    low: float
    high: float
    wanted: str

    def one(self, value: Any, name: str) -> float:
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            number = nan
        if self.low <= number <= self.high:
            return number
        raise StreamevalError(f"{name} is {shown(value)}: give {self.wanted}")

    def many(self, values: ArrayLike, name: str) -> Floats:
        column = _column(values, name)
        if column.dtype.kind in "biuf" and len(column):
            numbers: Floats = column.astype(np.float64, copy=False)
            if numbers.min() >= self.low and numbers.max() <= self.high:
                return numbers
        each = (self.one(value, f"{name}[{at}]") for at, value in enumerate(column.tolist()))
        return np.fromiter(each, np.float64, len(column))


SCORE = Limits(-float_info.max, float_info.max, "a finite number")
WEIGHT = Limits(MIN_WEIGHT, MAX_WEIGHT, f"a number above 0 ({MIN_WEIGHT} to {MAX_WEIGHT})")
BETA = Limits(float_info.min, 1e6, "a number above 0, up to 1e6")


def label(value: object, name: str = "y_true") -> int:
    if (code := DEFAULT_LABELS.get(label_text(value))) is None:
        raise StreamevalError(
            f"{name} is {shown(value)}: give 1, true or yes for positive, "
            "and 0, -1, false or no for negative"
        )
    return code


def labels(y_true: ArrayLike) -> Labels:
    column = _column(y_true, "y_true")
    if column.dtype.kind in "biuf":
        positive = column == 1
        if (positive | (column == 0) | (column == -1)).all():
            codes: Labels = positive.view(np.int8)
            return codes
    each = (label(value, f"y_true[{at}]") for at, value in enumerate(column.tolist()))
    return np.fromiter(each, np.int8, len(column))


def _column(values: ArrayLike, name: str) -> Any:
    try:
        column = np.asarray(values)
    except (TypeError, ValueError):
        raise StreamevalError(f"{name} is not a column: give one value for each event") from None
    if column.ndim != 1:
        raise StreamevalError(
            f"{name} has the shape {column.shape}: give one value for each event "
            "(of predict_proba, the column [:, 1])"
        )
    return column

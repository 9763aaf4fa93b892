"""A result's grades, and the reference beside it."""

from datetime import datetime
from typing import Literal

from streameval.results.curves import DriftBin
from streameval.results.values import Value

Risk = Literal["understated", "overstated"]


class GradeResult(Value, frozen=True, kw_only=True):
    """`events` are the labelled ones, and `share` is of all predictions. A small `p` means that
    the `predicted` rate of positives is too low and a large one that it is too high, which `risk`
    puts in a word."""

    name: str
    low: float | None
    high: float | None
    events: int
    positives: int
    share: float
    predicted: float | None
    observed: float | None
    p: float | None
    risk: Risk | None = None


class Shift(Value, frozen=True):
    """A metric in the reference and now, with the two-sided `p` of the difference."""

    metric: str
    before: float
    now: float
    p: float


class GradeShift(Value, frozen=True):
    """A grade in the reference, with the two-sided `p` of the difference in its observed rate."""

    name: str
    share: float
    observed: float | None
    p: float | None


class Development(Value, frozen=True, kw_only=True):
    """The reference beside a result. It has `grades` if it was saved with the same edges."""

    name: str | None
    start: datetime | None
    end: datetime | None
    positives: int
    negatives: int
    shifts: list[Shift]
    grades: list[GradeShift]
    drift: list[DriftBin]

"""The immutable values that carry an explanation out."""

from datetime import datetime
from typing import Literal

import msgspec

from streameval.errors import StreamevalError, printable, shown
from streameval.results import Range, Value

Explained = Literal["ks", "roc_auc"]
Verdict = Literal["fell", "rose", "noise"]
Kind = Literal["input", "slice", "mix", "labels", "unexplained"]


class Bar(Value, frozen=True):
    name: str
    before: float | None
    after: float | None


class Evidence(Value, frozen=True):
    """Before and after, to be drawn. The values are shares, or else those of the metric."""

    title: str
    are_shares: bool
    bars: list[Bar]


class Cause(Value, frozen=True, kw_only=True):
    """`share` is the part of the change that it accounts for. `also` is a second field that it
    lies in, and `rivals` are fields that would account for it nearly as well."""

    kind: Kind
    field: str | None = None
    value: str | None = None
    also: str | None = None
    share: float
    message: str
    rivals: list[str] = []
    evidence: Evidence | None = None


class FeatureDrift(Value, frozen=True):
    """`score_shift` is how far its drift moves the scores, in their standard deviations."""

    field: str
    psi: float
    missing_before: float
    missing_after: float
    score_shift: float


class SegmentChange(Value, frozen=True):
    """`share` is the part of the change that goes when the segment is left out."""

    field: str
    value: str
    before: float | None
    after: float | None
    share: float | None


class Side(Value, frozen=True):
    """One of the two periods, with the times of its first and last prediction if it has times."""

    name: str
    start: datetime | None = None
    end: datetime | None = None
    positives: int = 0
    negatives: int = 0
    unlabelled: int = 0


class Explanation(Value, frozen=True, kw_only=True):
    """`interval` is that of the change. With too few labels there is none, and no `verdict`."""

    metric: Explained
    before: float | None
    after: float | None
    interval: Range | None
    verdict: Verdict | None
    message: str
    window: str | None = None
    class_name: str | None = msgspec.field(default=None, name="class")
    causes: list[Cause] = []
    features: list[FeatureDrift] = []
    segments: list[SegmentChange] = []
    periods: list[Side] = []
    left_out: dict[str, str] = {}
    notes: list[str] = []

    def __str__(self) -> str:
        return "\n".join([self.message, *(cause.message for cause in self.causes), *self.notes])


class Answer(Value, frozen=True):
    """What `--json` and the API give."""

    explanation: Explanation


def drift(features: list[FeatureDrift]) -> str:
    """A sentence on those that move the score to speak of, if any does."""
    moving = [feature for feature in features if feature.score_shift >= 0.05][:3]
    ranked = ", ".join(
        f"{printable(feature.field)} ({feature.score_shift:.2f})" for feature in moving
    )
    if not moving:
        return ""
    return f"The drift that moves the score most, in its standard deviations, is in {ranked}."


def explained(metric: object) -> Explained:
    names: dict[str, Explained] = {"ks": "ks", "roc_auc": "roc_auc"}
    if (name := str(metric).strip().lower()) not in names:
        raise StreamevalError(f"the metric {shown(metric)} cannot be explained: give ks or roc_auc")
    return names[name]

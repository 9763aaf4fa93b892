"""The immutable values that carry an explanation out."""

from datetime import datetime
from typing import Literal

import msgspec

from streameval.errors import StreamevalError, printable, shown, suggestion
from streameval.results import Range, Value
from streameval.stats.metrics import FEATURE_METRICS, MEASURES, METRICS

Verdict = Literal["fell", "rose", "noise"]
Kind = Literal["input", "version", "batch", "slice", "mix", "class", "labels", "unexplained"]

# What is explained for an alert on something that is no metric of a binary model.
_NEAREST = {
    **dict.fromkeys([*FEATURE_METRICS, "events"], "psi"),
    "weighted_f1": "f1",
    "micro_f1": "accuracy",
}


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
    """`summary` is one short sentence, with which its `message` begins. `share` is the part of the
    change that it accounts for.

    `also` is a second field that it lies in. `rivals` would account for it nearly as well. It began
    at about `since`, and plausibly `between` two times. What else happened then is in `coincides`.
    """

    kind: Kind
    field: str | None = None
    value: str | None = None
    also: str | None = None
    fault: str | None = None  # of an input: how it is broken, such as "stuck"
    share: float = 0
    summary: str
    message: str
    since: datetime | None = None
    between: tuple[datetime, datetime] | None = None
    coincides: list[str] = []
    rivals: list[str] = []
    evidence: Evidence | None = None

    @property
    def grounds(self) -> str:
        """The rest of its message."""
        return self.message.removeprefix(self.summary).strip()


class FeatureDrift(Value, frozen=True):
    """`score_shift` is how far its drift moves the scores, in their standard deviations."""

    field: str
    psi: float
    missing_before: float
    missing_after: float
    score_shift: float


class SegmentChange(Value, frozen=True):
    """`share` is the part of the change that goes when the segment is left out.

    It can be large though the segment's own metric has not moved, as when the mix has shifted.
    """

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
    """`interval` is that of the change. With too few labels there is none, and no `verdict`.

    `broken` has the inputs that are plainly broken, whatever the verdict. `message` begins with the
    summary of the `lead`, and goes on with the figures.
    """

    model: str | None = None
    metric: str
    before: float | None
    after: float | None
    interval: Range | None
    verdict: Verdict | None
    message: str
    window: str | None = None
    class_name: str | None = msgspec.field(default=None, name="class")
    causes: list[Cause] = []
    broken: list[Cause] = []
    features: list[FeatureDrift] = []
    segments: list[SegmentChange] = []
    periods: list[Side] = []
    left_out: dict[str, str] = {}
    notes: list[str] = []

    @property
    def findings(self) -> list[Cause]:
        """The causes, and any broken input that is not among them. What is unexplained is last."""
        named = {cause.field for cause in self.causes if cause.kind == "input"}
        found = [*self.causes, *(cause for cause in self.broken if cause.field not in named)]
        return sorted(found, key=lambda cause: cause.kind == "unexplained")

    @property
    def lead(self) -> Cause | None:
        return next(iter(self.findings), None)

    @property
    def figures(self) -> str:
        """What its message says of the metric."""
        return self.message.removeprefix(self.lead.summary if self.lead else "").strip()

    def __str__(self) -> str:
        texts = [cause.grounds if cause is self.lead else cause.message for cause in self.findings]
        return "\n".join(filter(None, [self.message, *texts, *self.notes]))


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


def explained(metric: object) -> str:
    """The metric to explain for one that a user names, or that has an alert."""
    if (name := str(metric).strip().lower()) not in MEASURES:
        raise StreamevalError(f"there is no metric {shown(metric)}; {suggestion(name, METRICS)}")
    return _NEAREST.get(name, name)

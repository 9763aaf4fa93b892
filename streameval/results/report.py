"""All the results that were asked for, and models against each other."""

from datetime import datetime
from typing import Literal

import msgspec

from streameval.results.monitoring import Health
from streameval.results.result import Range, Result, Segment, Value, Verdict

GateVerdict = Literal["pass", "fail", "undecided"]


class Pair(Value, frozen=True):
    """Two models on the same events. `roc` and `pr` name the one whose curve encloses the other's.

    `p` is two-sided, and `p_adjusted` allows for the number of pairs (Holm).
    """

    first: str
    second: str
    auc_difference: float
    interval: Range
    z: float | None
    p: float
    p_adjusted: float
    roc: str | None
    pr: str | None
    better: str | None
    verdict: str


class Comparison(Value, frozen=True):
    pairs: list[Pair]
    best: str | None
    verdict: str


class SegmentGap(Value, frozen=True):
    segment: Segment
    difference: float
    interval: Range


class Swap(Value, frozen=True):
    """The summed weights of the events that `both`, `neither` or only one of two models flags."""

    flagged_by: str
    positives: float
    negatives: float
    unlabelled: float = 0


class EarlyGate(Value, frozen=True, kw_only=True):
    """A challenger's flag rate and scores against its champion's. It needs no labels."""

    verdict: GateVerdict
    message: str
    flag_rate: float | None = None
    champion_flag_rate: float | None = None
    psi: float | None = None


class Look(Value, frozen=True):
    events: int
    difference: float
    interval: Range


class Challenge(Value, frozen=True, kw_only=True):
    """A challenger against its champion. `difference` is its ROC AUC less the champion's, and
    `needed` is about how many more labelled events a verdict would take."""

    model: str
    champion: str
    paired: bool = False
    events: int = 0
    difference: float | None = None
    interval: Range | None = None
    verdict: Verdict = "undecided"
    message: str = ""
    tolerance: float
    standard_error: float | None = None
    needed: int | None = None
    metrics: dict[str, float | None] = {}
    champion_metrics: dict[str, float | None] = {}
    worse_segments: list[SegmentGap] = []
    swaps: list[Swap] = []
    early_gate: EarlyGate | None = None
    start: datetime | None = None
    end: datetime | None = None
    complete: bool = True
    time: datetime | None = None  # when it was worked out
    results: list[Result] = []  # the champion's and the challenger's, with their curves
    trend: list[Look] = []

    def brief(self) -> "Challenge":
        """Without what is only for drawing."""
        return msgspec.structs.replace(self, results=[], trend=[])


class Report(Value, frozen=True, omit_defaults=True):
    """`health` comes from a monitor, `join` with a file of labels, `comparison` from `compare`."""

    results: list[Result]
    rejected: dict[str, int]
    join: dict[str, int] | None = None
    comparison: Comparison | None = None
    health: list[Health] = []
    challenges: list[Challenge] = []

    def by_window(self) -> list[tuple[Result, list[Result]]]:
        """Each result of a whole model, with those of its segments, which follow it."""
        grouped: list[tuple[Result, list[Result]]] = []
        for result in self.results:
            if result.segment:
                grouped[-1][1].append(result)
            else:
                grouped.append((result, []))
        return grouped

    def by_model(self) -> dict[str, list[tuple[Result, list[Result]]]]:
        models: dict[str, list[tuple[Result, list[Result]]]] = {}
        for whole, segments in self.by_window():
            models.setdefault(whole.model, []).append((whole, segments))
        return models

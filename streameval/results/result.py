"""The numbers of one model, window and segment."""

from datetime import datetime

import msgspec

from streameval.results.curves import Curves, Cutoff
from streameval.results.validation import Development, GradeResult
from streameval.results.values import Hint, Range, Segment, Severity, Side, Value


class Confusion(Value, frozen=True):
    """Summed weights at a threshold or, with none, by the highest of the classes' scores. Not
    `exact` if they were read from a straddling row."""

    threshold: float | None
    tp: float
    fp: float
    fn: float
    tn: float
    exact: bool = True


class UnlabelledScores(Value, frozen=True):
    """How many unlabelled predictions lie `beyond` the most positive labelled score, as refused
    cases do; and the chance that one of the others looks more positive than a labelled one."""

    beyond: int
    auc: float


class Alert(Value, frozen=True, omit_defaults=True):
    metric: str
    side: Side
    severity: Severity
    feature: str | None = None
    class_name: str | None = msgspec.field(default=None, name="class")

    @property
    def about(self) -> str | None:
        """The feature or the class, if it is not the whole model."""
        return self.feature or self.class_name


class Check(Value, frozen=True):
    """A configured alert, firing or not: its range, and since when it fires.

    It is `pending` while the value is outside, but not yet for as long as the alert asks.
    """

    metric: str
    min: float | None
    max: float | None
    evaluable: bool
    since: datetime | None
    pending: bool = False
    feature: str | None = None
    class_name: str | None = msgspec.field(default=None, name="class")

    @property
    def about(self) -> str | None:
        return self.feature or self.class_name

    @property
    def limits(self) -> list[tuple[Side, float]]:
        sides: tuple[tuple[Side, float | None], ...] = (("low", self.min), ("high", self.max))
        return [(side, limit) for side, limit in sides if limit is not None]


class FeatureResult(Value, frozen=True):
    """A feature in a window. It is not `complete` if it was counted for only some `events`."""

    field: str
    events: int
    complete: bool
    metrics: dict[str, float | None]
    intervals: dict[str, Range]


class ClassResult(Value, frozen=True, kw_only=True):
    """One class against the rest. Its `positives` are the events that truly have it."""

    name: str
    positives: int
    negatives: int
    unlabelled: int
    confusion: Confusion | None
    metrics: dict[str, float | None]
    bounds: dict[str, Range]
    intervals: dict[str, Range]
    hints: list[Hint] = []
    undefined: dict[str, str] = {}
    cutoffs: dict[str, Cutoff | None] | None = None
    curves: Curves | None = None

    @property
    def events(self) -> int:
        return self.positives + self.negatives + self.unlabelled


class Result(Value, frozen=True, kw_only=True):
    """The numbers of one model, window and segment. `undefined` says why a metric is None.

    With `classes`, the counts are sums over them. `matrix` has a row for each true class and a
    column for each predicted one, unless an event can have several.
    """

    model: str = "default"
    window: str = "all"
    segment: Segment | None = None
    start: datetime | None = None
    end: datetime | None = None
    complete: bool = True  # false if it lacks events that the monitor accepted for its span
    positives: int
    negatives: int
    unlabelled: int
    labelled_share: float | None = None  # follows from the counts
    unlabelled_scores: UnlabelledScores | None = None
    confusion: Confusion | None
    metrics: dict[str, float | None]
    bounds: dict[str, Range]
    intervals: dict[str, Range]
    ks_band: str | None
    alerts: list[Alert] = []
    checks: list[Check] = []
    change_point: bool = False
    hints: list[Hint] = []
    undefined: dict[str, str] = {}
    cutoffs: dict[str, Cutoff | None] | None = None
    curves: Curves | None = None
    features: list[FeatureResult] = []
    grades: list[GradeResult] = []
    development: Development | None = None
    classes: list[ClassResult] = []
    matrix: list[list[float]] | None = None

    def __post_init__(self) -> None:
        if labelled_or_not := self.positives + self.negatives + self.unlabelled:
            share = (self.positives + self.negatives) / labelled_or_not
            msgspec.structs.force_setattr(self, "labelled_share", share)

    @property
    def events(self) -> int:
        return (self.positives + self.negatives + self.unlabelled) // (len(self.classes) or 1)

    @property
    def labelled(self) -> int:
        return (self.positives + self.negatives) // (len(self.classes) or 1)

    @property
    def alerting_class(self) -> str | None:
        """Of those with an alert, the one that is told apart worst."""
        names = {alert.class_name for alert in self.alerts}
        alerting = (class_result for class_result in self.classes if class_result.name in names)
        worst = min(
            alerting, key=lambda class_result: class_result.metrics["ks"] or 0, default=None
        )
        return worst.name if worst else None

    def alerts_of(self, check: Check) -> list[Alert]:
        return [
            alert
            for alert in self.alerts
            if (alert.metric, alert.about) == (check.metric, check.about)
        ]

    def part(self, watched: Alert | Check) -> "Result | FeatureResult | ClassResult":
        """What holds the metric: a feature, a class, or else this result itself."""
        if watched.feature:
            return next(feature for feature in self.features if feature.field == watched.feature)
        return self._class_named(watched.class_name) or self

    def of_class(self, name: str) -> "Result":
        """That class as if it were a binary model, with its own alerts."""
        class_result = self._class_named(name)
        assert class_result
        fields = msgspec.structs.asdict(class_result)
        del fields["name"]
        for key, watched in (("alerts", self.alerts), ("checks", self.checks)):
            fields[key] = [
                msgspec.structs.replace(alert_or_check, class_name=None)
                for alert_or_check in watched
                if alert_or_check.class_name == name
            ]
        place = ("model", "window", "segment", "start", "end", "complete", "ks_band")
        return Result(**fields, **{key: getattr(self, key) for key in place})

    def _class_named(self, name: str | None) -> ClassResult | None:
        return next((found for found in self.classes if found.name == name), None)


class Point(Value, frozen=True):
    """One step of a trend."""

    time: datetime
    positives: int
    negatives: int
    unlabelled: int
    roc_auc: float | None
    roc_auc_error: float | None
    ks: float | None
    ks_interval: Range | None
    change_point: bool = False

    @classmethod
    def of(cls, result: Result, time: datetime) -> "Point":
        counts = result.positives, result.negatives, result.unlabelled
        auc, ks = result.metrics["roc_auc"], result.metrics["ks"]
        return cls(time, *counts, auc, None, ks, result.intervals.get("ks"), result.change_point)

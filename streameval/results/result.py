"""The numbers of one model, window and segment, with its curves and grades."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec

Side = Literal["low", "high"]
Severity = Literal["warning", "critical"]
Verdict = Literal["better", "no_worse", "worse", "undecided"]
Range = tuple[float, float]
LEVELS: tuple[Severity | None, ...] = (None, "warning", "critical")
OK, WARNING, CRITICAL = range(len(LEVELS))

Risk = Literal["understated", "overstated"]


class Value(msgspec.Struct, frozen=True):
    """What every result type can do."""

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    def to_dict(self) -> dict[str, Any]:
        return msgspec.json.decode(self.to_json(), type=dict[str, Any])


class Segment(Value, frozen=True, order=True):
    field: str
    value: str

    def __str__(self) -> str:
        return f"{self.field} = {self.value}"


class Hint(Value, frozen=True):
    code: str
    message: str


class Band(Value, frozen=True):
    """One line of the gains table. Shares and `ks` are cumulative from the first line."""

    low: float
    high: float
    positives: float
    negatives: float
    positive_rate: float
    population_share: float
    positive_share: float | None
    negative_share: float | None
    ks: float | None
    lift: float | None


class CalibrationPoint(Value, frozen=True):
    mean_score: float
    positive_rate: float


class DriftBin(Value, frozen=True, omit_defaults=True):
    """Scores above `low` and up to `high`; None is an open end. `psi` is this bin's part."""

    low: float | None
    high: float | None
    reference_share: float
    share: float
    psi: float
    special: bool = False  # then both ends are a special score


class Curves(Value, frozen=True):
    """Every cut-off, strictest first: ROC is (fpr, tpr), PR is (tpr, precision).

    The KS curve is tpr and fpr over `threshold`, and `gap` their difference. A rate is an empty
    list while its class is absent.
    """

    higher_is_positive: bool
    threshold: list[float]
    tp: list[float]
    fp: list[float]
    tpr: list[float]
    fpr: list[float]
    gap: list[float]
    precision: list[float]
    calibration: list[CalibrationPoint]
    gains: list[Band]
    drift: list[DriftBin]
    points: tuple[float, float, float] | None = None
    max_fpr: float | None = None


class Cutoff(Value, frozen=True):
    """A threshold, and what it gives. `cost` is there if costs were given."""

    threshold: float
    tp: float
    fp: float
    fn: float
    tn: float
    precision: float | None
    recall: float
    cost: float | None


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
    """The reference beside a result. It has `grades` if it was saved with the same edges.

    Where blocked events have no holdout, its `metrics` are those on what is now let through.
    """

    name: str | None
    start: datetime | None
    end: datetime | None
    positives: int
    negatives: int
    metrics: dict[str, float] = {}
    shifts: list[Shift]
    grades: list[GradeShift]
    drift: list[DriftBin]


class Confusion(Value, frozen=True):
    """Summed weights at a threshold or, with none, `as_decided` at the time or else by the
    highest of the classes' scores. Not `exact` if they were read from a straddling row."""

    threshold: float | None
    tp: float
    fp: float
    fn: float
    tn: float
    exact: bool = True
    as_decided: bool = False


class UnlabelledScores(Value, frozen=True):
    """How many unlabelled predictions lie `beyond` the most positive labelled score, as refused
    cases do; and the chance that one of the others looks more positive than a labelled one."""

    beyond: int
    auc: float


class Mute(Value, frozen=True):
    """It keeps alerts from being sent: those that fit its `model`, `tag` and `check`, if given."""

    model: str | None
    tag: str | None
    check: str | None
    reason: str
    start: datetime
    end: datetime

    @property
    def choice(self) -> tuple[str | None, str | None, str | None]:
        return self.model, self.tag, self.check

    @property
    def target(self) -> str:
        """What it covers, as the subject of a sentence."""
        models = f"the model '{self.model}'" if self.model else "every model"
        models += f" with the tag '{self.tag}'" if self.tag else ""
        if not self.check:
            return models[0].upper() + models[1:]
        return f"The check {self.check}" + (f" of {models}" if self.model or self.tag else "")


class Alert(Value, frozen=True, omit_defaults=True):
    metric: str
    side: Side
    severity: Severity
    feature: str | None = None
    class_name: str | None = msgspec.field(default=None, name="class")
    muted: Mute | None = None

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


class SpecialScore(Value, frozen=True, kw_only=True):
    """The predictions whose score is this code. `share` is of all predictions, and `psi` is their
    part of the PSI. `flag_rate` is of those that came with a decision."""

    score: float
    positives: int
    negatives: int
    unlabelled: int
    blocked: int
    share: float
    positive_rate: float | None
    interval: Range | None
    flag_rate: float | None = None
    reference_share: float | None = None
    psi: float | None = None

    @property
    def events(self) -> int:
        return self.positives + self.negatives + self.unlabelled + self.blocked


class ProtectedGroup(Value, frozen=True, kw_only=True):
    """The share of a group that is not flagged, and its `ratio` to that of the best-treated group
    of adequate size, which it is held `against`. It `is_adverse` if that is clearly under 0.8."""

    field: str
    value: str
    events: int
    pass_rate: float | None
    ratio: float | None
    against: str | None
    is_adverse: bool
    metrics: dict[str, float | None]
    intervals: dict[str, Range]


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
    mature: bool | None = None  # whether its labels are final; None without an outcome_window
    mature_at: datetime | None = None
    positives: int
    negatives: int
    unlabelled: int
    blocked: int = 0
    labelled_share: float | None = None  # follows from the counts, without the blocked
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
    special: list[SpecialScore] = []  # these are in none of the counts above
    protected: list[ProtectedGroup] = []
    classes: list[ClassResult] = []
    matrix: list[list[float]] | None = None

    def __post_init__(self) -> None:
        if labelled_or_not := self.positives + self.negatives + self.unlabelled:
            share = (self.positives + self.negatives) / labelled_or_not
            msgspec.structs.force_setattr(self, "labelled_share", share)

    @property
    def events(self) -> int:
        counted = self.positives + self.negatives + self.unlabelled + self.blocked
        return counted // (len(self.classes) or 1) + sum(code.events for code in self.special)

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
        place = ("model", "window", "segment", "start", "end", "complete", "mature", "ks_band")
        return Result(**fields, **{key: getattr(self, key) for key in place})

    def _class_named(self, name: str | None) -> ClassResult | None:
        return next((found for found in self.classes if found.name == name), None)


class Holdout(NamedTuple):
    """A holdout's `events`, the weight that was `withheld` with them, and the weight that they
    stand for by their rate. At the share of all events, so many labels would be due."""

    events: float = 0
    withheld: float = 0
    stands_for: float = 0
    labelled: float = 0
    labels_due: float = 0


class Point(Value, frozen=True):
    """One step of a trend. Its metrics leave out the share of predictions that is `unseen`, since
    those were blocked and no holdout stands for them."""

    time: datetime
    positives: int
    negatives: int
    unlabelled: int
    roc_auc: float | None
    roc_auc_error: float | None
    ks: float | None
    ks_interval: Range | None
    change_point: bool = False
    unseen: float = 0
    holdout: Holdout | None = None

    @classmethod
    def of(cls, result: Result, time: datetime) -> "Point":
        counts = result.positives, result.negatives, result.unlabelled
        auc, ks = result.metrics["roc_auc"], result.metrics["ks"]
        return cls(time, *counts, auc, None, ks, result.intervals.get("ks"), result.change_point)

"""A monitor's own state, and the record of its alerts."""

from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import field

from streameval.results.result import LEVELS, Mute, Range, Segment, Severity, Side, Value, Verdict


class Subject(NamedTuple):
    """What tells one alert from any other. That of a health check has no `window`."""

    model: str | None
    window: str | None
    check: str
    about: Segment | str | None = None  # the segment, the feature or the class
    side: Side | None = None


class Health(Value, frozen=True):
    """A check of how events reach a model or, with no `model`, of the monitor's room.

    `level` is 0 if all is well, 1 for a warning and 2 if critical. `limit` is in seconds for a
    stale feed, and otherwise bounds `share`.
    """

    model: str | None
    check: str
    level: int = 0
    message: str = ""
    since: datetime | None = None
    limit: float | None = None
    share: float | None = None
    muted: Mute | None = None

    @property
    def severity(self) -> Severity | None:
        return LEVELS[self.level]

    @property
    def subject(self) -> Subject:
        return Subject(self.model, None, self.check)


class Delivery(Value, frozen=True):
    """`folded` needed no message: it was a flicker, or a later change stands for it.
    `muted` was not sent."""

    receiver: str
    status: Literal["waiting", "sent", "folded", "muted", "failed"] = "waiting"
    time: datetime | None = None


class Why(Value, frozen=True):
    """The first cause of an alert's explanation, and all the inputs that were found `broken`."""

    message: str
    kind: str
    field: str | None = None
    fault: str | None = None
    broken: list[str] = []


class Change(Value, frozen=True, kw_only=True):
    """The start, change of level or end of an alert or a health check; a new `verdict`; or a
    model's new version or settings; or what a person did, `by` the name of a token.

    `check` is a metric if there is a `window`. With no `model`, it is of the monitor itself.
    """

    time: datetime
    model: str | None
    window: str | None = None
    check: str
    segment: Segment | None = None
    feature: str | None = None
    class_name: str | None = field(default=None, name="class")
    side: Side | None = None
    previous: Severity | None = None
    severity: Severity | None
    message: str
    value: float | None = None
    interval: Range | None = None
    limit: float | None = None
    positives: int | None = None
    negatives: int | None = None
    unlabelled: int | None = None
    champion: str | None = None
    verdict: Verdict | None = None
    incident: int | None = None  # release 0.2.0 numbered none
    cause: Why | None = None  # once it has been explained
    recovered: bool = False  # an end may also be for want of data, or of a setting
    deliveries: list[Delivery] = []
    by: str | None = None

    @property
    def subject(self) -> Subject:
        return Subject(self.model, self.window, self.check, self.about, self.side)

    @property
    def about(self) -> Segment | str | None:
        """The segment, the feature or the class, if it is not the whole model."""
        return self.segment or self.feature or self.class_name

    @property
    def incident_key(self) -> int | str | None:
        """Its incident's number. A verdict, or an alert of release 0.2.0, goes by its model."""
        return self.incident or self.model

    @property
    def runbook_entry(self) -> str:
        return runbook_entry(self.subject, self.feature)


def runbook_entry(alert: Subject, feature: str | None) -> str:
    """Where the runbook says what to do. The rules for Prometheus choose in the same way."""
    if isinstance(alert.about, Segment):
        return "segment"
    if alert.about:
        return "feature" if feature else "class"
    if alert.check == "ks":
        return f"ks_{alert.side}"
    return "metric" if alert.window and alert.check != "psi" else alert.check


class Feed(Value, frozen=True):
    """How events and labels are reaching one model."""

    model: str
    events: int
    waiting: dict[str, int]
    join: dict[str, int]
    last_event: datetime | None
    last_prediction: datetime | None
    last_label: datetime | None
    last_change_point: datetime | None
    rebuilding: bool = False
    kept_bytes: int = 0
    oldest_kept: datetime | None = None  # by the time of arrival
    newest_prediction: datetime | None = None  # by its own time
    tags: dict[str, str] = {}
    versions: dict[str, datetime] = {}  # with the time of the first prediction of each
    retired_versions: list[str] = []  # those with no recent traffic


class SourceHealth(Value, frozen=True):
    """`lag` is in messages or bytes. `gaps` counts the times that events were gone before they
    were read, `shared` is whether another monitor has part of them, and `rows` is what became of
    those read since the start."""

    name: str
    up: bool
    lag: int | None = None
    gaps: int = 0
    shared: bool = False
    rows: dict[str, int] = {}


class Status(Value, frozen=True):
    """The monitor's own health. Unlike a Report, it depends on when things happened."""

    time: datetime
    feeds: list[Feed]
    writable: bool
    rejected: dict[str, dict[str, int]]  # by model and reason
    url: str | None = None  # where people reach it, if that is configured
    firing: list[tuple[str, Change]] = []  # each alert, after a name for its incident
    muted: list[tuple[str | None, str | None]] = []  # a model, and a check unless it is all

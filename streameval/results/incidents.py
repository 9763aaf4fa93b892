"""Alerts that belong together, from their start to their end."""

from datetime import datetime
from typing import Literal

from streameval.results.monitoring import Change, Why
from streameval.results.result import Mute, Severity, Value


class Member(Value, frozen=True, kw_only=True):
    """One alert of an incident. `alert` is the change by which it reached its worst level, and
    `severity` is its level now. It has no `end` while it fires."""

    alert: Change
    start: datetime
    end: datetime | None
    severity: Severity | None
    recovered: bool = False
    muted: Mute | None = None


class Shared(Value, frozen=True):
    """What the models of an incident have in common. A tag's `name` is like `team=cards`."""

    kind: Literal["tag", "feed", "feature"]
    name: str


class Incident(Value, frozen=True, kw_only=True):
    """`severity` is the worst that it has had. It has no `end` while any member fires."""

    id: int
    title: str
    start: datetime
    end: datetime | None
    severity: Severity
    models: list[str]
    shared: list[Shared]
    cause: Why | None
    members: list[Member]

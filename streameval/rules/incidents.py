"""Which alerts form one incident, and what those have in common.

Alerts are grouped by their kind and their time, and not by their cause. So two faults that begin by
chance within the same minutes are one incident, in which each model has its own cause.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from streameval.config import Config
from streameval.results import (
    LEVELS,
    Change,
    Incident,
    Member,
    Mute,
    Severity,
    Shared,
    Subject,
    Why,
)
from streameval.rules.health import CHECKS, EARLY_FALL
from streameval.stats.metrics import MEASURES

_MAX_GAP = timedelta(minutes=10)  # between the starts of two models' alerts
_MAX_GATHERING = timedelta(hours=1)  # between the first of them and the last
_OLD_WARNING = timedelta(days=1)  # after which a warning says nothing of what else begins


class _Wave(NamedTuple):
    """When the first and the latest model of an incident got an alert of one kind and level."""

    incident: int
    first: datetime
    latest: datetime


class Grouping:
    """Gives each alert its incident as it starts or turns critical, so that nothing has to wait."""

    def __init__(self) -> None:
        self._waves: dict[tuple[str, Severity | None], _Wave] = {}
        self._ended: dict[str | None, Change] = {}  # of each model, the alert that ended last

    def incident(self, alert: Change, firing: Iterable[Change], new: int) -> int:
        """`firing` are the open changes of its model, and `new` is the id for a new incident."""
        kind, time = _kind(alert), alert.time
        ours = [
            other
            for other in firing
            if other.severity == "critical" or time - other.time < _OLD_WARNING
        ]
        ended = self._ended.get(alert.model)
        if ended and _kind(ended) == kind and time - ended.time < _MAX_GAP:
            ours.append(ended)
        alike = [other for other in ours if _kind(other) == kind]
        for other in alike:
            if other.incident and LEVELS.index(other.severity) >= LEVELS.index(alert.severity):
                return other.incident
        # A model that had a warning leaves its incident only for others that have turned critical.
        levels: list[Severity] = ["critical"] if alike else ["critical", "warning"]
        waves = (self._waves.get((kind, level)) for level in levels)
        incidents = [
            *(wave.incident for wave in waves if wave and _takes_more_models(wave, time)),
            *(other.incident for other in (*alike, *ours) if other.incident),
            new,
        ]
        self.note_start(replace(alert, incident=incidents[0]))
        return incidents[0]

    def note_start(self, alert: Change) -> None:
        if alert.incident:
            wave = self._waves.get(key := (_kind(alert), alert.severity))
            first = wave.first if wave and wave.incident == alert.incident else alert.time
            self._waves[key] = _Wave(alert.incident, first, alert.time)

    def note_end(self, alert: Change, time: datetime, *, was_the_last: bool) -> None:
        """Once an incident is over, only a model of its own can take it up again, by flickering."""
        self._ended[alert.model] = replace(alert, time=time)
        if was_the_last:
            self._waves = {
                key: wave for key, wave in self._waves.items() if wave.incident != alert.incident
            }


def _takes_more_models(wave: _Wave, time: datetime) -> bool:
    return abs(time - wave.latest) < _MAX_GAP and time - wave.first < _MAX_GATHERING


def _kind(alert: Change) -> str:
    """Alerts of several models have one cause only if they are of one kind."""
    if alert.check == "events":
        return "predictions"
    if alert.window or alert.check == EARLY_FALL:
        return "metrics"
    return CHECKS[alert.check].feed or alert.check


def incidents(
    changes: Iterable[Change], config: Config, mute_of: Callable[[Change], Mute | None]
) -> list[Incident]:
    """From the changes of the record in their order; oldest first."""
    members: dict[int, dict[Subject, Member]] = {}
    latest: dict[Subject, int] = {}  # an alert may change its incident as it turns critical
    unnumbered: dict[str | None, int] = {}  # release 0.2.0 had one incident for each model
    for change in (change for change in changes if change.severity or change.previous):
        if not (number := change.incident):
            number = unnumbered.get(change.model, 0)
            if all(member.end for member in members.get(number, {}).values()):
                number = unnumbered[change.model] = -len(members) - 1
        known, former = members.setdefault(number, {}), latest.get(change.subject, number)
        if former != number and (left := members[former].get(change.subject)) and not left.end:
            members[former][change.subject] = replace(left, end=change.time, severity=None)
        latest[change.subject] = number
        if member := _updated(known.get(change.subject), change):
            known[change.subject] = member
    found = [
        _incident(number, [*known.values()], config, mute_of)
        for number, known in members.items()
        if known
    ]
    return sorted(found, key=lambda incident: incident.start)


def _updated(member: Member | None, change: Change) -> Member | None:
    if not member:  # an end is left over if its start has expired
        return (
            Member(alert=change, start=change.time, end=None, severity=change.severity)
            if change.severity
            else None
        )
    is_worse = LEVELS.index(change.severity) > LEVELS.index(member.alert.severity)
    alert = replace(change if is_worse else member.alert, cause=change.cause or member.alert.cause)
    end = None if change.severity else change.time
    return replace(
        member, alert=alert, end=end, severity=change.severity, recovered=change.recovered
    )


def _incident(
    number: int, members: list[Member], config: Config, mute_of: Callable[[Change], Mute | None]
) -> Incident:
    members.sort(
        key=lambda member: (-LEVELS.index(member.alert.severity), bool(member.alert.about))
    )
    alerts, ends = [member.alert for member in members], [member.end for member in members]
    return Incident(
        id=number,
        title=f"{whose(alerts) or 'The monitor'}: {faults(alerts)}",
        start=min(member.start for member in members),
        end=None if None in ends else max(filter(None, ends)),
        severity=alerts[0].severity or "warning",
        models=models_of(alerts),
        shared=[*shared(alerts, config)],
        cause=cause_of(alerts),
        members=[
            member if member.end else replace(member, muted=mute_of(member.alert))
            for member in members
        ],
    )


def models_of(alerts: Iterable[Change]) -> list[str]:
    return sorted({alert.model for alert in alerts if alert.model})


def whose(alerts: Sequence[Change]) -> str | None:
    """The model, or how many there are."""
    models = models_of(alerts)
    return f"{len(models)} models" if len(models) > 1 else next(iter(models), None)


def faults(alerts: Sequence[Change]) -> str:
    """The first few things that are wrong. A part is named only if its whole is not among them."""
    wholes = {(alert.check, alert.side) for alert in alerts if not alert.about}
    names = (
        fault(alert)
        for alert in alerts
        if not (alert.segment and (alert.check, alert.side) in wholes)
    )
    return ", ".join([*dict.fromkeys(names)][:3])


def fault(alert: Change) -> str:
    if alert.champion:
        return f"against {alert.champion}"
    if not alert.window:
        return CHECKS[alert.check].title
    where = f" for {part}" if (part := alert.about) else ""
    if alert.check == "events":
        return f"too {'few' if alert.side == 'low' else 'many'} predictions{where}"
    return f"{MEASURES[alert.check].title} too {alert.side}{where}"


def cause_of(alerts: Iterable[Change]) -> Why | None:
    """The cause that most of the models have, if any has one."""
    causes = [(alert.model, alert.cause) for alert in alerts if alert.cause]
    of_models = {(model, cause.kind, cause.field) for model, cause in causes}
    models = Counter((kind, field) for _, kind, field in of_models)
    return max(
        (cause for _, cause in causes),
        key=lambda cause: (cause.kind != "unexplained", models[cause.kind, cause.field]),
        default=None,
    )


def shared(alerts: Sequence[Change], config: Config) -> Iterator[Shared]:
    """Of several models. A feature counts if it is broken in most of those that are explained."""
    if len(models := models_of(alerts)) < 2:
        return
    broken = {alert.model: alert.cause.broken for alert in alerts if alert.cause}
    counts = Counter(name for names in broken.values() for name in names)
    yield from (
        Shared("feature", name) for name, count in counts.items() if count > len(broken) / 2
    )
    feeds = {CHECKS[alert.check].feed if alert.check in CHECKS else None for alert in alerts}
    if len(feeds) == 1 and (feed := feeds.pop()):
        yield Shared("feed", feed)
    tags = set.intersection(*({*config.model(name).tags.items()} for name in models))
    yield from (Shared("tag", f"{name}={value}") for name, value in sorted(tags))

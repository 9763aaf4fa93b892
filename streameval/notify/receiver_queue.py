"""What one receiver is due to hear, and when. Each model's changes go in order."""

import logging
import secrets
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import chain

from msgspec import Struct, field
from msgspec.structs import replace

from streameval.events.times import as_datetime
from streameval.monitor.engine import Engine
from streameval.notify import messages
from streameval.notify.receivers import Failure, Receiver
from streameval.query.explainer import Explainer, Worked, gravest_first
from streameval.results import Change, Delivery, Subject
from streameval.rules import readings

log = logging.getLogger(__name__)

_GIVEN_UP_AFTER = timedelta(days=7)
_LONGEST_PAUSE = 60.0
_MOMENT = timedelta(seconds=3)
_BACKLOG = 3  # messages of one model; any more that are due at once are made one

_Changes = dict[int, Change]
_Levels = dict[Subject, int]


class _Incident(Struct, frozen=True):
    """The alerts of a model that the receiver believes to be firing, and when it last heard."""

    model: str | None
    time: datetime
    levels: list[tuple[Subject, int]]
    fingerprint: int = field(name="mark")  # of the address that heard it
    topic: str | None = None  # release 0.2.0 did not store it


class ReceiverQueue:
    def __init__(self, engine: Engine, receiver: Receiver, explainer: Explainer) -> None:
        self._engine, self._log, self.receiver = engine, engine.alert_log, receiver
        self._explainer = explainer
        self._incidents: dict[str | None, _Incident] = {}
        for stored in engine.notes("told", list[_Incident]).get(receiver.name, []):
            topic = stored.topic or messages.topic_by_address(engine.config, stored.model)
            self._incidents[stored.model] = replace(stored, topic=topic)
        self._monitor_id = _monitor_id(engine)
        self._failures: dict[str | None, tuple[int, datetime]] = {}  # how many, and the last

    @property
    def is_failing(self) -> bool:
        return bool(self._failures)

    def catch_up(self) -> None:
        """A new address, or a receiver that wants more than it did, hears of what is firing."""
        name, opened = self.receiver.name, self._log.open
        due = {change.subject for change in self._log.waiting(name).values()}
        for incident in [*self._incidents.values()]:
            levels = dict(incident.levels)
            if incident.fingerprint != self.receiver.fingerprint:
                ending = due - opened.keys()
                levels = {subject: level for subject, level in incident.levels if subject in ending}
            self._remember(incident.model, incident.time, levels)
        known = {subject for incident in self._incidents.values() for subject, _ in incident.levels}
        wanted = {subject for subject, alert in opened.items() if self.receiver.wants(alert)}
        unheard = (
            subject
            for subject in wanted - known - due
            if self.receiver.level(opened[subject].severity)
        )
        self._log.resend(unheard, name)

    def step(self) -> None:
        """Send all that is due. One model's failure holds up no other."""
        waiting: defaultdict[str | None, _Changes] = defaultdict(dict)
        for number, change in self._log.waiting(self.receiver.name).items():
            waiting[change.model][number] = change
        models = dict.fromkeys([*waiting, *self._incidents])
        self._failures = {
            model: failures for model, failures in self._failures.items() if model in models
        }
        for model in models:
            now = as_datetime(self._engine.now())
            count, failed = self._failures.get(model, (0, now))
            if count and abs(now - failed).total_seconds() < min(2.0**count / 2, _LONGEST_PAUSE):
                continue
            if model in waiting:
                if not self._awaits_cause(waiting[model].values(), now):
                    self._deliver_due(model, waiting[model], now)
            elif ends := self._unheard_ends(self._incidents[model], now):
                self._send_ends(self._incidents[model], ends, now)
            else:
                self._repeat(self._incidents[model], now)

    def _awaits_cause(self, changes: Iterable[Change], now: datetime) -> bool:
        """Begins the explanation. The oldest change waits for it only for a moment."""
        alert, oldest = _explicable(changes := [*changes]), changes[0].time
        return bool(
            alert and not self._explanation(alert) and timedelta(0) <= now - oldest < _MOMENT
        )

    def _explanation(self, alert: Change) -> Worked | None:
        return self._explainer.of_alert(alert)

    def _due(self, changes: _Changes, now: datetime) -> list[list[_Changes]]:
        """For each message, its groups. A group is the changes within `wait` of its first."""
        wait, groups = self.receiver.settings.wait, list[tuple[datetime, _Changes]]()
        for number, change in changes.items():
            if not groups or change.time > groups[-1][0] + wait:
                groups.append((change.time, {}))
            groups[-1][1][number] = change
        due = [group for start, group in groups if not timedelta(0) <= now - start < wait]
        return [due[:-1], due[-1:]] if len(due) > _BACKLOG else [[group] for group in due]

    def _deliver_due(self, model: str | None, changes: _Changes, now: datetime) -> None:
        """Sends a model's messages in order. One that the service refuses holds up no other: it is
        tried again only until a later one has got through."""
        name, incident = self.receiver.name, self._incidents.get(model)
        levels = dict(incident.levels if incident else ())
        unsent: _Changes = {}
        refused: list[int] = []
        for groups in self._due(changes, now):
            unsent.update(chain.from_iterable(group.items() for group in groups))
            news = self._news(model, groups, levels)
            if not news and refused:
                continue
            failure = self._send(model, [*news.values()], levels, now) if news else None
            if failure and failure.is_refusal:
                refused += news
                continue
            if failure:
                break
            incident = self._incidents.get(model)
            with self._log.together():
                self._log.deliver(unsent, Delivery(name, "folded", now))
                self._log.deliver(refused, Delivery(name, "failed", now))
                self._log.deliver(news, Delivery(name, "sent", now))
                self._remember(model, incident.time if incident and not news else now, levels)
            self._failures.pop(model, None)
            unsent, refused = {}, []
        old = [number for number, change in unsent.items() if now - change.time > _GIVEN_UP_AFTER]
        self._log.deliver(old, Delivery(name, "failed", now))

    def _news(self, model: str | None, groups: list[_Changes], levels: _Levels) -> _Changes:
        """The changes that are worth a message, oldest first. It brings `levels` up to date."""
        news: _Changes = {}
        for group in groups:
            for number in {change.subject: number for number, change in group.items()}.values():
                change = group[number]
                heard = self.receiver.level(change.severity) if self.receiver.follows(model) else 0
                before, levels[change.subject] = levels.get(change.subject, 0), heard
                if heard > before or (before and not heard) or change.verdict:
                    news[number] = change
        return dict(sorted(news.items()))

    def _unheard_ends(self, incident: _Incident, now: datetime) -> list[Change]:
        """An end for each alert that the receiver believes in and will hear no more of.

        A reset deletes the changes that wait, and a receiver may stop following an alert.
        """
        with self._log.lock:
            opened, waiting = self._log.open, self._log.waiting(self.receiver.name)
        if any(change.model == incident.model for change in waiting.values()):
            return []
        ends = []
        for subject, _ in incident.levels:
            if not (alert := opened.get(subject)):
                ends.append(readings.ended(subject, "its record is gone", now))
            elif not (
                self.receiver.follows(incident.model) and self.receiver.level(alert.severity)
            ):
                ends.append(readings.ended(subject, "this receiver no longer follows it", now))
        return ends

    def _send_ends(self, incident: _Incident, ends: list[Change], now: datetime) -> None:
        levels = dict(incident.levels) | {end.subject: 0 for end in ends}
        if not self._send(incident.model, ends, levels, now):
            self._remember(incident.model, now, levels)

    def _repeat(self, incident: _Incident, now: datetime) -> None:
        every, levels = self.receiver.settings.repeat, dict(incident.levels)
        if every and abs(now - incident.time) >= every:
            standing = self._log.present(levels)
            if standing and not self._send(incident.model, standing, levels, now, repeated=True):
                self._remember(incident.model, now, levels)

    def _send(
        self,
        model: str | None,
        changes: list[Change],
        levels: _Levels,
        now: datetime,
        *,
        repeated: bool = False,
    ) -> Failure | None:
        worst, config = max(levels.values()), self._engine.config
        worked = (
            self._explanation(alert) if not repeated and (alert := _explicable(changes)) else None
        )
        why = worked.explanation if worked else None
        failure = self.receiver.send(
            messages.of_changes(changes, worst, config, self._topic(model), why, repeated=repeated)
        )
        was_failing, (count, _) = self.is_failing, self._failures.pop(model, (0, now))
        if failure:
            self._failures[model] = min(count + 1, 20), as_datetime(self._engine.now())
        if failure and not was_failing:
            log.error(
                "cannot notify %s, and will go on trying: %s", self.receiver.name, failure.cause
            )
        elif was_failing and not self.is_failing:
            log.info("%s gets its messages again", self.receiver.name)
        return failure

    def _topic(self, model: str | None) -> str:
        """An incident that is open keeps its topic until it is resolved."""
        incident = self._incidents.get(model)
        return (
            incident.topic if incident and incident.topic else f"{self._monitor_id} {model or ''}"
        )

    def _remember(self, model: str | None, time: datetime, levels: _Levels) -> None:
        """Saves what the receiver now believes. With nothing firing, the incident is closed."""
        firing = [(subject, level) for subject, level in levels.items() if level]
        self._incidents[model] = _Incident(
            model, time, firing, self.receiver.fingerprint, self._topic(model)
        )
        if not firing:
            del self._incidents[model]
        self._log.put("told", self.receiver.name, [*self._incidents.values()])
        self._log.save()


def _monitor_id(engine: Engine) -> str:
    """A random name, kept in the state, that tells this monitor's incidents from any other's."""
    with engine.alert_log.together():
        if not (name := engine.notes("monitor", str).get("")):
            engine.alert_log.put("monitor", "", name := secrets.token_hex(16))
    return name


def _explicable(changes: Iterable[Change]) -> Change | None:
    """The gravest alert that still stands, of those that can be explained."""
    return next(iter(gravest_first({change.subject: change for change in changes}.values())), None)

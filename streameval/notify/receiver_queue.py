"""What one receiver is due to hear, and when. Each incident's changes go in order.

A waiting message is stored with its alert, and is marked only once it has been sent. So a kill
loses none, but one may come twice. Waiting messages go by the receiver's name. A receiver that is
removed hears no more, so the incidents on its pager stay open.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import chain

from msgspec.structs import replace

from streameval.events.times import as_datetime
from streameval.monitor.engine import Engine
from streameval.notify import messages
from streameval.notify.receivers import Failure, Receiver
from streameval.query.explainer import Explainer, gravest_first
from streameval.results import Change, Delivery, Mute, Segment, Subject
from streameval.rules import readings
from streameval.rules.alert_log import Told

log = logging.getLogger(__name__)

_GIVEN_UP_AFTER = timedelta(days=7)
_LONGEST_PAUSE = 60.0
_MOMENT = timedelta(seconds=3)
_BACKLOG = 3  # messages of one incident; any more that are due at once are made one
_PARTLY_OVER = timedelta(hours=1)  # that the ends of some alerts wait for those of the others

_Changes = dict[int, Change]
_Levels = dict[Subject, int]
_Key = int | str | None  # a change's `incident_key`


class ReceiverQueue:
    def __init__(self, engine: Engine, receiver: Receiver, explainer: Explainer) -> None:
        self._engine, self._log, self.receiver = engine, engine.alert_log, receiver
        self._explainer = explainer
        self._told: dict[_Key, Told] = {}
        for stored in engine.notes("told", list[Told]).get(receiver.name, []):
            topic = stored.topic or messages.topic_by_address(engine.config, stored.key)
            self._told[stored.key] = replace(stored, topic=topic)
        self._log.put("told", receiver.name, [*self._told.values()])  # an address may change
        self._monitor_id = engine.identity
        self._failures: dict[_Key, tuple[int, datetime]] = {}  # how many, and the last
        self._mutes: list[Mute] = []  # those that were active when it last caught up

    @property
    def is_failing(self) -> bool:
        return bool(self._failures)

    def catch_up(self) -> None:
        """A new address, a receiver that wants more, or the end of a mute brings what is firing."""
        name, opened, now = self.receiver.name, self._log.open, as_datetime(self._engine.now())
        self._mutes = self._engine.mutes.active(now)
        due = {change.subject for change in self._log.waiting(name).values()}
        for told in [*self._told.values()]:
            if told.fingerprint != self.receiver.fingerprint:
                ending = due - opened.keys()
                self._remember(
                    told.key,
                    told.time,
                    {subject: level for subject, level in told.levels if subject in ending},
                )
        unheard = (
            subject
            for subject, alert in opened.items()
            if self._heard(alert) > self._believed(alert) and not self._is_muted(alert, now)
        )
        self._log.resend(unheard, name)

    def step(self) -> None:
        """Send all that is due. One incident's failure holds up no other."""
        waiting = self._waiting(as_datetime(self._engine.now()))
        keys = dict.fromkeys([*waiting, *self._told])
        self._failures = {key: failures for key, failures in self._failures.items() if key in keys}
        for key in keys:
            now = as_datetime(self._engine.now())
            count, failed = self._failures.get(key, (0, now))
            if count and abs(now - failed).total_seconds() < min(2.0**count / 2, _LONGEST_PAUSE):
                continue
            if key in waiting and not self._awaits_cause(waiting[key].values(), now):
                self._deliver_due(key, waiting[key], now)
            if not (told := self._told.get(key)) or (key in waiting and key in self._failures):
                continue
            if moved := self._moved(told):
                self._hand_over(told, moved, now)
            elif key not in waiting and (ends := self._unheard_ends(told, now)):
                self._send_ends(told, ends, now)
            else:
                self._repeat(told, now)

    def _waiting(self, now: datetime) -> dict[_Key, _Changes]:
        """The changes that wait, by incident, without the muted and the outdated.

        A change is outdated if its alert fires again, under a mute or in another incident. An end
        is never muted, so that a pager hears it.
        """
        if self._engine.mutes.active(now) != self._mutes:
            self.catch_up()
        name, waiting = self.receiver.name, defaultdict[_Key, _Changes](dict)
        with self._log.together():
            changes = self._log.waiting(name)
            opened = self._log.open if changes else {}
            for number, change in changes.items():
                latest = opened.get(change.subject)
                if (self._heard(change) or change.verdict) and self._is_muted(change, now):
                    self._log.deliver([number], Delivery(name, "muted", now))
                elif (
                    latest
                    and self._heard(latest)
                    and (latest.incident_key != change.incident_key or self._is_muted(latest, now))
                ):
                    self._log.deliver([number], Delivery(name, "folded", now))
                else:
                    waiting[change.incident_key][number] = change
        return waiting

    def _believed(self, alert: Change) -> int:
        """The level at which the receiver believes an alert to be, in the alert's own incident."""
        told = self._told.get(alert.incident_key)
        return dict(told.levels).get(alert.subject, 0) if told else 0

    def _moved(self, told: Told) -> list[Subject]:
        """Those of its alerts that the receiver has since heard of in another incident."""
        alerts = self._log.present(subject for subject, _ in told.levels)
        return [
            alert.subject
            for alert in alerts
            if alert.incident_key != told.key and self._believed(alert)
        ]

    def _hand_over(self, told: Told, moved: list[Subject], now: datetime) -> None:
        """People need not hear of that, but a pager must close an incident that is left empty."""
        levels = dict(told.levels) | dict.fromkeys(moved, 0)
        if self.receiver.is_a_pager and not any(levels.values()):
            ends = [
                readings.ended(subject, "it has joined another incident", now) for subject in moved
            ]
            self._send_ends(told, ends, now)
        else:
            self._remember(told.key, told.time, levels)

    def _is_muted(self, change: Change, now: datetime) -> bool:
        return bool(self._engine.mutes.of(change.model, change.check, now))

    def _heard(self, change: Change) -> int:
        return self.receiver.level(change.severity) if self.receiver.follows(change.model) else 0

    def _awaits_cause(self, changes: Iterable[Change], now: datetime) -> bool:
        """Begins the explanation. The oldest change waits for it only for a moment."""
        alert, oldest = _explicable(changes := [*changes]), changes[0].time
        is_new = timedelta(0) <= now - oldest < _MOMENT
        return bool(alert and not self._explainer.of_alert(alert) and is_new)

    def _due(self, changes: _Changes, levels: _Levels, now: datetime) -> list[list[_Changes]]:
        """For each message, its groups. A group is the changes within `wait` of its first.

        One that neither makes the incident worse nor ends it goes with the next, or an hour later.
        """
        wait, groups = self.receiver.settings.wait, list[tuple[datetime, _Changes]]()
        for number, change in changes.items():
            if not groups or change.time > groups[-1][0] + wait:
                groups.append((change.time, {}))
            groups[-1][1][number] = change
        due, held = list[_Changes](), _Changes()
        for start, group in groups:
            if timedelta(0) <= now - start < wait:
                break
            held |= group
            after = levels | {change.subject: self._heard(change) for change in held.values()}
            is_worse = any(
                level > levels.get(subject, 0) and not _is_echo(subject, level, levels, after)
                for subject, level in after.items()
            )
            is_overdue = start - min(change.time for change in held.values()) > _PARTLY_OVER
            has_verdict = any(change.verdict for change in group.values())
            if is_worse or is_overdue or has_verdict or not any(after.values()):
                due, held, levels = [*due, held], {}, after
        if held and abs(now - min(change.time for change in held.values())) > _PARTLY_OVER:
            due.append(held)
        return [due[:-1], due[-1:]] if len(due) > _BACKLOG else [[group] for group in due]

    def _deliver_due(self, key: _Key, changes: _Changes, now: datetime) -> None:
        """Sends an incident's messages in order. One that the service refuses holds up no other: it
        is tried again only until a later one has got through."""
        name, told = self.receiver.name, self._told.get(key)
        levels = dict(told.levels if told else ())
        unsent: _Changes = {}
        refused: list[int] = []
        for groups in self._due(changes, levels, now):
            unsent.update(chain.from_iterable(group.items() for group in groups))
            news = self._news(groups, levels)
            if not news and refused:
                continue
            failure = self._send(key, self._as_of_now(news), levels) if news else None
            if failure and failure.is_refusal:
                refused += news
                continue
            if failure:
                break
            told = self._told.get(key)
            with self._log.together():
                self._log.deliver(unsent, Delivery(name, "folded", now))
                self._log.deliver(refused, Delivery(name, "failed", now))
                self._log.deliver(news, Delivery(name, "sent", now))
                self._remember(key, told.time if told and not news else now, levels)
            self._failures.pop(key, None)
            unsent, refused = {}, []
        old = [number for number, change in unsent.items() if now - change.time > _GIVEN_UP_AFTER]
        self._log.deliver(old, Delivery(name, "failed", now))

    def _news(self, groups: list[_Changes], levels: _Levels) -> _Changes:
        """The changes that are worth a message, oldest first. It brings `levels` up to date."""
        news: _Changes = {}
        for group in groups:
            known, latest = (
                dict(levels),
                {change.subject: number for number, change in group.items()},
            )
            levels |= {subject: self._heard(group[number]) for subject, number in latest.items()}
            for subject, number in latest.items():
                before, heard = known.get(subject, 0), levels[subject]
                if _is_echo(subject, max(before, heard), known, levels):
                    continue
                if heard > before or (before and not heard) or group[number].verdict:
                    news[number] = group[number]
        return dict(sorted(news.items()))

    def _as_of_now(self, news: _Changes) -> list[Change]:
        """An alert may have eased below what the receiver follows, and have ended since."""
        opened = self._log.open
        return [
            readings.ended(change.subject, "it no longer fires", change.time)
            if change.severity and not self._heard(change) and change.subject not in opened
            else change
            for change in news.values()
        ]

    def _unheard_ends(self, told: Told, now: datetime) -> list[Change]:
        """An end for each alert that the receiver believes in and will hear no more of.

        A reset deletes the changes that wait, and a receiver may stop following an alert.
        """
        with self._log.lock:
            opened, waiting = self._log.open, self._log.waiting(self.receiver.name)
        if any(change.incident_key == told.key for change in waiting.values()):
            return []
        ends = []
        for subject, _ in told.levels:
            if not (alert := opened.get(subject)):
                ends.append(readings.ended(subject, "it no longer fires", now))
            elif not self._heard(alert):
                ends.append(readings.ended(subject, "this receiver no longer follows it", now))
        return ends

    def _send_ends(self, told: Told, ends: list[Change], now: datetime) -> None:
        levels = dict(told.levels) | {end.subject: 0 for end in ends}
        if not self._send(told.key, ends, levels):
            self._remember(told.key, now, levels)

    def _repeat(self, told: Told, now: datetime) -> None:
        """Remind of what still fires: as often as the receiver asks, and at the end of its mute."""
        every, levels, mutes = self.receiver.settings.repeat, dict(told.levels), self._engine.mutes
        is_due = bool(every and abs(now - told.time) >= every)
        ended = [mute for mute in mutes.all if told.time < mute.end <= now]
        standing = [
            alert
            for alert in (self._log.present(levels) if is_due or ended else ())
            if alert.incident_key == told.key
            if self._heard(alert) and not self._is_muted(alert, now)
            if is_due or any(mutes.covers(mute, alert.model, alert.check) for mute in ended)
        ]
        is_worse = any(self._heard(alert) > levels[alert.subject] for alert in standing)
        levels |= {alert.subject: self._heard(alert) for alert in standing}
        if standing and not is_worse and not self._send(told.key, standing, levels, repeated=True):
            self._remember(told.key, now, levels)

    def _send(
        self, key: _Key, changes: list[Change], levels: _Levels, *, repeated: bool = False
    ) -> Failure | None:
        worst, config = max(levels.values()), self._engine.config
        alert = None if repeated else _explicable(changes)
        worked = self._explainer.of_alert(alert) if alert else None
        why = worked.explanation if worked else None
        failure = self.receiver.send(
            messages.of_changes(changes, worst, config, self._topic(key), why, repeated=repeated)
        )
        was_failing, (count, _) = self.is_failing, self._failures.pop(key, (0, None))
        if failure:
            self._failures[key] = min(count + 1, 20), as_datetime(self._engine.now())
        if failure and not was_failing:
            log.error(
                "cannot notify %s, and will go on trying: %s", self.receiver.name, failure.cause
            )
        elif was_failing and not self.is_failing:
            log.info("%s gets its messages again", self.receiver.name)
        return failure

    def _topic(self, key: _Key) -> str:
        """An incident that is open keeps its topic until it is resolved."""
        told = self._told.get(key)
        return told.topic if told and told.topic else f"{self._monitor_id} {key!r}"

    def _remember(self, key: _Key, time: datetime, levels: _Levels) -> None:
        """Saves what the receiver now believes. With nothing firing, the incident is closed."""
        firing = [(subject, level) for subject, level in levels.items() if level]
        self._told[key] = Told(key, time, firing, self.receiver.fingerprint, self._topic(key))
        if not firing:
            del self._told[key]
        self._log.put("told", self.receiver.name, [*self._told.values()])
        self._log.save()


def _is_echo(subject: Subject, level: int, before: _Levels, after: _Levels) -> bool:
    """Whether a segment only follows its whole model, which was and is at least as grave."""
    whole = subject._replace(about=None)
    least = min(before.get(whole, 0), after.get(whole, 0))
    return isinstance(subject.about, Segment) and least >= max(level, 1)


def _explicable(changes: Iterable[Change]) -> Change | None:
    """The gravest alert that still stands, of those that can be explained."""
    return next(iter(gravest_first({change.subject: change for change in changes}.values())), None)

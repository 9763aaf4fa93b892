"""The record of every change of level. It is also the outbox, since each lists its deliveries.

Memory comes first and the disk follows, so that a full disk holds up no message.
"""

import logging
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from threading import RLock

from msgspec import Struct, field
from msgspec.structs import replace

from streameval.config.durations import microseconds
from streameval.errors import StoreUnavailable, TooLarge, printable, shown
from streameval.events.times import EPOCH
from streameval.panes.axes import FIRST, LAST
from streameval.results import LEVELS, Change, Delivery, Subject, Why
from streameval.rules.incidents import Grouping
from streameval.rules.readings import ACTIONS, MILESTONES
from streameval.storage.blobs import encoded_note
from streameval.storage.store import Note, Store

log = logging.getLogger(__name__)

LISTED = 100_000
_SEARCHED = 1000


class Told(Struct, frozen=True):
    """The alerts of an incident that a receiver believes to be firing, and when it last heard."""

    key: int | str | None = field(name="model")  # a change's `incident_key`
    time: datetime
    levels: list[tuple[Subject, int]]
    fingerprint: int = field(name="mark")  # of the address that heard it
    topic: str | None = None  # release 0.2.0 did not store it


class AlertLog:
    """The changes that are open, waiting or unsaved, in front of the table that has them all.

    `lock` is taken after the windows' and before the store's.
    """

    def __init__(self, store: Store) -> None:
        self.lock, self._store = RLock(), store
        self.receivers: Callable[[Change], Iterable[str]] = lambda _: ()
        self._present: dict[Subject, Change] = {}  # the latest reading of each open subject
        self._open: dict[Subject, int] = {}
        sql = "SELECT number, CAST(content AS BLOB) FROM alerts WHERE open OR waiting ORDER BY 1"
        self._changes = store.intact("alerts", Change, store.run(sql))  # and later the unsaved
        self._unsaved: set[int] = set()
        self._grouping = Grouping()
        self._unsaved_notes: dict[tuple[Note, str], object] = {}
        self._number = store.run("SELECT coalesce(max(number), 0) FROM alerts")[0][0]
        for (number,) in store.run("SELECT number FROM alerts WHERE open ORDER BY 1"):
            if change := self._changes.get(number):
                self._open[change.subject], self._present[change.subject] = number, change
                if change.previous != "critical":
                    self._grouping.note_start(change)
        for end in self._changes.values():  # a receiver has yet to hear of it, and it may flicker
            if end.previous and not end.severity:
                alert = replace(end, severity=end.previous)
                self._grouping.note_end(alert, end.time, was_the_last=False)

    @property
    def open(self) -> dict[Subject, Change]:
        """The latest change of each subject that is firing."""
        with self.lock:
            return {subject: self._changes[number] for subject, number in self._open.items()}

    def present(self, subjects: Iterable[Subject]) -> list[Change]:
        """The latest reading of each of these that is firing."""
        with self.lock:
            return [self._present[subject] for subject in subjects if subject in self._present]

    @contextmanager
    def together(self) -> Iterator[None]:
        """What is done within is seen at once by others, and is saved in one transaction."""
        with self.lock:
            yield
            self.save()

    def enter(self, readings: Iterable[Change]) -> None:
        """Records each reading whose level differs from the last of its subject."""
        with self.lock:
            for reading in readings:
                before = self._present.pop(reading.subject, None)
                if before:
                    reading = replace(reading, cause=before.cause, incident=before.incident)
                previous = before.severity if before else None
                if LEVELS.index(reading.severity) > LEVELS.index(previous):
                    reading = replace(reading, incident=self._incident(reading))
                if reading.severity:
                    self._present[reading.subject] = reading
                if reading.severity != previous:
                    self._add(replace(reading, previous=previous))
                if before and not reading.severity:
                    is_last = all(
                        other.incident != before.incident for other in self._present.values()
                    )
                    self._grouping.note_end(before, reading.time, was_the_last=is_last)

    def _incident(self, alert: Change) -> int:
        numbers = (number for subject, number in self._open.items() if subject.model == alert.model)
        firing = map(self._changes.__getitem__, numbers)
        return self._grouping.incident(alert, firing, self._number + 1)

    def explain(self, alert: Change, cause: Why) -> None:
        """Store the cause of an alert, if it still fires. Its later changes take that over."""
        with self.together():
            if number := self._open.get(alert.subject):
                self._changes[number] = replace(self._changes[number], cause=cause)
                self._present[alert.subject] = replace(self._present[alert.subject], cause=cause)
                self._unsaved.add(number)

    def milestones(self, model: str) -> list[Change]:
        """A model's versions, settings, undos and notes, among its latest changes."""
        changes = self.listed(model, last=_SEARCHED)
        return [change for change in changes if change.check in MILESTONES]

    def announce(self, change: Change) -> None:
        """Records a change that has no level, and so does not stay open."""
        with self.lock:
            self._add(change)

    def record(self, changes: Iterable[Change], by: str | None = None) -> None:
        """Announce and save what has been done, with the name of the token that asked for it."""
        with self.together():
            for change in changes:
                signed = replace(change, by=by, message=f"{change.message} (By {by}.)")
                self._add(signed if by else change)

    def waiting(self, receiver: str) -> dict[int, Change]:
        """The changes that a receiver has yet to hear of, by their numbers, oldest first."""
        wanted = Delivery(receiver)
        with self.lock:
            return {
                number: change
                for number, change in self._changes.items()
                if wanted in change.deliveries
            }

    def deliver(self, numbers: Iterable[int], delivery: Delivery) -> None:
        """Gives these changes a delivery, in place of any earlier one to its receiver."""
        with self.lock:
            for number in self._changes.keys() & numbers:
                change = self._changes[number]
                by_receiver = {sent.receiver: sent for sent in (*change.deliveries, delivery)}
                self._changes[number] = replace(change, deliveries=[*by_receiver.values()])
                self._unsaved.add(number)

    def resend(self, subjects: Iterable[Subject], receiver: str) -> None:
        with self.lock:
            self.deliver([self._open[subject] for subject in subjects], Delivery(receiver))

    def awaited(self) -> set[str]:
        """The receivers that any change waits for."""
        with self.lock:
            return {name for change in self._changes.values() for name in _awaited(change)}

    def put(self, kind: Note, name: str, value: object) -> None:
        """A note that is saved together with the changes."""
        with self.lock:
            self._unsaved_notes[kind, name] = value

    def save(self) -> None:
        """Writes all that has changed. What cannot be saved now is tried next time."""
        with self.lock, suppress(StoreUnavailable):
            if not (self._unsaved or self._unsaved_notes):
                return
            opened = {*self._open.values()}
            with self._store.transaction():
                for (kind, name), value in self._unsaved_notes.items():
                    self._store.put(kind, name, value)
                for number in self._unsaved:
                    self._store.replace("alerts", _row(number, self._changes[number], opened))
            self._unsaved, self._unsaved_notes = set(), {}
            self._changes = {
                number: change
                for number, change in self._changes.items()
                if number in opened or _awaited(change)
            }

    def listed(
        self, model: str | None, times: tuple[int, int] = (FIRST, LAST), last: int | None = None
    ) -> list[Change]:
        """Oldest first: all of them, or the `last` few."""
        of_model, values = ("AND model = ?", [*times, model]) if model else ("", [*times])
        sql = f"""SELECT number, CAST(content AS BLOB) FROM alerts WHERE time >= ? AND time < ?
            {of_model} ORDER BY time DESC LIMIT ?"""
        with self.lock:
            rows = self._store.run(sql, *values, last or LISTED + 1)
            unsaved = {number: self._changes[number] for number in self._unsaved}
        if len(rows) > LISTED:
            raise TooLarge(f"there are over {LISTED:,} changes: choose a model or a shorter time")
        found = self._store.intact("alerts", Change, rows) | {
            number: change
            for number, change in unsaved.items()
            if model in (None, change.model) and times[0] <= _time(change.time) < times[1]
        }
        changes = [found[number] for number in sorted(found)]
        return changes[-last:] if last else changes

    def of_incidents(self, model: str | None, since: int) -> list[Change]:
        """Enough of the record for the incidents that a model has had since a time. An incident's
        number is that of its first change."""
        changes = [*self.open.values(), *self.listed(model, (since, LAST), LISTED)]
        numbers = [
            change.incident or 0
            for change in changes
            if model in (None, change.model) and (change.severity or change.previous)
        ]
        if not numbers:
            return []
        rows = self._store.run("SELECT time FROM alerts WHERE number = ?", min(numbers))
        return self.listed(None, (rows[0][0] if rows else FIRST, LAST), LISTED)

    def forget(self, model: str) -> None:
        """Once the transaction that deleted its rows has succeeded. Its subjects must be ended."""
        with self.lock:
            self._changes = {
                number: change for number, change in self._changes.items() if change.model != model
            }
            self._open = {
                subject: number for subject, number in self._open.items() if number in self._changes
            }
            self._unsaved &= self._changes.keys()
            for kind in ("alerts", "versions", "volume"):
                self._unsaved_notes.pop((kind, model), None)

    def models(self) -> list[str | None]:
        """Those that have any saved change."""
        return [model for (model,) in self._store.run("SELECT DISTINCT model FROM alerts")]

    def rewrite(
        self, models: Iterable[str | None], edit: Callable[[Change], Change | None]
    ) -> None:
        """Edit every change of some models, or drop it. Raises if that cannot be saved."""
        sql = "SELECT number, CAST(content AS BLOB) FROM alerts WHERE model IS ?"
        with self.lock:
            for model in models:
                held = {
                    number: change
                    for number, change in self._changes.items()
                    if change.model == model
                }
                with self._store.transaction():
                    rows = self._store.run(sql, model)
                    stored = self._store.intact("alerts", Change, rows)
                    edited = {number: edit(change) for number, change in (stored | held).items()}
                    self._store.delete("alerts", (row[0] for row in rows if not edited.get(row[0])))
                    for number, change in edited.items():
                        if change and change != stored.get(number):
                            self._store.replace("alerts", _row(number, change, self._open.values()))
                for number, before in held.items():
                    self._put_in_place(number, before.subject, edited[number])

    def _put_in_place(self, number: int, subject: Subject, change: Change | None) -> None:
        is_open = self._open.get(subject) == number
        if change:
            self._changes[number] = change
            if is_open:
                self._present[subject] = change
            return
        del self._changes[number]
        self._unsaved.discard(number)
        if is_open:
            del self._open[subject], self._present[subject]

    def expire(self, until: Callable[[str | None], int]) -> None:
        """Inside a transaction. What is firing or waiting stays, however old."""
        done = "NOT (open OR waiting)"
        for model, oldest in self._store.run("SELECT model, min(time) FROM alerts GROUP BY 1"):
            if oldest < (time := until(model)):
                sql = f"DELETE FROM alerts WHERE model IS ? AND time < ? AND {done}"
                self._store.run(sql, model, time)

    def _add(self, change: Change) -> None:
        self._number += 1
        if earlier := self._open.pop(change.subject, None):
            self._unsaved.add(earlier)
        if change.severity:
            self._open[change.subject] = self._number
        deliveries = [*map(Delivery, self.receivers(change))]
        self._changes[self._number] = replace(change, deliveries=deliveries)
        self._unsaved.add(self._number)
        whose = f"model {shown(change.model)}" if change.model else "the monitor"
        if change.check in MILESTONES + ACTIONS:
            log.info("%s: %s", whose, printable(change.message))
            return
        log.log(
            logging.INFO if change.recovered or change.verdict else logging.WARNING,
            "alert %s: %s: %s",
            change.severity or change.verdict or ("cleared" if change.recovered else "let go"),
            whose,
            printable(change.message),
        )


def _row(number: int, change: Change, opened: Container[int]) -> tuple[object, ...]:
    state = number in opened, bool(_awaited(change))
    return number, _time(change.time), change.model, *state, encoded_note(change)


def _awaited(change: Change) -> list[str]:
    return [delivery.receiver for delivery in change.deliveries if delivery.status == "waiting"]


def _time(time: datetime) -> int:
    return microseconds(time - EPOCH)

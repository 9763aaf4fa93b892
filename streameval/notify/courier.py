"""What one receiver is due to hear, and when. Each model's changes go in order."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import chain

from msgspec import Struct

from streameval.analysis.explainer import Explainer, Worked
from streameval.events.times import as_datetime
from streameval.monitor.engine import Engine
from streameval.notify import messages
from streameval.notify.receivers import Receiver
from streameval.report import Change, Delivery, Subject

log = logging.getLogger(__name__)

_GIVEN_UP_AFTER = timedelta(days=7)
_LONGEST_PAUSE = 60.0
_MOMENT = timedelta(seconds=3)
_BACKLOG = 3  # messages of one model; any more that are due at once are made one

_Lot = dict[int, Change]
_Levels = dict[Subject, int]


class _Told(Struct, frozen=True):
    """What the receiver believes of a model, and when it last heard."""

    model: str | None
    time: datetime
    levels: list[tuple[Subject, int]]
    mark: int


class Courier:
    def __init__(self, engine: Engine, receiver: Receiver, explainer: Explainer) -> None:
        self._engine, self._log, self.receiver = engine, engine.alert_log, receiver
        self._explainer = explainer
        stored = engine.notes("told", list[_Told]).get(receiver.name, [])
        self._told = {each.model: each for each in stored}
        self._failures: dict[str | None, tuple[int, datetime]] = {}  # how many, and the last

    @property
    def is_failing(self) -> bool:
        return bool(self._failures)

    def catch_up(self) -> None:
        """A new address, or a receiver that wants more than it did, hears of what is firing."""
        name, opened = self.receiver.name, self._log.open
        due = {each.subject for each in self._log.waiting(name).values()}
        wanted = {s for s, each in opened.items() if self.receiver.wants(each)} | due
        for told in [*self._told.values()]:
            heard = wanted if told.mark == self.receiver.mark else due - opened.keys()
            self._tell(told.model, told.time, {s: n for s, n in told.levels if s in heard})
        known = {subject for told in self._told.values() for subject, _ in told.levels}
        unheard = (s for s in wanted - known - due if self.receiver.level(opened[s].severity))
        self._log.resend(unheard, name)

    def step(self) -> None:
        """Send all that is due. One model's failure holds up no other."""
        waiting: defaultdict[str | None, _Lot] = defaultdict(dict)
        for number, change in self._log.waiting(self.receiver.name).items():
            waiting[change.model][number] = change
        models = dict.fromkeys([*waiting, *self._told])
        self._failures = {m: each for m, each in self._failures.items() if m in models}
        for model in models:
            now = as_datetime(self._engine.now())
            count, failed = self._failures.get(model, (0, now))
            if count and abs(now - failed).total_seconds() < min(2.0**count / 2, _LONGEST_PAUSE):
                continue
            if model in waiting:
                if self._awaits_cause(waiting[model].values(), now):
                    continue
                for lots in self._due(waiting[model], now):
                    if not self._deliver(model, lots, now):
                        break
            else:
                self._repeat(self._told[model], now)

    def _awaits_cause(self, changes: Iterable[Change], now: datetime) -> bool:
        """Begins the explanation. The oldest change waits for it only for a moment."""
        alert, oldest = _explicable(changes := [*changes]), changes[0].time
        return bool(alert and not self._worked(alert) and timedelta(0) <= now - oldest < _MOMENT)

    def _worked(self, alert: Change) -> Worked | None:
        return self._explainer.of_alerts(alert.model or "", alert.time, renew=False)

    def _due(self, changes: _Lot, now: datetime) -> Iterator[list[_Lot]]:
        """For each message, its lots. A lot is the changes within `wait` of its first."""
        wait, lots = self.receiver.settings.wait, dict[int, tuple[datetime, _Lot]]()
        first = 0
        for number, change in changes.items():
            if not lots or change.time > lots[first][0] + wait:
                lots[first := number] = change.time, {}
            lots[first][1][number] = change
        ripe = [lot for start, lot in lots.values() if not timedelta(0) <= now - start < wait]
        merged = len(ripe) - 1 if len(ripe) > _BACKLOG else 0
        yield from filter(None, [ripe[:merged], *([lot] for lot in ripe[merged:])])

    def _deliver(self, model: str | None, lots: list[_Lot], now: datetime) -> bool:
        told, news = self._told.get(model), dict[int, Change]()
        levels = dict(told.levels if told else ())
        for lot in lots:
            for number in {each.subject: number for number, each in lot.items()}.values():
                change = lot[number]
                heard = self.receiver.follows(model) * self.receiver.level(change.severity)
                before, levels[change.subject] = levels.get(change.subject, 0), heard
                if heard > before or (before and not heard) or change.verdict:
                    news[number] = change
        name, numbers = self.receiver.name, [*chain.from_iterable(lots)]
        if news and not self._send(model, [news[n] for n in sorted(news)], levels, now):
            old = [
                n for lot in lots for n, each in lot.items() if now - each.time > _GIVEN_UP_AFTER
            ]
            self._log.deliver(old, Delivery(name, "failed", now))
            return False
        with self._log.together():
            self._log.deliver(numbers, Delivery(name, "folded", now))
            self._log.deliver(news, Delivery(name, "sent", now))
            self._tell(model, told.time if told and not news else now, levels)
        self._failures.pop(model, None)
        return True

    def _repeat(self, told: _Told, now: datetime) -> None:
        every, levels = self.receiver.settings.repeat, dict(told.levels)
        if every and abs(now - told.time) >= every:
            standing = self._log.present(levels)
            if standing and self._send(told.model, standing, levels, now, repeated=True):
                self._tell(told.model, now, levels)

    def _send(
        self,
        model: str | None,
        changes: list[Change],
        levels: _Levels,
        now: datetime,
        *,
        repeated: bool = False,
    ) -> bool:
        worst, config = max(levels.values()), self._engine.config
        worked = self._worked(alert) if not repeated and (alert := _explicable(changes)) else None
        why = worked.explanation if worked else None
        failure = self.receiver.send(
            messages.of_changes(changes, worst, config, why, repeated=repeated)
        )
        was_failing, (count, _) = self.is_failing, self._failures.pop(model, (0, now))
        if failure:
            self._failures[model] = min(count + 1, 20), as_datetime(self._engine.now())
        if failure and not was_failing:
            log.error("cannot notify %s, and will go on trying: %s", self.receiver.name, failure)
        elif was_failing and not self.is_failing:
            log.info("%s gets its messages again", self.receiver.name)
        return not failure

    def _tell(self, model: str | None, time: datetime, levels: _Levels) -> None:
        self._told[model] = _Told(
            model, time, [each for each in levels.items() if each[1]], self.receiver.mark
        )
        self._told = {name: each for name, each in self._told.items() if each.levels}
        self._log.put("told", self.receiver.name, [*self._told.values()])
        self._log.save()


def _explicable(changes: Iterable[Change]) -> Change | None:
    """The latest alert on a window that still stands."""
    standing = (each for each in {c.subject: c for c in changes}.values() if each.severity)
    alerts = [each for each in standing if each.window]
    return max(alerts, key=lambda each: each.time, default=None)

"""The verdict on each challenger, kept fresh from the kept events at a bounded cost."""

import time
from contextlib import ExitStack
from threading import Lock

from msgspec.structs import replace

from streameval.config import Config
from streameval.config.durations import microseconds
from streameval.errors import NotKept, StreamevalError, shown
from streameval.events.times import as_datetime
from streameval.monitor.engine import Engine, Kept
from streameval.panes.axes import LAST
from streameval.query.pairing import FollowedModel, judge, without_the_young
from streameval.query.predictions import within
from streameval.results import Challenge, Report
from streameval.rules import readings
from streameval.stats.challenge import verdict

_REST = 15  # times as long as a verdict took to work out, before the next
_QUICK = 0.5  # seconds; one that took less is worked out again whenever it is asked for
_LOCK_TIMEOUT = 10  # seconds that a request waits for one that is under way


class Challenges:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._lock = engine, Lock()
        self._trials: dict[str, _Trial] = {}
        self._announced = engine.notes("verdict", str)

    @property
    def latest(self) -> list[Challenge]:
        """The verdicts as they were last worked out."""
        config, trials = self._engine.config, self._trials
        return [
            trial.found
            if (trial := trials.get(name)) and trial.is_of(config)
            else _pending(config, name)
            for name in config.challengers()
        ]

    def refresh(self, *, asked: bool = False) -> None:
        config = self._engine.config
        if (config.challengers() or self._trials) and self._lock.acquire(timeout=_LOCK_TIMEOUT):
            try:
                self._refresh(config, asked)
            finally:
                self._lock.release()

    def added(self, report: Report, model: str | None, *, curves: bool) -> Report:
        """The report with the verdicts in which a model has a part, or with all."""
        self.refresh(asked=True)
        challenges = [
            challenge
            for challenge in self.latest
            if model in (None, challenge.model, challenge.champion)
        ]
        if not curves:
            challenges = [challenge.brief() for challenge in challenges]
        return replace(report, challenges=challenges)

    def record(self) -> None:
        """A new verdict goes into the record of alerts."""
        log = self._engine.alert_log
        for challenge in self.latest:
            with log.together():
                announced = self._announced.get(challenge.model, "undecided")
                if challenge.time and _is_news(challenge, announced):
                    self._announced[challenge.model] = challenge.verdict
                    log.put("verdict", challenge.model, challenge.verdict)
                    log.announce(readings.of_challenge(challenge, as_datetime(self._engine.now())))

    def close(self) -> None:
        if self._lock.acquire(timeout=_LOCK_TIMEOUT):
            for trial in self._trials.values():
                trial.close()
            self._lock.release()

    def _refresh(self, config: Config, asked: bool) -> None:
        before = self._trials
        self._trials = {
            name: trial
            if (trial := before.get(name)) and trial.is_of(config)
            else _Trial(config, name)
            for name in config.challengers()
        }
        for gone in set(before.values()) - set(self._trials.values()):
            gone.close()
        for trial in self._trials.values():
            trial.refresh(self._engine, asked)


class _Trial:
    """One challenger and its champion, followed through their event logs, and the verdict."""

    def __init__(self, config: Config, name: str) -> None:
        self._config, self._names = config, (name, config.model(name).challenges or "")
        self._followed: list[FollowedModel] = []
        self._read_under: object = None  # the state of the event logs; a change starts them anew
        self._cost = self._due_at = 0.0
        self._until, self._is_behind = 0, True
        self.found = _pending(config, name)

    def is_of(self, config: Config) -> bool:
        return all(config.model(name) == self._config.model(name) for name in self._names)

    def refresh(self, engine: Engine, asked: bool) -> None:
        now = engine.now()
        try:
            self._read(engine)
        except StreamevalError as error:
            self.close()
            message = f"There is no verdict, because {error}."
            self.found = replace(
                _pending(self._config, self._names[0]), message=message, time=as_datetime(now)
            )
            return
        delay = self._followed[1].settings.label_delay
        until = now - microseconds(delay) if delay else LAST
        self._is_behind |= bool(delay) and any(
            within(followed.predictions["times"], (self._until + 1, until + 1)).any()
            for followed in self._followed
        )
        is_due = time.monotonic() >= self._due_at or (asked and self._cost < _QUICK)
        if self._is_behind and is_due:
            began = time.monotonic()
            found, self._until, self._is_behind = self._judged(until), until, False
            if delay:
                found = without_the_young(found, delay)
            self.found, self._cost = replace(found, time=as_datetime(now)), time.monotonic() - began
            self._due_at = time.monotonic() + _REST * self._cost

    def close(self) -> None:
        for followed in self._followed:
            followed.close()
        self._followed, self._read_under = [], None

    def _read(self, engine: Engine) -> None:
        with ExitStack() as held:
            kept = [_kept(held, engine, name) for name in self._names]
            event_logs = [*filter(None, (kept_model.model.event_log for kept_model in kept))]
            first, _ = kept[0].model.writer.counters.span or (0, 0)
            # A rebuild or a reset gives a model another key, and an undo leads to a rebuild.
            read_under = (
                first,
                [kept_model.model.record.live for kept_model in kept],
                [(event_log.stored.undos, event_log.stored.lost) for event_log in event_logs],
                [kept_model.model.record.gap for kept_model in kept],
            )
            if read_under != self._read_under:
                self.close()
                since = first - microseconds(self._config.model(self._names[1]).id_lifetime)
                self._followed = [FollowedModel(self._config, name, since) for name in self._names]
                self._read_under, self._due_at, self._is_behind = read_under, 0, True
                for followed, kept_model in zip(self._followed, kept, strict=True):
                    trimmed = kept_model.base.counters.extent
                    gaps = trimmed, kept_model.base.counters.gap, kept_model.model.record.gap
                    followed.is_complete = not any(gap and gap.last >= first for gap in gaps)
            for followed, event_log in zip(self._followed, event_logs, strict=True):
                self._is_behind |= followed.catch_up(event_log)

    def _judged(self, until: int) -> Challenge:
        model, champion = self._followed
        found = judge(model, champion, until)
        if model.is_complete and champion.is_complete:
            return found
        message = f"{found.message} This is partial: some of the events are not kept."
        return replace(found, complete=False, message=message)


def _kept(held: ExitStack, engine: Engine, name: str) -> Kept:
    kept = held.enter_context(engine.kept(name)) if name in engine.models else None
    if not (kept and kept.model.writer.counters.span):
        raise NotKept(f"{shown(name)} has made no prediction yet")
    if not kept.model.event_log:
        raise NotKept(f"the events of {shown(name)} are not kept")
    return kept


def _pending(config: Config, name: str) -> Challenge:
    settings = config.model(name)
    message = "The verdict is being worked out from the kept events."
    return Challenge(
        model=name,
        champion=settings.challenges or "",
        tolerance=settings.tolerance,
        message=message,
    )


def _is_news(found: Challenge, announced: str) -> bool:
    """Whether to announce a verdict. One that has only just slipped back would flap."""
    if found.verdict == announced or not found.interval or found.difference is None:
        return found.verdict != announced
    low, high = (found.difference + 0.7 * (end - found.difference) for end in found.interval)
    narrower = verdict((low, high), found.tolerance)
    has_slipped = found.verdict == "undecided" or (announced, found.verdict) == (
        "better",
        "no_worse",
    )
    would_stand = narrower == announced or (announced, narrower) == ("no_worse", "better")
    return not (has_slipped and would_stand)

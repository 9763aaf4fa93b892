"""The check `early_fall` of each model with an outcome window, kept fresh at a bounded cost."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import NamedTuple

from msgspec.structs import replace

from streameval.config.durations import microseconds
from streameval.errors import NotFound, NotKept
from streameval.monitor.engine import Engine, Kept
from streameval.panes.axes import LAST
from streameval.query.label_history import LabelHistory
from streameval.query.predictions import KeptEvents
from streameval.query.vintages import (
    VintageRequest,
    kept_history,
    vintages,
    warning_of,
    with_losses,
)
from streameval.results import WARNING, Health, Subject, Vintages
from streameval.rules.health import EARLY_FALL
from streameval.stats.early_fall import WINDOWS_READ, EarlyLooks, Fall

MAX_PREDICTIONS = 20_000_000  # the latest kept events, which are all that is read
_REST = 30  # times as long as a look took, before the next
_QUICK = 0.5  # seconds; one that took less is taken again whenever it is asked for


class Looked(NamedTuple):
    """A model's latest predictions, and the fall that they show, if any."""

    events: KeptEvents
    history: LabelHistory
    fall: Fall | None


class _Last(NamedTuple):
    """What a look was of, how many seconds it took, and the time at which it ended."""

    state: object
    cost: float
    ended: int


class _GaveWay(Exception):
    """A look was broken off, for a request that needs the memory and the time."""


def look(engine: Engine, kept: Kept, between_chunks: Callable[[], None] = lambda: None) -> Looked:
    name, now = kept.model.name, engine.now()
    settings = replace(engine.config.model(name), segments=(), features=())
    assert settings.outcome_window
    window = microseconds(settings.outcome_window)
    events = KeptEvents(kept, engine.config, settings)
    start = events.skip(now - WINDOWS_READ * window, MAX_PREDICTIONS)
    history = kept_history(events, (start, LAST), between_chunks=between_chunks)
    # A look that lacks some of its labels would pass for a better one than it was.
    start = max([start, *(gap.last for gap in events.gaps)])
    if events.trimmed:
        start = max(start, events.trimmed.last)
    was_firing = Subject(name, None, EARLY_FALL) in engine.alert_log.open
    looks = EarlyLooks(
        history.aged(), window, start, history.versions(events.writer.segments.known)
    )
    fall = looks.fall(now, was_firing=was_firing)
    return Looked(events, history, fall)


class EarlyWarnings:
    """It tells the engine of each check, which then stands with those of the model's feeds."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._lock, self._turn = engine, Lock(), Lock()
        self._last: dict[str, _Last] = {}
        self.vintages: dict[str, Vintages] = {}  # for the page, as of the last look

    def refresh(self, *, asked: bool = False) -> None:
        engine = self._engine
        with self._lock:
            watched = [
                name for name in engine.models if engine.config.model(name).has_early_warning
            ]
            self._last = {name: last for name, last in self._last.items() if name in watched}
            self.vintages = {name: self.vintages[name] for name in self.vintages.keys() & watched}
            for name in watched:
                try:
                    self._refresh(name, asked)
                except _GaveWay:
                    return
                except (NotFound, NotKept):  # it has just been reset, or is about to keep events
                    self._last.pop(name, None)

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """No look goes on meanwhile, and such requests take turns."""
        with self._turn:
            yield

    def _give_way(self) -> None:
        if self._turn.locked():
            raise _GaveWay

    def _refresh(self, name: str, asked: bool) -> None:
        engine, began, last = self._engine, time.monotonic(), self._last.get(name)
        is_resting = last and 0 <= (engine.now() - last.ended) / 1e6 < _REST * last.cost
        if last and is_resting and not (asked and last.cost < _QUICK):
            return
        settings = engine.config.model(name)
        with engine.kept(name) as kept:
            # A rebuild or a reset gives a model another key, and an undo leads to a rebuild.
            counters = kept.model.writer.counters
            state = settings, kept.model.record.live, counters.last_label, counters.events
            if last and last.state == state:
                return
            events, history, fall = look(engine, kept, self._give_way)
        if history.predictions and not asked:
            request, zone = VintageRequest(warns=False), engine.config.timezone
            found = vintages(name, history, (), settings, request, zone, engine.now())
            self.vintages[name] = with_losses(found, events)
        check = Health(name, EARLY_FALL)
        if fall:
            check = Health(
                name, EARLY_FALL, WARNING, warning_of(fall, settings, engine.config.timezone)
            )
        engine.set_early_fall(check)
        self._last[name] = _Last(state, time.monotonic() - began, engine.now())

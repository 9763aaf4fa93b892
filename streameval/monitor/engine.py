"""The monitor itself: a writer that commits events, and the windows of each model.

Two locks keep evaluation from holding up ingestion. `_store_lock` guards the store and the writer;
`_panes_lock` guards the windows, and is always taken first. Committed changes cross from one side
to the other in `_fold`.
"""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from threading import RLock
from typing import TypeVar

import msgspec

from streameval.config import Config
from streameval.errors import (
    KeyConflict,
    NotFound,
    StoreUnavailable,
    StreamevalError,
    shown,
    suggestion,
)
from streameval.events.table import Table
from streameval.events.times import as_datetime
from streameval.events.validate import Decoded, validate
from streameval.monitor.changes import Changes
from streameval.monitor.days import day_number
from streameval.monitor.panes import Pane, PartialPanes
from streameval.monitor.storage.counters import Counters
from streameval.monitor.storage.layout import Layout
from streameval.monitor.storage.store import Store
from streameval.monitor.windows import checkpoint
from streameval.monitor.windows.model_windows import ModelWindows
from streameval.monitor.write.upgrade import upgrade
from streameval.monitor.write.writer import Submission, Writer
from streameval.report import Feed, Point, Receipt, RecentRejection, Report, Result, Segment, Status
from streameval.stats.reference import Reference

log = logging.getLogger(__name__)
T = TypeVar("T")

_CHECKPOINT_EVERY = 60 * 10**6
_CHECKPOINT_BYTES = 64 << 20
_FOLD_ROWS = 1 << 19


class Engine:
    def __init__(self, config: Config, store: Store, clock: Callable[[], float]) -> None:
        """Takes over the store, and closes it if the state cannot be used."""
        self._store, self._clock = store, clock
        self._store_lock, self._panes_lock = RLock(), RLock()
        self._windows: dict[str, ModelWindows] = {}
        self._saved_alerts: dict[str, object] = {}
        self._checkpointed = self.now()
        try:
            self._writer = Writer(store, config)
            self._require_same_meaning(config)
            upgrade(self._writer, self.now())
            self._fold()
            checkpoint.restore(store, self._windows, self.now())
            self.configure(config)
        except BaseException:
            store.close()
            raise

    @property
    def config(self) -> Config:
        return self._writer.config

    def now(self) -> int:
        return round(self._clock() * 1e6)

    def decode(self, tables: Iterable[Table], model: str | None = None) -> Decoded:
        """Takes no lock, so any thread can do its own decoding."""
        return validate(tables, self.config, self.now(), model, list(self._writer.models))

    def commit(self, submissions: Sequence[Submission]) -> list[Receipt | KeyConflict]:
        if self._writer.pending_rows > _FOLD_ROWS:
            with self._panes_lock:
                self._fold()
        with self._store_lock:
            return self._writer.commit(submissions, self.now())

    def submit(self, submission: Submission) -> Receipt:
        (outcome,) = self.commit([submission])
        if isinstance(outcome, KeyConflict):
            raise outcome
        return outcome

    def absorb(self, partials: Mapping[str, PartialPanes], submission: Submission) -> None:
        """Commit events that were folded elsewhere, with a submission's rejections and positions.

        The journal cannot hold panes, so this commit is a checkpoint too.
        """
        with self._panes_lock, self._store_lock:
            self._fold()
            now, models = self.now(), dict(self._windows)
            with self._writer.transaction():
                for name, panes in self._writer.absorb(partials, submission, now).items():
                    model_windows = models.get(name) or self._new_windows(name)
                    models[name] = model_windows.with_panes(panes, partials[name].ranked)
                checkpoint.write(self._store, models.values(), now)
            checkpoint.mark_saved(models.values())
            self._windows, self._checkpointed, self._writer.journal_bytes = models, now, 0

    def segments(self) -> tuple[dict[str, list[Segment]], int]:
        """Those of each model so far, and how many more values the process may take on."""
        with self._store_lock:
            self._writer.refresh()
            known = {name: each.segments.known[:] for name, each in self._writer.models.items()}
            return known, self._writer.segment_room()

    def positions(self, kind: type[T], prefix: str) -> dict[str, T]:
        """The committed positions of a source, whose names all begin alike."""
        with self._store_lock:
            stored = self._store.notes("position", msgspec.Raw)
        own = {name: raw for name, raw in stored.items() if name.startswith(prefix)}
        return {name: msgspec.json.decode(raw, type=kind) for name, raw in own.items()}

    def report(
        self, model: str | None = None, window: str | None = None, *, curves: bool = False
    ) -> Report:
        """Evaluate the windows, with every committed event, and judge their alerts."""
        with self._panes_lock:
            self._fold()
            now, models = self.now(), self._chosen(model)
            windows = dict.fromkeys(name for each in models for name in each.settings.windows)
            if window is not None and window not in (windows or self.config.defaults.windows):
                raise NotFound(f"there is no window {shown(window)}; {suggestion(window, windows)}")
            results: list[Result] = []
            for model_windows in models:
                model_windows.expire(now)
                for name in model_windows.settings.windows:
                    if window in (None, name):
                        results += model_windows.results(name, now, curves=curves)
            self._save_alerts(models)
            return Report(results, self._rejected)

    def history(self, model: str | None, start: date, end: date, *, curves: bool = False) -> Report:
        """The predictions made on the days from `start` up to, but not including, `end`."""
        days = range(day_number(start), day_number(end))
        with self._panes_lock:
            self._fold()
            results = [
                msgspec.structs.replace(result, model=each.name, window=f"{start}/{end}")
                for each in self._chosen(model)
                for result in each.history.results(
                    days, each.segments, each.now(self.now()), curves=curves
                )
            ]
            return Report(results, self._rejected)

    def reference(self, model: str | None, start: date, end: date) -> Reference:
        days = range(day_number(start), day_number(end))
        with self._panes_lock:
            self._fold()
            if len(chosen := self._chosen(model)) != 1:
                raise StreamevalError("a reference is of one model with events: say which model")
            (model_windows,) = chosen
            summaries = model_windows.history.summaries(
                days, model_windows.segments, model_windows.now(self.now())
            )
        return Reference.of(summaries, model_windows.settings)

    def trend(self, model: str) -> list[Point]:
        """A point for each day of the history."""
        with self._panes_lock:
            self._fold()
            (model_windows,) = self._chosen(model)
            return model_windows.history.trend(model_windows.now(self.now()))

    def evaluation(self) -> tuple[Report, Status]:
        """Every window, and the state of every feed, from a single fold."""
        with self._panes_lock:
            report, now = self.report(), self.now()
            with self._store_lock:
                self._writer.refresh()
                all_counters = {
                    name: _copy(each.counters) for name, each in self._writer.models.items()
                }
                rejected = self._writer.rejections.by_model
            feeds = [
                _feed(each, all_counters.get(each.name, Counters(0)), now)
                for each in self._chosen()
            ]
            return report, Status(as_datetime(now), feeds, self._store.writable, rejected)

    def recent_rejections(self) -> list[RecentRejection]:
        with self._store_lock:
            self._writer.refresh()
            return self._writer.rejections.recent[::-1]

    def expire(self) -> bool:
        """One short step of forgetting timed-out ids and keys. Says whether more may be left."""
        with self._store_lock:
            return self._writer.expire(self.now())

    @property
    def checkpoint_due(self) -> bool:
        overdue = abs(self.now() - self._checkpointed) >= _CHECKPOINT_EVERY
        return overdue or self._writer.journal_bytes >= _CHECKPOINT_BYTES

    def checkpoint(self, config: Config | None = None) -> None:
        """Write the changed panes and trim the journal; with them, the layouts of a new config."""
        with self._panes_lock:
            self._fold()  # the bulk of the work, while commits go on
            with self._store_lock:
                self._fold()
                self._checkpointed = now = self.now()
                checkpoint.save(self._store, list(self._windows.values()), now, config)
                self._writer.journal_bytes = 0

    def configure(self, config: Config) -> None:
        """Change to another configuration, or raise and keep the present one."""
        with self._panes_lock, self._store_lock:
            changed = self._require_same_meaning(config)
            if changed:
                self.checkpoint(config)
            self._fold()
            self._writer.config = config
            for name in self._windows.keys() - self._writer.models.keys():
                del self._windows[name]
            for model_windows in self._windows.values():
                model_windows.configure(config)
            for name, old in changed.items():
                for consequence in old.consequences(Layout.of(config, name)):
                    log.warning("model %s: %s", shown(name), consequence)

    def reset(self, model: str) -> None:
        with self._panes_lock, self._store_lock:
            self._fold()
            self._chosen(model)
            with self._writer.transaction():
                model_writer = self._writer.models.pop(model, None)
                self._store.forget(model, model_writer.counters.number if model_writer else None)
                self._writer.rejections.forget(model)
            del self._windows[model]
            self._saved_alerts.pop(model, None)
        log.info("model %s: reset", shown(model))

    def close(self) -> None:
        with self._panes_lock, self._store_lock:
            with suppress(StoreUnavailable):  # the journal still holds whatever this cannot save
                self.checkpoint()
            self._store.close()

    def _fold(self) -> None:
        """Bring the windows level with the last commit."""
        writer = self._writer
        with self._store_lock:
            writer.refresh()
            for name in {*writer.models, *self.config.models} - self._windows.keys():
                self._windows[name] = self._new_windows(name)
            for name, model_writer in writer.models.items():
                model_windows = self._windows[name]
                model_windows.ranked, model_windows.segments = (
                    model_writer.counters.ranked,
                    model_writer.segments.known[:],
                )
                model_windows.hints = model_writer.hints
            self._rejected = writer.rejections.counts
            taken = {name: len(parts) for name, parts in writer.pending.items() if parts}
            writer.pending_rows = 0
        for name, count in taken.items():
            parts = writer.pending[name]  # commits only append to it
            self._windows[name].fold(Changes.joined(parts[:count]), self.now())
            del parts[:count]

    def _new_windows(self, name: str) -> ModelWindows:
        return ModelWindows(name, self.config, partial(self._fetch, name))

    def _fetch(self, model: str, axis: str, index: int) -> Pane | None:
        with self._store_lock:
            return self._store.pane(model, axis, index)

    def _chosen(self, model: str | None = None) -> list[ModelWindows]:
        if model is None:
            return [self._windows[name] for name in sorted(self._windows)]
        if model not in self._windows:
            raise NotFound(f"there is no model {shown(model)}; {suggestion(model, self._windows)}")
        return [self._windows[model]]

    def _require_same_meaning(self, config: Config) -> dict[str, Layout]:
        """The stored layouts that this configuration changes."""
        changed = {}
        for name, old in self._store.notes("layout", Layout).items():
            if old != (new := Layout.of(config, name)):
                old.require_same_meaning(new, name)
                changed[name] = old
        return changed

    def _save_alerts(self, models: list[ModelWindows]) -> None:
        """A full disk must not stop evaluation; what is not saved now is tried next time."""
        states = {each.name: list(each.judge.firing.items()) for each in models}
        unsaved = {name: s for name, s in states.items() if s != self._saved_alerts.get(name)}
        if unsaved:
            with suppress(StoreUnavailable), self._store_lock:
                with self._store.transaction():
                    for name in unsaved.keys() & self._writer.models.keys():
                        self._store.put("alerts", name, unsaved[name])
                self._saved_alerts |= unsaved


def _copy(counters: Counters) -> Counters:
    return msgspec.structs.replace(
        counters, waiting=dict(counters.waiting), join=dict(counters.join)
    )


def _feed(model_windows: ModelWindows, counters: Counters, now: int) -> Feed:
    falls = [
        each.time
        for each in model_windows.history.settled(model_windows.now(now))
        if each.change_point
    ]
    times = (counters.last_event, counters.last_prediction, counters.last_label)
    event, prediction, label = (None if time is None else as_datetime(time) for time in times)
    fall = falls[-1] if falls else None
    return Feed(
        model_windows.name,
        counters.events,
        counters.waiting,
        counters.join,
        event,
        prediction,
        label,
        fall,
    )

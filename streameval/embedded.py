"""The monitor inside a program of the user's own."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Self
from weakref import WeakKeyDictionary

from prometheus_client import Metric
from prometheus_client.registry import Collector

from streameval import config as configuration
from streameval.errors import StoreUnavailable, StreamevalError
from streameval.events.mappings import from_mappings
from streameval.events.validate import wanted
from streameval.monitor.days import day_range
from streameval.monitor.engine import Engine
from streameval.monitor.storage.store import Store
from streameval.monitor.write.writer import Submission
from streameval.report import Receipt, Report
from streameval.stats.reference import reference_json
from streameval.views import prometheus

_folders: WeakKeyDictionary[Store, Path] = WeakKeyDictionary()  # those that this process has open
_parents_folders: set[Path] = set()


def _leave_folders_to_parent() -> None:
    while _folders:
        store, folder = _folders.popitem()
        store.disown()
        _parents_folders.add(folder)


os.register_at_fork(after_in_child=_leave_folders_to_parent)


def _forked(folder: Path) -> StreamevalError:
    return StreamevalError(
        f"the state in {folder} was opened before this process was forked, and cannot be shared: "
        "run `streameval serve`, and use streameval.Client in each worker"
    )


class Monitor:
    """The engine of `streameval serve`, with no server and no thread. Safe to share among threads.

    >>> monitor = Monitor()
    >>> monitor.observe(model="credit", id="a-17", score=0.83).accepted
    1
    >>> monitor.observe(model="credit", id="a-17", label=1).accepted
    1
    >>> monitor.report(window="all").results[0].positives
    1

    `config` has the keys of config.yaml. The state is in memory unless it names a `state_dir`.
    """

    def __init__(
        self, config: Mapping[str, object] | None = None, *, clock: Callable[[], float] = time.time
    ) -> None:
        settings = configuration.parse(config or {})
        self._open(settings, settings.state_dir if "state_dir" in (config or {}) else None, clock)

    @classmethod
    def from_file(cls, path: str | Path, *, clock: Callable[[], float] = time.time) -> Self:
        """With the file's settings, and its state on disk in `state_dir`."""
        settings = configuration.load(path)
        monitor = cls.__new__(cls)
        monitor._open(settings, settings.state_dir, clock)
        return monitor

    def observe(self, **event: object) -> Receipt:
        """Count one event. A bad one does not raise: the receipt says why it was rejected."""
        return self.observe_many([event])

    def observe_many(
        self,
        events: Iterable[Mapping[str, object]],
        *,
        model: str | None = None,
        backfill: bool = False,
    ) -> Receipt:
        """Count events in one commit. Bad ones are listed in the receipt; the others count."""
        engine = self._engine
        decoded = engine.decode([from_mappings(list(events), wanted(engine.config))], model)
        receipt = engine.submit(Submission(decoded, "library", backfill))
        if engine.checkpoint_due:
            self._tidy()
        return receipt

    def report(
        self,
        model: str | None = None,
        window: str | None = None,
        *,
        start: date | str | None = None,
        end: date | str | None = None,
        curves: bool = False,
    ) -> Report:
        """The windows as they are now; or the days from `start` up to, not including, `end`."""
        if start is None and end is None:
            return self._engine.report(model, window, curves=curves)
        return self._engine.history(model, *day_range(start, end, window), curves=curves)

    def reference(self, model: str | None = None, *, start: date | str, end: date | str) -> bytes:
        """The days from `start` up to, not including, `end`, as the content of a reference file."""
        return reference_json(self._engine.reference(model, *day_range(start, end)))

    def collector(self) -> Collector:
        """For a prometheus_client registry. Each scrape evaluates what has changed."""
        return _Collector(self)

    def close(self) -> None:
        """In a forked child, a state on disk is the parent's, and stays open."""
        if not self._inherited:
            self._engine.close()
            _folders.pop(self._store, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(
        self, settings: configuration.Config, folder: Path | None, clock: Callable[[], float]
    ) -> None:
        # Even once the parent has closed it, SQLite would reuse the locks that it believes it has.
        if folder and folder.resolve() in _parents_folders:
            raise _forked(folder)
        self._process, self._folder, self._store = os.getpid(), folder, Store(folder or "memory")
        if folder:
            _folders[self._store] = folder.resolve()
        try:
            self._opened = Engine(settings, self._store, clock)
        except BaseException:
            _folders.pop(self._store, None)
            raise

    @property
    def _inherited(self) -> Path | None:
        """The folder, if it is another process's. Some servers fork without Python's hooks."""
        return self._folder if self._process != os.getpid() else None

    @property
    def _engine(self) -> Engine:
        """Refuses before any lock is taken: the thread that held one did not survive the fork."""
        if folder := self._inherited:
            raise _forked(folder)
        return self._opened

    def _tidy(self) -> None:
        with suppress(StoreUnavailable):  # nothing is lost, and the next commit reports the fault
            while self._engine.expire():
                pass
            if self._engine.checkpoint_due:
                self._engine.checkpoint()


class _Collector(Collector):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def describe(self) -> list[Metric]:
        return prometheus.families([])

    def collect(self) -> list[Metric]:
        self._monitor._tidy()
        engine = self._monitor._engine
        families = prometheus.families(prometheus.rows(*engine.evaluation()))
        return [family for family in families if family.samples]

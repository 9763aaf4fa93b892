"""The monitor inside a program of the user's own."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Self
from weakref import WeakKeyDictionary

from prometheus_client import Metric
from prometheus_client.registry import Collector

from streameval import config as configuration
from streameval.errors import StoreUnavailable, StreamevalError
from streameval.events.days import arrival_range, day_range, past_moment, time_range
from streameval.events.mappings import from_mappings
from streameval.events.validate import batch_name, wanted
from streameval.explanations.explanation import Explanation
from streameval.ingest.submissions import Submission
from streameval.monitor.engine import Engine
from streameval.monitor.erasure.search import ErasureRequest
from streameval.panes.periods import Periods
from streameval.query import explain as why
from streameval.query import format_of
from streameval.query import report as analysis
from streameval.query.challenges import Challenges
from streameval.query.early_warning import EarlyWarnings
from streameval.query.reference import reference
from streameval.query.report import ReportRequest
from streameval.query.versions import compare_kept, read_versions
from streameval.query.vintages import VintageRequest, kept_vintages
from streameval.render import prometheus
from streameval.results import (
    Challenge,
    Erased,
    Exported,
    Receipt,
    Report,
    Undone,
    Upload,
    Vintages,
)
from streameval.stats.curves import Goals
from streameval.stats.reference import reference_json
from streameval.storage.store import Store
from streameval.windows.results import QueryOptions

_folders: WeakKeyDictionary[Store, Path] = WeakKeyDictionary()  # those that this process has open
_parents_folders: set[Path] = set()
_inherited_polars = False  # its threads do not survive a fork, and it would wait for them for ever


def _leave_folders_to_parent() -> None:
    global _inherited_polars
    _inherited_polars = "polars" in sys.modules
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


def _listed(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(map(str, names)))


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
        batch: str | None = None,
    ) -> Receipt:
        """Count events in one commit. Bad ones are listed in the receipt; the others count."""
        engine = self._engine
        batch = batch_name(batch, engine.config)
        decoded = engine.decode([from_mappings(list(events), wanted(engine.config))], model)
        receipt = engine.submit(Submission(decoded, "library", backfill, batch=batch))
        if engine.maintenance_due:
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
        exact: bool = False,
        threshold: float | None = None,
        segment: str | Sequence[str] = (),
        min_recall: float | None = None,
        min_precision: float | None = None,
        cost_fp: float | None = None,
        cost_fn: float | None = None,
        beta: float | None = None,
        every: str | int | None = None,
        group: str | None = None,
        protected: str | Sequence[str] = (),
        as_of: datetime | date | str | None = None,
    ) -> Report:
        """The windows as they are now; or the days from `start` up to, not including, `end`."""
        if self._engine.maintenance_due:
            self._tidy()
        days = None if start is None and end is None else day_range(start, end, window)
        goals = Goals(min_recall, min_precision, cost_fp, cost_fn)
        options = QueryOptions(curves, goals if beta or goals != Goals() else None, threshold, beta)
        moment = self._past(as_of)
        if not (days or every or as_of):
            self._early_warnings.refresh(asked=True)
        periods = None if every is None else Periods.parse(str(every), self._engine.config.timezone)
        request = ReportRequest(
            model,
            window,
            days,
            options,
            exact,
            _listed(segment),
            periods,
            group,
            _listed(protected),
            moment,
            record=not as_of,
        )
        found = analysis.report(self._engine, request)
        return found if days or periods or as_of else self._with_challenges(found, model, curves)

    def explain(
        self,
        model: str | None = None,
        window: str | None = None,
        *,
        start: date | str | None = None,
        end: date | str | None = None,
        before_start: date | str | None = None,
        before_end: date | str | None = None,
        metric: str | None = None,
        class_name: str | None = None,
        against: str | None = None,
        versions: Sequence[str] | None = None,
    ) -> Explanation:
        """Why a window differs from the healthy stretch before it, some days from others, or the
        second of two versions from the first. With no metric, it is of the one that alerts."""
        engine, periods = self._engine, ((start, end), (before_start, before_end))
        request = why.ExplainRequest.of(
            engine.config.timezone, model, window, *periods, metric, class_name, against, versions
        )
        return why.explain(engine, request)

    def compare(self, model: str | None = None, *, versions: Sequence[str]) -> Challenge:
        """The verdict on the second of two versions against the first, from the kept events."""
        return compare_kept(self._engine, model, read_versions(versions)).brief()

    def vintages(
        self,
        model: str | None = None,
        *,
        every: str | None = None,
        age: str | Sequence[str] = (),
        segment: str | Sequence[str] = (),
        start: date | str | None = None,
        end: date | str | None = None,
        as_of: datetime | date | str | None = None,
    ) -> Vintages:
        """Each cohort's positive rate, AUC and KS at each age, from the labels known by then."""
        zone = self._engine.config.timezone
        span, moment = time_range(start, end, zone), self._past(as_of)
        request = VintageRequest.of(zone, every, _listed(age), _listed(segment), span, moment)
        return kept_vintages(self._engine, model, request)

    def batches(self) -> list[Upload]:
        """The latest of those that `observe_many` has named, newest first."""
        return self._engine.batches()

    def undo(
        self,
        batch: str | None = None,
        *,
        model: str | None = None,
        start: datetime | str | None = None,
        end: datetime | str | None = None,
    ) -> Undone:
        """Take back a batch; or a model's events that arrived from `start` up to `end`."""
        engine = self._engine
        if (batch := batch_name(batch, engine.config)) and (model, start, end) == (None,) * 3:
            return engine.undo(batch)
        if batch or not model:
            raise StreamevalError("give a batch, or else a model with a start and an end")
        return engine.undo(None, model, arrival_range(start, end, engine.config.timezone))

    def erase(
        self,
        model: str | None = None,
        *,
        ids: Iterable[object] | int = (),
        where: str | None = None,
        all_models: bool = False,
        dry_run: bool = False,
    ) -> Erased:
        """Erase the events with some ids, or those `where` a field has a value: "city=Rome"."""
        engine, listed = self._engine, [ids] if isinstance(ids, str | bytes | int) else [*ids]
        request = ErasureRequest.of(model, all_models, listed, where, engine.config)
        return engine.erase(request, dry_run=dry_run)

    def close_gap(self) -> list[str]:
        """Say that what a restored state lacked has been sent again. Gives the models it was of."""
        return self._engine.close_gap()

    def export(
        self,
        path: str | Path,
        *,
        model: str | None = None,
        start: date | str | None = None,
        end: date | str | None = None,
        as_of: datetime | date | str | None = None,
    ) -> Exported:
        """Write a row for each kept prediction, with its present label, as Parquet or CSV."""
        from streameval.query.export import export  # brings in polars

        days = None if start is None and end is None else day_range(start, end)
        name = self._engine.one_model(model, "an export")
        return export(
            self._engine, name, days, Path(path), format_of(Path(path)), self._past(as_of)
        )

    def reference(self, model: str | None = None, *, start: date | str, end: date | str) -> bytes:
        """The days from `start` up to, not including, `end`, as the content of a reference file."""
        return reference_json(reference(self._engine, model, *day_range(start, end)))

    def collector(self) -> Collector:
        """For a prometheus_client registry. Each scrape evaluates what has changed."""
        return _Collector(self._scraped)

    def close(self) -> None:
        """In a forked child, a state on disk is the parent's, and stays open."""
        if not self._inherited:
            self._challenges.close()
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
            self._opened = Engine(settings, self._store, clock, as_parquet=not _inherited_polars)
        except BaseException:
            _folders.pop(self._store, None)
            raise
        self._challenges = Challenges(self._opened)
        self._early_warnings = EarlyWarnings(self._opened)
        self._tidy()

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

    def _past(self, time: object) -> int | None:
        return past_moment(time, self._engine.config.timezone, self._engine.now())

    def _with_challenges(self, report: Report, model: str | None, curves: bool) -> Report:
        report = self._challenges.added(report, model, curves=curves)
        self._challenges.record()
        return report

    def _scraped(self) -> list[Metric]:
        self._tidy()
        self._early_warnings.refresh(asked=True)
        report, status = self._engine.evaluation()
        while self._engine.refine():
            report, status = self._engine.evaluation()
        report = self._with_challenges(report, None, False)
        return prometheus.gauges(report, status).families()

    def _tidy(self) -> None:
        with suppress(StoreUnavailable):  # nothing is lost, and the next commit reports the fault
            while self._engine.maintain():
                pass
            if self._engine.checkpoint_due:
                self._engine.checkpoint()


class _Collector(Collector):
    def __init__(self, scraped: Callable[[], list[Metric]]) -> None:
        self._scraped = scraped

    def describe(self) -> list[Metric]:
        return prometheus.described().families()

    def collect(self) -> list[Metric]:
        return [family for family in self._scraped() if family.samples]

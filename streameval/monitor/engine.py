"""The monitor itself: a writer that commits events, their windows, and the maintenance of both.

The writer and the windows share only what is committed. Locks are taken in one order: the
maintenance's, the windows', the alert log's, the store's.
"""

import logging
import secrets
import time
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from functools import cached_property
from typing import NamedTuple, TypeVar

import msgspec

from streameval.config import Config, Fields
from streameval.config.durations import microseconds
from streameval.config.patterns import EVERYTHING, Scope
from streameval.errors import (
    KeyConflict,
    NotFound,
    NotKept,
    StoreUnavailable,
    StreamevalError,
    shown,
    suggestion,
)
from streameval.events.table import Table
from streameval.events.times import as_datetime
from streameval.events.validate import Decoded, validate
from streameval.ingest.model_writer import ModelWriter
from streameval.ingest.models import Model
from streameval.ingest.submissions import Submission
from streameval.ingest.writer import Writer
from streameval.monitor.erasure.eraser import Eraser
from streameval.monitor.erasure.search import ErasureRequest
from streameval.monitor.feeds import feed
from streameval.monitor.maintenance import healing, settings
from streameval.monitor.maintenance.context import Context
from streameval.monitor.maintenance.opening import open_models
from streameval.monitor.maintenance.schedule import Maintenance
from streameval.monitor.maintenance.sealing import UNSEALED_BYTES
from streameval.monitor.maintenance.undo import Undoing
from streameval.monitor.rule_manager import RuleManager
from streameval.panes.axes import FIRST, LAST
from streameval.panes.series import PartialPanes
from streameval.results import (
    Erased,
    Health,
    Incident,
    Point,
    Receipt,
    RecentRejection,
    RejectionGroup,
    Report,
    Result,
    Segment,
    SourceHealth,
    Status,
    Undone,
    Upload,
)
from streameval.rules import readings
from streameval.stats.reference import Reference
from streameval.storage import batches
from streameval.storage.grace import Clock
from streameval.storage.store import Note, Store
from streameval.storage.stored_settings import StoredSettings
from streameval.windows.results import PLAIN, QueryOptions
from streameval.windows.trends import Trends
from streameval.windows.windows import Windows

log = logging.getLogger(__name__)
T = TypeVar("T")

_MINUTE = 60 * 10**6
_REFINING_SECONDS = 10  # that a report waits for a rebuild with finer rows
_CHECKPOINT_BYTES = 64 << 20
_BEHIND_BYTES = 64 << 20  # of unfolded changes, or of unsealed events, past which commits wait


class Kept(NamedTuple):
    """A model as of one commit, with the base that its kept events follow."""

    model: Model
    base: ModelWriter


class Engine:
    def __init__(
        self, config: Config, store: Store, clock: Callable[[], float], *, as_parquet: bool = True
    ) -> None:
        """Takes over the store, and closes it if the state cannot be used."""
        self._store, self._time = store, clock
        self._checkpointed = self._maintained = self.now(), 0  # with the bytes written by then
        try:
            self._models = models = open_models(store, self.now())
            sources = bool(config.sources)
            self._clock = Clock(store, self.now(), models.last_arrival, sources=sources)
            self._writer = Writer(models, config, self._clock)
            self._windows = Windows(store, config, self._clock, models.backlog, models.committed)
            self._context = Context(self._writer, self._windows, self.now)
            self._maintenance = Maintenance(
                self._context, as_parquet=as_parquet and bool(store.blocks.disk())
            )
            self._rules = RuleManager(self._context, self._maintenance)
            self.alert_log, self.mutes = self._rules.log, self._rules.paging.mutes
            self._eraser = Eraser(self._context, self._maintenance, self.alert_log, self.mutes)
            self._record_settings(settings.apply(self._context, config))
            self._windows.load(self.now())
            self._maintenance.mend()
            self._maintenance.begin()
        except BaseException:
            store.close()
            raise

    @property
    def config(self) -> Config:
        return self._writer.config

    @cached_property
    def identity(self) -> str:
        """A random name, kept in the state, that tells its incidents from others'."""
        with self.alert_log.together():
            if not (name := self.notes("monitor", str).get("")):
                self.alert_log.put("monitor", "", name := secrets.token_hex(16))
        return name

    def now(self) -> int:
        return round(self._time() * 1e6)

    # Writing

    def decode(
        self,
        tables: Iterable[Table],
        model: str | None = None,
        fields: Fields | None = None,
        scope: Scope = EVERYTHING,
    ) -> Decoded:
        """Takes no lock, so any thread can do its own decoding."""
        return validate(tables, self.config, self.now(), model, self._models.all, fields, scope)

    def commit(self, submissions: Sequence[Submission]) -> list[Receipt | KeyConflict]:
        self._wait_for_maintenance()
        self._rules.arrivals.advance()
        try:
            healing.set_aside_ids(self._models, self._joining(submissions))
            # Under the lock, so that times of arrival follow the order of commits.
            with self._store.lock:
                outcomes = self._writer.commit(submissions, self.now())
        except StoreUnavailable as error:
            self._rules.committed(error)
            raise
        self._rules.committed(None)
        return outcomes

    def submit(self, submission: Submission) -> Receipt:
        (outcome,) = self.commit([submission])
        if isinstance(outcome, KeyConflict):
            raise outcome
        return outcome

    def absorb(self, partials: Mapping[str, PartialPanes], submission: Submission) -> None:
        """Commit events that were folded elsewhere, with a submission's rejections and positions.

        Only a checkpoint can hold panes, so this commit is one too.
        """
        with self._windows.lock, self._store.lock:
            self._windows.checkpoint(now := self.now())
            with self._writer.transaction(now) as commit:
                added = [
                    self._windows.with_panes(name, commit.draft[name].snapshot, panes, now)
                    for name, panes in commit.absorb(partials, submission).items()
                ]
            self._windows.adopt(added)

    def segments(self) -> tuple[dict[str, list[Segment]], int]:
        """Those of each model so far, and how many more values the process may take on."""
        models = self._models.all
        known = {name: model.writer.segments.known[:] for name, model in models.items()}
        return known, self._models.segment_room(self.config, models)

    def positions(self, kind: type[T], prefix: str) -> dict[str, T]:
        """The committed positions of a source, whose names all begin alike."""
        stored = self._store.notes("position", msgspec.Raw)
        positions = {name: raw for name, raw in stored.items() if name.startswith(prefix)}
        return {name: msgspec.json.decode(raw, type=kind) for name, raw in positions.items()}

    def notes(self, kind: Note, type: type[T]) -> dict[str, T]:
        return self._store.notes(kind, type)

    def set_source_health(self, healths: Sequence[SourceHealth]) -> None:
        self._rules.sources_down([health.name for health in healths if not health.up])
        if all(health.up and health.lag == 0 for health in healths):
            self._clock.caught_up()

    def set_early_fall(self, check: Health) -> None:
        self._rules.early_falls[check.model] = check

    # Reading

    def report(
        self,
        model: str | None = None,
        window: str | None = None,
        options: QueryOptions = PLAIN,
        *,
        scope: Scope = EVERYTHING,
        record: bool = False,
    ) -> Report:
        """The windows, with every committed event. The alerts move on only if it is to `record`."""
        return self._rules.report(model, window, options, scope, record=record)

    def history(
        self,
        model: str | None,
        start: date,
        end: date,
        options: QueryOptions = PLAIN,
        without: Container[int] = (),
        scope: Scope = EVERYTHING,
    ) -> Report:
        """The predictions made on the days from `start` up to, but not including, `end`."""
        with self._windows.current(now := self.now()):
            models = self._windows.chosen(model, scope)
            results = [
                result
                for windows in models
                for result in windows.history(start, end, now, options, without)
            ]
            return Report(results, self._writer.rejections.counts_of(scope))

    def reference(self, model: str, start: date, end: date) -> Reference:
        while True:
            with self._windows.current(now := self.now()):
                (windows,) = self._windows.chosen(model)
                made = windows.reference(start, end, now)
            if not self.refine():
                return made

    def trend(
        self,
        model: str,
        segment: Segment | None = None,
        window: str | None = None,
        of: str | None = None,
    ) -> list[Point]:
        """A point for each day of the history, or for each pane of a window. Only the latter can
        be `of` one class."""
        with self._windows.current(now := self.now()):
            (windows,) = self._windows.chosen(model)
            return windows.trend(segment, window, now, of)

    def judged(self, results: Sequence[Result]) -> list[Result]:
        return self._rules.judged(results)

    def evaluation(self, *, is_periodic: bool = False) -> tuple[Report, Status]:
        """Every window, and the state of every feed. The alerts move on."""
        with self._windows.lock:
            options = QueryOptions(for_gauges=True)
            report = self._rules.report(
                None, None, options, EVERYTHING, record=True, is_periodic=is_periodic
            )
            now = self.now()
            feeds = [feed(windows, self._writer, now) for windows in self._windows.chosen()]
        rejected = {
            name: rejections.counts for name, rejections in self._writer.rejections.by_model.items()
        }
        writable, url = self._rules.is_writable, self.config.external_url
        status = Status(as_datetime(now), feeds, writable, rejected, url)
        return report, self._rules.paging.with_incidents(status)

    def incidents(
        self,
        model: str | None = None,
        times: tuple[int, int] = (FIRST, LAST),
        scope: Scope = EVERYTHING,
    ) -> list[Incident]:
        return self._rules.paging.incidents(model, times, scope)

    def recent_rejections(self) -> list[RecentRejection]:
        return self._writer.rejections.recent[::-1]

    def rejection_groups(self) -> list[RejectionGroup]:
        return self._writer.rejections.groups()

    def trends(self) -> Trends:
        return Trends(self._store)

    def batches(self, scope: Scope = EVERYTHING) -> list[Upload]:
        return self._models.batches(scope)

    @contextmanager
    def kept(self, name: str) -> Iterator[Kept]:
        """Its files stay for as long as this is open."""
        with self._store.blocks.pinned():
            with self._store.lock:
                if not (model := self._models.all.get(name)):
                    raise NotFound(f"the model {shown(name)} has no events")
                base = model.event_log.stored.base if model.event_log else None
                writer = ModelWriter.load(self._store, name, base)
            yield Kept(model, writer.without_damaged_ids(model.record.id_lifetime))

    @property
    def models(self) -> list[str]:
        """Those that have had an event."""
        return sorted(self._models.all)

    def one_model(self, model: str | None, what: str, scope: Scope = EVERYTHING) -> str:
        """Check the name of a model with events. It can be left out while there is only one."""
        names = scope.among(self.models)
        if model is None and len(names) != 1:
            raise StreamevalError(f"{what} is of one model with events: say which model")
        if model is not None and model not in names:
            near = suggestion(model, names)
            raise NotFound(f"there is no model {shown(model)} with events; {near}")
        return names[0] if model is None else model

    # Maintenance

    @property
    def maintenance_due(self) -> bool:
        """For a monitor with no thread of its own."""
        return self._is_due(self._maintained, min(UNSEALED_BYTES, self._maintenance.limit // 16))

    def maintain(self) -> bool:
        """One short step of sealing, trimming and rebuilding. Says whether more may be left."""
        self._maintained = self.now(), self._models.written
        with self._maintenance.lock:
            done = self._maintenance.maintain()
            return self._maintenance.attempt("", "finish an erasure", self._eraser.step) or done

    @property
    def rebuilding(self) -> bool:
        return self._stale(self._models.all)

    @property
    def checkpoint_due(self) -> bool:
        return self._is_due(self._checkpointed, _CHECKPOINT_BYTES)

    def checkpoint(self) -> None:
        """Write the changed panes, so that a start has fewer changes to fold."""
        with self._windows.lock:
            for _ in self.checkpoint_steps():
                pass

    def checkpoint_steps(self, *, fold: bool = True) -> Iterator[None]:
        """The same, with pauses in which other work can be done. Just after an evaluation, it need
        not `fold` the latest changes first."""
        self._checkpointed = now, _ = self.now(), self._models.written
        if fold:
            self._windows.catch_up(now)
        yield from self._windows.saving()
        self._clock.save(now)
        self._rules.expire()
        models = self.config.all_models
        with self._store.transaction():
            batches.expire(
                self._store, now - max(microseconds(model.retention) for model in models)
            )

    def configure(self, config: Config) -> None:
        """Change to another configuration, or raise and keep the present one."""
        with self._maintenance.lock, self._windows.current(self.now()):
            with self._store.lock:
                changed = settings.apply(self._context, config)
                self._writer.config = config
            self._windows.configure(config)
            if changed:
                self._record_settings(changed)
                self._maintenance.interrupt()
            self._maintenance.begin()

    def undo(
        self,
        batch: str | None,
        model: str | None = None,
        arrived: tuple[int, int] | None = None,
        *,
        dry_run: bool = False,
        events: float | None = None,
        wait_seconds: float = float("inf"),
        scope: Scope = EVERYTHING,
        by: str | None = None,
    ) -> Undone:
        """It is durable first. Then the rebuild is helped along, for up to `wait_seconds`."""
        undoing = Undoing(self._context, batch, model, arrived, scope)
        undone = undoing.preview()
        if dry_run or not undoing.has_rows:
            return undone
        if events not in (None, undone.events):
            raise NotKept(
                f"nothing was undone, as there are now {undone.events:,} such events and not "
                f"{events:,.0f}: look again"
            )
        with self._maintenance.lock:
            for name in (marked := undoing.mark()):
                self._maintenance.interrupt(name)
        now, parts = as_datetime(self.now()), undoing.by_model
        self.alert_log.record(
            (readings.of_undo(name, batch, parts[name], now) for name in marked), by
        )
        return msgspec.structs.replace(undone, rebuilding=not self._rebuilt(marked, wait_seconds))

    def erase(
        self, request: ErasureRequest, by: str | None = None, *, dry_run: bool = False
    ) -> Erased:
        if request.model and request.model not in self._writer.rejections.names:
            self.one_model(request.model, "an erasure", request.scope)
        return self._eraser.erase(request, by, dry_run=dry_run)

    def refine(self) -> bool:
        """Rebuild the models whose results have shown that they need finer rows. Says whether there
        were any, and that is done, so that results are worth asking for again."""
        windows = [*self._windows.models.values()]
        if not (
            names := [model.name for model in windows if model.splits != model.settings.splits]
        ):
            return False
        try:
            self._maintenance.refine()
        except StoreUnavailable:
            return False
        return self._rebuilt(names, _REFINING_SECONDS)

    def reset(self, model: str, scope: Scope = EVERYTHING) -> None:
        with self._maintenance.lock:
            with self._windows.current(self.now()):
                if model not in self._writer.rejections.names:
                    self._windows.chosen(model, scope)
                with self.alert_log.lock:
                    with self._writer.transaction(self.now()) as commit:
                        commit.forget(model)
                    self._windows.forget(model)
                    self._rules.forget(model)
            self._maintenance.interrupt(model)
            self._maintenance.sweep()
            self._store.scrub()
        log.info("model %s: reset", shown(model))

    def close_gap(self) -> list[str]:
        """On a person's word that a restored state lacks nothing. Gives the models that had one."""
        with self._models.transaction() as models:
            self._store.drop("gap", "")
            for name in (names := sorted(n for n, model in models.items() if model.record.gap)):
                models[name] = models[name].with_record(gap=None)
                log.info("model %s: its gap is closed", shown(name))
        return names

    def close(self) -> None:
        with self._maintenance.lock, self._windows.lock, self.alert_log.lock, self._store.lock:
            self._rules.arrivals.save(is_closing=True)
            self.alert_log.save()
            with suppress(StoreUnavailable):  # the recent rows still hold whatever this cannot save
                self.checkpoint()
                self._maintenance.close()
            self._store.close()

    def _record_settings(self, former: Mapping[str, StoredSettings]) -> None:
        self.alert_log.record(settings.restatements(self._context, former))

    def _joining(self, submissions: Sequence[Submission]) -> set[str]:
        """The models that will look ids up: those that are sent some, and any that share them."""
        sent = {rows.batch for submission in submissions for rows in submission.decoded.valid}
        names = {name for batch in sent if batch.ids for name in batch.models.values}
        names |= {lender for name in names if (lender := self.config.model(name).lender)}
        borrowers = self.config.borrowers() if names else ()
        return names | {name for name in borrowers if self.config.model(name).lender in names}

    def _rebuilt(self, names: Sequence[str], wait_seconds: float) -> bool:
        """Help their rebuilds along for up to so many seconds, and say whether they are done."""
        deadline = time.monotonic() + wait_seconds
        with suppress(StoreUnavailable):
            while self._stale(names) and time.monotonic() < deadline and self.maintain():
                pass
        return not self._stale(names)

    def _stale(self, names: Iterable[str]) -> bool:
        models = self._models.all
        return any(name in models and models[name].record.stale for name in names)

    def _is_due(self, since: tuple[int, int], size: int) -> bool:
        return abs(self.now() - since[0]) >= _MINUTE or self._models.written - since[1] >= size

    def _wait_for_maintenance(self) -> None:
        """The last resort that bounds memory, when commits outrun the other threads."""
        if self._models.backlog.size >= _BEHIND_BYTES:
            self._windows.catch_up(self.now())
        # The events are about half of what is written.
        if self._models.written - self._maintained[1] >= 2 * _BEHIND_BYTES:
            self._maintained = self.now(), self._models.written
            self._maintenance.seal()

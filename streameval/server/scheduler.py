"""The threads beside the commits. They evaluate, do the maintenance, and read kept events."""

import gc
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from platform import python_version
from threading import Event, Lock, Thread

import msgspec

import streameval
from streameval.config import Config
from streameval.errors import StoreUnavailable, StreamevalError
from streameval.events.times import as_datetime
from streameval.monitor.engine import Engine
from streameval.monitor.rehearsal import rehearse
from streameval.notify.notifier import Notifier
from streameval.query.challenges import Challenges
from streameval.query.early_warning import EarlyWarnings
from streameval.query.explainer import Explainer
from streameval.render import prometheus
from streameval.render.exposition import Row
from streameval.results import SourceHealth
from streameval.rules import readings
from streameval.server.backups import Backups
from streameval.server.event_rates import EventRates
from streameval.server.gauges import Exposition, Requests
from streameval.server.tokens import Tokens
from streameval.server.tuning import return_free_memory
from streameval.sources import Source

log = logging.getLogger(__name__)

_NEEDS_RESTART = ("listen", "tls", "allow_anonymous", "state_dir", "sources")
_IDLE = 0.25
_LAST_VERDICT = 5  # seconds that a stop waits for one; it is only worked out again
_BREATH = 0.002  # even when behind, since Python's locks would let a thread starve the others


def _goes_on(steps: Iterator[None], until: float) -> bool:
    """Take steps until that time. Says whether any may be left."""
    return any(time.monotonic() >= until for _ in steps)


class Scheduler(Thread):
    def __init__(
        self, engine: Engine, reread: Callable[[], Config], sources: Sequence[Source]
    ) -> None:
        super().__init__(name="scheduler", daemon=True)
        self._engine, self._reread, self._sources = engine, reread, sources
        self.explainer, self.challenges = Explainer(engine), Challenges(engine)
        self.early_warnings = EarlyWarnings(engine)
        self._judging = Thread(target=self._judge, name="challenges", daemon=True)
        self.event_rates, self.trends = EventRates(), engine.trends()
        self._notifier = Notifier(engine, self.explainer)
        self._wake, self._evaluating = Event(), Lock()
        self._stopping, self._reload_wanted = Event(), False
        self._maintain = Thread(target=self._keep_maintaining, name="maintenance", daemon=True)
        self._backing_up = Thread(target=self._keep_backing_up, name="backups", daemon=True)
        self.tokens, self.requests, self._backups = (
            Tokens(engine.config),
            Requests(),
            Backups(engine),
        )
        self._reloading, self._reload_succeeded = Lock(), True
        self._duration, self._began = 0.0, engine.now() / 1e6
        self._versions = {
            "version": str(streameval.__version__),
            "python_version": python_version(),
        }
        self.started = Future[None]()  # once it is done, there are results to read
        self.started.set_running_or_notify_cancel()  # so that nobody who waits can cancel it

    def evaluate(self) -> None:
        with self._evaluating:
            began = time.monotonic()
            report, self.status = self._engine.evaluation(is_periodic=True)
            self.report = msgspec.structs.replace(report, challenges=self.challenges.latest)
            self.event_rates.add(self.status)
            self.trends.add(self.report, self.status.time)
            self.exposition = Exposition(self.report, self.status, self._rows())
            self._duration = time.monotonic() - began
            self._notifier.heartbeat.beat()
            self.explainer.follow_alerts()

    def _rows(self) -> Iterator[Row]:
        yield from prometheus.source_rows(self._healths())
        yield from self._notifier.rows()
        yield from self._backups.rows()
        yield "build_info", self._versions, 1
        yield "start_timestamp_seconds", {}, self._began
        yield "last_evaluation_duration_seconds", {}, self._duration
        yield "config_reload_success", {}, self._reload_succeeded

    def _healths(self) -> list[SourceHealth]:
        return [*filter(None, (source.health() for source in self._sources))]

    def reload_soon(self) -> None:
        self._reload_wanted = True
        self._wake.set()

    def reload(self, by: str | None) -> list[str]:
        """Read the configuration again, or raise and keep the old one. Gives the settings that
        have changed, but take effect only after a restart."""
        with self._reloading:
            try:
                waiting = self._configure(self._reread())
            except StreamevalError as error:
                self._reload_succeeded = False
                log.error("the configuration was not reloaded, and the old one stays: %s", error)
                self._record("A reload was refused, and the old configuration stays.", by)
                raise
            self._reload_succeeded = True
            log.info("the configuration was reloaded")
            self._record("The configuration was reloaded.", by)
        for key in waiting:
            log.warning("%s has changed, which takes effect only after a restart", key)
        return waiting

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        self.join()
        if self._maintain.is_alive():
            self._maintain.join()
        if self._judging.is_alive():
            self._judging.join(_LAST_VERDICT)
        self.challenges.close()
        self._notifier.stop()
        self.explainer.stop()
        self.trends.save()

    @property
    def is_working(self) -> bool:
        threads = (
            [self, self._maintain, self._judging, self._backing_up]
            if self.started.done()
            else [self]
        )
        return all(thread.is_alive() for thread in threads) and self._notifier.is_working

    def run(self) -> None:
        try:
            rehearse()
            self._engine.set_source_health(self._healths())
            self.evaluate()
            self._maintain.start()
            self._judging.start()
            self._backing_up.start()
        except BaseException as error:
            self.started.set_exception(error)
            return
        self.started.set_result(None)
        self._keep_evaluating()

    def _keep_evaluating(self) -> None:
        evaluated = time.monotonic()
        checkpoint: Iterator[None] | None = None
        while not self._stopping.is_set():
            self._wake.clear()
            period = self._engine.config.evaluate_every.total_seconds()
            rebuilt = (
                any(feed.rebuilding for feed in self.status.feeds) and not self._engine.rebuilding
            )
            is_due = self._reload_wanted or rebuilt or time.monotonic() >= evaluated + period
            if is_due:
                evaluated = time.monotonic()
                if self._reload_wanted:
                    self._reload_wanted = False
                    with suppress(StreamevalError):  # the log has it
                        self.reload("SIGHUP" if self.tokens else None)
                self._attempt(self.evaluate)
                return_free_memory()
            if not checkpoint and self._engine.checkpoint_due:
                checkpoint = self._engine.checkpoint_steps(fold=not is_due)
            if checkpoint:
                # It gives way to the next evaluation, but has a share of the time even when behind.
                until = max(evaluated + period, time.monotonic() + self._duration / 3)
                if not self._attempt(partial(_goes_on, checkpoint, until)):
                    checkpoint = None
                    gc.collect()  # the panes that a rebuild has replaced lie in cycles
                    return_free_memory()
            self._engine.set_source_health(self._healths())
            self._wake.wait(min(max(evaluated + period - time.monotonic(), _BREATH), _IDLE))

    def _keep_maintaining(self) -> None:
        while not self._stopping.wait(_BREATH if self._attempt(self._engine.maintain) else _IDLE):
            pass

    def _keep_backing_up(self) -> None:
        """A stop does not wait for this. A backup that is cut short is marked as such."""
        while not self._stopping.wait(_IDLE):
            self._backups.step()

    def _judge(self) -> None:
        """Twice in each period, so that the gauges lag the verdict by little more than one."""
        while not self._stopping.is_set():
            self._attempt(self.challenges.refresh)
            self._attempt(self.challenges.record)
            self._attempt(self.early_warnings.refresh)
            self._stopping.wait(min(self._engine.config.evaluate_every.total_seconds() / 2, 30))

    def _attempt(self, work: Callable[[], bool | None]) -> bool | None:
        try:
            return work()
        except StoreUnavailable as error:
            if self.status.writable:
                log.error("%s", error)
            return None

    def _configure(self, new: Config) -> list[str]:
        kept = {key: getattr(self._engine.config, key) for key in _NEEDS_RESTART}
        tokens, notify_as_configured = Tokens(new), self._notifier.prepare(new)
        if self.tokens and not tokens:
            raise StreamevalError(
                "tokens: with none left, anyone could do anything: keep one, or restart"
            )
        self._engine.configure(msgspec.structs.replace(new, **kept))
        self.tokens = tokens
        notify_as_configured()
        return [key for key, value in kept.items() if getattr(new, key) != value]

    def _record(self, message: str, by: str | None) -> None:
        if by:
            entry = readings.entry(None, "reload", message, as_datetime(self._engine.now()))
            self._engine.alert_log.record([entry], by)

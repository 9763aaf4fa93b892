"""The threads beside the commits. They evaluate, do the maintenance, and read kept events."""

import gc
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from threading import Event, Lock, Thread

import msgspec

from streameval.config import Config
from streameval.errors import StoreUnavailable, StreamevalError
from streameval.monitor.engine import Engine
from streameval.monitor.rehearsal import rehearse
from streameval.notify.notifier import Notifier
from streameval.query.challenges import Challenges
from streameval.query.early_warning import EarlyWarnings
from streameval.query.explainer import Explainer
from streameval.render import prometheus
from streameval.render.exposition import Row
from streameval.results import SourceHealth
from streameval.server.traffic import Traffic
from streameval.server.tuning import return_free_memory
from streameval.sources import Source

log = logging.getLogger(__name__)

_NEEDS_RESTART = ("listen", "tls", "allow_anonymous", "state_dir", "sources")
_IDLE = 0.25
_LAST_VERDICT = 5  # seconds that a stop waits for one; it is only worked out again
_BREATH = 0.002  # even when behind, since Python's locks would let a thread starve the others


class Scheduler(Thread):
    def __init__(
        self, engine: Engine, reread: Callable[[], Config], sources: Sequence[Source]
    ) -> None:
        super().__init__(name="scheduler", daemon=True)
        self._engine, self._reread, self._sources = engine, reread, sources
        self.explainer, self.challenges = Explainer(engine), Challenges(engine)
        self.early_warnings = EarlyWarnings(engine)
        self._judging = Thread(target=self._judge, name="challenges", daemon=True)
        self.traffic, self.trends = Traffic(), engine.trends()
        self._notifier = Notifier(engine, self.explainer)
        self._wake, self._evaluating = Event(), Lock()
        self._stopping, self._reload_wanted = Event(), False
        self._maintain = Thread(target=self._keep_maintaining, name="maintenance", daemon=True)
        self._reload_succeeded = True
        self._duration = 0.0
        self.started = Future[None]()  # once it is done, there are results to read
        self.started.set_running_or_notify_cancel()  # so that nobody who waits can cancel it

    def evaluate(self) -> None:
        """The page is written here, so that a scrape only copies bytes."""
        with self._evaluating:
            began = time.monotonic()
            report, self.status = self._engine.evaluation(is_periodic=True)
            self.report = msgspec.structs.replace(report, challenges=self.challenges.latest)
            self.traffic.add(self.status)
            self.trends.add(self.report, self.status.time)
            gauges = prometheus.gauges(self.report, self.status)
            gauges.add(self._rows())
            self.exposition = gauges.page()
            self._duration = time.monotonic() - began
            self._notifier.heartbeat.beat()
            self.explainer.follow_alerts()

    def _rows(self) -> Iterator[Row]:
        yield from prometheus.source_rows(self._healths())
        yield from self._notifier.rows()
        yield "last_evaluation_duration_seconds", {}, self._duration
        yield "config_reload_success", {}, self._reload_succeeded

    def _healths(self) -> list[SourceHealth]:
        return [*filter(None, (source.health() for source in self._sources))]

    def reload(self) -> None:
        self._reload_wanted = True
        self._wake.set()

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
        threads = [self, self._maintain, self._judging] if self.started.done() else [self]
        return all(thread.is_alive() for thread in threads) and self._notifier.is_working

    def run(self) -> None:
        try:
            rehearse()
            self._engine.sources_are(self._healths())
            self.evaluate()
            self._maintain.start()
            self._judging.start()
        except BaseException as error:
            self.started.set_exception(error)
            return
        self.started.set_result(None)
        self._keep_evaluating()

    def _keep_evaluating(self) -> None:
        evaluated = time.monotonic()
        while not self._stopping.is_set():
            self._wake.clear()
            period = self._engine.config.evaluate_every.total_seconds()
            rebuilt = (
                any(feed.rebuilding for feed in self.status.feeds) and not self._engine.rebuilding
            )
            if self._reload_wanted or rebuilt or time.monotonic() >= evaluated + period:
                evaluated = time.monotonic()
                if self._reload_wanted:
                    self._reload()
                self._attempt(self.evaluate)
                return_free_memory()
            if self._engine.checkpoint_due:
                self._attempt(self._engine.checkpoint)
                gc.collect()  # the panes that a rebuild has replaced lie in cycles
                return_free_memory()
            self._engine.sources_are(self._healths())
            self._wake.wait(min(max(evaluated + period - time.monotonic(), _BREATH), _IDLE))

    def _keep_maintaining(self) -> None:
        while not self._stopping.wait(_BREATH if self._attempt(self._engine.maintain) else _IDLE):
            pass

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

    def _reload(self) -> None:
        self._reload_wanted = False
        try:
            old, new = self._engine.config, self._reread()
            kept = {key: getattr(old, key) for key in _NEEDS_RESTART}
            notify_as_configured = self._notifier.prepare(new)
            self._engine.configure(msgspec.structs.replace(new, **kept))
            notify_as_configured()
        except StreamevalError as error:
            self._reload_succeeded = False
            log.error("the configuration was not reloaded, and the old one stays: %s", error)
            return
        self._reload_succeeded = True
        log.info("the configuration was reloaded")
        for key, value in kept.items():
            if getattr(new, key) != value:
                log.warning("%s has changed, which takes effect only after a restart", key)

"""Explanations of alerts, worked out beside everything else, and one at a time."""

import logging
import time
from collections.abc import Iterable
from datetime import datetime
from threading import Condition, Lock, Thread
from typing import NamedTuple

from streameval.errors import StreamevalError, shown
from streameval.events.times import as_datetime
from streameval.explanations.explanation import Explanation, explained
from streameval.monitor.engine import Engine
from streameval.query.explain import ExplainRequest, explain
from streameval.results import Change, Why
from streameval.rules.health import EARLY_FALL
from streameval.stats.metrics import MEASURES

log = logging.getLogger(__name__)

UNASKED_ROWS = 10_000_000  # all of a model's kept events are joined again, in about 60 bytes each
_FRESH, _REST = 3.0, 20  # it is fresh for so many seconds, or so many times as long as it took


class Worked(NamedTuple):
    """As of `time`: an explanation, or why there is none."""

    time: datetime
    explanation: Explanation | None
    problem: str = ""
    fresh_until: float = 0


def gravest_first(changes: Iterable[Change]) -> list[Change]:
    """Those that can be explained: the alerts on a window, and early warnings. One for which no
    cause was found comes last."""

    def gravity(alert: Change) -> tuple[object, ...]:
        needs_labels = not alert.window or MEASURES[alert.check].needs_labels
        is_unexplained = bool(alert.cause and alert.cause.kind == "unexplained")
        newest_first = -alert.time.timestamp()
        return is_unexplained, not needs_labels, alert.severity, bool(alert.segment), newest_first

    alerts = (
        change
        for change in changes
        if change.severity and (change.window or change.check == EARLY_FALL)
    )
    return sorted(alerts, key=gravity)


def _request(alert: Change) -> ExplainRequest:
    if not alert.window:
        return ExplainRequest(alert.model, is_of_early_fall=True)
    metric = explained(alert.check)
    return ExplainRequest(alert.model, alert.window, metric=metric, class_name=alert.class_name)


class Explainer:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._working, self._changed = engine, Lock(), Condition()
        self._done: dict[ExplainRequest, Worked] = {}
        self._wanted: dict[ExplainRequest, None] = {}
        self._thread: Thread | None = None

    def answer(self, request: ExplainRequest) -> Explanation:
        with self._working:
            return explain(self._engine, request)

    def of_alert(self, alert: Change, *, renew: bool = False, wait: float = 0) -> Worked | None:
        """None while one as new as the alert is being worked on, after up to `wait` seconds.

        With `renew`, one that is no longer fresh is given, and a new one is begun.
        """
        request = _request(alert)

        def found() -> Worked | None:
            done = self._done.get(request)
            return done if done and done.time >= alert.time else None

        with self._changed:
            done = found()
            if not done or (renew and time.monotonic() > done.fresh_until):
                self._wanted[request] = None
                if not self._thread:
                    self._thread = Thread(target=self._work, name="explainer", daemon=True)
                    self._thread.start()
            return self._changed.wait_for(found, wait)

    def follow_alerts(self) -> None:
        """Begin to explain each alert that has no cause yet."""
        for alert in gravest_first(self._engine.alert_log.open.values()):
            if not alert.cause:
                self.of_alert(alert)

    def stop(self) -> None:
        with self._changed:
            self._wanted, thread = {}, self._thread
        if thread:
            thread.join(5)

    def _work(self) -> None:
        while request := self._next():
            began, now = time.monotonic(), as_datetime(self._engine.now())
            try:
                done = Worked(now, self._unasked(request))
            except StreamevalError as error:
                done = Worked(now, None, str(error))
            except Exception:  # a fault here must not keep messages waiting
                log.exception("model %s: the explanation failed", shown(request.model))
                done = Worked(now, None, "the explanation failed: see the monitor's log")
            ended = time.monotonic()
            self._store(request, done)
            with self._changed:
                models = self._engine.models
                self._done = {
                    asked: worked for asked, worked in self._done.items() if asked.model in models
                }
                self._done[request] = done._replace(
                    fresh_until=ended + max(_FRESH, _REST * (ended - began))
                )
                self._wanted.pop(request, None)
                self._changed.notify_all()

    def _store(self, request: ExplainRequest, done: Worked) -> None:
        """With the alerts that it is of, so that the record has their causes."""
        if not (found := done.explanation) or not (lead := found.lead):
            return
        alert_log, broken = self._engine.alert_log, [cause.field or "" for cause in found.broken]
        cause = Why(lead.summary, lead.kind, lead.field, lead.fault, broken)
        for alert in gravest_first(alert_log.open.values()):
            is_news = not alert.cause or lead.kind != "unexplained"
            if _request(alert) == request and alert.time <= done.time and is_news:
                alert_log.explain(alert, cause)

    def _next(self) -> ExplainRequest | None:
        with self._changed:
            if not self._wanted:
                self._thread = None
            return next(iter(self._wanted), None)

    def _unasked(self, request: ExplainRequest) -> Explanation:
        with self._engine.kept(request.model or "") as kept:
            event_log = kept.model.event_log
        if event_log and event_log.stop - event_log.stored.start > UNASKED_ROWS:
            raise StreamevalError(
                f"over {UNASKED_ROWS:,} events are kept, so this is worked out only on request: "
                "run `streameval explain --model`, with the model's name"
            )
        return self.answer(request)

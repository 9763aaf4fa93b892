"""An evaluation: the windows under their alerts, the health of the feeds, and what has changed."""

from collections.abc import Container, Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from streameval.config.durations import microseconds
from streameval.errors import NotFound, StoreUnavailable, shown, suggestion
from streameval.events.days import DAY
from streameval.events.times import as_datetime
from streameval.monitor.maintenance.context import Context
from streameval.monitor.maintenance.schedule import Maintenance
from streameval.panes.axes import FIRST
from streameval.results import LEVELS, Change, Health, Hint, Report, Result, Subject
from streameval.rules import health, readings
from streameval.rules.alert_log import AlertLog
from streameval.rules.alert_state import AlertState
from streameval.storage.counters import Counters, Rejected
from streameval.windows.model_windows import ModelWindows
from streameval.windows.results import QueryOptions

_STALE = {
    "feed_stale": "predictions have stopped",
    "labels_stale": "labels have stopped",
    "join_failing": "labels are not finding their predictions",
}
# A nearly full disk takes a small write now and then, which must not pass for a recovery.
_AFTER_A_REFUSAL, _WITH_NO_COMMIT_SINCE = 20 * 10**6, 600 * 10**6
_SOURCE_PATIENCE = 600 * 10**6


class RuleManager:
    def __init__(self, context: Context, maintenance: Maintenance) -> None:
        self._context, self._maintenance, self.log = context, maintenance, AlertLog(context.store)
        self._started = context.now()
        self._refused, self._refusal, self._still_refusing = FIRST, "", False
        self._down_since: dict[str, int] = {}
        with self.log.together():
            for name, alert_state in context.windows.alert_states.items():
                alert_state.resume(context.writer.clock.down, self._started)
                self._save_firing(name, alert_state)

    def sources_down(self, names: Sequence[str]) -> None:
        self._down_since = {name: self._down_since.get(name, self._context.now()) for name in names}

    def committed(self, error: StoreUnavailable | None) -> None:
        self._still_refusing = bool(error)
        if error:
            self._refused, self._refusal = self._context.now(), str(error)

    @property
    def is_writable(self) -> bool:
        return not self._failure(0)

    def report(
        self, model: str | None, window: str | None, options: QueryOptions, *, record: bool
    ) -> Report:
        """Unless it is to `record`, it shows what the alerts would be, and changes none."""
        context, windows = self._context, self._context.windows
        record &= options.keeps_settings
        with windows.current(now := context.now()):
            models = windows.chosen(model)
            names = dict.fromkeys(
                name for model_windows in models for name in model_windows.settings.windows
            )
            if window is not None and window not in (names or context.config.defaults.windows):
                raise NotFound(f"there is no window {shown(window)}; {suggestion(window, names)}")
            results = [
                result
                for model_windows in models
                for name in model_windows.settings.windows
                if window in (None, name)
                for result in model_windows.results(name, now, options, record=record)
            ]
            # Whether a feed is silent is judged as of the end of that work, which may be long.
            checks = self._health(models, context.now(), every=model is None)
            if record:
                self._record(Report(results, {}, health=checks), models, model, window, now)
            return Report(
                self._aged(results, checks), context.writer.rejections.counts, health=checks
            )

    def judged(self, results: Sequence[Result]) -> list[Result]:
        """A window's results that were made elsewhere, under its alerts. Nothing is recorded."""
        with self._context.windows.lock:
            (windows,), now = self._context.windows.chosen(results[0].model), self._context.now()
            checks = self._health([windows], now, every=False)
            return self._aged(windows.judged(results, now, record=False), checks)

    def forget(self, model: str) -> None:
        """Its record starts again, with an end for whatever was firing."""
        time = as_datetime(self._context.now())
        with self.log.together():
            opened = [change for change in self.log.open.values() if change.model == model]
            self.log.forget(model)
            self.log.enter(readings.ended(change, "the model was reset", time) for change in opened)

    def expire(self) -> None:
        context, safe_time = self._context, self._context.safe_time
        lifetimes = {
            name: context.lifetime(model, "retention") for name, model in context.models.all.items()
        }
        usual = microseconds(context.config.defaults.retention)
        with context.store.transaction():
            self.log.expire(lambda model: safe_time - lifetimes.get(model or "", usual))

    def _health(self, models: Sequence[ModelWindows], now: int, *, every: bool) -> list[Health]:
        """With `every`, also of the monitor, and of names under which only rejections have come."""
        opened, found = self.log.open, list[Health]()
        for model in models:
            found += health.checked(self._feed_stats(model.name, now, opened))
        for name in self._context.writer.rejections.names if every else ():
            if name not in self._context.windows.models:
                stats = self._feed_stats(name, now, opened)
                found += (
                    [check] if (check := health.rejections(stats)).level or stats.levels else []
                )
        firing = {(subject[0], subject[2]) for subject in opened}
        seldom = [health.events_lost(model.name, model.snapshot.record, now) for model in models]
        if every:
            seldom += self._room(firing, now)
        found += (check for check in seldom if check.level or (check.model, check.check) in firing)
        return [_with_since(check, opened, now) if check.level else check for check in found]

    def _room(self, firing: Container[tuple[str | None, str]], now: int) -> Iterator[Health]:
        maintenance, config = self._maintenance, self._context.config
        if maintenance.volume:
            yield health.disk_space(maintenance.volume, was_firing=(None, "disk_space") in firing)
        event_logs = [
            model.event_log for model in self._context.models.all.values() if model.event_log
        ]
        size = maintenance.event_bytes + maintenance.id_bytes
        was_firing = (None, "journal_limit") in firing
        yield health.journal_limit(
            size, maintenance.limit, event_logs, config, now, was_firing=was_firing
        )

    def _feed_stats(self, name: str, now: int, opened: dict[Subject, Change]) -> health.FeedStats:
        context, may_join = self._context, False
        if model := context.models.all.get(name):
            patience = microseconds(context.config.model(name).join_timeout)
            overdue = max(context.writer.expiry(model, now).timed_out, now - patience)
            expired, waiting = (counts[0] for counts in model.writer.ids.waiting.split(overdue))
            may_join = bool(waiting) and not (expired or model.writer.counters.join["expired"])
        before = (opened.get((name, None, check, None, None)) for check in health.CHECKS)
        return health.FeedStats(
            name,
            context.config.model(name),
            context.config.timezone,
            now,
            self._started,
            min(context.writer.clock.down, DAY),
            self._refused,
            model.writer.counters if model else Counters(),
            context.writer.rejections.by_model.get(name) or Rejected(),
            may_join,
            {change.check: LEVELS.index(change.severity) for change in before if change},
        )

    def _aged(self, results: list[Result], checks: Sequence[Health]) -> list[Result]:
        """A count window keeps its last events for ever, so its silence says nothing of today."""
        stale = {
            check.model: _STALE[check.check]
            for check in checks[::-1]
            if check.level and check.check in _STALE
        }
        return [
            _as_stale(result, stale[result.model])
            if result.model in stale
            and self._context.config.model(result.model).windows[result.window].last
            else result
            for result in results
        ]

    def _record(
        self,
        report: Report,
        models: Sequence[ModelWindows],
        model: str | None,
        window: str | None,
        now: int,
    ) -> None:
        time, opened = as_datetime(now), self.log.open
        read = {reading.subject: reading for reading in self._readings(report, opened, time)}
        gone = (
            readings.ended(change, "it is no longer configured", time)
            for subject, change in opened.items()
            if subject not in read
            and model in (None, change.model)
            and window in (None, change.window)
        )
        with self.log.together():
            self.log.enter([*gone, *read.values()])
            for windows in models:
                self._save_firing(windows.name, windows.alert_state)

    def _save_firing(self, model: str, alert_state: AlertState) -> None:
        if (firing := alert_state.unsaved()) is not None:
            self.log.put("alerts", model, firing)

    def _readings(
        self, report: Report, opened: dict[Subject, Change], time: datetime
    ) -> Iterator[Change]:
        """Of all that fires, or did."""
        fired = {subject[:4] for subject in opened}
        for result in report.results:
            for check in result.checks:
                place = result.model, result.window, check.metric, result.segment or check.about
                if place in fired or result.alerts_of(check):
                    yield from readings.of_result(result, check, time)
        for health_check in report.health:
            if health_check.level or (health_check.model, None, health_check.check, None) in fired:
                yield readings.of_health(health_check, time)
        yield readings.of_state(self._failure(_AFTER_A_REFUSAL), time)
        # After a restart, an alert that was firing stays so until every source has been read.
        patience = 0 if (None, None, "source_down", None) in fired else _SOURCE_PATIENCE
        by = self._context.now() - patience
        yield readings.of_sources(
            [name for name, since in self._down_since.items() if since <= by], time
        )

    def _failure(self, remembered: int) -> str | None:
        lately = _WITH_NO_COMMIT_SINCE if self._still_refusing else remembered
        refusing = 0 <= self._context.now() - self._refused < lately
        return self._refusal if refusing else self._context.store.failure


def _with_since(check: Health, opened: dict[Subject, Change], now: int) -> Health:
    change = opened.get((check.model, None, check.check, None, None))
    same = change and change.severity == check.severity
    return replace(check, since=change.time if change and same else as_datetime(now))


def _as_stale(result: Result, cause: str) -> Result:
    checks = [
        check if result.alerts_of(check) else replace(check, evaluable=False)
        for check in result.checks
    ]
    hint = Hint("stale", f"This window holds the last labelled events, however old, and {cause}.")
    return replace(result, checks=checks, hints=[hint, *result.hints])

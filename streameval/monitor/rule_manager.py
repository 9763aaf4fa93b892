"""An evaluation: the windows under their alerts, the health of the feeds, and what has changed."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from streameval.config.durations import microseconds
from streameval.config.patterns import Scope
from streameval.errors import NotFound, StoreUnavailable, shown, suggestion
from streameval.events.batch import NO_VALUE, OTHER_VALUE
from streameval.events.days import DAY
from streameval.events.times import as_datetime
from streameval.monitor.arrivals import Arrivals
from streameval.monitor.maintenance.context import Context
from streameval.monitor.maintenance.schedule import Maintenance
from streameval.monitor.paging import PLANNED, Paging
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
_SOURCE_DOWN_FOR = 600 * 10**6


class RuleManager:
    def __init__(self, context: Context, maintenance: Maintenance) -> None:
        self._context, self._maintenance, self.log = context, maintenance, AlertLog(context.store)
        self._started = context.now()
        self._refused, self._refusal, self._still_refusing = FIRST, "", False
        self._down_since: dict[str, int] = {}
        self.early_falls: dict[str | None, Health] = {}  # by model, as they were last worked out
        self._known_since = dict.fromkeys(
            [*context.config.models, *context.models.all], self._started
        )
        self.arrivals = Arrivals(context, self.log)
        self.paging = Paging(context, self.log)
        self._versions = context.store.notes("versions", set[str])  # those in the record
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
            self.arrivals.interrupt()

    @property
    def is_writable(self) -> bool:
        return not self._failure(0)

    def report(
        self,
        model: str | None,
        window: str | None,
        options: QueryOptions,
        scope: Scope,
        *,
        record: bool,
        is_periodic: bool = False,
    ) -> Report:
        """Unless it is to `record`, it shows what the alerts would be, and changes none. In a
        server's periodic evaluation, no alert starts on events that are half in."""
        context, windows = self._context, self._context.windows
        record = record and options.keeps_settings
        self.arrivals.advance()
        with windows.current(now := context.now()):
            for name, alert_state in windows.alert_states.items() if is_periodic else ():
                alert_state.withheld = self.arrivals.withheld(name)
            models = windows.chosen(model, scope)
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
            checks = self._health(models, context.now(), every=model is None, record=record)
            if record:
                self._record(results, checks, models, model, window, now)
            results = self.paging.marked(self._aged(results, checks))
            checks = [*map(self.paging.marked_check, checks)]
            return Report(results, context.writer.rejections.counts_of(scope), health=checks)

    def judged(self, results: Sequence[Result]) -> list[Result]:
        """A window's results that were made elsewhere, under its alerts. Nothing is recorded."""
        with self._context.windows.lock:
            (windows,), now = self._context.windows.chosen(results[0].model), self._context.now()
            checks = self._health([windows], now, every=False)
            return self.paging.marked(
                self._aged(windows.judged(results, now, record=False), checks)
            )

    def forget(self, model: str) -> None:
        """Its record starts again, with an end for whatever was firing."""
        time = as_datetime(self._context.now())
        with self.log.together():
            firing = [subject for subject in self.log.open if subject.model == model]
            self.log.forget(model)
            self._versions.pop(model, None)
            self.early_falls.pop(model, None)
            self.arrivals.forget(model)
            self.log.enter(readings.ended(alert, "the model was reset", time) for alert in firing)

    def expire(self) -> None:
        context, safe_time = self._context, self._context.safe_time
        lifetimes = {
            name: context.lifetime(model, "retention") for name, model in context.models.all.items()
        }
        usual = microseconds(context.config.defaults.retention)
        with context.store.transaction():
            self.log.expire(lambda model: safe_time - lifetimes.get(model or "", usual))

    def _health(
        self, models: Sequence[ModelWindows], now: int, *, every: bool, record: bool = False
    ) -> list[Health]:
        """With `every`, also of the monitor, and of names under which only rejections have come."""
        opened, checks = self.log.open, list[Health]()
        dormant = {
            model.name: hint for model in models if (hint := self.paging.dormancy(model.name))
        }
        for name, hint in dormant.items():
            if hint == PLANNED:  # its very first predictions may be rejected
                checks.append(health.rejections(self._feed_stats(name, now, opened)))
            self._known_since.pop(name, None)
        models = [model for model in models if model.name not in dormant]
        for model in models:
            checks += health.of_feeds(self._feed_stats(model.name, now, opened))
            before = _as_before(model.name, "volume", opened)
            if volume := self.arrivals.volume(model.name, before, record=record):
                checks.append(volume)
            if model.settings.has_early_warning:
                checks.append(
                    self.early_falls.get(model.name)
                    or _as_before(model.name, health.EARLY_FALL, opened)
                    or Health(model.name, health.EARLY_FALL)
                )
        for name in self._context.writer.rejections.names if every else ():
            if name not in self._context.windows.models and not self.paging.dormancy(name):
                stats = self._feed_stats(name, now, opened)
                if (check := health.rejections(stats)).level or stats.levels:
                    checks.append(check)
        rare = [health.events_lost(model.name, model.snapshot.record, now) for model in models]
        if every:
            rare += self._room(opened, now)
        checks += (check for check in rare if check.level or check.subject in opened)
        return [_with_since(check, opened, now) if check.level else check for check in checks]

    def _room(self, opened: dict[Subject, Change], now: int) -> Iterator[Health]:
        maintenance, config = self._maintenance, self._context.config
        if maintenance.disk:
            was_firing = Subject(None, None, "disk_space") in opened
            yield health.disk_space(maintenance.disk, was_firing=was_firing)
        event_logs = [
            model.event_log for model in self._context.models.all.values() if model.event_log
        ]
        size = maintenance.event_bytes + maintenance.id_bytes
        was_firing = Subject(None, None, "journal_limit") in opened
        yield health.journal_limit(
            size, maintenance.limit, event_logs, config, now, was_firing=was_firing
        )

    def _feed_stats(self, name: str, now: int, opened: dict[Subject, Change]) -> health.FeedStats:
        context, may_join = self._context, False
        if model := context.models.all.get(name):
            join_timeout = microseconds(context.config.model(name).join_timeout)
            overdue = max(context.writer.expiry(model, now).timed_out, now - join_timeout)
            expired, waiting = (counts[0] for counts in model.writer.ids.waiting.split(overdue))
            may_join = bool(waiting) and not (expired or model.writer.counters.join["expired"])
        before = (opened.get(Subject(name, None, check)) for check in health.FEED_CHECKS)
        return health.FeedStats(
            name,
            context.config.model(name),
            context.config.timezone,
            now,
            self._started,
            self._known_since.setdefault(name, now),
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
        results: Sequence[Result],
        checks: Sequence[Health],
        models: Sequence[ModelWindows],
        model: str | None,
        window: str | None,
        now: int,
    ) -> None:
        """Enters in the record each level that has changed, of the `model` and `window` or all."""
        time, opened = as_datetime(now), self.log.open
        latest = self._readings(results, checks, opened, time)
        read = {reading.subject: reading for reading in latest}
        gone = (
            readings.ended(subject, self._why_gone(subject), time)
            for subject in opened
            if subject not in read
            and model in (None, subject.model)
            and window in (None, subject.window)
        )
        with self.log.together():
            self.log.enter([*gone, *read.values()])
            for windows in models:
                self._save_firing(windows.name, windows.alert_state)
                self._record_versions(windows.name)
            self.arrivals.save()

    def _why_gone(self, alert: Subject) -> str:
        if hint := alert.model and self.paging.dormancy(alert.model):
            return f"the model is {hint.code}"
        if alert.check == "volume":
            return "such traffic is now taken as usual"
        return "it is no longer configured"

    def _record_versions(self, name: str) -> None:
        model, known = self._context.models.all.get(name), self._versions.get(name, set())
        spans = model.writer.counters.versions if model else {}
        if new := spans.keys() - known - {NO_VALUE, OTHER_VALUE}:
            for version in sorted(new, key=spans.__getitem__):
                self.log.announce(
                    readings.of_version(name, version, as_datetime(spans[version][0]))
                )
            self._versions[name] = known | new
            self.log.put("versions", name, self._versions[name])

    def _save_firing(self, model: str, alert_state: AlertState) -> None:
        if (firing := alert_state.unsaved()) is not None:
            self.log.put("alerts", model, firing)

    def _readings(
        self,
        results: Sequence[Result],
        checks: Sequence[Health],
        opened: dict[Subject, Change],
        time: datetime,
    ) -> Iterator[Change]:
        """How each alert and health check stands that fires, or did."""
        fired = {(alert.model, alert.window, alert.check, alert.about) for alert in opened}
        for result in results:
            for check in result.checks:
                place = result.model, result.window, check.metric, result.segment or check.about
                if place in fired or result.alerts_of(check):
                    yield from readings.of_result(result, check, time)
        for health_check in (*checks, *self._monitor_health(opened)):
            if health_check.level or health_check.subject in opened:
                yield readings.of_health(health_check, time)

    def _monitor_health(self, opened: dict[Subject, Change]) -> list[Health]:
        """The checks that only the record has, since they have gauges of their own."""
        # After a restart, an alert that was firing stays so until every source has been read.
        lasting = 0 if Subject(None, None, "source_down") in opened else _SOURCE_DOWN_FOR
        now = self._context.now()
        down = [name for name, since in self._down_since.items() if now - since >= lasting]
        return [
            health.state_not_writable(self._failure(_AFTER_A_REFUSAL)),
            health.source_down(down),
        ]

    def _failure(self, remembered: int) -> str | None:
        lately = _WITH_NO_COMMIT_SINCE if self._still_refusing else remembered
        refusing = 0 <= self._context.now() - self._refused < lately
        return self._refusal if refusing else self._context.store.failure


def _as_before(model: str, check: str, opened: dict[Subject, Change]) -> Health | None:
    """A check as it fires by the record, if it does. It stands so until it has been worked out."""
    if not (change := opened.get(Subject(model, None, check))):
        return None
    return Health(model, check, LEVELS.index(change.severity), change.message)


def _with_since(check: Health, opened: dict[Subject, Change], now: int) -> Health:
    change = opened.get(check.subject)
    same = change and change.severity == check.severity
    return replace(check, since=change.time if change and same else as_datetime(now))


def _as_stale(result: Result, cause: str) -> Result:
    checks = [
        check if result.alerts_of(check) else replace(check, evaluable=False)
        for check in result.checks
    ]
    hint = Hint("stale", f"This window holds the last labelled events, however old, and {cause}.")
    return replace(result, checks=checks, hints=[hint, *result.hints])

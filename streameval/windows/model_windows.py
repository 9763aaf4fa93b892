"""One model's windows and alerts."""

import dataclasses
from collections.abc import Container, Sequence
from datetime import date

from msgspec.structs import replace

from streameval.config import Config, ModelConfig
from streameval.errors import StreamevalError
from streameval.events.days import day_number
from streameval.events.times import as_datetime
from streameval.panes.axes import Axis, Now, overlap, window_axis
from streameval.panes.changes import Changes, PackedChanges
from streameval.panes.series import Pane, Series
from streameval.results import Point, Result, Segment
from streameval.rules.alert_state import AlertReplay, AlertState
from streameval.rules.symptoms import symptom
from streameval.sketch.crowding import finer_splits
from streameval.sketch.summary import WHOLE
from streameval.stats.blocking import LOOKS_BLOCKED, looks_blocked
from streameval.stats.metric_inputs import MetricInputs, Need
from streameval.stats.metrics import EVENTS, MEASURES
from streameval.stats.reference import Reference, require_mature
from streameval.stats.trend import point
from streameval.storage import grace
from streameval.storage.blobs import decoded
from streameval.storage.record import ModelSnapshot
from streameval.storage.store import Store
from streameval.windows import coverage
from streameval.windows.generation_panes import GenerationPanes
from streameval.windows.results import PLAIN, Measured, Place, QueryOptions, numbered, results_of

FOLD_ROWS = 1 << 17


class ModelWindows:
    def __init__(
        self,
        name: str,
        snapshot: ModelSnapshot,
        config: Config,
        store: Store,
        alert_state: AlertState,
    ) -> None:
        self.name, self.snapshot, self.alert_state, self._store = name, snapshot, alert_state, store
        self.unfolded: list[tuple[int, bytes]] = []  # rows of the store, with their numbers
        self.folded: list[int] = []  # the numbers of those that the stored panes still lack
        self.grace = 0
        self.panes = GenerationPanes(
            store, name, snapshot.record.live, self._settings(config), config.timezone
        )
        self.configure(config)

    def configure(self, config: Config) -> None:
        self._config, self.settings = config, (settings := self._settings(config))
        self.splits = settings.splits  # with those that its results have since called for
        self.panes.configure(settings, config.timezone)
        self.series = {
            name: self.panes.series[window_axis(window).key]
            for name, window in settings.windows.items()
        }
        self._latest: dict[str, dict[int, Measured]] = {name: {} for name in settings.windows}
        self.alert_state.keep_only(settings)

    def follow(self, snapshot: ModelSnapshot, time: int, safe_time: int) -> None:
        """Fold the rows that have come, up to the commit at which the model stood so."""
        self.snapshot, record = snapshot, snapshot.record
        if record.splits != self.settings.splits:
            self.configure(self._config)
        self.grace = grace.for_days(
            record.stored_settings.lifetimes, record.former, time, safe_time
        )
        while self.unfolded:
            parts, rows = list[PackedChanges](), 0
            with self._store.translated():
                while rows < FOLD_ROWS and len(parts) < len(self.unfolded):
                    parts.append(decoded(self.unfolded[len(parts)][1], PackedChanges))
                    rows += parts[-1].bulk
                changes = Changes.unpacked(*parts)
            self.panes.fold(changes, self.now(time))
            self.folded += (number for number, _ in self.unfolded[: len(parts)])
            del self.unfolded[: len(parts)]

    def now(self, time: int) -> Now:
        return Now(time, self.snapshot.ranked, self.grace)

    def results(
        self, window: str, time: int, options: QueryOptions, *, record: bool
    ) -> list[Result]:
        """Of the whole model, and then of each segment."""
        settings, now, snapshot = self.settings, self.now(time), self.snapshot
        series = self.series[window]
        series.expire(now)
        total = series.total(now, settings.sketch_spec)
        self._note_crowding(total)
        times = series.axis.period(now) or total.times
        place = Place.of(self.name, window, times, snapshot.hints, time, snapshot.labels_until)
        if settings.windows[window].last and settings.sketch_spec.has_holdout and total.times:
            holdout = self.panes.history.holdout(total.times, now)
            settings = replace(settings, known_holdout=holdout)
            self._latest[window].clear()
        segments = numbered(snapshot.segments, settings)
        if any(rule.segments and rule.window == window for rule in settings.alerts):
            options = dataclasses.replace(options, for_gauges=False)
        results = results_of(
            total,
            segments,
            settings,
            place,
            options,
            only_labelled=bool(settings.windows[window].last),
            latest=self._latest[window],
        )
        if overlap(series.lacking, series.axis.shown(now)):
            start = as_datetime(total.first) if total.times else place.end
            is_damaged = series.axis.key in self.panes.damaged_axes
            cause = coverage.DAMAGED_PANE if is_damaged else coverage.NEW_WINDOW
            results = coverage.partial(results, cause, start)
        if settings.windows[window].last and self._looks_blocked(window, now):
            results = [replace(result, hints=[*result.hints, LOOKS_BLOCKED]) for result in results]
        results = self.judged(self._checked(results), time, record=record)
        return [
            self._with_symptom(result, series, now) if result.alerts else result
            for result in results
        ]

    def judged(self, results: Sequence[Result], time: int, *, record: bool) -> list[Result]:
        """Unless they are to `record`, the alerts go on as they were."""
        settings, snapshot = self.settings, self.snapshot
        rules = [rule for rule in settings.alerts if rule.window == results[0].window]
        if settings.is_still_planned(snapshot.live_since):
            rules = []
        if any(rule.metric == EVENTS.name for rule in rules):
            results = [*map(self._with_its_count, results)]
        is_rebuilding = bool(snapshot.record.stale and not snapshot.rebuild_error)
        alert_state = self.alert_state if record else AlertState(self.alert_state.firing.items())
        return [
            alert_state.review(result, rules, settings, time, is_frozen=is_rebuilding)
            for result in results
        ]

    def history(
        self,
        start: date,
        end: date,
        time: int,
        options: QueryOptions,
        without: Container[int] = (),
    ) -> list[Result]:
        days, known = range(day_number(start), day_number(end)), self.snapshot.segments
        place = Place.of(
            self.name, f"{start}/{end}", None, self.snapshot.hints, time, self.snapshot.labels_until
        )
        history, now = self.panes.history, self.now(time)
        total = history.total(days, now, without)
        self._note_crowding(total)
        results = history.results(total, days, known, place, now, options)
        return [AlertReplay(self.settings).judged(result) for result in self._checked(results)]

    def trend(
        self, segment: Segment | None, window: str | None, time: int, of: str | None
    ) -> list[Point]:
        known, now = self.snapshot.segments, self.now(time)
        if segment and segment not in known:
            return []
        number = known.index(segment) + 1 if segment else WHOLE
        if not window:
            return self.panes.history.trend(now, number)
        return [
            point(pane.summaries[number], self.settings, as_datetime(pane.last), of)
            for pane in sorted(
                self.series[window].shown(now), key=lambda pane: (pane.last, pane.first_taken)
            )
            if number in pane.summaries
        ]

    def reference(self, start: date, end: date, time: int) -> Reference:
        """A segment that is partial is left out."""
        whole, *segments = self.history(start, end, time, PLAIN)
        if not whole.complete:
            raise StreamevalError(f"these days cannot be a reference. {whole.hints[0].message}")
        require_mature(whole)
        days, known = range(day_number(start), day_number(end)), self.snapshot.segments
        total = self.panes.history.total(days, self.now(time))
        partial = {result.segment for result in segments if not result.complete}
        summaries = {
            segment: total.summaries[number]
            for number, segment in numbered(known, self.settings).items()
            if (segment not in partial and number in total.summaries) or not segment
        }
        return Reference.of(summaries, self.settings).with_overall(start=whole.start, end=whole.end)

    def _with_its_count(self, result: Result) -> Result:
        """A window that began before the model went live has too few predictions by right."""
        live_since = self.snapshot.live_since
        is_full = live_since and result.start and as_datetime(live_since) <= result.start
        metrics = result.metrics | {EVENTS.name: result.events if is_full else None}
        undefined = {} if is_full else {EVENTS.name: "the window began before the model went live"}
        return replace(result, metrics=metrics, undefined=result.undefined | undefined)

    def _note_crowding(self, total: Pane) -> None:
        if not self.snapshot.record.stale:  # or the rows are about to be made again
            self.splits = finer_splits(self.splits, [total.summaries])

    def _looks_blocked(self, window: str, now: Now) -> bool:
        """A count window cannot show that labels are missing, so this asks all time."""
        settings = self.settings
        watched = (MEASURES[rule.metric] for rule in settings.alerts if rule.window == window)
        if settings.classes or not any(Need.BLOCKED_OUTCOMES in metric.needs for metric in watched):
            return False
        all_time = self.panes.series[Axis().key].total(now, settings.sketch_spec)
        return looks_blocked(MetricInputs(all_time.summaries[WHOLE], settings))

    def _with_symptom(self, result: Result, series: Series, now: Now) -> Result:
        if self.settings.classes:
            return result
        number = [*self.snapshot.segments].index(result.segment) + 1 if result.segment else WHOLE
        hint = symptom(
            (pane.summaries[number] for pane in series.shown(now, number)), self.settings
        )
        return replace(result, hints=[*result.hints, hint]) if hint else result

    def _checked(self, results: list[Result]) -> list[Result]:
        snapshot, fewest = self.snapshot, self.settings.min_per_class
        results = coverage.with_segments_checked(results, snapshot.since, fewest)
        results = coverage.with_gaps(results, snapshot.gaps, self.settings)
        return coverage.stale(results, snapshot.rebuild_error) if snapshot.record.stale else results

    def _settings(self, config: Config) -> ModelConfig:
        record = self.snapshot.record
        return replace(
            record.stored_settings.applied(config.model(self.name)), splits=record.splits
        )

"""One model's windows and alerts."""

from collections.abc import Container, Sequence
from datetime import date

from msgspec.structs import replace

from streameval.config import Config, ModelConfig
from streameval.errors import StreamevalError
from streameval.events.days import day_number
from streameval.events.times import as_datetime
from streameval.panes.axes import Now, overlap, window_axis
from streameval.panes.changes import Changes, Packed
from streameval.panes.series import Pane, feature_counts
from streameval.panes.summaries import WHOLE, spec
from streameval.results import Point, Result, Segment
from streameval.rules.alert_state import AlertReplay, AlertState
from streameval.rules.symptoms import symptom
from streameval.sketch.summary import Summary
from streameval.stats.either import point
from streameval.stats.reference import Reference
from streameval.storage import grace
from streameval.storage.blobs import decoded
from streameval.storage.record import ModelSnapshot
from streameval.storage.store import Store
from streameval.windows import coverage
from streameval.windows.cache import PLAIN, Place, QueryOptions, WindowCache, numbered
from streameval.windows.generation_panes import GenerationPanes

FOLD_ROWS = 1 << 19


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
        self.settings = settings = self._settings(config)
        self.panes.configure(settings, config.timezone)
        self._caches = {name: WindowCache(settings, name) for name in settings.windows}
        self.alert_state.keep_only(settings)

    def follow(self, snapshot: ModelSnapshot, time: int, safe_time: int) -> None:
        """Fold the rows that have come, up to the commit at which the model stood so."""
        self.snapshot, record = snapshot, snapshot.record
        self.grace = grace.for_days(
            record.stored_settings.lifetimes, record.former, time, safe_time
        )
        while self.unfolded:
            parts, rows = list[Changes](), 0
            with self._store.translated():
                while rows < FOLD_ROWS and len(parts) < len(self.unfolded):
                    parts.append(Changes.unpacked(decoded(self.unfolded[len(parts)][1], Packed)))
                    rows += parts[-1].bulk
            self.panes.fold(Changes.joined(parts), self.now(time))
            self.folded += (number for number, _ in self.unfolded[: len(parts)])
            del self.unfolded[: len(parts)]

    def now(self, time: int) -> Now:
        return Now(time, self.snapshot.ranked, self.grace)

    def results(
        self, window: str, time: int, options: QueryOptions, *, record: bool
    ) -> list[Result]:
        """Of the whole model, and then of each segment."""
        settings, now, snapshot = self.settings, self.now(time), self.snapshot
        series = self.panes.series[window_axis(settings.windows[window]).key]
        series.expire(now)
        panes, total = series.shown(now), series.total(now, settings)
        place = Place.of(self.name, window, series.axis.period(now) or _held(panes), snapshot.hints)
        cache, segments = self._caches[window], numbered(snapshot.segments, settings)
        results = [
            place.put(cache.result(total, number, segment, options), segment)
            for number, segment in segments
        ]
        if settings.features and not settings.windows[window].last:
            features = settings.feature_results(feature_counts(panes), results[0].events)
            results[0] = replace(results[0], features=features)
        if overlap(series.lacking, series.axis.shown(now)):
            start = as_datetime(held[0]) if (held := _held(panes)) else place.end
            is_damaged = series.axis.key in self.panes.damaged_axes
            cause = coverage.DAMAGED_PANE if is_damaged else coverage.NEW_WINDOW
            results = coverage.partial(results, cause, start)
        results = self.judged(self._checked(results), time, record=record)
        return [
            self._with_symptom(result, panes, number) if result.alerts else result
            for result, (number, _) in zip(results, segments, strict=True)
        ]

    def judged(self, results: Sequence[Result], time: int, *, record: bool) -> list[Result]:
        """Unless they are to `record`, the alerts go on as they were."""
        settings, snapshot = self.settings, self.snapshot
        rules = [rule for rule in settings.alerts if rule.window == results[0].window]
        now = None if snapshot.record.stale and not snapshot.halted else time
        alert_state = self.alert_state if record else AlertState(self.alert_state.firing.items())
        return [alert_state.review(result, rules, settings, now) for result in results]

    def history(
        self,
        start: date,
        end: date,
        time: int,
        options: QueryOptions,
        without: Container[int] = (),
    ) -> list[Result]:
        days, known = range(day_number(start), day_number(end)), self.snapshot.segments
        place = Place.of(self.name, f"{start}/{end}", None, self.snapshot.hints)
        named = [
            replace(place.put(result, result.segment), start=result.start, end=result.end)
            for result in self.panes.history.results(days, known, self.now(time), options, without)
        ]
        return [AlertReplay(self.settings).judged(result) for result in self._checked(named)]

    def trend(
        self, segment: Segment | None, window: str | None, time: int, of: str | None
    ) -> list[Point]:
        known, now = self.snapshot.segments, self.now(time)
        if segment and segment not in known:
            return []
        number = known.index(segment) + 1 if segment else WHOLE
        if not window:
            return self.panes.history.trend(now, number)
        panes = self.panes.series[window_axis(self.settings.windows[window]).key].shown(now)
        return [
            point(pane.summaries[number], self.settings, as_datetime(pane.last), of)
            for pane in sorted(panes, key=lambda pane: pane.last)
            if number in pane.summaries
        ]

    def reference(self, start: date, end: date, time: int) -> Reference:
        """A segment that is partial is left out."""
        whole, *segments = self.history(start, end, time, PLAIN)
        if not whole.complete:
            raise StreamevalError(f"these days cannot be a reference. {whole.hints[0].message}")
        days, known = range(day_number(start), day_number(end)), self.snapshot.segments
        summaries, _ = self.panes.history.summaries(days, known, self.now(time))
        partial = {result.segment for result in segments if not result.complete}
        made = Reference.of(
            {segment: summaries[segment] for segment in summaries if segment not in partial},
            self.settings,
        )
        return made.noting(start=whole.start, end=whole.end)

    def _with_symptom(self, result: Result, panes: list[Pane], number: int) -> Result:
        parts = [
            summary for pane in panes if isinstance(summary := pane.summaries.get(number), Summary)
        ]
        hint = symptom(parts, spec(self.settings, number), self.settings)
        return replace(result, hints=[*result.hints, hint]) if hint else result

    def _checked(self, results: list[Result]) -> list[Result]:
        snapshot, fewest = self.snapshot, self.settings.min_per_class
        results = coverage.with_segments_checked(results, snapshot.since, fewest)
        results = coverage.with_gaps(results, snapshot.gaps, self.settings)
        return coverage.stale(results, snapshot.halted) if snapshot.record.stale else results

    def _settings(self, config: Config) -> ModelConfig:
        return self.snapshot.record.stored_settings.applied(config.model(self.name))


def _held(panes: list[Pane]) -> tuple[int, int] | None:
    return (min(pane.first for pane in panes), max(pane.last for pane in panes)) if panes else None

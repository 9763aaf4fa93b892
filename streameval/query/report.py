"""A report on request. Whatever the summaries cannot give is worked out from the kept events."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import chain

import numpy as np
from msgspec.structs import replace

from streameval.errors import NotKept, StreamevalError, shown, suggestion
from streameval.events.days import as_date, day_number, day_of, midnight
from streameval.events.times import as_datetime, as_microseconds
from streameval.monitor.engine import Engine, Kept
from streameval.panes.axes import CountAxis, Now, overlap, window_axis
from streameval.panes.changes import NO_CHANGES, Changes
from streameval.panes.periods import Periods, require_few_periods
from streameval.panes.series import pane_of
from streameval.query.group_auc import Grouping
from streameval.query.predictions import KeptEvents, Predictions, span_of_days
from streameval.results import Report, Result
from streameval.rules.alert_state import AlertReplay, replayed
from streameval.sketch.arrays import Ints
from streameval.sketch.crowding import finer_splits
from streameval.sketch.groups import groups
from streameval.sketch.summary import WHOLE
from streameval.stats.maturity import as_total, is_immature
from streameval.windows import coverage
from streameval.windows.results import PLAIN, Place, QueryOptions, numbered, results_of


@dataclass(frozen=True)
class ReportRequest:
    """`days` run from the first up to, but not including, the second."""

    model: str | None = None
    window: str | None = None
    days: tuple[date, date] | None = None
    options: QueryOptions = PLAIN
    exact: bool = False
    segments: tuple[str, ...] = ()
    periods: Periods | None = None
    group: str | None = None
    record: bool = False  # whether the alerts go on from this report

    def __post_init__(self) -> None:
        if self.window and self.periods:
            raise StreamevalError("periods divide a range of days: give those, and no window")

    @property
    def needs_events(self) -> bool:
        is_finer = self.periods and not self.periods.is_whole_days
        sums_anew = self.options.points or self.options.grades
        return bool(self.exact or self.segments or self.group or is_finer or sums_anew)

    @property
    def of_periods(self) -> QueryOptions:
        """They have no curves and no cut-offs."""
        return dataclasses.replace(self.options, curves=False, goals=None)


class Audit:
    def __init__(self, engine: Engine, kept: Kept, request: ReportRequest) -> None:
        self._engine, self._request, self._name = engine, request, kept.model.name
        self._zone = engine.config.timezone
        settings = request.options.settings(engine.config.model(self._name))
        settings = replace(settings, segments=request.segments or settings.segments)
        self._settings = settings.unbinned() if request.exact else settings
        self._joined = joined = KeptEvents(kept, engine.config, self._settings)
        for field in (
            name
            for name in (*request.segments, request.group)
            if name and name not in joined.fields
        ):
            raise NotKept(
                f"the field {shown(field)} is not kept for the model {shown(self._name)}: name it "
                f"in the setting features; {suggestion(field, joined.fields)}"
            )
        self._grouping = Grouping(request.group, settings) if request.group else None
        self._predictions = self._read()

    def results(self, window: str) -> list[Result]:
        """Of the whole model and then of each segment: in a window, or on the days asked for."""
        options = self._request.options
        if self._request.days:
            rows = np.arange(len(self._predictions.scores))
            results = self._of_days(window, rows, self._times, options)
            return [*map(AlertReplay(self._settings).judged, results)]
        axis = window_axis(self._settings.windows[window])
        now = Now(self._engine.now(), self._joined.writer.counters.ranked)
        rows, trimmed = _among(axis.panes(self._predictions), axis.shown(now)), self._joined.trimmed
        results = self._measured(
            window, rows, axis.period(now), options, isinstance(axis, CountAxis)
        )
        is_partial = bool(trimmed and overlap(axis.covering(trimmed), axis.shown(now)))
        return self._engine.judged(self._checked(results, rows, is_partial))

    def totals(self, window: str, chosen: Sequence[bool]) -> list[Result]:
        """Of those of the `periods()` that are `chosen`."""
        periods, times = self._request.periods, self._predictions.times
        assert periods
        _, places = np.unique(periods.of(times, np.arange(len(times))), return_inverse=True)
        rows = np.array(chosen)[places].nonzero()[0]
        results = self._of_days(window, rows, self._times, self._request.options)
        return [*map(AlertReplay(self._settings).judged, results)]

    def periods(self) -> Iterator[list[Result]]:
        periods, times = self._request.periods, self._predictions.times
        if periods and len(times):
            indices = periods.of(times, np.arange(len(times)))
            require_few_periods(len(np.unique(indices)))
            for index, rows in groups(indices):
                edges = self._held(rows) if periods.rows else periods.edges(index, self._times)
                yield self._of_days(
                    periods.text, rows, edges or self._times, self._request.of_periods
                )

    def _read(self) -> Changes:
        predictions, parts = Predictions("ranks", spans=[self._times]), []
        fields = [self._grouping.field] if self._grouping else []
        for events, entered in self._joined.replay(fields):
            new, rows = predictions.enter(entered)
            parts.append(new)
            if self._grouping:
                self._grouping.add(events.batch, rows)
        return predictions.as_changes(Changes.joined(parts or [NO_CHANGES]))

    @property
    def _times(self) -> tuple[int, int]:
        return span_of_days(self._request.days, self._zone)

    def _held(self, rows: Ints) -> tuple[int, int] | None:
        times = self._predictions.times[rows]
        return (int(times.min()), int(times.max())) if len(rows) else None

    def _of_days(
        self, name: str, rows: Ints, period: tuple[int, int], options: QueryOptions
    ) -> list[Result]:
        results, trimmed = self._measured(name, rows, period, options, False), self._joined.trimmed
        is_partial = bool(trimmed and trimmed.overlaps(*period))
        return [
            result
            for result in self._checked(results, rows, is_partial)
            if result.events or not result.segment
        ]

    def _measured(
        self,
        name: str,
        rows: Ints,
        period: tuple[int, int] | None,
        options: QueryOptions,
        only_labelled: bool,
    ) -> list[Result]:
        predictions, settings, writer = self._predictions, self._settings, self._joined.writer
        place = Place.of(self._name, name, period or self._held(rows), writer.hints)
        pane = pane_of(predictions, rows, settings)
        while (splits := finer_splits(settings.splits, [pane.summaries])) != settings.splits:
            settings = replace(settings, splits=splits)
            pane = pane_of(predictions, rows, settings)
        segments = numbered(writer.segments.known, settings)
        results = results_of(pane, segments, settings, place, options, only_labelled=only_labelled)
        if not self._grouping:
            return results
        members = {WHOLE: rows, **predictions.by_segment(rows)}
        return [
            self._grouping.measured(result, predictions, members.get(number, rows[:0]))
            for number, result in zip(segments, results, strict=True)
        ]

    def _checked(self, results: list[Result], rows: Ints, is_partial: bool) -> list[Result]:
        if is_partial:
            start = as_datetime(held[0]) if (held := self._held(rows)) else results[0].end
            results = coverage.partial(results, coverage.NOT_KEPT, start)
        results = coverage.with_gaps(results, self._joined.gaps, self._settings)
        since, fewest = self._joined.writer.counters.since, self._settings.min_per_class
        return coverage.with_segments_checked(results, since, fewest)


def _among(indices: Ints, wanted: range) -> Ints:
    return ((indices >= wanted.start) & (indices < wanted.stop)).nonzero()[0]


def report(engine: Engine, request: ReportRequest) -> Report:
    if request.periods and not request.days:
        request = dataclasses.replace(request, days=_all_days(engine, request.model))
    found = _report(engine, request)
    while engine.refine():
        found = _report(engine, request)
    return found


def _report(engine: Engine, request: ReportRequest) -> Report:
    usual = from_summaries(engine, request)
    results: list[Result] = []
    for name, windows in usual.by_model().items():
        summed = [[whole, *segments] for whole, segments in windows]
        results += (
            _of_model(engine, name, summed, request) if name in engine.models else chain(*summed)
        )
    return replace(usual, results=results)


def from_summaries(engine: Engine, request: ReportRequest) -> Report:
    """The report of the days or the windows, without a look at the kept events."""
    if request.days:
        return engine.history(request.model, *request.days, request.options)
    return engine.report(request.model, request.window, request.options, record=request.record)


def _of_model(
    engine: Engine, name: str, windows: list[list[Result]], request: ReportRequest
) -> list[Result]:
    audited = None
    if request.needs_events or request.options.threshold is not None or request.options.thresholds:
        with engine.kept(name) as kept:
            # For a threshold alone, a whole result from the summaries beats a partial one.
            if request.needs_events or kept.model.event_log:
                audit = Audit(engine, kept, request)
                for place, (whole, *_) in enumerate(windows):
                    if (results := audit.results(whole.window))[0].complete or request.needs_events:
                        windows[place], audited = results, audit
    if not (periods := request.periods):
        return [*chain(*windows)]
    settings, (totals,) = engine.config.model(name), windows
    measured = audited.periods() if audited else _from_history(engine, name, periods, request)
    series = [*replayed([*measured], periods, settings)]
    wholes = [result for result in series if not result.segment]
    if any(map(is_immature, wholes)):
        totals = (
            audited.totals(totals[0].window, [not is_immature(whole) for whole in wholes])
            if audited
            else _without(engine, name, filter(is_immature, wholes), request)
        )
    baseline = settings.reference.overall if settings.reference else None
    return [as_total(totals[0], wholes, baseline), *totals[1:], *series]


def _without(
    engine: Engine, name: str, periods: Iterable[Result], request: ReportRequest
) -> list[Result]:
    """The results of the days asked for, less those of some periods."""
    assert request.days
    zone, days = engine.config.timezone, set[int]()
    for period in periods:
        assert period.start
        assert period.end
        edges = (day_of(as_microseconds(edge, zone), zone) for edge in (period.start, period.end))
        days.update(range(*edges))
    return engine.history(name, *request.days, request.options, days).results


def _from_history(
    engine: Engine, name: str, periods: Periods, request: ReportRequest
) -> Iterator[list[Result]]:
    assert request.days
    zone = periods.zone
    first, stop = (midnight(day_number(day), zone) for day in request.days)
    days = (as_microseconds(point.time, zone) for point in engine.trend(name))
    times = np.array([time for time in days if first <= time < stop], np.int64)
    for index in np.unique(periods.of(times, times)).tolist() if len(times) else ():
        start, end = (as_date(day_of(edge, zone)) for edge in periods.edges(index, (first, stop)))
        yield engine.history(name, start, end, request.of_periods).results


def _all_days(engine: Engine, model: str | None) -> tuple[date, date]:
    """Of the daily history; or today, if that is empty."""
    names, zone = [name for name in engine.models if model in (None, name)], engine.config.timezone
    times = [as_microseconds(point.time, zone) for name in names for point in engine.trend(name)]
    days = [day_of(time, zone) for time in times or [engine.now()]]
    return as_date(min(days)), as_date(max(days) + 1)

"""A report on request. Whatever the summaries cannot give is worked out from the kept events."""

import dataclasses
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from itertools import chain

import numpy as np
from msgspec.structs import replace

from streameval.config.patterns import EVERYTHING, Scope
from streameval.errors import NotFound, StreamevalError
from streameval.events.days import as_date, day_number, day_of, midnight
from streameval.events.times import as_datetime, as_microseconds
from streameval.monitor.engine import Engine, Kept
from streameval.panes.axes import CountAxis, Now, overlap, window_axis
from streameval.panes.changes import NO_CHANGES, Changes
from streameval.panes.periods import Periods, require_few_periods
from streameval.panes.series import pane_of
from streameval.query.group_auc import GroupAuc
from streameval.query.predictions import KeptEvents, Predictions, Span, span_of_days, within
from streameval.results import Holdout, Report, Result
from streameval.rules.alert_state import AlertReplay, replayed
from streameval.sketch.arrays import Ints
from streameval.sketch.crowding import finer_splits
from streameval.sketch.groups import groups
from streameval.sketch.summary import WHOLE
from streameval.stats.fairness import with_all_pass_rates
from streameval.stats.maturity import is_immature, left_out_of_totals, with_periods
from streameval.stats.trend import point
from streameval.windows import coverage
from streameval.windows.results import PLAIN, Place, QueryOptions, numbered, results_of


@dataclass(frozen=True)
class ReportRequest:
    """`days` run from the first up to, but not including, the second. With `as_of`, only the
    events count that had arrived by that time."""

    model: str | None = None
    window: str | None = None
    days: tuple[date, date] | None = None
    options: QueryOptions = PLAIN
    exact: bool = False
    segments: tuple[str, ...] = ()
    periods: Periods | None = None
    group: str | None = None
    protected: tuple[str, ...] = ()
    as_of: int | None = None
    scope: Scope = EVERYTHING
    record: bool = False  # whether the alerts go on from this report

    def __post_init__(self) -> None:
        if self.window and self.periods:
            raise StreamevalError("periods divide a range of days: give those, and no window")

    @property
    def needs_events(self) -> bool:
        is_finer = self.periods and not self.periods.is_whole_days
        sums_anew = self.options.points or self.options.grades
        has_fields = self.segments or self.group or self.protected
        return bool(self.exact or has_fields or is_finer or sums_anew or self.as_of)

    @property
    def of_periods(self) -> QueryOptions:
        """They have no curves and no cut-offs."""
        return dataclasses.replace(self.options, curves=False, goals=None)


class Audit:
    """A model's kept predictions in memory, from which any of its results can be worked out."""

    def __init__(self, engine: Engine, kept: Kept, request: ReportRequest) -> None:
        self._engine, self._request, self._name = engine, request, kept.model.name
        self._span = span_of_days(request.days, engine.config.timezone)
        settings = request.options.settings(engine.config.model(self._name))
        settings = replace(
            settings,
            segments=request.segments or settings.segments,
            protected=request.protected or settings.protected,
        )
        self._settings = settings.unbinned() if request.exact else settings
        self._events = KeptEvents(kept, engine.config, self._settings, request.as_of)
        self._events.require(filter(None, (*request.segments, *request.protected, request.group)))
        self._now = request.as_of or engine.now()
        self._group_auc = GroupAuc(request.group, settings) if request.group else None
        self._predictions = self._read()

    def results(self, window: str) -> list[Result]:
        """Of the whole model and then of each segment: in a window, or on the days asked for."""
        if self._request.days:
            return self._totals(window, np.arange(len(self._predictions.scores)))
        axis = window_axis(self._settings.windows[window])
        now = Now(self._now, self._events.writer.counters.ranked)
        panes, trimmed = axis.shown(now), self._events.trimmed
        rows = np.flatnonzero(within(axis.panes(self._predictions), (panes.start, panes.stop)))
        is_partial = bool(trimmed and overlap(axis.covering(trimmed), panes))
        only_labelled = isinstance(axis, CountAxis)
        results = self._measured(
            window, rows, axis.period(now), self._request.options, only_labelled
        )
        results = self._checked(results, rows, is_partial)
        if not self._request.as_of:
            return self._engine.judged(results)
        rules = tuple(rule for rule in self._settings.alerts if rule.window == window)
        return [*map(AlertReplay(replace(self._settings, alerts=rules)).judged, results)]

    def period_results(self, periods: Periods) -> Iterator[list[Result]]:
        for index, rows in self._rows_by_period(periods):
            edges = self._times_held(rows) if periods.rows else periods.edges(index, self._span)
            yield self._of_span(periods.text, rows, edges or self._span, self._request.of_periods)

    def mature_totals(self, window: str, periods: Periods, wholes: list[Result]) -> list[Result]:
        """Of the periods whose results, the `wholes`, do not look immature."""
        paired = zip(self._rows_by_period(periods), wholes, strict=True)
        mature = [rows for (_, rows), whole in paired if not is_immature(whole)]
        return self._totals(window, np.sort(np.concatenate(mature)))

    def _read(self) -> Changes:
        predictions, parts = Predictions("ranks", spans=[self._span]), []
        fields = [self._group_auc.field] if self._group_auc else []
        for events, entered in self._events.replay(fields):
            new, rows = predictions.enter(entered)
            parts.append(new)
            if self._group_auc:
                self._group_auc.add(events.batch, rows)
        return predictions.as_changes(Changes.joined(parts or [NO_CHANGES]))

    def _rows_by_period(self, periods: Periods) -> Iterator[tuple[int, Ints]]:
        if len(times := self._predictions.times):
            indices = periods.of(times, np.arange(len(times)))
            require_few_periods(len(np.unique(indices)))
            yield from groups(indices)

    def _times_held(self, rows: Ints) -> Span | None:
        times = self._predictions.times[rows]
        return (int(times.min()), int(times.max())) if len(rows) else None

    def _totals(self, window: str, rows: Ints) -> list[Result]:
        results = self._of_span(window, rows, self._span, self._request.options)
        return [*map(AlertReplay(self._settings).judged, results)]

    def _of_span(self, name: str, rows: Ints, span: Span, options: QueryOptions) -> list[Result]:
        results = self._measured(name, rows, span, options, only_labelled=False)
        results = self._checked(results, rows, self._events.is_trimmed(span))
        return [result for result in results if result.events or not result.segment]

    def _measured(
        self, name: str, rows: Ints, span: Span | None, options: QueryOptions, only_labelled: bool
    ) -> list[Result]:
        predictions, settings, writer = self._predictions, self._settings, self._events.writer
        times, now = span or self._times_held(rows), self._now
        place = Place.of(self._name, name, times, writer.hints, now, writer.counters.labels_until)
        if only_labelled and times and settings.sketch_spec.has_holdout:
            settings = replace(settings, known_holdout=self._holdout(times))
        pane = pane_of(predictions, rows, settings)
        while (splits := finer_splits(settings.splits, [pane.summaries])) != settings.splits:
            settings = replace(settings, splits=splits)
            pane = pane_of(predictions, rows, settings)
        segments = numbered(writer.segments.known, settings)
        results = results_of(pane, segments, settings, place, options, only_labelled=only_labelled)
        if self._group_auc:
            return self._group_auc.added(results, writer.segments.known, predictions, rows)
        return results

    def _holdout(self, times: Span) -> Holdout | None:
        """That of all the predictions from one time to another."""
        rows = np.flatnonzero(within(self._predictions.times, (times[0], times[1] + 1)))
        summary = pane_of(self._predictions, rows, self._settings).summaries[WHOLE]
        return point(summary, self._settings, as_datetime(times[0])).holdout

    def _checked(self, results: list[Result], rows: Ints, is_partial: bool) -> list[Result]:
        if is_partial:
            start = as_datetime(held[0]) if (held := self._times_held(rows)) else results[0].end
            results = coverage.partial(results, coverage.NOT_KEPT, start)
        results = coverage.with_gaps(results, self._events.gaps, self._settings)
        since, fewest = self._events.writer.counters.since, self._settings.min_per_class
        return coverage.with_segments_checked(results, since, fewest)


def report(engine: Engine, request: ReportRequest) -> Report:
    if request.periods and not request.days:
        request = dataclasses.replace(request, days=_all_days(engine, request))
    found = _report(engine, request)
    while engine.refine():
        found = _report(engine, request)
    return found


def _report(engine: Engine, request: ReportRequest) -> Report:
    usual = from_summaries(engine, request)
    results: list[Result] = []
    for name, windows in usual.by_model().items():
        summed = [[whole, *segments] for whole, segments in windows]
        if name in engine.models:
            results += _of_model(engine, name, summed, request)
        elif not request.as_of:
            results += chain(*summed)
    if request.as_of:  # rejections and checks of health are known only as they are now
        if not results:
            raise NotFound(
                f"no event had arrived by {as_datetime(request.as_of):%Y-%m-%d %H:%M %Z}: "
                "as_of goes by when events reached the monitor, and not by their own times"
            )
        return Report(results, {})
    return replace(usual, results=results)


def from_summaries(engine: Engine, request: ReportRequest) -> Report:
    """The report of the days or the windows, without a look at the kept events."""
    model, options, scope = request.model, request.options, request.scope
    if request.days:
        return engine.history(model, *request.days, options, scope=scope)
    return engine.report(model, request.window, options, scope=scope, record=request.record)


def _of_model(
    engine: Engine, name: str, windows: list[list[Result]], request: ReportRequest
) -> list[Result]:
    audited = None
    if request.needs_events or request.options.threshold is not None or request.options.thresholds:
        with engine.kept(name) as kept:
            if request.as_of and (kept.model.writer.counters.first_arrival or 0) > request.as_of:
                return []
            # For a threshold alone, a whole result from the summaries beats a partial one.
            if request.needs_events or kept.model.event_log:
                audit = Audit(engine, kept, request)
                for place, (whole, *_) in enumerate(windows):
                    if (results := audit.results(whole.window))[0].complete or request.needs_events:
                        windows[place], audited = results, audit
    if not (periods := request.periods):
        return [*chain(*windows)]
    settings, (totals,) = engine.config.model(name), windows
    measured = (
        audited.period_results(periods)
        if audited
        else _from_history(engine, name, periods, request)
    )
    series = [*replayed([*measured], periods, settings)]
    wholes = [result for result in series if not result.segment]
    if left_out := left_out_of_totals(wholes):
        of_all, mature = totals[0], [whole for whole in wholes if not is_immature(whole)]
        totals = (
            audited.mature_totals(totals[0].window, periods, wholes)
            if audited
            else _without(engine, name, left_out, request)
        )
        totals = [replace(result, end=mature[-1].end) for result in totals]
        totals[0] = with_all_pass_rates(totals[0], of_all)
    return with_periods(totals, series, settings.baseline(None))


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


def _all_days(engine: Engine, request: ReportRequest) -> tuple[date, date]:
    """Of the daily history; or today, if that is empty. Those of a report as of some time must not
    depend on what has come since."""
    names = [name for name in request.scope.among(engine.models) if request.model in (None, name)]
    zone, times = engine.config.timezone, list[int]()
    for name in names:
        if request.as_of:
            with engine.kept(name) as kept:
                events = KeptEvents(kept, engine.config, engine.config.model(name), request.as_of)
                deque(events.replay(), maxlen=0)
            times += events.writer.counters.span or ()
        else:
            times += [as_microseconds(point.time, zone) for point in engine.trend(name)]
    days = [day_of(time, zone) for time in times or [request.as_of or engine.now()]]
    return as_date(min(days)), as_date(max(days) + 1)

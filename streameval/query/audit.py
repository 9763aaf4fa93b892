"""Results that are worked out from the kept events, in place of the summaries."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from streameval.errors import NotKept, shown, suggestion
from streameval.events.times import as_datetime
from streameval.monitor.engine import Engine, Kept
from streameval.panes.axes import CountAxis, Now, overlap, window_axis
from streameval.panes.changes import NO_CHANGES, Changes
from streameval.panes.periods import require_few_periods
from streameval.panes.series import pane_of
from streameval.query.group_auc import Grouping
from streameval.query.predictions import KeptEvents, Predictions, span_of_days
from streameval.query.request import ReportRequest
from streameval.results import Result
from streameval.rules.alert_state import AlertReplay
from streameval.sketch.arrays import Ints
from streameval.sketch.crowding import finer_splits
from streameval.sketch.groups import groups
from streameval.sketch.summary import WHOLE
from streameval.windows import coverage
from streameval.windows.results import Place, QueryOptions, numbered, results_of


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
        rows, unkept = _among(axis.panes(self._predictions), axis.shown(now)), self._joined.unkept
        results = self._measured(
            window, rows, axis.period(now), options, isinstance(axis, CountAxis)
        )
        is_partial = bool(unkept and overlap(axis.covering(unkept), axis.shown(now)))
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
        results, unkept = self._measured(name, rows, period, options, False), self._joined.unkept
        is_partial = bool(unkept and unkept.overlaps(*period))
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

"""A model's days. They live on disk, and in memory only from a change to the next checkpoint."""

from collections.abc import Iterator, Sequence
from zoneinfo import ZoneInfo

import msgspec

from streameval.config import ModelConfig
from streameval.config.durations import microseconds
from streameval.events.times import as_datetime
from streameval.monitor.alerts.judge import Replay
from streameval.monitor.axes import Now
from streameval.monitor.days import day_of, midnight
from streameval.monitor.panes import WHOLE, Pane, Series, grid
from streameval.monitor.windows.cache import numbered
from streameval.report import Point, Result, Segment
from streameval.stats.metric_inputs import MetricInputs
from streameval.stats.result import measure
from streameval.stats.summary import Summary
from streameval.stats.trend import point, with_change_points


class History:
    """Each day also has a Point, stored apart, so that a trend needs no histogram read back."""

    def __init__(self, series: Series) -> None:
        self.series = series
        self.points: dict[int, Point] = {}
        self._measured: dict[int, Summary] = {}
        self._marked: tuple[list[Point], list[Point]] = ([], [])

    def configure(self, settings: ModelConfig, zone: ZoneInfo) -> None:
        self._settings, self._zone = settings, zone
        self._marked = ([], [])

    def refresh(self, now: Now, before: int | None = None) -> None:
        """Bring the points of changed days up to date, or just of those `before` a day."""
        kept = self.series.axis.shown(now)
        if self.points and min(self.points) not in kept:
            self.points = {day: each for day, each in self.points.items() if day in kept}
        for day in self.series.unsaved:
            summary = self.series.panes[day].summaries[WHOLE]
            if self._measured.get(day) is not summary and (before is None or day < before):
                start = as_datetime(midnight(day, self._zone))
                self.points[day] = point(MetricInputs(summary, self._settings), start)
                self._measured[day] = summary

    def evict(self) -> None:
        self.series.panes.clear()
        self._measured.clear()

    def settled(self, now: Now) -> list[Point]:
        """The days that are over, and as old as the longest delay, with their change points."""
        delay = max(window.delay for window in self._settings.windows.values())
        first_open = day_of(now.time - microseconds(delay), self._zone)
        self.refresh(now, before=first_open)
        points = [self.points[day] for day in sorted(self.points) if day < first_open]
        if points != self._marked[0]:
            self._marked = points, with_change_points(points, self._settings.min_per_class)
        return self._marked[1]

    def trend(self, now: Now) -> list[Point]:
        self.refresh(now)
        settled = self.settled(now)
        return settled + [self.points[day] for day in sorted(self.points)[len(settled) :]]

    def summaries(
        self, days: range, known: Sequence[Segment], now: Now
    ) -> dict[Segment | None, Summary]:
        """Those of the model and of each segment that has events on these days."""
        self.refresh(now)
        total = Pane(0)
        for day in sorted(day for day in self.points if day in days):
            if pane := self.series.panes.get(day) or self.series.fetch(day):
                total.add(pane, self._settings)
        return {
            segment: Summary.merged(grid(self._settings, number), [total.summaries[number]])
            for number, segment in numbered(known, self._settings)
            if number in total.summaries
        }

    def results(
        self, days: range, known: Sequence[Segment], now: Now, *, curves: bool
    ) -> Iterator[Result]:
        """`start` says so if retention has cut the days short."""
        summaries = self.summaries(days, known, now)
        first = min(max(days.start, self.series.axis.shown(now).start), days.stop)
        start, end = (as_datetime(midnight(day, self._zone)) for day in (first, days.stop))
        fell = any(each.change_point and start <= each.time < end for each in self.settled(now))
        nothing = Summary.merged(grid(self._settings, WHOLE), [])
        for segment, summary in ({None: nothing} | summaries).items():
            result = measure(self._settings.metric_inputs(summary, segment), with_curves=curves)
            result = msgspec.structs.replace(
                result, segment=segment, start=start, end=end, change_point=fell and not segment
            )
            yield Replay(self._settings).judged(result)

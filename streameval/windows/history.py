"""A model's days: their trend, and the results of any of them together."""

from collections.abc import Container, Sequence
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from streameval.config import ModelConfig
from streameval.config.durations import microseconds
from streameval.events.days import as_date, day_of, midnight
from streameval.events.times import as_datetime
from streameval.panes.axes import FIRST, LAST, DayAxis, Now, overlap
from streameval.panes.series import Pane, Series
from streameval.results import Holdout, Point, Result, Segment
from streameval.sketch.summary import WHOLE
from streameval.stats.trend import point, with_change_points
from streameval.windows import coverage
from streameval.windows.results import Place, QueryOptions, numbered, results_of


class History:
    """Each day also has a Point, stored apart, so that a trend needs no histogram read back."""

    def __init__(self, series: Series, points: dict[int, Point], damaged: set[int]) -> None:
        """The `damaged` days were set aside, and lack what they had."""
        self.series, self.points, self.damaged = series, points, damaged
        self._measured: dict[int, int] = {}  # the version that each changed day's point is of
        self._marked: tuple[list[Point], list[Point]] = ([], [])

    def configure(self, settings: ModelConfig, zone: ZoneInfo) -> None:
        self._settings, self._zone = settings, zone
        self.series.axis = DayAxis(microseconds(settings.retention), zone)
        self._marked = ([], [])

    def refresh(self, now: Now, before: int = LAST) -> None:
        """Bring the points of changed days up to date, or just of those `before` a day."""
        held = self.series.axis.shown(now)
        if self.points and min(self.points) not in held:
            dropped = [day for day in self.points if day not in held]
            self.series.lack(min(dropped), max(dropped) + 1)
            self.points = {day: day_point for day, day_point in self.points.items() if day in held}
        self._measured = {day: self._measured.get(day, 0) for day in self.series.unsaved}
        for day, version in self._measured.items():
            table = self.series.panes[day].summaries
            if day < before and version != table.versions[WHOLE]:
                start = as_datetime(midnight(day, self._zone))
                self.points[day] = point(table[WHOLE], self._settings, start)
                self._measured[day] = table.versions[WHOLE]

    def settled(self, now: Now) -> list[Point]:
        """The days that are over, and whose labels are due, with their change points."""
        first_open = day_of(now.time - microseconds(self._settings.label_delay), self._zone)
        self.refresh(now, before=first_open)
        points = [self.points[day] for day in self._days(now) if day < first_open]
        if points != self._marked[0]:
            self._marked = points, with_change_points(points, self._settings.min_per_class)
        return self._marked[1]

    def trend(self, now: Now, segment: int) -> list[Point]:
        self.refresh(now)
        if segment != WHOLE:
            panes = ((day, self.series.get(day, segment)) for day in self._days(now))
            return [
                point(pane.summaries[segment], self._settings, self.points[day].time)
                for day, pane in panes
                if pane and segment in pane.summaries
            ]
        settled = self.settled(now)
        return settled + [self.points[day] for day in self._days(now)[len(settled) :]]

    def holdout(self, times: tuple[int, int], now: Now) -> Holdout:
        """That of the days from one time to another."""
        self.refresh(now)
        first, last = (day_of(time, self._zone) for time in times)
        days = (self.points[day].holdout for day in self.points if first <= day <= last)
        return Holdout(*map(sum, zip(*filter(None, days), strict=True)))

    def total(self, days: range, now: Now, without: Container[int] = ()) -> Pane:
        self.refresh(now)
        wanted = (day for day in self._days(now) if day in days and day not in without)
        panes = map(self.series.get, wanted)
        return Pane.merged(self._settings.sketch_spec, filter(None, panes))

    def results(
        self,
        total: Pane,
        days: range,
        known: Sequence[Segment],
        place: Place,
        now: Now,
        options: QueryOptions,
    ) -> list[Result]:
        """Of the total of these days. `start` says so if retention has cut them short."""
        first = min(max(days.start, self._first_shown(now)), days.stop)
        start, end = (as_datetime(midnight(day, self._zone)) for day in (first, days.stop))
        fell = any(
            day_point.change_point and start <= day_point.time < end
            for day_point in self.settled(now)
        )
        segments = numbered(known, self._settings, total)
        place = place._replace(start=start, end=end)
        results = results_of(total, segments, self._settings, place, options)
        results[0] = replace(results[0], change_point=fell)
        hidden = range(days.start, first)
        if overlap(self.series.lacking, days) or any(day in hidden for day in self.points):
            held = (day for day in self._days(now) if day in days)
            start = as_datetime(midnight(next(held, days.stop), self._zone))
            results = coverage.partial(results, coverage.PAST_RETENTION, start)
        if damaged := [str(as_date(day)) for day in sorted(self.damaged) if day in days]:
            cause = f"This result is partial: the stored day {', '.join(damaged)} was damaged."
            results = coverage.partial(results, cause, None)
        return results

    def _first_shown(self, now: Now) -> int:
        return self.series.axis.shown(now._replace(grace=0)).start

    def _days(self, now: Now) -> list[int]:
        first = self._first_shown(now) if now.grace else FIRST
        return sorted(day for day in self.points if day >= first)

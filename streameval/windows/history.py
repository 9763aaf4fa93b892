"""A model's days. They live on disk, and in memory only from a change to the next checkpoint."""

import logging
from collections.abc import Callable, Container, Mapping, Sequence
from copy import copy
from dataclasses import replace
from zoneinfo import ZoneInfo

import msgspec

from streameval.config import ModelConfig
from streameval.config.durations import microseconds
from streameval.errors import Damaged, shown
from streameval.events.days import as_date, day_of, midnight
from streameval.events.times import as_datetime
from streameval.panes.axes import FIRST, LAST, DayAxis, Now, overlap
from streameval.panes.series import Pane, Series
from streameval.panes.summaries import WHOLE, spec
from streameval.results import Point, Result, Segment
from streameval.sketch.arrays import Floats
from streameval.stats.either import AnySummary, merged, point
from streameval.stats.trend import with_change_points
from streameval.windows import coverage
from streameval.windows.cache import QueryOptions, numbered

log = logging.getLogger(__name__)


class History:
    """Each day also has a Point, stored apart, so that a trend needs no histogram read back."""

    def __init__(self, model: str, read: Callable[[int, int | None], Pane | None]) -> None:
        self._model, self._read = model, read
        self.series = Series(DayAxis(0, ZoneInfo("UTC")), fetch=self._fetch)
        self.points: dict[int, Point] = {}
        self.damaged: set[int] = set()  # days that were set aside, and lack what they had
        self.unread: set[int] = set()  # those of them whose rows are still in the store
        self._measured: dict[int, AnySummary] = {}
        self._marked: tuple[list[Point], list[Point]] = ([], [])

    def configure(self, settings: ModelConfig, zone: ZoneInfo) -> None:
        self._settings, self._zone = settings, zone
        self.series.axis = DayAxis(microseconds(settings.retention), zone)
        self._marked = ([], [])

    def copy(self, series: Series) -> "History":
        new = copy(self)
        new.series, new.points = replace(series, fetch=new._fetch), dict(self.points)
        return new

    def refresh(self, now: Now, before: int = LAST) -> None:
        """Bring the points of changed days up to date, or just of those `before` a day."""
        held = self.series.axis.shown(now)
        if self.points and min(self.points) not in held:
            dropped = [day for day in self.points if day not in held]
            self.series.lack(min(dropped), max(dropped) + 1)
            self.points = {day: day_point for day, day_point in self.points.items() if day in held}
        for day in self.series.unsaved:
            if day >= before:
                continue
            summary = self.series.panes[day].summaries[WHOLE]
            if self._measured.get(day) is not summary:
                start = as_datetime(midnight(day, self._zone))
                self.points[day] = point(summary, self._settings, start)
                self._measured[day] = summary

    def evict(self) -> None:
        self.series.panes.clear()
        self._measured.clear()

    def settled(self, now: Now) -> list[Point]:
        """The days that are over, and as old as the longest delay, with their change points."""
        delay = max(window.delay for window in self._settings.windows.values())
        first_open = day_of(now.time - microseconds(delay), self._zone)
        self.refresh(now, before=first_open)
        points = [self.points[day] for day in self._days(now) if day < first_open]
        if points != self._marked[0]:
            self._marked = points, with_change_points(points, self._settings.min_per_class)
        return self._marked[1]

    def trend(self, now: Now, segment: int) -> list[Point]:
        self.refresh(now)
        if segment != WHOLE:
            panes = (
                (day, self.series.panes.get(day) or self._fetch(day, segment))
                for day in self._days(now)
            )
            return [
                point(pane.summaries[segment], self._settings, self.points[day].time)
                for day, pane in panes
                if pane and segment in pane.summaries
            ]
        settled = self.settled(now)
        return settled + [self.points[day] for day in self._days(now)[len(settled) :]]

    def summaries(
        self, days: Container[int], known: Sequence[Segment], now: Now
    ) -> tuple[dict[Segment | None, AnySummary], Mapping[str, Floats]]:
        """Those of the model and of each segment that has events on these days, and the counts of
        the features."""
        self.refresh(now)
        total = Pane(0)
        for day in (day for day in self._days(now) if day in days):
            if pane := self.series.panes.get(day) or self._fetch(day):
                total.add(pane, self._settings)
        return {
            segment: merged(spec(self._settings, number), [total.summaries[number]])
            for number, segment in numbered(known, self._settings)
            if number in total.summaries
        }, total.features

    def results(
        self,
        days: range,
        known: Sequence[Segment],
        now: Now,
        options: QueryOptions,
        without: Container[int] = (),
    ) -> list[Result]:
        """`start` says so if retention has cut the days short. The days `without` are left out."""
        self.refresh(now)
        wanted = {day for day in self.points if day in days and day not in without}
        summaries, counts = self.summaries(wanted, known, now)
        first = min(max(days.start, self._first_shown(now)), days.stop)
        start, end = (as_datetime(midnight(day, self._zone)) for day in (first, days.stop))
        fell = any(
            day_point.change_point and start <= day_point.time < end
            for day_point in self.settled(now)
        )
        nothing = merged(spec(self._settings, WHOLE), [])
        results = [
            msgspec.structs.replace(
                options.answer(self._settings, summary, segment),
                segment=segment,
                start=start,
                end=end,
                change_point=fell and not segment,
            )
            for segment, summary in ({None: nothing} | summaries).items()
        ]
        features = self._settings.feature_results(counts, results[0].events)
        results[0] = msgspec.structs.replace(results[0], features=features)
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

    def _fetch(self, day: int, only: int | None = None) -> Pane | None:
        try:
            return None if day in self.unread else self._read(day, only)
        except Damaged as error:
            message = "model %s: the day %s is set aside, and is rebuilt if its events are kept: %s"
            log.error(message, shown(self._model), as_date(day), error)
            self.damaged.add(day)
            self.unread.add(day)
            self.points.pop(day, None)
            return None

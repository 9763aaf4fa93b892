"""One model's panes, windows and alerts."""

from collections.abc import Callable, Collection, Iterator, Sequence
from copy import copy
from dataclasses import replace
from datetime import datetime
from functools import partial

import msgspec

from streameval.config import Config
from streameval.config.durations import microseconds
from streameval.events.times import as_datetime
from streameval.monitor.alerts.judge import Judge
from streameval.monitor.axes import LABELLED, Axis, CountAxis, DayAxis, Now, window_axis
from streameval.monitor.changes import Changes
from streameval.monitor.panes import Pane, Panes, Series, fold
from streameval.monitor.windows.cache import WindowCache, numbered
from streameval.monitor.windows.history import History
from streameval.report import Hint, Result, Segment

Fetch = Callable[[str, int], Pane | None]  # a stored pane of the model, by axis and index


class ModelWindows:
    def __init__(self, name: str, config: Config, fetch: Fetch) -> None:
        self.name = name
        self.judge = Judge()
        # These three are copied from the writer, as far as its changes have been folded.
        self.ranked = 0
        self.segments: Sequence[Segment] = ()
        self.hints: list[Hint] = []
        days = DayAxis(0, config.timezone)
        self.history = History(Series(days, fetch=partial(fetch, days.key)))
        self.series: dict[str, Series] = {}
        self.configure(config)

    def configure(self, config: Config) -> None:
        """Axes that stay keep their panes. All-time is kept even when no window shows it."""
        self.settings = settings = config.model(self.name)
        days = self.history.series
        days.axis = DayAxis(microseconds(settings.retention), config.timezone)
        axes = [Axis(), *map(window_axis, settings.windows.values())]
        self.series = {axis.key: self.series.get(axis.key) or Series(axis) for axis in axes}
        self.series[days.axis.key] = days
        # A count window holds only labelled events, which would be mistaken for drift.
        labelled_only = msgspec.structs.replace(settings, reference=None)
        self._caches = {
            name: WindowCache(labelled_only if window.last else settings)
            for name, window in settings.windows.items()
        }
        self.history.configure(settings, config.timezone)
        self.judge.keep_only(settings.alerts, settings.segments)

    def now(self, time: int) -> Now:
        return Now(time, self.ranked)

    def fold(self, changes: Changes, time: int, without: Collection[str] = ()) -> None:
        into = [series for key, series in self.series.items() if key not in without]
        fold(changes, into, self.settings, self.now(time))
        self.expire(time)

    def with_panes(self, panes: Panes, ranked: int) -> "ModelWindows":
        """A copy that also holds these panes, whose labelled events take the next `ranked` ranks.

        Those go whole into the pane of their last rank, so a count window never falls short.
        """
        new = copy(self)
        new.series = {key: series.copy() for key, series in self.series.items()}
        new.history = copy(self.history)
        new.history.series = new.series[self.history.series.axis.key]
        new.history.points = dict(self.history.points)
        new.ranked += ranked
        for (key, index), pane in panes.items():
            if key != LABELLED.key:
                new.series[key].add(index, pane, self.settings)
        for series in new.series.values():
            if ranked and isinstance(series.axis, CountAxis):
                pane = replace(panes[LABELLED.key, 0], born=self.ranked)
                series.add((new.ranked - 1) // series.axis.width, pane, self.settings)
        return new

    def expire(self, time: int) -> None:
        for series in self.series.values():
            series.expire(self.now(time))

    def results(self, window: str, time: int, *, curves: bool) -> Iterator[Result]:
        settings, now = self.settings, self.now(time)
        series = self.series[window_axis(settings.windows[window]).key]
        panes = series.shown(now)
        start, end = _period(series.axis.period(now), panes)
        rules = [rule for rule in settings.alerts if rule.window == window]
        for number, segment in numbered(self.segments, settings):
            result = self._caches[window].result(panes, number, segment, curves=curves)
            result = msgspec.structs.replace(
                result,
                model=self.name,
                window=window,
                segment=segment,
                start=start,
                end=end,
                hints=result.hints if segment else result.hints + self.hints,
            )
            yield self.judge.review(result, rules, settings, time)


def _period(
    fixed: tuple[int, int] | None, panes: list[Pane]
) -> tuple[datetime, datetime] | tuple[None, None]:
    if not (fixed or panes):
        return None, None
    start, end = fixed or (min(pane.first for pane in panes), max(pane.last for pane in panes))
    return as_datetime(start), as_datetime(end)

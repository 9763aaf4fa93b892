"""Chooses which kept predictions an explanation sets against which."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from streameval.config import ModelConfig, Window
from streameval.config.durations import microseconds
from streameval.errors import NotFound
from streameval.events.times import EPOCH
from streameval.explanations.explanation import explained
from streameval.panes.axes import LAST, CountAxis, Now, TimeAxis, window_axis
from streameval.panes.changes import UNRANKED
from streameval.query.explain_events import Gathered
from streameval.query.predictions import within
from streameval.results import Alert, Report, Result
from streameval.sketch.arrays import UNLABELLED, Ints
from streameval.stats.metrics import MEASURES

_LENGTH, _SHORTEST = 3, 2000  # of the earlier stretch: in later ones, and in events
_PIECES, _PER_CLASS = 100, 100


def window_to_explain(report: Report, settings: ModelConfig, metric: str | None) -> Result:
    """One that alerts, on that metric or on one with labels if any does; else one that can tell.

    It is given with the alerts of its segments as its own, the gravest first.
    """

    def gravity(alert: Alert) -> tuple[bool, bool, str]:
        is_other = explained(alert.metric) != metric
        return is_other, not MEASURES[alert.metric].needs_labels, alert.severity

    def order(result: Result) -> tuple[object, ...]:
        window, alerts = settings.windows[result.window], [*map(gravity, result.alerts[:1])]
        cannot_tell = min(result.positives, result.negatives) < settings.min_per_class
        if metric and not MEASURES[metric].needs_labels:
            cannot_tell = bool(window.last or window.delay)
        is_all_time = window == Window()
        return not alerts, alerts, not result.events, cannot_tell, is_all_time, not result.checks

    windows = [
        replace(
            whole,
            alerts=sorted(
                (alert for result in (whole, *segments) for alert in result.alerts), key=gravity
            ),
            checks=[check for result in (whole, *segments) for check in result.checks],
        )
        for whole, segments in report.by_window()
    ]
    if not windows:
        raise NotFound("the model has no such window")
    return min(windows, key=order)


@dataclass(frozen=True)
class Stretches:
    """The rows of a window, and those of the healthy stretch before it."""

    gathered: Gathered
    result: Result
    now: Now

    def rows(self) -> tuple[Ints, Ints]:
        """All the rows before the window in their order, and its own. All time is cut in half."""
        axis, predictions = window_axis(self._window), self.gathered.predictions.as_changes()
        if not isinstance(axis, CountAxis | TimeAxis):
            order = predictions.times.argsort(kind="stable")
            return order[: len(order) // 2], order[len(order) // 2 :]
        panes, shown = axis.panes(predictions), axis.shown(self.now)
        later = np.flatnonzero(within(panes, (shown.start, shown.stop)))
        is_earlier = panes < shown.start
        if isinstance(axis, TimeAxis):
            earlier = is_earlier.nonzero()[0]
            return earlier[predictions.times[earlier].argsort(kind="stable")], later
        # History that was sent as such has no rank, and counts only if it is older than the window.
        is_newer = (predictions.ranks == UNRANKED) & (
            predictions.times > predictions.times[later].min(initial=LAST)
        )
        earlier = np.flatnonzero(is_earlier & (predictions.labels != UNLABELLED) & ~is_newer)
        return earlier[np.lexsort([predictions.times[earlier], predictions.ranks[earlier]])], later

    def healthy(self, earlier: Ints, later: Ints) -> Ints:
        """Those of the earlier rows to set the window against."""
        window, alerts = self._window, self.result.alerts
        since = [check.since for check in self.result.checks if check.since]
        if alerts and MEASURES[alerts[0].metric].needs_labels:
            earlier = self._last_good(earlier, later, alerts[0])
        elif since and window.span:  # what the window held when the alert began is suspect too
            end = microseconds(min(since) - window.delay - window.span - EPOCH)
            sound = earlier[self.gathered.predictions["times"][earlier] < end]
            earlier = sound if len(sound) >= self.gathered.settings.min_per_class else earlier
        return earlier[-max(_LENGTH * len(later), _SHORTEST) :]

    @property
    def _window(self) -> Window:
        return self.gathered.settings.windows[self.result.window]

    def _last_good(self, earlier: Ints, later: Ints, alert: Alert) -> Ints:
        """The fault may be much older than the window. The earlier rows are cut into pieces, and
        this is the last run of those that are nearer to the best than to the window."""
        yardstick = self.gathered.yardstick(explained(alert.metric))

        def goodness(rows: Ints) -> tuple[float, float]:
            period = self.gathered.period(rows)
            if not (found := yardstick.measured(period) if period.can_be_judged else None):
                return np.nan, np.nan
            return found.value if alert.side == "low" else -found.value, found.error

        rarer = np.bincount(self.gathered.labels(earlier), minlength=3)[:UNLABELLED].min()
        if (count := min(2 * len(earlier) // len(later), rarer // _PER_CLASS, _PIECES)) < 2:
            return earlier
        pieces = np.array_split(earlier, count)
        values, errors = np.array([*map(goodness, pieces)]).T
        now, _ = goodness(later)
        if not (best := np.nan_to_num(values - errors, nan=-np.inf).max()) > now:
            return earlier
        is_good = values >= (best + now) / 2
        last = int(is_good.nonzero()[0][-1])
        first = int(np.flatnonzero(~is_good[:last]).max(initial=-1)) + 1
        if last > first + 1 or (last > first and values[last] + errors[last] < values[first]):
            last -= 1  # the fault may have begun within it
        if first > 0 and last > first:
            first += 1  # and an earlier fault may have ended within this one
        return np.concatenate(pieces[first : last + 1])

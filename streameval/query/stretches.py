"""Which kept predictions an explanation sets against which."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from streameval.config import ModelConfig, Window
from streameval.config.durations import microseconds
from streameval.errors import NotFound
from streameval.events.times import EPOCH
from streameval.explanations.explanation import Explained
from streameval.explanations.period import Period
from streameval.panes.axes import LAST, CountAxis, Now, TimeAxis, window_axis
from streameval.panes.changes import UNRANKED, Changes
from streameval.query.predictions import within
from streameval.results import Alert, Report, Result
from streameval.sketch.arrays import UNLABELLED, Ints
from streameval.stats.metrics import MEASURES

_LENGTH, _SHORTEST = 3, 2000  # of the earlier stretch: in later ones, and in events
_PIECES, _PER_CLASS = 100, 100


def window_to_explain(report: Report, settings: ModelConfig) -> Result:
    """One that alerts, on a metric with labels if any does; else one that can tell. It is given
    with the alerts of its segments as its own, the gravest first."""

    def order(result: Result) -> tuple[object, ...]:
        unjudged = min(result.positives, result.negatives) < settings.min_per_class
        is_all_time = settings.windows[result.window] == Window()
        alerts = [*map(_gravity, result.alerts[:1])]
        return not alerts, alerts, not result.events, unjudged, is_all_time, not result.checks

    windows = [
        replace(
            whole,
            alerts=sorted(
                (alert for result in (whole, *segments) for alert in result.alerts), key=_gravity
            ),
            checks=[check for result in (whole, *segments) for check in result.checks],
        )
        for whole, segments in report.by_window()
    ]
    if not windows:
        raise NotFound("the model has no such window")
    return min(windows, key=order)


def watched_metric(window: Result | None) -> Explained:
    is_area = window and window.alerts and window.alerts[0].metric in ("roc_auc", "gini")
    return "roc_auc" if is_area else "ks"


@dataclass(frozen=True)
class Stretches:
    predictions: Changes
    settings: ModelConfig
    now: Now

    def of_window(self, result: Result) -> tuple[Ints, Ints]:
        """The rows before a window in their order, and its own. All time is cut in half."""
        axis, predictions = window_axis(self.settings.windows[result.window]), self.predictions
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

    def before(self, result: Result, earlier: Ints, later: Ints, metric: Explained) -> Ints:
        """The healthy stretch among the earlier rows."""
        window = self.settings.windows[result.window]
        since = [check.since for check in result.checks if check.since]
        if any(
            MEASURES[alert.metric].needs_labels and alert.side == "low" for alert in result.alerts
        ):
            earlier = self._last_good(earlier, later, metric)
        elif since and window.span:  # what the window held when the alert began is suspect too
            end = microseconds(min(since) - window.delay - window.span - EPOCH)
            sound = earlier[self.predictions.times[earlier] < end]
            earlier = sound if len(sound) >= self.settings.min_per_class else earlier
        return earlier[-max(_LENGTH * len(later), _SHORTEST) :]

    def _last_good(self, earlier: Ints, later: Ints, metric: Explained) -> Ints:
        """The fault may be much older than the window. The earlier rows are cut into pieces, and
        this is the last run of those that are nearer to the best than to the window."""
        rarer = np.bincount(self.predictions.labels[earlier], minlength=3)[:UNLABELLED].min()
        if (count := min(2 * len(earlier) // len(later), rarer // _PER_CLASS, _PIECES)) < 2:
            return earlier
        pieces = np.array_split(earlier, count)
        values, errors = np.array([self._measured(piece, metric) for piece in pieces]).T
        now, _ = self._measured(later, metric)
        if not (best := np.nan_to_num(values - errors).max()) > now:
            return earlier
        is_good = values >= (best + now) / 2
        last = int(is_good.nonzero()[0][-1])
        first = int(np.flatnonzero(~is_good[:last]).max(initial=-1)) + 1
        if last > first + 1 or (last > first and values[last] + errors[last] < values[first]):
            last -= 1  # the fault may have begun within it
        return np.concatenate(pieces[first : last + 1])

    def _measured(self, rows: Ints, metric: Explained) -> tuple[float, float]:
        period = Period.of(self.predictions, rows, self.settings.higher_is_positive)
        found = period.measured(metric) if period.can_be_judged else None
        return (found.value, found.error) if found else (np.nan, np.nan)


def _gravity(alert: Alert) -> tuple[bool, str]:
    return not MEASURES[alert.metric].needs_labels, alert.severity

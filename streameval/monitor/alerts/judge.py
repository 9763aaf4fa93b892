"""Judging a result against its alerts, with a memory of what is already firing."""

import logging
from collections.abc import Iterable, Sequence
from datetime import datetime

import msgspec

from streameval.config import AlertRule, ModelConfig, Window
from streameval.config.durations import microseconds
from streameval.errors import shown
from streameval.events.times import EPOCH, as_datetime
from streameval.report import Alert, Check, Result, Segment, Severity, Side
from streameval.stats.metrics import METRICS

log = logging.getLogger(__name__)

_MARGIN = 0.01

Subject = tuple[str, str, Segment | None]  # a window, a metric and a segment


class Firing(msgspec.Struct, frozen=True):
    side: Side
    severity: Severity
    since: int
    held_since: int | None = None  # when there was first too little data to judge it


class Judge:
    def __init__(self, firing: Iterable[tuple[Subject, Firing]] = (), *, quiet: bool = False):
        self.firing = dict(firing)
        self._quiet = quiet

    def review(
        self, result: Result, rules: Sequence[AlertRule], settings: ModelConfig, now: int
    ) -> Result:
        """The result with its alerts and checks filled in."""
        alerts, checks = [], []
        for rule in rules:
            if result.segment and not rule.segments:
                continue
            subject = (result.window, rule.metric, result.segment)
            low, before = _lower_limit(rule, settings, result.segment), self.firing.get(subject)
            evaluable = _evaluable(rule, result, settings) and (low, rule.max) != (None, None)
            after = (
                _judge(rule, low, result, before, now) if evaluable else _hold(rule, before, now)
            )
            if after:
                self.firing[subject] = after
                alerts.append(Alert(rule.metric, after.side, after.severity))
            elif before:
                del self.firing[subject]
            since = as_datetime(after.since) if after else None
            check = Check(rule.metric, low, rule.max, evaluable, since)
            checks.append(check)
            if not self._quiet and _level(before) != _level(after):
                _log_change(result, check, after)
        return msgspec.structs.replace(result, alerts=alerts, checks=checks) if checks else result

    def held(self, result: Result, rules: Sequence[AlertRule], settings: ModelConfig) -> Result:
        """The result with its alerts as they last were, and with no verdict of its own."""
        alerts, checks = [], []
        for rule in (rule for rule in rules if rule.segments or not result.segment):
            firing = self.firing.get((result.window, rule.metric, result.segment))
            alerts += [Alert(rule.metric, firing.side, firing.severity)] if firing else []
            low, since = _lower_limit(rule, settings, result.segment), firing and firing.since
            checks.append(
                Check(rule.metric, low, rule.max, False, as_datetime(since) if since else None)
            )
        return msgspec.structs.replace(result, alerts=alerts, checks=checks)

    def keep_only(self, rules: Sequence[AlertRule], fields: Sequence[str]) -> None:
        """Forget the alerts that are no longer configured."""
        by_segment = {(rule.window, rule.metric): rule.segments for rule in rules}
        self.firing = {
            (window, metric, segment): firing
            for (window, metric, segment), firing in self.firing.items()
            if (window, metric) in by_segment
            and (segment is None or (by_segment[window, metric] and segment.field in fields))
        }


class Replay:
    """A model's alerts on results that are not its windows: a file, its periods, or past days.

    Each metric has one rule. Of several, `all_time` prefers an all-time window's, and else another.
    """

    def __init__(self, settings: ModelConfig, *, all_time: bool = False) -> None:
        self._settings, self._judge = settings, Judge(quiet=True)
        self._rules: dict[str, AlertRule] = {}
        for rule in sorted(
            settings.alerts,
            key=lambda each: (settings.windows[each.window] == Window()) != all_time,
        ):
            self._rules.setdefault(rule.metric, rule)

    def judged(self, result: Result, time: datetime | None = None) -> Result:
        """With no time, an alert is held for as long as it cannot be judged, and has no `since`."""
        now = microseconds(time - EPOCH) if time else 0
        result = self._judge.review(result, list(self._rules.values()), self._settings, now)
        if time:
            return result
        checks = [msgspec.structs.replace(check, since=None) for check in result.checks]
        return msgspec.structs.replace(result, checks=checks)


def _lower_limit(rule: AlertRule, settings: ModelConfig, segment: Segment | None) -> float | None:
    baseline = settings.baseline(segment)
    floor = baseline.floor(rule.metric, rule.max_drop) if baseline and rule.max_drop else None
    return max((limit for limit in (rule.min, floor) if limit is not None), default=None)


def _evaluable(rule: AlertRule, result: Result, settings: ModelConfig) -> bool:
    count = (
        min(result.positives, result.negatives)
        if METRICS[rule.metric].needs_labels
        else result.events
    )
    return result.metrics[rule.metric] is not None and count >= settings.min_per_class


def _hold(rule: AlertRule, before: Firing | None, now: int) -> Firing | None:
    if before is None:
        return None
    since = now if before.held_since is None else before.held_since
    held = now - since < microseconds(rule.hold)
    return msgspec.structs.replace(before, held_since=since) if held else None


def _judge(
    rule: AlertRule, low: float | None, result: Result, before: Firing | None, now: int
) -> Firing | None:
    value = result.metrics[rule.metric]
    assert value is not None
    # The default margin shrinks in a narrow range, such as a false positive rate under 0.01.
    margin = max(min(_MARGIN, rule.room(low) / 4), 0) if rule.margin is None else rule.margin
    sides: tuple[tuple[Side, float | None, int], ...] = (("low", low, 1), ("high", rule.max, -1))
    found = None
    for side, limit, inward in sides:
        if limit is None:
            continue
        was = before if before and before.side == side else None
        inside = round((value - limit) * inward, 12)
        if inside < 0 or (was and inside < margin and not found):
            # The same margin keeps a page from flapping between the two levels.
            slack = margin if was and was.severity == "critical" else 0
            reach = _benefit_of_doubt(result, rule.metric, value, side)
            certain = inside < 0 and reach is not None and round(inside + reach, 12) < slack
            severity = rule.severity or ("critical" if certain else "warning")
            found = Firing(side, severity, was.since if was else now)
            if inside < 0:
                break
    return found


def _benefit_of_doubt(result: Result, metric: str, value: float, side: Side) -> float | None:
    """How much nearer its range the true value may be, through sampling and through binning."""
    if metric not in result.intervals:
        return None
    end = 1 if side == "low" else 0
    bounds = result.bounds.get(metric, (value, value))
    return abs(result.intervals[metric][end] - value) + abs(bounds[end] - value)


def _level(firing: Firing | None) -> tuple[Side, Severity] | None:
    return (firing.side, firing.severity) if firing else None


def _log_change(result: Result, check: Check, firing: Firing | None) -> None:
    where = f"model {shown(result.model)}, window {shown(result.window)}"
    if result.segment:
        where += f", {result.segment.field} {shown(result.segment.value)}"
    value = result.metrics[check.metric]
    counts = f"{result.positives} positives, {result.negatives} negatives"
    if firing:
        limit = f"min {check.min:.4g}" if firing.side == "low" else f"max {check.max:.4g}"
        message = "alert %s: %s: %s is %.4g, against %s (%s)"
        log.warning(message, firing.severity, where, check.metric, value, limit, counts)
    elif check.evaluable:
        log.info("alert cleared: %s: %s is %.4g (%s)", where, check.metric, value, counts)
    else:
        log.warning(
            "alert let go: %s: too little data to judge %s (%s)", where, check.metric, counts
        )

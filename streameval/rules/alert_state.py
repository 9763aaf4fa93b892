"""Judging results against their alerts: live, with a memory of what is firing, or replayed."""

from collections.abc import Container, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from streameval.config import AlertRule, ModelConfig, Window
from streameval.config.durations import microseconds
from streameval.events.times import EPOCH, as_datetime
from streameval.panes.periods import Periods
from streameval.results import Alert, Check, FeatureResult, Result, Segment, Severity, Side
from streameval.rules.limits import clearance, is_past
from streameval.stats.blocking import LOOKS_BLOCKED
from streameval.stats.maturity import LAGGING, is_final, is_immature, with_maturity
from streameval.stats.metric_inputs import Need
from streameval.stats.metrics import EVENTS, FEATURE_METRICS, MEASURES, METRICS, psi_is_telling
from streameval.stats.multiclass.averages import extremes, of_the_model, sample
from streameval.stats.trend import point_of, with_change_points

_MARGIN = 0.01

Limits = tuple[float | None, float | None]

_NEED_MATURE_LABELS = [
    name for name, metric in METRICS.items() if metric.needs_labels and not metric.is_within_classes
]


class RuleKey(NamedTuple):
    """An alert's rule, and the segment, feature or class that it judges."""

    window: str
    metric: str
    about: Segment | str | None
    is_second: bool = False  # the critical one, of a metric that has two rules


class Firing(msgspec.Struct, frozen=True):
    """It has no severity until the value has been outside for as long as the rule asks."""

    side: Side
    severity: Severity | None
    since: int
    held_since: int | None = None  # when there was first too little data to judge it
    certain_since: int | None = None  # since when the whole interval has been outside

    def resumed(self, downtime: int, now: int) -> "Firing":
        """After a stop of the monitor, which counts towards neither `for` nor `hold`."""

        def later(time: int) -> int:
            return min(time + downtime, now)

        return replace(
            self,
            since=self.since if self.severity else later(self.since),
            held_since=self.held_since and later(self.held_since),
            certain_since=self.certain_since and later(self.certain_since),
        )


class AlertState:
    """The alerts of one model that are firing or pending."""

    def __init__(self, firing: Iterable[tuple[RuleKey, Firing]] = ()):
        self.firing = dict(firing)
        self._saved = dict(self.firing)
        # The levels at which no alert may start just now.
        self.withheld: Container[Severity | None] = ()

    def resume(self, downtime: int, now: int) -> None:
        self.firing = {key: firing.resumed(downtime, now) for key, firing in self.firing.items()}

    def review(
        self,
        result: Result,
        rules: Sequence[AlertRule],
        settings: ModelConfig,
        now: int,
        *,
        is_frozen: bool = False,
    ) -> Result:
        """The result with its alerts and checks filled in. If it `is_frozen`, it gets no verdict of
        its own, and the alerts stand as they last were."""
        found: dict[tuple[str, str | None], tuple[Check, Alert | None]] = {}
        for rule, part, feature, name in _watched(result, _warnings_first(rules)):
            about = result.segment or feature or name
            usual = _usual(rule.metric, part, about, settings)
            limits = rule.limits(usual)
            evaluable = not is_frozen and _evaluable(rule, limits, part, settings)
            check = Check(rule.metric, *limits, evaluable, None, False, feature, name)
            milder = found.get((rule.metric, check.about))
            key = RuleKey(result.window, rule.metric, about, is_second=bool(milder))
            firing = before = self.firing.pop(key, None)
            if evaluable:
                firing = _judge(rule, check, usual, part, firing, now)
            elif not is_frozen:
                firing = _hold(rule, firing, now)
            alert = None
            if firing:
                if firing.severity in self.withheld and not (before and before.severity):
                    firing = replace(firing, severity=None)
                self.firing[key] = firing
                if firing.severity:
                    alert = Alert(rule.metric, firing.side, firing.severity, feature, name)
                    check = replace(check, since=as_datetime(firing.since))
                else:
                    check = replace(check, pending=True)
            found[rule.metric, check.about] = (
                _as_one(milder, (check, alert)) if milder else (check, alert)
            )
        if not found:
            return result
        checks, alerts = zip(*found.values(), strict=True)
        return replace(result, alerts=[*filter(None, alerts)], checks=[*checks])

    def unsaved(self) -> list[tuple[RuleKey, Firing]] | None:
        """What is firing, if that has changed since this was last asked."""
        saved, self._saved = self._saved, dict(self.firing)
        return None if saved == self.firing else [*self.firing.items()]

    def keep_only(self, settings: ModelConfig) -> None:
        """Forget the alerts that are no longer configured."""
        rules: dict[tuple[str, str, bool], AlertRule] = {}
        for rule in _warnings_first(settings.alerts):
            is_second = (rule.window, rule.metric, False) in rules
            rules[rule.window, rule.metric, is_second] = rule

        def is_watched(key: RuleKey) -> bool:
            if not (rule := rules.get((key.window, key.metric, key.is_second))):
                return False
            if isinstance(key.about, Segment):
                return rule.segments and key.about.field in settings.segment_names
            return key.about in (None, *(settings.classes if rule.classes else settings.features))

        self.firing = {key: firing for key, firing in self.firing.items() if is_watched(key)}


class AlertReplay:
    """A model's alerts on results that are not its windows: a file, its periods, or past days.

    Each metric has the rules of one window: with `all_time` an all-time one, and else another.
    """

    def __init__(self, settings: ModelConfig, *, all_time: bool = False) -> None:
        self._settings, self._judge = settings, AlertState()
        windows: dict[str, str] = {}
        for rule in sorted(
            settings.alerts,
            key=lambda alert: (settings.windows[alert.window] == Window()) != all_time,
        ):
            windows.setdefault(rule.metric, rule.window)
        self._rules = [
            replace(rule, lasting=timedelta(0))
            for rule in settings.alerts
            if windows[rule.metric] == rule.window and rule.metric != EVENTS.name
        ]

    def judged(self, result: Result, time: datetime | None = None) -> Result:
        """With no time, an alert is held for as long as it cannot be judged, and has no `since`."""
        now = microseconds(time - EPOCH) if time else 0
        result = self._judge.review(result, self._rules, self._settings, now)
        if time:
            return result
        checks = [replace(check, since=None) for check in result.checks]
        return replace(result, checks=checks)


def _warnings_first(rules: Sequence[AlertRule]) -> Sequence[AlertRule]:
    """A rule that has a critical one beside it never gives more than a warning."""
    critical = {(rule.window, rule.metric) for rule in rules if rule.severity == "critical"}
    if not critical:
        return rules
    milder = (rule for rule in rules if rule.severity != "critical")
    return [
        *(
            replace(rule, severity="warning") if (rule.window, rule.metric) in critical else rule
            for rule in milder
        ),
        *(rule for rule in rules if rule.severity == "critical"),
    ]


def _as_one(
    warning: tuple[Check, Alert | None], critical: tuple[Check, Alert | None]
) -> tuple[Check, Alert | None]:
    """The two rules of a metric. The limits are those of the critical one while that fires."""
    (first, alert), (second, _) = (critical, warning) if critical[1] else (warning, critical)
    limits = {**dict(second.limits), **dict(first.limits)}
    pending = not alert and (first.pending or second.pending)
    return replace(first, min=limits.get("low"), max=limits.get("high"), pending=pending), alert


def _watched(
    result: Result, rules: Sequence[AlertRule]
) -> Iterator[tuple[AlertRule, Result | FeatureResult, str | None, str | None]]:
    """Each rule with what it judges, and the name of that if it is a feature or a class."""
    for rule in rules:
        if rule.metric in FEATURE_METRICS:
            yield from ((rule, feature, feature.field, None) for feature in result.features)
            continue
        has_it = not result.classes or of_the_model(rule.metric, result.matrix is None)
        has_it |= rule.metric == EVENTS.name
        if has_it and (rule.segments or not result.segment):
            yield rule, result, None, None
        if rule.classes and not result.segment:
            yield from (
                (rule, result.of_class(class_result.name), None, class_result.name)
                for class_result in result.classes
            )


def _usual(
    metric: str, part: Result | FeatureResult, about: Segment | str | None, settings: ModelConfig
) -> float | None:
    """The reference's value: as a result has it, for its version and its population."""
    if isinstance(part, Result) and part.development:
        return part.development.metrics.get(metric.removeprefix("estimated_"))
    return settings.usual(metric, about)


def _misleads(metric: str, result: Result) -> bool:
    """Whether a metric rests on labels that are not final, or that flagged events never get."""
    measure = MEASURES[metric]
    if not measure.needs_labels:
        return False
    lacks_the_flagged = Need.BLOCKED_OUTCOMES in measure.needs and LOOKS_BLOCKED in result.hints
    is_skewed = metric in _NEED_MATURE_LABELS and any(h.code == LAGGING for h in result.hints)
    return not is_final(result) or lacks_the_flagged or is_skewed


def _evaluable(
    rule: AlertRule, limits: Limits, part: Result | FeatureResult, settings: ModelConfig
) -> bool:
    """Whether the rule has a limit, and the value rests on events enough to be judged."""
    if limits == (None, None) or part.metrics[rule.metric] is None:
        return False
    if rule.metric == EVENTS.name:
        return part.complete
    fewest = settings.min_per_class
    if isinstance(part, Result) and _misleads(rule.metric, part):
        return False
    if isinstance(part, Result) and rule.metric == "psi":
        return part.events >= fewest and psi_is_telling(part)
    if isinstance(part, Result) and part.classes:
        return sample(rule.metric, part) >= fewest or _is_beyond_doubt(rule, limits, part, fewest)
    if isinstance(part, Result):
        return METRICS[rule.metric].sample(part) >= fewest
    bins = settings.reference.features.get(part.field) if settings.reference else None
    return part.events >= max(fewest, bins.fewest if bins and rule.metric == "feature_psi" else 0)


def _is_beyond_doubt(rule: AlertRule, limits: Limits, result: Result, fewest: int) -> bool:
    """Whether the classes that are too small to judge could not move their mean across a limit."""
    if not (ends := extremes(rule.metric, result, fewest)) or ends == METRICS[rule.metric].range:
        return False
    return not any(limit is not None and ends[0] <= limit <= ends[1] for limit in limits)


def _hold(rule: AlertRule, before: Firing | None, now: int) -> Firing | None:
    """An alert that cannot be judged goes on firing for the rule's `hold`."""
    if before is None or before.severity is None:
        return None
    since = now if before.held_since is None else before.held_since
    held = now - since < microseconds(rule.hold)
    return replace(before, held_since=since) if held else None


def _judge(
    rule: AlertRule,
    check: Check,
    usual: float | None,
    part: Result | FeatureResult,
    before: Firing | None,
    now: int,
) -> Firing | None:
    """The alert as it stands now, if the value is past a limit or not yet clear of one."""
    value = part.metrics[rule.metric]
    assert value is not None
    nearest_first = sorted(check.limits, key=lambda bound: clearance(value, *bound))
    for side, limit in nearest_first:
        was = before if before and before.side == side else None
        level, margin = was.severity if was else None, _margin(rule, check, limit, usual)
        if not is_past(value, side, limit, margin, was_past=bool(level)):
            continue
        # It is certain once the most favourable value that the events allow is past the limit too.
        is_certain = (
            clearance(value, side, limit) < 0
            and (best := _at_best(part, rule.metric, value, side)) is not None
            and is_past(best, side, limit, margin, was_past=level == "critical")
            and (rule.metric, side) != ("ks", "high")  # a model may simply be that good
        )
        return _lasted(rule, side, was, is_certain, now)
    return None


def _lasted(rule: AlertRule, side: Side, was: Firing | None, certain: bool, now: int) -> Firing:
    """Each level must have lasted for the rule's `for`. One that stands does not wait again."""
    since, due = was.since if was else now, now - microseconds(rule.lasting)
    before = was.severity if was else None
    certain_since = ((was and was.certain_since) or now) if certain else None
    critical = certain_since is not None and (certain_since <= due or before == "critical")
    severity = rule.severity or ("critical" if critical else "warning")
    lasted = before or since <= due or not rule.lasting
    return Firing(side, severity if lasted else None, since, None, certain_since)


def _margin(rule: AlertRule, check: Check, limit: float, usual: float | None) -> float:
    """The clearance that ends an alert. The default shrinks so that a healthy value has it."""
    if rule.margin is not None:
        return rule.margin
    if rule.metric == EVENTS.name:
        return min(limit / 10, rule.room(check.min, check.max) / 4)
    caps = [_MARGIN, rule.room(check.min, check.max) / 4, abs(limit) / 10 or _MARGIN]
    if limit not in (rule.min, rule.max) and usual is not None:
        caps.append(abs(usual - limit) / 2)
    return max(min(caps), 0)


def _at_best(result: Result | FeatureResult, metric: str, value: float, side: Side) -> float | None:
    """How near its range the true value may be, through sampling and through binning."""
    if metric not in result.intervals:
        return None
    end = 1 if side == "low" else 0
    bounds = (result.bounds if isinstance(result, Result) else {}).get(metric, (value, value))
    doubt = abs(result.intervals[metric][end] - value) + abs(bounds[end] - value)
    return value + doubt if side == "low" else value - doubt


def replayed(
    series: Sequence[Sequence[Result]], periods: Periods, settings: ModelConfig
) -> Iterator[Result]:
    """A series of periods with its change points, and its alerts as they would have gone.

    Each period has a result for the whole model, and then one for each segment.
    """
    replay = AlertReplay(settings)
    wholes = with_maturity([whole for whole, *_ in series], settings.min_per_class)
    marks = with_change_points([*map(point_of, wholes)], settings.min_per_class)
    for whole, (_, *segments), mark in zip(wholes, series, marks, strict=True):
        withheld = dict.fromkeys(_NEED_MATURE_LABELS) if is_immature(whole) else {}
        for result in (replace(whole, change_point=mark.change_point), *segments):
            judged = replay.judged(
                replace(result, window=periods.text, metrics=result.metrics | withheld),
                None if periods.rows else mark.time,
            )
            yield replace(judged, metrics=result.metrics)

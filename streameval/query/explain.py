"""An explanation from a monitor's kept events."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
from msgspec.structs import replace

from streameval.config import ModelConfig, Window
from streameval.config.durations import microseconds
from streameval.errors import NotFound, NotKept, StreamevalError, shown
from streameval.events.batch import NO_VALUE, Coded
from streameval.events.days import prediction_range
from streameval.events.sample import Sample
from streameval.events.times import EPOCH, as_datetime, as_microseconds
from streameval.explanations.explain import Context, explanation
from streameval.explanations.explanation import Explained, Explanation, Side, explained
from streameval.explanations.period import Period
from streameval.explanations.study import Observed, strata
from streameval.monitor.engine import Engine
from streameval.panes.axes import LAST, CountAxis, Now, TimeAxis, window_axis
from streameval.panes.changes import UNRANKED, Changes
from streameval.query import explain_early
from streameval.query.early_warning import look
from streameval.query.predictions import (
    ALL_TIME,
    KeptEvents,
    Predictions,
    Span,
    of_class,
    ranked,
    within,
)
from streameval.results import Alert, Report, Result, Subject
from streameval.rules.health import EARLY_FALL
from streameval.sketch.arrays import UNLABELLED, Ints
from streameval.stats.metrics import MEASURES

_PARTIAL = "This is partial: earlier predictions, which it would have used, are no longer kept."
_AS_POOR = (
    "An alert fires all the same, so the earlier period may be as poor. The fault may be older, or "
    "a correction may have changed the labels of both periods: see `streameval batches`."
)

_LENGTH, _SHORTEST = 3, 2000  # of the earlier stretch: in later ones, and in events
_PIECES, _PER_CLASS = 100, 100


@dataclass(frozen=True)
class ExplainRequest:
    """With neither a window nor spans, it is of the window that alerts. With no metric or no
    class, it is of the one that alerts."""

    model: str | None
    window: str | None = None
    later: Span | None = None
    earlier: Span | None = None
    metric: Explained | None = None
    class_name: str | None = None

    @classmethod
    def of(
        cls,
        zone: ZoneInfo,
        model: str | None,
        window: str | None,
        later: tuple[object, object],
        earlier: tuple[object, object],
        metric: object,
        class_name: object = None,
    ) -> "ExplainRequest":
        """From what a user gave."""
        new, old = (prediction_range(*days, zone) for days in (later, earlier))
        if window is not None and new:
            raise StreamevalError("give a window or a range of days, not both")
        if new and not old:  # as long by the clocks, whatever summer time does
            first, stop = (as_datetime(edge).astimezone(zone) for edge in new)
            length = min(stop - first, first - first.replace(year=2, day=1))  # there is no year 0
            old = as_microseconds(first - length, zone), new[0]
        name = None if class_name is None else str(class_name)
        return cls(model, window, new, old, explained(metric), name)


def explain(engine: Engine, request: ExplainRequest) -> Explanation:
    """Say why a metric differs between a later and an earlier period of the kept events."""
    name, config = engine.one_model(request.model, "an explanation"), engine.config
    settings, report = config.model(name), engine.report(name, request.window)
    place = _chosen_class(request, report, settings)
    class_name = None if place is None else settings.classes[place]
    if class_name:
        report = replace(report, results=[result.of_class(class_name) for result in report.results])
    window = None if request.later else _window_to_explain(report, settings)
    spans = [span for span in (request.earlier, request.later) if span]
    is_chosen = request.window or spans or (window and window.alerts)
    is_early = not is_chosen and Subject(name, None, EARLY_FALL) in engine.alert_log.open
    if is_early and (found := _of_early_fall(engine, name, request.metric or explain_early.METRIC)):
        return found
    metric = request.metric or _watched_metric(window)
    with engine.kept(name) as kept:
        events = KeptEvents(kept, config, replace(settings, segments=(), features=()))
        held, batches = _predictions(events, spans if request.later else [ALL_TIME], place)
        predictions = held.as_changes()
        now = Now(engine.now(), events.writer.counters.ranked)
        stretches = Stretches(predictions, settings, now)
        before, after, is_cut = stretches.periods(window, request, metric)
        (before, after), notes = held.comparable((before, after), settings.higher_is_positive)
        if not (len(before) and len(after)):
            raise NotKept(
                "every prediction of one period was blocked, so there is nothing to compare"
            )
        fields = _sampled_fields(events, predictions, before, after, settings.after_the_score)

    def observed(rows: Ints, *, is_later: bool) -> Observed:
        rows = np.sort(rows)
        whole = Period.of(predictions, rows, settings.higher_is_positive)
        # If only positives are reported, any batch of them looks wrong, and an undo hides a fault.
        can_be_blamed = settings.implied_label == UNLABELLED
        came_in = Coded(batches.values, batches.codes[rows]) if can_be_blamed else None
        return Observed.of(whole, predictions.serials[rows], fields, came_in, is_later=is_later)

    lacking = sorted({*fields.lacking, *({*settings.features} - {*events.fields})})
    is_partial = (is_cut and events.trimmed) or events.is_trimmed(*spans)
    notes += [_PARTIAL] if is_partial else []
    first = predictions.times[np.append(before, after)].min(initial=now.time)
    notes += (f"This is partial: {gap}." for gap in events.gaps if first <= gap.last)
    earlier = "the earlier period" if request.earlier else "an earlier stretch"
    later = _name(window, settings.windows)
    context = Context(
        metric,
        (_side(earlier, predictions, before), _side(later, predictions, after)),
        segments=settings.segments,
        left_out=dict.fromkeys(lacking, "not kept for all these events"),
        notes=notes,
        can_undo=True,
        class_name=class_name,
    )
    found = explanation(observed(before, is_later=False), observed(after, is_later=True), context)
    found = replace(found, window=window.window if window else None)
    is_poor = window and any(
        alert.metric == metric and alert.side == "low" for alert in window.alerts
    )
    if is_poor and found.verdict == "noise":
        return replace(found, notes=[*found.notes, _AS_POOR])
    return found


def _of_early_fall(engine: Engine, name: str, metric: Explained) -> Explanation | None:
    """None if the young cohorts no longer fare worse."""
    settings = engine.config.model(name)
    with engine.kept(name) as kept:
        if not (settings.has_early_warning and (looked := look(engine, kept)).fall):
            return None
        predictions, *periods = explain_early.at_the_same_age(looked)
        held = looked.history.predictions
        (before, after), notes = held.comparable(periods, settings.higher_is_positive)
        fields = _sampled_fields(
            looked.events, predictions, before, after, settings.after_the_score
        )
    earlier, later = (
        Observed.of(
            Period.of(predictions, rows, settings.higher_is_positive),
            predictions.serials[rows],
            fields,
            None,
            is_later=rows is after,
        )
        for rows in (before, after)
    )
    sides = (
        _side("older cohorts", predictions, before),
        _side("the young cohorts", predictions, after),
    )
    context = Context(metric, sides, segments=settings.segments, notes=[explain_early.NOTE, *notes])
    return explanation(earlier, later, context)


def _chosen_class(request: ExplainRequest, report: Report, settings: ModelConfig) -> int | None:
    name = request.class_name or next(
        filter(None, (result.alerting_class for result in report.results)), None
    )
    if settings.classes and not name:
        raise StreamevalError(
            "an explanation is of one class, and none has an alert: name one with --class"
        )
    return settings.place_of(name) if name else None


@dataclass(frozen=True)
class Stretches:
    """Chooses which kept predictions an explanation sets against which."""

    predictions: Changes
    settings: ModelConfig
    now: Now

    def periods(
        self, window: Result | None, request: ExplainRequest, metric: Explained
    ) -> tuple[Ints, Ints, bool]:
        """The rows of each period, and whether the earlier would have begun sooner if it could."""
        times, is_cut = self.predictions.times, False
        if window:
            earlier, later = self._of_window(window)
        else:
            earlier, later = times[:0], np.flatnonzero(within(times, request.later or ALL_TIME))
        if not len(later):
            where = f"the window {shown(window.window)}" if window else "the later period"
            raise NotKept(f"no kept prediction lies in {where}")
        if request.earlier:
            earlier = np.flatnonzero(within(times, request.earlier))
            if np.isin(earlier, later).any():
                raise StreamevalError("the two periods overlap: let the earlier one end sooner")
        elif window and len(earlier):
            oldest, earlier = earlier[0], self._before(window, earlier, later, metric)
            is_cut = earlier[0] == oldest
        if not len(earlier):
            raise NotKept(
                "no kept prediction lies in the earlier period, so there is nothing to compare with"
            )
        return earlier, later, bool(is_cut)

    def _of_window(self, result: Result) -> tuple[Ints, Ints]:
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

    def _before(self, result: Result, earlier: Ints, later: Ints, metric: Explained) -> Ints:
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


def _predictions(
    events: KeptEvents, spans: list[Span], place: int | None
) -> tuple[Predictions, Coded]:
    """Those made in these spans, and the batch that gave each its present label. A label that came
    before its prediction has no batch."""
    predictions = Predictions("scores", "weights", "times", "ranks", spans=spans)
    predictions.extend("batches", np.zeros(0, np.int64))
    known: dict[str | None, int] = {None: 0}
    for chunk, entered in events.replay():
        if chunk.origins:
            codes = chunk.per_row(
                [known.setdefault(origin.batch, len(known)) for origin in chunk.origins]
            )
            batches = np.where(chunk.batch.labels == UNLABELLED, known[None], codes)
            predictions.enter(ranked(of_class(entered, place), events.settings), batches=batches)
    names = [name or NO_VALUE for name in known]
    return predictions, Coded(names, predictions["batches"])


def _sampled_fields(
    events: KeptEvents,
    predictions: Changes,
    before: Ints,
    after: Ints,
    skipped: Container[str],
) -> Sample:
    rows, fields = np.union1d(before, after), Sample()
    serials, weights = predictions.serials[rows], predictions.weights[rows]
    sampled_in = strata(np.isin(rows, after), predictions.labels[rows])
    for part, batch in events.read(serials, with_ids=False):
        columns = {name: column for name, column in batch.features.items() if name not in skipped}
        fields.add(serials[part], sampled_in[part], weights[part], columns)
    return fields


def _name(window: Result | None, windows: Mapping[str, Window]) -> str:
    if not window:
        return "the later period"
    name = f"the window {shown(window.window)}"
    return f"the later half of {name}" if windows[window.window] == Window() else name


def _side(name: str, predictions: Changes, rows: Ints) -> Side:
    times = predictions.times[rows]
    return Side(name, as_datetime(int(times.min())), as_datetime(int(times.max())))


def _window_to_explain(report: Report, settings: ModelConfig) -> Result:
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


def _watched_metric(window: Result | None) -> Explained:
    is_area = window and window.alerts and window.alerts[0].metric in ("roc_auc", "gini")
    return "roc_auc" if is_area else "ks"


def _gravity(alert: Alert) -> tuple[bool, str]:
    return not MEASURES[alert.metric].needs_labels, alert.severity

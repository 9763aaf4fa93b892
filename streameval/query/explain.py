"""An explanation from a monitor's kept events."""

from collections.abc import Mapping
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
from msgspec.structs import replace

from streameval.config import ModelConfig, Window
from streameval.errors import NotKept, StreamevalError, shown
from streameval.events.batch import NO_VALUE, Coded
from streameval.events.days import prediction_range
from streameval.events.sample import Sample
from streameval.events.times import as_datetime, as_microseconds
from streameval.explanations.explain import Context, explanation
from streameval.explanations.explanation import Explained, Explanation, Side, explained
from streameval.explanations.period import Period
from streameval.explanations.study import Observed, strata
from streameval.monitor.engine import Engine
from streameval.panes.axes import Now
from streameval.panes.changes import Changes
from streameval.query.predictions import ALL_TIME, KeptEvents, Predictions, Span, of_class, within
from streameval.query.stretches import Stretches, watched_metric, window_to_explain
from streameval.results import Report, Result
from streameval.sketch.arrays import UNLABELLED, Ints

_PARTIAL = "This is partial: earlier predictions, which it would have used, are no longer kept."
_AS_POOR = (
    "An alert fires all the same, so the earlier period may be as poor. The fault may be older, or "
    "a correction may have changed the labels of both periods: see `streameval batches`."
)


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
        return cls(
            model,
            window,
            new,
            old,
            explained(metric),
            None if class_name is None else str(class_name),
        )


def explain(engine: Engine, request: ExplainRequest) -> Explanation:
    name, config = engine.one_model(request.model, "an explanation"), engine.config
    settings, report = config.model(name), engine.report(name, request.window)
    place = _chosen_class(request, report, settings)
    class_name = None if place is None else settings.classes[place]
    if class_name:
        report = replace(report, results=[result.of_class(class_name) for result in report.results])
    window = None if request.later else window_to_explain(report, settings)
    metric = request.metric or watched_metric(window)
    spans = [span for span in (request.earlier, request.later) if span]
    with engine.kept(name) as kept:
        events = KeptEvents(kept, config, replace(settings, segments=(), features=()))
        predictions, batches = _predictions(events, spans if request.later else [ALL_TIME], place)
        now = Now(engine.now(), events.writer.counters.ranked)
        stretches = Stretches(predictions, settings, now)
        before, after, is_cut = _rows(stretches, window, request, metric)
        fields = _sampled_fields(events, predictions, before, after)

    def observed(rows: Ints, *, is_later: bool) -> Observed:
        rows = np.sort(rows)
        whole = Period.of(predictions, rows, settings.higher_is_positive)
        # If only positives are reported, any batch of them looks wrong, and an undo hides a fault.
        can_be_blamed = settings.implied_label == UNLABELLED
        came_in = Coded(batches.values, batches.codes[rows]) if can_be_blamed else None
        return Observed.of(whole, predictions.serials[rows], fields, came_in, is_later=is_later)

    lacking = sorted({*fields.lacking, *({*settings.features} - {*events.fields})})
    unkept = events.unkept
    is_partial = unkept and (is_cut or any(unkept.overlaps(*span) for span in spans))
    notes = [_PARTIAL] if is_partial else []
    first = predictions.times[np.append(before, after)].min(initial=now.time)
    notes += (f"This is partial: {gap}." for gap in events.gaps if first <= gap.last)
    context = Context(
        metric,
        (
            _side(
                "the earlier period" if request.earlier else "an earlier stretch",
                predictions,
                before,
            ),
            _side(_name(window, settings.windows), predictions, after),
        ),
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


def _chosen_class(request: ExplainRequest, report: Report, settings: ModelConfig) -> int | None:
    name = request.class_name or next(
        filter(None, (result.alerting_class for result in report.results)), None
    )
    if settings.classes and not name:
        raise StreamevalError(
            "an explanation is of one class, and none has an alert: name one with --class"
        )
    return settings.place_of(name) if name else None


def _rows(
    stretches: Stretches, window: Result | None, request: ExplainRequest, metric: Explained
) -> tuple[Ints, Ints, bool]:
    """Those of each period, and whether the earlier would have begun sooner if it could."""
    times, is_cut = stretches.predictions.times, False
    if window:
        earlier, later = stretches.of_window(window)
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
        oldest, earlier = earlier[0], stretches.before(window, earlier, later, metric)
        is_cut = earlier[0] == oldest
    if not len(earlier):
        raise NotKept(
            "no kept prediction lies in the earlier period, so there is nothing to compare with"
        )
    return earlier, later, bool(is_cut)


def _predictions(events: KeptEvents, spans: list[Span], place: int | None) -> tuple[Changes, Coded]:
    """Those made in these spans, and the batch that gave each its present label. A label that came
    before its prediction has no batch."""
    predictions = Predictions("scores", "weights", "times", "ranks", spans=spans)
    predictions.extend("batches", np.zeros(0, np.int64))
    known: dict[str | None, int] = {None: 0}
    for lot, entered in events.replay():
        if lot.origins:
            codes = lot.each([known.setdefault(origin.batch, len(known)) for origin in lot.origins])
            batches = np.where(lot.batch.labels == UNLABELLED, known[None], codes)
            predictions.enter(of_class(entered, place), batches=batches)
    names = [name or NO_VALUE for name in known]
    return predictions.as_changes(), Coded(names, predictions["batches"])


def _sampled_fields(events: KeptEvents, predictions: Changes, before: Ints, after: Ints) -> Sample:
    rows, fields = np.union1d(before, after), Sample()
    serials, weights = predictions.serials[rows], predictions.weights[rows]
    sampled_in = strata(np.isin(rows, after), predictions.labels[rows])
    for part, batch in events.read(serials, with_ids=False):
        fields.add(serials[part], sampled_in[part], weights[part], batch.features)
    return fields


def _name(window: Result | None, windows: Mapping[str, Window]) -> str:
    if not window:
        return "the later period"
    name = f"the window {shown(window.window)}"
    return f"the later half of {name}" if windows[window.window] == Window() else name


def _side(name: str, predictions: Changes, rows: Ints) -> Side:
    times = predictions.times[rows]
    return Side(name, as_datetime(int(times.min())), as_datetime(int(times.max())))

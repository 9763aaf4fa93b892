"""An explanation from a monitor's kept events."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
from msgspec.structs import replace

from streameval.config import Window
from streameval.config.durations import microseconds
from streameval.errors import NotFound, NotKept, StreamevalError, quoted, shown
from streameval.events.batch import NO_VALUE, Coded
from streameval.events.days import prediction_range
from streameval.events.sample import Sample
from streameval.events.times import EPOCH, as_datetime, as_microseconds
from streameval.explanations.explain import Context
from streameval.explanations.explanation import Explanation, explained
from streameval.explanations.study import SAMPLED, strata
from streameval.explanations.timing import Happening
from streameval.monitor.engine import Engine, Kept
from streameval.panes.axes import Now
from streameval.query.early_warning import Looked, look
from streameval.query.explain_events import Gathered, sides_of
from streameval.query.explain_periods import Stretches, window_to_explain
from streameval.query.predictions import ALL_TIME, KeptEvents, Span, within
from streameval.query.versions import read_versions
from streameval.results import Result, Subject
from streameval.rules.health import EARLY_FALL
from streameval.sketch.arrays import Ints

_PARTIAL = "This is partial: earlier predictions, which it would have used, are no longer kept."
_AS_POOR = (
    "An alert fires all the same, so the earlier period may be as poor. The fault may be older, or "
    "a correction may have changed the labels of both periods: see `streameval batches`."
)
_SAME_AGES = (
    "Both periods have only the labels that were known at the same ages, and a prediction counts "
    "as negative until it turns positive."
)
_LOOKS = 3  # earlier ones of the early warning, that make up its earlier period
_FEWEST_NEWER, _NEWEST = 200, 5000  # predictions after a window, that are checked for broken inputs
_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True)
class ExplainRequest:
    """With no window, spans or versions, it is of the window that alerts. With no metric or no
    class, it is of the one that alerts."""

    model: str | None
    window: str | None = None
    later: Span | None = None
    earlier: Span | None = None
    metric: str | None = None
    class_name: str | None = None
    against: str | None = None
    versions: tuple[str, str] | None = None
    is_of_early_fall: bool = False  # whatever else alerts

    @classmethod
    def of(
        cls,
        zone: ZoneInfo,
        model: str | None,
        window: str | None,
        later: tuple[object, object],
        earlier: tuple[object, object],
        metric: object = None,
        class_name: object = None,
        against: object = None,
        versions: str | Sequence[object] | None = None,
    ) -> "ExplainRequest":
        """From what a user gave."""
        new, old = (prediction_range(*days, zone) for days in (later, earlier))
        if window is not None and new:
            raise StreamevalError("give a window or a range of days, not both")
        if versions and (window is not None or old):
            raise StreamevalError("two versions can be narrowed only by from and to")
        if new and not (old or versions):  # as long by the clocks, whatever summer time does
            first, stop = (as_datetime(edge).astimezone(zone) for edge in new)
            length = min(stop - first, first - first.replace(year=2, day=1))  # there is no year 0
            old = as_microseconds(first - length, zone), new[0]
        name, other = (None if given is None else str(given) for given in (class_name, against))
        asked = None if metric is None else explained(metric)
        pair = read_versions(versions) if versions else None
        return cls(model, window, new, old, asked, name, other, pair)


def explain(engine: Engine, request: ExplainRequest) -> Explanation:
    """Say why a metric differs between a later and an earlier period of the kept events."""
    name = engine.one_model(request.model, "an explanation")
    settings, report = engine.config.model(name), engine.report(name, request.window)
    alerting = (result.alerting_class for result in report.results)
    if class_name := request.class_name or next(filter(None, alerting), None):
        class_name = settings.classes[settings.place_of(class_name)]
        results = [result.of_class(class_name) for result in report.results]
        if any(result.alerts for result in results):
            report = replace(report, results=results)
    window = window_to_explain(report, settings, request.metric)
    metric = request.metric or (explained(window.alerts[0].metric) if window.alerts else None)
    is_open = not (request.window or request.later or request.earlier or request.versions)
    is_early = Subject(name, None, EARLY_FALL) in engine.alert_log.open
    with engine.kept(name) as kept:
        explaining = _Explaining(engine, kept, request, class_name)
        if request.is_of_early_fall or (is_open and is_early and not window.alerts):
            if (looked := look(engine, kept)).fall:
                return explaining.of_early_fall(looked, request.metric or "roc_auc")
            if request.is_of_early_fall:
                raise NotFound("the young cohorts no longer fare worse")
        if request.versions:
            return explaining.of_versions(request.versions, metric or "ks")
        if request.later:
            return explaining.of_spans(request.later, metric or "ks")
        return explaining.of_window(window, metric or "ks")


class _Explaining:
    """Joins the kept events again, and explains one choice of periods among them."""

    def __init__(
        self, engine: Engine, kept: Kept, request: ExplainRequest, class_name: str | None
    ) -> None:
        config, self._model = engine.config, kept.model.name
        self._engine, self._request, settings = engine, request, config.model(self._model)
        self._events = KeptEvents(kept, config, replace(settings, segments=(), features=()))
        spans = [span for span in (request.earlier, request.later) if span]
        is_bounded = request.later is not None
        span = (min(map(min, spans)), max(map(max, spans))) if is_bounded else ALL_TIME
        self._is_partial = self._events.is_trimmed(*spans)
        self._gathered = Gathered(settings, config.timezone, class_name, request.against, [span])
        needed = settings.version_field, settings.decision_field, settings.amount
        for chunk, entered in self._events.replay([*filter(None, needed)]):
            if chunk.origins:
                names = [origin.batch or NO_VALUE for origin in chunk.origins]
                batches = Coded(names, chunk.per_row([*range(len(names))]))
                self._gathered.enter(chunk.batch, entered, batches)
        self._times = self._gathered.predictions["times"]

    def of_window(self, result: Result, metric: str) -> Explanation:
        gathered, name = self._gathered, f"the window {shown(result.window)}"
        now = Now(self._engine.now(), self._events.writer.counters.ranked)
        stretches = Stretches(gathered, result, now)
        earlier, later = stretches.rows()
        before = self._rows_in(self._request.earlier) if self._request.earlier else earlier
        _require(before, later, name)
        gathered.choose_class(before, later, metric)
        if not self._request.earlier:
            before = stretches.healthy(earlier, later)
            self._is_partial |= bool(before[0] == earlier[0] and self._events.trimmed)
        if gathered.settings.windows[result.window] == Window():
            name = f"the later half of {name}"
        sides = "the earlier period" if self._request.earlier else "an earlier stretch", name
        found = replace(self._explanation(before, later, metric, sides), window=result.window)
        alerts = [alert for alert in result.alerts if alert.metric == metric]
        if alerts and found.verdict == "noise" and not found.broken:
            found = replace(found, notes=[*found.notes, _AS_POOR])
        return self._with_newer_faults(found, later)

    def of_spans(self, later: Span, metric: str) -> Explanation:
        before, after = self._rows_in(self._request.earlier), self._rows_in(later)
        _require(before, after, "the later period")
        self._gathered.choose_class(before, after, metric)
        return self._explanation(before, after, metric, ("the earlier period", "the later period"))

    def of_versions(self, versions: tuple[str, str], metric: str) -> Explanation:
        before, after = map(self._gathered.of_version, versions)
        _require(before, after, f"the version {shown(versions[1])}")
        self._gathered.choose_class(before, after, metric)
        old, new = (f"the version {quoted(name)}" for name in versions)
        return self._explanation(before, after, metric, (old, new), between=_NONE)

    def of_early_fall(self, looked: Looked, metric: str) -> Explanation:
        """The young predictions against older ones, each with the labels of the same age."""
        assert looked.fall
        fall, aged, held = looked.fall, looked.history.aged(), self._gathered.predictions
        ends = np.zeros(len(aged.times), np.int64)
        for end in (fall.until, *fall.earlier[:_LOOKS]):
            ends[within(aged.times, (end - (fall.until - fall.since) + 1, end + 1))] = end
        rows, is_held = held.find(looked.history.predictions["serials"])
        held["labels"][rows], ends = aged.labels_by(ends)[is_held], ends[is_held]
        before, after = rows[(ends > 0) & (ends != fall.until)], rows[ends == fall.until]
        sides = "older cohorts", "the young cohorts"
        explain_in = partial(self._explanation, sides=sides, between=_NONE, has_young_labels=True)
        found = explain_in(before, after, metric)
        if found.verdict == "noise" and not self._request.metric:  # it warns of either
            found = explain_in(before, after, "prevalence")
        return replace(found, notes=[_SAME_AGES, *found.notes])

    def _with_newer_faults(self, found: Explanation, window: Ints) -> Explanation:
        """A window that waits for labels lacks the newest predictions, so check those too."""
        newer = np.flatnonzero(self._times > self._times[window].max())
        if len(newer) < _FEWEST_NEWER or not found.features:
            return found
        newest = newer[self._times[newer].argsort(kind="stable")][-_NEWEST:]
        faults = self._explanation(window, newest, "roc_auc", ("", "")).broken
        named = {cause.field for cause in found.broken}
        if not (more := [cause for cause in faults if cause.field not in named]):
            return found
        figures, found = found.figures, replace(found, broken=[*found.broken, *more])
        assert found.lead
        return replace(found, message=f"{found.lead.summary} {figures}")

    def _rows_in(self, span: Span | None) -> Ints:
        return np.flatnonzero(within(self._times, span or ALL_TIME))

    def _explanation(
        self,
        before: Ints,
        after: Ints,
        metric: str,
        sides: tuple[str, str],
        between: Ints | None = None,
        has_young_labels: bool = False,
    ) -> Explanation:
        gathered, events, times = self._gathered, self._events, self._times
        if between is None:
            between = np.setdiff1d(
                self._rows_in((times[before].max(), times[after].max())), np.append(before, after)
            )
        rows, row_sides = sides_of(periods := (before, between, after))
        serials, weights = gathered.predictions["serials"][rows], gathered.period(rows).weights
        sample, sampled_in = Sample(SAMPLED), strata(row_sides, gathered.labels(rows))
        for part, batch in events.read(serials, with_ids=False):
            sample.add(serials[part], sampled_in[part], weights[part], gathered.fields(batch))
        lacking = sorted({*sample.lacking, *({*gathered.settings.features} - {*events.fields})})
        notes = [_PARTIAL] if self._is_partial else []
        notes += (
            f"This is partial: {gap}." for gap in events.gaps if times[rows].min() <= gap.last
        )
        happenings = [
            Happening(microseconds(change.time - EPOCH), change.message)
            for change in self._engine.alert_log.milestones(self._model)
            if change.check != "version"
        ]
        context = Context(
            sides,
            left_out=dict.fromkeys(lacking, "not kept for all these events"),
            notes=notes,
            now=self._engine.now(),
            happenings=happenings,
            model=self._model,
            has_young_labels=has_young_labels,
        )
        return gathered.explanation(periods, sample, metric, context)


def _require(before: Ints, after: Ints, later: str) -> None:
    if not len(after):
        raise NotKept(f"no kept prediction lies in {later}")
    if not len(before):
        raise NotKept(
            "no kept prediction lies in the earlier period, so there is nothing to compare with"
        )
    if np.isin(before, after).any():
        raise StreamevalError("the two periods overlap: let the earlier one end sooner")

"""The web page: what each address shows."""

import gzip
from functools import cache

from msgspec import Struct
from msgspec.structs import replace
from starlette.responses import HTMLResponse, Response

from streameval.config.patterns import Scope
from streameval.errors import NotFound, StreamevalError, shown
from streameval.events.batch import NO_VALUE
from streameval.events.days import day_range, time_range
from streameval.query import report as analysis
from streameval.query.explainer import Worked, gravest_first
from streameval.query.report import ReportRequest
from streameval.render import formats, html, words
from streameval.render.figures import Figure
from streameval.render.pack import Section
from streameval.render.situation import Situation, situations
from streameval.results import Change, RejectionGroup, Report, Result, Segment
from streameval.rules import scoping
from streameval.server import reading
from streameval.server.answers import PAGE_HEADERS, page
from streameval.server.call import Call
from streameval.server.requests import Query
from streameval.server.timeline import entries
from streameval.windows.results import QueryOptions

_CHANGES = 200  # the latest of a model's, for its timeline and its trends
_RECOUNTED = 1_000_000  # kept events, up to which a refresh can afford to go through them all


class View(Struct, frozen=True):
    """What an address asks to see of a model: a window or else some days, and perhaps a part."""

    model: str
    window: str | None
    start: str | None = None
    end: str | None = None
    segment: Segment | None = None
    class_name: str | None = None

    @property
    def part(self) -> dict[str, str]:
        """The keys of the address that name the segment and the class."""
        keys = {"segment": self.segment.field, "value": self.segment.value} if self.segment else {}
        return keys | {"class": self.class_name} if self.class_name else keys

    def link(self, **changes: object) -> str:
        """The query that leads to this view, with some of its fields changed."""
        view = replace(self, **changes)
        days = {"from": view.start, "to": view.end}
        return formats.link(model=view.model, window=view.window, **days, **view.part)

    def request(self, options: QueryOptions, scope: Scope) -> ReportRequest:
        days = None if self.window else day_range(self.start, self.end)
        return ReportRequest(self.model, self.window, days, options, scope=scope)


def models(call: Call) -> Response:
    return _Page(call).show()


def explain(call: Call) -> Response:
    """Any two periods, versions or classes of a model, whether it alerts or not."""
    config, status = call.engine.config.within(call.scope), 200
    asked = {key: call.query.text(key) for key in reading.EXPLAIN_KEYS}
    asked["versions"] = ",".join(call.query.texts("version")) or asked["versions"]
    model = asked["model"] or "default"
    values = {
        "asked": asked,
        "model": model,
        "settings": config.model(model),
        "versions": [
            name for feed in call.status.feeds if feed.model == model for name in feed.versions
        ],
        "zone": config.timezone,
    }
    try:
        values["found"] = reading.explanation(call).explanation
    except StreamevalError as error:
        values["problem"], status = str(error), 404 if isinstance(error, NotFound) else 400
    return page("explain.html", values, call.caller, status)


def rejections(call: Call) -> Response:
    model, latest = call.query.text("model"), reading.rejections(call)["rejections"]
    values = {
        "model": model,
        "rejections": _rejected(call),
        "latest": [row for row in latest if not model or (row.model or NO_VALUE) == model],
        "zone": call.engine.config.timezone,
        "refresh": _refresh(call),
    }
    return page("rejections.html", values, call.caller)


def _rejected(call: Call) -> list[RejectionGroup]:
    groups = reading.rejections(call)["groups"]
    return [group for group in groups if call.query.text("model") in (None, group.model)]


def _refresh(call: Call) -> float:
    """The seconds between two looks of an open page."""
    return min(max(call.engine.config.evaluate_every.total_seconds(), 1), 10)


class _Page:
    """The list of models, or one of them."""

    def __init__(self, call: Call) -> None:
        self._call, self._engine, self._scheduler = call, call.engine, call.scheduler

    def show(self) -> Response:
        call, config = self._call, self._engine.config
        model, report, status = call.query.text("model"), call.report, call.status
        values: dict[str, object] = {
            "refresh": _refresh(call),
            "zone": config.timezone,
            "now": status.time,
            "challenges": scoping.challenges(self._scheduler.challenges.latest, call.scope),
            "feeds": {feed.model: feed for feed in status.feeds},
            "rejections": _rejected(call),
            "monitor_alerts": [
                (alert, self._engine.mutes.of(None, alert.check, status.time))
                for alert in scoping.changes(self._engine.alert_log.open.values(), call.scope)
                if not alert.model
            ],
        }
        if not model:
            return page("overview.html", values | self._overview(report), call.caller)
        situation = situations(report).get(model) or Situation(model, [], [])
        view = self._view(situation, call.query)
        is_known = situation.windows or model in self._engine.models
        values |= {
            "situation": situation,
            "view": view,
            "windows": [*config.model(model).windows] if is_known else [],
            "tabs": {} if view.part else situation.verdicts,
        }
        try:
            values |= self._model(situation, view, call.query.text("threshold"))
        except StreamevalError as error:
            code = 404 if isinstance(error, NotFound) else 400
            values["problem"] = str(error)
            return page("problem.html", values, call.caller, 200 if situation.health else code)
        return page("model.html", values, call.caller)

    def _overview(self, report: Report) -> dict[str, object]:
        address = self._engine.config.external_url or str(self._call.request.base_url)
        return {
            "situations": [*situations(report).values()],
            "rate": self._scheduler.event_rates.rate,
            "url": address.rstrip("/"),
        }

    def _view(self, situation: Situation, query: Query) -> View:
        """With neither days nor a window, it is of the model's leading window."""
        model, leading, window = situation.model, situation.leading, None
        start, end, class_name = map(query.text, ("from", "to", "class"))
        if not (start or end):
            first = next(iter(self._engine.config.model(model).windows))
            window = query.text("window") or (leading.window if leading else first)
        segment = (
            Segment(field, query.text("value") or "") if (field := query.text("segment")) else None
        )
        return View(model, window, start, end, segment, class_name)

    def _model(self, situation: Situation, view: View, threshold: str | None) -> dict[str, object]:
        model, settings = view.model, self._engine.config.model(view.model)
        name = settings.classes[settings.place_of(view.class_name)] if view.class_name else None
        view, curves = replace(view, class_name=name), name or not settings.classes
        scope = self._call.scope
        report = analysis.from_summaries(self._engine, view.request(QueryOptions(curves), scope))
        report = scoping.report(report, scope)
        ((whole, segments),) = report.by_window()
        if view.window:  # this window is fresher than the last evaluation
            windows = {
                window[0].window: window for window in (*situation.windows, (whole, segments))
            }
            situation = Situation(model, [*windows.values()], situations(report)[model].health)
        confusion = (whole.of_class(name) if name else whole).confusion
        if threshold:
            asked = self._at_threshold(
                view.request(QueryOptions(curves, threshold=_number(threshold)), scope)
            )
            judged = {result.segment: result for result in report.results}
            whole, *segments = (
                _under(result, judged.get(result.segment)) for result in asked.results
            )
        if name:
            whole, *segments = (result.of_class(name) for result in (whole, *segments))

        changes = scoping.changes(self._engine.alert_log.listed(model, last=_CHANGES), scope)
        why = self._why(situation) if view.window else {}
        if view.segment:
            whole, segments = _segment(segments, view.segment), []
        found = worked.explanation if (worked := why.get("worked")) else None
        falls = (
            found.segments
            if found and (found.window, found.class_name) == (view.window, name)
            else ()
        )
        trends = self._trends(situation, view, whole, changes)
        in_view = Situation(model, report.by_window(), []).of_part(view.segment, name)
        return {
            "situation": situation,
            "in_view": in_view if view.part or not view.window else None,
            "tabs": situation.of_part(view.segment, name).verdicts,
            "sheet": Section(whole, segments, trends, falls=falls, class_name=name),
            "entries": entries(
                self._engine,
                model,
                time_range(view.start, view.end, self._engine.config.timezone),
                _CHANGES,
                scope,
            )[0],
            "aged": None if view.part else self._scheduler.early_warnings.vintages.get(model),
            **why,
            "model_threshold": confusion and confusion.threshold,
            "links": {str(part.segment): view.link(segment=part.segment) for part in segments},
            "class_links": {other: view.link(class_name=other) for other in settings.classes},
        }

    def _why(self, situation: Situation) -> dict[str, Worked | None]:
        """The panel, if any. A model with no fields has it only if its labels are at fault."""
        model, settings = situation.model, self._engine.config.model(situation.model)
        firing = (alert for alert in self._engine.alert_log.open.values() if alert.model == model)
        if not ((alerts := gravest_first(firing)) and settings.kept_for):
            return {}
        worked = self._scheduler.explainer.of_alert(alerts[0], renew=True, wait=1)
        has_gist = worked and worked.explanation and words.gist(worked.explanation)
        return {"worked": worked} if settings.features or settings.segments or has_gist else {}

    def _at_threshold(self, request: ReportRequest) -> Report:
        """From the kept events if binning blurs the counts, unless those are too many."""
        summed = analysis.from_summaries(self._engine, request)
        if all(map(words.is_counted, summed.results)):
            return summed
        with self._engine.kept(request.model or "") as kept:
            event_log = kept.model.event_log
        if event_log and event_log.stop - event_log.stored.start <= _RECOUNTED:
            return analysis.report(self._engine, request)
        return summed

    def _trends(
        self, situation: Situation, view: View, whole: Result, changes: list[Change]
    ) -> list[Figure]:
        zone, trends = self._engine.config.timezone, []
        days = [] if view.class_name else self._engine.trend(whole.model, whole.segment)
        if view.window and view.part:
            points = self._engine.trend(whole.model, whole.segment, whole.window, view.class_name)
            title = "KS and AUC in each tenth of this window"
            trends = html.over_time(title, points, html.ks_check(whole), zone)
        elif view.window:
            points = self._scheduler.trends.points(whole.model, whole.window)
            window_changes = [change for change in changes if change.window in (None, whole.window)]
            title = "KS and AUC of this window over time"
            trends = html.over_time(title, points, html.ks_check(whole), zone, window_changes)
        else:
            days = [
                day
                for day in days
                if whole.start and whole.end and whole.start <= day.time < whole.end
            ]
        watched = [whole] if whole.segment else [result for result, _ in situation.windows]
        check = next(filter(None, map(html.ks_check, watched)), None)
        milestones = self._engine.alert_log.milestones(whole.model)
        milestones = [
            change
            for change in milestones
            if not whole.end or view.window or change.time < whole.end
        ]
        return trends + html.over_time("KS and AUC by day", days, check, zone, milestones)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise StreamevalError(f"the threshold is {shown(text)}: give a number") from None


def _under(result: Result, judged: Result | None) -> Result:
    """A reader's threshold changes the figures, but no alert."""
    return replace(result, alerts=judged.alerts, checks=judged.checks) if judged else result


def _segment(results: list[Result], wanted: Segment) -> Result:
    for result in results:
        if result.segment == wanted:
            return result
    raise NotFound(f"there are no events here of the segment {shown(str(wanted))}")


def runbook(_: Call) -> Response:
    return HTMLResponse(html.runbook(), headers=PAGE_HEADERS)


def asset(call: Call) -> Response:
    if (name := call.query.required("name")) not in html.ASSETS:
        raise NotFound(f"there is no asset {shown(name)}")
    headers = {"Cache-Control": "private, max-age=3600", "Vary": "Accept-Encoding"}
    _, _, media_type = html.ASSETS[name]
    if "gzip" not in call.request.headers.get("accept-encoding", ""):
        return Response(html.asset(name), 200, headers, media_type)
    return Response(_zipped(name), 200, headers | {"Content-Encoding": "gzip"}, media_type)


@cache
def _zipped(name: str) -> bytes:
    return gzip.compress(html.asset(name).encode(), 4)

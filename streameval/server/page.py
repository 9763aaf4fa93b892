"""The web page: what each address shows."""

import gzip
from collections.abc import Mapping
from functools import cache

from msgspec.structs import replace
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from streameval.errors import NotFound, StreamevalError, shown
from streameval.events.batch import NO_VALUE
from streameval.events.days import day_range
from streameval.monitor.engine import Engine
from streameval.query import report as analysis
from streameval.query.explainer import Worked
from streameval.query.report import ReportRequest
from streameval.render import formats, html, words
from streameval.render.figures import Figure
from streameval.render.situation import Situation, situations
from streameval.results import Change, RejectionGroup, Report, Result, Segment
from streameval.server.scheduler import Scheduler
from streameval.windows.results import QueryOptions

_CHANGES = 200  # the latest of a model's, for its timeline and its trends
_RECORD = 1000  # the latest changes, on the page of alerts
_RECOUNTED = 1_000_000  # kept events, up to which a refresh can afford to go through them all
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
}


class Page:
    def __init__(self, engine: Engine, scheduler: Scheduler) -> None:
        self._engine, self._scheduler = engine, scheduler
        self.routes = [
            Route("/", self._show),
            Route("/alerts", self._alerts),
            Route("/rejections", self._rejections),
            Route("/runbook", _runbook),
            Route("/assets/{name}", _asset),
        ]

    def _show(self, request: Request) -> Response:
        config, query = self._engine.config, dict(request.query_params)
        model, status = query.get("model"), self._scheduler.status
        values: dict[str, object] = {
            "refresh": self._refresh,
            "zone": config.timezone,
            "now": status.time,
            "challenges": self._scheduler.challenges.latest,
            "feeds": {feed.model: feed for feed in status.feeds},
            "rejections": self._rejected(model),
            "own_alerts": [
                alert for alert in self._engine.alert_log.open.values() if not alert.model
            ],
        }
        if not model:
            values |= self._overview(request)
            return HTMLResponse(html.render("overview.html", **values), headers=_HEADERS)
        situation = situations(self._scheduler.report).get(model) or Situation(model, [], [])
        values |= self._choices(situation, query)
        try:
            text = html.render("model.html", **values | self._model(situation, query))
        except StreamevalError as error:
            text = html.render("problem.html", problem=str(error), **values)
            missing = isinstance(error, NotFound)
            return HTMLResponse(
                text, 200 if situation.health else 404 if missing else 400, _HEADERS
            )
        return HTMLResponse(text, headers=_HEADERS)

    def _alerts(self, request: Request) -> Response:
        model = request.query_params.get("model") or None
        text = html.render(
            "alerts.html",
            model=model,
            changes=self._engine.alert_log.listed(model, last=_RECORD + 1),
            most=_RECORD,
            zone=self._engine.config.timezone,
        )
        return HTMLResponse(text, headers=_HEADERS)

    def _rejections(self, request: Request) -> Response:
        model, latest = request.query_params.get("model"), self._engine.recent_rejections()
        text = html.render(
            "rejections.html",
            model=model,
            rejections=self._rejected(model),
            latest=[row for row in latest if not model or (row.model or NO_VALUE) == model],
            zone=self._engine.config.timezone,
            refresh=self._refresh,
        )
        return HTMLResponse(text, headers=_HEADERS)

    def _rejected(self, model: str | None) -> list[RejectionGroup]:
        groups = self._engine.rejection_groups()
        return [group for group in groups if not model or group.model == model]

    @property
    def _refresh(self) -> float:
        """The seconds between two looks of an open page."""
        return min(max(self._engine.config.evaluate_every.total_seconds(), 1), 10)

    def _overview(self, request: Request) -> dict[str, object]:
        return {
            "situations": [*situations(self._scheduler.report).values()],
            "rate": self._scheduler.traffic.rate,
            "url": (self._engine.config.external_url or str(request.base_url)).rstrip("/"),
            "token": "authorization" in request.headers,
        }

    def _choices(self, situation: Situation, query: Mapping[str, str]) -> dict[str, object]:
        """What leads on from a model's page, even if it has nothing to show."""
        known = situation.windows or situation.model in self._engine.models
        part = {key: query.get(key, "") for key in ("segment", "value") if query.get("segment")}
        return {
            "situation": situation,
            "tabs": {} if part or query.get("class") else situation.verdicts,
            "windows": [*self._engine.config.model(situation.model).windows] if known else [],
            "days": {key: query.get(key, "") for key in ("from", "to")},
            "part": part | {key: query[key] for key in ["class"] if query.get(key)},
        }

    def _model(self, situation: Situation, query: Mapping[str, str]) -> dict[str, object]:
        model, place = situation.model, self._place(situation, query)
        settings = self._engine.config.model(model)
        name = settings.classes[settings.place_of(query["class"])] if query.get("class") else None
        curves = name or not settings.classes
        report = analysis.from_summaries(self._engine, _request(place, QueryOptions(curves)))
        ((whole, segments),) = report.by_window()
        if "window" in place:  # this window is fresher than the last evaluation
            windows = {
                window[0].window: window for window in (*situation.windows, (whole, segments))
            }
            health = situations(report)[model].health
            situation = Situation(model, [*windows.values()], health)
        cells = (whole.of_class(name) if name else whole).confusion
        if query.get("threshold"):
            options = QueryOptions(curves, threshold=_number(query["threshold"]))
            asked = self._at_threshold(_request(place, options))
            judged = {result.segment: result for result in report.results}
            whole, *segments = (
                _under(result, judged.get(result.segment)) for result in asked.results
            )
        if name:
            whole, *segments = (result.of_class(name) for result in (whole, *segments))

        changes = self._engine.alert_log.listed(model, last=_CHANGES)
        why = self._why(situation) if "window" in place else {}
        if query.get("segment"):
            chosen = _segment(segments, Segment(query["segment"], query.get("value", "")))
            sheet = html.Section(
                chosen,
                trends=self._trends(situation, place, chosen, changes, name),
                class_name=name,
            )
        else:
            found = worked.explanation if (worked := why.get("worked")) else None
            falls = (
                found.segments
                if found and (found.window, found.class_name) == (place["window"], name)
                else ()
            )
            trends = self._trends(situation, place, whole, changes, name)
            sheet = html.Section(whole, segments, trends, falls=falls, class_name=name)
        segment = sheet.result.segment
        in_view = Situation(model, report.by_window(), []).of_part(segment, name)
        return {
            "situation": situation,
            "in_view": in_view if segment or name or "from" in place else None,
            "tabs": situation.of_part(segment, name).verdicts,
            "sheet": sheet,
            "changes": changes,
            **why,
            "place": place,
            "own_cut": cells and cells.threshold,
            "links": {
                str(segment): formats.link(
                    **place, segment=segment.field, value=segment.value, **{"class": name}
                )
                for segment in filter(None, (result.segment for result in segments))
            },
            "class_links": {
                class_name: formats.link(
                    **place,
                    segment=query.get("segment"),
                    value=query.get("value"),
                    **{"class": class_name},
                )
                for class_name in settings.classes
            },
        }

    def _why(self, situation: Situation) -> dict[str, Worked | None]:
        """The panel, if any. A model with no fields has it only if its labels are at fault."""
        model, evaluated = situation.model, self._scheduler.status.time
        settings = self._engine.config.model(model)
        starts = [
            check.since for result in situation.alerting for check in result.checks if check.since
        ]
        if not (starts and settings.kept_for):
            return {}
        # An alert that no evaluation has recorded yet would begin anew with each look.
        since = min(max(starts), evaluated)
        worked = self._scheduler.explainer.of_alerts(model, since, renew=True, wait=1)
        tells = worked and worked.explanation and words.gist(worked.explanation)
        return {"worked": worked} if settings.features or settings.segments or tells else {}

    def _place(self, situation: Situation, query: Mapping[str, str]) -> dict[str, str]:
        model, leading = situation.model, situation.leading
        if query.get("from") or query.get("to"):
            return {"model": model, "from": query.get("from", ""), "to": query.get("to", "")}
        usual = leading.window if leading else next(iter(self._engine.config.model(model).windows))
        return {"model": model, "window": query.get("window") or usual}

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
        self,
        situation: Situation,
        place: Mapping[str, str],
        whole: Result,
        changes: list[Change],
        class_name: str | None,
    ) -> list[Figure]:
        zone, trends = self._engine.config.timezone, []
        days = [] if class_name else self._engine.trend(whole.model, whole.segment)
        if "window" in place and (whole.segment or class_name):
            points = self._engine.trend(whole.model, whole.segment, whole.window, class_name)
            title = "KS and AUC in each tenth of this window"
            trends = html.over_time(title, points, html.ks_check(whole), zone)
        elif "window" in place:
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
        return trends + html.over_time("KS and AUC by day", days, check, zone)


def _request(place: Mapping[str, str], options: QueryOptions) -> ReportRequest:
    if "window" in place:
        return ReportRequest(place["model"], place["window"], options=options)
    days = day_range(place["from"] or None, place["to"] or None)
    return ReportRequest(place["model"], days=days, options=options)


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


def _runbook(_: Request) -> Response:
    return HTMLResponse(html.runbook(), headers=_HEADERS)


def _asset(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in html.ASSETS:
        raise HTTPException(404)
    headers = {"Cache-Control": "private, max-age=3600", "Vary": "Accept-Encoding"}
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(html.asset(name), 200, headers, html.ASSETS[name][2])
    return Response(
        _zipped(name), 200, headers | {"Content-Encoding": "gzip"}, html.ASSETS[name][2]
    )


@cache
def _zipped(name: str) -> bytes:
    return gzip.compress(html.asset(name).encode(), 4)

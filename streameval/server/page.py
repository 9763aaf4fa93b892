"""The web page: what each address shows."""

import gzip
from dataclasses import dataclass
from functools import cache

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from streameval.errors import NotFound, StreamevalError, shown
from streameval.monitor.days import day_range
from streameval.monitor.engine import Engine
from streameval.monitor.windows.cache import Question
from streameval.report import Feed, Result, Segment
from streameval.server.scheduler import Scheduler
from streameval.views import html, words

_CURVES = Question(curves=True)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class _Row:
    """A model in the overview, shown by the window that most needs looking at."""

    result: Result
    alerting: list[Result]
    verdict: str
    feed: Feed
    rate: float | None
    labelled: float | None


class Page:
    def __init__(self, engine: Engine, scheduler: Scheduler) -> None:
        self._engine, self._scheduler = engine, scheduler
        self.routes = [Route("/", self._show), Route("/assets/{name}", _asset)]

    def _show(self, request: Request) -> Response:
        config, query = self._engine.config, dict(request.query_params)
        shared = {
            "refresh": min(max(config.evaluate_every.total_seconds(), 1), 10),
            "zone": config.timezone,
        }
        try:
            shared |= {
                "rejections": self._engine.recent_rejections(),
                "rejected": self._scheduler.report.rejected,
            }
            if query.get("model"):
                text = html.render("model.html", **self._model(query), **shared)
            else:
                token = "authorization" in request.headers
                rows, url = self._rows(), request.base_url
                text = html.render("overview.html", rows=rows, url=url, token=token, **shared)
        except StreamevalError as error:
            text = html.render("problem.html", problem=str(error), **shared)
            return HTMLResponse(text, 404 if isinstance(error, NotFound) else 400, _HEADERS)
        return HTMLResponse(text, headers=_HEADERS)

    def _rows(self) -> list[_Row]:
        models, rows = self._scheduler.report.by_model(), {}
        for feed in self._scheduler.status.feeds:
            if windows := models.get(feed.model):
                wholes = [whole for whole, _ in windows]
                every = (each for whole, segments in windows for each in (whole, *segments))
                alerting = words.worst_first(each for each in every if each.alerts)
                result = _leading(wholes)
                # A count window holds no unlabelled events, so the share is that of the largest.
                labelled = max(wholes, key=lambda each: each.events).labelled_share
                verdict = words.verdict(alerting[0] if alerting else result)
                rate = self._scheduler.recent.rate(feed.model)
                rows[feed.model] = _Row(result, alerting, verdict, feed, rate, labelled)
        by_ks = [rows[each.model] for each in words.worst_first(r.result for r in rows.values())]
        return sorted(by_ks, key=lambda row: words.URGENCY.get(row.verdict, len(words.URGENCY)))

    def _model(self, query: dict[str, str]) -> dict[str, object]:
        engine, model = self._engine, query["model"]
        latest = self._scheduler.report.by_model().get(model, [])
        windows, zone = list(engine.config.model(model).windows), engine.config.timezone
        days, trends = engine.trend(model), []
        if query.get("from") or query.get("to"):
            place = {"model": model, "from": query.get("from", ""), "to": query.get("to", "")}
            report = engine.history(model, *day_range(place["from"], place["to"]), _CURVES)
            start, end = report.results[0].start, report.results[0].end
            days = [day for day in days if start and end and start <= day.time < end]
        else:
            usual = _leading([whole for whole, _ in latest]).window if latest else windows[0]
            place = {"model": model, "window": query.get("window") or usual}
            report = engine.report(model, place["window"], _CURVES)
            points = self._scheduler.recent.points(model, place["window"])
            title = "KS and AUC of this window since the monitor started"
            trends = html.over_time(title, points, html.ks_check(report.results[0]), zone)
        checks = (html.ks_check(whole) for whole, _ in latest)
        trends += html.over_time("KS and AUC by day", days, next(filter(None, checks), None), zone)

        ((whole, segments),) = report.by_window()
        sheet, chosen = html.Section(whole, segments, trends), {}
        if query.get("segment"):
            chosen = {key: query.get(key, "") for key in ("segment", "value")}
            sheet = html.Section(_segment(segments, Segment(*chosen.values())))
        elsewhere = [each for each, _ in latest if each.window != whole.window and not chosen]
        return {
            "sheet": sheet,
            "alerting": [sheet.result, *sheet.segments, *elsewhere],
            "windows": windows,
            "place": dict.fromkeys(("from", "to")) | place,
            "segment": chosen,
            "links": {
                str(s): html.link(**place, segment=s.field, value=s.value)
                for s in filter(None, (each.segment for each in segments))
            },
        }


def _leading(windows: list[Result]) -> Result:
    """The window with the worst alert; else one that is watched and has a KS; else the first."""
    return min(
        windows,
        key=lambda each: (
            words.URGENCY.get(words.verdict(each), len(words.URGENCY)),
            each.metrics["ks"] is None,
            not each.checks,
        ),
    )


def _segment(results: list[Result], wanted: Segment) -> Result:
    for result in results:
        if result.segment == wanted:
            return result
    raise NotFound(f"there are no events here of the segment {shown(str(wanted))}")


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

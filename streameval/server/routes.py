"""The routes. Those written as plain functions run in a thread, off the event loop."""

import asyncio

from msgspec.structs import replace
from starlette.applications import Starlette
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from streameval.errors import StreamevalError
from streameval.events.days import day_range, past_moment
from streameval.monitor.engine import Engine
from streameval.panes.periods import Periods
from streameval.query import report as analysis
from streameval.query.reference import reference as made_reference
from streameval.query.report import ReportRequest
from streameval.query.versions import compare_kept, read_versions
from streameval.server import kept
from streameval.server.access import PROBES, Access
from streameval.server.acting import Acting
from streameval.server.answers import json, refusal
from streameval.server.ingest import EVENTS, KSERVE, Ingest
from streameval.server.page import Page
from streameval.server.requests import Query
from streameval.server.scheduler import Scheduler
from streameval.server.timeline import Timeline
from streameval.stats.curves import Goals
from streameval.stats.reference import reference_json
from streameval.stats.settings import NO_THRESHOLDS, read_grades, read_points, read_threshold
from streameval.windows.results import QueryOptions

_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"
_PLACE = ("model", "window", "from", "to", "every", "segment", "group", "protected", "as_of")
_DETAIL = ("curves", "exact", "cutoffs")
_SETTINGS = ("threshold", "beta", "max_fpr", "points", "grades")
_GOALS = ("min_recall", "min_precision", "cost_fp", "cost_fn")


class _AnyText(PathConvertor):
    regex = "(?s:.*)"  # a model's name may hold a line break


register_url_convertor("any_text", _AnyText())

_SCHEMA = "/api/v1/schema"  # senders ask for it before they post


def application(engine: Engine, scheduler: Scheduler, token: str | None) -> ASGIApp:
    def report(request: Request) -> Response:
        query = Query(request.scope, *_PLACE, *_DETAIL, *_SETTINGS, *_GOALS, "versions")
        window, ends = query.text("window"), (query.text("from"), query.text("to"))
        goals = Goals(*map(query.number, _GOALS))
        wanted = goals if goals != Goals() or query.flag("cutoffs") else None
        by_class = read_threshold(text) if "=" in (text := query.text("threshold") or "") else {}
        options = QueryOptions(
            query.flag("curves"),
            wanted,
            None if by_class else query.number("threshold"),
            query.number("beta"),
            query.number("max_fpr"),
            read_points(scale) if (scale := query.text("points")) else None,
            read_grades(query.text("grades")) or None,
            by_class.get("thresholds", NO_THRESHOLDS),
        )
        every = query.text("every")
        asked = ReportRequest(
            query.text("model"),
            window,
            day_range(*ends, window) if any(ends) else None,
            options,
            query.flag("exact"),
            query.texts("segment"),
            Periods.parse(every, engine.config.timezone) if every else None,
            query.text("group"),
            query.texts("protected"),
            past_moment(query.text("as_of"), engine.config.timezone, engine.now()),
        )
        found = analysis.report(engine, asked)
        if versions := query.text("versions"):
            if asked.days or every or asked.as_of:
                raise StreamevalError("versions are compared on all their events: give no days")
            challenge = compare_kept(engine, asked.model, read_versions(versions))
            return json(
                replace(found, challenges=[challenge if options.curves else challenge.brief()])
            )
        return json(
            found
            if asked.days or every or asked.as_of
            else scheduler.challenges.added(found, asked.model, curves=bool(options.curves))
        )

    def reference(request: Request) -> Response:
        query = Query(request.scope, "model", "from", "to")
        days = day_range(query.text("from"), query.text("to"))
        document = reference_json(made_reference(engine, query.text("model"), *days))
        return Response(document, media_type="application/json")

    def rejections(_: Request) -> Response:
        return json({"rejections": engine.recent_rejections(), "groups": engine.rejection_groups()})

    def reset(request: Request) -> Response:
        engine.reset(request.path_params["model"])
        scheduler.evaluate()
        return json({"reset": request.path_params["model"]})

    def close_gap(request: Request) -> Response:
        Query(request.scope)
        models = engine.close_gap()
        scheduler.evaluate()
        return json({"models": models})

    async def schema(_: Request) -> Response:
        return json(engine.config.schema())

    async def metrics(_: Request) -> Response:
        return Response(scheduler.exposition, media_type=_EXPOSITION)

    async def probe(_: Request) -> Response:
        return PlainTextResponse(*(("ok\n", 200) if scheduler.is_working else ("stopped\n", 503)))

    ingest, acting = Ingest(engine), Acting(engine, scheduler)
    routes = [
        Route(EVENTS, ingest, methods=["POST"]),
        Route(KSERVE, ingest, methods=["POST"]),
        Route("/api/v1/report", report),
        Route("/api/v1/reference", reference),
        Route("/api/v1/rejections", rejections),
        Route(_SCHEMA, schema),
        Route("/api/v1/models/{model:any_text}", reset, methods=["DELETE"]),
        Route("/api/v1/gap", close_gap, methods=["DELETE"]),
        Route("/metrics", metrics),
        *(Route(path, probe) for path in PROBES),
        *kept.routes(engine, scheduler),
        *acting.routes,
        *Page(engine, scheduler).routes,
        *Timeline(engine, scheduler, acting).routes,
    ]
    router = Starlette(
        routes=routes, exception_handlers=dict.fromkeys((StreamevalError, HTTPException), _error)
    )

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == EVENTS and scope["method"] == "POST":
            return await ingest(scope, receive, send)
        if scope["path"] not in (KSERVE, _SCHEMA, *PROBES):
            try:
                await asyncio.wrap_future(scheduler.started)
            except StreamevalError as error:
                return await refusal(error)(scope, receive, send)
        return await router(scope, receive, send)

    return Access(dispatch, lambda: engine.config, token)


async def _error(_: Request, error: Exception) -> Response:
    return refusal(error)

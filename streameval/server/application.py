"""From a request to its answer: find the route, let the caller in, and count it."""

import asyncio
from time import perf_counter
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from streameval.errors import Forbidden, StreamevalError, shown
from streameval.monitor.engine import Engine
from streameval.server import access
from streameval.server.answers import json, page, refusal, status_of
from streameval.server.call import Call
from streameval.server.endpoint import FORM, HTML, Endpoint, Media
from streameval.server.ingest import Ingest
from streameval.server.requests import Query, form_values, small_body
from streameval.server.routes import endpoints
from streameval.server.scheduler import Scheduler
from streameval.server.tokens import ANYONE, Caller

_FORM_BYTES = 1 << 16


class Application:
    def __init__(self, engine: Engine, scheduler: Scheduler) -> None:
        self._engine, self._scheduler = engine, scheduler
        self.endpoints = endpoints(Ingest(engine))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = perf_counter(), 500
        endpoint = self._endpoint(scope["method"], scope["path"])
        try:
            response = await self._answer(Request(scope, receive), endpoint)
            status = response.status_code
        finally:
            route = (endpoint.method, endpoint.path) if endpoint else ("other", "other")
            self._scheduler.requests.add(route, status, perf_counter() - began)
        await response(scope, receive, send)

    def _endpoint(self, method: str, path: str) -> Endpoint | None:
        method = "GET" if method == "HEAD" else method
        for endpoint in self.endpoints:
            if endpoint.method == method and endpoint.fits(path):
                return endpoint
        return None

    async def _answer(self, request: Request, endpoint: Endpoint | None) -> Response:
        headers: access.Headers = dict(request.scope["headers"])
        is_html = bool(endpoint and endpoint.answer is HTML)
        caller: Caller | None = ANYONE
        try:
            if not endpoint or endpoint.rights:
                config, tokens = self._engine.config, self._scheduler.tokens
                is_page = is_html and request.method == "GET"
                caller = access.identify(headers, config, tokens, is_page=is_page)
        except Forbidden as error:
            return refusal(error)
        if not caller:
            return access.sign_in(headers)
        if not endpoint:
            return self._no_route(request)
        try:
            return await self._handle(endpoint, caller, request, headers)
        except StreamevalError as error:
            if is_html:
                return page("refused.html", {"problem": str(error)}, caller, status_of(error))
            return refusal(error)

    async def _handle(
        self, endpoint: Endpoint, caller: Caller, request: Request, headers: access.Headers
    ) -> Response:
        if endpoint.rights:
            caller.require(*endpoint.rights)
        text, body = request.scope["query_string"].decode("latin-1"), b""
        pairs = parse_qsl(text, keep_blank_values=True) if text else []
        if endpoint.body is FORM:
            # A browser says where a form came from, and other sites have been turned away.
            if endpoint.answer is HTML and headers.keys().isdisjoint(
                [b"origin", b"sec-fetch-site"]
            ):
                raise Forbidden("this form did not come from the page")
            pairs = form_values(pairs, await small_body(request, _FORM_BYTES))
        elif endpoint.body and not isinstance(endpoint.body, Media):
            body = await small_body(request, self._engine.config.limits.request_bytes)
        if name := endpoint.path_parameter:
            pairs.append((name, request.scope["path"][endpoint.path.index("{") :]))
        query = Query(pairs, endpoint.names)
        if model := query.text("model"):
            caller.require_model(model)
        if endpoint.waits:
            await asyncio.wrap_future(self._scheduler.started)
        call = Call(self._engine, self._scheduler, caller, request, headers, query, body)
        if endpoint.needs_a_thread:
            return await run_in_threadpool(lambda: _as_response(endpoint.handler(call)))
        return _as_response(await endpoint.handler(call))

    def _no_route(self, request: Request) -> Response:
        path = request.scope["path"]
        if methods := [endpoint.method for endpoint in self.endpoints if endpoint.fits(path)]:
            problem = f"this route takes {' or '.join(methods)}"
            return JSONResponse({"error": problem}, 405, {"Allow": ", ".join(methods)})
        if self._endpoint(request.method, shorter := path.rstrip("/")):
            return RedirectResponse(request.url.replace(path=shorter))
        return JSONResponse({"error": f"there is no route {shown(path)}"}, 404)


def _as_response(answer: object) -> Response:
    return answer if isinstance(answer, Response) else json(answer)

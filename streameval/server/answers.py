"""Values and errors as HTTP responses."""

from collections.abc import Mapping

import msgspec
from starlette.responses import HTMLResponse, JSONResponse, Response

from streameval.errors import (
    Forbidden,
    KeyConflict,
    NotFound,
    NotKept,
    StoreUnavailable,
    StreamevalError,
    TooLarge,
)
from streameval.render import html
from streameval.server.tokens import Caller


class Stalled(StreamevalError):
    """An upload stopped part way."""


_STATUS = {
    Forbidden: 403,
    NotFound: 404,
    Stalled: 408,
    KeyConflict: 409,
    NotKept: 409,
    TooLarge: 413,
    StoreUnavailable: 503,
}
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "Cache-Control": "no-store",
}
_HEADERS = {503: {"Retry-After": "1"}, 408: {"Connection": "close"}}


def json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def page(
    template: str, values: Mapping[str, object], caller: Caller, status: int = 200
) -> Response:
    """It offers only what the caller may do."""
    return HTMLResponse(html.render(template, **values, caller=caller), status, PAGE_HEADERS)


def status_of(error: StreamevalError) -> int:
    return next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 400)


def refusal(error: StreamevalError) -> Response:
    status = status_of(error)
    return JSONResponse({"error": str(error)}, status, _HEADERS.get(status))

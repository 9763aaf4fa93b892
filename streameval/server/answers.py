"""Values and errors as HTTP responses."""

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from streameval.errors import (
    KeyConflict,
    NotFound,
    NotKept,
    StoreUnavailable,
    StreamevalError,
    TooLarge,
)


class Stalled(StreamevalError):
    """An upload stopped part way."""


_STATUS = {
    NotFound: 404,
    Stalled: 408,
    KeyConflict: 409,
    NotKept: 409,
    TooLarge: 413,
    StoreUnavailable: 503,
}
_HEADERS = {503: {"Retry-After": "1"}, 408: {"Connection": "close"}}


def json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def refusal(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    status = next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 400)
    return JSONResponse({"error": str(error)}, status, _HEADERS.get(status))

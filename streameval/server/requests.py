"""What a request brings, in its query and its body."""

import asyncio
import gzip
import re
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from io import BytesIO
from urllib.parse import parse_qsl

import msgspec
from starlette.requests import Request

from streameval.config import Config
from streameval.config.patterns import Scope
from streameval.errors import StreamevalError, TooLarge, shown, suggestion
from streameval.events.jsons import read_json
from streameval.events.table import Table
from streameval.events.validate import wanted
from streameval.server.answers import Stalled

_FLAGS = {"": False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}
STALL_SECONDS = 10  # the longest pause within an upload
_UPLOAD_SECONDS = 300
HAS_ARRIVED = "streameval.has_arrived"  # in the extensions of a request that can no longer stall
_STALLED = "the upload stalled: nothing was counted or changed, so send it again"
GZIP = b"\x1f\x8b"
Marks = tuple[str | None, str | None]  # the delimiter and the decimal mark of CSV, if given
# Without these, a body of the shortest possible parts would cost far more than its size.
_MAX_LINES = 1_000_000
_MAX_JSON_MARKS = 4_000_000
_MAX_MALFORMED = 100_000
_LONGEST_TEXT = 1000
_JSON = re.compile(rb'(?m)\A\s*+[{\[]|^[ \t]*+\{[ \t]*+"')  # the first line may be a broken one
_NO_EVENT = 'the body holds no event: send JSON like {"score": 0.8, "label": 1}, or CSV rows'


class Query:
    """The parameters of a request. With `names`, any other is refused."""

    def __init__(self, pairs: list[tuple[str, str]], names: Collection[str] | None) -> None:
        self._pairs, self._values = pairs, dict(pairs)
        for name in self._values:
            if names is not None and name not in names:
                near = suggestion(name, names)
                raise StreamevalError(f"there is no parameter {shown(name)}; {near}")

    def text(self, name: str) -> str | None:
        return self._values.get(name) or None

    def required(self, name: str) -> str:
        if not (text := self.text(name)):
            raise StreamevalError(f"give the parameter {name}")
        return text

    def texts(self, name: str) -> tuple[str, ...]:
        """Of a parameter that may be repeated."""
        return tuple(
            dict.fromkeys(filter(None, (text for key, text in self._pairs if key == name)))
        )

    def number(self, name: str) -> float | None:
        try:
            return float(text) if (text := self.text(name)) else None
        except ValueError:
            raise StreamevalError(f"{name} is {shown(self.text(name))}: give a number") from None

    def flag(self, name: str) -> bool:
        value = self._values.get(name, "")
        if value.lower() not in _FLAGS:
            raise StreamevalError(f"{name} is {shown(value)}: give true or false")
        return _FLAGS[value.lower()]


async def received(request: Request, require_room: Callable[[int], None]) -> bytes:
    """The body. `require_room` is told its size so far, and raises if that is too much.

    This reads plain ASGI: with one event a request, the framework's layers would cost more than the
    event does.
    """
    if HAS_ARRIVED in request.scope.get("extensions", ()):
        body: bytes | None = (await request.receive()).get("body")
        if body is None:
            raise Stalled(_STALLED)
        require_room(len(body))
        return body
    chunks, size, loop = [], 0, asyncio.get_running_loop()
    deadline = loop.time() + _UPLOAD_SECONDS
    # The server cancels a request that is still reading when it stops.
    with suppress(TimeoutError, asyncio.CancelledError):
        async with asyncio.timeout(STALL_SECONDS) as timeout:
            while (message := await request.receive())["type"] == "http.request":
                chunks.append(message["body"])
                require_room(size := size + len(message["body"]))
                if not message["more_body"]:
                    return b"".join(chunks)
                timeout.reschedule(min(loop.time() + STALL_SECONDS, deadline))
    raise Stalled(_STALLED)


async def small_body(request: Request, limit: int) -> bytes:
    def require_room(size: int) -> None:
        if size > limit:
            raise TooLarge(f"the body is over {limit:,} bytes")

    return await received(request, require_room)


def form_values(query: list[tuple[str, str]], body: bytes) -> list[tuple[str, str]]:
    """The texts of a query, and then those of a body that is a form or a JSON object."""
    try:
        if body.lstrip().startswith(b"{"):
            values = msgspec.json.decode(body, type=dict[str, str | None])
        else:
            values = dict(parse_qsl(body.decode(), errors="strict"))
    except (msgspec.DecodeError, UnicodeError) as error:
        raise StreamevalError(f"the body must be a JSON object of texts: {error}") from None
    pairs = [(key, (text or "").strip()) for key, text in (*query, *values.items())]
    for key, text in pairs:
        if len(text) > _LONGEST_TEXT:
            raise TooLarge(f"{shown(key)} is over {_LONGEST_TEXT:,} characters")
    return pairs


def too_large(limit: int) -> TooLarge:
    return TooLarge(
        f"the body is over {limit} bytes: send it in parts, or raise limits.request_bytes"
    )


def inflate(body: bytes, limit: int) -> bytes:
    try:
        body = gzip.GzipFile(fileobj=BytesIO(body)).read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise StreamevalError(f"the body is not whole gzip data: {error}") from None
    if len(body) > limit:
        raise too_large(limit)
    return body


def read_body(body: bytes, config: Config, marks: Marks, scope: Scope) -> Iterator[Table]:
    body = body.removeprefix(b"\xef\xbb\xbf")
    if not body or body.isspace():
        raise StreamevalError(_NO_EVENT)
    if len(body) > _MAX_LINES and max(body.count(b"\n"), body.count(b"\r")) > _MAX_LINES:
        raise TooLarge(f"the body has over {_MAX_LINES:,} lines: send it in parts")
    malformed = 0
    is_json = _JSON.search(body, 0, 65536)
    for table in _json(body, config) if is_json else _csv(body, config.within(scope), marks):
        malformed += len(table.malformed)
        if malformed > _MAX_MALFORMED:
            line, problem = table.malformed[0]
            raise TooLarge(
                f"the body has over {_MAX_MALFORMED:,} malformed lines, so nothing was counted; "
                f"line {line}: {problem}"
            )
        yield table


def require_few_values(body: bytes) -> None:
    if len(body) > _MAX_JSON_MARKS and sum(map(body.count, b",{[")) > _MAX_JSON_MARKS:
        raise TooLarge(f"the body has over {_MAX_JSON_MARKS:,} JSON values: send it in parts")


def _json(body: bytes, config: Config) -> Iterator[Table]:
    require_few_values(body)
    return read_json(body, wanted(config))


def _csv(body: bytes, config: Config, marks: Marks) -> Iterator[Table]:
    from streameval.readers import ReadOptions, read_csv_body  # brings in polars

    delimiter, decimal = marks
    reading = ReadOptions.of(config, way="request", delimiter=delimiter, decimal=decimal)
    empty = True
    for table in read_csv_body(body, reading):
        empty &= table.rows == table.skipped
        yield table
    if empty:  # any one line of text would pass for a header
        raise StreamevalError(_NO_EVENT)

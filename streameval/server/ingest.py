"""Posted events: read within limits, decode, and wait for a shared commit.

This is plain ASGI, ahead of the router: with one event a request, the framework's layers would
cost more than the event does.
"""

import asyncio
import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec
from starlette.types import Receive, Scope, Send

from streameval.config.load import parse_decimal, parse_delimiter
from streameval.errors import StoreUnavailable, StreamevalError, TooLarge
from streameval.events.lines import Lines
from streameval.events.served.kserve import CloudEvent
from streameval.events.validate import Decoded, batch_name, model_name
from streameval.monitor.engine import Engine
from streameval.server.answers import Stalled, json, refusal
from streameval.server.committer import Committer, Posted
from streameval.server.requests import (
    GZIP,
    Marks,
    Query,
    inflate,
    read_body,
    require_few_values,
    too_large,
)

EVENTS, KSERVE = "/api/v1/events", "/api/v1/kserve"
HAS_ARRIVED = "streameval.has_arrived"  # in the extensions of a request that can no longer stall
STALL_SECONDS = 10  # the longest pause within an upload
UPLOAD_SECONDS = 300
_SMALL, _LARGE = 1 << 16, 1 << 20
_FEW_LINES = 1000  # are decoded sooner than they are handed to a thread and back
_MAX_REQUESTS = 4096
_MAX_BODIES = 4  # of the largest size, held at one time; small ones always find room
_BUSY = "too many events are waiting: nothing was counted, so send them again"
_STALLED = "the upload stalled: nothing was counted, so send it again"


class Ingest:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # Large bodies take turns, which bounds memory and keeps them out of the others' way.
        self._usual, self._large = ThreadPoolExecutor(2, "decode"), ThreadPoolExecutor(1, "large")
        self._committer = Committer(engine)
        self._held: dict[int, int] = {}  # the bytes of each request under way
        self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._held[id(scope)] = 0
        try:
            if len(self._held) > _MAX_REQUESTS:
                raise StoreUnavailable(_BUSY)
            read = self._logged if scope.get("path") == KSERVE else self._posted
            receipt = await self._committer.commit(await read(scope, receive))
            failed = receipt.rejected and not (receipt.accepted or receipt.duplicates)
            response = json(receipt, 400 if failed else 200)
        except StreamevalError as error:
            response = refusal(error)
        finally:
            self._held_bytes -= self._held.pop(id(scope))
        await response(scope, receive, send)

    async def _posted(self, scope: Scope, receive: Receive) -> Posted:
        config, headers = self._engine.config, dict(scope["headers"])
        query = Query(scope, "model", "backfill", "batch", "delimiter", "decimal", "file", "lines")
        file, lines = query.text("file"), query.text("lines")
        origin = file and file[-config.limits.text_bytes :], Lines.parse(lines) if lines else None
        batch = batch_name(query.text("batch"), config)
        model, backfill = model_name(query.text("model"), config), query.flag("backfill")
        delimiter, decimal = query.text("delimiter"), query.text("decimal")
        marks = delimiter and parse_delimiter(delimiter), decimal and parse_decimal(decimal)
        body = await self._body(scope, receive)
        key = None
        if name := headers.get(b"idempotency-key"):
            if len(name) > config.limits.text_bytes:
                raise StreamevalError("the Idempotency-Key is longer than limits.text_bytes")
            asked = (model, backfill, *marks) if any(marks) else (model, backfill)
            digest = hashlib.sha256(msgspec.json.encode([*asked, batch] if batch else asked))
            digest.update(body)
            key = name.decode("latin-1"), digest.hexdigest()[:32]
        is_small_json = len(body) <= _SMALL and body.startswith(b"{")
        events: Decoded | bytes
        if is_small_json and len(body.splitlines()) == 1:
            events = body
        elif is_small_json and body.count(b"\n") <= _FEW_LINES:
            events = self._decode(body, model, marks)
        else:
            loop = asyncio.get_running_loop()
            events = await loop.run_in_executor(self._lane(body), self._decode, body, model, marks)
        return Posted(events, model, backfill, key, batch, *origin)

    async def _logged(self, scope: Scope, receive: Receive) -> Posted:
        """Its events have ids, so one that comes again is a duplicate."""
        query, body = Query(scope, "model", "score", "id"), await self._body(scope, receive)

        def decode() -> Decoded:
            require_few_values(body)
            event = CloudEvent.of(dict(scope["headers"]), body)
            config = self._engine.config
            model = model_name(query.text("model") or event.service, config)
            table = event.table(config, model or "default", query.text("score"), query.text("id"))
            return self._engine.decode([table], model)

        decoded = await asyncio.get_running_loop().run_in_executor(self._lane(body), decode)
        return Posted(decoded, None, False, None, file="kserve")

    async def _body(self, scope: Scope, receive: Receive) -> bytes:
        headers, limit = dict(scope["headers"]), self._engine.config.limits.request_bytes
        if int(headers.get(b"content-length", 0)) > limit:
            raise too_large(limit)
        body = await self._read(scope, receive, limit)
        encoding = headers.get(b"content-encoding", b"identity").lower()
        if encoding not in (b"identity", b"gzip", b"x-gzip"):
            raise StreamevalError("this Content-Encoding is not supported: use gzip, or none")
        if encoding != b"identity" or body.startswith(GZIP):
            loop = asyncio.get_running_loop()
            body = await loop.run_in_executor(self._lane(body), inflate, body, limit)
            self._hold(scope, len(body), limit)
        return body

    def _lane(self, body: bytes) -> ThreadPoolExecutor:
        return self._large if len(body) > _LARGE else self._usual

    async def _read(self, scope: Scope, receive: Receive, limit: int) -> bytes:
        if HAS_ARRIVED in scope.get("extensions", ()):
            body: bytes | None = (await receive()).get("body")
            if body is None:
                raise Stalled(_STALLED)
            self._hold(scope, len(body), limit)
            return body
        chunks, size, loop = [], 0, asyncio.get_running_loop()
        deadline = loop.time() + UPLOAD_SECONDS
        # The server cancels a request that is still reading when it stops.
        with suppress(TimeoutError, asyncio.CancelledError):
            async with asyncio.timeout(STALL_SECONDS) as timeout:
                while (message := await receive())["type"] == "http.request":
                    chunks.append(message["body"])
                    self._hold(scope, size := size + len(message["body"]), limit)
                    if not message["more_body"]:
                        return b"".join(chunks)
                    timeout.reschedule(min(loop.time() + STALL_SECONDS, deadline))
        raise Stalled(_STALLED)

    def _hold(self, scope: Scope, size: int, limit: int) -> None:
        if size > limit:
            raise too_large(limit)
        self._held_bytes += size - self._held[id(scope)]
        self._held[id(scope)] = size
        if size > _SMALL and self._held_bytes > _MAX_BODIES * limit:
            raise StoreUnavailable(_BUSY)

    def _decode(self, body: bytes, model: str | None, marks: Marks) -> Decoded:
        try:
            return self._engine.decode(read_body(body, self._engine.config, marks), model)
        except TooLarge:
            raise
        except StreamevalError as error:  # unreadable as a whole, which is still a rejection
            decoded = Decoded()
            decoded.row_counts.reject("malformed", model, 1, [(1, str(error))])
            return decoded

"""Posted events: read within limits, decode, and wait for a shared commit."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec
from starlette.responses import Response

from streameval.config.load import parse_decimal, parse_delimiter
from streameval.config.patterns import Scope
from streameval.errors import StoreUnavailable, StreamevalError, TooLarge
from streameval.events.lines import Lines
from streameval.events.served.kserve import CloudEvent
from streameval.events.validate import Decoded, batch_name, model_name
from streameval.monitor.engine import Engine
from streameval.server.answers import json
from streameval.server.call import Call
from streameval.server.committer import Committer, Posted
from streameval.server.requests import (
    GZIP,
    Marks,
    inflate,
    read_body,
    received,
    require_few_values,
    too_large,
)
from streameval.server.tokens import ADMIN

_SMALL, _LARGE = 1 << 16, 1 << 20
_FEW_LINES = 1000  # are decoded sooner than they are handed to a thread and back
_MAX_REQUESTS = 4096
_MAX_BODIES = 4  # of the largest size, held at one time; small ones always find room
_BUSY = "too many events are waiting: nothing was counted, so send them again"


class Ingest:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # Large bodies take turns, which bounds memory and keeps them out of the others' way.
        self._usual, self._large = ThreadPoolExecutor(1, "decode"), ThreadPoolExecutor(1, "large")
        self._committer = Committer(engine)
        self._held: dict[int, int] = {}  # the bytes of each request under way
        self._held_bytes = 0

    async def events(self, call: Call) -> Response:
        """Take predictions and labels."""
        return await self._take(call, self._posted)

    async def kserve(self, call: Call) -> Response:
        """Take a CloudEvent from KServe's logger."""
        return await self._take(call, self._logged)

    async def _take(self, call: Call, read: Callable[[Call], Awaitable[Posted]]) -> Response:
        self._held[id(call)] = 0
        try:
            if len(self._held) > _MAX_REQUESTS:
                raise StoreUnavailable(_BUSY)
            receipt = await self._committer.commit(await read(call))
        finally:
            self._held_bytes -= self._held.pop(id(call))
        if receipt.accepted or receipt.duplicates or not receipt.rejected:
            return json(receipt)
        is_forbidden = any(error.reason == "model_forbidden" for error in receipt.errors)
        return json(receipt, 403 if is_forbidden else 400)

    async def _posted(self, call: Call) -> Posted:
        config, query, scope = self._engine.config, call.query, call.scope
        file, lines = query.text("file"), query.text("lines")
        origin = file and file[-config.limits.text_bytes :], Lines.parse(lines) if lines else None
        batch = batch_name(query.text("batch"), config)
        model, backfill = model_name(query.text("model"), config), query.flag("backfill")
        delimiter, decimal = query.text("delimiter"), query.text("decimal")
        marks = delimiter and parse_delimiter(delimiter), decimal and parse_decimal(decimal)
        body = await self._body(call)
        key = None
        if name := call.headers.get(b"idempotency-key"):
            if len(name) > config.limits.text_bytes:
                raise StreamevalError("the Idempotency-Key is longer than limits.text_bytes")
            asked = (model, backfill, *marks) if any(marks) else (model, backfill)
            digest = hashlib.sha256(msgspec.json.encode([*asked, batch] if batch else asked))
            digest.update(body)
            # Each of the configured tokens has keys of its own.
            team = "" if call.caller.name in (None, ADMIN) else f"{call.caller.name}\n"
            key = team + name.decode("latin-1"), digest.hexdigest()[:32]
        is_small_json = len(body) <= _SMALL and body.startswith(b"{")
        events: Decoded | bytes
        if is_small_json and len(body.splitlines()) == 1:
            events = body
        elif is_small_json and body.count(b"\n") <= _FEW_LINES:
            events = self._decode(body, model, marks, scope)
        else:
            decode = partial(self._decode, body, model, marks, scope)
            events = await asyncio.get_running_loop().run_in_executor(self._lane(body), decode)
        return Posted(events, model, backfill, key, batch, *origin, scope)

    async def _logged(self, call: Call) -> Posted:
        """Its events have ids, so one that comes again is a duplicate."""
        query, body = call.query, await self._body(call)

        def decode() -> Decoded:
            require_few_values(body)
            event = CloudEvent.of(call.headers, body)
            config = self._engine.config
            model = model_name(query.text("model") or event.service, config)
            call.caller.require_model(model or "default")
            table = event.table(config, model or "default", query.text("score"), query.text("id"))
            return self._engine.decode([table], model, scope=call.scope)

        decoded = await asyncio.get_running_loop().run_in_executor(self._lane(body), decode)
        return Posted(decoded, None, False, None, file="kserve", scope=call.scope)

    async def _body(self, call: Call) -> bytes:
        headers, limit = call.headers, self._engine.config.limits.request_bytes
        if int(headers.get(b"content-length", 0)) > limit:
            raise too_large(limit)
        body = await received(call.request, lambda size: self._hold(call, size, limit))
        encoding = headers.get(b"content-encoding", b"identity").lower()
        if encoding not in (b"identity", b"gzip", b"x-gzip"):
            raise StreamevalError("this Content-Encoding is not supported: use gzip, or none")
        if encoding != b"identity" or body.startswith(GZIP):
            loop = asyncio.get_running_loop()
            body = await loop.run_in_executor(self._lane(body), inflate, body, limit)
            self._hold(call, len(body), limit)
        return body

    def _lane(self, body: bytes) -> ThreadPoolExecutor:
        return self._large if len(body) > _LARGE else self._usual

    def _hold(self, call: Call, size: int, limit: int) -> None:
        if size > limit:
            raise too_large(limit)
        self._held_bytes += size - self._held[id(call)]
        self._held[id(call)] = size
        if size > _SMALL and self._held_bytes > _MAX_BODIES * limit:
            raise StoreUnavailable(_BUSY)

    def _decode(self, body: bytes, model: str | None, marks: Marks, scope: Scope) -> Decoded:
        try:
            tables = read_body(body, self._engine.config, marks, scope)
            return self._engine.decode(tables, model, scope=scope)
        except TooLarge:
            raise
        except StreamevalError as error:  # unreadable as a whole, which is still a rejection
            decoded = Decoded()
            decoded.row_counts.reject("malformed", model, 1, [(1, str(error))])
            return decoded

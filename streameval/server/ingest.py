"""POST /api/v1/events: read within limits, decode, and wait for a shared commit."""

import asyncio
import hashlib
from concurrent.futures import ThreadPoolExecutor

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from streameval.errors import KeyConflict, StoreUnavailable, StreamevalError, TooLarge
from streameval.events.batch import Decoded
from streameval.events.body import GZIP, inflate, read_body, too_large
from streameval.monitor.engine import Engine
from streameval.monitor.intake import Submission
from streameval.report import Receipt
from streameval.server.query import Query

STALL_SECONDS = 10  # the longest pause within an upload
UPLOAD_SECONDS = 300
_SMALL = 4096  # a body that takes less time to decode than to hand to a thread
_LARGE = 1 << 20
_MAX_REQUESTS = 4096
_MAX_BODIES = 4  # of the largest size, held at one time; small ones always find room


class Busy(StoreUnavailable):
    def __init__(self) -> None:
        super().__init__("too many events are waiting: nothing was counted, so send them again")


class Stalled(StreamevalError):
    pass


class Ingest:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # Large bodies take turns, which bounds memory and keeps them out of the others' way.
        self._usual, self._large = ThreadPoolExecutor(2, "decode"), ThreadPoolExecutor(1, "large")
        self._writer = ThreadPoolExecutor(1, "commit")
        self._queue: list[tuple[Submission, asyncio.Future[Receipt]]] = []
        self._committer: asyncio.Task[None] | None = None
        self._held: dict[int, int] = {}  # the bytes of each request under way
        self._held_bytes = 0

    async def post(self, request: Request) -> Response:
        if len(self._held) >= _MAX_REQUESTS:
            raise Busy
        self._held[id(request)] = 0
        try:
            receipt = await self._commit(await self._submission(request))
        finally:
            self._held_bytes -= self._held.pop(id(request))
        failed = receipt.rejected and not (receipt.accepted or receipt.duplicates)
        status = 400 if failed else 200
        return Response(msgspec.json.encode(receipt), status, media_type="application/json")

    async def _submission(self, request: Request) -> Submission:
        query = Query(request, "model", "backfill")
        model, backfill = query.text("model"), query.flag("backfill")
        loop, limit = asyncio.get_running_loop(), self._engine.config.limits.request_bytes
        body = await self._read(request, limit)
        encoding = request.headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip"):
            raise StreamevalError("this Content-Encoding is not supported: use gzip, or none")
        if encoding == "gzip" or body.startswith(GZIP):
            body = await loop.run_in_executor(self._lane(body), inflate, body, limit)
            self._hold(request, len(body), limit)

        key = None
        if name := request.headers.get("idempotency-key"):
            if len(name) > self._engine.config.limits.text_bytes:
                raise StreamevalError("the Idempotency-Key is longer than limits.text_bytes")
            digest = hashlib.sha256(msgspec.json.encode((model, backfill)))
            digest.update(body)
            key = name, digest.hexdigest()[:32]
        if len(body) <= _SMALL and body.startswith(b"{"):
            decoded = self._decode(body, model)
        else:
            decoded = await loop.run_in_executor(self._lane(body), self._decode, body, model)
        return Submission(decoded, "http", backfill, key)

    def _lane(self, body: bytes) -> ThreadPoolExecutor:
        return self._large if len(body) > _LARGE else self._usual

    async def _read(self, request: Request, limit: int) -> bytes:
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large(limit)
        chunks, size, loop = [], 0, asyncio.get_running_loop()
        deadline = loop.time() + UPLOAD_SECONDS
        try:
            async with asyncio.timeout(STALL_SECONDS) as timeout:
                async for chunk in request.stream():
                    if size:
                        timeout.reschedule(min(loop.time() + STALL_SECONDS, deadline))
                    size += len(chunk)
                    self._hold(request, size, limit)
                    chunks.append(chunk)
        except (TimeoutError, ClientDisconnect, asyncio.CancelledError):  # the last by a stop
            raise Stalled("the upload stalled: nothing was counted, so send it again") from None
        return b"".join(chunks)

    def _hold(self, request: Request, size: int, limit: int) -> None:
        if size > limit:
            raise too_large(limit)
        self._held_bytes += size - self._held[id(request)]
        self._held[id(request)] = size
        if size > 16 * _SMALL and self._held_bytes > _MAX_BODIES * limit:
            raise Busy

    def _decode(self, body: bytes, model: str | None) -> Decoded:
        try:
            return self._engine.decode(read_body(body, self._engine.config), model)
        except TooLarge:
            raise
        except StreamevalError as error:  # unreadable as a whole, which is still a rejection
            decoded = Decoded()
            decoded.rejections.add("malformed", 1, [(1, str(error))])
            return decoded

    async def _commit(self, submission: Submission) -> Receipt:
        receipt: asyncio.Future[Receipt] = asyncio.get_running_loop().create_future()
        self._queue.append((submission, receipt))
        if self._committer is None or self._committer.done():
            self._committer = asyncio.create_task(self._commit_queued())
        return await receipt

    async def _commit_queued(self) -> None:
        """Whatever queued up during one commit shares the next."""
        loop = asyncio.get_running_loop()
        while self._queue:
            (submissions, receipts), self._queue = zip(*self._queue, strict=True), []
            outcomes: list[Receipt | KeyConflict] | list[Exception]
            try:
                outcomes = await loop.run_in_executor(
                    self._writer, self._engine.commit, submissions
                )
            except Exception as error:
                outcomes = [error] * len(receipts)
            for receipt, outcome in zip(receipts, outcomes, strict=True):
                if receipt.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    receipt.set_exception(outcome)
                else:
                    receipt.set_result(outcome)

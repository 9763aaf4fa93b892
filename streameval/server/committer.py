"""The group commit: whatever queued up during one commit shares the next.

A sender is answered only after `Store.transaction` has synced its events to disk.
"""

import asyncio
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from streameval.config.patterns import EVERYTHING, Scope
from streameval.errors import KeyConflict
from streameval.events.jsons import read_each
from streameval.events.lines import Lines
from streameval.events.row_counts import EXAMPLES_PER_REASON
from streameval.events.validate import Decoded, wanted
from streameval.ingest.submissions import Submission
from streameval.monitor.engine import Engine
from streameval.results import Receipt


@dataclass(slots=True)
class Posted:
    """A lone JSON object is still bytes: validating it alone would cost as much as a hundred."""

    events: Decoded | bytes
    model: str | None
    backfill: bool
    key: tuple[str, str] | None
    batch: str | None = None
    file: str | None = None
    lines: Lines | None = None
    scope: Scope = EVERYTHING


class Committer:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._writer = ThreadPoolExecutor(1, "commit")
        self._queue: list[tuple[Posted, asyncio.Future[Receipt]]] = []
        self._running: asyncio.Task[None] | None = None

    def commit(self, posted: Posted) -> asyncio.Future[Receipt]:
        receipt: asyncio.Future[Receipt] = asyncio.get_running_loop().create_future()
        self._queue.append((posted, receipt))
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._drain())
        return receipt

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while self._queue:
            (group, receipts), self._queue = zip(*self._queue, strict=True), []
            outcomes: list[Receipt | KeyConflict] | list[Exception]
            try:
                outcomes = await loop.run_in_executor(self._writer, self._commit, group)
            except Exception as error:
                outcomes = [error] * len(receipts)
            for receipt, outcome in zip(receipts, outcomes, strict=True):
                if receipt.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    receipt.set_exception(outcome)
                else:
                    receipt.set_result(outcome)

    def _commit(self, group: tuple[Posted, ...]) -> list[Receipt | KeyConflict]:
        lone: defaultdict[tuple[str | None, Scope], list[bytes]] = defaultdict(list)
        for posted in group:
            if isinstance(posted.events, bytes):
                lone[posted.model, posted.scope].append(posted.events)
        decoded = {sender: iter(self._decode(bodies, *sender)) for sender, bodies in lone.items()}
        return self._engine.commit(
            [
                Submission(
                    next(decoded[posted.model, posted.scope])
                    if isinstance(posted.events, bytes)
                    else posted.events,
                    posted.file or "http",
                    posted.backfill,
                    posted.key,
                    batch=posted.batch,
                    lines=posted.lines,
                    scope=posted.scope,
                )
                for posted in group
            ]
        )

    def _decode(self, bodies: list[bytes], model: str | None, scope: Scope) -> list[Decoded]:
        """In parts so small that every rejection keeps its message."""
        decoded = []
        for start in range(0, len(bodies), EXAMPLES_PER_REASON):
            part = bodies[start : start + EXAMPLES_PER_REASON]
            together = self._together(part, model, scope)
            if together.row_counts.notes:  # a note does not say whose row it is about
                decoded += [self._together([body], model, scope) for body in part]
            else:
                decoded += together.apart(len(part))
        return decoded

    def _together(self, bodies: list[bytes], model: str | None, scope: Scope) -> Decoded:
        table = read_each(bodies, wanted(self._engine.config), 1)
        return self._engine.decode([table], model, scope=scope)

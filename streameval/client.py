"""Sending events from a model server's request path."""

import encodings.idna  # noqa: F401  (a fork while the thread loads it would leave half of it)
import json
import logging
import os
import time
import weakref
from collections import Counter, deque
from collections.abc import Callable
from functools import partial
from multiprocessing.util import Finalize
from threading import TIMEOUT_MAX, Condition, Event, RLock, Thread
from typing import Any, NamedTuple, Self, TypeVar
from uuid import uuid4

import msgspec

from streameval.connection import Connection, Unreachable, pauses
from streameval.errors import StreamevalError, TooLarge, printable, shown

T = TypeVar("T")

_BATCH = 5000
_LINGER_SECONDS = 0.2
_WAIT_SECONDS = 5.0
_QUIET_SECONDS = 10  # between log lines about losses
# msgspec would write NaN as null, and the monitor would take a bad score for an absent one.
_encode = json.JSONEncoder(separators=(",", ":")).encode
log = logging.getLogger("streameval.client")


class Counts(NamedTuple):
    """Each event that this process has observed is in exactly one of these."""

    queued: int = 0
    accepted: int = 0
    duplicates: int = 0
    rejected: int = 0
    dropped: int = 0


class Client:
    """Queues events, and posts them to a monitor from a thread of its own.

    Safe to share among threads, and to make before a fork. `url` and `token` default to
    STREAMEVAL_URL and STREAMEVAL_TOKEN. While `max_queue` events wait, new ones are dropped.
    """

    def __init__(
        self, url: str | None = None, *, token: str | None = None, max_queue: int = 100_000
    ) -> None:
        if not (isinstance(max_queue, int) and max_queue > 0):
            raise StreamevalError(f"max_queue is {shown(max_queue)}: give a whole number above 0")
        url = url or os.environ.get("STREAMEVAL_URL") or "http://127.0.0.1:8642"
        self._connect = partial(Connection, url, token)
        self._max_queue, self._closed = max_queue, False
        # By process, so that a fork never touches its parent's events, locks or socket.
        self._outboxes: dict[int, _Outbox] = {}
        connection = self._connect()  # a bad address or token raises here, and not in the thread
        self._open(lambda: connection)

    def observe(self, /, **event: object) -> None:
        """Queue one event. Never waits for the monitor and never raises: see `counts`."""
        self._outbox().put(event, self._closed)

    @property
    def counts(self) -> Counts:
        return self._outbox().counts()

    def flush(self, timeout: float = _WAIT_SECONDS) -> bool:
        """Whether the monitor answered, within `timeout` seconds, for all that was queued."""
        return self._outbox().flush(timeout)

    def close(self, timeout: float = _WAIT_SECONDS) -> bool:
        """Flush, and drop what is left. It also happens when the process exits."""
        self._closed = True
        return self._outbox().close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _outbox(self) -> "_Outbox":
        return self._outboxes.get(os.getpid()) or self._open(self._connect)

    def _open(self, connect: Callable[[], Connection]) -> "_Outbox":
        outbox = self._outboxes.setdefault(os.getpid(), _Outbox(connect, self._max_queue))
        # A client that is forgotten ends its thread, once that has sent what is queued.
        weakref.finalize(self, setattr, outbox, "ending", True).atexit = False
        return outbox


class _Abandoned(Exception):
    """The outbox closed before the monitor had answered."""


class _Outbox:
    """One process's queue, and the thread that empties it."""

    def __init__(self, connect: Callable[[], Connection], size: int) -> None:
        self.ending = False  # the thread stops once the queue is empty
        self._connect, self._size = connect, size
        self._lock = RLock()  # a signal handler may observe in the middle of an observe
        self._progress, self._wake = Condition(self._lock), Event()
        self._queue: deque[tuple[float, dict[str, Any]]] = deque()
        self._entered = self._left = 0
        self._started = self._abandoned = False
        self._outcomes: Counter[str] = Counter()
        self._untold: dict[str, tuple[int, str]] = {}
        self._quiet_until = 0.0

    def put(self, event: dict[str, Any], closed: bool) -> None:
        try:
            # A copy, since the caller may go on to change what the event holds.
            event = msgspec.to_builtins(event, builtin_types=(bytes,), enc_hook=_plain)
            fault = None
        except Exception as error:
            fault = _unwritable(error)
        with self._lock:
            if closed or self.ending:
                self._count("dropped", 1, "observe was called after close")
            elif not (self._started or self._start()):
                self._count("dropped", 1, "this process cannot start a thread")
            else:
                if fault:
                    self._count("rejected", 1, fault)
                elif self._entered - self._left >= self._size:
                    self._count("dropped", 1, "the queue is full: see to the monitor or max_queue")
                else:
                    self._queue.append((time.time(), event))
                    self._entered += 1
                return
        self._tell()  # there is no thread to do it

    def counts(self) -> Counts:
        with self._lock:
            return Counts(self._entered - self._left, **self._outcomes)

    def flush(self, timeout: float) -> bool:
        with self._progress:
            if (goal := self._entered) == self._left:
                return True
            self._wake.set()
            ended = self._progress.wait_for(lambda: self._left >= goal, min(timeout, TIMEOUT_MAX))
            return ended and not self._abandoned

    def close(self, timeout: float) -> bool:
        self.ending = True
        answered = self.flush(timeout)
        self._abandon("closed before the monitor answered")
        self._wake.set()
        return answered

    @property
    def _needed(self) -> bool:
        return not self.ending or self.counts().queued > 0

    def _start(self) -> bool:
        # Unlike atexit, this also runs at the end of a multiprocessing child.
        at_exit = Finalize(None, self.close, (_WAIT_SECONDS,), exitpriority=0)
        self._started = True
        try:
            Thread(target=self._run, args=(at_exit,), name="streameval", daemon=True).start()
        except RuntimeError:
            at_exit.cancel()
            self._started = False
        return self._started

    def _run(self, at_exit: Finalize) -> None:
        try:
            self._connection = self._retried(self._connect)
            try:
                self._send_all()
            finally:
                self._connection.close()
        except _Abandoned as cause:
            self._abandon(str(cause))
        self._tell(now=True)
        at_exit.cancel()

    def _send_all(self) -> None:
        schema = self._retried(partial(self._connection.call, "GET", "/api/v1/schema", _Schema))
        while self._needed:
            if len(self._queue) < _BATCH:
                self._pause(_LINGER_SECONDS)
            with self._lock:
                batch = [self._queue.popleft() for _ in range(min(len(self._queue), _BATCH))]
            lines = []
            for moment, event in batch:
                try:
                    lines.append(_encode(_stamped(event, schema.fields.timestamp, moment)))
                except (TypeError, ValueError, RecursionError) as error:
                    self._settle(_unwritable(error), rejected=1)
            if lines:
                self._post(lines)
            self._tell()

    def _post(self, lines: list[str]) -> None:
        post = partial(self._connection.post_events, "\n".join(lines).encode(), uuid4().hex)
        try:
            answer = self._retried(post)
        except TooLarge as error:
            if half := len(lines) // 2:
                self._post(lines[:half])
                self._post(lines[half:])
            else:
                self._settle(str(error), rejected=1)
            return
        cause = answer.errors[-1].message if answer.errors else ""
        self._settle(
            cause, accepted=answer.accepted, duplicates=answer.duplicates, rejected=answer.rejected
        )

    def _retried(self, call: Callable[[], T]) -> T:
        """A refusal such as 401 is retried too: it is no fault of the events, and may be mended."""
        waits, told = pauses(), None
        while self._needed:
            try:
                return call()
            except TooLarge:
                raise
            except Exception as error:
                if told is not type(error):
                    told = type(error)
                    log.warning("keeping events and trying again: %s", printable(str(error)))
                if self.ending and not isinstance(error, Unreachable):
                    raise _Abandoned(error) from None
                self._tell()
                self._pause(max(next(waits), getattr(error, "wait", 0)))
        raise _Abandoned

    def _pause(self, seconds: float) -> None:
        self._wake.wait(seconds)
        self._wake.clear()

    def _settle(self, cause: str, **outcomes: int) -> None:
        with self._progress:
            if not self._abandoned:
                for outcome, events in outcomes.items():
                    self._left += events
                    self._count(outcome, events, cause)
                self._progress.notify_all()

    def _abandon(self, cause: str) -> None:
        with self._lock:
            if left := self._entered - self._left:
                self._settle(cause, dropped=left)
                self._abandoned = True
                self._queue.clear()
        self._tell(now=True)
        self._quiet_until = 0.0

    def _count(self, outcome: str, events: int, cause: str) -> None:
        self._outcomes[outcome] += events
        if events and outcome in ("rejected", "dropped"):
            self._untold[outcome] = self._untold.get(outcome, (0, ""))[0] + events, cause

    def _tell(self, now: bool = False) -> None:
        """Losses are logged in sums, since a fault can strike every event."""
        with self._lock:
            if not self._untold or (time.monotonic() < self._quiet_until and not now):
                return
            untold, self._untold = self._untold, {}
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
        for outcome, (events, cause) in untold.items():
            log.warning("%s %d event(s); the latest: %s", outcome, events, printable(cause))


class _Fields(msgspec.Struct):
    timestamp: str | None = "timestamp"


class _Schema(msgspec.Struct):
    fields: _Fields


def _stamped(event: dict[str, Any], field: str | None, moment: float) -> dict[str, Any]:
    """An event with no time of its own gets that of `observe`, however long it has waited."""
    if field and event.get(field) in (None, ""):
        nested: Any = event
        for key in field.split("."):
            nested = nested.get(key) if isinstance(nested, dict) else None
        event[field] = nested or moment
    return event


def _plain(value: Any) -> object:
    """Values of numpy, pandas and their like, without importing any of them."""
    for method in ("tolist", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"it holds a value of the type {type(value).__name__}")


def _unwritable(error: Exception) -> str:
    return f"it cannot be written as JSON ({error!r:.200}): give text, numbers and times"

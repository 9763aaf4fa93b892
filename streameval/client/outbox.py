"""The queue behind a Client, and the thread that empties it, up to the end of the process.

Each request keeps one idempotency key through all its tries, so nothing counts twice. The queue is
only in memory. It is lost to a kill, an unhandled SIGTERM or `os._exit`, and so to leaving a
`with multiprocessing.Pool()`. A request under way may still arrive after it counts as dropped.
"""

from __future__ import annotations

import encodings.idna  # noqa: F401  (a fork while the thread loads it would leave half of it)
import logging
import random
import signal
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from functools import cache, partial, wraps
from itertools import count
from math import inf
from multiprocessing.util import Finalize
from threading import TIMEOUT_MAX, Condition, Event, RLock, Thread
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Optional, TypeVar
from uuid import uuid4
from weakref import WeakValueDictionary

import msgspec

from ..errors import TooLarge, Unreachable, printable
from .encoding import as_line, unwritable

if TYPE_CHECKING:
    from ..connection import Connection

T = TypeVar("T")
Flushed = Literal["answered", "sending", "failing"]

_BATCH = 5000
_LINGER_SECONDS = 0.2
_LONGEST_PAUSE = 5.0
WAIT_SECONDS = 5.0
_SILENT_SECONDS = 1.0  # without an answer, after which an exit takes the monitor to be down
_QUIET_SECONDS = 10  # between log lines about losses
log = logging.getLogger("streameval.client")

_hooks: WeakValueDictionary[int, Finalize] = WeakValueDictionary()
_numbers = count()


class Counts(NamedTuple):
    """Each event that this process has observed is in exactly one of these."""

    queued: int = 0
    accepted: int = 0
    duplicates: int = 0
    rejected: int = 0
    dropped: int = 0


class _Abandoned(Exception):
    """The outbox closed before the monitor had answered."""


class Outbox:
    """One process's queue, and the thread that empties it."""

    def __init__(
        self, url: str, connect: Callable[[], Connection], size: int, exit_timeout: float | None
    ) -> None:
        self.ending = False  # the thread stops once the queue is empty
        self._url = url
        self._connect, self._size, self._exit_timeout = connect, size, exit_timeout
        self._lock = RLock()  # a signal handler may observe in the middle of an observe
        self._progress, self._wake = Condition(self._lock), Event()
        self._queue: deque[tuple[float, dict[str, Any]]] = deque()
        self._entered = self._left = 0
        self._started = self._abandoned = self._exiting = False
        self._asked: float | None = None  # when the request under way began
        self._failures = 0  # the tries that have failed
        self._outcomes: Counter[str] = Counter()
        self._untold: dict[str, tuple[int, str]] = {}
        self._quiet_until = 0.0
        self._telling = 0
        self._last_sum: Finalize | None = None

    def put(self, moment: float, event: dict[str, Any], fault: str | None, closed: bool) -> None:
        """An event with a `fault` could not be copied."""
        with self._lock:
            if closed or self.ending:
                self._count("dropped", 1, "observe was called after close")
            elif not (self._started or self._start()):
                self._count("dropped", 1, "this process cannot start a thread")
            else:
                if fault:
                    self._count("rejected", 1, fault)
                elif self._entered - self._left >= self._size:
                    self._count("dropped", 1, f"the queue is full: see to {self._url} or max_queue")
                else:
                    self._queue.append((moment, event))
                    self._entered += 1
                return
            self._last_sum = self._last_sum or at_exit(partial(self._tell, now=True))
        self._tell(now=self._exiting)  # there is no thread to do it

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

    def hurry(self) -> Callable[[], Flushed]:
        """Send what is queued at once. Gives a function that says how far that has got."""
        with self._lock:
            goal, failures = self._entered, self._failures
            if goal == self._left:
                return lambda: "answered"
        self._wake.set()

        def state() -> Flushed:
            if self._left >= goal:
                return "failing" if self._abandoned else "answered"
            if self._failures > failures:
                return "failing"
            is_silent = time.monotonic() - (self._asked or inf) > _SILENT_SECONDS
            return "failing" if is_silent else "sending"

        return state

    def close(self, timeout: float) -> bool:
        self.ending = True
        answered = self.flush(timeout)
        self._abandon(f"closed before the monitor answered at {self._url}")
        self._wake.set()
        return answered

    def _exit(self) -> None:
        self.ending = self._exiting = True
        if self._exit_timeout is None:
            self._flush_while_answered()
        else:
            self.flush(self._exit_timeout)
        self._abandon(
            f"the process ended before the monitor answered: see to {self._url} or exit_timeout"
        )
        with self._progress:  # the thread may be halfway through the line about a loss
            self._progress.wait_for(lambda: not self._telling, _SILENT_SECONDS)

    def _flush_while_answered(self) -> None:
        end = time.monotonic() + WAIT_SECONDS
        while self._needed:
            now = time.monotonic()
            if (left := min(end, (self._asked or now) + _SILENT_SECONDS) - now) <= 0:
                return
            self.flush(left)

    @property
    def _needed(self) -> bool:
        return not self.ending or self.counts().queued > 0

    def _start(self) -> bool:
        hook = at_exit(self._exit)
        self._started = True
        try:
            Thread(target=self._run, args=(hook,), name="streameval", daemon=True).start()
        except RuntimeError:
            hook.cancel()
            self._started = False
        return self._started

    def _run(self, hook: Finalize) -> None:
        try:
            self._connection = self._retried(self._connect)
            try:
                self._send_all()
            finally:
                self._connection.close()
        except _Abandoned as cause:
            self._abandon(str(cause))
        self._tell(now=True)
        hook.cancel()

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
                    lines.append(as_line(event, schema.fields.timestamp, moment))
                except (TypeError, ValueError, RecursionError) as error:
                    self._settle(unwritable(error), rejected=1)
            if lines:
                self._post(lines)
            self._tell()

    def _post(self, lines: list[str]) -> None:
        body = "\n".join(lines).encode()
        post = partial(self._connection.post_events, _Receipt, body, uuid4().hex)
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
            last_try = self._exiting and self._exit_timeout is None
            try:
                return self._timed(call)
            except TooLarge:
                raise
            except Exception as error:
                self._failures += 1
                if last_try or (self.ending and not isinstance(error, Unreachable)):
                    raise _Abandoned(error) from None
                if told is not type(error):
                    told = type(error)
                    log.warning("keeping events and trying again: %s", printable(str(error)))
                self._tell()
                self._pause(max(next(waits), getattr(error, "wait", 0)))
        raise _Abandoned

    def _timed(self, call: Callable[[], T]) -> T:
        self._asked = time.monotonic()
        try:
            return call()
        finally:
            self._asked = None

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
            self._telling += 1
        try:
            for outcome, (events, cause) in untold.items():
                log.warning("%s %d event(s); the latest: %s", outcome, events, printable(cause))
        finally:
            with self._progress:
                self._telling -= 1
                self._progress.notify_all()


class _Fields(msgspec.Struct):
    timestamp: Optional[str] = "timestamp"  # noqa: UP045 - msgspec evaluates it


class _Schema(msgspec.Struct):
    fields: _Fields


class _Rejection(msgspec.Struct):
    message: str


class _Receipt(msgspec.Struct):
    accepted: int
    duplicates: int
    rejected: int
    errors: list[_Rejection]


def pauses() -> Iterator[float]:
    """Waits between tries: doubling, and scattered so that many senders do not return at once."""
    pause = 0.05
    while True:
        yield pause * random.uniform(0.5, 1)
        pause = min(2 * pause, _LONGEST_PAUSE)


def at_exit(callback: Callable[[], object]) -> Finalize:
    """Run something as the process ends, in the ways of ending that `atexit` misses too.

    It runs once, and only in this process, even if that is a child of `multiprocessing`.
    """
    _precede_fatal_signals()
    hook = _hooks[next(_numbers)] = Finalize(None, callback, exitpriority=0)
    return hook


@cache
def _precede_fatal_signals() -> None:
    """uvicorn ends by restoring the handler from before its own, and raising its signal again.

    That drops any handler set while it ran, and a thread could not set one at all. So the hooks
    go in front of `raise_signal`, and every handler stays the host's.
    """
    raise_signal = signal.raise_signal

    @wraps(raise_signal)
    def after_the_hooks(number: int, /) -> None:
        ending = number in (signal.SIGTERM, signal.SIGINT)
        try:
            if ending and signal.getsignal(number) is signal.SIG_DFL:
                for reference in _hooks.valuerefs():
                    if hook := reference():
                        hook()
        finally:
            raise_signal(number)

    signal.raise_signal = after_the_hooks

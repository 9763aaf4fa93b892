"""Sending events from a model server's request path.

This package, `connection` and `errors` are also the distribution streameval-client. So they import
only each other, by relative names, and run on Python 3.9.
"""

from __future__ import annotations

import os
import time
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from ..errors import StreamevalError, shown
from .encoding import copied, unwritable
from .outbox import WAIT_SECONDS, Counts, Outbox

if TYPE_CHECKING:
    from ..connection import Connection

__all__ = ["Client", "Counts"]

_LOOK_SECONDS = 0.002


class Client:
    """Queues events, and posts them to a monitor from a thread of its own.

    Safe to share among threads, and to make before a fork. `url` and `token` default to
    STREAMEVAL_URL and STREAMEVAL_TOKEN. While `max_queue` events wait, new ones are dropped.
    At exit it waits `exit_timeout` seconds for the monitor; by default, only while that answers.

    Several addresses, as a list or with commas between them, each get every event. Each has a queue
    and a thread of its own.
    """

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        max_queue: int = 100_000,
        exit_timeout: float | None = None,
    ) -> None:
        from ..connection import Connection  # brings in httpx

        if not (isinstance(max_queue, int) and max_queue > 0):
            raise StreamevalError(f"max_queue is {shown(max_queue)}: give a whole number above 0")
        if not (
            exit_timeout is None or (isinstance(exit_timeout, (int, float)) and exit_timeout >= 0)
        ):
            raise StreamevalError(f"exit_timeout is {shown(exit_timeout)}: give seconds, 0 or more")
        url = url or os.environ.get("STREAMEVAL_URL") or "http://127.0.0.1:8642"
        urls = url.replace(",", " ").split() if isinstance(url, str) else [*map(str, url)]
        self._connects = [partial(Connection, address, token) for address in urls or [""]]
        self._max_queue, self._exit_timeout, self._closed = max_queue, exit_timeout, False
        # By process, so that a fork never touches its parent's events, locks or socket.
        self._outboxes: dict[int, list[Outbox]] = {}
        # A bad address or token raises here, and not in the thread.
        connections = [connect() for connect in self._connects]
        self._urls = [connection.url for connection in connections]
        if len({*self._urls}) < len(self._urls):
            raise StreamevalError("an address is given twice, and would count each event twice")
        self._open([*map(_giving, connections)])

    def observe(self, /, **event: object) -> None:
        """Queue one event. Never waits for the monitor and never raises: see `counts`."""
        moment, fault = time.time(), None
        try:
            event = copied(event)
        except Exception as error:
            fault = unwritable(error)
        for outbox in self._current():
            outbox.put(moment, event, fault, self._closed)

    @property
    def counts(self) -> Counts:
        """With several monitors, an event counts once for each."""
        return Counts(*map(sum, zip(*self.counts_by_url.values())))

    @property
    def counts_by_url(self) -> dict[str, Counts]:
        return {url: outbox.counts() for url, outbox in zip(self._urls, self._current())}

    def flush(self, timeout: float = WAIT_SECONDS) -> bool:
        """Whether every monitor answered, within `timeout` seconds, for all that was queued.

        Once one has, it does not wait for another that fails or is silent.
        """
        if len(outboxes := self._current()) == 1:
            return outboxes[0].flush(timeout)
        end, watched = time.monotonic() + timeout, [outbox.hurry() for outbox in outboxes]
        while True:
            states = {state() for state in watched}
            if ("answered" in states and "sending" not in states) or time.monotonic() >= end:
                return states == {"answered"}
            time.sleep(_LOOK_SECONDS)

    def close(self, timeout: float = WAIT_SECONDS) -> bool:
        """Flush, and drop what is left. So a monitor that is down gets all of the time."""
        self._closed, end = True, time.monotonic() + timeout
        for outbox in self._current():
            outbox.hurry()
        answered = [outbox.close(max(end - time.monotonic(), 0)) for outbox in self._current()]
        return all(answered)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _current(self) -> list[Outbox]:
        return self._outboxes.get(os.getpid()) or self._open(self._connects)

    def _open(self, connects: Sequence[Callable[[], Connection]]) -> list[Outbox]:
        settings = self._max_queue, self._exit_timeout
        fresh = [Outbox(url, connect, *settings) for url, connect in zip(self._urls, connects)]
        outboxes = self._outboxes.setdefault(os.getpid(), fresh)
        for outbox in outboxes:
            # A client that is forgotten ends its thread, once that has sent what is queued.
            weakref.finalize(self, setattr, outbox, "ending", True).atexit = False
        return outboxes


def _giving(connection: Connection) -> Callable[[], Connection]:
    return lambda: connection

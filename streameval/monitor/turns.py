"""Heavy commits with no pause between them would starve an evaluation or a checkpoint."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE = 1.0  # seconds of long work, after which commits give way to it
_LIGHT = 0.02  # a commit that is quicker than this takes too little to matter
_LONGEST_PAUSE = 0.4


class Turns:
    """After a heavy commit, long work has twice that time to itself."""

    def __init__(self) -> None:
        self._busy_since: float | None = None
        self._next_commit = 0.0

    @contextmanager
    def long_work(self) -> Iterator[None]:
        self._busy_since = time.monotonic()
        try:
            yield
        finally:
            self._busy_since = None

    @contextmanager
    def commit(self) -> Iterator[None]:
        since, now = self._busy_since, time.monotonic()
        if since and now - since > _PATIENCE and now < self._next_commit:
            time.sleep(self._next_commit - now)
        began = time.thread_time()
        yield
        if (cost := time.thread_time() - began) > _LIGHT:
            self._next_commit = time.monotonic() + min(2 * cost, _LONGEST_PAUSE)

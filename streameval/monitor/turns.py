"""Heavy commits with no pause between them would starve an evaluation or a checkpoint."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_LIGHT = 0.02  # a commit that is quicker than this takes too little to matter
_LONGEST_PAUSE = 0.5


class Turns:
    """After a heavy commit, long work has four times as long to itself."""

    def __init__(self) -> None:
        self._is_busy = False
        self._next_commit = 0.0

    @contextmanager
    def long_work(self) -> Iterator[None]:
        self._is_busy = True
        try:
            yield
        finally:
            self._is_busy = False

    @contextmanager
    def commit(self) -> Iterator[None]:
        if self._is_busy and (pause := self._next_commit - time.monotonic()) > 0:
            time.sleep(pause)
        began = time.thread_time()
        yield
        if (cost := time.thread_time() - began) > _LIGHT:
            self._next_commit = time.monotonic() + min(4 * cost, _LONGEST_PAUSE)

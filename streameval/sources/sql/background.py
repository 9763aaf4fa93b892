"""Waiting for a database in a way that can be given up."""

from collections.abc import Callable, Generator
from contextlib import suppress
from queue import Empty, Full, Queue
from threading import Event, Thread
from typing import TypeVar

T = TypeVar("T")

_BREATH = 0.1


def until(
    stop: Event, items: Generator[T, None, None], on_wait: Callable[[], None]
) -> Generator[T, None, None]:
    """The items, from a thread of their own, since a driver that waits for its server cannot be
    stopped. `on_wait` is called several times a second while none comes."""
    queue, over = Queue[tuple[T] | Exception | None](1), Event()

    def hand_over(message: tuple[T] | Exception | None) -> bool:
        while not over.is_set():
            with suppress(Full):
                queue.put(message, timeout=_BREATH)
                return True
        return False

    def fetch() -> None:
        try:
            if all(hand_over((fetched,)) for fetched in items):
                hand_over(None)
        except Exception as error:
            hand_over(error)
        finally:
            items.close()

    Thread(target=fetch, name="sql", daemon=True).start()
    try:
        while not stop.is_set():
            try:
                message = queue.get(timeout=_BREATH)
            except Empty:
                on_wait()
                continue
            if message is None:
                return
            if isinstance(message, Exception):
                raise message
            yield message[0]
    finally:
        over.set()

"""A thread for each receiver and one for the heartbeat, so that a slow one delays nothing else."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from http.client import HTTPException
from threading import Event, Thread
from urllib.error import HTTPError
from urllib.request import urlopen

from streameval.config import Config
from streameval.config.environment import expanded
from streameval.errors import StoreUnavailable, StreamevalError
from streameval.events.times import as_datetime
from streameval.monitor.engine import Engine
from streameval.notify.receiver_queue import ReceiverQueue
from streameval.notify.receivers import Receiver, receivers
from streameval.query.explainer import Explainer
from streameval.render.exposition import Row
from streameval.results import Delivery

log = logging.getLogger(__name__)

_TICK = 0.1
_LAST_MESSAGE = 5  # seconds that a stop waits. One that is cut off is sent again.

_BEAT_EVERY, _BEAT_TIMEOUT = 60, 10


def check(config: Config) -> None:
    """Raises if an address cannot be used."""
    receivers(config)
    _heartbeat_url(config)


class Notifier:
    def __init__(self, engine: Engine, explainer: Explainer) -> None:
        self._engine, self._log, self._explainer = engine, engine.alert_log, explainer
        self._workers: dict[str, _Worker] = {}
        self.heartbeat = Heartbeat()
        self.prepare(engine.config)()

    def prepare(self, config: Config) -> Callable[[], None]:
        """Raises if the configuration cannot be used. What it gives puts that in force."""
        wanted, url = receivers(config), _heartbeat_url(config)

        def apply() -> None:
            self.heartbeat.url = url
            self._log.receivers = lambda change: [
                receiver.name for receiver in wanted if receiver.wants(change)
            ]
            before, self._workers = self._workers, {}
            for receiver in wanted:
                worker = before.pop(receiver.name, None) or _Worker(
                    ReceiverQueue(self._engine, receiver, self._explainer)
                )
                self._workers[receiver.name] = worker
                worker.use(receiver)
            for worker in before.values():
                worker.stopping.set()
            for name in self._log.awaited() - self._workers.keys():
                given_up = Delivery(name, "failed", as_datetime(self._engine.now()))
                self._log.deliver(self._log.waiting(name), given_up)

        return apply

    def rows(self) -> Iterator[Row]:
        for name, worker in self._workers.items():
            yield "notify_failing", {"receiver": name}, worker.queue.is_failing
            yield "notify_waiting", {"receiver": name}, len(self._log.waiting(name))
        if self.heartbeat.url:
            yield "heartbeat_failing", {}, self.heartbeat.is_failing

    @property
    def is_working(self) -> bool:
        return all(worker.is_alive() for worker in self._workers.values())

    def stop(self) -> None:
        for worker in self._workers.values():
            worker.stopping.set()
        for worker in self._workers.values():
            worker.join(_LAST_MESSAGE)


class _Worker(Thread):
    """Only this thread touches its queue."""

    def __init__(self, queue: ReceiverQueue) -> None:
        super().__init__(name="notify", daemon=True)
        self.queue, self.stopping = queue, Event()
        self._newer: list[Receiver] = []

    def use(self, receiver: Receiver) -> None:
        self._newer.append(receiver)
        if not self.ident:
            self.start()

    def run(self) -> None:
        while not self.stopping.wait(_TICK):
            try:
                while self._newer:
                    self.queue.receiver = self._newer.pop(0)
                    self.queue.catch_up()
                self.queue.step()
            except StoreUnavailable as error:
                log.error("%s", error)


def _heartbeat_url(config: Config) -> str | None:
    url = config.heartbeat and expanded(config.heartbeat, "heartbeat")
    if url and not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", url, re.ASCII):
        raise StreamevalError("heartbeat: give an address like https://HOST/PATH, with no password")
    return url


def _call_heartbeat(url: str) -> str | None:
    """Gives the cause if it fails, but never the address. httpx would log that."""
    try:
        urlopen(url, timeout=_BEAT_TIMEOUT).close()
    except HTTPError as error:
        error.close()
        return f"it answered {error.code}"
    except (OSError, HTTPException, ValueError):
        return "it is out of reach"
    return None


class Heartbeat:
    """A call after each evaluation, at most once a minute, for a dead man's switch."""

    def __init__(self) -> None:
        self.url: str | None = None
        self.is_failing = False
        self._due, self._calling = 0.0, Thread()

    def beat(self) -> None:
        if self.url and time.monotonic() >= self._due and not self._calling.is_alive():
            self._due = time.monotonic() + _BEAT_EVERY
            self._calling = Thread(target=self._call, args=[self.url], daemon=True)
            self._calling.start()

    def _call(self, url: str) -> None:
        failure = _call_heartbeat(url)
        if failure and not self.is_failing:
            log.error("the heartbeat fails: %s", failure)
        self.is_failing = bool(failure)

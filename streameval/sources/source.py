"""What all sources share: after any failure, start again from the committed positions."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from threading import Event
from traceback import format_exc
from typing import Protocol
from urllib.parse import quote

from streameval.config.environment import Secrets
from streameval.errors import StreamevalError, printable
from streameval.ingest.submissions import Submission
from streameval.monitor.engine import Engine
from streameval.results import Receipt, SourceHealth

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 10.0
_REJECTIONS_LOGGED_EVERY = 60 * 10**6


class Source(Protocol):
    """What the run loop needs of a source."""

    def run(self, engine: Engine, stop: Event) -> None:
        """Submit events until `stop` is set."""

    def health(self) -> SourceHealth | None:
        """Called from another thread. None leaves the source out of the gauges."""


class ResumableSource(ABC):
    """A source that stores its positions, keeps its health, and starts again after a failure."""

    unit: str  # what a rejection's number counts

    def __init__(
        self, kind: str, title: str, model: str | None, secrets: Secrets | None = None
    ) -> None:
        self.name = f"{kind}:{printable(title)}" + (f" ({printable(model)})" if model else "")
        self.model = model
        # Not named after the pattern, brokers or group, so that changing those repeats nothing.
        self.prefix = f"{kind}:{quote(model or '', safe='')}:"
        self.lag: int | None = None
        self.up, self.gaps, self.shared = False, 0, False
        self._rows = dict.fromkeys(("accepted", "duplicate", "rejected", "skipped"), 0)
        self._warned: set[tuple[str, str | None]] = set()
        self.problem: str | None = None
        self._pause, self._quiet_until = _FIRST_PAUSE, 0
        self._secrets = secrets or Secrets()

    @abstractmethod
    def pull(self, engine: Engine, stop: Event) -> None:
        """Load the positions, and submit events until `stop` is set."""

    def run(self, engine: Engine, stop: Event) -> None:
        while not stop.is_set():
            try:
                self.pull(engine, stop)
            except (StreamevalError, OSError) as error:
                self.report(str(error))
            except Exception:
                self.report(f"a fault in streameval; trying again: {format_exc()}")
            stop.wait(self._pause)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def health(self) -> SourceHealth:
        return SourceHealth(self.name, self.up, self.lag, self.gaps, self.shared, dict(self._rows))

    def report(self, problem: str | None) -> None:
        """Say what keeps the source from being read, or that nothing does. Changes are logged."""
        if problem is None:
            self._pause = _FIRST_PAUSE
        if problem != self.problem:
            self.say(logging.ERROR if problem else logging.INFO, problem or "reading again")
        self.problem, self.up = problem, problem is None

    def gap(self, message: str) -> None:
        self.say(logging.ERROR, message)
        self.gaps += 1

    def say(self, level: int, message: str) -> None:
        log.log(level, "source %s: %s", self.name, printable(self._secrets.redacted(message)))

    def commit(self, engine: Engine, submissions: Sequence[Submission]) -> None:
        for submission, receipt in zip(submissions, engine.commit(submissions), strict=True):
            assert isinstance(receipt, Receipt)
            counts = receipt.accepted, receipt.duplicates, receipt.rejected, receipt.skipped
            for outcome, count in zip(list(self._rows), counts, strict=True):
                self._rows[outcome] += count
            for note in receipt.warnings:
                if (note.code, note.model) not in self._warned:  # the first of a kind is logged
                    self._warned.add((note.code, note.model))
                    self.say(logging.WARNING, f"{submission.source}: {note}")
            if receipt.errors and engine.now() >= self._quiet_until:
                self._quiet_until = engine.now() + _REJECTIONS_LOGGED_EVERY
                first = receipt.errors[0]
                where = f"{submission.source}, {self.unit} {first.line}"
                self.say(logging.WARNING, f"rejected {where}: {first.message}")
        self.up = self.problem is None  # a first catching up may be long

"""What the run loop needs of a source."""

from threading import Event
from typing import Protocol

from streameval.monitor.engine import Engine
from streameval.results import SourceHealth


class Source(Protocol):
    def run(self, engine: Engine, stop: Event) -> None:
        """Submit events until `stop` is set."""

    def health(self) -> SourceHealth | None:
        """Called from another thread. None leaves the source out of the gauges."""

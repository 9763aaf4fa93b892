"""Each model's rate of events, over the last few evaluations."""

from collections import deque
from datetime import datetime

from streameval.results import Status

_EVALUATIONS = 12


class EventRates:
    def __init__(self) -> None:
        self._events: deque[tuple[datetime, dict[str, int]]] = deque(maxlen=_EVALUATIONS + 1)

    def add(self, status: Status) -> None:
        self._events.append((status.time, {feed.model: feed.events for feed in status.feeds}))

    def rate(self, model: str) -> float | None:
        """Events a second."""
        (start, before), (end, after) = self._events[0], self._events[-1]
        seconds = (end - start).total_seconds()
        return max(after.get(model, 0) - before.get(model, 0), 0) / seconds if seconds > 0 else None

"""What the page remembers of the evaluations since the start: trends, and the rate of events."""

from collections import deque
from datetime import datetime

from streameval.report import Point, Report, Status

_POINTS = 240
_RATE_OVER = 12  # evaluations


class RecentPoints:
    def __init__(self) -> None:
        self._points: dict[tuple[str, str], list[Point]] = {}
        self._events: deque[tuple[datetime, dict[str, int]]] = deque(maxlen=_RATE_OVER + 1)

    def add(self, report: Report, status: Status) -> None:
        """When a trend is full its older half loses every other point, so recent ones stay fine."""
        points = {}
        for result in report.results:
            if not result.segment:
                old = self._points.get(key := (result.model, result.window), [])
                if len(old) >= _POINTS:
                    old = old[: _POINTS // 2 : 2] + old[_POINTS // 2 :]
                points[key] = [*old, Point.of(result, status.time)]
        self._points = points
        self._events.append((status.time, {feed.model: feed.events for feed in status.feeds}))

    def points(self, model: str, window: str) -> list[Point]:
        return self._points.get((model, window), [])

    def rate(self, model: str) -> float | None:
        """Events a second."""
        (start, before), (end, after) = self._events[0], self._events[-1]
        seconds = (end - start).total_seconds()
        return max(after.get(model, 0) - before.get(model, 0), 0) / seconds if seconds > 0 else None

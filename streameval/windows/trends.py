"""Each window's KS and AUC over the last week, as evaluations found them."""

from collections import defaultdict
from contextlib import suppress
from datetime import datetime, timedelta
from threading import Lock

from streameval.errors import StoreUnavailable
from streameval.results import Point, Report
from streameval.storage.blobs import encoded_note
from streameval.storage.store import Store

_KEPT = timedelta(days=7)
_SAVED_EVERY = timedelta(seconds=15)
_THINNED_EVERY = 60  # points
_FINENESS = 16  # the gap between points grows to about this part of their age


class Trends:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, Lock()
        self._points: dict[tuple[str, str], dict[int, Point]] = defaultdict(dict)
        self._unsaved: dict[int, tuple[str, str, Point]] = {}
        self._dropped: list[int] = []
        self._number = self._rounds = 0
        self._saved: datetime | None = None
        rows = store.run("SELECT number, model, name, CAST(content AS BLOB) FROM points ORDER BY 1")
        points = store.intact(
            "points", Point, ((number, content) for number, _, _, content in rows)
        )
        for number, model, window, _ in rows:
            if number in points:
                self._points[model, window][number] = points[number]
            else:
                self._dropped.append(number)
            self._number = number

    def points(self, model: str, window: str) -> list[Point]:
        with self._lock:
            return [*self._points.get((model, window), {}).values()]

    def add(self, report: Report, time: datetime) -> None:
        """`report` has every window: the trends of any others are dropped."""
        with self._lock:
            before, self._points = self._points, {}
            for result in (result for result in report.results if not result.segment):
                self._number, key = self._number + 1, (result.model, result.window)
                self._points[key] = points = before.pop(key, {})
                points[self._number] = Point.of(result, time)
                self._unsaved[self._number] = *key, points[self._number]
                if self._rounds % _THINNED_EVERY == 0:
                    self._drop(points, _surplus(points, time))
            for points in before.values():
                self._drop(points, [*points])
            self._rounds += 1
        if not self._saved or abs(time - self._saved) >= _SAVED_EVERY or before:
            self._saved = time
            self.save()

    def save(self) -> None:
        with self._lock, suppress(StoreUnavailable):
            with self._store.transaction():
                for number, (model, window, point) in self._unsaved.items():
                    self._store.replace("points", (number, model, window, encoded_note(point)))
                self._store.delete("points", self._dropped)
            self._unsaved, self._dropped = {}, []

    def _drop(self, points: dict[int, Point], numbers: list[int]) -> None:
        for number in numbers:
            del points[number]
            if not self._unsaved.pop(number, None):
                self._dropped.append(number)


def _surplus(points: dict[int, Point], now: datetime) -> list[int]:
    """All but the first in each slot of time. Slots double in length as they age."""
    firsts: dict[tuple[int, int], int] = {}
    for number, point in points.items():
        if timedelta(0) <= (age := now - point.time) <= _KEPT:
            shift = int(age.total_seconds() / _FINENESS).bit_length()
            firsts.setdefault((shift, int(point.time.timestamp()) >> shift), number)
    return [*points.keys() - firsts.values()]

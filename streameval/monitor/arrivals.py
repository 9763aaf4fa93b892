"""What the pace of arrivals says of each model: its volume, and whether it is still filling."""

from threading import Lock

from streameval.monitor.maintenance.context import Context
from streameval.results import Health, Severity
from streameval.rules.alert_log import AlertLog
from streameval.rules.volume import MINUTE, StoredVolume, Volume

_SECOND = 10**6
_FIRST_MOMENTS, _PAUSE = 30 * _SECOND, 3 * _SECOND
_PAUSE_IN_HISTORY, _LONGEST_LOAD = 10 * _SECOND, 30 * MINUTE


class Arrivals:
    def __init__(self, context: Context, log: AlertLog) -> None:
        self._context, self._log, self._lock = context, log, Lock()
        stored = context.store.notes("volume", StoredVolume)
        self._volumes = {name: Volume(counts) for name, counts in stored.items()}
        self._minute, self._saved_hour = 0, context.now() // MINUTE // 60
        self._loading_since: dict[str, int] = {}

    def advance(self) -> None:
        """Before each commit and each evaluation, so that every prediction counts in its minute."""
        if (minute := self._context.now() // MINUTE) == self._minute:
            return
        with self._lock:
            self._minute = minute
            for name, model in self._context.models.all.items():
                volume = self._volumes.get(name) or self._volumes.setdefault(name, Volume())
                volume.advance(minute, model.writer.counters.live_predictions)

    def interrupt(self) -> None:
        with self._lock:
            for volume in self._volumes.values():
                volume.interrupt()

    def volume(self, model: str, before: Health | None, *, record: bool) -> Health | None:
        with self._lock:
            if not (volume := self._volumes.get(model)):
                return before
            check, fall = volume.check(model, self._context.config.timezone, before)
            if not record or fall == volume.fall:
                return check
            volume.fall = fall
            stored = volume.stored
        self._log.put("volume", model, stored)
        return check

    def save(self, *, is_closing: bool = False) -> None:
        """Once an hour, and at the end."""
        with self._lock:
            if not is_closing and self._minute // 60 == self._saved_hour:
                return
            self._saved_hour = self._minute // 60
            stored = {name: volume.stored for name, volume in self._volumes.items()}
        for name, counts in stored.items():
            self._log.put("volume", name, counts)

    def forget(self, model: str) -> None:
        with self._lock:
            for by_model in (self._volumes, self._loading_since):
                by_model.pop(model, None)

    def withheld(self, name: str) -> tuple[Severity, ...]:
        """The levels at which no alert should start yet. Half of a file of history says little of
        today, and a model's very first events stray by chance."""
        model, now = self._context.models.all.get(name), self._context.now()
        if not model:
            return ()
        counters = model.writer.counters
        if now - (counters.last_history or 0) < _PAUSE_IN_HISTORY:
            is_too_long = now - self._loading_since.setdefault(name, now) > _LONGEST_LOAD
            return () if is_too_long else ("warning", "critical")
        self._loading_since.pop(name, None)
        is_new = now - (counters.first_arrival or 0) < _FIRST_MOMENTS
        return ("warning",) if is_new and now - (counters.last_event or 0) < _PAUSE else ()

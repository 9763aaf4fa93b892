"""The panes of one generation: loading them, folding changes into them, and saving them."""

import logging
from collections import defaultdict
from copy import copy
from dataclasses import replace
from functools import partial
from zoneinfo import ZoneInfo

from streameval.config import ModelConfig
from streameval.errors import Damaged, shown
from streameval.panes.axes import FIRST, LABELLED, LAST, Axis, CountAxis, Extent, Now, window_axis
from streameval.panes.changes import Changes
from streameval.panes.series import Panes, Series, fold
from streameval.panes.summaries import WHOLE
from streameval.results import Point
from streameval.storage import stored_panes
from streameval.storage.record import StoredWindows
from streameval.storage.store import Store
from streameval.windows.history import History

log = logging.getLogger(__name__)

_DAYS = "days"


class GenerationPanes:
    """All-time is kept even when no window shows it."""

    def __init__(
        self, store: Store, model: str, key: str, settings: ModelConfig, zone: ZoneInfo
    ) -> None:
        self.key, self._store = key, store
        self.history = History(model, partial(stored_panes.read, store, key, _DAYS))
        self.history.points = store.notes("days", dict[int, Point], key).get(key, {})
        self.history.configure(settings, zone)
        self._saved = saved = store.notes("windows", StoredWindows, key).get(key, StoredWindows())
        self._saved_days = {*self.history.points}
        self.history.damaged = {*saved.damaged}
        self.ranked = saved.extent.ranked if saved.extent else 0
        self.series = {_DAYS: self.history.series}
        self._dropped = saved.lacking.keys() - {_DAYS, *_axes(settings)}
        self.damaged_axes, self.newly_damaged_axes = {*saved.damaged_axes}, set[str]()
        self._unread: list[tuple[str, range]] = []  # damaged panes that are still in the store
        self._load(model, saved, settings)
        self.configure(settings, zone)

    @property
    def extent(self) -> Extent | None:
        whole = self.series[Axis().key].panes.get(0) if Axis().key in self.series else None
        return Extent(whole.first, whole.last, self.ranked) if whole else None

    def configure(self, settings: ModelConfig, zone: ZoneInfo) -> None:
        """Axes that stay keep their panes. A new one lacks all the predictions so far."""
        self.settings, axes, extent = settings, _axes(settings), self.extent
        self.history.configure(settings, zone)
        self._dropped |= self.series.keys() - {_DAYS, *axes}
        self.series = {
            key: self.series.get(key)
            or Series(axis, lacking=axis.covering(extent) if extent else range(0))
            for key, axis in axes.items()
        } | {_DAYS: self.history.series}

    def fold(self, changes: Changes, now: Now) -> None:
        fold(changes, self.series.values(), self.settings, now)
        self.ranked = now.ranked
        self.expire(now)

    def expire(self, now: Now) -> None:
        for series in self.series.values():
            series.expire(now)

    def with_panes(self, panes: Panes, ranked: int) -> "GenerationPanes":
        """A copy that also holds these panes, whose labelled events take the next `ranked` ranks.

        Those go whole into the pane of their last rank, so a count window never falls short.
        """
        new = copy(self)
        new.series = {key: series.copy() for key, series in self.series.items()}
        new.history = self.history.copy(new.series[_DAYS])
        new.series[_DAYS] = new.history.series
        new.ranked += ranked
        for (key, index), pane in panes.items():
            if key != LABELLED.key:
                new.series[key].add(index, pane, self.settings)
        for series in new.series.values():
            if ranked and isinstance(series.axis, CountAxis):
                pane = replace(panes[LABELLED.key, 0], born=self.ranked)
                series.add((new.ranked - 1) // series.axis.width, pane, self.settings)
        return new

    def unsaved(self, now: Now) -> list[stored_panes.Row]:
        """The first step of saving, and the slow one. It needs no transaction."""
        self.expire(now)
        self.history.refresh(now)
        for series in self.series.values():
            series.compact()
        return [
            row
            for key, series in self.series.items()
            for index, segments in series.unsaved.items()
            for row in stored_panes.rows(self.key, key, index, series.panes[index], segments)
        ]

    @property
    def has_changed(self) -> bool:
        return self._stored() != self._saved or self._saved_days != self.history.points.keys()

    def write(self, rows: list[stored_panes.Row], now: Now) -> None:
        """The second step, inside a transaction."""
        store, history = self._store, self.history
        stale = [(key, range(FIRST, LAST)) for key in self._dropped] + self._unread
        stale += ((_DAYS, range(day, day + 1)) for day in history.unread)
        stale += (
            (key, range(FIRST, series.axis.shown(now).start)) for key, series in self.series.items()
        )
        stored_panes.drop(store, self.key, stale)
        for row in rows:
            store.replace("panes", row)
        if history.series.unsaved or self._saved_days != history.points.keys():
            store.put("days", self.key, history.points)
        store.put("windows", self.key, self._stored())

    def mark_saved(self) -> None:
        """The last step, once that transaction has succeeded."""
        self._saved, self._saved_days, self._dropped = self._stored(), {*self.history.points}, set()
        self._unread = []
        self.history.unread.clear()
        self.history.evict()
        for series in self.series.values():
            series.unsaved.clear()

    def _stored(self) -> StoredWindows:
        lacking = {
            key: (series.lacking.start, series.lacking.stop) for key, series in self.series.items()
        }
        return StoredWindows(
            lacking, self.extent, sorted(self.history.damaged), sorted(self.damaged_axes)
        )

    def _load(self, model: str, saved: StoredWindows, settings: ModelConfig) -> None:
        indices = defaultdict(list)
        for key, index in stored_panes.places(self._store, self.key):
            indices[key].append(index)
        for key, axis in _axes(settings).items():
            if key in saved.lacking:
                self.series[key] = Series(axis, lacking=range(*saved.lacking[key]))
                for index in indices[key]:
                    self._load_pane(model, self.series[key], index)
        days, points = self.history.series, self.history.points
        if _DAYS in saved.lacking:
            days.lacking = range(*saved.lacking[_DAYS])
        elif extent := self.extent:  # format 1 did not record which days it had dropped
            everything = self.series[Axis().key].panes[0].summaries[WHOLE].events
            if (
                sum(day.positives + day.negatives + day.unlabelled for day in points.values())
                < everything
            ):
                covering = days.axis.covering(extent)
                days.lack(covering.start, min(points, default=covering.stop))

    def _load_pane(self, model: str, series: Series, index: int) -> None:
        key = series.axis.key
        try:
            if pane := stored_panes.read(self._store, self.key, key, index):
                series.panes[index] = pane
        except Damaged as error:
            message = "model %s: a pane is set aside, and is rebuilt if its events are kept: %s"
            log.error(message, shown(model), error)
            series.lack(index, index + 1)
            self.damaged_axes.add(key)
            self.newly_damaged_axes.add(key)
            self._unread.append((key, range(index, index + 1)))


def _axes(settings: ModelConfig) -> dict[str, Axis]:
    return {axis.key: axis for axis in (Axis(), *map(window_axis, settings.windows.values()))}

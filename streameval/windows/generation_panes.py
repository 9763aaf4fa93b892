"""The panes of one generation: loading them, folding changes into them, and saving them."""

import logging
from functools import partial
from zoneinfo import ZoneInfo

from streameval.config import ModelConfig
from streameval.errors import Damaged, shown
from streameval.events.days import as_date
from streameval.panes.axes import (
    DAYS,
    FIRST,
    LABELLED,
    LAST,
    Axis,
    CountAxis,
    Extent,
    Now,
    window_axis,
)
from streameval.panes.changes import Changes
from streameval.panes.series import Pane, Panes, Series, fold
from streameval.results import Point
from streameval.storage import stored_panes
from streameval.storage.record import StoredWindows
from streameval.storage.store import Store
from streameval.windows.history import History

log = logging.getLogger(__name__)


class GenerationPanes:
    """All-time is kept even when no window shows it."""

    def __init__(
        self, store: Store, model: str, key: str, settings: ModelConfig, zone: ZoneInfo
    ) -> None:
        self.key, self._store, self._model, self.settings = key, store, model, settings
        self._saved = saved = store.note("windows", key, StoredWindows) or StoredWindows()
        self.ranked = saved.extent.ranked if saved.extent else 0
        self.damaged_axes, self.newly_damaged_axes = {*saved.damaged_axes}, set[str]()
        self._unwanted: list[tuple[str, range]] = []  # panes that are still in the store
        self.series = {
            axis: Series(Axis(), partial(self._read, axis), lacking=range(*lacking))
            for axis, lacking in ({DAYS: (0, 0)} | saved.lacking).items()
        }
        for axis, index in stored_panes.places(store, key):
            if axis in self.series:
                self.series[axis].stored.add(index)
        points = store.note("days", key, dict[int, Point]) or {}
        self.history = History(self.series[DAYS], points, {*saved.damaged})
        self._saved_days = {*points}
        self.configure(settings, zone)

    @property
    def extent(self) -> Extent | None:
        series = self.series.get(Axis().key)
        whole = series.panes.get(0) if series else None
        return Extent(whole.first, whole.last, self.ranked) if whole else self._saved.extent

    def configure(self, settings: ModelConfig, zone: ZoneInfo) -> None:
        """Axes that stay keep their panes. A new one lacks all the predictions so far."""
        self.settings, axes, extent = settings, _axes(settings), self.extent
        self.history.configure(settings, zone)
        for key in self.series.keys() - {DAYS, *axes}:
            del self.series[key]
            self._unwanted.append((key, range(FIRST, LAST)))
        for key, axis in axes.items():
            lacking = axis.covering(extent) if extent else range(0)
            self.series.setdefault(key, Series(axis, partial(self._read, key), lacking=lacking))
            self.series[key].axis = axis

    def fold(self, changes: Changes, now: Now) -> None:
        fold(changes, self.series.values(), self.settings, now)
        self.ranked = now.ranked
        self.expire(now)

    def expire(self, now: Now) -> None:
        for series in self.series.values():
            series.expire(now)

    def add(self, panes: Panes, ranked: int) -> None:
        """Take in panes that were folded elsewhere, whose labelled events have the ranks up to
        `ranked`. Those go whole into the pane of the last, so a count window never falls short."""
        for (key, index), pane in panes.items():
            if key != LABELLED.key:
                self.series[key].add(index, pane, pane.first_taken)
        for series in self.series.values():
            if ranked > self.ranked and isinstance(series.axis, CountAxis):
                series.add((ranked - 1) // series.axis.width, panes[LABELLED.key, 0], self.ranked)
        self.ranked = ranked

    def unsaved(self, now: Now) -> list[stored_panes.Row]:
        """The first step of saving, and the slow one. It needs no transaction."""
        self.expire(now)
        self.history.refresh(now)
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
        expired = (
            (key, range(FIRST, series.axis.shown(now).start)) for key, series in self.series.items()
        )
        stored_panes.drop(store, self.key, [*self._unwanted, *expired])
        for row in rows:
            store.replace("panes", row)
        if history.series.unsaved or self._saved_days != history.points.keys():
            store.put("days", self.key, history.points)
        store.put("windows", self.key, self._stored())

    def mark_saved(self) -> None:
        """The last step, once that transaction has succeeded."""
        self._saved, self._saved_days, self._unwanted = self._stored(), {*self.history.points}, []
        for series in self.series.values():
            series.mark_saved()

    def _stored(self) -> StoredWindows:
        lacking = {
            key: (series.lacking.start, series.lacking.stop) for key, series in self.series.items()
        }
        return StoredWindows(
            lacking, self.extent, sorted(self.history.damaged), sorted(self.damaged_axes)
        )

    def _read(self, axis: str, index: int, only: int | None) -> Pane | None:
        """A stored pane. One that is damaged is set aside."""
        spec = self.settings.sketch_spec
        try:
            return stored_panes.read(self._store, self.key, axis, index, spec, only)
        except Damaged as error:
            what = f"the day {as_date(index)}" if axis == DAYS else "a pane"
            message = "model %s: %s is set aside, and is rebuilt if its events are kept: %s"
            log.error(message, shown(self._model), what, error)
        self.series[axis].forget(index)
        self._unwanted.append((axis, range(index, index + 1)))
        if axis == DAYS:
            self.history.damaged.add(index)
            self.history.points.pop(index, None)
        else:
            self.series[axis].lack(index, index + 1)
            self.damaged_axes.add(axis)
            self.newly_damaged_axes.add(axis)
        return None


def _axes(settings: ModelConfig) -> dict[str, Axis]:
    return {axis.key: axis for axis in (Axis(), *map(window_axis, settings.windows.values()))}

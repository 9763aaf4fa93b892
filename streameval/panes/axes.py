"""The axes along which events are cut into panes. A window is a run of panes on one axis."""

from dataclasses import dataclass
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from streameval.config import Window
from streameval.config.durations import microseconds
from streameval.events.days import day_of
from streameval.panes.changes import NEW, UNRANKED, Changes
from streameval.sketch.arrays import UNLABELLED, Ints, Mask

PANES = 10  # to a window, which therefore covers at most a tenth more than it names
FIRST, LAST = -(2**62), 2**62
DAYS = "days"  # the key of the DayAxis


class Now(NamedTuple):
    """How far both axes have got."""

    time: int
    ranked: int
    grace: int = 0  # how much longer than their retention the days are held


class Extent(NamedTuple):
    """Where some predictions lie: their first and last time, and how many of them have a rank."""

    first: int
    last: int
    ranked: int

    def overlaps(self, first: int, stop: int) -> bool:
        return self.first < stop and self.last >= first


@dataclass(frozen=True)
class Axis:
    """One pane for everything. `key` names an axis in the store, whatever its window is called."""

    @property
    def key(self) -> str:
        return "all"

    def panes(self, changes: Changes) -> Ints:
        """The pane of each row; below FIRST for a row that belongs in none."""
        return np.zeros(len(changes.scores), np.int64)

    def arrivals(self, changes: Changes) -> tuple[Mask, Ints]:
        """The rows that first bring an event onto this axis, and when each row's event came."""
        return changes.previous == NEW, changes.serials

    def shown(self, now: Now) -> range:
        """The panes of the window. Earlier ones have expired; later ones are still to come."""
        return range(FIRST, LAST)

    def covering(self, extent: Extent) -> range:
        """The panes that may hold some of these predictions, which were the model's first."""
        return range(1)

    def period(self, now: Now) -> tuple[int, int] | None:
        """The times that the window covers, if these do not depend on its events."""
        return None


@dataclass(frozen=True)
class TimeAxis(Axis):
    span: int
    delay: int = 0

    @property
    def key(self) -> str:
        return f"span {self.span} delay {self.delay}"

    def panes(self, changes: Changes) -> Ints:
        return changes.times // (self.span // PANES)

    def shown(self, now: Now) -> range:
        current = (now.time - self.delay) // (self.span // PANES)
        return range(current - PANES, current if self.delay else current + 1)

    def covering(self, extent: Extent) -> range:
        width = self.span // PANES
        return range(extent.first // width, extent.last // width + 1)

    def period(self, now: Now) -> tuple[int, int]:
        shown, width = self.shown(now), self.span // PANES
        return shown.start * width, min(shown.stop * width, now.time)


@dataclass(frozen=True)
class CountAxis(Axis):
    last: int

    @property
    def key(self) -> str:
        return f"last {self.last}"

    @property
    def width(self) -> int:
        return max(self.last // PANES, 1)

    def panes(self, changes: Changes) -> Ints:
        counted = (changes.ranks != UNRANKED) & (changes.labels != UNLABELLED)
        return np.where(counted, changes.ranks // self.width, FIRST - 1)

    def arrivals(self, changes: Changes) -> tuple[Mask, Ints]:
        return (changes.previous == NEW) | (changes.previous == UNLABELLED), changes.ranks

    def shown(self, now: Now) -> range:
        return range((now.ranked - self.last) // self.width, LAST)

    def covering(self, extent: Extent) -> range:
        return range(-(-extent.ranked // self.width))


@dataclass(frozen=True)
class DayAxis(Axis):
    retention: int
    zone: ZoneInfo

    @property
    def key(self) -> str:
        return DAYS

    def panes(self, changes: Changes) -> Ints:
        return changes.days

    def shown(self, now: Now) -> range:
        return range(day_of(now.time - now.grace - self.retention, self.zone), LAST)

    def covering(self, extent: Extent) -> range:
        return range(day_of(extent.first, self.zone), day_of(extent.last, self.zone) + 1)


LABELLED = CountAxis(LAST)  # one pane for all that any count window would take


def overlap(one: range, other: range) -> bool:
    return max(one.start, other.start) < min(one.stop, other.stop)


def window_axis(window: Window) -> Axis:
    if window.span:
        return TimeAxis(microseconds(window.span), microseconds(window.delay))
    return CountAxis(window.last) if window.last else Axis()

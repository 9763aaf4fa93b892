"""Panes, and the folding of changes into them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streameval.config import ModelConfig
from streameval.panes.axes import FIRST, LAST, Axis, CountAxis, Now
from streameval.panes.changes import NEW, UNCOUNTED, Changes, by_segment
from streameval.results import Segment
from streameval.sketch.arrays import Floats, Ints
from streameval.sketch.class_summary import AnyTable, new_table, with_spec
from streameval.sketch.groups import groups
from streameval.sketch.spec import SketchSpec
from streameval.sketch.summary import WHOLE, Postings
from streameval.stats.features import counted

Rows = Ints | slice
ALL = slice(None)


@dataclass(slots=True)
class Pane:
    """A summary for each segment, and the times of the first and last prediction.

    An event that came before `first_taken` is not in here (the window is newer than the event,
    or the pane had expired), so its late label must not be moved in here either.
    """

    summaries: AnyTable
    first_taken: int = 0
    first: int = LAST
    last: int = FIRST
    features: Mapping[str, Floats] = field(default_factory=dict)  # counts, by the key of the bins

    @classmethod
    def merged(cls, spec: SketchSpec, panes: Iterable["Pane"] = ()) -> "Pane":
        total = cls(new_table(spec))
        for pane in panes:
            total.add(pane)
        return total

    @property
    def times(self) -> tuple[int, int] | None:
        return (self.first, self.last) if self.first <= self.last else None

    def add(self, other: "Pane") -> None:
        if other.features:
            sums = {key: self.features.get(key, 0) + more for key, more in other.features.items()}
            self.features = {**self.features, **sums}
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.summaries.add(other.summaries)


class _Total(NamedTuple):
    """Where a window has just one pane, that is its total, and is no copy."""

    shown: range
    pane: Pane
    is_copy: bool


@dataclass(slots=True)
class Series:
    """The panes of one axis. Those that are `stored` are `read` when they are needed, with all
    their segments or only one."""

    axis: Axis
    read: Callable[[int, int | None], Pane | None] = lambda *_: None
    stored: set[int] = field(default_factory=set)
    panes: dict[int, Pane] = field(default_factory=dict)  # those in memory
    unsaved: dict[int, set[int]] = field(default_factory=dict)  # each changed pane's segments
    lacking: range = range(0)  # the panes that have been dropped, or have missed events
    _total: _Total | None = None

    def lack(self, first: int, stop: int) -> None:
        known = self.lacking or range(first, stop)
        self.lacking = range(min(first, known.start), max(stop, known.stop))

    def get(self, index: int, only: int | None = None) -> Pane | None:
        if index in self.panes or index not in self.stored:
            return self.panes.get(index)
        return self.read(index, only)

    def load(self, index: int) -> Pane | None:
        """The pane, which then stays in memory so that it can be added to."""
        if pane := self.get(index):
            self.panes[index] = pane
        return pane

    def add(self, index: int, part: Pane, first_taken: int) -> None:
        """The part's spec is the one in force, to which the pane is brought first."""
        spec = part.summaries.spec
        self.panes[index] = pane = self.load(index) or Pane(new_table(spec), first_taken)
        pane.summaries = with_spec(spec, pane.summaries)
        pane.add(part)
        self.unsaved.setdefault(index, set()).update(part.summaries)
        if (total := self._total) and index in total.shown:
            if total.is_copy and total.pane.summaries.spec == spec:
                total.pane.add(part)
            else:
                self._total = None

    def shown(self, now: Now, only: int | None = None) -> Iterator[Pane]:
        """The panes of the window, newest first."""
        indices = sorted(self._indices(self.axis.shown(now)), reverse=True)
        return filter(None, (self.get(index, only) for index in indices))

    def total(self, now: Now, spec: SketchSpec) -> Pane:
        """The window as one pane. It follows the changes, until other panes are shown."""
        shown = self.axis.shown(now)
        total = self._total
        if not (total and total.shown == shown and total.pane.summaries.spec == spec):
            indices = self._indices(shown)
            lone = self.load(*indices) if len(indices) == 1 else None
            if lone and lone.summaries.spec == spec:
                total = _Total(shown, lone, is_copy=False)
            else:
                total = _Total(shown, Pane.merged(spec, self.shown(now)), is_copy=True)
            self._total = total
        return total.pane

    def expire(self, now: Now) -> None:
        for index in self._indices(range(FIRST, self.axis.shown(now).start)):
            self.forget(index)
            self.lack(index, index + 1)

    def forget(self, index: int) -> None:
        self.stored.discard(index)
        self.panes.pop(index, None)
        self.unsaved.pop(index, None)
        self._total = None

    def mark_saved(self) -> None:
        """Only the newest pane is likely to change again, so the others leave memory. But a count
        window moves on so often that it would keep reading them."""
        self.stored |= self.unsaved.keys()
        if not isinstance(self.axis, CountAxis):
            self.panes = {index: self.panes[index] for index in sorted(self.unsaved)[-1:]}
        self.unsaved.clear()

    def _indices(self, among: range) -> list[int]:
        return [index for index in self.stored.union(self.panes) if index in among]


Panes = dict[tuple[str, int], Pane]  # by the key of an axis, and the index on it


@dataclass(slots=True)
class PartialPanes:
    """Predictions of one model that were folded elsewhere, and what its counters need of them."""

    segments: list[Segment]  # what the panes' numbers stand for, from 1
    panes: Panes
    events: int
    ranked: int
    spellings: int
    has_labels: bool
    passes: Counter[str]

    def add(self, other: "PartialPanes") -> None:
        """Both must number their segments alike."""
        self.events += other.events
        self.ranked += other.ranked
        self.spellings |= other.spellings
        self.has_labels |= other.has_labels
        self.passes += other.passes
        for place, pane in other.panes.items():
            self.panes.setdefault(place, Pane.merged(pane.summaries.spec)).add(pane)


def fold(changes: Changes, into: Iterable[Series], settings: ModelConfig, now: Now) -> None:
    """Nothing is added until every pane has been found, so a failing disk can be retried."""
    if not len(changes.scores):
        return
    signs = None
    if len(moved := (changes.previous != NEW).nonzero()[0]):
        # In double entry: a moved label is added under one class and taken from the other.
        signs = np.repeat([1.0, -1.0], [len(changes.scores), len(moved)])
        changes = Changes.joined([changes, changes.take(moved).undone()])
    additions = [
        (series, index, rows, first_taken)
        for series in into
        for index, rows, first_taken in _by_pane(changes, series, now)
    ]
    of_all = None
    for series, index, rows, first_taken in additions:
        if rows is ALL:  # as usual, all lie in the current pane of this axis, and of the others too
            part = of_all = of_all or pane_of(changes, rows, settings, signs)
        else:
            part = pane_of(changes, rows, settings, signs)
        series.add(index, part, first_taken)


def _by_pane(changes: Changes, series: Series, now: Now) -> Iterator[tuple[int, Rows, int]]:
    """The rows that each pane takes, and the first event that it took."""
    panes, oldest = series.axis.panes(changes), series.axis.shown(now).start
    arrives, order = series.axis.arrivals(changes)
    by_pane: list[tuple[int, Rows]]
    if oldest <= (index := int(panes.min())) == panes.max():
        by_pane = [(index, ALL)]
    else:
        if len(missed := panes[arrives & (panes >= FIRST) & (panes < oldest)]):
            series.lack(int(missed.min()), int(missed.max()) + 1)
        shown = (panes >= oldest).nonzero()[0]
        by_pane = [(index, shown[places]) for index, places in groups(panes[shown])]
    for index, rows in by_pane:
        pane, came = series.load(index), order[rows]
        first_taken = pane.first_taken if pane else int(came[arrives[rows]].min(initial=LAST))
        if came.min() >= first_taken:
            yield index, rows, first_taken
        elif len(taken := np.arange(len(panes))[rows][came >= first_taken]):
            yield index, taken, first_taken


def pane_of(
    changes: Changes, rows: Rows, settings: ModelConfig, signs: Floats | None = None
) -> Pane:
    """These rows of the changes, which ascend, summed up."""
    pane = Pane(new_table(settings.sketch_spec), features=_feature_counts(changes, rows, settings))
    if not len(times := changes.times[rows]):
        return pane
    weights = None if (changes.weights[rows] == 1).all() else changes.weights
    events = Postings(
        changes.scores,
        changes.labels,
        weights,
        signs,
        changes.amounts,
        changes.treatments,
        changes.classes,
    )
    if len(times) < len(changes.scores):
        events = events.take(rows)
    sizes = {WHOLE: len(times)}
    if members := by_segment(changes.segments[rows]):
        events = events.take(np.concatenate([np.arange(len(times)), *members.values()]))
        sizes |= {segment: len(places) for segment, places in members.items()}
    pane.summaries.fold(events, sizes)
    pane.first, pane.last = int(times.min()), int(times.max())
    return pane


def _feature_counts(changes: Changes, rows: Rows, settings: ModelConfig) -> dict[str, Floats]:
    """Of the new predictions among these rows."""
    if not changes.features:
        return {}
    tallies, is_new, weights = {}, changes.previous[rows] == NEW, changes.weights[rows]
    is_weighted = bool((weights != 1).any())
    for name, bins in settings.feature_bins.items():
        if (codes := changes.features.get(key := bins.key(name))) is not None:
            is_counted = is_new & (codes[rows] != UNCOUNTED)
            if is_counted.any():
                tallies[key] = counted(
                    codes[rows][is_counted], weights[is_counted] if is_weighted else None, bins
                )
    return tallies

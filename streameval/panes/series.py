"""Panes, and the folding of changes into them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from streameval.config import ModelConfig
from streameval.panes.axes import FIRST, LAST, Axis, Now
from streameval.panes.changes import NEW, UNCOUNTED, Changes
from streameval.panes.summaries import WHOLE, Summaries, spec
from streameval.results import Segment
from streameval.sketch.arrays import Floats, Ints
from streameval.sketch.class_rows import ClassRows
from streameval.sketch.class_summary import ClassSummary
from streameval.sketch.groups import groups
from streameval.sketch.spec import SketchSpec
from streameval.sketch.summary import Summary
from streameval.stats.either import AnySummary
from streameval.stats.features import counted


@dataclass(slots=True)
class Pane:
    """A summary for each segment, and the times of the first and last prediction.

    An event that came before `born` is not in here (the window is newer than the event, or the
    pane had expired), so its late label must not be moved in here either.
    """

    born: int
    first: int = LAST
    last: int = FIRST
    summaries: Summaries = field(default_factory=Summaries)
    features: Mapping[str, Floats] = field(default_factory=dict)  # counts, by the key of the bins

    def add(self, other: "Pane", settings: ModelConfig) -> None:
        self.features = feature_counts([self, other])
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.summaries.add([other.summaries], settings)


def feature_counts(panes: Iterable[Pane]) -> dict[str, Floats]:
    total: dict[str, Floats] = {}
    for pane in panes:
        for key, counts in pane.features.items():
            total[key] = total[key] + counts if key in total else counts
    return total


@dataclass(slots=True)
class Series:
    """The panes of one axis. `fetch` finds a pane that is kept on disk alone."""

    axis: Axis
    panes: dict[int, Pane] = field(default_factory=dict)
    fetch: Callable[[int], Pane | None] = lambda _: None
    unsaved: dict[int, set[int]] = field(default_factory=dict)  # each changed pane's segments
    lacking: range = range(0)  # the panes that have been dropped, or have missed events
    _total: "_Total | None" = None

    def lack(self, first: int, stop: int) -> None:
        known = self.lacking or range(first, stop)
        self.lacking = range(min(first, known.start), max(stop, known.stop))

    def copy(self) -> "Series":
        panes = {
            index: replace(pane, summaries=pane.summaries.copy())
            for index, pane in self.panes.items()
        }
        unsaved = {index: set(segments) for index, segments in self.unsaved.items()}
        return replace(self, panes=panes, unsaved=unsaved, _total=None)

    def find(self, index: int) -> Pane | None:
        if index not in self.panes and (pane := self.fetch(index)):
            self.panes[index] = pane
        return self.panes.get(index)

    def add(self, index: int, part: Pane, settings: ModelConfig) -> None:
        self.panes[index] = pane = self.find(index) or Pane(part.born)
        pane.add(part, settings)
        self.unsaved.setdefault(index, set()).update(part.summaries)
        if self._total and index in self._total.shown:
            self._total.summaries.add([part.summaries], settings)

    def compact(self) -> None:
        """Most of the panes that are about to be saved will not change again."""
        for index, segments in self.unsaved.items():
            summaries = self.panes[index].summaries
            for segment in segments:
                summaries[segment] = summaries[segment].compact()

    def expire(self, now: Now) -> None:
        oldest = self.axis.shown(now).start
        for index in [index for index in self.panes if index < oldest]:
            del self.panes[index]
            self.lack(index, index + 1)
            self.unsaved.pop(index, None)

    def shown(self, now: Now) -> list[Pane]:
        shown = self.axis.shown(now)
        return [self.panes[index] for index in sorted(self.panes) if index in shown]

    def total(self, now: Now, settings: ModelConfig) -> Summaries:
        """Of the panes that are shown. It follows them, until others are shown."""
        shown, panes = self.axis.shown(now), self.shown(now)
        if len(panes) == 1:
            self._total = None
            return panes[0].summaries
        if not (self._total and self._total.shown == shown and self._total.settings is settings):
            self._total = _Total(shown, settings, Summaries())
            self._total.summaries.add([pane.summaries for pane in panes], settings)
        return self._total.summaries


class _Total(NamedTuple):
    shown: range
    settings: ModelConfig
    summaries: Summaries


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

    def add(self, other: "PartialPanes", settings: ModelConfig) -> None:
        """Both must number their segments alike."""
        self.events += other.events
        self.ranked += other.ranked
        self.spellings |= other.spellings
        self.has_labels |= other.has_labels
        for place, pane in other.panes.items():
            self.panes.setdefault(place, Pane(0)).add(pane, settings)


def fold(changes: Changes, into: Iterable[Series], settings: ModelConfig, now: Now) -> None:
    """Nothing is added until every pane has been found, so a failing disk can be retried."""
    postings = _Postings(changes, settings)
    additions = []
    for series in into:
        indices = series.axis.panes(postings.changes)
        kept = (indices >= series.axis.shown(now).start).nonzero()[0]
        arrives, order = series.axis.arrivals(postings.changes)
        if len(kept) < len(indices):
            late = indices[arrives & (indices >= FIRST) & (indices < series.axis.shown(now).start)]
            if len(late):
                series.lack(int(late.min()), int(late.max()) + 1)
        for index, chosen in groups(indices[kept]):
            rows = kept[chosen]
            if pane := series.find(index):
                born = pane.born
            else:
                born = int(order[rows][arrives[rows]].min(initial=LAST))
            if len(rows := rows[order[rows] >= born]):
                additions.append((series, index, postings.pane(rows, born)))
    for series, index, part in additions:
        series.add(index, part, settings)


def feature_tallies(
    changes: Changes, rows: Ints | slice, settings: ModelConfig
) -> dict[str, Floats]:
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


class _Postings:
    """Changes in double entry: a moved label is added under one class and taken from the other."""

    def __init__(self, changes: Changes, settings: ModelConfig) -> None:
        self._settings = settings
        self._signs = None
        self._all: Pane | None = None
        if len(moved := (changes.previous != NEW).nonzero()[0]):
            self._signs = np.repeat([1.0, -1.0], [len(changes.scores), len(moved)])
            changes = Changes.joined([changes, changes.take(moved).undone()])
        self._weights = None if (changes.weights == 1).all() else changes.weights
        self.changes = changes

    def pane(self, rows: Ints, born: int) -> Pane:
        if len(rows) < len(self.changes.scores):
            return self._pane(rows, born)
        # Usually every row falls in the current pane of each axis; summarise them once.
        self._all = every = self._all or self._pane(rows, born)
        return replace(every, born=born)

    def _pane(self, rows: Ints, born: int) -> Pane:
        whole = rows if len(rows) < len(self.changes.scores) else slice(None)
        times = self.changes.times[whole]
        summaries = {WHOLE: self._summary(whole, WHOLE)}
        for segment, segment_rows in self.changes.by_segment(rows).items():
            summaries[segment] = self._summary(segment_rows, segment)
        features = feature_tallies(self.changes, whole, self._settings)
        return Pane(born, int(times.min()), int(times.max()), Summaries(summaries), features)

    def _summary(self, rows: Ints | slice, segment: int) -> AnySummary:
        weights, signs = (
            None if column is None else column[rows] for column in (self._weights, self._signs)
        )
        return summary_of(self.changes, rows, spec(self._settings, segment), weights, signs)


def summary_of(
    changes: Changes,
    rows: Ints | slice,
    sketch_spec: SketchSpec,
    weights: Floats | None,
    signs: Floats | None = None,
) -> AnySummary:
    """The weights and signs are those of these rows."""
    labels = changes.labels[rows]
    if sketch_spec.classes:
        classes = (
            changes.classes.take(rows) if changes.classes else ClassRows.none(sketch_spec.classes)
        )
        return ClassSummary.of(sketch_spec, classes, labels, weights, signs)
    amounts = None if changes.amounts is None else changes.amounts[rows]
    return Summary.of(sketch_spec, changes.scores[rows], labels, weights, signs, amounts=amounts)

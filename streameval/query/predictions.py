"""A model's predictions with their final labels, from the rows of files or from its kept events."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from streameval.config import Config, ModelConfig
from streameval.errors import NotKept, shown, suggestion
from streameval.events.batch import Batch
from streameval.events.days import day_number, midnight
from streameval.ingest.model_writer import Entered
from streameval.ingest.replay import ReaderReplay
from streameval.panes.axes import FIRST, LAST
from streameval.panes.changes import NEW, NO_CHANGES, UNRANKED, Changes
from streameval.sketch.arrays import UNLABELLED, Ints, Mask
from streameval.sketch.class_rows import as_truth, as_words
from streameval.stats.population import SAME_POPULATION, Decided, comparable
from streameval.storage.counters import Gap
from streameval.storage.events import Events
from streameval.storage.id_entries import IdExpiry

if TYPE_CHECKING:  # the commands on files do not load the engine
    from streameval.monitor.engine import Kept

Span = tuple[int, int]  # the times from the first up to, but not including, the second
ALL_TIME = FIRST, LAST


class Predictions:
    """A table with a row for each prediction, in the order of arrival, with its latest label.

    It holds `serials` and `labels`, and those other columns of Changes that are named. `segments`
    is the number of segment fields to hold. Its `weights` are those for metrics that use labels,
    in which each prediction `stands_for` some number of them.
    Predictions made outside the `spans` are left out.
    """

    def __init__(self, *names: str, segments: int = 0, spans: Sequence[Span] = (ALL_TIME,)) -> None:
        self._names, self._segments, self._spans = ("serials", "labels", *names), segments, spans
        # Each column has room to grow beyond `_size`.
        self._columns: dict[str, NDArray[Any]] = {}
        self._size = 0
        self._add(NO_CHANGES)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._columns[name][: self._size]

    def enter(self, entered: Entered, **of_labels: NDArray[Any]) -> tuple[Changes, Ints]:
        """Take in a joined batch. Returns the predictions that it adds, and their rows in it.

        `of_labels` are further columns of the batch. A prediction takes their values from the row
        that last changed its label.
        """
        changes, sources = entered.changes, entered.rows
        is_new = changes.previous == NEW
        added = np.flatnonzero(is_new & within(changes.times, *self._spans))
        new = changes.take(added)
        self._add(new)
        by_change = self._label_columns(changes)
        by_change |= {name: column[sources] for name, column in of_labels.items()}
        for name, column in by_change.items():
            self.extend(name, column[added])
        moved = np.flatnonzero(~is_new)
        # In order of serial, the search stays in the processor's cache.
        moved = moved[changes.serials[moved].argsort(kind="stable")]
        rows, is_held = self.find(changes.serials[moved])
        for name, column in by_change.items():  # of several changes to a row, the last stands
            self[name][rows] = column[moved[is_held]]
        return new, sources[added]

    def extend(self, name: str, values: NDArray[Any]) -> None:
        """Give a column its values for the predictions that the last batch added."""
        start = self._size - len(values)
        column = self._columns[name] if start else values[:0].copy()
        if self._size > len(column):
            grown = np.empty((2 * self._size, *values.shape[1:]), values.dtype)
            grown[:start] = column[:start]
            column = grown
        column[start : self._size] = values
        self._columns[name] = column

    def drop_oldest(self, count: int) -> None:
        for name in self._columns:
            self[name][:-count] = self[name][count:]
        self._size -= count

    def truth(self, rows: Ints | slice, classes: int) -> Mask:
        """The classes that these predictions truly have, if the model has classes."""
        if not self._size:
            return np.zeros((0, classes), np.bool_)
        return as_truth(self["truth"][rows], classes)

    def decided(self, rows: Ints, higher_is_positive: bool) -> Decided:
        risks = self["scores"][rows] if higher_is_positive else -self["scores"][rows]
        return Decided(risks, self["labels"][rows], self["stands_for"][rows])

    def comparable(
        self, periods: Sequence[Ints], higher_is_positive: bool
    ) -> tuple[list[Ints], list[str]]:
        """Those rows of each period that can be set against the others, and any note on that."""
        sides = [self.decided(rows, higher_is_positive) for rows in periods]
        notes = [] if all(side.covers_blocked for side in sides) else [SAME_POPULATION]
        return [
            rows[chosen] for rows, chosen in zip(periods, comparable(sides), strict=True)
        ], notes

    def as_changes(self, others: Changes | None = None) -> Changes:
        """The table in the form that is folded. `others` has any columns that are not held here."""
        columns: dict[str, Any] = {name: self[name] for name in self._names}
        others = others or NO_CHANGES._replace(segments=self["segments"])
        if classes := others.classes:
            truth = self.truth(slice(None), classes.scores.shape[1])
            columns["classes"] = classes._replace(truth=truth)
        return others._replace(**columns)

    def _add(self, new: Changes) -> None:
        self._size += len(new.serials)
        for name in self._names:
            self.extend(name, new.outcome_weights if name == "weights" else getattr(new, name))
        self.extend("stands_for", new.stands_for)
        segments = np.zeros((len(new.serials), self._segments), np.int32)
        segments[:, : new.segments.shape[1]] = new.segments[:, : self._segments]
        self.extend("segments", segments)

    def find(self, serials: Ints) -> tuple[Ints, Mask]:
        """The rows of those serials that are held, and which those are."""
        rows = self["serials"].searchsorted(serials)
        is_held = rows < self._size
        is_held[is_held] = self["serials"][rows[is_held]] == serials[is_held]
        return rows[is_held], is_held

    def _label_columns(self, changes: Changes) -> dict[str, NDArray[Any]]:
        """Those that a later label can change."""
        columns: dict[str, NDArray[Any]] = {"labels": changes.labels}
        if "ranks" in self._names:
            columns["ranks"] = np.where(changes.labels == UNLABELLED, UNRANKED, changes.ranks)
        if changes.classes:
            columns["truth"] = as_words(changes.classes.truth)
        return columns


class KeptEvents:
    """A model's event log, put through the join again.

    With `as_of`, it is the log as it stood at that time. `trimmed` says which older predictions
    are no longer kept, if there are any.
    """

    def __init__(
        self, kept: "Kept", config: Config, settings: ModelConfig, as_of: int | None = None
    ) -> None:
        if not (event_log := kept.model.event_log):
            raise NotKept(
                f"the events of {shown(kept.model.name)} are not kept, and this needs them: "
                "see the setting keep_events"
            )
        if as_of is not None:
            event_log = event_log.as_of(as_of)
        self._event_log, self._config, self.settings = event_log.verified(), config, settings
        self._start = event_log.stored.start
        self._restored = kept.model.record.gap
        self.writer, self.trimmed = kept.base.copy(), kept.base.counters.extent
        # The serial that begins each chunk of events, and its position in the event log.
        self._positions = {kept.base.counters.rows: event_log.stored.start}

    @property
    def fields(self) -> list[str]:
        """Those that are kept of any of the events."""
        return [*{name: None for piece in self._event_log.pieces for name in piece.meta.fields}]

    @property
    def gaps(self) -> list[Gap]:
        """After `replay`, the times of arrival from which events may be missing."""
        return [*filter(None, (self._restored, self.writer.counters.gap))]

    def require(self, fields: Iterable[str]) -> None:
        for field in (name for name in fields if name not in self.fields):
            raise NotKept(
                f"the field {shown(field)} is not kept for the model {shown(self.writer.name)}: "
                f"name it in the setting features; {suggestion(field, self.fields)}"
            )

    def skip(self, before: int, most: int) -> int:
        """Leave out the events that arrived `before` a time, and all but about the `most` recent.
        Gives the time from which no prediction is missing for that."""
        for meta in (piece.meta for piece in self._event_log.pieces):
            if meta.last >= before and self._event_log.stop - meta.stop < most:
                break
            self._start, before = meta.stop, max(before, meta.last + 1)
        self._positions = {self.writer.counters.rows: self._start}
        return before

    def is_trimmed(self, *spans: Span) -> bool:
        """Whether predictions of any of these spans are no longer kept."""
        return bool(self.trimmed and any(self.trimmed.overlaps(*span) for span in spans))

    def replay(self, fields: Collection[str] | None = ()) -> Iterator[tuple[Events, Entered]]:
        """Each chunk of events, with these `fields` or else with all, and what it changes."""
        start, horizon = self._start, IdExpiry(LAST, LAST)
        replay = ReaderReplay(self.writer, start, self._config, self.settings, horizon)
        with closing(replay):
            for events, entered in replay.advance(self._event_log, fields=fields):
                self._positions[self.writer.counters.rows] = replay.position
                self._note_late_labels(entered.changes)
                yield events, entered

    def _note_late_labels(self, changes: Changes) -> None:
        """A kept label can bring a prediction that is not kept into a window of the latest."""
        ranks = changes.ranks[changes.serials < min(self._positions)]
        if self.trimmed and ranks.max(initial=UNRANKED) >= self.trimmed.ranked:
            self.trimmed = self.trimmed._replace(ranked=int(ranks.max()) + 1)

    def read(self, serials: Ints, *, with_ids: bool) -> Iterator[tuple[slice, Batch]]:
        """After `replay`, the events with these ascending serials, with all their fields.

        Each batch comes with the stretch of the serials that it holds.
        """
        if not len(serials):
            return
        serial = max(start for start in self._positions if start <= serials[0])
        for _, events in self._event_log.read(None, self._positions[serial]):
            batch = events.batch if with_ids else replace(events.batch, ids=None)
            first, stop = serials.searchsorted([serial, serial + len(batch)])
            if first < stop:
                yield slice(first, stop), batch.take(serials[first:stop] - serial)
            if stop == len(serials):
                return
            serial += len(batch)


def ranked(entered: Entered, settings: ModelConfig) -> Entered:
    """Without the predictions whose score is only a code."""
    if not settings.special_scores:
        return entered
    rows = np.flatnonzero(~np.isin(entered.changes.scores, settings.special_scores))
    return entered._replace(changes=entered.changes.take(rows), rows=entered.rows[rows])


def span_of_days(days: tuple[date, date] | None, zone: ZoneInfo) -> Span:
    """The times from the first day up to the second. With no days, all time."""
    if not days:
        return ALL_TIME
    return midnight(day_number(days[0]), zone), midnight(day_number(days[1]), zone)


def within(times: Ints, *spans: Span) -> Mask:
    """Whether each time lies in any of the spans."""
    inside = np.zeros(len(times), np.bool_)
    for first, stop in spans:
        inside |= (times >= first) & (times < stop)
    return inside

"""The join of predictions and labels by id: the first score wins, and the latest label.

`join_loop.py` has the rules. This looks up what they need, and stores what they give.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.config import ModelConfig
from streameval.events.batch import NO_TIME, Batch, bounds_of, order_of
from streameval.events.features import as_numbers
from streameval.ingest.join_loop import DUPLICATE, ENTRY, NONE, ROW, follow_rows, give_ranks
from streameval.ingest.treatments import decisions_of
from streameval.panes.axes import FIRST, LAST
from streameval.panes.changes import NEW, UNRANKED, Changes
from streameval.sketch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Ints, Labels, Mask
from streameval.sketch.class_rows import ClassRows, as_truth, as_words
from streameval.sketch.treatments import BLOCKED, DECISION
from streameval.stats import whole_numbers
from streameval.storage import id_entries as lines
from streameval.storage.id_entries import ClassLines, Entries, IdExpiry
from streameval.storage.id_index import IdIndex, Update, Updates

JoinOutcomes = NDArray[np.int8]

_LINES = {  # the line that stores each field of an ENTRY
    "high": lines.HIGH,
    "low": lines.LOW,
    "arrived": lines.ARRIVED,
    "label": lines.LABEL,
    "label_time": lines.LABEL_TIME,
    "kind": lines.KIND,
    "score": lines.SCORE,
    "timestamp": lines.TIME,
}


class Arrival(NamedTuple):
    """When some rows came and under which `IdExpiry`: each is one value, or one for each row.

    A label does not join a prediction that was made over `join_timeout` after the label came.
    """

    time: Any
    timed_out: Any = FIRST
    trimmed: Any = LAST
    backfill: Any = False
    shared: Any = False
    join_timeout: int = LAST

    def of(self, rows: Ints) -> "Arrival":
        columns: Sequence[Any] = self
        return Arrival._make(column[rows] if np.ndim(column) else column for column in columns)


def effective_labels(labels: Labels, implied: int) -> Labels:
    """The class that each label puts its prediction in. `implied` is that of one with none yet."""
    if implied == UNLABELLED:
        return np.minimum(labels, np.int8(UNLABELLED))
    return np.array([NEGATIVE, POSITIVE, implied, UNLABELLED], np.int8)[labels]


def without_ids(
    events: Changes, models: Ints, implied: int, backfill: Any, ranked: Ints
) -> Changes:
    """The join of rows that have no ids. `ranked` counts the ranks that each model has given."""
    size = len(models)
    labels, ranks = effective_labels(events.labels, implied), np.full(size, UNRANKED)
    if events.treatments is not None:
        labels[events.treatments[:, DECISION] == BLOCKED] = UNLABELLED
    backfills = np.full(size, backfill)
    give_ranks(labels, events.previous, backfills, models, np.arange(size), ranks, ranked, ranks)
    return events._replace(labels=labels, ranks=ranks)


class Join:
    """Of a batch that is sorted by model, with the index of each of its models."""

    def __init__(
        self, batch: Batch, indexes: Sequence[IdIndex], arrival: Arrival, settings: ModelConfig
    ) -> None:
        self._batch, self._arrival = batch, arrival
        self._rows = rows = _rows(batch, arrival, settings)
        found = _look_up(rows, batch.bounds, indexes)
        self._class_lines = ClassLines.of(batch.classes.truth.shape[1] if batch.classes else 0)
        self._known = known = lines.joined(found, self._class_lines.scores.stop)
        count = known.shape[1]

        entries = np.empty(count + len(rows), ENTRY)
        entries["model"][:count] = np.arange(len(found)).repeat([part.shape[1] for part in found])
        for field, line in _LINES.items():
            entries[field][:count] = known[line].view(ENTRY[field])
        # The true classes, as words: of each entry, and of each row's entry before and after it.
        given = as_words(batch.classes.truth) if batch.classes else np.zeros((len(rows), 0), int)
        truth = np.zeros((len(entries), given.shape[1]), np.int64)
        truth[:count] = known[self._class_lines.truth].T
        self._had_truth, self._has_truth = np.empty_like(given), given
        slots = np.full(2 << len(entries).bit_length(), NONE, np.int32)
        count = follow_rows(
            rows,
            entries,
            count,
            slots,
            truth,
            self._had_truth,
            self._has_truth,
            arrival.join_timeout,
        )
        self._entries, self._truth = entries[:count], truth[:count]
        self._entry: Ints = rows["entry"].copy()
        self.outcomes: JoinOutcomes = rows["outcome"].copy()
        self.predicts: Mask = rows["predicts"].copy()  # the first score of each entry
        self.began: Ints = self._entries["arrived"][self._entry]  # when each row's entry began

    @property
    def was_known(self) -> Mask:
        """The rows whose entry comes from the index."""
        return self._entry < int(self._known.shape[1])

    @property
    def weights(self) -> Floats:
        """The heaviest that each row's entry has been given, by any of these rows or before."""
        heaviest = np.zeros(len(self._entries))
        heaviest[: self._known.shape[1]] = self._known[lines.WEIGHT].view(np.float64)
        if self._batch.weights is not None:
            np.maximum.at(heaviest, self._entry, self._batch.weights)
        return np.where(self._rows["is_named"], heaviest[self._entry], 0)

    @property
    def second_scores(self) -> Mask:
        second: Mask = ~np.isnan(self._batch.scores) & ~self.predicts
        return second

    @property
    def precedes_its_score(self) -> Mask:
        """The rows that give a label to an id that has no prediction yet."""
        precedes: Mask = ~self._rows["has_score"] & (self.outcomes < DUPLICATE)
        return precedes

    @property
    def follows_its_label(self) -> Mask:
        follows: Mask = self.predicts & (self._rows["had_label"] != UNLABELLED)
        return follows

    def earlier_labels(self, rows: Ints) -> tuple[Labels, Ints]:
        """Of rows that `was_known`: the label that each one's entry had, and its label_time."""
        known = self._known[:, self._entry[rows]]
        return known[lines.LABEL].astype(np.int8), known[lines.LABEL_TIME]

    @property
    def matched(self) -> Mask:
        """The rows that bring a label from the champion, or a score, and find the other there."""
        return self._rows["is_matched"]

    def oldest_met(self, timed_out: Ints) -> Ints:
        """For each model, the earliest arrival of an entry that took one of these rows, or that is
        of the same id and came after the model's `timed_out`."""
        arrived, models = self._entries["arrived"], self._entries["model"]
        is_met, oldest = arrived > timed_out[models], np.full(len(timed_out), LAST)
        is_met[self._entry] = True
        np.minimum.at(oldest, models[is_met], arrived[is_met])
        return oldest

    def finish(
        self, events: Changes, implied: int, ranked: Ints
    ) -> tuple[Changes, Ints, Ints, Updates]:
        """The changes to count, their rows, the serial of each row's prediction, and what to
        remember.

        `events` says where each row would be counted if it were a prediction, and `ranked` is as
        `without_ids` takes it.
        """
        rows, matrix = self._rows, self._with_predictions(events)
        labels, previous = (
            effective_labels(rows[field], implied) for field in ("has_label", "had_label")
        )
        is_blocked = matrix[lines.KIND][self._entry] & lines.BLOCKED != 0
        labels[is_blocked] = previous[is_blocked] = UNLABELLED
        previous[self.predicts] = NEW
        differs = labels != previous
        if events.classes:
            differs |= (self._had_truth != self._has_truth).any(axis=1) & (labels != UNLABELLED)
        moves = (rows["has_score"] & differs).nonzero()[0]
        labels, previous, entry = labels[moves], previous[moves], self._entry[moves]
        backfills = np.full(len(rows), self._arrival.backfill)[moves]
        models, ranks = self._batch.models.codes[moves], np.empty(len(moves), np.int64)
        give_ranks(labels, previous, backfills, models, entry, matrix[lines.RANK], ranked, ranks)
        changes = Changes(
            matrix[lines.SCORE][entry].view(np.float64),
            matrix[lines.WEIGHT][entry].view(np.float64),
            matrix[lines.TIME][entry],
            matrix[lines.DAY][entry],
            matrix[lines.SERIAL][entry],
            ranks,
            labels,
            previous,
            matrix[self._class_lines.scores.stop :].take(entry, axis=1).T,
            {key: codes[moves] for key, codes in events.features.items()},
            None if events.amounts is None else matrix[lines.AMOUNT][entry].view(np.float64),
        )
        if matrix[lines.TREATMENT.start].any():
            treatments = matrix[lines.TREATMENT].T[entry].view(np.float64)
            changes = changes._replace(treatments=treatments)
        if events.classes:
            scores = matrix[self._class_lines.scores].take(entry, axis=1).view(np.float64).T
            truth, former = (
                as_truth(words[moves], scores.shape[1])
                for words in (self._has_truth, self._had_truth)
            )
            changes = changes._replace(classes=ClassRows(scores, truth), former=former)
        kinds = lines.unmarked(matrix[lines.KIND])
        has_score = (kinds == lines.SCORED) | (kinds == lines.SCORED_WITH_TIME)
        serials = np.where(has_score, matrix[lines.SERIAL], NONE)[self._entry]
        return changes, moves, serials, self._updates(matrix)

    def _with_predictions(self, events: Changes) -> Entries:
        """The entries as they are stored, each with all that is known of its prediction."""
        scores, known = self._class_lines.scores, self._known
        height = max(len(known), scores.stop + events.segments.shape[1])
        matrix = lines.blank(len(self._entries), height)
        matrix[: len(known), : known.shape[1]] = known
        for field, line in _LINES.items():
            matrix[line] = self._entries[field].view(np.int64)
        matrix[self._class_lines.truth] = self._truth.T
        columns = {
            lines.WEIGHT: events.weights.view(np.int64),
            lines.TIME: events.times,
            lines.DAY: events.days,
            lines.SERIAL: events.serials,
            lines.AMOUNT: events.every_amount.view(np.int64),
            **dict(enumerate(events.segments.T, scores.stop)),
        }
        if events.treatments is not None:
            columns |= enumerate(events.treatments.view(np.int64).T, lines.TREATMENT.start)
        if events.classes:
            columns |= enumerate(events.classes.scores.view(np.int64).T, scores.start)
        rows = self.predicts.nonzero()[0]
        entry = self._entry[rows]
        for line, values in columns.items():
            matrix[line][entry] = values[rows]
        return matrix

    def _updates(self, matrix: Entries) -> Updates:
        rows, (names, models) = self._rows, self._batch.models
        has_changed = self._entries["has_changed"].copy()
        entries, owners = lines.only(matrix, has_changed), self._entries["model"][has_changed]
        if len(names) > 1:
            order = order_of(owners)
            entries, owners = entries.take(order, axis=1), owners[order]
        # Neighbours whose entries began together are counted together.
        is_first = np.append(
            True, (self.began[1:] != self.began[:-1]) | (models[1:] != models[:-1])
        )
        firsts = is_first.nonzero()[0]
        fields = ("waiting_predictions", "waiting_labels", "begins")
        sums = (np.add.reduceat(rows[field], firsts, dtype=np.int64) for field in fields)
        bounds = bounds_of(owners, len(names)), bounds_of(models[firsts], len(names))
        return Updates(Update(entries, np.array([self.began[firsts], *sums])), bounds)


def _rows(batch: Batch, arrival: Arrival, settings: ModelConfig) -> NDArray[Any]:
    """The batch as the loop takes it."""
    rows, keys = np.zeros(len(batch), ROW), whole_numbers.keys(batch.ids or [])
    named: Mask | slice = slice(None) if all(keys) else np.array([*map(bool, keys)])
    rows["is_named"][named] = True
    rows["high"][named], rows["low"][named] = lines.hashes([*filter(None, keys)])
    rows["model"], rows["score"], rows["label"] = batch.models.codes, batch.scores, batch.labels
    rows["timestamp"] = np.where(~np.isnan(batch.scores) | arrival.shared, batch.times, NO_TIME)
    rows["arrived"], rows["is_shared"] = arrival.time, arrival.shared
    rows["timed_out"], rows["trimmed"] = arrival.timed_out, arrival.trimmed
    if np.any(arrival.shared):  # the stored formats have this time in place of a timestamp, negated
        has_it = rows["is_shared"] & (batch.times < 0) & (batch.times != NO_TIME)
        rows["first_known"][has_it], rows["timestamp"][has_it] = -batch.times[has_it], NO_TIME
    if settings.blocks:
        rows["is_blocked"] = decisions_of(batch, settings) == BLOCKED
    if settings.label_time_field:
        given = label_times(batch, settings, NO_TIME)
        rows["is_undated"] = given == NO_TIME
        rows["label_time"] = np.where(rows["is_undated"], arrival.time, given)
    return rows


def label_times(batch: Batch, settings: ModelConfig, arrived: Any) -> Ints:
    """When each row's label became known: by its own field, or else by its arrival."""
    column = batch.field(settings.label_time_field or "")
    times = np.full(len(batch), np.nan) if column is None else as_numbers(column)
    return np.where(np.isnan(times), arrived, times).astype(np.int64)


def _look_up(rows: NDArray[Any], bounds: list[int], indexes: Sequence[IdIndex]) -> list[Entries]:
    """For each model, the entries that its rows may belong to."""
    expiry = IdExpiry(int(rows["timed_out"].min()), int(rows["trimmed"].min()))
    timestamps = rows["timestamp"][rows["timestamp"] != NO_TIME]
    span = int(timestamps.min(initial=LAST)), int(timestamps.max(initial=FIRST))
    highs = rows["high"].copy()
    found = []
    for index, (start, stop) in zip(indexes, pairwise(bounds), strict=True):
        (wanted := highs[start:stop]).sort()
        found.append(index.find(wanted, expiry, span))
    return found

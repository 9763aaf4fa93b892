"""The join of predictions and labels by id: the first score wins, and the last label."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.events.batch import NO_TIME, Batch
from streameval.ingest.id_generations import Arrival, IdGenerations, id_generations
from streameval.ingest.id_reuse import screen
from streameval.panes.axes import LAST
from streameval.panes.changes import NEW, UNRANKED, Changes
from streameval.sketch.arrays import (
    NEGATIVE,
    POSITIVE,
    UNLABELLED,
    WITHDRAWN,
    Floats,
    Ints,
    Labels,
    Mask,
)
from streameval.sketch.class_rows import ClassRows, as_truth, as_words
from streameval.stats import whole_numbers
from streameval.storage import id_entries as lines
from streameval.storage.id_entries import ARRIVED, KIND, LABEL, RANK, ClassLines
from streameval.storage.id_index import IdIndex, Update

JoinOutcomes = NDArray[np.int8]


class JoinOutcome(IntEnum):
    """What became of a row."""

    WHOLE = 0  # it needs no other
    WAITING = 1
    JOINED = 2
    CORRECTED = 3
    DUPLICATE = 4
    TOO_HEAVY = 5
    AMBIGUOUS = 6  # its id has come with two predictions


def counted(labels: Labels, implied: int) -> Labels:
    """The class that each label puts its prediction in. `implied` is that of one with none yet."""
    if implied == UNLABELLED:
        return np.minimum(labels, np.int8(UNLABELLED))
    return np.array([NEGATIVE, POSITIVE, implied, UNLABELLED], np.int8)[labels]


def alone(events: Changes, implied: int, backfill: Any, ranked: int) -> tuple[Changes, int]:
    """The join of rows that have no ids, and how many ranks they take."""
    labels = counted(events.labels, implied)
    gains = (labels != UNLABELLED) & np.logical_not(backfill)
    if (count := int(np.count_nonzero(gains))) == len(gains):
        return events._replace(labels=labels, ranks=np.arange(ranked, ranked + count)), count
    ranks = np.where(gains, gains.cumsum() + (ranked - 1), UNRANKED)
    return events._replace(labels=labels, ranks=ranks), count


class Join:
    """The rows of each entry are put side by side, so that all can be followed at once.

    Every array that is kept here is in the order of arrival.
    """

    def __init__(self, batch: Batch, index: IdIndex, arrival: Arrival) -> None:
        self._scored = scored = batch.scores == batch.scores
        shared = np.broadcast_to(arrival.shared, len(batch))
        self._stamps = np.where(scored | shared, batch.times, NO_TIME)
        self._arrival, self._batch = arrival, batch
        self._entries, known, self._entry = self._generations(index)
        self.oldest_known = int(self._entries[ARRIVED, :known].min(initial=LAST))
        self._marks = self._entries[KIND] - lines.unmarked(self._entries[KIND])
        self._entries[KIND] -= self._marks
        self._single = bool(np.bincount(self._entry).max() == 1)  # no entry has two of these rows
        self._order = np.arange(len(batch)) if self._single else self._entry.argsort(kind="stable")
        ranked = self._entry[self._order]
        self._starts = np.append(True, ranked[1:] != ranked[:-1])

        kinds = self._follow(scored, np.full(len(batch), lines.SCORED), KIND)
        self._has_score, self._had_score = map(lines.is_scored, kinds)
        self._class_lines = ClassLines.of(batch.classes.truth.shape[1] if batch.classes else 0)
        if batch.classes:
            self._entries = lines.joined([self._entries], self._class_lines.scores.stop)
        self._screened = screened = screen(
            batch, self._entries, self._marks, self._entry, self._had_score, arrival.time
        )
        self.ambiguous = screened.rejected
        self._brings_label: Mask = (batch.labels != UNLABELLED) & ~self.ambiguous
        self._brings_label |= screened.withdrawing
        labels = np.where(screened.withdrawing, np.int8(WITHDRAWN), batch.labels)
        self._label, self._had = self._follow(self._brings_label, labels, LABEL)
        self._relabels: Mask = self._label != self._had
        if batch.classes:
            self._truth, self._had_truth = self._follow_classes(batch.classes)
            self._relabels |= (self._truth != self._had_truth).any(axis=0)
        if shared.any():
            kinds = self._follow(shared, np.full(len(batch), lines.SHARED), KIND)
        self._is_shared, self._was_shared = (kind == lines.SHARED for kind in kinds)
        self.predicts: Mask = self._has_score & ~self._had_score  # the first score of each entry
        self._existed = ~self._in_order(self._starts) | (self._entry < known)

    @property
    def weights(self) -> Floats:
        """The heaviest that each row's entry has been given, by any of these rows or before."""
        heaviest = self._entries[lines.WEIGHT].view(np.float64).copy()
        if self._batch.weights is not None:
            np.maximum.at(heaviest, self._entry, self._batch.weights)
        return np.where(self._named, heaviest[self._entry], 0)

    @property
    def second_scores(self) -> Mask:
        second: Mask = self._scored & self._had_score
        return second

    @property
    def matched(self) -> Mask:
        """The rows that bring a label from the champion, or a score, and find the other there."""
        is_shared_label = self._arrival.shared & self._brings_label
        is_late_score = self.predicts & (self._had != UNLABELLED)
        matched: Mask = (is_shared_label & self._had_score) | is_late_score
        return matched

    def outcomes(self) -> JoinOutcomes:
        outcomes = np.where(
            self._named & self._waits().any(axis=0), JoinOutcome.WAITING, JoinOutcome.WHOLE
        )
        relabels = np.where(self._had == UNLABELLED, JoinOutcome.JOINED, JoinOutcome.CORRECTED)
        later = np.where(self._relabels, relabels, JoinOutcome.DUPLICATE)
        later[self.predicts] = JoinOutcome.JOINED
        later[self.ambiguous] = JoinOutcome.AMBIGUOUS
        is_known = self._had_score | (self._had != UNLABELLED)
        return np.where(is_known, later, outcomes).astype(np.int8)

    def finish(
        self, events: Changes, implied: int, ranked: int
    ) -> tuple[Changes, Ints, int, Update | None]:
        """The changes to count, their rows, how many ranks they take, and what to remember.

        `events` says where each row would be counted if it were a prediction.
        """
        labels = counted(self._label, implied)
        previous = np.where(self.predicts, np.int8(NEW), counted(self._had, implied))
        moves = self._has_score & (labels != previous)
        if events.classes:
            moves |= self._has_score & self._relabels & (labels != UNLABELLED)
        loses = moves & (labels == UNLABELLED)
        gains = moves & ~loses & ((previous == NEW) | (previous == UNLABELLED))
        gains &= np.logical_not(self._arrival.backfill)
        given = np.where(gains, gains.cumsum() + (ranked - 1), UNRANKED)
        rank, had_rank = self._follow(gains | loses, given, RANK)

        entries = self._with_predictions(events)
        last = self._order[np.append(self._starts[1:], True)]
        entries[LABEL, self._entry[last]] = self._label[last]
        entries[RANK, self._entry[last]] = rank[last]
        entries[KIND, self._entry[last[(self._is_shared & ~self._has_score)[last]]]] = lines.SHARED
        entries[KIND] += self._marks_afterwards()
        rows = moves.nonzero()[0]
        moved = entries.take(self._entry[rows], axis=1)
        changes = Changes(
            moved[lines.SCORE].view(np.float64),
            moved[lines.WEIGHT].view(np.float64),
            moved[lines.TIME],
            moved[lines.DAY],
            moved[lines.SERIAL],
            np.where(loses, had_rank, rank)[rows],  # a withdrawn label leaves the place that it had
            labels[rows],
            previous[rows],
            moved[self._class_lines.scores.stop :].T,
            {key: codes[rows] for key, codes in events.features.items()},
            None if events.amounts is None else moved[lines.AMOUNT].view(np.float64),
        )
        if events.classes:
            entries[self._class_lines.truth, self._entry[last]] = self._truth[:, last]
            scores = moved[self._class_lines.scores].view(np.float64).T
            truth, former = (
                as_truth(words[:, rows].T, scores.shape[1])
                for words in (self._truth, self._had_truth)
            )
            changes = changes._replace(classes=ClassRows(scores, truth), former=former)
        return changes, rows, int(np.count_nonzero(gains)), self._update(entries)

    def _generations(self, index: IdIndex) -> IdGenerations:
        """A row with no id has an entry of its own, which is not remembered."""
        ids = self._batch.ids or []
        keys = [*filter(None, whole_numbers.keys(ids))]
        self._named = (
            np.array([*map(bool, ids)]) if len(keys) < len(ids) else np.full(len(ids), True)
        )
        rows = self._named.nonzero()[0]
        stamps, arrival = self._stamps[rows], self._arrival.of(rows)
        # See sharing.py, for a label that says when its id's life began.
        if arrival.shared.any():
            begun = -np.maximum(stamps, -arrival.time)
            is_dated = (
                arrival.shared & (stamps != NO_TIME) & (begun > np.maximum(arrival.timed_out, 0))
            )
            arrival = arrival._replace(time=np.where(is_dated, begun, arrival.time))
        named = id_generations(index, lines.hashes(keys), self._scored[rows], stamps, arrival)
        if not (others := len(ids) - len(rows)):
            return named
        generation = np.empty(len(ids), np.int64)
        generation[rows] = named.of_row
        generation[~self._named] = named.entries.shape[1] + np.arange(others)
        return IdGenerations(
            lines.joined([named.entries, lines.blank(others)]), named.known, generation
        )

    def _follow(self, given: Mask, values: Any, line: int) -> tuple[Any, Any]:
        """A line of the entries after and before each row, where some rows give it a new value."""
        initial = self._entries[line][self._entry].astype(values.dtype)
        if self._single:
            return np.where(given, values, initial), initial
        given, values, initial = (column[self._order] for column in (given, values, initial))
        setters = np.where(given | self._starts, np.arange(len(given)), 0)
        after = np.where(given, values, initial)[np.maximum.accumulate(setters)]
        before = np.where(self._starts, initial, np.roll(after, 1))
        return self._in_order(after), self._in_order(before)

    def _follow_classes(self, classes: ClassRows) -> tuple[Ints, Ints]:
        """The words of the true classes, after and before each row."""
        given = self._brings_label
        words = as_words(classes.truth & ~self._screened.withdrawing[:, None]).T
        first = self._class_lines.truth.start
        followed = (self._follow(given, word, line) for line, word in enumerate(words, first))
        after, before = map(np.array, zip(*followed, strict=True))
        return after, before

    def _in_order(self, side_by_side: Any) -> Any:
        values = np.empty_like(side_by_side)
        values[self._order] = side_by_side
        return values

    def _waits(self, *, before: bool = False) -> Mask:
        """Whether each row's entry waits as a prediction, and as a label."""
        if before:
            had_score = self._had_score
            is_stray = ~had_score & self._existed & ~self._was_shared
            return np.array([had_score & (self._had == UNLABELLED), is_stray])
        is_stray = ~self._has_score & ~self._is_shared
        return np.array([self._has_score & (self._label == UNLABELLED), is_stray])

    def _marks_afterwards(self) -> Ints:
        marks: Ints = self._marks.copy()
        corrects = self._relabels & ~self._scored & (self._had != UNLABELLED)
        marks[self._entry[corrects]] |= lines.CORRECTED
        marks[self._screened.entries] = self._screened.marks
        return marks

    def _with_predictions(self, events: Changes) -> Ints:
        scores = self._class_lines.scores
        entries = lines.joined([self._entries], scores.stop + events.segments.shape[1])
        rows = self.predicts.nonzero()[0]
        generation = self._entry[rows]
        columns = {
            KIND: np.where(self._stamps == NO_TIME, lines.SCORED, lines.STAMPED),
            lines.SCORE: events.scores.view(np.int64),
            lines.WEIGHT: events.weights.view(np.int64),
            lines.TIME: events.times,
            lines.DAY: events.days,
            lines.SERIAL: events.serials,
            lines.AMOUNT: events.every_amount.view(np.int64),
            **dict(enumerate(events.segments.T, scores.stop)),
        }
        if events.classes:
            entries[scores, generation] = events.classes.scores[rows].view(np.int64).T
        for line, values in columns.items() if len(rows) else ():
            entries[line][generation] = values[rows]
        return entries

    def _update(self, entries: Ints) -> Update | None:
        changing = ~self._existed | self.predicts | self._relabels
        screened = self._screened
        if len(marked := screened.entries[screened.marks != self._marks[screened.entries]]):
            changing |= np.isin(self._entry, marked)
        changing |= self._is_shared & ~self._was_shared & ~self._has_score
        changing &= self._named
        if not changing.any():
            return None
        changed = np.zeros(entries.shape[1], np.bool_)
        changed[self._entry[changing]] = True
        born = entries[ARRIVED][self._entry]
        times, places = np.unique(born[changing], return_inverse=True)
        steps = self._waits().astype(np.int8) - self._waits(before=True)
        steps *= born > self._arrival.timed_out  # one that has timed out is counted as such
        waits = [np.bincount(places, side[changing], len(times)) for side in steps]
        new = times[np.bincount(places, ~self._existed[changing], len(times)) > 0]
        return Update(
            lines.only(entries, changed), np.vstack([times, np.array(waits, np.int64)]), new
        )

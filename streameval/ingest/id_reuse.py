"""Telling a retry from another prediction under the same id, such as an account's next score.

The other prediction is rejected whole. So is a later label that could be for either, and one that
has already replaced another is withdrawn. The table in docs/late-labels.md has the rules.
"""

from dataclasses import dataclass
from enum import IntEnum
from math import isclose, isnan
from typing import Any, NamedTuple

import numpy as np

from streameval.events.batch import NO_TIME, Batch
from streameval.sketch.arrays import UNLABELLED, WITHDRAWN, Ints, Mask
from streameval.sketch.class_rows import as_words
from streameval.storage import id_entries as lines
from streameval.storage.id_entries import (
    ARRIVED,
    CORRECTED,
    KIND,
    LABEL,
    OUTCOME_HAD_SCORE,
    RESCORED,
    REUSED,
    SCORE,
    TIME,
    Entries,
)

# How far apart a prediction and its retry may be: with the same score, and with another.
_RESENT_WITHIN, _RESCORED_WITHIN = 12 * 3600 * 10**6, 1800 * 10**6


class Screened(NamedTuple):
    """The rows that are rejected, those of them that withdraw their id's label, and the marks that
    some entries have afterwards."""

    rejected: Mask
    withdrawing: Mask
    entries: Ints
    marks: Ints


class _Ruling(IntEnum):
    TAKE = 0
    REJECT = 1
    REJECT_AND_WITHDRAW = 2


class _Row(NamedTuple):
    score: float  # NaN for a label on its own
    stamp: int  # its own time, or NO_TIME
    arrived: int
    label: list[int] | None  # its class, and then the words of the true classes, if there are any


@dataclass(slots=True)
class _Id:
    """The first score of an id, with its latest label."""

    score: float
    stamp: int
    arrived: int
    label: list[int] | None
    marks: int

    def take(self, row: _Row) -> _Ruling:
        """Enter the id's next row, unless it is ambiguous."""
        if isnan(row.score):
            ruling = self._on_label(row)
        elif isnan(self.score):
            self.score, self.stamp, ruling = row.score, row.stamp, _Ruling.TAKE
        else:
            ruling = self._on_second_score(row)
        if ruling == _Ruling.TAKE:
            self.label = row.label or self.label
        return ruling

    def _on_label(self, row: _Row) -> _Ruling:
        if row.label in (None, self.label):
            return _Ruling.TAKE
        if self.marks & REUSED or (self.label and self.marks & RESCORED):
            return _Ruling.REJECT
        if self.label:
            self.marks |= CORRECTED
        return _Ruling.TAKE

    def _on_second_score(self, row: _Row) -> _Ruling:
        are_stamped = NO_TIME not in (self.stamp, row.stamp)
        if are_stamped and row.stamp == self.stamp:
            return _Ruling.TAKE
        apart = abs(row.stamp - self.stamp if are_stamped else row.arrived - self.arrived)
        if _is_same(row.score, self.score):
            if not are_stamped or apart <= _RESENT_WITHIN:
                return _Ruling.TAKE
            # A table of outcomes may repeat the score beside the time of the label.
            # A coarse score may also come twice by chance, so it cannot vouch for a correction.
            corrects = row.label != self.label and round(row.score, 4) != row.score
            is_outcome = row.label and (
                not self.label or corrects or self.marks & OUTCOME_HAD_SCORE
            )
            if not is_outcome or self.marks & REUSED:
                return _Ruling.REJECT
            self.marks |= OUTCOME_HAD_SCORE
            return _Ruling.TAKE
        contradicts = row.label and self.label and row.label != self.label
        is_retry = apart <= _RESCORED_WITHIN and not contradicts
        if is_retry and are_stamped:
            return _Ruling.TAKE
        if self.label and self.marks & CORRECTED:
            self.label = [WITHDRAWN] + [0] * (len(self.label) - 1)
            self.marks = (self.marks & ~CORRECTED) | REUSED
            return _Ruling.REJECT_AND_WITHDRAW
        self.marks |= RESCORED if is_retry else REUSED
        return _Ruling.TAKE if is_retry else _Ruling.REJECT


def screen(
    batch: Batch, entries: Entries, marks: Ints, entry_of_row: Ints, had_score: Mask, arrived: Any
) -> Screened:
    """Find the ambiguous rows of a batch.

    `entries` and their `marks` are as they were before it, and `had_score` says whether each row's
    entry had a score by the time of that row.
    """
    rulings = np.zeros(len(batch), np.int8)
    if not len(doubtful := _doubtful_rows(batch, entries, marks, entry_of_row, had_score)):
        return Screened(rulings > 0, rulings > 0, doubtful, doubtful)
    places, id_of_row = np.unique(entry_of_row[doubtful], return_inverse=True)
    ids = _recalled(entries.take(places, axis=1), marks[places], batch)
    labels = batch.labels[doubtful, None]
    if batch.classes:
        labels = np.hstack([labels, as_words(batch.classes.truth[doubtful])])
    columns = batch.scores, batch.times, np.broadcast_to(arrived, len(batch))
    rows = map(_Row, *(column[doubtful].tolist() for column in columns), _labels(labels))
    rulings[doubtful] = [
        ids[place].take(row) for place, row in zip(id_of_row.tolist(), rows, strict=True)
    ]
    withdrawing = rulings == _Ruling.REJECT_AND_WITHDRAW
    return Screened(rulings > 0, withdrawing, places, np.array([id.marks for id in ids]))


def _is_same(score: float, other: float) -> bool:
    """Either may have been rounded: a probability to two decimals, and points to none."""
    fewest = 0 if abs(score) >= 50 else 2
    return isclose(score, other, rel_tol=1e-3) or any(
        round(score, places) == other or round(other, places) == score
        for places in range(fewest, 8)
    )


def _doubtful_rows(
    batch: Batch, entries: Entries, marks: Ints, entry_of_row: Ints, had_score: Mask
) -> Ints:
    """All the rows of each id that has had two scores, or now has one that is no plain copy of the
    first. In a healthy feed there are none."""
    is_doubtful = marks & (REUSED | RESCORED) > 0
    if len(rows := np.flatnonzero(had_score & ~np.isnan(batch.scores))):
        kinds, scores, times = (entries[line][entry_of_row[rows]] for line in (KIND, SCORE, TIME))
        is_copy = lines.is_scored(kinds) & (batch.scores[rows] == scores.view(np.float64))
        is_copy &= ~lines.is_stamped(kinds) | (batch.times[rows] == times)
        is_doubtful[entry_of_row[rows[~is_copy]]] = True
    return np.flatnonzero(is_doubtful[entry_of_row])


def _recalled(entries: Entries, marks: Ints, batch: Batch) -> list[_Id]:
    truth = lines.ClassLines.of(batch.classes.truth.shape[1] if batch.classes else 0).truth
    scores = np.where(lines.is_scored(entries[KIND]), entries[SCORE].view(np.float64), np.nan)
    stamps = np.where(lines.is_stamped(entries[KIND]), entries[TIME], NO_TIME)
    labels = _labels(np.vstack([entries[LABEL], entries[truth]]).T)
    arrivals = entries[ARRIVED].tolist()
    return [*map(_Id, scores.tolist(), stamps.tolist(), arrivals, labels, marks.tolist())]


def _labels(matrix: Any) -> list[list[int] | None]:
    return [None if label[0] == UNLABELLED else label for label in matrix.tolist()]

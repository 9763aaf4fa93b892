"""Telling a retry from another prediction under the same id, such as an account's next score.

The other prediction is rejected whole. If it had another score, a label that comes with nothing but
that id is rejected too from then on, since it might be paired with the wrong one.
"""

from dataclasses import dataclass
from math import isclose, isnan
from typing import Any, NamedTuple

import numpy as np

from streameval.events.batch import NO_TIME, Batch
from streameval.monitor.storage import entries as lines
from streameval.monitor.storage.entries import ARRIVED, KIND, LABEL, SCORE, TIME, Entries
from streameval.stats.arrays import UNLABELLED, Ints, Mask
from streameval.stats.multiclass.rows import as_words

# How far apart a prediction and its retry may be: with the same score, and with another.
_RESENT_WITHIN, _RESCORED_WITHIN = 12 * 3600 * 10**6, 1800 * 10**6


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
    is_reused: bool

    def take(self, row: _Row) -> bool:
        """Enter the id's next row, unless it is ambiguous. Says whether it was entered."""
        if isnan(row.score):
            if self.is_reused and row.label not in (None, self.label):
                return False
        elif isnan(self.score):
            self.score, self.stamp = row.score, row.stamp
        elif not self._is_repeated_by(row):
            self.is_reused |= not self._has_score_of(row)
            return False
        self.label = row.label or self.label
        return True

    def _is_repeated_by(self, row: _Row) -> bool:
        are_stamped = NO_TIME not in (self.stamp, row.stamp)
        if are_stamped and row.stamp == self.stamp:
            return True
        apart = abs(row.stamp - self.stamp if are_stamped else row.arrived - self.arrived)
        if self._has_score_of(row):
            # A table of outcomes may repeat the score beside the time of the label.
            is_its_outcome = bool(row.label and not self.label and not self.is_reused)
            return not are_stamped or apart <= _RESENT_WITHIN or is_its_outcome
        contradicts = bool(row.label and self.label and row.label != self.label)
        return apart <= _RESCORED_WITHIN and not contradicts

    def _has_score_of(self, row: _Row) -> bool:
        """Either may have been rounded."""
        return isclose(row.score, self.score, rel_tol=1e-3, abs_tol=5e-4)


def ambiguous_rows(
    batch: Batch, entries: Entries, entry_of_row: Ints, had_score: Mask, arrived: Any
) -> tuple[Mask, Ints]:
    """The rows to reject, and the entries whose ids have now had two scores.

    `entries` are as they were before the batch, and `had_score` says whether each row's entry had a
    score by the time of that row.
    """
    ambiguous = np.zeros(len(batch), np.bool_)
    if not len(doubtful := _doubtful_rows(batch, entries, entry_of_row, had_score)):
        return ambiguous, doubtful
    places, id_of_row = np.unique(entry_of_row[doubtful], return_inverse=True)
    ids = _recalled(entries.take(places, axis=1), batch)
    labels = batch.labels[doubtful, None]
    if batch.classes:
        labels = np.hstack([labels, as_words(batch.classes.truth[doubtful])])
    columns = batch.scores, batch.times, np.broadcast_to(arrived, len(batch))
    rows = map(_Row, *(column[doubtful].tolist() for column in columns), _labels(labels))
    ambiguous[doubtful] = [
        not ids[place].take(row) for place, row in zip(id_of_row.tolist(), rows, strict=True)
    ]
    return ambiguous, places[[id.is_reused for id in ids]]


def _doubtful_rows(batch: Batch, entries: Entries, entry_of_row: Ints, had_score: Mask) -> Ints:
    """All the rows of each id that was reused before, or has a second score that is no plain copy.
    In a healthy feed there are none."""
    is_doubtful = lines.is_reused(entries[KIND])
    if len(rows := np.flatnonzero(had_score & ~np.isnan(batch.scores))):
        kinds, scores, times = (entries[line][entry_of_row[rows]] for line in (KIND, SCORE, TIME))
        is_copy = lines.is_scored(kinds) & (batch.scores[rows] == scores.view(np.float64))
        is_copy &= ~lines.is_stamped(kinds) | (batch.times[rows] == times)
        is_doubtful[entry_of_row[rows[~is_copy]]] = True
    return np.flatnonzero(is_doubtful[entry_of_row])


def _recalled(entries: Entries, batch: Batch) -> list[_Id]:
    truth = lines.ClassLines.of(batch.classes.truth.shape[1] if batch.classes else 0).truth
    scores = np.where(lines.is_scored(entries[KIND]), entries[SCORE].view(np.float64), np.nan)
    stamps = np.where(lines.is_stamped(entries[KIND]), entries[TIME], NO_TIME)
    labels = _labels(np.vstack([entries[LABEL], entries[truth]]).T)
    arrivals, are_reused = entries[ARRIVED].tolist(), lines.is_reused(entries[KIND]).tolist()
    return [*map(_Id, scores.tolist(), stamps.tolist(), arrivals, labels, are_reused)]


def _labels(matrix: Any) -> list[list[int] | None]:
    return [None if label[0] == UNLABELLED else label for label in matrix.tolist()]

"""A model's predictions, with when each of their labels became known."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval.config import ModelConfig
from streameval.config.model import VERSION
from streameval.events.batch import NO_TIME, Batch
from streameval.events.days import DAY
from streameval.ingest.join import label_times
from streameval.ingest.join_loop import DUPLICATE, EARLIEST
from streameval.ingest.model_writer import Entered
from streameval.query.predictions import ALL_TIME, Predictions, Span, ranked
from streameval.results import Segment
from streameval.sketch.arrays import NEGATIVE, UNLABELLED, Ints, Labels, Mask
from streameval.stats.ageing import Aged, Spells

_CLEAR_SILENCE = 20  # positives that would have been due in it


class _Sent(NamedTuple):
    """Labels for the predictions with these `serials`, with their own `times` if they have any.
    Their ids `began` to be known at their first arrival."""

    serials: Ints
    labels: Labels
    times: Ints
    arrived: Ints
    began: Ints
    is_backfill: Mask

    def take(self, rows: Ints) -> "_Sent":
        return _Sent._make(column[rows] for column in self)


class LabelHistory:
    """Of the predictions made in a `span`, with so many fields of `segments`.

    Most predictions are only ever negative. All the labels are held only of the others.
    """

    def __init__(self, settings: ModelConfig, span: Span = ALL_TIME, segments: int = 0) -> None:
        self._settings = settings
        self.predictions = Predictions(
            "times", "scores", "weights", segments=segments, spans=[span]
        )
        self.predictions.extend("is_eventful", np.zeros(0, np.bool_))
        self.predictions.extend("negative_at", np.zeros(0, np.int64))
        nothing = np.zeros(0, np.int64)
        self._given: list[tuple[Ints, Labels, Ints, Mask]] = [
            (nothing, nothing.astype(np.int8), nothing, nothing.astype(np.bool_))
        ]
        self._latest_own_time = NO_TIME

    def enter(self, batch: Batch, entered: Entered, arrived: Any, is_backfill: Any) -> None:
        """The time of arrival and `is_backfill` are each one value, or one for each row."""
        held = self.predictions
        new, _ = held.enter(ranked(entered, self._settings))
        held.extend("is_eventful", np.zeros(len(new.serials), np.bool_))
        held.extend("negative_at", np.full(len(new.serials), NO_TIME))
        arrived, join = np.full(len(batch), arrived), entered.join
        began, is_backfill = join.began if join else arrived, np.full(len(batch), is_backfill)
        times = label_times(batch, self._settings, NO_TIME)
        sent = _Sent(entered.serials, batch.labels, times, arrived, began, is_backfill)
        if join and len(rows := np.flatnonzero(join.follows_its_label & join.was_known)):
            labels, known = join.earlier_labels(rows)
            known = np.where((known == began[rows]) | (known <= EARLIEST), NO_TIME, known)
            self._add(sent.take(rows)._replace(labels=labels, times=known, arrived=began[rows]))
        # A repeat says something new only if it has a time, which may be an earlier one.
        is_dated_repeat = (entered.outcomes == DUPLICATE) & (times != NO_TIME)
        is_news = (entered.outcomes < DUPLICATE) | is_dated_repeat
        self._add(sent.take(np.flatnonzero(is_news & (batch.labels != UNLABELLED))))

    def aged(self) -> Aged:
        held = self.predictions
        # A negative may have come before an older positive.
        rows = np.flatnonzero(held["is_eventful"] & (held["negative_at"] != NO_TIME))
        negatives = np.full(len(rows), NEGATIVE, np.int8)
        first = rows, negatives, held["negative_at"][rows], np.ones(len(rows), np.bool_)
        spells = Spells.of(*map(np.concatenate, zip(first, *self._given, strict=True)))
        risks = held["scores"] if self._settings.higher_is_positive else -held["scores"]
        return Aged(held["times"], risks, held["weights"], held["stands_for"], spells)

    def versions(self, known: Sequence[Segment]) -> Ints | None:
        """A number for each prediction's version, given the model's segments by their numbers."""
        if not self._settings.has_versions:
            return None
        is_version = np.array([False, *(segment.field == VERSION for segment in known)])
        segments = self.predictions["segments"]
        numbers: Ints = np.where(is_version[segments], segments, 0).max(axis=1).astype(np.int64)
        return numbers

    def until(self, aged: Aged, now: int) -> int:
        """The time that the labels run to. Those with times of their own may have been cut off
        earlier than `now`, which shows as a silence in which many were due."""
        since = aged.spells.since[aged.spells.dated]
        latest = max(self._latest_own_time, int(since.max(initial=NO_TIME)))
        if self._latest_own_time == NO_TIME or latest >= now:
            return now
        were_due = int((since > latest - (now - latest)).sum())
        return latest if were_due >= _CLEAR_SILENCE else now

    def _add(self, sent: _Sent) -> None:
        held = self.predictions
        rows, is_held = held.find(sent.serials)
        _, labels, times, arrived, began, is_backfill = sent.take(np.flatnonzero(is_held))
        has_time, is_negative = times != NO_TIME, labels == NEGATIVE
        self._latest_own_time = int(times.max(initial=self._latest_own_time))
        # Its arrival does not date a label that came along with an old prediction.
        was_awaited = arrived - began >= np.minimum(began - held["times"][rows], DAY)
        is_dated = has_time | (was_awaited & ~is_backfill)
        np.maximum.at(held["negative_at"], rows[is_negative], times[is_negative])
        held["is_eventful"][rows[~is_negative]] = True
        is_kept = held["is_eventful"][rows] & (held["stands_for"][rows] > 0)
        times = np.where(has_time, times, arrived)
        self._given.append((rows[is_kept], labels[is_kept], times[is_kept], is_dated[is_kept]))

"""One model's side of a commit: numbering its segments, joining its ids, counting both."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from streameval.config import Config
from streameval.config.durations import microseconds
from streameval.errors import shown
from streameval.events.batch import NO_TIME, SPELLINGS, Batch, Coded
from streameval.monitor.changes import NEW, UNRANKED, Changes
from streameval.monitor.days import days_of
from streameval.monitor.join import Entry, Tally, first_predictions, join, rank
from streameval.monitor.panes import WHOLE, Digest, Pane, Panes
from streameval.monitor.segments import Segments
from streameval.monitor.store import Store
from streameval.report import Hint
from streameval.stats.arrays import UNLABELLED, Ints, Mask

log = logging.getLogger(__name__)

Calendar = Callable[[Ints, Mask], Ints]  # from times, and which rows predict, to periods

_MIXED_NEGATIVES = (
    "Both 0 and -1 have come as labels, and both count as negative. If -1 means unknown, "
    "send null for it."
)


@dataclass(slots=True)
class Ledger:
    name: str
    tally: Tally
    store: Store
    segments: Segments = field(default_factory=Segments)

    @property
    def mixes_negatives(self) -> bool:
        return self.tally.spellings == sum(SPELLINGS.values())

    @property
    def hints(self) -> list[Hint]:
        return [Hint("mixed_negatives", _MIXED_NEGATIVES)] if self.mixes_negatives else []

    def enter(
        self,
        batch: Batch,
        config: Config,
        now: int,
        *,
        backfill: bool,
        room: int,
        calendar: Calendar | None = None,
    ) -> tuple[Changes, Mask | None]:
        """What a batch changes, and which of its rows are duplicates.

        `room` is how many more segment values the process may take on. A `calendar` puts
        predictions in other periods than days.
        """
        tally, settings, size = self.tally, config.model(self.name), len(batch)
        implied = settings.implied_label
        predictions = batch.scores == batch.scores
        if batch.ids:
            known = self._recall(batch.ids, now - microseconds(settings.label_timeout))
            if batch.segments or calendar:
                predictions = first_predictions(batch.ids, predictions, known)
        times = np.where(predictions & (batch.times != NO_TIME), batch.times, now)
        events = Changes(
            batch.scores,
            np.ones(size) if batch.weights is None else batch.weights,
            times,
            calendar(times, predictions) if calendar else days_of(times, config.timezone),
            np.full(size, tally.events),
            np.full(size, UNRANKED),
            batch.labels,
            np.full(size, NEW, np.int8),
            self._number_segments(batch, predictions.nonzero()[0], config, room),
        )
        duplicate = None
        if batch.ids:
            predicted = {key for key, entry in known.items() if entry.score is not None}
            changes, entries, duplicate = join(events, batch.ids, known, implied, backfill, tally)
            relabelled = {key: entries.pop(key) for key in predicted & entries.keys()}
            self.store.relabel(tally.number, relabelled)
            self.store.remember(tally.number, entries, now)
        else:
            changes = rank(events, implied, backfill, tally)
        self._count(batch, duplicate, now)
        return changes, duplicate

    def absorb(self, digest: Digest, config: Config, now: int, room: int) -> Panes:
        """Count a digest, and give its panes with this ledger's segment numbers."""
        tally, settings = self.tally, config.model(self.name)
        numbers, row = {WHOLE: WHOLE}, np.zeros(1, np.int64)
        used = {number for pane in digest.panes.values() for number in pane.summaries}
        for theirs in sorted(used - {WHOLE}):
            segment = digest.segments[theirs - 1]
            name, had = segment.field, self.segments.named([segment.field])
            own_room = min(room, config.limits.segment_values - had)
            column = Coded([segment.value], row)
            numbers[theirs] = int(self.segments.number(name, column, row, own_room)[0])
            room -= self.segments.named([name]) - had
        panes: Panes = {place: Pane(tally.events) for place in digest.panes}
        for place, pane in digest.panes.items():
            for theirs, summary in pane.summaries.items():  # one by one, since several may pool
                part = Pane(0, pane.first, pane.last, {numbers[theirs]: summary})
                panes[place].add(part, settings)
        tally.events += digest.events
        tally.ranked += digest.ranked
        tally.last_event = tally.last_prediction = now
        if digest.has_labels:
            tally.last_label = now
        self._spelt(digest.spellings)
        return panes

    def expire(self, until: int, most: int) -> int:
        """Forget up to `most` ids that arrived by `until`, and say how many that was."""
        if not self.tally.remembered:
            return 0
        old = self.store.oldest_ids(self.tally.number, until, most)
        self._forget(dict(old))
        return len(old)

    def _recall(self, ids: list[str | None], until: int) -> dict[str, Entry]:
        """An id times out on the dot, however far behind the sweep is."""
        found = self.store.recall(self.tally.number, ids)
        self._forget({key: entry for key, arrived, entry in found if arrived <= until})
        return {key: entry for key, arrived, entry in found if arrived > until}

    def _forget(self, entries: dict[str, Entry]) -> None:
        if entries:
            self.store.drop_ids(self.tally.number, list(entries))
            self.tally.forget(list(entries.values()))

    def _number_segments(self, batch: Batch, rows: Ints, config: Config, room: int) -> Ints:
        numbers = np.zeros((len(batch), len(batch.segments)), np.int64)
        for index, (name, column) in enumerate(batch.segments.items()):
            had = self.segments.named([name])
            own_room = min(room, config.limits.segment_values - had)
            numbers[rows, index] = self.segments.number(name, column, rows, own_room)
            room -= self.segments.named([name]) - had
        return numbers

    def _count(self, batch: Batch, duplicate: Mask | None, now: int) -> None:
        tally = self.tally
        accepted = slice(None) if duplicate is None else ~duplicate
        labels = batch.labels[accepted]
        tally.events += len(labels)
        if len(labels):
            tally.last_event = now
        if not np.isnan(batch.scores[accepted]).all():
            tally.last_prediction = now
        if (labels != UNLABELLED).any():
            tally.last_label = now
        self._spelt(int(np.bitwise_or.reduce(batch.spellings)))

    def _spelt(self, spellings: int) -> None:
        warned = self.mixes_negatives
        self.tally.spellings |= spellings
        if self.mixes_negatives and not warned:
            log.warning("model %s: %s", shown(self.name), _MIXED_NEGATIVES)

"""One model's side of a commit: numbering its segments, joining its ids, counting both."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from math import exp, inf

import numpy as np

from streameval.config import Config
from streameval.config.durations import microseconds
from streameval.errors import shown
from streameval.events.batch import NO_TIME, SPELLINGS, Batch, Coded
from streameval.monitor.changes import NEW, NO_CHANGES, UNRANKED, Changes
from streameval.monitor.days import days_of
from streameval.monitor.panes import WHOLE, Pane, Panes, PartialPanes
from streameval.monitor.storage.counters import Counters
from streameval.monitor.storage.ids import Entry
from streameval.monitor.storage.store import Store
from streameval.monitor.write.join import Fate, Fates, first_predictions, join, rank
from streameval.monitor.write.segments import Segments
from streameval.report import Hint
from streameval.stats import whole_numbers
from streameval.stats.arrays import UNLABELLED, Ints, Mask

log = logging.getLogger(__name__)

Calendar = Callable[[Ints, Mask], Ints]  # from times, and which rows predict, to periods

# Moving a label leaves a rounding error of 1e-16 of its weight in the sums that it has left.
MAX_SPREAD = 1e8

_NO_PREDICTIONS = (
    "Labels have come for this model, but no row has had a score. Check the model's name, and "
    "that the setting fields.score names the scores."
)
_SIMILAR_SEGMENTS = "These segments differ only in how they are written, but count apart"
_MIXED_NEGATIVES = (
    "Both 0 and -1 have come as labels, and both count as negative. If -1 means unknown, "
    "send null for it."
)


@dataclass(slots=True)
class ModelWriter:
    name: str
    counters: Counters
    store: Store
    segments: Segments = field(default_factory=Segments)

    @property
    def mixes_negatives(self) -> bool:
        return self.counters.spellings == sum(SPELLINGS.values())

    @property
    def hints(self) -> list[Hint]:
        hints = [Hint("mixed_negatives", _MIXED_NEGATIVES)] if self.mixes_negatives else []
        if self.counters.last_label and not self.counters.last_prediction:
            hints.append(Hint("no_predictions", _NO_PREDICTIONS))
        if alike := self.segments.alike:
            pairs = "; ".join(
                f"{a.field} {shown(a.value)} and {shown(b.value)}" for a, b in alike[:3]
            )
            more = ", and more" if alike[3:] else ""
            hints.append(Hint("similar_segments", f"{_SIMILAR_SEGMENTS}: {pairs}{more}."))
        return hints

    def enter(
        self,
        batch: Batch,
        config: Config,
        now: int,
        *,
        backfill: bool,
        room: int,
        calendar: Calendar | None = None,
    ) -> tuple[Changes, Fates | None]:
        """What a batch changes and, if it has ids, the fate of each row.

        `room` is how many more segment values the process may take on. A `calendar` puts
        predictions in other periods than days.
        """
        heaviest = self._weigh(batch)
        if not batch.ids:
            return self._enter(batch, None, {}, config, now, backfill, room, calendar)
        keys = whole_numbers.keys(batch.ids)
        known = self._recall(keys, now - microseconds(config.model(self.name).label_timeout))
        heavy = {key for key, entry in known.items() if entry.weight > heaviest}
        if batch.weights is not None:
            heavy.update(
                filter(None, map(keys.__getitem__, (batch.weights > heaviest).nonzero()[0]))
            )
        if not heavy:
            return self._enter(batch, keys, known, config, now, backfill, room, calendar)
        fates, changes = np.full(len(batch), Fate.TOO_HEAVY, np.int8), NO_CHANGES
        if rows := [row for row, key in enumerate(keys) if key not in heavy]:
            batch, keys = batch.take(np.array(rows)), [keys[row] for row in rows]
            changes, others = self._enter(batch, keys, known, config, now, backfill, room, calendar)
            fates[rows] = Fate.WHOLE if others is None else others
        return changes, fates

    def _weigh(self, batch: Batch) -> float:
        """The heaviest that an event with an id may be, by the geometric mean of the weights."""
        counters = self.counters
        counters.weighed += int(np.count_nonzero(batch.scores == batch.scores))
        if batch.weights is not None:
            counters.log_weights += float(np.log(batch.weights[batch.scores == batch.scores]).sum())
        return (
            MAX_SPREAD * exp(counters.log_weights / counters.weighed) if counters.weighed else inf
        )

    def _enter(
        self,
        batch: Batch,
        keys: list[str | None] | None,
        known: dict[str, Entry],
        config: Config,
        now: int,
        backfill: bool,
        room: int,
        calendar: Calendar | None,
    ) -> tuple[Changes, Fates | None]:
        counters, size, implied = self.counters, len(batch), config.model(self.name).implied_label
        predictions = batch.scores == batch.scores
        if keys and (batch.segments or calendar):
            predictions = first_predictions(keys, predictions, known)
        times = np.where(predictions & (batch.times != NO_TIME), batch.times, now)
        events = Changes(
            batch.scores,
            np.ones(size) if batch.weights is None else batch.weights,
            times,
            calendar(times, predictions) if calendar else days_of(times, config.timezone),
            np.full(size, counters.events),
            np.full(size, UNRANKED),
            batch.labels,
            np.full(size, NEW, np.int8),
            self._number_segments(batch, predictions.nonzero()[0], config, room),
        )
        fates = None
        if keys:
            predicted = {key for key, entry in known.items() if entry.score is not None}
            changes, entries, fates = join(events, keys, known, implied, backfill, counters)
            relabelled = {key: entries.pop(key) for key in predicted & entries.keys()}
            self.store.relabel(counters.number, relabelled)
            self.store.remember(counters.number, entries, now)
            self._note_waiting(batch, fates)
        else:
            changes = rank(events, implied, backfill, counters)
        self._count(batch, fates, now)
        return changes, fates

    def absorb(self, partial: PartialPanes, config: Config, now: int, room: int) -> Panes:
        """Count partial panes, and give them with this model's segment numbers."""
        counters, settings = self.counters, config.model(self.name)
        numbers, row = {WHOLE: WHOLE}, np.zeros(1, np.int64)
        used = {number for pane in partial.panes.values() for number in pane.summaries}
        for theirs in sorted(used - {WHOLE}):
            segment = partial.segments[theirs - 1]
            name, had = segment.field, self.segments.named([segment.field])
            own_room = min(room, config.limits.segment_values - had)
            column = Coded([segment.value], row)
            numbers[theirs] = int(self.segments.number(name, column, row, own_room)[0])
            room -= self.segments.named([name]) - had
        panes: Panes = {place: Pane(counters.events) for place in partial.panes}
        for place, pane in partial.panes.items():
            for theirs, summary in pane.summaries.items():  # one by one, since several may pool
                part = Pane(0, pane.first, pane.last, {numbers[theirs]: summary})
                panes[place].add(part, settings)
        counters.events += partial.events
        counters.ranked += partial.ranked
        counters.last_event = counters.last_prediction = now
        if partial.has_labels:
            counters.last_label = now
        self._spelt(partial.spellings)
        return panes

    def expire(self, until: int, most: int) -> int:
        """Forget up to `most` ids that arrived by `until`, and say how many that was."""
        if not self.counters.remembered:
            return 0
        old = self.store.oldest_ids(self.counters.number, until, most)
        self._forget(dict(old))
        return len(old)

    def _recall(self, ids: list[str | None], until: int) -> dict[str, Entry]:
        """An id times out on the dot, however far behind the sweep is."""
        found = self.store.recall(self.counters.number, ids)
        self._forget({key: entry for key, arrived, entry in found if arrived <= until})
        return {key: entry for key, arrived, entry in found if arrived > until}

    def _forget(self, entries: dict[str, Entry]) -> None:
        if entries:
            self.store.drop_ids(self.counters.number, list(entries))
            self.counters.forget(list(entries.values()))

    def _number_segments(self, batch: Batch, rows: Ints, config: Config, room: int) -> Ints:
        numbers = np.zeros((len(batch), len(batch.segments)), np.int64)
        for index, (name, column) in enumerate(batch.segments.items()):
            had = self.segments.named([name])
            own_room = min(room, config.limits.segment_values - had)
            numbers[rows, index] = self.segments.number(name, column, rows, own_room)
            room -= self.segments.named([name]) - had
        return numbers

    def _note_waiting(self, batch: Batch, fates: Fates) -> None:
        waiting, scored = fates == Fate.WAITING, batch.scores == batch.scores
        for side, own in (("prediction", waiting & scored), ("label", waiting & ~scored)):
            if batch.ids and len(rows := own.nonzero()[0]):
                self.counters.waited[side] = batch.ids[rows[-1]] or ""

    def _count(self, batch: Batch, fates: Fates | None, now: int) -> None:
        counters = self.counters
        accepted = slice(None) if fates is None else fates != Fate.DUPLICATE
        labels = batch.labels[accepted]
        counters.events += len(labels)
        if len(labels):
            counters.last_event = now
        if not np.isnan(batch.scores[accepted]).all():
            counters.last_prediction = now
        if (labels != UNLABELLED).any():
            counters.last_label = now
        self._spelt(int(np.bitwise_or.reduce(batch.spellings)))

    def _spelt(self, spellings: int) -> None:
        warned = self.mixes_negatives
        self.counters.spellings |= spellings
        if self.mixes_negatives and not warned:
            log.warning("model %s: %s", shown(self.name), _MIXED_NEGATIVES)

"""One model's side of a commit: from a batch to changes, with segments numbered and ids joined."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import exp
from typing import NamedTuple

import numpy as np

from streameval.config import Config, ModelConfig
from streameval.config.durations import microseconds
from streameval.errors import shown
from streameval.events.batch import NO_TIME, Batch, Coded
from streameval.events.days import days_of
from streameval.events.features import as_numbers, binned
from streameval.ingest.counting import count_batch, count_partial, weighed
from streameval.ingest.hints import feed_hints
from streameval.ingest.id_generations import Arrival
from streameval.ingest.join import Join, JoinOutcome, JoinOutcomes, alone
from streameval.ingest.segments import Segments
from streameval.panes.axes import LAST
from streameval.panes.changes import NEW, NO_CHANGES, UNRANKED, Changes
from streameval.panes.series import Pane, Panes, PartialPanes
from streameval.results import Hint, Segment
from streameval.sketch.amounts import MAX_AMOUNT, NOT_KEPT
from streameval.sketch.arrays import Codes, Floats, Ints, Mask
from streameval.sketch.summary import WHOLE
from streameval.stats.either import new_table
from streameval.storage.counters import SIDES, Counters, Gap
from streameval.storage.id_index import IdIndex, StoredIds, Update
from streameval.storage.store import Store

Calendar = Callable[[Ints, Mask], Ints]  # from times, and which rows predict, to periods

# Moving a label leaves a rounding error of 1e-16 of its weight in the sums that it has left.
MAX_SPREAD = 1e8


class Rules(NamedTuple):
    """`room` is how many more segment values the process may take on. A `calendar` puts
    predictions in other periods than days."""

    config: Config
    settings: ModelConfig
    room: int
    calendar: Calendar | None = None

    @property
    def patience(self) -> int:
        return microseconds(self.settings.patience)


class Entered(NamedTuple):
    """What a batch changes and, if it has ids, the outcome of each row, what is remembered, the row
    that made each change, `Join.matched`, and when the oldest id that it met had arrived."""

    changes: Changes
    outcomes: JoinOutcomes | None = None
    update: Update | None = None
    rows: Ints | None = None
    matched: Mask | None = None
    oldest_known: int = LAST

    @property
    def sources(self) -> Ints:
        return np.arange(len(self.changes.scores)) if self.rows is None else self.rows

    @property
    def predictions(self) -> tuple[Changes, Ints]:
        """The changes that count a new prediction, and their rows."""
        new = (self.changes.previous == NEW).nonzero()[0]
        return self.changes.take(new), self.sources[new]


@dataclass(slots=True)
class ModelWriter:
    name: str
    ids: IdIndex
    counters: Counters = field(default_factory=Counters)
    segments: Segments = field(default_factory=Segments)

    @classmethod
    def load(cls, store: Store, name: str, key: str | None) -> "ModelWriter":
        """Read a stored generation, without its recent ids. With no key, it is an empty one."""
        if key is None:
            return cls(name, IdIndex(store.blocks))
        with store.lock:
            ids = store.notes("ids", StoredIds, key).get(key, StoredIds())
            counters = store.notes("tally", Counters, key).get(key, Counters())
            segments = Segments(store.notes("segments", list[Segment], key).get(key, ()))
        return cls(name, IdIndex.of(store.blocks, ids), counters, segments)

    def save(self, store: Store, key: str) -> None:
        """Inside a transaction. Recent ids are not part of this."""
        store.put("ids", key, self.ids.stored)
        store.put("tally", key, self.counters)
        store.put("segments", key, self.segments.known)

    def without_damaged_ids(self, id_lifetime: int) -> "ModelWriter":
        """A copy without its damaged runs of ids, and with a gap if there are any. The runs before
        such a one go too, since it may have held a later version of any of their entries.

        The gap lasts until those ids would have expired, as any later event may be for one.
        """
        runs, blocks = self.ids.stored.runs, self.ids.blocks
        damaged = [
            place
            for place, run in enumerate(runs)
            if run.file.name in blocks.damaged or not blocks.is_sound(run.file)
        ]
        writer = self.copy()
        if damaged:
            lost, writer.ids = runs[: damaged[-1] + 1], self.ids.with_runs(runs[damaged[-1] + 1 :])
            arrivals = [time for run in lost for time in run.arrivals]
            cause = f"the file of their ids, {lost[-1].file.name}, was damaged"
            gap = Gap(min(arrivals), max(arrivals) + id_lifetime, cause)
            writer.counters.gap = gap.after(self.counters.gap)
        return writer

    def copy(self) -> "ModelWriter":
        return ModelWriter(self.name, self.ids, self.counters.copy(), self.segments.copy())

    @property
    def hints(self) -> list[Hint]:
        return feed_hints(self.counters, self.segments)

    def waiting(self, timed_out: int) -> dict[str, int]:
        return dict(zip(SIDES, self.ids.waiting.split(timed_out)[1], strict=True))

    def totals(self, timed_out: int) -> dict[str, int]:
        """Of the events, and of each outcome of the join."""
        totals = self.counters.join | {"events": self.counters.events}
        predictions, labels = self.ids.waiting.split(timed_out)[0]
        totals["expired"] += predictions
        totals["unmatched"] += labels
        return totals

    def id_examples(self, timed_out: int) -> str | None:
        if not all(self.waiting(timed_out).values()) or len(self.counters.waited) < len(SIDES):
            return None
        prediction, label = (shown(self.counters.waited[side]) for side in SIDES)
        return f"a prediction has the id {prediction}, and a label has {label}"

    def admit(self, batch: Batch, arrival: Arrival, rules: Rules) -> Entered:
        """Enter the rows of one commit, but for those of an id that is too heavy."""
        if not self._may_be_heavy(batch):
            return self.enter(batch, arrival, rules)
        scores, log_weights = weighed(self.counters, batch)
        heaviest = MAX_SPREAD * exp(log_weights / max(scores, 1))
        join = Join(batch, self.ids, arrival)
        if not (heavy := join.weights > heaviest).any():
            return self.enter(batch, arrival, rules, join)
        outcomes, entered = np.full(len(batch), JoinOutcome.TOO_HEAVY, np.int8), Entered(NO_CHANGES)
        if len(rows := (~heavy).nonzero()[0]):
            shared = np.broadcast_to(arrival.shared, len(batch))[rows]
            entered = self.enter(batch.take(rows), arrival._replace(shared=shared), rules)
            outcomes[rows] = JoinOutcome.WHOLE if entered.outcomes is None else entered.outcomes
        return entered._replace(
            outcomes=outcomes, rows=rows[entered.sources], matched=join.matched & ~heavy
        )

    def enter(
        self, batch: Batch, arrival: Arrival, rules: Rules, join: Join | None = None
    ) -> Entered:
        counters, implied = self.counters, rules.settings.implied_label
        if batch.ids and any(batch.ids):
            join = join or Join(batch, self.ids, arrival)
            events = self._events(batch, join.predicts, arrival, rules)
            changes, rows, ranked, update = join.finish(events, implied, counters.ranked)
            entered = Entered(
                changes, join.outcomes(), update, rows, join.matched, join.oldest_known
            )
            self.ids = self.ids.updated(update) if update else self.ids
        else:
            events = self._events(batch, np.ones(len(batch), np.bool_), arrival, rules)
            changes, ranked = alone(events, implied, arrival.backfill, counters.ranked)
            entered = Entered(changes)
        counters.ranked += ranked
        count_batch(counters, batch, arrival, entered.outcomes, entered.update)
        return entered

    def absorb(self, partial: PartialPanes, rules: Rules, now: int) -> Panes:
        """Count partial panes, and give them with this model's segment numbers."""
        counters, room = self.counters, rules.room
        numbers, row = {WHOLE: WHOLE}, np.zeros(1, np.int64)
        used = {number for pane in partial.panes.values() for number in pane.summaries}
        for former in sorted(used - {WHOLE}):
            name, value = partial.segments[former - 1].field, partial.segments[former - 1].value
            column, room = self._number(name, Coded([value], row), row, rules, room)
            numbers[former] = int(column[0])
        panes: Panes = {}
        for place, pane in partial.panes.items():
            counters.cover(pane.first, pane.last, rules.settings.segments)
            table = new_table(rules.settings.sketch_spec)
            for former in pane.summaries:  # one by one, since several may pool
                table.add_summaries({numbers[former]: pane.summaries[former]})
            panes[place] = Pane(table, counters.rows, pane.first, pane.last, pane.features)
        count_partial(counters, partial, now)
        return panes

    def _may_be_heavy(self, batch: Batch) -> bool:
        weighted = batch.weights is not None or self.counters.log_weights
        return bool(weighted and batch.ids and any(batch.ids))

    def _events(self, batch: Batch, predicts: Mask, arrival: Arrival, rules: Rules) -> Changes:
        size, rows, first = len(batch), predicts.nonzero()[0], self.counters.rows
        times = np.where(predicts & (batch.times != NO_TIME), batch.times, arrival.time)
        segments, room = np.zeros((len(batch.segments), size), np.int64), rules.room
        for line, (name, column) in zip(segments, batch.segments.items(), strict=True):
            line[rows], room = self._number(name, column, rows, rules, room)
        if len(predicted_at := times if len(rows) == size else times[rows]):
            self.counters.cover(int(predicted_at.min()), int(predicted_at.max()), batch.segments)
        calendar = rules.calendar
        return Changes(
            batch.scores,
            np.ones(size) if batch.weights is None else batch.weights,
            times,
            calendar(times, predicts) if calendar else days_of(times, rules.config.timezone),
            np.arange(first, first + size),
            np.full(size, UNRANKED),
            batch.labels,
            np.full(size, NEW, np.int8),
            segments.T,
            _feature_codes(batch, rules.settings) if len(rows) else {},
            _amounts(batch, rules.settings.amount) if rules.settings.amount else None,
            batch.classes,
            np.zeros_like(batch.classes.truth) if batch.classes else None,
        )

    def _number(
        self, name: str, column: Coded, rows: Ints, rules: Rules, room: int
    ) -> tuple[Ints, int]:
        """The segment of each of these rows, and the room that is then left."""
        had = self.segments.named([name])
        field_room = min(room, rules.settings.shared(rules.config.limits.segment_values) - had)
        numbers = self.segments.number(name, column, rows, field_room)
        return numbers, room - (self.segments.named([name]) - had)


def _feature_codes(batch: Batch, settings: ModelConfig) -> dict[str, Codes]:
    columns = {**batch.features, **batch.segments}
    return {
        bins.key(name): binned(columns[name], bins)
        for name, bins in settings.feature_bins.items()
        if name in columns
    }


def _amounts(batch: Batch, name: str) -> Floats:
    """Before it was the amount, the field may have been a feature, and may then hold anything."""
    if (column := {**batch.features, **batch.segments}.get(name)) is None:
        return np.full(len(batch), NOT_KEPT)
    amounts = as_numbers(column)
    return np.where((amounts >= 0) & (amounts <= MAX_AMOUNT), amounts, np.nan)

"""The models' side of a commit: from a batch to changes, with segments numbered and ids joined."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from streameval.config import Config, ModelConfig
from streameval.config.durations import microseconds
from streameval.config.model import VERSION
from streameval.errors import shown
from streameval.events.batch import NO_TIME, Batch, Coded
from streameval.events.days import days_of
from streameval.events.features import as_numbers, binned
from streameval.ingest.counting import (
    count_batch,
    count_label_times,
    count_labels,
    count_partial,
    count_passes,
    feed_hints,
    weight_totals,
)
from streameval.ingest.join import Arrival, Join, JoinOutcomes, label_times, without_ids
from streameval.ingest.join_loop import NONE, TOO_HEAVY
from streameval.ingest.segments import Segments
from streameval.ingest.treatments import treatments_of, versions_of
from streameval.panes.changes import NEW, NO_CHANGES, UNRANKED, Changes
from streameval.panes.series import Pane, Panes, PartialPanes
from streameval.results import Hint, Segment
from streameval.sketch.amounts import MAX_AMOUNT, NOT_KEPT
from streameval.sketch.arrays import Codes, Floats, Ints, Mask
from streameval.sketch.class_summary import new_table
from streameval.sketch.groups import groups
from streameval.sketch.summary import WHOLE
from streameval.storage.counters import SIDES, Counters, Gap
from streameval.storage.id_index import IdIndex, StoredIds, Updates
from streameval.storage.store import Store

Calendar = Callable[[Ints, Mask], Ints]  # from times, and which rows predict, to periods

# Moving a label leaves a rounding error of 1e-16 of its weight in the sums that it has left.
MAX_SPREAD = 1e8
MAX_VERSIONS = 2000


class EntryRules(NamedTuple):
    """`room` is how many more segment values the process may take on. A `calendar` puts
    predictions in other periods than days."""

    config: Config
    settings: ModelConfig
    room: int
    calendar: Calendar | None = None

    @property
    def join_timeout(self) -> int:
        return microseconds(self.settings.join_timeout)


class Entered(NamedTuple):
    """What a batch changes, the row that made each change, and for each row its outcome and the
    serial of its prediction, or -1. If it has ids: what is remembered of them, and their join."""

    changes: Changes = NO_CHANGES
    rows: Ints = np.zeros(0, np.int64)
    outcomes: JoinOutcomes = np.zeros(0, np.int8)
    serials: Ints = np.zeros(0, np.int64)
    updates: Updates | None = None
    join: Join | None = None

    @property
    def predictions(self) -> tuple[Changes, Ints]:
        """The changes that count a new prediction, and their rows."""
        new = (self.changes.previous == NEW).nonzero()[0]
        return self.changes.take(new), self.rows[new]


class ModelWriter(Struct, eq=False):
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
            ids = store.note("ids", key, StoredIds) or StoredIds()
            counters = store.note("tally", key, Counters) or Counters()
            segments = Segments(store.note("segments", key, list[Segment]) or ())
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
            writer.counters.gap = gap.merged_with(self.counters.gap)
        return writer

    def copy(self) -> "ModelWriter":
        return ModelWriter(self.name, self.ids, self.counters.copy(), self.segments)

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

    def absorb(self, partial: PartialPanes, rules: EntryRules, now: int) -> Panes:
        """Count partial panes, and give them with this model's segment numbers."""
        counters, room = self.counters, rules.room
        numbers = {WHOLE: WHOLE}
        used = {number for pane in partial.panes.values() for number in pane.summaries}
        for former in sorted(used - {WHOLE}):
            name, value = partial.segments[former - 1].field, partial.segments[former - 1].value
            (numbers[former],), room = self.number(name, [value], rules, room)
        panes: Panes = {}
        for place, pane in partial.panes.items():
            counters.cover(pane.first, pane.last, rules.settings.segment_names)
            table = new_table(rules.settings.sketch_spec)
            for former in pane.summaries:  # one by one, since several may pool
                table.add_summaries({numbers[former]: pane.summaries[former]})
            panes[place] = Pane(table, counters.rows, pane.first, pane.last, pane.features)
        count_partial(counters, partial, now)
        return panes

    def number(
        self, name: str, values: Sequence[str], rules: EntryRules, room: int
    ) -> tuple[list[int], int]:
        """The segment of each of these values of a field, and the room that is then left."""
        had = self.segments.named([name])
        if name == VERSION and rules.settings.has_versions:  # they take none of that room
            self.segments, numbers = self.segments.numbered(name, values, MAX_VERSIONS - had)
            return numbers, room
        field_room = min(room, rules.settings.shared(rules.config.limits.segment_values) - had)
        self.segments, numbers = self.segments.numbered(name, values, field_room)
        return numbers, room - (self.segments.named([name]) - had)


def enter_unless_too_heavy(
    writers: Sequence[ModelWriter], batch: Batch, arrival: Arrival, rules: EntryRules
) -> Entered:
    """Enter the rows of one commit, but for those of an id that is too heavy."""
    join = joining(writers, batch, arrival, rules)
    if not (join and len(heavy := _too_heavy(writers, batch, join))):
        return enter(writers, batch, arrival, rules, join)
    outcomes, entered = np.full(len(batch), TOO_HEAVY, np.int8), Entered()
    serials = np.full(len(batch), NONE)
    if len(rows := np.delete(np.arange(len(batch)), heavy)):
        entered = enter(writers, batch.take(rows), arrival.of(rows), rules)
        outcomes[rows], serials[rows] = entered.outcomes, entered.serials
    return entered._replace(rows=rows[entered.rows], outcomes=outcomes, serials=serials, join=join)


def joining(
    writers: Sequence[ModelWriter], batch: Batch, arrival: Arrival, rules: EntryRules
) -> Join | None:
    """The join of a batch, if it has any id. Nothing is changed yet."""
    if batch.ids and any(batch.ids):
        return Join(batch, [writer.ids for writer in writers], arrival, rules.settings)
    return None


def enter(
    writers: Sequence[ModelWriter],
    batch: Batch,
    arrival: Arrival,
    rules: EntryRules,
    join: Join | None = None,
) -> Entered:
    """Enter a batch that is sorted by model into the writer of each of its models."""
    counters, implied = [writer.counters for writer in writers], rules.settings.implied_label
    ranked = np.array([model.ranked for model in counters], np.int64)
    if join := join or joining(writers, batch, arrival, rules):
        events = _events(writers, batch, join.predicts, arrival, rules)
        changes, rows, serials, updates = join.finish(events, implied, ranked)
        entered = Entered(changes, rows, join.outcomes, serials, updates, join)
    else:
        events = _events(writers, batch, np.ones(len(batch), np.bool_), arrival, rules)
        changes = without_ids(events, batch.models.codes, implied, arrival.backfill, ranked)
        entered = Entered(
            changes, np.arange(len(batch)), np.zeros(len(batch), np.int8), events.serials
        )
    for model, count in zip(counters, ranked.tolist(), strict=True):
        model.ranked = count
    count_batch(counters, batch, arrival, entered.outcomes)
    if rules.settings.label_time_field:
        count_label_times(counters, batch, label_times(batch, rules.settings, NO_TIME))
    if entered.updates:
        for writer, update in zip(writers, entered.updates.by_model(), strict=True):
            if update.entries.size:
                writer.ids = writer.ids.updated(update)
                count_labels(writer.counters, update)
    return entered


def _too_heavy(writers: Sequence[ModelWriter], batch: Batch, join: Join) -> Ints:
    """The rows of the ids whose weight is far above their model's usual one."""
    if batch.weights is None and not any(writer.counters.log_weights for writer in writers):
        return np.zeros(0, np.int64)
    had = [(writer.counters.weighed, writer.counters.log_weights) for writer in writers]
    scores, logs = np.transpose(had) + weight_totals(batch)
    heaviest = MAX_SPREAD * np.exp(logs / np.maximum(scores, 1))
    return np.flatnonzero(join.weights > heaviest[batch.models.codes])


def _events(
    writers: Sequence[ModelWriter],
    batch: Batch,
    predicts: Mask,
    arrival: Arrival,
    rules: EntryRules,
) -> Changes:
    """Where each row would be counted. That is worked out only for those that predict."""
    size, rows, models = len(batch), predicts.nonzero()[0], batch.models.codes
    times = np.where(predicts & (batch.times != NO_TIME), batch.times, arrival.time)
    settings, fields, versions = rules.settings, batch.segments, None
    if settings.has_versions:
        versions = versions_of(batch, times, settings, rules.config.timezone)
        fields = fields | {VERSION: versions}
    _cover(writers, models[rows], times[rows], fields)
    segments = _segments(writers, fields, models, rows, rules)
    if versions:
        _note_versions(writers, models[rows], segments[rows, [*fields].index(VERSION)], times[rows])
    if settings.decisions:
        count_passes([writer.counters for writer in writers], batch, rows, settings)
    offsets = np.subtract([writer.counters.rows for writer in writers], batch.bounds[:-1])
    calendar = rules.calendar
    return Changes(
        batch.scores,
        np.ones(size) if batch.weights is None else batch.weights,
        times,
        calendar(times, predicts) if calendar else days_of(times, rules.config.timezone),
        np.arange(size) + offsets[models],
        np.full(size, UNRANKED),
        batch.labels,
        np.full(size, NEW, np.int8),
        segments,
        _feature_codes(batch, settings) if len(rows) else {},
        _amounts(batch, settings.amount) if settings.amount else None,
        batch.classes,
        np.zeros_like(batch.classes.truth) if batch.classes else None,
        treatments_of(batch, versions, settings),
    )


def _cover(
    writers: Sequence[ModelWriter], models: Ints, times: Ints, fields: Collection[str]
) -> None:
    """Note the span of the times of each model's predictions."""
    bounds = models.searchsorted(np.arange(len(writers) + 1))
    present = (bounds[:-1] < bounds[1:]).nonzero()[0]
    ends = (end.reduceat(times, bounds[present]).tolist() for end in (np.minimum, np.maximum))
    for model, first, last in zip(present.tolist(), *ends, strict=True):
        writers[model].counters.cover(first, last, fields)


def _note_versions(
    writers: Sequence[ModelWriter], models: Ints, numbers: Ints, times: Ints
) -> None:
    """Note the span of the times of each version, which is known by the number of its segment."""
    for pair, rows in groups(numbers * len(writers) + models):
        number, writer = pair // len(writers), writers[pair % len(writers)]
        span = int(times[rows].min()), int(times[rows].max())
        writer.counters.cover_version(writer.segments.known[number - 1].value, *span)


def _segments(
    writers: Sequence[ModelWriter],
    columns: Mapping[str, Coded],
    models: Ints,
    rows: Ints,
    rules: EntryRules,
) -> Ints:
    """A column for each field, with the segment of each of these rows."""
    room = rules.room
    fields = {
        name: Coded(values, codes[rows]).by_group(models[rows], len(writers))
        for name, (values, codes) in columns.items()
    }
    numbers: dict[str, list[int]] = {name: [] for name in fields}
    for model, writer in enumerate(writers):
        for name, (column, bounds) in fields.items():
            values = column.values[bounds[model] : bounds[model + 1]]
            found, room = writer.number(name, values, rules, room)
            numbers[name] += found
    segments = np.zeros((len(fields), len(models)), np.int64)
    for line, (name, (column, _)) in zip(segments, fields.items(), strict=True):
        line[rows] = np.array(numbers[name], np.int64)[column.codes]
    return segments.T


def _feature_codes(batch: Batch, settings: ModelConfig) -> dict[str, Codes]:
    columns = {**batch.features, **batch.segments}
    return {
        bins.key(name): binned(columns[name], bins)
        for name, bins in settings.feature_bins.items()
        if name in columns
    }


def _amounts(batch: Batch, name: str) -> Floats:
    """Before it was the amount, the field may have been a feature, and may then hold anything."""
    if (column := batch.field(name)) is None:
        return np.full(len(batch), NOT_KEPT)
    amounts = as_numbers(column)
    return np.where((amounts >= 0) & (amounts <= MAX_AMOUNT), amounts, np.nan)

"""One model's side of a commit: numbering its segments, joining its ids, counting both."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import exp
from typing import Any, NamedTuple

import numpy as np

from streameval.config import Config, ModelConfig
from streameval.errors import shown
from streameval.events.batch import NO_TIME, SPELLINGS, Batch, Coded
from streameval.events.features import as_numbers, binned
from streameval.monitor.changes import NEW, NO_CHANGES, UNRANKED, Changes
from streameval.monitor.days import days_of
from streameval.monitor.panes import Pane, Panes, PartialPanes
from streameval.monitor.storage import lately
from streameval.monitor.storage.counters import SIDES, Counters
from streameval.monitor.storage.ids import IdIndex, StoredIds, Update
from streameval.monitor.storage.store import Store
from streameval.monitor.summaries import WHOLE, Summaries
from streameval.monitor.write.join import Fate, Fates, Join, alone
from streameval.monitor.write.lives import Arrival
from streameval.monitor.write.segments import Segments
from streameval.report import Hint, Segment
from streameval.stats.amounts import MAX_AMOUNT, NOT_KEPT
from streameval.stats.arrays import UNLABELLED, Codes, Floats, Ints, Mask

Calendar = Callable[[Ints, Mask], Ints]  # from times, and which rows predict, to periods

# Moving a label leaves a rounding error of 1e-16 of its weight in the sums that it has left.
MAX_SPREAD = 1e8

MIXED_NEGATIVES = (
    "Both 0 and -1 have come as labels, and both count as negative. If -1 means unknown, "
    "name it in the setting indeterminate, or send null for it."
)
_NO_PREDICTIONS = (
    "Labels have come for this model, but no row has had a score. Unless its predictions are "
    "still to be read, check the model's name, and that the setting fields.score names the scores."
)
_SIMILAR_SEGMENTS = "These segments differ only in how they are written, but count apart"


class Rules(NamedTuple):
    """`room` is how many more segment values the process may take on. A `calendar` puts
    predictions in other periods than days."""

    config: Config
    settings: ModelConfig
    room: int
    calendar: Calendar | None = None


class Entered(NamedTuple):
    """What a batch changes and, if it has ids, the fate of each row, what is remembered, the row
    that made each change, and `Join.matched`."""

    changes: Changes
    fates: Fates | None = None
    update: Update | None = None
    rows: Ints | None = None
    matched: Mask | None = None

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
        """Of a build, without its recent ids; or, with no key, of a model that has no events."""
        if key is None:
            return cls(name, IdIndex(store.shelf))
        with store.lock:
            ids = store.notes("ids", StoredIds, key).get(key, StoredIds())
            counters = store.notes("tally", Counters, key).get(key, Counters())
            segments = Segments(store.notes("segments", list[Segment], key).get(key, ()))
        return cls(name, IdIndex.of(store.shelf, ids), counters, segments)

    def save(self, store: Store, key: str) -> None:
        """Inside a transaction. Recent ids are not part of this."""
        store.put("ids", key, self.ids.stored)
        store.put("tally", key, self.counters)
        store.put("segments", key, self.segments.known)

    def copy(self) -> "ModelWriter":
        return ModelWriter(self.name, self.ids, self.counters.copy(), self.segments.copy())

    @property
    def mixes_negatives(self) -> bool:
        return self.counters.spellings == sum(SPELLINGS.values())

    @property
    def hints(self) -> list[Hint]:
        hints = [Hint("mixed_negatives", MIXED_NEGATIVES)] if self.mixes_negatives else []
        if self.counters.events and not self.counters.last_prediction:
            hints.append(Hint("no_predictions", _NO_PREDICTIONS))
        if alike := self.segments.alike:
            pairs = "; ".join(
                f"{a.field} {shown(a.value)} and {shown(b.value)}" for a, b in alike[:3]
            )
            more = ", and more" if alike[3:] else ""
            hints.append(Hint("similar_segments", f"{_SIMILAR_SEGMENTS}: {pairs}{more}."))
        return hints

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
        weighed, log_weights = self._weighed(batch)
        heaviest = MAX_SPREAD * exp(log_weights / max(weighed, 1))
        join = Join(batch, self.ids, arrival)
        if not (heavy := join.weights > heaviest).any():
            return self.enter(batch, arrival, rules, join)
        fates, entered = np.full(len(batch), Fate.TOO_HEAVY, np.int8), Entered(NO_CHANGES)
        if len(rows := (~heavy).nonzero()[0]):
            shared = np.broadcast_to(arrival.shared, len(batch))[rows]
            entered = self.enter(batch.take(rows), arrival._replace(shared=shared), rules)
            fates[rows] = Fate.WHOLE if entered.fates is None else entered.fates
        return entered._replace(
            fates=fates, rows=rows[entered.sources], matched=join.matched & ~heavy
        )

    def enter(
        self, batch: Batch, arrival: Arrival, rules: Rules, join: Join | None = None
    ) -> Entered:
        counters, implied = self.counters, rules.settings.implied_label
        if batch.ids and any(batch.ids):
            join = join or Join(batch, self.ids, arrival)
            events = self._events(batch, join.predicts, arrival, rules)
            changes, rows, ranked, update = join.finish(events, implied, counters.ranked)
            entered = Entered(changes, join.fates(), update, rows, join.matched)
            self.ids = self.ids.updated(update) if update else self.ids
        else:
            events = self._events(batch, np.ones(len(batch), np.bool_), arrival, rules)
            changes, ranked = alone(events, implied, arrival.backfill, counters.ranked)
            entered = Entered(changes)
        counters.ranked += ranked
        is_own = np.full(len(batch), np.logical_not(arrival.shared))
        self._count(batch, entered.fates, arrival, is_own)
        self._count_lately(batch, entered, arrival, is_own)
        return entered

    def absorb(self, partial: PartialPanes, rules: Rules, now: int) -> Panes:
        """Count partial panes, and give them with this model's segment numbers."""
        counters, room = self.counters, rules.room
        numbers, row = {WHOLE: WHOLE}, np.zeros(1, np.int64)
        used = {number for pane in partial.panes.values() for number in pane.summaries}
        for theirs in sorted(used - {WHOLE}):
            name, value = partial.segments[theirs - 1].field, partial.segments[theirs - 1].value
            column, room = self._number(name, Coded([value], row), row, rules, room)
            numbers[theirs] = int(column[0])
        panes: Panes = {place: Pane(counters.rows) for place in partial.panes}
        for place, pane in partial.panes.items():
            counters.cover(pane.first, pane.last, rules.settings.segments)
            for theirs, summary in pane.summaries.items():  # one by one, since several may pool
                part = Pane(0, pane.first, pane.last, Summaries({numbers[theirs]: summary}))
                panes[place].add(part, rules.settings)
            panes[place].features = pane.features
        counters.rows += partial.events
        counters.events += partial.events
        counters.ranked += partial.ranked
        counters.first_arrival = counters.first_arrival or now
        counters.rows_lately = lately.added(counters.rows_lately, now // 10**6, partial.events)
        counters.scores_lately = counters.rows_lately
        counters.spellings |= partial.spellings
        counters.last_arrival = counters.last_event = counters.last_prediction = now
        if partial.has_labels:
            counters.last_label = now
        return panes

    def _may_be_heavy(self, batch: Batch) -> bool:
        weighted = batch.weights is not None or self.counters.log_weights
        return bool(weighted and batch.ids and any(batch.ids))

    def _weighed(self, batch: Batch) -> tuple[int, float]:
        """With this batch: how many scores there have been, and the sum of their weights' logs."""
        scored = batch.scores == batch.scores
        logs = 0 if batch.weights is None else float(np.log(batch.weights[scored]).sum())
        return self.counters.weighed + int(
            np.count_nonzero(scored)
        ), self.counters.log_weights + logs

    def _events(self, batch: Batch, predicts: Mask, arrival: Arrival, rules: Rules) -> Changes:
        size, rows, first = len(batch), predicts.nonzero()[0], self.counters.rows
        times = np.where(predicts & (batch.times != NO_TIME), batch.times, arrival.time)
        segments, room = np.zeros((len(batch.segments), size), np.int64), rules.room
        for line, (name, column) in zip(segments, batch.segments.items(), strict=True):
            line[rows], room = self._number(name, column, rows, rules, room)
        if len(own := times if len(rows) == size else times[rows]):
            self.counters.cover(int(own.min()), int(own.max()), batch.segments)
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
        own_room = min(room, rules.settings.shared(rules.config.limits.segment_values) - had)
        numbers = self.segments.number(name, column, rows, own_room)
        return numbers, room - (self.segments.named([name]) - had)

    def _count(self, batch: Batch, fates: Fates | None, arrival: Arrival, is_own: Mask) -> None:
        counters, scored = self.counters, batch.scores == batch.scores
        accepted = np.ones(len(batch), np.bool_) if fates is None else fates != Fate.DUPLICATE
        counters.weighed, counters.log_weights = self._weighed(batch)
        counters.rows += len(batch)
        counters.events += int(np.count_nonzero(accepted & is_own))
        counters.spellings |= int(np.bitwise_or.reduce(batch.spellings))
        has_one_time = isinstance(arrival.time, int)
        newest = arrival.time if has_one_time else int(arrival.time.max())
        counters.last_arrival = max(newest, counters.last_arrival or 0)
        latest = {
            "last_event": accepted & is_own,
            "last_prediction": accepted & scored,
            "last_label": accepted & (batch.labels != UNLABELLED),
        }
        for name, chosen in latest.items():
            if np.count_nonzero(chosen):
                setattr(counters, name, newest if has_one_time else int(arrival.time[chosen][-1]))
        if fates is not None and batch.ids:
            told = is_own | (accepted & (batch.labels != UNLABELLED))
            counts = np.bincount(fates[told], minlength=len(Fate)).tolist()
            for fate in (Fate.JOINED, Fate.CORRECTED, Fate.DUPLICATE):
                counters.join[fate.name.lower()] += counts[fate]
            for side, own in zip(SIDES, (scored, ~scored), strict=True):
                if len(rows := (own & (fates == Fate.WAITING)).nonzero()[0]):
                    counters.waited[side] = batch.ids[rows[-1]] or ""

    def _count_lately(self, batch: Batch, entered: Entered, arrival: Arrival, is_own: Mask) -> None:
        counters, seconds = self.counters, arrival.time // 10**6
        unscored = np.isnan(batch.scores)
        counters.first_arrival = counters.first_arrival or int(np.min(arrival.time))
        counters.rows_lately = _with_rows(counters.rows_lately, seconds, is_own)
        counters.scores_lately = _with_rows(counters.scores_lately, seconds, ~unscored)
        if not (entered.update and (fates := entered.fates) is not None):
            return
        apart = unscored & is_own & (fates < Fate.CORRECTED)
        counters.labels_lately = _with_rows(counters.labels_lately, seconds, apart)
        times, _, strays = entered.update.waits
        for time, change in zip(
            times[strays != 0].tolist(), strays[strays != 0].tolist(), strict=True
        ):
            counters.labels_lately = lately.amended(counters.labels_lately, time // 10**6, change)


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


def _with_rows(steps: lately.Lately, seconds: Any, chosen: Mask) -> lately.Lately:
    """They came at one time or, in a replay, each at its own."""
    if not (count := int(np.count_nonzero(chosen))):
        return steps
    if isinstance(seconds, int):
        return lately.added(steps, seconds, count)
    seconds = seconds[chosen]
    for own in np.split(seconds, np.diff(seconds // lately.STEP).nonzero()[0] + 1):
        steps = lately.added(lately.added(steps, int(own[0]), 0), int(own[-1]), len(own))
    return steps

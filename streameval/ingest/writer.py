"""The commit: everything that must be on disk before an event is acknowledged."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby
from operator import itemgetter
from typing import NamedTuple

from streameval.config import Config
from streameval.config.durations import microseconds
from streameval.errors import KeyConflict, shown
from streameval.events.batch import Batch
from streameval.events.lines import Lines
from streameval.events.row_counts import RowCounts
from streameval.events.validate import Decoded, too_many_models
from streameval.ingest.hints import MIXED_NEGATIVES, mixes_negatives
from streameval.ingest.id_generations import Arrival
from streameval.ingest.join import JoinOutcome, JoinOutcomes
from streameval.ingest.model_writer import ModelWriter, Rules
from streameval.ingest.models import Model, Models
from streameval.ingest.receipts import ReceiptBuilder, no_predictions
from streameval.ingest.rejections import Rejections, Sent
from streameval.ingest.segments import likeness
from streameval.ingest.sharing import ids_for_champion, labels_for_challengers
from streameval.panes.axes import LAST
from streameval.panes.series import Panes, PartialPanes
from streameval.results import Note, Receipt
from streameval.storage import batches, idempotency
from streameval.storage.counters import Gap
from streameval.storage.event_log import StoredEventLog
from streameval.storage.events import Events, Origin
from streameval.storage.grace import Clock
from streameval.storage.id_entries import IdExpiry
from streameval.storage.id_index import IdIndex
from streameval.storage.record import Record
from streameval.storage.stored_settings import StoredSettings

log = logging.getLogger(__name__)

_RUN_ROWS = 1 << 16
_OTHER_CLASSES = "the model's classes changed while this event was being read: send it again"


@dataclass(frozen=True, slots=True)
class Submission:
    """Events that get one answer. `key` is an idempotency key with the digest of its body;
    `positions` are a source's, committed with the events, and None removes one."""

    decoded: Decoded
    source: str
    backfill: bool = False
    key: tuple[str, str] | None = None
    positions: Mapping[str, object] = field(default_factory=dict)
    batch: str | None = None
    lines: Lines | None = None


_Open = tuple[Submission, ReceiptBuilder]  # a submission on its way to a receipt


class _Part(NamedTuple):
    """A sender is told only of its own rows, and not of those that its model has shared."""

    batch: Batch
    submission: Submission
    builder: ReceiptBuilder
    shared_by: str | None = None

    def sharing(self, rows: Batch, champion: str) -> "_Part":
        return _Part(rows, self.submission, ReceiptBuilder(RowCounts()), champion)


class Writer:
    def __init__(self, models: Models, config: Config, clock: Clock) -> None:
        self.models, self.config, self.clock = models, config, clock
        self.rejections = Rejections(models.store)

    def commit(self, submissions: Sequence[Submission], now: int) -> list[Receipt | KeyConflict]:
        """One transaction for all. Raises StoreUnavailable, and then nothing has changed."""
        with self.transaction(now) as commit:
            return commit.take(submissions)

    @contextmanager
    def transaction(self, now: int) -> Iterator["Commit"]:
        with self.models.store.lock:
            with self.models.transaction() as draft:
                yield (commit := Commit(self, draft, now))
            self.rejections = commit.rejections

    def expiry(self, model: Model, now: int) -> IdExpiry:
        settings = self.config.model(model.name)
        timeout = microseconds(settings.id_lifetime) + self.clock.outage(now)
        return model.expiry(settings, now, timeout, microseconds(settings.kept_for))


class Commit:
    """One transaction of the writer. `draft` holds the models as they will be after it."""

    def __init__(self, writer: Writer, draft: dict[str, Model], now: int) -> None:
        self.draft, self.rejections = draft, copy(writer.rejections)
        self._writer, self._models, self._store = writer, writer.models, writer.models.store
        self._config, self._now = writer.config, now
        self._room: int | None = None

    def take(self, submissions: Sequence[Submission]) -> list[Receipt | KeyConflict]:
        opened = self._opened(submissions)
        parts = [*self._parts(opened)]
        passed_on = self._labels_to_pass_on(parts)
        by_model: defaultdict[str, list[_Part]] = defaultdict(list)
        for part in parts:
            by_model[part.batch.model].append(part)
            for rows in passed_on.get(part.batch, ()):
                by_model[rows.model].append(part.sharing(rows, part.batch.model))
        for name in self._config.challengers():
            if name in by_model and (ids := self._enter(name, by_model.pop(name))):
                by_model[ids[0].batch.model][:0] = ids
        for name, model_parts in by_model.items():
            self._enter(name, model_parts)
        receipts = self._close(opened)
        return [
            receipts.get(id(submission)) or self._repeated(submission) for submission in submissions
        ]

    def absorb(
        self, partials: Mapping[str, PartialPanes], submission: Submission
    ) -> dict[str, Panes]:
        """The caller must save the panes that this gives. Their events count as not kept."""
        opened, panes = self._opened([submission]), {}
        for name, partial in partials.items():
            if model := self._editable(name):
                with self._rules(model, True) as rules:
                    panes[name] = model.writer.absorb(partial, rules, self._now)
                self._save(self._models.without_event_log(model))
            else:
                example = (0, too_many_models(name, self._config))
                opened[0][1].row_counts.reject("too_many_models", name, partial.events, [example])
        self._close(opened)
        return panes

    def forget(self, name: str) -> None:
        self._models.forget(self.draft, name)
        self.rejections.forget(name)

    def _is_outdated(self, batch: Batch) -> bool:
        settings, reader = self._config.model(batch.model), batch.reader
        read_as = (reader.names, reader.multilabel) if reader else ((), False)
        return read_as != (settings.classes, settings.multilabel)

    def _parts(self, opened: list[_Open]) -> Iterator[_Part]:
        for submission, builder in opened:
            for batch in submission.decoded.batches:
                if self._is_outdated(batch):
                    examples = ((int(line), _OTHER_CLASSES) for line in batch.lines)
                    builder.row_counts.reject("malformed", batch.model, len(batch), examples)
                else:
                    yield _Part(batch, submission, builder)

    def _labels_to_pass_on(self, parts: list[_Part]) -> dict[Batch, list[Batch]]:
        """For each batch of a champion, the rows that its challengers get."""
        passed_on: dict[Batch, list[Batch]] = {}
        champions = {self._config.model(name).challenges for name in self._config.challengers()}
        for name in filter(None, champions):
            sent = [part.batch for part in parts if part.batch.model == name and part.batch.ids]
            if not sent:
                continue
            index, arrival = IdIndex(self._store.blocks), Arrival(self._now)
            if model := self.draft.get(name):
                index = model.writer.ids
                arrival = Arrival(self._now, *self._writer.expiry(model, self._now))
            passed_on |= labels_for_challengers(sent, self._config, index, arrival)
        return passed_on

    def _editable(self, name: str) -> Model | None:
        """A copy of a model to work on, or a new one if the limit leaves room."""
        if model := self.draft.get(name):
            return replace(model, writer=model.writer.copy())
        if len({name, *self.draft, *self._config.models}) > self._config.limits.models:
            return None
        gap = self._store.notes("gap", Gap).get("")  # its first events may lie in that
        record = Record(self._store.new_key(), StoredSettings.of(self._config, name), gap=gap)
        model = Model(record, ModelWriter.load(self._store, name, None))
        return (
            model.with_event_log(StoredEventLog()) if self._config.model(name).kept_for else model
        )

    def _save(self, model: Model) -> None:
        writer, key, before = model.writer, model.record.live, self.draft.get(model.name)
        self._store.put("tally", key, writer.counters)
        if len(writer.segments.known) > (len(before.writer.segments.known) if before else 0):
            self._store.put("segments", key, writer.segments.known)
        if mixes_negatives(writer.counters) and not (
            before and mixes_negatives(before.writer.counters)
        ):
            log.warning("model %s: %s", shown(model.name), MIXED_NEGATIVES)
        self.draft[model.name] = model

    @contextmanager
    def _rules(self, model: Model, segmented: bool) -> Iterator[Rules]:
        """Keeps track of the room for segment values, which all models share."""
        settings, named = model.settings(self._config), model.writer.segments.named
        if segmented and self._room is None:
            others = self._models.segment_room(self._config, self.draft, but=model.name)
            self._room = others - named(settings.segments)
        had = named(settings.segments)
        yield Rules(self._config, settings, self._room or 0)
        if self._room:
            self._room -= named(settings.segments) - had

    def _opened(self, submissions: Sequence[Submission]) -> list[_Open]:
        """Leaves out those whose key has been seen, be it within this same group."""
        opened, keys = [], set()
        for submission in submissions:
            if submission.key:
                key = submission.key[0]
                if key in keys or idempotency.find(self._store, key, self._now):
                    continue
                keys.add(key)
            opened.append((submission, ReceiptBuilder(submission.decoded.row_counts)))
        return opened

    def _enter(self, name: str, parts: list[_Part]) -> list[_Part]:
        """Gives what a challenger passes back to its champion."""
        if (model := self._editable(name)) is None:
            message = too_many_models(name, self._config)
            for batch, _, builder, _ in parts:
                examples = ((int(line), message) for line in batch.lines)
                builder.row_counts.reject("too_many_models", name, len(batch), examples)
            return []
        # With one event left out, the earlier ones could not be replayed up to the present.
        if not (self._config.model(name).kept_for or model.record.stale):
            model = self._models.without_event_log(model)
        passed_back: list[_Part] = []
        for run in _runs(parts):
            model, ids = self._enter_run(model, run)
            passed_back += ids
        if name not in self.draft and model.writer.counters.events:
            self._doubt_name(model.writer, parts)
        self._save(model)
        return passed_back

    def _enter_run(self, model: Model, run: list[_Part]) -> tuple[Model, list[_Part]]:
        batch, backfill = Batch.joined([part.batch for part in run]), run[0].submission.backfill
        expiry = self._writer.expiry(model, self._now) if batch.ids else IdExpiry(LAST, LAST)
        origins = [
            Origin(sum(len(part.batch) for part in same), self._now, *expiry, backfill, *names)
            for names, same in groupby(run, lambda part: (part.submission.batch, part.shared_by))
        ]
        events = Events.of(batch, origins)
        with self._rules(model, bool(batch.segments)) as rules:
            arrival = Arrival(self._now, *expiry, backfill, events.shared, rules.patience)
            entered = model.writer.admit(batch, arrival, rules)
        if batch.ids and rules.settings.label_timeout is None and not model.record.stale:
            # These rows need no older id than they met, so a trim for size can let those go.
            # The index of a stale model may lack some that its rebuild will meet.
            needless = min(entered.oldest_known, self._now) - 1
            events = events.needing(expiry.latest(IdExpiry(needless, needless)))
        start, outcomes, matched, ids = 0, entered.outcomes, entered.matched, list[_Part]()
        for part in run:
            span = slice(start, start := start + len(part.batch))
            part.builder.add(
                part.batch, None if outcomes is None else outcomes[span], rules, self._now
            )
            if matched is not None:
                for rows in ids_for_champion(part.batch, matched[span], self._config):
                    ids.append(part.sharing(rows, rows.model))
        if sharers := {part.shared_by or "" for part in run} - {"", *model.record.champions}:
            model = model.noting(champions=(*model.record.champions, *sorted(sharers)))
        return self._keep(self._models.record(model, entered), events, outcomes), ids

    def _keep(self, model: Model, events: Events, outcomes: JoinOutcomes | None) -> Model:
        if outcomes is not None:
            events = events.where(outcomes != JoinOutcome.TOO_HEAVY)
        position = model.event_log.stop if model.event_log else None
        for origin in events.origins:
            if origin.batch:
                rows = 0 if origin.shared_by else origin.rows
                batches.add(self._store, origin.batch, model.name, rows, self._now, position)
        return self._models.keep(model, events) if model.event_log and events.origins else model

    def _doubt_name(self, new: ModelWriter, parts: list[_Part]) -> None:
        """A slip in a name makes a model, and its events are missed by the one that was meant."""
        others = [name for name in {*self.draft, *self._config.models} if name != new.name]
        if new.counters.last_prediction is None:
            log.warning("%s", no_predictions(new.name, others, self._config))
        elif alike := [name for name in others if likeness(name) == likeness(new.name)]:
            message = f"the model {shown(new.name)} is new, and counts apart from {shown(alike[0])}"
            log.warning("%s", message)
            for batch, _, builder, _ in parts:
                builder.row_counts.note(Note("similar_model", len(batch), message, new.name))

    def _close(self, opened: list[_Open]) -> dict[int, Receipt]:
        """The receipt of each submission, by its id."""
        receipts = {}
        for submission, builder in opened:
            builder.close(self.draft, self._config, self._now)
            receipts[id(submission)] = receipt = builder.row_counts.receipt()
            if submission.key:
                idempotency.put(self._store, *submission.key, receipt, self._now)
            for name, position in submission.positions.items():
                if position is None:
                    self._store.drop("position", name)
                else:
                    self._store.put("position", name, position)
        sent = (
            Sent(submission.source, submission.lines, builder.row_counts)
            for submission, builder in opened
        )
        if rejecting := [rows for rows in sent if rows.row_counts.rejections]:
            models, most = {*self.draft, *self._config.models}, self._config.limits.models
            self.rejections.add(rejecting, models, most, self._now)
        return receipts

    def _repeated(self, submission: Submission) -> Receipt | KeyConflict:
        assert submission.key
        key, digest = submission.key
        answer = idempotency.find(self._store, key, self._now)
        if answer and answer[0] == digest:
            return answer[1]
        return KeyConflict("this Idempotency-Key came before with another body: use a new key")


def _runs(parts: list[_Part]) -> Iterator[list[_Part]]:
    """Batches to enter as one: decoded under the same settings, and few enough to bound memory."""
    rows = accumulate(len(part.batch) for part in parts)
    keys = (
        (end // _RUN_ROWS, submission.backfill, [*batch.segments], [*batch.features])
        for end, (batch, submission, *_) in zip(rows, parts, strict=True)
    )
    for _, run in groupby(zip(keys, parts, strict=True), itemgetter(0)):
        yield [part for _, part in run]

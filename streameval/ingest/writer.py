"""The commit: everything that must be on disk before an event is acknowledged."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy

import numpy as np
from msgspec.structs import replace

from streameval.config import Config
from streameval.config.durations import microseconds
from streameval.errors import KeyConflict, shown
from streameval.events.batch import Batch
from streameval.events.validate import too_many_models
from streameval.ingest.counting import MIXED_NEGATIVES, mixes_negatives
from streameval.ingest.join import Arrival
from streameval.ingest.join_loop import TOO_HEAVY
from streameval.ingest.model_writer import Entered, EntryRules, ModelWriter, enter_unless_too_heavy
from streameval.ingest.models import Model, Models
from streameval.ingest.receipts import Receipts, SentRows
from streameval.ingest.rejections import Rejections
from streameval.ingest.sharing import ids_for_champion, labels_for_challengers
from streameval.ingest.submissions import MergedParts, Part, Submission, merged_parts, parts_of
from streameval.panes.axes import LAST
from streameval.panes.series import Panes, PartialPanes
from streameval.results import Receipt
from streameval.storage import events, idempotency
from streameval.storage.counters import Gap
from streameval.storage.event_log import StoredEventLog
from streameval.storage.grace import Clock
from streameval.storage.id_entries import IdExpiry
from streameval.storage.id_index import IdIndex
from streameval.storage.record import Record
from streameval.storage.stored_settings import StoredSettings

log = logging.getLogger(__name__)

_OTHER_CLASSES = "the model's classes changed while this event was being read: send it again"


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
        return self.expiries([model], now)[0]

    def expiries(self, models: Sequence[Model], now: int) -> list[IdExpiry]:
        """Of models that share their settings."""
        settings = self.config.model(models[0].name)
        timeout = microseconds(settings.id_lifetime) + self.clock.outage(now)
        kept_for = microseconds(settings.kept_for)
        return [model.expiry(settings, now, timeout, kept_for) for model in models]


class Commit:
    """One transaction of the writer. `draft` holds the models as they will be after it."""

    def __init__(self, writer: Writer, draft: dict[str, Model], now: int) -> None:
        self.draft, self.rejections = draft, copy(writer.rejections)
        self._writer, self._models, self._store = writer, writer.models, writer.models.store
        self._config, self._now = writer.config, now
        self._room: int | None = None
        self._edited: dict[str, None] = {}  # the names of the models that have their own writer

    def take(self, submissions: Sequence[Submission]) -> list[Receipt | KeyConflict]:
        opened, receipts = self._open(submissions)
        by_group = self._grouped(parts_of(opened, receipts.accounts), receipts)
        for name in self._config.borrowers():
            if ids := self._enter(by_group.pop(name, []), receipts):
                by_group[ids[0].batch.model][:0] = ids
        for parts in by_group.values():
            self._enter(parts, receipts)
        answers = self._close(opened, receipts)
        return [
            answers.get(id(submission)) or self._repeated(submission) for submission in submissions
        ]

    def absorb(
        self, partials: Mapping[str, PartialPanes], submission: Submission
    ) -> dict[str, Panes]:
        """The caller must save the panes that this gives. Their events count as not kept."""
        (opened, receipts), panes = self._open([submission]), {}
        for name, partial in partials.items():
            if self._edit(name):
                model = self.draft[name] = self._models.without_event_log(self.draft[name])
                with self._rules([model]) as rules:
                    panes[name] = model.writer.absorb(partial, rules, self._now)
            else:
                example = (0, too_many_models(name, self._config))
                receipts.accounts[0].reject("too_many_models", name, partial.events, [example])
        self._close(opened, receipts)
        return panes

    def forget(self, name: str) -> None:
        self._models.forget(self.draft, name)
        self.rejections.forget(name)

    def _open(self, submissions: Sequence[Submission]) -> tuple[list[Submission], Receipts]:
        """Leaves out those whose key has been seen, be it within this same group."""
        opened, keys = [], set()
        for submission in submissions:
            if submission.key:
                key = submission.key[0]
                if key in keys or idempotency.find(self._store, *submission.key, self._now):
                    continue
                keys.add(key)
            opened.append(submission)
        decoded = (submission.decoded.row_counts for submission in opened)
        scopes = (submission.scope for submission in opened)
        return opened, Receipts(decoded, scopes, self._config, self._now)

    def _grouped(self, parts: Iterable[Part], receipts: Receipts) -> dict[str | None, list[Part]]:
        """Under its name for a model that is entered alone, and else under its pattern or None.

        Until it is rebuilt, a stale model may read its events by its former settings.
        """
        config = self._config
        champions = {config.model(name).lender for name in config.borrowers()}
        stale = [name for name, model in self.draft.items() if model.record.stale]
        alone, pieces = {*config.models, *champions, *stale}, []
        for part in parts:
            names = part.batch.models.values
            are_alike = not config.patterns or len({*map(config.key_of, names)}) == 1
            pieces += [part] if are_alike and alone.isdisjoint(names) else part.by_model()
        pieces = [part for part in pieces if not self._refuse_outdated(part.sent)]
        # Champions go first, so that a challenger's own label wins over one shared in this commit.
        pieces.sort(key=lambda part: part.batch.models.values[0] not in champions)
        passed_on: dict[Batch, list[Batch]] = {}
        for champion in filter(None, champions):
            passed_on |= self._labels_to_pass_on(champion, pieces)
        by_group: defaultdict[str | None, list[Part]] = defaultdict(list)
        for part in pieces:
            name = part.batch.models.values[0]
            by_group[name if name in alone else config.key_of(name)].append(part)
            for rows in passed_on.get(part.batch, ()):
                shared = Part(receipts.unsent(rows), part.provenance._replace(shared_by=name))
                by_group[rows.model].append(shared)
        return by_group

    def _refuse_outdated(self, sent: SentRows) -> bool:
        """Reject rows that were read with other classes than their models now have."""
        settings, reader = self._config.model(sent.batch.models.values[0]), sent.batch.reader
        read_as = (reader.names, reader.multilabel) if reader else ((), False)
        if is_outdated := read_as != (settings.classes, settings.multilabel):
            sent.reject(np.ones(len(sent.batch), np.bool_), "malformed", lambda _: _OTHER_CLASSES)
        return is_outdated

    def _labels_to_pass_on(self, champion: str, parts: list[Part]) -> dict[Batch, list[Batch]]:
        """For each batch of a champion, the rows that its challengers get."""
        sent = [part.batch for part in parts if champion in part.batch.models.values]
        if not (sent := [batch for batch in sent if batch.ids]):
            return {}
        index, arrival = IdIndex(self._store.blocks), Arrival(self._now)
        if model := self.draft.get(champion):
            index = model.writer.ids
            arrival = Arrival(self._now, *self._writer.expiry(model, self._now))
        return labels_for_challengers(sent, self._config, index, arrival)

    def _edit(self, name: str) -> bool:
        """Give a model of the draft a writer of its own, or make a new model. False if the limit
        leaves no room for that."""
        if name in self._edited:
            return True
        is_kept = self._config.model(name).kept_for
        if model := self.draft.get(name):
            model = replace(model, writer=model.writer.copy())
        elif self._config.has_room_for(name, self.draft):
            gap = self._store.note("gap", "", Gap)  # its first events may lie in that
            record = Record(self._store.new_key(), StoredSettings.of(self._config, name), gap=gap)
            model = Model(record, ModelWriter.load(self._store, name, None))
            model = model.with_event_log(StoredEventLog(number=self._store.number))
        else:
            return False
        # With one event left out, the earlier ones could not be replayed up to the present.
        if not (is_kept or model.record.stale):
            model = self._models.without_event_log(model)
        self.draft[name], self._edited[name] = model, None
        return True

    @contextmanager
    def _rules(self, models: list[Model]) -> Iterator[EntryRules]:
        """Keeps track of the room for segment values, which all models share."""
        settings = models[0].settings(self._config)
        if not settings.segments:
            yield EntryRules(self._config, settings, 0)
            return
        if self._room is None:
            self._room = self._models.segment_room(self._config, self.draft)
        had = sum(model.writer.segments.named(settings.segments) for model in models)
        yield EntryRules(self._config, settings, self._room)
        self._room -= sum(model.writer.segments.named(settings.segments) for model in models) - had

    def _enter(self, parts: list[Part], receipts: Receipts) -> list[Part]:
        """Gives what a challenger passes back to its champion."""
        passed_back = []
        for merged in merged_parts(
            [part for part in map(self._with_room, parts) if len(part.batch)]
        ):
            entered = self._enter_merged(merged)
            settings = self._config.model(merged.sent.batch.models.values[0])
            receipts.add(merged.sent, entered.outcomes, settings.retention)
            if settings.lender and entered.join:
                matched = entered.join.matched & (entered.outcomes != TOO_HEAVY)
                for place, provenance in enumerate(merged.provenances):
                    chosen = matched & (merged.places == place)
                    for ids in ids_for_champion(merged.sent.batch, chosen, self._config):
                        back = provenance._replace(shared_by=settings.lender)
                        passed_back.append(Part(receipts.unsent(ids), back))
        return passed_back

    def _with_room(self, part: Part) -> Part:
        """Without the rows of the models that are past the limit, which are rejected."""
        names, models = part.batch.models
        if all(has_room := [*map(self._edit, names)]):
            return part
        refused, config = ~np.array(has_room)[models], self._config
        part.sent.reject(
            refused, "too_many_models", lambda row: too_many_models(names[models[row]], config)
        )
        return part.at((~refused).nonzero()[0])

    def _enter_merged(self, merged: MergedParts) -> Entered:
        """Join, count and store its rows. The array work is done once for all of its models."""
        batch, now, backfill = merged.sent.batch, self._now, merged.provenances[0].backfill
        models, bounds = [self.draft[name] for name in batch.models.values], batch.bounds
        expiries = np.full((len(models), 2), LAST)
        shared = np.array([bool(provenance.shared_by) for provenance in merged.provenances])[
            merged.places
        ]
        with self._rules(models) as rules:
            arrival = Arrival(now, LAST, LAST, backfill, shared, rules.join_timeout)
            if batch.ids:
                expiries[:] = self._writer.expiries(models, now)
                timed_out, trimmed = expiries.T.take(batch.models.codes, axis=1)
                arrival = arrival._replace(timed_out=timed_out, trimmed=trimmed)
            entered = enter_unless_too_heavy(
                [model.writer for model in models], batch, arrival, rules
            )
        keys = [model.record.live for model in models]
        self._models.add_changes(keys, entered.changes, entered.rows.searchsorted(bounds).tolist())
        if batch.ids and rules.settings.label_timeout is None and not models[0].record.stale:
            # These rows need no older id than they met, so a trim for size can let those go.
            # The index of a stale model may lack some that its rebuild will meet.
            oldest = entered.join.oldest_met(expiries[:, 0]) if entered.join else now
            expiries = np.maximum(expiries.T, np.minimum(oldest, now) - 1).T
        kept = (entered.outcomes != TOO_HEAVY).nonzero()[0]
        packed = events.packed(batch.take(kept), merged.origins(kept, now, expiries.tolist()))
        updates = entered.updates.packed() if entered.updates else [None] * len(models)
        for model, of_events, of_ids in zip(models, packed, updates, strict=True):
            self.draft[model.name] = self._models.with_rows(model, of_events, of_ids)
        return entered

    def _close(self, opened: list[Submission], receipts: Receipts) -> dict[int, Receipt]:
        """Save what is left to save, and give the receipt of each submission by its id."""
        known = {*self._models.all, *self._config.models}
        for name in self._edited:
            self._save(writer := self.draft[name].writer)
            if name not in self._models.all and writer.counters.events:
                receipts.doubt_name(writer, [*known - {name}])
                known.add(name)
        receipts.close(self.draft)
        answers, rejecting = {}, []
        for submission, account in zip(opened, receipts.accounts, strict=False):
            answers[id(submission)] = receipt = account.receipt()
            if submission.key:
                idempotency.put(self._store, *submission.key, receipt, self._now)
            for name, position in submission.positions.items():
                if position is None:
                    self._store.drop("position", name)
                else:
                    self._store.put("position", name, position)
            if account.rejections:
                rejecting.append((submission, account))
        if rejecting:
            models, most = {*self.draft, *self._config.models}, self._config.limits.models
            self.rejections.add(rejecting, models, most, self._now)
        return answers

    def _save(self, writer: ModelWriter) -> None:
        key, before = self.draft[writer.name].record.live, self._models.all.get(writer.name)
        self._store.put("tally", key, writer.counters)
        if len(writer.segments.known) > (len(before.writer.segments.known) if before else 0):
            self._store.put("segments", key, writer.segments.known)
        if mixes_negatives(writer.counters) and not (
            before and mixes_negatives(before.writer.counters)
        ):
            log.warning("model %s: %s", shown(writer.name), MIXED_NEGATIVES)

    def _repeated(self, submission: Submission) -> Receipt | KeyConflict:
        assert submission.key
        answer = idempotency.find(self._store, *submission.key, self._now)
        assert answer
        return answer

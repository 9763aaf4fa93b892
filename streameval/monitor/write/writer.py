"""The commit: everything that must be on disk before an event is acknowledged."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from operator import itemgetter
from typing import Any

from streameval.config import Config
from streameval.config.durations import microseconds
from streameval.errors import KeyConflict, shown
from streameval.events.batch import Batch
from streameval.events.times import as_datetime
from streameval.events.validate import Decoded, too_many_models
from streameval.monitor.changes import Changes
from streameval.monitor.panes import Panes, PartialPanes
from streameval.monitor.storage.counters import Counters
from streameval.monitor.storage.layout import Layout
from streameval.monitor.storage.store import Store
from streameval.monitor.write.model_writer import ModelWriter
from streameval.monitor.write.receipts import Teller, no_predictions
from streameval.monitor.write.rejections import Rejections
from streameval.monitor.write.segments import Segments, likeness
from streameval.report import Note, Receipt, Segment

log = logging.getLogger(__name__)

_KEY_LIFETIME = 24 * 3600 * 10**6
_SWEEP = 5000  # rows that one step of expiry may delete, which keeps commits waiting briefly
_RUN_ROWS = 10_000
_ROW_COST = 2048  # replaying a journal row takes as long as this many more bytes would


@dataclass(frozen=True, slots=True)
class Submission:
    """Events that get one answer. `key` is an idempotency key with the digest of its body;
    `positions` are a source's, committed with the events, and None removes one."""

    decoded: Decoded
    source: str
    backfill: bool = False
    key: tuple[str, str] | None = None
    positions: Mapping[str, object] = field(default_factory=dict)


_Open = tuple[Submission, Teller]  # a submission on its way to a receipt
_Part = tuple[Batch, Submission, Teller]


def _runs(parts: list[_Part]) -> Iterator[tuple[tuple[Any, ...], list[_Part]]]:
    """Batches to enter as one: decoded under the same settings, and few enough to bound memory."""
    rows = accumulate(len(batch) for batch, _, _ in parts)
    keys = (
        (end // _RUN_ROWS, submission.backfill, *batch.segments)
        for end, (batch, submission, _) in zip(rows, parts, strict=True)
    )
    for (_, *kind), run in groupby(zip(keys, parts, strict=True), itemgetter(0)):
        yield tuple(kind), [part for _, part in run]


class Writer:
    def __init__(self, store: Store, config: Config) -> None:
        self.store, self.config = store, config
        self.pending: defaultdict[str, list[Changes]] = defaultdict(list)  # not yet folded
        self.pending_rows = 0
        self.journal_bytes = 0
        self._load()

    def commit(self, submissions: Sequence[Submission], now: int) -> list[Receipt | KeyConflict]:
        """One transaction for all. Raises StoreUnavailable, and then nothing has changed."""
        with self.transaction():
            opened = self._opened(submissions, now)
            journal = list(self._enter(opened, now))
            written = sum(self.store.append(*row) + _ROW_COST for row in journal)
            receipts = self._close(opened, now)
            outcomes = [receipts.get(id(each)) or self._repeated(each, now) for each in submissions]
        self.journal_bytes += written
        for model, changes in journal:
            self.queue(model, changes)
        return outcomes

    def absorb(
        self, partials: Mapping[str, PartialPanes], submission: Submission, now: int
    ) -> dict[str, Panes]:
        """Inside a transaction, in which the caller must save the panes that this gives."""
        opened, panes = self._opened([submission], now), {}
        for name, digest in partials.items():
            if model_writer := self.model_writer(name):
                panes[name] = model_writer.absorb(digest, self.config, now, self.segment_room())
                self.store.put("tally", name, model_writer.counters)
                self.store.put("segments", name, model_writer.segments.known)
            else:
                example = (0, too_many_models(name, self.config))
                opened[0][1].account.reject("too_many_models", name, digest.events, [example])
        self._close(opened, now)
        return panes

    def queue(self, model: str, changes: Changes) -> None:
        self.pending[model].append(changes)
        self.pending_rows += len(changes.scores) + 20

    def expire(self, now: int) -> bool:
        """One short step of forgetting old ids and keys. Says whether more may be left."""
        with self.transaction():
            room = _SWEEP - self.store.drop_answers(now - _KEY_LIFETIME, _SWEEP)
            for name, model_writer in self.models.items():
                timeout = microseconds(self.config.model(name).label_timeout)
                if room and (count := model_writer.expire(now - timeout, room)):
                    room -= count
                    self.store.put("tally", name, model_writer.counters)
        return not room

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The counters change freely inside; if it fails, they are read from the store again."""
        self.refresh()
        try:
            with self.store.transaction():
                yield
        except BaseException:
            self._stale = True
            raise

    def refresh(self) -> None:
        if self._stale:
            self._load()

    def model_writer(self, name: str) -> ModelWriter | None:
        """Inside a transaction: the model's writer, made now if the limit leaves room."""
        if name not in self.models:
            if len({name, *self.models, *self.config.models}) > self.config.limits.models:
                return None
            number = max((each.counters.number for each in self.models.values()), default=0) + 1
            self.models[name] = ModelWriter(name, Counters(number), self.store)
            self.store.put("layout", name, Layout.of(self.config, name))
        return self.models[name]

    def segment_room(self) -> int:
        return self.config.limits.segments - sum(
            model_writer.segments.named(self.config.model(name).segments)
            for name, model_writer in self.models.items()
        )

    def _load(self) -> None:
        segments = self.store.notes("segments", list[Segment])
        self.models = {
            name: ModelWriter(name, counters, self.store, Segments(segments.get(name, ())))
            for name, counters in self.store.notes("tally", Counters).items()
        }
        self.rejections = Rejections(self.store)
        self._stale = False

    def _opened(self, submissions: Sequence[Submission], now: int) -> list[_Open]:
        """Leaves out those whose key has been seen, be it within this same group."""
        opened, keys = [], set()
        for submission in submissions:
            if submission.key:
                key = submission.key[0]
                if key in keys or self.store.answer(key, now - _KEY_LIFETIME):
                    continue
                keys.add(key)
            opened.append((submission, Teller(submission.decoded.account)))
        return opened

    def _enter(self, opened: list[_Open], now: int) -> Iterator[tuple[str, Changes]]:
        by_model: defaultdict[str, list[_Part]] = defaultdict(list)
        for submission, teller in opened:
            for batch in submission.decoded.batches:
                by_model[batch.model].append((batch, submission, teller))
        room = None
        for name, parts in by_model.items():
            is_new = name not in self.models
            if (model_writer := self.model_writer(name)) is None:
                message = too_many_models(name, self.config)
                for batch, _, teller in parts:
                    examples = ((int(line), message) for line in batch.lines)
                    teller.account.reject("too_many_models", name, len(batch), examples)
                continue
            known = len(model_writer.segments.known)
            for (backfill, *fields), run in _runs(parts):
                if fields and room is None:
                    room = self.segment_room()
                had = model_writer.segments.named(fields)
                changes = self._enter_run(model_writer, run, bool(backfill), room or 0, now)
                if room:
                    room -= model_writer.segments.named(fields) - had
                if len(changes.scores):
                    yield name, changes
            if is_new:
                self._doubt_name(model_writer, parts)
            self.store.put("tally", name, model_writer.counters)
            if len(model_writer.segments.known) > known:
                self.store.put("segments", name, model_writer.segments.known)

    def _enter_run(
        self, model_writer: ModelWriter, run: list[_Part], backfill: bool, room: int, now: int
    ) -> Changes:
        batch = Batch.joined([batch for batch, _, _ in run])
        changes, fates = model_writer.enter(batch, self.config, now, backfill=backfill, room=room)
        start = 0
        for part, _, teller in run:
            teller.add(part, None if fates is None else fates[start : start + len(part)])
            start += len(part)
        return changes

    def _doubt_name(self, new: ModelWriter, parts: list[_Part]) -> None:
        """A slip in a name makes a model, and its events are missed by the one that was meant."""
        others = [name for name in {*self.models, *self.config.models} if name != new.name]
        if new.counters.last_prediction is None:
            log.warning("%s", no_predictions(new.name, others, self.config))
        elif alike := [name for name in others if likeness(name) == likeness(new.name)]:
            message = f"the model {shown(new.name)} is new, and counts apart from {shown(alike[0])}"
            log.warning("%s", message)
            for batch, _, teller in parts:
                teller.account.note(Note("similar_model", len(batch), message, new.name))

    def _close(self, opened: list[_Open], now: int) -> dict[int, Receipt]:
        """The receipt of each submission, by its id."""
        receipts = {}
        for submission, teller in opened:
            teller.close(self.models, self.config)
            receipts[id(submission)] = receipt = teller.account.receipt()
            self._note_answer(submission, receipt, now)
        if rejecting := [(each.source, t.account) for each, t in opened if t.account.rejections]:
            models = {*self.models, *self.config.models}
            self.rejections.add(rejecting, models, self.config.limits.models, as_datetime(now))
        return receipts

    def _note_answer(self, submission: Submission, receipt: Receipt, now: int) -> None:
        if submission.key:
            self.store.put_answer(*submission.key, receipt, now)
        for name, position in submission.positions.items():
            if position is None:
                self.store.drop("position", name)
            else:
                self.store.put("position", name, position)

    def _repeated(self, submission: Submission, now: int) -> Receipt | KeyConflict:
        assert submission.key
        key, digest = submission.key
        answer = self.store.answer(key, now - _KEY_LIFETIME)
        if answer and answer[0] == digest:
            return answer[1]
        return KeyConflict("this Idempotency-Key came before with another body: use a new key")

"""The commit: everything that must be on disk before an event is acknowledged."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from operator import itemgetter
from typing import Any

import msgspec

from streameval.config import Config
from streameval.config.durations import microseconds
from streameval.errors import KeyConflict
from streameval.events.batch import Batch, Decoded, Rejections
from streameval.events.validate import too_many_models
from streameval.events.values import as_datetime
from streameval.monitor.changes import Changes
from streameval.monitor.join import Tally
from streameval.monitor.layout import Layout
from streameval.monitor.ledger import Ledger
from streameval.monitor.panes import Digest, Panes
from streameval.monitor.segments import Segments
from streameval.monitor.store import Store
from streameval.report import Receipt, RecentRejection, Segment

_KEY_LIFETIME = 24 * 3600 * 10**6
_RECENT_REJECTIONS = 100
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


class Rejected(msgspec.Struct, frozen=True):
    counts: dict[str, int] = {}
    recent: list[RecentRejection] = []


@dataclass(slots=True)
class _Account:
    """A submission on its way to a receipt."""

    submission: Submission
    rejections: Rejections = field(default_factory=Rejections)
    accepted: int = 0
    duplicates: int = 0

    def receipt(self) -> Receipt:
        rejected = self.rejections
        return Receipt(self.accepted, self.duplicates, rejected.counts.total(), rejected.examples)


_Part = tuple[Batch, _Account]


def _runs(parts: list[_Part]) -> Iterator[tuple[tuple[Any, ...], list[_Part]]]:
    """Batches to enter as one: decoded under the same settings, and few enough to bound memory."""
    rows = accumulate(len(batch) for batch, _ in parts)
    keys = (
        (end // _RUN_ROWS, account.submission.backfill, *batch.segments)
        for end, (batch, account) in zip(rows, parts, strict=True)
    )
    for (_, *kind), run in groupby(zip(keys, parts, strict=True), itemgetter(0)):
        yield tuple(kind), [part for _, part in run]


class Intake:
    def __init__(self, store: Store, config: Config) -> None:
        self.store, self.config = store, config
        self.pending: defaultdict[str, list[Changes]] = defaultdict(list)  # not yet folded
        self.pending_rows = 0
        self.journal_bytes = 0
        self._load()

    def commit(self, submissions: Sequence[Submission], now: int) -> list[Receipt | KeyConflict]:
        """One transaction for all. Raises StoreUnavailable, and then nothing has changed."""
        with self.transaction():
            accounts = self._accounts(submissions, now)
            journal = list(self._enter(accounts, now))
            written = sum(self.store.append(*row) + _ROW_COST for row in journal)
            self._note_rejections(accounts, now)
            receipts = {id(account.submission): account.receipt() for account in accounts}
            for account in accounts:
                self._note_answer(account.submission, receipts[id(account.submission)], now)
            outcomes = [receipts.get(id(each)) or self._repeated(each, now) for each in submissions]
        self.journal_bytes += written
        for model, changes in journal:
            self.queue(model, changes)
        return outcomes

    def absorb(
        self, digests: Mapping[str, Digest], submission: Submission, now: int
    ) -> dict[str, Panes]:
        """Inside a transaction, in which the caller must save the panes that this gives."""
        (account,), panes = self._accounts([submission], now), {}
        for name, digest in digests.items():
            if ledger := self.ledger(name):
                panes[name] = ledger.absorb(digest, self.config, now, self.segment_room())
                self.store.put("tally", name, ledger.tally)
                self.store.put("segments", name, ledger.segments.known)
            else:
                example = (0, too_many_models(name, self.config))
                account.rejections.add("too_many_models", digest.events, [example])
        self._note_rejections([account], now)
        self._note_answer(submission, account.receipt(), now)
        return panes

    def queue(self, model: str, changes: Changes) -> None:
        self.pending[model].append(changes)
        self.pending_rows += len(changes.scores) + 20

    def expire(self, now: int) -> bool:
        """One short step of forgetting old ids and keys. Says whether more may be left."""
        with self.transaction():
            room = _SWEEP - self.store.drop_answers(now - _KEY_LIFETIME, _SWEEP)
            for name, ledger in self.ledgers.items():
                timeout = microseconds(self.config.model(name).label_timeout)
                if room and (count := ledger.expire(now - timeout, room)):
                    room -= count
                    self.store.put("tally", name, ledger.tally)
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

    def ledger(self, name: str) -> Ledger | None:
        """Inside a transaction: the model's ledger, made now if the limit leaves room."""
        if name not in self.ledgers:
            if len({name, *self.ledgers, *self.config.models}) > self.config.limits.models:
                return None
            number = max((each.tally.number for each in self.ledgers.values()), default=0) + 1
            self.ledgers[name] = Ledger(name, Tally(number), self.store)
            self.store.put("layout", name, Layout.of(self.config, name))
        return self.ledgers[name]

    def segment_room(self) -> int:
        return self.config.limits.segments - sum(
            ledger.segments.named(self.config.model(name).segments)
            for name, ledger in self.ledgers.items()
        )

    def _load(self) -> None:
        segments = self.store.notes("segments", list[Segment])
        self.ledgers = {
            name: Ledger(name, tally, self.store, Segments(segments.get(name, ())))
            for name, tally in self.store.notes("tally", Tally).items()
        }
        self.rejected = self.store.notes("rejections", Rejected).get("", Rejected())
        self._stale = False

    def _accounts(self, submissions: Sequence[Submission], now: int) -> list[_Account]:
        """Leaves out those whose key has been seen, be it within this same group."""
        accounts, keys = [], set()
        for submission in submissions:
            if submission.key:
                key = submission.key[0]
                if key in keys or self.store.answer(key, now - _KEY_LIFETIME):
                    continue
                keys.add(key)
            accounts.append(account := _Account(submission))
            account.rejections.extend(submission.decoded.rejections)
        return accounts

    def _enter(self, accounts: list[_Account], now: int) -> Iterator[tuple[str, Changes]]:
        by_model: defaultdict[str, list[_Part]] = defaultdict(list)
        for account in accounts:
            for batch in account.submission.decoded.batches:
                by_model[batch.model].append((batch, account))
        room = None
        for name, parts in by_model.items():
            if (ledger := self.ledger(name)) is None:
                message = too_many_models(name, self.config)
                for batch, account in parts:
                    examples = ((int(line), message) for line in batch.lines)
                    account.rejections.add("too_many_models", len(batch), examples)
                continue
            known = len(ledger.segments.known)
            for (backfill, *fields), run in _runs(parts):
                if fields and room is None:
                    room = self.segment_room()
                had = ledger.segments.named(fields)
                changes = self._enter_run(ledger, run, bool(backfill), room or 0, now)
                if room:
                    room -= ledger.segments.named(fields) - had
                if len(changes.scores):
                    yield name, changes
            self.store.put("tally", name, ledger.tally)
            if len(ledger.segments.known) > known:
                self.store.put("segments", name, ledger.segments.known)

    def _enter_run(
        self, ledger: Ledger, run: list[_Part], backfill: bool, room: int, now: int
    ) -> Changes:
        batch = Batch.joined([batch for batch, _ in run])
        changes, duplicate = ledger.enter(batch, self.config, now, backfill=backfill, room=room)
        start = 0
        for part, account in run:
            repeats = 0 if duplicate is None else int(duplicate[start : start + len(part)].sum())
            account.duplicates += repeats
            account.accepted += len(part) - repeats
            start += len(part)
        return changes

    def _note_rejections(self, accounts: list[_Account], now: int) -> None:
        if not (accounts := [account for account in accounts if account.rejections.counts]):
            return
        counts, recent = Counter(self.rejected.counts), list(self.rejected.recent)
        for account in accounts:
            counts += account.rejections.counts
            recent += (
                RecentRejection(as_datetime(now), account.submission.source, *fields)
                for fields in map(msgspec.structs.astuple, account.rejections.examples)
            )
        self.rejected = Rejected(dict(counts), recent[-_RECENT_REJECTIONS:])
        self.store.put("rejections", "", self.rejected)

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

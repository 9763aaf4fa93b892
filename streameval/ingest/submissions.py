"""What is handed to a commit, and how its rows are grouped to go through it together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from streameval.events.batch import Batch, order_of
from streameval.events.lines import Lines
from streameval.events.row_counts import RowCounts
from streameval.events.validate import Decoded
from streameval.ingest.receipts import SentRows
from streameval.sketch.arrays import Ints
from streameval.sketch.groups import groups
from streameval.storage.events import Origin

_RUN_ROWS = 1 << 16


class Submission(Struct, frozen=True):
    """Events that get one answer. `key` is an idempotency key with the digest of its body;
    `positions` are a source's, committed with the events, and None removes one."""

    decoded: Decoded
    source: str
    backfill: bool = False
    key: tuple[str, str] | None = None
    positions: Mapping[str, object] = {}
    batch: str | None = None
    lines: Lines | None = None


class Way(NamedTuple):
    """How some rows came: sent, perhaps in a named batch, or else shared by another model."""

    backfill: bool
    batch: str | None
    shared_by: str | None = None


class Part(NamedTuple):
    """Rows that were validated together and came in one way. Each of its models has some."""

    sent: SentRows
    way: Way

    @property
    def batch(self) -> Batch:
        return self.sent.batch

    def at(self, rows: Ints) -> "Part":
        batch, senders, accounts = self.sent.at(rows)
        return Part(SentRows(_compact(batch), senders, accounts), self.way)

    def by_model(self) -> list["Part"]:
        names, models = self.batch.models
        return [self] if len(names) == 1 else [self.at(rows) for _, rows in groups(models)]

    def sharing(self, rows: Batch, model: str) -> "Part":
        """Rows that were made from these. The last account, which is nobody's, is told of them."""
        accounts = self.sent.accounts
        nobody = np.full(len(rows), len(accounts) - 1)
        return Part(SentRows(rows, nobody, accounts), self.way._replace(shared_by=model))


class Run(NamedTuple):
    """Parts as one batch that is sorted by model. `places` has the part that each row is from."""

    sent: SentRows
    parts: list[Part]
    places: Ints

    @classmethod
    def of(cls, parts: list[Part]) -> "Run":
        batches, senders, accounts = zip(*(part.sent for part in parts), strict=True)
        sent = SentRows(Batch.joined(batches), np.concatenate(senders), accounts[0])
        places = np.arange(len(parts)).repeat([*map(len, senders)])
        if len(sent.batch.models.values) == 1:
            return cls(sent, parts, places)
        order = order_of(sent.batch.models.codes)
        return cls(sent.at(order), parts, places[order])

    def origins(self, rows: Ints, now: int, expiries: Ints) -> list[list[Origin]]:
        """For each model, how these of its rows came. `expiries` has a row for each model."""
        ways, sizes = zip(
            *((way, len([*alike])) for way, alike in groupby(part.way for part in self.parts)),
            strict=True,
        )
        way_of_row = np.arange(len(ways)).repeat(sizes)[self.places]
        pairs = (self.sent.batch.models.codes * len(ways) + way_of_row)[rows]
        counts = np.bincount(pairs, minlength=len(expiries) * len(ways)).reshape(-1, len(ways))
        origins: list[list[Origin]] = [[] for _ in range(len(expiries))]
        for way, of_way in zip(ways, counts.T.tolist(), strict=True):
            for of_model, count, expiry in zip(origins, of_way, expiries.tolist(), strict=True):
                if count:
                    of_model.append(Origin._make((count, now, *expiry, *way)))
        return origins


def parts_of(submissions: Sequence[Submission], accounts: Sequence[RowCounts]) -> Iterator[Part]:
    """The rows of all submissions, in order. Neighbours in one batch stay together."""
    stretches, position = [], 0
    for sender, submission in enumerate(submissions):
        for batch, start, stop in submission.decoded.valid:
            neighbours = batch, start - position, submission.backfill, submission.batch
            stretches.append((neighbours, sender, start, stop))
            position += stop - start
    for (batch, _, *way), alike in groupby(stretches, itemgetter(0)):
        _, senders, starts, stops = zip(*alike, strict=True)
        if stops[-1] - starts[0] < len(batch):
            batch = _compact(batch.at(slice(starts[0], stops[-1])))
        of_row = np.array(senders).repeat(np.subtract(stops, starts))
        yield Part(SentRows(batch, of_row, accounts), Way(*way))


def runs_of(parts: list[Part]) -> Iterator[Run]:
    """Parts to enter as one: decoded under the same settings, and few enough to bound memory."""
    ends = accumulate(len(part.batch) for part in parts)
    keys = (
        (end // _RUN_ROWS, part.way.backfill, [*part.batch.segments], [*part.batch.features])
        for end, part in zip(ends, parts, strict=True)
    )
    for _, run in groupby(zip(keys, parts, strict=True), itemgetter(0)):
        yield Run.of([part for _, part in run])


def _compact(batch: Batch) -> Batch:
    return replace(batch, models=batch.models.compact())

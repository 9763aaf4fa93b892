"""What is handed to a commit, and how its rows are grouped to go through it together."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from streameval.config.patterns import EVERYTHING, Scope
from streameval.events.batch import Batch, order_of
from streameval.events.lines import Lines
from streameval.events.row_counts import RowCounts
from streameval.events.validate import Decoded
from streameval.ingest.receipts import SentRows
from streameval.sketch.arrays import Ints
from streameval.sketch.groups import groups
from streameval.storage.events import Origin

_MERGED_ROWS = 1 << 16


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
    scope: Scope = EVERYTHING  # of what the answer may tell


class Provenance(NamedTuple):
    """How some rows came: sent, perhaps in a named batch, or else shared by another model."""

    backfill: bool
    batch: str | None
    shared_by: str | None = None


class Part(NamedTuple):
    """Rows that were validated together and came in one way. Each of its models has some."""

    sent: SentRows
    provenance: Provenance

    @property
    def batch(self) -> Batch:
        return self.sent.batch

    def at(self, rows: Ints) -> "Part":
        sent = self.sent.at(rows)
        return Part(sent._replace(batch=sent.batch.compact()), self.provenance)

    def by_model(self) -> list["Part"]:
        names, models = self.batch.models
        return [self] if len(names) == 1 else [self.at(rows) for _, rows in groups(models)]


class MergedParts(NamedTuple):
    """Parts as one batch that is sorted by model. `places` has each row's among `provenances`."""

    sent: SentRows
    provenances: list[Provenance]
    places: Ints

    @classmethod
    def of(cls, parts: list[Part]) -> "MergedParts":
        batches, senders, accounts = zip(*(part.sent for part in parts), strict=True)
        sent = SentRows(Batch.joined(batches), np.concatenate(senders), accounts[0])
        provenances, sizes = [], []
        for provenance, alike in groupby(parts, attrgetter("provenance")):
            provenances.append(provenance)
            sizes.append(sum(len(part.batch) for part in alike))
        places = np.arange(len(provenances)).repeat(sizes)
        if len(sent.batch.models.values) == 1:
            return cls(sent, provenances, places)
        order = order_of(sent.batch.models.codes)
        return cls(sent.at(order), provenances, places[order])

    def origins(self, rows: Ints, now: int, expiries: list[list[int]]) -> list[list[Origin]]:
        """For each model, how these of its rows came. `expiries` has that of each model's ids."""
        counts = np.bincount(
            (self.sent.batch.models.codes * len(self.provenances) + self.places)[rows]
        )
        origins: list[list[Origin]] = [[] for _ in expiries]
        for pair, count in enumerate(counts.tolist()):
            if count:
                model, provenance = divmod(pair, len(self.provenances))
                origins[model].append(
                    Origin._make((count, now, *expiries[model], *self.provenances[provenance]))
                )
        return origins


def parts_of(submissions: Sequence[Submission], accounts: Sequence[RowCounts]) -> Iterator[Part]:
    """The rows of all submissions, in order. Neighbours in one batch stay together."""
    stretches, position = [], 0
    for sender, submission in enumerate(submissions):
        for batch, start, stop in submission.decoded.valid:
            neighbours = batch, start - position, submission.backfill, submission.batch
            stretches.append((neighbours, sender, start, stop))
            position += stop - start
    for (batch, _, *provenance), alike in groupby(stretches, itemgetter(0)):
        _, senders, starts, stops = zip(*alike, strict=True)
        if stops[-1] - starts[0] < len(batch):
            batch = batch.at(slice(starts[0], stops[-1])).compact()
        of_row = np.array(senders).repeat(np.subtract(stops, starts))
        yield Part(SentRows(batch, of_row, accounts), Provenance(*provenance))


def merged_parts(parts: list[Part]) -> Iterator[MergedParts]:
    """Parts to enter as one: decoded under the same settings, and few enough to bound memory."""
    ends = accumulate(len(part.batch) for part in parts)
    keys = (
        (
            end // _MERGED_ROWS,
            part.provenance.backfill,
            [*part.batch.segments],
            [*part.batch.features],
        )
        for end, part in zip(ends, parts, strict=True)
    )
    for _, merged in groupby(zip(keys, parts, strict=True), itemgetter(0)):
        yield MergedParts.of([part for _, part in merged])

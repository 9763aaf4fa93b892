"""Kept events: those of one model as they were validated, with how each of them arrived."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streameval.events.batch import NO_TIME, Batch, Coded, Feature
from streameval.sketch.arrays import Ints, Mask
from streameval.sketch.class_rows import PackedClasses
from streameval.storage.id_entries import IdExpiry


class Origin(NamedTuple):
    """What some rows in a row have in common. With it, they are joined again as they were."""

    rows: int
    arrived: int
    timed_out: int
    unkept: int
    backfill: bool
    batch: str | None
    shared_by: str | None = None  # the champion, if they were made from its labels and not sent


class Packed(msgspec.Struct, array_like=True, gc=False):
    """A column is None if it holds only what stands for nothing."""

    origins: list[Origin]
    scores: bytes
    labels: bytes
    spellings: bytes | None
    times: bytes | None
    weights: bytes | None
    ids: list[str | None] | None
    fields: dict[str, tuple[list[str] | None, bytes]]  # texts with their codes, or numbers
    classes: PackedClasses | None = None


class Events(NamedTuple):
    """All further fields are the batch's `features`, since any of them may become a segment."""

    batch: Batch
    origins: Sequence[Origin]

    @classmethod
    def of(cls, batch: Batch, origins: Sequence[Origin]) -> "Events":
        return cls(replace(batch, segments={}, features=batch.features | batch.segments), origins)

    @classmethod
    def joined(cls, parts: Sequence["Events"]) -> "Events":
        """They must have the same fields."""
        origins = [origin for part in parts for origin in part.origins]
        return cls(Batch.joined([part.batch for part in parts]), origins)

    @property
    def expiry(self) -> IdExpiry:
        """The earliest that any of these rows was joined under."""
        origins = self.origins
        return IdExpiry(
            min(origin.timed_out for origin in origins), min(origin.unkept for origin in origins)
        )

    def needing(self, expiry: IdExpiry) -> "Events":
        """The same events, as if they had been joined under these."""
        return self._replace(
            origins=[origin._replace(**expiry._asdict()) for origin in self.origins]
        )

    def each(self, values: Any) -> Any:
        """From a value for each origin to one for each row."""
        return np.repeat(values, [origin.rows for origin in self.origins])

    @property
    def shared(self) -> Any:
        """Whether each row was made from a champion's label, or just False if none was."""
        marks = [bool(origin.shared_by) for origin in self.origins]
        return any(marks) and self.each(marks)

    @property
    def own(self) -> "Events":
        return self.where(self.each([not origin.shared_by for origin in self.origins]))

    def where(self, chosen: Mask) -> "Events":
        if chosen.all():
            return self
        places: Ints = self.each(range(len(self.origins)))[chosen]
        counts = np.bincount(places, minlength=len(self.origins)).tolist()
        origins = [
            origin._replace(rows=count)
            for origin, count in zip(self.origins, counts, strict=True)
            if count
        ]
        return Events(self.batch.take(chosen.nonzero()[0]), origins)

    def packed(self) -> Packed:
        batch = self.batch
        return Packed(
            [*self.origins],
            batch.scores.astype("<f8", copy=False).tobytes(),
            batch.labels.tobytes(),
            batch.spellings.tobytes() if batch.spellings.any() else None,
            None if batch.times.max() == NO_TIME else batch.times.astype("<i8").tobytes(),
            None if batch.weights is None else batch.weights.astype("<f8").tobytes(),
            batch.ids,
            {name: _packed(column) for name, column in batch.features.items()},
            batch.classes.packed() if batch.classes else None,
        )

    @classmethod
    def unpacked(cls, packed: Packed, model: str, fields: Collection[str] | None) -> "Events":
        """With those of `fields` that were kept, or with all."""
        size = len(packed.labels)
        batch = Batch(
            model,
            np.arange(size),
            np.frombuffer(packed.scores, "<f8"),
            np.frombuffer(packed.labels, np.int8),
            np.frombuffer(packed.spellings or bytes(size), np.int8),
            np.frombuffer(packed.times, "<i8") if packed.times else np.full(size, NO_TIME),
            np.frombuffer(packed.weights, "<f8") if packed.weights else None,
            packed.ids,
            {},
            {
                name: _unpacked(*column)
                for name, column in packed.fields.items()
                if fields is None or name in fields
            },
            packed.classes.unpacked() if packed.classes else None,
        )
        return cls(batch, packed.origins)


def _packed(column: Feature) -> tuple[list[str] | None, bytes]:
    if not isinstance(column, Coded):
        return None, column.astype("<f8", copy=False).tobytes()
    # The list of values is that of a whole request, with other models' and rejected rows' too.
    used = np.bincount(column.codes).nonzero()[0]
    values = [column.values[code] for code in used.tolist()]
    codes = np.zeros(len(column.values), _code(values))
    codes[used] = np.arange(len(used))
    return values, codes[column.codes].tobytes()


def _unpacked(values: list[str] | None, data: bytes) -> Feature:
    if values is None:
        return np.frombuffer(data, "<f8")
    return Coded(values, np.frombuffer(data, _code(values)).astype(np.int64))


def _code(values: list[str]) -> str:
    return "u1" if len(values) <= 256 else "<u4"

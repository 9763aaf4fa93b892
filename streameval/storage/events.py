"""Kept events: those of one model as they were validated, with how each of them arrived."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, pairwise, starmap
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import astuple

from streameval.events.batch import NO_TIME, NO_VALUE, Batch, Coded, Feature
from streameval.events.columns import pack, unpack
from streameval.sketch.arrays import Floats, Ints, Mask
from streameval.sketch.class_rows import ClassRows, PackedClasses

ERASED = -1  # the label of a row that holds nothing, and is there so that no later row moves

_Field = tuple[list[str] | None, bytes]  # texts with their codes, or numbers


class Origin(NamedTuple):
    """What some rows in a row have in common. With it, they are joined again as they were."""

    rows: int
    arrived: int
    timed_out: int
    trimmed: int
    backfill: bool
    batch: str | None
    shared_by: str | None = None  # the champion, if they were made from its labels and not sent


class PackedEvents(msgspec.Struct, array_like=True, gc=False):
    """A column is None if it holds only what stands for nothing. A further one goes at the end."""

    origins: Sequence[Origin]
    scores: bytes
    labels: bytes
    spellings: bytes | None
    times: bytes | None
    weights: bytes | None
    ids: list[str | None] | None
    fields: dict[str, _Field]
    classes: PackedClasses | None = None


class Events(NamedTuple):
    """All further fields are the batch's `features`, since any of them may become a segment."""

    batch: Batch
    origins: Sequence[Origin]

    @classmethod
    def joined(cls, parts: Sequence["Events"]) -> "Events":
        """They must have the same fields."""
        origins = [origin for part in parts for origin in part.origins]
        return cls(Batch.joined([part.batch for part in parts]), origins)

    def per_row(self, values: Any) -> Any:
        """From a value for each origin to one for each row."""
        return np.repeat(values, [origin.rows for origin in self.origins])

    def arrivals(self) -> tuple[Any, Any, Any, Any]:
        """For each row, its origin's `arrived`, `timed_out`, `trimmed` and `backfill`."""
        _, *columns, _, _ = zip(*self.origins, strict=True)
        arrived, timed_out, trimmed, backfill = map(self.per_row, columns)
        return arrived, timed_out, trimmed, backfill

    @property
    def shared(self) -> Any:
        """Whether each row was made from a champion's label, or just False if none was."""
        marks = [bool(origin.shared_by) for origin in self.origins]
        return any(marks) and self.per_row(marks)

    @property
    def unshared(self) -> "Events":
        return self.where(self.per_row([not origin.shared_by for origin in self.origins]))

    def where(self, chosen: Mask) -> "Events":
        if chosen.all():
            return self
        places: Ints = self.per_row(range(len(self.origins)))[chosen]
        counts = np.bincount(places, minlength=len(self.origins)).tolist()
        origins = [
            origin._replace(rows=count)
            for origin, count in zip(self.origins, counts, strict=True)
            if count
        ]
        return Events(self.batch.take(chosen.nonzero()[0]), origins)

    def blanked(self, erased: Mask) -> "Events":
        """With nothing left of some rows but their place and their origin."""

        def without(column: Any, blank: float) -> Any:
            column = column.copy()
            column[erased] = blank
            return column

        def field(column: Feature) -> Feature:
            if not isinstance(column, Coded):
                numbers: Floats = without(column, np.nan)
                return numbers
            return Coded([*column.values, NO_VALUE], without(column.codes, len(column.values)))

        batch, rows = self.batch, zip(self.batch.ids or (), erased.tolist(), strict=False)
        blank = replace(
            batch,
            scores=without(batch.scores, np.nan),
            labels=without(batch.labels, ERASED),
            spellings=without(batch.spellings, 0),
            times=without(batch.times, NO_TIME),
            weights=None if batch.weights is None else without(batch.weights, 1),
            ids=[None if is_erased else event_id for event_id, is_erased in rows] or None,
            features={name: field(column) for name, column in batch.features.items()},
            classes=batch.classes and ClassRows(*(without(part, 0) for part in batch.classes)),
        )
        return Events(blank, self.origins)

    def packed(self) -> PackedEvents:
        (only,) = packed(self.batch, [self.origins])
        return only

    @classmethod
    def unpacked(
        cls, parts: Iterable[PackedEvents], model: str, fields: Collection[str] | None
    ) -> "Events":
        """End to end, with those of `fields` that were kept, or with all. The parts must have the
        same fields. Neighbours in which those are of the same kinds are unpacked together."""
        return cls.joined(
            [_unpacked([*alike], model, fields) for _, alike in groupby(parts, _kinds)]
        )


def packed(batch: Batch, origins: Sequence[Sequence[Origin]]) -> list[PackedEvents]:
    """The events of each model of a batch that is sorted by model, given the origins of each."""
    bounds = batch.bounds
    spans = [*starmap(slice, pairwise(bounds))]
    fields: list[dict[str, _Field]] = [{} for _ in spans]
    for name, column in (batch.features | batch.segments).items():
        for of_model, piece in zip(fields, _packed(column, batch), strict=True):
            of_model[name] = piece
    numbers = (
        batch.scores,
        batch.labels,
        batch.spellings if batch.spellings.any() else None,
        None if batch.times.max(initial=NO_TIME) == NO_TIME else batch.times,
        batch.weights,
    )
    ids = (batch.ids and batch.ids[span] for span in spans)
    classes = (batch.classes and batch.classes.take(span).packed() for span in spans)
    columns = (pack(column, bounds) for column in numbers)
    return [*map(PackedEvents, origins, *columns, ids, fields, classes)]


def _packed(column: Feature, batch: Batch) -> Iterator[_Field]:
    """A model's piece holds no text but its own, so that a reset leaves none behind."""
    if not isinstance(column, Coded):
        yield from ((None, piece) for piece in pack(column, batch.bounds))
        return
    names, models = batch.models
    (values, codes), starts = column.by_group(models, len(names))
    codes -= np.array(starts)[models]
    for (first, last), (start, stop) in zip(pairwise(starts), pairwise(batch.bounds), strict=True):
        texts = [*values[first:last]]
        yield texts, codes[start:stop].astype(_code(texts)).tobytes()


def _kinds(part: PackedEvents) -> list[str | None]:
    return [None if values is None else _code(values) for values, _ in part.fields.values()]


def _unpacked(parts: Sequence[PackedEvents], model: str, fields: Collection[str] | None) -> Events:
    origins, scores, labels, spellings, times, weights, ids, further, classes = zip(
        *map(astuple, parts), strict=True
    )
    sizes = [sum(origin.rows for origin in of_part) for of_part in origins]

    def numbers(pieces: Iterable[bytes | None], kind: str, usual: float) -> Any:
        absent = np.array(usual, kind).tobytes()
        return unpack((piece or absent for piece in pieces), kind, sizes)

    every_id = (some or [None] * size for some, size in zip(ids, sizes, strict=True))
    batch = Batch(
        Coded.constant(model, sum(sizes)),
        np.arange(sum(sizes)),
        unpack(scores, "<f8", sizes),
        unpack(labels, "i1", sizes),
        numbers(spellings, "i1", 0),
        numbers(times, "<i8", NO_TIME),
        numbers(weights, "<f8", 1) if any(weights) else None,
        [*chain.from_iterable(every_id)] if any(ids) else None,
        {},
        {
            name: _field([of_part[name] for of_part in further], sizes)
            for name in further[0]
            if fields is None or name in fields
        },
        ClassRows.joined([part and part.unpacked() for part in classes]),
    )
    return Events(batch, [*chain.from_iterable(origins)])


def _field(pieces: Sequence[_Field], sizes: list[int]) -> Feature:
    texts, data = zip(*pieces, strict=True)
    if texts[0] is None:
        numbers: Floats = unpack(data, "<f8", sizes)
        return numbers
    firsts = np.cumsum([0, *map(len, texts[:-1])])
    codes = unpack(data, _code(texts[0]), sizes) + firsts.repeat(sizes)
    return Coded.merged([*chain.from_iterable(texts)], codes)


def _code(values: list[str]) -> str:
    return "u1" if len(values) <= 256 else "<u4"

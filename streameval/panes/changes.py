"""What the join makes of a batch: the rows that the windows fold."""

from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise, repeat, starmap
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import DTypeLike

from streameval.events.columns import pack, unpack
from streameval.sketch.amounts import NOT_KEPT
from streameval.sketch.arrays import Codes, Floats, Ints, Labels, Mask
from streameval.sketch.class_rows import (
    ClassRows,
    PackedClasses,
    as_truth,
    as_words,
    words_for,
)
from streameval.sketch.groups import groups
from streameval.sketch.treatments import BLOCKED, COLUMNS, DECISION, outcome_weights, untreated

NEW = -1  # the previous label of a prediction that was not counted before
UNRANKED = -1
UNCOUNTED = 255  # in place of a bin, where the feature was not kept
_NO_RANK = -(2**63)


class Changes(NamedTuple):
    """Each row counts a prediction, or moves one from its `previous` label to another.

    A row carries all that folding needs, so replaying it looks nothing up.
    """

    scores: Floats
    weights: Floats
    times: Ints
    days: Ints
    serials: Ints  # the prediction's place among all the rows of its model
    ranks: Ints  # the place in the order of getting a label, for count windows
    labels: Labels
    previous: Labels
    segments: Ints  # a column of segment numbers for each field, padded with 0
    features: Mapping[str, Codes] = {}  # each row's bin, by the key of a feature's bins
    amounts: Floats | None = None
    classes: ClassRows | None = None
    former: Mask | None = None  # the classes of the previous label
    treatments: Floats | None = None

    @classmethod
    def joined(cls, parts: Sequence["Changes"]) -> "Changes":
        if len(parts) == 1:
            return parts[0]
        *columns, segments = [*zip(*parts, strict=True)][: len(_TYPES)]
        width = max(block.shape[1] for block in segments)
        padded = [
            block
            if block.shape[1] == width
            else np.pad(block, ((0, 0), (0, width - block.shape[1])))
            for block in segments
        ]
        features = {
            key: np.concatenate([part._codes(key) for part in parts])
            for key in {key: None for part in parts for key in part.features}
        }
        has_amounts = any(part.amounts is not None for part in parts)
        amounts = np.concatenate([part.every_amount for part in parts]) if has_amounts else None
        formers = [part.former for part in parts if part.former is not None]
        classes = ClassRows.joined([part.classes for part in parts])
        former, treatments = np.concatenate(formers) if formers else None, None
        if any(part.treatments is not None for part in parts):
            treatments = np.concatenate([part.every_treatment for part in parts])
        further = features, amounts, classes, former, treatments
        return cls._make([*map(np.concatenate, [*columns, padded]), *further])

    @property
    def bulk(self) -> int:
        """How many rows of a binary model would take as much memory."""
        return len(self.scores) + (self.classes.scores.size // 8 if self.classes else 0)

    def undone(self) -> "Changes":
        """With the labels that these rows had before."""
        if self.classes and self.former is not None:
            return self._replace(
                labels=self.previous, classes=self.classes._replace(truth=self.former)
            )
        return self._replace(labels=self.previous)

    @property
    def every_amount(self) -> Floats:
        return np.full(len(self.scores), NOT_KEPT) if self.amounts is None else self.amounts

    @property
    def every_treatment(self) -> Floats:
        return untreated(len(self.scores)) if self.treatments is None else self.treatments

    @property
    def outcome_weights(self) -> Floats:
        """The weights in metrics that use labels."""
        if self.treatments is None:
            return self.weights
        return outcome_weights(self.treatments, self.weights)

    @property
    def stands_for(self) -> Floats:
        """How many predictions each counts for in those: none if blocked, and many if a holdout."""
        counts = np.ones(len(self.scores), np.float32)
        if self.treatments is not None:
            counts[:] = outcome_weights(self.treatments, np.ones(len(counts)))
            counts[self.treatments[:, DECISION] == BLOCKED] = 0
        return counts  # type: ignore[return-value]

    def take(self, rows: Ints) -> "Changes":
        features = {key: codes[rows] for key, codes in self.features.items()}
        amounts = None if self.amounts is None else self.amounts[rows]
        former = None if self.former is None else self.former[rows]
        treatments = None if self.treatments is None else self.treatments[rows]
        further = features, amounts, self.classes and self.classes.take(rows), former, treatments
        columns: Sequence[Any] = self[: len(_TYPES)]
        return Changes._make([*(column[rows] for column in columns), *further])

    def packed(self) -> "PackedChanges":
        return self.packed_apart((0, len(self.scores)))[0]

    def packed_apart(self, bounds: Sequence[int]) -> list["PackedChanges"]:
        """The rows from each bound to the next.

        Most columns hold one value throughout, or count up; both shrink to one value.
        """
        spans = [*starmap(slice, pairwise(bounds))]
        sizes = [span.stop - span.start for span in spans]
        steps = np.arange(len(self.scores)) - np.repeat(bounds[:-1], sizes)
        # Unranked rows are told apart first, so that a column of those shrinks as well.
        ranks = np.where(self.ranks == UNRANKED, _NO_RANK, self.ranks - steps)
        columns: Sequence[Any] = self._replace(ranks=ranks, serials=self.serials - steps)
        blobs = [pack(column, bounds) for column in columns[: len(_TYPES)]]
        for key, codes in self.features.items():
            blobs.append([codes[span].tobytes() + key.encode() for span in spans])
        classes = (self.classes and self.classes.take(span).packed() for span in spans)
        former = pack(None if self.former is None else as_words(self.former), bounds)
        further = pack(self.amounts, bounds), classes, former, pack(self.treatments, bounds)
        widths = repeat(self.segments.shape[1])
        return [*map(PackedChanges, sizes, widths, zip(*blobs, strict=True), *further)]

    @classmethod
    def unpacked(cls, *parts: "PackedChanges") -> "Changes":
        """End to end. Neighbours that have the same columns are unpacked together."""
        return cls.joined([_unpacked([*alike]) for _, alike in groupby(parts, _columns)])

    def _codes(self, key: str) -> Codes:
        codes = self.features.get(key)
        return np.full(len(self.scores), UNCOUNTED, np.uint8) if codes is None else codes


def by_segment(segments: Ints) -> dict[int, Ints]:
    """The rows that lie in each segment, from the `segments` of some Changes."""
    found: dict[int, Ints] = {}
    for column in segments.T:
        for segment, rows in groups(column):
            # After a change of `segments`, one segment can stand in two columns.
            found[segment] = np.append(found[segment], rows) if segment in found else rows
    found.pop(0, None)
    return found


class PackedChanges(Struct, array_like=True, gc=False):
    """A further column goes at the end, with None for the rows that were stored without it."""

    size: int
    width: int
    blobs: Sequence[bytes]
    amounts: bytes | None = None
    classes: PackedClasses | None = None
    former: bytes | None = None
    treatments: bytes | None = None

    @property
    def bulk(self) -> int:
        """As that of its Changes."""
        return self.size + (len(self.classes.scores) // 64 if self.classes else 0)


def _columns(packed: PackedChanges) -> tuple[object, ...]:
    features = [blob[packed.size :] for blob in packed.blobs[len(_TYPES) :]]
    return packed.width, features, packed.amounts is None, packed.treatments is None


def _unpacked(parts: Sequence[PackedChanges]) -> Changes:
    sizes, widths, blobs, amounts, classes, formers, treatments = zip(
        *map(astuple, parts), strict=True
    )
    columns, total = [*zip(*blobs, strict=True)], sum(sizes)

    def matrix(pieces: Sequence[bytes], kind: DTypeLike, width: int) -> Any:
        return unpack(pieces, kind, [size * width for size in sizes]).reshape(total, width)

    *first, serials, ranks, labels, previous = map(unpack, columns, _TYPES[:-1], repeat(sizes))
    steps = np.concatenate([*map(np.arange, sizes)])
    ranks = np.where(ranks == _NO_RANK, UNRANKED, ranks + steps)
    segments = matrix(columns[len(_TYPES) - 1], _INT, widths[0])
    features = {
        pieces[0][sizes[0] :].decode(): np.frombuffer(
            b"".join(piece[:size] for piece, size in zip(pieces, sizes, strict=True)), np.uint8
        )
        for pieces in columns[len(_TYPES) :]
    }
    changes = Changes._make(
        [*first, serials + steps, ranks, labels, previous, segments, features, *[None] * 4]
    )
    if amounts[0] is not None:
        changes = changes._replace(amounts=unpack(amounts, _FLOAT, sizes))
    if treatments[0] is not None:
        changes = changes._replace(treatments=matrix(treatments, _FLOAT, COLUMNS))
    if classes[0]:
        count = classes[0].classes
        changes = changes._replace(
            classes=ClassRows.joined([part.unpacked() for part in classes]),
            former=as_truth(matrix(formers, _INT, words_for(count)), count),
        )
    return changes


_FLOAT, _INT, _LABEL = map(np.dtype, ("<f8", "<i8", "i1"))
_TYPES = (_FLOAT, _FLOAT, _INT, _INT, _INT, _INT, _LABEL, _LABEL, _INT)
NO_CHANGES = Changes._make(
    [*(np.zeros(0, kind) for kind in _TYPES[:-1]), np.zeros((0, 0), int), {}, *[None] * 4]
)

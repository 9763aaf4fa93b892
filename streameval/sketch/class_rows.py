"""The scores and the true classes of some events."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streameval.sketch.arrays import LABELLED, Floats, Ints, Labels, Mask


class ClassRows(NamedTuple):
    """Both have a row for each event, and a column for each class."""

    scores: Floats
    truth: Mask

    @classmethod
    def none(cls, classes: int) -> "ClassRows":
        return cls(np.zeros((0, classes)), np.zeros((0, classes), np.bool_))

    @classmethod
    def joined(cls, parts: Sequence["ClassRows | None"]) -> "ClassRows | None":
        present = [part for part in parts if part]
        return cls(*map(np.concatenate, zip(*present, strict=True))) if present else None

    def take(self, rows: Ints | slice) -> "ClassRows":
        return ClassRows(self.scores[rows], self.truth[rows])

    def packed(self) -> "PackedClasses":
        scores = self.scores.astype("<f8", copy=False).tobytes()
        return PackedClasses(self.truth.shape[1], scores, as_words(self.truth).tobytes())


class PackedClasses(NamedTuple):
    classes: int
    scores: bytes
    truth: bytes

    def unpacked(self) -> ClassRows:
        words = np.frombuffer(self.truth, "<i8").reshape(-1, words_for(self.classes))
        scores = np.frombuffer(self.scores, "<f8").reshape(-1, self.classes)
        return ClassRows(scores, as_truth(words, self.classes))


def against_the_rest(labels: Labels, has_class: Mask) -> Labels:
    """The labels of one class as a binary model. Any code but that of a label stays as it is."""
    lacks: Mask = (labels == LABELLED) & ~has_class
    return labels - lacks.view(np.int8)


def words_for(classes: int) -> int:
    return -(-classes // 64)


def as_words(truth: Mask) -> Ints:
    """Each row as the bits of a few integers. Stored events and ids depend on this."""
    octets = np.zeros((len(truth), 8 * words_for(truth.shape[1])), np.uint8)
    octets[:, : -(-truth.shape[1] // 8)] = np.packbits(truth, axis=1, bitorder="little")
    return octets.view("<i8")


def as_truth(words: Ints, classes: int) -> Mask:
    octets = np.ascontiguousarray(words, "<i8").view(np.uint8)
    return np.unpackbits(octets, axis=1, count=classes, bitorder="little").view(np.bool_)

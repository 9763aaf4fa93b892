"""Everything kept about the events of a model with classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import msgspec
import numpy as np

from streameval.sketch.arrays import LABELLED, Floats, Ints, Labels, Mask
from streameval.sketch.class_rows import ClassRows, against_the_rest
from streameval.sketch.histogram import EXACT, settled
from streameval.sketch.spec import SketchSpec
from streameval.sketch.stored import StoredSummary
from streameval.sketch.summary import EPSILON, Summary


@dataclass(frozen=True, slots=True, eq=False)
class ClassSummary:
    """A binary summary of each class, and what only the classes of an event together can tell.

    `outcomes` has a line of counts, and a second of weights once any event has had one. Its cells
    are the true class by the predicted one. With `thresholds` there are just two: the events with
    any class wrong, and those with all right. `loss` is the sum for the log loss of the true class.
    """

    classes: tuple[Summary, ...]
    outcomes: Floats
    loss: float
    thresholds: tuple[float, ...]

    @classmethod
    def of(
        cls,
        spec: SketchSpec,
        rows: ClassRows,
        labels: Labels,
        weights: Floats | None = None,
        signs: Floats | None = None,
        like: "ClassSummary | None" = None,
    ) -> "ClassSummary":
        """As `Summary.of`. It is quicker if told of the summary that it will be merged with."""
        scores, truth = np.ascontiguousarray(rows.scores.T), np.ascontiguousarray(rows.truth.T)
        mass = signs if weights is None else weights if signs is None else weights * signs
        known = slice(None) if (labels == LABELLED).all() else (labels == LABELLED).nonzero()[0]
        if spec.thresholds:
            flagged = scores >= np.array(spec.thresholds)[:, None]
            cells, size, loss = (flagged == truth).all(axis=0).astype(np.int64), 2, 0.0
        else:
            guess, actual = _first(scores == scores.max(axis=0)), _first(truth)
            flagged = guess == np.arange(spec.classes)[:, None]
            cells, size = actual * spec.classes + guess, spec.classes**2
            logs = np.log(scores[actual, np.arange(len(actual))].clip(EPSILON, 1 - EPSILON))
            loss = -float((logs if mass is None else logs * mass)[known].sum())
        lines = [signs] if weights is None else [signs, mass]
        outcomes = [
            np.bincount(cells[known], line if line is None else line[known], size) for line in lines
        ]
        shifts = (
            [summary.histogram.shift for summary in like.classes] if like else [EXACT] * len(scores)
        )
        classes = tuple(
            Summary.of(
                class_spec, line, against_the_rest(labels, has), weights, signs, shift, None, flags
            )
            for class_spec, line, has, flags, shift in zip(
                spec.of_classes, scores, truth, flagged, shifts, strict=True
            )
        )
        return cls(classes, np.array(outcomes, np.float64), loss, spec.thresholds)

    @classmethod
    def merged(cls, spec: SketchSpec, parts: Sequence["ClassSummary"]) -> "ClassSummary":
        """Whether an event had all its classes right is not known at other thresholds."""
        classes = tuple(
            Summary.merged(class_spec, [part.classes[place] for part in parts])
            for place, class_spec in enumerate(spec.of_classes)
        )
        held = (
            part.outcomes * (1 if part.thresholds == spec.thresholds else np.nan)
            for part in parts
            if part.outcomes.any()
        )
        nothing = np.zeros((1, 2 if spec.thresholds else spec.classes**2))
        loss = sum(part.loss for part in parts)
        return cls(classes, reduce(np.add, held, nothing), loss, spec.thresholds)

    @property
    def events(self) -> int:
        return self.classes[0].events

    @property
    def size(self) -> int:
        return self.outcomes.nbytes + sum(summary.size for summary in self.classes)

    def compact(self) -> "ClassSummary":
        return replace(self, classes=tuple(summary.compact() for summary in self.classes))

    @property
    def weights(self) -> Floats | None:
        """Of the outcomes, if they are known."""
        return None if np.isnan(self.outcomes).any() else settled(*self.outcomes[[0, -1]])


class StoredClasses(msgspec.Struct, frozen=True, array_like=True):
    """Most cells of a large matrix are empty, and only the others are listed."""

    classes: list[StoredSummary]
    lines: int
    cells: bytes
    outcomes: bytes
    loss: float
    thresholds: tuple[float, ...]

    @classmethod
    def of(cls, summary: ClassSummary) -> "StoredClasses":
        cells = np.flatnonzero(summary.outcomes.any(axis=0)).astype("<u4")
        outcomes = summary.outcomes[:, cells].astype("<f8").tobytes()
        classes, lines = [*map(StoredSummary.of, summary.classes)], len(summary.outcomes)
        return cls(classes, lines, cells.tobytes(), outcomes, summary.loss, summary.thresholds)

    def summary(self) -> ClassSummary:
        """Raises ValueError if the parts do not fit."""
        cells, size = np.frombuffer(self.cells, "<u4"), len(self.classes) ** 2
        if self.lines not in (1, 2) or cells.max(initial=0) >= (2 if self.thresholds else size):
            raise ValueError("its matrix has an unknown layout")
        outcomes = np.zeros((self.lines, 2 if self.thresholds else size))
        outcomes[:, cells] = np.frombuffer(self.outcomes, "<f8").reshape(self.lines, len(cells))
        classes = tuple(stored.summary() for stored in self.classes)
        return ClassSummary(classes, outcomes, self.loss, self.thresholds)


def _first(marks: Mask) -> Ints:
    """The first line that is marked in each column. This is several times as fast as `argmax`."""
    countdown = np.arange(len(marks), dtype=np.uint8)[::-1, None]
    first: Ints = len(marks) - 1 - (marks.view(np.uint8) * countdown).max(axis=0).astype(np.int64)
    return first

"""Everything kept about the events of a model with classes, and a table of that by segment."""

from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from streameval.sketch.arrays import LABELLED, Floats, Ints, Mask
from streameval.sketch.class_rows import against_the_rest
from streameval.sketch.groups import totals
from streameval.sketch.histogram import settled
from streameval.sketch.spec import SketchSpec
from streameval.sketch.summary import WHOLE, Postings, Summary, SummaryTable
from streameval.sketch.sums import EPSILON

AnyTable = Any  # a SummaryTable or a ClassTable, which takes only its own kind of summary


class ClassSummary(NamedTuple):
    """A binary summary of each class, and what only the classes of an event together can tell.

    `outcomes` has a line of counts, and a second of weights once any event has had one. Its cells
    are the true class by the predicted one. With `thresholds` there are just two: the events with
    any class wrong, and those with all right. `loss` is the sum for the log loss of the true class.
    """

    classes: tuple[Summary, ...]
    outcomes: Floats
    loss: float
    thresholds: tuple[float, ...]

    @property
    def events(self) -> int:
        return self.classes[0].events

    @property
    def size(self) -> int:
        return self.outcomes.nbytes + sum(summary.size for summary in self.classes)

    @property
    def weights(self) -> Floats | None:
        """Of the outcomes, if they are known."""
        return None if np.isnan(self.outcomes).any() else settled(*self.outcomes[[0, -1]])


class ClassTable:
    """As a SummaryTable, of which it has one for each class."""

    def __init__(self, spec: SketchSpec) -> None:
        self.spec, self.classes = spec, [*map(SummaryTable, spec.of_classes)]
        self.versions = self.classes[0].versions
        self._cells = 2 if spec.thresholds else spec.classes**2
        self._outcomes: dict[int, tuple[Floats, float]] = {}  # each segment's, with its loss

    def __iter__(self) -> Iterator[int]:
        return iter(self.classes[0])

    def __contains__(self, segment: int) -> bool:
        return segment in self.classes[0]

    def __getitem__(self, segment: int) -> ClassSummary:
        classes = tuple(table[segment] for table in self.classes)
        return ClassSummary(classes, *self._outcomes_of(segment), self.spec.thresholds)

    @property
    def size(self) -> int:
        return sum(table.size for table in self.classes) + 8 * self._cells * len(self._outcomes)

    def fold(self, events: Postings, sizes: Mapping[int, int] | None = None) -> None:
        if not (events.classes and len(events.labels)):
            return
        spec, sizes = self.spec, sizes or {WHOLE: len(events.labels)}
        scores, truth = events.classes.scores.T.copy(), events.classes.truth.T.copy()
        if spec.thresholds:
            flagged = scores >= np.array(spec.thresholds)[:, None]
            cells, losses = (flagged == truth).all(axis=0).astype(np.int64), np.zeros(len(scores.T))
        else:
            guess, actual = _first(scores == scores.max(axis=0)), _first(truth)
            flagged = guess == np.arange(spec.classes)[:, None]
            cells = actual * spec.classes + guess
            losses = -np.log(scores[actual, np.arange(len(actual))].clip(EPSILON, 1 - EPSILON))
        counts = np.where(
            events.labels == LABELLED, 1.0 if events.signs is None else events.signs, 0
        )
        lines = [counts] if events.weights is None else [counts, counts * events.weights]
        for segment, ends in zip(sizes, pairwise([0, *accumulate(sizes.values())]), strict=True):
            run = slice(*ends)
            outcomes = np.array([totals(cells[run], line[run], self._cells) for line in lines])
            self._add_outcomes(segment, outcomes, float((losses[run] * lines[-1][run]).sum()))
        for table, line, has_class, flags in zip(self.classes, scores, truth, flagged, strict=True):
            labels = against_the_rest(events.labels, has_class)
            table.fold(Postings(line, labels, events.weights, events.signs), sizes, flags)

    def add(self, other: "ClassTable") -> None:
        for table, other_table in zip(self.classes, other.classes, strict=True):
            table.add(other_table)
        for segment, (outcomes, loss) in other._outcomes.items():
            self._add_outcomes(segment, self._known(outcomes, other.spec.thresholds), loss)

    def add_summaries(self, summaries: Mapping[int, ClassSummary]) -> None:
        for place, table in enumerate(self.classes):
            table.add_summaries({key: summary.classes[place] for key, summary in summaries.items()})
        for segment, (_, outcomes, loss, thresholds) in summaries.items():
            self._add_outcomes(segment, self._known(outcomes, thresholds), loss)

    def _known(self, outcomes: Floats, thresholds: tuple[float, ...]) -> Floats:
        """Whether an event had all its classes right is not known at other thresholds."""
        is_known = thresholds == self.spec.thresholds or not outcomes.any()
        return outcomes if is_known else np.full_like(outcomes, np.nan)

    def _outcomes_of(self, segment: int) -> tuple[Floats, float]:
        return self._outcomes.get(segment) or (np.zeros((1, self._cells)), 0.0)

    def _add_outcomes(self, segment: int, outcomes: Floats, loss: float) -> None:
        held, held_loss = self._outcomes_of(segment)
        self._outcomes[segment] = held + outcomes, held_loss + loss


def _first(marks: Mask) -> Ints:
    """The first line that is marked in each column. This is several times as fast as `argmax`."""
    countdown = np.arange(len(marks), dtype=np.uint8)[::-1, None]
    first: Ints = len(marks) - 1 - (marks.view(np.uint8) * countdown).max(axis=0).astype(np.int64)
    return first


AnySummary = Summary | ClassSummary


def new_table(spec: SketchSpec) -> AnyTable:
    return ClassTable(spec) if spec.classes else SummaryTable(spec)


def with_spec(spec: SketchSpec, table: AnyTable) -> AnyTable:
    """The table itself if it has this spec, and otherwise a copy that has."""
    if table.spec == spec:
        return table
    converted = new_table(spec)
    converted.add(table)
    return converted

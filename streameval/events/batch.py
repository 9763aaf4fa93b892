"""What leaves this layer: a Batch of valid events for each model."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from streameval.sketch.arrays import Floats, Ints, Labels
from streameval.sketch.class_rows import ClassRows
from streameval.stats.multiclass.spellings import ClassReader

NO_TIME = np.iinfo(np.int64).min
NO_VALUE, OTHER_VALUE = "(none)", "(other)"
# A bit for each of these labels, since -1 beside 0 may mean "unknown" and not "negative".
SPELLINGS = {"0": 1, "-1": 2}


class Coded(NamedTuple):
    """A column of text, as each row's position in `values`."""

    values: Sequence[str]
    codes: Ints

    @classmethod
    def of(cls, column: "Feature") -> "Coded":
        """Numbers are spelt as those of a segment are."""
        if isinstance(column, Coded):
            return column
        numbers, codes = np.unique(column, return_inverse=True)
        texts = (str(int(number) if number.is_integer() else number) for number in numbers.tolist())
        return cls([NO_VALUE if text == "nan" else text for text in texts], codes)

    @classmethod
    def joined(cls, columns: Sequence["Coded"]) -> "Coded":
        position: dict[str, int] = {}
        recoded: dict[int, Ints] = {}  # parts of one table share its list of values
        for column in columns:
            if id(column.values) not in recoded:
                codes = [position.setdefault(value, len(position)) for value in column.values]
                recoded[id(column.values)] = np.array(codes, np.int64)
        return cls(
            [*position],
            np.concatenate([recoded[id(column.values)][column.codes] for column in columns]),
        )


Feature = Coded | Floats  # NaN and NO_VALUE are missing


@dataclass(slots=True, eq=False)
class Batch:
    """Valid events of one model, in their order of arrival.

    With `classes`, an event's score here is its highest, and its label only says that it has one.
    """

    model: str
    lines: Ints
    scores: Floats  # NaN for a label on its own
    labels: Labels
    spellings: Labels
    times: Ints  # microseconds since 1970, or NO_TIME
    weights: Floats | None
    ids: list[str | None] | None
    segments: dict[str, Coded]
    features: dict[str, Feature]
    classes: ClassRows | None = None
    reader: ClassReader | None = None  # of those classes, until they are committed

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Ints | slice, model: str | None = None) -> "Batch":
        """`rows` ascend, so as many as there are means all."""
        ids = self.ids
        if isinstance(rows, slice):
            ids = ids and ids[rows]
        elif len(rows) == len(self) and model in (None, self.model):
            return self
        elif ids:
            ids = [ids[row] for row in rows.tolist()]
        return Batch(
            model or self.model,
            self.lines[rows],
            self.scores[rows],
            self.labels[rows],
            self.spellings[rows],
            self.times[rows],
            None if self.weights is None else self.weights[rows],
            ids,
            {
                name: Coded(column.values, column.codes[rows])
                for name, column in self.segments.items()
            },
            {name: taken(column, rows) for name, column in self.features.items()},
            self.classes and self.classes.take(rows),
            self.reader,
        )

    @classmethod
    def joined(cls, parts: Sequence["Batch"]) -> "Batch":
        """Batches of one model and one configuration, end to end."""
        first = parts[0]
        if len(parts) == 1:
            return first
        weights = ids = None
        if any(part.weights is not None for part in parts):
            weights = np.concatenate(
                [np.ones(len(part)) if part.weights is None else part.weights for part in parts]
            )
        if any(part.ids for part in parts):
            ids = list(chain.from_iterable(part.ids or [None] * len(part) for part in parts))
        return cls(
            first.model,
            np.concatenate([part.lines for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.spellings for part in parts]),
            np.concatenate([part.times for part in parts]),
            weights,
            ids,
            {
                name: Coded.joined([part.segments[name] for part in parts])
                for name in first.segments
            },
            {name: _joined([part.features[name] for part in parts]) for name in first.features},
            ClassRows.joined([part.classes for part in parts]),
        )


def taken(column: Feature, rows: Ints | slice) -> Feature:
    return Coded(column.values, column.codes[rows]) if isinstance(column, Coded) else column[rows]


def _joined(columns: Sequence[Feature]) -> Feature:
    if any(isinstance(column, Coded) for column in columns):
        return Coded.joined([*map(Coded.of, columns)])
    numbers: Floats = np.concatenate(columns)  # type: ignore[arg-type]
    return numbers

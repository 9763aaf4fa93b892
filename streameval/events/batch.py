"""What leaves this layer: batches of valid events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from streameval.sketch.arrays import Floats, Ints, Labels
from streameval.sketch.class_rows import ClassRows
from streameval.sketch.compiled import Written, compiled
from streameval.sketch.groups import distinct, distinct_small, groups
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
    def constant(cls, value: str, size: int) -> "Coded":
        return cls([value], np.zeros(size, np.int64))

    @classmethod
    def of(cls, column: "Feature") -> "Coded":
        """Numbers are spelt as those of a segment are."""
        if isinstance(column, Coded):
            return column
        numbers, codes = np.unique(column, return_inverse=True)
        texts = (str(int(number) if number.is_integer() else number) for number in numbers.tolist())
        return cls([NO_VALUE if text == "nan" else text for text in texts], codes)

    @classmethod
    def merged(cls, values: Sequence[str], codes: Ints) -> "Coded":
        """With one code for equal values."""
        different, places = distinct(values)
        return cls(different, places[codes] if len(different) < len(values) else codes)

    @classmethod
    def joined(cls, columns: Sequence["Coded"]) -> "Coded":
        values: list[str] = []
        firsts: dict[int, int] = {}  # parts of one table share its list of values
        for column in columns:
            if id(column.values) not in firsts:
                firsts[id(column.values)] = len(values)
                values += column.values
        codes = [column.codes + firsts[id(column.values)] for column in columns]
        return cls.merged(values, np.concatenate(codes))

    def by_group(self, owners: Ints, count: int) -> tuple["Coded", list[int]]:
        """The same column with a stretch of values for each of `count` groups, and the bounds of
        those stretches. The rows are sorted by their `owners`, and values by their first rows."""
        codes, firsts = self.codes.astype(np.int64), np.empty(len(owners), np.int64)
        firsts = firsts[: _recode(codes, owners, np.full(len(self.values), -1), firsts)]
        values = [self.values[code] for code in self.codes[firsts].tolist()]
        return Coded(values, codes), bounds_of(owners[firsts], count)


def order_of(owners: Ints) -> Ints:
    """The order that sorts rows by their owners, and leaves those of each as they are."""
    # numpy sorts small integers by radix, in linear time.
    return owners.astype(np.min_scalar_type(owners.max(initial=0))).argsort(kind="stable")


def bounds_of(owners: Ints, count: int) -> list[int]:
    """Where the rows of each of `count` groups begin, and then where those of the last end. The
    rows are sorted by their `owners`."""
    if count == 1:
        return [0, len(owners)]
    bounds: list[int] = owners.searchsorted(np.arange(count + 1)).tolist()
    return bounds


@compiled
def _recode(
    codes: Written[Ints], owners: Ints, places: Written[Ints], firsts: Written[Ints]
) -> int:
    """Number each pair of an owner and a code, note its first row, and say how many there are."""
    count = 0
    for row in range(len(codes)):
        code = codes[row]
        if places[code] < 0 or owners[firsts[places[code]]] != owners[row]:
            places[code], firsts[count] = count, row
            count += 1
        codes[row] = places[code]
    return count


Feature = Coded | Floats  # NaN and NO_VALUE are missing


@dataclass(slots=True, eq=False)
class Batch:
    """Valid events of models that share their settings. Those of each are in order of arrival.

    With `classes`, an event's score here is its highest, and its label only says that it has one.
    """

    models: Coded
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

    @property
    def model(self) -> str:
        """The name of the only one."""
        (name,) = self.models.values
        return name

    @property
    def bounds(self) -> list[int]:
        """Of the rows of each model, in a batch that is sorted by model."""
        names, codes = self.models
        return bounds_of(codes, len(names))

    def field(self, name: str) -> Feature | None:
        """A further field, whether it came as a segment or not."""
        return self.segments[name] if name in self.segments else self.features.get(name)

    def compact(self) -> "Batch":
        """Without the names of the models that have no row."""
        if len(self.models.values) == 1:
            return self
        used, codes = distinct_small(self.models.codes)
        return replace(self, models=Coded([self.models.values[code] for code in used], codes))

    def by_model(self) -> Iterator["Batch"]:
        for code, rows in groups(self.models.codes):
            yield self.take(rows, self.models.values[code])

    def take(self, rows: Ints | slice, model: str | None = None) -> "Batch":
        """These rows, perhaps as those of one `model`. They ascend, so as many as there are means
        all."""
        batch = self if len(self.lines[rows]) == len(self) else self.at(rows)
        return replace(batch, models=Coded.constant(model, len(batch))) if model else batch

    def at(self, rows: Ints | slice) -> "Batch":
        """These rows, in this order."""
        ids = self.ids
        if ids:
            ids = ids[rows] if isinstance(rows, slice) else [ids[row] for row in rows.tolist()]
        return Batch(
            Coded(self.models.values, self.models.codes[rows]),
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
        """Batches that were validated under the same settings, end to end."""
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
            Coded.joined([part.models for part in parts]),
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
            first.reader,
        )


def taken(column: Feature, rows: Ints | slice) -> Feature:
    return Coded(column.values, column.codes[rows]) if isinstance(column, Coded) else column[rows]


def _joined(columns: Sequence[Feature]) -> Feature:
    if any(isinstance(column, Coded) for column in columns):
        return Coded.joined([*map(Coded.of, columns)])
    numbers: Floats = np.concatenate(columns)  # type: ignore[arg-type]
    return numbers

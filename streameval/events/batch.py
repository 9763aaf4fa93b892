"""What leaves this layer: a Batch of valid events for each model."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from streameval.stats.arrays import Floats, Ints, Labels

NO_TIME = np.iinfo(np.int64).min
NO_VALUE = "(none)"
# A bit for each of these labels, since -1 beside 0 may mean "unknown" and not "negative".
SPELLINGS = {"0": 1, "-1": 2}


class Coded(NamedTuple):
    """A column of text, as each row's position in `values`."""

    values: Sequence[str]
    codes: Ints


@dataclass(slots=True, eq=False)
class Batch:
    """Valid events of one model, in their order of arrival."""

    model: str
    lines: Ints
    scores: Floats  # NaN for a label on its own
    labels: Labels
    spellings: Labels
    times: Ints  # microseconds since 1970, or NO_TIME
    weights: Floats | None
    ids: list[str | None] | None
    segments: dict[str, Coded]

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
            {name: Coded(each.values, each.codes[rows]) for name, each in self.segments.items()},
        )

    @classmethod
    def joined(cls, parts: Sequence["Batch"]) -> "Batch":
        """Batches of one model and one configuration, end to end."""
        if len(parts) == 1:
            return parts[0]
        weights = ids = None
        if any(part.weights is not None for part in parts):
            weights = np.concatenate(
                [np.ones(len(part)) if part.weights is None else part.weights for part in parts]
            )
        if any(part.ids for part in parts):
            ids = list(chain.from_iterable(part.ids or [None] * len(part) for part in parts))
        segments = {}
        for name in parts[0].segments:
            columns = [part.segments[name] for part in parts]
            values: list[str] = []
            offsets: dict[int, int] = {}  # parts of one table share its list of values
            for each in columns:
                if id(each.values) not in offsets:
                    offsets[id(each.values)] = len(values)
                    values += each.values
            codes = [each.codes + offsets[id(each.values)] for each in columns]
            segments[name] = Coded(values, np.concatenate(codes))
        return cls(
            parts[0].model,
            np.concatenate([part.lines for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.spellings for part in parts]),
            np.concatenate([part.times for part in parts]),
            weights,
            ids,
            segments,
        )

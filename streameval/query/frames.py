"""An explanation of two pandas or polars frames."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import polars as pl

from streameval.config import Config, parse
from streameval.errors import StreamevalError, shown, suggestion
from streameval.events.cells import Cells
from streameval.events.mappings import plain_values
from streameval.events.row_counts import RowCounts
from streameval.events.table import Column, Table
from streameval.explanations.explain import Context
from streameval.explanations.explanation import Explanation, Side, explained
from streameval.query.evaluation import Evaluation
from streameval.query.explaining import Explaining, candidates, chosen
from streameval.readers import ReadOptions

_ROWS = 1 << 17
Names = str | Sequence[str]


def explain(
    before: Any,
    after: Any,
    *,
    score: str = "score",
    label: str = "label",
    weight: str | None = None,
    features: Names | None = None,
    segments: Names = (),
    metric: str = "ks",
    higher_is_positive: bool = True,
    positive: object = None,
    negative: object = None,
) -> Explanation:
    """Say why KS or ROC AUC differs between two frames, each with a row for each prediction.

    Without `features`, all the columns that can serve are used. `after` need not have labels.
    """
    frames = {"before": _Frame(before, "before"), "after": _Frame(after, "after")}
    if isinstance(features, str):
        features = [features]
    named = [] if features is None else [*map(str, features)]
    asked = explained(metric)
    fields = {"score": score, "label": label, "weight": weight or "sample_weight"}
    settings = {
        "segments": segments if isinstance(segments, str) else [*segments],
        "features": named,
        "higher_is_positive": higher_is_positive,
        "positive": positive,
        "negative": "*" if negative is None and positive is not None else negative,
    }
    unused = dict.fromkeys(["model", "id", "timestamp"])
    config = parse({"fields": fields | unused, "defaults": settings})
    frames["before"].require(config, [score, weight, *config.further_fields])
    frames["after"].require(config, [score, weight, *config.segment_fields])
    if not any(frame.has(config, label) for frame in frames.values()) and label != "label":
        frames["before"].require(config, [label])
    left_out: dict[str, str] = {}
    if features is None:
        config = config.with_settings(
            features=candidates(
                config, (column for frame in frames.values() for column in frame.names)
            )
        )
        kept, left_out = chosen(config, next(frames["before"].tables(config, 5000)))
        config = config.with_settings(features=kept)
    explaining, notes = Explaining(config, None), list[str]()
    with closing(
        Evaluation(config, time.time_ns() // 1000, listener=explaining.hear, only_joining=True)
    ) as evaluation:
        for name, frame in frames.items():
            explaining.later, row_counts = name == "after", RowCounts()
            for table in frame.tables(config, _ROWS):
                row_counts.add(evaluation.add(table))
            if row_counts.rejections:
                first = row_counts.examples[0]
                problem = (
                    f"{row_counts.rejected:,} rows of {name} were rejected, such as row "
                    f"{first.line}: {first.message}"
                )
                if row_counts.rejected > row_counts.accepted:
                    raise StreamevalError(problem)
                notes.append(f"{problem}.")
    sides = Side("the frame before"), Side("the frame after")
    return explaining.explanation(Context(asked, sides, named, left_out=left_out, notes=notes))


class _Frame:
    def __init__(self, frame: Any, name: str) -> None:
        if not (isinstance(frame, pl.DataFrame) or (hasattr(frame, "iloc") and frame.ndim == 2)):
            raise StreamevalError(
                f"{name} is of the type {type(frame).__name__}: give a pandas or polars DataFrame"
            )
        self._frame, self._name, self.names = frame, name, [*map(str, frame.columns)]
        if twice := [column for column, count in Counter(self.names).items() if count > 1]:
            raise StreamevalError(f"{name} has two columns named {shown(twice[0])}: rename one")

    def has(self, config: Config, name: str) -> bool:
        return name in ReadOptions.of(config).match(self.names)

    def require(self, config: Config, names: Sequence[str | None]) -> None:
        for name in filter(None, names):
            if not self.has(config, name):
                near = suggestion(name, self.names)
                raise StreamevalError(f"{self._name} has no column {shown(name)}; {near}")

    def tables(self, config: Config, size: int) -> Iterator[Table]:
        """Lines are the rows' positions, from 0."""
        places = ReadOptions.of(config).match(self.names)
        for first in range(0, max(len(self._frame), 1), size):
            lines = np.arange(first, min(first + size, len(self._frame)))
            yield Table(
                lines,
                {name: self._column(columns[0], first, size) for name, columns in places.items()},
            )

    def _column(self, place: int, first: int, size: int) -> Column:
        if isinstance(self._frame, pl.DataFrame):
            return Cells(self._frame.to_series(place).slice(first, size))
        series = self._frame.iloc[first : first + size, place]
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiub":
            return Cells(pl.Series(series.to_numpy()))
        return plain_values(series.astype(object).where(series.notna(), None).tolist())

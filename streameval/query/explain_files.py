"""An explanation from files, or from two pandas or polars frames."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from streameval.config import Config, parse
from streameval.config.checks import MAX_FEATURES
from streameval.errors import StreamevalError, shown, suggestion
from streameval.events.batch import Batch, Coded
from streameval.events.cells import Cells
from streameval.events.features import plain
from streameval.events.mappings import plain_values
from streameval.events.paths import folded
from streameval.events.row_counts import RowCounts
from streameval.events.rows import feature
from streameval.events.sample import Sample
from streameval.events.table import Column, Table
from streameval.explanations.explain import Context
from streameval.explanations.explanation import Explanation, explained
from streameval.explanations.fitness import unfit_by_values
from streameval.explanations.study import AFTER, BEFORE, BETWEEN, SAMPLED, strata
from streameval.ingest.model_writer import Entered
from streameval.query.evaluation import Evaluation, undated
from streameval.query.explain_events import Gathered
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
    timestamp: str | None = None,
    features: Names | None = None,
    segments: Names = (),
    metric: str = "ks",
    threshold: float | None = None,
    higher_is_positive: bool = True,
    positive: object = None,
    negative: object = None,
) -> Explanation:
    """Say why a metric differs between two frames, each with a row for each prediction.

    Without `features`, all the columns that can serve are used. `after` need not have labels.
    With a column of `timestamp`s, it also says when a cause began.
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
        "threshold": threshold,
        "higher_is_positive": higher_is_positive,
        "positive": positive,
        "negative": "*" if negative is None and positive is not None else negative,
    }
    others = {"model": None, "id": None, "timestamp": timestamp}
    config = parse({"fields": fields | others, "defaults": settings})
    frames["before"].require(config, [score, weight, timestamp, *config.further_fields])
    frames["after"].require(config, [score, weight, timestamp, *config.segment_fields])
    if not any(frame.has(config, label) for frame in frames.values()) and label != "label":
        frames["before"].require(config, [label])
    left_out: dict[str, str] = {}
    if features is None:
        columns = [column for frame in frames.values() for column in frame.names]
        config = config.with_settings(features=candidate_features(config, columns))
        kept, left_out = usable_features(config, next(frames["before"].tables(config, 5000)))
        config = config.with_settings(features=kept)
    explaining, notes = Explaining(config), list[str]()
    with closing(
        Evaluation(config, time.time_ns() // 1000, listeners=[explaining.hear], only_joining=True)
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
    sides = "the frame before", "the frame after"
    return explaining.explanation(asked, Context(sides, named, left_out=left_out, notes=notes))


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


class Explaining:
    """Listens to an Evaluation, to explain how two periods in its rows differ.

    Predictions are of the later period while `later` is set, or if they are from `split` on. With
    `versions`, the periods are those two instead.
    """

    def __init__(
        self,
        config: Config,
        model: str | None = None,
        split: int | None = None,
        class_name: str | None = None,
        against: str | None = None,
        versions: tuple[str, str] | None = None,
    ) -> None:
        self._config, self._model, self._is_chosen = config, model, bool(model)
        self._split, self._classes, self._versions = split, (class_name, against), versions
        self._gathered: Gathered | None = None
        self._sample, self._has_times = Sample(SAMPLED), True
        self.later = False

    def hear(self, batch: Batch, entered: Entered) -> None:
        config, self._model = self._config, self._model or batch.model
        if batch.model != self._model:
            if self._is_chosen:
                return
            raise StreamevalError(
                f"there are rows of both {shown(self._model)} and {shown(batch.model)}: an "
                "explanation is of one model, so say which with --model"
            )
        if not self._gathered:
            self._gathered = Gathered(config.model(self._model), config.timezone, *self._classes)
        gathered, held = self._gathered, self._gathered.predictions
        new, rows = gathered.enter(batch, entered)
        later = np.full(len(rows), self.later) if self._split is None else new.times >= self._split
        held.extend("sides", sides := np.where(later, AFTER, BEFORE))
        if len(rows):
            predicting = batch.take(rows)
            self._has_times &= not undated(predicting).any()
            gathered.enter_origins(columns := gathered.fields(predicting))
            labels = gathered.labels(np.arange(len(held) - len(rows), len(held)))
            self._sample.add(new.serials, strata(sides, labels), new.weights, columns)

    def explanation(self, metric: str, context: Context) -> Explanation:
        gathered = self._gathered
        sides = gathered.predictions["sides"] if gathered else np.zeros(0, np.int64)
        before, between, after = (
            np.flatnonzero(sides == side) for side in (BEFORE, BETWEEN, AFTER)
        )
        if gathered and self._versions:
            before, after = map(gathered.of_version, self._versions)
        for rows, name in zip((before, after), context.sides, strict=True):
            if not len(rows):
                whose = f" of {shown(self._model)}" if self._is_chosen else ""
                raise StreamevalError(f"there are no predictions{whose} in {name}")
        assert gathered
        gathered.choose_class(before, after, metric)
        context = replace(context, model=None if self._model == "default" else self._model)
        periods = before, between, after
        return gathered.explanation(
            periods, self._sample, metric, context, has_times=self._has_times
        )


def candidate_features(config: Config, columns: Iterable[str]) -> tuple[str, ...]:
    """The columns that are not read as something else."""
    read = {*ReadOptions.of(config.with_settings(features=())).roles} - {config.fields.amount}
    others = {"", "label_time", "label_batch", *map(folded, read)}  # as in an export
    firsts: dict[str, str] = {}
    for name in columns:
        firsts.setdefault(folded(name), name)
    return tuple(name for key, name in firsts.items() if key not in others)


def usable_features(config: Config, first_rows: Table) -> tuple[tuple[str, ...], dict[str, str]]:
    """The features to read, and those that their first rows already rule out."""
    features, left_out = list[str](), dict[str, str]()
    for name in config.feature_fields:
        reason = None
        if len(first_rows.lines) and (cells := first_rows.columns.get(name)):
            column = plain([feature(cells, config.limits.text_bytes)])
            reason = unfit_by_values(name, column) if isinstance(column, Coded) else None
        if len(features) == MAX_FEATURES:
            reason = f"past the limit of {MAX_FEATURES} features"
        if reason:
            left_out[name] = reason
        else:
            features.append(name)
    return tuple(features), left_out

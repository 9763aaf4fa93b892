"""A file with a row for each kept prediction, in the monitor's own field names and spellings."""

import re
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from streameval.config import Config
from streameval.errors import StreamevalError, inert
from streameval.events.batch import NO_TIME, NO_VALUE, Batch, Coded
from streameval.events.ids import split_ids
from streameval.events.spread import spread
from streameval.ingest.join import label_times
from streameval.ingest.model_writer import Entered
from streameval.monitor.engine import Engine
from streameval.query import Format
from streameval.query.predictions import KeptEvents, Predictions, Span, span_of_days
from streameval.results import Exported
from streameval.sketch.arrays import LABELLED, UNLABELLED, WITHDRAWN, Labels
from streameval.sketch.class_rows import ClassRows
from streameval.stats import whole_numbers
from streameval.storage.events import Events
from streameval.storage.parquet import as_series

# Text that means no more than its number: not 007, nor an id too long for a float.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?")


def export(
    engine: Engine,
    model: str,
    days: tuple[date, date] | None,
    path: Path,
    format: Format,
    as_of: int | None = None,
) -> Exported:
    """Of the predictions made on `days`, from the first up to, but not including, the second."""
    config = engine.config
    span = span_of_days(days, config.timezone)
    with engine.kept(model) as kept:
        events = KeptEvents(kept, config, config.model(model), as_of)
        frames = _Rows(events, model, config, span).frames()
        try:
            label = config.fields.label
            rows = (
                _write_csv(frames, path, label) if format == "csv" else _write_parquet(frames, path)
            )
        except OSError as error:
            raise StreamevalError(f"cannot write {path}: {error.strerror or error}") from None
    has_gap = any(span[0] <= gap.last for gap in events.gaps)
    return Exported(rows, not (has_gap or events.is_trimmed(span)))


class _Rows:
    """The events are read twice: for the labels and the fields' types, and then for the rows."""

    def __init__(self, kept: KeptEvents, model: str, config: Config, span: Span) -> None:
        self._predictions = Predictions("times", spans=[span])
        self._kept, self._model, self._names = kept, model, config.fields
        self._settings = settings = config.model(model)
        self._has_ids = self._has_weights = False
        self._batches: dict[str | None, int] = {None: 0}  # a number for each name
        self._first_labels: dict[str, tuple[int, int]] = {}  # of those that wait, by their ids
        kinds: dict[str, set[type[pl.DataType]]] = {name: set() for name in kept.fields}
        for events, entered in kept.replay(None):
            self._enter(events, entered)
            self._has_ids |= bool(events.batch.ids)
            self._has_weights |= events.batch.weights is not None
            for name, column in events.batch.features.items():
                if isinstance(column, Coded):
                    kinds[name].update(_kind(value) for value in column.values if value != NO_VALUE)
                elif not np.isnan(column).all():
                    kinds[name].add(pl.Float64)
        kinds |= {name: {pl.String} for name in settings.segments}
        self._kinds = {
            name: found.pop() if len(found) == 1 else pl.String
            for name, found in kinds.items()
            if name != settings.label_time_field
        }

    def _enter(self, events: Events, entered: Entered) -> None:
        """Take in some events, with the time and the batch of the row that gave each label."""
        if not events.origins:
            return
        batch, origins = events.batch, events.origins
        times = label_times(
            batch, self._settings, events.per_row([origin.arrived for origin in origins])
        )
        numbers = [self._batches.setdefault(origin.batch, len(self._batches)) for origin in origins]
        given = np.stack([times, events.per_row(numbers)], axis=1)
        given[batch.labels == UNLABELLED] = NO_TIME, 0
        if entered.join and batch.ids:
            keys = whole_numbers.keys(batch.ids)
            for row in np.flatnonzero(
                entered.join.precedes_its_score | entered.join.follows_its_label
            ):
                key = keys[row] or ""
                if not entered.join.predicts[row]:
                    self._first_labels[key] = (*given[row],)
                elif (first := self._first_labels.pop(key, None)) and first[0] > given[row, 0]:
                    given[row] = first
        self._predictions.enter(entered, given=given)

    def frames(self) -> Iterator[pl.DataFrame]:
        """The first is empty, so that a file with no rows still has its columns."""
        nothing, scores, models = np.zeros(0, np.int64), np.zeros(0), Coded.constant("", 0)
        labels, classes = nothing.astype(np.int8), ClassRows.none(len(self._settings.classes))
        empty = Batch(models, nothing, scores, labels, labels, nothing, None, None, {}, {}, classes)
        yield self._frame(empty, slice(0))
        for rows, batch in self._kept.read(self._predictions["serials"], with_ids=True):
            yield self._frame(batch, rows)

    def _frame(self, batch: Batch, rows: slice) -> pl.DataFrame:
        names, size = self._names, len(batch)
        times, labels = self._predictions["times"][rows], self._predictions["labels"][rows]
        columns = {
            names.timestamp or "timestamp": pl.Series(times).cast(pl.Datetime("us", "UTC")),
            names.model or "model": pl.repeat(self._model, size, eager=True),
        }
        if self._has_ids:
            parts = split_ids(batch.ids or [None] * size, len(id_names := names.id or ("id",)))
            for name, part in zip(id_names, parts, strict=True):
                columns.setdefault(name, pl.Series(part, dtype=pl.String))
        if self._settings.classes and batch.classes:
            truth = self._predictions.truth(rows, len(self._settings.classes))
            columns |= self._of_classes(batch.classes._replace(truth=truth), labels)
        else:
            columns |= {names.score: pl.Series(batch.scores), names.label: self._spelt(labels)}
        columns |= self._of_the_labels(rows)
        if self._has_weights:
            weights = np.ones(size) if batch.weights is None else batch.weights
            columns[names.weight or "sample_weight"] = pl.Series(weights)
        for name, kind in self._kinds.items():
            column = batch.features.get(name, np.full(size, np.nan))
            series = as_series(column if kind == pl.Float64 else Coded.of(column))
            columns.setdefault(name, series == "true" if kind == pl.Boolean else series.cast(kind))
        return pl.DataFrame(columns)

    def _of_the_labels(self, rows: slice) -> dict[str, pl.Series]:
        given = (
            self._predictions["given"][rows] if self._predictions else np.zeros((0, 2), np.int64)
        )
        times = pl.Series(given[:, 0]).set(pl.Series(given[:, 0] == NO_TIME), None)
        return {
            self._names.label_time or "label_time": times.cast(pl.Datetime("us", "UTC")),
            "label_batch": pl.Series([*self._batches], dtype=pl.String).gather(given[:, 1]),
        }

    def _of_classes(self, rows: ClassRows, labels: Labels) -> dict[str, pl.Series]:
        """A column of scores for each class, and likewise of labels if there can be several."""
        classes, names = self._settings.classes, self._names
        columns = dict(
            zip(spread(names.score, classes), map(pl.Series, rows.scores.T), strict=True)
        )
        if self._settings.multilabel:
            marks = map(pl.Series, rows.truth.T.astype(np.int8))
            known = dict(zip(spread(names.label, classes), marks, strict=True))
        else:
            known = {names.label: pl.Series(classes).gather(rows.truth.argmax(axis=1))}
        unknown = pl.Series(labels != LABELLED)
        return columns | {name: column.set(unknown, None) for name, column in known.items()}

    def _spelt(self, labels: Labels) -> pl.Series:
        """Where an empty label would count as negative, an unlabelled one is a withdrawn one."""
        settings = self._settings
        none = UNLABELLED if settings.implied_label == UNLABELLED else WITHDRAWN
        spellings = [settings.spelling(label) for label in (0, 1, none)]
        if any(isinstance(spelling, str) for spelling in spellings):
            spellings = [None if spelling is None else str(spelling) for spelling in spellings]
        return pl.Series(spellings).gather(labels)


def _kind(text: str) -> type[pl.DataType]:
    if text in ("true", "false"):
        return pl.Boolean
    return pl.Float64 if _NUMBER.fullmatch(text) else pl.String


def _write_parquet(frames: Iterator[pl.DataFrame], path: Path) -> int:
    rows, parts = 0, list[Path]()
    with TemporaryDirectory(prefix="streameval-") as folder, path.open("wb") as file:
        for frame in frames:
            parts.append(Path(folder, f"{len(parts)}.parquet"))
            frame.write_parquet(parts[-1], compression="lz4")
            rows += len(frame)
        pl.scan_parquet(parts, glob=False).sink_parquet(file)
    return rows


def _write_csv(frames: Iterator[pl.DataFrame], path: Path, label: str) -> int:
    """Labels are spelt by the configuration, and must read back as they are."""
    rows = 0
    with path.open("wb") as file:
        for number, frame in enumerate(frames):
            safe = pl.DataFrame(
                {
                    inert(column.name): column if column.name == label else _inert(column)
                    for column in frame
                }
            )
            safe.write_csv(
                file, include_header=not number, datetime_format="%Y-%m-%dT%H:%M:%S%.6fZ"
            )
            rows += len(frame)
    return rows


def _inert(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    risky = column.filter(column.str.contains(r"^[=+\-@]|[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]")).unique()
    safe = {text: inert(text) for text in risky if not _NUMBER.fullmatch(text)}
    return column.replace(safe) if safe else column

"""Kept events as Parquet. A column that would hold nothing is left out."""

from collections.abc import Collection
from io import BytesIO
from typing import Any

import numpy as np
import polars as pl

from streameval.events.batch import NO_TIME, NO_VALUE, Batch, Coded, Feature
from streameval.events.cells import Cells
from streameval.panes.axes import LAST
from streameval.sketch.class_rows import ClassRows
from streameval.storage.events import Events, Origin

_FIELD = "field."
_USUAL = {
    "arrived": None,
    "timed_out": LAST,
    "unkept": LAST,  # the stored name of `trimmed`
    "backfill": False,
    "batch": None,
    "shared_by": None,
}
_TIME = pl.Datetime("us", "UTC")


def encode(events: Events) -> bytes:
    batch, times = events.batch, events.batch.times
    columns = {"score": pl.Series(batch.scores), "label": pl.Series(batch.labels)}
    if batch.spellings.any():
        columns["spelling"] = pl.Series(batch.spellings)
    if times.max() != NO_TIME:
        columns["time"] = pl.Series(times).set(pl.Series(times == NO_TIME), None).cast(_TIME)
    if batch.weights is not None:
        columns["weight"] = pl.Series(batch.weights)
    if batch.ids:
        columns["id"] = pl.Series(batch.ids, dtype=pl.String)
    if batch.classes:
        columns |= {
            f"score.{index}": pl.Series(column)
            for index, column in enumerate(batch.classes.scores.T)
        }
        columns |= {
            f"label.{index}": pl.Series(column)
            for index, column in enumerate(batch.classes.truth.T)
        }
    places = events.per_row(np.arange(len(events.origins), dtype=np.uint32))
    for name, values in zip(_USUAL, [*zip(*events.origins, strict=True)][1:], strict=True):
        if {*values} != {_USUAL[name]}:
            columns[name] = pl.Series(values).gather(places)
    columns["arrived"] = columns["arrived"].cast(_TIME)
    columns |= {_FIELD + name: as_series(column) for name, column in batch.features.items()}
    pl.DataFrame(columns).write_parquet(file := BytesIO(), compression_level=1, statistics=False)
    return file.getvalue()


def decode(content: bytes, model: str, fields: Collection[str] | None) -> Events:
    """With those of `fields` that were kept, or with all."""
    scan = pl.scan_parquet(BytesIO(content))
    names = [
        (place, name)
        for place, name in enumerate(scan.collect_schema())
        if fields is None or not name.startswith(_FIELD) or name[len(_FIELD) :] in fields
    ]
    frame = scan.select(pl.nth([place for place, _ in names])).collect()
    columns = {column.name: column.to_physical() for column in frame}

    def numbers(name: str, usual: Any) -> Any:
        if name not in columns:
            return np.full(len(frame), usual)
        return columns[name].fill_null(usual).to_numpy()

    scores, truth = (
        np.array([column.to_numpy() for name, column in columns.items() if name.startswith(kind)]).T
        for kind in ("score.", "label.")
    )
    batch = Batch(
        Coded.constant(model, len(frame)),
        np.arange(len(frame)),
        columns["score"].to_numpy(),
        columns["label"].to_numpy(),
        numbers("spelling", np.int8(0)),
        numbers("time", NO_TIME),
        columns["weight"].to_numpy() if "weight" in columns else None,
        columns["id"].to_list() if "id" in columns else None,
        {},
        {
            name[len(_FIELD) :]: _feature(column)
            for name, column in columns.items()
            if name.startswith(_FIELD)
        },
        ClassRows(scores, truth) if scores.size else None,
    )
    return Events(
        batch, _origins(pl.DataFrame([columns[name] for name in _USUAL if name in columns]))
    )


def as_series(column: Feature) -> pl.Series:
    """With null for what is missing."""
    if not isinstance(column, Coded):
        return pl.Series(column, nan_to_null=True)
    texts = [None if text == NO_VALUE else text for text in column.values]
    return pl.Series(texts, dtype=pl.String).gather(column.codes)


def _feature(column: pl.Series) -> Feature:
    if column.dtype != pl.String:
        return column.to_numpy()
    values, codes = Cells(column).distinct()
    return Coded([str(text or NO_VALUE) for text in values], codes)


def _origins(frame: pl.DataFrame) -> list[Origin]:
    differs = pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))
    starts = frame.select(differs).to_series().arg_true()
    counts = np.diff(starts.to_numpy(), append=len(frame)).tolist()
    columns = [
        frame[name].gather(starts).to_list() if name in frame else [usual] * len(counts)
        for name, usual in _USUAL.items()
    ]
    return [*map(Origin, counts, *columns)]

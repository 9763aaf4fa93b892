"""From a DataFrame's columns, by way of Arrow, to tables for validation."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions, types
from pyspark.sql.classic.dataframe import DataFrame as ClassicDataFrame

from streameval.config import Config
from streameval.errors import StreamevalError, shown, suggestion
from streameval.events.cells import Cells
from streameval.events.table import Table
from streameval.events.values import is_missing
from streameval.readers.options import ReadOptions
from streameval.stats.scoring import not_for_classes

_BLOCK_ROWS = 1 << 18  # Spark's own batches are too small to be worth a merge for each segment


def without_ids(config: Config) -> Config:
    """No executor sees all the rows of an id, so joining and deduplicating are left to Spark."""
    if any(model.has_versions for model in config.all_models):
        raise StreamevalError(
            "Spark takes no versions: leave them out, and name the field of versions in segments"
        )
    return config.with_fields(id=None, label_time=None)


def wanted_columns(
    df: DataFrame, config: Config, model: str | None, required: Iterable[str | None]
) -> tuple[DataFrame, list[str]]:
    """The columns that validation reads, and the field that each is."""
    if not isinstance(df, ClassicDataFrame):
        raise StreamevalError(
            "give a pyspark DataFrame of a classic session: Spark Connect has no driver to merge on"
        )
    reading = ReadOptions.of(config, model)
    leaves = [
        leaf
        for field in df.schema.fields
        for leaf in _leaves(field.name, _top(field), field.dataType, reading)
    ]
    paths = [path for path, _, _ in leaves]
    places = reading.match(paths)
    if reading.classes or (config.class_lists and config.fields.model in places):
        raise StreamevalError(not_for_classes("the Spark adapter"))
    for name in filter(None, required):
        if name not in places:
            raise StreamevalError(f"there is no column {shown(name)}; {suggestion(name, paths)}")
    if ambiguous := [name for name, matches in places.items() if len(matches) > 1]:
        raise StreamevalError(f"two columns could be {shown(ambiguous[0])}: rename or drop one")
    chosen = (
        _plain(*leaves[place]).alias(f"_{index}") for index, (place,) in enumerate(places.values())
    )
    return df.select(*chosen), list(places)


def tables(batches: Iterable[pa.RecordBatch], names: Sequence[str]) -> Iterator[Table]:
    """Lines count from the start of the partition.

    No partition can settle for all a decimal comma or whether 03/04 has the day first, so such
    cells are bad.
    """
    line = 1
    for block in _blocks(batches):
        columns = dict(zip(names, map(Cells, map(_series, block.columns)), strict=True))
        yield Table(np.arange(line, line + len(block)), columns)
        line += len(block)


def distinct(df: DataFrame, names: list[str], name: str) -> list[object]:
    """Up to a hundred of a wanted column's different values, leaving out missing ones."""
    rows = df.select(df.columns[names.index(name)]).distinct().limit(100).collect()
    return [value for (value,) in rows if not is_missing(value)]


def _top(field: types.StructField) -> Column:
    return functions.col("`" + field.name.replace("`", "``") + "`")


def _leaves(
    path: str, column: Column, kind: types.DataType, reading: ReadOptions
) -> Iterator[tuple[str, Column, types.DataType]]:
    if isinstance(kind, types.StructType):
        for field in kind.fields:
            yield from _leaves(
                f"{path}.{field.name}", column.getField(field.name), field.dataType, reading
            )
        return
    yield path, column, kind
    for step, index in reading.items_wanted(path):
        if kind.simpleString() == "vector":
            from pyspark.ml.functions import vector_to_array  # slow, and executors never need it

            yield (
                f"{path}.{step}",
                functions.get(vector_to_array(column), index),
                types.DoubleType(),
            )
        elif isinstance(kind, types.ArrayType):
            yield from _leaves(
                f"{path}.{step}", functions.get(column, index), kind.elementType, reading
            )


def _plain(path: str, column: Column, kind: types.DataType) -> Column:
    if isinstance(kind, types.DecimalType | types.NullType):
        return column.cast("string")
    if not isinstance(kind, types.AtomicType):
        raise StreamevalError(
            f"the column {shown(path)} is of type {kind.simpleString()}: name one value in it "
            f"by its path, such as {shown(path + '.1')}"
        )
    return column


def _blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, rows = [], 0
    for batch in batches:
        held.append(batch)
        rows += len(batch)
        if rows >= _BLOCK_ROWS:
            yield pa.Table.from_batches(held)
            held, rows = [], 0
    if rows:
        yield pa.Table.from_batches(held)


def _series(cells: pa.ChunkedArray) -> pl.Series:
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        cells = cells.cast(pa.timestamp("us", "UTC"))  # polars lacks some of Java's zone names
    return pl.Series(cells).rechunk()

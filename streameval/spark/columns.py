"""From a DataFrame's columns, by way of Arrow, to tables for validation."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl
import pyarrow as pa
from msgspec.structs import replace
from pyspark.sql import Column, DataFrame, functions, types
from pyspark.sql.classic.dataframe import DataFrame as ClassicDataFrame

from streameval.config import Config
from streameval.errors import StreamevalError, shown, suggestion
from streameval.events.files.cleaning import Cleaner
from streameval.events.files.columns import Cells
from streameval.events.files.decimals import Decimals
from streameval.events.files.reading import Reading
from streameval.events.table import Table, Values

_BLOCK_ROWS = 1 << 18  # Spark's own batches are too small to be worth a merge for each segment


def without_ids(config: Config) -> Config:
    """No executor sees all the rows of an id, so joining and deduplicating are left to Spark."""
    return replace(config, fields=replace(config.fields, id=None))


def wanted_columns(
    df: DataFrame, config: Config, required: Iterable[str | None]
) -> tuple[DataFrame, list[str]]:
    """The columns that validation reads, and the field that each is."""
    if not isinstance(df, ClassicDataFrame):
        raise StreamevalError(
            "give a pyspark DataFrame of a classic session: Spark Connect has no driver to merge on"
        )
    leaves = list(_leaves(df.schema))
    paths = [path for path, _, _ in leaves]
    places = _reading(config).match(paths)
    for name in filter(None, required):
        if name not in places:
            raise StreamevalError(f"there is no column {shown(name)}; {suggestion(name, paths)}")
    chosen = (_plain(*leaves[place]).alias(f"_{i}") for i, place in enumerate(places.values()))
    return df.select(*chosen), list(places)


def tables(
    batches: Iterable[pa.RecordBatch], names: Sequence[str], config: Config
) -> Iterator[Table]:
    """Cells are read as those of a file are. Lines count from the start of the partition."""
    cleaner, line = Cleaner(_reading(config), Decimals()), 1
    for block in _blocks(batches):
        raw = zip(names, map(Cells, map(_series, block.columns)), strict=True)
        # No partition can settle for all whether 03/04 has the day first, so such times are bad.
        columns = {n: c if n == config.fields.timestamp else cleaner.column(n, c) for n, c in raw}
        yield Table(np.arange(line, line + len(block)), columns)
        line += len(block)


def distinct(df: DataFrame, names: list[str], name: str, config: Config) -> list[object]:
    """Up to a hundred of a wanted column's different values, leaving out missing ones."""
    rows = df.select(df.columns[names.index(name)]).distinct().limit(100).collect()
    raw = Values([value for (value,) in rows])
    values, _ = Cleaner(_reading(config), Decimals()).column(name, raw).distinct()
    return [value for value in values if value is not None]


def _reading(config: Config) -> Reading:
    return Reading(config.fields, extra=config.segment_fields, timezone=config.timezone)


def _leaves(
    schema: types.StructType, parent: Column | None = None, prefix: str = ""
) -> Iterator[tuple[str, Column, types.DataType]]:
    for field in schema.fields:
        quoted = "`" + field.name.replace("`", "``") + "`"
        column = functions.col(quoted) if parent is None else parent.getField(field.name)
        if isinstance(field.dataType, types.StructType):
            yield from _leaves(field.dataType, column, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, column, field.dataType


def _plain(path: str, column: Column, kind: types.DataType) -> Column:
    if isinstance(kind, types.DecimalType | types.NullType):
        return column.cast("string")
    if not isinstance(kind, types.AtomicType):
        raise StreamevalError(
            f"the column {shown(path)} is of type {kind.simpleString()}: select one value from "
            "it, such as vector_to_array('probability')[1]"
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

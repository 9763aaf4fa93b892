"""Parquet, as a file or as a folder of parts, a slice of the wanted columns at a time."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl

from streameval.errors import StreamevalError, shown
from streameval.events.mappings import bytes_as_text
from streameval.events.table import Table
from streameval.readers.conventions import Conventions
from streameval.readers.options import Findings, ReadOptions

MAGIC = b"PAR1"

_BLOCK_CELLS = 1 << 21
_SPARK_VECTOR = ["type", "size", "indices", "values"]
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"

# Else polars refuses a file with any column in a zone like +05:30. Its times are UTC all the same.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def read_parquet(path: Path, reading: ReadOptions, findings: Findings) -> Iterator[Table]:
    conventions, parts = Conventions(reading), _parts(path) if path.is_dir() else [path]
    if not parts:
        raise StreamevalError("the folder is empty: give a file, or a folder of Parquet files")
    try:
        scans = [pl.scan_parquet(part, glob=False, hive_partitioning=False) for part in parts]
        sizes = [scan.select(pl.len()).collect().item() for scan in scans]
        findings.size, findings.position = sum(sizes), 0
        for part, scan, size in zip(parts, scans, sizes, strict=True):
            leaves = _partitions(part.relative_to(path).parts[:-1])
            for place, (name, kind) in enumerate(scan.collect_schema().items()):
                leaves |= dict(_leaves(name, pl.nth(place), kind, reading))
            places = findings.use(reading, list(leaves))
            reading.require(places, leaves)
            wanted = {place for positions in places.values() for place in positions}
            chosen = scan.select(
                column.alias(str(place))
                for place, column in enumerate(leaves.values())
                if place in wanted
            )
            step = _BLOCK_CELLS // max(len(wanted), 4)
            for first in range(0, size, step):
                frame = chosen.slice(first, step).collect()
                lines = np.arange(min(step, size - first)) + findings.position + 1
                findings.position += len(lines)
                raw = {
                    name: [_without_bytes(frame[str(place)]) for place in positions]
                    for name, positions in places.items()
                }
                yield conventions.table(raw, lines)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise StreamevalError(
            "the Parquet data is damaged or cut short, or a decimal has over 38 digits: "
            "copy or export it again"
        ) from None


def _without_bytes(column: pl.Series) -> pl.Series:
    """With text in their place, also in lists."""
    if column.dtype == pl.Binary:
        texts = {raw: bytes_as_text(raw) for raw in column.drop_nulls().unique()}
        return pl.Series([*map(texts.get, column.to_list())], dtype=pl.String)
    if column.dtype == pl.List(pl.Binary):
        return column.map_elements(_without_bytes, pl.List(pl.String))
    return column


def _parts(folder: Path) -> list[Path]:
    """Spark marks what is not data by a leading underscore or dot."""
    if (folder / "_delta_log").exists():
        raise StreamevalError("a Delta table keeps deleted rows in its files: export it as Parquet")
    parts = []
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith((".", "_")) and "=" not in entry.name:
            continue
        if entry.is_dir():
            parts += _parts(entry)
            continue
        with entry.open("rb") as file:
            if file.read(4) != MAGIC:
                raise StreamevalError(
                    f"a folder is read only if it is all Parquet, and {shown(entry.name)} is not: "
                    "name the files themselves"
                )
        parts.append(entry)
    return parts


def _partitions(folders: Sequence[str]) -> dict[str, pl.Expr]:
    """The columns that folders like country=DE stand for."""
    pairs = (map(unquote, name.split("=", 1)) for name in folders if "=" in name)
    return {
        name: pl.repeat(None if value == _NO_PARTITION else value, pl.len(), dtype=pl.String)
        for name, value in pairs
    }


def _leaves(
    path: str, column: pl.Expr, kind: Any, reading: ReadOptions
) -> Iterator[tuple[str, pl.Expr]]:
    """Each dotted path in a column. Positions select fields, as polars reads ^a$ as a pattern."""
    if isinstance(kind, pl.Struct) and [field.name for field in kind.fields] == _SPARK_VECTOR:
        dense = pl.when(column.struct[0] == 1).then(column.struct[3])
        yield from _leaves(f"{path}.values", column.struct[3], kind.fields[3].dtype, reading)
        yield from _leaves(path, dense, kind.fields[3].dtype, reading)
        return
    if isinstance(kind, pl.Struct):
        for place, field in enumerate(kind.fields):
            yield from _leaves(f"{path}.{field.name}", column.struct[place], field.dtype, reading)
        return
    yield path, column.cast(pl.String) if isinstance(kind, pl.Categorical | pl.Enum) else column
    if isinstance(kind, pl.List | pl.Array):
        items = column if isinstance(kind, pl.List) else column.arr.to_list()
        for step, index in reading.items_wanted(path):
            element = items.list.get(index, null_on_oob=True)
            yield from _leaves(f"{path}.{step}", element, kind.inner, reading)

"""Parquet, a slice of the wanted columns at a time."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from streameval.errors import StreamevalError
from streameval.events.files.cleaning import Cleaner
from streameval.events.files.decimals import Decimals
from streameval.events.files.reading import Findings, Reading
from streameval.events.table import Table

_BLOCK_CELLS = 1 << 21


def read_parquet(path: Path, reading: Reading, findings: Findings) -> Iterator[Table]:
    cleaner = Cleaner(reading, Decimals())
    try:
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        leaves = dict(_leaves(scan.collect_schema()))
        headers = list(leaves)
        places = findings.use(reading, headers)
        reading.require(places, headers)
        chosen = scan.select(
            leaves[headers[p]].alias(str(i)) for i, p in enumerate(places.values())
        )
        size = findings.size = scan.select(pl.len()).collect().item()
        findings.position, step = 0, _BLOCK_CELLS // max(len(places), 4)
        for first in range(0, size, step):
            findings.position = min(first + step, size)
            raw = dict(zip(places, chosen.slice(first, step).collect(), strict=True))
            lines = np.arange(first, findings.position) + 1
            yield Table(lines, cleaner.columns(raw, lines))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise StreamevalError(
            "the Parquet data is damaged or cut short: copy or export it again"
        ) from None


def _leaves(
    schema: Mapping[str, Any], parent: pl.Expr | None = None, prefix: str = ""
) -> Iterator[tuple[str, pl.Expr]]:
    """Each column's dotted path. Positions select them, since polars reads ^a$ as a pattern."""
    for place, (name, dtype) in enumerate(schema.items()):
        column = pl.nth(place) if parent is None else parent.struct[place]
        if isinstance(dtype, pl.Struct):
            yield from _leaves(dtype.to_schema(), column, f"{prefix}{name}.")
        elif isinstance(dtype, pl.Categorical | pl.Enum | pl.Decimal | pl.Null):
            yield prefix + name, column.cast(pl.String)
        else:
            yield prefix + name, column

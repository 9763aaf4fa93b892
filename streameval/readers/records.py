"""Lines split into records by Python's `csv`, so that a stray quote costs only its own line."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from io import StringIO
from typing import NamedTuple

from streameval.readers.streams import MAX_LINE

CELL_LINES = 100
_RECORD_LINES = 1000

csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE))


class Record(NamedTuple):
    """The cells on the lines from `start` up to `end`, or None if its quotes are broken."""

    start: int
    end: int
    cells: list[str] | None


def lines_of(text: str) -> list[str]:
    """Unlike `str.splitlines`, this breaks only where `csv` does."""
    return StringIO(text, newline="").readlines()


def records(
    lines: Sequence[str],
    delimiter: str,
    *,
    last: bool = True,
    fits: Callable[[list[str], Sequence[str]], bool] = lambda cells, lines: True,
) -> Iterator[Record]:
    """Stops at a quote that later lines may yet close, unless these are the `last`.

    `fits` judges whether the cells that quotes have joined across some lines are one row.
    """
    read = partial(csv.reader, delimiter=delimiter, skipinitialspace=delimiter != " ")
    start = end = 0
    spare = 10 * (len(lines) + _RECORD_LINES)  # lines that may be read twice, to stay linear

    def supply() -> Iterator[str]:
        nonlocal end
        while end < len(lines) and end - start < (_RECORD_LINES if spare > 0 else 1):
            end += 1
            yield lines[end - 1]

    while start < len(lines):
        with suppress(csv.Error):
            for cells in read(supply(), strict=True):
                if end - start > 1 and not (_are_short(cells) and fits(cells, lines[start:end])):
                    break
                yield Record(start, end, cells)
                start = end
        if start == len(lines):
            return
        taken = lines[start:end]
        if not last and end == len(lines) and sum(map(len, taken)) < MAX_LINE:
            with suppress(csv.Error):
                if _are_short(next(read([*taken, '"'], strict=True))):
                    return
        cells_alone = None
        with suppress(csv.Error):  # people type spaces between a closing quote and the delimiter
            tight = re.sub(rf'"[ ]+(?=[{re.escape(delimiter)}\r\n])', '"', taken[0])
            cells_alone = next(read([tight], strict=True))
        yield Record(start, start + 1, cells_alone)
        spare -= len(taken) - 1
        start = end = start + 1


def _are_short(cells: list[str]) -> bool:
    return all(len(lines_of(cell)) <= CELL_LINES for cell in cells if len(cell) > CELL_LINES)

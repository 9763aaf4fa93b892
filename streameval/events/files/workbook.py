"""Excel workbooks. The format cannot be streamed, but a sheet holds a million rows at most."""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

import fastexcel
import numpy as np
import polars as pl

from streameval.errors import StreamevalError, shown
from streameval.events.files.decimals import Decimals, either_way
from streameval.events.files.reading import Findings, Reading
from streameval.events.files.sheet import HEADER_ROWS, Rank, Sheet, best_header, note_lines_above
from streameval.events.table import Table

_MAX_CELLS = 50_000_000
_EXTENT = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')


class _Tab(NamedTuple):
    rank: Rank
    name: str
    cells: pl.DataFrame
    header: list[str]
    line: int
    above: int


def read_workbook(path: Path, reading: Reading, findings: Findings) -> Iterator[Table]:
    """Reads the first of the sheets that name the most wanted columns."""
    try:
        _check_extent(path)
        book = fastexcel.read_excel(path.read_bytes())
        tab = max(_tabs(book, reading), key=lambda each: each.rank[:2], default=None)
        if tab is None:
            raise StreamevalError("the workbook is empty: give a header and a row for each event")
        sheet = Sheet(tab.header, reading, findings, Decimals())
        roles = reading.roles
        numeric = {str(p) for n, p in sheet.places.items() if roles.get(n) in ("score", "weight")}
        cells = _exact(book, tab, numeric)[tab.line :]
    except (fastexcel.FastExcelError, BadZipFile, zlib.error, EOFError, RuntimeError):
        raise StreamevalError(
            "this is a zip archive or a damaged workbook: unpack it, or save it again as xlsx"
        ) from None
    if len(book.sheet_names) > 1:
        findings.notes.append(f"read only the sheet {shown(tab.name)}, of {len(book.sheet_names)}")
    note_lines_above(tab.above, findings)
    yield sheet.table(cells, np.arange(len(cells)) + tab.line + 1, last=True)


def _check_extent(path: Path) -> None:
    """One stray cell far from the rest would take memory for every cell between."""
    with ZipFile(path) as archive:
        for name in filter(lambda name: name.startswith("xl/worksheets/"), archive.namelist()):
            with archive.open(name) as part:
                extent = _EXTENT.search(part.read(4096))
            if extent:
                width = sum((c - 64) * 26**power for power, c in enumerate(reversed(extent[1])))
                if width * int(extent[2]) > _MAX_CELLS:
                    raise StreamevalError(
                        f"a sheet reaches to {(extent[1] + extent[2]).decode()}, over "
                        f"{_MAX_CELLS:,} cells: delete the stray cells, or save it as CSV"
                    )


def _tabs(book: fastexcel.ExcelReader, reading: Reading) -> Iterator[_Tab]:
    for name in book.sheet_names:
        cells = _load(book, name, "string")
        top = ([(cell or "").strip() for cell in row] for row in cells.head(HEADER_ROWS).rows())
        if rows := {line: row for line, row in enumerate(top, 1) if any(row)}:
            rank, above = best_header(list(rows.values()), reading)
            line = list(rows)[above]
            yield _Tab(rank, name, cells, rows[line], line, above)


def _load(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> pl.DataFrame:
    frame = book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
    frame.columns = list(map(str, range(frame.width)))
    return frame


def _exact(book: fastexcel.ExcelReader, tab: _Tab, numeric: set[str]) -> pl.DataFrame:
    """The cells as text that loses nothing of the true numbers among them."""
    columns = {}
    for text, number in zip(tab.cells, _load(book, tab.name, "float"), strict=True):
        # As text, a number is rounded to nine decimals.
        whole = (text.cast(pl.Float64, strict=False) == number).fill_null(True)
        columns[text.name] = text.zip_with(whole, number.cast(pl.String))
    if any(columns[name].str.contains(",", literal=True).any() for name in numeric):
        # Beside typed decimal commas, a true 1.234 must not pass for 1234. Text is no boolean.
        true = _load(book, tab.name, "boolean")
        for name in numeric:
            doubtful = columns[name].str.contains(either_way(".")) & true[name].is_not_null()
            columns[name] = (columns[name] + "0").zip_with(doubtful, columns[name])
    return pl.DataFrame(columns)

"""Excel workbooks. The format cannot be streamed, but a sheet holds a million rows at most."""

import re
from collections.abc import Iterator
from io import BytesIO
from typing import NamedTuple
from zipfile import ZipFile

import fastexcel
import polars as pl

from streameval.errors import StreamevalError, shown
from streameval.events.table import Table
from streameval.readers.header import HEADER_ROWS, Likeness, best_header
from streameval.readers.options import NUMBERS, Findings, ReadOptions
from streameval.readers.sheet import Sheet, above_header
from streameval.results import Note

_MAX_CELLS = 50_000_000
_MAX_BYTES = 2 << 30  # unpacked
_BLOCK_ROWS = 100_000
_PIECE = 1 << 22
_WIDE = re.compile(rb"""r=["']([A-Za-z]{2,7})\d""")
_ERROR_CELL = re.compile(rb"""(?<=\st=["'])e(?=["'][^<>]*>)""")


class _Tab(NamedTuple):
    likeness: Likeness
    name: str
    cells: pl.DataFrame
    header: list[str]
    line: int
    titles: int
    visible: bool

    @property
    def rank(self) -> tuple[int, ...]:
        return self.likeness.required, self.likeness.main, self.visible, len(self.cells) > self.line


def read_workbook(archive: ZipFile, reading: ReadOptions, findings: Findings) -> Iterator[Table]:
    """Reads the first of the sheets that name the most wanted columns."""
    content, too_large = _made_safe(archive)
    try:
        book = fastexcel.read_excel(content)
        tab = max(_tabs(book, reading), key=lambda tab: tab.rank, default=None)
        if too_large and not (tab and tab.likeness.main):
            raise StreamevalError(too_large)
        if tab is None:
            raise StreamevalError("the workbook is empty: give a header and a row for each event")
        sheet = Sheet(tab.header, reading, findings)
        roles = {
            str(place): reading.roles[name]
            for name, places in sheet.places.items()
            for place in places
        }
        cells = _exact(book, tab, roles)[tab.line :].fill_null("")
    except fastexcel.FastExcelError:
        raise StreamevalError(
            "this is a zip of several files or a damaged workbook: unpack it, or save it again"
        ) from None
    if len(book.sheet_names) > 1:
        message = f"read only the sheet {shown(tab.name)}, of {len(book.sheet_names)}"
        yield Table(notes=[Note("sheets", 0, f"{message}; {too_large}" if too_large else message)])
    yield above_header(tab.line - 1, tab.titles, tab.header)
    for first in range(0, len(cells), _BLOCK_ROWS):
        rows = cells.slice(first, _BLOCK_ROWS).iter_rows()
        yield from sheet.tables(enumerate(rows, tab.line + first + 1))


def _made_safe(archive: ZipFile) -> tuple[bytes, str | None]:
    """A copy with error cells as text, since fastexcel refuses those that it does not know, and
    with any sheet emptied whose stray cells would take memory for all the cells between."""
    if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
        raise StreamevalError(
            f"the workbook unpacks to over {_MAX_BYTES >> 30} GiB: save it as CSV"
        )
    too_large = None
    with ZipFile(content := BytesIO(), "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            part = archive.read(name)
            if name.lower().endswith(".xml") and b"sheetData" in part:
                if corner := _far_corner(part):
                    part = b"<worksheet><sheetData></sheetData></worksheet>"
                    too_large = (
                        f"a sheet reaches to {corner}, over {_MAX_CELLS:,} cells: "
                        "delete the stray cells, or save it as CSV"
                    )
                elif b'"e"' in part or b"'e'" in part:
                    part = _ERROR_CELL.sub(b"str", part)
            copy.writestr(name, part)
    return content.getvalue(), too_large


def _far_corner(sheet: bytes) -> str | None:
    """From the cells themselves: the dimension that a sheet states may be absent or wrong."""
    column = max(_distinct(_WIDE, sheet) | {b"Z"}, key=lambda name: (len(name), name))
    width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(column)))
    rows = _MAX_CELLS // width
    long = re.compile(rb"""r=["'][A-Za-z]{0,7}(\d{%d,12})["']""" % len(str(rows)))
    last = max(map(int, _distinct(long, sheet)), default=0)
    return f"{column.decode()}{last}" if last > rows else None


def _distinct(pattern: re.Pattern[bytes], sheet: bytes) -> set[bytes]:
    pieces = (pattern.findall(sheet, at, at + _PIECE + 32) for at in range(0, len(sheet), _PIECE))
    return {match.upper() for piece in pieces for match in set(piece)}


def _tabs(book: fastexcel.ExcelReader, reading: ReadOptions) -> Iterator[_Tab]:
    several = len(book.sheet_names) > 1
    for name in book.sheet_names:
        cells = _load(book, name, "string")
        top = ([(cell or "").strip() for cell in row] for row in cells.head(HEADER_ROWS).rows())
        if rows := {line: row for line, row in enumerate(top, 1) if any(row)}:
            likeness, titles = best_header(list(rows.values()), reading)
            line = list(rows)[titles]
            visible = book.load_sheet(name, n_rows=0).visible == "visible" if several else True
            yield _Tab(likeness, name, cells, rows[line], line, titles, visible)


def _load(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> pl.DataFrame:
    frame = book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
    frame.columns = list(map(str, range(frame.width)))
    return frame


def _exact(book: fastexcel.ExcelReader, tab: _Tab, roles: dict[str, str]) -> pl.DataFrame:
    """The cells as text that loses nothing of the true numbers among them."""
    columns = []
    loaded = (_load(book, tab.name, kind) for kind in ("float", "boolean"))
    for text, number, truth in zip(tab.cells, *loaded, strict=True):
        # As text, a number is rounded to nine decimals. Typed text has no truth value.
        true = truth.is_not_null() & text.cast(pl.Float64, strict=False).is_not_null()
        rounded = true & (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        name, text = text.name, number.cast(pl.String).zip_with(rounded, text)
        if roles.get(name) in NUMBERS:
            text = _without_point(text).zip_with(true, text)
        elif roles.get(name) == "id" and (long := true & (number.abs() >= 1e15)).any():
            spelt = number.filter(long).map_elements("{:.14E}".format, pl.String)
            text = text.clone().scatter(long.arg_true(), spelt)  # Excel keeps 15 digits
        columns.append(text.alias(name))
    return pl.DataFrame(columns)


def _without_point(numbers: pl.Series) -> pl.Series:
    """1.234 as 1234e-3, which means the same under any decimal mark."""
    parts = numbers.str.extract_groups(r"^(-?\d+)\.(\d+)(?:e([+-]?\d+))?$")
    whole, decimals, exponent = parts.struct.unnest()
    power = exponent.cast(pl.Int64).fill_null(0) - decimals.str.len_bytes()
    return (whole + decimals + "e" + power.cast(pl.String)).fill_null(numbers)

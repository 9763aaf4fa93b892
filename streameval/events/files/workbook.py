"""Excel workbooks. The format cannot be streamed, but a sheet holds a million rows at most."""

from collections.abc import Iterator
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from streameval.errors import StreamevalError, shown
from streameval.events.files.decimals import Decimals
from streameval.events.files.reading import Findings, Reading
from streameval.events.files.sheet import HEADER_ROWS, Sheet, best_header, note_lines_above
from streameval.events.table import Table


def read_workbook(path: Path, reading: Reading, findings: Findings) -> Iterator[Table]:
    """Reads the first of the sheets that name the most wanted columns."""
    try:
        book = fastexcel.read_excel(path.read_bytes())
        found = []
        for name in book.sheet_names:
            top = _load(book, name, "string", HEADER_ROWS).fill_null("").rows()
            stripped = ([cell.strip() for cell in row] for row in top)
            if rows := {line: row for line, row in enumerate(stripped, 1) if any(row)}:
                rank, above = best_header(list(rows.values()), reading)
                found.append((rank[:3], name, above, *list(rows.items())[above]))
        if not found:
            raise StreamevalError("the workbook is empty: give a header and a row for each event")
        _, name, above, line, header = max(found, key=lambda each: each[0])
        frame = _exact(_load(book, name, "string"), _load(book, name, "float"))[line:]
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError):
        raise StreamevalError(
            "this is a zip archive or a damaged workbook: unpack it, or save it again as xlsx"
        ) from None
    if len(found) > 1:
        findings.notes.append(f"read only the sheet {shown(name)}, of {len(found)}")
    note_lines_above(above, findings)
    sheet = Sheet(header, reading, findings, Decimals(typed=True))
    yield sheet.table(frame, np.arange(len(frame)) + line + 1, last=True)


def _load(
    book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType, rows: int | None = None
) -> pl.DataFrame:
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype)
    frame = sheet.to_polars()
    frame.columns = list(map(str, range(frame.width)))
    return frame


def _exact(texts: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """As text, a number is rounded to nine decimals, so its other digits are put back."""
    return pl.DataFrame(
        text.zip_with(
            (text.cast(pl.Float64, strict=False) == number).fill_null(True), number.cast(pl.String)
        )
        for text, number in zip(texts, numbers, strict=True)
    )

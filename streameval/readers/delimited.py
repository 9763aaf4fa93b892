"""CSV and its kin: polars for plain blocks, and Python's `csv` for all others."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import StringIO
from itertools import chain, islice

import numpy as np
import polars as pl

from streameval.errors import StreamevalError
from streameval.events.table import Table
from streameval.readers.header import HEADER_ROWS, NUMBER, Header, find_header
from streameval.readers.options import Findings, ReadOptions
from streameval.readers.sheet import Row, Sheet, above_header
from streameval.readers.streams import CELL_LINES, lines_of, records
from streameval.results import Note

PREVIEW = 256 << 10
_SMALL = 8 << 10  # below this, Python is done before polars has started
_UNDECODED = re.compile("[\ud800-\udfff]")
_NOT_UTF8 = "the row is not UTF-8 text: write it in UTF-8"
_UNCLOSED_QUOTE = (
    f"a quote is not closed where its cell ends, within {CELL_LINES} lines: close it, and double "
    "any quote inside"
)


def read_delimited(
    blocks: Iterator[str], reading: ReadOptions, findings: Findings
) -> Iterator[Table]:
    text, header, top = "", None, list[str]()
    for block in blocks:
        text += block
        header = find_header(top := first_lines(text), reading)
        if (header and header.certain) or len(text) > PREVIEW or len(top) > HEADER_ROWS:
            break
    if header is None:
        raise StreamevalError("there is no header: start with a line like score,label")
    parser = CsvParser(header, reading, findings)
    yield above_header(header.above, header.titles, header.names)
    blocks, text = chain([text[sum(map(len, top[: header.end])) :]], blocks), ""
    for block in blocks:
        yield from parser.feed(block)
    yield from parser.feed("", last=True)


def first_lines(text: str) -> list[str]:
    start = StringIO(text[: text.find("\n", PREVIEW) + 1 or None], newline="")
    return list(islice(start, 10 * HEADER_ROWS))


class CsvParser:
    """Parses the blocks of whole lines that follow a header.

    `line` is the number of the next line to parse. `held` was fed, but starts with an open quote.
    """

    def __init__(self, header: Header, reading: ReadOptions, findings: Findings) -> None:
        self.line, self.held = header.end + 1, ""
        self.sheet = Sheet(header.names, reading, findings, header.delimiter)
        self._delimiter, self._numbers_are_plain = header.delimiter, True
        stop = pl.escape_regex(header.delimiter)
        cell = rf'(?:"(?:[^"\r\n]|"")*"|[^"{stop}\r\n]*)'
        self._plain = rf"\A(?:{cell}(?:{stop}|\r?\n))*\z"
        names = "|".join(pl.escape_regex(name).replace("_", r"[_\s]+") for name in reading.main)
        self._header_word = rf'(?im)(^|{stop})["\s\ufeff]*({names})["\s]*({stop}|$)'

    @property
    def holds_rows(self) -> bool:
        """Whether the open quote is more likely a stray one than the start of a long cell."""
        following = lines_of(self.held)[1:]
        return len(following) > 1 and all(map(self._is_row, following))

    def restart_at(self, line: int) -> None:
        """The next block begins with this line, and brings whatever was held again."""
        self.line, self.held = line, ""

    def feed(self, block: str, *, last: bool = False) -> list[Table]:
        text, self.held = self.held + block, ""
        if len(text) > _SMALL and (frame := self._frame(text)) is not None:
            self.line += len(frame)
            return [self.sheet.table(frame, np.arange(self.line - len(frame), self.line))]
        notes: list[Note] = []
        tables = self.sheet.tables(self._rows(lines_of(text), notes, last)) if text else []
        return [*tables, Table(notes=notes)] if notes else tables

    def _frame(self, text: str) -> pl.DataFrame | None:
        """The block at polars' speed, if each of its lines is plainly one row of this header."""
        delimiter, width, count = self._delimiter, len(self.sheet.names), text.count("\n")
        if not delimiter.isascii():
            return None
        if width > 16 and count * width > 2 * len(text):
            return None  # padding so many short rows would take far more memory than the text
        try:  # One spare column takes the delimiter that some programs end each row with.
            data = (delimiter * width + "\n" + text).encode()
        except UnicodeError:
            return None
        lone_return = "\r" in text and text.count("\r") > text.count("\r\n")
        if ('"' in text or lone_return) and not _matches(text, self._plain):
            return None
        floats = self.sheet.plain_numbers if self._numbers_are_plain else set()
        for numeric in [floats, set()] if floats else [floats]:
            schema = {
                str(place): pl.Float64 if place in numeric else pl.String
                for place in range(width + 1)
            }
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(data, has_header=False, separator=delimiter, schema=schema)[1:]
                if not len(frame) == count == frame[str(width)].null_count():
                    return None
                if frame[str(width - 1)].has_nulls() and not self._is_even(text, count):
                    return None
                scored = numeric and not any(frame[str(place)].has_nulls() for place in numeric)
                return frame if scored or not _matches(text, self._header_word) else None
            self._numbers_are_plain &= not numeric
        return None

    def _is_even(self, text: str, rows: int) -> bool:
        """polars pads a short row and takes an empty cell too many, with no word of either."""
        bare = pl.Series([text]).str.replace_all('"[^"]*"', "")[0] if '"' in text else text
        width = len(self.sheet.names)
        return bare.count(self._delimiter) in (rows * (width - 1), rows * width)

    def _rows(self, lines: list[str], notes: list[Note], last: bool) -> Iterator[Row]:
        first, end, undecoded = self.line, 0, any(map(_UNDECODED.search, lines))
        bare = [line.removeprefix("\ufeff") for line in lines]  # as when files are concatenated
        for start, end, cells in records(bare, self._delimiter, last=last, fits=self._fits):
            if cells is None:
                yield first + start, _UNCLOSED_QUOTE
            elif undecoded and any(map(_UNDECODED.search, cells)):
                yield first + start, _NOT_UTF8
            else:
                yield first + start, cells
                if end - start > 2 and self._hides_rows(lines[start:end]):
                    message = (
                        f"quotes join the lines {first + start} to {first + end - 1} into one row, "
                        "though they look like several: if a quote is a stray one, double it"
                    )
                    notes.append(Note("joined_lines", 1, message))
        self.line, self.held = first + end, "".join(lines[end:])

    def _fits(self, cells: list[str], lines: Sequence[str]) -> bool:
        width = len(self.sheet.names)
        if len(cells) < width:
            return not self._hides_rows(lines)
        return not "".join(cells[width:]).strip()

    def _hides_rows(self, lines: Sequence[str]) -> bool:
        return any(map(self._is_row, lines[1:-1]))

    def _is_row(self, line: str) -> bool:
        cells = line.split(self._delimiter)
        numbers = (NUMBER.fullmatch(cell.strip(' "\r\n')) for cell in cells)
        return len(cells) == len(self.sheet.names) and any(numbers)


def _matches(text: str, pattern: str) -> bool:
    return bool(pl.Series([text]).str.contains(pattern)[0])

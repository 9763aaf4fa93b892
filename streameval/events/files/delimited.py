"""CSV and its kin."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import polars as pl

from streameval.errors import StreamevalError
from streameval.events.files.decimals import Decimals
from streameval.events.files.dialect import Dialect, Record
from streameval.events.files.reading import Findings, Reading
from streameval.events.files.sheet import (
    HEADER_ROWS,
    NUMBER,
    TOTALS,
    Sheet,
    best_header,
    note_lines_above,
)
from streameval.events.files.streams import MAX_LINE
from streameval.events.table import Table

_SMALL = 8 << 10  # below this, Python is done before polars has started
_PREVIEW = 256 << 10
_SEP_LINE = re.compile(r'"?sep=([,;\t|: ])"?[,;\t]*\n', re.IGNORECASE)
_R_HEADER = re.compile(r'^"[^"\n]*"( "[^"\n]*")+$', re.MULTILINE)
_ENDS_IN_TOTALS = re.compile(rf'^[ ",;\t|]*{TOTALS}[ "]*[,;\t|].*+[\s,;|]*+\Z', re.I | re.MULTILINE)
_BROKEN_QUOTE = "a quote is not closed where its cell ends: close it, and double any quote inside"


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    record: Record
    above: int  # lines with something on them
    certain: bool  # whether it is safe to go on without seeing more lines


def read_delimited(blocks: Iterator[str], reading: Reading, findings: Findings) -> Iterator[Table]:
    text, header = "", None
    for block in blocks:
        text += block
        header = find_header(text, reading)
        if (header and header.certain) or len(text) > _PREVIEW or text.count("\n") > HEADER_ROWS:
            break
    if header is None:
        raise StreamevalError("there is no header: start with a line like score,label")
    parser = CsvParser(header, reading, findings)
    note_lines_above(header.above, findings)
    blocks, text = chain([text[header.record.end :]], blocks), ""
    yield from map(parser.feed, blocks)
    yield parser.feed("", last=True)


def find_header(text: str, reading: Reading) -> Header | None:
    """The likeliest header and delimiter in the first whole lines of a file."""
    text = text[: text.find("\n", _PREVIEW) + 1 or None]
    if declared := _SEP_LINE.match(text):
        delimiters = [declared[1]]
    else:
        delimiters = [each for each in ",;\t|" if each in text] or [","]
        delimiters += [" "] if _R_HEADER.search(text) else []
    found = []
    for delimiter in delimiters:
        records = islice(Dialect(delimiter).records(text, 1), bool(declared), HEADER_ROWS)
        filled = [each for each in records if each.cells and "".join(each.cells).strip()]
        if rows := [[cell.strip() for cell in each.cells or ()] for each in filled]:
            rank, place = best_header(rows, reading)
            names, below = rows[place], rows[place + 1 : place + 6]
            if below and _has_row_names(names, below, delimiter, text[filled[place].end]):
                names = ["", *names]
            certain = bool(below) and (rank[1] == 2 or all(rank[2:4]) or rank[4] > 1)
            found.append(
                ((rank, len(names)), Header(delimiter, names, filled[place], place, certain))
            )
    return max(found, key=lambda each: each[0])[1] if found else None


def _has_row_names(names: list[str], rows: Sequence[list[str]], delimiter: str, start: str) -> bool:
    """R's write.table gives its row names no header. A bare 0,83 also makes a cell too many."""
    if any(len(row) != len(names) + 1 for row in rows) or not any(row[-1] for row in rows):
        return False
    firsts = [row[0] for row in rows]
    counted = firsts == [str(number + 1) for number in range(len(rows))]
    return counted or (len(set(firsts)) == len(rows) > 1 and start == '"' and delimiter != "|")


class CsvParser:
    """Parses the blocks of whole lines that follow a header.

    `line` is the number of the next line to parse. `held` is text that was fed but cannot be
    judged yet: a quote that is still open, or what may be the closing totals row.
    """

    def __init__(self, header: Header, reading: Reading, findings: Findings) -> None:
        self.line, self.held = header.record.next_line, ""
        self._dialect, self._width = Dialect(header.delimiter), len(header.names)
        decimals = Decimals("," if header.delimiter == ";" else ".")
        self._sheet = Sheet(header.names, reading, findings, decimals)
        places = self._sheet.places
        self._kept = sorted(set(places.values()))
        # A column that is also read as text must keep its spelling.
        scores = {name for name in places if reading.roles.get(name) == "score"}
        self._floats = {places[name] for name in scores} - {
            place for name, place in places.items() if name not in scores
        }

    def feed(self, block: str, last: bool = False) -> Table:
        text, self.held = self.held + block, ""
        if not last and (totals := _ENDS_IN_TOTALS.search(text, max(0, len(text) - 1024))):
            text, self.held = text[: totals.start()], text[totals.start() :]
        if not text:
            return Table(np.zeros(0, np.int64), {})
        if len(text) > _SMALL and (frame := self._regular(text)) is not None:
            lines = np.arange(self.line, self.line + len(frame))
            self.line += len(frame)
            return self._sheet.table(frame, lines, last=last)
        return self._irregular(text, last)

    def _regular(self, text: str) -> pl.DataFrame | None:
        """The block at polars' speed, if each of its lines is plainly one row."""
        delimiter, width = self._dialect.delimiter, self._width
        if '"' in text and not pl.Series([text]).str.contains(self._dialect.strict)[0]:
            return None
        if width > 16 and text.count("\n") * width > 2 * len(text):
            return None  # padding so many short rows would take far more memory than the text
        # One spare column takes the delimiter that some programs end each row with.
        data = (delimiter * width + "\n" + text).encode(errors="replace")
        floats = self._floats if self._sheet.cleaner.decimals.points_only else set()
        for numeric in [floats, set()] if floats else [floats]:
            schema = {str(p): pl.Float64 if p in numeric else pl.String for p in range(width + 1)}
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(data, has_header=False, separator=delimiter, schema=schema)
                return frame[1:] if frame[str(width)].null_count() == len(frame) else None
            self._floats = set()
        return None

    def _is_row(self, line: str) -> bool:
        cells = line.split(self._dialect.delimiter)
        return len(cells) == self._width and any(NUMBER.fullmatch(c.strip(' "')) for c in cells)

    def _irregular(self, text: str, last: bool) -> Table:
        rows, lines, malformed, end, width = [], [], [], 0, self._width
        for record in self._dialect.records(text, self.line, 0 if last else MAX_LINE, self._is_row):
            line, cells, end, self.line = record
            if cells is None:
                malformed.append((line, _BROKEN_QUOTE))
            elif len(cells) > width and "".join(cells[width:]).strip():
                problem = f"has {len(cells)} cells, but the header has {width}"
                mend = f"put quotes round any cell that holds {self._dialect.delimiter!r}"
                malformed.append((line, f"the row {problem}: {mend}"))
            elif "".join(cells).strip():
                rows.append(cells)
                lines.append(line)
        self.held = text[end:] + self.held
        columns = {"lead": [next(filter(str.strip, row)) for row in rows]} | {
            str(p): [row[p] or None if p < len(row) else None for row in rows] for p in self._kept
        }
        frame = pl.DataFrame([pl.Series(name, cells, pl.String) for name, cells in columns.items()])
        return self._sheet.table(frame, np.array(lines, np.int64), malformed, last)

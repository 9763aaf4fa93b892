"""Delimited text, split so that a broken quote costs only its own line."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

_QUOTED = r'(?:[^"]++|"")*+'


class Record(NamedTuple):
    line: int
    cells: list[str] | None  # None when its quotes are broken
    end: int  # where the next one starts in the text
    next_line: int


@cache
class Dialect:
    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        gap = {" ": "", "\t": " *+"}.get(delimiter, "[ \t]*+")
        stop = f"[{delimiter}]"
        cell = rf'(?:{gap}=?"({_QUOTED})"{gap}|(?!{gap}")([^{delimiter}\n]*+))'
        self._cell = re.compile(rf"{cell}[{delimiter}\n]")
        # Without groups, which Python 3.11 cannot repeat possessively.
        bare = rf'(?:{gap}"{_QUOTED}"{gap}|(?!{gap}")[^{delimiter}\n]*+)'
        self._record = re.compile(rf"(?:{bare}{stop})*+{bare}\n")
        self._open = re.compile(rf'(?:{bare}{stop})*+{gap}"{_QUOTED}\Z')
        strict = rf'(?:"(?:[^"\n]|"")*"|[^"{delimiter}\n]*)'
        self.strict = rf"\A(?:{strict}[{delimiter}\n])*\z"  # what polars reads a line to a row

    def records(self, text: str, line: int, wait: int = 0) -> Iterator[Record]:
        """Stops at a quote that is still open, if under `wait` characters have followed it."""
        start = 0
        while end := text.find("\n", start) + 1:
            row, lines = text[start : end - 1], 1
            cells: list[str] | None = None
            if '"' not in row:
                cells = row.split(self.delimiter)
            elif record := self._record.match(text, start):
                end, lines = record.end(), record[0].count("\n")
                found = self._cell.findall(record[0])
                cells = [plain or quoted.replace('""', '"') for quoted, plain in found]
            elif len(text) - start < wait and self._open.match(text, start):
                return
            yield Record(line, cells, end, line + lines)
            start, line = end, line + lines

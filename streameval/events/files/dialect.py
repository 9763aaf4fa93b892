"""Delimited text, split so that a broken quote costs only its own line."""

import re
from collections.abc import Callable, Iterator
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
        cell = rf'(?:{gap}"({_QUOTED})"{gap}|(?!{gap}")([^{delimiter}\n]*+))'
        self._cell = re.compile(rf"{cell}[{delimiter}\n]")
        # Without groups, which Python 3.11 cannot repeat possessively.
        bare = rf'(?:{gap}"{_QUOTED}"{gap}|(?!{gap}")[^{delimiter}\n]*+)'
        self._record = re.compile(rf"(?:{bare}{stop})*+{bare}\n")
        self._open = re.compile(rf'(?:{bare}{stop})*+{gap}"{_QUOTED}\Z')
        strict = rf'(?:"(?:[^"\n]|"")*"|[^"{delimiter}\n]*)'
        self.strict = rf"\A(?:{strict}[{delimiter}\n])*\z"  # what polars reads a line to a row

    def records(
        self, text: str, line: int, wait: int = 0, is_row: Callable[[str], bool] = lambda _: False
    ) -> Iterator[Record]:
        """Stops at a quote that is still open, if under `wait` characters have followed it.

        No quote joins two lines that each look like a whole row, as `is_row` judges them.
        """
        start = 0
        while end := text.find("\n", start) + 1:
            row, lines = text[start : end - 1], 1
            cells: list[str] | None = None
            if '"' not in row:
                cells = row.split(self.delimiter)
            elif record := self._record.match(text, start, end):
                cells = self._cells(record[0])
            elif is_row(row) and is_row(text[end : text.find("\n", end)]):
                pass
            elif record := self._record.match(text, start):
                cells, end, lines = self._cells(record[0]), record.end(), record[0].count("\n")
            elif len(text) - start < wait and self._open.match(text, start):
                return
            yield Record(line, cells, end, line + lines)
            start, line = end, line + lines

    def _cells(self, record: str) -> list[str]:
        return [plain or quoted.replace('""', '"') for quoted, plain in self._cell.findall(record)]

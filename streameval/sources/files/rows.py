"""The rows of a CSV log."""

from streameval.config import Config
from streameval.errors import StreamevalError
from streameval.events.files.delimited import CsvParser, Header, find_header
from streameval.events.files.dialect import Dialect, Record
from streameval.events.files.reading import Findings, Reading
from streameval.events.files.streams import MAX_LINE
from streameval.events.table import Table
from streameval.sources.files.parsing import rejected
from streameval.sources.files.position import Position


def header(block: bytes, config: Config) -> tuple[str, tuple[str, ...], int] | None:
    """The delimiter, the columns and the end of a header that names the score or the label."""
    reading = _reading(config)
    found = find_header(_text(block, "replace").removeprefix("\ufeff"), reading)
    if found and reading.match(found.names).keys() & {config.fields.score, config.fields.label}:
        return found.delimiter, tuple(found.names), _length(block, found.record.next_line - 1)
    return None


class Rows:
    def __init__(self, position: Position, config: Config) -> None:
        self.config, self._dialect = config, Dialect(position.delimiter)
        known = Header(position.delimiter, list(position.columns), Record(0, None, 0, 1), 0, True)
        self._parser = CsvParser(known, _reading(config), Findings())

    def parse(self, block: bytes, line: int, final: bool) -> tuple[list[Table], int]:
        """The whole rows, and their length in bytes. A row with an open quote is left for later."""
        text = _text(block, "surrogateescape")
        try:
            tables, after = [self._table(text, line, final)], self._parser.line
        except (StreamevalError, UnicodeError):
            tables, after, start = [], line, 0
            for record in self._dialect.records(text, line, 0 if final else MAX_LINE):
                tables.append(self._alone(text[start : record.end], record.line))
                start, after = record.end, record.next_line
        return tables, _length(block, after - line)

    def _table(self, text: str, line: int, final: bool) -> Table:
        text.encode()  # fails on bytes that were not UTF-8
        self._parser.line, self._parser.held = line, ""
        return self._parser.feed(text, final)

    def _alone(self, row: str, line: int) -> Table:
        """What would stop a file from being evaluated costs a log only that row."""
        try:
            return self._table(row, line, final=True)
        except UnicodeError:
            return rejected(line, "the row is not UTF-8 text: write the log in UTF-8")
        except StreamevalError as error:
            return rejected(line, str(error).removeprefix(f"line {line}: "))


def _reading(config: Config) -> Reading:
    return Reading(config.fields, extra=config.segment_fields, timezone=config.timezone)


def _text(block: bytes, errors: str) -> str:
    text = block.decode("utf-8", errors).replace("\r\n", "\n")
    return text + "\n" if text and not text.endswith("\n") else text


def _length(block: bytes, lines: int) -> int:
    """Of the first so many lines, found from the end since that is usually near."""
    if (spare := block.count(b"\n") - lines) < 0:
        return len(block)
    return len(block.rsplit(b"\n", spare + 1)[0]) + 1 if lines else 0

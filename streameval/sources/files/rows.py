"""The rows of a CSV log."""

from msgspec.structs import replace

from streameval.config import Config
from streameval.config.settings import FileSource
from streameval.events.table import Table
from streameval.readers.delimited import CsvParser, first_lines
from streameval.readers.header import Header, are_names, find_header
from streameval.readers.reading import Findings, ReadOptions
from streameval.readers.records import records
from streameval.readers.sheet import above_header
from streameval.sources.files.position import Position

_BOM = "\ufeff"


def header(
    block: bytes, at: Position, config: Config, source: FileSource
) -> tuple[Position, int, Table] | None:
    """If a header names the score or label: the position with it, its end, and the rows above."""
    reading, text = _reading(config, source), _text(block)
    lines = first_lines(text.removeprefix(_BOM))
    found = find_header(lines, reading)
    columns = reading.match(found.names) if found else {}
    if not (
        found and any(reading.standing_for(field, columns) for field in reading.score_and_label)
    ):
        return None
    bom = _BOM if text.startswith(_BOM) else ""
    end = _length(bom + "".join(lines[: found.end]))
    at = replace(at, format="csv", delimiter=found.delimiter, columns=tuple(found.names))
    return at, end, above_header(found.above, found.titles, found.names)


def first_names(block: bytes, delimiters: str = ",;\t|") -> tuple[str, ...]:
    """The cells of the first line, if that could be a header."""
    line = first_lines(_text(block).removeprefix(_BOM).lstrip())[:1]
    rows = (record.cells or () for delimiter in delimiters for record in records(line, delimiter))
    return tuple(map(str.strip, next(filter(are_names, rows), ())))


class Rows:
    """Outlives a block, since it may take the rows of several to settle a convention."""

    def __init__(self, at: Position, config: Config, source: FileSource) -> None:
        self._config, self._source = config, source
        known = Header(source.delimiter or at.delimiter, list(at.columns))
        self._parser = CsvParser(known, _reading(config, source), Findings())
        self._conventions = self._parser.sheet.conventions
        self._conventions.settle(source.decimal or at.decimal, at.day_first)

    def reads(self, at: Position, config: Config, source: FileSource) -> bool:
        same = self._config is config and self._source is source
        return same and tuple(self._parser.sheet.names) == at.columns

    def parse(
        self, block: bytes, line: int, at: Position, final: bool
    ) -> tuple[list[Table], int, Position]:
        """The whole rows, their length in bytes, and the position with what they have settled."""
        parser, text = self._parser, _text(block)
        parser.restart_at(line)
        tables = parser.feed(text, last=final)
        if parser.held == text and parser.holds_rows:  # a slow log would wait long for 100 lines
            tables = parser.feed("", last=True)
        mark, day_first = self._conventions.settled
        decimal = at.decimal if self._source.decimal else mark
        at = replace(at, columns=tuple(parser.sheet.names), decimal=decimal, day_first=day_first)
        return tables, len(block) - _length(parser.held), at


def _reading(config: Config, source: FileSource) -> ReadOptions:
    return ReadOptions.of(
        config, source.model, way="log", delimiter=source.delimiter, decimal=source.decimal
    )


def _text(block: bytes) -> str:
    return block.decode("utf-8", "surrogateescape")


def _length(text: str) -> int:
    return len(text.encode("utf-8", "surrogateescape"))

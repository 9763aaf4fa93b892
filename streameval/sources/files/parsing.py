"""From the next bytes of a log to Tables, and the position after its last whole event."""

import re
from contextlib import suppress
from functools import cached_property

import msgspec
from msgspec.structs import replace

from streameval.config import Config
from streameval.config.settings import FileSource
from streameval.errors import StreamevalError
from streameval.events.jsons import read_lines
from streameval.events.paths import folded
from streameval.events.served.sagemaker import read_captures
from streameval.events.table import Table
from streameval.events.validate import wanted
from streameval.readers.delimited import CsvParser, first_lines
from streameval.readers.header import Header, are_names, find_header
from streameval.readers.options import Findings, ReadOptions
from streameval.readers.sheet import above_header
from streameval.readers.streams import MAX_LINE, records
from streameval.sources.files.position import Position

_BOM, _TEXT_BOM = b"\xef\xbb\xbf", "\ufeff"
_JSON_LINE = re.compile(rb'(?m)^[ \t]*\{[ \t]*"')
_FILLED_LINE = re.compile(rb"\s*+[^\n]*+\n?")
_NOT_LINES = re.compile(rb"\s*\[\s*\{|[^{\r]*\r.|.*\}\r\{")  # a JSON array, or lines that end in CR
_TOO_LONG = f"the line is over {MAX_LINE >> 20} MiB long: give one event on each line"

Step = tuple[list[Table], Position]


class Parser:
    """Parses one log under one configuration. It outlives a block, since it may take the rows of
    several to settle a CSV log's conventions.

    A feed cannot wait for that, so an ambiguous date or number that comes before then is rejected.
    """

    def __init__(self, config: Config, source: FileSource) -> None:
        self.config, self.source = config, source
        self._csv: CsvParser | None = None

    @cached_property
    def _reading(self) -> ReadOptions:
        given = {"delimiter": self.source.delimiter, "decimal": self.source.decimal}
        return ReadOptions.of(self.config, self.source.model, way="log", **given)

    def parse(self, data: bytes, at: Position, final: bool) -> Step:
        """`data` starts at the position. It is `final` if nothing will ever follow it."""
        if at.skipping:
            end = data.find(b"\n") + 1
            return [], replace(at.past(data[: end or None]), skipping=not end)
        end = data.rfind(b"\n") + 1
        if final or (at.columns == () and _is_object(data[end:])):
            end = len(data)
        if not (end or at.format) and _NOT_LINES.match(data):
            raise StreamevalError("it has no line feed: give one event on each line")
        tables, after = self._whole_lines(data[:end], at, final)
        if after.offset == at.offset and len(data) > MAX_LINE:
            rejected = Table(malformed=[(at.line, _TOO_LONG)])
            return [rejected], replace(at.past(data[:1]), skipping=True)
        return tables, after

    def _whole_lines(self, block: bytes, at: Position, final: bool) -> Step:
        config = self.config
        if at.format is None and not block.removeprefix(_BOM).strip():
            return [], at
        known, start, above = (at, 0, Table()) if at.format else self._detect_format(block, at)
        line = at.line + block.count(b"\n", 0, start)
        if self.source.format:
            model, fields = config.model(self.source.model or "default"), config.fields
            further = config.further_fields
            tables = [read_captures(block, line, fields, further, model.classes, model.multilabel)]
            end = len(block)
        elif known.format == "ndjson":
            tables, end = [read_lines(block, wanted(config), line)] if block else [], len(block)
        else:
            if not at.format:
                self._csv = None
            tables, length, known = self._csv_rows(block[start:], line, known, final)
            tables, end = [above, *tables], start + length
        if not at.marks:
            # The first mark ends with the first event, since many logs have the same header.
            if not block[start:end].strip():
                return [], at
            first = _FILLED_LINE.match(block, start, end)
            assert first
            return tables, known.past(block[: first.end()]).past(block[first.end() : end])
        return tables, known.past(block[:end])

    def _detect_format(self, block: bytes, at: Position) -> tuple[Position, int, Table]:
        """The position with the log's format, where its events start, and the rows above those."""
        fields = self.config.fields
        if not (self.source.format or block.removeprefix(_BOM).lstrip().startswith(b"{")):
            if found := self._csv_header(block, at):
                return found
            # Few writers repeat the header after a truncation. A row with a score is not all names.
            scored = folded(fields.score) in map(folded, at.columns)
            if at.columns and not (scored and first_names(block)):
                return replace(at, format="csv"), 0, Table()
            if not _JSON_LINE.search(block):
                raise StreamevalError(
                    f"this is neither NDJSON nor CSV with a column {fields.score} or "
                    f"{fields.label}: narrow the path, name the columns under fields, or "
                    "give the source a delimiter"
                )
        return replace(at, format="ndjson", columns=()), 0, Table()

    def _csv_header(self, block: bytes, at: Position) -> tuple[Position, int, Table] | None:
        """As `_detect_format`, or None if no header names the score or the label."""
        reading, text = self._reading, _text(block)
        lines = first_lines(text.removeprefix(_TEXT_BOM))
        if not (header := find_header(lines, reading)):
            return None
        columns = reading.match(header.names)
        if not any(reading.standing_for(field, columns) for field in reading.score_and_label):
            return None
        bom = _TEXT_BOM if text.startswith(_TEXT_BOM) else ""
        end = _length(bom + "".join(lines[: header.end]))
        at = replace(at, format="csv", delimiter=header.delimiter, columns=tuple(header.names))
        return at, end, above_header(header.above, header.titles, header.names)

    def _csv_rows(
        self, block: bytes, line: int, at: Position, final: bool
    ) -> tuple[list[Table], int, Position]:
        """The whole rows, their length in bytes, and the position with what they have settled."""
        source, text = self.source, _text(block)
        if not (self._csv and tuple(self._csv.sheet.names) == at.columns):
            header = Header(source.delimiter or at.delimiter, list(at.columns))
            self._csv = CsvParser(header, self._reading, Findings())
            self._csv.sheet.conventions.decimals.mark = source.decimal or at.decimal
            self._csv.sheet.conventions.dates.day_first = at.day_first
        parser, conventions = self._csv, self._csv.sheet.conventions
        parser.restart_at(line)
        tables = parser.feed(text, last=final)
        if parser.held == text and parser.holds_rows:  # a slow log would wait long for 100 lines
            tables = parser.feed("", last=True)
        decimal = at.decimal if source.decimal else conventions.decimals.mark
        day_first = conventions.dates.day_first
        at = replace(at, columns=tuple(parser.sheet.names), decimal=decimal, day_first=day_first)
        return tables, len(block) - _length(parser.held), at


def _is_object(line: bytes) -> bool:
    """A JSON object shows its own end, so it need not wait for a line feed."""
    with suppress(ValueError, RecursionError):
        return line.endswith(b"}") and bool(msgspec.json.decode(line, type=msgspec.Raw))
    return False


def first_names(block: bytes, delimiters: str = ",;\t|") -> tuple[str, ...]:
    """The cells of the first line, if that could be a header."""
    line = first_lines(_text(block).removeprefix(_TEXT_BOM).lstrip())[:1]
    rows = (record.cells or () for delimiter in delimiters for record in records(line, delimiter))
    return tuple(map(str.strip, next(filter(are_names, rows), ())))


def _text(block: bytes) -> str:
    return block.decode("utf-8", "surrogateescape")


def _length(text: str) -> int:
    return len(text.encode("utf-8", "surrogateescape"))

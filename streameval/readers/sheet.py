"""The rows under a header: events, blank rows, totals and further headers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import msgspec
import numpy as np
import polars as pl

from streameval.errors import StreamevalError
from streameval.events.paths import folded
from streameval.events.table import Table
from streameval.readers.conventions import Conventions
from streameval.readers.header import NUMBER, ROW_NAMES, are_names
from streameval.readers.options import Findings, ReadOptions
from streameval.results import Note
from streameval.sketch.arrays import Floats, Ints, Mask

Row = tuple[int, Sequence[str] | str]  # a line, and its cells or why it has none

_WORD = "total|totale|totales|totaal|sum|summe|gesamt|all"
_NAME = f"{_WORD}|.+ (?:total|ergebnis)"  # these may also be someone's name
_GRAND = "(?:grand |sub-? ?)?totals?|gesamt(?:summe|ergebnis)|total g[eé]n[eé]ral|eindtotaal"
_CAPTION = rf"(?:{_GRAND}|{_NAME})(?: *[:(].*| [a-z ]*:)?"


class Sheet:
    def __init__(
        self, names: Sequence[str], reading: ReadOptions, findings: Findings, delimiter: str = ","
    ) -> None:
        self._reading, self._findings, self._delimiter = reading, findings, delimiter
        self.conventions = Conventions(reading, "," if delimiter == ";" else ".")
        self._totals = Totals(reading)
        self._set_header(names)

    @property
    def plain_numbers(self) -> set[int]:
        """The columns that are only numbers, if those are known to need no respelling."""
        roles, scores, others = self._reading.roles, set[int](), set[int]()
        for name, places in self.places.items():
            is_number = roles[name] == "score" or name in self.conventions.features.plain
            (scores if is_number else others).update(places)
        return scores - others if self.conventions.decimals.mark == "." else set()

    def tables(self, rows: Iterable[Row]) -> list[Table]:
        """A Table for the rows under each header."""
        tables, malformed, blank = [], [], 0
        kept, lines = list[Sequence[str]](), list[int]()
        for line, cells in rows:
            width = len(self.names)
            if isinstance(cells, str):
                malformed.append((line, cells))
            elif not (text := "".join(cells).strip()):
                blank += 1
            elif self._is_header(cells, text):
                tables += [self._gathered(kept, lines), self._next_header(cells, line)]
                kept, lines = [], []
            elif len(cells) > width and "".join(cells[width:]).strip():
                malformed.append((line, self._too_wide(cells)))
            else:
                kept.append(cells)
                lines.append(line)
        last = self._gathered(kept, lines)
        malformed = sorted([*malformed, *last.malformed])
        return [*tables, replace(last, malformed=malformed, skipped=last.skipped + blank)]

    def table(self, frame: pl.DataFrame, lines: Ints) -> Table:
        """`frame` names columns by position, and its first filled cell in a row is the file's."""
        raw = {
            name: [frame[str(place)] for place in places] for name, places in self.places.items()
        }
        table = self.conventions.table(raw, lines)
        if len(table.lines) < len(lines):
            frame = frame.filter(np.isin(lines, table.lines))
        return self._totals.without(table, frame)

    def _set_header(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self._shapes = Counter[tuple[int, bool]]()  # of rows: the width, and whether it ends empty
        self._unknown_header: int | None = None  # the line of what may be one
        self.places = self._findings.use(self._reading, self.names)
        self._reading.require(self.places, self.names)
        self._known = {*map(folded, self._reading.roles), *map(folded, self.names)} - {""}
        self._words = [folded(name).split("_")[0] for name in self._reading.score_and_label]

    def _gathered(self, rows: list[Sequence[str]], lines: list[int]) -> Table:
        shifted = self._shifted(rows, lines)
        kept = {line: row for line, row in zip(lines, rows, strict=True) if line not in shifted}
        table = self._columns([*kept.values()], [*kept]) if kept else Table()
        malformed = sorted([*table.malformed, *shifted.items()])
        return replace(table, malformed=malformed, notes=[*table.notes, *self._doubts(table, kept)])

    def _shifted(self, rows: list[Sequence[str]], lines: list[int]) -> dict[int, str]:
        """An empty cell too many is harmless, unless the last column is one that can be empty."""
        width, shapes = len(self.names), self._shapes
        shapes.update((len(row), not row[-1]) for row in rows)
        wide = sum(count for (cells, _), count in shapes.items() if cells > width)
        if not (shapes[width, True] and 0 < wide < shapes[width, True] + shapes[width, False]):
            return {}
        pairs = zip(lines, rows, strict=True)
        return {line: self._too_wide(row) for line, row in pairs if len(row) > width}

    def _too_wide(self, cells: Sequence[str]) -> str:
        return (
            f"the row has {len(cells)} cells, but the header has {len(self.names)}: "
            f"put quotes round any cell that holds {self._delimiter!r}"
        )

    def _doubts(self, table: Table, rows: dict[int, Sequence[str]]) -> Iterator[Note]:
        """Of rows that count, but may have their cells under the wrong names."""
        lines, width = table.lines.tolist(), len(self.names)
        if short := [line for line in lines if len(rows[line]) < width]:
            message = f"fewer cells than the header, so the last count as empty, at line {short[0]}"
            yield Note("short_rows", len(short), message)
        if lines and (scores := table.columns.get(self._reading.fields.score)):
            unscored = table.lines[np.isnan(scores.numbers())].tolist()
            possible_headers = (line for line in unscored if are_names(rows[line]))
            self._unknown_header = self._unknown_header or next(possible_headers, None)
            if self._unknown_header and self._unknown_header < lines[-1]:
                message = (
                    f"line {self._unknown_header} may be a header, but names neither the score "
                    "nor the label, so the rows after it are read under the earlier one"
                )
                self._unknown_header = None
                yield Note("unknown_header", 0, message)

    def _columns(self, rows: list[Sequence[str]], lines: list[int]) -> Table:
        columns = {"lead": [next(filter(str.strip, row)) for row in rows]} | {
            str(place): [row[place] or None if place < len(row) else None for row in rows]
            for places in self.places.values()
            for place in places
        }
        frame = pl.DataFrame([pl.Series(name, cells, pl.String) for name, cells in columns.items()])
        return self.table(frame, np.array(lines, np.int64))

    def _is_header(self, cells: Sequence[str], text: str) -> bool:
        """One name is not enough, since a column may tell a "score" from a "label"."""
        text = text.casefold()
        if self._words[0] not in text and self._words[1] not in text:
            return False
        names = set(map(folded, cells))
        used = [
            cells[place].strip()
            for places in self.places.values()
            for place in places
            if place < len(cells)
        ]
        enough = len(names & self._known) >= min(2, len(cells))
        return enough and bool(names & self._reading.main) and not any(map(NUMBER.fullmatch, used))

    def _next_header(self, cells: Sequence[str], line: int) -> Table:
        old = list(map(folded, self.names))
        names = [cell.strip() for cell in cells]
        try:
            self._set_header([ROW_NAMES, *names] if self.names[0] == ROW_NAMES else names)
        except StreamevalError as error:
            raise StreamevalError(f"under the header at line {line}, {error}") from None
        if old == list(map(folded, self.names)):
            note = Note("repeated_header", 1, f"skipped as a repeated header, at line {line}")
        else:
            note = Note("new_header", 1, f"read as the header of the rows after it, at line {line}")
        return Table(skipped=1, notes=[note])


def above_header(rows: int, titles: int, names: Sequence[str]) -> Table:
    notes = [Note("above_header", titles, "skipped, above the header")] if titles else []
    if names[0] == ROW_NAMES:
        message = "rows have one cell more than the header, so the first is taken for R's row name"
        notes.append(Note("row_names", 0, message))
    return Table(skipped=rows, notes=notes)


class Totals:
    """Finds rows that sum up the others. "Total" may also be a merchant, so the word alone
    drops no row.

    Such a row goes if it cannot be an event, lacks both id and label, or has a label or a score far
    above the others. So a subtotal that could be an event counts, with a note.
    """

    def __init__(self, reading: ReadOptions) -> None:
        self._reading = reading
        self._earlier = Table()  # to compare with, when a block has few rows of its own
        self._is_a_name = False

    def without(self, table: Table, frame: pl.DataFrame) -> Table:
        """Leaves out totals and blank rows. `frame` holds the text of the table's rows."""
        first = frame.to_series(0)
        doubtful = first.dtype == pl.String and _matches(first, f"(?:{_CAPTION})?").any()
        if not (doubtful or first.has_nulls()):
            self._earlier = table
            return table
        cells = pl.all().cast(pl.String).str.strip_chars().replace("", None)
        lead = frame.select(pl.coalesce(cells)).to_series()
        blank, captioned = lead.is_null().to_numpy(), _matches(lead, _CAPTION)
        ordinary = table.take((~blank & ~captioned).nonzero()[0])
        totals, notes = captioned.copy(), list(table.notes)
        if len(rows := captioned.nonzero()[0]):
            totals[rows] = self._are_totals(table.take(rows), lead.gather(rows), ordinary)
        if totals.any():
            message = f"skipped as totals, at line {table.lines[totals][0]}"
            notes.append(Note("totals", int(totals.sum()), message))
        counted, named = captioned & ~totals, captioned & ~totals & _matches(lead, _WORD)
        is_last = len(rows) == 1 and blank[rows[0] + 1 :].all() and not self._is_a_name
        if len(lines := table.lines[counted if is_last else counted & ~named]):
            message = f"counted as an event, though it may be totals, at line {lines[0]}"
            notes.append(Note("possible_totals", len(lines), message))
        self._is_a_name |= bool(named.any())
        self._earlier = ordinary if len(ordinary.lines) else self._earlier
        events = table.take((~blank & ~totals).nonzero()[0])
        skipped = table.skipped + len(table.lines) - len(events.lines)
        return replace(events, skipped=skipped, notes=notes)

    def _are_totals(self, rows: Table, lead: pl.Series, ordinary: Table) -> Mask:
        fields = self._reading.fields
        for first in self._reading.standing_for(fields.score, rows.columns)[:1]:
            fields = msgspec.structs.replace(fields, score=first)
        key = next(iter(fields.id_names), None)
        scored, labelled, named = (
            _filled(rows, field, lead) for field in (fields.score, fields.label, key)
        )
        has_ids = key in rows.columns
        totals = ~scored & ~(named & labelled)
        may_be_a_name = _matches(lead, _NAME) & ~_matches(lead, "(?:grand|sub) total")
        totals |= ~named & ~labelled & (has_ids | ~may_be_a_name)
        if key and has_ids:  # the caption stands where the id would
            values, codes = rows.columns[key].distinct()
            totals |= _matches(pl.Series([*map(str, values)]), _CAPTION)[codes]
        others = [self._earlier, ordinary]
        if (label := _largest(others, fields.label)) is not None:
            labels = np.abs(_numbers(rows, fields.label))
            totals |= (labels > max(label, 1)) | (labels > np.floor(labels))
        if (score := _largest(others, fields.score)) is not None and not self._is_a_name:
            large = np.abs(_numbers(rows, fields.score)) > (1 if score <= 1 else 1.5 * score)
            if (large | totals).all():  # else the word is a name, and a large score is no sum
                totals |= large
        return totals


def _matches(texts: pl.Series, pattern: str) -> Mask:
    return texts.str.contains(rf"(?i)^\s*(?:{pattern})\s*$").fill_null(False).to_numpy()


def _filled(rows: Table, field: str | None, lead: pl.Series) -> Mask:
    """Where a field holds something other than the caption."""
    if field is None or field not in rows.columns:
        return np.zeros(len(lead), np.bool_)
    filled = np.isfinite(rows.columns[field].numbers())
    others = (~filled).nonzero()[0]
    values, codes = rows.columns[field].take(others).distinct()
    texts = pl.Series([str(value or "").strip() for value in values], dtype=pl.String).gather(codes)
    filled[others] = ((texts != "") & (texts != lead.gather(others))).to_numpy()
    return filled


def _numbers(table: Table, field: str) -> Floats:
    column = table.columns.get(field)
    return np.full(len(table.lines), np.nan) if column is None else column.numbers()


def _largest(tables: list[Table], field: str) -> float | None:
    """None if there are too few rows to tell."""
    sizes = np.abs(np.concatenate([_numbers(table, field) for table in tables]))
    return float(sizes[np.isfinite(sizes)].max(initial=0)) if len(sizes) > 1 else None

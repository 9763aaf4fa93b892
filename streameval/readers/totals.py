"""Rows that sum up the others. "Total" may also be a merchant, so the word alone drops no row."""

from dataclasses import replace

import msgspec
import numpy as np
import polars as pl

from streameval.events.table import Table
from streameval.readers.reading import ReadOptions
from streameval.results import Note
from streameval.sketch.arrays import Floats, Mask

_WORD = "total|totale|totales|totaal|sum|summe|gesamt|all"
_NAME = f"{_WORD}|.+ (?:total|ergebnis)"  # these may also be someone's name
_GRAND = "(?:grand |sub-? ?)?totals?|gesamt(?:summe|ergebnis)|total g[eé]n[eé]ral|eindtotaal"
_CAPTION = rf"(?:{_GRAND}|{_NAME})(?: *[:(].*| [a-z ]*:)?"


class Totals:
    def __init__(self, reading: ReadOptions) -> None:
        self._reading = reading
        self._earlier = Table()  # to compare with, when a block has few rows of its own
        self._is_a_name = False

    def without(self, table: Table, frame: pl.DataFrame) -> Table:
        """Leaves out totals and blank rows. `frame` holds the text of the table's rows."""
        first = frame.to_series(0)
        doubtful = first.dtype == pl.String and _reads(first, f"(?:{_CAPTION})?").any()
        if not (doubtful or first.has_nulls()):
            self._earlier = table
            return table
        cells = pl.all().cast(pl.String).str.strip_chars().replace("", None)
        lead = frame.select(pl.coalesce(cells)).to_series()
        blank, captioned = lead.is_null().to_numpy(), _reads(lead, _CAPTION)
        ordinary = table.take((~blank & ~captioned).nonzero()[0])
        totals, notes = captioned.copy(), list(table.notes)
        if len(rows := captioned.nonzero()[0]):
            totals[rows] = self._are_totals(table.take(rows), lead.gather(rows), ordinary)
        if totals.any():
            message = f"skipped as totals, at line {table.lines[totals][0]}"
            notes.append(Note("totals", int(totals.sum()), message))
        counted, named = captioned & ~totals, captioned & ~totals & _reads(lead, _WORD)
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
        scored, labelled, named = (
            _filled(rows, field, lead) for field in (fields.score, fields.label, fields.id)
        )
        has_ids = fields.id in rows.columns
        totals = ~scored & ~(named & labelled)
        may_be_a_name = _reads(lead, _NAME) & ~_reads(lead, "(?:grand|sub) total")
        totals |= ~named & ~labelled & (has_ids | ~may_be_a_name)
        if fields.id and has_ids:  # the caption stands where the id would
            values, codes = rows.columns[fields.id].distinct()
            totals |= _reads(pl.Series([*map(str, values)]), _CAPTION)[codes]
        others = [self._earlier, ordinary]
        if (label := _largest(others, fields.label)) is not None:
            labels = np.abs(_numbers(rows, fields.label))
            totals |= (labels > max(label, 1)) | (labels > np.floor(labels))
        if (score := _largest(others, fields.score)) is not None and not self._is_a_name:
            large = np.abs(_numbers(rows, fields.score)) > (1 if score <= 1 else 1.5 * score)
            if (large | totals).all():  # else the word is a name, and a large score is no sum
                totals |= large
        return totals


def _reads(texts: pl.Series, pattern: str) -> Mask:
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

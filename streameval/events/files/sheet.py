"""A grid of text as people lay it out: which row is the header, and which rows are not events."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median_low

import numpy as np
import polars as pl

from streameval.events.files.cleaning import Cleaner
from streameval.events.files.decimals import Decimals
from streameval.events.files.reading import Findings, Reading, folded
from streameval.events.table import Table
from streameval.stats.arrays import Ints, Mask

HEADER_ROWS = 200  # how far down the header may be
_TOTALS = r"(?:(?:grand |sub-? ?)?total(?:s|e|es)?|sum(?:me)?|gesamt(?:summe)?|totaal)"
TOTALS = rf"{_TOTALS}(?: *[:(].*| [a-z ]*:)?"
NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?")
_NOTES_OF_A_KIND = 3

Rank = tuple[int, ...]


def best_header(rows: Sequence[Sequence[str]], reading: Reading) -> tuple[Rank, int]:
    """How like a header the likeliest of these rows is, and which it is. None may be empty."""
    required, wanted = set(map(folded, reading.required)), set(map(folded, reading.roles))
    main = set(map(folded, [reading.fields.score, reading.fields.label]))
    width = median_low(map(len, rows[len(rows) // 2 :]))
    numeric = [any(map(NUMBER.fullmatch, row)) for row in rows]

    def rank(place: int) -> Rank:
        names = set(map(folded, filter(None, rows[place])))
        fits = len(names) > 1 and abs(len(rows[place]) - width) <= 1 and not numeric[place]
        heads_data = fits and any(numeric[place + 1 : place + 2])
        named = len(names & required), len(names & main)
        return *named, heads_data, fits, len(names & wanted), min(len(names), width) * fits

    # A row of text with no number is rare among events, and one that names a column rarer still.
    places = [p for p, row in enumerate(rows) if p == 0 or not numeric[p] or not numeric[p - 1]]
    best = max(places, key=rank)
    return rank(best), best


class Sheet:
    """Turns the blocks of rows under one header into Tables."""

    def __init__(
        self, header: Sequence[str], reading: Reading, findings: Findings, decimals: Decimals
    ) -> None:
        self.places = findings.use(reading, header)
        reading.require(self.places, header)
        self.cleaner = Cleaner(reading, decimals)
        self._header, self._reading, self._notes = header, reading, findings.notes
        self._lead = next(filter(None, header), "")
        self._skipped: Counter[str] = Counter()
        self._total_is_a_value = False

    def table(
        self,
        frame: pl.DataFrame,
        lines: Ints,
        malformed: Sequence[tuple[int, str]] = (),
        last: bool = False,
    ) -> Table:
        """`frame` names columns by position, and its first filled cell in a row is the file's."""
        first = frame.to_series(0)
        if first.has_nulls() or (first.dtype == pl.String and self._may_hold_others(first)):
            events = self._events(frame, lines, last)
            frame, lines = frame.filter(events), lines[events]
        raw = {name: frame[str(place)] for name, place in self.places.items()}
        return Table(lines, self.cleaner.columns(raw, lines), malformed)

    def _may_hold_others(self, first: pl.Series) -> bool:
        lead = pl.escape_regex(self._lead[:100]) + ".*" * (len(self._lead) > 100)
        return first.str.contains(rf"(?i)^[\s\ufeff]*({TOTALS}|{lead})?\s*$").any()

    def _events(self, frame: pl.DataFrame, lines: Ints, last: bool) -> Mask:
        cells = frame.select(
            pl.all().cast(pl.String).str.strip_chars(" \t\xa0\ufeff").replace("", None)
        )
        lead = cells.select(pl.coalesce(pl.all())).to_series()
        filled = lead.is_not_null().to_numpy()
        headers = np.full(len(lines), bool(self.places))
        for place in self.places.values():
            if headers.any():
                same = cells[str(place)].str.to_lowercase().eq_missing(self._header[place].lower())
                headers &= same.to_numpy()
        totals = lead.str.contains(f"(?i)^{TOTALS}$").fill_null(False).to_numpy() & ~headers
        if totals.any():
            # "Total" may also be a merchant: such a row has a score and one label, not a sum.
            ordinary = totals & self._ordinary(cells)
            if last and not (self._total_is_a_value or ordinary[: filled.nonzero()[0][-1]].any()):
                ordinary[:] = False
            self._total_is_a_value |= ordinary.any()
            totals &= ~ordinary
        self._note("repeated header", lines[headers])
        self._note("totals row", lines[totals])
        events: Mask = filled & ~headers & ~totals
        return events

    def _ordinary(self, cells: pl.DataFrame) -> Mask:
        fields = self._reading.fields
        if fields.score not in self.places or fields.label not in self.places:
            return np.zeros(len(cells), np.bool_)
        score, label = (cells[str(self.places[name])] for name in (fields.score, fields.label))
        one_label = label.str.contains(r"^(-?[01]([.,]0*)?$|\pL)")
        return (score.str.contains("[0-9]") & one_label).fill_null(False).to_numpy()

    def _note(self, kind: str, lines: Ints) -> None:
        for line in lines[: _NOTES_OF_A_KIND + 1 - self._skipped[kind]]:
            self._skipped[kind] += 1
            more = ", and any after it" if self._skipped[kind] > _NOTES_OF_A_KIND else ""
            self._notes.append(f"skipped the {kind} at line {line}{more}")


def note_lines_above(count: int, findings: Findings) -> None:
    if count:
        findings.notes.append(f"skipped {count} line{'s' * (count > 1)} above the header")

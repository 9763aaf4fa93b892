"""A file's columns as validation takes them, under the conventions that the file has settled.

The decimal mark and the order of day and month are settled once. A later cell that disagrees costs
only its own row, and never changes how the others were read. A file is read in blocks, so an
ambiguous cell must be settled by its own block or an earlier one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from streameval.errors import StreamevalError, shown
from streameval.events.cells import Cells
from streameval.events.table import Fault, Table
from streameval.events.values import ROUNDED_ID, Invalid
from streameval.readers.dates import Dates
from streameval.readers.decimals import Decimals, Features
from streameval.readers.options import NUMBERS, TIMES, ReadOptions, Respelled
from streameval.results import Note
from streameval.sketch.arrays import Ints

_REASONS = {
    "score": "score_not_finite",
    "weight": "weight_invalid",
    "amount": "amount_invalid",
    **dict.fromkeys(TIMES, "timestamp_invalid"),
}


class Conventions:
    def __init__(self, reading: ReadOptions, usual_mark: str = ".") -> None:
        self.decimals, self.dates = Decimals(reading, usual_mark), Dates(reading)
        self._reading, self.features = reading, Features(self.decimals)

    def table(self, found: Mapping[str, Sequence[pl.Series]], lines: Ints) -> Table:
        """A name may have several columns, which must then agree."""
        roles, raw = self._reading.roles, {name: copies[0] for name, copies in found.items()}
        numeric = {
            name: series
            for name, series in raw.items()
            if roles[name] in NUMBERS and series.dtype == pl.String
        }
        respelled = self.decimals.respelled(numeric)
        respelled |= {
            name: self.dates.respelled(series)
            for name, series in raw.items()
            if roles[name] in TIMES
        }
        columns, faults, notes = {}, {}, list[Note]()
        for name, series in raw.items():
            if respelling := respelled.get(name):
                series, notes = respelling.series, notes + respelling.notes
                if fault := self.fault(name, respelling, lines):
                    faults[name] = fault
            if roles[name] == "weight" and series.has_nulls() and not series.dtype.is_nested():
                series = series.cast(pl.String).fill_null("")  # an empty cell is worth a note
            if name == self._reading.fields.label and self._reading.multilabel:
                notes += _of_empty_labels(series)
            if roles[name] == "feature" and series.dtype == pl.String:
                series = self.features.read(name, series)
            if roles[name] == "id" and series.dtype == pl.Float32:
                rounded = (series.abs() >= 2**24) & series.is_not_nan()
                faults[name] = Fault(
                    rounded.fill_null(False).to_numpy(), Invalid("text_invalid", ROUNDED_ID)
                )
                series = series.cast(pl.Float64)
            columns[name] = Cells(series)
        return self._agreeing(Table(lines, columns, faults=faults, notes=notes), found)

    def fault(self, name: str, column: Respelled, lines: Ints) -> Fault | None:
        """A feed must go on, but a file with several ambiguous cells is better read again."""
        if column.doubtful is None or not column.doubtful.any():
            return None
        rows = column.doubtful.fill_null(False).to_numpy()
        invalid = Invalid(_REASONS[self._reading.roles[name]], column.problem)
        several = np.count_nonzero(rows) >= min(2, len(rows))
        if column.ambiguous and several and self._reading.way == "file":
            row = int(rows.argmax())
            raise StreamevalError(f"line {lines[row]}: {invalid.message(name, column.series[row])}")
        return Fault(rows, invalid)

    def _agreeing(self, table: Table, found: Mapping[str, Sequence[pl.Series]]) -> Table:
        problems: dict[int, str] = {}
        for name, (first, *others) in found.items():
            for other in others:
                same = other.dtype == first.dtype
                differ = first.ne_missing(other).to_numpy() if same else slice(None)
                problem = f"two columns could be {shown(name)}, and they differ: rename one"
                problems |= dict.fromkeys(table.lines[differ].tolist(), problem)
        if not problems:
            return table
        if self._reading.way == "file":
            raise StreamevalError("line {}: {}".format(*min(problems.items())))
        rest = table.take(np.isin(table.lines, list(problems), invert=True).nonzero()[0])
        return replace(rest, malformed=sorted(problems.items()))


def _of_empty_labels(labels: pl.Series) -> list[Note]:
    """Joining no names gives an empty cell, and so does a label that has not come."""
    if labels.dtype != pl.String or not 0 < (count := labels.null_count()) < len(labels):
        return []
    message = "an empty label is one not known yet: write [] for an event with none of the classes"
    return [Note("empty_labels", count, message)]

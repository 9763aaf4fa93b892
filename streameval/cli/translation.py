"""A file's rows as events in the names and spellings of the monitor that receives them."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import product, repeat
from typing import Any
from unicodedata import normalize

import msgspec
import numpy as np

from streameval.config import Config
from streameval.events import times, values
from streameval.events.row_counts import RowCounts
from streameval.events.spread import gathered
from streameval.events.table import Column, Table
from streameval.events.values import Invalid, LabelRule
from streameval.sketch.arrays import WITHDRAWN
from streameval.stats.labels import label_text

Event = dict[str, Any]


class Translator:
    """What the monitor might read its own way is not sent, but rejected here, into `row_counts`."""

    def __init__(self, local: Config, server: Config, model: str, row_counts: RowCounts) -> None:
        self._own, self._server, self._model, self._row_counts = local, server, model, row_counts
        # Only the columns that the monitor reads are sent.
        pairs = zip(*map(msgspec.structs.astuple, (local.fields, server.fields)), strict=True)
        self._names = {name: name for name in server.further_fields}
        self._names |= {
            local_name: server_name
            for local_name, server_name in pairs
            if local_name and server_name
        }

    def parts(self, table: Table, size: int) -> Iterator[tuple[list[int], list[Event]]]:
        """The lines and events of each request."""
        self._row_counts.open(table, None)
        for name, classes in product(
            (self._own.fields.score, self._own.fields.label), self._server.class_lists
        ):
            table = gathered(table, name, classes)
        columns = {
            self._names[name]: self._cells(name, column)
            for name, column in table.columns.items()
            if name in self._names
        }
        lines, bad = table.lines.tolist(), self._faults(table, columns)
        bad = self._respell_labels(columns) | bad
        for row, (reason, message) in sorted(bad.items()):
            self._row_counts.reject(reason, None, 1, [(lines[row], message)])
        rows = [row for row in range(len(lines)) if row not in bad]
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            events = [{name: cells[row] for name, cells in columns.items()} for row in part]
            yield [lines[row] for row in part], events

    def _cells(self, name: str, column: Column) -> list[Any]:
        """Where there is only one order of classes, plain scores for them go as a list."""
        if name != self._own.fields.score or len(self._server.class_lists) != 1:
            return self._values(name, column)
        vectors = column.vectors(*self._server.class_lists)
        cells, others = vectors.tolist(), np.flatnonzero(~np.isfinite(vectors).all(axis=1))
        for row, value in zip(others, self._values(name, column.take(others)), strict=True):
            cells[row] = value
        return [*cells]

    def _values(self, name: str, column: Column) -> list[Any]:
        distinct, codes = column.distinct()
        distinct = [self._value(name, value) for value in distinct]
        return [distinct[code] for code in codes.tolist()]

    def _value(self, name: str, value: object) -> object:
        fields, zone = self._own.fields, self._own.timezone
        if name == fields.score:
            return None if isinstance(value, str) and not value.strip() else value
        if name == fields.timestamp and zone.key not in ("UTC", self._server.timezone.key):
            with suppress(Invalid):
                if not values.is_missing(value):
                    return times.as_datetime(values.timestamp(value, zone)).isoformat()
        return value if value == value or name == fields.weight else None

    def _faults(self, table: Table, columns: dict[str, list[Any]]) -> dict[int, tuple[str, str]]:
        """A label on its own takes its time and weight from its prediction."""
        fields, bad = self._own.fields, {}
        scores = columns.get(self._server.fields.score)
        for name in table.faults.keys() & self._names.keys():
            rows, invalid = table.faults[name]
            for row in rows.nonzero()[0].tolist():
                if name == fields.id or (scores and scores[row] is not None):
                    bad[row] = (
                        invalid.reason,
                        invalid.message(name, columns[self._names[name]][row]),
                    )
        return bad

    def _respell_labels(self, columns: dict[str, list[Any]]) -> dict[int, tuple[str, str]]:
        fields, bad = self._server.fields, dict[int, tuple[str, str]]()
        if fields.label not in columns or self._own == self._server:
            return bad
        labels, models = columns[fields.label], columns.get(fields.model or "", repeat(None))
        respelt = lru_cache(1024, typed=True)(self._respelt)
        for row, (model, label) in enumerate(zip(models, labels, strict=False)):
            try:
                spell = respelt if isinstance(label, Hashable) else self._respelt
                labels[row] = spell("" if model is None else str(model), label)
            except Invalid as fault:
                bad[row] = fault.reason, fault.message(self._own.fields.label, label)
        return bad

    def _respelt(self, model: str, value: object) -> object:
        model = normalize("NFC", model.strip() or self._model)
        local_model, server_model = self._own.model(model), self._server.model(model)
        if local_model.spellings == server_model.spellings:
            return value
        if server_model.classes:
            is_withdrawn = label_text(value) in map(label_text, local_model.indeterminate)
            return server_model.spelling(WITHDRAWN) if is_withdrawn else value
        return server_model.spelling(LabelRule(*local_model.spellings)(value))

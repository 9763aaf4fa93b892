"""The work of `send`: a file's rows as requests, in the names and spellings of the monitor."""

import json
import re
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache, partial
from itertools import product, repeat
from pathlib import Path
from typing import Any, TypeVar
from unicodedata import normalize
from uuid import uuid4

import numpy as np
from msgspec.structs import replace

from streameval.cli.flags import read_flag, with_flags
from streameval.cli.inputs import Inputs, row_totals, warn_of_unused_settings
from streameval.cli.options import FileFlags
from streameval.cli.output import say
from streameval.client.outbox import pauses
from streameval.config import Config, Fields, load, parse
from streameval.connection import Connection
from streameval.errors import StreamevalError, Unreachable, printable, shown
from streameval.events import times, values
from streameval.events.lines import LONGEST, spelt
from streameval.events.row_counts import RowCounts
from streameval.events.spread import gathered
from streameval.events.table import Column, Table
from streameval.events.validate import batch_name
from streameval.events.values import Invalid, LabelRule, is_missing
from streameval.results import Receipt
from streameval.sketch.arrays import WITHDRAWN, Ints, Labels
from streameval.stats.labels import label_text
from streameval.stats.settings import read_threshold
from streameval.stats.whole_numbers import key

T = TypeVar("T")

_ROWS = 10_000
_FIRST_CONTACT_SECONDS, _RETRY_SECONDS = 2, 120
_encode = json.JSONEncoder(separators=(",", ":"), default=str).encode  # keeps NaN, to be rejected

Event = dict[str, Any]

_SCORE, _LABEL, _BOTH = 1, 2, 3


class Sender:
    """Posts one file to a monitor, and sums up the receipts."""

    def __init__(
        self, connection: Connection, flags: FileFlags, rate: float | None, backfill: bool
    ) -> None:
        self._connection, self._rate = connection, rate
        self._post = partial(connection.post_events, Receipt, model=flags.model, backfill=backfill)
        schema = partial(connection.call, "GET", "/api/v1/schema", dict)
        self._server = server = parse(_retried(schema, _FIRST_CONTACT_SECONDS, announce=False))
        self._model = flags.model or "default"
        _require_agreement(flags, server, self._model)
        self._local = local = with_flags(load(flags.config) if flags.config else server, flags)
        _require_same_classes(local, server, [self._model, *(local.models if flags.config else ())])
        self._inputs = Inputs(local, flags)
        flagged = [name for role, name in local.fields.roles if role in flags.columns]
        self._reading = self._inputs.reading.requiring([*flagged, *(flags.segment or ())])
        self._row_counts, self._late_joins = RowCounts(), LateJoins(server.fields)
        self._converter = EventConverter(local, server, self._model, self._row_counts)
        self._unlisted = 0  # rejections that the monitor counted, but did not list
        self._scored: set[str | None] = set()  # the models that have had a score
        self._last_line_sent: int | None = None

    def send(self, path: str, batch: str | None = None) -> None:
        self._batch = batch_name(batch, self._server) or _named_after(path)
        self._file = "standard input" if path == "-" else printable(Path(path).name)
        self._next_time = time.monotonic()
        size = min(_ROWS, int(self._rate / 10) + 1) if self._rate else _ROWS
        try:
            for table in self._inputs.tables(path, self._reading):
                self._require_events(table)
                for lines, events in self._converter.parts(table, size):
                    self._send(lines, events)
        except StreamevalError as error:
            if self._last_line_sent is None:
                raise
            raise StreamevalError(
                f"{error}; the rows up to line {self._last_line_sent} were sent, and those with "
                "no id would count twice: undo the batch before sending them again"
            ) from None
        finally:
            self._print_summary("standard input" if path == "-" else path)
        if not (self._row_counts.accepted or self._row_counts.duplicates):
            unknown = "label_unknown" in self._row_counts.reasons
            cause = self._inputs.label_advice() if unknown else "check the file"
            raise StreamevalError(f"no event was accepted; {cause}")
        self._inputs.warn_if_no_positive()
        fields, used = self._local.fields, self._inputs.used
        if fields.model not in used:
            warn_of_unused_settings(self._server, [self._model])
        notes = {(note.code, note.model) for note in self._row_counts.notes}
        if ("no_predictions", "default") in notes:
            say(
                "If these labels are for another model, send them again with its name in --model. "
                f"`streameval reset --model default --url {self._connection.url}` then removes "
                "the model that they have made.",
                "yellow",
            )
        if not self._scored and self._row_counts.waiting:
            say(
                f"No row had a score in {shown(fields.score)}, so all were taken for labels. "
                "If there are scores, name them with --score.",
                "yellow",
            )
        elif self._scored and fields.timestamp not in used:
            say("With no --timestamp column, these predictions count as made now.", "dim")

    def _require_events(self, table: Table) -> None:
        fields = self._local.fields
        found = self._inputs.used | table.columns.keys()
        scores, labels = (
            self._reading.standing_for(field, found) for field in (fields.score, fields.label)
        )
        if len(table.lines) and not (scores or (labels and fields.has_ids(found))):
            raise StreamevalError(
                f"there is no column {shown(fields.score)}, nor ids with labels: "
                "name the columns with --score, --label and --id"
            )

    def _send(self, lines: list[int], events: list[Event]) -> None:
        body = "\n".join(map(_encode, events)).encode()
        runs = spelt(lines)
        too_long = len(body) > self._server.limits.request_bytes or len(runs) > LONGEST
        if too_long and (half := len(events) // 2):
            self._send(lines[:half], events[:half])
            self._send(lines[half:], events[half:])
            return
        if self._rate:
            self._next_time = max(self._next_time + len(events) / self._rate, time.monotonic())
            time.sleep(max(self._next_time - time.monotonic(), 0))
        origin = {"batch": self._batch, "file": self._file, "lines": runs}
        post = partial(self._post, body, uuid4().hex, **origin)
        try:
            receipt = _retried(post, _RETRY_SECONDS, announce=True)
        except StreamevalError as error:
            raise StreamevalError(f"stopped at line {lines[0]}: {error}") from None
        row_counts, fields, self._last_line_sent = self._row_counts, self._server.fields, lines[-1]
        row_counts.add_counts(receipt)
        for rejection in receipt.errors:
            example = lines[rejection.line - 1], rejection.message
            row_counts.reject(rejection.reason, rejection.model, 1, [example])
        self._unlisted += receipt.rejected - len(receipt.errors)
        for note in receipt.warnings:
            row_counts.note(note)
        scored = (event for event in events if event.get(fields.score) is not None)
        self._scored |= {str(event.get(fields.model or "") or self._model) for event in scored}
        if receipt.joined or receipt.waiting:
            rejected = {rejection.line for rejection in receipt.errors}
            self._late_joins.add(
                event for line, event in enumerate(events, 1) if line not in rejected
            )

    def _print_summary(self, name: str) -> None:
        if not (row_counts := self._row_counts).rows:
            return
        row_counts.waiting -= min(
            self._late_joins.completed(), row_counts.joined, row_counts.waiting
        )
        row_counts.drop_notes("no_predictions", self._scored if row_counts.waiting else None)
        if row_counts.joined or not row_counts.waiting:
            row_counts.drop_notes("unmatched_labels")
        self._inputs.print_rejections(row_counts, name, partial=bool(self._unlisted))
        row_counts.reject("unlisted", None, self._unlisted, ())
        print(row_totals(row_counts))
        if self._local.fields.has_ids(self._inputs.used):
            joins = row_counts.joined, row_counts.corrected, row_counts.waiting
            print("{:,} joined, {:,} corrected, {:,} waiting".format(*joins))
        if row_counts.accepted or row_counts.duplicates:
            print(f"batch {printable(self._batch)}")


def _named_after(path: str) -> str:
    """In characters that need no quotes in a shell, and to the millisecond, so that two differ."""
    name = re.sub(r"[^\w.-]+", "_", "stdin" if path == "-" else Path(path).name)[:40].lstrip("-")
    return f"{name}@{datetime.now(UTC).isoformat(timespec='milliseconds').replace('+00:00', 'Z')}"


def _require_agreement(flags: FileFlags, server: Config, model: str) -> None:
    """These flags describe how the monitor reads events, which a sender cannot change."""
    server_model = server.model(model)
    threshold = read_flag("--threshold", read_threshold, flags.threshold) or {}
    disagreements = {
        "higher_is_positive: false": flags.lower_is_positive and server_model.higher_is_positive,
        f"threshold: {flags.threshold}": replace(server_model, **threshold).spec(0)
        != server_model.spec(0),
        f"segments: {flags.segment}": not set(flags.segment or ()) <= set(server.segment_fields),
        "decisions": (flags.flagged or flags.blocked or flags.holdout or flags.holdout_rate)
        and not server_model.decisions,
        f"indeterminate: {flags.indeterminate}": flags.indeterminate
        and not server_model.indeterminate,
    }
    for part in flags.columns:
        if not getattr(server.fields, part):
            raise StreamevalError(
                f"the monitor reads no {part}: leave out --{part.replace('_', '-')}, or give it "
                f"fields.{part}"
            )
    for setting in (setting for setting, differs in disagreements.items() if differs):
        raise StreamevalError(
            f"only the monitor's configuration can say that: give the model {shown(model)} the "
            f"setting {setting}"
        )


def _require_same_classes(local: Config, server: Config, models: list[str]) -> None:
    """A list of scores in another order would be misread."""
    for name in models:
        local_model, server_model = local.model(name), server.model(name)
        same = local_model.classes == server_model.classes
        if local_model.classes and not (same and local_model.multilabel == server_model.multilabel):
            known = ", ".join(map(shown, server_model.classes))
            if server_model.multilabel:
                known += " (multi-label)"
            raise StreamevalError(
                f"on the monitor, the model {shown(name)} has "
                f"{f'the classes {known}' if known else 'no classes'}: give the same, or none"
            )


def _retried(call: Callable[[], T], seconds: float, *, announce: bool) -> T:
    """Repeat a call for up to `seconds` while the monitor is unreachable, and perhaps say so."""
    deadline, waits = time.monotonic() + seconds, pauses()
    while True:
        try:
            return call()
        except Unreachable as error:
            pause = max(next(waits), error.wait)
            if time.monotonic() + pause > deadline:
                raise
            if announce:
                say(f"Retrying for up to {seconds} s: {error}", "yellow")
                announce = False
            time.sleep(pause)


class EventConverter:
    """Turns rows into events in the names and spellings of the monitor.

    What the monitor might read its own way is not sent, but rejected here, into `row_counts`.
    """

    def __init__(self, local: Config, server: Config, model: str, row_counts: RowCounts) -> None:
        self._local, self._server, self._model, self._row_counts = local, server, model, row_counts
        # Only the columns that the monitor reads are sent.
        self._names = {name: name for name in server.further_fields}
        for role in Fields.__struct_fields__:
            ours, theirs = (
                [name for its_role, name in config.fields.roles if its_role == role]
                for config in (local, server)
            )
            if ours and theirs and len(ours) != len(theirs):
                raise StreamevalError(
                    f"the monitor's id is {server.fields.id_title}: give --id a column for each"
                )
            self._names |= zip(ours, theirs, strict=False)

    def parts(self, table: Table, size: int) -> Iterator[tuple[list[int], list[Event]]]:
        """The lines and events of each request."""
        self._row_counts.open(table, None)
        for name, classes in product(
            (self._local.fields.score, self._local.fields.label), self._server.class_lists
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
        if name != self._local.fields.score or len(self._server.class_lists) != 1:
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
        fields, zone = self._local.fields, self._local.timezone
        if name == fields.score:
            return None if isinstance(value, str) and not value.strip() else value
        if name in (fields.timestamp, fields.label_time) and zone.key not in (
            "UTC",
            self._server.timezone.key,
        ):
            with suppress(Invalid):
                if not values.is_missing(value):
                    return times.as_datetime(values.timestamp(value, zone)).isoformat()
        return value if value == value or name == fields.weight else None

    def _faults(self, table: Table, columns: dict[str, list[Any]]) -> dict[int, tuple[str, str]]:
        """A label on its own takes its time and weight from its prediction."""
        fields, bad = self._local.fields, {}
        scores = columns.get(self._server.fields.score)
        for name in table.faults.keys() & self._names.keys():
            rows, invalid = table.faults[name]
            for row in rows.nonzero()[0].tolist():
                if name in (*fields.id_names, fields.label_time) or (
                    scores and scores[row] is not None
                ):
                    cell = columns[self._names[name]][row]
                    bad[row] = invalid.reason, invalid.message(name, cell)
        return bad

    def _respell_labels(self, columns: dict[str, list[Any]]) -> dict[int, tuple[str, str]]:
        fields, bad = self._server.fields, dict[int, tuple[str, str]]()
        if fields.label not in columns or self._local == self._server:
            return bad
        labels, models = columns[fields.label], columns.get(fields.model or "", repeat(None))
        respelt = lru_cache(1024, typed=True)(self._respelt)
        for row, (model, label) in enumerate(zip(models, labels, strict=False)):
            try:
                spell = respelt if isinstance(label, Hashable) else self._respelt
                labels[row] = spell("" if model is None else str(model), label)
            except Invalid as fault:
                bad[row] = fault.reason, fault.message(self._local.fields.label, label)
        return bad

    def _respelt(self, model: str, value: object) -> object:
        model = normalize("NFC", model.strip() or self._model)
        local_model, server_model = self._local.model(model), self._server.model(model)
        if local_model.spellings == server_model.spellings:
            return value
        if server_model.classes:
            is_withdrawn = label_text(value) in map(label_text, local_model.indeterminate)
            return server_model.spelling(WITHDRAWN) if is_withdrawn else value
        return server_model.spelling(LabelRule(*local_model.spellings)(value))


class LateJoins:
    """Rows that waited in one request, and were joined by a later request of the same file.

    Takes 9 bytes for each id of a request in which something joined or waits.
    """

    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self._hashes: list[Ints] = []
        self._parts: list[Labels] = []

    def add(self, events: Iterable[Event]) -> None:
        """Those of one request."""
        fields, parts = self._fields, dict[int, int]()
        for event in events:
            names = [event.get(field) for field in fields.id_names]
            if names and not any(map(is_missing, names)):
                keys = (key(str(name).strip()) for name in names)
                code = hash((str(event.get(fields.model or "") or ""), *keys))
                parts.setdefault(code, 0)
                if event.get(fields.score) is not None:
                    parts[code] |= _SCORE
                if not is_missing(event.get(fields.label)):
                    parts[code] |= _LABEL
        self._hashes.append(np.fromiter(parts, np.int64, len(parts)))
        self._parts.append(np.fromiter(parts.values(), np.int8, len(parts)))

    def completed(self) -> int:
        if not sum(map(len, self._hashes)):
            return 0
        _, first, event = np.unique(np.concatenate(self._hashes), True, True)
        parts, whole = np.concatenate(self._parts), np.zeros(len(first), np.int8)
        np.bitwise_or.at(whole, event, parts)
        return int(np.count_nonzero((parts[first] != _BOTH) & (whole == _BOTH)))

"""A file's rows as requests in the terms of the monitor that receives them."""

import json
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import repeat
from typing import Any, TypeVar
from unicodedata import normalize
from uuid import uuid4

import msgspec

from streameval.cli.inputs import Inputs, rejection_lines, warn_of_unused_settings, with_flags
from streameval.cli.options import FileOptions
from streameval.cli.output import say
from streameval.config import Config, load, parse
from streameval.connection import Connection, Unreachable, pauses
from streameval.errors import StreamevalError, shown
from streameval.events.batch import Rejections
from streameval.events.table import Table
from streameval.events.values import Invalid, LabelRule
from streameval.stats.arrays import UNLABELLED

T = TypeVar("T")

_ROWS = 10_000
_FIRST_CONTACT_SECONDS, _RETRY_SECONDS = 2, 120
_encode = json.JSONEncoder(separators=(",", ":"), default=str).encode  # keeps NaN, to be rejected


class Sender:
    def __init__(
        self,
        connection: Connection,
        options: FileOptions,
        score: str | None,
        model: str | None,
        rate: float | None,
        backfill: bool,
    ) -> None:
        self._connection, self._rate = connection, rate
        self._post = partial(connection.post_events, model=model, backfill=backfill)
        schema = partial(connection.call, "GET", "/api/v1/schema", dict)
        self._server = server = parse(_retried(schema, _FIRST_CONTACT_SECONDS))
        self._model = model or "default"
        _require_agreement(options, server, self._model)
        self._own = own = with_flags(
            load(options.config) if options.config else server, options, score
        )
        self._inputs = Inputs(own, options)
        self._required = [score, options.label, *self._inputs.flagged_columns()]
        # Only the columns that the monitor reads are sent, under the names it knows them by.
        pairs = zip(*map(msgspec.structs.astuple, (own.fields, server.fields)), strict=True)
        self._names = {name: name for name in server.segment_fields}
        self._names |= {mine: theirs for mine, theirs in pairs if mine and theirs}
        self._counts: Counter[str] = Counter()
        self._rejections = Rejections()

    def send(self, path: str) -> None:
        self._next_time = time.monotonic()
        try:
            for table in self._inputs.tables(path, self._required):
                self._require_events(table)
                if table.malformed:
                    self._reject("malformed", table.malformed)
                for lines, events in self._requests(table):
                    self._send(lines, events)
        finally:
            self._sum_up("standard input" if path == "-" else path)
        if not (self._counts["accepted"] or self._counts["duplicates"]):
            unknown = "label_unknown" in self._rejections.counts
            cause = self._inputs.label_advice() if unknown else "check the file"
            raise StreamevalError(f"no event was accepted; {cause}")
        self._inputs.require_positive_seen()
        fields, used = self._own.fields, self._inputs.used
        if fields.model not in used:
            warn_of_unused_settings(self._server, [self._model])
        if fields.score in used and fields.timestamp not in used:
            say("With no --timestamp column, these predictions count as made now.", "dim")

    def _require_events(self, table: Table) -> None:
        fields = self._own.fields
        found = self._inputs.used | table.columns.keys()
        if (
            fields.score not in found
            and not {fields.id, fields.label} <= found
            and len(table.lines)
        ):
            raise StreamevalError(
                f"there is no column {shown(fields.score)}, nor ids with labels: "
                "name the columns with --score, --label and --id"
            )

    def _requests(self, table: Table) -> Iterator[tuple[list[int], list[str]]]:
        columns = {}
        for name, column in table.columns.items():
            if name in self._names:
                values, codes = column.distinct()
                columns[self._names[name]] = [values[code] for code in codes.tolist()]
        lines = table.lines.tolist()
        rows = self._respell_labels(columns, lines)
        size = min(_ROWS, int(self._rate / 10) + 1) if self._rate else _ROWS
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            events = ({name: values[row] for name, values in columns.items()} for row in part)
            yield [lines[row] for row in part], list(map(_encode, events))

    def _respell_labels(self, columns: dict[str, list[Any]], lines: list[int]) -> Sequence[int]:
        """Labels go out as the monitor spells them. Gives the rows that are left to send."""
        fields = self._server.fields
        if fields.label not in columns or self._own == self._server:
            return range(len(lines))
        labels, models = columns[fields.label], columns.get(fields.model or "", repeat(None))
        respelt, rows = lru_cache(1024, typed=True)(self._respelt), []
        for row, (model, label) in enumerate(zip(models, labels, strict=False)):
            try:
                spell = respelt if isinstance(label, Hashable) else self._respelt
                labels[row] = spell("" if model is None else str(model), label)
                rows.append(row)
            except Invalid as fault:  # not sent, since the monitor might read it its own way
                message = fault.message(self._own.fields.label, label)
                self._reject(fault.reason, [(lines[row], message)])
        return rows

    def _respelt(self, model: str, value: object) -> object:
        model = normalize("NFC", model.strip() or self._model)
        mine, theirs = self._own.model(model), self._server.model(model)
        if (mine.positive, mine.negative) == (theirs.positive, theirs.negative):
            return value
        label = LabelRule(mine.positive, mine.negative)(value)
        spellings = theirs.negative or (0,), theirs.positive or (1,)
        return None if label == UNLABELLED else spellings[label][0]

    def _reject(self, reason: str, examples: Sequence[tuple[int, str]]) -> None:
        self._rejections.add(reason, len(examples), examples)
        self._counts["rejected"] += len(examples)

    def _send(self, lines: list[int], events: list[str]) -> None:
        body = "\n".join(events).encode()
        if len(body) > self._server.limits.request_bytes and (half := len(events) // 2):
            self._send(lines[:half], events[:half])
            self._send(lines[half:], events[half:])
            return
        if self._rate:
            self._next_time = max(self._next_time + len(events) / self._rate, time.monotonic())
            time.sleep(max(self._next_time - time.monotonic(), 0))
        try:
            receipt = _retried(partial(self._post, body, uuid4().hex), _RETRY_SECONDS)
        except StreamevalError as error:
            raise StreamevalError(f"stopped at line {lines[0]}: {error}") from None
        self._counts.update(
            accepted=receipt.accepted, duplicates=receipt.duplicates, rejected=receipt.rejected
        )
        for each in receipt.errors:
            self._rejections.add(each.reason, 1, [(lines[each.line - 1], each.message)])

    def _sum_up(self, name: str) -> None:
        if counts := self._counts:
            capped = counts["rejected"] > self._rejections.counts.total()
            for line in rejection_lines(self._rejections, name):
                say("at least " * capped + line, "yellow")
            print(
                f"{counts['accepted']:,} accepted, {counts['duplicates']:,} duplicates, "
                f"{counts['rejected']:,} rejected"
            )


def _require_agreement(options: FileOptions, server: Config, model: str) -> None:
    """These flags describe how the monitor reads events, which a sender cannot change."""
    theirs = server.model(model)
    disagreements = {
        "higher_is_positive: false": options.lower_is_positive and theirs.higher_is_positive,
        f"threshold: {options.threshold}": options.threshold
        not in (None, theirs.grid(0).threshold),
        f"segments: {options.segment}": not set(options.segment or ())
        <= set(server.segment_fields),
    }
    for part in ("id", "timestamp", "weight"):
        if getattr(options, part) and not getattr(server.fields, part):
            raise StreamevalError(
                f"the monitor reads no {part}: leave out --{part}, or give it fields.{part}"
            )
    for setting in (setting for setting, differs in disagreements.items() if differs):
        raise StreamevalError(
            f"only the monitor's configuration can say that: give the model {shown(model)} the "
            f"setting {setting}"
        )


def _retried(call: Callable[[], T], seconds: float) -> T:
    deadline, waits, told = time.monotonic() + seconds, pauses(), seconds < _RETRY_SECONDS
    while True:
        try:
            return call()
        except Unreachable as error:
            pause = max(next(waits), error.wait)
            if time.monotonic() + pause > deadline:
                raise
            if not told:
                say(f"Retrying for up to {seconds} s: {error}", "yellow")
                told = True
            time.sleep(pause)

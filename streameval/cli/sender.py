"""A file's rows as requests in the terms of the monitor that receives them."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

import msgspec

from streameval.cli.inputs import Inputs, rejection_lines, with_flags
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
                    self._rejections.add("malformed", len(table.malformed), table.malformed)
                    self._counts["rejected"] += len(table.malformed)
                for lines, events in self._requests(table):
                    self._send(lines, events)
        finally:
            self._sum_up("standard input" if path == "-" else path)
        if not (self._counts["accepted"] or self._counts["duplicates"]):
            unknown = "label_unknown" in self._rejections.counts
            cause = self._inputs.label_advice() if unknown else "check the file"
            raise StreamevalError(f"no event was accepted; {cause}")
        self._inputs.require_positive_seen()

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
        self._respell_labels(columns, len(table.lines))
        size = min(_ROWS, int(self._rate / 10) + 1) if self._rate else _ROWS
        for start in range(0, len(table.lines), size):
            rows = zip(*(values[start : start + size] for values in columns.values()), strict=True)
            lines = table.lines[start : start + size].tolist()
            events = [_encode(dict(zip(columns, row, strict=True))) for row in rows]
            yield lines, events or ["{}"] * len(lines)

    def _respell_labels(self, columns: dict[str, list[Any]], size: int) -> None:
        """Labels that the flags explain go out as the monitor spells them for that model."""
        fields = self._server.fields
        if fields.label not in columns or self._own.defaults is self._server.defaults:
            return
        models, spelt = columns.get(fields.model or "", [None] * size), {}
        for row, pair in enumerate(zip(map(str, models), columns[fields.label], strict=True)):
            if (key := repr(pair)) not in spelt:
                spelt[key] = self._respelt(str(models[row] or self._model), pair[1])
            columns[fields.label][row] = spelt[key]

    def _respelt(self, model: str, value: object) -> object:
        mine, theirs = self._own.model(model), self._server.model(model)
        if (mine.positive, mine.negative) == (theirs.positive, theirs.negative):
            return value
        try:
            label = LabelRule(mine.positive, mine.negative)(value)
        except Invalid:
            return [value]  # no monitor accepts a list, whatever it makes of the value itself
        spellings = theirs.negative or (0,), theirs.positive or (1,)
        return None if label == UNLABELLED else spellings[label][0]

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

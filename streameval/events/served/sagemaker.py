"""SageMaker's data capture and ground truth, which have a JSON record on each line."""

import base64
import csv
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from streameval.config import Fields
from streameval.errors import shown
from streameval.events.served.outputs import (
    Events,
    Unusable,
    are_two_classes,
    as_object,
    as_vectors,
    parsed,
    rows_of,
    score_of,
)
from streameval.events.table import Table

_NO_RECORD = "it is no record of SageMaker's, with eventMetadata and captureData or groundTruthData"


def read_captures(
    block: bytes,
    first_line: int,
    fields: Fields,
    further: Sequence[str],
    classes: Sequence[str] = (),
) -> Table:
    """A `fields.score` other than the default is the path of the score in the model's answer."""
    events, path = Events(), None if fields.score == Fields().score else fields.score
    lines = block.removeprefix(b"\xef\xbb\xbf").removesuffix(b"\n").split(b"\n") if block else []
    for line, text in enumerate(lines, first_line):
        if not text.strip():
            events.skipped += 1
            continue
        try:
            _add(events, line, parsed(text), path, bool(further or fields.amount), classes)
        except Unusable as error:
            events.malformed.append((line, f"the record cannot be read: {error}"))
    return events.table(fields, further)


def _add(
    events: Events,
    line: int,
    record: Any,
    path: str | None,
    with_inputs: bool,
    classes: Sequence[str],
) -> None:
    about, capture, truth = (
        _object(record, key) for key in ("eventMetadata", "captureData", "groundTruthData")
    )
    request = about.get("inferenceId") or about.get("eventId")
    if truth:
        labels = [_label(each) for each in _rows(truth)]
        events.add(line, request, "label", labels, [record] * len(labels))
        return
    if not (about and capture):
        raise Unusable(_NO_RECORD)
    if not (output := _object(capture, "endpointOutput")):
        raise Unusable("it has no endpointOutput: capture the responses too")
    rows, inputs = _rows(output), []
    is_doubtful = are_two_classes(rows) or (len(rows) == 1 and isinstance(rows[0], list))
    if with_inputs or is_doubtful:
        with suppress(Unusable):
            inputs = _rows(_object(capture, "endpointInput"))
    # Some servers write the scores of a batch on one line, and one row's probabilities as a list.
    if classes:
        rows = as_vectors(rows, classes)
    elif len(rows) == 1 and isinstance(rows[0], list) and len(rows[0]) == len(inputs) > 1:
        rows = rows[0]
    elif are_two_classes(rows) and len(inputs) != 2 and isinstance(rows[0], float):
        rows = [rows]
    scores = [score_of(row, path, "--score or the source's fields.score", classes) for row in rows]
    inputs = inputs if len(inputs) == len(rows) else [None] * len(rows)
    pairs = zip(inputs, rows, strict=True)
    others = [
        {**record, **as_object(one), **(row if isinstance(row, dict) else {})} for one, row in pairs
    ]
    events.add(line, request, "score", scores, others, about.get("inferenceTime"))


def _object(record: Any, key: str) -> Mapping[str, Any]:
    value = record.get(key) if isinstance(record, Mapping) else None
    return value if isinstance(value, dict) else {}


def _label(row: Any) -> object:
    return row[0] if isinstance(row, list) and len(row) == 1 else row


def _rows(payload: Mapping[str, Any]) -> list[Any]:
    """Of a request, a response or the ground truth. A row of several CSV cells is a list."""
    data, encoding = payload.get("data"), str(payload.get("encoding")).upper()
    try:
        if encoding == "BASE64":
            data = base64.b64decode(data or "", validate=True).decode()
        if not isinstance(data, str):
            return _of_json(data)
        if not (lines := [each for each in data.splitlines() if each.strip()]):
            raise Unusable("its data is empty")
        if encoding == "JSON" or data.lstrip().startswith(("{", "[")):
            with suppress(Unusable):
                return _of_json(parsed(data))
            return [row for each in lines for row in _of_line(parsed(each))]
        return [cells[0] if len(cells) == 1 else cells for cells in csv.reader(lines)]
    except (TypeError, ValueError, csv.Error):
        kind = shown(payload.get("observedContentType"))
        raise Unusable(f"its data, of the type {kind}, is neither CSV nor JSON") from None


def _of_json(value: Any) -> list[Any]:
    """A request has its rows under `instances`."""
    return rows_of(value.get("instances", value) if isinstance(value, dict) else value)


def _of_line(value: Any) -> list[Any]:
    return [value] if isinstance(value, list) else _of_json(value)

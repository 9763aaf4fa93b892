"""SageMaker's data capture and ground truth, which have a JSON record on each line."""

import base64
import csv
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from streameval.config import Fields
from streameval.errors import shown
from streameval.events.served.answers import (
    Events,
    Unusable,
    are_tensors,
    are_two_classes,
    as_object,
    is_nested,
    list_lengths,
    parsed,
    rows_of,
    scored_rows,
    stated_size,
)
from streameval.events.table import Table

_NO_RECORD = "it is no record of SageMaker's, with eventMetadata and captureData or groundTruthData"
_SETTING = "--score or the source's fields.score"
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class _Lines:
    """Data in CSV or JSON Lines. A row of several cells is a list."""

    rows: list[Any]


def read_captures(
    block: bytes,
    first_line: int,
    fields: Fields,
    further: Sequence[str],
    classes: Sequence[str] = (),
    multilabel: bool = False,
) -> Table:
    """A `fields.score` other than the default is the path of the score in the model's answer."""
    events, path = Events(), None if fields.score == Fields().score else fields.score
    lines = block.removeprefix(b"\xef\xbb\xbf").removesuffix(b"\n").split(b"\n") if block else []
    for line, text in enumerate(lines, first_line):
        if not text.strip():
            events.skipped += 1
            continue
        try:
            _add(events, line, parsed(text), path, classes, multilabel)
        except RecursionError:
            events.malformed.append((line, "the record cannot be read: it is nested too deeply"))
        except Unusable as error:
            events.malformed.append((line, f"the record cannot be read: {error}"))
    return events.table(fields, further)


def _add(
    events: Events,
    line: int,
    record: Any,
    path: str | None,
    classes: Sequence[str],
    multilabel: bool,
) -> None:
    about, capture, truth = (
        _object(record, key) for key in ("eventMetadata", "captureData", "groundTruthData")
    )
    request = about.get("inferenceId") or about.get("eventId")
    if truth:
        labels = _labels(truth, classes, multilabel)
        events.add(line, request, "label", labels, [record] * len(labels))
        return
    if not (about and capture):
        raise Unusable(_NO_RECORD)
    if not (output := _object(capture, "endpointOutput")):
        raise Unusable("it has no endpointOutput: capture the responses too")
    answer, inputs, size = _answer(output), list[Any](), None
    with suppress(Unusable):
        inputs, size = _inputs(_object(capture, "endpointInput"), answer, classes)
    rows, scores = scored_rows(answer, size, path, _SETTING, classes)
    inputs = inputs if len(inputs) == len(rows) else [None] * len(rows)
    pairs = zip(inputs, rows, strict=True)
    others = [
        {**record, **as_object(input_row), **(row if isinstance(row, dict) else {})}
        for input_row, row in pairs
    ]
    events.add(line, request, "score", scores, others, about.get("inferenceTime"))


def _object(record: Any, key: str) -> Mapping[str, Any]:
    value = record.get(key) if isinstance(record, Mapping) else None
    return value if isinstance(value, dict) else {}


def _labels(truth: Mapping[str, Any], classes: Sequence[str], multilabel: bool) -> list[Any]:
    """The label of each row of the ground truth."""
    content = _content(truth)
    if isinstance(content, _Lines):
        rows = content.rows
    elif isinstance(content, list) and not is_nested(content):
        if multilabel:
            return [content]
        if len(content) == len(classes) and content.count(0) == len(content) - 1 and 1 in content:
            raise Unusable(
                "its list may be a mark for each class of one row, or the classes of several "
                "rows: write a line for each row, with the name of its class"
            )
        rows = rows_of(content, len(content))
    else:
        rows = rows_of(content)
    return [row[0] if isinstance(row, list) and len(row) == 1 else row for row in rows]


def _inputs(
    payload: Mapping[str, Any], answer: Any, classes: Sequence[str]
) -> tuple[list[Any], int | None]:
    """The rows of a request, and how many they are, unless that is in doubt."""
    request = _content(payload)
    if isinstance(request, _Lines):
        rows = _without_header(request.rows)
        return rows, len(rows) or None
    if isinstance(request, dict) and isinstance(instances := request.get("instances"), list):
        return instances, len(instances) or None
    if request is None:
        return [], None
    if size := _listed_size(request) or stated_size(answer):
        return rows_of(request, size), size
    # Any other list may be a part of one row, or a column of many.
    lengths, width = list_lengths(answer), len(classes) or 2
    size = max(lengths & list_lengths(request), default=1)
    is_doubtful = size == width or (size == 1 and max(lengths, default=1) > width)
    return rows_of(request, size), None if is_doubtful else size


def _listed_size(request: Any) -> int | None:
    """How many rows a request of JSON has, if it holds nothing but a table."""
    if not isinstance(request, dict):
        return len(request) if is_nested(request) else None
    if are_tensors(tensors := request.get("inputs")):
        return stated_size({"outputs": tensors})
    for column in request.values():  # pandas writes a column as an object by the rows' numbers
        if isinstance(column, dict) and {"0", "1"} <= column.keys():
            return len(column)
    if not all(isinstance(part, list | dict) for part in request.values()):
        return None
    return next(filter(None, map(_listed_size, request.values())), None)


def _without_header(rows: list[Any]) -> list[Any]:
    has_header = len(rows) > 1 and not _has_number(rows[0]) and _has_number(rows[1])
    return rows[1:] if has_header else rows


def _has_number(row: Any) -> bool:
    return any(map(_is_number, row if isinstance(row, list) else [row]))


def _is_number(cell: object) -> bool:
    if isinstance(cell, str):
        return bool(_NUMBER.fullmatch(cell.strip()))
    return isinstance(cell, int | float)


def _content(payload: Mapping[str, Any]) -> Any:
    """The data of a request, a response or the ground truth: one value of JSON, or lines."""
    data, encoding = payload.get("data"), str(payload.get("encoding")).upper()
    try:
        if encoding == "BASE64":
            data = base64.b64decode(data or "", validate=True).decode()
        if not isinstance(data, str):
            return data
        if not (lines := [line for line in data.split("\n") if line.strip()]):
            raise Unusable("its data is empty")
        if encoding == "JSON" or data.lstrip().startswith(("{", "[")):
            with suppress(Unusable):
                return parsed(data)
            return _Lines([row for line in lines for row in _of_line(parsed(line))])
        return _Lines([cells[0] if len(cells) == 1 else cells for cells in csv.reader(lines)])
    except (TypeError, ValueError, csv.Error):
        kind = shown(payload.get("observedContentType"))
        raise Unusable(f"its data, of the type {kind}, is neither CSV nor JSON") from None


def _answer(payload: Mapping[str, Any]) -> Any:
    """A model's answer as a value of JSON. A lone line of two probabilities is a flat list, since
    some servers write the scores of a batch on one line."""
    content = _content(payload)
    if not isinstance(content, _Lines):
        return content
    if len(content.rows) == 1 and are_two_classes(content.rows[0]):
        return content.rows[0]
    return [[row] if _is_number(row) else row for row in content.rows]


def _of_line(value: Any) -> list[Any]:
    if isinstance(value, dict) and "instances" in value:
        return rows_of(value["instances"])
    return [value] if isinstance(value, list) else rows_of(value)

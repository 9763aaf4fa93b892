"""JSON in its three shapes: one object, an array of objects, or an object on each line.

Only a line feed ends a line. To JSON, a carriage return is a space.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from streameval.events.paths import folded, keys_of, leads_to, values_in
from streameval.events.table import Table, Values, columns_at

Paths = tuple[str, ...]

_BLOCK_BYTES = 1 << 20
_BLOCK_ITEMS = 1 << 14
_SAMPLE_BYTES = 1 << 11
_KEY_BYTES = 1 << 14  # of all the keys of one struct
_FAILURES = (ValueError, RecursionError)
_NOT_AN_OBJECT = 'not a JSON object: give one on each line, like {"score": 0.8, "label": 1}'
_NDJSON = re.compile(rb"(?m)^\{.*\}\s*$")  # an unindented line that is an object by itself
_objects = msgspec.json.Decoder(dict[str, Any])


def read_json(body: bytes, paths: Paths) -> Iterator[Table]:
    """An array's items count as lines from 1."""
    start = body[:4096].lstrip()[:1]
    if start == b"[" and (items := _array_items(body)) is not None:
        for first in range(0, len(items), _BLOCK_ITEMS):
            yield read_each(items[first : first + _BLOCK_ITEMS], paths, first + 1)
    elif _is_one_document(body, start):
        yield read_each([body], paths, 1)
    else:
        begin, line = 0, 1
        while begin < len(body):
            end = body.find(b"\n", begin + _BLOCK_BYTES) + 1 or len(body)
            yield (table := read_lines(body[begin:end], paths, line))
            begin, line = end, line + table.rows


def documents(message: bytes) -> Sequence[bytes | msgspec.Raw]:
    """The events of one message, in any of the three shapes, for reading beside many others."""
    message = message.strip()
    if message.startswith(b"[") and (items := _array_items(message)) is not None:
        return items
    if message.startswith(b"{") and b"\n" in message and not is_json(message):
        return message.split(b"\n")
    return [message]


def read_lines(block: bytes, paths: Paths, first_line: int) -> Table:
    """Most blocks have no keys but those of their first lines. Such a block is decoded at once,
    into structs, which is several times as fast as dicts."""
    # `decode_lines` ignores line ends, so it stands only if each line is exactly one object.
    if count := _closed_lines(block):
        with suppress(*_FAILURES):
            sample = block[: block.find(b"\n", _SAMPLE_BYTES) + 1 or None]
            keys = tuple(keys_of(_objects.decode_lines(sample)))
            if sum(map(len, keys)) < _KEY_BYTES and len({*map(folded, keys)}) == len(keys):
                records = _structs(keys, paths).decode_lines(block)
                if len(records) == count:
                    return _struct_table(records, keys, paths, first_line)
    return read_each(block.removesuffix(b"\n").split(b"\n"), paths, first_line)


def _closed_lines(block: bytes) -> int | None:
    """The number of lines, if each line feed comes after a closing brace."""
    content = np.frombuffer(block, np.uint8)
    is_break, is_end = content == ord("\n"), content == ord("}")
    if b"\r" in block:
        is_end[1:] |= is_end[:-1] & (content[1:] == ord("\r"))
    breaks = int(np.count_nonzero(is_break))
    if np.count_nonzero(is_end[:-1] & is_break[1:]) < breaks:
        return None
    return breaks if block.endswith(b"\n") else breaks + 1


def read_each(documents: Sequence[bytes | msgspec.Raw], paths: Paths, first_line: int) -> Table:
    events, lines, malformed = [], [], []
    for line, document in enumerate(documents, first_line):
        try:
            events.append(_objects.decode(document))
        except _FAILURES:
            if not (text := bytes(document).strip()):
                continue
            if isinstance(event := _lenient(text), str):
                malformed.append((line, event))
                continue
            events.append(event)
        lines.append(line)
    keys, blank = keys_of(events), len(documents) - len(lines) - len(malformed)
    found = columns_at(paths, keys, values_in(events))
    columns = {path: Values(values) for path, values in found.items()}
    return Table(np.array(lines, np.int64), columns, malformed, blank, keys=keys)


@lru_cache(256)
def _structs(keys: tuple[str, ...], paths: Paths) -> msgspec.json.Decoder[Any]:
    """It fails at any other key, which might be a wanted one in another letter case."""
    names = {f"f{index}": key for index, key in enumerate(keys)}
    fields = [
        (name, Any if any(leads_to(key, path) for path in paths) else msgspec.Raw, None)
        for name, key in names.items()
    ]
    record = msgspec.defstruct("Record", fields, rename=names, gc=False, forbid_unknown_fields=True)
    return msgspec.json.Decoder(record)


def _struct_table(records: list[Any], keys: Sequence[str], paths: Paths, first_line: int) -> Table:
    found = columns_at(paths, keys, lambda key, _: _column_reader(keys.index(key))(records))
    columns = {path: Values(values) for path, values in found.items()}
    return Table(np.arange(len(records)) + first_line, columns, keys=keys)


@lru_cache(256)
def _column_reader(index: int) -> Callable[[list[Any]], list[Any]]:
    """An attribute that is spelt out in code is read over twice as fast as by `attrgetter`."""
    return eval(f"lambda records: [record.f{index:d} for record in records]")  # type: ignore[no-any-return]


def _is_one_document(body: bytes, start: bytes) -> bool:
    """Even a broken one, whose syntax error then stands for all of its lines."""
    if b"\n" not in body:
        return bool(body)
    first_line = body[: body.find(b"\n")]
    if first_line.strip() in (b"{", b"[") or start == b"[":
        return not _NDJSON.search(body, 0, _BLOCK_BYTES)
    return start == b"{" and not is_json(first_line) and is_json(body)


def _lenient(text: bytes) -> dict[str, Any] | str:
    """The object, or why there is none.

    Python's own JSON allows NaN and lone surrogates, so that such an event is rejected for its
    field and not for its syntax.
    """
    if not text.removeprefix(b"\xef\xbb\xbf").startswith((b"{", b"[")):
        return _NOT_AN_OBJECT
    try:
        event = json.loads(text.decode("utf-8-sig", "surrogateescape"))
    except json.JSONDecodeError as error:
        if error.doc[: error.pos].endswith("}\r"):
            return "not one JSON object: end each line with a line feed, and not a carriage return"
        line = f"line {error.lineno}, " if error.lineno > 1 else ""
        return f"not valid JSON: {error.msg.lower()} at {line}column {error.colno}"
    except _FAILURES:
        return "not readable: it is nested too deeply or holds too long a number"
    return event if isinstance(event, dict) else _NOT_AN_OBJECT


def _array_items(body: bytes) -> Sequence[bytes | msgspec.Raw] | None:
    try:
        return msgspec.json.decode(body, type=list[msgspec.Raw])
    except _FAILURES:
        try:
            items = json.loads(body.decode("utf-8", "surrogateescape"))
            return [json.dumps(event).encode() for event in items]
        except _FAILURES:
            return None


def is_json(body: bytes) -> bool:
    try:
        json.loads(body)
    except _FAILURES:
        return False
    return True

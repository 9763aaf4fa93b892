"""JSON in its three shapes: one object, an array of objects, or an object on each line."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from streameval.events.table import Table, dig, value_columns
from streameval.stats.arrays import Ints

_BLOCK_BYTES = 1 << 18
_BLOCK_ITEMS = 1 << 14
_FAILURES = (ValueError, RecursionError)
_NOT_AN_OBJECT = 'not a JSON object: give one on each line, like {"score": 0.8, "label": 1}'
_NDJSON = re.compile(rb"(?m)^\{.*\}\s*$")  # an unindented line that is an object by itself


def read_json(body: bytes, paths: tuple[str, ...]) -> Iterator[Table]:
    """An array's items count as lines from 1."""
    reader = record_reader(paths)
    start = body[:4096].lstrip()[:1]
    if start == b"[" and (items := _array_items(body)) is not None:
        for first in range(0, len(items), _BLOCK_ITEMS):
            yield reader.each(items[first : first + _BLOCK_ITEMS], first + 1)
    elif _is_one_document(body, start):
        yield reader.each([body], 1)
    else:
        begin, line = 0, 1
        while begin < len(body):
            end = body.find(b"\n", begin + _BLOCK_BYTES) + 1 or len(body)
            yield reader.lines(block := body[begin:end], line)
            begin, line = end, line + (block.count(b"\n") if end < len(body) else 0)


def _is_one_document(body: bytes, start: bytes) -> bool:
    """Even a broken one, whose syntax error then stands for all of its lines."""
    if b"\n" not in body:
        return b"\r" not in body
    first_line = body[: body.find(b"\n")]
    if first_line.strip() in (b"{", b"[") or start == b"[":
        return not _NDJSON.search(body, 0, _BLOCK_BYTES)
    return start == b"{" and not _is_json(first_line) and _is_json(body)


def documents(message: bytes) -> Sequence[bytes | msgspec.Raw]:
    """The events of one message, in any of the three shapes, for reading beside many others."""
    message = message.strip()
    if message.startswith(b"[") and (items := _array_items(message)) is not None:
        return items
    if message.startswith(b"{") and b"\n" in message and not _is_json(message):
        return message.splitlines()
    return [message]


class RecordReader:
    """Decodes only the wanted keys, into structs, which is several times as fast as dicts."""

    def __init__(self, paths: tuple[str, ...]) -> None:
        self._paths = paths
        self._keys = tuple(dict.fromkeys([*paths, *(path.split(".")[0] for path in paths)]))
        self._names = {key: f"f{index}" for index, key in enumerate(self._keys)}
        self._decoder = _decoder(self._keys, self._keys)

    def lines(self, block: bytes, first_line: int) -> Table:
        breaks = block.count(b"\n")
        count = breaks + (not block.endswith(b"\n"))
        # `decode_lines` ignores line ends, so it stands only if each line is exactly one object.
        if breaks in (block.count(end) for end in (b"}\n", b"}\r\n")):
            for keys in self._likely_keys(block):
                with suppress(*_FAILURES):
                    if len(records := _decoder(self._keys, keys).decode_lines(block)) == count:
                        return self._table(records, keys, np.arange(count) + first_line, [])
        return self.each(block.splitlines(), first_line)

    def _likely_keys(self, block: bytes) -> Iterator[tuple[str, ...]]:
        """Most blocks have the keys of their first line throughout, which saves empty columns."""
        with suppress(*_FAILURES):
            yield self._keys_of([self._decoder.decode(block[: block.find(b"\n") + 1] or block)])
        yield self._keys

    def _keys_of(self, records: list[Any]) -> tuple[str, ...]:
        if len(records) != 1:
            return self._keys
        pairs = zip(self._keys, msgspec.structs.astuple(records[0]), strict=True)
        return tuple(key for key, value in pairs if value is not None)

    def each(self, documents: Sequence[bytes | msgspec.Raw], first_line: int) -> Table:
        records, lines, malformed = [], [], []
        for line, document in enumerate(documents, first_line):
            try:
                records.append(self._decoder.decode(document))
            except _FAILURES:
                text = bytes(document).strip()
                if not text:
                    continue
                if isinstance(event := _lenient(text), str):
                    malformed.append((line, event))
                    continue
                records.append(self._decoder.type(*map(event.get, self._keys)))
            lines.append(line)
        return self._table(records, self._keys_of(records), np.array(lines, np.int64), malformed)

    def _table(
        self, records: list[Any], keys: Sequence[str], lines: Ints, malformed: list[tuple[int, str]]
    ) -> Table:
        paths = (path for path in self._paths if path in keys or path.partition(".")[0] in keys)
        columns = ((path, self._column(records, path)) for path in paths)
        return Table(lines, value_columns(columns), malformed)

    def _column(self, records: list[Any], path: str) -> list[Any]:
        values = list(map(attrgetter(self._names[path]), records))
        head, _, rest = path.partition(".")
        if not rest:
            return values
        parents = map(attrgetter(self._names[head]), records)
        return [
            dig(parent, rest) if value is None and isinstance(parent, dict) else value
            for value, parent in zip(values, parents, strict=True)
        ]


record_reader = lru_cache(16)(RecordReader)


@lru_cache(256)
def _decoder(keys: tuple[str, ...], allowed: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    """It fails where a key that is not `allowed` has a value."""
    names = {f"f{index}": key for index, key in enumerate(keys)}
    fields = [(name, Any if key in allowed else None, None) for name, key in names.items()]
    return msgspec.json.Decoder(msgspec.defstruct("Record", fields, rename=names, gc=False))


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
            return [json.dumps(item).encode() for item in items]
        except _FAILURES:
            return None


def _is_json(body: bytes) -> bool:
    try:
        json.loads(body)
    except _FAILURES:
        return False
    return True

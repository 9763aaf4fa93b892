"""JSON in its three shapes: one object, an array of objects, or an object on each line."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from streameval.events.table import Table, dig, value_columns

_BLOCK_BYTES = 1 << 20
_BLOCK_ITEMS = 1 << 14
_FAILURES = (ValueError, RecursionError)


def read_json(body: bytes, paths: tuple[str, ...]) -> Iterator[Table]:
    """An array's items count as lines from 1."""
    reader = record_reader(paths)
    start = body[:4096].lstrip()[:1]
    first_line = body[: body.find(b"\n") + 1].rstrip()
    if start == b"[" and (items := _array_items(body)) is not None:
        for first in range(0, len(items), _BLOCK_ITEMS):
            yield reader.each(items[first : first + _BLOCK_ITEMS], first + 1)
    elif start == b"{" and first_line and not first_line.endswith(b"}") and _is_json(body):
        yield reader.each([body], 1)
    else:
        begin, line = 0, 1
        while begin < len(body):
            end = body.find(b"\n", begin + _BLOCK_BYTES) + 1 or len(body)
            block = body[begin:end]
            yield reader.lines(block, line)
            begin, line = end, line + block.count(b"\n")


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
        self._keys = list(dict.fromkeys([*paths, *(path.split(".")[0] for path in paths)]))
        self._names = {key: f"f{index}" for index, key in enumerate(self._keys)}
        self._record = msgspec.defstruct(
            "Record",
            [(name, Any, None) for name in self._names.values()],
            rename={name: key for key, name in self._names.items()},
            gc=False,
        )
        self._decoder = msgspec.json.Decoder(self._record)

    def lines(self, block: bytes, first_line: int) -> Table:
        breaks = block.count(b"\n")
        count = breaks + (not block.endswith(b"\n"))
        try:
            records = self._decoder.decode_lines(block)
        except _FAILURES:
            records = []
        # That call ignores line ends, so it stands only if each line was exactly one object.
        if len(records) == count and breaks in (block.count(end) for end in (b"}\n", b"}\r\n")):
            return self._table(records, np.arange(first_line, first_line + count), [])
        return self.each(block.splitlines(), first_line)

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
                records.append(self._record(*map(event.get, self._keys)))
            lines.append(line)
        return self._table(records, np.array(lines, np.int64), malformed)

    def _table(self, records: list[Any], lines: Any, malformed: list[tuple[int, str]]) -> Table:
        columns = ((path, self._column(records, path)) for path in self._paths)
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


def _lenient(text: bytes) -> dict[str, Any] | str:
    """The object, or why there is none.

    Python's own JSON allows NaN and lone surrogates, so that such an event is rejected for its
    field and not for its syntax.
    """
    if not text.removeprefix(b"\xef\xbb\xbf").startswith(b"{"):
        return 'not a JSON object: give one on each line, like {"score": 0.8, "label": 1}'
    try:
        event: dict[str, Any] = json.loads(text.decode("utf-8-sig", "surrogateescape"))
    except json.JSONDecodeError as error:
        return f"not valid JSON: {error.msg.lower()} at column {error.colno}"
    except _FAILURES:
        return "not readable: it is nested too deeply or holds too long a number"
    return event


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

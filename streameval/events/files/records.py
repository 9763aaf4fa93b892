"""Files of JSON objects: one on each line, or in an array, or indented one after another."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import polars as pl

from streameval.errors import StreamevalError
from streameval.events.files.cleaning import Cleaner
from streameval.events.files.decimals import Decimals
from streameval.events.files.reading import Findings, Reading, folded
from streameval.events.files.streams import MAX_LINE, whole_lines
from streameval.events.jsons import record_reader
from streameval.events.table import Table, from_mappings

_FAILURES = (ValueError, RecursionError)
_SPREAD = re.compile(r"\s*(\[\s*[{\]]|\{[ \t]*\n)")
_LINES = re.compile(r'\s*+(\{|.*+\s*+\{\s*")')  # a log may start in the middle of a line
_BETWEEN = re.compile(r"[\s,]*")
_UNNAMEABLE = re.compile(r'["\\\x00-\x1f\ud800-\udfff]')  # msgspec has no such field names
_MAX_KEYS = 1000


def is_json(head: str) -> bool:
    return bool(_SPREAD.match(head) or _LINES.match(head))


def read_records(
    head: str, texts: Iterator[str], reading: Reading, findings: Findings
) -> Iterator[Table]:
    keys, line = _Keys(reading, findings), 1
    if _SPREAD.match(head):
        for items in _items(texts):
            paths = keys.paths(items)
            yield keys.renamed(from_mappings(items, paths.values(), line), paths)
            line += len(items)
    else:
        for text in whole_lines(texts):
            block = text.encode(errors="surrogatepass")
            paths = keys.paths(_objects(block))
            table = record_reader(tuple(paths.values())).lines(block, line)
            yield keys.renamed(table, paths)
            line += block.count(b"\n")
    # Only now is a key known to be missing: labels may come long after their predictions.
    reading.require(findings.used, keys.seen)


class _Keys:
    """How one file spells the wanted names."""

    def __init__(self, reading: Reading, findings: Findings) -> None:
        self._reading, self._findings = reading, findings
        self._cleaner = Cleaner(reading, Decimals())
        self._wanted = list(map(folded, reading.roles))
        self.seen: dict[str, None] = {}

    def paths(self, events: list[Any]) -> dict[str, str]:
        headers = [key for key in dict.fromkeys(self._keys(events)) if not _UNNAMEABLE.search(key)]
        if len(self.seen) < _MAX_KEYS:
            self.seen |= dict.fromkeys(headers)
        headers = [header for header in headers if folded(header) in self._wanted]
        places = self._findings.use(self._reading, headers)
        return {name: headers[place] for name, place in places.items()}

    def _keys(self, events: list[Any], prefix: str = "") -> Iterator[str]:
        objects = [event for event in events if isinstance(event, dict)]
        for key in dict.fromkeys(chain.from_iterable(objects)):
            yield (path := prefix + key)
            if any(name.startswith(folded(path) + ".") for name in self._wanted):
                yield from self._keys([each.get(key) for each in objects], path + ".")

    def renamed(self, table: Table, paths: dict[str, str]) -> Table:
        raw = {name: table.columns[path] for name, path in paths.items() if path in table.columns}
        if (name := self._reading.fields.timestamp) and name in raw:
            times, codes = raw[name].distinct()
            texts = [each if isinstance(each, str) and each.isascii() else None for each in times]
            self._cleaner.dates.learn(name, pl.Series(texts, dtype=pl.String)[codes], table.lines)
        columns = {name: self._cleaner.column(name, column) for name, column in raw.items()}
        return Table(table.lines, columns, table.malformed)


def _objects(block: bytes) -> list[Any]:
    """The lines that can be read, for their keys alone."""
    with suppress(*_FAILURES):
        return msgspec.json.Decoder().decode_lines(block)
    objects = []
    for line in block.splitlines():
        with suppress(*_FAILURES):
            objects.append(json.loads(line))
    return objects


def _items(texts: Iterable[str]) -> Iterator[list[Any]]:
    """The items of arrays, and objects outside them, in lists as their text arrives."""
    decode, text, inside, count = json.JSONDecoder().raw_decode, "", False, 0
    for more in chain(texts, [None]):
        text, start, items = text + (more or ""), 0, []
        while (start := _BETWEEN.match(text, start).end()) < len(text):  # type: ignore[union-attr]
            if text[start] == "[]"[inside]:
                inside, start = not inside, start + 1
                continue
            try:
                item, end = decode(text, start)
            except _FAILURES:
                break
            if end == len(text) and more is not None and not isinstance(item, dict):
                break  # a number may go on in the next piece
            items.append(item)
            start = end
        text, count = text[start:], count + len(items)
        yield items
        if len(text) > MAX_LINE or (more is None and (text or inside)):
            raise StreamevalError(
                f"the JSON is broken or cut short at item {count + 1}, or that item is over "
                f"{MAX_LINE >> 20} MiB: mend it, or give one object on each line"
            )

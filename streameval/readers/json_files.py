"""Files of JSON objects: one on each line, or in an array, or indented one after another."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import polars as pl

from streameval.config import Fields
from streameval.errors import StreamevalError
from streameval.events.jsons import read_lines
from streameval.events.mappings import from_mappings
from streameval.events.paths import folded, leads_to
from streameval.events.served.sagemaker import read_captures
from streameval.events.table import Table, Values
from streameval.readers.conventions import Conventions
from streameval.readers.options import Findings, ReadOptions
from streameval.readers.streams import MAX_LINE, whole_lines

_FAILURES = (ValueError, RecursionError)
_SPREAD = re.compile(r"\s*(\[\s*[{\]]|\{[ \t\r]*\n)")
# A log may start in the middle of a line.
_LINES = re.compile(r'\s*+(\{|[^\r\n]*+\s*+\{\s*"[^\r\n]*(\}[ \t]*[\r\n]|\Z))')
_BETWEEN = re.compile(r"[\s,]*")
_MAX_KEYS = 1000


def is_json(head: str) -> bool:
    return bool(_SPREAD.match(head) or _LINES.match(head))


def read_objects(
    head: str, texts: Iterator[str], reading: ReadOptions, findings: Findings
) -> Iterator[Table]:
    conventions, paths, line = Conventions(reading), reading.paths, 1
    for block in _items(texts) if _SPREAD.match(head) else whole_lines(texts, is_json=True):
        if isinstance(block, str):
            table = read_lines(block.encode(errors="surrogatepass"), paths, line)
        else:
            table = from_mappings(block, paths, line)
        line += table.rows
        record_columns(table, reading, findings)
        yield with_dates(table, reading.fields, conventions)
    # Only now is a key known to be missing: labels may come long after their predictions.
    if findings.columns:  # else the rejections say more
        reading.require(findings.used, findings.columns)


def read_sagemaker(
    texts: Iterator[str], reading: ReadOptions, findings: Findings
) -> Iterator[Table]:
    further, line = [*reading.extra, *reading.features], 1
    for block in whole_lines(texts, is_json=True):
        content = block.encode(errors="surrogatepass")
        table = read_captures(
            content, line, reading.fields, further, reading.classes, reading.multilabel
        )
        line += content.count(b"\n")
        findings.used |= {name: name for name in table.columns}
        yield table


def record_columns(table: Table, reading: ReadOptions, findings: Findings) -> None:
    seen, paths = findings.columns, reading.paths
    seen |= dict.fromkeys(islice(table.keys, max(0, _MAX_KEYS - len(seen))))
    keys = {folded(key): key for key in table.keys if any(leads_to(key, path) for path in paths)}
    for path in paths:
        if path in table.columns or folded(path) in keys:
            findings.used[path] = path if path in table.keys else keys.get(folded(path), path)


def with_dates(table: Table, fields: Fields, conventions: Conventions) -> Table:
    """With its times in the spelling that validation takes."""
    for name in (fields.timestamp, fields.label_time):
        if name and name in table.columns:
            table = _with_dates(table, name, conventions)
    return table


def _with_dates(table: Table, name: str, conventions: Conventions) -> Table:
    values, codes = table.columns[name].distinct()
    kinds = (str, int, float) if conventions.dates.format else (str,)
    texts = [
        str(value) if type(value) in kinds and str(value).isprintable() else None
        for value in values
    ]
    if not any(texts):
        return table
    dates = conventions.dates.respelled(pl.Series(texts, dtype=pl.String).gather(codes))
    column = [
        values[code] if new is None else new for new, code in zip(dates.series, codes, strict=True)
    ]
    fault = conventions.fault(name, dates, table.lines)
    columns, faults = {**table.columns, name: Values(column)}, {name: fault} if fault else {}
    return replace(
        table,
        columns=columns,
        faults={**table.faults, **faults},
        notes=[*table.notes, *dates.notes],
    )


def _items(texts: Iterable[str]) -> Iterator[list[Any]]:
    """The items of arrays, and objects outside them, in lists as their text arrives."""
    decode, text, inside, count = json.JSONDecoder().raw_decode, "", False, 0
    for more in chain(texts, [None]):
        text, start, items = text + (more or ""), 0, []
        while (start := _BETWEEN.match(text, start).end()) < len(text):  # type: ignore[union-attr]
            if text[start] == ("]" if inside else "["):
                inside, start = not inside, start + 1
                continue
            try:
                record, end = decode(text, start)
            except _FAILURES:
                break
            if end == len(text) and more is not None and not isinstance(record, dict):
                break  # a number may go on in the next piece
            items.append(record)
            start = end
        text, count = text[start:], count + len(items)
        yield items
        if len(text) > MAX_LINE or (more is None and (text or inside)):
            raise StreamevalError(
                f"the JSON is broken or cut short at item {count + 1}, or that item is over "
                f"{MAX_LINE >> 20} MiB: mend it, or give one object on each line"
            )

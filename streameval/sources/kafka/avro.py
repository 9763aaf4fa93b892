"""Avro as JSON, so that an odd value matters only in a field that is used."""

import json
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np
from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from streameval.events.mappings import bytes_as_text

_OURS = "streameval_"  # starts the names of the logical types that are read our way


class AvroReader:
    def __init__(self, schema: str, references: Mapping[str, str]) -> None:
        """`references` are the schemas that this one names, each after those that it names."""
        named: dict[str, Any] = {}
        for reference in references.values():
            parse_schema(_read_our_way(json.loads(reference)), named)
        self._schema = parse_schema(_read_our_way(json.loads(schema)), named)

    def as_json(self, payload: bytes) -> bytes:
        record = schemaless_reader(
            BytesIO(payload), self._schema, None, handle_unicode_errors="surrogateescape"
        )
        return json.dumps(record, default=_text).encode()


def _read_our_way(schema: Any) -> Any:
    """The same schema, with our logical types in place of the usual ones."""
    if isinstance(schema, list):
        return [*map(_read_our_way, schema)]
    if schema in ("float", {"type": "float"}):
        return {"type": "float", "logicalType": _OURS + "shortest"}
    if not isinstance(schema, dict):
        return schema
    overrides = {key: _read_our_way(schema[key]) for key in schema.keys() & ("items", "values")}
    if "fields" in schema:
        overrides["fields"] = [
            {"name": field["name"], "type": _read_our_way(field["type"])}
            for field in schema["fields"]
        ]
    if f"{schema.get('type')}-{_OURS}{schema.get('logicalType')}" in LOGICAL_READERS:
        overrides["logicalType"] = _OURS + schema["logicalType"]
    return schema | overrides


def _or_text(read: Callable[..., object], value: object, *schemas: object) -> object:
    """A value that its logical type cannot have is left for validation to judge."""
    try:
        return read(value, *schemas)
    except (OverflowError, ValueError):
        return f"{value}, out of range" if isinstance(value, int) else value


def _shortest(number: float, *_: object) -> float:
    return float(str(np.float32(number)))  # 0.7, and not 0.699999988


def _local_nanoseconds(count: int, *_: object) -> datetime:
    return datetime(1970, 1, 1) + timedelta(microseconds=count // 1000)


def _text(value: object) -> str:
    """Of Avro's times, decimals, UUIDs and bytes."""
    if isinstance(value, bytes):
        return bytes_as_text(value)
    if isinstance(value, Decimal) and value == value.to_integral():
        return str(int(value))
    return str(value)


def _register_our_types() -> None:
    added = {"float-shortest": _shortest, "long-local-timestamp-nanos": _local_nanoseconds}
    for name, read in {**LOGICAL_READERS, **added}.items():
        LOGICAL_READERS[name.replace("-", f"-{_OURS}", 1)] = partial(_or_text, read)


_register_our_types()

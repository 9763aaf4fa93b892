"""Python's values, from a program or a database, read as if they had come as JSON."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from enum import Enum
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np

from streameval.events.paths import keys_of, values_in
from streameval.events.table import Table, Values, columns_at
from streameval.stats.multiclass.spellings import is_row_by_class

_JSON_TYPES = {str, int, float, bool, NoneType, list, dict}
_NOT_AN_EVENT = 'not an event: give an object like {"score": 0.8, "label": 1}'


def from_mappings(events: Sequence[object], paths: Sequence[str], first_line: int = 1) -> Table:
    lines, rows, malformed = [], [], []
    for line, event in enumerate(events, first_line):
        if isinstance(event, Mapping):
            lines.append(line)
            rows.append(event)
        else:
            malformed.append((line, _NOT_AN_EVENT))
    keys = keys_of(rows)
    found = columns_at(paths, keys, values_in(rows))
    columns = {path: plain_values(values) for path, values in found.items()}
    return Table(np.array(lines, np.int64), columns, malformed, keys=keys)


def plain_values(values: list[Any]) -> Values:
    return Values(values if {*map(type, values)} <= _JSON_TYPES else [*map(_plain, values)])


def _is_null(value: Any) -> bool:
    """pandas' NaT differs from itself, and its NA cannot say."""
    try:
        return not isinstance(value, float | Decimal) and bool(value != value)
    except (TypeError, ValueError):
        return True


def _plain(value: Any) -> object:
    """The values of numpy, pandas and their like, as Python's own."""
    if isinstance(value, Enum):
        return _plain(value.value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes_as_text(bytes(value))
    if not hasattr(value, "tolist") and _is_null(value):
        return None
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, Decimal) and value.is_nan():
        return float("nan")
    if isinstance(value, date) or not hasattr(value, "tolist"):
        return list(value) if isinstance(value, tuple) else value
    if is_row_by_class(value):
        return dict(zip(value.index, map(_plain, value.to_numpy()), strict=True))
    if getattr(value, "ndim", 0):
        return [*map(_plain, value.to_numpy() if hasattr(value, "iloc") else value)]
    plain = value.tolist()
    if isinstance(plain, float) and str(getattr(value, "dtype", "")).endswith(("32", "16")):
        narrow = np.float32 if str(value.dtype).endswith("32") else np.float16
        return float(str(narrow(plain)))  # 0.7, and not 0.699999988
    return plain


def bytes_as_text(raw: bytes) -> str:
    """The text of a value that a database, Parquet or Avro holds as bytes.

    UTF-8 is read without its padding. Any other byte is a number, as MySQL's BIT(1) is, any
    other 16 bytes are a UUID, and the rest are hexadecimal, as a digest is written.
    """
    if len(raw) == 1 and not b" " <= raw <= b"~":
        return str(raw[0])
    with suppress(UnicodeDecodeError):
        text = raw.rstrip(b"\0").decode()
        if text and "".join(text.split()).isprintable():
            return text
    return str(UUID(bytes=raw)) if len(raw) == 16 else raw.hex()

"""A caller's event as a line of JSON, without importing numpy, pandas or their like."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import lru_cache
from typing import Any
from unicodedata import normalize

import msgspec

# msgspec would write NaN as null, and the monitor would take a bad score for an absent one.
_encode = json.JSONEncoder(separators=(",", ":")).encode


def copied(event: dict[str, Any]) -> dict[str, Any]:
    """In plain values, since the caller may go on to change what the event holds."""
    copy: dict[str, Any] = msgspec.to_builtins(event, builtin_types=(bytes,), enc_hook=_plain)
    return copy


def as_line(event: dict[str, Any], time_field: str | None, moment: float) -> str:
    """An event with no time of its own gets that of `observe`, however long it has waited."""
    if time_field and not any(_has_value(event, path) for path in _paths(time_field)):
        return _encode({**event, time_field: moment})
    return _encode(event)


def unwritable(error: Exception) -> str:
    cause = type(error).__name__
    with suppress(Exception):  # it may come from the caller's own class
        cause = repr(error)
    return f"it cannot be written as JSON ({cause:.200}): give text, numbers and times"


def _plain(value: Any) -> object:
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "iloc") and value.ndim == 1 and {*map(type, value.index)} == {str}:
        cells = value.to_numpy()  # pandas' scores by class, in whatever order
        return {name: cells[place] for place, name in enumerate(value.index)}
    for method in ("tolist", "to_list", "isoformat"):
        if hasattr(value, method):
            plain = getattr(value, method)()
            kind = _narrow_type(value) if isinstance(plain, (float, list)) else None
            return _respelt(plain, kind) if kind else plain
    raise TypeError(f"it holds a value of the type {type(value).__name__}")


def _narrow_type(value: Any) -> Any:
    """numpy's float32 or float16, if that is what the value holds."""
    with suppress(Exception):  # not everything can be an array
        if (dtype := value.__array__().dtype).char in "ef":
            return dtype.type
    return None


def _respelt(plain: object, kind: Any) -> object:
    """By its shortest spelling, float32 0.7 stays 0.7 and meets a threshold of 0.7."""
    if isinstance(plain, list):
        return [_respelt(number, kind) for number in plain]
    return float(str(kind(plain))) if isinstance(plain, float) else plain


@lru_cache(16)
def _paths(field: str) -> set[tuple[str, ...]]:
    """A field's name is one key, or else a dotted path."""
    return {(_folded(field),), tuple(map(_folded, field.split(".")))}


def _has_value(value: Any, path: tuple[str, ...]) -> bool:
    """Along any keys that the monitor could match, in which case a stamp would hide that value."""
    if not path:
        return (
            bool(value.strip()) if isinstance(value, str) else value is not None and value == value
        )
    if isinstance(value, (dict, list, tuple)):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if _folded(key) == path[0] and _has_value(inner, path[1:]):
                return True
    return False


@lru_cache(1024, typed=True)
def _folded(key: object) -> str:
    return "_".join(normalize("NFC", str(key)).strip("\ufeff").casefold().split())

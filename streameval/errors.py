"""Errors that a user can mend. Each message is one line that names the cause and the mend."""

from __future__ import annotations

import re
from collections.abc import Iterable
from difflib import get_close_matches

# Also those that break a line, turn the direction of the text round or cannot be encoded.
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class StreamevalError(ValueError):
    """Bad input, configuration or stored data."""


class StoreUnavailable(StreamevalError):
    """The state could not be read or written. Nothing was applied, and a retry is safe."""


class Damaged(StoreUnavailable):
    """Something stored is missing, or is not as it was written."""


class NotKept(StreamevalError):
    """What was asked needs events that are not kept."""


class StateInUse(StreamevalError):
    """Another process holds the state folder."""


class NotFound(StreamevalError):
    """There is no such model, window or batch."""


class Forbidden(StreamevalError):
    """The caller may not do this."""


class TooLarge(StreamevalError):
    """A request is past a stated limit."""


class Unreachable(StreamevalError):
    """A fault that may pass. `wait` is how long the server asked to be left alone."""

    wait = 0.0


class KeyConflict(StreamevalError):
    """An idempotency key came again with another body."""


def shown(value: object, limit: int = 60) -> str:
    """A user's value as it may stand in a message: quoted, printable and short."""
    if isinstance(value, (dict, list)):
        return "an object" if isinstance(value, dict) else "a list"
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge integer"
    if isinstance(value, str):
        text = f"'{printable(value[: limit + 1])}'"
    else:
        text = printable(repr(value[: limit + 1] if isinstance(value, bytes) else value))
    return text if len(text) <= limit else text[:limit] + "..."


def quoted(name: str) -> str:
    """A name or a category in a sentence. It is never cut, since two may differ in any place."""
    return f"'{printable(name)}'"


def number_of(count: int, noun: str) -> str:
    """As in "1 row" and "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Control characters are spelt out, so that a user's text cannot drive a terminal."""
    return _CONTROL.sub(lambda control: repr(control[0])[1:-1], text)


def inert(text: str) -> str:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return ("'" if text.startswith(tuple("=+-@")) else "") + printable(text)


def no_such_model(name: str, known: Iterable[str]) -> NotFound:
    return NotFound(f"there is no model {shown(name)}; {suggestion(name, known)}")


def suggestion(wrong: str, valid: Iterable[str]) -> str:
    """The nearest valid name, or all of them when none is near."""
    names = list(valid)
    if near := get_close_matches(wrong.lower(), names, n=1):
        return f"did you mean {near[0]!r}?"
    return "choose from " + ", ".join(map(shown, names[:40])) if names else "there are none"

"""Errors that a user can mend. Each message is one line that names the cause and the mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class StreamevalError(ValueError):
    """Bad input, configuration or stored data."""


class StoreUnavailable(StreamevalError):
    """The state could not be read or written. Nothing was applied, and a retry is safe."""


class StateInUse(StreamevalError):
    """Another process holds the state folder."""


class NotFound(StreamevalError):
    """There is no such model or window."""


class TooLarge(StreamevalError):
    """A request is past a stated limit."""


class KeyConflict(StreamevalError):
    """An idempotency key came again with another body."""


def shown(value: object, limit: int = 60) -> str:
    """A user's value as it may stand in a message: quoted, printable and short."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge integer"
    text = printable(repr(value[: limit + 1] if isinstance(value, str | bytes) else value))
    return text if len(text) <= limit else text[:limit] + "..."


def printable(text: str) -> str:
    """Control characters are spelt out, so that a user's text cannot drive a terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def suggestion(wrong: str, valid: Iterable[str]) -> str:
    """The nearest valid name, or all of them when none is near."""
    names = list(valid)
    if near := get_close_matches(wrong.lower(), names, n=1):
        return f"did you mean {near[0]!r}?"
    return "choose from " + ", ".join(map(shown, names[:40])) if names else "there are none"

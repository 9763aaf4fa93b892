"""Finding a field by its name: in any letter case, and by dots into objects and lists."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

ValuesOf = Callable[[str], list[Any]]  # from a key to its value in each of some objects

_LONGEST_KEY = 1000
_NOTHING: dict[str, Any] = {}


def folded(name: str) -> str:
    """One spelling for a name in any letter case: "Sample Weight" is sample_weight."""
    return _folded(name) if len(name) < _LONGEST_KEY else name


def leads_to(key: str, path: str) -> bool:
    """Whether a key holds the field at this path, itself or further in."""
    return f"{folded(path)}.".startswith(f"{folded(key)}.")


def list_index(step: str) -> int | None:
    return int(step) if step.isdecimal() and len(step) < 10 else None


def keys_of(objects: Sequence[Mapping[Any, Any]]) -> list[str]:
    return [key for key in dict.fromkeys(chain.from_iterable(objects)) if isinstance(key, str)]


def values_at(
    path: str, keys: Sequence[str], values_of: ValuesOf, paths: Collection[str] = ()
) -> list[Any] | None:
    """Each object's value at a path, or None if no key leads there.

    An exact key wins over one in another case, and a key that is itself one of the wanted `paths`
    stands for no other.
    """
    found: list[Any] | None = None
    for values in _candidates(path, keys, values_of, paths):
        if found is not None:
            values = [new if old is None else old for old, new in zip(found, values, strict=True)]
        found = values
    return found


def _candidates(
    path: str, keys: Sequence[str], values_of: ValuesOf, paths: Collection[str]
) -> Iterator[list[Any]]:
    yield from map(values_of, _spellings(path, keys, paths))
    head, _, rest = path.partition(".")
    for key in _spellings(head, keys, paths) if rest else ():
        step = rest.partition(".")[0]
        inner = [each if type(each) is dict else _as_object(each, step) for each in values_of(key)]
        if values := values_at(rest, keys_of(inner), lambda k: [o.get(k) for o in inner]):  # noqa: B023
            yield values


def _spellings(name: str, keys: Sequence[str], paths: Collection[str]) -> list[str]:
    wanted = folded(name)
    others = sorted(key for key in keys if folded(key) == wanted and key not in (name, *paths))
    return [name, *others] if name in keys else others


def _as_object(value: Any, step: str) -> Mapping[Any, Any]:
    """A list stands for the object that holds its one wanted item."""
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        index = list_index(step)
        return {step: value[index]} if index is not None and index < len(value) else _NOTHING
    return value if isinstance(value, Mapping) else _NOTHING


@lru_cache(4096)
def _folded(name: str) -> str:
    name = unicodedata.normalize("NFC", name).strip("\ufeff").casefold()
    return re.sub(r"\s+", "_", name.strip())

"""Finding a field by its name: in any letter case, and by dots into objects and lists."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

# From a key, and what stands for its absence, to its value in each of some objects.
ValuesOf = Callable[[str, Any], list[Any]]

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
    found = _values(path, keys, values_of, paths)
    head, _, rest = path.partition(".")
    if rest and (outer := _values(head, keys, values_of, paths)):
        step = rest.partition(".")[0]
        inner = [value if type(value) is dict else _as_object(value, step) for value in outer]
        nested = values_at(rest, keys_of(inner), values_in(inner))
        if found and nested:
            return [new if old is None else old for old, new in zip(found, nested, strict=True)]
        return found or nested
    return found


def values_in(objects: Sequence[Mapping[Any, Any]]) -> ValuesOf:
    return lambda key, absent: [mapping.get(key, absent) for mapping in objects]


def _values(
    name: str, keys: Sequence[str], values_of: ValuesOf, paths: Collection[str]
) -> list[Any] | None:
    """Under the first spelling of a name that each object has, even if its value is null."""
    wanted = folded(name)
    others = sorted(key for key in keys if folded(key) == wanted and key not in (name, *paths))
    spellings = [name, *others] if name in keys else others
    if len(spellings) < 2:
        return values_of(spellings[0], None) if spellings else None
    rows = zip(*(values_of(key, _NOTHING) for key in spellings), strict=True)
    return [next((value for value in row if value is not _NOTHING), None) for row in rows]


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

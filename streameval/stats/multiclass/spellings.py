"""The ways to write one event's scores and its label, when the model has classes."""

import json
import re
from ast import literal_eval
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from math import isfinite, nan
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np

from streameval.errors import number_of, shown, suggestion
from streameval.stats.labels import DEFAULT_LABELS, label_text

_LONGEST = 1 << 17  # of a list that is written as text
_BRACKETED = re.compile(r"(?:c|array)?[\[({]+(.*?)[\])}]+", re.DOTALL)
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_QUOTED = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+))[\s,]*""")


class Unfit(Exception):
    """Its message follows the name and the value of a field."""


class ClassReader:
    def __init__(self, names: Sequence[str], multilabel: bool) -> None:
        self.names, self.multilabel = names, multilabel
        self._exact = {name: place for place, name in enumerate(names)}
        self._loose: dict[str, int | None] = {}
        for place, text in enumerate(map(label_text, names)):
            self._loose[text] = None if text in self._loose else place  # 'a' and 'A' may both be

    def scores(self, value: Any) -> list[float]:
        """In the order of the classes."""
        value = _plain(_from_text(value) if isinstance(value, str) else value)
        while isinstance(value, list) and len(value) == 1 and isinstance(value[0], list):
            (value,) = value
        if isinstance(value, list) and value and all(isinstance(entry, dict) for entry in value):
            value = {str(entry.get("label")): entry.get("score") for entry in value}
        if isinstance(value, Mapping):
            value = self._in_order(value)
        if not isinstance(value, list):
            raise Unfit(f"is not a list: give a score for each class, {self._order}")
        if len(value) != len(self.names):
            raise Unfit(
                f"has {number_of(len(value), 'value')}, and the model has "
                f"{len(self.names)} classes: give a score for each, {self._order}"
            )
        numbers = [*map(_number, value)]
        for name, given, number in zip(self.names, value, numbers, strict=True):
            if not isfinite(number):
                raise Unfit(f"has {shown(given)} for {shown(name)}: give each a finite number")
        return numbers

    def label(self, value: Any) -> tuple[int, ...]:
        """The places of the classes that it names."""
        if (place := self.place(value)) is not None:
            return (place,)
        value = _plain(value)
        if isinstance(value, str) and (self.multilabel or _BRACKETED.fullmatch(value.strip())):
            value = _names_in(value)
        if isinstance(value, Mapping):
            places = {self._known(name) for name, flag in value.items() if _is_set(flag)}
        elif isinstance(value, list) and self._are_flags(value):
            places = {place for place, flag in enumerate(value) if _is_set(flag)}
        else:
            places = {*map(self._known, value if isinstance(value, list) else [value])}
        if len(places) != 1 and not self.multilabel:
            raise Unfit(
                f"names {len(places)} classes: give one, or set multilabel if an event can have "
                "several, or none"
            )
        return (*places,)

    def place(self, value: object) -> int | None:
        if isinstance(value, str):
            exact = self._exact.get(value, self._exact.get(normalize("NFC", value.strip())))
            return self._loose.get(label_text(value)) if exact is None else exact
        if isinstance(value, Real | Decimal | np.bool_) and isfinite(_number(value + 0)):
            return self._loose.get(label_text(value))
        return None

    @property
    def _order(self) -> str:
        more = ", ..." if len(self.names) > 4 else ""
        return f"in the order {', '.join(map(shown, self.names[:4]))}{more}"

    def _known(self, name: object) -> int:
        if (place := self.place(name)) is None:
            near = suggestion(name[:200] if isinstance(name, str) else "", self.names)
            raise Unfit(f"is refused, as there is no class {shown(name)}; {near}")
        return place

    def _in_order(self, scores: Mapping[Any, Any]) -> list[Any]:
        """Some servers number the classes that they know by other names."""
        given = {key: score for key, score in scores.items() if score is not None}
        numbers = [*map(str, range(len(self.names)))]
        if [*map(str, given)] == numbers and all(self.place(number) is None for number in numbers):
            return [*given.values()]
        found = {self._known(key): score for key, score in given.items()}
        if len(found) < len(given):
            raise Unfit("has two scores for one class: give each once")
        if lacking := [name for place, name in enumerate(self.names) if place not in found]:
            raise Unfit(f"has no score for {shown(lacking[0])}: give one for each class")
        return [found[place] for place in range(len(found))]

    def _are_flags(self, values: list[Any]) -> bool:
        """Whether it is a row of scikit-learn's indicator matrix, and not a list of names."""
        if len(values) != len(self.names) or not all(map(_is_bit, values)):
            return False
        if {*map(self.place, values)} == {*range(len(values))}:
            raise Unfit("may be both classes, or a mark for each: give true and false, or a map")
        return True


class_reader = lru_cache(256)(ClassReader)


def is_row_by_class(value: Any) -> bool:
    """Whether it is a pandas Series whose index holds names."""
    return hasattr(value, "iloc") and {*map(type, value.index)} == {str}


def _plain(value: Any) -> Any:
    """A float32 stays one, so that it is read by its shortest spelling."""
    if is_row_by_class(value):
        return dict(value.items())
    if hasattr(value, "__array__") and np.ndim(value):
        return [*map(_plain, np.asarray(value))]
    return [*value] if isinstance(value, tuple | set | frozenset) else value


def _from_text(text: str) -> Any:
    """A cell as JSON, Python, numpy, R or PostgreSQL writes it, or as people type it."""
    text = _NUMPY_SCALAR.sub(r"\1", text.strip()[:_LONGEST])
    if ":" in text:
        return _literal(text)
    inner = bracketed[1] if (bracketed := _BRACKETED.fullmatch(text)) else text
    if re.search("[;|]", inner):
        return [number.replace(",", ".") for number in re.split("[;|]", inner)]
    items = re.split(r"\s*,\s*|\s+", inner.strip())
    return items if bracketed or len(items) > 1 else text


def _names_in(text: str) -> Any:
    text = _NUMPY_SCALAR.sub(r"\1", text.strip()[:_LONGEST])
    if not (bracketed := _BRACKETED.fullmatch(text)) or text == "set()":
        return [] if text == "set()" else [*filter(str.strip, re.split("[;|,]", text))]
    if ":" in text and isinstance(mapping := _literal(text), dict):
        return mapping
    with suppress(ValueError, RecursionError):
        return json.loads(text) if text[0] == "[" else json.loads(f"[{bracketed[1]}]")
    if re.fullmatch(r"[\d\s.]+", bracketed[1]):
        return bracketed[1].split()
    return ["".join(groups) for groups in _QUOTED.findall(bracketed[1].strip())]


def _literal(text: str) -> Any:
    for read in (json.loads, literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(text)
    return text


def _number(value: Any) -> float:
    if isinstance(value, str | Real | Decimal) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            return float(str(value) if isinstance(value, np.floating) else value)
    return nan


def _is_bit(value: object) -> bool:
    if isinstance(value, str | bool | np.bool_):
        return label_text(value) in ("0", "1", "true", "false")
    return _number(value) in (0, 1)


def _is_set(flag: object) -> bool:
    is_plain = isinstance(flag, str) or _is_bit(flag)
    if not is_plain or (code := DEFAULT_LABELS.get(label_text(flag))) is None or flag in (-1, "-1"):
        raise Unfit(f"has {shown(flag)} for a class: give 1 or true if it applies, else 0 or false")
    return bool(code)

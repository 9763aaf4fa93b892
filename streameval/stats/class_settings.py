"""The settings `classes` and `threshold`, as a flag, a configuration or a program gives them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from numbers import Real
from typing import Any, NewType
from unicodedata import normalize

from streameval.errors import StreamevalError, shown
from streameval.stats.arguments import SCORE

MAX_CLASSES = 200
_LONGEST = 256
ClassNames = NewType("ClassNames", tuple[str, ...])  # in the order of a list of scores
Thresholds = NewType("Thresholds", tuple[tuple[str | int, float], ...])  # by name, or by place
NO_CLASSES, NO_THRESHOLDS = ClassNames(()), Thresholds(())


def read_classes(given: object) -> ClassNames:
    """From "ok,spam,abuse" or a list."""
    if isinstance(given, str):
        given = given.split(",")
    if isinstance(given, Mapping | Set) or not isinstance(given, Iterable | None):
        raise StreamevalError("give the names of the classes as a list, in the order of the scores")
    names = [*map(_name, () if given is None else given)]
    if len(names) == 1 or len(names) > MAX_CLASSES:
        raise StreamevalError(f"give a list of 2 to {MAX_CLASSES} classes, and not {len(names):,}")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise StreamevalError(f"the class {shown(twice[0])} is given twice")
    return ClassNames((*names,))


def read_threshold(given: object) -> dict[str, Any]:
    """The fields of a Scoring, from a number, "0.4,0.6", "news=0.4,sport=0.6", a list or a map."""
    if isinstance(given, str) and "=" in given:
        given = dict(pair.rpartition("=")[::2] for pair in given.split(","))
    elif isinstance(given, str) and "," in given:
        given = given.split(",")
    pairs: Iterable[tuple[str | int, object]]
    if hasattr(given, "items"):
        pairs = ((_name(name), value) for name, value in given.items())
    elif isinstance(given, list | tuple) or getattr(given, "ndim", None):
        pairs = enumerate(given)  # type: ignore[arg-type]
    else:
        threshold = None if given is None else SCORE.one(given, "threshold")
        return {"threshold": threshold, "thresholds": NO_THRESHOLDS}
    by_class = tuple((key, SCORE.one(value, "a threshold")) for key, value in pairs)
    return {"threshold": None, "thresholds": Thresholds(by_class)}


def _name(given: Any) -> str:
    given = given.item() if getattr(given, "ndim", None) == 0 else given
    name = normalize("NFC", str(given).strip()) if isinstance(given, str | Real) else ""
    if not name or len(name) > _LONGEST or not name.isprintable():
        raise StreamevalError(
            f"{shown(given)} cannot name a class: give 1 to {_LONGEST} printable characters"
        )
    return name

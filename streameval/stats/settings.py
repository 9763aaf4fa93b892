"""The settings `classes`, `threshold`, `points` and `grades`, as a flag, a configuration or a
program gives them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import pairwise
from numbers import Real
from typing import Any, NewType
from unicodedata import normalize

from streameval.errors import StreamevalError, shown, suggestion
from streameval.sketch.grades import Grade, Grades
from streameval.sketch.points import Points
from streameval.stats.arguments import SCORE, Limits

MAX_CLASSES = 200
_LONGEST = 256
ClassNames = NewType("ClassNames", tuple[str, ...])  # in the order of a list of scores
Thresholds = NewType("Thresholds", tuple[tuple[str | int, float], ...])  # by name, or by place
NO_CLASSES, NO_THRESHOLDS = ClassNames(()), Thresholds(())

MAX_GRADES = 100
_ODDS = Limits(1e-50, 1e50, "the number of negatives to each positive, such as 50")
_PROBABILITY = Limits(1e-12, 1 - 1e-12, "a share between 0 and 1, such as 0.02")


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


def read_points(given: object) -> Points:
    """From "600,50,20", three numbers, or a mapping."""
    keys = Points.__struct_fields__
    values = _keyed(given, keys) if isinstance(given, Mapping) else _listed(given)
    if len(values) != len(keys) or any(value is None for value in values):
        raise StreamevalError(
            f"{shown(given)} is not a scale: give score, odds and double_every, such as 600,50,20"
        )
    score, odds, step = values
    if not (step := SCORE.one(step, "double_every")):
        raise StreamevalError("double_every is 0: give the points in which the odds double")
    return Points(SCORE.one(score, "score"), _ODDS.one(odds, "odds"), step)


def read_grades(given: object) -> Grades:
    """From "0.01,0.02", or a list in any order of edges or of mappings."""
    if len(items := _listed(given)) > MAX_GRADES:
        raise StreamevalError(f"give at most {MAX_GRADES} grades")
    grades = [*map(_grade, items)]
    closed = sorted(
        (grade for grade in grades if grade.upper is not None), key=lambda grade: grade.upper or 0
    )
    last, *others = [grade for grade in grades if grade.upper is None] or [Grade()]
    if others or (grades and not closed):
        raise StreamevalError("give each grade its upper edge, but for that of the highest scores")
    for grade, following in pairwise(closed):
        if grade.upper == following.upper:
            raise StreamevalError(
                f"the edge {grade.upper:g} is given twice: part edges by commas, as in 0.01,0.02"
            )
    names = [grade.name for grade in grades if grade.name]
    if twice := [name for name in names if names.count(name) > 1]:
        raise StreamevalError(f"two grades are named {shown(twice[0])}")
    return Grades((*closed, last) if grades else ())


def _grade(given: object) -> Grade:
    if not isinstance(given, Mapping):
        return Grade(upper=SCORE.one(given, "an edge"))
    name, upper, probability = _keyed(given, Grade.__struct_fields__)
    return Grade(
        None if name is None else str(name),
        None if upper is None else SCORE.one(upper, "upper"),
        None if probability is None else _PROBABILITY.one(probability, "probability"),
    )


def _keyed(given: Mapping[Any, Any], keys: Sequence[str]) -> list[Any]:
    for key in given:
        if key not in keys:
            raise StreamevalError(f"there is no key {shown(key)}; {suggestion(str(key), keys)}")
    return [*map(given.get, keys)]


def _listed(given: object) -> list[Any]:
    if isinstance(given, str):
        return given.split(",")
    if isinstance(given, Iterable) and not isinstance(given, Mapping):
        return [*given]
    return [] if given is None else [given]

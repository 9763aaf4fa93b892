"""A model's answer as rows, each with its score."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from math import prod
from typing import Any

import numpy as np

from streameval.config import Fields
from streameval.errors import shown
from streameval.events.mappings import from_mappings
from streameval.events.paths import folded, values_at, values_in
from streameval.events.table import Table, Values

_PARTS = ("id", "timestamp", "score", "label")
_SCORES = ("score", "probability", "probabilities", "predict_proba", "scores", "proba", "prob")
_CLASS_NAMES = ("classes", "all_classes", "class_names", "labels", "display_names", "displaynames")
_ROUNDING = 0.02  # of two class probabilities, which may have been written with few digits


class Unusable(Exception):
    """The answer gives no event. The message says why."""


@dataclass
class Events:
    """Rows on their way to a Table. Only segments and features are taken from a row itself: a
    `label` in a model's answer is its guess, and not the outcome."""

    lines: list[int] = field(default_factory=list)
    parts: dict[str, list[object]] = field(default_factory=lambda: {k: [] for k in _PARTS})
    others: list[Mapping[str, object]] = field(default_factory=list)
    malformed: list[tuple[int, str]] = field(default_factory=list)
    skipped: int = 0

    def add(
        self,
        line: int,
        request: object,
        part: str,
        values: Sequence[object],
        others: Sequence[Mapping[str, object]],
        time: object = None,
    ) -> None:
        """The scores or labels of one request."""
        self.lines += [line] * len(values)
        self.others += others
        for place, value in enumerate(values):
            own = request if len(values) == 1 or request is None else f"{request}:{place}"
            for name, each in (
                {"score": None, "label": None} | {"id": own, "timestamp": time, part: value}
            ).items():
                self.parts[name].append(each)

    def table(self, fields: Fields, further: Sequence[str]) -> Table:
        roles = {fields.model, fields.weight, *(getattr(fields, each) for each in _PARTS)}
        paths = [each for each in (*further, fields.amount) if each and each not in roles]
        columns = dict(from_mappings(self.others, paths).columns)
        for part, values in self.parts.items():
            if (name := getattr(fields, part)) and any(each is not None for each in values):
                columns[name] = Values(values)
        return Table(np.array(self.lines, np.int64), columns, self.malformed, self.skipped)


def parsed(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise Unusable("it is not JSON: have the model server answer in plain JSON") from None


def rows_of(answer: Any) -> list[Any]:
    """Of the Open Inference Protocol's `outputs`, of V1's `predictions`, of a list, or of one."""
    if not isinstance(answer, dict):
        rows = answer if isinstance(answer, list) else [answer]
    elif isinstance(outputs := answer.get("outputs"), list) and _are_tensors(outputs):
        columns = {str(each.get("name")): _tensor(each) for each in outputs}
        rows = _side_by_side(columns, max(map(len, columns.values())))
    elif isinstance(listed := answer.get("predictions"), list):
        rows = _side_by_side(answer, len(listed)) if len(answer) > 1 else listed
    else:
        nested = (
            v for v in answer.values() if isinstance(v, list) and v and isinstance(v[0], list)
        )
        rows = _side_by_side(answer, len(next(nested, [answer])))
    if not rows:
        raise Unusable("it holds no prediction")
    return rows


def as_vectors(rows: list[Any], classes: Sequence[str]) -> list[Any]:
    """A flat list of a number for each class is the answer for one row."""
    is_flat = len(rows) == len(classes) and {*map(type, rows)} in ({float}, {float, int})
    return [rows] if is_flat else rows


def score_of(row: Any, path: str | None, setting: str, classes: Sequence[str] = ()) -> object:
    """At the `path`; or else the one number of a row, or the second of its two probabilities; or
    the scores of the `classes`."""
    if classes and not path and isinstance(row, dict):
        own = {key: each for key, each in row.items() if key in classes or key.isdecimal()}
        if len(own) == len(classes):
            return own
    value = at(row, path) if path else _likeliest(row, setting)
    if path and value is None and isinstance(row, dict | list):
        raise Unusable(f"it has no {shown(path)}: {_choice(row, setting)}")
    if classes:
        return _by_name(value, as_object(row))
    while isinstance(value, list) and len(value) == 1:
        (value,) = value
    if isinstance(value, list | dict):
        if not are_two_classes(value):
            raise Unusable(
                f"it is not one score, nor two probabilities: {_choice(row, setting)}; or name "
                "the model's classes"
            )
        return value[1]
    return value


def at(row: Any, path: str) -> Any:
    found = values_at(f"row.{path.removeprefix('.')}", ["row"], values_in([{"row": row}]))
    return found[0] if found else None


def are_two_classes(values: object) -> bool:
    try:
        first, second = map(float, values if isinstance(values, list) else ())
    except (TypeError, ValueError, OverflowError):
        return False
    slack = 1e-6 if first in (0, 1) else _ROUNDING  # it may be a guess, beside its probability
    # A NaN is passed on, to be rejected as one.
    return not (abs(first + second - 1) > slack or min(first, second) < 0)


def as_object(row: Any) -> Mapping[str, object]:
    """The items of a list go by their places."""
    if isinstance(row, list):
        return {str(place): each for place, each in enumerate(row)}
    return row if isinstance(row, dict) else {}


def _likeliest(row: Any, setting: str) -> Any:
    if not isinstance(row, dict):
        return row
    known = {folded(key): value for key, value in row.items()}
    guess = known.get("label")
    if known.keys() == {"label", "score"} and isinstance(guess, str) and not guess.isdecimal():
        raise Unusable(
            "its score may be that of the class that it names: if it is always that of the "
            f"positive class, give {setting} the path .score"
        )
    if name := next((each for each in _SCORES if each in known), None):
        return known[name]
    fractions = [each for each in row.values() if isinstance(_first(each), float)]
    for candidates in (
        [row["predictions"]] if "predictions" in row else [],
        fractions,
        [*row.values()],
    ):
        if len(candidates) == 1:
            return _likeliest(candidates[0], setting)
    raise Unusable(f"it has several outputs: {_choice(row, setting)}")


def _by_name(scores: Any, row: Mapping[str, object]) -> object:
    """Some servers say beside the scores which order they are in."""
    for names in (each for key, each in row.items() if folded(key) in _CLASS_NAMES):
        if isinstance(names, list) and isinstance(scores, list) and len(names) == len(scores):
            return dict(zip(map(str, names), scores, strict=True))
    return scores


def _first(value: Any) -> object:
    while isinstance(value, list) and value:
        value = value[0]
    return value


def _choice(row: Any, setting: str) -> str:
    names = ", ".join(map(shown, islice(as_object(row), 8)))
    return f"give {setting} the path of the score, which starts with one of {names}"


def _side_by_side(columns: Mapping[str, Any], size: int) -> list[dict[str, Any]]:
    """What is not a list of this size belongs to every row. The keys of an object come forward."""
    rows = [dict[str, Any]() for _ in range(size)]
    for name, column in columns.items():
        is_column = isinstance(column, list) and len(column) == size
        for row, value in zip(rows, column if is_column else [column] * size, strict=True):
            row |= value if name == "predictions" and isinstance(value, dict) else {name: value}
    return rows


def _are_tensors(outputs: list[Any]) -> bool:
    return bool(outputs) and all(isinstance(each, dict) and "shape" in each for each in outputs)


def _tensor(output: Mapping[str, Any]) -> list[Any]:
    """Its rows. The protocol allows its data to be flat, in row-major order, or nested."""
    try:
        data, shape = np.array(output["data"], object).ravel(), output["shape"] or [1]
        rows = data.reshape(shape[0], prod(shape[1:])) if len(data) else np.zeros((0, 0))
        if output.get("datatype") == "FP32":  # 0.7, and not 0.699999988
            with np.errstate(over="ignore"):
                rows = rows.astype(np.float32).astype(str).astype(np.float64)
    except (KeyError, TypeError, ValueError, OverflowError):
        name = shown(output.get("name"))
        raise Unusable(f"the output {name} has no data in JSON that fits its shape") from None
    found: list[Any] = (rows[:, 0] if rows.shape[1] == 1 else rows).tolist()
    return found

"""A model's answer as rows, each with its score."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from streameval.config import Fields
from streameval.errors import shown
from streameval.events.mappings import from_mappings
from streameval.events.paths import folded, values_at, values_in
from streameval.events.served.shapes import (
    CLASS_NAMES,
    SCORE_NAMES,
    Unusable,
    are_two_classes,
    first_leaf,
    rows_of,
    stated_size,
)
from streameval.events.table import Table, Values

_PARTS = ("id", "timestamp", "score", "label")


@dataclass
class Events:
    """Rows on their way to a Table. Only segments and features are taken from a row itself: a
    `label` in a model's answer is its guess, and not the outcome."""

    lines: list[int] = field(default_factory=list)
    parts: dict[str, list[object]] = field(default_factory=lambda: {part: [] for part in _PARTS})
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
            event_id = request if len(values) == 1 or request is None else f"{request}:{place}"
            for name, cell in (
                {"score": None, "label": None} | {"id": event_id, "timestamp": time, part: value}
            ).items():
                self.parts[name].append(cell)

    def table(self, fields: Fields, further: Sequence[str]) -> Table:
        roles = {fields.model, fields.weight, *(getattr(fields, part) for part in _PARTS)}
        paths = [path for path in (*further, fields.amount) if path and path not in roles]
        columns = dict(from_mappings(self.others, paths).columns)
        for part, values in self.parts.items():
            if (name := getattr(fields, part)) and any(value is not None for value in values):
                columns[name] = Values(values)
        return Table(np.array(self.lines, np.int64), columns, self.malformed, self.skipped)


def parsed(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise Unusable("it is not JSON: have the model server answer in plain JSON") from None


def scored_rows(
    answer: Any, size: int | None, path: str | None, setting: str, classes: Sequence[str]
) -> tuple[list[Any], list[object]]:
    """The rows of an answer, and the score of each.

    `size` is how many rows the request had, if that is known. `path` leads to the score in a row,
    and `setting` is where a user would give it.
    """
    rows = rows_of(answer, size, classes)
    if classes:
        return rows, [_class_scores(row, path, setting, classes) for row in rows]
    values = [_chosen(row, path, setting) for row in rows]
    if size is None and are_two_classes(values[0]) and stated_size(answer) is None:
        raise Unusable(
            "its two numbers may be the scores of two rows, or the probabilities of one row's "
            "classes: have the model answer with a list for each row, like [[0.3], [0.7]], or, if "
            f"it is always one row, give {setting} the path of the second number, which ends in .1"
        )
    return rows, [_score(value, row, setting) for value, row in zip(values, rows, strict=True)]


def _chosen(row: Any, path: str | None, setting: str) -> Any:
    """The part of a row that holds its score or scores."""
    value = at(row, path) if path else _likeliest(row, setting)
    if path and value is None and isinstance(row, dict | list):
        raise Unusable(f"it has no {shown(path)}: {_choice(row, setting)}")
    return value


def _class_scores(row: Any, path: str | None, setting: str, classes: Sequence[str]) -> object:
    if not path and isinstance(row, dict):
        named = {key: score for key, score in row.items() if key in classes or key.isdecimal()}
        if len(named) == len(classes):
            return named
    return _by_name(_chosen(row, path, setting), as_object(row))


def _score(value: Any, row: Any, setting: str) -> object:
    """The one number, or the second of two probabilities."""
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


def as_object(row: Any) -> Mapping[str, object]:
    """The items of a list go by their places."""
    if isinstance(row, list):
        return {str(place): value for place, value in enumerate(row)}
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
    if name := next((name for name in SCORE_NAMES if name in known), None):
        return known[name]
    fractions = [output for output in row.values() if isinstance(first_leaf(output), float)]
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
    for names in (value for key, value in row.items() if folded(key) in CLASS_NAMES):
        if isinstance(names, list) and isinstance(scores, list) and len(names) == len(scores):
            return dict(zip(map(str, names), scores, strict=True))
    return scores


def _choice(row: Any, setting: str) -> str:
    names = ", ".join(map(shown, islice(as_object(row), 8)))
    return f"give {setting} the path of the score, which starts with one of {names}"

"""A model's answer as rows: which of its numbers belong to which row, and which is the score."""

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

SCORE_NAMES = ("score", "probability", "probabilities", "predict_proba", "scores", "proba", "prob")
CLASS_NAMES = ("classes", "all_classes", "class_names", "labels", "display_names", "displaynames")

_GUESSES = ("label", "class", "predict", "prediction", "predicted_label", "predicted_class")
_ROUNDING = 0.02  # of class probabilities, which may have been written with few digits

_PARTS = ("id", "timestamp", "score", "label")


class Unusable(Exception):
    """The answer gives no event. The message says why."""


def rows_of(answer: Any, size: int | None = None, classes: Sequence[str] = ()) -> list[Any]:
    """The rows of an answer. `size` is how many the request had, if that is known."""
    if isinstance(answer, dict) and answer.keys() == {"predictions"}:
        answer = answer["predictions"] if isinstance(answer["predictions"], list) else answer
    if isinstance(answer, dict):
        count = 1 if size == 1 else stated_size(answer)
        rows = _side_by_side(_columns(answer), 1 if count is None else count, classes)
    elif isinstance(answer, list) and not _is_one_row(answer, size, classes):
        rows = answer
    else:
        rows = [answer]
    if len(rows) == 1 and size and size > 1 and size in list_lengths(rows[0]):
        rows = _spread(rows[0], size)
    if not rows:
        raise Unusable("it holds no prediction")
    return rows


def stated_size(answer: Any) -> int | None:
    """How many rows an answer has, if its shape shows that. A flat list of numbers does not."""
    if isinstance(answer, list):
        return len(answer) if is_nested(answer) else None
    if not isinstance(answer, dict):
        return 1
    if isinstance(predictions := answer.get("predictions"), list):
        return None if _are_two_fractions(predictions) else len(predictions)
    columns = _columns(answer)
    for name, column in columns.items():
        if folded(name) in SCORE_NAMES and isinstance(column, float):
            return 1
        if folded(name) in _GUESSES and isinstance(first_leaf(column), int | str):
            return len(column) if isinstance(column, list) else 1
    if are_tensors(answer.get("outputs")):
        return max(map(len, columns.values()))
    tables = (column for column in columns.values() if is_nested(column))
    return next((len(table) for table in tables if isinstance(table[0], list)), None)


def list_lengths(value: Any) -> set[int]:
    """The lengths of the outermost lists in a value."""
    if isinstance(value, dict):
        return {length for part in value.values() for length in list_lengths(part)}
    return {len(value)} if isinstance(value, list) else set()


def are_two_classes(values: object) -> bool:
    try:
        first, second = map(float, values if isinstance(values, list) else ())
    except (TypeError, ValueError, OverflowError):
        return False
    slack = 1e-6 if first in (0, 1) else _ROUNDING  # it may be a guess, beside its probability
    # A NaN is passed on, to be rejected as one.
    return not (abs(first + second - 1) > slack or min(first, second) < 0)


def is_nested(value: Any) -> bool:
    """Whether it is a list of lists or of objects."""
    return isinstance(value, list) and bool(value) and isinstance(value[0], list | dict)


def first_leaf(value: Any) -> object:
    while isinstance(value, list) and value:
        value = value[0]
    return value


def are_tensors(value: Any) -> bool:
    """Whether it is the `inputs` or `outputs` of the Open Inference Protocol."""
    return is_nested(value) and all(
        isinstance(tensor, dict) and "shape" in tensor for tensor in value
    )


def _is_one_row(values: list[Any], size: int | None, classes: Sequence[str]) -> bool:
    """Whether a flat list holds the scores of one row's classes, and not a score for each row."""
    if len(values) < 2 or is_nested(values) or size == len(values):
        return False
    if size == 1:
        return True
    if not classes:
        return _are_two_fractions(values)
    if len(values) != len(classes) or {*map(type, values)} not in ({float}, {float, int}):
        return False
    are_guesses = all(value % 1 == 0 for value in values) and sum(values) != 1
    return not are_guesses


def _are_two_fractions(values: list[Any]) -> bool:
    """Whether they may be one row's probabilities. Whole numbers are the guesses of two rows."""
    return are_two_classes(values) and not isinstance(values[0], int)


def _columns(answer: Mapping[str, Any]) -> Mapping[str, Any]:
    if are_tensors(outputs := answer.get("outputs")):
        return {str(output.get("name")): _tensor(output) for output in outputs or ()}
    return answer


def _side_by_side(
    columns: Mapping[str, Any], size: int, classes: Sequence[str]
) -> list[dict[str, Any]]:
    """What is not a list of this size belongs to every row. The keys of an object come forward."""
    rows = [dict[str, Any]() for _ in range(size)]
    for name, column in columns.items():
        is_column = isinstance(column, list) and len(column) == size
        if not is_column or _is_order_of_classes(name, columns, classes):
            column = [column] * size
        for row, value in zip(rows, column, strict=True):
            row |= value if name == "predictions" and isinstance(value, dict) else {name: value}
    return rows


def _is_order_of_classes(name: str, columns: Mapping[str, Any], classes: Sequence[str]) -> bool:
    """With as many rows as classes, a list of every class may also be the guess of each row."""
    if folded(name) not in CLASS_NAMES or sorted(map(str, columns[name])) != sorted(classes):
        return False
    places = [classes.index(str(class_name)) for class_name in columns[name]]
    for table in filter(is_nested, columns.values()):
        try:
            return bool(np.array(table, float).argmax(axis=1).tolist() != places)
        except (TypeError, ValueError, OverflowError):
            continue
    return True


def _spread(value: Any, size: int) -> list[Any]:
    """Each row's part of a value whose lists have an item for each row."""
    if isinstance(value, dict):
        parts = {name: _spread(part, size) for name, part in value.items()}
        return [{name: part[row] for name, part in parts.items()} for row in range(size)]
    return value if isinstance(value, list) and len(value) == size else [value] * size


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
            cells = {"id": event_id, "timestamp": time, part: value}
            for name, column in self.parts.items():
                column.append(cells.get(name))

    def table(self, fields: Fields, further: Sequence[str]) -> Table:
        # The request's id stands for the first field of an id, and the others come from the row.
        names = {part: getattr(fields, part) for part in _PARTS} | {
            "id": fields.id and fields.id[0]
        }
        roles = {fields.model, fields.weight, *names.values()}
        paths = [path for path in (*further, *fields.names) if path not in roles]
        columns = dict(from_mappings(self.others, paths).columns)
        for part, values in self.parts.items():
            if (name := names[part]) and any(value is not None for value in values):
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
    predictions = [row["predictions"]] if "predictions" in row else []
    for candidates in (predictions, fractions, [*row.values()]):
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

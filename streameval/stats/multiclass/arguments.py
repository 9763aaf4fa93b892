"""What a caller hands to a MulticlassEvaluator, checked a block of rows at a time."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from streameval.errors import StreamevalError, shown
from streameval.sketch.arrays import Floats, Mask
from streameval.sketch.groups import distinct, distinct_small
from streameval.sketch.spec import SketchSpec
from streameval.stats.arguments import SCORE
from streameval.stats.multiclass.spellings import ClassReader, Unfit

T = TypeVar("T")


def read(reader: Callable[[object], T], value: object, name: str) -> T:
    try:
        return reader(value)
    except Unfit as problem:
        raise StreamevalError(f"{name}, {shown(value)}, {problem}") from None


def rows_of(values: Any, name: str, reader: ClassReader) -> Any:
    """Something that can be sliced. The columns of a frame go by their names, if they have the
    classes' own, perhaps behind a prefix."""
    if isinstance(values, list | tuple):
        return values
    if isinstance(values, str | Mapping) or not getattr(values, "shape", None):
        raise StreamevalError(f"{name} is {shown(values)}: give a row for each event")
    if hasattr(values, "toarray"):  # a sparse matrix
        return values.toarray()
    if hasattr(values, "columns") and (places := _places([*values.columns], reader)):
        return np.asarray(values)[:, np.argsort(places)]
    return np.asarray(values)


def scores_of(rows: Any, first: int, reader: ClassReader, spec: SketchSpec) -> Floats:
    """`first` is the place of the first of these rows among all."""
    table = rows
    if not isinstance(rows, np.ndarray) and {*map(type, rows)} <= {list, tuple, np.ndarray}:
        with suppress(ValueError):
            table = np.array(rows)
    if _is_table(table, "iuf", reader):
        with suppress(StreamevalError):
            limits = (SCORE._replace(spec=class_spec) for class_spec in spec.of_classes)
            lines = np.ascontiguousarray(table.T)
            if table.dtype == np.float64 and np.isfinite(lines).all():
                return lines.T
            return np.array(
                [limit.many(line, "") for limit, line in zip(limits, lines, strict=True)]
            ).T
    scores = [read(reader.scores, row, f"scores[{at}]") for at, row in enumerate(rows, first)]
    return np.array(scores, np.float64).reshape(-1, spec.classes)


def truth_of(rows: Any, first: int, reader: ClassReader) -> Mask:
    if _is_table(rows, "biuf", reader):
        marks: Mask = rows == 1
        if (marks | (rows == 0)).all() and (reader.multilabel or (marks.sum(axis=1) == 1).all()):
            return marks
    labels, codes = _distinct_labels(rows)
    table = np.zeros((len(reader.names), len(labels)), np.bool_)
    for code, value in enumerate(labels):
        try:
            table[[*reader.label(value)], code] = True
        except Unfit:
            read(reader.label, value, f"y_true[{first + int(np.argmax(codes == code))}]")
    lines: Mask = table.take(codes, axis=1)
    return lines.T


def _is_table(rows: Any, kinds: str, reader: ClassReader) -> bool:
    is_array = isinstance(rows, np.ndarray) and rows.dtype.kind in kinds
    return is_array and rows.shape[1:] == (len(reader.names),)


def _distinct_labels(rows: Any) -> tuple[Sequence[object], Any]:
    """A list cannot be a key, so where there is one, each row counts as different."""
    if isinstance(rows, np.ndarray):
        if rows.ndim == 1 and rows.dtype.kind in "iu" and 0 <= rows.min() <= rows.max() < 1 << 16:
            return distinct_small(rows.astype(np.int64))
        rows = rows.tolist()
    with suppress(TypeError):
        return distinct(rows)
    return rows, np.arange(len(rows))


def _places(columns: list[Any], reader: ClassReader) -> list[int] | None:
    """The class of each column. The numbers that pandas gives by default name none."""
    texts, every = [*map(str, columns)], {*range(len(reader.names))}
    if columns != [*range(len(every))] and len(columns) == len(every):
        for cut in range(min(map(len, texts))):
            places = [reader.place(text[cut:]) for text in texts]
            if len({text[:cut] for text in texts}) == 1 and {*places} == every:
                return [place or 0 for place in places]
    return None

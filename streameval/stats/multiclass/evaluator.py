"""The statistics on their own, for one stream of a model with classes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self, TypeVar

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streameval.errors import StreamevalError, shown
from streameval.results import Cutoff
from streameval.sketch.arrays import LABELLED, Floats, Mask
from streameval.sketch.class_rows import ClassRows
from streameval.sketch.class_summary import ClassSummary, ClassTable
from streameval.sketch.groups import distinct, distinct_small
from streameval.sketch.stored import StoredClasses
from streameval.sketch.summary import WHOLE, Postings
from streameval.stats.arguments import (
    BETA,
    NARROW,
    SCORE,
    WEIGHT,
    bin_count,
    require_aligned,
    switch,
)
from streameval.stats.curves import Goals, choose_cutoffs
from streameval.stats.evaluator import BaseEvaluator
from streameval.stats.metric_inputs import class_inputs
from streameval.stats.multiclass.spellings import ClassReader, Unfit
from streameval.stats.scoring import Scoring
from streameval.stats.settings import read_classes, read_threshold

_BUFFER = 1 << 17  # scores
_BLOCK, _FEWEST_ROWS = 1 << 19, 1 << 13

T = TypeVar("T")


class _Stored(msgspec.Struct):
    classes: list[str]
    multilabel: bool
    threshold: float | dict[str, float] | None
    beta: float
    bins: int
    summary: StoredClasses


class MulticlassEvaluator(BaseEvaluator):
    """Incremental metrics in bounded memory. Not safe to share between threads.

    >>> e = MulticlassEvaluator(["ok", "spam", "abuse"])
    >>> e.update_many(["ok", "spam"], [[0.7, 0.2, 0.1], [0.5, 0.4, 0.1]])
    >>> e.update("abuse", {"ok": 0.1, "spam": 0.1, "abuse": 0.8})
    >>> e.result().matrix
    [[1, 0, 0], [1, 0, 0], [0, 0, 1]]

    Bad input raises StreamevalError, a ValueError, and adds nothing.
    """

    _MAGIC, _NAME = b"multiclass streameval", "MulticlassEvaluator"

    def __init__(
        self,
        classes: Iterable[object],
        multilabel: bool = False,
        *,
        threshold: float | Sequence[float] | Mapping[Any, float] | None = None,
        bins: int = 4096,
        beta: float = 1.0,
    ) -> None:
        """`classes` are in the order of the scores. Only with `multilabel` is there a threshold."""
        if not (names := read_classes(classes)):
            raise StreamevalError("name the classes, in the order of the scores")
        self._scoring = Scoring(
            classes=names,
            multilabel=switch(multilabel, "multilabel"),
            beta=BETA.one(beta, "beta"),
            **read_threshold(threshold),
        )
        for name, problem in self._scoring.contradictions():
            raise StreamevalError(f"{name}: {problem}")
        self._spec = self._scoring.spec(bin_count(bins))
        self._reader = ClassReader(names, self._scoring.multilabel)
        self._table = ClassTable(self._spec)
        self._buffer: list[tuple[list[float], tuple[int, ...], float]] = []

    def update(self, y_true: object, score: Any, weight: float = 1.0) -> None:
        """Add one event. It is checked at once, and binned later with its neighbours."""
        if getattr(score, "dtype", np.dtype(float)).type in NARROW and np.ndim(score) == 1:
            score = score if hasattr(score, "iloc") else self._scores([score], 0)[0].tolist()
        scores = _read(self._reader.scores, score, "score")
        label = _read(self._reader.label, y_true, "y_true")
        if weight := WEIGHT.one(weight, "weight"):
            self._buffer.append((scores, label, weight))
        if len(self._buffer) * len(scores) >= _BUFFER:
            self._flush()

    def update_many(self, y_true: Any, scores: Any, weights: ArrayLike | None = None) -> None:
        """Add events: their labels, and their scores as `predict_proba` gives them."""
        labels = _rows_of(y_true, "y_true", self._reader)
        values = _rows_of(scores, "scores", self._reader)
        mass = None if weights is None else WEIGHT.many(weights, "weights")
        require_aligned(len(values), y_true=labels, weights=mass)
        added, step = ClassTable(self._spec), max(_BLOCK // self._spec.classes, _FEWEST_ROWS)
        for first in range(0, len(values), step):
            block = slice(first, first + step)
            rows = ClassRows(
                self._scores(values[block], first), _truth_of(labels[block], first, self._reader)
            )
            _fold(added, rows, None if mass is None else mass[block])
        self._table.add(added)  # only now, since a later block may have been refused

    def merge(self, other: "MulticlassEvaluator") -> Self:
        """Add the events of another evaluator, which is left as it is."""
        if not isinstance(other, MulticlassEvaluator):
            raise StreamevalError(f"cannot merge {shown(other)}: give a MulticlassEvaluator")
        for name, setting, other_setting in (
            ("classes", self._scoring.classes, other._scoring.classes),
            ("multilabel", self._scoring.multilabel, other._scoring.multilabel),
            ("threshold", self._spec.thresholds, other._spec.thresholds),
            ("bins", self._spec.bins, other._spec.bins),
        ):
            if setting != other_setting:
                raise StreamevalError(f"cannot merge evaluators whose {name} differ: give the same")
        self._table.add_summaries({WHOLE: other._flush()})
        return self

    def cutoffs(
        self,
        *,
        min_recall: float | None = None,
        min_precision: float | None = None,
        cost_fp: float | None = None,
        cost_fn: float | None = None,
    ) -> dict[str, dict[str, Cutoff | None]]:
        """For each class against the rest, what `Evaluator.cutoffs` gives."""
        goals = Goals(min_recall, min_precision, cost_fp, cost_fn)
        by_class = zip(
            self._scoring.classes, class_inputs(self._flush(), self._scoring), strict=True
        )
        return {name: choose_cutoffs(inputs, goals) for name, inputs in by_class}

    def to_bytes(self) -> bytes:
        """A versioned, checksummed form that every later release can read."""
        scoring, summary = self._scoring, StoredClasses.of(self._flush())
        names = [*scoring.classes]
        thresholds = {
            key if isinstance(key, str) else names[key]: value for key, value in scoring.thresholds
        }
        threshold = thresholds or scoring.threshold
        stored = _Stored(
            names, scoring.multilabel, threshold, scoring.beta, self._spec.bins, summary
        )
        return self._encoded(stored)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with cls._decoding(data, _Stored) as stored:
            options = {key: getattr(stored, key) for key in ("threshold", "beta", "bins")}
            evaluator = cls(stored.classes, stored.multilabel, **options)
            evaluator._table.add_summaries({WHOLE: stored.summary.summary(evaluator._spec)})
        return evaluator

    def _scores(self, rows: Any, first: int) -> Floats:
        """A row of scores for each event. `first` is where these rows begin among all."""
        table, reader, spec = rows, self._reader, self._spec
        if not isinstance(rows, np.ndarray) and {*map(type, rows)} <= {list, tuple, np.ndarray}:
            with suppress(ValueError):
                table = np.array(rows)
        if _is_table(table, "iuf", reader):
            with suppress(StreamevalError):
                limits = (SCORE._replace(spec=class_spec) for class_spec in spec.of_classes)
                columns = np.ascontiguousarray(table.T)
                if table.dtype == np.float64 and np.isfinite(columns).all():
                    return columns.T
                return np.array(
                    [limit.many(column, "") for limit, column in zip(limits, columns, strict=True)]
                ).T
        scores = [_read(reader.scores, row, f"scores[{at}]") for at, row in enumerate(rows, first)]
        return np.array(scores, np.float64).reshape(-1, spec.classes)

    def _flush(self) -> ClassSummary:
        if self._buffer:
            scores, labels, weights = zip(*self._buffer, strict=True)
            truth = np.zeros((len(labels), self._spec.classes), np.bool_)
            events = [row for row, places in enumerate(labels) for _ in places]
            truth[events, [place for places in labels for place in places]] = True
            mass = None if {*weights} == {1} else np.array(weights)
            _fold(self._table, ClassRows(np.array(scores), truth), mass)
            self._buffer.clear()
        return self._table[WHOLE]


def _fold(table: ClassTable, rows: ClassRows, weights: Floats | None) -> None:
    if weights is not None and not weights.all():
        rows, weights = rows.take(weights.nonzero()[0]), weights[weights > 0]
    labels = np.full(len(rows.scores), LABELLED, np.int8)
    table.fold(Postings(rows.scores[:, 0], labels, weights, classes=rows))


def _read(reader: Callable[[object], T], value: object, name: str) -> T:
    try:
        return reader(value)
    except Unfit as problem:
        raise StreamevalError(f"{name}, {shown(value)}, {problem}") from None


def _rows_of(values: Any, name: str, reader: ClassReader) -> Any:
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


def _truth_of(rows: Any, first: int, reader: ClassReader) -> Mask:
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
            _read(reader.label, value, f"y_true[{first + int(np.argmax(codes == code))}]")
    columns: Mask = table.take(codes, axis=1)
    return columns.T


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

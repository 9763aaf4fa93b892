"""The statistics on their own, for one stream of a model with classes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streameval.errors import StreamevalError, shown
from streameval.results import Cutoff, Result
from streameval.sketch.arrays import LABELLED, Floats
from streameval.sketch.class_rows import ClassRows
from streameval.sketch.class_summary import ClassSummary, ClassTable
from streameval.sketch.stored import StoredClasses
from streameval.sketch.summary import WHOLE, Postings
from streameval.stats.arguments import BETA, WEIGHT, bin_count, require_aligned, switch
from streameval.stats.class_settings import read_classes, read_threshold
from streameval.stats.cutoffs import Goals, choose_cutoffs
from streameval.stats.either import measured
from streameval.stats.multiclass.arguments import read, rows_of, scores_of, truth_of
from streameval.stats.multiclass.result import class_inputs
from streameval.stats.multiclass.spellings import ClassReader
from streameval.stats.reference import Reference, fitting, reference_json
from streameval.stats.scoring import Scoring
from streameval.stats.serialised import Format
from streameval.stats.widening import NARROW

_BUFFER = 1 << 17  # scores
_BLOCK, _FEWEST_ROWS = 1 << 19, 1 << 13
_FORMAT = Format(b"multiclass streameval", "MulticlassEvaluator")


class _Stored(msgspec.Struct):
    classes: list[str]
    multilabel: bool
    threshold: float | dict[str, float] | None
    beta: float
    bins: int
    summary: StoredClasses


class MulticlassEvaluator:
    """Incremental metrics in bounded memory. Not safe to share between threads.

    >>> e = MulticlassEvaluator(["ok", "spam", "abuse"])
    >>> e.update_many(["ok", "spam"], [[0.7, 0.2, 0.1], [0.5, 0.4, 0.1]])
    >>> e.update("abuse", {"ok": 0.1, "spam": 0.1, "abuse": 0.8})
    >>> e.result().matrix
    [[1, 0, 0], [1, 0, 0], [0, 0, 1]]

    Bad input raises StreamevalError, a ValueError, and adds nothing.
    """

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
        scores = read(self._reader.scores, score, "score")
        label = read(self._reader.label, y_true, "y_true")
        if weight := WEIGHT.one(weight, "weight"):
            self._buffer.append((scores, label, weight))
        if len(self._buffer) * len(scores) >= _BUFFER:
            self._flush()

    def update_many(self, y_true: Any, scores: Any, weights: ArrayLike | None = None) -> None:
        """Add events: their labels, and their scores as `predict_proba` gives them."""
        labels = rows_of(y_true, "y_true", self._reader)
        values = rows_of(scores, "scores", self._reader)
        mass = None if weights is None else WEIGHT.many(weights, "weights")
        require_aligned(len(values), y_true=labels, weights=mass)
        added, step = ClassTable(self._spec), max(_BLOCK // self._spec.classes, _FEWEST_ROWS)
        for first in range(0, len(values), step):
            block = slice(first, first + step)
            rows = ClassRows(
                self._scores(values[block], first), truth_of(labels[block], first, self._reader)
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

    def result(self, *, curves: bool = False, reference: bytes | None = None) -> Result:
        """The averages, the matrix, and each class against the rest; on request, with its curves.

        The content of a `reference` file adds `psi`.
        """
        baseline = None if reference is None else fitting(reference, self._scoring)
        return measured(self._flush(), self._scoring, baseline, curves=bool(curves))

    def reference(self) -> bytes:
        """These events as the content of a reference file."""
        return reference_json(Reference.of({None: self._flush()}, self._scoring))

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
        settings = (
            scoring.multilabel,
            thresholds or scoring.threshold,
            scoring.beta,
            self._spec.bins,
        )
        return _FORMAT.encode(_Stored(names, *settings, summary))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with _FORMAT.decoding(data, _Stored) as stored:
            options = {key: getattr(stored, key) for key in ("threshold", "beta", "bins")}
            evaluator = cls(stored.classes, stored.multilabel, **options)
            evaluator._table.add_summaries({WHOLE: stored.summary.summary(evaluator._spec)})
        return evaluator

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return type(self).from_bytes, (self.to_bytes(),)

    def _scores(self, rows: Any, first: int) -> Floats:
        return scores_of(rows, first, self._reader, self._spec)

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

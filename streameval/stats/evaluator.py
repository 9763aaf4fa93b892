"""The statistics on their own, for one stream of labelled scores."""

import zlib
from math import inf, isfinite
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streameval.errors import StreamevalError, shown
from streameval.report import Result
from streameval.stats.arrays import MAX_WEIGHT, MIN_WEIGHT, Floats, Labels
from streameval.stats.evidence import Evidence
from streameval.stats.histogram import MAX_BINS, MIN_BINS
from streameval.stats.labels import DEFAULT_LABELS, label_text
from streameval.stats.result import measure
from streameval.stats.scoring import Scoring
from streameval.stats.stored import StoredSummary
from streameval.stats.summary import Summary

_BUFFER = 32768
_BLOCK = 1 << 16  # a block of events that stays in the processor's cache
_MAGIC, _VERSION = b"streameval", 1


class _Stored(msgspec.Struct):
    threshold: float | None
    higher_is_positive: bool
    beta: float
    bins: int
    summary: StoredSummary


class Evaluator:
    """Incremental metrics in bounded memory. Not safe to share between threads.

    >>> e = Evaluator(threshold=0.5)
    >>> e.update_many([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])
    >>> e.result().metrics["roc_auc"]
    0.75

    Bad input raises StreamevalError, a ValueError, and adds nothing.
    """

    def __init__(
        self,
        threshold: float | None = None,
        *,
        higher_is_positive: bool = True,
        bins: int = 4096,
        beta: float = 1.0,
    ) -> None:
        if threshold is not None:
            threshold = float(_scores([threshold], "threshold")[0])
        if not (isinstance(bins, int | np.integer) and MIN_BINS <= bins <= MAX_BINS):
            raise StreamevalError(f"bins is {shown(bins)}: give {MIN_BINS} to {MAX_BINS}")
        if not 0 < beta <= 1e6:
            raise StreamevalError(f"beta is {shown(beta)}: give a number above 0, up to 1e6")
        self._scoring = Scoring(
            threshold=threshold, higher_is_positive=bool(higher_is_positive), beta=float(beta)
        )
        self._grid = self._scoring.grid(int(bins))
        self._summary = Summary.merged(self._grid, [])
        self._negatives: list[float] = []
        self._positives: list[float] = []
        self._weighted: list[tuple[float, int, float]] = []

    def update(self, y_true: object, score: float, weight: float = 1.0) -> None:
        """Add one event. It is checked at once, and binned later with its neighbours."""
        buffer: list[Any]
        if type(score) is not float or not isfinite(score):
            score = _score(score)
        if weight != 1.0:
            buffer = self._weighted
            buffer.append((score, _label(y_true), _weight(weight)))
        else:
            positive = y_true == 1 or (y_true != 0 and _label(y_true))
            buffer = self._positives if positive else self._negatives
            buffer.append(score)
        if len(buffer) >= _BUFFER:
            self._flush()

    def update_many(
        self, y_true: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None
    ) -> None:
        """Add events from lists, arrays or series of equal length."""
        labels, values = _labels(y_true), _scores(scores, "scores")
        amounts = None if weights is None else _weights(weights)
        for name, column in (("y_true", labels), ("weights", amounts)):
            if column is not None and len(column) != len(values):
                raise StreamevalError(
                    f"{name} has {len(column)} values and scores has {len(values)}: "
                    "give one of each for every event"
                )
        self._add(values, labels, amounts)

    def merge(self, other: "Evaluator") -> Self:
        """Add the events of another evaluator, which is left as it is."""
        for name, mine, theirs in (
            ("bins", self._grid.bins, other._grid.bins),
            ("threshold", self._grid.threshold, other._grid.threshold),
            ("higher_is_positive", self._grid.higher_is_positive, other._grid.higher_is_positive),
        ):
            if mine != theirs:
                raise StreamevalError(
                    f"cannot merge evaluators with {name} {mine} and {theirs}: give both the same"
                )
        self._summary = Summary.merged(self._grid, [self._summary, other._flush()])
        return self

    def result(self, *, curves: bool = False) -> Result:
        """Every metric with its bounds and interval; on request, the curves and gains table."""
        return measure(Evidence(self._flush(), self._scoring), with_curves=curves)

    def to_bytes(self) -> bytes:
        """A versioned, checksummed form that every later release can read."""
        scoring, summary = self._scoring, StoredSummary.of(self._flush())
        stored = _Stored(
            scoring.threshold, scoring.higher_is_positive, scoring.beta, self._grid.bins, summary
        )
        return _MAGIC + bytes([_VERSION]) + zlib.compress(msgspec.msgpack.encode(stored), 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        head = len(_MAGIC)
        if data[:head] != _MAGIC or len(data) == head:
            raise StreamevalError("this is not a serialised evaluator: give what to_bytes returned")
        if data[head] > _VERSION:
            raise StreamevalError(
                f"the evaluator has the newer format {data[head]}: upgrade streameval to read it"
            )
        try:
            stored = msgspec.msgpack.decode(zlib.decompress(data[head + 1 :]), type=_Stored)
            summary = stored.summary.summary()
        except (zlib.error, msgspec.DecodeError, ValueError) as error:
            raise StreamevalError(f"the serialised evaluator is damaged: {error}") from None
        evaluator = cls(
            stored.threshold,
            higher_is_positive=stored.higher_is_positive,
            bins=stored.bins,
            beta=stored.beta,
        )
        evaluator._summary = summary
        return evaluator

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return type(self).from_bytes, (self.to_bytes(),)

    def _add(self, scores: Floats, labels: Labels, weights: Floats | None) -> None:
        for start in range(0, len(scores), _BLOCK):
            rows = slice(start, start + _BLOCK)
            amounts = None if weights is None else weights[rows]
            shift = self._summary.histogram.shift
            block = Summary.of(self._grid, scores[rows], labels[rows], amounts, shift=shift)
            self._summary = Summary.merged(self._grid, [self._summary, block])

    def _flush(self) -> Summary:
        if self._negatives or self._positives:
            sizes = len(self._negatives), len(self._positives)
            scores = np.fromiter(self._negatives + self._positives, np.float64, sum(sizes))
            self._add(scores, np.arange(2, dtype=np.int8).repeat(sizes), None)
            self._negatives, self._positives = [], []
        if self._weighted:
            scores, labels, weights = np.array(self._weighted).T
            self._add(scores, labels.astype(np.int8), weights)
            self._weighted = []
        return self._summary


def _label(value: object) -> int:
    if (label := DEFAULT_LABELS.get(label_text(value))) is None:
        raise StreamevalError(
            f"y_true is {shown(value)}: give 1, true or yes for positive, "
            "and 0, -1, false or no for negative"
        )
    return label


def _score(value: object) -> float:
    if isinstance(value, float | np.floating) and isfinite(value):
        return float(value)
    return float(_scores([value], "score")[0])


def _weight(value: object) -> float:
    if isinstance(value, float | int) and MIN_WEIGHT <= value <= MAX_WEIGHT:
        return float(value)
    return float(_weights([value])[0])


def _labels(y_true: ArrayLike) -> Labels:
    values = _column(y_true, "y_true", None)
    if values.dtype.kind in "biuf":
        positive = values == 1
        if np.count_nonzero(positive) == np.count_nonzero(values != 0):
            return positive.view(np.int8)
        if (positive | (values == 0) | (values == -1)).all():
            return positive.view(np.int8)
    return np.fromiter(map(_label, values.tolist()), np.int8, len(values))


def _scores(values: Any, name: str) -> Floats:
    return _within(_column(values, name, np.float64), -inf, inf, name, "finite numbers only")


def _weights(values: Any) -> Floats:
    weights = _column(values, "weights", np.float64)
    rule = f"numbers above 0 ({MIN_WEIGHT} to {MAX_WEIGHT})"
    low, high = np.nextafter([MIN_WEIGHT, MAX_WEIGHT], [0, inf])
    return _within(weights, low, high, "weights", rule)


def _within(values: Floats, low: float, high: float, name: str, rule: str) -> Floats:
    if len(values) and not (values.min() > low and values.max() < high):
        bad = int(((values > low) & (values < high)).argmin())
        raise StreamevalError(f"{name} holds {values[bad]} at position {bad}: give {rule}")
    return values


def _column(values: Any, name: str, dtype: type | None) -> Any:
    try:
        column = np.asarray(values, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise StreamevalError(f"{name} cannot be read: {error}") from None
    if column.ndim != 1:
        raise StreamevalError(
            f"{name} has the shape {column.shape}: give one value for each event "
            "(of predict_proba, the column [:, 1])"
        )
    return column

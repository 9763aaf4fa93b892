"""The statistics on their own, for one stream of labelled scores."""

import zlib
from math import isfinite
from struct import Struct
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streameval.errors import StreamevalError, shown
from streameval.report import Cutoff, Result
from streameval.stats.arguments import BETA, SCORE, WEIGHT, label, labels
from streameval.stats.arrays import NEGATIVE, POSITIVE, Floats, Labels
from streameval.stats.cutoffs import Goals, choose_cutoffs
from streameval.stats.histogram import MAX_BINS, MIN_BINS
from streameval.stats.labels import DEFAULT_LABELS
from streameval.stats.metric_inputs import MetricInputs
from streameval.stats.reference import Reference, parse_reference, reference_json
from streameval.stats.result import measure
from streameval.stats.scoring import Scoring
from streameval.stats.stored import StoredSummary
from streameval.stats.summary import Summary

_BUFFER = 32768
_BLOCK = 1 << 16  # a block of events that stays in the processor's cache
_UNIT = 1.0  # the default weight, which needs no check
_MAGIC, _VERSION = b"streameval", 2
_BYTES = bytes, bytearray, memoryview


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
            threshold = SCORE.one(threshold, "threshold")
        if not (isinstance(bins, int | np.integer) and MIN_BINS <= bins <= MAX_BINS):
            raise StreamevalError(f"bins is {shown(bins)}: give {MIN_BINS} to {MAX_BINS}")
        if not isinstance(higher_is_positive, bool | np.bool_):
            raise StreamevalError(
                f"higher_is_positive is {shown(higher_is_positive)}: give True or False"
            )
        self._scoring = Scoring(
            threshold=threshold,
            higher_is_positive=bool(higher_is_positive),
            beta=BETA.one(beta, "beta"),
        )
        self._grid = self._scoring.grid(int(bins))
        self._scores = SCORE._replace(grid=self._grid)
        self._summary = Summary.merged(self._grid, [])
        self._weighted: list[tuple[float, bool, float]] = []
        # One look-up both checks a label in its usual spellings and finds its class's scores.
        self._buffers: dict[object, list[Any]] = {NEGATIVE: [], POSITIVE: []}
        for spelling, code in [(-1, NEGATIVE), *DEFAULT_LABELS.items()]:
            self._buffers[spelling] = self._buffers[code]

    def update(self, y_true: object, score: float, weight: float = _UNIT) -> None:
        """Add one event. It is checked at once, and binned later with its neighbours."""
        try:
            buffer = self._buffers[y_true]
        except (KeyError, TypeError):
            buffer = self._buffers[label(y_true)]
        if not (isinstance(score, float) and isfinite(score)):
            score = self._scores.one(score, "score")
        if weight is _UNIT or (weight := WEIGHT.one(weight, "weight")) == 1.0:
            buffer.append(score)
        elif weight:
            self._weighted.append((score, buffer is self._buffers[POSITIVE], weight))
            buffer = self._weighted
        if len(buffer) >= _BUFFER:
            self._flush()

    def update_many(
        self, y_true: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None
    ) -> None:
        """Add events from lists, arrays or series of equal length. A weight of 0 adds nothing."""
        codes, values = labels(y_true), self._scores.many(scores, "scores")
        amounts = None if weights is None else WEIGHT.many(weights, "weights")
        for name, column in (("y_true", codes), ("weights", amounts)):
            if column is not None and len(column) != len(values):
                raise StreamevalError(
                    f"{name} has {len(column)} values and scores has {len(values)}: "
                    "give one of each for every event"
                )
        if amounts is not None and not amounts.min(initial=1):
            kept = amounts > 0
            values, codes, amounts = values[kept], codes[kept], amounts[kept]
        self._add(values, codes, amounts)

    def merge(self, other: "Evaluator") -> Self:
        """Add the events of another evaluator, which is left as it is."""
        if not isinstance(other, Evaluator):
            raise StreamevalError(f"cannot merge {shown(other)}: give an Evaluator")
        for name, mine, theirs in (
            ("bins", self._grid.bins, other._grid.bins),
            ("threshold", self._grid.threshold, other._grid.threshold),
            ("higher_is_positive", self._grid.higher_is_positive, other._grid.higher_is_positive),
        ):
            if mine != theirs:
                raise StreamevalError(
                    f"cannot merge evaluators with {name} {mine} and {theirs}: give both the same"
                )
        self._summary = Summary.merged(self._grid, [self._flush(), other._flush()])
        return self

    def result(self, *, curves: bool = False, reference: bytes | None = None) -> Result:
        """Every metric with its bounds and interval; on request, the curves and gains table.

        The content of a `reference` file adds `psi` and the estimates.
        """
        baseline = None if reference is None else self._fitting(reference).overall
        return measure(MetricInputs(self._flush(), self._scoring, baseline), with_curves=curves)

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
    ) -> dict[str, Cutoff | None]:
        """The best thresholds by `ks`, `f_beta` and `break_even`; and on request by `min_recall`,
        `min_precision` and `least_cost`. One that cannot be had is None."""
        goals = Goals(min_recall, min_precision, cost_fp, cost_fn)
        return choose_cutoffs(MetricInputs(self._flush(), self._scoring), goals)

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
        if not isinstance(data, _BYTES) or data[:head] != _MAGIC or len(data) == head:
            raise StreamevalError("this is not a serialised evaluator: give what to_bytes returned")
        if data[head] > _VERSION:
            raise StreamevalError(
                f"the evaluator has the newer format {data[head]}: upgrade streameval to read it"
            )
        try:
            stored = msgspec.msgpack.decode(zlib.decompress(data[head + 1 :]), type=_Stored)
            summary = stored.summary.summary()
        except (zlib.error, msgspec.DecodeError, ValueError) as error:
            raise StreamevalError(
                f"the serialised evaluator is damaged ({error}): use another copy"
            ) from None
        evaluator = cls(
            stored.threshold,
            higher_is_positive=stored.higher_is_positive,
            bins=stored.bins,
            beta=stored.beta,
        )
        evaluator._summary = Summary.merged(evaluator._grid, [summary])
        return evaluator

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return type(self).from_bytes, (self.to_bytes(),)

    def _fitting(self, content: bytes) -> Reference:
        if not isinstance(content, _BYTES):
            raise StreamevalError(
                f"reference is {shown(content)}: give the file's bytes, as from Path.read_bytes()"
            )
        reference = parse_reference(bytes(content), "what was given as reference")
        if problem := reference.misfit(self._scoring):
            raise StreamevalError(problem)
        return reference

    def _add(self, scores: Floats, codes: Labels, weights: Floats | None) -> None:
        for start in range(0, len(scores), _BLOCK):
            rows = slice(start, start + _BLOCK)
            amounts = None if weights is None else weights[rows]
            shift = self._summary.histogram.shift
            block = Summary.of(self._grid, scores[rows], codes[rows], amounts, shift=shift)
            self._summary = Summary.merged(self._grid, [self._summary, block])

    def _flush(self) -> Summary:
        classes = self._buffers[NEGATIVE], self._buffers[POSITIVE]
        if any(classes):
            # Packing turns a list into an array at twice numpy's own speed.
            scores = np.frombuffer(b"".join(Struct(f"{len(c)}d").pack(*c) for c in classes))
            self._add(scores, np.arange(2, dtype=np.int8).repeat(list(map(len, classes))), None)
            for buffer in classes:
                buffer.clear()
        if self._weighted:
            scores, codes, weights = np.array(self._weighted).T
            self._add(scores, codes.astype(np.int8), weights)
            self._weighted.clear()
        return self._summary

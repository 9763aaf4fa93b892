"""The statistics on their own, for one stream of labelled scores."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import isfinite, nan
from struct import Struct
from typing import Any, ClassVar, Self, TypeVar

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streameval.errors import StreamevalError, shown
from streameval.results import Cutoff, Result
from streameval.sketch.amounts import missing_sums
from streameval.sketch.arrays import NEGATIVE, POSITIVE
from streameval.sketch.class_summary import AnySummary
from streameval.sketch.stored import StoredSummary
from streameval.sketch.summary import WHOLE, Postings, Summary, SummaryTable
from streameval.stats.arguments import (
    AMOUNT,
    BETA,
    MAX_FPR,
    SCORE,
    WEIGHT,
    bin_count,
    label,
    labels,
    require_aligned,
    switch,
)
from streameval.stats.curves import Goals, choose_cutoffs
from streameval.stats.labels import DEFAULT_LABELS
from streameval.stats.measuring import measured
from streameval.stats.metric_inputs import MetricInputs
from streameval.stats.reference import Reference, fitting, reference_json
from streameval.stats.scoring import Scoring
from streameval.stats.settings import read_grades, read_points

T = TypeVar("T")
_VERSION = 3

_BUFFER = 32768
_BLOCK = 1 << 18  # events that are folded at once, which bounds the memory beside them
_UNIT = 1.0  # the default weight, which needs no check


class BaseEvaluator(ABC):
    """What the evaluators of a binary model and of a model with classes do alike.

    As bytes, each is its `_MAGIC`, a version, and compressed MessagePack, which has a checksum.
    """

    _MAGIC: ClassVar[bytes]
    _NAME: ClassVar[str]
    _scoring: Scoring

    def result(self, *, curves: bool = False, reference: bytes | None = None) -> Result:
        """Every metric with its bounds and interval; on request, the curves and gains table.

        With classes, these are the averages, the matrix, and each class against the rest. The
        content of a `reference` file adds `psi` and, for a binary model, the estimates.
        """
        baseline = None if reference is None else fitting(reference, self._scoring)
        return measured(self._flush(), self._scoring, baseline, curves=bool(curves))

    def reference(self) -> bytes:
        """These events as the content of a reference file."""
        return reference_json(Reference.of({None: self._flush()}, self._scoring))

    @abstractmethod
    def to_bytes(self) -> bytes: ...

    @classmethod
    @abstractmethod
    def from_bytes(cls, data: bytes) -> Self: ...

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return type(self).from_bytes, (self.to_bytes(),)

    @abstractmethod
    def _flush(self) -> AnySummary:
        """The summary of all events, once those in the buffer are added."""

    def _encoded(self, stored: msgspec.Struct) -> bytes:
        return self._MAGIC + bytes([_VERSION]) + zlib.compress(msgspec.msgpack.encode(stored), 1)

    @classmethod
    @contextmanager
    def _decoding(cls, given: object, kind: type[T]) -> Iterator[T]:
        """Read the bytes as a `kind`. A ValueError inside the block is damage too."""
        head = len(cls._MAGIC)
        data = bytes(given) if isinstance(given, bytes | bytearray | memoryview) else b""
        if not data.startswith(cls._MAGIC) or len(data) == head:
            raise StreamevalError(
                f"this is not a serialised {cls._NAME}: give what its to_bytes returned"
            )
        if data[head] > _VERSION:
            raise StreamevalError(
                f"the evaluator has the newer format {data[head]}: upgrade streameval to read it"
            )
        try:
            yield msgspec.msgpack.decode(zlib.decompress(data[head + 1 :]), type=kind)
        except (zlib.error, msgspec.DecodeError, ValueError) as error:
            raise StreamevalError(
                f"the serialised evaluator is damaged ({error}): use another copy"
            ) from None


class _Stored(msgspec.Struct, omit_defaults=True):
    threshold: float | None
    higher_is_positive: bool
    beta: float
    bins: int
    summary: StoredSummary
    points: dict[str, float] | None = None
    grades: list[dict[str, Any]] = []
    max_fpr: float | None = None
    has_amounts: bool = False


class Evaluator(BaseEvaluator):
    """Incremental metrics in bounded memory. Not safe to share between threads.

    >>> e = Evaluator(threshold=0.5)
    >>> e.update_many([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])
    >>> e.result().metrics["roc_auc"]
    0.75

    Bad input raises StreamevalError, a ValueError, and adds nothing.
    """

    _MAGIC, _NAME = b"streameval", "evaluator"

    def __init__(
        self,
        threshold: float | None = None,
        *,
        higher_is_positive: bool | None = None,
        bins: int = 4096,
        beta: float = 1.0,
        points: Mapping[str, float] | Sequence[float] | None = None,
        grades: Sequence[float | Mapping[str, object]] | None = None,
        max_fpr: float | None = None,
    ) -> None:
        """Higher scores are positive, unless `higher_is_positive` or `points` say otherwise."""
        scale = None if points is None else read_points(points)
        if higher_is_positive is None:
            higher_is_positive = not scale or scale.higher_is_positive
        if threshold is not None:
            threshold = SCORE.one(threshold, "threshold")
        self._scoring = Scoring(
            threshold=threshold,
            higher_is_positive=switch(higher_is_positive, "higher_is_positive"),
            beta=BETA.one(beta, "beta"),
            points=scale,
            grades=read_grades(grades),
            max_fpr=None if max_fpr is None else MAX_FPR.one(max_fpr, "max_fpr"),
        )
        for _, problem in self._scoring.contradictions():
            raise StreamevalError(problem)
        self._spec = self._scoring.spec(bin_count(bins))
        self._scores = SCORE._replace(spec=self._spec)
        self._table = SummaryTable(self._spec)
        self._weighted: list[tuple[float, bool, float, float]] = []
        # One look-up both checks a label in its usual spellings and finds its class's scores.
        self._buffers: dict[object, list[Any]] = {NEGATIVE: [], POSITIVE: []}
        for spelling, code in [(-1, NEGATIVE), *DEFAULT_LABELS.items()]:
            self._buffers[spelling] = self._buffers[code]

    def update(
        self, y_true: object, score: float, weight: float = _UNIT, amount: float | None = None
    ) -> None:
        """Add one event. It is checked at once, and binned later with its neighbours."""
        try:
            buffer = self._buffers[y_true]
        except (KeyError, TypeError):
            buffer = self._buffers[label(y_true)]
        if not (isinstance(score, float) and isfinite(score)):
            score = self._scores.one(score, "score")
        if (weight is _UNIT or (weight := WEIGHT.one(weight, "weight")) == 1.0) and amount is None:
            buffer.append(score)
        elif weight:
            if amount is not None:
                amount = AMOUNT.one(amount, "amount")
                self._count_amounts()
            is_positive = buffer is self._buffers[POSITIVE]
            self._weighted.append((score, is_positive, weight, nan if amount is None else amount))
            buffer = self._weighted
        if len(buffer) >= _BUFFER:
            self._flush()

    def update_many(
        self,
        y_true: ArrayLike,
        scores: ArrayLike,
        weights: ArrayLike | None = None,
        amounts: ArrayLike | None = None,
    ) -> None:
        """Add events from lists, arrays or series of equal length. A weight of 0 adds nothing."""
        codes, values = labels(y_true), self._scores.many(scores, "scores")
        mass = None if weights is None else WEIGHT.many(weights, "weights")
        money = None if amounts is None else AMOUNT.many(amounts, "amounts")
        require_aligned(len(values), y_true=codes, weights=mass, amounts=money)
        if money is not None:
            self._count_amounts()
        events = Postings(values, codes, mass, amounts=money)
        if mass is not None and mass.min(initial=1) == 0:
            events = events.take(mass.nonzero()[0])
        self._add(events)

    def merge(self, other: "Evaluator") -> Self:
        """Add the events of another evaluator, which is left as it is."""
        if not isinstance(other, Evaluator):
            raise StreamevalError(f"cannot merge {shown(other)}: give an Evaluator")
        for name, setting, other_setting in (
            ("bins", self._spec.bins, other._spec.bins),
            ("threshold", self._spec.threshold, other._spec.threshold),
            ("higher_is_positive", self._spec.higher_is_positive, other._spec.higher_is_positive),
            ("points", self._spec.points, other._spec.points),
            ("grades", self._spec.edges, other._spec.edges),
        ):
            if setting != other_setting:
                raise StreamevalError(
                    f"cannot merge evaluators with {name} {setting} and {other_setting}: "
                    "give both the same"
                )
        if other._scoring.amount:
            self._count_amounts()
        self._table.add_summaries({WHOLE: self._priced(other._flush())})
        return self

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
            scoring.threshold,
            scoring.higher_is_positive,
            scoring.beta,
            self._spec.bins,
            summary,
            msgspec.to_builtins(scoring.points),
            [*map(msgspec.to_builtins, scoring.grades)],
            scoring.max_fpr,
            bool(scoring.amount),
        )
        return self._encoded(stored)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with cls._decoding(data, _Stored) as stored:
            evaluator = cls(
                stored.threshold,
                higher_is_positive=stored.higher_is_positive,
                bins=stored.bins,
                beta=stored.beta,
                points=stored.points,
                grades=stored.grades,
                max_fpr=stored.max_fpr,
            )
            if stored.has_amounts:
                evaluator._count_amounts()
            evaluator._table.add_summaries({WHOLE: stored.summary.summary(evaluator._spec)})
        return evaluator

    def _count_amounts(self) -> None:
        if not self._scoring.amount:
            self._scoring = msgspec.structs.replace(self._scoring, amount="amount")
            self._spec = self._scoring.spec(self._spec.bins)
            held, self._table = self._table[WHOLE], SummaryTable(self._spec)
            self._table.add_summaries({WHOLE: self._priced(held)})

    def _priced(self, summary: Summary) -> Summary:
        """Once any event has had an amount, those of all the others are missing."""
        if not (key := self._spec.keys.get("amount")):
            return summary
        missing = missing_sums(float(summary.histogram.counts[POSITIVE].sum()))
        return summary._replace(further={key: missing, **summary.further})

    def _add(self, events: Postings) -> None:
        if events.amounts is None and self._spec.amount:
            events = events._replace(amounts=np.full(len(events.scores), nan))
        for start in range(0, len(events.scores), _BLOCK):
            self._table.fold(events.take(slice(start, start + _BLOCK)))

    def _flush(self) -> Summary:
        classes = self._buffers[NEGATIVE], self._buffers[POSITIVE]
        if any(classes):
            # Packing turns a list into an array at twice numpy's own speed.
            scores = np.frombuffer(
                b"".join(Struct(f"{len(buffer)}d").pack(*buffer) for buffer in classes)
            )
            self._add(Postings(scores, np.arange(2, dtype=np.int8).repeat(list(map(len, classes)))))
            for buffer in classes:
                buffer.clear()
        if self._weighted:
            scores, codes, weights, amounts = np.array(self._weighted).T
            mass = None if (weights == 1).all() else weights
            self._add(Postings(scores, codes.astype(np.int8), mass, amounts=amounts))
            self._weighted.clear()
        return self._table[WHOLE]

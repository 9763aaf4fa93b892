"""ROC AUC, KS and average precision as river metrics, for scores on any scale.

If events are reverted out of order, the scale can widen but may not narrow again. For an anomaly
filter, river hands over verdicts and not scores, so evaluate the detector inside it.
"""

import sys
import zlib
from collections.abc import Mapping
from importlib import import_module
from math import isfinite, nan
from struct import Struct
from typing import Any, ClassVar

import msgspec
import numpy as np
from river import base
from river.metrics.base import BinaryMetric

from streameval.errors import StreamevalError, shown
from streameval.sketch.arrays import NEGATIVE, POSITIVE
from streameval.sketch.binning import SQUARES
from streameval.sketch.histogram import EMPTY, UNBINNED, Histogram, Histograms
from streameval.stats.arguments import NARROW, SCORE, WEIGHT, bin_count
from streameval.stats.metric_loops import is_certain, measure_one

__all__ = ["KS", "ROCAUC", "AveragePrecision"]

_EVENT = Struct("<3d")  # score, label, weight
_FLOAT = np.dtype("<f8")
_BUFFER = 4096
_ONLY = np.zeros(1, np.int64)  # the slot of a table with one histogram
_VERSION = 2  # format 1 has the same layout, but its float32 events were widened by a cast
_SELECTORS = "river.bandit.", "river.model_selection.", "river.metrics.base.is_better_than"
_NEVER_ADDED = "an event was reverted that was not added: give revert what update was given"

_Rows = tuple[int, int, bytes]  # a histogram's shift, its number of columns, and those columns


class _BufferedHistogram:
    """A histogram that takes events in and out, in batches, and keeps no empty row."""

    def __init__(self, bins: int, rows: Histogram = EMPTY) -> None:
        self._bins, self._rows = bins, rows
        self._events, self._signs = bytearray(), list[float]()

    def add(self, event: bytes, sign: float) -> None:
        self._events += event
        self._signs.append(sign)
        if len(self._signs) >= _BUFFER:
            self.rows()

    def rows(self) -> Histogram:
        if self._signs:
            scores, labels, weights = np.frombuffer(self._events, _FLOAT).reshape(-1, 3).T.copy()
            amounts = None if (weights == 1).all() else weights
            codes, signs = labels.astype(np.int8), np.array(self._signs)
            # The limit comes last, so that scores which have left take up none of it.
            table = _table(self._rows, UNBINNED)
            table.fold(_ONLY, np.array([0, len(scores)]), scores, codes, amounts, signs)
            rows, shift = table[0]
            self._rows = _table(Histogram(rows[table[0].counts.any(axis=0)], shift), self._bins)[0]
            self._events, self._signs = bytearray(), []
        return self._rows

    def stored(self) -> _Rows:
        rows = self.rows()
        columns = rows.rows.T[:SQUARES].astype(_FLOAT)  # only intervals need squared weights
        return rows.shift, len(columns), columns.tobytes()

    @classmethod
    def restored(cls, bins: int, stored: _Rows) -> "_BufferedHistogram":
        shift, count, data = stored
        rows = np.frombuffer(data, _FLOAT).reshape(count, -1).T
        if count == SQUARES:
            rows = np.pad(rows, ((0, 0), (0, 3)))
        return cls(bins, Histogram(rows, shift))


def _table(histogram: Histogram, bins: int) -> Histograms:
    table = Histograms()
    table.extend([bins])
    table.add(_ONLY, Histograms.of([histogram]))
    return table


class _EventSet(msgspec.Struct, array_like=True):
    """How many events, and the sum of their checksums, which tells one set from another."""

    events: int = 0
    checksum: int = 0


class _RankMetric(BinaryMetric):
    """Rows that have merged cannot be split, so a window would keep the coarsest scale it ever had.

    Newer events therefore go into a second histogram too. Once all the older ones have been
    reverted, that one holds just the window, at the scale that the window needs, and takes over.
    """

    _needs: ClassVar[tuple[int, ...]] = NEGATIVE, POSITIVE
    _name: ClassVar[str]

    def __init__(self, *, pos_val: object = True, bins: int = 4096) -> None:
        self.pos_val, self.bins = pos_val, bin_count(bins)
        self._all, self._fresh = _BufferedHistogram(self.bins), _BufferedHistogram(self.bins)
        self._older, self._newer = _EventSet(), _EventSet()
        self._version = _VERSION

    def update(self, y_true: object, y_pred: object, w: float = 1.0) -> None:
        if event := self._event(y_true, y_pred, w):
            self._all.add(event, 1.0)
            self._fresh.add(event, 1.0)
            self._newer.events += 1
            self._newer.checksum += zlib.crc32(event)

    def revert(self, y_true: object, y_pred: object, w: float = 1.0) -> None:
        if not (event := self._event(y_true, y_pred, w)):
            return
        if not self._older.events:
            if not self._newer.events:
                raise StreamevalError(_NEVER_ADDED)
            self._newer.checksum += self._older.checksum
            self._older, self._newer, self._fresh = (
                self._newer,
                _EventSet(),
                _BufferedHistogram(self.bins),
            )
        self._all.add(event, -1.0)
        self._older.events -= 1
        self._older.checksum -= zlib.crc32(event)
        if not (self._older.events or self._older.checksum):
            self._all = _BufferedHistogram(self.bins, self._fresh.rows())

    def get(self) -> float:
        """NaN while the metric is undefined, but 0 to river's own selectors."""
        rows = self._all.rows()
        if rows.counts.min(initial=0) < 0:
            raise StreamevalError(_NEVER_ADDED)
        statistics, _ = measure_one(rows, True)
        bounds = statistics.ks_bounds if self._name == "ks" else statistics.roc_auc_bounds
        is_coarse = statistics.positives and statistics.negatives and not is_certain(bounds)
        if is_coarse or not all(statistics.tally(label).events for label in self._needs):
            # They rank by `get()` itself, with no hook, and expect the 0 of river's metrics.
            # A NaN crashes UCB, and makes the first arm the best model for as long as it lasts.
            caller = sys._getframe(1)
            name = f"{caller.f_globals.get('__name__')}.{caller.f_code.co_name}"
            return 0.0 if name.startswith(_SELECTORS) else nan
        value: float = getattr(statistics, self._name)
        return value

    @property
    def requires_labels(self) -> bool:
        return False

    def works_with(self, model: object) -> bool:
        kinds = "Classifier", "AnomalyDetector", "AnomalyFilter"
        if hasattr(base, "AnomalyDetector"):
            return isinstance(model, tuple(getattr(base, kind) for kind in kinds))
        inspect = import_module("river.utils.inspect")  # older releases have a test for each kind
        return any(getattr(inspect, f"is{kind.lower()}")(model) for kind in kinds)

    def __getstate__(self) -> tuple[object, bytes]:
        state = self.bins, self._all.stored(), self._fresh.stored(), self._older, self._newer
        return self.pos_val, bytes([self._version]) + zlib.compress(msgspec.json.encode(state), 1)

    def __setstate__(self, state: tuple[object, bytes]) -> None:
        self.pos_val, data = state
        self._version = data[0]
        if data[0] > _VERSION:
            raise StreamevalError(
                f"the metric has the newer format {data[0]}: upgrade streameval to read it"
            )
        try:
            self.bins, whole, fresh, self._older, self._newer = msgspec.json.decode(
                zlib.decompress(data[1:]), type=tuple[int, _Rows, _Rows, _EventSet, _EventSet]
            )
            self._all, self._fresh = (
                _BufferedHistogram.restored(self.bins, stored) for stored in (whole, fresh)
            )
        except (zlib.error, msgspec.DecodeError, ValueError) as error:
            raise StreamevalError(
                f"the pickled metric is damaged ({error}): use another copy"
            ) from None

    def _event(self, y_true: Any, y_pred: Any, w: float) -> bytes | None:
        """None for a weight of 0, which river allows."""
        if self.pos_val is True and y_true not in (1, 0, -1):
            raise StreamevalError(
                f"y_true is {shown(y_true)}: give True or False, "
                "or name the positive class with pos_val"
            )
        if not isinstance(y_pred, float) and isinstance(y_pred, dict | Mapping):
            y_pred = y_pred.get(self.pos_val, 0.0)  # a model leaves out a class it has not met
        if self._version == 1:  # or the events that it holds could not be reverted
            y_pred, w = (
                number.item() if isinstance(number, NARROW) else number for number in (y_pred, w)
            )
        if not (isinstance(y_pred, float) and isfinite(y_pred)):
            y_pred = SCORE.one(y_pred, "y_pred")
        if w == 0:
            return None
        label = POSITIVE if y_true == self.pos_val else NEGATIVE
        return _EVENT.pack(y_pred, label, 1.0 if w == 1 else WEIGHT.one(w, "w"))


class ROCAUC(_RankMetric):
    """The chance that a positive outranks a negative, with ties counted half.

    >>> metric = ROCAUC()
    >>> for y_true, y_pred in [(0, 0.001), (0, 0.004), (1, 0.003), (1, 0.008)]:
    ...     metric.update(y_true, y_pred)
    >>> metric
    ROCAUC: 75.00%
    """

    _name = "roc_auc"


class KS(_RankMetric):
    """The largest TPR - FPR over all cut-offs; signed, so a reversed model reads near 0."""

    _name = "ks"


class AveragePrecision(_RankMetric):
    """The step-wise area under the precision-recall curve."""

    _name = "average_precision"
    _needs = (POSITIVE,)

"""A Summary as plain data, for state files and serialised evaluators."""

import msgspec
import numpy as np

from streameval.stats.histogram import EXACT, Histogram
from streameval.stats.summary import FLAGGED, SUMS, Summary

_FLOAT = np.dtype("<f8")
_LINES = 5, 8  # two of edges and three of counts, then perhaps three of weights


class StoredSummary(msgspec.Struct, frozen=True, array_like=True):
    threshold: float
    exact: bool
    shift: int
    lines: int
    sums: bytes
    rows: bytes

    @classmethod
    def of(cls, summary: Summary) -> "StoredSummary":
        histogram = summary.histogram
        rows = np.vstack([histogram.low, histogram.high, histogram.mass], dtype=_FLOAT)
        sums = summary.sums.astype(_FLOAT).tobytes()
        return cls(
            summary.threshold, summary.exact, histogram.shift, len(rows), sums, rows.tobytes()
        )

    def summary(self) -> Summary:
        """Raises ValueError if the parts do not fit. One of format 1 is whole once merged."""
        if self.lines not in _LINES or not EXACT <= self.shift < 64:
            raise ValueError("its histogram has an unknown layout")
        rows = np.frombuffer(self.rows, _FLOAT).reshape(self.lines, -1)
        if len(sums := np.frombuffer(self.sums, _FLOAT)) not in (FLAGGED, SUMS):
            raise ValueError("its sums have an unknown layout")
        histogram = Histogram(rows[0], rows[1], rows[2:], self.shift)
        return Summary(histogram, sums, self.threshold, self.exact)

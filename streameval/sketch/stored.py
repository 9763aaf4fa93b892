"""A Summary as plain data, for state files and serialised evaluators."""

import msgspec
import numpy as np

from streameval.sketch.histogram import EXACT, Histogram
from streameval.sketch.summary import EARLIER_SUMS, SQUARED_WEIGHTS, SUMS, Summary
from streameval.sketch.tallies import likely_squares

_FLOAT = np.dtype("<f8")
_LINES = 2, 5, 8  # two of edges, perhaps three of counts, and perhaps three of weights


class StoredSummary(msgspec.Struct, frozen=True, array_like=True):
    threshold: float
    exact: bool
    shift: int
    lines: int
    sums: bytes
    rows: bytes
    further: dict[str, bytes] = {}
    counts: tuple[int, bytes] | None = None  # of a compact one, with their width
    squares: bytes = b""  # of the weights in each row; 0.2.0 kept only their totals

    @classmethod
    def of(cls, summary: Summary) -> "StoredSummary":
        histogram, counts = summary.histogram, None
        lines = [histogram.low, histogram.high]
        if (mass := histogram.mass).dtype.kind == "u":
            counts = mass.itemsize, mass.astype(f"<u{mass.itemsize}", copy=False).tobytes()
        else:
            lines.append(mass[:6])
        rows = np.vstack(lines, dtype=_FLOAT)
        sums = summary.sums.astype(_FLOAT).tobytes()
        further = {key: tally.astype(_FLOAT).tobytes() for key, tally in summary.further.items()}
        layout = summary.threshold, summary.exact, histogram.shift, len(rows)
        squares = mass[6:].astype(_FLOAT).tobytes()
        return cls(*layout, sums, rows.tobytes(), further, counts, squares)

    def summary(self) -> Summary:
        """Raises ValueError if the parts do not fit. An older one is whole once merged."""
        width, counts = self.counts or (0, b"")
        is_whole = self.lines in _LINES and (self.lines == 2) == (width in (1, 2, 4, 8))
        if not (is_whole and EXACT <= self.shift < 64):
            raise ValueError("its histogram has an unknown layout")
        rows = np.frombuffer(self.rows, _FLOAT).reshape(self.lines, -1)
        if len(sums := np.frombuffer(self.sums, _FLOAT)) not in (*EARLIER_SUMS, SUMS):
            raise ValueError("its sums have an unknown layout")
        mass = rows[2:]
        if self.lines == 2:
            mass = np.frombuffer(counts, f"<u{width}").reshape(3, rows.shape[1])
        elif self.squares:
            mass = np.vstack([mass, np.frombuffer(self.squares, _FLOAT).reshape(3, -1)])
        elif self.lines == 8:
            squares = map(likely_squares, mass[:3], mass[3:], sums[SQUARED_WEIGHTS])
            mass = np.vstack([mass, *squares])
        histogram = Histogram(rows[0], rows[1], mass, self.shift)
        further = {key: np.frombuffer(blob, _FLOAT) for key, blob in self.further.items()}
        return Summary(histogram, sums, self.threshold, self.exact, further)

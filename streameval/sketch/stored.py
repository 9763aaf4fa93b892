"""A Summary as plain data, for state files and serialised evaluators."""

import msgspec
import numpy as np

from streameval.sketch.arrays import Floats
from streameval.sketch.binning import COUNTS, EXACT, SQUARES, UNWEIGHTED_COLUMNS
from streameval.sketch.class_summary import ClassSummary
from streameval.sketch.histogram import Histogram
from streameval.sketch.old_summaries import EARLIER_SUMS, completed, likely_squares
from streameval.sketch.spec import SketchSpec
from streameval.sketch.summary import Summary
from streameval.sketch.sums import SQUARED_WEIGHTS, SUMS

_FLOAT = np.dtype("<f8")


class StoredSummary(msgspec.Struct, frozen=True, array_like=True):
    """`rows` holds so many `lines`: the lowest scores, the highest, perhaps three of counts, and
    perhaps three of weights. Counts with no weights are usually small integers, kept in `counts`
    with their width."""

    threshold: float | None
    exact: bool
    shift: int
    lines: int
    sums: bytes
    rows: bytes
    further: dict[str, bytes] = {}
    counts: tuple[int, bytes] | None = None
    squares: bytes = b""  # of the weights in each row; 0.2.0 kept only their totals
    traffic: "StoredSummary | None" = None

    @classmethod
    def of(cls, summary: Summary) -> "StoredSummary":
        histogram, counts = summary.histogram, None
        lines = np.ascontiguousarray(histogram.rows.T, _FLOAT)
        if not histogram.is_weighted and lines[COUNTS:].min(initial=0) >= 0:
            width = np.min_scalar_type(int(lines[COUNTS:].max(initial=0))).itemsize
            counts, lines = (width, lines[COUNTS:].astype(f"<u{width}").tobytes()), lines[:COUNTS]
        return cls(
            summary.threshold,
            summary.exact,
            histogram.shift,
            len(lines[:SQUARES]),
            summary.sums.astype(_FLOAT).tobytes(),
            lines[:SQUARES].tobytes(),
            {key: sums.astype(_FLOAT).tobytes() for key, sums in summary.further.items()},
            counts,
            lines[SQUARES:].tobytes(),
            summary.traffic and cls.of(summary.traffic),
        )

    def summary(self, spec: SketchSpec) -> Summary:
        """Raises ValueError if the parts do not fit."""
        sums = np.frombuffer(self.sums, _FLOAT)
        if len(sums) not in (*EARLIER_SUMS, SUMS):
            raise ValueError("its sums have an unknown layout")
        histogram = Histogram(self._rows(sums), self.shift)
        further = {key: np.frombuffer(blob, _FLOAT) for key, blob in self.further.items()}
        traffic = self.traffic.summary(spec) if self.traffic else None
        summary = Summary(histogram, sums, self.threshold, self.exact, further, traffic)
        return summary if len(sums) == SUMS else completed(summary, spec)

    def _rows(self, sums: Floats) -> Floats:
        width, counts = self.counts or (0, b"")
        is_whole = self.lines in (UNWEIGHTED_COLUMNS, SQUARES) and not width
        is_compact = self.lines == COUNTS and width in (1, 2, 4, 8)
        if not ((is_whole or is_compact) and EXACT <= self.shift < 64):
            raise ValueError("its histogram has an unknown layout")
        lines = [*np.frombuffer(self.rows, _FLOAT).reshape(self.lines, -1)]
        if is_compact:
            lines.extend(np.frombuffer(counts, f"<u{width}").reshape(3, -1))
        elif self.squares:
            lines.extend(np.frombuffer(self.squares, _FLOAT).reshape(3, -1))
        elif self.lines == SQUARES:
            totals = sums[SQUARED_WEIGHTS:][:3]
            lines.extend([*map(likely_squares, lines[COUNTS:], lines[COUNTS + 3 :], totals)])
        return np.stack(lines, axis=1, dtype=np.float64)


class StoredClasses(msgspec.Struct, frozen=True, array_like=True):
    """Most cells of a large matrix are empty, and only the others are listed."""

    classes: list[StoredSummary]
    lines: int
    cells: bytes
    outcomes: bytes
    loss: float
    thresholds: tuple[float, ...]

    @classmethod
    def of(cls, summary: ClassSummary) -> "StoredClasses":
        cells = np.flatnonzero(summary.outcomes.any(axis=0)).astype("<u4")
        outcomes = summary.outcomes[:, cells].astype(_FLOAT).tobytes()
        classes, lines = [*map(StoredSummary.of, summary.classes)], len(summary.outcomes)
        return cls(classes, lines, cells.tobytes(), outcomes, summary.loss, summary.thresholds)

    def summary(self, spec: SketchSpec) -> ClassSummary:
        """Raises ValueError if the parts do not fit."""
        if len(self.classes) != spec.classes:
            raise ValueError("its lists differ in length")
        cells, size = np.frombuffer(self.cells, "<u4"), len(self.classes) ** 2
        if self.lines not in (1, 2) or cells.max(initial=0) >= (2 if self.thresholds else size):
            raise ValueError("its matrix has an unknown layout")
        outcomes = np.zeros((self.lines, 2 if self.thresholds else size))
        outcomes[:, cells] = np.frombuffer(self.outcomes, _FLOAT).reshape(self.lines, len(cells))
        classes = tuple(map(StoredSummary.summary, self.classes, spec.of_classes))
        return ClassSummary(classes, outcomes, self.loss, self.thresholds)

"""Finding the rows in which scores crowd, so that another pass over the events can split them."""

from collections.abc import Iterable

import numpy as np

from streameval.sketch.arrays import NEGATIVE, POSITIVE, Floats, Ints
from streameval.sketch.binning import (
    BINS,
    COUNTS,
    EXACT,
    HIGH,
    LOW,
    SHIFT,
    SIZE,
    START,
    WEIGHTED_COLUMNS,
    WEIGHTS,
)
from streameval.sketch.class_summary import ClassTable
from streameval.sketch.compiled import compiled
from streameval.sketch.histogram import Split, edges_of
from streameval.sketch.summary import SummaryTable
from streameval.sketch.sums import CELL_WEIGHTS

WIDEST_BOUNDS = 0.05  # of a value that is still given
_HEAVY = 16  # such a row has so many events of one class, and so many times its even share of it
_TOLERANCE = 5e-4  # of AUC, that the heavy rows of a histogram may leave in doubt together
_PIECES = 2048  # that all the events of a histogram are split into at once
_MOST_PIECES = 1 << 16  # of all the splits of a model


def finer_splits(
    splits: tuple[Split, ...], tables: Iterable[SummaryTable | ClassTable]
) -> tuple[Split, ...]:
    """These splits, and one more for each crowded row of the tables.

    A row is left alone if it is already to be split. So is one that spans an edge, which it does
    only if it was made earlier, from events that cannot be read again.
    """
    for table in tables:
        for binary in table.classes if isinstance(table, ClassTable) else [table]:
            histograms = binary.histograms
            pieces = _pieces(histograms.rows, histograms.slots, histograms.edges, binary.sums)
            for row, count in pieces.tolist():
                low, high = histograms.rows[row, [LOW, HIGH]].tolist()
                edges = edges_of(splits)
                is_split = edges.searchsorted(low) < edges.searchsorted(high)
                if not is_split and len(edges) + count <= _MOST_PIECES:
                    splits = (*splits, Split(low, high, count))
    return splits


@compiled
def _pieces(rows: Floats, slots: Ints, edges: Floats, sums: Floats) -> Ints:
    """Each crowded row, with the number of pieces that its share of the events calls for."""
    weights = WEIGHTS if rows.shape[1] == WEIGHTED_COLUMNS else COUNTS
    found, size = np.empty((len(rows), 2), np.int64), 0
    for slot in range(len(slots)):
        start, bins = slots[slot, START], slots[slot, BINS]
        n = sums[slot, CELL_WEIGHTS] + sums[slot, CELL_WEIGHTS + 1]
        p = sums[slot, CELL_WEIGHTS + 2] + sums[slot, CELL_WEIGHTS + 3]
        if slots[slot, SHIFT] == EXACT or n <= 0 or p <= 0:
            continue
        size_before, doubt, largest = size, 0.0, 0.0
        for row in range(start, start + slots[slot, SIZE]):
            if max(rows[row, COUNTS + NEGATIVE], rows[row, COUNTS + POSITIVE]) < _HEAVY:
                continue
            negatives, positives = (
                rows[row, weights + NEGATIVE] / n,
                rows[row, weights + POSITIVE] / p,
            )
            share = max(
                negatives if rows[row, COUNTS + NEGATIVE] >= _HEAVY else 0.0,
                positives if rows[row, COUNTS + POSITIVE] >= _HEAVY else 0.0,
            )
            # In a crowd that is known, a segment is held to as much as a whole model is.
            is_in_crowd = len(edges) and edges[0] <= rows[row, HIGH] <= edges[-1]
            even_share = 1 / (max(bins, 2 * _PIECES) if is_in_crowd else bins)
            if share > _HEAVY * even_share and rows[row, LOW] < rows[row, HIGH]:
                doubt += negatives * positives / 2
                largest = max(largest, share if negatives and positives else 0.0)
                found[size, 0], found[size, 1] = row, int(share * _PIECES) + 2
                size += 1
        if doubt <= _TOLERANCE and largest <= WIDEST_BOUNDS:
            size = size_before
    return found[:size]

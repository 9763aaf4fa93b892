"""Finding the rows in which scores crowd, so that another pass over the events can split them.

A monitor chooses its pieces from the events that it has at the time, so their order can move a
figure by up to 1e-3. A fallback score that many events share looks like a crowd too.
"""

from collections.abc import Iterable, Iterator, Sequence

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
from streameval.sketch.compiled import compiled, inlined
from streameval.sketch.histogram import LEAST_WEIGHT, Split, edges_of
from streameval.sketch.summary import SummaryTable
from streameval.sketch.sums import CELL_WEIGHTS

WIDEST_BOUNDS = 0.05  # of a value that is still given
_FEWEST = 16  # events of one class, in a row that is crowded
_CROWDED = 16  # times its even share of that class
_STANDS_OUT = 8  # times a neighbour's events, with which any more than an even share is crowded
_TOLERANCE = 5e-4  # of AUC, that a histogram's crowded rows may leave in doubt
_FINE_BINS = 4096  # with fewer, a histogram is meant to be rough, so a small crowd is left alone
_PIECES = 2048  # that all the events of a histogram are split into at once
_FEWEST_PIECES = 8
_MOST_PIECES = 1 << 16  # of all the splits of a model, unless it has many tables
_PIECES_PER_TABLE = 4 * _PIECES


def finer_splits(
    splits: tuple[Split, ...], tables: Sequence[SummaryTable | ClassTable]
) -> tuple[Split, ...]:
    """These splits, and more for the crowded rows of the tables, the fullest first.

    A row is left alone if it is already to be split. So is one that spans an edge, which it does
    only if it was made earlier, from events that cannot be read again.
    """
    edges = edges_of(splits)
    wanted = (
        split
        for table in tables
        for binary in (table.classes if isinstance(table, ClassTable) else [table])
        for split in _crowded_rows(binary)
        if edges.searchsorted(split.low) == edges.searchsorted(split.high)
    )
    room, added = max(_MOST_PIECES, _PIECES_PER_TABLE * len(tables)) - len(edges), []
    for split in sorted(_without_overlaps(wanted), key=lambda split: -split.pieces):
        if split.pieces <= room:
            added.append(split)
            room -= split.pieces
    return (*splits, *added)


def with_room(splits: tuple[Split, ...]) -> tuple[Split, ...]:
    """Without the older half of the splits, if they leave no room for another crowd."""
    if sum(split.pieces for split in splits) + _PIECES_PER_TABLE > _MOST_PIECES:
        return splits[len(splits) // 2 :]
    return splits


def _without_overlaps(splits: Iterable[Split]) -> list[Split]:
    apart: list[Split] = []
    for split in sorted(splits):
        if apart and split.low <= apart[-1].high:
            low, high, pieces = apart[-1]
            apart[-1] = Split(low, max(high, split.high), max(pieces, split.pieces))
        else:
            apart.append(split)
    return apart


def _crowded_rows(table: SummaryTable) -> Iterator[Split]:
    held = table.histograms
    found = _pieces(held.rows, held.slots, held.edges, table.sums, table.spec.higher_is_positive)
    for row, pieces in found.tolist():
        yield Split(float(held.rows[row, LOW]), float(held.rows[row, HIGH]), pieces)


@compiled
def _pieces(
    rows: Floats, slots: Ints, edges: Floats, sums: Floats, higher_is_positive: bool
) -> Ints:
    """Each crowded row, with the number of pieces that its share of the events calls for."""
    weights = WEIGHTS if rows.shape[1] == WEIGHTED_COLUMNS else COUNTS
    found, size = np.empty((len(rows), 2), np.int64), 0
    for slot in range(len(slots)):
        first, bins = slots[slot, START], slots[slot, BINS]
        last = first + slots[slot, SIZE] - 1
        n = sums[slot, CELL_WEIGHTS] + sums[slot, CELL_WEIGHTS + 1]
        p = sums[slot, CELL_WEIGHTS + 2] + sums[slot, CELL_WEIGHTS + 3]
        if slots[slot, SHIFT] == EXACT or n <= 0 or p <= 0:
            continue
        size_before, tp, fp = size, 0.0, 0.0
        auc_doubt, is_urgent = 0.0, False
        for place in range(slots[slot, SIZE]):
            row = last - place if higher_is_positive else first + place  # strictest first
            negatives, positives = rows[row, weights + NEGATIVE], rows[row, weights + POSITIVE]
            tp, fp = tp + positives, fp + negatives
            share = max(
                negatives / n if rows[row, COUNTS + NEGATIVE] >= _FEWEST else 0.0,
                positives / p if rows[row, COUNTS + POSITIVE] >= _FEWEST else 0.0,
            )
            # In a crowd that is known, a segment is held to as much as a whole model is.
            is_in_crowd = len(edges) and edges[0] <= rows[row, HIGH] <= edges[-1]
            is_fine = is_in_crowd or bins >= _FINE_BINS
            even_share = 1 / (max(bins, _FINE_BINS) if is_fine else bins)
            if share <= even_share or rows[row, LOW] == rows[row, HIGH]:
                continue
            neighbour = min(_size(rows, max(row - 1, first)), _size(rows, min(row + 1, last)))
            stands_out = is_fine and _size(rows, row) > _STANDS_OUT * neighbour
            # Average precision turns on whether its positives come before its negatives, or after.
            best, worst = tp / max(tp + fp - negatives, LEAST_WEIGHT), tp / (tp + fp)
            sways_precision = positives / p * (best - worst) > 4 * even_share
            hides_ks = min(negatives / n, positives / p) > WIDEST_BOUNDS
            if stands_out or sways_precision or hides_ks or share > _CROWDED * even_share:
                auc_doubt += negatives * positives / (2 * n * p)
                is_urgent |= sways_precision or (
                    share > WIDEST_BOUNDS and negatives * positives > 0
                )
                found[size, 0], found[size, 1] = row, int(share * _PIECES) + _FEWEST_PIECES
                size += 1
        if auc_doubt <= _TOLERANCE and not is_urgent:
            size = size_before
    return found[:size]


@inlined
def _size(rows: Floats, row: int) -> float:
    return float(rows[row, COUNTS + NEGATIVE] + rows[row, COUNTS + POSITIVE])

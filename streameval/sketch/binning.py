"""The loops that put scores in the rows of histograms, and merge those rows.

Scores with equal `key >> shift` lie in one cell, and each cell that holds a score has a row. Some
`edges` may cut those cells further. The lowest and the highest score, which are its `ends`, have a
cell each. `histogram.py` describes the table that these loops work on.
"""

from typing import Any

import numpy as np

from streameval.sketch.arrays import Floats, Ints, Labels
from streameval.sketch.compiled import Dense, Written, compiled, inlined

EXACT = -1  # the shift of a histogram with a row for each distinct score

# The columns of a row. The last three each begin a triple, with one column for each label.
LOW, HIGH, COUNTS, WEIGHTS, SQUARES = 0, 1, 2, 5, 8
UNWEIGHTED_COLUMNS, WEIGHTED_COLUMNS = 5, 11
# The columns of a slot, which says where one histogram lies among the rows and how fine it is.
START, SIZE, ROOM, SHIFT, BINS = range(5)

_HALF, _ONE, _TAIL = np.array([0.5, 1.0, 2.0**-40]).view(np.int64).tolist()
_TAIL_SAVING = _TAIL - (_TAIL >> 5)
_KEY_OF_HALF = _HALF - _TAIL_SAVING
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, which spreads a run evenly
_LOWEST, _OUTSIDE, _HIGHEST = -(2**63), 1 - 2**63, 2**63 - 1  # cells that no key reaches
_FREE = -1
_MOST_HASHED = 1 << 16
_CHUNK = 2048  # events whose cells are worked out together, several at a time

Ends = tuple[float, float]


@inlined
def key(score: float) -> int:
    """A monotone map from finite floats to integers. Stored histograms depend on it.

    A float's IEEE bits already order it, on a logarithmic scale. Two changes suit that scale to
    scores: (0.5, 1] is measured from 1, so both ends of a probability are fine; and below 2^-40
    cells are 32 times wider, so a far tail cannot use up the rows. key(-x) is -key(x).
    """
    magnitude = abs(score)
    above_zero = _distance_key(min(magnitude, 0.5))
    below_one = _distance_key(min(max(1 - magnitude, 0.0), 0.5))
    above_one = max(_bits(magnitude) - _ONE, 0)
    unsigned: int = above_zero + (_KEY_OF_HALF - below_one) + above_one
    return -unsigned if score < 0 else unsigned


@inlined
def _distance_key(distance: float) -> int:
    bits = _bits(distance)
    return int(max(bits, (bits >> 5) + _TAIL_SAVING) - _TAIL_SAVING)


@inlined
def _bits(number: float) -> int:
    return int(np.float64(number).view(np.int64))


@inlined
def _cell(score: float, shift: int, edges: Floats, ends: Ends) -> int:
    if shift == EXACT:
        return _bits(score + 0.0)  # which makes -0.0 into 0.0
    edges_below, stop = 0, len(edges)
    while edges_below < stop:
        middle = (edges_below + stop) // 2
        if edges[middle] < score:
            edges_below = middle + 1
        else:
            stop = middle
    return _unless_at_an_end((key(score) >> shift) + edges_below, score, ends)


@inlined
def _unless_at_an_end(cell: int, score: float, ends: Ends) -> int:
    """A floor or a cap gives many events one score. In a row apart, they are seen to tie."""
    lowest, highest = ends
    if not lowest <= score <= highest:
        cell = _OUTSIDE
    if score == highest:
        cell = _HIGHEST
    if score == lowest:
        cell = _LOWEST
    return cell


@inlined
def _ends(rows: Floats, size: int) -> Ends:
    return (rows[0, LOW], rows[size - 1, HIGH]) if size else (np.inf, -np.inf)


@compiled
def fold(
    rows: Written[Floats],
    slots: Ints,
    edges: Floats,
    targets: Ints,
    starts: Ints,
    stops: Ints,
    scores: Dense[Floats],
    labels: Dense[Labels],
    weights: Floats,
    signs: Floats,
    is_plain: bool,
) -> Ints:
    """Count the events from each start to its stop in the rows of a target slot. Gives the places
    of those whose cell has no row. They are plain if every weight and every sign is 1."""
    missed, misses = np.empty(len(scores), np.int64), 0
    cells, found = np.empty(_CHUNK, np.int64), np.empty(_CHUNK, np.int32)
    for run in range(len(targets)):
        slot = slots[targets[run]]
        held, shift = rows[slot[START] : slot[START] + slot[SIZE]], slot[SHIFT]
        if len(held) > min(stops[run] - starts[run], _MOST_HASHED):
            held = held[:0]  # sorting the events is quicker than hashing so many rows
        ends = _ends(held, len(held))
        cell_at, row_at = _hash_table(held, shift, edges, ends)
        for first in range(starts[run], stops[run], _CHUNK):
            chunk = scores[first : min(first + _CHUNK, stops[run])]
            _find_cells(cells, chunk, shift, edges, ends)
            for place in range(len(chunk)):  # apart, so that no look-up waits for a count
                found[place] = row_at[_probe(cell_at, row_at, cells[place])]
            for place in range(len(chunk)):
                event, row = np.uint64(first + place), found[place]
                if row == _FREE:
                    missed[misses] = event
                    misses += 1
                elif is_plain:
                    _count(held, row, chunk[place], labels[event], 1.0, 1.0)
                else:
                    _count(held, row, chunk[place], labels[event], weights[event], signs[event])
    return missed[:misses]


@compiled
def _find_cells(
    cells: Written[Ints], scores: Dense[Floats], shift: int, edges: Floats, ends: Ends
) -> None:
    if shift == EXACT or len(edges):
        for place in range(len(scores)):
            cells[place] = _cell(scores[place], shift, edges, ends)
    else:  # with no branch in it, the processor does several steps of this at once
        for place in range(len(scores)):
            cells[place] = _unless_at_an_end(key(scores[place]) >> shift, scores[place], ends)


@compiled
def _hash_table(rows: Floats, shift: int, edges: Floats, ends: Ends) -> tuple[Ints, Any]:
    """The cell and the row at each place, of which most are free."""
    size = 1
    while size <= 4 * len(rows):
        size *= 2
    cell_at, row_at = np.empty(size, np.int64), np.full(size, _FREE, np.int32)
    for row in range(len(rows)):
        cell = _cell(rows[row, LOW], shift, edges, ends)
        place = _probe(cell_at, row_at, cell)
        cell_at[place], row_at[place] = cell, row
    return cell_at, row_at


@inlined
def _probe(cell_at: Ints, row_at: Any, cell: int) -> Any:
    """The cell's place in the hash table, or else the free place that it would take."""
    size = np.uint64(len(row_at))
    place = (np.uint64(cell) * _GOLDEN >> np.uint64(32)) * size >> np.uint64(32)
    while row_at[place] != _FREE and cell_at[place] != cell:
        place = (place + np.uint64(1)) & (size - np.uint64(1))
    return place


@inlined
def _count(
    rows: Written[Floats], row: Any, score: float, label: Any, weight: float, sign: float
) -> None:
    row, label = np.uint32(row), np.uint8(label)  # a signed index is checked for being negative
    if not rows[row, LOW] <= score <= rows[row, HIGH]:
        score += 0.0
        rows[row, LOW], rows[row, HIGH] = (
            min(rows[row, LOW], score),
            max(rows[row, HIGH], score),
        )
    rows[row, COUNTS + label] += sign
    if rows.shape[1] == WEIGHTED_COLUMNS:
        rows[row, WEIGHTS + label] += sign * weight
        rows[row, SQUARES + label] += sign * weight * weight


@compiled
def as_rows(
    rows: Written[Floats],
    events: Ints,
    scores: Floats,
    labels: Labels,
    weights: Floats,
    signs: Floats,
) -> None:
    """Put each of these events in an empty row of its own."""
    for row in range(len(events)):
        event = events[row]
        rows[row, LOW] = rows[row, HIGH] = score = scores[event] + 0.0
        _count(rows, row, score, labels[event], weights[event], signs[event])


@compiled
def merge(
    rows: Written[Floats],
    slots: Written[Ints],
    edges: Floats,
    targets: Ints,
    other_rows: Floats,
    other_slots: Ints,
) -> None:
    """Add each of the other histograms to that in its target slot, which must have the room."""
    for other in range(len(targets)):
        slot, start = slots[targets[other]], other_slots[other, START]
        others = other_rows[start : start + other_slots[other, SIZE]]
        if not len(others):
            continue
        room = rows[slot[START] : slot[START] + slot[ROOM]]
        size, shift = slot[SIZE], max(slot[SHIFT], other_slots[other, SHIFT])
        (lowest, highest), (low, high) = _ends(room, size), _ends(others, len(others))
        ends = min(lowest, low), max(highest, high)
        if shift > slot[SHIFT] or ends != (lowest, highest):
            size = _coarsen(room, size, shift, edges, ends)
        both = np.empty((size + len(others), rows.shape[1]))
        size = _interleave(both, room, size, others, shift, edges, ends)
        if size > slot[BINS]:
            shift = _fitting_shift(both, size, shift, slot[BINS])
            size = _coarsen(both, size, shift, edges, ends)
        _copy(room, 0, both, 0, size)
        slot[SIZE], slot[SHIFT] = size, shift


@compiled
def _interleave(
    both: Written[Floats],
    rows: Floats,
    size: int,
    others: Floats,
    shift: int,
    edges: Floats,
    ends: Ends,
) -> int:
    """Merge two ascending runs of rows into `both`, and give the number of rows in that."""
    row = filled = 0
    for other in range(len(others)):
        first = row
        while row < size and rows[row, LOW] <= others[other, LOW]:
            row += 1
        _copy(both, filled, rows, first, row - first)
        filled += row - first
        filled = _append(both, filled, others, other, shift, edges, ends)
        while row < size and _joins(both, filled - 1, rows[row, LOW], shift, edges, ends):
            _join(both, filled - 1, rows, row)
            row += 1
    _copy(both, filled, rows, row, size - row)
    return filled + size - row


@compiled
def _coarsen(rows: Written[Floats], size: int, shift: int, edges: Floats, ends: Ends) -> int:
    """Join the rows that share a cell at this shift, and give the number of rows left."""
    filled = 0
    for row in range(size):
        filled = _append(rows, filled, rows, row, shift, edges, ends)
    return filled


@inlined
def _append(
    rows: Written[Floats],
    size: int,
    others: Floats,
    other: int,
    shift: int,
    edges: Floats,
    ends: Ends,
) -> int:
    """Put another row after these, or into the last of them. Gives their new number."""
    if size and _joins(rows, size - 1, others[other, LOW], shift, edges, ends):
        _join(rows, size - 1, others, other)
        return size
    for column in range(rows.shape[1]):
        rows[size, column] = others[other, column]
    return size + 1


@inlined
def _joins(rows: Floats, row: int, score: float, shift: int, edges: Floats, ends: Ends) -> bool:
    """Whether a score, which is not below a row, belongs in it. One that was made before there
    were these edges can span several cells."""
    high = rows[row, HIGH]
    return bool(
        score <= high or _cell(score, shift, edges, ends) == _cell(high, shift, edges, ends)
    )


@inlined
def _join(rows: Written[Floats], row: int, others: Floats, other: int) -> None:
    rows[row, HIGH] = max(rows[row, HIGH], others[other, HIGH])
    for column in range(COUNTS, rows.shape[1]):
        rows[row, column] += others[other, column]


@compiled
def _fitting_shift(rows: Floats, size: int, shift: int, bins: int) -> int:
    """The smallest shift, from the given one up, at which the rows lie in at most `bins` cells."""
    keys = np.empty(size, np.int64)
    for row in range(size):
        keys[row] = key(rows[row, LOW])
    smallest, largest = max(shift, 0), 63
    while smallest < largest:
        middle, cells = (smallest + largest) // 2, 1
        for row in range(1, size):
            if keys[row] >> middle != keys[row - 1] >> middle:
                cells += 1
        if cells > bins:
            smallest = middle + 1
        else:
            largest = middle
    return smallest


@inlined
def _copy(target: Written[Floats], first: int, source: Floats, start: int, size: int) -> None:
    """Copy `size` rows. Both arrays are contiguous, so those are one run of numbers."""
    width = target.shape[1]
    to, since = np.uint64(first * width), np.uint64(start * width)
    for place in range(np.uint64(size * width)):
        target.flat[to + place] = source.flat[since + place]


@compiled
def respaced(rows: Written[Floats], slots: Written[Ints]) -> Floats:
    """The rows, laid out again so that each histogram has the ROOM that its slot says."""
    total = 0
    for slot in range(len(slots)):
        total += slots[slot, ROOM]
    spaced, start = np.empty((total, rows.shape[1])), 0
    for slot in range(len(slots)):
        _copy(spaced, start, rows, slots[slot, START], slots[slot, SIZE])
        slots[slot, START] = start
        start += slots[slot, ROOM]
    return spaced


@compiled
def reserve(slots: Written[Ints], edges: int, targets: Ints, other_slots: Ints) -> bool:
    """Raise the ROOM of the slots that a merge could overfill. Says whether there were any."""
    is_short = False
    for other in range(len(targets)):
        slot = slots[targets[other]]
        most = slot[BINS] + edges + 2  # for the ends
        if min(slot[SIZE] + other_slots[other, SIZE], most) > slot[ROOM]:
            slot[ROOM] = min(slot[SIZE] + slot[SIZE] // 4 + other_slots[other, SIZE], most)
            is_short = True
    return is_short

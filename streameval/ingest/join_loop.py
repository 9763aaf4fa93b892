"""The rules of the join, applied a row at a time.

An id lives until it times out, and may then be used again. Each such life has an entry.

A retry must be told from another prediction under the same id, such as an account's next score.
The other prediction is rejected whole. So is a later label that could be for either, and one that
has already replaced another is withdrawn.
"""

from math import isnan
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streameval.events.batch import NO_TIME
from streameval.panes.changes import NEW, UNRANKED
from streameval.sketch.arrays import NEGATIVE, UNLABELLED, WITHDRAWN, Ints, Labels, Mask
from streameval.sketch.compiled import Written, compiled
from streameval.storage.id_entries import (
    BLOCKED,
    KINDS,
    OUTCOME_HAD_SCORE,
    RELABELLED,
    RESCORED,
    REUSED,
    SCORED,
    SCORED_WITH_TIME,
    SHARED,
    UNDATED_NEGATIVE,
    UNSCORED,
)

Records = NDArray[Any]
Row: TypeAlias = Any  # a record of the type ROW
Entry: TypeAlias = Any  # and one of ENTRY


def _fields(kind: str, *names: str) -> list[tuple[str, str]]:
    return [(name, kind) for name in names]


ENTRY = np.dtype(
    _fields("i8", "model", "high", "low", "arrived", "label", "label_time", "kind", "timestamp")
    + _fields("f8", "score")
    + _fields("i4", "earlier")  # the place of the entry of this id's previous life
    + _fields("?", "has_changed"),
    align=True,
)
ROW = np.dtype(
    _fields("i8", "model", "high", "low", "arrived", "timed_out", "trimmed")
    + _fields("i8", "timestamp")  # its own time, or NO_TIME
    + _fields("i8", "first_known")  # of a shared label: when the champion first had its id, or 0
    + _fields("i8", "label_time")  # its own, or else its arrival; 0 if its model is not told
    + _fields("f8", "score")  # NaN for a label on its own
    + _fields("i1", "label")
    + _fields("?", "is_named", "is_shared", "is_blocked", "is_undated")
    # The rest is what the join makes of it, and how its entry stood before and stands after it.
    + _fields("?", "begins", "predicts", "is_matched", "has_score")
    + _fields("i1", "outcome", "had_label", "has_label")
    + _fields("i1", "waiting_predictions", "waiting_labels")  # how many more there are
    + _fields("i8", "entry"),
    align=True,
)
EARLIEST = 1  # a label_time before any other
NONE = -1  # in place of an entry's place
# How far apart a prediction and its retry may be: with the same score, and with another.
_RESENT_WITHIN, _RESCORED_WITHIN = 12 * 3600 * 10**6, 1800 * 10**6
_TAKE, _REJECT, _REJECT_AND_WITHDRAW = range(3)

# What became of a row. Those before DUPLICATE are accepted.
OUTCOMES = range(7)
COMPLETE, WAITING, JOINED, CORRECTED, DUPLICATE, TOO_HEAVY, AMBIGUOUS = OUTCOMES


@compiled
def follow_rows(
    rows: Written[Records],
    entries: Written[Records],
    count: int,
    slots: Written[NDArray[np.int32]],
    truth: Written[Ints],
    had_truth: Written[Ints],
    has_truth: Written[Ints],
    join_timeout: int,
) -> int:
    """Enter each row in its entry, and give how many entries there then are.

    At first there are `count`, with each id's in order, and the hash table `slots` is empty.
    `has_truth` comes with the classes that each row brings.
    """
    for place in range(count):
        entry = entries[place]
        slot = _slot(entry.model, entry.high, entry.low, entries, slots)
        entry.earlier, entry.has_changed = slots[slot], False
        slots[slot] = place
    for number in range(len(rows)):
        row, slot, place = rows[number], NONE, NONE
        if row.is_named:
            slot = _slot(row.model, row.high, row.low, entries, slots)
            place = _entry_of(row, entries, slots[slot], join_timeout)
        if place == NONE:
            place, count = count, count + 1
            _begin(entries[place], row)
            if row.is_named:
                entries[place].earlier = slots[slot]
                slots[slot] = place
        row.entry = place
        if row.is_undated and row.label != UNLABELLED:
            _date_label(row, entries[place])
        if row.label_time and row.label_time < entries[place].label_time:
            row.label = UNLABELLED  # a later one is known, so this is as good as a duplicate

        has_same_classes = True
        for word in range(truth.shape[1]):
            had_truth[number, word] = truth[place, word]
            has_same_classes &= has_truth[number, word] == truth[place, word]
        ruling = _enter(row, entries[place], has_same_classes)
        for word in range(truth.shape[1]):
            if ruling == _REJECT_AND_WITHDRAW:
                truth[place, word] = 0
            elif ruling == _TAKE and row.label != UNLABELLED:
                truth[place, word] = has_truth[number, word]
            has_truth[number, word] = truth[place, word]
    return count


@compiled
def give_ranks(
    labels: Labels,
    previous: Labels,
    backfills: Mask,
    models: Ints,
    entries: Ints,
    held: Written[Ints],
    ranked: Written[Ints],
    ranks: Written[Ints],
) -> None:
    """Give each change its place in its model's order of getting a label.

    `held` has the place of each entry, and `ranked` how many places each model has given.
    """
    for change in range(len(labels)):
        entry, model = entries[change], models[change]
        had_none = previous[change] == NEW or previous[change] == UNLABELLED
        if had_none and labels[change] != UNLABELLED and not backfills[change]:
            held[entry] = ranked[model]
            ranked[model] += 1
        ranks[change] = held[entry]
        if labels[change] == UNLABELLED:  # a withdrawn label leaves the place that it had
            held[entry] = UNRANKED


@compiled
def _slot(model: int, high: int, low: int, entries: Records, slots: NDArray[np.int32]) -> int:
    """The slot that holds the latest entry of an id, or else the free one for it."""
    slot = (low + model * 0x9E3779B1) & (len(slots) - 1)
    while slots[slot] != NONE:
        entry = entries[slots[slot]]
        if entry.high == high and entry.low == low and entry.model == model:
            break
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@compiled
def _entry_of(row: Row, entries: Records, latest: int, join_timeout: int) -> int:
    """The place of the entry that a row belongs to, or NONE if it begins a new one."""
    # A prediction with its own time is known by the two together, for as long as it is kept.
    place = NONE if row.timestamp == NO_TIME else latest
    while place != NONE and _timestamp(entries[place]) != row.timestamp:
        place = entries[place].earlier
    if place != NONE and entries[place].arrived > row.trimmed:
        return place
    if latest == NONE or entries[latest].arrived <= row.timed_out:
        return NONE
    made = row.arrived if row.timestamp == NO_TIME else row.timestamp
    is_first_score = not isnan(row.score) and not _has_score(entries[latest])
    if is_first_score and made - entries[latest].arrived > join_timeout:
        return NONE  # the label that waits there is of an earlier prediction
    return latest


@compiled
def _begin(entry: Entry, row: Row) -> None:
    entry.model, entry.high, entry.low = row.model, row.high, row.low
    entry.arrived, entry.label, entry.kind = row.arrived, UNLABELLED, UNSCORED
    entry.score, entry.timestamp, entry.label_time = 0.0, 0, 0
    entry.has_changed = row.begins = row.is_named
    if row.first_known and row.timed_out < row.first_known < row.arrived:
        entry.arrived = row.first_known


@compiled
def _date_label(row: Row, entry: Entry) -> None:
    """An extract often dates only its positives. A negative that an id begins with then says no
    more than that nothing has happened yet, so it is older than any label with a time."""
    if row.label != NEGATIVE:
        entry.kind, entry.has_changed = entry.kind & ~UNDATED_NEGATIVE, row.is_named
    elif entry.label == UNLABELLED or entry.kind & UNDATED_NEGATIVE:
        entry.kind |= UNDATED_NEGATIVE
        row.label_time = EARLIEST


@compiled
def _enter(row: Row, entry: Entry, has_same_classes: bool) -> int:
    """Take a row's score and label into its entry, unless it is ambiguous. Gives the ruling."""
    kind, had_score, row.had_label = entry.kind, _has_score(entry), entry.label
    was_waiting = _waits_for_a_label(entry)
    was_unmatched = row.is_named and not row.begins and kind & KINDS == UNSCORED
    relabels = row.label != UNLABELLED and not (row.label == entry.label and has_same_classes)

    if isnan(row.score):
        ruling = _on_label(entry) if relabels else _TAKE
        if row.is_shared and not had_score:
            entry.kind |= SHARED
    elif had_score:
        ruling = _on_second_score(row, entry, relabels)
    else:
        ruling, row.predicts = _TAKE, True
        entry.score, entry.timestamp = row.score, row.timestamp
        entry.kind = entry.kind & ~KINDS | (
            SCORED if row.timestamp == NO_TIME else SCORED_WITH_TIME
        )
        if row.is_blocked:
            entry.kind |= BLOCKED
    if ruling == _TAKE and row.label != UNLABELLED and row.label_time > entry.label_time:
        entry.label_time, entry.has_changed = row.label_time, row.is_named
    if ruling == _REJECT_AND_WITHDRAW:
        entry.label = WITHDRAWN
    elif ruling == _TAKE and relabels:
        entry.label = row.label
    if row.is_named and (entry.kind != kind or (ruling == _TAKE and relabels)):
        entry.has_changed = True

    row.has_score, row.has_label = _has_score(entry), entry.label
    is_waiting = row.is_named and _waits_for_a_label(entry)
    is_unmatched = row.is_named and entry.kind & KINDS == UNSCORED
    if entry.arrived > row.timed_out:  # one that has timed out is counted as such
        row.waiting_predictions = _step(was_waiting, is_waiting)
        row.waiting_labels = _step(was_unmatched, is_unmatched)
    is_shared_label = row.is_shared and row.label != UNLABELLED and ruling == _TAKE
    is_late_score = row.predicts and row.had_label != UNLABELLED
    row.is_matched = (is_shared_label and had_score) or is_late_score

    if not had_score and row.had_label == UNLABELLED:
        row.outcome = WAITING if is_waiting or is_unmatched else COMPLETE
    elif ruling != _TAKE:
        row.outcome = AMBIGUOUS
    elif row.predicts or (relabels and row.had_label == UNLABELLED):
        row.outcome = JOINED
    else:
        row.outcome = CORRECTED if relabels else DUPLICATE
    return ruling


@compiled
def _on_label(entry: Entry) -> int:
    """The ruling on a label that comes on its own, and is not the one that the entry has."""
    has_label = entry.label != UNLABELLED
    if entry.kind & REUSED or (has_label and entry.kind & RESCORED):
        return _REJECT
    if has_label:
        entry.kind |= RELABELLED
    return _TAKE


@compiled
def _on_second_score(row: Row, entry: Entry, relabels: bool) -> int:
    """The ruling on a score for an entry that has one. It may leave a mark there."""
    both_have_times = row.timestamp != NO_TIME and _timestamp(entry) != NO_TIME
    if both_have_times and row.timestamp == entry.timestamp:
        return _TAKE
    apart = abs(row.timestamp - entry.timestamp if both_have_times else row.arrived - entry.arrived)
    has_label = entry.label != UNLABELLED
    if _is_same(row.score, entry.score):
        if not both_have_times or apart <= _RESENT_WITHIN:
            return _TAKE
        # A table of outcomes may repeat the score beside the time of the label.
        # A coarse score may also come twice by chance, so it cannot vouch for a correction.
        corrects = relabels and rounded(row.score, 4) != row.score
        may_be_outcome = not has_label or corrects or entry.kind & OUTCOME_HAD_SCORE != 0
        if row.label == UNLABELLED or not may_be_outcome or entry.kind & REUSED:
            return _REJECT
        entry.kind |= OUTCOME_HAD_SCORE
        return _TAKE
    is_retry = apart <= _RESCORED_WITHIN and not (relabels and has_label)
    if is_retry and both_have_times:
        return _TAKE
    if has_label and entry.kind & RELABELLED:
        entry.kind = entry.kind & ~RELABELLED | REUSED
        return _REJECT_AND_WITHDRAW
    entry.kind |= RESCORED if is_retry else REUSED
    return _TAKE if is_retry else _REJECT


@compiled
def _is_same(score: float, other: float) -> bool:
    """Either may have been rounded: a probability to two decimals, and points to none."""
    apart = abs(score - other)
    if apart <= 1e-3 * abs(score) or apart <= 1e-3 * abs(other):
        return True
    for places in range(0 if abs(score) >= 50 else 2, 8):
        if rounded(score, places) == other or rounded(other, places) == score:
            return True
    return False


@compiled
def rounded(score: float, places: int) -> float:
    """As Python's `round`. numba's multiplies first, and so takes 0.615 for a half."""
    scale = 10.0**places
    steps: float = np.floor(score * scale)
    coarse = np.float64(np.float32(score))  # each part of the score has an exact product
    excess = coarse * scale - (steps + 0.5) + (score - coarse) * scale
    if excess > 0 or (excess == 0 and steps % 2 == 1):
        steps += 1
    return steps / scale


@compiled
def _has_score(entry: Entry) -> bool:
    has_score: bool = entry.kind & KINDS == SCORED or entry.kind & KINDS == SCORED_WITH_TIME
    return has_score


@compiled
def _waits_for_a_label(entry: Entry) -> bool:
    waits: bool = _has_score(entry) and entry.label == UNLABELLED and entry.kind & BLOCKED == 0
    return waits


@compiled
def _timestamp(entry: Entry) -> int:
    """The time that its prediction brought itself, or NO_TIME."""
    timestamp: int = entry.timestamp if entry.kind & KINDS == SCORED_WITH_TIME else NO_TIME
    return timestamp


@compiled
def _step(was: bool, now: bool) -> int:
    """By how much a count of the entries that are so has changed."""
    if was == now:
        return 0
    return 1 if now else -1

"""Which entry each row belongs to. An id lives until it times out, and may then be used again."""

from typing import Any, NamedTuple

import numpy as np

from streameval.events.batch import NO_TIME
from streameval.panes.axes import FIRST, LAST
from streameval.sketch.arrays import Ints, Mask
from streameval.storage.id_entries import (
    ARRIVED,
    HIGH,
    KIND,
    LOW,
    TIME,
    Entries,
    IdExpiry,
    blank,
    is_scored,
    is_stamped,
    joined,
)
from streameval.storage.id_index import IdIndex


class Arrival(NamedTuple):
    """When some rows came and under which `IdExpiry`: each is one value, or one for each row.

    A label does not join a prediction that was made over `patience` after the label came.
    """

    time: Any
    timed_out: Any = FIRST
    unkept: Any = LAST
    backfill: Any = False
    shared: Any = False
    patience: Any = LAST

    def of(self, rows: Ints) -> "Arrival":
        return Arrival._make(
            column[rows] if np.ndim(column) else np.full(len(rows), column) for column in self
        )


class IdGenerations(NamedTuple):
    entries: Entries  # as they were before these rows; the first `known` come from the index
    known: int
    of_row: Ints


def id_generations(
    index: IdIndex, hashes: Ints, scored: Mask, stamps: Ints, arrival: Arrival
) -> IdGenerations:
    """`stamps` are the times that predictions brought themselves, and NO_TIME elsewhere."""
    ids, firsts, id_of_row = _distinct(hashes)
    known, owners = _known(index, ids, stamps, arrival)
    count = known.shape[1]

    # Nearly always, an id has one entry, which outlives all these rows.
    generation, born = np.full(len(firsts), -1), arrival.time[firsts]
    generation[owners], born[owners] = np.arange(count), known[ARRIVED]
    tangled = np.bincount(owners, minlength=len(firsts)) > 1
    tangled[id_of_row[arrival.timed_out >= born[id_of_row]]] = True
    made = np.where(stamps == NO_TIME, arrival.time, stamps)
    if (is_late := scored & (made - born[id_of_row] > arrival.patience)).any():
        has_score = np.zeros(len(firsts), np.bool_)
        has_score[owners] = is_scored(known[KIND])
        tangled[id_of_row[is_late & ~has_score[id_of_row]]] = True
    fresh = ((generation < 0) & ~tangled).nonzero()[0]
    generation[fresh] = count + np.arange(len(fresh))
    of_row, beginners = generation[id_of_row], firsts[fresh]
    if tangled.any():
        rows, tracker = tangled[id_of_row].nonzero()[0], _Tracker(count + len(fresh))
        tracker.recall(known, owners, tangled[owners].nonzero()[0])
        stale = (made - arrival.patience)[rows]
        columns = rows, id_of_row[rows], scored[rows], stamps[rows], stale, *arrival.of(rows)[:3]
        of_row[rows] = [*map(tracker.generation, *(column.tolist() for column in columns))]
        beginners = np.append(beginners, tracker.beginners).astype(np.int64)

    new = blank(len(beginners))
    new[HIGH], new[LOW] = hashes.take(beginners, axis=1)
    new[ARRIVED] = arrival.time[beginners]
    return IdGenerations(joined([known, new]) if count else new, count, of_row)


def births(index: IdIndex, hashes: Ints, timed_out: int) -> Ints:
    """When the present life of each of these ids began, or NO_TIME if it has none."""
    ids, _, id_of_row = _distinct(hashes)
    expiry = Arrival(0, timed_out).of(np.zeros(1, np.int64))
    known, owners = _known(index, ids, np.zeros(0, np.int64), expiry)
    born = np.full(ids.shape[1], NO_TIME)
    born[owners] = known[ARRIVED]
    return born[id_of_row]


def _distinct(hashes: Ints) -> tuple[Ints, Ints, Ints]:
    """The distinct hashes in order, the first row of each, and each row's place among them."""
    order = hashes[HIGH].argsort()
    ranked = hashes.take(order, axis=1)
    if not (ranked[HIGH, 1:] == ranked[HIGH, :-1]).any():
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return ranked, order, places
    _, firsts, places = np.unique(hashes[HIGH], return_index=True, return_inverse=True)
    if (hashes[LOW][firsts][places] != hashes[LOW]).any():  # two ids share half of a hash
        _, firsts, places = np.unique(hashes, return_index=True, return_inverse=True, axis=1)
    return hashes.take(firsts, axis=1), firsts, places


def _known(index: IdIndex, ids: Ints, stamps: Ints, arrival: Arrival) -> tuple[Entries, Ints]:
    """The entries that these rows may belong to, and the place of each one's id."""
    stamps, highs = stamps[stamps != NO_TIME], ids[HIGH]
    expiry = IdExpiry(int(arrival.timed_out.min()), int(arrival.unkept.min()))
    span = int(stamps.min(initial=LAST)), int(stamps.max(initial=FIRST))
    known = index.find(highs[np.append(True, highs[1:] != highs[:-1])], expiry, span)
    owners = highs.searchsorted(known[HIGH])
    while (behind := _is_behind(ids, owners, known)).any():
        owners += behind
    wanted = (ids.take(owners, axis=1) == known[: LOW + 1]).all(axis=0)
    if (old := wanted & (known[ARRIVED] <= expiry.timed_out)).any():
        wanted[old] = np.isin(known[TIME][old], stamps)
    return (known, owners) if wanted.all() else (known.compress(wanted, axis=1), owners[wanted])


def _is_behind(ids: Ints, owners: Ints, known: Entries) -> Mask:
    behind: Mask = (ids[HIGH][owners] == known[HIGH]) & (ids[LOW][owners] < known[LOW])
    behind &= owners + 1 < ids.shape[1]
    return behind


class _Tracker:
    """Follows ids through their lives, a row at a time."""

    def __init__(self, next_generation: int) -> None:
        self._next, self.beginners = next_generation, list[int]()
        self._present: dict[int, tuple[int, int]] = {}  # of each id, its life and when that began
        self._by_stamp: dict[tuple[int, int], tuple[int, int]] = {}
        self._scored: set[int] = set()

    def recall(self, known: Entries, owners: Ints, chosen: Ints) -> None:
        columns = chosen, owners[chosen], *known[[ARRIVED, KIND, TIME]].take(chosen, axis=1)
        for generation, owner, born, kind, time in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            self._present[owner] = generation, born
            if is_scored(kind):
                self._scored.add(generation)
            if is_stamped(kind):
                self._by_stamp[owner, time] = generation, born

    def generation(
        self,
        row: int,
        owner: int,
        scored: bool,
        stamp: int,
        stale: int,
        now: int,
        timed_out: int,
        unkept: int,
    ) -> int:
        """A label that came before `stale` is of an earlier prediction than this row's."""
        generation, born = self._by_stamp.get((owner, stamp), (-1, FIRST))
        if born > unkept:
            return generation
        generation, born = self._present.get(owner, (-1, FIRST))
        if born <= timed_out or (scored and generation not in self._scored and born < stale):
            self._present[owner] = generation, born = self._next + len(self.beginners), now
            self.beginners.append(row)
        if scored and generation not in self._scored:
            self._scored.add(generation)
            if stamp != NO_TIME:
                self._by_stamp[owner, stamp] = generation, born
        return generation

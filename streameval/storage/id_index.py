"""The index of a model's ids: recent entries in memory, and all others in runs.

It is immutable, so a commit that fails leaves the one before it as it was.
"""

from collections.abc import Iterator
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from streameval.sketch.arrays import Ints
from streameval.storage.block_store import BlockStore
from streameval.storage.id_entries import (
    ARRIVED,
    HIGH,
    KIND,
    SEGMENTS,
    SHARED,
    Entries,
    IdExpiry,
    Packing,
    bulk,
    latest,
    matches,
    only,
    unmarked,
    with_newer_lines,
)
from streameval.storage.id_runs import Run, merged

RECENT = 1 << 18  # entries, past which they are due to be written as a run
HALF = 0.5
_SMALL = 256  # a part in memory that is cheaper to sort again than to search apart
_LARGE = RECENT // 16  # and one that is cheaper to search apart than to copy again
_LARGEST_RUN = 1 << 24
_MERGED = 4  # runs at least
_MERGED_IN_A_REPLAY = 16  # its batches are so large that a further run to search costs little
_STEPS = 1024  # past twice as many times of arrival, neighbours share a count

StoredWaiting = tuple[list[int], list[list[int]], list[int]]


class PackedUpdate(Struct, array_like=True, gc=False):
    entries: tuple[Packing, bytes]
    waits: tuple[Packing, bytes]
    fixed: int

    def unpacked(self) -> "Update":
        entries, waits = (packing.unpack(data) for packing, data in (self.entries, self.waits))
        return Update(with_newer_lines(entries, self.fixed), waits)


class Update(NamedTuple):
    """What a commit did to ids: the entries that it changed, and `waits` for `Waiting.changed`."""

    entries: Entries
    waits: Ints


class Updates(NamedTuple):
    """Those of several models, end to end, with the bounds between them in each matrix."""

    whole: Update
    bounds: tuple[list[int], list[int]]

    def by_model(self) -> Iterator[Update]:
        for (first, last), (start, stop) in zip(*map(pairwise, self.bounds), strict=True):
            yield Update(self.whole.entries[:, first:last], self.whole.waits[:, start:stop])

    def packed(self) -> Iterator[PackedUpdate]:
        return map(PackedUpdate, *map(Packing.pack, self.whole, self.bounds), repeat(SEGMENTS))


class Waiting(NamedTuple):
    """How many ids wait for their other half, by their time of arrival: predictions, and then
    labels. So those that have timed out can be counted without a look at the ids themselves."""

    ends: Ints = np.zeros(0, np.int64)  # the latest arrival that each column of `counts` is for
    counts: Ints = np.zeros((2, 0), np.int64)
    gone: Ints = np.zeros(2, np.int64)  # those that have timed out for good

    def split(self, timed_out: int) -> tuple[list[int], list[int]]:
        """Those that have timed out, and those that still wait."""
        settled = self.settled(timed_out)
        return settled.gone.tolist(), settled.counts.sum(axis=1).clip(0).tolist()

    def changed(self, waits: Ints) -> "Waiting":
        """`waits` has a line of arrivals, two of changes, and one of how many entries began."""
        arrivals, *changes, begun = waits
        ends = union(self.ends, arrivals[begun > 0])
        counts = np.zeros((2, len(ends)), np.int64)
        counts[:, ends.searchsorted(self.ends)] = self.counts
        places = ends[:-1].searchsorted(arrivals)  # any later one counts with the last
        for side, change in zip(counts, changes, strict=True) if len(ends) else ():
            np.add.at(side, places, change)
        if len(ends) > 2 * _STEPS:
            steps = ends // (1 << int((ends[-1] - ends[0]) // _STEPS).bit_length())
            starts = np.append(0, (steps[1:] != steps[:-1]).nonzero()[0] + 1)
            ends, counts = np.maximum.reduceat(ends, starts), np.add.reduceat(counts, starts, 1)
        return Waiting(ends, counts, self.gone)

    def settled(self, timed_out: int) -> "Waiting":
        cut = self.ends.searchsorted(timed_out, "right")
        gone = self.gone + self.counts[:, :cut].sum(axis=1)
        return Waiting(self.ends[cut:], self.counts[:, cut:], gone)

    def stored(self) -> StoredWaiting:
        return self.ends.tolist(), self.counts.tolist(), self.gone.tolist()

    @classmethod
    def of(cls, stored: StoredWaiting) -> "Waiting":
        return cls._make(np.array(column, np.int64) for column in stored)


def union(some: Ints, others: Ints) -> Ints:
    """The values of two arrays in order, each once. `np.union1d` takes several times as long."""
    both = np.concatenate([some, others])
    both.sort(kind="stable")  # which is quick if most are in order
    is_first = np.ones(len(both), np.bool_)
    is_first[1:] = both[1:] != both[:-1]
    return both[is_first]


class StoredIds(Struct, frozen=True):
    """The index as it was when its recent entries were last written as a run."""

    runs: tuple[Run, ...] = ()
    waiting: StoredWaiting = Waiting().stored()


class IdIndex(Struct, frozen=True, eq=False):
    blocks: BlockStore
    stored: StoredIds = field(default_factory=StoredIds)
    waiting: Waiting = field(default_factory=Waiting)
    recent: tuple[Entries, ...] = ()  # each sorted, and the oldest first

    @classmethod
    def of(cls, blocks: BlockStore, stored: StoredIds) -> "IdIndex":
        return cls(blocks, stored, Waiting.of(stored.waiting))

    @property
    def unwritten(self) -> int:
        return sum(bulk(part.shape[1], len(part)) for part in self.recent)

    @property
    def files(self) -> list[str]:
        return [run.file.name for run in self.stored.runs]

    def find(self, highs: Ints, expiry: IdExpiry, timestamps: tuple[int, int]) -> Entries:
        """Of the entries with these HIGH, which are sorted, at least all that are not cut off.
        Of those that have timed out, it may give only those whose time is within `timestamps`."""
        runs = (run for run in self.stored.runs if run.may_hold(expiry, timestamps))
        parts = [part for run in runs for part in run.find(self.blocks, highs)]
        for part in self.recent:
            if len(places := matches(part[HIGH], highs)):
                parts.append(part.take(places, axis=1))
        return parts[0] if len(parts) == 1 else latest(parts)

    def updated(self, update: Update) -> "IdIndex":
        """Parts merge so that each is over twice as large as the next, until they are large."""
        recent, merging = [*self.recent], [update.entries]
        size = max(update.entries.shape[1], _SMALL)
        while recent and recent[-1].shape[1] <= min(2 * size, _LARGE):
            merging.insert(0, recent.pop())
            size = max(sum(part.shape[1] for part in merging), _SMALL)
        waiting = self.waiting.changed(update.waits)
        return IdIndex(self.blocks, self.stored, waiting, (*recent, latest(merging)))

    def holds_expired(self, expiry: IdExpiry) -> bool:
        """Whether the recent entries are so few that the first has timed out meanwhile."""
        return bool(self.recent) and int(self.recent[0][ARRIVED].max()) <= expiry.timed_out

    def written(self, expiry: IdExpiry) -> "IdIndex":
        """With the recent entries in a run. No later commit may need what `expiry` cut off."""
        run = Run.write(self.blocks, [latest(self.recent)]) if self.recent else None
        waiting = self.waiting.settled(expiry.timed_out)
        stored = StoredIds((*self.stored.runs, *filter(None, [run])), waiting.stored())
        return IdIndex(self.blocks, stored, waiting)

    def tidier_runs(
        self, expiry: IdExpiry, expired_share: float = HALF, fewest: int = _MERGED
    ) -> tuple[Run, ...] | None:
        """After one step of merging, or of dropping what is cut off from a run of which that is
        the `expired_share` share. None if no step is due."""
        runs = self.stored.runs
        for start, stop in _due(runs, expiry, expired_share, fewest):
            chosen = [run for run in runs[start:stop] if not run.is_expired(expiry)]
            for run in chosen:
                self.blocks.verify(run.file)
            pieces = (only(piece, expiry.unexpired(piece)) for piece in merged(self.blocks, chosen))
            new = Run.write(self.blocks, pieces) if chosen else None
            older = [replace(run, forgotten=run.forgotten.latest(expiry)) for run in runs[:start]]
            return (*older, *filter(None, [new]), *runs[stop:])
        return None

    def held(self, highs: Ints) -> set[int]:
        """Those of some sorted HIGH of which it has any trace."""
        found = [run.held(self.blocks, highs) for run in self.stored.runs]
        found += (part[HIGH][matches(part[HIGH], highs)] for part in self.recent)
        return {high for some in found for high in some.tolist()}

    def runs_without(self, highs: Ints, *, only_shared: bool) -> tuple[Run, ...]:
        """Its runs, without the entries with some sorted HIGH: all, or only those that hold nothing
        but what another model has shared."""

        def rest(entries: Entries) -> Entries:
            goes = np.isin(entries[HIGH], highs)
            if only_shared:
                goes &= unmarked(entries[KIND]) == SHARED
            return only(entries, ~goes)

        runs = (
            Run.write(self.blocks, map(rest, merged(self.blocks, [run])))
            if len(run.held(self.blocks, highs))
            else run
            for run in self.stored.runs
        )
        return (*filter(None, runs),)

    def with_runs(self, runs: tuple[Run, ...]) -> "IdIndex":
        return replace(self, stored=StoredIds(runs, self.stored.waiting))

    def tidied(self, expiry: IdExpiry) -> "IdIndex":
        """For a replay: written, and with every step that is due."""
        index = self.written(expiry)
        while (runs := index.tidier_runs(expiry, fewest=_MERGED_IN_A_REPLAY)) is not None:
            index = index.with_runs(runs)
        return index


def _due(
    runs: tuple[Run, ...], expiry: IdExpiry, expired_share: float, fewest: int
) -> Iterator[tuple[int, int]]:
    """Runs to write again as one: any that has expired so far, and the newest once they have grown
    as large as the one before them, and are not too few."""
    for place, run in enumerate(runs):
        if run.is_expired(expiry, expired_share):
            yield place, place + 1
    counts = [run.count for run in runs]
    for start in range(len(runs) - fewest + 1):
        if 2 * counts[start] <= sum(counts[start:]) <= _LARGEST_RUN:
            yield start, len(runs)

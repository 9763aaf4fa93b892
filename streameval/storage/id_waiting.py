"""How many ids wait for their other half, by their time of arrival.

So those that have timed out can be counted at any moment, without a look at the ids themselves.
"""

from typing import NamedTuple

import numpy as np

from streameval.sketch.arrays import Ints

_STEPS = 1024  # past twice as many times of arrival, neighbours share a count

StoredWaiting = tuple[list[int], list[list[int]], list[int]]


class Waiting(NamedTuple):
    """Both kinds of count are of predictions, and then of labels."""

    ends: Ints = np.zeros(0, np.int64)  # the latest arrival that each column of `counts` is for
    counts: Ints = np.zeros((2, 0), np.int64)
    gone: Ints = np.zeros(2, np.int64)  # those that have timed out for good

    def split(self, timed_out: int) -> tuple[list[int], list[int]]:
        """Those that have timed out, and those that still wait."""
        cut = self.ends.searchsorted(timed_out, "right")
        before, after = self.counts[:, :cut].sum(axis=1), self.counts[:, cut:].sum(axis=1)
        return (self.gone + before).tolist(), after.clip(0).tolist()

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

"""How many ids wait for their other half, by their time of arrival.

So those that have timed out can be counted at any moment, without a look at the ids themselves.
"""

from typing import NamedTuple

import numpy as np

from streameval.sketch.arrays import Ints
from streameval.sketch.compiled import Written, compiled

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

    def changed(self, waits: Ints, new: Ints) -> "Waiting":
        """`waits` has a line of arrivals and two of changes. `new` are this commit's arrivals."""
        ends = union(self.ends, new)
        counts = np.zeros((2, len(ends)), np.int64)
        if len(ends):
            _add(ends, counts, self.ends, self.counts)
            _add(ends, counts, waits[0], waits[1:])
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
    return both[: _drop_repeats(both)]


@compiled
def _drop_repeats(values: Written[Ints]) -> int:
    count = 0
    for value in values:
        if count == 0 or value != values[count - 1]:
            values[count] = value
            count += 1
    return count


@compiled
def _add(ends: Ints, counts: Written[Ints], arrivals: Ints, changes: Ints) -> None:
    """Add each change to the first column that ends no earlier than it arrived, or to the last."""
    for change in range(len(arrivals)):
        low, high = 0, len(ends) - 1
        while low < high:
            middle = (low + high) // 2
            if ends[middle] < arrivals[change]:
                low = middle + 1
            else:
                high = middle
        counts[0, low] += changes[0, change]
        counts[1, low] += changes[1, change]

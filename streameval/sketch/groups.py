"""Rows grouped by an integer, and the integers for rows that have other values."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.sketch.arrays import Floats, Ints


def distinct(values: Sequence[Any]) -> tuple[list[Any], Ints]:
    """The different values in the order of their first rows, and each row's place among them."""
    places: defaultdict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(places.__getitem__, values), np.int64, len(values))
    return list(places), codes


def distinct_small(numbers: NDArray[np.integer]) -> tuple[list[int], Ints]:
    """The same, but quicker and in ascending order, for small numbers that are not negative."""
    used = np.bincount(numbers) > 0
    return used.nonzero()[0].tolist(), (used.cumsum() - 1).take(numbers)


def groups(codes: Ints) -> Iterator[tuple[int, Ints]]:
    """Each distinct code in ascending order, with its rows in their own order."""
    if not len(codes):
        return
    first, last = (codes[0], codes[0]) if len(codes) == 1 else (codes.min(), codes.max())
    if first == last:
        yield int(first), np.arange(len(codes))
        return
    # numpy sorts 16-bit integers by radix, in linear time.
    sortable = (codes - first).astype(np.uint16) if int(last) - int(first) < 1 << 16 else codes
    order = sortable.argsort(kind="stable")
    ranked = codes[order]
    starts = [0, *((ranked[1:] != ranked[:-1]).nonzero()[0] + 1).tolist(), len(codes)]
    for code, start, end in zip(ranked[starts[:-1]].tolist(), starts, starts[1:], strict=False):
        yield code, order[start:end]


def totals(codes: NDArray[np.integer], weights: Floats | None, size: int) -> Floats:
    """The weight of each code from 0 up to `size`."""
    return np.bincount(codes, weights, size).astype(np.float64, copy=False)


def shares(codes: NDArray[np.integer], weights: Floats, size: int) -> Floats:
    return totals(codes, weights, size) / float(weights.sum())


def common_shares(before: Floats, after: Floats) -> tuple[Floats, Floats]:
    """The factors that give two sides the same shares of codes, with the least noise added.

    These are overlap weights: a code that either side lacks drops out of both.
    """
    both = np.maximum(before + after, 1e-300)
    return after / both, before / both

"""Rows grouped by an integer."""

from collections.abc import Iterator

import numpy as np

from streameval.stats.arrays import Ints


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

"""Columns of numbers as bytes, cut into a piece for each model. Stored rows depend on this."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def pack(column: NDArray[Any] | None, bounds: Sequence[int]) -> list[Any]:
    """The bytes of the rows from each bound to the next, or None for each if there is no column.

    A piece that holds one value throughout shrinks to that value.
    """
    if column is None:
        return [None] * (len(bounds) - 1)
    data, width = column.tobytes(), column.itemsize * prod(column.shape[1:])
    if len(whole := _shrunk(data, column.itemsize)) < len(data):
        return [whole] * (len(bounds) - 1)
    pieces = (data[start * width : stop * width] for start, stop in pairwise(bounds))
    return [_shrunk(piece, column.itemsize) for piece in pieces]


def unpack(piece: bytes, kind: DTypeLike, count: int) -> Any:
    """The `count` values of a piece."""
    values = np.frombuffer(piece, kind)
    return values if len(values) == count else values.repeat(count)


def _shrunk(data: bytes, size: int) -> bytes:
    first = data[:size]
    return first if data.endswith(first) and data == first * (len(data) // size) else data

"""Columns of numbers as bytes, cut into a piece for each model. Stored rows depend on this."""

from collections.abc import Iterable, Sequence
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


def unpack(pieces: Iterable[bytes], kind: DTypeLike, counts: Iterable[int]) -> Any:
    """The values of some pieces, end to end. `counts` says how many each holds."""
    size = np.dtype(kind).itemsize
    whole = [
        piece * count if len(piece) == size else piece
        for piece, count in zip(pieces, counts, strict=True)
    ]
    return np.frombuffer(b"".join(whole), kind)


def _shrunk(data: bytes, size: int) -> bytes:
    first = data[:size]
    return first if data.endswith(first) and data == first * (len(data) // size) else data

"""Whether two numeric fields have changed places, as when columns come in another order."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from math import sqrt

import numpy as np

from streameval.explanations.fields import Fault
from streameval.sketch.arrays import Floats

_STEPS = np.arange(1, 50) / 50
_LEAST_MOVE = 0.1  # of a field's distribution function
_MISFIT = 0.1  # as a share of that move
_WHOLLY = 0.9

Numbers = tuple[Floats, Floats]  # a field's earlier and later values, each sorted


def swaps(numbers: Mapping[str, Numbers]) -> Iterator[tuple[str, Fault]]:
    """Each field that has the values of another in some share of the later events, with that fault.

    Flags are left out, since a change of the population can turn one down and another up.
    """
    moved = [name for name, values in numbers.items() if _has_moved(values)]
    for first, second in combinations(moved, 2):
        if share := _swapped_share(numbers[first], numbers[second]):
            part = share if share < _WHOLLY else None
            yield first, Fault("swapped", [], second, share=part)
            yield second, Fault("swapped", [], first, share=part)


def _has_moved(numbers: Numbers) -> bool:
    if not all(map(len, numbers)) or np.count_nonzero(np.diff(numbers[0])) < 2:
        return False
    was, now = _distributions(numbers, np.quantile(numbers[0], _STEPS))
    return bool(np.abs(now - was).max() > max(_LEAST_MOVE, 2 * _chance(numbers)))


def _swapped_share(first: Numbers, second: Numbers) -> float | None:
    """Each distribution must have gone the same share of the way to the other's."""
    edges = np.concatenate([np.quantile(old, _STEPS) for old, _ in (first, second)])
    (was, now), (other_was, other_now) = (_distributions(side, edges) for side in (first, second))
    way, moves = other_was - was, np.array([now - was, other_was - other_now])
    share = float(moves.mean(axis=0) @ way / max(way @ way, 1e-12))
    tolerance = max(_MISFIT * np.abs(moves).max(), _chance(first), _chance(second))
    return share if 0 < share < 1.1 and np.abs(moves - share * way).max() < tolerance else None


def _distributions(numbers: Numbers, edges: Floats) -> list[Floats]:
    return [values.searchsorted(edges, "right") / len(values) for values in numbers]


def _chance(numbers: Numbers) -> float:
    """How far the two distribution functions lie apart by chance, once in a thousand times."""
    return 1.95 * sqrt(sum(1 / len(values) for values in numbers))

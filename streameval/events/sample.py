"""The features of a bounded random sample of predictions."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streameval.events.batch import Feature, taken
from streameval.events.features import feature_baseline
from streameval.sketch.arrays import Floats, Ints, Mask
from streameval.stats.features import FeatureBaseline

MOST_ROWS, MOST_CELLS = 1_000_000, 50_000_000
_STRATA = 6


class _Part(NamedTuple):
    serials: Ints
    strata: Ints
    weights: Floats
    columns: dict[str, Feature]


class Drawn(NamedTuple):
    """Each row's weight stands for those that were passed over too. A column is in its parts."""

    serials: Ints
    weights: Floats
    columns: dict[str, list[Feature]]


class Sample:
    """Each stratum has an equal claim to the room, so that a small one is kept whole.

    A row's chance comes from its serial alone, so the sample does not depend on the batching.
    """

    def __init__(self, most_rows: int = MOST_ROWS) -> None:
        self._most_rows = most_rows
        self._parts: list[_Part] = []
        self._seen, self._rates = np.zeros(_STRATA), np.ones(_STRATA)
        self._names: dict[str, None] = {}
        self.lacking: set[str] = set()  # the fields that not all rows have had

    def add(
        self, serials: Ints, strata: Ints, weights: Floats, columns: Mapping[str, Feature]
    ) -> None:
        if self._parts:
            self.lacking |= self._names.keys() ^ columns.keys()
        self._names |= dict.fromkeys(columns)
        self._seen += np.bincount(strata, minlength=_STRATA)
        self._parts.append(self._thinned(_Part(serials, strata, weights, dict(columns))))
        # So many more rows may pile up before it is thinned again.
        spare = min(self._room / 2, MOST_CELLS / 10 / max(len(self._names), 1))
        if self._seen @ self._rates > self._room + spare:
            self._trim()

    def drawn(self, serials: Ints | None = None) -> Drawn:
        """All its rows, or those with these `serials`. It then holds none."""
        if self._seen @ self._rates > self._room + 1:
            self._trim()
        parts, self._parts = self._parts, []
        if serials is not None:
            parts = [_rows(part, _among(part.serials, serials).nonzero()[0]) for part in parts]
        names = [name for name in self._names if name not in self.lacking]
        return Drawn(
            np.concatenate([np.zeros(0, np.int64), *(part.serials for part in parts)]),
            np.concatenate([[], *(part.weights / self._rates[part.strata] for part in parts)]),
            {name: [part.columns[name] for part in parts if len(part.serials)] for name in names},
        )

    def baselines(self) -> dict[str, FeatureBaseline]:
        _, weights, columns = self.drawn()
        return {name: feature_baseline(parts, weights) for name, parts in columns.items() if parts}

    @property
    def _room(self) -> int:
        return min(self._most_rows, MOST_CELLS // max(len(self._names), 1))

    def _trim(self) -> None:
        room = float(self._room)
        for left, stratum in zip(range(_STRATA, 0, -1), self._seen.argsort(), strict=True):
            if seen := self._seen[stratum]:
                self._rates[stratum] = min(self._rates[stratum], room / left / seen)
                room -= seen * self._rates[stratum]
        for place, part in enumerate(self._parts):
            self._parts[place] = self._thinned(part)

    def _thinned(self, part: _Part) -> _Part:
        if (self._rates == 1).all():
            return part
        return _rows(part, np.flatnonzero(_chances(part.serials) < self._rates[part.strata]))


def _among(serials: Ints, ascending: Ints) -> Mask:
    found: Mask = ascending.take(ascending.searchsorted(serials), mode="clip") == serials
    return found


def _rows(part: _Part, rows: Ints) -> _Part:
    if len(rows) == len(part.serials):
        return part
    columns = {name: taken(column, rows) for name, column in part.columns.items()}
    return _Part(part.serials[rows], part.strata[rows], part.weights[rows], columns)


def _chances(serials: Ints) -> Floats:
    """Even over [0, 1), with no pattern that rows in their order could share."""
    mixed = serials.astype(np.uint64) + np.uint64(1)
    for _ in range(3):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    return (mixed >> np.uint64(11)) / 2.0**53

"""How the score follows from the fields: as a sum of one effect for each field's bin.

The model itself is not at hand, so this stands in for it. It needs no labels.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from streameval.explanations.fields import Field
from streameval.explanations.period import Period
from streameval.sketch.arrays import Floats
from streameval.stats.features import quantiles

_SWEEPS = 6
_DOUBT = 3  # events at no effect that are added to each bin, so that a rare one stays modest
_STEPS = np.arange(1, 2000) / 2000


def _normal_places(scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Edges, and for the scores between them the standard normal value of the same rank."""
    edges = quantiles(scores, weights, _STEPS)
    shares = np.bincount(edges.searchsorted(scores), weights, len(edges) + 1) / weights.sum()
    middles = (shares.cumsum() - shares / 2).clip(1e-4, 1 - 1e-4)
    return edges, np.array([*map(NormalDist().inv_cdf, middles.tolist())])


class Effects:
    """Fitted by backfitting. `marginal` is the mean score in each bin, whatever the other fields
    are; `partial` is what is left for a field once the others have had their say."""

    def __init__(self, period: Period, fields: Sequence[Field]) -> None:
        self._period, rows = period, period.some
        weights = period.weights[rows] / period.weights[rows].mean()
        self._edges, self._places = _normal_places(period.scores[rows], weights)
        rest = self._places[self._edges.searchsorted(period.scores[rows])]
        rest -= np.average(rest, weights=weights)
        codes = {field.name: period.codes[field.name][rows].astype(np.intp) for field in fields}
        self.sizes = {
            field.name: np.bincount(codes[field.name], weights, field.size) for field in fields
        }

        def means(name: str) -> Floats:
            sizes = self.sizes[name]
            return np.bincount(codes[name], weights * rest, len(sizes)) / (sizes + _DOUBT)

        self.marginal = {name: means(name) for name in codes}
        self.partial = {name: np.zeros(len(by_bin)) for name, by_bin in self.marginal.items()}
        order = sorted(codes, key=lambda name: -float(self.sizes[name] @ self.marginal[name] ** 2))
        for name in order * _SWEEPS:
            rest += self.partial[name][codes[name]]
            self.partial[name] = means(name)
            rest -= self.partial[name][codes[name]]
        self._noise = float(np.average(rest**2, weights=weights))

    @cached_property
    def scores(self) -> Floats:
        """On a normal scale, on which effects add up best."""
        return self._places[self._edges.searchsorted(self._period.scores)]

    def importance(self, name: str) -> float:
        """The share of the score's variance that is the field's own, beyond what chance gives."""
        sizes = self.sizes[name]
        chance = self._noise * (np.count_nonzero(sizes) + 10)
        return max(float(sizes @ self.partial[name] ** 2) - 2 * chance, 0) / float(sizes.sum())

    def without(self, name: str) -> Period:
        return replace(
            self._period, scores=self.scores - self.partial[name][self._period.codes[name]]
        )

    def shift(self, name: str, later: "Effects") -> float:
        """How far the field's effect must be moved to have its later distribution (Wasserstein).

        A bin that was all but empty takes its effect from the later fit.
        """
        old, new = (fit.sizes[name] / fit.sizes[name].sum() for fit in (self, later))
        effects, known = self.partial[name].copy(), self.sizes[name] >= 5 * _DOUBT
        if new[known].sum() >= 0.05:
            offset = np.average((effects - later.partial[name])[known], weights=new[known])
            effects[~known] = later.partial[name][~known] + offset
        order = effects.argsort()
        moved = np.abs((new - old)[order].cumsum()[:-1]) @ np.diff(effects[order])
        return float(moved)

"""How the score follows from the fields. The model is not at hand, so a fit stands in for it."""

from collections.abc import Callable, Sequence
from functools import cache
from math import sqrt
from statistics import NormalDist

import numpy as np

from streameval.explanations.fields import Field
from streameval.explanations.period import Period
from streameval.sketch.arrays import Floats
from streameval.sketch.groups import totals
from streameval.stats.features import quantiles

_DOUBT = 2  # events at no effect that are added to each bin, so that a rare one stays modest
_STIFFNESS = 100  # events
_STEPS = 2000


def normal_scale(period: Period) -> Callable[[Floats], Floats]:
    """Turns scores into the standard normal values of their ranks among these events. Effects add
    up best on that scale."""
    edges = quantiles(period.scores, period.weights, np.arange(1, _STEPS) / _STEPS)
    held = np.bincount(edges.searchsorted(period.scores), period.weights, len(edges) + 1)
    middles = (held.cumsum() - held / 2) / held.sum()
    values = _normal_values()[(middles * _STEPS).astype(np.intp).clip(0, _STEPS - 1)]
    return lambda scores: values[edges.searchsorted(scores)]


@cache
def _normal_values() -> Floats:
    return np.array([NormalDist().inv_cdf((step + 0.5) / _STEPS) for step in range(_STEPS)])


def _by_chance(freedom: float) -> float:
    """The most by which a chi-squared statistic exceeds its mean, but for once in thousands."""
    return 4 * sqrt(2 * freedom) + 6


def _smoother(field: Field, sizes: Floats) -> Floats:
    """Turns the sum of each bin into its effect. Neighbouring ranges have like effects, unless
    many events say otherwise, so a few events can tell a weak effect from none."""
    ranges = len(field.highs) if len(field.highs) > 8 else 0  # a few numbers may be mere codes
    bends = np.diff(np.eye(field.size)[:ranges], 2, axis=0)
    return np.linalg.inv(np.diag(sizes + _DOUBT) + _STIFFNESS * bends.T @ bends).astype(np.float64)


class Effects:
    """A number of each event, as a sum of one effect for each field's bin, by backfitting.

    `marginal` is the mean in each bin, whatever the other fields are. `partial` is what is left
    for a field once the others have had their say. `noise` is the variance that no field explains.
    """

    def __init__(
        self, target: Floats, period: Period, fields: Sequence[Field], sweeps: int = 6
    ) -> None:
        weights = period.weights * (period.size / period.weights.sum())
        rest = target - np.average(target, weights=weights)
        self.variance = max(float(np.average(rest**2, weights=weights)), 1e-12)
        codes = {field.name: period.codes[field.name].astype(np.intp) for field in fields}
        self.sizes = {
            field.name: totals(codes[field.name], weights, field.size) for field in fields
        }

        self._smoothers = {field.name: _smoother(field, self.sizes[field.name]) for field in fields}

        def means(name: str) -> Floats:
            smoother = self._smoothers[name]
            return smoother @ np.bincount(codes[name], weights * rest, len(smoother))

        self.marginal = {name: means(name) for name in codes}
        self.partial = {name: np.zeros(len(by_bin)) for name, by_bin in self.marginal.items()}
        order = sorted(codes, key=lambda name: -float(self.sizes[name] @ self.marginal[name] ** 2))
        for name in order * sweeps:
            rest += self.partial[name][codes[name]]
            self.partial[name] = means(name)
            rest -= self.partial[name][codes[name]]
        fitted = sum(map(self._freedom, codes))
        self.noise = float(np.average(rest**2, weights=weights))
        self.noise /= max(1 - fitted / period.size, 0.1)

    @classmethod
    def on_the_score(cls, period: Period, fields: Sequence[Field]) -> "Effects":
        events = period.some
        return cls(normal_scale(events)(events.scores), events, fields)

    def predicted(self, period: Period, without: Sequence[str] = ()) -> Floats:
        total = np.zeros(len(period))
        for name, by_bin in self.partial.items():
            if name not in without:
                total += by_bin[period.codes[name]]
        return total

    def interacting(self, period: Period, fields: Sequence[Field]) -> set[str]:
        """Of a fit on this period's scores, the fields that alter the effect of a main input."""
        events, found = period.some, set[str]()
        residuals = normal_scale(events)(events.scores) - self.predicted(events)
        for main in sorted(fields, key=lambda field: -self.importance(field.name))[:4]:
            codes = events.codes[main.name]
            rest = residuals - (np.bincount(codes, residuals) / np.bincount(codes).clip(1))[codes]
            for field in fields:
                cells = np.multiply(events.codes[field.name], main.size, dtype=np.intp) + codes
                sums, sizes = np.bincount(cells, rest), np.bincount(cells)
                freedom = int(np.count_nonzero(sizes))
                excess = (sums**2 / sizes.clip(1)).sum() - rest.var() * freedom
                if excess > max(rest.var() * _by_chance(freedom), 0.005 * len(rest)):
                    found.add(field.name)
        return found

    def importance(self, name: str) -> float:
        """The share of the variance that is the field's own, or 0 if chance could give that."""
        return self._share(name, self.partial[name], self.noise)

    def association(self, name: str) -> float:
        """The share of the variance that the field alone predicts, or 0 if chance could."""
        return self._share(name, self.marginal[name], self.variance)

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
        return float(np.abs((new - old)[order].cumsum()[:-1]) @ np.diff(effects[order]))

    def _freedom(self, name: str) -> float:
        return max(float(self._smoothers[name].diagonal() @ self.sizes[name]) - 1, 0)

    def _share(self, name: str, by_bin: Floats, noise: float) -> float:
        sizes = self.sizes[name]
        squares, freedom = float(sizes @ by_bin**2), self._freedom(name)
        if squares <= noise * (freedom + _by_chance(freedom)):
            return 0.0
        return (squares - noise * freedom) / float(sizes.sum()) / self.variance

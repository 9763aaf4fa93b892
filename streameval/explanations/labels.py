"""Whether the labels are at fault: inverted, not all there yet, or no longer tied to the fields."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt

import numpy as np

from streameval.explanations.effects import Effects
from streameval.explanations.period import Pair
from streameval.explanations.rates import log_likelihood, rising, weakened
from streameval.explanations.yardstick import AUC
from streameval.sketch.arrays import POSITIVE, UNLABELLED, Floats, Mask
from streameval.stats.features import quantiles
from streameval.stats.maturity import SLIGHT_MISS

_BANDS = np.arange(1, 20) / 20
EVEN = 0.08  # so near a half, the positive rate hardly moves when the labels are inverted
_CLEAR = 3.0  # standard errors


def by_band(pair: Pair, shares: Floats = _BANDS) -> list[Floats]:
    """For each period, the events of each label in each band of the earlier scores. They are
    weighted, and scaled to their effective number."""
    earlier = pair.before.judged.some
    edges = quantiles(earlier.scores, earlier.weights, shares)
    size = len(edges) + 1
    return [
        np.bincount(
            period.labels.astype(np.intp) * size + edges.searchsorted(period.scores),
            period.weights,
            3 * size,
        ).reshape(3, size)
        * (period.size / period.weights.sum())
        for period in pair.judged
    ]


def gini_kept(pair: Pair) -> float | None:
    """How much of their earlier Gini the later scores have, if they clearly had any."""
    old, new = map(AUC.measured, pair)
    if not (old and new) or old.value - 0.5 < 3 * old.error:
        return None
    return (new.value - 0.5) / (old.value - 0.5)


def scored_by(effects: Effects, pair: Pair, without: tuple[str, ...] = ()) -> Pair:
    """With the scores that the fields give by these effects, in place of the model's."""
    return Pair(*(replace(period, scores=effects.predicted(period, without)) for period in pair))


@dataclass(frozen=True)
class LabelChecks:
    """`effects` are those of the fields on the earlier scores."""

    pair: Pair
    effects: Effects

    @cached_property
    def are_inverted(self) -> bool:
        """Reversed scores rank as badly. But they leave the positive rate and the features be."""
        old, new = map(AUC.measured, self.pair)
        if not (old and new) or old.value < 0.5 or new.value + 2 * new.error >= 0.5:
            return False
        was, now = (period.prevalence for period in self.pair)
        if abs(now - (1 - was)) > _CLEAR * self._rate_error + 0.2 * abs(1 - 2 * was):
            return False
        if abs(was - 0.5) <= EVEN and (kept := self.features_keep) is not None:
            return kept < 0
        return abs(now - was) > _CLEAR * self._rate_error

    @cached_property
    def flipped(self) -> float | None:
        """The share of labels that are inverted at random, if that gives the later positive rate,
        and fits the later outcomes better than any weakening of the score does."""
        from scipy.optimize import minimize_scalar

        new, rates = self._bands[1][:UNLABELLED].T, self._rates
        flips = minimize_scalar(
            lambda share: -log_likelihood(new, share + (1 - 2 * share) * rates), bounds=(0, 1)
        )
        lead = -flips.fun - log_likelihood(new, weakened(new, rates))
        was, now = (period.prevalence for period in self.pair)
        due, noise = flips.x + (1 - 2 * flips.x) * was, _CLEAR * self._rate_error
        rate_agrees = abs(now - was) > noise and abs(now - due) < max(noise, abs(now - was) / 4)
        # The earlier rates are noisy where positives are rare, and so then is this fit. And no
        # weakening turns the ranking round.
        margin = -2 if now > 3 * was or flips.x > 0.55 else 1
        return float(flips.x) if rate_agrees and lead > margin else None

    @property
    def are_immature(self) -> bool:
        return self.are_selective or self._lack_positives

    @property
    def are_selective(self) -> bool:
        """Whether many are still to come, and those that have come are no fair sample."""
        was, now = (period.labelled_share for period in self.pair)
        if now > 0.9 * was:
            return False
        new = self._bands[1]
        sizes, labelled = new.sum(axis=0), new[:UNLABELLED].sum(axis=0)
        centred = self._rates - np.average(self._rates, weights=sizes)
        spread = sqrt(now * (1 - now) * float(sizes @ centred**2) + 1e-12)
        # If the positives so far are too many for all that are due, their rate has truly risen.
        has_risen = now / was * self.pair.after.prevalence > SLIGHT_MISS * self.expected
        is_off = abs(self.surplus) > _CLEAR and not has_risen
        return is_off or abs(float(labelled @ centred)) > _CLEAR * spread

    @property
    def _lack_positives(self) -> bool:
        """As when a positive counts as negative until it is reported. That adds none anywhere,
        while a model that has grown weaker has more where it expects the fewest."""
        was, now = (period.prevalence for period in self.pair)
        unlikely = self._rates < was / 2
        has_fewer = now < 0.85 * min(was, self.expected) and self.surplus < -_CLEAR
        has_fewer = has_fewer and was - now > 2.5 * self._rate_error  # or the scores have risen
        still_rank = (gini_kept(self.pair) or 0) >= 0
        return has_fewer and still_rank and self._surplus_in(unlikely) < 1.5

    @property
    def expected(self) -> float:
        """The positive rate that the later labelled events' scores had before."""
        return float(np.average(self._rates, weights=self._bands[1][:UNLABELLED].sum(axis=0)))

    @cached_property
    def are_at_fault(self) -> bool | None:
        """Whether the labels have gone wrong, and not the scores. None if nothing tells."""
        by_score = gini_kept(self.pair) or 0
        if (kept := self.features_keep) is not None:
            return kept < (1 + by_score) / 2
        was, now = (period.prevalence for period in self.pair)
        return True if abs(self.surplus) > 4 and abs(now - was) > 0.3 * was else None

    @cached_property
    def features_keep(self) -> float | None:
        """How much of their earlier Gini the features have on the later labels."""
        return gini_kept(scored_by(self.effects, self.pair))

    @cached_property
    def _bands(self) -> list[Floats]:
        return by_band(self.pair)

    @property
    def _rate_error(self) -> float:
        """The standard error of the change in the positive rate."""
        rates = (period.prevalence for period in self.pair)
        sizes = (counts[:UNLABELLED].sum() for counts in self._bands)
        return sqrt(sum(rate * (1 - rate) / size for rate, size in zip(rates, sizes, strict=True)))

    @cached_property
    def _rates(self) -> Floats:
        """The earlier positive rate of each band."""
        return rising(self._bands[0][:UNLABELLED].T)

    @property
    def surplus(self) -> float:
        return self._surplus_in(self._rates > 0)

    def _surplus_in(self, bands: Mask) -> float:
        """Of positives over those expected, in standard errors."""
        old, new = (counts[:UNLABELLED].sum(axis=0) for counts in self._bands)
        variance = self._rates * (1 - self._rates) * new * (1 + new / (old + 1))
        surplus = self._bands[1][POSITIVE] - new * self._rates
        return float(surplus[bands].sum() / sqrt(variance[bands].sum() + 1e-12))

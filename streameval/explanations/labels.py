"""Whether the labels are at fault: inverted, not all there yet, or from one bad batch."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt

import numpy as np

from streameval.explanations.fields import Field
from streameval.explanations.finding import Finding, Part
from streameval.explanations.period import Pair, Period
from streameval.explanations.search import Search
from streameval.explanations.slices import Leaving
from streameval.sketch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Mask
from streameval.stats.exact_auc import TINY
from streameval.stats.features import psi, quantiles
from streameval.stats.maturity import SLIGHT_MISS

_BANDS = np.arange(1, 20) / 20
EVEN = 0.08  # so near a half, the positive rate hardly moves when the labels are inverted
_CLEAR = 3.0  # standard errors


def prevalence(period: Period) -> float:
    weights = np.bincount(period.labels, period.weights, 3)
    return float(weights[POSITIVE] / max(weights[:UNLABELLED].sum(), TINY))


def labelled_share(period: Period) -> float:
    return float(np.average(period.labels != UNLABELLED, weights=period.weights))


def by_band(pair: Pair, shares: Floats = _BANDS) -> list[Floats]:
    """For each period, the events of each label in each band of the earlier scores. They are
    weighted, and scaled to their effective number."""
    before = pair.before
    edges = quantiles(before.scores[before.some], before.weights[before.some], shares)
    size = len(edges) + 1
    return [
        np.bincount(
            period.labels.astype(np.intp) * size + edges.searchsorted(period.scores),
            period.weights,
            3 * size,
        ).reshape(3, size)
        * (period.weights.sum() / (period.weights @ period.weights))
        for period in pair
    ]


@dataclass(frozen=True)
class LabelChecks:
    search: Search

    @property
    def are_inverted(self) -> bool:
        """Reversed scores rank as badly. But they leave the positive rate and the features be."""
        before, after = self.search.pair
        if not (auc := after.measured("roc_auc")) or auc.value + 2 * auc.error >= 0.5:
            return False
        was, now = prevalence(before), prevalence(after)
        if abs(was - 0.5) > EVEN:
            return abs(now - was) > abs(0.5 - was) * 0.8
        if (kept := self.features_keep()) is not None:
            return kept < 0
        sizes = [counts[:UNLABELLED].sum() for counts in self._bands]
        noise = _CLEAR * sqrt(sum(0.25 / size for size in sizes))
        return abs(now - was) > max(abs(0.5 - was) * 0.8, noise, 2 * abs(1 - was - now))

    @cached_property
    def flipped(self) -> float | None:
        """The share of labels that are inverted at random, if that fits the later outcomes
        clearly better than any weakening of the score does."""
        from scipy.optimize import minimize, minimize_scalar
        from scipy.special import expit, logit

        new, rates = self._bands[1], self._rates

        def misfit(expected: Floats) -> float:
            expected = expected.clip(1e-9, 1 - 1e-9)
            return -float(new[POSITIVE] @ np.log(expected) + new[NEGATIVE] @ np.log1p(-expected))

        flips = minimize_scalar(
            lambda share: misfit(share + (1 - 2 * share) * rates), bounds=(0, 1)
        )
        weaker = minimize(
            lambda line: misfit(expit(line[0] + line[1] * logit(rates))),
            [0, 1],
            method="Nelder-Mead",
        )
        was, now = map(prevalence, self.search.pair)
        has_risen = abs(self.surplus) > _CLEAR and abs(now - was) > 0.05 * was
        # The earlier rates are noisy where positives are rare, and so then is this fit.
        margin = -2 if now > 3 * was else 1
        return float(flips.x) if has_risen and weaker.fun - flips.fun > margin else None

    @property
    def are_immature(self) -> bool:
        return self.are_selective or self._lack_positives

    @property
    def are_selective(self) -> bool:
        """Whether many are still to come, and those that have come are no fair sample."""
        was, now = map(labelled_share, self.search.pair)
        if now > 0.9 * was:
            return False
        new = self._bands[1]
        sizes, labelled = new.sum(axis=0), new[:UNLABELLED].sum(axis=0)
        centred = self._rates - np.average(self._rates, weights=sizes)
        spread = sqrt(now * (1 - now) * float(sizes @ centred**2) + 1e-12)
        # If the positives so far are too many for all that are due, their rate has truly risen.
        has_risen = now / was * prevalence(self.search.pair.after) > SLIGHT_MISS * self.expected
        is_off = abs(self.surplus) > _CLEAR and not has_risen
        return is_off or abs(float(labelled @ centred)) > _CLEAR * spread

    @property
    def _lack_positives(self) -> bool:
        """As when a positive counts as negative until it is reported. That adds none anywhere,
        while a model that has grown weaker has more where it expects the fewest."""
        was, now = map(prevalence, self.search.pair)
        unlikely = self._rates < was / 2
        has_fewer = now < 0.85 * min(was, self.expected) and self.surplus < -_CLEAR
        return has_fewer and self._surplus_in(unlikely) < 1.5

    @property
    def expected(self) -> float:
        """The positive rate that the later labelled events' scores had before."""
        return float(np.average(self._rates, weights=self._bands[1][:UNLABELLED].sum(axis=0)))

    def bad_batch(self, batches: Field) -> Finding | None:
        """Batches that the fall goes with, and whose labels fit the features no better than they
        fit the scores."""
        pair = self.search.pair
        tables = [period.table(batches.name, batches.size) for period in pair]
        found = Leaving.of(pair, largest=0.97).best(batches, tables)
        shares = tables[1][:, :UNLABELLED].sum(axis=(1, 2))
        (old, new) = (period.measured("roc_auc") for period in pair)
        if shares.max() > 0.9 * shares.sum() and old and new:
            # With nothing to set it against, only labels that say next to nothing are suspect.
            says_little = new.value - 0.5 < 0.25 * (old.value - 0.5)
            part = Part(batches, shares == shares.max())
            found = Finding("slice", batches, _CLEAR if says_little else 0.0, 1, "nothing", (part,))
        if not found.stands or found.parts[0].bins[len(batches.names) - 2 :].any():
            return None
        return found if self.blames_labels(found.holds(pair.after)) is not False else None

    def blames_labels(self, chosen: Mask) -> bool | None:
        """Whether the labels of these later events are at fault, and not their scores. A batch is
        often just a day, on which the model may have broken. None if nothing tells."""
        before, after = self.search.pair
        chosen_auc, old = after.measured("roc_auc", chosen), before.measured("roc_auc")
        by_score = (
            (chosen_auc.value - 0.5) / max(old.value - 0.5, 1e-3) if chosen_auc and old else 0
        )
        if (kept := self.features_keep(chosen)) is not None:
            return kept < (1 + by_score) / 2
        inside = Pair(before, after.where(chosen))
        was, now = (counts.sum(axis=0) for counts in by_band(inside))
        if psi(was, now, (was.sum(), now.sum())) > 0.05 + 40 / now.sum():
            return False
        checks, rate = LabelChecks(Search(inside, ())), prevalence(before)
        if abs(checks.surplus) > 4 and abs(prevalence(inside.after) - rate) > 0.3 * rate:
            return True
        return None if by_score < 0.25 else False

    def features_keep(self, chosen: Mask | None = None) -> float | None:
        """How much of their earlier Gini the features have on the later labels, if they had any."""
        effects, ginis = self.search.effects[0], []
        for period, rows in zip(self.search.pair, (None, chosen), strict=True):
            scores = np.zeros(len(period.scores))
            for name, by_bin in effects.partial.items():
                scores += by_bin[period.codes[name]]
            ginis.append(replace(period, scores=scores).measured("roc_auc", rows))
        old, new = ginis
        if not (old and new) or old.value - 0.5 < max(0.08, 4 * old.error):
            return None
        return (new.value - 0.5) / (old.value - 0.5)

    @cached_property
    def _bands(self) -> list[Floats]:
        return by_band(self.search.pair)

    @cached_property
    def _rates(self) -> Floats:
        """The earlier positive rate of each band."""
        from scipy.optimize import isotonic_regression

        old, usual = self._bands[0], prevalence(self.search.pair.before)
        sizes = old[:UNLABELLED].sum(axis=0) + 1
        rates: Floats = isotonic_regression((old[POSITIVE] + usual) / sizes, weights=sizes).x
        return rates.clip(1e-9, 1 - 1e-9)

    @property
    def surplus(self) -> float:
        return self._surplus_in(self._rates > 0)

    def _surplus_in(self, bands: Mask) -> float:
        """Of positives over those expected, in standard errors."""
        old, new = (counts[:UNLABELLED].sum(axis=0) for counts in self._bands)
        variance = self._rates * (1 - self._rates) * new * (1 + new / (old + 1))
        surplus = self._bands[1][POSITIVE] - new * self._rates
        return float(surplus[bands].sum() / sqrt(variance[bands].sum() + 1e-12))

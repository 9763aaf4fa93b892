"""Whether a feature broke, where, and how much of the fall goes with its effect on the score."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import sqrt
from statistics import NormalDist

import numpy as np

from streameval.explanations.fields import Fault, Field
from streameval.explanations.finding import LEAST_SHARE, Finding, Part
from streameval.explanations.period import LEVELS, Pair, Period
from streameval.explanations.slices import Groups, fall
from streameval.sketch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats
from streameval.sketch.groups import totals
from streameval.stats.exact_auc import TINY, auc, class_totals, influences
from streameval.stats.features import quantiles

_SWEEPS = 6
_DOUBT = 3  # events at no effect that are added to each bin, so that a rare one stays modest
_STEPS = np.arange(1, 2000) / 2000

_USED = 0.002  # the least importance of a field that the score rests on
_UNTIED = 2.5  # standard errors


def _normal_places(scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Edges, and for the scores between them the standard normal value of the same rank."""
    edges = quantiles(scores, weights, _STEPS)
    shares = np.bincount(edges.searchsorted(scores), weights, len(edges) + 1) / weights.sum()
    middles = (shares.cumsum() - shares / 2).clip(1e-4, 1 - 1e-4)
    return edges, np.array([*map(NormalDist().inv_cdf, middles.tolist())])


class Effects:
    """How the score follows from the fields: as a sum of one effect for each field's bin.

    The model itself is not at hand, so this stands in for it. It is fitted by backfitting, and
    needs no labels. `marginal` is the mean score in each bin, whatever the other fields are;
    `partial` is what is left for a field once the others have had their say.
    """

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


def broken_input(pair: Pair, groups: Groups, effects: list[Effects], tried: int) -> Finding | None:
    field, fault = groups.field, true_fault(groups)
    is_used = effects[0].importance(field.name) >= _USED
    field = replace(field, fault=fault)
    found = []
    if fault and fault.bins and groups.shares[1][fault.bins].sum() < 0.9:
        # The events with broken values can be set against the others.
        part = Part(field, np.isin(np.arange(field.size), fault.bins))
        mix = groups.mix(part.bins)
        if mix.share < LEAST_SHARE / 2 and mix.z < 1:
            return None
        odds = 1 if is_used else 10 * tried
        found.append(Finding("input", field, mix.z, mix.share, "leaving_out", (part,), odds))
    elif fault and is_used and _swamps(pair, field, effects):
        return Finding("input", field, 1e3 * (1 + effects[0].importance(field.name)), 1, "nothing")
    untied = lost_tie(pair, groups, effects[0].marginal[field.name])
    if is_used and (fault or untied >= _UNTIED):
        z, share = _without_effect(pair, [fit.without(field.name) for fit in effects])
        if not fault:
            z = max(z, sqrt(max(z, 0) * untied))
        found.append(
            Finding("input", field, z, share, "effect", tried=1 if fault else tried // 4 + 1)
        )
    return max(found, key=lambda finding: (finding.stands, finding.strength), default=None)


def true_fault(groups: Groups) -> Fault | None:
    """Values that have only moved are no fault if the outcomes have moved with them."""
    fault = groups.field.fault
    if not fault or fault.kind not in ("units", "range", "stuck"):
        return fault
    old, new = (class_totals(table) for table in groups.tables)
    was, now = (counts[:, POSITIVE].sum() / counts.sum() for counts in (old, new))
    events = old.sum(axis=1) / old.sum() * 1e4
    rates = (old[:, POSITIVE] / old.sum() * 1e4 + was) / (events + 1)
    expected = float(rates @ new.sum(axis=1) / new.sum())
    has_moved = abs(expected - was) > 0.2 * was and abs(now - expected) < abs(now - was) / 2
    return None if has_moved else fault


def _swamps(pair: Pair, field: Field, effects: list[Effects]) -> bool:
    """Whether the score is driven to one end, or follows these values in other units alone."""
    was, now = (fit.importance(field.name) for fit in effects)
    is_blown_up = field.highs and field.fault and field.fault.kind in ("units", "range", "unseen")
    follows = is_blown_up and (now > max(2 * was, 0.4) or now > was + 0.3)
    return bool(follows or pair.after.commonest_share > max(2 * pair.before.commonest_share, 0.6))


def lost_tie(pair: Pair, groups: Groups, means: Floats) -> float:
    """In standard errors, how much less the field parts the classes in the way that the score
    takes it to. Its bins have the same shares in both periods, so a drift is no loss."""
    lost = variance = 0.0
    for sign, period, table, factors in zip(
        (1, -1), pair, groups.tables, groups.factors, strict=True
    ):
        weights = class_totals(table).T * factors
        sums = weights.sum(axis=1).clip(TINY)
        centres = weights @ means / sums
        lost += sign * (centres[POSITIVE] - centres[NEGATIVE])
        squares = (weights * factors * (means - centres[:, None]) ** 2).sum(axis=1)
        variance += squares / sums / sums @ period.unevenness[:UNLABELLED]
    return float(lost / sqrt(variance + 1e-12))


def _without_effect(pair: Pair, without: list[Period]) -> tuple[float, float]:
    """The z and the share of the fall that goes. The scores that are left are set against what
    they would have lost if every field had lost alike."""
    (was, old), (now, new) = map(_influences, pair)
    (rest_was, old_rest), (rest_now, new_rest) = map(_influences, without)
    was, now, rest_was, rest_now = was - 0.5, now - 0.5, rest_was - 0.5, rest_now - 0.5
    kept = 1 - fall(pair) / max(was, 1e-3)
    scale = max(rest_was / max(was, 1e-3), 0.3)
    spared = scale * (was - now) - (rest_was - rest_now)
    variance = np.sum((scale * old - old_rest) ** 2) * kept**2 + np.sum(
        (scale * new - new_rest) ** 2
    )
    return spared / sqrt(variance + 1e-12), spared / (scale * fall(pair))


def _influences(period: Period) -> tuple[float, Floats]:
    """The AUC, and how far each event moves it."""
    table = period.whole_table
    moved = np.append(influences(table), np.zeros(LEVELS))[period.cells] * period.weights
    return float(auc(table)), moved


def where_broken(pair: Pair, broken: Field, fields: Sequence[Field]) -> Part | None:
    """The smallest part of another field that holds nearly all the newly broken values."""
    if not (broken.fault and broken.fault.bins):
        return None
    after, parts = pair.after, []
    weights = np.where(np.isin(after.codes[broken.name], broken.fault.bins), after.weights, 0)
    usual = pair.before.shares(broken.name, broken.size)[broken.fault.bins].sum()
    for field in (other for other in fields if other.name != broken.name and not other.fault):
        sizes = totals(after.codes[field.name], after.weights, field.size)
        excess = totals(after.codes[field.name], weights, field.size) - usual * sizes
        bins = excess > 0.8 * excess.sum() / sizes.sum() * sizes
        share = sizes[bins].sum() / sizes.sum()
        if share <= 0.7 and excess[bins].sum() >= 0.93 * excess.sum() > 0:
            parts.append((share, Part(field, bins)))
    return min(parts, key=lambda candidate: candidate[0])[1] if parts else None


def is_sound(pair: Pair, broken: Field, means: Floats) -> bool:
    """Whether these events show none of its fault. `means` are its bins' earlier mean scores."""
    if not pair.can_be_judged:
        return False
    groups, fault = Groups(pair, broken), broken.fault
    if fault:
        return bool(fault.bins and (groups.shares[1] - groups.shares[0])[fault.bins].sum() < 0.02)
    return lost_tie(pair, groups, means) < 2

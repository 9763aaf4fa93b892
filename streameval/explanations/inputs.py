"""Whether a feature broke, and how much of the fall goes with its effect on the score."""

from dataclasses import replace
from math import sqrt

import numpy as np

from streameval.explanations.effects import Effects
from streameval.explanations.fields import Fault, Field
from streameval.explanations.finding import LEAST_SHARE, Finding, Part
from streameval.explanations.groups import Groups, fall
from streameval.explanations.period import LEVELS, Pair, Period
from streameval.sketch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats
from streameval.stats.placements import TINY, auc, class_totals, influences

_USED = 0.002  # the least importance of a field that the score rests on
_UNTIED = 2.5  # standard errors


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

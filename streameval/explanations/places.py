"""Whether a broken feature is broken in only one part of the events."""

from collections.abc import Sequence

import numpy as np

from streameval.explanations.fields import Field
from streameval.explanations.finding import Part
from streameval.explanations.groups import Groups
from streameval.explanations.inputs import lost_tie
from streameval.explanations.period import Pair
from streameval.sketch.arrays import Floats
from streameval.sketch.groups import totals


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

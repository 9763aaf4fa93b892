"""Where a symptom shows: in which values of a field, or of two fields."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np

from streameval.explanations.fields import Field
from streameval.explanations.period import Pair, Period, in_parallel
from streameval.explanations.symptoms import Symptom, divergence
from streameval.sketch.arrays import Floats, Mask

_MOST_VALUES, _MOST_BATCHES = 8, 3
_CLEAR, _CLOSE = 4, 4  # of a strength, which is about twice the logarithm of the odds


class Part(NamedTuple):
    """Some bins of a field."""

    field: Field
    bins: Mask

    @property
    def value(self) -> str:
        return self.field.value(self.bins)

    def holds(self, period: Period) -> Mask:
        return self.bins[period.codes[self.field.name]]


class Slice(NamedTuple):
    """The events that lie in all its `parts`. `strength` is how much better a symptom fits there
    than spread over all events. `rivals` are the fields in which it fits nearly as well."""

    parts: tuple[Part, ...]
    strength: float = 0
    rivals: Sequence[str] = ()

    def holds(self, period: Period) -> Mask:
        inside: Mask = np.logical_and.reduce([part.holds(period) for part in self.parts])
        return inside

    def inside(self, pair: Pair) -> Pair:
        """A version or a batch may be new, so its events are set against all the earlier ones."""
        before, after = (period.where(self.holds(period)) for period in pair)
        return Pair(pair.before if self.parts[0].field.origin else before, after)

    def outside(self, pair: Pair) -> Pair:
        before, after = (period.where(~self.holds(period)) for period in pair)
        return Pair(pair.before if self.parts[0].field.origin else before, after)


def locate(pair: Pair, symptom: Symptom, fields: Sequence[Field]) -> Slice | None:
    """The slice in which a symptom is strongest, unless it fits all the events as well."""
    if not (found := _in_one_field(pair, symptom, fields)):
        return None
    (outer,) = found.parts
    others = [field for field in fields if field is not outer.field and not field.origin]
    if outer.field.origin:
        return found
    within = found.inside(pair)
    inner = _in_one_field(within, symptom, others)
    # The edges of a range are not exact, and a field that goes with it may only sharpen those.
    if inner and inner.strength > 0.25 * found.strength:
        inside, outside = map(symptom.between, (inner.inside(within), inner.outside(within)))
        if not outside.is_clear() or outside.excess < 0.1 * inside.excess:
            return Slice((outer, *inner.parts), found.strength + inner.strength)
    return found


def is_also_outside(pair: Pair, symptom: Symptom, found: Slice) -> bool:
    """Whether the other events clearly have it too, at over a fifth of its strength for each."""
    sides = found.inside(pair), found.outside(pair)
    inside, outside = map(symptom.between, sides)
    within, without = (side.after.weights.sum() for side in sides)
    return outside.is_clear() and bool(outside.excess * within > 0.2 * inside.excess * without)


def _in_one_field(pair: Pair, symptom: Symptom, fields: Sequence[Field]) -> Slice | None:
    if not (fields and len(pair.before) and len(pair.after)):
        return None
    whole = symptom.tallies(pair)
    excess, freedom = divergence(whole)
    evenly = max(float(excess), 0)

    def best(field: Field) -> tuple[float, Slice]:
        """A field that says much of the label sharpens any symptom, so what a slice leaves outside
        counts against it."""
        tallies = symptom.tallies(pair, field)
        candidates = _candidates(field, _excesses(field, tallies, whole))
        held = np.tensordot(candidates.astype(np.float64), tallies, 1)
        others = np.tensordot((~candidates).astype(np.float64), tallies, 1)
        inside, outside = (_excesses(field, part, whole) for part in (held, others))
        fits = inside - (outside - freedom).clip(0)
        used, chosen = np.sum(tallies, axis=(1, 2, 3, 4)) > 0, int(fits.argmax())
        by_chance = 2 * log(max(len(fields) * int(used.sum()) * (4 if field.highs else 1), 1))
        part = Part(field, _trimmed(candidates[chosen], used))
        return fits[chosen] - by_chance, Slice((part,), float(inside[chosen]) - evenly - by_chance)

    (fit, first), *others = sorted(in_parallel(best, fields), key=lambda found: -found[0])
    if first.strength < max(_CLEAR, 2 * int(freedom) - 6):  # more cells leave more to chance
        return None
    close = (other.parts[0].field for other_fit, other in others if other_fit > fit - _CLOSE)
    return first._replace(rivals=[field.name for field in close if not field.origin][:3])


def _excesses(field: Field, tallies: Floats, whole: Floats) -> Floats:
    if field.origin:
        tallies = tallies.copy()
        tallies[:, :, 0] = whole[:, 0]
    return divergence(tallies).excess


def _candidates(field: Field, alone: Floats) -> Mask:
    """A line for each bin, for each run of ranges, and for the worst few values together."""
    is_batch = field.origin in ("batch", "label batch")
    runs = field.runs()
    if field.origin:  # "(other)" and "(none)" name no version and no batch
        alone, runs = alone[:-2], runs[:-2]
    most = min(_MOST_BATCHES if is_batch else _MOST_VALUES, int((alone > 2).sum()))
    sizes = np.arange(2, 0 if field.highs else most + 1)
    places = np.full(field.size, field.size)
    places[: len(alone)] = (-alone).argsort().argsort()
    return np.vstack([runs, places < sizes[:, None]])


def _trimmed(bins: Mask, used: Mask) -> Mask:
    """A range does not begin or end with bins that hold nothing."""
    held = (bins & used).nonzero()[0]
    places = np.arange(len(bins))
    return bins & (places >= held[0]) & (places <= held[-1]) if len(held) else bins

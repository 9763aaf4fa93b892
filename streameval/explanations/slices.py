"""Where a symptom shows: in which values of a field, or of two fields."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np

from streameval.explanations import rates, symptoms
from streameval.explanations.fields import Field
from streameval.explanations.period import Pair, Period, in_parallel
from streameval.explanations.symptoms import Symptom, divergence
from streameval.sketch.arrays import Floats, Mask
from streameval.stats.exact_auc import TINY

_MOST_VALUES, _MOST_BATCHES = 8, 3
_FINE_BANDS = 10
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


def failing(pair: Pair, fields: Sequence[Field]) -> Slice | None:
    """A slice in which the scores have stopped ranking the labels.

    This asks after one kind of fault, so it needs far fewer events than `locate`.
    """
    first = _only_failure(pair, fields)
    if first.strength > _CLEAR:
        return first
    # If two fail at once, each is clear when the other is left out.
    for _ in range(2):
        if not (rest := first.outside(pair)).can_be_judged:
            return None
        first = _only_failure(rest, fields)
        if first.strength <= _CLEAR:
            return None
    return first


def _only_failure(pair: Pair, fields: Sequence[Field]) -> Slice:
    """The likeliest slice to have failed. It has a strength if all others are as sound as they
    were, and if that fits better than any change that depends on the score alone."""
    symptom = symptoms.of_labels(pair, _FINE_BANDS)
    old, new = _effective(symptom.tallies(pair))
    sound = rates.rising(old)
    evenly = rates.by_score_alone(new, sound)

    def over_chance(counts: Floats, strength: float = 1) -> Floats:
        return rates.ranking_fit(counts, sound, strength) - rates.ranking_fit(counts, sound, 0)

    def best(field: Field) -> tuple[float, Slice]:
        tallies = symptom.tallies(pair, field)
        candidates = _candidates(field, -2 * over_chance(_effective(tallies)[:, 1]))
        (earlier, inside), (_, outside) = (
            _effective(np.tensordot(bins.astype(np.float64), tallies, 1)).swapaxes(0, 1)
            for bins in (candidates, ~candidates)
        )
        lost = rates.ranking_fit(inside, sound, 0) - rates.ranking_fit(inside, evenly)
        kept = rates.ranking_fit(outside, sound) - rates.ranking_fit(outside, evenly)
        # A slice in which they never ranked has lost nothing.
        fits = lost + kept + over_chance(earlier).clip(max=0)
        chosen = int(fits.argmax())
        left = max(float(over_chance(inside[chosen], strength)) for strength in (0.1, 0.25, 0.5))
        used = _used(tallies)
        fit = 2 * float(fits[chosen]) - _by_chance(field, used, len(fields))
        is_all_lost = left < _CLEAR + 0.1 * fits[chosen] and kept[chosen] > -_CLEAR
        part = Part(field, _trimmed(candidates[chosen], used))
        return fit, Slice((part,), fit if is_all_lost else 0)

    return _with_rivals(in_parallel(best, fields))


def is_of_the_score(pair: Pair, found: Slice) -> bool:
    """Whether narrow bands of the score hold the labels' change about as well as this slice."""
    symptom = symptoms.of_labels(pair, 2 * _FINE_BANDS)
    lead = symptom.between(found.inside(pair)).excess - symptom.between(pair).excess
    return bool(lead < 2 * _CLEAR)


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
        used, chosen = _used(tallies), int(fits.argmax())
        by_chance = _by_chance(field, used, len(fields))
        part = Part(field, _trimmed(candidates[chosen], used))
        return fits[chosen] - by_chance, Slice((part,), float(inside[chosen]) - evenly - by_chance)

    found = _with_rivals(in_parallel(best, fields))
    # More cells leave more to chance.
    return found if found.strength >= max(_CLEAR, 2 * int(freedom) - 6) else None


def _with_rivals(by_field: Sequence[tuple[float, Slice]]) -> Slice:
    """The slice that fits best, from each field's best with its fit."""
    (fit, first), *others = sorted(by_field, key=lambda found: -found[0])
    close = (other.parts[0].field for other_fit, other in others if other_fit > fit - _CLOSE)
    return first._replace(rivals=[field.name for field in close if not field.origin][:3])


def _used(tallies: Floats) -> Mask:
    """The bins of a field that hold any event."""
    used: Mask = np.sum(tallies, axis=(1, 2, 3, 4)) > 0
    return used


def _by_chance(field: Field, used: Mask, fields: int) -> float:
    """The strength that the best of so many slices has by chance."""
    return 2 * log(max(fields * int(used.sum()) * (4 if field.highs else 1), 1))


def _effective(tallies: Floats) -> Floats:
    """Their weights, scaled to the effective number of events in each period."""
    weights, squares = np.moveaxis(tallies, -4, 0)
    weight, square = (table.sum(axis=(-1, -2), keepdims=True) for table in (weights, squares))
    counts: Floats = weights * weight / square.clip(TINY)
    return counts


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

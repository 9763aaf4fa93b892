"""Which fields have moved, and whether with the population or by themselves.

A population changes along one field, and takes the fields that go with it along. A broken input
moves alone. So the earlier events are reweighted to a field's later shares, and the test is
whether the moves that this predicts in the other fields did happen.

A field that goes with no other predicts no moves. So if it is stuck at a common value for only some
events, that looks like a change of mix.
"""

from collections.abc import Iterator, Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from streameval.explanations import symptoms
from streameval.explanations.effects import Effects
from streameval.explanations.fields import Field, has_grown
from streameval.explanations.period import Pair
from streameval.sketch.arrays import Codes, Floats, Mask
from streameval.sketch.groups import shares
from streameval.stats.exact_auc import TINY

_MOST_MOVES = 12
_SUPPORT = 3  # earlier events in a bin, for it to be reweighted
_TELLING, _MOST_SAY = 7, 60  # twice the logarithm of odds: in all, and from one field
_UNITS = 50  # a factor beyond which only other units are likely
_FAR = 0.15  # the share of events that must change bins, for a move to count as large


class Mix(NamedTuple):
    """A field along which the population has changed. Its `rivals` have moved nearly as far."""

    field: Field
    rivals: Sequence[str]


class Moves(NamedTuple):
    """`mixes` has the largest first. `loose` fields have moved by themselves, whether or not the
    model uses them. In `matched`, the earlier period is reweighted to the later population."""

    mixes: list[Mix]
    loose: list[Field]
    matched: Pair


def moves(pair: Pair, suspects: Sequence[Field], fields: Sequence[Field]) -> Moves:
    """Of some `suspects` among the fields. The one that has moved most is judged first, so that
    those which only follow a change of population are not judged at all."""
    mixes, loose, waiting = list[Mix](), list[Field](), [*suspects]
    at_first = {field: _distance(pair, field, len(fields)) for field in waiting}
    while waiting and len(mixes) + len(loose) < _MOST_MOVES:
        distances = (
            {field: _distance(pair, field, len(fields)) for field in waiting} if mixes else at_first
        )
        waiting = [field for field in waiting if distances[field] > 0.25 * at_first[field]]
        if not waiting:
            break
        field, *waiting = sorted(waiting, key=lambda field: -distances[field])
        if _moves_alone(
            pair, field, [other for other in fields if other is not field and other not in loose]
        ):
            loose.append(field)
        else:
            near = 0.9 * distances[field]
            mixes.append(Mix(field, [other.name for other in waiting if distances[other] > near]))
            pair = _matched(pair, field)
    return Moves(mixes, loose, pair)


def _distance(pair: Pair, field: Field, tried: int) -> float:
    """How far a field has moved, or 0 if that may be chance. Fewer bins win a tie."""
    moved = symptoms.of_values(field).between(pair)
    if moved.is_clear(tried) or _has_its_fault(pair, field):
        return max(float(moved.excess - moved.freedom), 1)
    return 0


def _has_its_fault(pair: Pair, field: Field) -> bool:
    if not (field.fault and field.fault.bins):
        return False
    was, now = (period.shares(field.name, field.size)[field.faulty].sum() for period in pair)
    return has_grown(was, now, pair.before.size, pair.after.size)


def _known_bins(pair: Pair, field: Field) -> Mask:
    """Those with enough earlier events to be reweighted."""
    return np.bincount(pair.before.codes[field.name], minlength=field.size) >= _SUPPORT


def _matched(pair: Pair, field: Field) -> Pair:
    """Like for like in a field. The events of a new group have no like, and are left out."""
    is_known = _known_bins(pair, field)
    if field.fault and field.fault.kind in ("units", "range"):
        is_known &= ~field.faulty
    has_a_like = is_known[pair.after.codes[field.name]]
    if 0.5 < has_a_like.mean() < 0.95:
        pair = Pair(pair.before, pair.after.where(has_a_like))
    return Pair(pair.before.weighted(_factors(pair, field)), pair.after)


def _factors(pair: Pair, field: Field) -> Floats:
    """For each earlier event, what gives its bin the later share. The later events of bins that
    were all but empty are taken to be like any."""
    old, new = (period.shares(field.name, field.size) for period in pair)
    codes, is_known = pair.before.codes[field.name], _known_bins(pair, field)
    by_bin: Floats = np.where(is_known, new / old.clip(TINY), 0) + new[~is_known].sum() + 1e-6
    return by_bin[codes]


def _moves_alone(pair: Pair, field: Field, others: Sequence[Field]) -> bool:
    """Without evidence either way, only a plain fault is taken to."""
    has_grown_value = field.fault and field.fault.kind == "grown"
    if has_grown_value and _has_taken_in_others(pair, field, others):
        return True
    evidence = np.array([*_predicted_moves(pair, field, others)])
    stayed, followed = evidence.clip(min=0).sum(), -evidence.clip(max=0).sum()
    if not field.is_plainly_broken:
        return bool(stayed - 3 * followed > (_TELLING if has_grown_value else 2 * _TELLING))
    assert field.fault
    are_new = field.faulty.any() and not field.faulty[pair.before.codes[field.name]].any()
    if followed - 2 * stayed > _TELLING and not (are_new and field.fault.is_unnatural):
        return False
    if field.fault.is_unnatural:
        return True
    # New values predict nothing. But those of a new season, say, do not come alone.
    # And a new kind of customer can bring amounts of its own, though hardly a hundred times theirs.
    may_be_a_group = field.fault.share and 1 / _UNITS < float(field.fault.detail) < _UNITS
    company = sum(_far_moves(pair, field, others))
    return company < (1 if may_be_a_group else 2)


def _has_taken_in_others(pair: Pair, field: Field, others: Sequence[Field]) -> bool:
    """Whether the events with a value that has grown differ from those that had it, in a field
    that has not moved. In a change of mix there would only be more of the same."""
    inside = Pair(*(period.where(field.faulty[period.codes[field.name]]) for period in pair))
    return any(
        values.between(inside).is_clear(len(others)) and not values.between(pair).is_clear()
        for values in map(symptoms.of_values, others)
    )


def _predicted_moves(pair: Pair, field: Field, others: Sequence[Field]) -> Iterator[float]:
    """For each field that should have moved, twice the logarithm of the odds that it has not."""
    before, after = pair
    usual, later = (period.weights / period.weights.sum() for period in pair)
    matched = usual * _factors(pair, field)
    matched /= matched.sum()
    by_chance, noise = float(((matched - usual) ** 2).sum()), float(usual @ usual + later @ later)
    columns: list[tuple[Codes, Codes, int]] = [
        (before.codes[other.name], after.codes[other.name], other.size) for other in others
    ]
    if abs(before.labelled_share - after.labelled_share) < 0.05:
        columns.append((before.labels.view(np.uint8), after.labels.view(np.uint8), 3))
    for old, new, size in columns:
        was, due, now = map(shares, (old, old, new), (usual, matched, later), [size] * 3)
        typical = ((was + due + now) / 3).clip(1e-12)
        freedom = np.count_nonzero(was) - 1
        move = float(((due - was) ** 2 / typical).sum()) - freedom * by_chance
        if move > (3 * sqrt(2 * freedom) + 5) * by_chance + 1e-12:
            happened = min(max(float(((due - was) * (now - was) / typical).sum()) / move, 0), 1)
            yield min(move / noise, _MOST_SAY) * (1 - 2 * happened)


def _far_moves(pair: Pair, field: Field, others: Sequence[Field]) -> Iterator[bool]:
    """For each field that has moved far, whether it goes closely with this one in a period."""
    assert field.fault
    broken_share = field.fault.share or field.gain(pair) or 1
    far = min(max(0.7 * broken_share, _FAR / 3), _FAR)
    for other in others:
        old, new = (period.shares(other.name, other.size) for period in pair)
        may_be_broken = other.fault and (other.fault.is_unnatural or other.fault.kind == "stuck")
        if np.abs(new - old).sum() / 2 > far and not may_be_broken:
            fits = (
                Effects((new - old)[period.some.codes[other.name]], period.some, [field], 1)
                for period in pair
            )
            yield any(fit.association(field.name) > 0.05 for fit in fits)

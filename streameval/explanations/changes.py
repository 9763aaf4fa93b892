"""What changed, which needs no labels: the population, or an input by itself.

A population changes along one field, and takes the fields that go with it along. A broken input
moves alone. So the earlier events are reweighted to a field's later shares, and the test is
whether the moves that this predicts in the other fields did happen.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import NamedTuple

import numpy as np

from streameval.explanations import symptoms
from streameval.explanations.effects import Effects
from streameval.explanations.fields import Field, has_grown
from streameval.explanations.period import Pair, in_parallel
from streameval.explanations.reach import reach
from streameval.explanations.slices import Slice, locate
from streameval.sketch.arrays import Codes, Floats
from streameval.sketch.groups import shares
from streameval.stats.exact_auc import TINY

_MOST_MOVES = 12
_SUPPORT = 3  # earlier events in a bin, for it to be reweighted
_TELLING, _MOST_SAY = 7, 60  # twice the logarithm of odds: in all, and from one field
_SURE, _LIKELIER = 16, 1.5  # the size of a Reach, and its log odds
_CLOSE_FIT = 0.05  # the share of the scores' variance that is left over
_SOME_SAY, _CLEAR_SAY, _MAIN_SAY = 0.004, 0.02, 0.1  # one field's shares of that variance
_FAR = 0.15  # the share of events that must change bins, for a move to count as large


class Broken(NamedTuple):
    """An input that has moved by itself, perhaps only in one `place`."""

    field: Field
    place: Slice | None


class Mix(NamedTuple):
    """A field along which the population has changed. Its `rivals` have moved nearly as far."""

    field: Field
    rivals: Sequence[str]


@dataclass(frozen=True)
class Changes:
    pair: Pair
    fields: Sequence[Field]
    versions: Field | None = None

    @cached_property
    def effects(self) -> list[Effects]:
        return in_parallel(lambda period: Effects.on_the_score(period, self.fields), self.pair)

    @cached_property
    def related(self) -> list[Field]:
        """The fields that went with the score. Any other that tells the periods apart would only
        soak up their difference."""
        earlier = self.effects[0]
        return [
            it for it in self.fields if earlier.importance(it.name) or earlier.association(it.name)
        ]

    @property
    def mixes(self) -> list[Mix]:
        """The largest move first."""
        return self._moves[0]

    @property
    def loose(self) -> list[Field]:
        """The fields that have moved by themselves, whether or not the model uses them."""
        return self._moves[1]

    @property
    def matched(self) -> Pair:
        """The periods, with the earlier reweighted to the later population."""
        return self._moves[2]

    @cached_property
    def broken(self) -> list[Broken]:
        """Those whose move has changed the scores. The one that moved them most is first."""
        own = {field: self._own_share(field) for field in self.loose}
        intact = [field for field in self.fields if field not in self.loose]
        suspects = (
            Broken(field, self._place(field, intact))
            for field in self.loose
            if self._has_a_say(field, own[field]) or self._may_be_a_hidden_input(field)
        )
        reached = [it for it in suspects if self._touches_score(it, own[it.field])]
        # A change of the scores that a sure input or a new version may have brought is no evidence
        # against a field that only might be an input.
        sure = min(max(0.3 * self.effects[0].noise, _SOME_SAY), _CLEAR_SAY)
        broken = [it for it in reached if own[it.field] > sure]
        if not (broken or self._has_a_new_version):
            broken = sorted(reached, key=lambda it: -own[it.field])[:1]
        earlier, later = self.effects
        broken.sort(key=lambda suspect: -earlier.shift(suspect.field.name, later))
        # What has only shifted beside a plain fault may be no more than its consequence.
        return [it for it in broken if it.field.is_plainly_broken] or broken[:1]

    @cached_property
    def _moves(self) -> tuple[list[Mix], list[Field], Pair]:
        """The field that has moved most is judged first, so that those which only follow a change
        of population are not judged at all."""
        mixes, loose, pair = list[Mix](), list[Field](), self.pair
        waiting = [field for field in self.fields if self._goes_with_score(field.name)]
        at_first = self._distances(pair, waiting)
        while waiting and len(mixes) + len(loose) < _MOST_MOVES:
            distances = self._distances(pair, waiting) if mixes else at_first
            waiting = [
                field for field in waiting if distances[field.name] > 0.25 * at_first[field.name]
            ]
            if not waiting:
                break
            field, *waiting = sorted(waiting, key=lambda field: -distances[field.name])
            others = [it for it in self.fields if it is not field and it not in loose]
            if _moves_alone(pair, field, others):
                loose.append(field)
            else:
                near = 0.9 * distances[field.name]
                mixes.append(Mix(field, [it.name for it in waiting if distances[it.name] > near]))
                pair = Pair(pair.before.weighted(_factors(pair, field)), pair.after)
        return mixes, loose, pair

    def _distances(self, pair: Pair, fields: Sequence[Field]) -> dict[str, float]:
        """How far each field has moved, or 0 if that may be chance. Fewer bins win a tie."""
        distances = {}
        for field in fields:
            moved = symptoms.of_values(field).between(pair)
            is_clear = moved.is_clear(len(self.fields)) or _has_its_fault(pair, field)
            distances[field.name] = max(float(moved.excess - moved.freedom), 1) if is_clear else 0
        return distances

    def _goes_with_score(self, name: str) -> bool:
        is_additive = any(fit.importance(name) or fit.association(name) for fit in self.effects)
        return is_additive or name in self._interacting

    def _may_be_a_hidden_input(self, field: Field) -> bool:
        """A fit can give an input's effect to the fields that resemble it. A close fit that has
        become loose points to something else."""
        (earlier, later), name = self.effects, field.name
        if name in self._interacting:
            return True
        if earlier.noise <= _CLOSE_FIT:
            return field.is_plainly_broken and later.noise < 1.5 * earlier.noise + 0.02
        return any(fit.importance(name) or fit.association(name) > 0.02 for fit in self.effects)

    def _own_share(self, field: Field) -> float:
        """The share of the earlier scores' variance that only this field explains. A fit shares an
        effect among fields that resemble each other, so it is made again without this one."""
        fit, others = self.effects[0], [other for other in self.fields if other is not field]
        return (Effects.on_the_score(self.pair.before, others).noise - fit.noise) / fit.variance

    def _has_a_say(self, field: Field, own_share: float) -> bool:
        """Its effect may be shared with a twin, or show only once its values have grown."""
        earlier, later = (fit.importance(field.name) for fit in self.effects)
        return own_share > _SOME_SAY or earlier > _MAIN_SAY or later > 2 * earlier + _CLEAR_SAY

    @property
    def _has_a_new_version(self) -> bool:
        versions = self.versions
        return bool(versions and symptoms.of_values(versions).between(self.pair).is_clear())

    @cached_property
    def _interacting(self) -> set[str]:
        return self.effects[0].interacting(self.pair.before, self.fields)

    def _place(self, field: Field, intact: Sequence[Field]) -> Slice | None:
        """The part of the events that holds nearly all the broken values, if they have one."""
        symptom = symptoms.of_values(field, field.faulty if field.faulty.any() else None)
        place = locate(self.matched, symptom, [*intact, *filter(None, [self.versions])])
        if not (place and all(map(len, rest := place.outside(self.matched)))):
            return None
        size = rest.after.weights.sum() / self.pair.after.weights.sum()
        if field.faulty.any():
            is_sound = size * field.gain(rest) < 0.05 * field.gain(self.pair)
        else:
            is_sound = not symptom.between(rest).is_clear()
        return place if is_sound and size > 0.1 else None

    def _touches_score(self, suspect: Broken, own_share: float) -> bool:
        """Whether the other fields get other scores than they did. A field that only resembles an
        input can look important, but its fault leaves those scores as they were."""
        field, earlier = suspect.field, self.effects[0]
        before, after = suspect.place.inside(self.matched) if suspect.place else self.matched
        intact = [it for it in self.related if it not in self.loose]
        found = reach(Pair(before, after), field, intact, earlier)
        share = field.gain(Pair(before, after)) if field.faulty.any() else 1.0
        has_a_say = self._has_a_say(field, own_share)
        is_lost = field.fault and field.fault.kind in ("missing", "stuck") and not suspect.place
        if is_lost and not (is_faulty := field.faulty[after.codes[field.name]]).all():
            after = after.where(is_faulty)
            of_all, found = found, reach(Pair(before, after), field, intact, earlier)
            if of_all.size < min(_SURE, share**2 * found.size / 8):
                return False  # the score has chosen the faulty events, and is as it was
            has_a_say |= found.size > max(of_all.size, 3 * _SURE)  # the others are sounder
            share = 1.0
        large = 0.01 * share**2 * min(before.size, after.size)
        if not has_a_say:  # so the change must be one that no recalibration could bring
            is_hidden = earlier.noise > _CLOSE_FIT or field.name in self._interacting
            if not is_hidden:
                return found.turn**2 > max(2 * _SURE, large)
            has_a_say = abs(found.turn) > 2
        if found.size > max(_SURE, large):
            return has_a_say
        # The loss of a weak input may hide in the noise, and still be likelier than no change.
        return earlier.importance(field.name) > 0.003 and found.log_odds > _LIKELIER


def _has_its_fault(pair: Pair, field: Field) -> bool:
    if not (field.fault and field.fault.bins):
        return False
    was, now = (period.shares(field.name, field.size)[field.faulty].sum() for period in pair)
    return has_grown(was, now, pair.before.size, pair.after.size)


def _factors(pair: Pair, field: Field) -> Floats:
    """For each earlier event, what gives its bin the later share. The later events of bins that
    were all but empty are taken to be like any."""
    old, new = (period.shares(field.name, field.size) for period in pair)
    codes = pair.before.codes[field.name]
    is_known = np.bincount(codes, minlength=field.size) >= _SUPPORT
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
    # New values predict nothing. But those of a new season, say, do not come alone.
    return field.fault.is_unnatural or sum(_far_moves(pair, field, others)) < 2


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
    for other in others:
        old, new = (period.shares(other.name, other.size) for period in pair)
        may_be_broken = other.fault and (other.fault.is_unnatural or other.fault.kind == "stuck")
        if np.abs(new - old).sum() / 2 > _FAR and not may_be_broken:
            fits = (
                Effects((new - old)[period.some.codes[other.name]], period.some, [field], 1)
                for period in pair
            )
            yield any(fit.association(field.name) > 0.05 for fit in fits)

"""What changed, which needs no labels: the population, or an input that bears on the score.

An input that other inputs predict may break unnoticed. If the earlier period holds the fault and
the later does not, the input is said to have shifted.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streameval.explanations import symptoms
from streameval.explanations.effects import Effects
from streameval.explanations.fields import Field
from streameval.explanations.moves import Moves, moves
from streameval.explanations.period import FEWEST, Pair, in_parallel
from streameval.explanations.reach import reach
from streameval.explanations.scores import are_saturated
from streameval.explanations.slices import Slice, locate
from streameval.explanations.symptoms import Symptom

_SURE, _LIKELIER = 16, 1.5  # the size of a Reach, and its log odds
_FIRST_EVENTS = (50, 200, 800, 3200)  # of a version, in which it may have been sound
_SWAMPING = 10  # the least factor of other units that is taken to saturate the scores
_CLOSE_FIT = 0.05  # the share of the scores' variance that is left over
_SOME_SAY, _CLEAR_SAY, _MAIN_SAY = 0.004, 0.02, 0.1  # one field's shares of that variance


class Broken(NamedTuple):
    """An input that has moved by itself, perhaps only in one `place`. One that `may_be_unused`
    had next to no say in the earlier scores, and is named since nothing else has changed them."""

    field: Field
    place: Slice | None
    may_be_unused: bool = False


@dataclass(frozen=True)
class InputChanges:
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
            field
            for field in self.fields
            if earlier.importance(field.name) or earlier.association(field.name)
        ]

    @cached_property
    def moves(self) -> Moves:
        suspects = [
            field
            for field in self.fields
            if self._goes_with_score(field.name) or field is self._swamping
        ]
        return moves(self.pair, suspects, self.fields)

    @cached_property
    def broken(self) -> list[Broken]:
        """Those whose move has changed the scores. The one that moved them most is first."""
        own_shares = {field: self._own_share(field) for field in self.moves.loose}
        intact = [field for field in self.fields if field not in self.moves.loose]
        suspects = (
            Broken(field, self._place(field, intact))
            for field in self.moves.loose
            if self._has_a_say(field, own_shares[field]) or self._may_be_a_hidden_input(field)
        )
        reached = [
            suspect
            for suspect in suspects
            if self._touches_score(suspect, own_shares[suspect.field])
        ]
        # A change of the scores that a sure input or a new version may have brought is no evidence
        # against a field that only might be an input.
        sure = min(max(0.3 * self.effects[0].noise, _SOME_SAY), _CLEAR_SAY)
        broken = [suspect for suspect in reached if own_shares[suspect.field] > sure]
        if reached and not (broken or self._has_a_new_version):
            plain = (field for field in self.moves.loose if field.is_plainly_broken)
            likeliest = max(
                [*(suspect.field for suspect in reached), *plain], key=own_shares.__getitem__
            )
            may_be_unused = self.effects[0].importance(likeliest.name) < _CLEAR_SAY
            broken = [Broken(likeliest, self._place(likeliest, intact), may_be_unused)]
        earlier, later = self.effects
        broken.sort(key=lambda suspect: -earlier.shift(suspect.field.name, later))
        # What has only shifted beside a plain fault may be no more than its consequence.
        return [suspect for suspect in broken if suspect.field.is_plainly_broken] or broken[:1]

    def _goes_with_score(self, name: str) -> bool:
        is_additive = any(fit.importance(name) or fit.association(name) for fit in self.effects)
        return is_additive or name in self._interacting

    @cached_property
    def _swamping(self) -> Field | None:
        """If the scores have saturated, the field whose units have grown most. An input that
        counted for too little to be seen can still do that."""
        factors = {
            field: float(field.fault.detail)
            for field in self.fields
            if field.fault and field.fault.kind == "units"
        }
        if max(factors.values(), default=0) < _SWAMPING or not are_saturated(self.pair):
            return None
        return max(factors, key=factors.__getitem__)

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
        if field is self._swamping:
            return True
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
        place = locate(self.moves.matched, symptom, [*intact, *filter(None, [self.versions])])
        if not (place and all(map(len, rest := place.outside(self.moves.matched)))):
            return None
        size = rest.after.weights.sum() / self.pair.after.weights.sum()
        if field.faulty.any():
            is_sound = size * field.gain(rest) < 0.05 * field.gain(self.pair)
            is_sound = is_sound and _keeps_sound_values(field, rest)
        else:
            is_sound = not symptom.between(rest).is_clear()
        if place.parts[0].field.origin and _is_only_a_time(place, symptom, self.pair):
            return None
        return place if is_sound and size > 0.1 else None

    def _touches_score(self, suspect: Broken, own_share: float) -> bool:
        """Whether the other fields get other scores than they did. A field that only resembles an
        input can look important, but its fault leaves those scores as they were."""
        field, earlier = suspect.field, self.effects[0]
        before, after = (
            suspect.place.inside(self.moves.matched) if suspect.place else self.moves.matched
        )
        intact = [other for other in self.related if other not in self.moves.loose]
        found = reach(Pair(before, after), field, intact, earlier)
        share = field.gain(Pair(before, after)) if field.faulty.any() else 1.0
        if field.fault and field.fault.share and not suspect.place:
            share = field.fault.share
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


def _keeps_sound_values(field: Field, pair: Pair) -> bool:
    """Events that nearly all had the stuck value anyway cannot show that they were spared."""
    was, now = (period.shares(field.name, field.size)[~field.faulty].sum() for period in pair)
    return bool(was * pair.before.size >= FEWEST and now > 0.6 * was)


def _is_only_a_time(version: Slice, symptom: Symptom, pair: Pair) -> bool:
    """Whether a version was sound at first, and no other was left to be sound once it was not."""
    if "times" not in pair.after.columns:
        return False
    inside, others = version.inside(pair).after, version.outside(pair).after
    order = inside.columns["times"].argsort(kind="stable")
    if np.quantile(others.columns["times"], 0.95) > np.median(inside.columns["times"]):
        return False
    return any(
        symptom.between(Pair(first, inside.take(order[len(first) :]))).is_clear()
        and not symptom.between(Pair(pair.before, first)).is_clear()
        for first in (inside.take(order[:count]) for count in _FIRST_EVENTS if count < len(order))
    )

"""The search for causes. Each kind is tried in turn, on what the earlier ones have left.

The questions are asked in this order:

1. Has an input moved by itself, and has that touched the score?
2. Does a new version score differently, or has the population changed along a field?
3. In which slice or batch do scores no longer follow the fields, or labels the scores?
4. Has an input lost its ties to the other fields and the label, as when it is shuffled?
5. Is one class now taken for another, or are the labels at fault?
6. Have the scores stopped ranking in one slice, and only there?

A slice of a weak model may stay unexplained. With no feature that predicts the outcome, a batch of
random labels looks like a day of random scores.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from streameval.explanations import scores, symptoms
from streameval.explanations.changes import Broken, InputChanges
from streameval.explanations.explanation import Kind
from streameval.explanations.fields import Field, Origin, has_grown
from streameval.explanations.labels import LabelChecks, gini_kept, scored_by
from streameval.explanations.moves import Mix
from streameval.explanations.period import Pair
from streameval.explanations.slices import (
    Part,
    Slice,
    failing,
    is_also_outside,
    is_of_the_score,
    locate,
)
from streameval.explanations.symptoms import Symptom
from streameval.explanations.ties import lost_ties
from streameval.explanations.yardstick import AUC, RANKING, Yardstick
from streameval.sketch.arrays import POSITIVE
from streameval.sketch.groups import common_shares
from streameval.stats.exact_auc import TINY
from streameval.stats.metric_inputs import Need

_LEAST, _LEAST_IF_PLAIN = 0.3, 0.1  # of the change, that a cause must account for
_LARGEST = 0.8  # of the events, that a slice can have
_WORTH_A_WORD = 0.25  # of the change, that is left unexplained


@dataclass(frozen=True)
class Finding:
    """A cause in the events of `pair`, before it is put into words.

    Its share of the change is what the `rest` lacks. Where no events are free of it, `share` is
    only an estimate. Its `symptom` tells when it began.
    """

    kind: Kind
    pair: Pair
    symptom: Symptom | None
    field: Field | None = None
    place: Slice | None = None
    rest: Pair | None = None
    share: float = 1
    rivals: Sequence[str] = ()
    checks: LabelChecks | None = None
    suspects: Sequence[str] = ()  # fields that look broken, but were not seen to bear on the score
    is_shuffled: bool = False
    may_be_unused: bool = False
    is_of_the_rest: bool = False  # whether `pair` is what another cause has left
    scores_differ: bool = False  # whether the same values of the fields now get other scores
    taken_for: int = 0  # the class that the events of its place are now mistaken for


def _size(place: Slice, pair: Pair) -> float:
    return float(np.average(place.holds(pair.after), weights=pair.after.weights))


def _is_spared(rest: Pair, pair: Pair) -> bool:
    """Whether some events have clearly lost less of their Gini than all have. Where the model was
    weak, or events are few, a loss would not show."""
    kept, earlier, interval = gini_kept(pair), AUC.measured(rest.before), AUC.interval(rest)
    if kept is None or kept > 1 or not (earlier and interval):
        return True
    return interval[0] > (kept - 1) * (earlier.value - 0.5)


Attempt = Callable[[Pair], Finding | None]


def of_input(broken: Broken, pair: Pair) -> Finding:
    field, place, may_be_unused = broken
    symptom = symptoms.of_values(field)
    return Finding("input", pair, symptom, field, place, may_be_unused=may_be_unused)


def _of_slice(pair: Pair, symptom: Symptom, place: Slice) -> Finding:
    field = place.parts[0].field
    return Finding("slice", pair, symptom, field, place, place.outside(pair), rivals=place.rivals)


@dataclass(frozen=True)
class Search:
    """`truth` has each event's label, or its true class."""

    changes: InputChanges
    yardstick: Yardstick
    origins: Mapping[Origin, Field]
    truth: Field
    is_rise: bool

    def findings(self) -> list[Finding]:
        """Broken inputs come first, and then the largest share."""
        pair, left, findings = self.changes.pair, 1.0, list[Finding]()
        whole = self.yardstick.change(pair) or 1e-12
        for attempt in self._attempts():
            if left < _LEAST_IF_PLAIN or (left < 0.5 and not self.yardstick.direction(pair)):
                break
            if not (found := attempt(pair)):
                continue
            if found.kind == "slice" and not all(earlier.rest for earlier in findings):
                continue  # what has harmed all the events has harmed some more than others
            share = left * found.share
            if found.rest:
                share = left - min(max((self.yardstick.change(found.rest) or 0) / whole, 0), left)
            is_plain = (
                found.kind == "input"
                and found.field
                and found.field.is_plainly_broken
                and not found.is_shuffled
            )
            is_broken = found.kind == "input" and not found.is_shuffled
            if is_broken and share < _LEAST * left and self._tells_nothing(found.rest, pair):
                found, share = replace(found, rest=None), left
            if share >= (_LEAST_IF_PLAIN if is_plain else _LEAST) * left and share >= 0.1:
                is_second = pair is not self.changes.pair
                findings.append(replace(found, share=share, is_of_the_rest=is_second))
                pair, left = found.rest or pair, left - share
        is_real = not findings or (left >= _WORTH_A_WORD and self.yardstick.direction(pair))
        if is_real and not self._is_a_gain:
            findings.append(self._unexplained(pair, left))
        inputs = [found for found in findings if found.kind == "input"]
        others = [found for found in findings if found.kind != "input"]
        return inputs + sorted(others, key=lambda found: -found.share)

    def _tells_nothing(self, rest: Pair | None, pair: Pair) -> bool:
        """Whether the events that a fault has spared are few, and may hardly have changed."""
        if not rest or len(rest.after) > len(pair.after) / 2:
            return False
        low, high = self.yardstick.interval(rest) or (0, 0)
        return low <= _WORTH_A_WORD * (self.yardstick.change(pair) or 0) <= high

    def _unexplained(self, pair: Pair, share: float) -> Finding:
        symptom = self._any_symptom(pair)
        found = Finding("unexplained", pair, symptom, share=share)
        if symptom is not self._scores or self.changes.broken:
            return found
        # An input that counted for next to nothing can still swamp the score when it breaks.
        odd = [field.name for field in self.changes.fields if field.is_plainly_broken]
        return replace(found, suspects=odd, scores_differ=bool(self.changes.related))

    def _attempts(self) -> Iterator[Attempt]:
        """What needs no labels comes first, since it is the surest."""
        broken, (earlier, later) = self.changes.broken, self.changes.effects
        if broken and later.noise > 3 * earlier.noise + 0.1:  # no input does that
            yield partial(self._slice_of_scores, beside_an_input=True)
        yield from (partial(self._input, suspect) for suspect in broken)
        yield self._new_version
        yield from (partial(self._mix, mix) for mix in self.changes.moves.mixes)
        if not scores.cap(self.changes.pair):  # a cap shows only where the scores were extreme
            yield from (self._slice_of_scores, self._slice_of_scores)
            if self._has_labels:
                yield from (self._slice_of_labels, self._slice_of_labels)
            if self._has_labels and not self._is_a_gain:
                yield from (self._shuffled_input, self._only_batch, self._confusion, self._labels)
                yield from (self._failing_slice, self._failing_slice)
        yield partial(self._new_version, unless_cleared=True)

    @property
    def _is_a_gain(self) -> bool:
        """Nothing needs to be wrong for a model to rank better."""
        return self.is_rise and self.yardstick.name in RANKING

    @property
    def _has_labels(self) -> bool:
        return self.yardstick.metric.needs_labels and self.changes.pair.can_be_judged

    @cached_property
    def _sound_fields(self) -> list[Field]:
        broken = {suspect.field for suspect in self.changes.broken}
        return [field for field in self.changes.fields if field not in broken]

    @cached_property
    def _scores(self) -> Symptom:
        return symptoms.of_scores(self.changes.pair, self.changes.related)

    @cached_property
    def _outcomes(self) -> Symptom:
        return symptoms.of_labels(self.changes.pair)

    def _scores_differ(self, pair: Pair) -> bool:
        """Whether the same values of the fields get clearly other scores."""
        moved = self._scores.between(pair)
        return moved.is_clear() and bool(moved.excess > 0.02 * min(side.size for side in pair))

    def _any_symptom(self, pair: Pair) -> Symptom | None:
        if self._scores_differ(pair):
            return self._scores
        return self._outcomes if self._has_labels else None

    def _checks(self, pair: Pair) -> LabelChecks:
        return LabelChecks(pair, self.changes.effects[0])

    def _set_aside(self, found: Finding, place: Slice | None, *without: str) -> Finding:
        """With the events outside a place as the rest. If those are too few, the share is what the
        other fields have not lost as well, since a loss of theirs lies in the labels."""
        rest = place and place.outside(found.pair)
        if (
            rest
            and all(map(self.yardstick.has_enough, rest))
            and len(rest.after) > len(found.pair.after) / 10
        ):
            return replace(found, rest=rest)
        if self._has_labels:
            others = scored_by(self.changes.effects[0], found.pair, without)
            kept, by_model = gini_kept(others), gini_kept(found.pair)
            low, high = AUC.interval(others) or (0, 0)
            if high < (low - high) / 4 and kept is not None and by_model is not None:
                return replace(found, share=max(1 - (1 - kept) / max(1 - by_model, 1e-9), 0))
        return found

    def _input(self, broken: Broken, pair: Pair) -> Finding:
        field = broken.field
        faulty = Slice((Part(field, field.faulty),)) if field.faulty.any() else None
        names = [other.name for other in self.changes.moves.loose]
        return self._set_aside(of_input(broken, pair), broken.place or faulty, *names)

    def _shuffled_input(self, pair: Pair, place: Slice | None = None) -> Finding | None:
        within = place.inside(pair) if place else pair
        if pair is self.changes.pair and not place:
            within = self.changes.moves.matched
        moved = {broken.field for broken in self.changes.broken}
        moved |= {part.field for part in place.parts} if place else set()
        fields = [field for field in self.changes.fields if field not in moved]
        if not (
            within.can_be_judged and (field := lost_ties(within, fields, self.changes.effects))
        ):
            return None
        found = Finding("input", pair, self._outcomes, field, place, is_shuffled=True)
        return self._set_aside(found, place, field.name)

    def _new_version(self, pair: Pair, *, unless_cleared: bool = False) -> Finding | None:
        """One that scores differently. With `unless_cleared`, one that may do so."""
        if not (versions := self.origins.get("version")):
            return None
        if unless_cleared and pair is not self.changes.pair and not self.yardstick.direction(pair):
            return None  # what another cause has left is too little for a mere guess
        was, now = (period.shares(versions.name, versions.size) for period in pair)
        is_new = (now > 0.02) & (now > 2 * was)
        is_new[-2:] = False
        place = Slice((Part(versions, is_new),))
        inside = place.inside(pair)
        if not self.yardstick.has_enough(inside.after) or self._was_sound_at_first(inside):
            return None
        if self._has_labels and self._checks(inside).are_inverted:
            return None
        may_differ = (
            self.changes.effects[0].noise > 0.3 or Need.THRESHOLD in self.yardstick.metric.needs
        )
        if not (may_differ if unless_cleared else self._scores_differ(inside)):
            return None
        symptom = symptoms.of_values(versions, is_new)
        return self._set_aside(Finding("version", pair, symptom, versions, place), place)

    def _was_sound_at_first(self, pair: Pair) -> bool:
        """Whether the change came only in the course of the later events."""
        if (times := pair.after.columns.get("times")) is None:
            return False
        is_early = times <= np.quantile(times, 1 / 3)
        early, late = pair.after.where(is_early), pair.after.where(~is_early)
        direction, measure = 1 if self.is_rise else -1, self.yardstick.direction
        return measure(Pair(early, late)) == direction != measure(Pair(pair.before, early))

    def _mix(self, mix: Mix, pair: Pair) -> Finding | None:
        field = mix.field
        factors = common_shares(*(period.shares(field.name, field.size) for period in pair))
        even = Pair(
            *(
                period.weighted(by_bin[period.codes[field.name]])
                for period, by_bin in zip(pair, factors, strict=True)
            )
        )
        if not all(map(self.yardstick.has_enough, even)):
            return None
        return Finding("mix", pair, symptoms.of_values(field), field, rest=even, rivals=mix.rivals)

    def _slice_of_scores(self, pair: Pair, *, beside_an_input: bool = False) -> Finding | None:
        origins = [field for name, field in self.origins.items() if name != "label batch"]
        symptom = self._scores
        if beside_an_input:
            symptom = symptoms.of_scores(pair, self.changes.related, only_gross=True)
        found = self._slice(pair, symptom, origins, alone=not beside_an_input)
        if not (found and found.place):
            return None
        if beside_an_input and (gini_kept(found.place.inside(pair)) or 0) > 0.2:
            return None
        # What is known only afterwards is no place to look, and nor is what merely goes with it.
        by_truth = locate(pair, symptom, [self.truth])
        return None if by_truth and by_truth.strength > found.place.strength else found

    def _slice_of_labels(self, pair: Pair) -> Finding | None:
        """Or an input that has been shuffled there."""
        if not pair.can_be_judged or self._scores_differ(pair):
            return None
        found = self._slice(pair, self._outcomes, [*self.origins.values()])
        if not (found and found.rest and found.kind == "slice"):
            return found
        if found.place and is_of_the_score(pair, found.place):
            return None
        inner = self._shuffled_input(pair, found.place)
        if inner and not self._shuffled_input(found.rest):
            return inner
        return self._shuffled_input(pair) or found

    def _slice(
        self, pair: Pair, symptom: Symptom, origins: Sequence[Field], *, alone: bool = True
    ) -> Finding | None:
        """A slice, a version or a batch that holds a symptom: if it is `alone`, all of it."""
        fields = self._sound_fields
        place = locate(pair, symptom, [*fields, *origins])
        if not place or not all(map(self.yardstick.has_enough, rest := place.outside(pair))):
            return None
        most = 0.97 if place.parts[0].field.origin else _LARGEST
        if alone and not self._holds_it_all(pair, symptom, place, most):
            # There may be two faults, each in a field of its own.
            others = [field for field in fields if field is not place.parts[0].field]
            second = locate(rest, symptom, others) if _size(place, pair) < 0.5 else None
            if not (second and self._holds_it_all(rest, symptom, second, 0.3)):
                return None
        found = _of_slice(pair, symptom, place)
        if place.parts[0].field.origin:
            return self._of_origin(found, place)
        # Among fields that resemble each other, the narrower test tells better which it is.
        sharper = alone and len(place.parts) == 1 and self._failing_slice(pair)
        if not (sharper and sharper.place) or sharper.field is found.field:
            return found
        if sharper.place.holds(place.inside(pair).after).mean() <= 0.5:
            return found  # that is another fault
        rivals = dict.fromkeys([place.parts[0].field.name, *sharper.rivals])
        return replace(sharper, rivals=[*rivals][:3])

    def _failing_slice(self, pair: Pair) -> Finding | None:
        if self._is_a_gain or not (self._has_labels and pair.can_be_judged and self._sound_fields):
            return None
        place = failing(pair, self._sound_fields)
        if not place or _size(place, pair) > _LARGEST:
            return None
        if not all(map(self.yardstick.has_enough, place.outside(pair))):
            return None
        if not self._scores_differ(place.inside(pair)):
            return _of_slice(pair, self._outcomes, place)
        # Noise in all the scores does no harm where the outcome is as good as certain.
        is_everywhere = is_also_outside(pair, self._scores, place)
        return None if is_everywhere else _of_slice(pair, self._scores, place)

    def _holds_it_all(self, pair: Pair, symptom: Symptom, place: Slice, largest: float) -> bool:
        """A fault that is spread evenly shows more in some slices too, but not only there."""
        rest = place.outside(pair)
        if _size(place, pair) > largest or is_also_outside(pair, symptom, place):
            return False
        if symptom is self._outcomes and _size(place, pair) > 0.4 and not _is_spared(rest, pair):
            return False
        left = (self.yardstick.change(rest) or 0) / (self.yardstick.change(pair) or 1e-12)
        return left < 0.25 or not symptom.between(rest).is_clear()

    def _only_batch(self, pair: Pair) -> Finding | None:
        """With no other to set it against, a batch is suspect if it predicts next to nothing."""
        for name, batches in self.origins.items():
            shares = pair.after.shares(batches.name, batches.size)
            place = Slice((Part(batches, shares > 0.9 * (1 - shares[-1]) + 0.05 * shares[-1]),))
            if name != "version" and place.parts[0].bins[:-2].any():
                kept = gini_kept(place.inside(pair))
                found = Finding("slice", pair, self._any_symptom(pair), batches, place)
                if kept is not None and kept < 0.25 and (blamed := self._of_origin(found, place)):
                    return blamed
        return None

    def _of_origin(self, found: Finding, place: Slice) -> Finding | None:
        """A batch of labels is often just a day, on which the scores may have gone wrong."""
        ((field, bins),), inside = place.parts, place.inside(found.pair)
        found = replace(found, symptom=symptoms.of_values(field, bins))
        if field.origin == "version":
            return None if self._was_sound_at_first(inside) else replace(found, kind="version")
        checks = self._checks(inside) if inside.can_be_judged else None
        if checks and not self._scores_differ(inside) and checks.are_at_fault is not False:
            is_of_labels = field.origin == "label batch"
            return replace(found, kind="labels" if is_of_labels else "batch", checks=checks)
        if not (batches := self.origins.get("batch")):
            return None
        named = np.isin(batches.names, np.compress(bins, field.names))
        place = place._replace(parts=(Part(batches, named),))
        return replace(found, kind="batch", field=batches, place=place) if named.any() else None

    def _confusion(self, pair: Pair) -> Finding | None:
        """The mistake that has grown most, of those to or from the class in question."""
        if "predicted" not in pair.after.columns or not pair.can_be_judged:
            return None
        confusions = symptoms.of_classes(self.truth)
        tallies = confusions.tallies(pair)[0]
        was, now = tallies / tallies.sum(axis=-1, keepdims=True).clip(TINY)
        gains = (now - was) * tallies[1].sum(axis=-1, keepdims=True)
        classes = np.arange(self.truth.size)
        is_ours = classes == pair.after.codes[self.truth.name][pair.after.labels == POSITIVE][0]
        gains[is_ours[:, None] == is_ours] = 0
        true, predicted = np.unravel_index(gains.argmax(), gains.shape)
        is_most = gains.max() > 0.4 * gains.clip(0).sum()
        if not (
            is_most
            and has_grown(
                was[true, predicted], now[true, predicted], *tallies[:, true].sum(axis=-1).clip(1)
            )
        ):
            return None
        within = self._slice(pair, confusions, [])
        parts = within.place.parts if within and within.place else ()
        place = Slice((Part(self.truth, classes == true), *parts))
        return Finding("class", pair, confusions, self.truth, place, taken_for=int(predicted))

    def _labels(self, pair: Pair) -> Finding | None:
        if not pair.can_be_judged:
            return None
        checks = self._checks(pair)
        # The other checks take the scores to mean what they did.
        are_off = not self._scores_differ(pair) and (checks.are_immature or checks.flipped)
        if checks.are_inverted or checks.are_selective or are_off:
            return Finding("labels", pair, self._outcomes, checks=checks)
        return None

"""The search: take the strongest finding, undo it, and look at what is left of the fall.

It compares thousands of candidates, and does so by AUC, which is steadier than KS.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from streameval.explanations.fields import Field
from streameval.explanations.finding import Finding, with_same_shares
from streameval.explanations.inputs import Effects, broken_input, is_sound, where_broken
from streameval.explanations.period import Pair, in_parallel
from streameval.explanations.slices import Groups, narrowed
from streameval.stats.features import psi

_STEPS, _NARROWED, _RIVALS = 3, 2, 3
_CLOSE = 0.7  # of the best finding's strength


@dataclass(frozen=True)
class Step:
    """A finding in the events that earlier ones have left. A slice may have a broken `input`."""

    finding: Finding
    pair: Pair
    rest: Pair | None
    input: Finding | None = None
    rivals: Sequence[str] = ()

    @property
    def is_estimate(self) -> bool:
        return self.finding.undone_by == "effect"

    @property
    def is_broken_input(self) -> bool:
        found = self.finding
        is_clear = found.share >= 0.7 or bool(found.field.fault)
        return bool(self.input) or (found.kind == "input" and is_clear)


class Search:
    def __init__(self, pair: Pair, fields: Sequence[Field]) -> None:
        self.pair, self.fields = pair, fields

    @cached_property
    def effects(self) -> list[Effects]:
        return in_parallel(lambda period: Effects(period, self.fields), self.pair)

    def steps(self) -> Iterator[Step]:
        search, is_rough = self, False
        for _ in range(_STEPS):
            if not (step := search.step()):
                return
            # Scores with an effect taken out are only a likeness, which shows faint false groups.
            found = step.finding
            if is_rough and found.kind != "input" and (found.strength < 25 or found.field.highs):
                return
            yield step
            if not (step.rest and (ends := step.rest.interval("roc_auc")) and ends[1] < 0):
                return
            is_rough |= step.is_estimate
            named = {found.field.name, step.input and step.input.field.name}
            search = Search(
                step.rest, [field for field in search.fields if field.name not in named]
            )

    def step(self, *, inputs: bool = True) -> Step | None:
        broken = self._inputs() if inputs else []
        standing = sorted(
            (finding for finding in [*broken, *self._groups(broken)] if finding.stands),
            key=lambda finding: -finding.strength,
        )
        if not standing:
            return None
        close = [
            finding for finding in standing if finding.strength >= _CLOSE * standing[0].strength
        ]
        best, inner = self._likeliest(standing, close), None
        if inputs and best.kind != "mix":
            best, inner = self._with_its_place(best, standing)
        rest = self._undone(best)
        named = {
            best.field.name,
            *(part.field.name for part in best.parts),
            inner and inner.field.name,
        }
        # A rival goes with the finding. One that stays is another fault.
        rivals = (
            finding
            for finding in close
            if finding.field.name not in named and rest and not self._stays(finding, rest)
        )
        names = [*dict.fromkeys(rival.field.name for rival in rivals)][:_RIVALS]
        return Step(best, self.pair, rest, inner, names)

    @cached_property
    def _by_field(self) -> list[Groups]:
        return in_parallel(partial(Groups, self.pair), self.fields)

    def _inputs(self) -> list[Finding]:
        count = len(self.fields)
        found = (broken_input(self.pair, groups, self.effects, count) for groups in self._by_field)
        return [finding for finding in found if finding and finding.stands]

    def _groups(self, broken: Sequence[Finding]) -> list[Finding]:
        """A broken field's shares have changed too, which makes no change of mix."""
        names, count = {finding.field.name for finding in broken}, len(self.fields)
        mixes = [groups.mix() for groups in self._by_field if groups.field.name not in names]
        slices = [groups.slice() for groups in self._by_field]
        slices = sorted(
            (replace(finding, tried=finding.tried * count) for finding in slices if finding.parts),
            key=lambda finding: -finding.strength,
        )
        for place, finding in enumerate(slices[:_NARROWED]):
            if finding.share >= 0.5 and finding.z > 2.5:
                slices[place] = narrowed(self.pair, finding, self.fields)
        return [*(replace(finding, tried=count) for finding in mixes), *slices]

    def _likeliest(self, standing: Sequence[Finding], close: Sequence[Finding]) -> Finding:
        best = standing[0]
        if best.kind == "slice":  # a broken input fails some slices more than others
            inputs = (finding for finding in standing if finding.kind == "input")
            return next(
                (finding for finding in inputs if finding.share >= 0.6 or finding.field.fault), best
            )
        if best.kind == "mix":  # a field that only follows another has moved less than it
            moved = {
                groups.field.name: psi(groups.shares[0], groups.shares[1], (1e4, 1e4))
                for groups in self._by_field
            }
            alike = (
                finding
                for finding in close
                if finding.kind == "mix" and finding.share >= 0.8 * min(best.share, 1)
            )
            return max(alike, key=lambda finding: moved[finding.field.name])
        return best

    def _with_its_place(
        self, best: Finding, standing: Sequence[Finding]
    ) -> tuple[Finding, Finding | None]:
        """The finding; or a slice with the input that broke inside it, if that is what it is."""
        part_fields = [part.field.name for part in best.parts]
        for broken in (
            [best]
            if best.kind == "input"
            else (finding for finding in standing if finding.kind == "input")
        ):
            part = where_broken(self.pair, broken.field, self.fields)
            if part and (broken is best or part.field.name in part_fields):
                place = Finding("slice", part.field, best.z, best.share, "leaving_out", (part,))
                return place, broken
        slices = (
            finding
            for finding in standing
            if finding.kind == "slice" and (finding is best or finding.share >= 0.7)
        )
        found = next(slices, None)
        if not found or not (inside := found.inside(self.pair)).can_be_judged:
            return best, None
        others = [
            field
            for field in self.fields
            if field.name not in (part.field.name for part in found.parts)
        ]
        inner = max(
            Search(inside, others)._inputs(), key=lambda finding: finding.strength, default=None
        )
        if inner and inner.share >= 0.5 and (found is best or inner.field.name == best.field.name):
            means = self.effects[0].marginal[inner.field.name]
            if is_sound(found.outside(self.pair), inner.field, means):
                return found, inner
        return best, None

    def _stays(self, found: Finding, rest: Pair) -> bool:
        """Whether its field still accounts for something in what another finding has left."""
        if not (ends := rest.interval("roc_auc")) or ends[1] >= 0:
            return False
        groups = Groups(rest, found.field)
        if found.kind != "input":
            return groups.mix().stands or groups.slice().stands
        again = broken_input(rest, groups, Search(rest, self.fields).effects, 1)
        return bool(again and again.stands)

    def _undone(self, found: Finding) -> Pair | None:
        if found.undone_by == "leaving_out":
            return found.outside(self.pair)
        if found.undone_by == "same_shares":
            return with_same_shares(self.pair, found.field)
        if found.undone_by == "effect":
            return Pair(*(fit.without(found.field.name) for fit in self.effects))
        return None

"""Findings as causes: one short sentence that a person can act on, and then the evidence."""

import math
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from streameval.errors import printable, quoted
from streameval.events.batch import NO_VALUE, OTHER_VALUE
from streameval.explanations import evidence, scores
from streameval.explanations.explanation import Bar, Cause, Evidence
from streameval.explanations.fields import NEW_VALUES, Field
from streameval.explanations.labels import EVEN, LabelChecks
from streameval.explanations.period import Pair, Period
from streameval.explanations.search import Finding
from streameval.explanations.slices import Part, Slice
from streameval.explanations.yardstick import Yardstick
from streameval.sketch.arrays import UNLABELLED
from streameval.stats.metric_inputs import Need

_FAULTS = {
    "missing": "is missing",
    "stuck": "is stuck at {}",
    "grown": "is stuck at {}",
    "respelt": "is now written {}",
    "unseen": "has unseen values ({})",
    "text": "is no longer a number",
    "offset": "is off by about {}",
    "range": "lies outside its usual range",
    "units": "is in other units, about {} times what it was",
    "swapped": "looks swapped with {}",
}
_SPECIAL_BINS = {NO_VALUE: "missing", OTHER_VALUE: "a rare value", NEW_VALUES: "a new value"}

Said = tuple[str, list[str], Evidence | None]  # the summary, further sentences, and what to draw


def roughly(share: float) -> str:
    """As a percentage with two digits that count."""
    if 0 < share < 0.00995:
        return f"{100 * share:.{1 - math.floor(math.log10(100 * share))}f}%"
    if 0.995 <= share < 1:
        return f"{min(share, 0.999):.1%}"
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


def figure(value: float, step: float = 1, sign: str = "") -> str:
    """With the decimals that show a change by `step`."""
    places = (
        2 if step >= 0.03 or not step else min(max(-math.floor(math.log10(max(step, 1e-9))), 3), 6)
    )
    return f"{value:{sign}.{places}f}" if abs(value) < 1e6 else f"{value:{sign}.3g}"


@dataclass(frozen=True)
class Sentences:
    """Of a change that was looked for in so many `fields`."""

    yardstick: Yardstick
    is_rise: bool
    fields: int
    can_undo: bool

    def cause(self, found: Finding) -> Cause:
        if found.kind == "unexplained":
            summary, sentences, drawn = self._unexplained(found)
            if names := ", ".join(map(printable, found.suspects[:5])):
                sentences.append(f"Check these too, whose values are unlike the earlier: {names}.")
            return self._cause(found, summary, sentences, drawn)
        if found.kind == "labels" and found.checks and not found.place:
            return self._cause(found, *_labels(found.checks))
        say = {"input": _input, "mix": self._mix, "class": _confusion}.get(found.kind, self._slice)
        summary, sentences, drawn = say(found)
        sentences += _doubts(found)
        if found.rest:
            amount = "all" if found.share >= 0.995 else roughly(found.share)
            sentences.append(f"This accounts for {amount} of the {self._change}.")
        if found.rivals:
            names = " or ".join(map(printable, found.rivals))
            sentences.append(
                f"It may equally lie in {names}, which would account for nearly as much."
            )
        if found.field and found.field.origin in ("batch", "label batch"):
            sentences += self._on_a_batch(found)
        return self._cause(found, summary, sentences, drawn)

    def broken(self, found: Finding) -> Cause:
        """An input that is broken, whatever that has done to the metric."""
        summary, sentences, drawn = _input(found)
        return replace(self._cause(found, summary, [*sentences, *_doubts(found)], drawn), share=0)

    @property
    def _change(self) -> str:
        return "rise" if self.is_rise else "fall"

    def _cause(
        self, found: Finding, summary: str, sentences: list[str], drawn: Evidence | None
    ) -> Cause:
        parts = found.place.parts if found.place else ()
        others = [_name(part.field) for part in parts if part.field is not found.field]
        return Cause(
            kind=found.kind,
            field=_name(found.field) if found.field and found.kind != "class" else None,
            value=parts[0].value if parts else None,
            also=next(iter(others), None),
            fault=_fault(found),
            share=found.share,
            summary=summary,
            message=" ".join([summary, *sentences]),
            rivals=[*found.rivals],
            evidence=drawn,
        )

    def _slice(self, found: Finding) -> Said:
        """Or a version or a batch."""
        assert found.place
        place, pair, title = found.place, found.pair, self.yardstick.metric.title
        inside, part = place.inside(pair), place.parts[0]
        summary = f"{title} {'rose' if self.is_rise else 'fell'} where {_where(place)}."
        if ((self.yardstick.change(inside) or 0) > 0) != self.is_rise:  # they rank among the others
            summary = f"The {self._change} comes from the events where {_where(place)}."
        names = " and ".join(map(quoted, np.compress(part.bins, part.field.names).tolist()))
        if found.kind == "version":
            summary = f"The {self._change} came with the version {names}."
        elif part.field.origin:
            what = "labels" if found.kind == "labels" else "events" if found.checks else "scores"
            summary = f"The {what} of the batch {names} look wrong."
        size = roughly(float(inside.after.weights.sum() / pair.after.weights.sum()))
        opening = "With the other cause set aside, that" if found.is_of_the_rest else "That"
        sentence, bars = f"{opening} is {size} of the later events", []
        for name, events, words in [
            (_where(place), inside, f", where {self.yardstick.metric.noun} went"),
            ("all other events", found.rest, ", while on the others it went"),
        ]:
            if events and (went := self._went(events)):
                sentence += f"{words} {went}"
                bars.append(Bar(name, *map(self.yardstick.value, events)))
        drawn = Evidence(title, False, bars) if bars else None
        return summary, [f"{sentence}.", *_how_it_differs(inside, pair.before)], drawn

    def _on_a_batch(self, found: Finding) -> Iterator[str]:
        assert found.place
        if found.checks and found.checks.are_inverted:
            yield "Its labels look inverted."
        elif found.checks and found.checks.are_at_fault is None:
            yield "No feature can tell whether its labels are at fault, or their scores."
        if self.can_undo:
            ((field, bins),) = found.place.parts
            names = np.compress(bins, field.names).tolist()
            undo = "; ".join(f"streameval undo --batch {shlex.quote(name)}" for name in names)
            yield f"Check it, and if it is wrong, take the whole batch back: {printable(undo)}"

    def _mix(self, found: Finding) -> Said:
        assert found.field
        assert found.rest
        field, pair = found.field, found.pair
        grown, was, now = _most_grown(field, pair)
        sentences = [f"Such events went from {was} to {now} of all."]
        if went := self._went(found.rest):
            metric = self.yardstick.metric.noun
            sentences.append(f"With the same mix in both periods, {metric} goes {went}.")
        summary = f"The population has changed: there are more events where {_is(grown)}."
        return summary, sentences, evidence.shares_by_field(field, pair)

    def _unexplained(self, found: Finding) -> Said:
        pair, before = found.pair, found.pair.before
        drawn, change = evidence.rates_by_score(pair), self._change
        if (auc := scores.reversed_auc(pair)) is not None:
            sentences = [f"Their ROC AUC is {auc:.2f}."]
            if abs(before.prevalence - 0.5) <= EVEN:
                sentences.append(
                    "With classes this even, check too that the labels are not inverted."
                )
            return "The later scores look reversed.", sentences, drawn
        if cap := scores.cap(pair):
            limit = cap[0] if self.yardstick.scoring.higher_is_positive else -cap[0]
            sentence = f"{roughly(cap[1])} of them have that value, and none lies beyond it."
            return f"The later scores are cut off at {limit:.4g}.", [sentence], drawn
        if share := scores.fallback_share(pair):
            summary = f"{roughly(share)} of the later scores are one and the same."
            return summary, ["A fallback may be answering in place of the model."], drawn
        if Need.THRESHOLD in self.yardstick.metric.needs and (rates := scores.new_flag_rates(pair)):
            was, now = map(roughly, rates)
            sentence = f"{now} of the events are flagged, against {was}, as after a new cut-off."
            return "The same scores now get other decisions.", [sentence], drawn
        subject = (
            f"The {change}" if found.share > 0.995 else f"{roughly(found.share)} of the {change}"
        )
        sentence = "There are no features or segments to look in."
        if found.scores_differ:
            sentence = (
                "The same values of the fields now get other scores, so the model has changed, or "
                "an input that is not kept has."
            )
        elif self.fields:
            fields = f"the {self.fields} fields" if self.fields > 1 else "the one field"
            sentence = (
                f"No part of {fields} accounts for it: either the world changed, or it lies in a "
                "field that is not kept."
            )
        return f"{subject} is unexplained.", [sentence, *_how_it_differs(pair, before)], drawn

    def _went(self, pair: Pair) -> str | None:
        old, new = map(self.yardstick.value, pair)
        if old is None or new is None:
            return None
        step = max(abs(old), abs(new))
        return f"from {figure(old, step / 3)} to {figure(new, step / 3)}"


def _fault(found: Finding) -> str | None:
    """How an input is broken, in a word."""
    if found.kind != "input" or not found.field:
        return None
    if found.is_shuffled:
        return "shuffled"
    if not found.field.fault:
        return "shifted"
    return "stuck" if found.field.fault.kind == "grown" else found.field.fault.kind


def _input(found: Finding) -> Said:
    assert found.field
    field, place = found.field, found.place
    pair = place.inside(found.pair) if place else found.pair
    name, where = printable(field.name), f" where {_where(place)}" if place else ""
    if found.is_shuffled:
        sentence = "It no longer goes with the other fields or the outcome, as after a wrong join."
        summary = f"{name} looks shuffled{where}."
        return summary, [sentence], evidence.rates_by_field(field, pair)
    drawn = evidence.shares_by_field(field, pair)
    drawn = replace(drawn, title=f"{drawn.title},{where}") if place else drawn
    if not field.fault:
        grown, was, now = _most_grown(field, pair)
        sentence = (
            f"Events where {_is(grown)} went from {was} to {now}, while the fields that go with it "
            "did not move."
        )
        return f"{name} has shifted by itself{where}.", [sentence], drawn
    fault = _FAULTS[field.fault.kind].format(printable(field.fault.detail)).removesuffix(" ()")
    if field.fault.share and not place:
        return f"{name} {fault}, in about {field.fault.share:.0%} of the events.", [], drawn
    if field.fault.share or not field.fault.bins:
        return f"{name} {fault}{where}.", [], drawn
    usual, share = (period.shares(field.name, field.size)[field.faulty].sum() for period in pair)
    sentences = ["Check its units."] if field.fault.kind == "range" else []
    if share < 0.95 and field.fault.kind != "respelt" and not place:
        return (
            f"{name} {fault} in {roughly(share)} of the events.",
            [f"That was {roughly(usual)} before.", *sentences],
            drawn,
        )
    events = "those events" if place else "the events"
    extent = f"That is so in {roughly(share)} of {events}, against {roughly(usual)} before."
    return f"{name} {fault}{where}.", [extent, *sentences], drawn


def _doubts(found: Finding) -> Iterator[str]:
    if found.may_be_unused:
        yield (
            "The scores changed too, but this field had next to no say in them. If the model does "
            "not use it, look for a release or a recalibration at that time."
        )


def _confusion(found: Finding) -> Said:
    assert found.place
    (of_class, *parts), inside = found.place.parts, found.place.inside(found.pair)
    true, other = quoted(of_class.value), quoted(of_class.field.names[found.taken_for])
    where = f" where {_where(Slice(tuple(parts)))}" if parts else ""
    was, now = (
        float(np.average(period.columns["predicted"] == found.taken_for, weights=period.weights))
        for period in inside
    )
    sentence = f"That happens to {roughly(now)} of those events, against {roughly(was)} before."
    drawn = Evidence(f"Share of the class {true}", True, [Bar(f"taken for {other}", was, now)])
    return f"The class {true} is now taken for {other}{where}.", [sentence], drawn


def _labels(checks: LabelChecks) -> Said:
    pair, drawn = checks.pair, evidence.rates_by_score(checks.pair)
    was, now = (roughly(period.prevalence) for period in pair)
    if checks.are_inverted or not checks.are_immature:
        share = 1 if checks.are_inverted else checks.flipped or 1
        which = f"About {roughly(share)} of the labels" if share < 0.9 else "The labels"
        sentences = [
            f"The positive rate went from {was} to {now}, and rose most where the model expects "
            "the fewest.",
            "Check which value means positive in the label feed.",
        ]
        return f"{which} look inverted.", sentences, drawn
    rates = (
        f"{now} of them are positive, where the same scores had {roughly(checks.expected)} before."
    )
    if checks.are_selective:
        had, have = (roughly(period.labelled_share) for period in pair)
        sentences = [
            f"{have} of the predictions have one, against {had} before.",
            "They are no fair sample.",
            rates,
            "Judge again when more have come.",
        ]
        return "The labels look immature.", sentences, drawn
    sentences = [
        f"Only {rates}",
        "If all have been reported, the outcomes themselves have changed.",
    ]
    return "There are too few positives, as if some were yet to be reported.", sentences, drawn


def _how_it_differs(pair: Pair, usual: Period) -> Iterator[str]:
    was, now = (period.prevalence for period in pair)
    is_labelled = all((period.labels != UNLABELLED).any() for period in pair)
    if is_labelled and abs(now - was) > max(0.25 * was, 3 * math.sqrt(was / len(pair.after))):
        yield f"The positive rate went from {roughly(was)} to {roughly(now)}."
    was, now = (_mean_rank(period, usual) for period in pair)
    if abs(now - was) > 0.1:
        yield (
            f"The scores have moved toward {'positive' if now > was else 'negative'}: on average "
            f"they outrank {roughly(now)} of the earlier ones, against {roughly(was)}."
        )


def _mean_rank(period: Period, among: Period) -> float:
    known, events = np.sort(among.some.scores), period.some
    ranks = (known.searchsorted(events.scores) + known.searchsorted(events.scores, "right")) / 2
    return float(np.average(ranks, weights=events.weights)) / len(known) if len(events) else 0.5


def _most_grown(field: Field, pair: Pair) -> tuple[Part, str, str]:
    """The value or range whose share has grown most, with that share in each period."""
    old, new = (period.shares(field.name, field.size) for period in pair)
    candidates = field.runs()
    grown = candidates[(candidates @ (new - old)).argmax()]
    return Part(field, grown), roughly(old[grown].sum()), roughly(new[grown].sum())


def _name(field: Field) -> str:
    return field.origin.removeprefix("label ") if field.origin else field.name


def _where(place: Slice) -> str:
    return " and ".join(map(_is, place.parts))


def _is(part: Part) -> str:
    field, bins = part.field, part.bins.nonzero()[0].tolist()
    if bins[-1] < len(field.highs):
        return printable(f"{field.name} is {part.value}")
    names = (field.names[place] for place in bins)
    values = (_SPECIAL_BINS.get(name) or (name if field.highs else quoted(name)) for name in names)
    return printable(f"{_name(field)} is {' or '.join(values)}")

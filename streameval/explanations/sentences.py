"""Findings as causes: each a few plain sentences, and something to draw."""

import math
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from streameval.errors import printable, quoted
from streameval.events.batch import NO_VALUE, OTHER_VALUE
from streameval.explanations.explanation import Bar, Cause, Evidence, Explained
from streameval.explanations.fields import Field
from streameval.explanations.finding import Finding, Part
from streameval.explanations.labels import EVEN, LabelChecks, by_band, labelled_share, prevalence
from streameval.explanations.period import Pair, Period
from streameval.explanations.search import Step
from streameval.sketch.arrays import POSITIVE, UNLABELLED, Floats, Mask
from streameval.stats.exact_auc import class_totals
from streameval.stats.metrics import METRICS

_BARS = 8


def roughly(share: float) -> str:
    """As a percentage with two digits that count."""
    if 0 < share < 0.00995:
        return f"{100 * share:.{1 - math.floor(math.log10(100 * share))}f}%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.995 <= share < 1 else f"{share:.0%}"


@dataclass(frozen=True)
class Sentences:
    """Of the change from one period of `pair` to the other. With `can_undo`, batches are a
    monitor's."""

    pair: Pair
    metric: Explained
    can_undo: bool = False

    @property
    def _title(self) -> str:
        return METRICS[self.metric].title

    @property
    def _change(self) -> str:
        return "the fall" if (self.pair.change(self.metric) or 0) < 0 else "the rise"

    def of_step(self, step: Step, share: float) -> Iterator[Cause]:
        found, pair = step.finding, step.pair
        if found.kind == "slice":
            message, evidence = self._slice(found, pair, step.rest, share)
        elif found.kind == "mix":
            message, evidence = self._mix(found.field, pair, step.rest, share)
        else:
            broke, evidence = self._input(found.field, pair)
            swamped = "That has swamped the scores, which accounts for the fall."
            message = f"{broke} " + (self._accounts("That", share) if step.rest else swamped)
            if step.is_estimate and share < 0.8:
                message += " This share is a rough estimate."
        others = [part.field.name for part in found.parts[1:]]
        if inner := step.input:
            broke, drawn = self._input(inner.field, found.inside(pair))
            message, others = f"{message} There, {broke}", [inner.field.name, *others]
        if step.rivals:
            names = " or ".join(map(printable, step.rivals))
            message += f" It may equally lie in {names}, which would account for nearly as much."
        yield Cause(
            kind=found.kind,
            field=found.field.name,
            value=found.parts[0].value if found.kind == "slice" else None,
            also=next(iter(others), None),
            share=share,
            message=message,
            rivals=[*step.rivals],
            evidence=evidence,
        )
        if inner:
            message = (
                f"{printable(inner.field.name)} broke where {_where(found)}, so it accounts for "
                "that same part of the fall."
            )
            drawn = replace(drawn, title=f"{drawn.title}, where {_where(found)}")
            name, place = inner.field.name, found.field.name
            yield Cause(
                kind="input", field=name, also=place, share=share, message=message, evidence=drawn
            )

    def inverted(self, share: float | None = None) -> Cause:
        was, now = (roughly(prevalence(period)) for period in self.pair)
        which = f"About {roughly(share)} of the labels" if share and share < 0.9 else "The labels"
        return self._labels(
            f"{which} look inverted, which accounts for the fall: the positive rate went from "
            f"{was} to {now}, and rose most where the model expects the fewest. Check which "
            "value means positive in the label feed."
        )

    def immature(self, checks: LabelChecks, share: float) -> Cause:
        was, now = map(labelled_share, self.pair)
        rates = (
            f"{roughly(prevalence(self.pair.after))} of them are positive, where the same scores "
            f"had {roughly(checks.expected)} before"
        )
        if checks.are_selective:
            return self._labels(
                f"The labels look immature: {roughly(now)} of the predictions have one, against "
                f"{roughly(was)} before, and they are no fair sample. {rates[0].upper()}"
                f"{rates[1:]}. That may account for the fall, so judge again when more have come.",
                share,
            )
        return self._labels(
            f"The labels look immature: only {rates}. Positives that are yet to be reported may "
            "account for the fall. If all have been, the outcomes themselves have changed.",
            share,
        )

    def batch(self, found: Finding, checks: LabelChecks, share: float) -> Cause:
        (part,), after = found.parts, self.pair.after
        names = [part.field.names[place] for place in part.bins.nonzero()[0].tolist()]
        inside = part.holds(after) & (after.labels != UNLABELLED)
        batch_auc, rest = (after.measured("roc_auc", chosen) for chosen in (inside, ~inside))
        is_sure = checks.blames_labels(part.holds(after))
        subject = f"The batch{'es' if len(names) > 1 else ''} {', '.join(map(quoted, names))}"
        message = (
            f"{self._accounts(subject, share, plural=len(names) > 1)} That is "
            f"{np.count_nonzero(inside):,} labels, {roughly(prevalence(after.where(inside)))} of "
            f"them positive against {roughly(prevalence(self.pair.before))} before."
        )
        if batch_auc:
            message += f" ROC AUC on them is {batch_auc.value:.2f}"
            message += f", and on the others {rest.value:.2f}" if rest else ""
            is_inverted = is_sure and batch_auc.value + 2 * batch_auc.error < 0.47
            message += ", so they look inverted." if is_inverted else "."
        if not is_sure:
            message += " No feature can tell whether those labels are at fault, or their scores."
        if self.can_undo:
            undo = "; ".join(f"streameval undo --batch {shlex.quote(name)}" for name in names)
            message += " Check the labels, and if they are wrong, take the whole batch back: "
            message += printable(undo)
        return replace(self._labels(message, share), field="batch", value=part.value)

    def suspect(self, field: Field) -> Cause:
        broke, evidence = self._input(field, self.pair)
        message = f"{broke} The scores depended on it, and nothing else accounts for the fall."
        return Cause(kind="input", field=field.name, share=1.0, message=message, evidence=evidence)

    def unexplained(self, share: float, fields: int, *, alone: bool) -> Cause:
        subject = "The fall" if alone else f"The other {roughly(share)} of the fall"
        plural = "s" if fields > 1 else ""
        message = (
            f"{subject} is spread evenly over the {fields} field{plural}: either the "
            "world changed, or it lies in a field that is not among them."
            if fields
            else f"{subject} cannot be traced, since there are no features or segments to look in."
        )
        before, after = self.pair
        auc = after.measured("roc_auc")
        was, now = map(prevalence, self.pair)
        place = " No field tells where." if fields else ""
        if auc and auc.value + 2 * auc.error < 0.47 and not _is_sound_but_for_ties(after):
            message = f"The later scores look reversed (ROC AUC {auc.value:.2f}).{place}"
            if abs(was - 0.5) <= EVEN:
                message += " With classes this even, check too that the labels are not inverted."
        elif (tied := after.commonest_share) > before.commonest_share + 0.1:
            message = (
                f"{roughly(tied)} of the later scores are one and the same, as when a fallback "
                f"answers in place of the model.{place}"
            )
        elif abs(now - was) > 0.2 * was:
            message += f" The positive rate went from {roughly(was)} to {roughly(now)}."
        return Cause(kind="unexplained", share=share, message=message, evidence=self._rates())

    def _accounts(self, subject: str, share: float, *, plural: bool = False) -> str:
        amount = "all" if share >= 0.995 else roughly(share)
        return f"{subject} account{'' if plural else 's'} for {amount} of {self._change}."

    def _labels(self, message: str, share: float = 1.0) -> Cause:
        return Cause(kind="labels", share=share, message=message, evidence=self._rates())

    def _slice(
        self, found: Finding, pair: Pair, others: Pair | None, share: float
    ) -> tuple[str, Evidence]:
        inside = found.inside(pair)
        within, rest = self._measured(inside), self._measured(others or found.outside(pair))
        size = roughly(float(inside.after.weights.sum() / pair.after.weights.sum()))
        message = self._accounts(f"The slice where {_where(found)}", share)
        message += f" It has {size} of the events"
        if None not in within:
            message += f", and its {self._title} went from {within[0]:.2f} to {within[1]:.2f}"
        if None not in rest:
            message += f", while that of the others went from {rest[0]:.2f} to {rest[1]:.2f}"
        was, now = map(prevalence, inside)
        message += "."
        if abs(now - was) > max(0.5 * was, 0.02):
            message += f" Its positive rate went from {roughly(was)} to {roughly(now)}."
        was, now = (_mean_rank(period, pair.before) for period in inside)
        if abs(now - was) > 0.1:
            message += (
                f" Its scores have moved toward {'positive' if now > was else 'negative'}: on "
                f"average they outrank {roughly(now)} of the earlier ones, against {roughly(was)}."
            )
        bars = [Bar(_where(found), *within), Bar("all other events", *rest)]
        return message, Evidence(self._title, False, bars)

    def _mix(
        self, field: Field, pair: Pair, even: Pair | None, share: float
    ) -> tuple[str, Evidence]:
        old, new = (period.shares(field.name, field.size) for period in pair)
        candidates = field.runs()
        grown = candidates[(candidates @ (new - old)).argmax()]
        message = (
            f"{self._accounts(f'A change in the mix of {printable(field.name)}', share)} Events "
            f"where {_is(Part(field, grown))} went from {roughly(old[grown].sum())} to "
            f"{roughly(new[grown].sum())} of all."
        )
        was, now = (period.measured(self.metric) for period in even or pair)
        if even and was and now:
            message += (
                f" With the same mix in both periods, {self._title} is {was.value:.2f} before and "
                f"{now.value:.2f} after."
            )
        return message, _shares(field, pair)

    def _input(self, field: Field, pair: Pair) -> tuple[str, Evidence]:
        name, fault = printable(field.name), field.fault
        if not fault:
            rates = [
                _ratio(counts[:, POSITIVE], counts.sum(axis=1))
                for counts in _grouped_totals(field, pair)
            ]
            bars = [*map(Bar, (_short(field, group) for group in _groups(field, pair)), *rates)]
            message = f"{name} is no longer tied to the outcome as it was.{_grown(field, pair)}"
            return message, Evidence(f"Positive rate by {_drawn(field, pair)}", True, bars)
        was, now = (
            roughly(period.shares(field.name, field.size)[fault.bins].sum()) for period in pair
        )
        extent = f"in {now} of the events, against {was} before."
        detail = f" ({fault.detail})" if fault.detail else ""
        messages = {
            "missing": f"is missing {extent}",
            "stuck": f"is stuck at {fault.detail} {extent}",
            "unseen": f"has unseen values{detail} {extent}",
            "range": f"lies outside its usual range {extent} Check its units.",
            "units": f"is about {fault.detail} times what it was, as if in other units.",
        }
        return f"{name} {messages[fault.kind]}", _shares(field, pair)

    def _measured(self, pair: Pair) -> list[float | None]:
        found = (period.measured(self.metric) for period in pair)
        return [measured.value if measured else None for measured in found]

    def _rates(self) -> Evidence:
        bands = by_band(self.pair, np.arange(1, 5) / 5)
        rates = [_ratio(counts[POSITIVE], counts[:UNLABELLED].sum(axis=0)) for counts in bands]
        names = [f"band {number}" for number in range(1, len(rates[0]) + 1)]
        title = "Positive rate by band of score, from the least likely"
        return Evidence(title, True, [*map(Bar, names, *rates)])


def _mean_rank(period: Period, among: Period) -> float:
    known, scores = np.sort(among.scores[among.some]), period.scores[period.some]
    ranks = (known.searchsorted(scores) + known.searchsorted(scores, "right")) / 2
    return float(ranks.mean()) / len(known) if len(scores) else 0.5


def _where(found: Finding) -> str:
    return " and ".join(map(_is, found.parts))


def _is(part: Part) -> str:
    field, bins = part.field, part.bins.nonzero()[0].tolist()
    if bins[-1] < len(field.highs):
        return printable(f"{field.name} is {part.value}")
    words = {NO_VALUE: "missing", OTHER_VALUE: "a rare value", "(new values)": "a new value"}
    names = (field.names[place] for place in bins)
    values = (words.get(name) or (name if field.highs else quoted(name)) for name in names)
    return printable(f"{field.name} is {' or '.join(values)}")


def _grown(field: Field, pair: Pair) -> str:
    """Of a field with few values, one that has taken over may be stuck."""
    old, new = (period.shares(field.name, field.size) for period in pair)
    top = np.arange(field.size) == (new - old).argmax()
    if (new - old).max() < 0.2 or (field.highs and not field.is_discrete):
        return ""
    return (
        f" It may be stuck: {_is(Part(field, top))} in {roughly(new[top].sum())} of the events, "
        f"against {roughly(old[top].sum())} before."
    )


def _groups(field: Field, pair: Pair) -> list[Mask]:
    """Few enough to draw: about five ranges, and the other bins that have changed most."""
    old, new = (period.shares(field.name, field.size) for period in pair)
    places = np.arange(field.size)
    ranges = len(field.highs) if len(field.highs) > _BARS else 0
    fifths = (5 * (old.cumsum() - old / 2) / max(old[:ranges].sum(), 1e-9)).astype(int).clip(max=4)
    groups = [(fifths == fifth) & (places < ranges) for fifth in np.unique(fifths[:ranges])]
    others = [
        place
        for place in (-np.abs(new - old)).argsort()
        if place >= ranges and old[place] + new[place] > 0.002
    ]
    return groups + [places == place for place in sorted(others[: _BARS - len(groups)])]


def _drawn(field: Field, pair: Pair) -> str:
    """The field's name, and a word on it if the bars leave out some of the events."""
    held = np.any(_groups(field, pair), axis=0)
    left_out = max(period.shares(field.name, field.size)[~held].sum() for period in pair)
    return f"{field.name}, for the values that changed most" if left_out > 0.01 else field.name


def _short(field: Field, bins: Mask) -> str:
    value = field.value(bins)
    if field.highs and " and up to " in value:
        return value.removeprefix("above ").replace(" and up to ", " to ")
    return value


def _grouped_totals(field: Field, pair: Pair) -> list[Floats]:
    groups = np.array(_groups(field, pair), np.float64)
    return [groups @ class_totals(period.table(field.name, field.size)) for period in pair]


def _shares(field: Field, pair: Pair) -> Evidence:
    old, new = (period.shares(field.name, field.size) for period in pair)
    bars = [
        Bar(_short(field, group), float(old[group].sum()), float(new[group].sum()))
        for group in _groups(field, pair)
    ]
    return Evidence(f"Share of events by {_drawn(field, pair)}", True, bars)


def _ratio(parts: Floats, wholes: Floats) -> list[float | None]:
    return [
        part / whole if whole else None
        for part, whole in zip(parts.tolist(), wholes.tolist(), strict=True)
    ]


def _is_sound_but_for_ties(period: Period) -> bool:
    """A fallback that takes mostly the positives can pull the AUC below a half by itself."""
    untied = period.measured("roc_auc", ~period.has_commonest)
    return bool(untied and untied.value >= 0.5)

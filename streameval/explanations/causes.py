"""The causes of a change, in their order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from streameval.explanations.explanation import Cause
from streameval.explanations.fields import Field
from streameval.explanations.labels import LabelChecks
from streameval.explanations.period import Pair
from streameval.explanations.search import Search, Step
from streameval.explanations.sentences import Sentences

_MOST = 0.7  # of the fall


def of_fall(search: Search, batches: Field | None, say: Sentences) -> list[Cause]:
    """A broken input goes before a doubt about the labels, and that before a slice or a mix."""
    steps, checks = list(search.steps()), LabelChecks(search)
    first = steps[0] if steps else None
    is_broken = bool(first and first.is_broken_input)
    if not is_broken and (cause := _in_labels(checks, batches, first, say)):
        return [cause]
    shares = _shares(steps, say)
    ranked = sorted(zip(shares, steps, strict=True), key=lambda pair: -pair[0])
    causes = [cause for share, step in ranked if share for cause in say.of_step(step, share)]
    for cause in _of_the_rest(checks, steps if causes else [], 1 - sum(shares), say):
        causes.insert(
            len(causes) if is_broken else sum(other.share >= cause.share for other in causes), cause
        )
    return causes


def of_rise(search: Search, say: Sentences) -> list[Cause]:
    """A rise is a fall from the later period to the earlier. No input broke to bring it about."""
    backward = Search(Pair(*search.pair[::-1]), search.fields)
    if not (step := backward.step(inputs=False)) or not step.rest or step.finding.share < _MOST:
        return []
    step = replace(step, pair=search.pair, rest=Pair(*step.rest[::-1]))
    (share,) = _shares([step], say)
    return [*say.of_step(step, share)] if share else []


def _in_labels(
    checks: LabelChecks, batches: Field | None, first: Step | None, say: Sentences
) -> Cause | None:
    pair, found = checks.search.pair, first.finding if first else None
    batch = checks.bad_batch(batches) if batches else None
    if batch and not (found and found.strength > batch.strength and found.share >= _MOST):
        rest = batch.outside(pair) if batch.undone_by == "leaving_out" else None
        return say.batch(batch, checks, *_shares([Step(batch, pair, rest)], say))
    if first and _holds_anyway(first):
        return None
    # Bad labels harm some slices more than others, but they show outside any slice too.
    elsewhere = checks
    if first and first.finding.kind == "slice" and first.rest and first.rest.can_be_judged:
        elsewhere = LabelChecks(Search(first.rest, checks.search.fields))
    if checks.are_inverted and elsewhere.are_inverted:
        return say.inverted(checks.flipped)
    if checks.are_immature and elsewhere.are_immature:
        return say.immature(checks, 1.0)
    return say.inverted(checks.flipped) if checks.flipped and elsewhere.flipped else None


def _holds_anyway(step: Step) -> bool:
    """Whether it has most of the fall and, if it is a slice, the model has become poor in it."""
    found, pair = step.finding, step.pair
    if found.share < _MOST or found.kind != "slice":
        return found.share >= _MOST
    old, new = (period.measured("roc_auc", found.holds(period)) for period in pair)
    usual = pair.before.measured("roc_auc")
    return bool(old and new and usual and old.value - new.value > (usual.value - 0.5) / 2)


def _of_the_rest(
    checks: LabelChecks, steps: Sequence[Step], left: float, say: Sentences
) -> Iterator[Cause]:
    """What is left once an effect is taken out may be no more than the roughness of the fit."""
    if steps:
        ends = steps[-1].rest.interval(say.metric) if steps[-1].rest else None
        if left < 0.25 or not ends or ends[1] >= 0 or any(step.is_estimate for step in steps):
            return
    suspects = [
        field for field in checks.search.fields if field.fault and field.hidden_effect > 0.03
    ]
    if checks.are_immature:
        yield say.immature(checks, left)
    elif suspects and not steps:
        yield say.suspect(max(suspects, key=lambda field: field.hidden_effect))
    else:
        yield say.unexplained(left, len(checks.search.fields), alone=not steps)


def _shares(steps: Sequence[Step], say: Sentences) -> list[float]:
    """What each step takes away of the metric's change."""
    whole, left, shares = say.pair.change(say.metric) or 1, 1.0, []
    for step in steps:
        change = step.rest.change(say.metric) if step.rest else None
        shares.append(left - (left := min(max((change or 0) / whole, 0), left)))
    return shares

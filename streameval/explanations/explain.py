"""From the events of two periods to an Explanation, with its causes in their order."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from streameval.errors import shown
from streameval.explanations.explanation import Cause, Explained, Explanation, Side, Verdict, drift
from streameval.explanations.fields import Field
from streameval.explanations.labels import LabelChecks, labelled_share
from streameval.explanations.period import FEWEST, Pair
from streameval.explanations.search import Search, Step
from streameval.explanations.sentences import Sentences, roughly
from streameval.explanations.study import Observed, Study
from streameval.stats.metrics import METRICS

_MOST = 0.7  # of the fall


@dataclass(frozen=True)
class Context:
    """What an explanation needs besides events. `sides` say what the two periods are."""

    metric: Explained
    sides: tuple[Side, Side]
    named: Collection[str] = ()
    segments: Collection[str] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    can_undo: bool = False
    class_name: str | None = None  # if the events are those of one class against the rest


def explanation(before: Observed, after: Observed, context: Context) -> Explanation:
    """Each period has at least one prediction."""
    metric, whole = context.metric, Pair(before.whole, after.whole)
    study = Study(before, after, context.named, context.segments)
    old, new = (period.measured(metric) if period.can_be_judged else None for period in whole)
    verdict: Verdict | None = None
    if interval := whole.interval(metric):
        verdict = "fell" if interval[1] < 0 else "rose" if interval[0] > 0 else "noise"
    say, found = Sentences(study.pair, metric, context.can_undo), []
    if verdict == "fell" and study.pair.can_be_judged:
        found = _causes_of_fall(study.search, study.batches, say)
    elif verdict == "rose" and study.pair.can_be_judged:
        found = _causes_of_rise(study.search, say)
    figures = Explanation(
        metric=metric,
        before=old.value if old else None,
        after=new.value if new else None,
        interval=interval,
        verdict=verdict,
        message="",
        class_name=context.class_name,
        causes=found,
        features=study.features(),
        segments=study.segments(metric, has_changed=verdict in ("fell", "rose")),
        periods=[
            replace(
                side,
                negatives=period.counts[0],
                positives=period.counts[1],
                unlabelled=period.counts[2],
            )
            for side, period in zip(context.sides, whole, strict=True)
        ],
        left_out={**context.left_out, **study.left_out},
    )
    notes = [*context.notes, *_notes(figures, study.pair, whole)]
    return replace(figures, message=_headline(figures), notes=notes)


def _headline(figures: Explanation) -> str:
    title = METRICS[figures.metric].title
    if figures.class_name:
        title += f" of the class {shown(figures.class_name)}"
    if not figures.interval or figures.before is None or figures.after is None:
        calm = "No feature's drift moves the score much." if figures.features else ""
        return (
            f"{title} cannot be compared yet: {_too_few(figures)} {drift(figures.features) or calm}"
        ).rstrip()
    places = 2 if abs(figures.after - figures.before) >= 0.03 else 3
    change = f"from {figures.before:.{places}f} to {figures.after:.{places}f}"
    ends = " to ".join(
        f"{end:+.{places + 1 if abs(end) < 0.005 else places}f}" for end in figures.interval
    )
    if figures.verdict == "noise":
        return f"{title} went {change}, which is within noise (95% interval of the change: {ends})."
    return f"{title} {figures.verdict} {change} (95% interval of the change: {ends})."


def _too_few(figures: Explanation) -> str:
    is_later = min(figures.periods[1].positives, figures.periods[1].negatives) < FEWEST
    short = figures.periods[1] if is_later else figures.periods[0]
    return (
        f"a verdict needs {FEWEST} positives and {FEWEST} negatives in each period, and the "
        f"{'later' if is_later else 'earlier'} has {short.positives:,} and {short.negatives:,}."
    )


def _notes(figures: Explanation, sample: Pair, whole: Pair) -> Iterator[str]:
    used, events = (sum(len(period.scores) for period in pair) for pair in (sample, whole))
    if used < events:
        yield (
            f"The fields were sampled: they are those of {used:,} of the {events:,} events, drawn "
            "at random. The verdict rests on all the events."
        )
    was, now = map(labelled_share, whole)
    if (
        figures.verdict
        and now < 0.9 * was
        and all(cause.kind != "labels" for cause in figures.causes)
    ):
        yield (
            f"Only {roughly(now)} of the later predictions have a label, against {roughly(was)} "
            "of the earlier, so this may change as more come."
        )
    earlier = whole.before.measured("roc_auc")
    if earlier and earlier.value + 2 * earlier.error < 0.5:
        yield (
            f"The earlier scores look reversed (ROC AUC {earlier.value:.2f}): check their "
            "direction (higher_is_positive, --lower-is-positive) and which label is positive."
        )


def _causes_of_fall(search: Search, batches: Field | None, say: Sentences) -> list[Cause]:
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


def _causes_of_rise(search: Search, say: Sentences) -> list[Cause]:
    """A rise is a fall from the later period to the earlier. No input broke to bring it about."""
    backward = Search(Pair(*search.pair[::-1]), search.fields)
    if not (step := backward.step(inputs=False)) or not step.rest or step.finding.share < _MOST:
        return []
    step = dataclasses.replace(step, pair=search.pair, rest=Pair(*step.rest[::-1]))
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

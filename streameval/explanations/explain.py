"""From the events of two periods to an Explanation."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from streameval.errors import shown
from streameval.explanations import causes
from streameval.explanations.explanation import Explained, Explanation, Side, Verdict, drift
from streameval.explanations.labels import labelled_share
from streameval.explanations.period import FEWEST, Pair
from streameval.explanations.sentences import Sentences, roughly
from streameval.explanations.study import Observed, Study
from streameval.stats.metrics import METRICS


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
        found = causes.of_fall(study.search, study.batches, say)
    elif verdict == "rose" and study.pair.can_be_judged:
        found = causes.of_rise(study.search, say)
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

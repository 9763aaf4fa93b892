"""From the events of two periods to an Explanation, with its causes in their order."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo

from msgspec.structs import replace

from streameval.errors import quoted
from streameval.events.times import as_datetime
from streameval.explanations.changes import InputChanges
from streameval.explanations.explanation import (
    Explanation,
    FeatureDrift,
    SegmentChange,
    Side,
    Verdict,
    drift,
)
from streameval.explanations.fields import Field
from streameval.explanations.period import FEWEST, Pair, Period
from streameval.explanations.search import Search, of_input
from streameval.explanations.sentences import Sentences, figure, roughly
from streameval.explanations.study import AFTER, BEFORE, Observed, Study
from streameval.explanations.timing import Happening, Timing
from streameval.explanations.yardstick import AUC, Yardstick
from streameval.stats.features import OTHER

_VERDICTS: dict[int, Verdict] = {-1: "fell", 0: "noise", 1: "rose"}
_SEGMENT_BINS = 4096


@dataclass(frozen=True)
class Context:
    """What an explanation needs besides events. `sides` name the two periods. Only a monitor has a
    `now`, and can undo a batch."""

    sides: tuple[str, str]
    named: Collection[str] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    zone: tzinfo = UTC
    now: int | None = None
    happenings: Sequence[Happening] = ()
    model: str | None = None
    segments: Collection[str] = ()
    class_name: str | None = None  # if the events are those of one class against others
    has_young_labels: bool = False  # if each period has only those that were known at its end


def explanation(observed: Observed, yardstick: Yardstick, context: Context) -> Explanation:
    """Each period has at least one prediction."""
    whole = Pair(*(observed.events.where(observed.sides == side) for side in (BEFORE, AFTER)))
    yardstick = yardstick.with_a_baseline(whole.before)
    study = Study(observed, context.named, context.segments)
    changes = InputChanges(study.pair, study.fields, study.origins.get("version"))
    interval, direction = yardstick.interval(whole), yardstick.direction(whole)
    findings = []
    if direction and all(map(yardstick.has_enough, study.pair)):
        findings = Search(changes, yardstick, study.origins, study.truth, direction > 0).findings()
    say = Sentences(yardstick, direction > 0, len(study.fields), can_undo=context.now is not None)
    timing = Timing(
        study, observed, context.happenings, context.zone, context.now, context.has_young_labels
    )
    causes = [timing.dated(say.cause(finding), finding) for finding in findings]
    broken = [of_input(suspect, study.pair) for suspect in changes.broken if suspect.field.fault]
    before, after = (
        yardstick.value(side) if yardstick.has_enough(side) else None for side in whole
    )
    found = Explanation(
        model=context.model,
        metric=yardstick.name,
        before=before,
        after=after,
        interval=interval,
        verdict=_VERDICTS[direction] if interval else None,
        message="",
        class_name=context.class_name,
        causes=causes,
        broken=[timing.dated(say.broken(finding), finding) for finding in broken],
        features=_features(study, changes),
        segments=_segments(study, yardstick, has_changed=bool(direction)),
        periods=[_side(*side, yardstick) for side in zip(context.sides, whole, strict=True)],
        left_out={**context.left_out, **study.left_out},
    )
    sentences = [found.lead.summary if found.lead else "", _figures(found, yardstick, whole)]
    notes = [*context.notes, *_notes(found, study.pair, whole, yardstick)]
    if not found.findings:  # they may be why an alert fires, though the events are alike
        notes += _happenings(context, whole.before)
    return replace(found, message=" ".join(filter(None, sentences)), notes=notes)


def _happenings(context: Context, before: Period) -> Iterator[str]:
    for time, text in context.happenings:
        if time >= before.columns["times"].min():
            when = f"{as_datetime(time).astimezone(context.zone):%Y-%m-%d %H:%M}"
            yield f"Both periods are measured as things stand now. At {when}: {text}"


def _side(name: str, period: Period, yardstick: Yardstick) -> Side:
    """A metric that needs no labels rests on the blocked predictions too."""
    counted = (
        period if yardstick.metric.needs_labels else dataclasses.replace(period, stands_for=None)
    )
    negatives, positives, unlabelled = counted.counts
    times = period.columns.get("times")
    span = () if times is None else (as_datetime(int(times.min())), as_datetime(int(times.max())))
    return replace(
        Side(name, *span), positives=positives, negatives=negatives, unlabelled=unlabelled
    )


def _features(study: Study, changes: InputChanges) -> list[FeatureDrift]:
    """Those whose drift moves the score most come first."""
    old, new = changes.effects
    drifts = (
        FeatureDrift(field.name, *study.drift[field.name], old.shift(field.name, new))
        for field in study.fields
    )
    return sorted(drifts, key=lambda drift: -drift.score_shift)


def _segments(study: Study, yardstick: Yardstick, *, has_changed: bool) -> list[SegmentChange]:
    """Those with the largest part in the change come first."""

    def values(field: Field, place: int, *, inside: bool) -> list[float | None]:
        parts = (side.where((side.codes[field.name] == place) == inside) for side in study.pair)
        return [
            yardstick.value(part, _SEGMENT_BINS) if yardstick.has_enough(part) else None
            for part in parts
        ]

    change, found = has_changed and yardstick.change(study.pair), []
    for segment in (column for column in study.fields if column.name in study.segments):
        held = sum(side.shares(segment.name, segment.size) for side in study.pair)
        for place, value in enumerate(segment.names):
            if held[place] and place != segment.size + OTHER:  # type: ignore[index]
                was, now = values(segment, place, inside=True)
                share, rest = None, values(segment, place, inside=False) if change else []
                if change and rest[0] is not None and rest[1] is not None:
                    share = min(max(1 - (rest[1] - rest[0]) / change, 0), 1)
                found.append(SegmentChange(segment.name, value, was, now, share))
    return sorted(found, key=lambda change: -(change.share or 0))


def _figures(found: Explanation, yardstick: Yardstick, whole: Pair) -> str:
    title = yardstick.metric.title
    is_of_all_classes = yardstick.name == "accuracy" and "predicted" in whole.after.columns
    if found.class_name and not is_of_all_classes:
        title += f" of the class {quoted(found.class_name)}"
    if not found.interval or found.before is None or found.after is None:
        calm = "No feature's drift moves the score much." if found.features else ""
        drifted = "" if found.broken else drift(found.features) or calm
        return f"{title} cannot be compared yet: {_why_not(yardstick, whole)} {drifted}".rstrip()
    step = abs(found.after - found.before)
    change = f"from {figure(found.before, step)} to {figure(found.after, step)}"
    ends = " to ".join(figure(end, min(step, 6 * abs(end)), "+") for end in found.interval)
    if found.verdict == "noise":
        return f"{title} went {change}, which is within noise (95% interval of the change: {ends})."
    return f"{title} {found.verdict} {change} (95% interval of the change: {ends})."


def _why_not(yardstick: Yardstick, whole: Pair) -> str:
    if all(map(yardstick.has_enough, whole)):
        return f"{next(filter(None, map(yardstick.why_undefined, whole)), 'it has no value')}."
    when, short = (
        ("earlier", whole.before) if yardstick.has_enough(whole.after) else ("later", whole.after)
    )
    if not yardstick.metric.needs_labels:
        return f"a verdict needs {FEWEST} events in each period, and the {when} has {len(short)}."
    return (
        f"a verdict needs {FEWEST} positives and {FEWEST} negatives in each period, and the "
        f"{when} has {short.counts[1]:,} and {short.counts[0]:,}."
    )


def _notes(found: Explanation, sample: Pair, whole: Pair, yardstick: Yardstick) -> Iterator[str]:
    used, events = (sum(map(len, pair)) for pair in (sample, whole))
    if used < events:
        yield (
            f"The fields were sampled: they are those of {used:,} of the {events:,} events, drawn "
            "at random. The verdict rests on all the events."
        )
    was, now = (period.labelled_share for period in whole)
    is_told = any(cause.kind == "labels" for cause in found.causes)
    if found.verdict and yardstick.metric.needs_labels and now < 0.9 * was and not is_told:
        yield (
            f"Only {roughly(now)} of the later predictions have a label, against {roughly(was)} "
            "of the earlier, so this may change as more come."
        )
    earlier = AUC.measured(sample.before) if sample.before.can_be_judged else None
    if earlier and earlier.value + 2 * earlier.error < 0.5:
        yield (
            f"The earlier scores look reversed (ROC AUC {earlier.value:.2f}): check their "
            "direction (higher_is_positive, --lower-is-positive) and which label is positive."
        )

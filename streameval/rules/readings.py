"""Results and health checks as they would stand in the record, each with a sentence."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from streameval.errors import quoted, shown
from streameval.results import (
    CRITICAL,
    WARNING,
    Challenge,
    Change,
    Check,
    ClassResult,
    Health,
    Result,
    Side,
)
from streameval.rules.symptoms import SYMPTOMS
from streameval.stats.metrics import MEASURES
from streameval.stats.multiclass.averages import title_of

_RANKING = ("ks", "roc_auc", "gini")
_MEANINGS = {
    **{(name, "low"): "The model separates the classes poorly." for name in _RANKING},
    **{(name, "high"): "The model looks too good to be true." for name in _RANKING},
    ("recall", "low"): "The model misses too many positives.",
    ("precision", "low"): "Too many of the cases that the model flags are negative.",
    ("recall_at_fpr", "low"): "The model catches too few positives within its budget.",
    ("amount_recall", "low"): "The model misses too much of the money at stake.",
    ("calibration_ratio", "low"): "The scores understate risk.",
    ("calibration_ratio", "high"): "The scores overstate risk.",
    ("flag_rate", "high"): "The model flags more cases than it should.",
    ("flag_rate", "low"): "The model flags fewer cases than it should.",
    ("psi", "high"): "The scores have drifted from their reference.",
    ("feature_psi", "high"): "A feature has drifted from its reference.",
    ("feature_missing", "high"): "A feature is missing more often than it should be.",
}
_OF_A_CLASS = {
    **{(name, "low"): "The model tells one class from the others poorly." for name in _RANKING},
    ("recall", "low"): "The model misses too many events of one class.",
    ("precision", "low"): "The model predicts one class wrongly too often.",
}
_MENDED = {
    "feed_stale": "Predictions are no longer overdue.",
    "labels_stale": "Labels are no longer overdue.",
    "join_failing": "Labels are no longer failing to find their predictions.",
    "rejections": "Events are no longer being rejected in numbers.",
    "events_lost": "No loss of events has been found for a week, or it has been made good.",
    "disk_space": "The disk has room again.",
    "journal_limit": "The kept events are no longer about to pass their limit.",
    "state_not_writable": "It can write its state again, and accepts events.",
    "source_down": "It has no source that it cannot read.",
}
LIFT_THE_LIMIT = "If it really is that good, raise max in its alert, or leave max out."


def of_result(result: Result, check: Check, time: datetime) -> Iterator[Change]:
    """One for each side that has a limit."""
    name, part = check.metric, result.part(check)
    counted = part if isinstance(part, ClassResult) else result
    firing = {alert.side: alert.severity for alert in result.alerts_of(check)}
    for side, limit in check.limits:
        severity = firing.get(side)
        yield Change(
            time=time,
            model=result.model,
            window=result.window,
            check=name,
            segment=result.segment,
            feature=check.feature,
            class_name=check.class_name,
            side=side,
            severity=severity,
            message=_sentence(result, check, side, limit, firing=bool(severity)),
            value=part.metrics[name],
            interval=part.intervals.get(name),
            limit=limit,
            positives=counted.positives,
            negatives=counted.negatives,
            unlabelled=counted.unlabelled,
            recovered=check.evaluable and not firing,
        )


def of_health(health: Health, time: datetime) -> Change:
    return Change(
        time=time,
        model=health.model,
        check=health.check,
        severity=health.severity,
        message=health.message or _MENDED[health.check],
        value=health.share,
        limit=health.limit,
        recovered=not health.level,
    )


def of_challenge(challenge: Challenge, time: datetime) -> Change:
    return Change(
        time=time,
        model=challenge.model,
        check="challenger",
        severity=None,
        message=challenge.message,
        value=challenge.difference,
        interval=challenge.interval,
        limit=-challenge.tolerance,
        champion=challenge.champion,
        verdict=challenge.verdict,
    )


def of_state(failure: str | None, time: datetime) -> Change:
    if not failure:
        return of_health(Health(None, "state_not_writable"), time)
    message = f"It cannot write its state, so events are refused. Is the disk full? ({failure})"
    return of_health(Health(None, "state_not_writable", CRITICAL, message), time)


def of_sources(down: Sequence[str], time: datetime) -> Change:
    if not down:
        return of_health(Health(None, "source_down"), time)
    names = ", ".join(shown(name, 200) for name in down)
    message = f"It cannot read {names}, so its numbers lack those events. Its log gives the cause."
    return of_health(Health(None, "source_down", WARNING, message), time)


def ended(start: Change, cause: str, time: datetime) -> Change:
    """For a subject that is no longer judged at all."""
    title = MEASURES[start.check].title if start.window else start.check
    title += _of(start)
    return Change(
        time=time,
        model=start.model,
        window=start.window,
        check=start.check,
        segment=start.segment,
        feature=start.feature,
        class_name=start.class_name,
        side=start.side,
        severity=None,
        message=f"The alert on {title} has ended, because {cause}.",
    )


def _sentence(result: Result, check: Check, side: Side, limit: float, *, firing: bool) -> str:
    part, title = result.part(check), subject(result, check)
    value = part.metrics[check.metric]
    where = (
        f" where {segment.field} is {quoted(segment.value)}" if (segment := result.segment) else ""
    )
    basis, is_whole = basis_of(result, check), is_complete(result, check)
    basis += f" in the {'window' if is_whole else 'partial window'} {shown(result.window)}"
    if value is None or not check.evaluable:
        state = "was last seen too" if firing else "is no longer reported as too"
        return f"{title}{where} {state} {side}. It cannot be judged now, on {basis}."
    ends = part.intervals.get(check.metric)
    interval = f" (95% interval {_number(ends[0])} to {_number(ends[1])})" if ends else ""
    past = "below" if side == "low" else "above"
    is_outside = value < limit if side == "low" else value > limit
    if not firing:
        standing = f"no longer {past}"
    elif is_outside:
        standing = past
    else:
        standing = "not yet clear of"
    figures = (
        f"{title}{where} is {_number(value)}{interval}, {standing} its limit of "
        f"{limit:.4g}, on {basis}."
    )
    if not firing:
        return figures
    advice = [hint.message for hint in result.hints if hint.code in SYMPTOMS]
    if side == "high" and check.metric in _RANKING:
        advice.append(LIFT_THE_LIMIT)
    meaning = None
    if check.class_name:
        meaning = _OF_A_CLASS.get((check.metric, side))
    elif not result.classes:
        meaning = _MEANINGS.get((check.metric, side))
    return " ".join(filter(None, [meaning, figures, *advice]))


def _of(watched: Check | Change) -> str:
    if watched.class_name:
        return f" of the class {quoted(watched.class_name)}"
    return f" of {quoted(watched.feature)}" if watched.feature else ""


def subject(result: Result, check: Check) -> str:
    return (
        MEASURES[check.metric].title + _of(check) if check.about else title_of(check.metric, result)
    )


def is_complete(result: Result, check: Check) -> bool:
    part = result.part(check)
    return result.complete and (isinstance(part, ClassResult) or part.complete)


def basis_of(result: Result, check: Check) -> str:
    if not MEASURES[check.metric].needs_labels:
        return f"{result.part(check).events:,} predictions"
    if isinstance(part := result.part(check), ClassResult):
        return f"{part.positives:,} events of the class and {part.negatives:,} others"
    if result.classes:
        return f"{result.labelled:,} labelled events"
    return f"{result.positives:,} positives and {result.negatives:,} negatives"


def _number(value: float) -> str:
    return f"{value:.3g}" if abs(value) < 1 else f"{value:.5g}"

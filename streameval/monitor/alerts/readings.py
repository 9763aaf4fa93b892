"""Results and health checks as they would stand in the record, each with a sentence."""

from collections.abc import Iterator
from datetime import datetime

from streameval.errors import shown
from streameval.monitor.alerts.symptoms import SYMPTOMS
from streameval.report import Change, Check, Health, Result, Side
from streameval.stats.metrics import METRICS

_RANKING = ("ks", "roc_auc", "gini")
_MEANINGS = {
    **{(name, "low"): "The model separates the classes poorly." for name in _RANKING},
    **{(name, "high"): "The model looks too good to be true." for name in _RANKING},
    ("recall", "low"): "The model misses too many positives.",
    ("precision", "low"): "Too many of the cases that the model flags are negative.",
    ("flag_rate", "high"): "The model flags more cases than it should.",
    ("flag_rate", "low"): "The model flags fewer cases than it should.",
    ("psi", "high"): "The scores have drifted from their reference.",
}
_MENDED = {
    "feed_stale": "Predictions are no longer overdue.",
    "labels_stale": "Labels are no longer overdue.",
    "join_failing": "Labels are no longer failing to find their predictions.",
    "rejections": "Events are no longer being rejected in numbers.",
}
LIFT_THE_LIMIT = "If it really is that good, raise max in its alert, or leave max out."


def of_result(result: Result, check: Check, time: datetime) -> Iterator[Change]:
    """One for each side that has a limit."""
    name, value = check.metric, result.metrics[check.metric]
    firing = {(each.metric, each.side): each.severity for each in result.alerts}
    for side, limit in check.limits:
        severity = firing.get((name, side))
        yield Change(
            time=time,
            model=result.model,
            window=result.window,
            check=name,
            segment=result.segment,
            side=side,
            severity=severity,
            message=_sentence(result, check, side, limit, firing=bool(severity)),
            value=value,
            interval=result.intervals.get(name),
            limit=limit,
            positives=result.positives,
            negatives=result.negatives,
            unlabelled=result.unlabelled,
            recovered=check.evaluable and not result.alerts_of(name),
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


def of_state(failure: str | None, time: datetime) -> Change:
    return Change(
        time=time,
        model=None,
        check="state_not_writable",
        severity="critical" if failure else None,
        message=f"It cannot write its state, so events are refused. Is the disk full? ({failure})"
        if failure
        else "It can write its state again, and accepts events.",
        recovered=not failure,
    )


def ended(start: Change, cause: str, time: datetime) -> Change:
    """For a subject that is no longer judged at all."""
    title = METRICS[start.check].title if start.window else start.check
    model, window, check, segment, side = start.subject
    return Change(
        time=time,
        model=model,
        window=window,
        check=check,
        segment=segment,
        side=side,
        severity=None,
        message=f"The alert on {title} has ended, because {cause}.",
    )


def _sentence(result: Result, check: Check, side: Side, limit: float, *, firing: bool) -> str:
    metric, value = METRICS[check.metric], result.metrics[check.metric]
    where = f" where {s.field} is {shown(s.value)}" if (s := result.segment) else ""
    basis = (
        f"{result.positives:,} positives and {result.negatives:,} negatives"
        if metric.needs_labels
        else f"{result.events:,} predictions"
    )
    basis += f" in the {'window' if result.complete else 'partial window'} {shown(result.window)}"
    if value is None or not check.evaluable:
        state = "was last seen too" if firing else "is no longer reported as too"
        return f"{metric.title}{where} {state} {side}. It cannot be judged now, on {basis}."
    ends = result.intervals.get(check.metric)
    interval = f" (95% interval {_number(ends[0])} to {_number(ends[1])})" if ends else ""
    outside = value < limit if side == "low" else value > limit
    standing = ("below" if side == "low" else "above") if outside else "not yet clear of"
    standing = standing if firing else "no longer " + ("below" if side == "low" else "above")
    figures = (
        f"{metric.title}{where} is {_number(value)}{interval}, {standing} its limit of "
        f"{limit:.4g}, on {basis}."
    )
    if not firing:
        return figures
    advice = [hint.message for hint in result.hints if hint.code in SYMPTOMS]
    advice += [LIFT_THE_LIMIT] * (side == "high" and check.metric in _RANKING)
    return " ".join(filter(None, [_MEANINGS.get((check.metric, side)), figures, *advice]))


def _number(value: float) -> str:
    return f"{value:.3g}" if abs(value) < 1 else f"{value:.5g}"

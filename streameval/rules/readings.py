"""Results and health checks as they would stand in the record, each with a sentence."""

from collections.abc import Iterator
from datetime import datetime

from streameval.config.model import VERSION
from streameval.errors import number_of, quoted, shown
from streameval.results import (
    Challenge,
    Change,
    Check,
    ClassResult,
    Health,
    Result,
    Segment,
    Side,
    Subject,
    Undone,
)
from streameval.rules.health import CHECKS
from streameval.rules.symptoms import SYMPTOMS
from streameval.stats.metrics import EVENTS, FEATURE_METRICS, MEASURES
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
    ("events", "low"): "The model makes fewer predictions than it should.",
    ("events", "high"): "The model makes more predictions than it should.",
    ("psi", "high"): "The scores have drifted from their reference.",
    ("feature_psi", "high"): "A feature has drifted from its reference.",
    ("feature_missing", "high"): "A feature is missing more often than it should be.",
}
_OF_A_CLASS = {
    **{(name, "low"): "The model tells one class from the others poorly." for name in _RANKING},
    ("recall", "low"): "The model misses too many events of one class.",
    ("precision", "low"): "The model predicts one class wrongly too often.",
}
_PAST = {"low": "below", "high": "above"}
# These are in the record, but are no alerts. The first kind bears on a model's figures.
MILESTONES = ("version", "settings", "undo", "erase", "note")
ACTIONS = ("mute", "export", "reset", "reload")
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
        message=health.message or CHECKS[health.check].recovery,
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


def of_version(model: str, name: str, began: datetime) -> Change:
    message = f"The version {quoted(name)} made its first prediction."
    segment = Segment(VERSION, name)
    return Change(
        time=began, model=model, check="version", segment=segment, severity=None, message=message
    )


def entry(model: str | None, kind: str, message: str, time: datetime) -> Change:
    """Of one of the MILESTONES or ACTIONS."""
    return Change(time=time, model=model, check=kind, severity=None, message=message)


def of_undo(model: str, batch: str | None, undone: Undone, time: datetime) -> Change:
    """A model whose labels come from another loses no events of its own."""
    message = f"The batch {quoted(batch)} was taken back" if batch else "Events were taken back"
    if undone.events:
        scores, labels = number_of(undone.predictions, "score"), number_of(undone.labels, "label")
        message += f": {scores} and {labels}"
    return entry(model, "undo", f"{message}.", time)


def ended(alert: Subject, cause: str, time: datetime) -> Change:
    """The end of an alert that is no longer judged at all."""
    name = alert.about if isinstance(alert.about, str) else None
    feature, class_name = (name, None) if alert.check in FEATURE_METRICS else (None, name)
    title = _title(alert.check, feature, class_name) if alert.window else alert.check
    return Change(
        time=time,
        model=alert.model,
        window=alert.window,
        check=alert.check,
        segment=alert.about if isinstance(alert.about, Segment) else None,
        feature=feature,
        class_name=class_name,
        side=alert.side,
        severity=None,
        message=f"The alert on {title} has ended, because {cause}.",
    )


def _sentence(result: Result, check: Check, side: Side, limit: float, *, firing: bool) -> str:
    part, title = result.part(check), check_title(result, check)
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
    standing = against_limit(value, side, limit) if firing else f"no longer {_PAST[side]}"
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


def against_limit(value: float, side: Side, limit: float) -> str:
    """Where the value of a firing alert stands: past its limit, or back but within the margin."""
    is_outside = value < limit if side == "low" else value > limit
    return _PAST[side] if is_outside else "not yet clear of"


def _title(metric: str, feature: str | None, class_name: str | None) -> str:
    title = MEASURES[metric].title
    if class_name:
        return f"{title} of the class {quoted(class_name)}"
    return f"{title} of {quoted(feature)}" if feature else title


def check_title(result: Result, check: Check) -> str:
    """What a check watches, as it is named in a sentence."""
    if check.about or check.metric == EVENTS.name:
        return _title(check.metric, check.feature, check.class_name)
    return title_of(check.metric, result)


def is_complete(result: Result, check: Check) -> bool:
    part = result.part(check)
    return result.complete and (isinstance(part, ClassResult) or part.complete)


def basis_of(result: Result, check: Check) -> str:
    if not MEASURES[check.metric].needs_labels:
        return number_of(result.part(check).events, "prediction")
    if isinstance(part := result.part(check), ClassResult):
        return f"{part.positives:,} events of the class and {part.negatives:,} others"
    if result.classes:
        return f"{result.labelled:,} labelled events"
    return by_label(result.positives, result.negatives)


def by_label(positives: int, negatives: int) -> str:
    return f"{number_of(positives, 'positive')} and {number_of(negatives, 'negative')}"


def _number(value: float) -> str:
    if abs(value) >= 1e4:
        return f"{value:,.0f}"
    return f"{value:.3g}" if abs(value) < 1 else f"{value:.5g}"

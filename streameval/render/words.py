"""Results and alerts in words, alike in the terminal and on the page."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, tzinfo

from msgspec.structs import asdict

from streameval.config import Config, ModelConfig
from streameval.config.durations import duration_text
from streameval.errors import number_of, quoted, shown
from streameval.explanations.explanation import Explanation, Side, drift
from streameval.render import formats
from streameval.render.formats import ABOUT, between, cutoff, decimal, percent, score
from streameval.results import (
    LEVELS,
    Alert,
    Challenge,
    Change,
    Health,
    Incident,
    Mute,
    Result,
    Shared,
    Undone,
)
from streameval.rules.readings import (
    ACTIONS,
    LIFT_THE_LIMIT,
    MILESTONES,
    against_limit,
    basis_of,
    by_label,
    check_title,
    is_complete,
)
from streameval.stats.advice import COARSE
from streameval.stats.blocking import LOOKS_BLOCKED
from streameval.stats.maturity import is_final
from streameval.stats.metric_inputs import Need
from streameval.stats.metrics import MEASURES, METRICS

_OF_THE_RANKING = ("average_precision", "break_even")  # binning moves them, by no known bound


def metric_value(result: Result, name: str, places: int = 4) -> str:
    """A metric as text, with a mark if it is approximate."""
    value = result.metrics.get(name)
    if name in ("ks_threshold", "threshold_at_fpr"):
        return cutoff(value)
    if name == "hosmer_lemeshow_p":
        return formats.p_value(value)
    text = decimal(value, 1 if name == "hosmer_lemeshow" else places)
    return ABOUT + text if value is not None and is_approximate(result, name, places) else text


def is_approximate(result: Result, name: str, places: int) -> bool:
    """Whether the exact value of a metric may differ within so many decimal places, because the
    scores were binned."""
    if bounds := result.bounds.get(name):
        return round(bounds[0], places) != round(bounds[1], places)
    if name in _OF_THE_RANKING:
        low, high = result.bounds.get("roc_auc", (0, 0))
        return low < high
    return name in METRICS and Need.THRESHOLD in METRICS[name].needs and not is_counted(result)


def is_counted(result: Result) -> bool:
    """Whether its confusion counts are the true ones, and those of all its classes."""
    matrices = [result.confusion, *(part.confusion for part in result.classes)]
    return all(matrix.exact for matrix in matrices if matrix)


def doubt(result: Result, name: str) -> str:
    """The bounds of a metric, if binning leaves them too wide for its value to stand alone."""
    bounds = result.bounds.get(name)
    return formats.span(bounds, 2) if bounds and bounds[1] - bounds[0] > COARSE else ""


def coverage(result: Result, zone: tzinfo) -> str:
    return between(result.start, result.end, zone) + ("" if result.complete else " (partial)")


def maturity(result: Result) -> str:
    return "" if is_final(result) else "not final"


def undone(undo: Undone, zone: tzinfo) -> str:
    return (
        f"{number_of(undo.events, 'event')} of {', '.join(undo.models)} "
        f"({undo.predictions:,} with a score, "
        f"{undo.labels:,} with a label), which arrived {between(undo.first, undo.last, zone)}"
    )


def counts(result: Result) -> str:
    labelled = by_label(result.positives, result.negatives)
    if result.classes:
        labelled = f"{result.labelled:,} labelled events of {len(result.classes)} classes"
    if result.blocked:
        labelled += f"; {result.blocked:,} were blocked"
    if special := sum(code.events for code in result.special):
        labelled += f"; {special:,} have a special score"
    if not result.unlabelled:
        return labelled
    waiting = result.events - result.labelled - result.blocked - special
    return (
        f"{labelled}; {waiting:,} more have no label, so "
        f"{percent(result.labelled_share)} are labelled"
    )


def headline(result: Result) -> str:
    if result.metrics["ks"] is None:
        return f"KS and AUC are undefined: {result.undefined['ks']}."
    names = "ks", "roc_auc", "f1", "accuracy"
    ks, auc, f1, accuracy = (metric_value(result, name, 3) for name in names)
    if result.classes:
        alone = "Accuracy" if result.matrix else "All classes right:"
        return f"{alone} {accuracy}. Averaged over the classes: F1 {f1}, KS {ks}, ROC AUC {auc}."
    band = "no separation" if result.ks_band == "none" else result.ks_band
    return f"KS {ks}{f' ({band})' if band else ''}, ROC AUC {auc}."


def classes_worst_first(result: Result) -> list[tuple[str, Result]]:
    """By alert, then by F1. Those that no event has come last."""

    def order(named: tuple[str, Result]) -> tuple[object, ...]:
        _, part = named
        f1, ks = part.metrics["f1"], part.metrics["ks"]
        return urgency(verdict(part)), not part.positives, f1 or 0, ks or 0

    return sorted(((part.name, result.of_class(part.name)) for part in result.classes), key=order)


def has_hint(result: Result, *codes: str) -> bool:
    return any(hint.code in codes for hint in result.hints)


def standing(result: Result) -> str:
    """What is to be said where no alert fires."""
    if result.alerts or not result.checks:
        return ""
    if has_hint(result, "rebuilding"):
        return "There is no verdict until the model has been rebuilt."
    if stale := next((hint for hint in result.hints if hint.code == "stale"), None):
        return stale.message
    if any(check.pending for check in result.checks):
        return "A value is outside its range, but not yet for as long as its alert asks."
    if not is_final(result) and any(MEASURES[check.metric].needs_labels for check in result.checks):
        return "There is no verdict on its labels until the outcomes are final."
    if LOOKS_BLOCKED in result.hints and not all(check.evaluable for check in result.checks):
        return "There is no verdict at the threshold, as flagged events almost never get a label."
    if unjudged := [check_title(result, check) for check in result.checks if not check.evaluable]:
        return f"There is too little data for a verdict on {formats.listed(unjudged, 10)}."
    return f"That is acceptable: {_ranges(result)}."


def join(outcomes: Mapping[str, int]) -> str:
    return (
        "Labels: {joined:,} joined, {corrected:,} corrected, {unmatched:,} matched no prediction. "
        "{unlabelled:,} predictions got no label, and {duplicate:,} rows were duplicates."
    ).format_map(outcomes)


def rejected(reasons: Mapping[str, int]) -> str:
    return "Rejected in all: " + ", ".join(
        f"{count:,} {reason}" for reason, count in reasons.items()
    )


def shared_hints(models: Sequence[Result]) -> list[str]:
    """Advice that holds for all of these models is given once."""
    holders: dict[str, list[str]] = {}
    for model in models:
        for hint in model.hints:
            holders.setdefault(hint.message, []).append(model.model)
    return [
        message if len(names) == len(models) else f"{', '.join(names)}: {message}"
        for message, names in holders.items()
    ]


def place(result: Result) -> str:
    return f"{result.window}, {result.segment}" if result.segment else result.window


def title(result: Result) -> str:
    """Without the names that nobody chose."""
    names = result.model != "default" and result.model, result.window != "all" and result.window
    return ", ".join(name for name in names if name)


def settings(result: Result, config: Config | None) -> list[str]:
    """Those that a reader needs, to know what the figures mean."""
    lines, curves = [], result.curves
    if curves:
        side, end = ("Higher", "more") if curves.higher_is_positive else ("Lower", "less")
        flagged = ""
        if result.confusion and result.confusion.as_decided:
            flagged = ", and each counts as flagged if it was at the time"
        elif result.confusion:
            flagged = f", and {cutoff(result.confusion.threshold)} or {end} is flagged"
        lines.append(f"{side} scores mean positive{flagged}.")
    if result.classes:
        rule = "The class with the highest score is the prediction"
        lines.append(
            f"{rule if result.matrix else 'Each class that reaches its threshold is predicted'}. "
            "A macro average is the plain mean over the classes, each against the rest."
        )
    if config and (model := config.model(result.model)).positive:
        listed = [", ".join(map(shown, labels)) for labels in model.spellings]
        negative = "every other" if "*" in model.negative else listed[1]
        unknown = f" {listed[2]} counts as no label." if model.indeterminate else ""
        lines.append(f"The positive label is {listed[0]}, and the negative is {negative}.{unknown}")
    if config:
        lines += _of_outcomes(config.model(result.model))
    if curves and curves.points:
        lines.append(
            "At {:g} points the odds of a negative are {:g} to 1, and they double every "
            "{:g} points.".format(*curves.points)
        )
    if curves and curves.max_fpr:
        lines.append(f"The false positive rate may be at most {100 * curves.max_fpr:g}%.")
    if then := result.development:
        times = between(then.start, then.end, config.timezone if config else UTC)
        events = by_label(then.positives, then.negatives)
        if result.classes:
            events = f"{(then.positives + then.negatives) // len(result.classes):,} labelled events"
        lines.append(
            f"The reference{f' {quoted(then.name)}' if then.name else ''} stands for development: "
            + events
            + (f", predicted from {times}" if times else "")
            + "."
        )
    if result.checks:
        lines.append(f"The alerts ask for this: {_ranges(result)}.")
    return lines


def _of_outcomes(model: ModelConfig) -> Iterator[str]:
    if model.outcome_window:
        yield f"A label is final {duration_text(model.outcome_window)} after its prediction."
    if model.implies_negatives:
        yield "A prediction counts as negative until its label comes."
    for kind, values in asdict(model.decisions).items() if model.decisions else ():
        if values:
            rate = f", at a rate of {model.holdout_rate:g}" if kind == "holdout" else ""
            yield f"The decision {' or '.join(map(shown, values))} counts as {kind}{rate}."
    for name, version in model.versions.items():
        given = [f"from {version.since:%Y-%m-%d}"] if version.since else []
        given += (
            [] if version.threshold is None else [f"a threshold of {cutoff(version.threshold)}"]
        )
        given += [f"a holdout rate of {version.holdout_rate:g}"] if version.holdout_rate else []
        yield f"The version {quoted(name)} is listed{': ' if given else ''}{', '.join(given)}."
    if model.special_scores:
        codes = ", ".join(map(cutoff, model.special_scores))
        yield f"These scores are codes, and are not ranked: {codes}."


def _ranges(result: Result) -> str:
    ranges = (
        f"{MEASURES[check.metric].title} "
        + " and ".join(
            f"at {'least' if side == 'low' else 'most'} {score(limit)}"
            for side, limit in check.limits
        )
        for check in result.checks
    )
    return "; ".join(dict.fromkeys(ranges))


def alert_sentence(result: Result, alert: Alert, zone: tzinfo) -> str:
    return f"{_alert_figures(result, alert, zone)} {muted(alert.muted, zone)}".rstrip()


def health_sentence(check: Health, zone: tzinfo) -> str:
    return f"{check.message} {muted(check.muted, zone)}".rstrip()


def muted(by: Mute | None, zone: tzinfo) -> str:
    """What is said beside an alert."""
    return f"Muted until {formats.moment(by.end, zone)}: {by.reason}" if by else ""


def mute(mute: Mute, zone: tzinfo) -> str:
    return f"{mute.target} is muted until {formats.moment(mute.end, zone)}: {mute.reason}"


def lasted(start: datetime, end: datetime | None, now: datetime, zone: tzinfo) -> str:
    began = formats.moment(start, zone)
    if end:
        return f"From {began}, for {formats.age(start, end)}"
    return f"Since {began}, for {formats.age(start, now)} so far"


def causes(incident: Incident) -> list[str]:
    """The incident's cause, and then any other that one of its alerts has."""
    if not incident.cause:
        return []
    messages = {(incident.cause.kind, incident.cause.field): incident.cause.message}
    for alert in (member.alert for member in incident.members):
        if alert.cause and alert.cause.kind != "unexplained":
            whose = f"{alert.model}: " if len(incident.models) > 1 else ""
            messages.setdefault((alert.cause.kind, alert.cause.field), whose + alert.cause.message)
    return [*messages.values()]


def in_common(shared: Sequence[Shared]) -> str:
    phrases = {"tag": "the tag {}", "feed": "the feed of {}", "feature": "the broken feature {}"}
    return f"They share {' and '.join(phrases[trait.kind].format(trait.name) for trait in shared)}."


def _alert_figures(result: Result, alert: Alert, zone: tzinfo) -> str:
    check = next(check for check in result.checks if alert in result.alerts_of(check))
    title, value = check_title(result, check), result.part(alert).metrics[alert.metric]
    limit = dict(check.limits).get(alert.side, 0.0)
    since = f" since {formats.moment(check.since, zone)}" if check.since else ""
    if has_hint(result, "rebuilding"):
        return f"{title} has been too {alert.side}{since}; it is judged again after the rebuild."
    if not check.evaluable or value is None:
        return (
            f"{title} has been too {alert.side}{since}; there is now too little data to judge it."
        )
    if alert.metric == "events":
        against = against_limit(value, alert.side, limit)
        return f"{title} is {value:,.0f}, {against} {limit:,.0f}{since}."
    partly = "" if is_complete(result, check) else " of a partial window"
    state = f"{against_limit(value, alert.side, limit)} {score(limit)}"
    part = result.of_class(alert.class_name) if alert.class_name else result
    places = formats.places_apart(value, limit, 3)
    figure = decimal(value, places) if alert.feature else metric_value(part, alert.metric, places)
    return f"{title} is {figure}, {state}{since}, on {basis_of(result, check)}{partly}."


def first_check(result: Result, alert: Alert) -> str:
    """What to look at first."""
    if alert.feature:
        return "Check where this feature comes from, and what was released there."
    if alert.metric == "events":
        return "Check the services that call the model, and its sender."
    if not MEASURES[alert.metric].needs_labels:
        return "See which score bins moved, then which inputs or traffic changed."
    if MEASURES[alert.metric].judges_calibration:
        return "Check that the labels are mature, then whether the rate of positives has moved."
    if result.classes and alert.side == "low":
        if has_hint(result, "class_order", "reversed"):
            return "Check that the scores come in the order of the setting classes."
        return "See what is mistaken for what, then check the labels and recent releases."
    if has_hint(result, "reversed", "now_reversed"):
        return "Check the direction of the score and which label is positive."
    if alert.side == "high" and alert.metric in ("ks", "roc_auc", "gini"):
        return f"Look for a feature that leaks the label. {LIFT_THE_LIMIT}"
    return "Check the label feed and recent releases, then see whether one segment carries it."


def trial(challenge: Challenge, zone: tzinfo) -> str:
    """What a verdict rests on."""
    if not challenge.start:
        return "No labelled predictions can be compared yet."
    kind = "A shadow" if challenge.paired else "A canary"
    return (
        f"{kind}, on predictions from {between(challenge.start, challenge.end, zone)}. "
        "The interval holds however often it is looked at."
    )


KINDS = {
    "input": "A feature that the model uses has broken.",
    "version": "A new version of the model behaves differently from the one before it.",
    "batch": "The predictions that were sent under one batch's name are unlike the others.",
    "slice": "The change lies in one value or range of a field. The other events are as before.",
    "mix": "Each group fares as before, but the groups have other shares of the events.",
    "class": "The events of one class now get another as their highest score.",
    "labels": "The outcomes look wrong or incomplete, so the model may be sound.",
    "unexplained": "No field, version or batch accounts for the change.",
}


def gist(explanation: Explanation) -> str:
    """The one thing to say beside an alert, if there is any."""
    lead, text = explanation.lead, drift(explanation.features)
    if lead and (lead.kind != "unexplained" or explanation.features):
        text = lead.message
    if text and explanation.class_name and not (lead and lead.kind == "class"):
        return f"For the class {quoted(explanation.class_name)}: {text}"
    return text


def periods(explanation: Explanation, zone: tzinfo) -> list[str]:
    def sentence(when: str, side: Side) -> str:
        times = f" ({between(side.start, side.end, zone)})" if side.start else ""
        counts = [number_of(side.positives, "positive"), number_of(side.negatives, "negative")]
        counts += [f"{side.unlabelled:,} unlabelled"] if side.unlabelled else []
        return f"{when} is {side.name}{times}, with {', '.join(counts[:-1])} and {counts[-1]}."

    return [*map(sentence, ("Before", "After"), explanation.periods)]


def left_out(explanation: Explanation) -> str:
    fields = ", ".join(f"{name} ({why})" for name, why in explanation.left_out.items())
    return f"Left out: {fields}."


def verdict(result: Result) -> str:
    """`critical`, `warning`, `pending`, `stale`, `no verdict`, `ok`, or nothing with no alert."""
    if result.alerts:
        return max((alert.severity for alert in result.alerts), key=LEVELS.index)
    if not result.checks:
        return ""
    if any(check.pending for check in result.checks):
        return "pending"
    if has_hint(result, "stale"):
        return "stale"
    # A rare class may never have events enough, which says nothing against the model.
    checks = [check for check in result.checks if not check.class_name] or result.checks
    return "ok" if all(check.evaluable for check in checks) else "no verdict"


def change(change: Change) -> str:
    if change.check in MILESTONES + ACTIONS:
        return change.check
    if change.verdict:
        return change.verdict.replace("_", " ")
    return change.severity or ("recovered" if change.recovered else "ended")


def deliveries(change: Change) -> str:
    return ", ".join(f"{delivery.receiver}: {delivery.status}" for delivery in change.deliveries)


def urgency(verdict: str) -> int:
    """A key that sorts critical first, then a warning, and then all other verdicts alike."""
    return {"critical": 0, "warning": 1}.get(verdict, 2)


def worst_first(results: Iterable[Result]) -> list[Result]:
    """By alert, then by KS. Those with too few events to judge come last."""

    def order(result: Result) -> tuple[object, ...]:
        ks = result.metrics["ks"]
        return urgency(verdict(result)), ks is None, has_hint(result, "too_few"), ks or 0

    return sorted(results, key=order)

"""Which gauges a Report and a Status have. An undefined value has no series."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import get_args

from msgspec.structs import replace

from streameval.config.model import VERSION
from streameval.events.values import REASONS
from streameval.render.exposition import Gauges, Labels, Row, labels_of
from streameval.results import (
    LEVELS,
    Challenge,
    Change,
    Feed,
    GateVerdict,
    Report,
    Result,
    Segment,
    SourceHealth,
    Status,
    Verdict,
)
from streameval.rules.incidents import cause_of
from streameval.rules.symptoms import SYMPTOMS
from streameval.stats.metrics import (
    CLASS_METRICS,
    FEATURE_METRICS,
    KS_BANDS,
    METRICS,
    SEGMENT_GAUGES,
)

_PER_CLASS = ("roc_auc", "ks", "precision", "recall", "psi")
_PER_MODEL = {**METRICS, **CLASS_METRICS}
_BOUNDED = tuple(name for name, metric in METRICS.items() if metric.bounds)
_LABELS, _CELLS = ("positive", "negative", "unlabelled", "blocked"), ("tp", "fp", "fn", "tn")
_OF_ALERTS = ("alert", "alert_limit", "alert_evaluable")

_HELP = {
    **{name: metric.help for name, metric in _PER_MODEL.items()},
    **{
        f"{name}_{end}": f"The {end} end of the 95% sampling interval of streameval_{name}."
        for name, metric in METRICS.items()
        if metric.interval
        for end in ("lower", "upper")
    },
    "binning_error": "The most that binning can have moved the metric.",
    "confusion": "The summed weight in each cell of the confusion matrix.",
    "window_events": "The events in the window, by label.",
    "window_complete": "0 if the window lacks events that were accepted for its span.",
    "window_mature": "With an outcome_window: 1 if the labels of the window are final.",
    "rebuilding": "1 while the model is made again from its kept events.",
    "journal_bytes": "The size of the model's kept events.",
    "journal_oldest_timestamp_seconds": "When the oldest kept event arrived.",
    "ks_band": "1 for the band that KS is in, and 0 for the others.",
    "alert": "0 quiet, 1 warning, 2 critical.",
    "alert_evaluable": "0 while there is too little data for a verdict.",
    "alert_limit": "The acceptable range of the metric.",
    **{name: metric.help for name, metric in FEATURE_METRICS.items()},
    "feature_alert": "Of one feature: 0 quiet, 1 warning, 2 critical.",
    "feature_alert_evaluable": "0 while there is too little data for a verdict on a feature.",
    "feature_alert_limit": "The acceptable range of a feature's metric.",
    "challenger_difference": "The challenger's ROC AUC less its champion's.",
    **{
        f"challenger_difference_{end}": f"The {end} end of a 95% interval that holds at any look."
        for end in ("lower", "upper")
    },
    "challenger_verdict": "1 for the verdict on the challenger, and 0 for the others.",
    "challenger_early_gate": "1 for the verdict of the gate that needs no labels; 0 for others.",
    "symptom": "1 if, under an alert, the newest scores look constant, reversed or random.",
    "health": "A check of the model's feeds: 0 well, 1 warning, 2 critical.",
    "health_limit": "The check's limit: seconds for a stale feed, and otherwise a share.",
    "health_share": "The share of recent labels that found no prediction, or of events rejected.",
    "incident_alert": "An alert that fires, by its incident's first model: 1 warning, 2 critical.",
    "incident_cause": "1, with the kind of a model's cause, its field and its fault as labels.",
    "muted": "1 for a model that is muted or retired, and for each muted check that fires.",
    "model_info": "1, with the model's tags as labels.",
    "info": "1, with the monitor's external_url as a label.",
    "notify_failing": "1 while a receiver does not take its messages.",
    "notify_waiting": "The changes of level that a receiver has yet to hear of.",
    "heartbeat_failing": "1 if the latest call of the heartbeat failed.",
    "events_total": "Events accepted, not counting duplicates.",
    "events_rejected_total": "Events rejected, by reason.",
    "model_events_rejected_total": "Events rejected, by model and reason.",
    "join_waiting": "Ids that have a prediction and no label, or a label and no prediction.",
    "join_total": "What became of the events with ids.",
    "last_event_timestamp_seconds": "When the latest event was accepted.",
    "last_prediction_timestamp_seconds": "When the latest prediction was accepted.",
    "last_label_timestamp_seconds": "When the latest label was accepted.",
    "last_change_point_timestamp_seconds": "The start of the latest day on which AUC fell.",
    "last_evaluation_timestamp_seconds": "When these values were computed.",
    "last_evaluation_duration_seconds": "How long the evaluation before this one took.",
    "store_writable": "0 if the latest write to the state failed.",
    "source_up": "0 while a source cannot be read.",
    "source_lag": "What a source has yet to read: messages for Kafka, bytes for files.",
    "source_rows_total": "What became of the rows that a source has read since the start.",
    "source_gaps_total": "Times that a source may have missed events, or counted them twice.",
    "source_shared": "1 if another monitor reads part of this source, so each sees only a part.",
    "config_reload_success": "0 if the latest reload was refused, so the file is not in force.",
    "build_info": "1, with the versions of streameval and of Python as labels.",
    "start_timestamp_seconds": "When the monitor started.",
    "backup_age_seconds": "How long ago the latest scheduled backup was made.",
    "backup_every_seconds": "How often a backup is to be made.",
}
_HELP |= {
    f"segment_{name}": f"Within one segment. {_HELP[name]}"
    for name in _HELP
    if name.removesuffix("_lower").removesuffix("_upper") in _PER_MODEL
    or name in ("window_events", "window_complete", *_OF_ALERTS)
}
_HELP |= {
    f"class_{name}": f"Of one class against the rest. {_HELP[name]}"
    for name in (*(name for name, metric in METRICS.items() if not metric.setting), *_OF_ALERTS)
}
NAMES = tuple(f"streameval_{name}" for name in _HELP)


def described() -> Gauges:
    """Every family, with no series yet."""
    return Gauges(_HELP)


def gauges(report: Report, status: Status) -> Gauges:
    found = described()
    wholes = [result for result in report.results if not result.segment]
    retired = {
        (feed.model, Segment(VERSION, name))
        for feed in status.feeds
        for name in feed.retired_versions
    }
    segments = [
        result
        for result in report.results
        if result.segment and (result.alerts or (result.model, result.segment) not in retired)
    ]
    _add_columns(found, "", wholes, _PER_MODEL)
    _add_columns(found, "segment_", segments, SEGMENT_GAUGES)
    _add_model_columns(found, wholes)
    found.add(_rows(replace(report, results=[*wholes, *segments]), status))
    return found


def _labels(result: Result) -> Labels:
    if segment := result.segment:
        return labels_of(
            model=result.model, window=result.window, segment=segment.field, value=segment.value
        )
    return labels_of(model=result.model, window=result.window)


def _add_columns(
    gauges: Gauges, prefix: str, results: Sequence[Result], metrics: Iterable[str]
) -> None:
    labels = [*map(_labels, results)]
    _add_metrics(gauges, prefix, results, labels, metrics)
    counts = [
        (result.positives, result.negatives, result.unlabelled, result.blocked or None)
        for result in results
    ]
    gauges.add_matrix(f"{prefix}window_events", labels, "label", _LABELS, counts)
    gauges.add_column(f"{prefix}window_complete", labels, [result.complete for result in results])
    for result, result_labels in zip(results, labels, strict=True):
        if result.segment and result.checks:  # a segment also has those that its alerts watch
            watched = {check.metric for check in result.checks}.difference(metrics, ["events"])
            _add_metrics(gauges, prefix, [result], [result_labels], watched)


def _add_metrics(
    gauges: Gauges,
    prefix: str,
    results: Sequence[Result],
    labels: Sequence[Labels],
    metrics: Iterable[str],
) -> None:
    for name in metrics:
        gauges.add_column(prefix + name, labels, [result.metrics.get(name) for result in results])
        if f"{name}_lower" in _HELP:
            intervals = [result.intervals.get(name, (None, None)) for result in results]
            gauges.add_column(f"{prefix}{name}_lower", labels, [low for low, _ in intervals])
            gauges.add_column(f"{prefix}{name}_upper", labels, [high for _, high in intervals])


def _add_model_columns(gauges: Gauges, results: Sequence[Result]) -> None:
    labels = [*map(_labels, results)]
    gauges.add_column("window_mature", labels, [result.mature for result in results])
    errors = [[_binning_error(result, name) for name in _BOUNDED] for result in results]
    gauges.add_matrix("binning_error", labels, "metric", _BOUNDED, errors)
    cells = [[getattr(result.confusion, cell, None) for cell in _CELLS] for result in results]
    gauges.add_matrix("confusion", labels, "cell", _CELLS, cells)
    bands = [
        [band == result.ks_band if result.ks_band else None for band in KS_BANDS]
        for result in results
    ]
    gauges.add_matrix("ks_band", labels, "band", (*KS_BANDS,), bands)


def _binning_error(result: Result, name: str) -> float | None:
    if name not in result.bounds:
        return None
    (low, high), value = result.bounds[name], result.metrics[name]
    return high - low if value is None else max(value - low, high - value)


def _rows(report: Report, status: Status) -> Iterator[Row]:
    """Of the gauges that only some results have, and of those that are not of a result."""
    tags = defaultdict[str, dict[str, str]](dict, {feed.model: feed.tags for feed in status.feeds})
    for result in report.results:
        if result.checks:
            yield from _alert_rows(result, _labels(result).pairs, tags[result.model])
        if not result.segment:
            yield from _model_rows(result, _labels(result).pairs)
    for check in report.health:
        labels = {"model": check.model} if check.model else {}
        labels["check"] = check.check
        yield "health", labels | tags[check.model or ""], check.level
        for name, value in (("health_limit", check.limit), ("health_share", check.share)):
            if value is not None:
                yield name, labels, value
    yield from _incident_rows(status, tags)
    for challenge in report.challenges:
        yield from _challenge_rows(challenge)
    if status.url:
        yield "info", {"external_url": status.url.rstrip("/")}, 1
    for feed in status.feeds:
        yield from _feed_rows(feed)
    for reason in REASONS:
        yield "events_rejected_total", {"reason": reason}, report.rejected.get(reason, 0)
    for model, counts in status.rejected.items():
        for reason, count in counts.items():
            yield "model_events_rejected_total", {"model": model, "reason": reason}, count
    yield "last_evaluation_timestamp_seconds", {}, status.time.timestamp()
    yield "store_writable", {}, status.writable


def source_rows(sources: Iterable[SourceHealth]) -> Iterator[Row]:
    for source in sources:
        labels = {"source": source.name}
        yield "source_up", labels, source.up
        yield "source_gaps_total", labels, source.gaps
        yield "source_shared", labels, source.shared
        for outcome, count in source.rows.items():
            yield "source_rows_total", {**labels, "outcome": outcome}, count
        if source.lag is not None:
            yield "source_lag", labels, source.lag


def _alert_rows(result: Result, labels: dict[str, str], tags: dict[str, str]) -> Iterator[Row]:
    prefix = "segment_" if result.segment else ""
    firing = {(alert.metric, alert.about, alert.side): alert.severity for alert in result.alerts}
    for check in result.checks:
        family, about = f"{prefix}alert", {**labels, "metric": check.metric}
        if check.feature:
            family, about = "feature_alert", {**about, "feature": check.feature}
        if check.class_name:
            family, about = "class_alert", {**about, "class": check.class_name}
        yield f"{family}_evaluable", about, check.evaluable
        for side, limit in check.limits:
            level = LEVELS.index(firing.get((check.metric, check.about, side)))
            yield family, {**about, "side": side} | tags, level
            yield f"{family}_limit", {**about, "side": side}, limit


def _model_rows(result: Result, labels: dict[str, str]) -> Iterator[Row]:
    for feature in result.features:
        for name, share in feature.metrics.items():
            if share is not None:
                yield name, {**labels, "feature": feature.field}, share
    watched = dict.fromkeys(
        [*_PER_CLASS, *(check.metric for check in result.checks if check.class_name)]
    )
    for class_result in result.classes:
        for name in watched:
            if (figure := class_result.metrics[name]) is not None:
                yield f"class_{name}", {**labels, "class": class_result.name}, figure
    for hint in result.hints:
        if hint.code in SYMPTOMS:
            yield "symptom", {**labels, "symptom": SYMPTOMS[hint.code]}, 1


def _incident_rows(status: Status, tags: Mapping[str, dict[str, str]]) -> Iterator[Row]:
    causes: dict[str, list[Change]] = {}
    for incident, alert in status.firing:
        segment = alert.segment
        labels = {
            "incident": incident,
            "model": alert.model,
            "window": alert.window,
            "check": alert.check,
            "metric": alert.window and alert.check,
            "side": alert.side,
            "segment": segment and segment.field,
            "value": segment and segment.value,
            "feature": alert.feature,
            "class": alert.class_name,
        }
        yield (
            "incident_alert",
            _given(labels) | tags[alert.model or ""],
            LEVELS.index(alert.severity),
        )
        causes.setdefault(alert.model or "", []).append(alert)
    for model, alerts in causes.items():
        if cause := cause_of(alerts):
            labels = {
                "model": model,
                "kind": cause.kind,
                "field": cause.field,
                "fault": cause.fault,
            }
            yield "incident_cause", _given(labels), 1
    for name, check in status.muted:
        yield "muted", _given({"model": name, "check": check}), 1


def _given(labels: Mapping[str, object]) -> dict[str, str]:
    return {name: value for name, value in labels.items() if isinstance(value, str) and value}


def _challenge_rows(challenge: Challenge) -> Iterator[Row]:
    labels = {"model": challenge.model, "champion": challenge.champion}
    if challenge.difference is not None and challenge.interval:
        yield "challenger_difference", labels, challenge.difference
        yield "challenger_difference_lower", labels, challenge.interval[0]
        yield "challenger_difference_upper", labels, challenge.interval[1]
    for verdict in get_args(Verdict):
        yield "challenger_verdict", {**labels, "verdict": verdict}, verdict == challenge.verdict
    if gate := challenge.early_gate:
        for verdict in get_args(GateVerdict):
            yield "challenger_early_gate", {**labels, "verdict": verdict}, verdict == gate.verdict


def _feed_rows(feed: Feed) -> Iterator[Row]:
    labels = {"model": feed.model}
    yield "model_info", labels | feed.tags, 1
    yield "events_total", labels, feed.events
    yield "rebuilding", labels, feed.rebuilding
    yield "journal_bytes", labels, feed.kept_bytes
    if feed.oldest_kept:
        yield "journal_oldest_timestamp_seconds", labels, feed.oldest_kept.timestamp()
    for side, count in feed.waiting.items():
        yield "join_waiting", {**labels, "side": side}, count
    for outcome, count in feed.join.items():
        yield "join_total", {**labels, "outcome": outcome}, count
    for name in ("last_event", "last_prediction", "last_label", "last_change_point"):
        if time := getattr(feed, name):
            yield f"{name}_timestamp_seconds", labels, time.timestamp()

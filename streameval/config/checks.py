"""Settings that are each well formed, but cannot work together."""

import re
from collections.abc import Iterator
from datetime import timedelta
from difflib import get_close_matches
from typing import get_args

from msgspec.structs import asdict, astuple

from streameval.config.model import MATURED, VERSION, AlertRule, ModelConfig, Window
from streameval.config.patterns import is_pattern
from streameval.config.settings import (
    Config,
    Fields,
    KafkaSource,
    Right,
    SourceSettings,
    SqlSource,
    Token,
)
from streameval.errors import StreamevalError, shown, suggestion
from streameval.stats.labels import label_text
from streameval.stats.measuring import AT_A_THRESHOLD
from streameval.stats.metric_inputs import Need
from streameval.stats.metrics import EVENTS, FEATURE_METRICS, MEASURES, METRICS
from streameval.stats.multiclass.averages import of_the_model
from streameval.stats.multiclass.spellings import ClassReader
from streameval.stats.reference import Reference
from streameval.stats.scoring import not_for_classes

Problems = Iterator[tuple[str, str]]  # a key and what is wrong with it

_MAX_DELAY_IN_SPANS = 1000  # every pane of the delay is held in memory
MAX_FEATURES = 200
_FEATURES_TOO = ("amount", "decision", "version")
_KEPT_ROLES = (*_FEATURES_TOO, "label_time")  # these are kept under the names at the top level
_ADDRESS = r"https?://([\w.-]+|\[::1\]|\[[0-9a-f]{1,4}(:[0-9a-f]{0,4}){2,7}\])(:\d+)?(/[^\s?#]*)?"
_OWN_LABELS = {
    *("model", "window", "metric", "side", "segment", "value", "check", "feature", "class"),
    *("job", "instance", "pod", "monitor", "alertname", "alertstate", "severity"),
    *("incident", "after_mute", "muted"),
}


def check(config: Config) -> None:
    for key, problem in _problems(config):
        raise StreamevalError(f"{key}: {problem}")


def _problems(config: Config) -> Problems:
    if not re.fullmatch(r"\S+:[0-9]{1,5}", config.listen) or config.address[1] > 65535:
        yield "listen", f"{shown(config.listen)} is not host:port, like 127.0.0.1:8642"
    if config.evaluate_every < timedelta(milliseconds=10):
        yield "evaluate_every", "give at least 10ms"
    if (count := config.counted(())) > config.limits.models:
        yield "limits.models", f"raise it to hold the {count} configured models"
    if config.fields.score == config.fields.label:
        yield "fields", f"score and label are both {shown(config.fields.score)}"
    names = config.fields.names
    for role, name in config.fields.roles:
        if role in _KEPT_ROLES and names.count(name) > 1:
            yield "fields", f"{role} is {shown(name)}, and so is another of the fields"
    if config.fields.decision and not any(model.decisions for model in config.all_models):
        yield "fields.decision", "say what its values mean, with a model's setting decisions"
    for index, source in enumerate(config.sources):
        for key, problem in _source_problems(source, config.fields):
            yield f"sources[{index}]{key}", problem
        if source in config.sources[:index]:
            yield f"sources[{index}]", "this source is given twice"
    if config.external_url and not re.fullmatch(_ADDRESS, config.external_url):
        yield "external_url", "give the page's address, like https://example.com/streameval"
    for index, receiver in enumerate(config.notify):
        if receiver.repeat is not None and receiver.repeat < timedelta(seconds=1):
            yield f"notify[{index}].repeat", "give at least 1s, or leave it out"
        if receiver.name and receiver.name in (earlier.name for earlier in config.notify[:index]):
            yield f"notify[{index}].name", "this name is given twice"
        for tag in (tag for tag, values in receiver.tags.items() if not values):
            yield f"notify[{index}].tags.{tag}", "give the tag's value, or a list of them"
    for index, token in enumerate(config.tokens):
        for key, problem in _token_problems(token):
            yield f"tokens[{index}]{key}", problem
        if token.name in (earlier.name for earlier in config.tokens[:index]):
            yield f"tokens[{index}].name", "this name is given twice"
    if config.backup and config.backup.every < timedelta(seconds=1):
        yield "backup.every", "give at least 1s"
    if config.backup and config.backup.to.resolve().is_relative_to(config.state_dir.resolve()):
        yield "backup.to", "give a folder outside state_dir, best on another disk"
    patterns = {f"models.{pattern}": model for pattern, model in config.patterns.items()}
    for path, model in {"defaults": config.defaults, **patterns}.items():
        for key in (key for key in ("challenges", "labels_from") if getattr(model, key)):
            yield f"{path}.{key}", "set this for the model itself, under models"
    for name in config.borrowers():
        key = "challenges" if config.model(name).challenges else "labels_from"
        for problem in _lender_problems(config, name):
            yield f"models.{name}.{key}", problem
    models = {f"models.{name}": model for name, model in config.models.items()}
    for path, model in {"defaults": config.defaults, **patterns, **models}.items():
        for key, problem in model_problems(model):
            yield f"{path}.{key}", problem
        for name in {*model.features} & {
            name for role, name in config.fields.roles if role not in _FEATURES_TOO
        }:
            yield f"{path}.features", f"{shown(name)} is kept anyway, as one of the fields"
        if config.fields.label_time in model.segments:
            yield f"{path}.segments", f"{shown(config.fields.label_time)} is the time of the label"
        if model.missing_label == "negative" and config.fields.id is None:
            yield f"{path}.missing_label", "a late positive needs an id, but fields.id is null"


def _token_problems(token: Token) -> Problems:
    if bool(token.secret) == bool(token.secret_file):
        yield "", "give one of secret and secret_file"
    if not token.can:
        yield ".can", f"give at least one of {', '.join(get_args(Right))}"
    if not token.models:
        yield ".models", "give a name or a pattern, or leave it out for all models"
    if any(is_pattern(name) and "," in name for name in token.models):
        yield ".models", 'give several as a list, like ["cards-*", "loans-*"]'
    if token.name in ("STREAMEVAL_TOKEN", "SIGHUP"):
        yield ".name", "the record has this name for another caller: choose another"


def _lender_problems(config: Config, name: str) -> Iterator[str]:
    """Of the model that this one challenges, or takes its labels from."""
    model, lender = config.model(name), config.model(name).lender or ""
    others = [other for other in config.models if other not in config.borrowers()]
    if model.challenges and model.labels_from:
        yield "a challenger has its champion's labels, so leave labels_from out"
    elif model.classes or config.model(lender).classes:
        yield not_for_classes("challengers or a champion" if model.challenges else "shared labels")
    elif is_pattern(lender):
        yield f"{shown(lender)} is a pattern: name one model"
    elif lender == name:
        yield f"a model cannot {'challenge' if model.challenges else 'take its labels from'} itself"
    elif config.model(lender).challenges:
        yield f"{shown(lender)} is a challenger itself: name its champion"
    elif source := config.model(lender).labels_from:
        yield f"{shown(lender)} takes its labels from {shown(source)}: name that"
    elif lender not in others and (near := get_close_matches(lender, others, 1, 0.8)):
        yield f"{shown(lender)} is not under models: add it, unless you mean {shown(near[0])}"
    if model.challenges and not (model.kept_for and config.model(lender).kept_for):
        yield "the verdict is worked out from the kept events of both, so set keep_events"


def _source_problems(source: SourceSettings, fields: Fields) -> Problems:
    if isinstance(source, KafkaSource) and not (source.brokers and source.topics):
        yield "", "give at least one of each of brokers and topics"
    if isinstance(source, SqlSource) and not source.every:
        yield ".every", "give the time between polls, such as 10m"
    for key in (key for key, values in source.where.items() if not values):
        yield f".where.{key}", "give the value to keep, or a list of them"
    for key, name in source.fields.items():
        if name and key in _KEPT_ROLES and not getattr(fields, key):
            yield f".fields.{key}", f"set fields.{key} at the top level too"
    if (merged := asdict(fields) | source.fields)["score"] == merged["label"] and source.fields:
        yield ".fields", f"score and label are both {shown(merged['score'])}"


def label_problems(model: ModelConfig) -> Problems:
    if bool(model.positive) != bool(model.negative):
        missing = "negative" if model.positive else "positive"
        yield missing, 'positive and negative go together; negative: "*" means every other label'
    if "*" in model.positive:
        yield "positive", 'only negative may be "*"'
    for label in set(map(label_text, model.positive)) & set(map(label_text, model.negative)):
        yield "negative", f"{shown(label)} is also in positive"
    for label in set(map(label_text, model.indeterminate)):
        if label in map(label_text, (*model.positive, *model.negative)):
            yield "indeterminate", f"{shown(label)} is also positive or negative"


def model_problems(model: ModelConfig) -> Problems:
    yield from label_problems(model)
    yield from model.contradictions()
    if model.classes:
        yield from _class_problems(model)
    yield from _decision_problems(model)
    yield from _version_problems(model)
    if model.score_range:
        low, high = model.score_range
        if low >= high:
            yield "score_range", "give the lowest score and then the highest"
        if model.threshold is not None and not low <= model.threshold <= high:
            yield "threshold", f"{model.threshold:g} lies outside score_range"
    if len(set(model.segments)) < len(model.segments):
        yield "segments", "a field is given twice"
    if len(model.features) > MAX_FEATURES:
        yield "features", f"give at most {MAX_FEATURES}"
    for name in model.tags:
        if not re.fullmatch("[a-zA-Z][a-zA-Z0-9_]*", name):
            yield "tags", f"{shown(name)} must be a letter and then letters, digits or _"
        if name in _OWN_LABELS:
            yield "tags", f"{shown(name)} is a label that the alerts have already: choose another"
    if timedelta(0) in astuple(model.expect):
        yield "expect", "give durations above zero"
    if model.label_timeout == timedelta(0):
        yield "label_timeout", "give a duration above zero"
    if model.outcome_window == timedelta(0):
        yield "outcome_window", "give a duration above zero"
    if model.outcome_window and model.id_lifetime < model.outcome_window:
        yield "label_timeout", "it is shorter than outcome_window, so late labels would be lost"
    if model.retention < timedelta(days=1):
        yield "retention", "give at least 1d"
    if not model.windows:
        yield "windows", "give at least one, such as all: {}"
    for name, window in model.windows.items():
        yield from ((f"windows.{name}", problem) for problem in _window_problems(window))
    if model.reference and (problem := model.reference.misfit(model)):
        yield "reference", problem
    for index, rule in enumerate(model.alerts):
        yield from ((f"alerts[{index}]", problem) for problem in _alert_problems(rule, model))


def _decision_problems(model: ModelConfig) -> Problems:
    if not (decisions := model.decisions):
        if model.holdout_rate:
            yield "holdout_rate", "name the holdout's decision too, in decisions"
        return
    values = [label_text(value) for listed in astuple(decisions) for value in listed]
    if not model.decision_field:
        yield "decisions", "name the field that holds them, in fields.decision"
    if not values:
        yield "decisions", "list the values that mean flagged, blocked or holdout"
    for value in (value for value in values if values.count(value) > 1):
        yield "decisions", f"{shown(value)} is given twice"
    if decisions.holdout and not model.holdout_rate:
        yield "holdout_rate", "give the share of the cases to block that is let through, like 0.02"
    if decisions.holdout and not decisions.blocked:
        yield "decisions", "a holdout stands for blocked cases, so give their value too"


def _version_problems(model: ModelConfig) -> Problems:
    if model.has_versions and VERSION in model.segments and model.version_field != VERSION:
        yield "segments", f"{VERSION} is the segment of the model's versions: leave it out"
    starts = [version.since for version in model.versions.values()]
    for name, version in model.versions.items():
        key, in_force = f"versions.{name}", model.of_version(name)
        if not (version.since or model.version_field):
            yield key, "no event could have it: give it a since, or set fields.version"
        if version.since and starts.count(version.since) > 1:
            yield f"{key}.since", "another version has the same"
        if version.points and not model.points:
            yield f"{key}.points", "give the model its points too, for all other versions"
        if version.holdout_rate and not (model.decisions and model.decisions.holdout):
            yield f"{key}.holdout_rate", "name the holdout's decision too, in decisions"
        for setting, problem in in_force.contradictions():
            yield f"{key}.{setting}", problem
        if version.reference and (misfit := version.reference.misfit(in_force)):
            yield f"{key}.reference", misfit


def _class_problems(model: ModelConfig) -> Problems:
    for key in ("decisions", "versions", "protected"):
        if getattr(model, key):
            yield key, not_for_classes(key)
    if model.positive:
        yield "positive", "a model with classes has none: its labels are the names of the classes"
    if model.missing_label == "negative":
        yield "missing_label", not_for_classes("missing_label: negative")
    reader = ClassReader(model.classes, model.multilabel)
    for label in (text for text in model.indeterminate if reader.place(text) is not None):
        yield "indeterminate", f"{shown(label)} is also a class"


def _window_problems(window: Window) -> Iterator[str]:
    if window.span is None:
        if window.delay:
            yield "delay needs a span"
    elif window.last:
        yield "give last or span, not both"
    elif window.span < timedelta(seconds=1):
        yield "give a span of at least 1s"
    elif window.delay / window.span > _MAX_DELAY_IN_SPANS:
        yield f"delay is over {_MAX_DELAY_IN_SPANS} times the span: give a longer span"


def can_work(rule: AlertRule, model: ModelConfig) -> bool:
    return not any(_alert_problems(rule, model))


def _alert_problems(rule: AlertRule, model: ModelConfig) -> Iterator[str]:
    if rule.metric not in MEASURES:
        yield f"there is no metric {shown(rule.metric)}; {suggestion(rule.metric, MEASURES)}"
        return
    if rule.window not in model.windows:
        inherited = " (the default alert watches it, so set alerts too)"
        yield (
            f"the model has no window {shown(rule.window)}"
            f"{inherited if model.has_usual_alerts else ''}; "
            + suggestion(rule.window, model.windows)
        )
        return
    watched = [(other.metric, other.window, other.severity == "critical") for other in model.alerts]
    if watched.count((rule.metric, rule.window, rule.severity == "critical")) > 1:
        yield (
            f"{rule.metric} on {shown(rule.window)} has two alerts: give min and max in one, or "
            "give just one of them severity: critical"
        )
    yield from _range_problems(rule)
    for reason in _why_never_judged(rule, model):
        yield f"{rule.metric} on {shown(rule.window)} could never be judged: {reason}"
    if rule.max_drop or rule.max_rise:
        yield from _reference_problems(rule, model)


def _range_problems(rule: AlertRule) -> Iterator[str]:
    least, most = MEASURES[rule.metric].range
    limits = [limit for limit in (rule.min, rule.max) if limit is not None]
    if not limits and not (rule.max_drop or rule.max_rise):
        yield "give min, max, max_drop or max_rise"
    if any(not least <= limit <= most for limit in limits):
        yield f"{rule.metric} lies between {least:g} and {most:g}, and so must its limits"
    if len(limits) == 2 and limits[0] >= limits[1]:
        yield "min must be below max"
    if rule.margin and rule.margin >= rule.room(rule.min, rule.max):
        yield "margin is as wide as the acceptable range, so the alert could never clear"


def _why_never_judged(rule: AlertRule, model: ModelConfig) -> Iterator[str]:
    metric, window = MEASURES[rule.metric], model.windows[rule.window]
    low, high = model.score_range or (0, 1)
    off_unit = high <= 0 or low >= 1
    if Need.REFERENCE in metric.needs and not model.reference:
        yield "it needs the setting reference"
    if not metric.needs_labels and window.last:
        yield "a count window holds no unlabelled predictions; use one with a span"
    classes = max(len({Need.POSITIVES, Need.NEGATIVES} & {*metric.needs}), 1)
    if window.last and window.last < classes * model.min_per_class:
        yield f"it is too short to hold min_per_class ({model.min_per_class}) of each class"
    if metric.needs_labels and model.outcome_window and window.delay < model.outcome_window:
        mend = "give it" if rule.window == MATURED else f"use the window {MATURED}, or one with"
        yield f"it is never mature; {mend} a delay of at least outcome_window"
    elif metric.needs_labels and model.missing_label == "negative" and not window.delay:
        yield "with missing_label: negative, use a window with a delay, so positives can arrive"
    if model.classes:
        yield from _why_not_with_classes(rule, model)
    elif rule.classes:
        yield "it has classes: true, but the model names no classes"
    if metric.setting and not getattr(model, metric.setting):
        setting = "fields.amount" if metric.setting == "amount" else metric.setting
        yield f"it needs the setting {setting}"
    if not model.points and (off_unit or not model.higher_is_positive):
        if Need.PROBABILITIES in metric.needs:
            yield f"{Need.PROBABILITIES.value}; the setting points turns a scorecard's into those"
        if Need.PREDICTED_RATES in metric.needs and not all(
            grade.probability for grade in model.grades
        ):
            yield Need.PREDICTED_RATES.value
    has_threshold = model.threshold is not None or model.thresholds or model.treats_events
    decides = has_threshold or (model.classes and not model.multilabel)
    if Need.THRESHOLD in metric.needs and not decides and off_unit:
        yield "it needs the setting threshold"
    if rule.segments and not model.segment_names:
        yield "it has segments: true, but the model names no segments"
    if rule.metric == EVENTS.name and not window.span:
        yield "it counts the predictions of a window with a span"
    if rule.metric in FEATURE_METRICS:
        known = model.reference.features if model.reference else {}
        if not model.features:
            yield "the model names no features"
        elif Need.REFERENCE in metric.needs and known.keys().isdisjoint(model.features):
            yield "the reference holds none of the features: save it again with them"
        if rule.segments:
            yield "features are counted for the whole model, so leave segments out"


def _why_not_with_classes(rule: AlertRule, model: ModelConfig) -> Iterator[str]:
    name, is_of_the_model = rule.metric, of_the_model(rule.metric, model.multilabel)
    if name not in METRICS:
        if rule.classes:
            yield "no single class has it, so leave classes out"
    elif setting := METRICS[name].setting:
        yield not_for_classes(setting)
    elif name in AT_A_THRESHOLD and not model.multilabel:
        yield "the highest score decides, and this needs a threshold"
    elif not is_of_the_model and (rule.segments or not rule.classes):
        yield "only each class has it, so give classes: true, and no segments"


def _reference_problems(rule: AlertRule, model: ModelConfig) -> Iterator[str]:
    reference, key = model.reference, "max_drop" if rule.max_drop else "max_rise"
    if reference is None:
        yield f"{key} needs the setting reference"
        return
    classes = model.classes if rule.classes else ()
    parts = model.features if rule.metric in FEATURE_METRICS else [None, *classes]
    usual = next(
        (value for part in parts if (value := model.usual(rule.metric, part)) is not None), None
    )
    low, high = rule.limits(usual)
    if usual is None:
        yield f"the reference has no {rule.metric} for {key}: save it again, or give min or max"
    elif Need.THRESHOLD in MEASURES[rule.metric].needs and not reference.same_threshold(model):
        yield f"the reference's {rule.metric} is for another threshold: save it again"
    elif other := _other_setting(rule.metric, reference, model):
        yield f"the reference's {rule.metric} is for another {other}: save it again"
    elif low is not None and high is not None and low >= high:
        yield f"with {key} the lower limit is {low:.3g}, which is not below max, {high:.3g}"
    elif rule.margin and rule.margin >= rule.room(low, high):
        yield f"{key} narrows the acceptable range so that it leaves no room for margin"


def _other_setting(metric: str, reference: Reference, model: ModelConfig) -> str | None:
    """One that the metric depends on, and that the reference was not saved with."""
    measure, edges = MEASURES[metric], [grade.high for grade in reference.overall.grades]
    differences = {
        "beta": metric == "f_beta" and reference.beta != model.beta,
        "max_fpr": measure.setting == "max_fpr" and reference.max_fpr != model.max_fpr,
        "scale of points": measure.judges_calibration and reference.points != model.points,
        "set of grades": measure.setting == "grades"
        and edges != [grade.upper for grade in model.grades],
    }
    return next((name for name, differs in differences.items() if differs), None)

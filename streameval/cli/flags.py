"""The configuration that the flags of a command describe."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from streameval.cli.options import FileFlags, MetricOptions
from streameval.cli.output import say
from streameval.config import Config, ModelConfig, load, parse
from streameval.config.checks import can_work, check, label_problems
from streameval.config.durations import parse_duration
from streameval.config.load import read_reference
from streameval.config.model import Decisions
from streameval.errors import StreamevalError, shown
from streameval.sketch.histogram import UNBINNED
from streameval.stats.arguments import BETA, MAX_FPR, Limits
from streameval.stats.scoring import not_for_classes
from streameval.stats.settings import read_classes, read_grades, read_points, read_threshold

T = TypeVar("T")
_HOLDOUT_RATE = Limits(1e-6, 1, "a share above 0 and up to 1, such as 0.02")


def file_config(
    flags: FileFlags,
    *,
    beta: float | None = None,
    reference: Path | None = None,
    exact: bool = False,
    further: MetricOptions | None = None,
    unsaved: Path | None = None,
) -> Config:
    """The settings of --config, or else the defaults, with the flags applied.

    A ./config.yaml is not read unasked: beside a model's files it is often something else.
    The settings may name a reference that is still `unsaved`, and then go without its alerts.
    """
    config = load(flags.config, checked=False, unsaved=unsaved) if flags.config else parse({})
    if flags.decision and not (flags.config or _decisions(flags)):
        raise StreamevalError("say what the decisions mean, with --flagged, --blocked or --holdout")
    config = with_flags(config, flags).with_settings(
        features=flags.features and tuple(dict.fromkeys(flags.features)),
        bins=UNBINNED if exact else None,
        segment_bins=UNBINNED if exact else None,
        beta=beta if beta is None else BETA.one(beta, "--beta"),
        reference=reference and read_reference(reference),
    )
    if further:
        max_fpr = further.max_fpr
        config = config.with_settings(
            points=read_flag("--points", read_points, further.points),
            grades=read_flag("--grades", read_grades, further.grades),
            protected=further.protected and tuple(dict.fromkeys(further.protected)),
            max_fpr=None if max_fpr is None else MAX_FPR.one(max_fpr, "--max-fpr"),
        )
        if further.points and flags.lower_is_positive and config.defaults.higher_is_positive:
            raise StreamevalError(
                "by --points higher scores are positive: drop --lower-is-positive"
            )
    if unsaved:
        config = config.with_each_model(_with_workable_alerts)
    check(config)
    return config


def _with_workable_alerts(model: ModelConfig) -> ModelConfig:
    workable = tuple(rule for rule in model.alerts if can_work(rule, model))
    return model if workable == model.alerts else msgspec.structs.replace(model, alerts=workable)


def with_ids_if_joining(config: Config, flags: FileFlags) -> Config:
    """Ids are read only where labels are to be joined."""
    if flags.labels and not config.fields.id:
        raise StreamevalError("--labels joins by id, but fields.id is null: give --id")
    if flags.labels_id and not flags.labels:
        raise StreamevalError("--labels-id names the ids in the file of --labels: give that too")
    if flags.format:  # its labels are always records of their own
        return config
    if flags.id and not flags.labels:
        say("Ids are read only to join --labels, so --id has no effect.", "yellow")
    return config if flags.labels else config.with_fields(id=None)


def with_features(config: Config, names: Sequence[str]) -> Config:
    def widened(model: ModelConfig) -> ModelConfig:
        return msgspec.structs.replace(
            model, features=tuple(dict.fromkeys([*model.features, *names]))
        )

    return config.with_each_model(widened)


def with_flags(config: Config, flags: FileFlags) -> Config:
    """Flags replace the same settings of every model."""
    if flags.negative and not flags.positive:
        raise StreamevalError("--negative goes with --positive: say which label is positive")
    settings = {
        "segments": flags.segment and tuple(dict.fromkeys(flags.segment)),
        "positive": flags.positive and tuple(flags.positive),
        "negative": flags.positive and tuple(flags.negative or ["*"]),
        "indeterminate": flags.indeterminate and tuple(flags.indeterminate),
        "higher_is_positive": False if flags.lower_is_positive else None,
        "classes": read_flag("--classes", read_classes, flags.classes),
        "multilabel": flags.multilabel or None,
        "outcome_window": read_flag("--outcome-window", parse_duration, flags.outcome_window),
        "special_scores": read_flag("--special-scores", _codes, flags.special_scores),
        "decisions": _decisions(flags),
        "holdout_rate": flags.holdout_rate
        and _HOLDOUT_RATE.one(flags.holdout_rate, "--holdout-rate"),
        "what_if": flags.threshold is not None or None,
        **(read_flag("--threshold", read_threshold, flags.threshold) or {}),
    }
    config = config.with_fields(**flags.columns)
    if (both := config.fields.score) == config.fields.label:
        raise StreamevalError(f"the score and the label are both {shown(both)}: name two")
    config = config.with_settings(**settings)
    for key, problem in label_problems(config.defaults):
        raise StreamevalError(f"--{key}: {problem}")
    if flags.classes and not flags.config:
        defaults = config.defaults
        config = config.with_settings(
            bins=defaults.shared(defaults.bins), segment_bins=defaults.shared(defaults.segment_bins)
        )
    for role in ("amount", "decision", "version"):
        if getattr(flags, role) and config.defaults.classes:
            raise StreamevalError(not_for_classes(f"--{role}"))
    return config


def _codes(text: object) -> tuple[float, ...]:
    return parse({"defaults": {"special_scores": str(text).split(",")}}).defaults.special_scores


def _decisions(flags: FileFlags) -> Decisions | None:
    listed = (tuple(values or ()) for values in (flags.flagged, flags.blocked, flags.holdout))
    decisions = Decisions(*listed)
    if decisions == Decisions():
        return None
    if not (flags.decision or flags.config):
        raise StreamevalError("name the column of the decisions too, with --decision")
    if flags.holdout and not (flags.holdout_rate or flags.config):
        raise StreamevalError("--holdout goes with --holdout-rate, such as 0.02")
    return decisions


def read_flag(name: str, reader: Callable[[object], T], text: str | None) -> T | None:
    try:
        return None if text is None else reader(text)
    except StreamevalError as error:
        raise StreamevalError(f"{name}: {error}") from None

"""The configuration that the flags of a command describe."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from streameval.cli.options import FileOptions, LabelOptions, MetricOptions
from streameval.cli.output import say
from streameval.config import Config, ModelConfig, load, parse
from streameval.config.checks import check, label_problems
from streameval.config.load import read_reference
from streameval.errors import StreamevalError, shown
from streameval.sketch.histogram import UNBINNED
from streameval.stats.arguments import BETA, MAX_FPR
from streameval.stats.scoring import not_for_classes
from streameval.stats.settings import read_classes, read_grades, read_points, read_threshold

T = TypeVar("T")


def file_config(
    options: FileOptions,
    score: str | None,
    *,
    beta: float | None = None,
    reference: Path | None = None,
    exact: bool = False,
    features: Sequence[str] | None = None,
    further: MetricOptions | None = None,
) -> Config:
    """A ./config.yaml is not read unasked: beside a model's files it is often something else."""
    config = load(options.config, checked=False) if options.config else parse({})
    config = with_flags(config, options, score).with_settings(
        features=features and tuple(dict.fromkeys(features)),
        bins=UNBINNED if exact else None,
        segment_bins=UNBINNED if exact else None,
        beta=beta if beta is None else BETA.one(beta, "--beta"),
        reference=reference and read_reference(reference),
    )
    if further:
        max_fpr = further.max_fpr
        config = config.with_settings(
            points=flag("--points", read_points, further.points),
            grades=flag("--grades", read_grades, further.grades),
            max_fpr=None if max_fpr is None else MAX_FPR.one(max_fpr, "--max-fpr"),
        )
        if further.points and options.lower_is_positive and config.defaults.higher_is_positive:
            raise StreamevalError(
                "by --points higher scores are positive: drop --lower-is-positive"
            )
    check(config)
    return config


def with_ids_if_joining(config: Config, options: FileOptions, joining: LabelOptions) -> Config:
    """Ids are read only where labels are to be joined."""
    if joining.labels and not config.fields.id:
        raise StreamevalError("--labels joins by id, but fields.id is null: give --id")
    if joining.labels_id and not joining.labels:
        raise StreamevalError("--labels-id names the ids in the file of --labels: give that too")
    if options.format:  # its labels are always records of their own
        return config
    if options.id and not joining.labels:
        say("Ids are read only to join --labels, so --id has no effect.", "yellow")
    return config if joining.labels else config.with_fields(id=None)


def with_features(config: Config, names: Sequence[str]) -> Config:
    def widened(model: ModelConfig) -> ModelConfig:
        return msgspec.structs.replace(
            model, features=tuple(dict.fromkeys([*model.features, *names]))
        )

    models = {name: widened(model) for name, model in config.models.items()}
    return msgspec.structs.replace(config, defaults=widened(config.defaults), models=models)


def with_flags(config: Config, options: FileOptions, score: str | None) -> Config:
    """Flags replace the same settings of every model."""
    if options.negative and not options.positive:
        raise StreamevalError("--negative goes with --positive: say which label is positive")
    columns = {
        "score": score,
        "label": options.label,
        "id": options.id,
        "timestamp": options.timestamp,
        "weight": options.weight,
        "amount": options.amount,
    }
    flags = {
        "segments": options.segment and tuple(dict.fromkeys(options.segment)),
        "positive": options.positive and tuple(options.positive),
        "negative": options.positive and tuple(options.negative or ["*"]),
        "indeterminate": options.indeterminate and tuple(options.indeterminate),
        "higher_is_positive": False if options.lower_is_positive else None,
        "classes": flag("--classes", read_classes, options.classes),
        "multilabel": options.multilabel or None,
        **(flag("--threshold", read_threshold, options.threshold) or {}),
    }
    config = config.with_fields(**{part: name for part, name in columns.items() if name})
    if (both := config.fields.score) == config.fields.label:
        raise StreamevalError(f"the score and the label are both {shown(both)}: name two")
    config = config.with_settings(**flags)
    for key, problem in label_problems(config.defaults):
        raise StreamevalError(f"--{key}: {problem}")
    if options.classes and not options.config:
        defaults = config.defaults
        config = config.with_settings(
            bins=defaults.shared(defaults.bins), segment_bins=defaults.shared(defaults.segment_bins)
        )
    if options.amount and config.defaults.classes:
        raise StreamevalError(not_for_classes("--amount"))
    return config


def flag(name: str, reader: Callable[[object], T], text: str | None) -> T | None:
    try:
        return None if text is None else reader(text)
    except StreamevalError as error:
        raise StreamevalError(f"{name}: {error}") from None

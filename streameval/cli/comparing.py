"""The side of `compare` that works on a file."""

from contextlib import closing
from dataclasses import replace
from datetime import tzinfo

import msgspec

from streameval.cli.evaluating import further_columns, join_labels, now, read
from streameval.cli.flags import file_config, with_ids_if_joining
from streameval.cli.inputs import Inputs, warn_of_unused_settings
from streameval.cli.options import FileOptions, LabelOptions
from streameval.config import Config, ModelConfig
from streameval.errors import StreamevalError, shown, suggestion
from streameval.events.paths import folded
from streameval.query.comparison import PairedScores
from streameval.results import Report
from streameval.stats.arguments import Limits
from streameval.stats.scoring import NO_GRADES, not_for_classes

_TOLERANCE = Limits(0, 0.5, "a difference in AUC from 0 to 0.5")


def compare_file(
    file: str,
    scores: list[str],
    lower: list[str],
    model: str | None,
    tolerance: float | None,
    joining: LabelOptions,
    options: FileOptions,
    curves: bool,
    strict: bool,
) -> tuple[Report, list[str], tzinfo]:
    """With a line about each file, and the time zone."""
    if len(set(scores)) < max(len(scores), 2):
        raise StreamevalError("name two or more different columns, as in --score old --score new")
    for name in (column for column in lower if folded(column) not in map(folded, scores)):
        raise StreamevalError(f"--lower {shown(name)} is no --score; {suggestion(name, scores)}")
    config = with_ids_if_joining(file_config(options, scores[0]), options, joining)
    config = config.with_fields(model=None).with_settings(features=())
    warn_of_unused_settings(config, [model or "default"])
    config = msgspec.structs.replace(config, defaults=config.model(model or "default"), models={})
    if config.defaults.classes:
        raise StreamevalError(not_for_classes("a comparison"))
    inputs, paired = (
        Inputs(config, options),
        PairedScores(config, _models(config, scores, lower), now()),
    )
    label, settings = None if config.fields.id else config.fields.label, config.defaults
    required = [*scores, label, *further_columns(config, options, None)]
    reading = replace(inputs.reading, scores=tuple(scores)).requiring(required)
    with closing(paired.joining):
        read(inputs, file, reading, paired.add, strict=strict)
        if paired.empty:
            raise StreamevalError("no row could be used")
        if joining.labels:
            join_labels(paired.joining, inputs, joining.labels, joining.labels_id, strict=strict)
        inputs.warn_if_no_positive()
        allowed = (
            settings.tolerance if tolerance is None else _TOLERANCE.one(tolerance, "--tolerance")
        )
        return paired.report(allowed, curves=curves), inputs.described, config.timezone


def _models(config: Config, scores: list[str], lower: list[str]) -> dict[str, ModelConfig]:
    turned = config.defaults
    if turned.higher_is_positive:  # then its points and grades are of another scale
        turned = msgspec.structs.replace(
            turned, higher_is_positive=False, points=None, grades=NO_GRADES
        )
    return {
        column: turned if folded(column) in map(folded, lower) else config.defaults
        for column in scores
    }

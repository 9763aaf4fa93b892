"""What `evaluate` and `compare` share: settings from flags, and files read to the last row."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from streameval.cli.inputs import (
    Inputs,
    rejection_lines,
    warn_of_unused_settings,
    with_flags,
    with_settings,
)
from streameval.cli.options import FileOptions
from streameval.cli.output import say
from streameval.config import Config, load, parse
from streameval.config.checks import check
from streameval.config.references import read_reference
from streameval.errors import StreamevalError
from streameval.events.batch import Rejections
from streameval.events.table import Table
from streameval.offline.evaluation import Evaluation
from streameval.offline.periods import Periods
from streameval.stats.arguments import BETA


def now() -> int:
    return time.time_ns() // 1000


def file_config(
    options: FileOptions,
    score: str | None,
    *,
    beta: float | None = None,
    reference: Path | None = None,
) -> Config:
    """A ./config.yaml is not read unasked: beside a model's files it is often something else."""
    config = load(options.config, checked=False) if options.config else parse({})
    config = with_settings(
        with_flags(config, options, score),
        beta=beta if beta is None else BETA.one(beta, "--beta"),
        reference=reference and read_reference(reference),
    )
    check(config)
    return config


def read(
    inputs: Inputs,
    path: str,
    required: Iterable[str | None],
    take: Callable[[Table], Rejections],
    *,
    strict: bool,
) -> None:
    """Hand over each table of a file, and say what was rejected."""
    rejections, name = Rejections(), "standard input" if path == "-" else path
    for table in inputs.tables(path, required):
        rejections.extend(take(table))
        if strict and rejections.counts:
            first = rejections.examples[0]
            raise StreamevalError(f"{name}, line {first.line}: {first.message} ({first.reason})")
    for line in rejection_lines(rejections, name):
        say(line, "yellow")
    if "label_unknown" in rejections.counts:
        say(inputs.label_advice().replace("the", "The", 1), "yellow")
    if "timestamp_invalid" in rejections.counts:
        say("--time-format says how times are written, such as '%d %b %Y'", "yellow")


def evaluate_files(
    files: Sequence[str],
    labels: str | None,
    config: Config,
    options: FileOptions,
    every: str | None,
    model: str | None,
    *,
    strict: bool,
) -> tuple[Evaluation, list[str]]:
    """With a line about each file."""
    if [*files, labels].count("-") > 1:
        raise StreamevalError("standard input can be read only once")
    if labels and not config.fields.id:
        raise StreamevalError("--labels joins by id, but fields.id is null: give --id")
    if not labels:
        if options.id:
            say("Ids are read only to join --labels, so --id has no effect.", "yellow")
        config = without_fields(config, "id")
    periods = None if every is None else Periods.parse(every, config.timezone)
    evaluation, inputs = Evaluation(config, now(), periods), Inputs(config, options)
    fields = config.fields
    segments = config.model(model or "default").segments
    required = [fields.score, fields.id, options.timestamp, options.weight, *segments]
    if periods and not periods.rows:
        required.append(fields.timestamp)
    # With a reference, scores alone give drift and estimates.
    settings = (config.defaults, *config.models.values())
    if not labels and (options.label or not any(each.reference for each in settings)):
        required.insert(1, fields.label)
    for path in files:
        read(inputs, path, required, lambda table: evaluation.add(table, model), strict=strict)
    if not evaluation.models:
        raise StreamevalError("no row could be used")
    warn_of_unused_settings(config, evaluation.models)

    if labels:
        only = without_fields(config, "timestamp", "weight").fields
        inputs.reading = replace(inputs.reading, fields=only, extra=())
        read(inputs, labels, [fields.id, fields.label], evaluation.add_labels, strict=strict)
        if all(each.ledger.tally.last_label is None for each in evaluation.models.values()):
            raise StreamevalError(f"no row of {labels} could be used")
    inputs.require_positive_seen()
    return evaluation, inputs.described


def without_fields(config: Config, *parts: str) -> Config:
    fields = msgspec.structs.replace(config.fields, **dict.fromkeys(parts))
    return msgspec.structs.replace(config, fields=fields)

"""What `evaluate` and `compare` share: settings from flags, and files read to the last row."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from streameval.cli.inputs import (
    Inputs,
    summed,
    warn_of_unused_settings,
    with_flags,
)
from streameval.cli.options import FileOptions
from streameval.cli.output import say
from streameval.config import Config, load, parse
from streameval.config.checks import check
from streameval.config.references import read_reference
from streameval.errors import StreamevalError, shown
from streameval.events.account import Account
from streameval.events.table import Table
from streameval.monitor.axes import FIRST
from streameval.monitor.write.receipts import no_predictions
from streameval.offline.evaluation import Evaluation
from streameval.offline.periods import Periods
from streameval.stats.arguments import BETA
from streameval.stats.histogram import UNBINNED


def now() -> int:
    return time.time_ns() // 1000


def file_config(
    options: FileOptions,
    score: str | None,
    *,
    beta: float | None = None,
    reference: Path | None = None,
    exact: bool = False,
) -> Config:
    """A ./config.yaml is not read unasked: beside a model's files it is often something else."""
    config = load(options.config, checked=False) if options.config else parse({})
    config = with_flags(config, options, score).with_settings(
        features=(),
        bins=UNBINNED if exact else None,
        segment_bins=UNBINNED if exact else None,
        beta=beta if beta is None else BETA.one(beta, "--beta"),
        reference=reference and read_reference(reference),
    )
    check(config)
    return config


def read(
    inputs: Inputs,
    path: str,
    required: Iterable[str | None],
    take: Callable[[Table], Account],
    *,
    strict: bool,
) -> None:
    """Hand over each table of a file, and say what became of its rows."""
    account, name = Account(), "standard input" if path == "-" else path
    for table in inputs.tables(path, required):
        account.add(take(table))
        if strict and account.rejections:
            first = account.examples[0]
            raise StreamevalError(f"{name}, line {first.line}: {first.message} ({first.reason})")
    say(summed(account), "dim")
    inputs.tell(account, name)
    if "label_unknown" in account.reasons:
        say(inputs.label_advice().replace("the", "The", 1), "yellow")


def evaluate_files(
    files: Sequence[str],
    labels: str | None,
    labels_id: str | None,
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
    if labels_id and not labels:
        raise StreamevalError("--labels-id names the ids in the file of --labels: give that too")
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
        _join_labels(evaluation, inputs, labels, labels_id, strict=strict)
    inputs.require_positive_seen()
    return evaluation, inputs.described


def _join_labels(
    evaluation: Evaluation, inputs: Inputs, path: str, own_id: str | None, *, strict: bool
) -> None:
    fields = without_fields(evaluation.config, "timestamp", "weight").fields
    key, writers = fields.id or "", [each.writer for each in evaluation.models.values()]
    if any(each.counters.last_label for each in writers):
        say(
            f"warning: both files have labels in {shown(fields.label)}, and a row that {path} "
            "leaves out keeps its own: if those are the model's verdicts, rename that column",
            "yellow",
        )
    own = msgspec.structs.replace(fields, id=own_id or key)
    inputs.reading = replace(inputs.reading, fields=own, extra=(), id_flag="labels-id")

    def take(table: Table) -> Account:
        return evaluation.add_labels(table.renamed(own.id or key, key))

    read(inputs, path, [own.id, own.label], take, strict=strict)
    if all(each.writer.counters.last_label is None for each in evaluation.models.values()):
        raise StreamevalError(f"no row of {path} could be used")
    join, examples = evaluation.join(), filter(None, (each.id_examples(FIRST) for each in writers))
    if join["unmatched"] and (ids := next(examples, None)):
        some = "some labels found no" if join["joined"] else "no label found its"
        say(f"warning: {some} prediction; {ids}", "yellow")
    scored = [name for name, model in evaluation.models.items() if model.writer.counters.span]
    for name in sorted(evaluation.models.keys() - set(scored))[:5]:
        say(f"warning: {no_predictions(name, scored, evaluation.config)}", "yellow")


def without_fields(config: Config, *parts: str) -> Config:
    fields = msgspec.structs.replace(config.fields, **dict.fromkeys(parts))
    return msgspec.structs.replace(config, fields=fields)

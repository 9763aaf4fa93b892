"""Evaluates files: each is read to its last row, and the labels of another are joined to them."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import tzinfo

import msgspec

from streameval.cli.flags import file_config, with_ids_if_joining
from streameval.cli.inputs import (
    Inputs,
    summed,
    warn_of_unused_settings,
)
from streameval.cli.options import FileOptions, LabelOptions
from streameval.cli.output import say
from streameval.config import Config, ModelConfig
from streameval.errors import StreamevalError, shown, suggestion
from streameval.events.paths import folded
from streameval.events.row_counts import RowCounts
from streameval.events.table import Table
from streameval.ingest.receipts import no_predictions
from streameval.panes.axes import FIRST
from streameval.panes.periods import Periods
from streameval.query.evaluation import Evaluation, Listener
from streameval.query.paired_scores import PairedScores
from streameval.readers import ReadOptions, is_query
from streameval.results import Report
from streameval.stats.arguments import Limits
from streameval.stats.scoring import NO_GRADES, not_for_classes

_TOLERANCE = Limits(0, 0.5, "a difference in AUC from 0 to 0.5")


def now() -> int:
    return time.time_ns() // 1000


def read(
    inputs: Inputs,
    path: str,
    reading: ReadOptions,
    take: Callable[[Table], RowCounts],
    *,
    strict: bool,
) -> None:
    """Hand over each table of a file, and say what became of its rows."""
    row_counts, name = RowCounts(), "standard input" if path == "-" else path
    name = "the query" if reading.sql and is_query(path) else name
    for table in inputs.tables(path, reading):
        row_counts.add(take(table))
        if strict and row_counts.rejections:
            first = row_counts.examples[0]
            raise StreamevalError(f"{name}, line {first.line}: {first.message} ({first.reason})")
    say(summed(row_counts), "dim")
    inputs.tell(row_counts, name)
    if "label_unknown" in row_counts.reasons:
        say(inputs.label_advice().replace("the", "The", 1), "yellow")


def further_columns(config: Config, options: FileOptions, model: str | None) -> list[str | None]:
    """Those that a file of scores must have beside its scores and labels."""
    fields, segments = config.fields, config.model(model or "default").segments
    return [fields.id, options.timestamp, options.weight, fields.amount, *segments]


class FileEvaluation:
    """An evaluation of files of scores, and then perhaps of one of labels."""

    def __init__(
        self,
        config: Config,
        options: FileOptions,
        model: str | None,
        every: str | None,
        listener: Listener | None,
        *,
        strict: bool,
        only_joining: bool = False,
        within: tuple[int, int] | None = None,
        group: str | None = None,
    ) -> None:
        self._config, self._options, self._model, self._strict = config, options, model, strict
        periods = None if every is None else Periods.parse(every, config.timezone)
        self._stdin_is_read = False
        self.evaluation = Evaluation(
            config, now(), periods, listener, only_joining=only_joining, within=within, group=group
        )
        self.inputs = Inputs(config, options, model)
        self._reading = replace(self.inputs.reading, group=group)
        self.columns: list[str] = []  # all those of the files of scores

    def read(self, path: str, features: Sequence[str], *, labelled: bool) -> None:
        """The `features` must be there, and so must the labels if it is to be `labelled`."""
        fields, options, model = self._config.fields, self._options, self._model
        required = [
            *(fields.score, fields.label if labelled else None),
            *further_columns(self._config, options, model),
            *features,
            fields.timestamp if self.evaluation.needs_times else None,
        ]
        self._take_turn(path)
        read(
            self.inputs,
            path,
            self._reading.requiring(required),
            lambda table: self.evaluation.add(table, model),
            strict=self._strict,
        )
        self.columns = [*self.inputs.columns]

    def finish(self, joining: LabelOptions) -> None:
        if not self.evaluation.models:
            raise StreamevalError("no row could be used")
        if left_out := self.evaluation.left_out:
            if not any(evaluated.predictions for evaluated in self.evaluation.models.values()):
                raise StreamevalError(f"all {left_out:,} predictions lie outside --from and --to")
            self.inputs.describe(f"{left_out:,} predictions outside --from and --to are left out")
        warn_of_unused_settings(self._config, self.evaluation.models)
        if path := joining.labels:
            self._take_turn(path)
            join_labels(self.evaluation, self.inputs, path, joining.labels_id, strict=self._strict)
        self.inputs.warn_if_no_positive()

    def close(self) -> None:
        self.evaluation.close()

    def _take_turn(self, path: str) -> None:
        if path == "-" and self._stdin_is_read:
            raise StreamevalError("standard input can be read only once")
        self._stdin_is_read |= path == "-"


def join_labels(
    evaluation: Evaluation, inputs: Inputs, path: str, labels_id: str | None, *, strict: bool
) -> None:
    fields = evaluation.config.with_fields(timestamp=None, weight=None, amount=None).fields
    key, writers = fields.id or "", [model.writer for model in evaluation.models.values()]
    if any(writer.counters.last_label for writer in writers):
        say(
            f"warning: both files have labels in {shown(fields.label)}, and a row that {path} "
            "leaves out keeps its own: if those are the model's verdicts, rename that column",
            "yellow",
        )
    label_fields = msgspec.structs.replace(fields, id=labels_id or key)
    reading = replace(
        inputs.reading, fields=label_fields, extra=(), features=(), id_flag="labels-id"
    )

    def take(table: Table) -> RowCounts:
        return evaluation.add_labels(table.renamed(label_fields.id or key, key))

    read(
        inputs, path, reading.requiring([label_fields.id, label_fields.label]), take, strict=strict
    )
    if all(model.writer.counters.last_label is None for model in evaluation.models.values()):
        raise StreamevalError(f"no row of {path} could be used")
    join, examples = (
        evaluation.join(),
        filter(None, (writer.id_examples(FIRST) for writer in writers)),
    )
    if join["unmatched"] and (ids := next(examples, None)):
        some = "some labels found no" if join["joined"] else "no label found its"
        say(f"warning: {some} prediction; {ids}", "yellow")
    scored = [name for name, model in evaluation.models.items() if model.writer.counters.span]
    for name in sorted(evaluation.models.keys() - set(scored))[:5]:
        say(f"warning: {no_predictions(name, scored, evaluation.config)}", "yellow")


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

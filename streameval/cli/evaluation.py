"""Evaluates files: each is read to its last row, and the labels of another are joined to them."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import msgspec

from streameval.cli.flags import file_config, with_ids_if_joining
from streameval.cli.inputs import Inputs, warn_of_unused_settings
from streameval.cli.options import FileFlags, id_columns
from streameval.cli.output import warn
from streameval.config import Config, Fields, ModelConfig
from streameval.config.settings import IdFields
from streameval.errors import StreamevalError, shown, suggestion
from streameval.events.paths import folded
from streameval.ingest.receipts import no_predictions
from streameval.panes.axes import FIRST, LAST
from streameval.panes.periods import Periods
from streameval.query.comparison import PairedScores
from streameval.query.evaluation import Evaluation, Listener
from streameval.render.background import Background
from streameval.results import Report
from streameval.stats.arguments import Limits
from streameval.stats.scoring import NO_GRADES, not_for_classes

_TOLERANCE = Limits(0, 0.5, "a difference in AUC from 0 to 0.5")


def now() -> int:
    return time.time_ns() // 1000


def _further_columns(config: Config, flags: FileFlags) -> list[str | None]:
    """The columns that a file of scores must have beside its scores and labels."""
    fields, model = config.fields, config.model(flags.model or "default")
    decision = fields.decision if model.decisions else None
    label_time = None if flags.labels else flags.label_time
    timestamp = fields.timestamp if flags.outcome_window else flags.timestamp
    further = fields.amount, decision, flags.version, label_time
    return [*fields.id_names, timestamp, flags.weight, *further, *model.segments]


class FileEvaluation:
    """An evaluation of files of scores, and then perhaps of one of labels."""

    def __init__(
        self,
        config: Config,
        flags: FileFlags,
        *,
        every: str | None = None,
        listeners: Sequence[Listener] = (),
        only_joining: bool = False,
        within: tuple[int, int] | None = None,
        group: str | None = None,
    ) -> None:
        self._config, self._flags = config, flags
        periods = None if every is None else Periods.parse(every, config.timezone)
        self.evaluation = Evaluation(
            config, now(), periods, listeners, only_joining=only_joining, within=within, group=group
        )
        self.close = self.evaluation.close
        self.inputs = Inputs(config, flags)
        self._reading = replace(self.inputs.reading, group=group)
        self.columns: list[str] = []  # all those of the files of scores

    def read(
        self, path: str, features: Sequence[str], *, labelled: bool, is_a_sample: bool = False
    ) -> None:
        """Add a file of scores. It must have the `features`, and labels if it is `labelled`. A
        sample for a reference may be older than any decision."""
        fields, model = self._config.fields, self._flags.model
        required = [
            *(fields.score, fields.label if labelled else None),
            *_further_columns(self._config, self._flags),
            *features,
            fields.timestamp if self.evaluation.needs_times else None,
        ]
        if is_a_sample and not self._flags.decision:
            required = [name for name in required if name != fields.decision]
        reading = self._reading.requiring(required)
        self.inputs.read(path, reading, lambda table: self.evaluation.add(table, model))
        self.columns = [*self.inputs.columns]

    def finish(self) -> None:
        """After the last file of scores, join the file of labels and give the last warnings."""
        if not self.evaluation.models:
            raise StreamevalError("no row could be used")
        if left_out := self.evaluation.left_out:
            if not any(evaluated.predictions for evaluated in self.evaluation.models.values()):
                raise StreamevalError(f"all {left_out:,} predictions lie outside --from and --to")
            self.inputs.describe(f"{left_out:,} predictions outside the chosen days are left out")
        warn_of_unused_settings(self._config, self.evaluation.models)
        _join_labels(self.evaluation, self.inputs, self._flags)
        self.inputs.warn_if_no_positive()


def _join_labels(evaluation: Evaluation, inputs: Inputs, flags: FileFlags) -> None:
    """Read the file of --labels, if there is one, and warn of the labels that found no score."""
    if not (path := flags.labels):
        return
    fields, writers = (
        evaluation.config.fields,
        [model.writer for model in evaluation.models.values()],
    )
    if any(writer.counters.last_label for writer in writers):
        warn(
            f"both files have labels in {shown(fields.label)}, and a row that {path} "
            "leaves out keeps its own: if those are the model's verdicts, rename that column"
        )
    ids = id_columns(flags.labels_id) or fields.id_names
    if len(ids) != len(fields.id_names):
        raise StreamevalError(
            f"give --labels-id as many columns as --id has, {len(fields.id_names)}"
        )
    renamed = dict(zip(ids, fields.id_names, strict=True))
    label_fields = Fields(
        model=fields.model,
        id=IdFields(ids),
        score=fields.score,
        label=fields.label,
        timestamp=next((name for name in ids if renamed[name] == fields.timestamp), None),
        weight=None,
        label_time=fields.label_time,
    )
    reading = replace(
        inputs.reading, fields=label_fields, extra=(), features=(), id_flag="labels-id"
    )
    reading = reading.requiring([*ids, fields.label, flags.label_time])
    inputs.read(path, reading, lambda table: evaluation.add_labels(table.renamed(renamed)))
    if all(model.writer.counters.last_label is None for model in evaluation.models.values()):
        raise StreamevalError(f"no row of {path} could be used")
    join = evaluation.join()
    examples = filter(None, (writer.id_examples(FIRST) for writer in writers))
    if join["unmatched"] and (example := next(examples, None)):
        some = "some labels found no" if join["joined"] else "no label found its"
        warn(f"{some} prediction; {example}")
    scored = [name for name, model in evaluation.models.items() if model.writer.counters.span]
    for name in sorted(evaluation.models.keys() - set(scored))[:5]:
        warn(no_predictions(name, scored, evaluation.config))


def compare_file(
    file: str,
    flags: FileFlags,
    scores: list[str],
    lower: list[str],
    tolerance: float | None,
    curves: bool,
) -> tuple[Report, Background]:
    """Compare the models whose `scores` stand side by side in one file."""
    if len(set(scores)) < max(len(scores), 2):
        raise StreamevalError("name two or more different columns, as in --score old --score new")
    for name in (column for column in lower if folded(column) not in map(folded, scores)):
        raise StreamevalError(f"--lower {shown(name)} is no --score; {suggestion(name, scores)}")
    config = with_ids_if_joining(file_config(replace(flags, score=scores[0])), flags)
    config = config.with_fields(model=None).with_settings(features=(), what_if=True)
    model = flags.model or "default"
    warn_of_unused_settings(config, [model])
    config = msgspec.structs.replace(config, defaults=config.model(model), models={})
    if config.defaults.classes:
        raise StreamevalError(not_for_classes("a comparison"))
    inputs = Inputs(config, flags)
    paired = PairedScores(config, _models(config, scores, lower), now())
    label = None if config.fields.id else config.fields.label
    required = [*scores, label, *_further_columns(config, flags)]
    reading = replace(inputs.reading, scores=tuple(scores)).requiring(required)
    with closing(paired.joining):
        inputs.read(file, reading, paired.add)
        if paired.empty:
            raise StreamevalError("no row could be used")
        _join_labels(paired.joining, inputs, flags)
        inputs.warn_if_no_positive()
        allowed = config.defaults.tolerance
        if tolerance is not None:
            allowed = _TOLERANCE.one(tolerance, "--tolerance")
        return paired.report(allowed, curves=curves), Background(inputs.described, config.timezone)


def compare_versions_in(
    file: str, flags: FileFlags, versions: str, tolerance: float | None
) -> tuple[Report, Background]:
    """Compare two versions of the model whose predictions a file holds."""
    from streameval.query.pairing import TrialPredictions
    from streameval.query.versions import compare_versions, read_versions

    chosen, name = read_versions(versions), flags.model or "default"
    config = with_ids_if_joining(file_config(flags), flags).with_fields(model=None)
    config = config.with_settings(
        features=(), tolerance=tolerance and _TOLERANCE.one(tolerance, "--tolerance")
    )
    files = FileEvaluation(
        config, flags, listeners=[lambda *heard: held.enter(*heard)], only_joining=True
    )
    with closing(files):
        held = TrialPredictions(files.evaluation.model(name).writer, config.model(name))
        files.read(file, (), labelled=False)
        files.finish()
    found = compare_versions(held, chosen, now() if held.is_timed else LAST)
    report = Report([], dict(files.evaluation.rejected), challenges=[found])
    return report, Background(files.inputs.described, config.timezone)


def _models(config: Config, scores: list[str], lower: list[str]) -> dict[str, ModelConfig]:
    reversed_model = config.defaults
    if reversed_model.higher_is_positive:  # then its points and grades are of another scale
        reversed_model = msgspec.structs.replace(
            reversed_model, higher_is_positive=False, points=None, grades=NO_GRADES
        )
    return {
        column: reversed_model if folded(column) in map(folded, lower) else config.defaults
        for column in scores
    }

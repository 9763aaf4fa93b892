"""`streameval evaluate`, for a DataFrame.

The order of the rows is that of `df.collect()`, and Spark does not read files in order of name. It
decides the periods of rows, and which models and segment values get in under the limits. More
values than `limits.segments` are refused, since the command's choice among them depends on the
blocks in which it reads a file.
"""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from pyspark.sql import DataFrame

from streameval.config import Config, ModelConfig, load, parse
from streameval.config.checks import check
from streameval.errors import StreamevalError, shown
from streameval.panes.axes import Axis
from streameval.panes.periods import Periods
from streameval.query.evaluation import Evaluation
from streameval.results import Report
from streameval.spark.columns import distinct, wanted_columns, without_ids
from streameval.spark.job import Job, Part
from streameval.spark.partition import run
from streameval.stats.curves import Goals
from streameval.stats.labels import label_text

log = logging.getLogger(__name__)

LabelNames = str | int | Sequence[str | int]


def evaluate(
    df: DataFrame,
    *,
    score: str | None = None,
    label: str | None = None,
    timestamp: str | None = None,
    weight: str | None = None,
    segment: str | Sequence[str] | None = None,
    positive: LabelNames | None = None,
    negative: LabelNames | None = None,
    lower_is_positive: bool = False,
    threshold: float | None = None,
    every: str | int | None = None,
    model: str | None = None,
    reference: str | Path | None = None,
    min_recall: float | None = None,
    min_precision: float | None = None,
    cost_fp: float | None = None,
    cost_fn: float | None = None,
    beta: float | None = None,
    points: Mapping[str, float] | Sequence[float] | None = None,
    grades: Sequence[float | Mapping[str, object]] | None = None,
    max_fpr: float | None = None,
    amount: str | None = None,
    outcome_window: str | None = None,
    config: str | Path | Mapping[str, object] | None = None,
    curves: bool = False,
) -> Report:
    """The Report that `streameval evaluate` gives for the same rows in the same order.

    The arguments are that command's flags. `config` is a file, or a mapping with its keys.
    """
    goals = Goals(min_recall, min_precision, cost_fp, cost_fn)
    columns = {
        "score": score,
        "label": label,
        "timestamp": timestamp,
        "weight": weight,
        "amount": amount,
    }
    flags = {
        "segments": segment,
        "positive": positive,
        "negative": "*" if negative is None and positive is not None else negative,
        "higher_is_positive": False if lower_is_positive else None,
        "threshold": threshold,
        "beta": beta,
        "reference": reference,
        "points": points,
        "grades": grades,
        "max_fpr": max_fpr,
        "outcome_window": outcome_window,
    }
    settings = _configured(config, _given(columns), _given(flags))
    periods = None if every is None else Periods.parse(str(every), settings.timezone)
    fields, model_settings = settings.fields, settings.model(model or "default")
    required = [fields.score, timestamp, weight, fields.amount, *model_settings.segments]
    required += [fields.decision] if model_settings.decisions else []
    # With a reference, scores alone give drift and estimates.
    if label or not any(configured.reference for configured in settings.all_models):
        required.append(fields.label)
    if outcome_window or (periods and not periods.rows):
        required.append(fields.timestamp)
    df, names = wanted_columns(df, settings, model, required)
    if df.isStreaming:
        raise StreamevalError("this DataFrame is a stream: give it to streameval.spark.monitor")
    if positive is not None and negative is None and fields.label in names:
        _require_one_other_label(df, names, settings, model_settings)

    now, axes = time.time_ns() // 1000, [Axis(), periods] if periods else [Axis()]
    job = Job(settings, names, now, model, {None: axes}, {}, settings.limits.segments, periods)
    job, part = _summarised(df, job)
    with closing(Evaluation(job.config, now, periods)) as evaluation:
        evaluation.rejected.update(part.row_counts.reasons)
        for name, partial in part.partials.items():
            evaluation.absorb(name, partial, timed=name not in part.untimed)
        evaluation.leave_out([name for name in settings.feature_fields if name not in names])
        return evaluation.report(curves=curves, goals=goals)


def _given(arguments: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in arguments.items() if value is not None}


def _configured(
    source: str | Path | Mapping[str, object] | None,
    columns: dict[str, object],
    flags: dict[str, object],
) -> Config:
    """Arguments are read as settings are, and replace the same settings of every model."""
    if source is None or isinstance(source, Mapping):
        config = parse(source or {}, checked=False)
    else:
        config = load(source, checked=False)
    given = parse({"fields": columns, "defaults": flags}, checked=False)
    config = config.with_fields(**{name: getattr(given.fields, name) for name in columns})
    config = config.with_settings(**{name: getattr(given.defaults, name) for name in flags})
    config = config.with_settings(what_if="threshold" in flags)
    check(config)
    return without_ids(config)


def _require_one_other_label(
    df: DataFrame, names: list[str], config: Config, settings: ModelConfig
) -> None:
    seen = distinct(df, names, config.fields.label)
    named = *settings.positive, *settings.indeterminate
    others = sorted(set(map(label_text, seen)) - set(map(label_text, named)))
    if len(others) > 1:
        raise StreamevalError(
            f"both {shown(others[0])} and {shown(others[1])} are not positive: name the negative "
            "labels with negative ('*' means every other label)"
        )


def _summarised(df: DataFrame, job: Job) -> tuple[Job, Part]:
    with ExitStack() as held:
        if job.counts_rows:  # a sort cuts its partitions at other rows each time that it runs
            held.callback(df.persist().unpersist)
        while job.unsettled(part := run(df, job)):
            if sum(map(len, part.values.values())) > job.room:
                raise StreamevalError(
                    f"the models have over {job.room:,} segment values between them: raise "
                    "limits.segments, or lower limits.segment_values"
                )
            job, sizes = job.settled(part), part.sizes
        while finer := job.refined(part):
            part = run(df, job := finer)
    if job.counts_rows and part.sizes != sizes:
        raise StreamevalError("the rows moved between two passes: save the DataFrame, and read it")
    messages = {example.reason: example.message for example in reversed(part.row_counts.examples)}
    if not part.partials:
        raise StreamevalError(": ".join(["no row could be used", *messages.values()][:2]))
    for reason, count in part.row_counts.reasons.items():
        log.warning("%s rejected as %s, such as: %s", f"{count:,}", reason, messages[reason])
    for note in part.row_counts.notes:
        log.warning("%s", note)
    return job, part

"""The work of `init`: look at a file's columns, evaluate it as guessed, and write that down."""

import shlex
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
from typer import prompt

from streameval.cli.evaluation import FileEvaluation, now
from streameval.cli.flags import file_config, with_ids_if_joining
from streameval.cli.inputs import first_rows, inner_names, read_options, require_a_file
from streameval.cli.options import FileFlags, id_columns
from streameval.cli.output import remarks, say, warn, write
from streameval.config import Config
from streameval.config.checks import check
from streameval.config.durations import microseconds, parse_duration
from streameval.errors import StreamevalError, shown
from streameval.events.batch import Feature
from streameval.events.features import plain
from streameval.events.paths import folded
from streameval.events.rows import feature
from streameval.events.times import as_datetime
from streameval.panes.axes import FIRST
from streameval.query.guessing import Guesses, decision_settings
from streameval.readers import is_query, open_file
from streameval.render import words
from streameval.render.starter import starter
from streameval.results import Report, Result

_POOR, _PERFECT = 0.15, 0.98
_DOUBTS = ("too_few", "sentinel", "constant", "class_order")
_COLUMNS = 600
_CELLS = 2_000_000  # that the guesses rest on; the figures rest on every row


def write_configuration(path: str, output: Path, flags: FileFlags) -> None:
    if output.exists():
        raise StreamevalError(f"{output} exists already: give another name with --output")
    if flags.config or flags.format:
        raise StreamevalError("init starts from a plain file: leave out --config and --format")
    ids = {
        path: tuple[str, ...](),
        **({flags.labels: id_columns(flags.labels_id)} if flags.labels else {}),
    }
    for file in ids:
        require_a_file(file, flags, "save a part of it as a file")
    config = (
        file_config(flags)
        if flags.flagged or flags.blocked
        else file_config(replace(flags, decision=None))
    )
    columns = _columns(path, config, flags)
    outcomes = _columns(flags.labels, config, flags) if flags.labels else columns
    found = Guesses(config, columns, outcomes, flags.decision)
    check(config := found.config)
    if flags.labels and folded(config.fields.label) in map(folded, columns):
        raise StreamevalError(
            f"{shown(config.fields.label)} would be the label, but the scores have such a column "
            "too, and the monitor would take both for labels: rename one, or give --label"
        )
    has_ids = bool(flags.id) or folded(config.fields.id_title) in map(folded, columns)
    evaluated = partial(_evaluated, path, flags=flags, has_ids=has_ids)
    with remarks.capture():
        config = _tried_on_the_file(config, flags, found, evaluated, outcomes)
    whole = result = evaluated(config).results[0]
    config = _with_time_enough(
        config, whole, is_late=bool(whole.unlabelled or flags.labels or config.fields.label_time)
    )
    if wait := config.defaults.outcome_window:
        with remarks.capture(), suppress(StreamevalError):  # or none is mature
            result = evaluated(config, within=(FIRST, now() - microseconds(wait))).results[0]
    queries = {file: key for file, key in ids.items() if flags.sql and is_query(file)}
    name = "a query" if path in queries else shown(Path(path).name)
    write(output, starter(name, config, result, found.features, found.reasons, queries).encode())
    for key, reason in found.reasons.items():
        say(f"Check {key}, which is a guess: {reason}.", "yellow")
    for doubt in _doubts(result, flags):
        warn(doubt)
    if not has_ids:
        such = f", such as {shown(found.ids[0])}" if found.ids else ""
        say(f"If labels come after their scores, they need a column of ids{such}: give --id.")
    flag = "" if output == Path("config.yaml") else f" --config {shlex.quote(str(output))}"
    say(f"Read it through, then start the monitor with `streameval serve{flag}`.")
    say("To load past events, use `streameval send --backfill FILE`, with the same file flags.")
    if not wait:
        say("Those stay out of the window `recent`, so its alert waits for new labels.")
    if flags.labels:
        id_flag = f", with --id {shlex.quote(flags.labels_id)}" if flags.labels_id else ""
        say(f"Send the labels after the scores, in a command of their own{id_flag}.")


def _tried_on_the_file(
    config: Config,
    flags: FileFlags,
    found: Guesses,
    evaluated: Callable[[Config], Report],
    outcomes: Collection[str],
) -> Config:
    """With the guesses that only an evaluation can make, whose reasons go into `found`."""
    fields, by_decision = config.fields, [found.decision] if found.decision else []
    report = evaluated(config.with_settings(segments=(*by_decision,)))
    has_times = folded(fields.timestamp or "") in map(folded, outcomes)
    if "id_reused" in report.rejected and has_times and len(fields.id_names) == 1:
        config = config.with_fields(id=(*fields.id_names, fields.timestamp))
        found.reasons["fields.id"] = f"each {shown(fields.id_title)} is scored more than once"
        report = evaluated(config.with_settings(segments=(*by_decision,)))
    whole, *segments = report.results
    by_value = {
        part.segment.value: part
        for part in segments
        if part.segment and part.segment.field in by_decision
    }
    if settings := decision_settings(by_value):
        config = config.with_fields(decision=found.decision).with_settings(**settings)
        found.reasons["decisions"] = "their names say so, and no blocked case has a positive label"
        if "holdout_rate" in settings:
            found.reasons["holdout_rate"] = "that is the holdout's share in this file"
    blocked = config.defaults.decisions.blocked if config.defaults.decisions else ()
    reason = _why_lower_is_positive(whole, [by_value[name] for name in blocked if name in by_value])
    if reason and not (config.class_lists or flags.lower_is_positive):
        config = config.with_settings(higher_is_positive=False)
        found.reasons["higher_is_positive"] = reason
    return config


def _why_lower_is_positive(whole: Result, blocked: Sequence[Result]) -> str | None:
    """A young book has no negative yet. Then its declines show the direction, or else its
    unlabelled predictions stand for the negatives."""
    if whole.positives and whole.negatives:
        is_lower = words.has_hint(whole, "reversed")
    elif blocked:
        is_lower = (blocked[0].metrics["mean_score"] or 0) < (whole.metrics["mean_score"] or 0)
        return "the blocked cases of this file have the lower scores" if is_lower else None
    else:
        waiting = whole.unlabelled_scores
        is_lower = bool(whole.positives and waiting and waiting.auc > 0.5)
    return "the positives of this file have the lower scores" if is_lower else None


def _with_time_enough(config: Config, whole: Result, *, is_late: bool) -> Config:
    """With an outcome window if someone can be asked, and a retention that holds every day."""
    if is_late and not config.defaults.outcome_window:
        question = "How long after a prediction is its label final, such as 90d or 12mo?"
        if not sys.stdin.isatty():
            say(f"{question} Set outcome_window, or run init with --outcome-window.", "yellow")
        elif answer := prompt(f"{question} (Enter if at once)", "", show_default=False).strip():
            config = config.with_settings(outcome_window=parse_duration(answer))
    usual = config.defaults.retention + (config.defaults.outcome_window or timedelta(0))
    age = as_datetime(now()) - whole.start if whole.start else timedelta(0)
    if age + timedelta(days=30) > usual:
        config = config.with_settings(retention=min(age.days // 365 + 2, 100) * timedelta(days=365))
    return config


def _columns(path: str, config: Config, flags: FileFlags) -> dict[str, Feature]:
    names = tuple(filter(None, first_rows(path, config, flags)[0]))[:_COLUMNS]
    _, top = first_rows(path, config.with_settings(features=names), flags)
    by_class = config.fields.score if config.class_lists else None
    inner = ([name] if name == by_class else inner_names(name, top) for name in names)
    parts: dict[str, list[Feature]] = {name: [] for name in islice(chain(*inner), _COLUMNS)}
    reading = read_options(config.with_settings(features=tuple(parts)), flags)
    with open_file(path, reading) as file:
        cells = 0
        for table in file:
            for name in parts.keys() & table.columns.keys():
                parts[name].append(feature(table.columns[name], config.limits.text_bytes))
            if (cells := cells + len(table.lines) * len(parts)) >= _CELLS:
                break
    if not cells:
        raise StreamevalError(f"{path} has no rows")
    return {name: plain(pieces or [np.zeros(0)]) for name, pieces in parts.items()}


def _evaluated(
    path: str,
    config: Config,
    within: tuple[int, int] | None = None,
    *,
    flags: FileFlags,
    has_ids: bool,
) -> Report:
    """Evaluate the file with its rows joined by their ids, as the monitor would join them."""
    if flags.labels or flags.labels_id:
        config = with_ids_if_joining(config, flags)
    elif not has_ids:
        config = config.with_fields(id=None)
    with closing(FileEvaluation(config, flags, within=within)) as files:
        files.read(path, (), labelled=bool(flags.label and not flags.labels))
        files.finish()
        if len(models := files.evaluation.models) > 1:
            some = " and ".join(map(shown, [*models][:2]))
            raise StreamevalError(
                f"there are rows of several models, such as {some}: each needs its own limits, so "
                "give a file of one"
            )
        join, report = files.evaluation.join(), files.evaluation.report()
    if not report.results:
        raise StreamevalError("no row has a score: name its column with --score")
    if repeats := join["duplicate"] + join["corrected"]:
        warn(f"{repeats:,} rows repeat an id, and an id is one prediction.")
    return report


def _doubts(result: Result, flags: FileFlags) -> Iterator[str]:
    if not result.labelled:
        mend = "If there are labels, delete the configuration and give --label or --labels"
        if flags.labels:
            mend = "The column of --id must hold the same ids as that of the labels"
        yield f"no label was found, so the alert has a general limit. {mend}."
    elif (ks := result.metrics["ks"]) is not None and not _POOR <= ks < _PERFECT:
        mend = (
            "the direction of the scores" if ks < _POOR else "that the label is not the prediction"
        )
        yield f"KS is {ks:.2f}: check the columns, and {mend}."
    yield from (hint.message for hint in result.hints if hint.code in _DOUBTS)

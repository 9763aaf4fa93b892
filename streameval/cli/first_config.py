"""The work of `init`: look at a file's columns, evaluate it as guessed, and write that down."""

import shlex
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

import numpy as np

from streameval.cli.evaluation import FileEvaluation
from streameval.cli.flags import file_config, with_ids_if_joining
from streameval.cli.inputs import first_rows, inner_names, read_options, require_a_file
from streameval.cli.options import FileFlags
from streameval.cli.output import remarks, say, warn, write
from streameval.config import Config
from streameval.config.checks import check
from streameval.errors import StreamevalError, shown
from streameval.events.batch import Feature
from streameval.events.features import plain
from streameval.events.paths import folded
from streameval.events.rows import feature
from streameval.query.guessing import Guesses
from streameval.readers import is_query, open_file
from streameval.render import words
from streameval.render.starter import starter
from streameval.results import Result

_POOR, _PERFECT = 0.15, 0.98
_DOUBTS = ("too_few", "sentinel", "constant", "class_order")
_COLUMNS = 600
_CELLS = 2_000_000  # that the guesses rest on; the figures rest on every row


def write_configuration(path: str, output: Path, flags: FileFlags) -> None:
    if output.exists():
        raise StreamevalError(f"{output} exists already: give another name with --output")
    if flags.config or flags.format:
        raise StreamevalError("init starts from a plain file: leave out --config and --format")
    ids = {path: None, **({flags.labels: flags.labels_id} if flags.labels else {})}
    for file in ids:
        require_a_file(file, flags, "save a part of it as a file")
    config = file_config(flags)
    columns = _columns(path, config, flags)
    outcomes = _columns(flags.labels, config, flags) if flags.labels else columns
    found = Guesses(config, columns, outcomes)
    check(config := found.config)
    if flags.labels and folded(config.fields.label) in map(folded, columns):
        raise StreamevalError(
            f"{shown(config.fields.label)} would be the label, but the scores have such a column "
            "too, and the monitor would take both for labels: rename one, or give --label"
        )
    has_ids = bool(flags.id) or folded(config.fields.id or "") in map(folded, columns)
    result = _evaluated(path, config, flags, has_ids=has_ids)
    if words.has_hint(result, "reversed") and not (config.class_lists or flags.lower_is_positive):
        config = config.with_settings(higher_is_positive=False)
        with remarks.capture():
            result = _evaluated(path, config, flags, has_ids=has_ids)
        found.reasons["higher_is_positive"] = "the positives of this file have the lower scores"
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
    say("Those stay out of the window `recent`, so its alert waits for new labels.")
    if flags.labels:
        id_flag = f", with --id {shlex.quote(flags.labels_id)}" if flags.labels_id else ""
        say(f"Send the labels after the scores, in a command of their own{id_flag}.")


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


def _evaluated(path: str, config: Config, flags: FileFlags, *, has_ids: bool) -> Result:
    """Evaluate the file with its rows joined by their ids, as the monitor would join them."""
    if flags.labels or flags.labels_id:
        config = with_ids_if_joining(config, flags)
    elif not has_ids:
        config = config.with_fields(id=None)
    with closing(FileEvaluation(config, flags)) as files:
        files.read(path, (), labelled=bool(flags.label and not flags.labels))
        files.finish()
        if len(models := files.evaluation.models) > 1:
            some = " and ".join(map(shown, [*models][:2]))
            raise StreamevalError(
                f"there are rows of several models, such as {some}: each needs its own limits, so "
                "give a file of one"
            )
        join, results = files.evaluation.join(), files.evaluation.report().results
    if not results:
        raise StreamevalError("no row has a score: name its column with --score")
    if repeats := join["duplicate"] + join["corrected"]:
        warn(f"{repeats:,} rows repeat an id, and an id is one prediction.")
    return results[0]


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

"""The files named on a command line, as tables under the settings that its flags describe."""

from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from streameval.cli.options import FileFlags
from streameval.cli.output import remarks, say, warn
from streameval.config import Config
from streameval.config.load import parse_decimal, parse_delimiter
from streameval.errors import StreamevalError, number_of, printable, shown
from streameval.events.row_counts import RowCounts
from streameval.events.table import Table
from streameval.events.values import is_missing
from streameval.readers import ReadOptions, is_query, open_file
from streameval.stats.labels import label_text

_LABELS_LISTED = 12
_TIME_ADVICE = (
    "--time-format says how times are written, such as '%d/%m/%Y', or excel for a spreadsheet's "
    "serial dates like 46082.5"
)


def require_a_file(path: str, flags: FileFlags, mend: str) -> None:
    """Refuse a pipe where the input has to be read twice."""
    if flags.sql and is_query(path):
        return
    if path == "-" or ((file := Path(path)).exists() and not (file.is_file() or file.is_dir())):
        raise StreamevalError(f"a pipe can be read only once: {mend}")


def warn_of_unused_settings(config: Config, models: Collection[str]) -> None:
    if (keys := [*config.models, *config.patterns]) and not any(map(config.key_of, models)):
        named = ", ".join(map(shown, keys))
        if "default" in models:
            mend = "choose those with --model"
        else:
            mend = f"nothing is set for {', '.join(map(shown, list(models)[:5]))}"
        say(f"The defaults apply, not the settings of {named}: {mend}.", "yellow")


def read_options(config: Config, flags: FileFlags, model: str | None = None) -> ReadOptions:
    if flags.format and flags.format.lower() != "sagemaker":
        raise StreamevalError("--format takes only sagemaker: any other is known by its content")
    return ReadOptions.of(
        config,
        model,
        encoding=flags.encoding,
        time_format=flags.time_format,
        format="sagemaker" if flags.format else None,
        sql=flags.sql,
        delimiter=flags.delimiter and parse_delimiter(flags.delimiter),
        decimal=flags.decimal and parse_decimal(flags.decimal),
    )


class Inputs:
    """Reads files with a progress bar, says which columns it used, and notes the labels seen."""

    def __init__(self, config: Config, flags: FileFlags) -> None:
        self._flags = flags
        self._stdin_is_read = False
        self._label = config.fields.label
        self._indeterminate = [text for model in config.all_models for text in model.indeterminate]
        self._labels_seen: dict[str, object] = {}
        self.used: set[str] = set()
        self.columns: dict[str, None] = {}
        self.described: list[str] = []
        self.reading = read_options(config, flags, flags.model)

    def read(self, path: str, reading: ReadOptions, take: Callable[[Table], RowCounts]) -> None:
        """Hand over each table of a file, and say what became of its rows."""
        row_counts, name = RowCounts(), path
        if path == "-":
            if self._stdin_is_read:
                raise StreamevalError("standard input can be read only once")
            name, self._stdin_is_read = "standard input", True
        elif reading.sql and is_query(path):
            name = "the query"
        for table in self.tables(path, reading):
            row_counts.add(take(table))
            if self._flags.strict and row_counts.rejections:
                bad = row_counts.examples[0]
                raise StreamevalError(f"{name}, line {bad.line}: {bad.message} ({bad.reason})")
        say(row_totals(row_counts), "dim")
        self.print_rejections(row_counts, name)
        if "label_unknown" in row_counts.reasons:
            say(self.label_advice().replace("the", "The", 1), "yellow")

    def tables(self, path: str, reading: ReadOptions) -> Iterator[Table]:
        bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[rows]:,} rows"),
            TimeRemainingColumn(),
            console=remarks,
            transient=True,
            disable=not remarks.is_terminal,
        )
        with open_file(path, reading) as file, bar:
            task, rows = bar.add_task(printable(file.name), rows=0), 0
            for table in file:
                self.used.update(file.used)
                self.columns |= file.columns
                self._collect_labels(table)
                yield table
                rows += table.rows
                bar.update(task, completed=file.position, total=file.size, rows=rows)
        used = _columns_read(reading, file.used)
        self.describe(
            f"Read {number_of(rows, 'row')} of {file.name}" + (f": {used}" if used else "")
        )

    def describe(self, line: str) -> None:
        """Say it now, and again in the HTML report."""
        self.described.append(line)
        say(line, "dim")

    def label_advice(self) -> str:
        seen = list(self._labels_seen.values())
        more = ", ..." if len(seen) > _LABELS_LISTED else ""
        mend = "say which is which with --positive and --negative"
        if len(seen) > 2:
            mend += ", or name them all with --classes"
        if self.reading.class_lists:
            mend = "each must be one of the classes, or be named with --indeterminate"
            if all(str(label).isdecimal() for label in seen):
                mend += ". Classes may be numbers: --classes 0,1,2 --score p_bad,p_fair,p_good"
        return f"the labels seen are {', '.join(map(shown, seen[:_LABELS_LISTED]))}{more}: {mend}"

    def warn_if_no_positive(self) -> None:
        declared = set(map(label_text, self._flags.positive or ()))
        if declared and self._labels_seen and declared.isdisjoint(self._labels_seen):
            warn(f"no row has the positive label; {self.label_advice()}")

    def _collect_labels(self, table: Table) -> None:
        flags, seen = self._flags, self._labels_seen
        if self._label not in table.columns or len(seen) > _LABELS_LISTED:
            return
        for value in table.columns[self._label].distinct()[0][: 2 * _LABELS_LISTED]:
            if not is_missing(value):
                seen.setdefault(label_text(value), value)
        if flags.positive and not flags.negative:
            others = seen.keys() - set(map(label_text, [*flags.positive, *self._indeterminate]))
            if len(others) > 1:
                raise StreamevalError(f"{self.label_advice()} ('*' means every other label)")

    def print_rejections(self, row_counts: RowCounts, name: str, *, partial: bool = False) -> None:
        """Say what was rejected and noted. A `partial` account lists only some rejections."""
        for reason, count in row_counts.reasons.items():
            first = [example for example in row_counts.examples if example.reason == reason][:5]
            where = ", ".join(str(example.line) for example in first)
            if count > len(first):
                where += ", ..."
            example = f": {first[0].message}" if first else ""
            rows = f"{number_of(count, 'row')} of {name}"
            if partial:
                rows = f"at least {rows}"
            lines = "lines" if count > 1 else "line"
            say(f"{rows} rejected as {reason} ({lines} {where}){example}", "yellow")
        if "timestamp_invalid" in row_counts.reasons:
            given = self._flags.time_format
            say(f"Check those times against {shown(given)}." if given else _TIME_ADVICE, "yellow")
        for note in row_counts.notes:
            say(f"note: {note}", "yellow")
        if self.described:
            self.described[-1] = "; ".join([self.described[-1], *map(str, row_counts.notes)])


def _columns_read(reading: ReadOptions, used: Mapping[str, str]) -> str:
    """The columns of the classes go by the first and the last of them."""
    headers = {
        name: shown(header) for name, header in used.items() if name not in reading.of_classes
    }
    for name in reading.score_and_label:
        if len(columns := reading.standing_for(name, used)) > 1:
            headers = {name: f"{shown(used[columns[0]])} to {shown(used[columns[-1]])}"} | headers
    roles = [(reading.roles[name], header) for name, header in headers.items()]
    named = [f"{role} {header}" for role, header in roles if role != "feature"]
    features = len(roles) - len(named)
    if features:
        named.append(number_of(features, "feature"))
    return ", ".join(named)


def row_totals(row_counts: RowCounts) -> str:
    return (
        f"{row_counts.accepted:,} accepted, {row_counts.duplicates:,} duplicates, "
        f"{row_counts.rejected:,} rejected, {row_counts.skipped:,} skipped"
    )


def first_rows(path: str, config: Config, flags: FileFlags) -> tuple[list[str], Table]:
    with open_file(path, read_options(config, flags)) as file:
        table = next((table for table in file if len(table.lines)), Table())
        return [*file.columns], table


def inner_names(name: str, table: Table) -> list[str]:
    """A JSON object stands for its keys."""
    cells = table.columns.get(name)
    objects = [
        cell for cell in ((cells and cells.texts()) or ())[:1000] if isinstance(cell, Mapping)
    ]
    return [*dict.fromkeys(f"{name}.{key}" for mapping in objects for key in mapping)] or [name]

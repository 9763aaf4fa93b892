"""Results go to standard output, and all else to standard error."""

import dataclasses
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace
from rich.console import Console, RenderableType
from rich.text import Text
from typer import Exit

from streameval.cli.options import OutputOptions
from streameval.errors import StreamevalError, printable
from streameval.render import findings, spreadsheet, words
from streameval.render.background import Background
from streameval.render.gate import Verdict
from streameval.render.periods import named
from streameval.results import Report
from streameval.stats.maturity import is_final
from streameval.stats.reference import parse_reference


class _Remarks(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which means an alert


remarks = _Remarks(stderr=True, soft_wrap=True)


def say(message: str, style: str = "") -> None:
    remarks.print(Text(printable(message), style))


def confirm(otherwise: str) -> None:
    """Ask before something that cannot be reversed."""
    say("Go on? [y/N]")
    if not sys.stdin or sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise StreamevalError(f"{otherwise}: answer y, or give --yes")


def warn(message: str) -> None:
    say(f"warning: {message}", "yellow")


def show(parts: Iterable[RenderableType]) -> None:
    # A pipe or a file has no width to fold a table into.
    console = Console(width=None if sys.stdout.isatty() else 160)
    with console.capture() as captured:
        for part in parts:
            console.print(part)
    print("\n".join(line.rstrip() for line in captured.get().rstrip().lstrip("\n").splitlines()))


def publish(
    report: Report, output: OutputOptions, background: Background, *, csv: bool = False
) -> None:
    """Write the HTML and print the JSON or the CSV, whichever were asked for. Hints go to standard
    error, unless the tables that hold them are about to be shown on a terminal."""
    if csv or output.json or not sys.stdout.isatty():
        shown, about = report, background
        if background.by_calendar and not (csv or output.json):  # as the tables have it
            shown, about = background.by_calendar, dataclasses.replace(background, periodic=True)
        for line in _hints(shown, about):
            say(f"note: {line}", "yellow")
    if output.html:
        from streameval.render import html

        write(output.html, html.document(report, background))
    if output.json:
        print((report if output.curves else _without_curves(report)).to_json())
    elif csv:
        _print_csv(report, periodic=background.periodic)


def needs_calendar(report: Report, output: OutputOptions, *, csv: bool, check: bool) -> bool:
    """Whether there will be findings, or a check of outcomes that are not all final."""
    if check and not all(map(is_final, report.results)):
        return True
    is_validation = any(map(findings.is_validation, report.results))
    return bool(output.html) or (is_validation and not (csv or output.json))


def conclude(verdict: Verdict | None) -> None:
    """End the command as `--check` asks."""
    if verdict and verdict.status:
        say(verdict.reason, "red" if verdict.status == 1 else "yellow")
        raise Exit(verdict.status)


def _hints(report: Report, background: Background) -> Iterator[str]:
    """Each piece of advice once for a model, of the first window that it applies to."""
    if report.comparison:
        yield from words.shared_hints([whole for whole, _ in report.by_window()])
        return
    models = report.by_model()
    for model, windows in models.items():
        prefix = [model] if len(models) > 1 else []
        if len(windows) > 1 and not background.periodic:
            by_window = findings.hints_by_window([whole for whole, _ in windows])
            yield from (f"{', '.join([*prefix, window])}: {hint}" for window, hint in by_window)
        else:
            hints = findings.hints(windows[0][0], named(windows[1:], background.zone))
            yield from (": ".join([*prefix, hint]) for hint in hints)


def _without_curves(report: Report) -> Report:
    results = [
        replace(
            result, curves=None, classes=[replace(part, curves=None) for part in result.classes]
        )
        for result in report.results
    ]
    challenges = [challenge.brief() for challenge in report.challenges]
    return replace(report, results=results, challenges=challenges)


def _print_csv(report: Report, *, periodic: bool) -> None:
    if periodic:
        periods = (period for _, *rest in report.by_model().values() for period in rest)
        text = spreadsheet.periods_csv(
            [result for whole, segments in periods for result in (whole, *segments)]
        )
    else:
        text = spreadsheet.gains_csv(report.results)
    print(text, end="")


def check_choices(output: OutputOptions, csv: bool, every: str | None) -> None:
    if csv and output.json:
        raise StreamevalError("give --csv or --json, not both")
    minutes = re.fullmatch(r"\s*(\d{1,2})\s*m\s*", every or "", re.I)
    if minutes and int(minutes[1]) < 25:
        mend = f"for months, give {minutes[1]}mo, or month, quarter or year"
        say(f"note: {minutes[1]}m is minutes; {mend}", "yellow")


def save_reference(path: Path, document: bytes) -> None:
    write(path, document)
    if doubt := parse_reference(document, str(path)).doubt:
        warn(doubt)


def require_apart(inputs: Iterable[str | Path | None], outputs: Iterable[Path | None]) -> None:
    """Before any work, so that no file that is read or written is then written over."""
    taken = [_identity(path) for path in inputs if path]
    for path in filter(None, outputs):
        if (identity := _identity(path)) in taken and not path.is_char_device():
            raise StreamevalError(f"{path} is also an input or another output: write to a new name")
        taken.append(identity)


def _identity(path: str | Path) -> object:
    with suppress(OSError, ValueError):
        status = os.fstat(sys.stdin.fileno()) if path == "-" else Path(path).stat()
        return status.st_dev, status.st_ino
    return os.path.realpath(path)


def write(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise StreamevalError(f"cannot write {path}: {error.strerror}") from None
    say(f"Wrote {path}")


def start_logging() -> None:
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z"
    )
    logging.getLogger("streameval").setLevel(logging.INFO)

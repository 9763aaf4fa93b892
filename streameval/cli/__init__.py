"""The command line. Commands import what they need when they run, so that --help is quick."""

import atexit
import gc
import sys
from collections.abc import Callable
from io import TextIOWrapper
from typing import Annotated

import typer

from streameval.cli.acting import alerts, mute, note
from streameval.cli.erasure import erase
from streameval.cli.file_commands import compare, evaluate, explain
from streameval.cli.help import Command, Group
from streameval.cli.monitor_commands import notify, report, send, serve
from streameval.cli.start_commands import check_config, demo, init
from streameval.cli.state_commands import backup, batches, close_gap, export, reset, undo
from streameval.cli.vintages import vintages
from streameval.errors import StreamevalError

_JOBS: dict[str, list[Callable[..., None]]] = {
    "Start": [demo, init, check_config],
    "Watch": [serve, send, report, alerts, mute, note, notify],
    "Explain and decide": [evaluate, explain, compare, vintages],
    "Look after the state": [batches, undo, export, erase, backup, close_gap, reset],
}


app = typer.Typer(
    cls=Group,
    help="Live ROC AUC, KS, precision and recall for classifiers. Start with `streameval demo`.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for job, commands in _JOBS.items():
    for command in commands:
        app.command(cls=Command, rich_help_panel=job)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        import streameval

        print(f"streameval {streameval.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    pass


def main() -> None:
    # The libraries make many objects and no garbage. Searching those, above all at the exit, would
    # take a quarter of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):  # results hold users' names, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="streameval")
    except StreamevalError as error:
        from streameval.cli.output import say

        say(f"error: {error}", "red")
        sys.exit(2)

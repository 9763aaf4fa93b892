"""Results go to standard output, and all else to standard error."""

import logging
import sys
from collections.abc import Iterable, Sequence
from datetime import tzinfo
from pathlib import Path

from msgspec.structs import replace
from rich.console import Console, RenderableType
from rich.text import Text

from streameval.cli.options import OutputOptions
from streameval.errors import StreamevalError, printable
from streameval.report import Report

remarks = Console(stderr=True, soft_wrap=True)


def say(message: str, style: str = "") -> None:
    remarks.print(Text(printable(message), style))


def show(parts: Iterable[RenderableType]) -> None:
    # A pipe or a file has no width to fold a table into.
    console = Console(width=None if sys.stdout.isatty() else 160)
    with console.capture() as captured:
        for part in parts:
            console.print(part)
    print("\n".join(line.rstrip() for line in captured.get().rstrip().lstrip("\n").splitlines()))


def publish(
    report: Report, output: OutputOptions, covers: Sequence[str], zone: tzinfo, *, periodic: bool
) -> None:
    """Write the HTML and print the JSON, whichever were asked for."""
    if output.html:
        from streameval.views import html

        write(output.html, html.document(report, covers, zone, periodic=periodic))
    if output.json:
        results = [r if output.curves else replace(r, curves=None) for r in report.results]
        print(replace(report, results=results).to_json())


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

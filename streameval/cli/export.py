from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streameval.cli.options import DEFAULT_URL, FirstDay, LastDay, Url


def export(
    file: Annotated[
        Path, Argument(metavar="FILE", help="The file to write, ending in .parquet or .csv.")
    ],
    model: Annotated[str, Option(metavar="NAME", help="The model.")],
    start: FirstDay = None,
    end: LastDay = None,
    url: Url = DEFAULT_URL,
) -> None:
    """Write a running monitor's kept predictions, each with its present label."""
    from streameval.cli.output import say
    from streameval.connection import Connection
    from streameval.query import format_of

    query = {"model": model, "from": start, "to": end, "format": format_of(file)}
    headers = Connection(url, timeout=3600).download("/api/v1/export", file, **query)
    say(f"Wrote {int(headers['streameval-rows']):,} predictions to {file}")
    if headers["streameval-complete"] != "true":
        say(
            "warning: the file is partial, since earlier events of this span are not kept", "yellow"
        )

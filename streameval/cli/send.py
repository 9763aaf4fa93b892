from typing import Annotated

from typer import Argument, Option

from streameval.cli.options import DEFAULT_URL, FileOptions, ScoreColumn, Url, with_groups


@with_groups
def send(
    file: Annotated[
        str, Argument(metavar="FILE", help="A file of events, or - for standard input.")
    ],
    url: Url = DEFAULT_URL,
    model: Annotated[
        str | None, Option(metavar="NAME", help="The model of rows that name none.")
    ] = None,
    rate: Annotated[
        float | None, Option(min=0.001, metavar="N", help="At most this many events a second.")
    ] = None,
    backfill: Annotated[
        bool, Option("--backfill", help="This is history: keep it out of count windows.")
    ] = False,
    batch: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="What `undo` knows it by.",
            show_default="the file's name and the time",
        ),
    ] = None,
    score: ScoreColumn = None,
    *,
    options: FileOptions,
) -> None:
    """Post a file of predictions, labels or both to a running monitor. Retries count once."""
    from streameval.cli.sender import Sender
    from streameval.connection import Connection

    Sender(Connection(url), options, score, model, rate, backfill).send(file, batch)

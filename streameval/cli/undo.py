import sys
from typing import Annotated

from typer import Option

from streameval.cli.options import DEFAULT_URL, Url
from streameval.errors import StreamevalError


def undo(
    batch: Annotated[str | None, Option(metavar="NAME", help="The batch to take back.")] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="Or this model's events, by their arrival.")
    ] = None,
    start: Annotated[
        str | None, Option("--from", metavar="TIME", help="The first time of arrival.")
    ] = None,
    end: Annotated[
        str | None, Option("--to", metavar="TIME", help="The time just after the last.")
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False,
    url: Url = DEFAULT_URL,
) -> None:
    """Take events back from a running monitor, as if they had never come."""
    from functools import partial

    from streameval.cli.output import say
    from streameval.connection import Connection, step
    from streameval.errors import printable
    from streameval.render import words
    from streameval.results import Undone

    if bool(batch) == bool(model or start or end) or not (batch or (model and start and end)):
        raise StreamevalError("give --batch, or else --model with --from and --to")
    connection, times = Connection(url, timeout=3600), {"from": start, "to": end}
    path = f"/api/v1/batches/{step(batch)}" if batch else "/api/v1/events"
    ask = partial(connection.call, "DELETE", path, Undone, model=model, **times)
    if not (found := ask(dry_run=True)).events:
        say("There is nothing to take back: no such events came, or they are undone already.")
        return
    zone = connection.zone()
    say(f"This takes back {words.undone(found, zone)}.")
    if not yes:
        say("Go on? [y/N]")
        if not sys.stdin or sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise StreamevalError("nothing was taken back: answer y, or give --yes")
    done = ask(events=None if yes else found.events)
    print(printable(f"Took back {words.undone(done, zone)}."))
    if done.rebuilding:
        say("The results are still being rebuilt, and say so until that is done.", "yellow")

"""The commands that look after the state: batches, undo, export, backup, close-gap and reset."""

import os
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streameval.cli.options import (
    DEFAULT_URL,
    AsOf,
    ConfigFile,
    FirstDay,
    JsonNotTable,
    LastDay,
    StateDir,
    Url,
)
from streameval.errors import NotFound, StateInUse, StreamevalError, number_of, printable, shown


def batches(
    url: Url = DEFAULT_URL,
    json: JsonNotTable = False,
) -> None:
    """List a running monitor's named uploads, newest first. `undo` takes one back."""
    import msgspec

    from streameval.cli.output import say, show
    from streameval.connection import Connection
    from streameval.render import tables, terminal
    from streameval.results import Upload

    connection = Connection(url)
    found = connection.call("GET", "/api/v1/batches", dict[str, list[Upload]])
    if json:
        print(msgspec.json.encode(found).decode())
    elif found["batches"]:
        show(terminal.table(tables.batches(found["batches"], connection.zone())))
    else:
        say("There are no batches yet. `streameval send FILE` makes one.")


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
    from streameval.cli.output import confirm, say
    from streameval.connection import Connection, step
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
        confirm("nothing was taken back")
    done = ask(events=None if yes else found.events)
    print(printable(f"Took back {words.undone(done, zone)}."))
    if done.rebuilding:
        say("The results are still being rebuilt, and say so until that is done.", "yellow")


def export(
    file: Annotated[
        Path, Argument(metavar="FILE", help="The file to write, ending in .parquet or .csv.")
    ],
    model: Annotated[str, Option(metavar="NAME", help="The model.")],
    start: FirstDay = None,
    end: LastDay = None,
    as_of: AsOf = None,
    url: Url = DEFAULT_URL,
) -> None:
    """Write a running monitor's kept predictions, each with its present label."""
    from streameval.cli.output import say, warn
    from streameval.connection import Connection
    from streameval.query import format_of

    query = {"model": model, "from": start, "to": end, "as_of": as_of, "format": format_of(file)}
    headers = Connection(url, timeout=3600).download("/api/v1/export", file, **query)
    say(f"Wrote {number_of(int(headers['streameval-rows']), 'prediction')} to {file}")
    if headers["streameval-complete"] != "true":
        warn("the file is partial, since earlier events of this span are not kept")


def backup(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where the copy goes.")],
    config: ConfigFile = None,
    state_dir: StateDir = None,
) -> None:
    """Copy the state, even of a running monitor. To restore it, serve with --state-dir DIR."""
    from streameval.cli.output import say, warn
    from streameval.config import load
    from streameval.monitor import backup as backups

    copy, damage = backups.backup(state_dir or load(config).state_dir, folder)
    for line in damage:
        warn(line)
    say(f"Wrote {copy}")


def close_gap(url: Url = DEFAULT_URL) -> None:
    """After a restore, say that the events since the backup have been sent again."""
    from streameval.cli.output import say
    from streameval.connection import Connection

    if models := Connection(url).call("DELETE", "/api/v1/gap", dict[str, list[str]])["models"]:
        say(f"Closed the gap of {', '.join(map(shown, models))}.")
    else:
        say("No model has a gap from a restore.")


def reset(
    model: Annotated[str, Option(metavar="NAME", help="The model to forget.")],
    url: Annotated[str | None, Option(metavar="URL", help="A running monitor to ask.")] = None,
    config: ConfigFile = None,
    state_dir: StateDir = None,
) -> None:
    """Forget a model's kept events, history, ids and alerts, on a running or stopped monitor."""
    from streameval.cli.output import say
    from streameval.config import load
    from streameval.connection import Connection, step
    from streameval.storage import state_file

    if url and (config or state_dir):
        raise StreamevalError("give --url, or --config or --state-dir, not both")
    if not (config or state_dir):  # a state that is named wins over the environment's monitor
        url = url or os.environ.get("STREAMEVAL_URL")
    if not url:
        folder = state_dir or load(config).state_dir
        if (folder / state_file.NAME).exists():
            try:
                _reset_stopped(folder, model)
            except StateInUse:
                if not (url := state_file.holder(folder)):
                    raise
            else:
                say(f"Forgot the model {shown(model)} in {folder}")
                return
        elif state_dir or config:
            raise NotFound(f"there is no state in {folder}: check --state-dir, or give --url")
    connection = Connection(url or DEFAULT_URL)
    connection.call("DELETE", f"/api/v1/models/{step(model)}", dict)
    say(f"Forgot the model {shown(model)} at {connection.url}")


def _reset_stopped(folder: Path, model: str) -> None:
    from streameval.monitor.maintenance.opening import reset_stopped
    from streameval.storage.store import Store

    with closing(Store(folder)) as store:
        reset_stopped(store, model, time.time_ns() // 1000)

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from streameval.cli.options import DEFAULT_URL, ConfigFile, StateDir
from streameval.errors import NotFound, StateInUse, StreamevalError, shown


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
    import time
    from contextlib import closing

    from streameval.monitor.maintenance.opening import reset_stopped
    from streameval.storage.store import Store

    with closing(Store(folder)) as store:
        reset_stopped(store, model, time.time_ns() // 1000)

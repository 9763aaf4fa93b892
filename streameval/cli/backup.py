from pathlib import Path
from typing import Annotated

from typer import Argument

from streameval.cli.options import ConfigFile, StateDir


def backup(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where the copy goes.")],
    config: ConfigFile = None,
    state_dir: StateDir = None,
) -> None:
    """Copy the state, even of a running monitor. To restore it, serve with --state-dir DIR."""
    from streameval.cli.output import say
    from streameval.config import load
    from streameval.storage import backup as backups

    copy, damage = backups.backup(state_dir or load(config).state_dir, folder)
    for line in damage:
        say(f"warning: {line}", "yellow")
    say(f"Wrote {copy}")

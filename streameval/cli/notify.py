from typing import Annotated

from typer import Exit, Option

from streameval.cli.options import ConfigFile
from streameval.errors import StreamevalError, printable


def notify(
    test: Annotated[bool, Option("--test", help="Send each receiver a message.")] = False,
    config: ConfigFile = None,
) -> None:
    """List the configured receivers of messages, or try them. Exits 1 if one fails."""
    from streameval.config import load
    from streameval.notify import messages
    from streameval.notify.receivers import receivers

    settings, failed = load(config), False
    if not (found := receivers(settings)):
        raise StreamevalError("there are no receivers: add some under notify in the configuration")
    for receiver in found:
        outcome = f"{receiver.settings.severity} or worse; try it with --test"
        if test:
            failure = receiver.send(messages.trial(settings))
            outcome = f"failed: {failure.cause}" if failure else "sent"
            failed = failed or bool(failure)
        print(printable(f"{receiver.name}: {outcome}"), flush=True)
    raise Exit(failed)

from typing import Annotated

from typer import Option

from streameval.cli.options import DEFAULT_URL, Url


def batches(
    url: Url = DEFAULT_URL,
    json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """List a running monitor's named uploads, newest first. `undo` takes one back."""
    import msgspec

    from streameval.cli.output import say, show
    from streameval.connection import Connection
    from streameval.render import terminal
    from streameval.results import Upload

    connection = Connection(url)
    found = connection.call("GET", "/api/v1/batches", dict[str, list[Upload]])
    if json:
        print(msgspec.json.encode(found).decode())
    elif found["batches"]:
        show(terminal.batches(found["batches"], connection.zone()))
    else:
        say("There are no batches yet. `streameval send FILE` makes one.")

from typing import Annotated

from typer import Option

from streameval.cli.options import DEFAULT_URL, Url
from streameval.errors import StreamevalError


def alerts(
    url: Url = DEFAULT_URL,
    model: Annotated[str | None, Option(metavar="NAME", help="Only this model.")] = None,
    start: Annotated[
        str | None, Option("--from", metavar="TIME", help="The first day or moment.")
    ] = None,
    end: Annotated[
        str | None, Option("--to", metavar="TIME", help="The day or moment to stop before.")
    ] = None,
    json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    csv: Annotated[bool, Option("--csv", help="Print CSV instead of a table.")] = False,
) -> None:
    """List every start, change and end of a running monitor's alerts, oldest first."""
    import msgspec

    from streameval.cli.output import say, show
    from streameval.connection import Connection
    from streameval.render import spreadsheet, terminal
    from streameval.results import Change

    if json and csv:
        raise StreamevalError("give --json or --csv, not both")
    connection, times = Connection(url), {"from": start, "to": end}
    found = connection.call("GET", "/api/v1/alerts", dict[str, list[Change]], model=model, **times)
    if json:
        print(msgspec.json.encode(found).decode())
    elif csv:
        print(spreadsheet.changes_csv(found["alerts"]), end="")
    elif found["alerts"]:
        show(terminal.changes(found["alerts"], connection.zone()))
    else:
        when = " in that time" if start or end else ""
        say(f"No alert has started, changed or ended{when}.")

"""The commands for whoever is on call: alerts, mute and note."""

from typing import Annotated

from typer import Argument, Option

from streameval.cli.options import DEFAULT_URL, JsonNotTable, OnlyModel, Url
from streameval.errors import StreamevalError, printable


def alerts(
    url: Url = DEFAULT_URL,
    model: OnlyModel = None,
    start: Annotated[
        str | None, Option("--from", metavar="TIME", help="The first day or moment.")
    ] = None,
    end: Annotated[
        str | None, Option("--to", metavar="TIME", help="The day or moment to stop before.")
    ] = None,
    json: JsonNotTable = False,
    csv: Annotated[bool, Option("--csv", help="Print each change of level, as CSV.")] = False,
) -> None:
    """List a running monitor's incidents with their alerts, and its notes, oldest first."""
    import msgspec

    from streameval.cli.output import say, show
    from streameval.connection import Connection
    from streameval.render import spreadsheet, terminal
    from streameval.results import Change, Incident

    if json and csv:
        raise StreamevalError("give --json or --csv, not both")
    connection, asked = Connection(url), {"model": model, "from": start, "to": end}
    changes = connection.call("GET", "/api/v1/alerts", dict[str, list[Change]], **asked)
    if csv:
        print(spreadsheet.changes_csv(changes["alerts"]), end="")
        return
    found = connection.call("GET", "/api/v1/incidents", dict[str, list[Incident]], **asked)
    if json:
        print(msgspec.json.encode(changes | found).decode())
    elif changes["alerts"] or found["incidents"]:
        show(terminal.timeline(found["incidents"], changes["alerts"], connection.zone()))
    else:
        when = " in that time" if start or end else ""
        say(f"No alert has started, changed or ended{when}.")


def mute(
    model: Annotated[
        str | None, Option(metavar="NAME", help="This model, or a pattern such as 'cards-*'.")
    ] = None,
    tag: Annotated[
        str | None, Option(metavar="NAME=VALUE", help="The models with this tag.")
    ] = None,
    check: Annotated[
        str | None, Option(metavar="NAME", help="Only this metric or health check.")
    ] = None,
    duration: Annotated[
        str | None, Option("--for", metavar="DURATION", help="How long it lasts, such as 2h.")
    ] = None,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Why, for others to read.")] = None,
    end: Annotated[bool, Option("--end", help="End such a mute now.")] = False,
    url: Url = DEFAULT_URL,
) -> None:
    """Keep alerts from being sent for a while. With no options, list the mutes."""
    from streameval.cli.output import say
    from streameval.connection import Connection
    from streameval.render import words
    from streameval.results import Mute

    connection, chosen = Connection(url), {"model": model, "tag": tag, "check": check}
    if end and (duration or reason):
        raise StreamevalError("give --end, or --for with --reason, not both")
    method = "POST" if any(chosen.values()) or duration or reason else "GET"
    if method == "POST" and not end and not (duration and reason):
        raise StreamevalError("a mute always expires and says why: give --for and --reason")
    asked = chosen | {"for": duration, "reason": reason}
    answer = connection.call(
        "DELETE" if end else method, "/api/v1/mutes", dict[str, list[Mute]], **asked
    )
    zone = connection.zone()
    for found in answer["mutes"]:
        print(printable(f"{found.target} is no longer muted." if end else words.mute(found, zone)))
    if not answer["mutes"]:
        say("Nothing is muted.")


def note(
    text: Annotated[str, Argument(metavar="TEXT", help="A release, or a finding.")],
    model: Annotated[str, Option(metavar="NAME", help="The model.")],
    at: Annotated[str | None, Option(metavar="TIME", help="When it happened, if not now.")] = None,
    url: Url = DEFAULT_URL,
) -> None:
    """Put a note on a model's timeline and its trends."""
    from streameval.cli.output import say
    from streameval.connection import Connection
    from streameval.render import formats
    from streameval.results import Change

    connection = Connection(url)
    added = connection.call("POST", "/api/v1/notes", Change, model=model, text=text, at=at)
    say(f"Noted at {formats.moment(added.time, connection.zone())}.")

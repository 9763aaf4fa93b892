from typing import Annotated

from typer import Option

from streameval.cli.options import DEFAULT_URL, OutputOptions, SaveReference, Url, with_groups
from streameval.errors import StreamevalError


@with_groups
def report(
    url: Url = DEFAULT_URL,
    model: Annotated[str | None, Option(help="Only this model.")] = None,
    window: Annotated[str | None, Option(help="Only this window, in full.")] = None,
    start: Annotated[
        str | None, Option("--from", metavar="DAY", help="The first day of predictions.")
    ] = None,
    end: Annotated[
        str | None, Option("--to", metavar="DAY", help="The day after the last.")
    ] = None,
    save_reference: SaveReference = None,
    *,
    output: OutputOptions,
) -> None:
    """Show a running monitor's windows, or its past days."""
    from zoneinfo import ZoneInfo

    from msgspec import Raw

    from streameval.cli.output import publish, require_apart, say, show, write
    from streameval.connection import Connection
    from streameval.report import Report
    from streameval.views import terminal

    require_apart([], [output.html, save_reference])
    in_full = bool(window or start or end)
    days = {"from": start, "to": end}
    curves = output.needs_curves if in_full else output.curves or bool(output.html)
    connection = Connection(url)
    if save_reference:
        if not (start and end):
            raise StreamevalError("a reference is made from past days: give --from and --to")
        document = connection.call("GET", "/api/v1/reference", Raw, model=model, **days)
        write(save_reference, bytes(document) + b"\n")
    found: Report = connection.call(
        "GET", "/api/v1/report", Report, model=model, window=window, curves=curves, **days
    )
    zone = ZoneInfo(connection.call("GET", "/api/v1/schema", dict)["timezone"])
    covers = [f"The monitor at {connection.url}. Rejections are those of its whole life."]
    publish(found, output, covers, zone, periodic=False)
    if not output.json and (found.results or found.rejected):
        show(
            terminal.in_full(Report(found.results, {}), zone)
            if in_full
            else terminal.overview(found, zone)
        )
    if not found.results:
        say("No events have been accepted yet. Send some with `streameval send FILE`.")

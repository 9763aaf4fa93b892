from typing import Annotated

from typer import Option

from streameval.cli.options import (
    DEFAULT_URL,
    Beta,
    Csv,
    Every,
    FirstDay,
    GoalOptions,
    LastDay,
    MetricOptions,
    OutputOptions,
    SaveReference,
    Url,
    with_groups,
)
from streameval.errors import StreamevalError


@with_groups
def report(
    url: Url = DEFAULT_URL,
    model: Annotated[str | None, Option(metavar="NAME", help="Only this model.")] = None,
    window: Annotated[str | None, Option(metavar="NAME", help="Only this window, in full.")] = None,
    start: FirstDay = None,
    end: LastDay = None,
    every: Every = None,
    exact: Annotated[
        bool, Option("--exact", help="Unbinned values, worked out from the kept events.")
    ] = False,
    threshold: Annotated[
        str | None, Option(metavar="SCORE", help="Another cut-off. By class: news=0.3.")
    ] = None,
    segment: Annotated[
        list[str] | None, Option(metavar="FIELD", help="Split by this kept field; repeat for more.")
    ] = None,
    beta: Beta = None,
    check: Annotated[
        bool,
        Option("--check", help="Exit 1 if an alert or a health check fires, or 3 if unjudged."),
    ] = False,
    save_reference: SaveReference = None,
    *,
    further: MetricOptions,
    wanted: GoalOptions,
    output: OutputOptions,
    csv: Csv = False,
) -> None:
    """Show a running monitor's windows, or its past days."""
    from msgspec import Raw
    from msgspec.structs import replace

    from streameval.cli import output as out
    from streameval.connection import Connection
    from streameval.render import gate, terminal
    from streameval.render.background import Background
    from streameval.results import Report

    out.check_choices(output, csv, every)
    out.require_apart([], [output.html, save_reference])
    settings = {"threshold": threshold, "beta": beta, **vars(wanted), **vars(further)}
    given = {name: str(value) for name, value in settings.items() if value is not None}
    asked = {"exact": exact, "segment": segment, "cutoffs": beta is not None, **given}
    in_full = bool(window or start or end or every)
    days = {"from": start, "to": end}
    curves = output.needs_curves if in_full or csv else output.curves or bool(output.html)
    connection = Connection(
        url, timeout=3600 if every or output.html or any(asked.values()) else 60
    )
    if save_reference:
        if not (start and end):
            raise StreamevalError("a reference is made from past days: give --from and --to")
        if further != MetricOptions():
            raise StreamevalError(
                "a monitor's reference has the model's own points, grades and max_fpr: set them "
                "in its configuration"
            )
        document = connection.call("GET", "/api/v1/reference", Raw, model=model, **days)
        out.save_reference(save_reference, bytes(document) + b"\n")
    place = {"model": model, "window": window, "every": every, **days}
    found: Report = connection.call(
        "GET", "/api/v1/report", Report, curves=curves, **place, **asked
    )
    zone = connection.zone()
    covers = [f"The monitor at {connection.url}. Rejections are those of its whole life."]
    verdict = gate.of_report(found, periodic=bool(every)) if check else None
    background = Background(covers, zone, periodic=bool(every), check=verdict)
    if output.html:
        from streameval.cli import falls  # brings in polars

        background = falls.of_monitor(background, found, connection, model, (start, end))
    out.publish(found, output, background, csv=csv)
    if not (csv or output.json) and (found.results or found.rejected):
        tables = (
            terminal.in_full(replace(found, rejected={}), zone)
            if in_full
            else terminal.overview(found, zone, segments=bool(segment), graded=bool(further.grades))
        )
        out.show([*terminal.check(verdict), *tables])
    if not found.results:
        out.say("No events have been accepted yet. Send some with `streameval send FILE`.")
    out.conclude(verdict)

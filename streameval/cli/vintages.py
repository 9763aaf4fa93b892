"""The command `vintages`, on a file or on a monitor."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from streameval.cli.options import (
    DEFAULT_URL,
    AsOf,
    FileFlags,
    FirstDay,
    Html,
    JoinOptions,
    Json,
    LastDay,
    ScoreColumn,
    Strict,
    Url,
    with_groups,
)
from streameval.errors import StreamevalError

if TYPE_CHECKING:
    from streameval.render.background import Background
    from streameval.results import Vintages


@with_groups
def vintages(
    files: Annotated[
        list[str] | None, Argument(metavar="[FILE...]", help="Files of scores, with their times.")
    ] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="The model.")] = None,
    every: Annotated[
        str | None, Option(metavar="PERIOD", help="A cohort for each day, week, month or quarter.")
    ] = None,
    age: Annotated[
        list[str] | None, Option(metavar="TIME", help="The ages, such as 30d,60d or 3mo.")
    ] = None,
    start: FirstDay = None,
    end: LastDay = None,
    as_of: AsOf = None,
    url: Url = DEFAULT_URL,
    score: ScoreColumn = None,
    strict: Strict = False,
    *,
    options: JoinOptions,
    json: Json = False,
    csv: Annotated[bool, Option("--csv", help="Print CSV.", rich_help_panel="Output")] = False,
    html: Html = None,
) -> None:
    """Show each cohort's positive rate, AUC and KS at the same ages: in files, or on a monitor."""
    from streameval.cli.output import require_apart, say, show, write
    from streameval.render import spreadsheet, terminal

    if json and csv:
        raise StreamevalError("give --csv or --json, not both")
    require_apart([*(files or ()), options.labels, options.config], [html])
    if files:
        flags = FileFlags(**vars(options), score=score, model=model, strict=strict)
        found, background = _of_files(files, flags, every, age or (), (start, end), as_of)
    else:
        from streameval.connection import Connection
        from streameval.render.background import Background
        from streameval.results import Vintages

        if score or options != JoinOptions(segment=options.segment):
            raise StreamevalError("those flags are for files: give a file, or leave them out")
        connection, days = Connection(url, timeout=3600), {"from": start, "to": end}
        asked = {"every": every, "age": age, "segment": options.segment, "as_of": as_of, **days}
        found = connection.call("GET", "/api/v1/vintages", Vintages, model=model, **asked)
        covers = [f"The kept events of the monitor at {connection.url}."]
        background = Background(covers, connection.zone())
    for hint in found.hints:
        say(f"note: {hint.message}", "yellow")
    if html:
        from streameval.render.html import document_of

        write(html, document_of("vintages.html", found, background))
    if json:
        print(found.to_json())
    elif csv:
        print(spreadsheet.vintages_csv(found), end="")
    else:
        show(terminal.of_vintages(found, background.zone))


def _of_files(
    paths: list[str],
    flags: FileFlags,
    every: str | None,
    ages: "list[str] | tuple[()]",
    days: tuple[str | None, str | None],
    as_of: str | None,
) -> tuple["Vintages", "Background"]:
    from streameval.cli.evaluation import FileEvaluation, now
    from streameval.cli.flags import file_config, with_ids_if_joining
    from streameval.events.days import past_moment, time_range
    from streameval.query.vintages import FileVintages, VintageRequest
    from streameval.render.background import Background

    config = with_ids_if_joining(file_config(flags), flags)
    if not config.fields.label_time:  # as an export has it
        config = config.with_fields(label_time="label_time")
    zone, (first, stop) = config.timezone, time_range(*days, config.timezone)
    until = past_moment(as_of, zone, now())
    segments = [*(flags.segment or ()), *(["version"] if flags.version else ())]
    request = VintageRequest.of(
        zone, every, ages, segments, (first, min(stop, until or stop)), until
    )
    heard = FileVintages(config, request, now())
    job = FileEvaluation(
        config, flags, listeners=[heard.hear], only_joining=True, within=request.span
    )
    with closing(job):
        for path in paths:
            job.read(path, (), labelled=not flags.labels)
        job.finish()
    found = heard.vintages(job.evaluation.only_model(flags.model, "a table of vintages").writer)
    if any(hint.code == "undated_labels" for hint in found.hints) and not any(
        age and age.positives for cohort in found.cohorts for age in cohort.ages
    ):
        raise StreamevalError(
            "these labels have no time of their own, so they cannot be aged: name the column of "
            "the time at which each became known, with --label-time"
        )
    return found, Background(job.inputs.described, zone)

from typing import Annotated

from typer import Argument, Option

from streameval.cli.options import (
    DEFAULT_URL,
    Features,
    FileOptions,
    Html,
    Json,
    LabelOptions,
    ScoreColumn,
    Strict,
    Url,
    with_groups,
)
from streameval.errors import StreamevalError

_MONITOR = "On a monitor"


def _day(name: str, text: str) -> object:
    return Option(name, metavar="DAY", help=text, rich_help_panel=_MONITOR)


@with_groups
def explain(
    files: Annotated[
        list[str] | None, Argument(metavar="[BEFORE AFTER]", help="Two files, or one with --split.")
    ] = None,
    split: Annotated[
        str | None,
        Option(metavar="DAY", help="Set the rows from this time on against the earlier."),
    ] = None,
    metric: Annotated[
        str, Option(metavar="NAME", help="ks or roc_auc.", autocompletion=lambda: ["ks", "roc_auc"])
    ] = "ks",
    model: Annotated[str | None, Option(metavar="NAME", help="The model.")] = None,
    class_name: Annotated[
        str | None, Option("--class", metavar="NAME", help="This class, against the rest.")
    ] = None,
    window: Annotated[
        str | None,
        Option(metavar="NAME", help="This window, not the alerting one.", rich_help_panel=_MONITOR),
    ] = None,
    start: Annotated[str | None, _day("--from", "The first day of the later period.")] = None,
    end: Annotated[str | None, _day("--to", "The day after the later period.")] = None,
    before_start: Annotated[
        str | None, _day("--before-from", "The first day of the earlier period.")
    ] = None,
    before_end: Annotated[
        str | None, _day("--before-to", "The day after the earlier period.")
    ] = None,
    url: Url = DEFAULT_URL,
    feature: Features = None,
    score: ScoreColumn = None,
    strict: Strict = False,
    *,
    joining: LabelOptions,
    options: FileOptions,
    json: Json = False,
    html: Html = None,
) -> None:
    """Say which input, slice or change of mix accounts for a fall: in files, or on a monitor."""
    from streameval.cli.output import require_apart, show, write
    from streameval.explanations.explanation import Answer, explained
    from streameval.render import terminal

    require_apart([*(files or ()), joining.labels, options.config], [html])
    asked = {"window": window, "from": start, "to": end}
    asked |= {"before_from": before_start, "before_to": before_end}
    if files:
        from streameval.cli.explaining import explain_files

        for flag in (name.replace("_", "-") for name, value in asked.items() if value):
            raise StreamevalError(f"--{flag} is for a monitor: give two files, or one with --split")
        found, covers, zone = explain_files(
            files,
            split,
            explained(metric),
            model,
            feature,
            score,
            joining,
            options,
            strict=strict,
            class_name=class_name,
        )
    else:
        from streameval.connection import Connection

        if split or feature or score or (joining, options) != (LabelOptions(), FileOptions()):
            raise StreamevalError(
                "those flags are for files: give BEFORE and AFTER, or leave them out"
            )
        connection = Connection(url, timeout=3600)
        query = {"model": model, "class": class_name, "metric": explained(metric), **asked}
        found = connection.call("GET", "/api/v1/explanation", Answer, **query).explanation
        covers, zone = [f"The kept events of the monitor at {connection.url}."], connection.zone()
    if html:
        from streameval.render.html import explanation_document

        write(html, explanation_document(found, covers, zone))
    if json:
        print(Answer(found).to_json())
    else:
        show(terminal.explanation(found, zone))

from typing import Annotated

from typer import Argument, Exit, Option

from streameval.cli.options import (
    DEFAULT_URL,
    FileOptions,
    LabelOptions,
    OutputOptions,
    Strict,
    Url,
    with_groups,
)
from streameval.errors import StreamevalError, shown


@with_groups
def compare(
    file: Annotated[
        str | None,
        Argument(metavar="[FILE]", help="A file with a column of scores for each model."),
    ] = None,
    score: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A model's scores. Give two or more, the champion's first."),
    ] = None,
    lower: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="In this one, low scores mean positive.")
    ] = None,
    model: Annotated[
        str | None,
        Option(metavar="NAME", help="A monitor's challenger; with a file, the model in --config."),
    ] = None,
    check: Annotated[
        bool, Option("--check", help="Exit 1 if a challenger is worse, or 3 if that is undecided.")
    ] = False,
    tolerance: Annotated[
        float | None,
        Option(
            metavar="AUC",
            help="How much lower a challenger's AUC may be and still pass.",
            show_default="0.01",
        ),
    ] = None,
    url: Url = DEFAULT_URL,
    strict: Strict = False,
    *,
    joining: LabelOptions,
    options: FileOptions,
    output: OutputOptions,
) -> None:
    """Say which model is better: on the same events in a file, or as a monitor's challenger."""
    from streameval.cli.output import publish, require_apart, show
    from streameval.render import terminal
    from streameval.render.background import Background

    require_apart([file, joining.labels, options.config], [output.html])
    curves = output.curves or bool(output.html)
    if file:
        from streameval.cli.comparing import compare_file

        report, covers, zone = compare_file(
            file, score or [], lower or [], model, tolerance, joining, options, curves, strict
        )
    else:
        from streameval.connection import Connection
        from streameval.results import Report

        flags = score, lower, tolerance, joining, options
        if not model or flags != (None, None, None, LabelOptions(), FileOptions()):
            raise StreamevalError("give a file with --score twice, or else only --model")
        connection = Connection(url, timeout=3600)
        found = connection.call("GET", "/api/v1/report", Report, model=model, curves=curves)
        if not found.challenges:
            raise StreamevalError(f"{shown(model)} challenges no model: see the setting challenges")
        report = Report([], {}, challenges=found.challenges)
        covers, zone = [f"The kept events of the monitor at {connection.url}."], connection.zone()
    publish(report, output, Background(covers, zone))
    if not output.json:
        gate = check or tolerance is not None
        show(
            terminal.side_by_side(report, gate=gate) if file else terminal.challenges(report, zone)
        )
    verdicts = {challenge.verdict for challenge in report.challenges}
    if check and verdicts & {"worse", "undecided"}:
        raise Exit(1 if "worse" in verdicts else 3)

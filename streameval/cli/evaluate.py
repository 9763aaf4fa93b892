from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from streameval.cli.options import (
    Beta,
    FileOptions,
    GoalOptions,
    OutputOptions,
    SaveReference,
    ScoreColumn,
    Strict,
    with_groups,
)
from streameval.errors import StreamevalError


@with_groups
def evaluate(
    files: Annotated[list[str], Argument(help="Files of scores, or - for standard input.")],
    labels: Annotated[
        str | None, Option(metavar="FILE", help="Join the labels of this file by id.")
    ] = None,
    labels_id: Annotated[
        str | None, Option(metavar="COLUMN", help="Its column of ids, if that is not --id.")
    ] = None,
    every: Annotated[
        str | None,
        Option(metavar="PERIOD", help="A result for each: 5000 (rows), 1h, day, week or month."),
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="The model of rows that name none.")
    ] = None,
    check: Annotated[bool, Option("--check", help="Exit with 1 if an alert fires.")] = False,
    reference: Annotated[
        Path | None, Option(metavar="FILE", help="Measure drift from this reference.")
    ] = None,
    save_reference: SaveReference = None,
    exact: Annotated[
        bool, Option("--exact", help="Do not bin the scores. All rows are then held in memory.")
    ] = False,
    beta: Beta = None,
    score: ScoreColumn = None,
    strict: Strict = False,
    *,
    wanted: GoalOptions,
    options: FileOptions,
    output: OutputOptions,
    csv: Annotated[
        bool,
        Option(
            "--csv", help="Print the periods, or else the gains table.", rich_help_panel="Output"
        ),
    ] = False,
) -> None:
    """Judge files of scores, with no server. Takes CSV, TSV, JSON, Parquet and xlsx."""
    from contextlib import closing

    from streameval.cli.evaluating import evaluate_files, file_config
    from streameval.cli.output import publish, require_apart, say, show, write
    from streameval.stats.cutoffs import Goals
    from streameval.stats.reference import reference_json
    from streameval.views import spreadsheet, terminal

    if csv and output.json:
        raise StreamevalError("give --csv or --json, not both")
    require_apart([*files, labels, options.config, reference], [output.html, save_reference])
    goals = Goals(**vars(wanted))
    config = file_config(options, score, beta=beta, reference=reference, exact=exact)
    evaluation, covers = evaluate_files(
        files, labels, labels_id, config, options, every, model, strict=strict
    )
    with closing(evaluation):
        report = evaluation.report(curves=output.needs_curves, goals=goals)
        if save_reference:
            write(save_reference, reference_json(evaluation.reference(model)))
    publish(report, output, covers, config.timezone, periodic=True)
    if csv and every:
        print(spreadsheet.periods_csv(r for r in report.results if r.window != "all"), end="")
    elif csv:
        print(spreadsheet.gains_csv(report.results), end="")
    elif not output.json:
        show(terminal.in_full(report, config.timezone))
    if check:
        wholes = [each for each in report.results if each.window == "all" and not each.segment]
        if any(result.alerts for result in report.results):
            say("The check failed: an alert fires.", "red")
            raise Exit(1)
        if not all(each.checks and all(c.evaluable for c in each.checks) for each in wholes):
            say("warning: the check found no alert, but had too little to judge.", "yellow")

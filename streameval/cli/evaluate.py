from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streameval.cli.options import (
    Beta,
    Csv,
    Every,
    Features,
    FileOptions,
    FirstDay,
    GoalOptions,
    LabelOptions,
    LastDay,
    MetricOptions,
    OutputOptions,
    SaveReference,
    ScoreColumn,
    Strict,
    with_groups,
)
from streameval.errors import shown


@with_groups
def evaluate(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Files of scores, or - for standard input.")
    ],
    every: Every = None,
    start: FirstDay = None,
    end: LastDay = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="The model of rows that name none.")
    ] = None,
    check: Annotated[
        bool, Option("--check", help="Exit 1 if an alert fires, or 3 if one cannot be judged.")
    ] = False,
    reference: Annotated[
        Path | None, Option(metavar="FILE", help="Measure drift from this reference.")
    ] = None,
    save_reference: SaveReference = None,
    exact: Annotated[
        bool, Option("--exact", help="Do not bin the scores. All rows are then held in memory.")
    ] = False,
    beta: Beta = None,
    score: ScoreColumn = None,
    feature: Features = None,
    strict: Strict = False,
    *,
    joining: LabelOptions,
    further: MetricOptions,
    wanted: GoalOptions,
    options: FileOptions,
    output: OutputOptions,
    csv: Csv = False,
) -> None:
    """Judge files of scores, with no server. Takes CSV, TSV, JSON, Parquet and xlsx."""
    from contextlib import closing

    from streameval.cli import output as out
    from streameval.cli.evaluating import Files
    from streameval.cli.flags import file_config, with_features, with_ids_if_joining
    from streameval.cli.output import say
    from streameval.events.days import time_range
    from streameval.query.evaluation import FeatureSamples
    from streameval.render import gate, terminal
    from streameval.render.background import Background
    from streameval.stats.cutoffs import Goals
    from streameval.stats.reference import reference_json

    out.check_choices(output, csv, every)
    out.require_apart(
        [*files, joining.labels, options.config, reference], [output.html, save_reference]
    )
    goals, samples = Goals(**vars(wanted)), FeatureSamples()
    config = file_config(
        options,
        score,
        beta=beta,
        reference=reference,
        exact=exact,
        features=feature,
        further=further,
    )
    config = with_ids_if_joining(config, options, joining)
    if (known := config.defaults.reference) and not config.feature_fields:
        config = config.with_settings(features=tuple(known.features))
    groups = [further.group] if further.group else []
    unwatched = [name for name in groups if name not in config.feature_fields]
    config = with_features(config, groups)
    within = time_range(start, end, config.timezone) if start or end else None
    # With a reference, scores alone give drift and estimates.
    has_reference = any(
        settings.reference for settings in (config.defaults, *config.models.values())
    )
    labelled = not joining.labels and bool(options.label or not has_reference)
    listener = samples.hear if save_reference else None
    read = Files(
        config, options, model, every, listener, strict=strict, within=within, group=further.group
    )
    with closing(read):
        for path in files:
            read.read(path, [*(feature or ()), *groups], labelled=labelled)
        if absent := [name for name in config.feature_fields if name not in read.inputs.used]:
            say(f"These features are not in the file: {', '.join(map(shown, absent))}.", "yellow")
        read.evaluation.leave_out([*absent, *unwatched])
        read.finish(joining)
        report = read.evaluation.report(curves=output.needs_curves, goals=goals)
        if save_reference:
            made = read.evaluation.reference(model, samples)
            out.save_reference(save_reference, reference_json(made))
    named = read.evaluation.rejected_models
    verdict = gate.of_report(report, periodic=bool(every), expected=named) if check else None
    background = Background(
        read.inputs.described, config.timezone, config, periodic=bool(every), check=verdict
    )
    if output.html:
        from streameval.cli import falls  # brings in httpx

        background = falls.of_files(
            background, report, files, within, feature, score, joining, options
        )
    out.publish(report, output, background, csv=csv)
    if not (csv or output.json):
        out.show([*terminal.check(verdict), *terminal.in_full(report, config.timezone)])
    out.conclude(verdict)

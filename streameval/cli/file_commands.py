"""The commands that work on files, with no server: evaluate, explain and compare.

The last two can also ask a monitor.
"""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from streameval.cli.options import (
    DEFAULT_URL,
    Beta,
    Csv,
    DefaultModel,
    Every,
    Features,
    FileFlags,
    FirstDay,
    GoalOptions,
    Html,
    JoinOptions,
    Json,
    LastDay,
    MetricOptions,
    OutputOptions,
    SaveReference,
    ScoreColumn,
    Strict,
    Url,
    with_groups,
)
from streameval.errors import StreamevalError, shown

if TYPE_CHECKING:
    from streameval.connection import Connection
    from streameval.render.background import Background

_MONITOR = "On a monitor"


@with_groups
def evaluate(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Files of scores, or - for standard input.")
    ],
    every: Every = None,
    start: FirstDay = None,
    end: LastDay = None,
    model: DefaultModel = None,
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
    further: MetricOptions,
    wanted: GoalOptions,
    options: JoinOptions,
    output: OutputOptions,
    csv: Csv = False,
) -> None:
    """Judge files of scores, with no server. Takes CSV, TSV, JSON, Parquet and xlsx."""
    from streameval.cli import output as out
    from streameval.cli.evaluation import FileEvaluation, now
    from streameval.cli.flags import file_config, with_features, with_ids_if_joining
    from streameval.events.days import time_range
    from streameval.query.evaluation import FeatureSamples
    from streameval.render import gate, terminal
    from streameval.render.background import Background
    from streameval.stats.curves import Goals
    from streameval.stats.reference import reference_json

    out.check_choices(output, csv, every)
    out.require_apart(
        [*files, options.labels, options.config, reference], [output.html, save_reference]
    )
    goals, samples = Goals(**vars(wanted)), FeatureSamples()
    flags = FileFlags(**vars(options), score=score, model=model, features=feature, strict=strict)
    unsaved = save_reference if save_reference and not save_reference.exists() else None
    config = file_config(
        flags, beta=beta, reference=reference, exact=exact, further=further, unsaved=unsaved
    )
    config = with_ids_if_joining(config, flags)
    if (known := config.defaults.reference) and not config.feature_fields:
        config = config.with_settings(features=tuple(known.features))
    groups = [further.group] if further.group else []
    unwatched = [name for name in groups if name not in config.feature_fields]
    config = with_features(config, groups)
    within = time_range(start, end, config.timezone) if start or end else None
    # With a reference, scores alone give drift and estimates.
    has_reference = any(settings.reference for settings in config.all_models)
    labelled = not options.labels and bool(options.label or not has_reference)
    listeners = [samples.hear] if save_reference else []
    aged = None
    if output.html and config.fields.label_time and not config.class_lists:
        from streameval.query.predictions import ALL_TIME
        from streameval.query.vintages import FileVintages, VintageRequest  # brings in the engine

        aged = FileVintages(config, VintageRequest(span=within or ALL_TIME), now())
        listeners.append(aged.hear)
    job = FileEvaluation(
        config, flags, every=every, listeners=listeners, within=within, group=further.group
    )
    with closing(job):
        for path in files:
            job.read(
                path,
                [*(feature or ()), *groups],
                labelled=labelled,
                is_a_sample=bool(save_reference),
            )
        if absent := [name for name in config.feature_fields if name not in job.inputs.used]:
            out.say(
                f"These features are not in the file: {', '.join(map(shown, absent))}.", "yellow"
            )
        job.evaluation.leave_out([*absent, *unwatched])
        job.finish()
        report = job.evaluation.report(curves=output.needs_curves, goals=goals)
        by_calendar = None
        if out.needs_calendar(report, output, csv=csv, check=check):
            by_calendar = job.evaluation.by_calendar(curves=True, goals=goals)
        vintages = {
            name: aged.vintages(evaluated.writer)
            for name, evaluated in job.evaluation.models.items()
            if aged and evaluated.timed and name in report.by_model()
        }
        if save_reference:
            made = job.evaluation.reference(model, samples)
            out.save_reference(save_reference, reference_json(made))
    named = job.evaluation.rejected_models
    verdict = None
    if check:
        verdict = gate.of_all_periods(report, by_calendar, periodic=bool(every), expected=named)
    background = Background(
        job.inputs.described,
        config.timezone,
        config,
        periodic=bool(every),
        check=verdict,
        by_calendar=by_calendar,
        vintages_of=vintages,
    )
    if output.html:
        from streameval.cli.explanation import with_fall_in_files

        background = with_fall_in_files(background, report, files, flags, within)
    out.publish(report, output, background, csv=csv)
    if not (csv or output.json):
        out.show([*terminal.check(verdict), *terminal.in_full(report, background)])
    out.conclude(verdict)


def _day(name: str, text: str) -> object:
    return Option(name, metavar="DAY", help=text, rich_help_panel=_MONITOR)


def _metric_names() -> list[str]:
    from streameval.stats.metrics import SHOWN

    return [*SHOWN]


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
        str | None,
        Option(
            metavar="NAME",
            help="Any metric. By default the one that alerts, or else ks.",
            autocompletion=_metric_names,
        ),
    ] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="The model.")] = None,
    class_name: Annotated[
        str | None, Option("--class", metavar="NAME", help="This class, against the rest.")
    ] = None,
    against: Annotated[
        str | None, Option(metavar="NAME", help="Set that class against this one alone.")
    ] = None,
    versions: Annotated[
        str | None, Option(metavar="A,B", help="Set the second version against the first.")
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
    options: JoinOptions,
    json: Json = False,
    html: Html = None,
) -> None:
    """Say what accounts for a change in a metric: in files, or on a monitor."""
    from streameval.cli.output import require_apart, show, write
    from streameval.explanations.explanation import Answer, explained
    from streameval.render import terminal

    require_apart([*(files or ()), options.labels, options.config], [html])
    asked = {"window": window, "from": start, "to": end}
    asked |= {"before_from": before_start, "before_to": before_end}
    flags = FileFlags(**vars(options), score=score, model=model, features=feature, strict=strict)
    if files:
        from streameval.cli.explanation import explain_files
        from streameval.query.versions import read_versions

        for flag in (name.replace("_", "-") for name, value in asked.items() if value):
            raise StreamevalError(f"--{flag} is for a monitor: give two files, or one with --split")
        if split and versions:
            raise StreamevalError("give --split or --versions, not both")
        pair = read_versions(versions) if versions else None
        found, background = explain_files(
            files, flags, split, explained(metric or "ks"), class_name, None, against, pair
        )
    else:
        from streameval.connection import Connection

        if split or feature or score or options != JoinOptions():
            raise StreamevalError(
                "those flags are for files: give BEFORE and AFTER, or leave them out"
            )
        connection = Connection(url, timeout=3600)
        query = {"model": model, "class": class_name, "metric": metric, **asked}
        query |= {"against": against, "versions": versions}
        found = connection.call("GET", "/api/v1/explanation", Answer, **query).explanation
        background = _kept_events_of(connection)
    if html:
        from streameval.render.html import document_of

        write(html, document_of("explanation.html", found, background))
    if json:
        print(Answer(found).to_json())
    else:
        show(terminal.explanation(found, background.zone))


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
    versions: Annotated[
        str | None,
        Option(metavar="A,B", help="Two versions of one model, the champion first."),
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
    options: JoinOptions,
    output: OutputOptions,
) -> None:
    """Say which model is better: on the same events in a file, or as a monitor's challenger."""
    from streameval.cli.output import publish, require_apart, show
    from streameval.render import terminal

    require_apart([file, options.labels, options.config], [output.html])
    curves = output.curves or bool(output.html)
    if file and versions:
        from streameval.cli.evaluation import compare_versions_in

        if lower or len(score or ()) > 1:
            raise StreamevalError("versions share one column: give --score once, and no --lower")
        flags = FileFlags(
            **vars(options), score=score[0] if score else None, model=model, strict=strict
        )
        report, background = compare_versions_in(file, flags, versions, tolerance)
    elif file:
        from streameval.cli.evaluation import compare_file

        flags = FileFlags(**vars(options), model=model, strict=strict)
        report, background = compare_file(file, flags, score or [], lower or [], tolerance, curves)
    else:
        from streameval.connection import Connection
        from streameval.results import Report

        if not model or score or lower or tolerance is not None or options != JoinOptions():
            raise StreamevalError("give a file with --score twice, or else only --model")
        connection = Connection(url, timeout=3600)
        found = connection.call(
            "GET", "/api/v1/report", Report, model=model, versions=versions, curves=curves
        )
        if not found.challenges:
            raise StreamevalError(
                f"{shown(model)} challenges no model that you can read: see the setting challenges"
            )
        report = Report([], {}, challenges=found.challenges)
        background = _kept_events_of(connection)
    publish(report, output, background)
    if file and not (versions or output.json):
        show(terminal.side_by_side(report, gate=check or tolerance is not None))
    elif not output.json:
        show(terminal.challenges(report, background.zone))
    verdicts = {challenge.verdict for challenge in report.challenges}
    if check and verdicts & {"worse", "undecided"}:
        raise Exit(1 if "worse" in verdicts else 3)


def _kept_events_of(connection: "Connection") -> "Background":
    from streameval.render.background import Background

    return Background([f"The kept events of the monitor at {connection.url}."], connection.zone())

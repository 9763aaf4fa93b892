"""Explains a fall: between the files given to `explain`, or wherever an HTML report shows one."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime, time, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from streameval.cli.evaluation import FileEvaluation
from streameval.cli.flags import file_config, with_ids_if_joining
from streameval.cli.inputs import first_rows, inner_names, require_a_file
from streameval.cli.options import FileFlags
from streameval.cli.output import remarks, say
from streameval.config import Config, parse
from streameval.config.durations import microseconds
from streameval.errors import StreamevalError, quoted, shown
from streameval.events.days import moment_of
from streameval.events.times import EPOCH, as_datetime
from streameval.explanations.explain import Context
from streameval.explanations.explanation import Answer, Explanation
from streameval.panes.axes import FIRST, LAST
from streameval.query.explain_files import Explaining, candidate_features, usable_features
from streameval.readers import is_query
from streameval.render import pack, periods
from streameval.render.background import Background
from streameval.results import Change, Report, Result, Vintages
from streameval.stats.maturity import is_immature

if TYPE_CHECKING:
    from streameval.connection import Connection


def explain_files(
    paths: Sequence[str],
    flags: FileFlags,
    split: str | None,
    metric: str,
    class_name: str | None,
    within: tuple[int, int] | None = None,
    against: str | None = None,
    versions: tuple[str, str] | None = None,
) -> tuple[Explanation, Background]:
    """Explain the change from one file to another, at the time `split`, or between two versions."""
    if len(paths) != 2 and not (split or versions):
        raise StreamevalError("give two files, BEFORE and AFTER, or one with --split DAY")
    config = with_ids_if_joining(file_config(flags), flags)
    named, left_out = config.model(flags.model or "default").features, dict[str, str]()
    if not named:
        config, left_out = _with_all_features(paths, config, flags)
    moment = moment_of(split, config.timezone) if split else None
    explaining = Explaining(config, flags.model, moment, class_name, against, versions)
    within = within or ((FIRST, LAST) if split else None)  # so that a row with no time is rejected
    notes, labelled = list[str](), bool(flags.label and not flags.labels)
    files = FileEvaluation(
        config, flags, listeners=[explaining.hear], only_joining=True, within=within
    )
    with closing(files):
        for number, path in enumerate(paths):
            explaining.later = is_after = number > 0 and not (split or versions)
            files.inputs.used.clear()
            if is_after:
                files.read(path, (), labelled=False)
            else:
                files.read(path, flags.features or (), labelled=labelled)
            absent = (name for name in config.feature_fields if name not in files.inputs.used)
            if is_after and (names := ", ".join(map(shown, absent))):
                notes.append(f"These count as missing, since {path} has no such column: {names}.")
        files.finish()
    if not named:
        late = candidate_features(config, files.columns)
        known = {*config.feature_fields, *left_out}
        unread = (
            name
            for name in late
            if not any(field == name or field.startswith(f"{name}.") for field in known)
        )
        left_out |= dict.fromkeys(unread, "not in the first rows")
    if rejected := files.evaluation.rejected.total():
        notes.append(f"{rejected:,} rows were rejected, and play no part.")
    old, new = (
        (f"the rows before {split}", f"the rows from {split}") if split else (paths[0], paths[-1])
    )
    if versions:
        old, new = (f"the version {quoted(name)}" for name in versions)
    found = explaining.explanation(metric, Context((old, new), named, left_out, notes))
    return found, Background(files.inputs.described, config.timezone)


def _with_all_features(
    paths: Sequence[str], config: Config, flags: FileFlags
) -> tuple[Config, dict[str, str]]:
    """The settings with every suitable column as a feature, and why each other is left out."""
    for file in paths:
        require_a_file(file, flags, "name its features with --feature")
    path = paths[0]
    columns = [name for file in paths for name in first_rows(file, config, flags)[0]]
    config = config.with_settings(features=candidate_features(config, columns))
    _, table = first_rows(path, config, flags)
    names = [inner for name in config.feature_fields for inner in inner_names(name, table)]
    if names != [*config.feature_fields]:
        config = config.with_settings(features=candidate_features(config, names))
        _, table = first_rows(path, config, flags)
    kept, left_out = usable_features(config, table)
    return config.with_settings(features=kept), left_out


def with_fall_in_files(
    background: Background,
    report: Report,
    paths: Sequence[str],
    flags: FileFlags,
    within: tuple[int, int] | None,
) -> Background:
    """Explain a fall by reading the files again, split where it began or else at `--from`."""
    given = filter(None, [*paths, flags.labels])
    can_reread = all(
        is_query(path) or Path(path).is_file() or Path(path).is_dir() for path in given
    )
    first, stop = within or (FIRST, LAST)
    for whole, change, end, class_name in _fallen(report, background):
        if not can_reread or len(report.by_model()) > 1 or not (change or first > 0):
            continue
        is_reversed = bool(whole.curves and not whole.curves.higher_is_positive)
        model_flags = replace(flags, model=whole.model, lower_is_positive=is_reversed, strict=False)
        split = _day_or_time(change or as_datetime(first), background.zone)
        span = first if change else FIRST, microseconds(end - EPOCH) if end else stop
        say("Reading again, to explain the fall.", "dim")
        try:
            with remarks.capture():
                found, _ = explain_files(paths, model_flags, split, "ks", class_name, span)
        except StreamevalError as error:
            return _unexplained(background, error)
        return replace(background, explanations={whole.model: found})
    return background


def with_fall_on_monitor(
    background: Background,
    report: Report,
    connection: "Connection",
    model: str | None,
    days: tuple[str | None, str | None],
) -> Background:
    """Add the monitor's settings, its record, its vintages, and its explanation of each fall.

    Labels come late, so the record runs on past the last of the `days`. An explanation is of the
    events as they are now, so a report as of an earlier time has none.
    """
    config = parse(connection.call("GET", "/api/v1/schema", dict))
    as_of = background.as_of and background.as_of.isoformat()
    since = {"model": model, "from": days[0]}
    changes = connection.call("GET", "/api/v1/alerts", dict[str, list[Change]], **since)["alerts"]
    if until := background.as_of:  # later settings bear on its figures too
        changes = [
            change for change in changes if change.time <= until or change.check == "settings"
        ]
    vintages = {}
    for name in report.by_model():
        if (settings := config.model(name)).outcome_window or settings.label_time_field:
            with suppress(StreamevalError):  # its events are not kept, or it has classes
                path = "/api/v1/vintages"
                vintages[name] = connection.call("GET", path, Vintages, model=name, as_of=as_of)
    background = replace(background, config=config, changes=changes, vintages_of=vintages)
    if as_of:
        return background
    if background.periodic and not days[1]:
        latest = {change.subject: change for change in changes if change.window}
        background = replace(background, firing=[last for last in latest.values() if last.severity])
    for whole, change, labelled_until, class_name in _fallen(report, background):
        start, end = change or whole.start, labelled_until or whole.end
        asked = {"window": whole.window}
        if (any(days) or background.periodic) and start and end:
            asked = {"from": start.isoformat(), "to": end.isoformat()}
        asked |= {"metric": "ks"}
        asked |= {"class": class_name} if class_name else {}
        try:
            answer = connection.call(
                "GET", "/api/v1/explanation", Answer, model=whole.model, **asked
            )
        except StreamevalError as error:
            background = _unexplained(background, error)
        else:
            known = {**background.explanations, whole.model: answer.explanation}
            background = replace(background, explanations=known)
    return background


class _Fall(NamedTuple):
    """With periods, it has a `start` if AUC has a change point, and an `end` with its labels."""

    result: Result
    start: datetime | None
    end: datetime | None
    class_name: str | None


def _fallen(report: Report, background: Background) -> Iterator[_Fall]:
    """Each model's first result that ranks worse than it should."""
    explained = set[str]()
    for sheet in pack.sections(report, background):
        whole, series = sheet.result, sheet.judged
        if whole.model in explained or sheet.findings[0].colour not in ("amber", "red"):
            continue
        explained.add(whole.model)
        start = fall.result.start if (fall := periods.last_fall(series)) else None
        results = [period.result for period in series]
        ends = [result.end for result in results if result.labelled and not is_immature(result)]
        latest = (result.alerting_class for result in (*results[::-1], whole))
        yield _Fall(whole, start, ends[-1] if ends else None, next(filter(None, latest), None))


def _unexplained(background: Background, error: StreamevalError) -> Background:
    return replace(background, notes=[*background.notes, f"No fall is explained, as {error}"])


def _day_or_time(moment: datetime, zone: tzinfo) -> str:
    local = moment.astimezone(zone)
    return (local.date() if local.time() == time() else local).isoformat()

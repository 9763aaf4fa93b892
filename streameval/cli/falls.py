"""For an HTML report: why a model fell, where its earlier events are at hand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, time, tzinfo
from pathlib import Path
from typing import NamedTuple

from streameval.cli.explaining import explain_files
from streameval.cli.options import FileOptions, LabelOptions
from streameval.cli.output import remarks, say
from streameval.config import parse
from streameval.config.durations import microseconds
from streameval.connection import Connection
from streameval.errors import StreamevalError
from streameval.events.times import EPOCH, as_datetime
from streameval.explanations.explanation import Answer
from streameval.panes.axes import FIRST, LAST
from streameval.readers import is_query
from streameval.render import findings, periods
from streameval.render.background import Background
from streameval.results import Change, Report, Result
from streameval.stats.maturity import is_immature


def of_files(
    background: Background,
    report: Report,
    paths: Sequence[str],
    within: tuple[int, int] | None,
    features: list[str] | None,
    score: str | None,
    joining: LabelOptions,
    options: FileOptions,
) -> Background:
    """The files are read again, and split where the last fall began, or else at `--from`."""
    given = filter(None, [*paths, joining.labels])
    can_reread = all(
        is_query(path) or Path(path).is_file() or Path(path).is_dir() for path in given
    )
    first, stop = within or (FIRST, LAST)
    for whole, change, end, class_name in _fallen(report, background):
        if not can_reread or len(report.by_model()) > 1 or not (change or first > 0):
            continue
        is_reversed = bool(whole.curves and not whole.curves.higher_is_positive)
        model_options = replace(options, lower_is_positive=is_reversed)
        split = _spelt(change or as_datetime(first), background.zone)
        say("Reading again, to explain the fall.", "dim")
        try:
            with remarks.capture():
                found, _, _ = explain_files(
                    *(paths, split, "ks", whole.model, features, score, joining, model_options),
                    strict=False,
                    class_name=class_name,
                    within=(first if change else FIRST, microseconds(end - EPOCH) if end else stop),
                )
        except StreamevalError as error:
            return _unexplained(background, error)
        return replace(background, explanations={whole.model: found})
    return background


def of_monitor(
    background: Background,
    report: Report,
    connection: Connection,
    model: str | None,
    days: tuple[str | None, str | None],
) -> Background:
    """With its settings and its record of alerts too. Labels come late, so the record runs on."""
    config = parse(connection.call("GET", "/api/v1/schema", dict))
    since = {"model": model, "from": days[0]}
    changes = connection.call("GET", "/api/v1/alerts", dict[str, list[Change]], **since)["alerts"]
    background = replace(background, config=config, changes=changes)
    for whole, change, labelled_until, class_name in _fallen(report, background):
        start, end = change or whole.start, labelled_until or whole.end
        asked = {"window": whole.window}
        if (any(days) or background.periodic) and start and end:
            asked = {"from": start.isoformat(), "to": end.isoformat()}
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
    for windows in report.by_model().values():
        series = windows[1:] if background.periodic else []
        timed = [] if not series or periods.is_by_rows(series[0][0]) else series
        start = None if (place := periods.fall(series)) is None else series[place][0].start
        ends = [period.end for period, _ in timed if period.labelled and not is_immature(period)]
        for whole, _ in windows[: 1 if series else None]:
            if findings.discrimination(whole, series, background.zone).colour in ("amber", "red"):
                latest = (result.alerting_class for result, _ in [*series[::-1], (whole, ())])
                yield _Fall(
                    whole, start, ends[-1] if ends else None, next(filter(None, latest), None)
                )
                break


def _unexplained(background: Background, error: StreamevalError) -> Background:
    return replace(background, covers=[*background.covers, f"No fall is explained, as {error}"])


def _spelt(moment: datetime, zone: tzinfo) -> str:
    local = moment.astimezone(zone)
    return (local.date() if local.time() == time() else local).isoformat()

"""A Report in the terminal: a line for each window, each in full, or models side by side."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from operator import itemgetter
from typing import get_args

from rich import box
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from streameval.errors import printable
from streameval.explanations.explanation import Explanation, Kind
from streameval.render import (
    findings,
    formats,
    pack,
    periods,
    result_tables,
    tables,
    vintages,
    words,
)
from streameval.render.background import Background
from streameval.render.gate import Verdict, of_model
from streameval.results import Challenge, Change, Incident, Report, Result, Vintages

Shown = Iterator[RenderableType]

_STYLES = {
    **dict.fromkeys(
        ["critical", "none", "shifted", "AUC fell", "worse", "red", "fail"], "bold red"
    ),
    **dict.fromkeys(
        [
            "warning",
            "pending",
            "stale",
            "partial",
            "marginal",
            "suspicious",
            "drifting",
            "amber",
            "understated",
            "overstated",
            "left out",
            "adverse",
            "not final",
        ],
        "yellow",
    ),
    **dict.fromkeys(
        ["ok", "recovered", "fair", "good", "excellent", "stable", "better", "no worse", "green"],
        "green",
    ),
    **dict.fromkeys(["no verdict", "past", formats.NA], "dim"),
    **dict.fromkeys(["note", *get_args(Kind)], "cyan"),
}
_LISTED = 8
_WIDEST = 12  # classes in a matrix


def check(verdict: Verdict | None) -> Shown:
    """What a report opens with under `--check`."""
    if verdict:
        yield _message(verdict.level, verdict.reason)


def overview(report: Report, zone: tzinfo, *, segments: bool, graded: bool) -> Shown:
    asked = ["cutoffs", "protected", *(["grades"] if graded else []), "segments"]
    for model, windows in report.by_model().items():
        wholes = [whole for whole, _ in windows]
        yield from table(
            tables.summary(model, "window", [(whole.window, whole) for whole in wholes])
        )
        results = [result for whole, parts in windows for result in (whole, *parts)]
        yield from _alerts(report, model, results, zone)
        for window, hint in findings.hints_by_window(wholes):
            yield _message("note", f"{window}: {hint}")
        for whole, parts in windows:
            grids = result_tables.of_result(whole, parts if segments else [])
            for grid in (grids[key] for key in asked if key in grids):
                yield from table(replace(grid, title=f"{whole.window}: {grid.title}"))
        hidden = ["classes"] if wholes[0].classes else []
        if windows[0][1] and not segments:
            hidden.append("segments")
        if hidden:
            yield Text(f"  Add --window to see the {' and '.join(hidden)}.", "dim")
    for health in report.health:
        if health.severity and health.model not in report.by_model():
            yield _message(
                health.severity,
                f"{health.model or 'the monitor'}: {words.health_sentence(health, zone)}",
            )
    yield from _footer(report)


def in_full(report: Report, background: Background) -> Shown:
    """Each model's first window in full. Any others are its periods."""
    zone = background.zone
    for sheet in pack.sections(report, replace(background, periodic=True)):
        whole, segments, named = sheet.result, sheet.segments, sheet.periods
        series = [(period.result, period.segments) for period in named]
        heading, covered = words.title(whole), words.coverage(whole, zone)
        yield Text()
        if heading or covered:
            yield Text.assemble(
                (printable(heading), "bold"), (f"  {covered}" if heading else covered, "dim")
            )
        yield Text(f"  {words.counts(whole)}")
        health = [state for state in report.health if state.model == whole.model]
        verdict = of_model([(whole, segments)], series, health)
        if findings.is_validation(whole):
            hints = findings.hints(whole, sheet.judged, without=findings.NEEDLESS_HINTS)
            yield _messages(
                (finding.colour, f"{finding.aspect}: {finding.reason}")
                for finding in sheet.findings
            )
        else:
            hints = findings.hints(whole, named)
            # The headline is of all events, so a verdict that rests on something else says on what.
            reason = "" if verdict.level == words.verdict(whole) else f"{verdict.reason} Over all: "
            yield _message(verdict.level, reason + words.headline(whole))
        yield from _alerts(report, whole.model, [whole, *segments], zone)
        yield from (_message("note", hint) for hint in hints)
        for grid in result_tables.of_result(whole, segments, widest=_WIDEST).values():
            yield from table(grid)
        if missed := findings.misgraded_period(sheet.judged):
            yield from table(result_tables.grades(missed.result, missed.name))
        if named:
            yield from table(tables.of_periods(whole, named))
            yield Text(f"  {periods.replay(named)}")
            for episode in periods.episodes(named):
                yield _message(episode.level, episode.sentence)
    yield from _footer(report)


def side_by_side(report: Report, *, gate: bool) -> Shown:
    """With `gate`, each challenger's verdict is given. One that is worse in a segment always is."""
    assert report.comparison
    models = report.by_window()
    wholes = [whole for whole, _ in models]
    yield Text(printable(report.comparison.verdict), "bold")
    yield Text(f"  {words.counts(wholes[0])}")
    if len(report.comparison.pairs) > 1:
        yield from (_message("", pair.verdict) for pair in report.comparison.pairs)
    yield from _verdicts(
        challenge for challenge in report.challenges if gate or challenge.worse_segments
    )
    yield from (_message("note", line) for line in words.shared_hints(wholes))
    yield from table(tables.side_by_side(wholes))
    yield from table(tables.pairs(report.comparison))
    if models[0][1]:
        yield from table(tables.segments_side_by_side(models))
    yield from _footer(report)


def challenges(report: Report, zone: tzinfo) -> Shown:
    for challenge in report.challenges:
        yield Text()
        yield Text(printable(f"{challenge.model} against {challenge.champion}"), "bold")
        yield from _verdicts([challenge])
        yield Padding.indent(Text(words.trial(challenge, zone), "dim"), 2)
        for grid in tables.of_challenge(challenge):
            yield from table(grid)


def explanation(found: Explanation, zone: tzinfo) -> Shown:
    if lead := found.lead:
        yield Text(printable(lead.summary), "bold")
    yield Text(printable(found.figures), "" if lead else "bold")
    for cause in found.findings:
        if text := cause.grounds if cause is lead else cause.message:
            yield from (Text(), _message(cause.kind, text))
    yield Text()
    yield from (_message("note", note) for note in found.notes)
    lines = words.periods(found, zone)
    if found.left_out:
        lines.append(words.left_out(found))
    yield from (Padding.indent(Text(printable(line), "dim"), 2) for line in lines)
    for grid in tables.of_explanation(found, _LISTED):
        yield from table(grid)
    if max(len(found.features), len(found.segments)) > _LISTED:
        yield Text("  --json and --html have all the rows.", "dim")


def timeline(incidents: Sequence[Incident], changes: Sequence[Change], zone: tzinfo) -> Shown:
    """The incidents with their alerts, and the changes that belong to none, oldest first."""
    now = datetime.now(zone)
    others = [
        (change.time, change) for change in changes if not (change.severity or change.previous)
    ]
    for time, entry in sorted(
        [*((incident.start, incident) for incident in incidents), *others], key=itemgetter(0)
    ):
        if isinstance(entry, Change):
            whose = f"{entry.model}: " if entry.model else ""
            yield Text(
                printable(
                    f"{formats.moment(time, zone)}  {words.change(entry)}  {whose}{entry.message}"
                ),
                "dim",
            )
            continue
        assert isinstance(entry, Incident)
        yield Text(printable(f"{entry.title}. {words.lasted(time, entry.end, now, zone)}."), "bold")
        for cause in words.causes(entry):
            yield _message("note", f"Why: {cause}")
        if entry.shared:
            yield _message("note", words.in_common(entry.shared))
        for member in entry.members:
            alert, state = member.alert, "It still fires."
            if member.end:
                how = "recovered" if member.recovered else "ended"
                state = f"It {how} after {formats.age(member.start, member.end)}."
            sent = f"({words.deliveries(alert)})" if alert.deliveries else ""
            whose = f"{alert.model}:" if len(entry.models) > 1 else ""
            parts = whose, alert.message, state, words.muted(member.muted, zone), sent
            yield _message(alert.severity or "note", " ".join(filter(None, parts)))
        yield Text()


def of_vintages(found: Vintages, zone: tzinfo) -> Shown:
    yield Text(vintages.basis(found, zone), "dim")
    for cohorts in found.by_segment().values():
        for grid in vintages.tables(found, cohorts, zone):
            yield from table(grid)


def _verdicts(found: Iterable[Challenge]) -> Shown:
    for challenge in found:
        yield _message(challenge.verdict.replace("_", " "), challenge.message)
        if gate := challenge.early_gate:
            yield _message(gate.verdict, gate.message)


def _alerts(report: Report, model: str, results: Iterable[Result], zone: tzinfo) -> Shown:
    """A model's failing health checks, its verdicts as a challenger, and its results' alerts."""
    for health in report.health:
        if health.severity and health.model == model:
            yield _message(health.severity, words.health_sentence(health, zone))
    yield from _verdicts(challenge for challenge in report.challenges if challenge.model == model)
    for result in results:
        for alert in result.alerts:
            sentence = words.alert_sentence(result, alert, zone)
            yield _message(alert.severity, f"{words.place(result)}: {sentence}")


def _footer(report: Report) -> Shown:
    if report.join:
        yield from (Text(), Text(words.join(report.join)))
    if report.rejected:
        yield from (Text(), Text(printable(words.rejected(report.rejected)), "yellow"))


def _message(label: str, message: str) -> RenderableType:
    return _messages([(label, message)])


def _messages(labelled: Iterable[tuple[str, str]]) -> RenderableType:
    lines = Table.grid(padding=(0, 2))
    for label, message in labelled:
        cells: Sequence[Text] = Text(label, _STYLES.get(label, "")), Text(printable(message))
        lines.add_row(*(cells if label else cells[1:]))
    return Padding.indent(lines, 2)


def table(grid: tables.Grid) -> Shown:
    """Cells are text and never markup. In a narrow terminal they fold, and are never cut."""
    drawn = Table(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=(0, 0, 0, 1),
        pad_edge=False,
        header_style="dim",
    )
    for index, header in enumerate(grid.headers):
        is_text = index in grid.text
        title = Text(printable(header))
        drawn.add_column(title, justify="left" if is_text else "right", overflow="fold")
    for row in grid.rows:
        drawn.add_row(*(Text(printable(cell), _STYLES.get(cell, "")) for cell in row))
    yield from (Text(), Text(printable(grid.title), "bold"), Padding.indent(drawn, 2))

"""The live page and the self-contained report, from the same templates and figures."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from itertools import chain

import jinja2
import msgspec
from markupsafe import Markup

from streameval.errors import printable
from streameval.events.times import EPOCH
from streameval.explanations.explanation import Explanation
from streameval.render import (
    figures,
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
from streameval.render.figures import Figure
from streameval.render.pack import Section
from streameval.results import Change, Check, Point, Report, Result, Subject, Vintages
from streameval.results.monitoring import runbook_entry
from streameval.rules.health import CHECKS
from streameval.rules.mutes import MUTABLE
from streameval.rules.readings import ACTIONS, MILESTONES
from streameval.stats.metrics import KS_BANDS, SHOWN, psi_reading
from streameval.stats.multiclass.averages import title_of

ASSETS = {
    "page.css": ("streameval.render", "assets/page.css", "text/css"),
    "page.js": ("streameval.render", "assets/page.js", "text/javascript"),
    "plotly.js": ("plotly", "package_data/plotly.min.js", "text/javascript"),
}


@cache
def asset(name: str) -> str:
    package, path, _ = ASSETS[name]
    return files(package).joinpath(path).read_text("utf-8")


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(values)


def document(report: Report, background: Background) -> bytes:
    zone = background.zone
    sheets = [
        _with_trend(pack.for_a_scorecard(sheet), zone)
        for sheet in pack.sections(report, background)
    ]
    report = pack.with_early_falls(report, background)
    values = {"report": report, "sheets": sheets, "made": datetime.now(zone), **vars(background)}
    if len(models := report.by_model()) > 1 and not report.comparison:
        values["summary"] = tables.of_models(sheets, report.health)
        values["chapters"] = {model: f"#model-{number}" for number, model in enumerate(models, 1)}
    return render("report.html", **values).encode()


def document_of(template: str, found: Explanation | Vintages, background: Background) -> bytes:
    covers, zone = background.covers, background.zone
    made = datetime.now(zone)
    return render(template, found=found, covers=covers, zone=zone, made=made).encode()


@cache
def runbook() -> str:
    from markdown_it import MarkdownIt

    text = MarkdownIt().render(files("streameval.render").joinpath("runbook.md").read_text("utf-8"))
    text = re.sub(r"<h2>(\w+)", lambda title: f'<h2 id="{title[1].lower()}">{title[1]}', text)
    return render("runbook.html", text=Markup(text))


def ks_check(result: Result) -> Check | None:
    return next(
        (check for check in result.checks if check.metric == "ks" and not check.about), None
    )


def over_time(
    title: str,
    points: Sequence[Point],
    check: Check | None,
    zone: tzinfo,
    changes: Sequence[Change] = (),
    names: Sequence[str] = (),
) -> list[Figure]:
    """One figure, or none while there is no line to draw."""
    if len(points) < 2 or all(point.ks is None for point in points):
        return []

    def local(time: datetime) -> str:
        return f"{time.astimezone(zone):%Y-%m-%d %H:%M:%S}"

    times = [local(point.time) for point in points]
    marks = [
        (
            local(change.time),
            words.change(change),
            change.message if change.check in MILESTONES else "",
        )
        for change in changes
        if change.time >= points[0].time and change.check not in ACTIONS
    ]
    return [figures.trend(f"{title} ({zone})", times, points, check, marks, names)]


def _with_trend(sheet: Section, zone: tzinfo) -> Section:
    trends, series = [], sheet.periods
    if wholes := [period.result for period in series]:
        points = [Point.of(period, period.start or EPOCH) for period in wholes]
        check = ks_check(wholes[0])
        if series[0].is_by_rows:
            rows = [str(index * int(wholes[0].window) + 1) for index in range(len(points))]
            title = "KS and AUC, at the first row of each period"
            trends = [figures.trend(title, rows, points, check)]
        else:
            names = [period.label for period in series]
            trends = over_time("KS and AUC by period", points, check, zone, names=names)
    return replace(sheet, trends=trends)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("streameval.render"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "json": lambda value: msgspec.json.encode(value).decode(),
        "name": printable,
        "chain": chain,
    }
    templates.globals |= {
        "words": words,
        "formats": formats,
        "tables": tables,
        "result_tables": result_tables,
        "figures": figures,
        "findings": findings,
        "pack": pack,
        "periods": periods,
        "MILESTONES": MILESTONES,
        "ACTIONS": ACTIONS,
        "MUTABLE": MUTABLE,
        "runbook_entry": runbook_entry,
        "Subject": Subject,
        "vintages": vintages,
        "METRICS": SHOWN,
        "CHECKS": CHECKS,
        "KS_BANDS": KS_BANDS,
        "title_of": title_of,
        "psi_reading": psi_reading,
        "ks_check": ks_check,
        "version": version("streameval"),
        "inline": lambda name: Markup(asset(name)),
        "link": formats.link,
    }
    return templates

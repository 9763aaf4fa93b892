"""The routes that give results."""

from typing import TypedDict

from msgspec.structs import replace
from starlette.concurrency import run_in_threadpool
from starlette.responses import PlainTextResponse, Response

from streameval.errors import StreamevalError
from streameval.events.days import day_range, past_moment, time_range
from streameval.explanations.explanation import Answer
from streameval.panes.periods import Periods
from streameval.query import report as analysis
from streameval.query.explain import ExplainRequest
from streameval.query.reference import reference as made_reference
from streameval.query.report import ReportRequest
from streameval.query.versions import compare_kept, read_versions
from streameval.query.vintages import VintageRequest, kept_vintages
from streameval.results import RecentRejection, RejectionGroup, Report, Vintages
from streameval.rules import scoping
from streameval.server.call import Call
from streameval.server.requests import Query
from streameval.stats.curves import Goals
from streameval.stats.reference import reference_json
from streameval.stats.settings import NO_THRESHOLDS, read_grades, read_points, read_threshold
from streameval.windows.results import QueryOptions

_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"
GOALS = ("min_recall", "min_precision", "cost_fp", "cost_fn")
EXPLAIN_KEYS = (
    *("model", "window", "from", "to", "before_from", "before_to"),
    *("metric", "class", "against", "versions"),
)


class Rejections(TypedDict):
    rejections: list[RecentRejection]
    groups: list[RejectionGroup]


def report(call: Call) -> Report:
    """Give the windows as they are now, or some past days."""
    engine, query, zone = call.engine, call.query, call.engine.config.timezone
    window, ends = query.text("window"), (query.text("from"), query.text("to"))
    asked = ReportRequest(
        query.text("model"),
        window,
        day_range(*ends, window) if any(ends) else None,
        _options(query),
        query.flag("exact"),
        query.texts("segment"),
        Periods.parse(every, zone) if (every := query.text("every")) else None,
        query.text("group"),
        query.texts("protected"),
        past_moment(query.text("as_of"), zone, engine.now()),
        call.scope,
    )
    found, is_of_now = analysis.report(engine, asked), not (asked.days or every or asked.as_of)
    if versions := query.text("versions"):
        if not is_of_now:
            raise StreamevalError("versions are compared on all their events: give no days")
        model = call.one_model("a comparison of versions")
        challenge = compare_kept(engine, model, read_versions(versions))
        challenges = [challenge if asked.options.curves else challenge.brief()]
        return replace(scoping.report(found, call.scope), challenges=challenges)
    if is_of_now:
        curves = bool(asked.options.curves)
        found = call.scheduler.challenges.added(found, asked.model, curves=curves)
    return scoping.report(found, call.scope)


def _options(query: Query) -> QueryOptions:
    goals = Goals(*map(query.number, GOALS))
    by_class = read_threshold(text) if "=" in (text := query.text("threshold") or "") else {}
    return QueryOptions(
        query.flag("curves"),
        goals if goals != Goals() or query.flag("cutoffs") else None,
        None if by_class else query.number("threshold"),
        query.number("beta"),
        query.number("max_fpr"),
        read_points(scale) if (scale := query.text("points")) else None,
        read_grades(query.text("grades")) or None,
        by_class.get("thresholds", NO_THRESHOLDS),
    )


def reference(call: Call) -> Response:
    """Give some past days as a reference file."""
    days = day_range(call.query.text("from"), call.query.text("to"))
    made = made_reference(call.engine, call.one_model("a reference"), *days)
    return Response(reference_json(made), media_type="application/json")


def explanation(call: Call) -> Answer:
    """Say why a metric differs between two periods or versions."""
    text = call.query.text
    request = ExplainRequest.of(
        call.engine.config.timezone,
        call.one_model("an explanation"),
        text("window"),
        (text("from"), text("to")),
        (text("before_from"), text("before_to")),
        text("metric"),
        text("class"),
        text("against"),
        call.query.texts("version") or text("versions"),  # the page gives them one by one
    )
    return Answer(call.scheduler.explainer.answer(request))


def vintages(call: Call) -> Vintages:
    """Give each cohort at each age."""
    engine, query, zone = call.engine, call.query, call.engine.config.timezone
    asked = VintageRequest.of(
        zone,
        query.text("every"),
        query.texts("age"),
        query.texts("segment"),
        time_range(query.text("from"), query.text("to"), zone),
        past_moment(query.text("as_of"), zone, engine.now()),
    )
    with call.scheduler.early_warnings.giving_way():
        return kept_vintages(engine, call.one_model("a table of vintages"), asked)


def rejections(call: Call) -> Rejections:
    """List the latest rejections, and count all by model and reason."""
    latest = call.engine.recent_rejections() if call.scope.has_single_events else []
    return {
        "rejections": [example for example in latest if example.model in call.scope],
        "groups": scoping.rejections(call.engine.rejection_groups(), call.scope),
    }


async def schema(call: Call) -> dict[str, object]:
    """Give the field names, label spellings and limits that a sender needs."""
    return call.engine.config.within(call.scope).schema()


async def metrics(call: Call) -> Response:
    """Give the latest evaluation, for Prometheus.

    A scrape of all models never queues for a thread behind slow reports.
    """
    if call.scope.patterns:
        page = await run_in_threadpool(call.scheduler.exposition.page, call.scope)
    else:
        page = call.scheduler.exposition.whole + call.scheduler.requests.page()
    return Response(page, media_type=_EXPOSITION)


async def probe(call: Call) -> Response:
    """Say whether the monitor is at work."""
    is_working = call.scheduler.is_working
    return PlainTextResponse("ok\n" if is_working else "stopped\n", 200 if is_working else 503)

"""A report on request. Whatever the summaries cannot give is worked out from the kept events."""

import dataclasses
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import chain

import numpy as np
from msgspec.structs import replace

from streameval.events.days import as_date, day_number, day_of, midnight
from streameval.events.times import as_microseconds
from streameval.monitor.engine import Engine
from streameval.panes.periods import Periods
from streameval.query.audit import Audit
from streameval.query.request import ReportRequest
from streameval.results import Report, Result
from streameval.rules.alert_state import replayed
from streameval.stats.maturity import as_total, is_immature


def report(engine: Engine, request: ReportRequest) -> Report:
    if request.periods and not request.days:
        request = dataclasses.replace(request, days=_all_days(engine, request.model))
    found = _report(engine, request)
    while engine.refine():
        found = _report(engine, request)
    return found


def _report(engine: Engine, request: ReportRequest) -> Report:
    usual = from_summaries(engine, request)
    results: list[Result] = []
    for name, windows in usual.by_model().items():
        summed = [[whole, *segments] for whole, segments in windows]
        results += (
            _of_model(engine, name, summed, request) if name in engine.models else chain(*summed)
        )
    return replace(usual, results=results)


def from_summaries(engine: Engine, request: ReportRequest) -> Report:
    """The report of the days or the windows, without a look at the kept events."""
    if request.days:
        return engine.history(request.model, *request.days, request.options)
    return engine.report(request.model, request.window, request.options, record=request.record)


def _of_model(
    engine: Engine, name: str, windows: list[list[Result]], request: ReportRequest
) -> list[Result]:
    audited = None
    if request.needs_events or request.options.threshold is not None or request.options.thresholds:
        with engine.kept(name) as kept:
            # For a threshold alone, a whole result from the summaries beats a partial one.
            if request.needs_events or kept.model.event_log:
                audit = Audit(engine, kept, request)
                for place, (whole, *_) in enumerate(windows):
                    if (results := audit.results(whole.window))[0].complete or request.needs_events:
                        windows[place], audited = results, audit
    if not (periods := request.periods):
        return [*chain(*windows)]
    settings, (totals,) = engine.config.model(name), windows
    measured = audited.periods() if audited else _from_history(engine, name, periods, request)
    series = [*replayed([*measured], periods, settings)]
    wholes = [result for result in series if not result.segment]
    if any(map(is_immature, wholes)):
        totals = (
            audited.totals(totals[0].window, [not is_immature(whole) for whole in wholes])
            if audited
            else _without(engine, name, filter(is_immature, wholes), request)
        )
    baseline = settings.reference.overall if settings.reference else None
    return [as_total(totals[0], wholes, baseline), *totals[1:], *series]


def _without(
    engine: Engine, name: str, periods: Iterable[Result], request: ReportRequest
) -> list[Result]:
    """The results of the days asked for, less those of some periods."""
    assert request.days
    zone, days = engine.config.timezone, set[int]()
    for period in periods:
        assert period.start
        assert period.end
        edges = (day_of(as_microseconds(edge, zone), zone) for edge in (period.start, period.end))
        days.update(range(*edges))
    return engine.history(name, *request.days, request.options, days).results


def _from_history(
    engine: Engine, name: str, periods: Periods, request: ReportRequest
) -> Iterator[list[Result]]:
    assert request.days
    zone = periods.zone
    first, stop = (midnight(day_number(day), zone) for day in request.days)
    days = (as_microseconds(point.time, zone) for point in engine.trend(name))
    times = np.array([time for time in days if first <= time < stop], np.int64)
    for index in np.unique(periods.of(times, times)).tolist() if len(times) else ():
        start, end = (as_date(day_of(edge, zone)) for edge in periods.edges(index, (first, stop)))
        yield engine.history(name, start, end, request.of_periods).results


def _all_days(engine: Engine, model: str | None) -> tuple[date, date]:
    """Of the daily history; or today, if that is empty."""
    names, zone = [name for name in engine.models if model in (None, name)], engine.config.timezone
    times = [as_microseconds(point.time, zone) for name in names for point in engine.trend(name)]
    days = [day_of(time, zone) for time in times or [engine.now()]]
    return as_date(min(days)), as_date(max(days) + 1)

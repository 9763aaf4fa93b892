"""A model's panes as results, with its alerts replayed over the periods."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import msgspec

from streameval.config import AlertRule, ModelConfig, Window
from streameval.config.durations import microseconds
from streameval.events.values import EPOCH, as_datetime
from streameval.monitor.alerts import Judge
from streameval.monitor.ledger import Ledger
from streameval.monitor.panes import WHOLE, Pane, Series
from streameval.monitor.windows import numbered
from streameval.offline.periods import Periods
from streameval.report import Result
from streameval.stats.cutoffs import Goals, choose_cutoffs
from streameval.stats.evidence import Evidence
from streameval.stats.result import measure
from streameval.stats.trend import point, with_change_points

Times = tuple[datetime | None, datetime | None]


@dataclass(slots=True)
class Model:
    ledger: Ledger
    settings: ModelConfig
    whole: Series
    periods: Series | None
    predictions: int = 0
    timed: bool = True  # whether every prediction so far has had a timestamp


def whole_results(model: Model, *, curves: bool, goals: Goals | None) -> Iterator[Result]:
    pane, rules = model.whole.panes[0], _rules(model.settings, all_time=True)
    for result in _measure(model, pane, "all", _times(pane, model), curves=curves, goals=goals):
        yield _judged(Judge(quiet=True), result, rules, model.settings, None)


def period_results(model: Model, periods: Periods, panes: dict[int, Pane]) -> Iterator[Result]:
    settings, indices = model.settings, sorted(panes)
    judge, rules = Judge(quiet=True), _rules(settings, all_time=False)
    points = [point(Evidence(panes[index].summaries[WHOLE], settings), EPOCH) for index in indices]
    for index, mark in zip(
        indices, with_change_points(points, settings.min_per_class), strict=True
    ):
        times = _times(panes[index], model) if periods.rows else periods.edges(index)
        for result in _measure(model, panes[index], periods.text, times):
            if mark.change_point and not result.segment:
                result = msgspec.structs.replace(result, change_point=True)
            yield _judged(judge, result, rules, settings, None if periods.rows else times[0])


def _measure(
    model: Model,
    pane: Pane,
    window: str,
    times: Times,
    *,
    curves: bool = False,
    goals: Goals | None = None,
) -> Iterator[Result]:
    ledger = model.ledger
    for number, segment in numbered(ledger.segments.known, model.settings):
        if number in pane.summaries:
            evidence = model.settings.evidence(pane.summaries[number], segment)
            result = measure(evidence, with_curves=curves)
            yield msgspec.structs.replace(
                result,
                model=ledger.name,
                window=window,
                segment=segment,
                start=times[0],
                end=times[1],
                hints=result.hints if segment else result.hints + ledger.hints,
                cutoffs=choose_cutoffs(evidence, goals) if goals else None,
            )


def _times(pane: Pane, model: Model) -> Times:
    return (as_datetime(pane.first), as_datetime(pane.last)) if model.timed else (None, None)


def _rules(settings: ModelConfig, *, all_time: bool) -> list[AlertRule]:
    """One for each metric. The whole prefers an all-time window's, and periods another."""
    chosen: dict[str, AlertRule] = {}
    for rule in sorted(
        settings.alerts, key=lambda rule: (settings.windows[rule.window] == Window()) != all_time
    ):
        chosen.setdefault(rule.metric, rule)
    return list(chosen.values())


def _judged(
    judge: Judge,
    result: Result,
    rules: list[AlertRule],
    settings: ModelConfig,
    time: datetime | None,
) -> Result:
    """Without a time, an alert is held for as long as it cannot be judged, and has no `since`."""
    result = judge.review(result, rules, settings, microseconds(time - EPOCH) if time else 0)
    if time:
        return result
    checks = [msgspec.structs.replace(check, since=None) for check in result.checks]
    return msgspec.structs.replace(result, checks=checks)

"""A model's panes as results, with its alerts replayed over the periods."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from streameval.config import ModelConfig
from streameval.events.times import as_datetime
from streameval.monitor.alerts.judge import AlertReplay
from streameval.monitor.alerts.replayed import replayed
from streameval.monitor.changes import Changes
from streameval.monitor.panes import Pane, Series
from streameval.monitor.periods import Periods
from streameval.monitor.windows.cache import PLAIN, Question, numbered
from streameval.monitor.write.model_writer import ModelWriter
from streameval.offline.grouped import GroupedRows
from streameval.report import Result
from streameval.stats.scales import with_scales_checked


@dataclass(slots=True)
class Model:
    writer: ModelWriter
    settings: ModelConfig
    whole: Series
    periods: Series | None
    grouped: GroupedRows | None = None
    predictions: int = 0
    timed: bool = True  # whether every prediction so far has had a timestamp
    unfolded: list[Changes] = field(default_factory=list)
    folded: int = 0


def whole_results(model: Model, question: Question) -> Iterator[Result]:
    pane, replay = model.whole.panes[0], AlertReplay(model.settings, all_time=True)
    results = _measure(model, pane, None, held_times(pane, model), question)
    return map(replay.judged, results)


def period_results(
    model: Model, periods: Periods, panes: dict[int, Pane], within: tuple[int, int]
) -> Iterator[Result]:
    series = [
        _measure(
            model,
            pane,
            index,
            held_times(pane, model) if periods.rows else periods.edges(index, within),
        )
        for index, pane in sorted(panes.items())
    ]
    return replayed(series, periods, model.settings)


def _measure(
    model: Model,
    pane: Pane,
    period: int | None,
    times: tuple[int, int] | None,
    question: Question = PLAIN,
) -> list[Result]:
    writer, results = model.writer, {}
    start, end = map(as_datetime, times) if times else (None, None)
    for number, segment in numbered(writer.segments.known, model.settings):
        if number in pane.summaries:
            result = question.answer(model.settings, pane.summaries[number], segment)
            result = msgspec.structs.replace(
                result,
                model=writer.name,
                segment=segment,
                start=start,
                end=end,
                hints=result.hints if segment else result.hints + writer.hints,
                features=[]
                if segment
                else model.settings.feature_results(pane.features, result.events),
            )
            results[number] = result
    whole, *segments = (
        model.grouped.measured(results, period) if model.grouped else results.values()
    )
    return [with_scales_checked(whole, segments, model.settings.min_per_class), *segments]


def held_times(pane: Pane, model: Model) -> tuple[int, int] | None:
    return (pane.first, pane.last) if model.timed else None

"""A series of periods with its change points, and its alerts as they would have gone."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from streameval.config import ModelConfig
from streameval.monitor.alerts.judge import AlertReplay
from streameval.monitor.periods import Periods
from streameval.report import Result
from streameval.stats.trend import point_of, with_change_points


def replayed(
    series: Sequence[Sequence[Result]], periods: Periods, settings: ModelConfig
) -> Iterator[Result]:
    """Each period has a result for the whole model, and then one for each segment."""
    replay, points = AlertReplay(settings), [point_of(whole) for whole, *_ in series]
    for own, mark in zip(series, with_change_points(points, settings.min_per_class), strict=True):
        for each in own:
            fell = mark.change_point and not each.segment
            named = replace(each, window=periods.text, change_point=fell)
            yield replay.judged(named, None if periods.rows else mark.time)

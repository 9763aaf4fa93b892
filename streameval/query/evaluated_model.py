"""A model's panes as results, with its alerts replayed over the periods."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from streameval.config import ModelConfig
from streameval.ingest.model_writer import ModelWriter
from streameval.panes.changes import Changes
from streameval.panes.periods import Periods
from streameval.panes.series import Pane, Series
from streameval.query.group_auc import GroupedRows
from streameval.results import Result
from streameval.rules.alert_state import AlertReplay, replayed
from streameval.stats.advice import with_scales_checked
from streameval.stats.maturity import as_total, is_immature
from streameval.windows.results import PLAIN, Place, QueryOptions, numbered, results_of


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


def model_results(
    model: Model, options: QueryOptions, periods: Periods | None, within: tuple[int, int]
) -> list[Result]:
    """The totals, and then those of each period. Periods with immature labels are no part of the
    totals."""
    if not model.whole.panes:
        return []
    if not (periods and model.periods):
        return _totals(model, model.whole.panes[0], None, options)
    series = [*_period_results(model, periods, within)]
    wholes = [result for result in series if not result.segment]
    total, *segments = _totals(model, *_mature(model, wholes), options)
    reference = model.settings.reference
    return [as_total(total, wholes, reference.overall if reference else None), *segments, *series]


def pane_of_totals(model: Model, periods: Periods | None, within: tuple[int, int]) -> Pane:
    """The events that the totals of `model_results` are of."""
    if not (periods and model.whole.panes):
        return model.whole.panes.get(0) or Pane.merged(model.settings.sketch_spec)
    series = _period_results(model, periods, within)
    return _mature(model, [result for result in series if not result.segment])[0]


def _mature(model: Model, wholes: Sequence[Result]) -> tuple[Pane, list[int]]:
    """The periods whose labels do not look immature: as one pane, and by their indices."""
    assert model.periods
    panes = model.periods.panes
    mature = [
        index for index, whole in zip(sorted(panes), wholes, strict=True) if not is_immature(whole)
    ]
    if len(mature) == len(panes):
        return model.whole.panes[0], mature
    return Pane.merged(model.settings.sketch_spec, (panes[index] for index in mature)), mature


def _totals(
    model: Model, pane: Pane, periods: Collection[int] | None, options: QueryOptions
) -> list[Result]:
    replay = AlertReplay(model.settings, all_time=True)
    return [*map(replay.judged, _measure(model, pane, periods, held_times(pane, model), options))]


def _period_results(model: Model, periods: Periods, within: tuple[int, int]) -> Iterator[Result]:
    assert model.periods
    series = [
        _measure(
            model,
            pane,
            [index],
            held_times(pane, model) if periods.rows else periods.edges(index, within),
        )
        for index, pane in sorted(model.periods.panes.items())
    ]
    return replayed(series, periods, model.settings)


def _measure(
    model: Model,
    pane: Pane,
    periods: Collection[int] | None,
    times: tuple[int, int] | None,
    options: QueryOptions = PLAIN,
) -> list[Result]:
    writer, settings = model.writer, model.settings
    place = Place.of(writer.name, "all", times, writer.hints)
    known = numbered(writer.segments.known, settings, pane)
    results = dict(zip(known, results_of(pane, known, settings, place, options), strict=True))
    whole, *segments = (
        model.grouped.measured(results, periods) if model.grouped else results.values()
    )
    return [with_scales_checked(whole, segments, settings.min_per_class), *segments]


def held_times(pane: Pane, model: Model) -> tuple[int, int] | None:
    return pane.times if model.timed else None

"""From a metric's inputs to a Result."""

from collections.abc import Mapping
from functools import cache
from math import isnan

from msgspec.structs import replace

from streameval.results import Range, Result
from streameval.stats.advice import advice
from streameval.stats.curves import curves
from streameval.stats.development import development, errors
from streameval.stats.maturity import immaturity, unlabelled_scores
from streameval.stats.measure import Metric
from streameval.stats.metric_inputs import TOO_COARSE, MetricInputs, Need
from streameval.stats.metrics import METRICS, ks_band
from streameval.stats.statistics import is_certain

_SETTINGS = sorted({metric.setting for metric in METRICS.values() if metric.setting})


def measure(inputs: MetricInputs, *, with_curves: bool = False) -> Result:
    table = _table(*(setting for setting in _SETTINGS if getattr(inputs.scoring, setting)))
    result = measure_only(inputs, table)
    result = replace(result, unlabelled_scores=unlabelled_scores(inputs))
    values = result.metrics
    grades, then = inputs.graded.results if inputs.graded else [], inputs.developed
    hints = list(advice(inputs, values, result.bounds, result.intervals))
    if immature := immaturity(result, inputs.baseline, inputs.scoring.min_per_class):
        hints.append(immature)
    return replace(
        result,
        confusion=inputs.confusion,
        ks_band=None if values["ks"] is None else ks_band(values["ks"]),
        hints=hints,
        curves=curves(inputs) if with_curves else None,
        grades=grades,
        development=development(then, values, errors(inputs), grades, inputs.drift)
        if then
        else None,
    )


def measure_only(inputs: MetricInputs, table: Mapping[str, Metric]) -> Result:
    """The counts, and these metrics with their bounds and intervals."""
    values: dict[str, float | None] = dict.fromkeys(table)
    bounds: dict[str, Range] = {}
    intervals: dict[str, Range] = {}
    undefined: dict[str, str] = {}
    ruled_out = _ruled_out(inputs.unmet)
    for name, metric in table.items():
        if name in ruled_out:
            undefined[name] = ruled_out[name]
            continue
        if metric.bounds:
            bounds[name] = metric.bounds(inputs)
        if (ends := bounds.get(metric.as_certain_as or name)) and not is_certain(ends):
            undefined[name] = TOO_COARSE
        elif (value := metric.value(inputs)) is None:
            undefined[name] = metric.none_means
        else:
            values[name] = value
            if metric.interval and not isnan((interval := metric.interval(inputs, value))[0]):
                intervals[name] = interval
    return Result(
        positives=inputs.positives,
        negatives=inputs.negatives,
        unlabelled=inputs.unlabelled,
        confusion=None,
        metrics=values,
        bounds=bounds,
        intervals=intervals,
        ks_band=None,
        hints=[],
        undefined=undefined,
    )


@cache
def _table(*settings: str) -> dict[str, Metric]:
    return {name: metric for name, metric in METRICS.items() if metric.setting in (None, *settings)}


@cache
def _ruled_out(unmet: tuple[Need, ...]) -> dict[str, str]:
    """The metrics that lack something, each with the first of its unmet needs."""
    return {
        name: need.value
        for need in reversed(unmet)
        for name, metric in METRICS.items()
        if need in metric.needs
    }

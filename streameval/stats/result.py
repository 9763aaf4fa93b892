"""From evidence to a Result."""

from functools import cache

from streameval.report import Range, Result
from streameval.stats.advice import advice
from streameval.stats.curves import curves
from streameval.stats.evidence import Evidence, Need
from streameval.stats.metrics import METRICS, ks_band


def measure(evidence: Evidence, *, with_curves: bool = False) -> Result:
    values: dict[str, float | None] = dict.fromkeys(METRICS)
    bounds: dict[str, Range] = {}
    intervals: dict[str, Range] = {}
    undefined: dict[str, str] = {}
    ruled_out = _ruled_out(*evidence.unmet)
    for name, metric in METRICS.items():
        if name in ruled_out:
            undefined[name] = ruled_out[name]
        elif (value := metric.value(evidence)) is None:
            undefined[name] = metric.none_means
        else:
            values[name] = value
            if metric.bounds:
                bounds[name] = metric.bounds(evidence)
            if metric.interval and (interval := metric.interval(evidence, value)):
                intervals[name] = interval
    return Result(
        positives=evidence.positives,
        negatives=evidence.negatives,
        unlabelled=evidence.unlabelled,
        confusion=evidence.confusion,
        metrics=values,
        bounds=bounds,
        intervals=intervals,
        ks_band=None if values["ks"] is None else ks_band(values["ks"]),
        hints=list(advice(evidence, values, bounds, intervals)),
        undefined=undefined,
        curves=curves(evidence) if with_curves else None,
    )


@cache
def _ruled_out(*unmet: Need) -> dict[str, str]:
    """The metrics that lack something, each with the first of its unmet needs."""
    return {
        name: need.value
        for need in reversed(unmet)
        for name, metric in METRICS.items()
        if need in metric.needs
    }

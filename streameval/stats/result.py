"""From evidence to a Result."""

from streameval.report import Range, Result
from streameval.stats.advice import advice
from streameval.stats.curves import curves
from streameval.stats.evidence import Evidence
from streameval.stats.metrics import METRICS, ks_band


def measure(evidence: Evidence, *, with_curves: bool = False) -> Result:
    values: dict[str, float | None] = dict.fromkeys(METRICS)
    bounds: dict[str, Range] = {}
    intervals: dict[str, Range] = {}
    undefined: dict[str, str] = {}
    for name, metric in METRICS.items():
        if unmet := [need for need in evidence.unmet if need in metric.needs]:
            undefined[name] = unmet[0].value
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

"""From a summary to a Result, for a binary model and for one with classes.

Each metric is a row of the table in `metrics.py`, and is computed from `metric_inputs.py`. Those
that need a pass over a histogram, such as AUC and KS, are computed in `metric_loops.py`.
"""

from collections.abc import Mapping
from functools import cache
from math import isnan

from msgspec.structs import replace

from streameval.results import ClassResult, Range, Result
from streameval.sketch.class_summary import AnySummary
from streameval.sketch.summary import Summary
from streameval.stats import blocking
from streameval.stats.advice import advice
from streameval.stats.baseline import Baseline, development
from streameval.stats.curves import Goals, choose_cutoffs, curves
from streameval.stats.maturity import immaturity, unlabelled_scores
from streameval.stats.metric_inputs import (
    TOO_COARSE,
    MetricInputs,
    Need,
    class_inputs,
    whole_if_so,
)
from streameval.stats.metric_loops import Measurement, is_certain
from streameval.stats.metrics import CLASS_METRICS, METRICS, Metric, ks_band
from streameval.stats.multiclass.advice import class_advice, class_hints
from streameval.stats.multiclass.averages import Averages, Undefined, is_macro, mean_errors
from streameval.stats.scoring import Scoring

_SETTINGS = sorted({metric.setting for metric in METRICS.values() if metric.setting})
_MULTICLASS_METRICS = [
    *(name for name, metric in METRICS.items() if not metric.setting),
    *CLASS_METRICS,
]
AT_A_THRESHOLD = ("estimated_precision", "estimated_recall")
_NO_THRESHOLD = "the highest score decides, and no threshold"
_NO_EVENTS = "no event has this class"
_NEED_LABELS = [
    name for name, metric in METRICS.items() if metric.needs_labels and not metric.setting
]


def measured(
    summary: AnySummary,
    scoring: Scoring,
    baseline: Baseline | None = None,
    measurement: Measurement | None = None,
    *,
    curves: bool | str = False,
    goals: Goals | None = None,
    **options: bool,
) -> Result:
    """The result of either kind of model.

    `curves` may name the one class that is to have them. `options` are those of MetricInputs.
    """
    if isinstance(summary, Summary):
        inputs = MetricInputs(summary, scoring, baseline, measurement, **options)
        return measure(inputs, with_curves=bool(curves), goals=goals)
    by_class = class_inputs(summary, scoring, baseline, **options)
    classes = [
        _class_result(name, inputs, scoring.multilabel, curves in (True, name), goals)
        for name, inputs in zip(scoring.classes, by_class, strict=True)
    ]
    result = _averaged(Averages(summary, by_class, classes, scoring.multilabel))
    if not baseline:
        return result
    return replace(result, development=development(baseline, result.metrics, mean_errors(by_class)))


def measure(
    inputs: MetricInputs, *, with_curves: bool = False, goals: Goals | None = None
) -> Result:
    """The result of a binary model, or of one class against the rest."""
    table = _table(*(setting for setting in _SETTINGS if getattr(inputs.scoring, setting)))
    result = replace(measure_only(inputs, table), unlabelled_scores=unlabelled_scores(inputs))
    values, grades = result.metrics, inputs.graded.results if inputs.graded else []
    hints = [*advice(inputs, result), *blocking.hints(inputs)]
    if immature := immaturity(result, inputs.baseline, inputs.scoring.min_per_class):
        hints.append(immature)
    if then := inputs.development_baseline:
        then = blocking.on_the_same_population(then, inputs)
    return replace(
        result,
        confusion=inputs.confusion,
        ks_band=None if values["ks"] is None else ks_band(values["ks"]),
        hints=hints,
        curves=curves(inputs) if with_curves else None,
        cutoffs=choose_cutoffs(inputs, goals) if goals else None,
        grades=grades,
        special=inputs.specials.results(inputs.drift) if inputs.specials else [],
        development=then and development(then, values, inputs.errors, grades, inputs.drift),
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
        blocked=inputs.blocked,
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


def _averaged(averages: Averages) -> Result:
    """The result of a model with classes, from those of each."""
    values: dict[str, float | None] = dict.fromkeys(_MULTICLASS_METRICS)
    bounds, intervals, undefined = {}, {}, {}
    for name in _MULTICLASS_METRICS:
        try:
            values[name] = averages.value(name)
        except Undefined as reason:
            undefined[name] = str(reason)
        if is_macro(name, averages.multilabel) and undefined.get(name) in (None, TOO_COARSE):
            if ends := averages.bounds(name):
                bounds[name] = ends
            if name not in undefined and (ends := averages.interval(name)):
                intervals[name] = ends
    classes, matrix = [*averages.classes], None
    if not averages.multilabel and (weights := averages.summary.weights) is not None:
        matrix = [[*map(whole_if_so, row)] for row in weights.reshape(len(classes), -1).tolist()]
    return Result(
        positives=sum(of_class.positives for of_class in classes),
        negatives=sum(of_class.negatives for of_class in classes),
        unlabelled=sum(of_class.unlabelled for of_class in classes),
        confusion=None,
        metrics=values,
        bounds=bounds,
        intervals=intervals,
        ks_band=None,
        hints=[*class_advice(classes, matrix, values)],
        undefined=undefined,
        classes=classes,
        matrix=matrix,
    )


def _class_result(
    name: str, inputs: MetricInputs, multilabel: bool, with_curves: bool, goals: Goals | None
) -> ClassResult:
    result = measure(inputs, with_curves=with_curves, goals=goals)
    left_out = {} if multilabel else dict.fromkeys(AT_A_THRESHOLD, _NO_THRESHOLD)
    if not result.positives and Need.LABELS not in inputs.unmet:
        left_out |= dict.fromkeys(_NEED_LABELS, _NO_EVENTS)
    confusion, metrics, undefined = result.confusion, result.metrics, result.undefined
    if result.positives and confusion and not confusion.tp + confusion.fp:
        # As in scikit-learn. To call it undefined would flatter a broken model.
        metrics["precision"] = 0.0
        del undefined["precision"]
    return ClassResult(
        name=name,
        positives=result.positives,
        negatives=result.negatives,
        unlabelled=result.unlabelled,
        confusion=replace(confusion, threshold=None) if confusion and not multilabel else confusion,
        metrics=metrics | dict.fromkeys(left_out),
        bounds=result.bounds,
        intervals={key: ends for key, ends in result.intervals.items() if key not in left_out},
        hints=class_hints(result.hints),
        undefined=undefined | left_out,
        cutoffs=result.cutoffs,
        curves=result.curves,
    )

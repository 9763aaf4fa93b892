"""From the summaries of the classes to a Result."""

from collections.abc import Container, Sequence
from datetime import datetime
from statistics import fmean

from msgspec.structs import replace

from streameval.results import ClassResult, Point, Result
from streameval.sketch.class_summary import ClassSummary
from streameval.stats.baseline import Baseline
from streameval.stats.curves import Goals, choose_cutoffs
from streameval.stats.development import development
from streameval.stats.metric_inputs import TOO_COARSE, MetricInputs, Need, whole_if_so
from streameval.stats.metrics import CLASS_METRICS, METRICS
from streameval.stats.multiclass.advice import advice, own_hints
from streameval.stats.multiclass.averages import Averages, Undefined
from streameval.stats.result import measure
from streameval.stats.scoring import Scoring
from streameval.stats.trend import point

_NAMES = [*(name for name, metric in METRICS.items() if not metric.setting), *CLASS_METRICS]
AT_A_THRESHOLD = ("estimated_precision", "estimated_recall")
_NO_THRESHOLD = "the highest score decides, and no threshold"
_GUESSING = 12**-0.5  # the error of an AUC that rests on one event, which gives no estimate
_NO_EVENTS = "no event has this class"
_NEED_LABELS = [
    name for name, metric in METRICS.items() if metric.needs_labels and not metric.setting
]


def class_inputs(
    summary: ClassSummary, scoring: Scoring, baseline: Baseline | None = None, **options: bool
) -> list[MetricInputs]:
    baselines = (baseline.classes.get(name) if baseline else None for name in scoring.classes)
    parts = zip(summary.classes, scoring.of_classes, baselines, strict=True)
    return [
        MetricInputs(of_class, settings, then, None, **options)
        for of_class, settings, then in parts
    ]


def measure_classes(
    summary: ClassSummary,
    scoring: Scoring,
    baseline: Baseline | None = None,
    *,
    curves: Container[str] = (),
    goals: Goals | None = None,
    **options: bool,
) -> Result:
    """`curves` names the classes that are to have them."""
    inputs = class_inputs(summary, scoring, baseline, **options)
    classes = [
        _class_result(name, of_class, scoring.multilabel, name in curves, goals)
        for name, of_class in zip(scoring.classes, inputs, strict=True)
    ]
    averages, values, undefined = Averages(summary, inputs, classes), dict.fromkeys(_NAMES), {}
    for name in _NAMES:
        try:
            values[name] = averages.value(name)
        except Undefined as reason:
            undefined[name] = str(reason)
    bounds, intervals = (
        {
            name: ends
            for name in _NAMES
            if undefined.get(name) in (None, TOO_COARSE) and (ends := averages.ranges(name, kind))
        }
        for kind in ("bounds", "intervals")
    )
    matrix = None
    if not scoring.multilabel and (weights := summary.weights) is not None:
        rows = weights.reshape(len(classes), -1).tolist()
        matrix = [[*map(whole_if_so, row)] for row in rows]
    result = Result(
        positives=sum(of_class.positives for of_class in classes),
        negatives=sum(of_class.negatives for of_class in classes),
        unlabelled=sum(of_class.unlabelled for of_class in classes),
        confusion=None,
        metrics=values,
        bounds=bounds,
        intervals={name: ends for name, ends in intervals.items() if name not in undefined},
        ks_band=None,
        hints=[*advice(classes, matrix, values)],
        undefined=undefined,
        classes=classes,
        matrix=matrix,
    )
    if not baseline:
        return result
    return replace(result, development=development(baseline, values, errors(inputs)))


def errors(inputs: Sequence[MetricInputs]) -> dict[str, float]:
    """The standard errors of the mean Gini and KS are at most the means of the classes' own."""
    ranked = [of_class for of_class in inputs if of_class.positives and of_class.negatives]
    if all(of_class.roc_auc_error is None for of_class in ranked):
        return {}
    return {
        "gini": fmean(2 * (of_class.roc_auc_error or _GUESSING) for of_class in ranked),
        "ks": fmean(of_class.ks_error for of_class in ranked),
    }


def class_point(inputs: Sequence[MetricInputs], time: datetime) -> Point:
    points = [point(of_class, time) for of_class in inputs]
    counts = (
        sum(getattr(of_class, name) for of_class in points)
        for name in ("positives", "negatives", "unlabelled")
    )
    blank = Point(time, next(counts), next(counts), next(counts), None, None, None, None)
    ranked = [of_class for of_class in points if of_class.positives and of_class.negatives]
    if not (ranked and all(of_class.ks_interval for of_class in ranked)):
        return blank
    lows, highs = zip(*(of_class.ks_interval or (0, 1) for of_class in ranked), strict=True)
    return replace(
        blank,
        roc_auc=fmean(of_class.roc_auc or 0 for of_class in ranked),
        roc_auc_error=fmean(of_class.roc_auc_error or _GUESSING for of_class in ranked),
        ks=fmean(of_class.ks or 0 for of_class in ranked),
        ks_interval=(fmean(lows), fmean(highs)),
    )


def _class_result(
    name: str, inputs: MetricInputs, multilabel: bool, with_curves: bool, goals: Goals | None
) -> ClassResult:
    result = measure(inputs, with_curves=with_curves)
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
        hints=own_hints(result.hints),
        undefined=undefined | left_out,
        cutoffs=choose_cutoffs(inputs, goals) if goals else None,
        curves=result.curves,
    )

"""From the summaries of the classes to a Result."""

from collections.abc import Container, Sequence
from datetime import datetime
from statistics import fmean

from msgspec.structs import replace

from streameval.results import ClassResult, Point, Result
from streameval.sketch.class_summary import ClassSummary
from streameval.stats.baseline import Baseline
from streameval.stats.cutoffs import Goals, choose_cutoffs
from streameval.stats.development import development
from streameval.stats.metric_inputs import MetricInputs, Need, whole_if_so
from streameval.stats.metrics import CLASS_METRICS, METRICS
from streameval.stats.multiclass.advice import advice, own_hints
from streameval.stats.multiclass.averages import Averages, Undefined
from streameval.stats.result import measure
from streameval.stats.scoring import Scoring
from streameval.stats.trend import point

_NAMES = [*(name for name, each in METRICS.items() if not each.setting), *CLASS_METRICS]
AT_A_THRESHOLD = ("estimated_precision", "estimated_recall")
_NO_THRESHOLD = "the highest score decides, and no threshold"
_GUESSING = 12**-0.5  # the error of an AUC that rests on one event, which gives no estimate
_NO_EVENTS = "no event has this class"
_NEED_LABELS = [name for name, each in METRICS.items() if each.needs_labels and not each.setting]


def class_inputs(
    summary: ClassSummary, scoring: Scoring, baseline: Baseline | None = None, **options: bool
) -> list[MetricInputs]:
    baselines = (baseline.classes.get(name) if baseline else None for name in scoring.classes)
    parts = zip(summary.classes, scoring.of_classes, baselines, strict=True)
    return [MetricInputs(own, settings, then, **options) for own, settings, then in parts]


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
        _class_result(name, each, scoring.multilabel, name in curves, goals)
        for name, each in zip(scoring.classes, inputs, strict=True)
    ]
    averages, values, undefined = Averages(summary, inputs, classes), dict.fromkeys(_NAMES), {}
    for name in _NAMES:
        try:
            values[name] = averages.value(name)
        except Undefined as reason:
            undefined[name] = str(reason)
    bounds, intervals = (
        {n: ends for n in _NAMES if n not in undefined and (ends := averages.ranges(n, kind))}
        for kind in ("bounds", "intervals")
    )
    matrix = None
    if not scoring.multilabel and (weights := summary.weights) is not None:
        rows = weights.reshape(len(classes), -1).tolist()
        matrix = [[*map(whole_if_so, row)] for row in rows]
    result = Result(
        positives=sum(each.positives for each in classes),
        negatives=sum(each.negatives for each in classes),
        unlabelled=sum(each.unlabelled for each in classes),
        confusion=None,
        metrics=values,
        bounds=bounds,
        intervals=intervals,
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
    ranked = [each for each in inputs if each.positives and each.negatives]
    if all(each.roc_auc_error is None for each in ranked):
        return {}
    return {
        "gini": fmean(2 * (each.roc_auc_error or _GUESSING) for each in ranked),
        "ks": fmean(each.ks_error for each in ranked),
    }


def class_point(inputs: Sequence[MetricInputs], time: datetime) -> Point:
    points = [point(each, time) for each in inputs]
    counts = (sum(getattr(p, n) for p in points) for n in ("positives", "negatives", "unlabelled"))
    blank = Point(time, next(counts), next(counts), next(counts), None, None, None, None)
    if not (ranked := [each for each in points if each.ks_interval]):
        return blank
    lows, highs = zip(*(each.ks_interval or (0, 1) for each in ranked), strict=True)
    return replace(
        blank,
        roc_auc=fmean(each.roc_auc or 0 for each in ranked),
        roc_auc_error=fmean(each.roc_auc_error or _GUESSING for each in ranked),
        ks=fmean(each.ks or 0 for each in ranked),
        ks_interval=(fmean(lows), fmean(highs)),
    )


def _class_result(
    name: str, inputs: MetricInputs, multilabel: bool, with_curves: bool, goals: Goals | None
) -> ClassResult:
    own = measure(inputs, with_curves=with_curves)
    left_out = {} if multilabel else dict.fromkeys(AT_A_THRESHOLD, _NO_THRESHOLD)
    if not own.positives and Need.LABELS not in inputs.unmet:
        left_out |= dict.fromkeys(_NEED_LABELS, _NO_EVENTS)
    confusion, metrics, undefined = own.confusion, own.metrics, own.undefined
    if own.positives and confusion and not confusion.tp + confusion.fp:
        # As in scikit-learn. To call it undefined would flatter a broken model.
        metrics["precision"] = 0.0
        del undefined["precision"]
    return ClassResult(
        name=name,
        positives=own.positives,
        negatives=own.negatives,
        unlabelled=own.unlabelled,
        confusion=replace(confusion, threshold=None) if confusion and not multilabel else confusion,
        metrics=metrics | dict.fromkeys(left_out),
        bounds=own.bounds,
        intervals={key: ends for key, ends in own.intervals.items() if key not in left_out},
        hints=own_hints(own.hints),
        undefined=undefined | left_out,
        cutoffs=choose_cutoffs(inputs, goals) if goals else None,
        curves=own.curves,
    )

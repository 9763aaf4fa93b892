"""A hint for each classic mistake with a binary model, or in pooling its segments."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from streameval.errors import shown
from streameval.results import Hint, Result
from streameval.sketch.histogram import Histogram
from streameval.sketch.sums import PREDICTED_POSITIVES
from streameval.stats.maturity import SLIGHT_MISS
from streameval.stats.metric_inputs import MetricInputs, Need
from streameval.stats.metrics import METRICS, ks_band

COARSE = 0.01  # bounds wider than this are pointed out
_AS_HIGH = 0.05  # by which KS may pass that of its reference, and be no news
_RARE = 0.05
_POOLING_LOSS = 0.02  # of AUC by pooling, past which it is pointed out
SCALE_METRICS = ("roc_auc", "ks_threshold", "brier")  # what the check reads of a segment
_SENTINELS = {sign * (10**digits - 1) for sign in (1, -1) for digits in range(2, 10)}


def advice(inputs: MetricInputs, result: Result) -> Iterator[Hint]:
    metrics, rows = result.metrics, inputs.rows
    auc, ks, prevalence = metrics["roc_auc"], metrics["ks"], metrics["prevalence"]
    accuracy, majority = metrics["accuracy"], metrics["majority_accuracy"]
    fewest, name = min((inputs.positives, "positives"), (inputs.negatives, "negatives"))
    if prevalence is not None and fewest < inputs.scoring.min_per_class:
        needed = inputs.scoring.min_per_class
        message = f"Too few {name} to judge: {fewest}, where a verdict needs {needed}."
        if inputs.positives >= needed and inputs.unlabelled and not inputs.negatives:
            message += " If only positives get a label, set missing_label: negative."
        yield Hint("too_few", message)
    if auc is not None and result.intervals.get("roc_auc", (0, 1))[1] < 0.5:
        yield Hint(
            "reversed",
            f"The scores look reversed (AUC {auc:.3f}): check their direction "
            "(higher_is_positive, --lower-is-positive) and which label is positive.",
        )
    if auc is not None and len(rows.low) == 1 and rows.low[0] == rows.high[0]:
        yield Hint(
            "constant",
            f"Every score is {rows.low[0]:g}: check the model, or that a workbook's "
            "formulas were calculated before it was saved.",
        )
    if len(rows.low) == 2 and [*rows.low] == [*rows.high] == [0, 1]:
        yield Hint(
            "hard_scores",
            "Every score is 0 or 1, so these look like predicted classes, which hide most of the "
            "ranking: send the probability of the positive class (for KServe's scikit-learn "
            "server, set PREDICT_PROBA to true).",
        )
    usual = inputs.development_baseline.value("ks") if inputs.development_baseline else None
    if ks is not None and ks_band(ks) == "suspicious" and ks > (usual or 0) + _AS_HIGH:
        yield Hint("leakage", f"KS {ks:.3f} is suspiciously high: look for label leakage.")
    if prevalence and prevalence < _RARE:
        yield Hint(
            "rare_positives",
            f"Positives are rare ({100 * prevalence:.2g}%): read the PR curve and average "
            "precision before ROC and accuracy.",
        )
    elif auc is not None and accuracy is not None and majority and accuracy <= majority:
        yield Hint(
            "majority",
            f"Accuracy ({accuracy:.1%}) is no better than always guessing the larger class "
            f"({majority:.1%}): judge the threshold by precision and recall.",
        )
    if sentinel := _sentinel(rows):
        yield Hint(
            "sentinel",
            f"The score {sentinel:g} looks like a code for a missing value, and is ranked like any "
            "other: name it in the setting special_scores, to count it apart.",
        )
    if Need.THRESHOLD in inputs.unmet:
        yield Hint(
            "no_threshold",
            "Scores leave [0, 1], so precision, recall and the confusion matrix need a "
            "threshold (threshold, --threshold).",
        )
    yield from _of_calibration(inputs, result)
    if inputs.money and inputs.money.missing and inputs.money.total:
        yield Hint(
            "missing_amounts",
            f"{inputs.money.missing:,} of the {inputs.positives:,} positives have no amount, and "
            "play no part in amount recall.",
        )
    for metric, (low, high) in result.bounds.items():
        if high - low > COARSE and metric != "gini":
            yield Hint(
                "coarse_bins",
                f"{METRICS[metric].title} is only certain to lie in {low:.3f} to {high:.3f}, as "
                "many scores share a histogram row: raise bins, or get the value with --exact.",
            )


def _of_calibration(inputs: MetricInputs, result: Result) -> Iterator[Hint]:
    """Only where a setting shows that the scores are used as probabilities."""
    ratio, ends = result.metrics["calibration_ratio"], result.intervals.get("calibration_ratio")
    if (inputs.scoring.points or inputs.scoring.grades) and ratio and ends:
        has_enough = min(inputs.positives, inputs.negatives) >= inputs.scoring.min_per_class
        is_sure = has_enough and not ends[0] <= 1 <= ends[1]
        if is_sure and max(ratio, 1 / ratio) > SLIGHT_MISS:
            yield Hint(
                "miscalibrated",
                f"The scores {'understate' if ratio < 1 else 'overstate'} risk: they predict "
                f"{100 * inputs.mean(PREDICTED_POSITIVES):.3g}% positives, against "
                f"{100 * inputs.mean(PREDICTED_POSITIVES) / ratio:.3g}% observed.",
            )
    if (
        inputs.graded
        and len(inputs.rows.low) > 50
        and sum(grade.share > 0 for grade in inputs.graded.results) == 1
    ):
        yield Hint(
            "one_grade", "Every score lies in one grade: give the edges in the score's units."
        )


def _sentinel(rows: Histogram) -> float | None:
    """A run of nines at either end, which lies further from the other scores than they spread."""
    if len(rows.low) > 2:
        for end, near, far in ((0, 1, -1), (-1, -2, 0)):
            if (score := float(rows.low[end])) in _SENTINELS:
                neighbour = float(rows.low[near])
                if abs(score - neighbour) > abs(neighbour - float(rows.low[far])):
                    return score
    return None


def with_scales_checked(whole: Result, segments: Sequence[Result], min_per_class: int) -> Result:
    by_field = defaultdict[str, list[Result]](list)
    for result in segments:
        is_large = min(result.positives, result.negatives) >= min_per_class
        if result.segment and is_large and not result.classes and "roc_auc" in result.intervals:
            by_field[result.segment.field].append(result)
    for field, results in by_field.items():
        if len(results) > 1 and (
            evidence := _differing_units(results) or _lost_by_pooling(whole, results)
        ):
            message = (
                f"The segments of {shown(field)} are on different score scales, so the pooled "
                f"figures mislead: {evidence}. Read each alone, and see whether one has broken or "
                "is a new release that needs a version."
            )
            return replace(whole, hints=[*whole.hints, Hint("mixed_scales", message)])
    return whole


def _differing_units(segments: Sequence[Result]) -> str | None:
    """One has probabilities, and another its best cut-off far outside them."""
    cutoffs = [abs(segment.metrics["ks_threshold"] or 0) for segment in segments]
    has_probabilities = any(
        segment.undefined.get("brier") != Need.PROBABILITIES and 0 < cutoff <= 1
        for segment, cutoff in zip(segments, cutoffs, strict=True)
    )
    return "only some have probabilities" if has_probabilities and max(cutoffs) > 2 else None


def _lost_by_pooling(whole: Result, segments: Sequence[Result]) -> str | None:
    """Pooling segments that differ in risk adds to AUC. It takes away only if their scores differ
    in what they mean."""
    if (pooled := whole.metrics["roc_auc"]) is None or "roc_auc" not in whole.intervals:
        return None
    low, high = whole.intervals["roc_auc"]
    sizes = [1 / (1 / segment.positives + 1 / segment.negatives) for segment in segments]
    aucs = [segment.metrics["roc_auc"] or 0 for segment in segments]
    within = sum(size * auc for size, auc in zip(sizes, aucs, strict=True)) / sum(sizes)
    is_most = sum(segment.positives for segment in segments) >= 0.9 * whole.positives
    if is_most and within - whole.bounds["roc_auc"][1] > max(_POOLING_LOSS, high - low):
        return f"AUC is {pooled:.2f} pooled and {within:.2f} within them"
    return None

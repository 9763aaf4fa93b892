"""A line of advice for each classic mistake, only when it applies."""

from collections.abc import Iterator

from streameval.results import Hint, Range
from streameval.sketch.histogram import Histogram
from streameval.stats.maturity import SLIGHT_MISS
from streameval.stats.metric_inputs import MetricInputs, Need
from streameval.stats.metrics import METRICS, ks_band

COARSE = 0.01  # bounds wider than this are pointed out
_RARE = 0.05
_SENTINELS = {sign * (10**digits - 1) for sign in (1, -1) for digits in range(2, 10)}


def advice(
    inputs: MetricInputs,
    metrics: dict[str, float | None],
    bounds: dict[str, Range],
    intervals: dict[str, Range],
) -> Iterator[Hint]:
    auc, ks, prevalence = metrics["roc_auc"], metrics["ks"], metrics["prevalence"]
    accuracy, majority = metrics["accuracy"], metrics["majority_accuracy"]
    fewest, name = min((inputs.positives, "positives"), (inputs.negatives, "negatives"))
    if prevalence is not None and fewest < inputs.scoring.min_per_class:
        yield Hint(
            "too_few",
            f"Too few {name} to judge: {fewest}, where a verdict needs "
            f"{inputs.scoring.min_per_class}.",
        )
    if auc is not None and intervals.get("roc_auc", (auc, auc))[1] < 0.5:
        yield Hint(
            "reversed",
            f"The scores look reversed (AUC {auc:.3f}): check their direction "
            "(higher_is_positive, --lower-is-positive) and which label is positive.",
        )
    if auc is not None and len(inputs.rows.low) == 1 and inputs.rows.low[0] == inputs.rows.high[0]:
        yield Hint(
            "constant",
            f"Every score is {inputs.rows.low[0]:g}: check the model, or that a workbook's "
            "formulas were calculated before it was saved.",
        )
    if len(inputs.rows.low) == 2 and [*inputs.rows.low] == [*inputs.rows.high] == [0, 1]:
        yield Hint(
            "hard_scores",
            "Every score is 0 or 1, so these look like predicted classes, which hide most of the "
            "ranking: send the probability of the positive class (for KServe's scikit-learn "
            "server, set PREDICT_PROBA to true).",
        )
    if ks is not None and ks_band(ks) == "suspicious":
        yield Hint("leakage", f"KS {ks:.3f} is suspiciously high: look for label leakage.")
    if prevalence and prevalence < _RARE:
        yield Hint(
            "rare_positives",
            f"Positives are rare ({100 * prevalence:.2g}%): read the PR curve and average "
            "precision before ROC.",
        )
    if auc is not None and accuracy is not None and majority and accuracy <= majority:
        yield Hint(
            "majority",
            f"Accuracy ({accuracy:.1%}) is no better than always guessing the larger class "
            f"({majority:.1%}).",
        )
    if sentinel := _sentinel(inputs.rows):
        yield Hint(
            "sentinel",
            f"The score {sentinel:g} looks like a code for a missing value, and is ranked like any "
            "other: the setting score_range would reject it.",
        )
    if Need.THRESHOLD in inputs.unmet:
        yield Hint(
            "no_threshold",
            "Scores leave [0, 1], so precision, recall and the confusion matrix need a "
            "threshold (threshold, --threshold).",
        )
    yield from _of_calibration(
        inputs, metrics["calibration_ratio"], intervals.get("calibration_ratio")
    )
    if inputs.money and inputs.money.missing and inputs.money.total:
        yield Hint(
            "missing_amounts",
            f"{inputs.money.missing:,} of the {inputs.positives:,} positives have no amount, and "
            "play no part in amount recall.",
        )
    for metric, (low, high) in bounds.items():
        if high - low > COARSE and metric != "gini":
            yield Hint(
                "coarse_bins",
                f"{METRICS[metric].title} is only certain to lie in {low:.3f} to {high:.3f}, as "
                "many scores share a histogram row: raise bins, or get the value with --exact.",
            )


def _of_calibration(
    inputs: MetricInputs, ratio: float | None, ends: Range | None
) -> Iterator[Hint]:
    """Only where a setting shows that the scores are used as probabilities."""
    if (inputs.scoring.points or inputs.scoring.grades) and ratio and ends:
        is_sure = not ends[0] <= 1 <= ends[1] and inputs.positives >= inputs.scoring.min_per_class
        if is_sure and max(ratio, 1 / ratio) > SLIGHT_MISS:
            yield Hint(
                "miscalibrated",
                f"The scores {'understate' if ratio < 1 else 'overstate'} risk: they predict "
                f"{100 * inputs.losses[2]:.3g}% positives, against "
                f"{100 * inputs.losses[2] / ratio:.3g}% observed.",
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

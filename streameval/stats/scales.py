"""Whether a score means the same in each segment, so that they can be pooled."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from streameval.errors import shown
from streameval.results import Hint, Result
from streameval.stats.metric_inputs import Need

_LOSS = 0.02  # of AUC by pooling, past which it is pointed out
SCALE_METRICS = ("roc_auc", "ks_threshold", "brier")  # what the check reads of a segment


def with_scales_checked(whole: Result, segments: Sequence[Result], min_per_class: int) -> Result:
    by_field = defaultdict[str, list[Result]](list)
    for result in segments:
        is_large = min(result.positives, result.negatives) >= min_per_class
        if result.segment and is_large and not result.classes and "roc_auc" in result.intervals:
            by_field[result.segment.field].append(result)
    for field, results in by_field.items():
        if len(results) > 1 and (evidence := _units(results) or _loss(whole, results)):
            message = (
                f"The segments of {shown(field)} are on different score scales, so the pooled "
                f"figures mislead: {evidence}. Read each alone, and see whether one has broken or "
                "is a new release that should be a model of its own."
            )
            return replace(whole, hints=[*whole.hints, Hint("mixed_scales", message)])
    return whole


def _units(segments: Sequence[Result]) -> str | None:
    """One has probabilities, and another its best cut-off far outside them."""
    cutoffs = [abs(segment.metrics["ks_threshold"] or 0) for segment in segments]
    has_probabilities = any(
        segment.undefined.get("brier") != Need.PROBABILITIES and 0 < cutoff <= 1
        for segment, cutoff in zip(segments, cutoffs, strict=True)
    )
    return "only some have probabilities" if has_probabilities and max(cutoffs) > 2 else None


def _loss(whole: Result, segments: Sequence[Result]) -> str | None:
    """Pooling segments that differ in risk adds to AUC. It takes away only if their scores differ
    in what they mean."""
    if (pooled := whole.metrics["roc_auc"]) is None or "roc_auc" not in whole.intervals:
        return None
    low, high = whole.intervals["roc_auc"]
    sizes = [1 / (1 / segment.positives + 1 / segment.negatives) for segment in segments]
    aucs = [segment.metrics["roc_auc"] or 0 for segment in segments]
    within = sum(size * auc for size, auc in zip(sizes, aucs, strict=True)) / sum(sizes)
    is_most = sum(segment.positives for segment in segments) >= 0.9 * whole.positives
    if is_most and within - whole.bounds["roc_auc"][1] > max(_LOSS, high - low):
        return f"AUC is {pooled:.2f} pooled and {within:.2f} within them"
    return None

"""What the later scores show as a whole, where no field accounts for a change."""

import numpy as np

from streameval.explanations.fields import has_grown
from streameval.explanations.period import Pair, Period
from streameval.explanations.yardstick import AUC
from streameval.sketch.arrays import Mask
from streameval.stats.features import quantiles


def reversed_auc(pair: Pair) -> float | None:
    """The later ROC AUC, if the scores now rank the wrong way.

    A fallback that takes mostly the positives can pull the AUC below a half by itself.
    """
    before, after = pair
    auc = AUC.measured(after) if pair.can_be_judged else None
    if not auc or auc.value + 2 * auc.error >= 0.47:
        return None
    untied = AUC.value(after.where(~_has_commonest_score(after)))
    return auc.value if (untied or 0) < 0.5 < (AUC.value(before) or 0) else None


def fallback_share(pair: Pair) -> float | None:
    """The share of the commonest later score, if far more scores are alike than were."""
    was, now = (float(_has_commonest_score(period).mean()) for period in pair)
    return now if now > was + 0.1 else None


def cap(pair: Pair) -> tuple[float, float] | None:
    """The score at which the later ones are cut off at either end, and the share that has it.
    About as many had it or lay beyond it before. If nearly all have it, that is a fallback."""
    for sign in (1, -1):
        earlier, later = (sign * period.scores for period in pair)
        beyond = np.average(earlier > later.max(), weights=pair.before.weights)
        was = np.average(earlier >= later.max(), weights=pair.before.weights)
        now = float(np.average(later == later.max(), weights=pair.after.weights))
        if beyond > 0.05 and now < 0.95 and 2 / 3 < now / was < 3 / 2:
            return float(sign * later.max()), now
    return None


def are_saturated(pair: Pair) -> bool:
    """Whether many scores are now pressed against 0 or 1, as by an input that is too large."""
    was, now = (
        np.minimum(np.abs(period.scores), np.abs(1 - np.abs(period.scores))) for period in pair
    )
    return bool(np.mean(now < 1e-6) > np.mean(was < 1e-6) + 0.1)


def new_flag_rates(pair: Pair) -> tuple[float, float] | None:
    """The earlier and the later, if the earlier cut-off would clearly have given another."""
    if "flagged" not in pair.after.columns:
        return None
    was, now = (
        float(np.average(period.columns["flagged"], weights=period.weights)) for period in pair
    )
    cut_off = quantiles(pair.before.scores, pair.before.weights, np.array([1 - was]))
    is_over = pair.after.scores > cut_off.max(initial=-np.inf)
    due, sizes = (
        float(np.average(is_over, weights=pair.after.weights)),
        [period.size for period in pair],
    )
    has_moved = has_grown(due, now, *sizes) or has_grown(now, due, *sizes)
    return (was, now) if has_moved and abs(now - due) > abs(now - was) / 2 else None


def _has_commonest_score(period: Period) -> Mask:
    scores, counts = np.unique(period.some.scores, return_counts=True)
    chosen: Mask = period.scores == scores[counts.argmax()]
    return chosen

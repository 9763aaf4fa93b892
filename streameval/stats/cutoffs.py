"""Choosing a threshold, by each of the usual goals."""

from dataclasses import dataclass
from math import inf, nextafter

import numpy as np

from streameval.errors import StreamevalError
from streameval.results import Cutoff
from streameval.stats.arguments import Limits
from streameval.stats.measure import ratio
from streameval.stats.metric_inputs import MetricInputs, whole_if_so
from streameval.stats.ranking import ROUNDING, first_best

_SHARE = Limits(5e-324, 1, "a share above 0 and up to 1, such as 0.9")
_COST = Limits(1e-50, 1e50, "a number above 0")
_NOTHING = -1  # the row before the first: a threshold that flags no event


@dataclass(frozen=True)
class Goals:
    min_recall: float | None = None
    min_precision: float | None = None
    cost_fp: float | None = None
    cost_fn: float | None = None

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            if value is not None:
                limits = _COST if name.startswith("cost") else _SHARE
                object.__setattr__(self, name, limits.one(value, name))
        if (self.cost_fp is None) != (self.cost_fn is None):
            raise StreamevalError("give both costs: of a false positive and of a false negative")


def choose_cutoffs(inputs: MetricInputs, goals: Goals) -> dict[str, Cutoff | None]:
    """Of thresholds that are equally good, the strictest."""
    rows: dict[str, int | None] = dict.fromkeys(["ks", "f_beta", "break_even"])
    ranking, both = inputs.ranking, inputs.positives and inputs.negatives
    if both:
        beta2 = inputs.scoring.beta**2
        rows["ks"] = inputs.ks_row
        rows["f_beta"] = first_best(
            (1 + beta2) * ranking.tp / (beta2 * ranking.p + ranking.tp + ranking.fp)
        )
        rows["break_even"] = first_best(
            -np.abs(ranking.tp + ranking.fp - ranking.p) / (ranking.p + ranking.n)
        )
    if goals.min_recall:
        enough = both and ranking.tp >= (goals.min_recall - ROUNDING) * ranking.p
        rows["min_recall"] = int(np.argmax(enough)) if both else None
    if goals.min_precision:
        precise = np.flatnonzero(ranking.precision >= goals.min_precision - ROUNDING)
        rows["min_precision"] = int(precise[-1]) if both and len(precise) else None
    if goals.cost_fp and goals.cost_fn:
        savings = np.append(0, goals.cost_fn * ranking.tp - goals.cost_fp * ranking.fp)
        scale = goals.cost_fn * ranking.p + goals.cost_fp * ranking.n
        rows["least_cost"] = _NOTHING + first_best(savings / scale) if both else None
    return {
        goal: None if row is None else _cutoff(inputs, row, goals) for goal, row in rows.items()
    }


def _cutoff(inputs: MetricInputs, row: int, goals: Goals) -> Cutoff:
    ranking = inputs.ranking
    if row != _NOTHING:
        threshold = float(ranking.threshold[row])
    elif inputs.scoring.higher_is_positive:
        threshold = nextafter(ranking.high[0], inf)
    else:
        threshold = nextafter(ranking.low[0], -inf)
    tp, fp, fn, tn = (
        whole_if_so(float(weights[rows].sum()))
        for rows in (slice(row + 1), slice(row + 1, None))
        for weights in (ranking.positives, ranking.negatives)
    )
    cost = goals.cost_fp * fp + goals.cost_fn * fn if goals.cost_fp and goals.cost_fn else None
    return Cutoff(threshold, tp, fp, fn, tn, ratio(tp, tp + fp), tp / (tp + fn), cost)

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
    r, both = inputs.ranking, inputs.positives and inputs.negatives
    if both:
        beta2 = inputs.scoring.beta**2
        rows["ks"] = r.ks_row
        rows["f_beta"] = first_best((1 + beta2) * r.tp / (beta2 * r.p + r.tp + r.fp))
        rows["break_even"] = first_best(-np.abs(r.tp + r.fp - r.p) / (r.p + r.n))
    if goals.min_recall:
        enough = both and r.tp >= (goals.min_recall - ROUNDING) * r.p
        rows["min_recall"] = int(np.argmax(enough)) if both else None
    if goals.min_precision:
        precise = np.flatnonzero(r.precision >= goals.min_precision - ROUNDING)
        rows["min_precision"] = int(precise[-1]) if both and len(precise) else None
    if goals.cost_fp and goals.cost_fn:
        savings = np.append(0, goals.cost_fn * r.tp - goals.cost_fp * r.fp)
        scale = goals.cost_fn * r.p + goals.cost_fp * r.n
        rows["least_cost"] = _NOTHING + first_best(savings / scale) if both else None
    return {
        goal: None if row is None else _cutoff(inputs, row, goals) for goal, row in rows.items()
    }


def _cutoff(inputs: MetricInputs, row: int, goals: Goals) -> Cutoff:
    r = inputs.ranking
    if row != _NOTHING:
        threshold = float(r.threshold[row])
    elif inputs.scoring.higher_is_positive:
        threshold = nextafter(r.high[0], inf)
    else:
        threshold = nextafter(r.low[0], -inf)
    tp, fp, fn, tn = (
        whole_if_so(float(weights[rows].sum()))
        for rows in (slice(row + 1), slice(row + 1, None))
        for weights in (r.positives, r.negatives)
    )
    cost = goals.cost_fp * fp + goals.cost_fn * fn if goals.cost_fp and goals.cost_fn else None
    return Cutoff(threshold, tp, fp, fn, tn, ratio(tp, tp + fp), tp / (tp + fn), cost)

"""The curves and the gains table of a ranking, and the thresholds that meet each usual goal."""

from dataclasses import dataclass
from math import inf, nextafter

import numpy as np
from msgspec.structs import astuple

from streameval.errors import StreamevalError
from streameval.results import Band, CalibrationPoint, Curves, Cutoff
from streameval.sketch.arrays import Ints
from streameval.stats.arguments import Limits
from streameval.stats.measure import ratio
from streameval.stats.metric_inputs import MetricInputs, Need, whole_if_so
from streameval.stats.ranking import ROUNDING, Ranking, decile_ends, first_best

_POINTS = 20_000
_SHARE = Limits(5e-324, 1, "a share above 0 and up to 1, such as 0.9")
_COST = Limits(1e-50, 1e50, "a number above 0")
_NOTHING = -1  # the row before the first: a threshold that flags no event


def curves(inputs: MetricInputs) -> Curves:
    ranking = inputs.ranking
    ends = decile_ends(ranking.positives + ranking.negatives)
    rows = _listed(inputs)
    return Curves(
        higher_is_positive=inputs.scoring.higher_is_positive,
        threshold=ranking.threshold[rows].tolist(),
        tp=ranking.tp[rows].tolist(),
        fp=ranking.fp[rows].tolist(),
        tpr=(ranking.tp[rows] / ranking.p).tolist() if ranking.p else [],
        fpr=(ranking.fp[rows] / ranking.n).tolist() if ranking.n else [],
        gap=ranking.gap[rows].tolist() if ranking.p and ranking.n else [],
        precision=ranking.precision[rows].tolist(),
        calibration=[] if Need.PROBABILITIES in inputs.unmet else _calibration(inputs, ends),
        gains=_gains(ranking, ends),
        drift=inputs.drift,
        points=astuple(inputs.scoring.points) if inputs.scoring.points else None,
        max_fpr=inputs.scoring.max_fpr,
    )


def _listed(inputs: MetricInputs) -> Ints:
    """Every row; or, of very many unbinned ones, even steps and the row of KS."""
    ranking = inputs.ranking
    if not inputs.unbinned or len(ranking.tp) <= _POINTS:
        return np.arange(len(ranking.tp))
    steps = np.linspace(0, len(ranking.tp) - 1, _POINTS).astype(np.int64)
    return np.union1d(steps, [inputs.ks_row or 0]).astype(np.int64)


def _gains(ranking: Ranking, ends: Ints) -> list[Band]:
    bands = []
    for rows, last in zip(_deciles(ends), ends.tolist(), strict=True):
        positives = float(ranking.positives[rows].sum())
        negatives = float(ranking.negatives[rows].sum())
        tp, fp = float(ranking.tp[last]), float(ranking.fp[last])
        rate = positives / (positives + negatives)
        band = Band(
            low=float(ranking.low[rows].min()),
            high=float(ranking.high[rows].max()),
            positives=whole_if_so(positives),
            negatives=whole_if_so(negatives),
            positive_rate=rate,
            population_share=(tp + fp) / (ranking.p + ranking.n),
            positive_share=ratio(tp, ranking.p),
            negative_share=ratio(fp, ranking.n),
            ks=float(ranking.gap[last]) if ranking.p and ranking.n else None,
            lift=ratio(rate * (ranking.p + ranking.n), ranking.p),
        )
        bands.append(band)
    return bands


def _calibration(inputs: MetricInputs, ends: Ints) -> list[CalibrationPoint]:
    """By decile and not by equal width, which would put a rare-event model in one point."""
    ranking = inputs.ranking
    weights = ranking.positives + ranking.negatives
    chances = inputs.probabilities(ranking.low / 2 + ranking.high / 2)
    return [
        CalibrationPoint(
            float(np.average(chances[rows], weights=weights[rows])),
            float(ranking.positives[rows].sum() / weights[rows].sum()),
        )
        for rows in reversed(_deciles(ends))
    ]


def _deciles(ends: Ints) -> list[slice]:
    stops = (ends + 1).tolist()
    return list(map(slice, [0, *stops], stops))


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

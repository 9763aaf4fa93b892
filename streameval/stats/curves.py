"""The curves and the gains table of a model, and the thresholds that meet each usual goal."""

from dataclasses import dataclass
from math import inf, nextafter

import numpy as np
from msgspec.structs import astuple

from streameval.errors import StreamevalError
from streameval.results import Band, CalibrationPoint, Curves, Cutoff
from streameval.sketch.arrays import Ints
from streameval.stats.arguments import Limits
from streameval.stats.cutoff_counts import ROUNDING, CutoffCounts, decile_ends, first_best
from streameval.stats.metric_inputs import MetricInputs, Need, whole_if_so
from streameval.stats.metrics import ratio

_POINTS = 20_000
_SHARE = Limits(5e-324, 1, "a share above 0 and up to 1, such as 0.9")
_COST = Limits(1e-50, 1e50, "a number above 0")
_NOTHING = -1  # the row before the first: a threshold that flags no event


def curves(inputs: MetricInputs) -> Curves:
    cutoffs = inputs.cutoffs
    ends = decile_ends(cutoffs.positives + cutoffs.negatives)
    rows = _listed(inputs)
    return Curves(
        higher_is_positive=inputs.scoring.higher_is_positive,
        threshold=cutoffs.threshold[rows].tolist(),
        tp=cutoffs.tp[rows].tolist(),
        fp=cutoffs.fp[rows].tolist(),
        tpr=(cutoffs.tp[rows] / cutoffs.p).tolist() if cutoffs.p else [],
        fpr=(cutoffs.fp[rows] / cutoffs.n).tolist() if cutoffs.n else [],
        gap=cutoffs.gap[rows].tolist() if cutoffs.p and cutoffs.n else [],
        precision=cutoffs.precision[rows].tolist(),
        calibration=[] if Need.PROBABILITIES in inputs.unmet else _calibration(inputs, ends),
        gains=_gains(cutoffs, ends),
        drift=inputs.drift,
        points=astuple(inputs.scoring.points) if inputs.scoring.points else None,
        max_fpr=inputs.scoring.max_fpr,
    )


def _listed(inputs: MetricInputs) -> Ints:
    """Every row; or, of very many unbinned ones, even steps and the row of KS."""
    cutoffs = inputs.cutoffs
    if not inputs.unbinned or len(cutoffs.tp) <= _POINTS:
        return np.arange(len(cutoffs.tp))
    steps = np.linspace(0, len(cutoffs.tp) - 1, _POINTS).astype(np.int64)
    return np.union1d(steps, [inputs.ks_row or 0]).astype(np.int64)


def _gains(cutoffs: CutoffCounts, ends: Ints) -> list[Band]:
    bands = []
    for rows, last in zip(_deciles(ends), ends.tolist(), strict=True):
        positives = float(cutoffs.positives[rows].sum())
        negatives = float(cutoffs.negatives[rows].sum())
        tp, fp = float(cutoffs.tp[last]), float(cutoffs.fp[last])
        rate = positives / (positives + negatives)
        band = Band(
            low=float(cutoffs.low[rows].min()),
            high=float(cutoffs.high[rows].max()),
            positives=whole_if_so(positives),
            negatives=whole_if_so(negatives),
            positive_rate=rate,
            population_share=(tp + fp) / (cutoffs.p + cutoffs.n),
            positive_share=ratio(tp, cutoffs.p),
            negative_share=ratio(fp, cutoffs.n),
            ks=float(cutoffs.gap[last]) if cutoffs.p and cutoffs.n else None,
            lift=ratio(rate * (cutoffs.p + cutoffs.n), cutoffs.p),
        )
        bands.append(band)
    return bands


def _calibration(inputs: MetricInputs, ends: Ints) -> list[CalibrationPoint]:
    """By decile and not by equal width, which would put a rare-event model in one point."""
    cutoffs = inputs.cutoffs
    weights = cutoffs.positives + cutoffs.negatives
    chances = inputs.probabilities(cutoffs.low / 2 + cutoffs.high / 2)
    return [
        CalibrationPoint(
            float(np.average(chances[rows], weights=weights[rows])),
            float(cutoffs.positives[rows].sum() / weights[rows].sum()),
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
    cutoffs, both = inputs.cutoffs, inputs.positives and inputs.negatives
    if both:
        beta2 = inputs.scoring.beta**2
        rows["ks"] = inputs.ks_row
        rows["f_beta"] = first_best(
            (1 + beta2) * cutoffs.tp / (beta2 * cutoffs.p + cutoffs.tp + cutoffs.fp)
        )
        rows["break_even"] = first_best(
            -np.abs(cutoffs.tp + cutoffs.fp - cutoffs.p) / (cutoffs.p + cutoffs.n)
        )
    if goals.min_recall:
        enough = cutoffs.tp >= (goals.min_recall - ROUNDING) * cutoffs.p
        rows["min_recall"] = int(np.argmax(enough)) if both else None
    if goals.min_precision:
        precise = np.flatnonzero(cutoffs.precision >= goals.min_precision - ROUNDING)
        rows["min_precision"] = int(precise[-1]) if both and len(precise) else None
    if goals.cost_fp and goals.cost_fn:
        savings = np.append(0, goals.cost_fn * cutoffs.tp - goals.cost_fp * cutoffs.fp)
        scale = goals.cost_fn * cutoffs.p + goals.cost_fp * cutoffs.n
        rows["least_cost"] = _NOTHING + first_best(savings / scale) if both else None
    return {
        goal: None if row is None else _cutoff(inputs, row, goals) for goal, row in rows.items()
    }


def _cutoff(inputs: MetricInputs, row: int, goals: Goals) -> Cutoff:
    cutoffs = inputs.cutoffs
    if row != _NOTHING:
        threshold = float(cutoffs.threshold[row])
    elif inputs.scoring.higher_is_positive:
        threshold = nextafter(cutoffs.high[0], inf)
    else:
        threshold = nextafter(cutoffs.low[0], -inf)
    tp, fp, fn, tn = (
        whole_if_so(float(weights[rows].sum()))
        for rows in (slice(row + 1), slice(row + 1, None))
        for weights in (cutoffs.positives, cutoffs.negatives)
    )
    cost = goals.cost_fp * fp + goals.cost_fn * fn if goals.cost_fp and goals.cost_fn else None
    return Cutoff(threshold, tp, fp, fn, tn, ratio(tp, tp + fp), tp / (tp + fn), cost)

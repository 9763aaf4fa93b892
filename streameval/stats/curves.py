"""The curves and the gains table of a ranking."""

import numpy as np
from msgspec.structs import astuple

from streameval.results import Band, CalibrationPoint, Curves
from streameval.sketch.arrays import Ints
from streameval.stats.measure import ratio
from streameval.stats.metric_inputs import MetricInputs, Need, whole_if_so
from streameval.stats.ranking import Ranking, decile_ends

_POINTS = 20_000


def curves(inputs: MetricInputs) -> Curves:
    r = inputs.ranking
    ends = decile_ends(r.positives + r.negatives)
    rows = _listed(inputs)
    return Curves(
        higher_is_positive=inputs.scoring.higher_is_positive,
        threshold=r.threshold[rows].tolist(),
        tp=r.tp[rows].tolist(),
        fp=r.fp[rows].tolist(),
        tpr=(r.tp[rows] / r.p).tolist() if r.p else [],
        fpr=(r.fp[rows] / r.n).tolist() if r.n else [],
        gap=r.gap[rows].tolist() if r.p and r.n else [],
        precision=r.precision[rows].tolist(),
        calibration=[] if Need.PROBABILITIES in inputs.unmet else _calibration(inputs, ends),
        gains=_gains(r, ends),
        drift=inputs.drift,
        points=astuple(inputs.scoring.points) if inputs.scoring.points else None,
        max_fpr=inputs.scoring.max_fpr,
    )


def _listed(inputs: MetricInputs) -> Ints:
    """Every row; or, of very many unbinned ones, even steps and the row of KS."""
    r = inputs.ranking
    if not inputs.unbinned or len(r.tp) <= _POINTS:
        return np.arange(len(r.tp))
    steps = np.linspace(0, len(r.tp) - 1, _POINTS).astype(np.int64)
    return np.union1d(steps, [(r.p and r.n and r.ks_row) or 0]).astype(np.int64)


def _gains(r: Ranking, ends: Ints) -> list[Band]:
    bands = []
    for rows, last in zip(_deciles(ends), ends.tolist(), strict=True):
        positives, negatives = float(r.positives[rows].sum()), float(r.negatives[rows].sum())
        tp, fp = float(r.tp[last]), float(r.fp[last])
        rate = positives / (positives + negatives)
        band = Band(
            low=float(r.low[rows].min()),
            high=float(r.high[rows].max()),
            positives=whole_if_so(positives),
            negatives=whole_if_so(negatives),
            positive_rate=rate,
            population_share=(tp + fp) / (r.p + r.n),
            positive_share=ratio(tp, r.p),
            negative_share=ratio(fp, r.n),
            ks=float(r.gap[last]) if r.p and r.n else None,
            lift=ratio(rate * (r.p + r.n), r.p),
        )
        bands.append(band)
    return bands


def _calibration(inputs: MetricInputs, ends: Ints) -> list[CalibrationPoint]:
    """By decile and not by equal width, which would put a rare-event model in one point."""
    r = inputs.ranking
    weights, chances = r.positives + r.negatives, inputs.probabilities(r.low / 2 + r.high / 2)
    return [
        CalibrationPoint(
            float(np.average(chances[rows], weights=weights[rows])),
            float(r.positives[rows].sum() / weights[rows].sum()),
        )
        for rows in reversed(_deciles(ends))
    ]


def _deciles(ends: Ints) -> list[slice]:
    stops = (ends + 1).tolist()
    return list(map(slice, [0, *stops], stops))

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

"""Which of several models is better on the same events."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations
from math import erfc, sqrt

import numpy as np

from streameval.errors import StreamevalError
from streameval.report import Comparison, Pair
from streameval.stats.arrays import NEGATIVE, POSITIVE, Floats, Labels
from streameval.stats.intervals import Z
from streameval.stats.metric_inputs import MetricInputs
from streameval.stats.ranking import Ranking
from streameval.stats.scoring import Scoring
from streameval.stats.summary import Summary

_LEVEL = 0.05
_EQUAL = 1e-10


class _Model:
    """A model's exact ranking. The paired test needs each event's place in it."""

    def __init__(
        self, name: str, scores: Floats, labels: Labels, weights: Floats, scoring: Scoring
    ) -> None:
        self.name, self._labels = name, labels
        self._scores = scores if scoring.higher_is_positive else -scores
        summary = Summary.of(Scoring().grid(len(scores)), self._scores, labels, weights)
        self.inputs = MetricInputs(summary, Scoring())
        self.ranking = self.inputs.ranking

    @cached_property
    def placements(self) -> Floats:
        """For each event, the share of the other class that it is rightly ordered against."""
        r = self.ranking
        rows = len(r.low) - 1 - np.unique(self._scores, return_inverse=True)[1]
        outranked, outranking = 1 - (r.fp - r.negatives / 2) / r.n, r.positives_above / r.p
        return np.where(self._labels == POSITIVE, outranked[rows], outranking[rows])


def compare(
    scores: Mapping[str, Floats], labels: Labels, weights: Floats, scoring: Scoring
) -> Comparison:
    if min(np.count_nonzero(labels == each) for each in (POSITIVE, NEGATIVE)) < 2:
        raise StreamevalError("a comparison needs at least two positives and two negatives")
    models = [_Model(name, own, labels, weights, scoring) for name, own in scores.items()]
    couples = list(combinations(models, 2))
    errors = [_paired_error(a, b, labels, weights) for a, b in couples]
    differences = [a.ranking.roc_auc - b.ranking.roc_auc for a, b in couples]
    ps = list(map(_two_sided, differences, errors))
    pairs = list(map(_pair, couples, differences, errors, ps, _holm(ps)))
    wins = {each.name: sum(pair.better == each.name for pair in pairs) for each in models}
    best = next((name for name, count in wins.items() if count == len(models) - 1), None)
    if len(pairs) == 1:
        return Comparison(pairs, best, pairs[0].verdict)
    leader = max(models, key=lambda each: each.ranking.roc_auc).name
    rivals = [
        pair.second if pair.first == leader else pair.first
        for pair in pairs
        if leader in (pair.first, pair.second) and pair.better != leader
    ]
    unsettled = f"{leader} has the highest AUC, but is not clearly better than {', '.join(rivals)}."
    return Comparison(
        pairs, best, f"{best} is better than each other model." if best else unsettled
    )


def _paired_error(a: _Model, b: _Model, labels: Labels, weights: Floats) -> float:
    """The standard error of the difference of two AUCs (DeLong et al. 1988)."""
    gaps = a.placements - b.placements - (a.ranking.roc_auc - b.ranking.roc_auc)
    return sqrt(
        sum(
            float(np.average(gaps[labels == label] ** 2, weights=weights[labels == label]))
            / max(size - 1, _EQUAL)
            for label, size in zip((POSITIVE, NEGATIVE), a.inputs.sizes, strict=True)
        )
    )


def _two_sided(difference: float, error: float) -> float:
    if error < _EQUAL:
        return float(abs(difference) < _EQUAL)
    return erfc(abs(difference) / error / sqrt(2))


def _holm(ps: Sequence[float]) -> list[float]:
    order = np.argsort(ps)
    adjusted = np.maximum.accumulate(np.sort(ps) * np.arange(len(ps), 0, -1)).clip(max=1)
    return [float(each) for each in adjusted[order.argsort()]]


def _roc_gaps(a: Ranking, b: Ranking) -> Floats:
    """Seen along the diagonal (FPR + TPR), a ROC curve is a function, with no vertical steps."""
    curves = [(np.append(0, r.fp / r.n + r.tp / r.p), np.append(0, r.tp / r.p)) for r in (a, b)]
    corners = np.union1d(curves[0][0], curves[1][0])
    return np.asarray(np.interp(corners, *curves[0]) - np.interp(corners, *curves[1]))


def _pr_gaps(a: Ranking, b: Ranking) -> Floats:
    """Precision at the strictest cut-off that reaches each recall, as in average precision."""
    recalls = np.union1d(a.tp / a.p, b.tp / b.p)
    recalls = recalls[recalls > _EQUAL] - _EQUAL
    first, second = (r.precision[(r.tp / r.p).searchsorted(recalls)] for r in (a, b))
    return np.asarray(first - second)


def _ahead(a: _Model, b: _Model, gaps: Floats) -> str | None:
    """The model that is never behind and somewhere ahead."""
    ahead, behind = bool(gaps.max() > _EQUAL), bool(gaps.min() < -_EQUAL)
    return None if ahead == behind else a.name if ahead else b.name


def _pair(
    couple: tuple[_Model, _Model], difference: float, error: float, p: float, adjusted: float
) -> Pair:
    a, b = couple
    roc_gaps = _roc_gaps(a.ranking, b.ranking)
    roc, pr = _ahead(a, b, roc_gaps), _ahead(a, b, _pr_gaps(a.ranking, b.ranking))
    gaps = {
        "AUC": difference,
        "average precision": a.ranking.average_precision - b.ranking.average_precision,
        "break-even": a.ranking.break_even - b.ranking.break_even,
    }
    leader = roc or _ahead(a, b, np.array(list(gaps.values())))
    real = adjusted < _LEVEL
    chance = "p < 0.001" if adjusted < 0.001 else f"p = {adjusted:.2g}"
    noise = (
        f"The AUC difference ({abs(difference):.3g}, {chance}) "
        f"{'is unlikely to be' if real else 'could be'} noise."
    )
    if np.abs(roc_gaps).max() <= _EQUAL:
        verdict = f"{a.name} and {b.name} separate the classes equally: their curves are the same."
    elif leader:
        other = b.name if leader == a.name else a.name
        standing = "is better than" if real else "leads"
        verdict = f"{leader} {standing} {other}: {_reason(bool(roc), pr == leader)}. {noise}"
    else:
        leads = (f"{(a if g > 0 else b).name} on {name}" for name, g in gaps.items() if g)
        split = (
            f"The curves cross and no model leads throughout ({', '.join(leads) or 'all level'})"
        )
        verdict = f"{split}, so choose by the cut-off that you will use. {noise}"
    interval = difference - Z * error, difference + Z * error
    z = difference / error if error >= _EQUAL else None
    better = leader if real else None
    return Pair(a.name, b.name, difference, interval, z, p, adjusted, roc, pr, better, verdict)


def _reason(encloses_roc: bool, encloses_pr: bool) -> str:
    if encloses_roc and encloses_pr:
        return "its ROC and PR curves enclose the other's"
    if encloses_roc or encloses_pr:
        return f"its {'ROC' if encloses_roc else 'PR'} curve encloses the other's"
    return "the curves cross, but area and break-even favour it"

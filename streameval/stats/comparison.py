"""Which of several models is better on the same events."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from streameval.errors import StreamevalError
from streameval.results import Comparison, Pair
from streameval.sketch.arrays import Floats
from streameval.stats.challenge import LEVEL, Arm
from streameval.stats.cutoff_counts import CutoffCounts
from streameval.stats.exact_auc import Difference, paired
from streameval.stats.intervals import Z, chance, margin, p_value

_EQUAL = 1e-10
_CUTS = np.arange(1, 200) / 200
_CLEAR = 3  # standard errors, since a lead is looked for at many cut-offs


def compare(models: Sequence[Arm]) -> Comparison:
    """Test each pair of models, and name the one that is better than all the others, if any."""
    if models[0].events.fewest < 2:
        raise StreamevalError("a comparison needs at least two positives and two negatives")
    couples = list(combinations(models, 2))
    differences = [paired(a.events, b.events) for a, b in couples]
    ps = [p_value(difference.value, _error(difference)) for difference in differences]
    pairs = list(map(_pair, couples, differences, ps, _holm(ps)))
    wins = Counter(pair.better for pair in pairs if pair.better is not None)
    best = next((name for name, count in wins.items() if count == len(models) - 1), None)
    if len(pairs) == 1:
        return Comparison(pairs, best, pairs[0].verdict)
    if any(model.looks_reversed for model in models):
        return Comparison(pairs, None, f"No model is named the best. {_reversed(models)}")
    leader = max(models, key=lambda model: model.exact.statistics.roc_auc).name
    rivals = [
        pair.second if pair.first == leader else pair.first
        for pair in pairs
        if leader in (pair.first, pair.second) and pair.better != leader
    ]
    unsettled = f"{leader} has the highest AUC, but is not clearly better than {', '.join(rivals)}."
    return Comparison(
        pairs, best, f"{best} is better than each other model." if best else unsettled
    )


def _error(difference: Difference) -> float:
    """Models that have agreed so far may yet differ on an event, by nearly half its share."""
    return margin(difference.error**2, 0, 0.4 / difference.size) / Z


def _holm(ps: Sequence[float]) -> list[float]:
    """The p-values, adjusted for their number by Holm's method."""
    order = np.argsort(ps)
    adjusted = np.maximum.accumulate(np.sort(ps) * np.arange(len(ps), 0, -1)).clip(max=1)
    return [float(p) for p in adjusted[order.argsort()]]


def _roc_gaps(a: CutoffCounts, b: CutoffCounts, places: Floats | None = None) -> Floats:
    """Seen along the diagonal (FPR + TPR), a ROC curve is a function, with no vertical steps.
    These are its gaps at some places on that, or else at every corner."""
    curves = [
        (
            np.append(0, cutoffs.fp / cutoffs.n + cutoffs.tp / cutoffs.p),
            np.append(0, cutoffs.tp / cutoffs.p),
        )
        for cutoffs in (a, b)
    ]
    places = np.union1d(curves[0][0], curves[1][0]) if places is None else places
    return np.asarray(np.interp(places, *curves[0]) - np.interp(places, *curves[1]))


def _cross_clearly(a: Arm, b: Arm) -> bool:
    """Whether each ROC curve is somewhere above the other by more than noise. That noise comes
    from the events that only one of the two flags."""
    events, variance = a.events, np.zeros(len(_CUTS))
    places = np.sort([_CUTS.searchsorted(1 - model.events.mean_ranks()) for model in (a, b)], 0)
    for label, (total, size) in enumerate(zip(events.sums, events.sizes, strict=True)):
        weights = np.where(events.labels == label, events.weights, 0) / total
        either, both = (np.bincount(cuts, weights, len(_CUTS) + 1).cumsum()[:-1] for cuts in places)
        variance += (np.abs(either - both) + 1 / size) / size / 4
    leads = _roc_gaps(a.exact.cutoffs, b.exact.cutoffs, 2 * _CUTS) / np.sqrt(variance)
    return bool(leads.max() > _CLEAR and leads.min() < -_CLEAR)


def _pr_gaps(a: CutoffCounts, b: CutoffCounts) -> Floats:
    """Precision at the strictest cut-off that reaches each recall, as in average precision."""
    recalls = np.union1d(a.tp / a.p, b.tp / b.p)
    recalls = recalls[recalls > _EQUAL] - _EQUAL
    first, second = (
        cutoffs.precision[(cutoffs.tp / cutoffs.p).searchsorted(recalls)] for cutoffs in (a, b)
    )
    return np.asarray(first - second)


def _ahead(a: Arm, b: Arm, gaps: Floats) -> str | None:
    """The model that is never behind and somewhere ahead."""
    ahead, behind = bool(gaps.max() > _EQUAL), bool(gaps.min() < -_EQUAL)
    if ahead == behind:
        return None
    return a.name if ahead else b.name


def _pair(couple: tuple[Arm, Arm], gap: Difference, p: float, adjusted: float) -> Pair:
    (a, b), difference, error = couple, gap.value, _error(gap)
    roc_gaps = _roc_gaps(a.exact.cutoffs, b.exact.cutoffs)
    roc, pr = _ahead(a, b, roc_gaps), _ahead(a, b, _pr_gaps(a.exact.cutoffs, b.exact.cutoffs))
    of_a, of_b = a.exact.statistics, b.exact.statistics
    gaps = {
        "AUC": difference,
        "average precision": of_a.average_precision - of_b.average_precision,
        "break-even": of_a.break_even - of_b.break_even,
    }
    real, cross = adjusted < LEVEL, not roc and _cross_clearly(a, b)
    agreed = _ahead(a, b, np.array(list(gaps.values())))
    leader = roc or agreed or (_ahead(a, b, np.array([difference])) if real and not cross else None)
    noise = (
        f"The AUC difference ({abs(difference):.3g}, {chance(adjusted)}) "
        f"{'is unlikely to be' if real else 'could be'} noise."
    )
    if a.looks_reversed or b.looks_reversed:
        leader, verdict = None, f"{a.name} and {b.name} cannot be compared yet. {_reversed(couple)}"
    elif np.abs(roc_gaps).max() <= _EQUAL:
        verdict = f"{a.name} and {b.name} separate the classes equally: their curves are the same."
    elif leader:
        other = b.name if leader == a.name else a.name
        standing = "is better than" if real else "leads"
        reason = _reason(bool(roc), pr == leader, cross, bool(agreed))
        verdict = f"{leader} {standing} {other}: {reason}. {noise}"
    else:
        leads = ", ".join(
            f"{(a if lead > 0 else b).name} on {name}" for name, lead in gaps.items() if lead
        )
        verdict = f"Neither {a.name} nor {b.name} leads throughout ({leads or 'all level'})"
        if cross:
            verdict += ": the curves cross, so choose by the cut-off that you will use"
        verdict += f". {noise}"
    interval = max(difference - Z * error, -1.0), min(difference + Z * error, 1.0)
    z = difference / error if gap.error >= _EQUAL else None
    better = leader if real else None
    return Pair(a.name, b.name, difference, interval, z, p, adjusted, roc, pr, better, verdict)


def _reason(encloses_roc: bool, encloses_pr: bool, cross: bool, is_agreed: bool) -> str:
    if encloses_roc and encloses_pr:
        return "its ROC and PR curves enclose the other's"
    if encloses_roc or encloses_pr:
        return f"its {'ROC' if encloses_roc else 'PR'} curve encloses the other's"
    if is_agreed:
        reason = "area and break-even favour it"
        return f"the curves cross, but {reason}" if cross else reason
    return "its ROC curve has the larger area, and is nowhere clearly the lower"


def _reversed(models: Sequence[Arm]) -> str:
    names = [model.name for model in models if model.looks_reversed]
    return (
        f"The scores of {' and '.join(names)} look reversed: if low ones mean positive, name the "
        "column with --lower, and otherwise leave it out of that flag."
    )

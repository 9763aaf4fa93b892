"""A result beside its reference, with a test of each difference."""

from collections.abc import Mapping, Sequence
from math import erfc, hypot, sqrt

from streameval.results import Development, DriftBin, GradeResult, GradeShift, Shift
from streameval.stats.baseline import Baseline
from streameval.stats.metric_inputs import MetricInputs


def errors(inputs: MetricInputs) -> dict[str, float]:
    """The standard errors of Gini and KS, if there are events enough for them."""
    if not (inputs.positives and inputs.negatives) or inputs.roc_auc_error is None:
        return {}
    return {"gini": 2 * inputs.roc_auc_error, "ks": inputs.ks_error}


def development(
    then: Baseline,
    metrics: Mapping[str, float | None],
    errors: Mapping[str, float],
    grades: Sequence[GradeResult] = (),
    drift: Sequence[DriftBin] = (),
) -> Development:
    shifts = []
    for name, error in errors.items():
        before, now = then.value(name), metrics[name]
        if before is not None and now is not None:
            spread = hypot(error, then.errors.get(name) or _likely_error(then, name))
            shifts.append(Shift(name, before, now, _p(now - before, spread)))
    is_alike = [grade.high for grade in then.grades] == [grade.high for grade in grades]
    return Development(
        name=then.name,
        start=then.start,
        end=then.end,
        positives=then.positives,
        negatives=then.negatives,
        shifts=shifts,
        grades=[*map(_grade_shift, then.grades, grades)] if is_alike else [],
        drift=[*drift],
    )


def _p(difference: float, error: float) -> float:
    return erfc(abs(difference) / error / sqrt(2)) if error else float(not difference)


def _grade_shift(then: GradeResult, now: GradeResult) -> GradeShift:
    """The pooled test of two proportions."""
    if then.observed is None or now.observed is None:
        return GradeShift(now.name, then.share, then.observed, None)
    old, new = _size(then, then.observed), _size(now, now.observed)
    pooled = (old * then.observed + new * now.observed) / (old + new)
    error = sqrt(max(pooled * (1 - pooled), 0) * (1 / old + 1 / new))
    return GradeShift(now.name, then.share, then.observed, _p(now.observed - then.observed, error))


def _size(grade: GradeResult, rate: float) -> float:
    """Its events, or their effective number where one class weighs more than the other."""
    plain = grade.positives / grade.events
    return grade.events * plain * (1 - plain) / rate / (1 - rate) if 0 < rate < 1 else grade.events


def _likely_error(then: Baseline, name: str) -> float:
    """For a reference that holds none. That of AUC is Hanley and McNeil's (1982), and that of KS
    is the largest possible."""
    positives, negatives, auc = then.positives, then.negatives, then.metrics["roc_auc"]
    if name == "ks":
        return sqrt((1 / positives + 1 / negatives) / 4)
    variance = auc * (1 - auc) + (positives - 1) * (auc / (2 - auc) - auc**2)
    variance += (negatives - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    return 2 * sqrt(max(variance, 0) / positives / negatives)

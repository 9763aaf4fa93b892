"""A series of periods, and the points at which AUC has fallen."""

from collections.abc import Sequence
from datetime import datetime
from statistics import fmean

import msgspec

from streameval.report import Point
from streameval.stats.evidence import Evidence
from streameval.stats.intervals import ks_interval

_BASELINE = 5  # periods whose mean AUC the later ones are measured from


def point(e: Evidence, time: datetime) -> Point:
    both = e.positives and e.negatives
    return Point(
        time,
        e.positives,
        e.negatives,
        e.unlabelled,
        e.ranking.roc_auc if both else None,
        e.roc_auc_error if both else None,
        e.ranking.ks if both else None,
        ks_interval(e.ranking, *e.sizes) if both else None,
    )


def with_change_points(points: Sequence[Point], min_per_class: int) -> list[Point]:
    """Periods with no verdict are skipped."""
    judged = {
        index: (each.roc_auc, each.roc_auc_error)
        for index, each in enumerate(points)
        if min(each.positives, each.negatives) >= min_per_class
        and each.roc_auc is not None
        and each.roc_auc_error is not None
    }
    indices = list(judged)
    fallen = {indices[position] for position in falls(list(judged.values()))}
    return [
        msgspec.structs.replace(each, change_point=True) if index in fallen else each
        for index, each in enumerate(points)
    ]


def falls(periods: Sequence[tuple[float, float]]) -> list[int]:
    """Where Page-Hinkley finds a fall, given each period's AUC and its standard error.

    It is fed distances in standard errors, so that a small period cannot raise a false alarm.
    """
    if len(periods) <= _BASELINE:
        return []
    from river.drift import PageHinkley

    detector = PageHinkley(min_instances=3, delta=1, threshold=4, alpha=1, mode="down")
    level = fmean(auc for auc, _ in periods[:_BASELINE])
    # A period that separates the classes perfectly has no error of its own.
    least = min((error for _, error in periods if error), default=1.0)
    found = []
    for index, (auc, error) in enumerate(periods):
        detector.update((auc - level) / (error or least))
        if detector.drift_detected:
            found.append(index)
    return found

"""A series of periods, and the points at which AUC has fallen."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from math import sqrt

import msgspec

from streameval.report import Point
from streameval.stats.intervals import ks_interval
from streameval.stats.metric_inputs import MetricInputs

_FEWEST = 3  # periods at one level before the detector may speak


def point(e: MetricInputs, time: datetime) -> Point:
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
    """Periods with no verdict are skipped. No mark depends on a later period."""
    judged = {
        index: (each.roc_auc, each.roc_auc_error, 1 / (1 / each.positives + 1 / each.negatives))
        for index, each in enumerate(points)
        if min(each.positives, each.negatives) >= min_per_class
        and each.roc_auc is not None
        and each.roc_auc_error is not None
    }
    fallen = set(_falls(judged)) if len(judged) >= _FEWEST else set()
    return [
        msgspec.structs.replace(each, change_point=True) if index in fallen else each
        for index, each in enumerate(points)
    ]


def _falls(periods: dict[int, tuple[float, float, float]]) -> Iterator[int]:
    """Where Page-Hinkley finds a fall, given each period's AUC, its standard error and its size.

    It is fed each AUC's distance from the level, which is the mean by size since the last change.
    That distance is in standard errors of the two together, so the periods may be of any sizes.
    """
    from river.drift import PageHinkley

    # A rise is found too, only to move the level.
    detector = PageHinkley(min_instances=_FEWEST, delta=1, threshold=4, alpha=1, mode="both")
    sizes = aucs = variances = 0.0
    for index, (auc, error, size) in periods.items():
        if sizes:
            # Perfect or constant scores have no error, so it is taken as at least a pair's worth.
            spread = max(sqrt(error**2 + variances / sizes**2), 1 / size**2)
            distance = (auc - aucs / sizes) / spread
            detector.update(distance)
            if detector.drift_detected:
                if distance < 0:
                    yield index
                sizes = aucs = variances = 0.0
        if not sizes:
            detector.update(0.0)  # the period that sets a level lies on it
        sizes += size
        aucs += size * auc
        variances += (size * error) ** 2

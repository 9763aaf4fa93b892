"""A series of periods, and the points at which AUC has fallen.

A lasting fall is marked once, and becomes the new level. A slow slide, or a small fall that is not
found in its first periods, blends into the level and may never be marked. Only sampling noise is
allowed for, so with very large periods a tiny fall is marked too, such as a weekly rhythm. The
search runs afresh over the periods, so a late label can add or remove a mark.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from math import sqrt
from statistics import fmean
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from streameval.results import Point, Result
from streameval.sketch.class_summary import AnySummary
from streameval.sketch.summary import Summary
from streameval.stats.intervals import Z, ks_interval
from streameval.stats.maturity import is_final
from streameval.stats.metric_inputs import MetricInputs, Need, class_inputs
from streameval.stats.metric_loops import is_certain
from streameval.stats.multiclass.averages import GUESSING_ERROR
from streameval.stats.scoring import Scoring

_FEWEST = 3  # periods at one level before the detector may speak


def point(summary: AnySummary, scoring: Scoring, time: datetime, of: str | None = None) -> Point:
    """A step of the trend of a model, or `of` one of its classes."""
    if isinstance(summary, Summary):
        return _binary_point(MetricInputs(summary, scoring), time)
    by_class = class_inputs(summary, scoring)
    if of:
        return _binary_point(by_class[scoring.classes.index(of)], time)
    return _multiclass_point(by_class, time)


def _binary_point(inputs: MetricInputs, time: datetime) -> Point:
    statistics, counts = inputs.statistics, (inputs.positives, inputs.negatives, inputs.unlabelled)
    bounds = statistics.roc_auc_bounds, statistics.ks_bounds
    unseen = 0 if inputs.covers_blocked else inputs.blocked / inputs.summary.events
    blank = Point(time, *counts, None, None, None, None, unseen=unseen, holdout=inputs.holdout)
    if not (inputs.positives and inputs.negatives and all(map(is_certain, bounds))):
        return blank
    return replace(
        blank,
        roc_auc=statistics.roc_auc,
        roc_auc_error=inputs.roc_auc_error,
        ks=statistics.ks,
        ks_interval=ks_interval(statistics.ks, inputs.ks_error),
    )


def _multiclass_point(inputs: Sequence[MetricInputs], time: datetime) -> Point:
    points = [_binary_point(of_class, time) for of_class in inputs]
    positives = sum(of_class.positives for of_class in points)
    negatives = sum(of_class.negatives for of_class in points)
    unlabelled = sum(of_class.unlabelled for of_class in points)
    blank = Point(time, positives, negatives, unlabelled, None, None, None, None)
    ranked = [of_class for of_class in points if of_class.positives and of_class.negatives]
    if not (ranked and all(of_class.ks_interval for of_class in ranked)):
        return blank
    lows, highs = zip(*(of_class.ks_interval or (0, 1) for of_class in ranked), strict=True)
    return replace(
        blank,
        roc_auc=fmean(of_class.roc_auc or 0 for of_class in ranked),
        roc_auc_error=fmean(of_class.roc_auc_error or GUESSING_ERROR for of_class in ranked),
        ks=fmean(of_class.ks or 0 for of_class in ranked),
        ks_interval=(fmean(lows), fmean(highs)),
    )


def point_of(result: Result) -> Point:
    """A period as the detector of falls sees it, which is with no AUC until it is mature.

    The error of its AUC is read from the longer side of the interval, which is never cut off.
    """
    auc, ends = result.metrics["roc_auc"] or 0, result.intervals.get("roc_auc")
    error = ends and max(abs(end - auc) for end in ends) / Z
    time = result.start or datetime.fromtimestamp(0, UTC)
    if not is_final(result):
        return replace(Point.of(result, time), roc_auc=None)
    is_narrowed = result.undefined.get("recall") == Need.BLOCKED_OUTCOMES
    unseen = result.blocked / result.events if is_narrowed and result.events else 0
    return replace(Point.of(result, time), roc_auc_error=error, unseen=unseen)


def with_change_points(points: Sequence[Point], min_per_class: int) -> list[Point]:
    """The points, with a mark on each at which a fall began."""
    marked = {
        first + fall.began
        for first, stop in pairwise([*_new_cutoffs(points), len(points)])
        for fall in falls(points[first:stop], min_per_class)
    }
    return [
        replace(point, change_point=True) if index in marked else point
        for index, point in enumerate(points)
    ]


def _new_cutoffs(points: Sequence[Point]) -> Iterator[int]:
    """The first place, and each from which a clearly other share of the predictions is unseen.
    AUC changes with that share, so it is not compared across them."""
    unseen = events = 0.0  # since the last such place
    for place, period in enumerate(points):
        if period.roc_auc is None:
            continue
        size = (period.positives + period.negatives + period.unlabelled) / (1 - period.unseen)
        usual = unseen / events if events else 0
        larger = max(usual, period.unseen)
        if not events or abs(period.unseen - usual) > max(larger / 4, 4 * sqrt(larger / size)):
            unseen = events = 0
            yield place
        unseen, events = unseen + period.unseen * size, events + size


class Fall(NamedTuple):
    """The places of two periods: in which it began, and by which there was evidence enough."""

    began: int
    found: int


def falls(points: Sequence[Point], min_per_class: int) -> list[Fall]:
    """Periods pool until they can be judged. No period after a fall is found moves its date."""
    judged = dict(_pooled(points, min_per_class))
    if len(judged) < _FEWEST:
        return []
    return [Fall(_beginning(points, level, found), found) for level, found in _falls(judged)]


def _beginning(points: Sequence[Point], level: int, found: int) -> int:
    """Of the periods after `level` and up to `found`, the first of the lower ones, where a split
    into a higher and a lower mean AUC fits best by least squares."""
    places = [place for place in range(level, found + 1) if points[place].roc_auc is not None]
    sizes = np.array([_size(points[place]) for place in places])
    aucs = np.array([points[place].roc_auc for place in places])
    surplus = (sizes * (aucs - np.average(aucs, weights=sizes))).cumsum()[:-1]
    before = sizes.cumsum()[:-1]
    return places[1 + int(np.argmax(surplus / np.sqrt(before * (sizes.sum() - before))))]


def _size(point: Point) -> float:
    """What its AUC weighs in a mean."""
    return 1 / (1 / point.positives + 1 / point.negatives)


def _pooled(
    points: Sequence[Point], min_per_class: int
) -> Iterator[tuple[int, tuple[float, float, float]]]:
    """Each pool's last period, and its mean AUC by size, with the standard error and the size."""
    positives = negatives = 0
    sizes = aucs = variances = 0.0
    for index, period in enumerate(points):
        if period.roc_auc is None:
            continue
        size = _size(period)
        # With one event of a class there is no estimate, so the error is that of guessing.
        error = sqrt(1 / 12 / size) if period.roc_auc_error is None else period.roc_auc_error
        positives, negatives = positives + period.positives, negatives + period.negatives
        sizes, aucs = sizes + size, aucs + size * period.roc_auc
        variances += (size * error) ** 2
        if min(positives, negatives) >= min_per_class:
            yield index, (aucs / sizes, sqrt(variances) / sizes, sizes)
            positives = negatives = 0
            sizes = aucs = variances = 0.0


def _falls(periods: dict[int, tuple[float, float, float]]) -> Iterator[tuple[int, int]]:
    """Where each level that fell was set, and where Page-Hinkley finds that it has, given each
    period's AUC, its standard error and its size.

    It is fed each AUC's distance from the level, which is the mean by size since the last change.
    That distance is in standard errors of the two together, so the periods may be of any sizes.
    """
    from river.drift import PageHinkley

    # A rise is found too, only to move the level.
    detector = PageHinkley(min_instances=_FEWEST, delta=1, threshold=4, alpha=1, mode="both")
    level = 0
    sizes = aucs = variances = 0.0
    for index, (auc, error, size) in periods.items():
        if sizes:
            # Perfect or constant scores have no error, so it is taken as at least a pair's worth.
            spread = max(sqrt(error**2 + variances / sizes**2), 1 / size**2)
            distance = (auc - aucs / sizes) / spread
            detector.update(distance)
            if detector.drift_detected:
                if distance < 0:
                    yield level, index
                sizes = aucs = variances = 0.0
        if not sizes:
            level = index
            detector.update(0.0)  # the period that sets a level lies on it
        sizes += size
        aucs += size * auc
        variances += (size * error) ** 2

"""The settings that decide what a Summary records."""

from functools import lru_cache
from typing import Literal, NamedTuple
from zlib import crc32

import numpy as np

from streameval.sketch.arrays import Floats, Ints, Mask
from streameval.sketch.histogram import MIN_BINS, Split
from streameval.sketch.points import Points

Further = Literal["points", "grades", "amount", "holdout", "special"]


class SketchSpec(NamedTuple):
    """`edges` lie between the grades, and `amount` names the field of money. A model with
    `classes` that are multi-label has `thresholds`, one for each. `splits` give finer rows where
    scores crowd. With flags `by_treatment`, the threshold decides only where that is silent."""

    bins: int
    threshold: float
    higher_is_positive: bool
    points: Points | None = None
    edges: tuple[float, ...] = ()
    amount: str | None = None
    classes: int = 0
    thresholds: tuple[float, ...] = ()
    splits: tuple[Split, ...] = ()
    segment_bins: int = MIN_BINS
    by_treatment: bool = False
    has_holdout: bool = False
    special: tuple[float, ...] = ()  # the scores that are only codes, ascending

    @property
    def only_threshold(self) -> float | None:
        """The threshold, if nothing else decides what is flagged."""
        return None if self.by_treatment else self.threshold

    @property
    def of_classes(self) -> tuple["SketchSpec", ...]:
        return _of_classes(self)

    def flags(self, scores: Floats) -> Mask:
        """Which scores are predicted positive."""
        return scores >= self.threshold if self.higher_is_positive else scores <= self.threshold

    def grades(self, scores: Floats) -> Ints:
        """A score on an edge is in the riskier grade, just as one on the threshold is flagged."""
        return np.searchsorted(self.edges, scores, "right" if self.higher_is_positive else "left")

    @property
    def keys(self) -> dict[Further, str]:
        """The names of the further sums, so that those made under other settings are never read
        as these. Stored summaries depend on them."""
        return _keys(self)


@lru_cache(256)
def _of_classes(spec: SketchSpec) -> tuple[SketchSpec, ...]:
    thresholds = spec.thresholds or [spec.threshold] * spec.classes
    return tuple(
        spec._replace(threshold=threshold, classes=0, thresholds=()) for threshold in thresholds
    )


@lru_cache(1024)
def _keys(spec: SketchSpec) -> dict[Further, str]:
    points = spec.points and (spec.points.score, spec.points.odds, spec.points.double_every)
    settings: dict[Further, object] = {
        "points": points,
        "grades": spec.edges and (spec.edges, spec.higher_is_positive, points),
        "amount": spec.amount and (spec.amount, spec.only_threshold, spec.higher_is_positive),
        "holdout": spec.has_holdout,
        "special": spec.special,
    }
    return {
        name: f"{name} {crc32(repr(setting).encode()):08x}"
        for name, setting in settings.items()
        if setting
    }

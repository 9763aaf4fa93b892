"""The predictions of two periods as they come: all their scores, and a sample of their fields."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from streameval.events.batch import Coded, Feature
from streameval.events.sample import Sample
from streameval.explanations.period import Period
from streameval.sketch.arrays import Floats, Ints, Labels, Mask


@dataclass
class Observed:
    """One period. `sample` is the part of the `whole` that has `columns`, and its `batches` are
    those that the labels came in."""

    whole: Period
    sample: Period
    columns: dict[str, list[Feature]]
    batches: Coded | None


class Gathering:
    def __init__(self) -> None:
        self.sample = Sample()
        self._predictions: list[tuple[Ints, Floats, Floats, Mask]] = []

    def add(
        self,
        serials: Ints,
        scores: Floats,
        weights: Floats,
        columns: Mapping[str, Feature],
        *,
        later: Mask,
        positive: Mask,
    ) -> None:
        """Serials ascend. Those known to be `positive` are sampled apart, since they are rare."""
        self._predictions.append((serials, scores, weights, later))
        self.sample.add(serials, 2 * later + positive, weights, columns)

    def observed(
        self, labels: Labels, higher_is_positive: bool, batches: Coded | None = None
    ) -> tuple[Observed, Observed]:
        """`labels` and `batches` are by serial."""
        serials, scores, weights, later = map(np.concatenate, zip(*self._predictions, strict=True))
        scores = scores if higher_is_positive else -scores

        def side(in_period: Mask, *strata: int) -> Observed:
            drawn = self.sample.drawn(strata)
            rows = serials.searchsorted(drawn.serials)
            sample = Period(scores[rows], labels[drawn.serials], drawn.weights)
            is_all = len(rows) == np.count_nonzero(in_period)
            whole = (
                sample
                if is_all
                else Period(scores[in_period], labels[serials[in_period]], weights[in_period])
            )
            came_in = batches and Coded(batches.values, batches.codes[drawn.serials])
            return Observed(whole, sample, drawn.columns, came_in)

        return side(~later, 0, 1), side(later, 2, 3)

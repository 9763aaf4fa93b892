"""How a model's scores are to be read."""

from typing import Annotated

from msgspec import Meta, Struct

from streameval.stats.summary import Grid


class Scoring(Struct, frozen=True, kw_only=True):
    threshold: float | None = None
    higher_is_positive: bool = True
    beta: Annotated[float, Meta(gt=0, le=1e6)] = 1.0
    min_per_class: Annotated[int, Meta(ge=1)] = 50

    def grid(self, bins: int) -> Grid:
        threshold = 0.5 if self.threshold is None else float(self.threshold)
        return Grid(bins, threshold, self.higher_is_positive)

"""What one field's groups account for: by a change in their shares, or by failing."""

from dataclasses import replace
from functools import cached_property
from math import sqrt

import numpy as np

from streameval.explanations.fields import Field
from streameval.explanations.finding import Finding
from streameval.explanations.period import FEWEST, Pair
from streameval.explanations.slices import slice_of
from streameval.sketch.arrays import UNLABELLED, Mask
from streameval.sketch.groups import common_shares
from streameval.stats.placements import auc, class_totals, influences, variances


class Groups:
    def __init__(self, pair: Pair, field: Field) -> None:
        self.field, self._pair = field, pair
        self.tables = [period.table(field.name, field.size) for period in pair]
        self.shares = [table.sum(axis=(1, 2)) / table.sum() for table in self.tables]
        self.factors = common_shares(*self.shares)

    def mix(self, apart: Mask | None = None) -> Finding:
        """How much of the fall goes when both periods have the same shares: of every bin, or only
        of those set `apart` against the others."""
        if not self._has_overlap:
            return Finding("mix", self.field, 0, 0, "same_shares")
        weighting = self.factors
        if apart is not None:
            old, new = (
                np.where(apart, shares[apart].sum(), shares[~apart].sum()) for shares in self.shares
            )
            weighting = common_shares(old, new)
        variance, falls = 0.0, np.zeros(2)
        for sign, period, table, factors in zip(
            (1, -1), self._pair, self.tables, weighting, strict=True
        ):
            plain, even = table.sum(axis=0), np.tensordot(factors, table, 1)
            falls += sign * np.array([auc(plain), auc(even)])
            gaps = influences(plain) - factors[:, None, None] * influences(even)
            squares = (table[:, :UNLABELLED] * gaps**2).sum(axis=(0, 2))
            variance += float(squares @ period.unevenness[:UNLABELLED])
        gone = float(falls[0] - falls[1])
        z = gone / sqrt(variance + 1e-12)
        return Finding("mix", self.field, z, gone / self._fall, "same_shares")

    def slice(self) -> Finding:
        """The bins without which the model is as good as before, and no more than are needed."""
        if not self._has_overlap:
            return Finding("slice", self.field, 0, 0, "leaving_out")
        found, its_fall = slice_of(self._pair, self.field, self.tables)
        return replace(found, share=found.share * min(its_fall / self._fall, 1))

    @cached_property
    def _has_overlap(self) -> bool:
        shared = (self.shares[0] > 0) & (self.shares[1] > 0)
        enough = (
            (
                class_totals(table)[shared].sum(axis=0) >= FEWEST * period.unevenness[:UNLABELLED]
            ).all()
            for table, period in zip(self.tables, self._pair, strict=True)
        )
        return all(enough) and float(np.minimum(*self.shares).sum()) > 0.03

    @cached_property
    def _fall(self) -> float:
        return fall(self._pair)


def fall(pair: Pair) -> float:
    """Of AUC; but at least its own noise, so that it can be divided by."""
    old, new = (float(auc(period.whole_table)) for period in pair)
    variance = sum(
        variances(period.whole_table, period.whole_table, period.unevenness).sum()
        for period in pair
    )
    return max(old - new, 1.5 * sqrt(variance), 1e-9)

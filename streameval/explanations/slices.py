"""What a field's bins account for: by a change in their mix, or as a slice that fails.

A slice is found by leaving bins out of both periods, and seeing whether the fall goes with them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt

import numpy as np

from streameval.explanations.fields import Field
from streameval.explanations.finding import Finding, Part
from streameval.explanations.period import FEWEST, Pair
from streameval.sketch.arrays import UNLABELLED, Floats, Mask
from streameval.sketch.groups import common_shares
from streameval.stats.exact_auc import TINY, auc, class_totals, influences, variances

_MOST_VALUES = 8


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


@dataclass(frozen=True)
class Leaving:
    """Each list has an entry for each period. A slice has at most `largest` of the events."""

    wholes: Sequence[Floats]
    unevenness: Sequence[Floats]
    largest: float = 0.7

    @classmethod
    def of(cls, pair: Pair, largest: float = 0.7) -> "Leaving":
        wholes = [period.whole_table for period in pair]
        return cls(wholes, [period.unevenness[:UNLABELLED] for period in pair], largest)

    def best(self, field: Field, tables: Sequence[Floats]) -> Finding:
        """Of each bin, each run of ranges, and the worst few values together."""
        runs = field.runs()
        alone, _ = self.gains(runs[: field.size], tables)
        bad = np.count_nonzero(alone > 1.5) if field.is_discrete or not field.highs else 0
        worst = (-alone).argsort().argsort() < np.arange(2, min(bad, _MOST_VALUES) + 1)[:, None]
        z, share = self.gains(candidates := np.vstack([runs, worst]), tables)
        share = np.minimum(share, self._sound_without(candidates, tables))
        best = int((z.clip(0) ** 2 * share.clip(0, 1)).argmax())
        used = sum(table.sum(axis=(1, 2)) for table in tables) > 0
        part = Part(field, _trimmed(candidates[best], np.asarray(used)))
        tried = field.size * (2 if field.highs else 1) * (2 if part.bins.sum() > 1 else 1)
        return Finding("slice", field, z[best], share[best], "leaving_out", (part,), tried)

    def gains(self, candidates: Mask, tables: Sequence[Floats]) -> tuple[Floats, Floats]:
        """For each choice of bins, the z and the share of the fall that goes with them.

        The rest is set against what it would have lost if the fall had been spread evenly.
        """
        variance, usable = np.full(len(candidates), 1e-12), np.ones(len(candidates), np.bool_)
        ginis = []
        for table, whole, uneven in zip(tables, self.wholes, self.unevenness, strict=True):
            inside = np.tensordot(candidates.astype(np.float64), table[:, :UNLABELLED], 1)
            rest = (whole[:UNLABELLED] - inside).clip(0)
            size = class_totals(inside) / class_totals(whole).clip(TINY)
            # A few events say little of their own spread, which is taken as at least the usual.
            inside_variance = np.maximum(
                variances(inside, whole, uneven), size * variances(whole, whole, uneven)
            )
            odds = size / np.maximum(1 - size, 0.01)
            variance += (inside_variance + variances(rest, whole, uneven) * odds**2).sum(axis=1)
            usable &= (class_totals(rest) >= FEWEST * uneven).all(axis=1)
            usable &= class_totals(inside).sum(axis=1) <= self.largest * class_totals(whole).sum()
            ginis.append((auc(whole) - 0.5, auc(rest) - 0.5))
        (was, rest_was), (now, rest_now) = ginis
        kept = now / max(float(was), 1e-3)
        spared = rest_now - rest_was * kept
        share = spared / np.maximum(rest_was * (1 - kept), max(float(was - now) * 0.8, 1e-9))
        return np.where(usable, spared / np.sqrt(variance), 0), np.where(usable, share, 0)

    def _sound_without(self, candidates: Mask, tables: Sequence[Floats]) -> Floats:
        """The most that each choice's share can be, given what the other bins have lost within
        themselves. Leaving out the middle of a strong feature hides any fall, since that feature
        then parts the classes alone."""
        sizes = [
            class_totals(table) / uneven
            for table, uneven in zip(tables, self.unevenness, strict=True)
        ]
        weights = 1 / (1 / np.hstack(sizes).clip(1e-9)).sum(axis=1)
        old, new = (auc(table) - 0.5 for table in tables)
        others = np.where(candidates, 0, weights)
        error = np.sqrt(others.sum(axis=1) / 12)
        lost = (others @ (old - new) - error) / np.maximum(others @ old, error).clip(1e-9)
        was, now = (float(auc(whole)) - 0.5 for whole in self.wholes)
        most: Floats = 1 - lost.clip(0) / max(1 - now / max(was, 1e-3), 1e-9)
        return most


def slice_of(pair: Pair, field: Field, tables: Sequence[Floats]) -> tuple[Finding, float]:
    """The best slice, and the fall that it is a share of. A further bin may follow the field's.

    Shares are made the same first, so that a group does not count for merely having grown.
    """
    factors = common_shares(*(table.sum(axis=(1, 2)) / table.sum() for table in tables))
    matched = [
        table * period_factors[:, None, None]
        for table, period_factors in zip(tables, factors, strict=True)
    ]
    wholes, unevenness = [table.sum(axis=0) for table in matched], []
    for period, table, period_factors in zip(pair, matched, factors, strict=True):
        squares = period_factors @ class_totals(table) * period.unevenness[:UNLABELLED]
        unevenness.append((squares / class_totals(table).sum(axis=0).clip(TINY)).clip(TINY))
    found = Leaving(wholes, unevenness).best(field, [table[: field.size] for table in matched])
    return found, float(auc(wholes[0]) - auc(wholes[1]))


def narrowed(pair: Pair, found: Finding, fields: Sequence[Field]) -> Finding:
    """The slice, or its part in some bins of a second field if that clearly holds all of it."""
    (outer,), wholes, best = found.parts, Leaving.of(pair).wholes, found
    rows = [outer.holds(period).nonzero()[0] for period in pair]
    least = max(1.25 * found.strength, found.strength + 4)
    for field in (other for other in fields if other.name != outer.field.name):
        inside = [
            period.table(field.name, field.size, period_rows)
            for period, period_rows in zip(pair, rows, strict=True)
        ]
        tables = [
            np.concatenate([table, [(whole - table.sum(axis=0)).clip(0)]])
            for table, whole in zip(inside, wholes, strict=True)
        ]
        inner, _ = slice_of(pair, field, tables)
        tried = found.tried * inner.tried * len(fields)
        both = replace(inner, field=outer.field, parts=(outer, *inner.parts), tried=tried)
        if both.share >= 0.8 * min(found.share, 1) and both.strength > least:
            best, least = both, both.strength
    return best


def _trimmed(bins: Mask, used: Mask) -> Mask:
    """A range does not begin or end with bins that hold nothing."""
    held = (bins & used).nonzero()[0]
    places = np.arange(len(bins))
    return bins & (places >= held[0]) & (places <= held[-1]) if len(held) else bins

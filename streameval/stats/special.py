"""The results of special scores, and their part in the drift of all scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streameval.results import DriftBin, SpecialScore
from streameval.sketch import special
from streameval.sketch.arrays import Floats
from streameval.sketch.tallies import Cell
from streameval.stats.baseline import Baseline
from streameval.stats.features import psi_parts
from streameval.stats.intervals import share_interval


class Specials(NamedTuple):
    """The `sums` of some codes, beside ranked predictions of this number and weight."""

    codes: Sequence[float]
    sums: Floats
    ranked: int
    ranked_weight: float

    @property
    def shares(self) -> Floats:
        sent = self.sums.reshape(special.LINES, -1)[special.SENT].clip(0)
        shares: Floats = sent / max(sent.sum() + self.ranked_weight, 1e-300)
        return shares

    def results(self, drift: Sequence[DriftBin]) -> list[SpecialScore]:
        """`drift` is as this gives it, or empty."""
        bins = {part.low: part for part in drift if part.special}
        found = []
        for code, sums, share in zip(
            self.codes, self.sums.reshape(special.LINES, -1).T, self.shares.tolist(), strict=True
        ):
            negatives, positives, unlabelled, blocked = map(round, sums[special.COUNTS].tolist())
            misses, hits = (
                Cell(weight, weight / count) if count else Cell(0, 1)
                for weight, count in zip(
                    sums[special.WEIGHTS].tolist(), (negatives, positives), strict=False
                )
            )
            rate = hits.weight / (hits.weight + misses.weight) if positives or negatives else None
            decided, part = float(sums[special.DECIDED]), bins.get(code)
            found.append(
                SpecialScore(
                    score=code,
                    positives=positives,
                    negatives=negatives,
                    unlabelled=unlabelled,
                    blocked=blocked,
                    share=share,
                    positive_rate=rate,
                    interval=None if rate is None else share_interval(rate, hits, misses),
                    flag_rate=float(sums[special.FLAGGED]) / decided if decided > 0 else None,
                    reference_share=part.reference_share if part else None,
                    psi=part.psi if part else None,
                )
            )
        return found

    def drift(self, of_ranked: Sequence[DriftBin], baseline: Baseline) -> list[DriftBin]:
        """The bins of the ranked scores and then one for each code, with shares of all events."""
        known = {saved.score: saved for saved in baseline.special}
        before = np.array([known[code].share if code in known else 0 for code in self.codes])
        now, ranked = self.shares, of_ranked or [DriftBin(None, None, 1, 0, 0)]
        expected = np.append([part.reference_share * (1 - before.sum()) for part in ranked], before)
        shares = np.append([part.share * (1 - now.sum()) for part in ranked], now)
        trusted = baseline.positives + baseline.negatives + baseline.unlabelled
        events = self.ranked + self.sums.reshape(special.LINES, -1)[special.COUNTS].sum()
        is_used, parts = (expected > 0) | (shares > 0), np.zeros(len(shares))
        sizes = trusted + sum(saved.events for saved in baseline.special), float(events)
        parts[is_used] = psi_parts(expected[is_used], shares[is_used], sizes)
        edges = [*((part.low, part.high) for part in ranked), *((c, c) for c in self.codes)]
        figures = np.stack([expected, shares, parts], axis=1).tolist()
        return [
            DriftBin(low, high, then, share, psi, special=place >= len(ranked))
            for place, ((low, high), (then, share, psi)) in enumerate(
                zip(edges, figures, strict=True)
            )
        ]

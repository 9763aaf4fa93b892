"""The bins of a feature, and how far later counts in them have moved."""

from typing import Annotated
from zlib import crc32

import msgspec
import numpy as np

from streameval.results import FeatureResult
from streameval.sketch.arrays import Codes, Floats
from streameval.sketch.groups import totals
from streameval.sketch.tallies import Tally
from streameval.stats.intervals import share_interval

OTHER, MISSING = -2, -1  # the last two bins of every feature
MOST_BINS = 250
# A value that is picked from many with fewer events than this may owe its place to luck.
FEWEST_PICKED = 30


class Bins(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Numbers are cut at `edges`, as `sameness.cuts` says. Text has a bin for each of its
    `values`, and very varied text has `buckets` that share the rest by their hash. Two more bins
    follow: for any other text, and for a missing value."""

    edges: tuple[float, ...] = ()
    values: tuple[str, ...] | None = None
    buckets: Annotated[int, msgspec.Meta(ge=0)] = 0

    @property
    def size(self) -> int:
        return 2 + (len(self.edges) + 1 if self.values is None else len(self.values) + self.buckets)

    def place_of_rare(self, text: str) -> int:
        """The bin of text that has none of its own."""
        other = self.size + OTHER
        return other - 1 - crc32(text.encode()) % self.buckets if self.buckets else other

    def key(self, feature: str) -> str:
        """Names stored counts, so that those made under other bins are never read as these."""
        content = msgspec.msgpack.encode([self.edges, self.values, self.buckets])
        return f"{crc32(content):08x} {feature}"


class FeatureBaseline(Bins, frozen=True, kw_only=True, omit_defaults=True):
    """The bins, with the share of trusted `events` in each."""

    shares: tuple[float, ...]
    events: int

    def __post_init__(self) -> None:
        if len(self.shares) != self.size or self.size > MOST_BINS:
            raise ValueError("a feature's lists differ in length")
        if self.edges != tuple(sorted(self.edges)):
            raise ValueError("a feature's edges are out of order")
        if min(self.shares) < 0 or abs(sum(self.shares) - 1) > 1e-6 or self.events < 1:
            raise ValueError("a feature's shares do not add up to 1")

    def value(self, metric: str) -> float | None:
        """What `max_drop` and `max_rise` start from."""
        return self.shares[MISSING] if metric == "feature_missing" else None

    def psi(self, weights: Floats, events: float) -> float:
        """Of later events. The rare values that 0.2.0 gave bins are pooled in their buckets."""
        places = np.arange(self.size)
        if self.buckets:
            for place, value in enumerate(self.values or ()):
                if round(self.shares[place] * self.events) < FEWEST_PICKED:
                    places[place] = self.place_of_rare(value)
        before, after = (totals(places, side, 0) for side in (np.array(self.shares), weights))
        return psi(before, after, (self.events, events))

    @property
    def fewest(self) -> int:
        """The events at which sampling alone gives a PSI of about 0.05."""
        return 20 * sum(share > 0 for share in self.shares)


NO_BINS = Bins()  # enough to count what is missing


def counted(codes: Codes, weights: Floats | None, bins: Bins) -> Floats:
    """The weight in each bin, then the number of events and the sum of their squared weights."""
    squares = len(codes) if weights is None else weights @ weights
    return np.append(totals(codes, weights, bins.size), [len(codes), squares])


def feature_result(name: str, counts: Floats | None, bins: Bins, events: int) -> FeatureResult:
    """Of a window with so many `events`."""
    values: dict[str, float | None] = {"feature_psi": None, "feature_missing": None}
    if counts is None:
        return FeatureResult(name, 0, not events, values, {})
    weights, (known, squares) = counts[:-2], counts[-2:].tolist()
    lacking, present = float(weights[MISSING]), float(weights[:MISSING].sum())
    values["feature_missing"] = missing = lacking / (lacking + present)
    if isinstance(bins, FeatureBaseline):
        values["feature_psi"] = bins.psi(weights, known)
    whole = Tally(known, lacking + present, squares)
    interval = share_interval(missing, whole.at_worst(lacking), whole.at_worst(present))
    return FeatureResult(name, int(known), known >= events, values, {"feature_missing": interval})


def psi(before: Floats, after: Floats, events: tuple[float, float]) -> float:
    """From the weight in each bin."""
    used = (before > 0) | (after > 0)
    return float(psi_parts(before[used] / before.sum(), after[used] / after.sum(), events).sum())


def psi_parts(before: Floats, after: Floats, events: tuple[float, float]) -> Floats:
    """From the share in each bin. A bin that is empty on one side counts as half an event."""
    old = np.where(before > 0, before, np.minimum(0.5 / events[0], after))
    new = np.where(after > 0, after, np.minimum(0.5 / events[1], before))
    parts: Floats = (new - old) * np.log(new / old)
    return parts


def quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """The distinct edges that come nearest to having these shares of the weight at or below them.

    Equal values are never parted, so ties give fewer. The largest value is no edge.
    """
    distinct, places = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        return distinct[:0]
    below = np.bincount(places, weights).cumsum()
    below = below[:-1] / below[-1]
    nearest = ((below[1:] + below[:-1]) / 2).searchsorted(shares)
    edges: Floats = distinct[np.unique(nearest)]
    return edges

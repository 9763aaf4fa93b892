"""The bins of a feature, and how far later counts in them have moved."""

from hashlib import blake2b
from typing import Annotated
from zlib import crc32

import msgspec
import numpy as np

from streameval.results import FeatureResult
from streameval.sketch.arrays import Codes, Floats
from streameval.sketch.groups import totals
from streameval.sketch.tallies import Tally
from streameval.stats.intervals import share_interval
from streameval.stats.sameness import segment_key

OTHER, MISSING = -2, -1  # the last two bins of every feature
MOST_BINS = 250
# A value that is picked from many with fewer events than this may owe its place to luck.
FEWEST_PICKED = 30


class Bins(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Numbers are cut at `edges`, as `sameness.cuts` says. Text has a bin for each of its
    `values`, and very varied text has `buckets` that share the rest by their hash. Two more bins
    follow: for any other text, and for a missing value.

    `seen` has a bit set at the `slot` of each text that the reference had in its buckets. With it,
    a second set of buckets follows the first, for text that the reference never saw.
    """

    edges: tuple[float, ...] = ()
    values: tuple[str, ...] | None = None
    buckets: Annotated[int, msgspec.Meta(ge=0)] = 0
    seen: bytes = b""

    @property
    def size(self) -> int:
        if self.values is None:
            return len(self.edges) + 3
        return len(self.values) + self.buckets + self.unseen_buckets + 2

    @property
    def unseen_buckets(self) -> int:
        return self.buckets if self.seen else 0

    def place_of_rare(self, text: str) -> int:
        """The bin of text that has none of its own."""
        other = self.size + OTHER
        if not self.buckets:
            return other
        place = other - 1 - crc32(text.encode()) % self.buckets
        if self.seen:
            byte, bit = divmod(slot(text, 8 * len(self.seen)), 8)
            if self.seen[byte] >> bit & 1:
                return place - self.buckets
        return place

    def key(self, feature: str) -> str:
        """Names stored counts, so that those made under other bins are never read as these."""
        content = msgspec.msgpack.encode([self.edges, self.values, self.buckets])
        return f"{crc32(content + self.seen):08x} {feature}"


class FeatureBaseline(Bins, frozen=True, kw_only=True, omit_defaults=True):
    """The bins, with the share of trusted `events` in each but the buckets of unseen text.

    `unseen_share` is the share of later events that sampling alone would put in those.
    """

    shares: tuple[float, ...]
    events: int
    unseen_share: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0

    def __post_init__(self) -> None:
        if self.seen and self.values is None:
            raise ValueError("a feature is both numeric and text")
        if len(self.shares) != self.size - self.unseen_buckets or self.size > MOST_BINS:
            raise ValueError("a feature's lists differ in length")
        if self.edges != tuple(sorted(self.edges)):
            raise ValueError("a feature's edges are out of order")
        if min(self.shares) < 0 or abs(sum(self.shares) - 1) > 1e-6 or self.events < 1:
            raise ValueError("a feature's shares do not add up to 1")

    def value(self, metric: str) -> float | None:
        """What `max_drop` and `max_rise` start from."""
        return self.shares[MISSING] if metric == "feature_missing" else None

    def psi(self, weights: Floats, events: float) -> float:
        """The PSI of later events, from the weight in each bin.

        New codes fill the buckets as evenly as the old ones did. So where more text is unseen than
        sampling explains, this is at least the PSI over two bins: unseen text, and all the rest.
        """
        unseen = np.arange(self.size + OTHER - self.unseen_buckets, self.size + OTHER)
        places = np.arange(self.size)
        places[unseen] -= self.buckets
        if self.buckets:  # an older reference may have bins for values that were only lucky
            for place, value in enumerate(self.values or ()):
                if round(self.shares[place] * self.events) < FEWEST_PICKED:
                    places[place] = places[self.place_of_rare(value)]
        shares = np.insert(self.shares, OTHER, np.zeros(len(unseen)))
        before, after = (totals(places, side, 0) for side in (shares, weights))
        found = psi(before, after, (self.events, events))
        if (share := min(weights[unseen].sum() / weights.sum(), 1)) <= self.unseen_share:
            return found
        before, after = (np.array([part, 1 - part]) for part in (self.unseen_share, share))
        return max(found, psi(before, after, (self.events, events)))

    @property
    def fewest(self) -> int:
        """The events at which sampling alone gives a PSI of about 0.05."""
        return 20 * sum(share > 0 for share in self.shares)


NO_BINS = Bins()  # enough to count what is missing


def slot(text: str, slots: int) -> int:
    """Where text falls among so many slots. A CRC would spread serial codes too regularly."""
    digest = blake2b(segment_key(text).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") % slots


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

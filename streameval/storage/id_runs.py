"""A run: entries in one file, sorted by hash, and read a part at a time."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct, field

from streameval.panes.axes import FIRST, LAST
from streameval.sketch.arrays import Ints
from streameval.storage.block_store import BlockStore, File
from streameval.storage.id_entries import (
    ARRIVED,
    HIGH,
    KIND,
    SEGMENTS,
    TIME,
    Entries,
    IdExpiry,
    Packing,
    bulk,
    has_timestamp,
    latest,
    matches,
    only,
    with_newer_lines,
)

PART = 1 << 17  # entries


class Part(Struct, frozen=True, array_like=True):
    """At `offset` lie its entries' HIGH, for searching, and then their other lines."""

    offset: int
    first: int
    last: int
    packing: Packing
    fixed: int

    def highs(self, content: memoryview) -> Ints:
        return np.frombuffer(content, "<i8", self.packing.count, self.offset)

    def entries(self, content: memoryview, places: Ints | slice) -> Entries:
        highs = self.highs(content)[places]
        entries = np.empty((1 + len(self.packing.lows), len(highs)), np.int64)
        entries[HIGH] = highs
        rest = content[self.offset + 8 * self.packing.count :]
        self.packing.unpack_into(entries[HIGH + 1 :], rest, places)
        return with_newer_lines(entries, self.fixed)


class Run(Struct, frozen=True):
    file: File
    parts: list[Part]
    arrivals: tuple[int, int]
    # The range of the times that predictions brought themselves.
    timestamps: tuple[int, int] | None = field(name="stamps")
    # A later version of what these cut off may be gone, so it must not be used either.
    forgotten: IdExpiry = IdExpiry(FIRST, FIRST)

    @classmethod
    def write(cls, blocks: BlockStore, pieces: Iterable[Entries]) -> "Run | None":
        """The pieces are sorted, and no hash is in two. None if they are all empty."""
        parts: list[Part] = []
        arrivals, timestamps = list[int](), list[int]()

        def content(offset: int = 0) -> Iterator[bytes]:
            for entries in filter(np.size, pieces):
                highs, own_times = entries[HIGH], entries[TIME][has_timestamp(entries[KIND])]
                ((packing, records),) = Packing.pack(entries[HIGH + 1 :], (0, len(highs)))
                parts.append(Part(offset, int(highs[0]), int(highs[-1]), packing, SEGMENTS))
                arrivals.extend([int(entries[ARRIVED].min()), int(entries[ARRIVED].max())])
                timestamps.extend(
                    [int(own_times.min()), int(own_times.max())] if len(own_times) else ()
                )
                padding = bytes(-len(records) % 8)
                yield from (highs.astype("<i8").tobytes(), records, padding)
                offset += highs.nbytes + len(records) + len(padding)

        file = blocks.write(".ids", content())
        if not parts:
            return None
        times = (min(timestamps), max(timestamps)) if timestamps else None
        return cls(file, parts, (min(arrivals), max(arrivals)), times)

    @property
    def count(self) -> int:
        return sum(part.packing.count for part in self.parts)

    def is_expired(self, expiry: IdExpiry, share: float = 1) -> bool:
        """Whether all that arrived in that share of its time is cut off."""
        first, last = self.arrivals
        cutoff = min(expiry) if self.timestamps else expiry.timed_out
        return first + int((last - first) * share) <= cutoff

    def may_hold(self, expiry: IdExpiry, timestamps: tuple[int, int]) -> bool:
        held = self.timestamps or (LAST, FIRST)
        repeats = max(held[0], timestamps[0]) <= min(held[1], timestamps[1])
        return self.arrivals[1] > (min(expiry) if repeats else expiry.timed_out)

    def find(self, blocks: BlockStore, wanted: Ints) -> Iterator[Entries]:
        """Those whose HIGH is among some that are sorted."""
        starts = wanted.searchsorted([part.first for part in self.parts]).tolist()
        stops = wanted.searchsorted([part.last for part in self.parts], "right").tolist()
        for part, start, stop in zip(self.parts, starts, stops, strict=True):
            if start < stop:
                content = blocks.view(self.file)
                if len(places := matches(part.highs(content), wanted[start:stop])):
                    yield self._remembered(part.entries(content, places))

    def held(self, blocks: BlockStore, wanted: Ints) -> Ints:
        """Those of some sorted HIGH that are in the file, even if they are forgotten."""
        highs = (part.highs(blocks.view(self.file)) for part in self.parts)
        return np.concatenate([part[matches(part, wanted)] for part in highs])

    def between(self, blocks: BlockStore, low: int, high: int) -> Iterator[Entries]:
        """Those whose HIGH is from `low` to `high`, inclusive."""
        for part in self.parts[: bisect_right(self.parts, high, key=lambda part: part.first)]:
            if part.last >= low:
                highs = part.highs(content := blocks.view(self.file))
                places = slice(highs.searchsorted(low), highs.searchsorted(high, "right"))
                yield self._remembered(part.entries(content, places))

    def _remembered(self, entries: Entries) -> Entries:
        return only(entries, self.forgotten.unexpired(entries))


def merged(blocks: BlockStore, runs: Sequence[Run]) -> Iterator[Entries]:
    """The latest version of every entry in some runs, oldest first, in pieces for `Run.write`."""
    packings = (part.packing for run in runs for part in run.parts)
    pieces = -(-sum(bulk(packing.count, len(packing.lows)) for packing in packings) // PART)
    edges = [-(2**63) + 2**64 * piece // pieces for piece in range(pieces + 1)] if pieces else []
    for low, stop in pairwise(edges):
        yield latest([part for run in runs for part in run.between(blocks, low, stop - 1)])

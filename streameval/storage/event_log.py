"""A model's kept events, oldest first: sealed files, and then the commits since.

Each event has a position, which counts up from the first that the event log ever held.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from streameval.config import ModelConfig
from streameval.errors import Damaged
from streameval.panes.axes import FIRST, LAST
from streameval.sketch.arrays import Ints, Mask
from streameval.storage.blobs import decoded, encoded
from streameval.storage.block_store import FOLDER, BlockStore, File
from streameval.storage.counters import Gap
from streameval.storage.events import ERASED, Events, Origin, PackedEvents
from streameval.storage.id_entries import IdExpiry

PIECE_ROWS = 1 << 17  # that are read at once; a single commit may have more
PIECE_BYTES = 16 << 20
_PARQUET = ".parquet"


class BlockMeta(Struct, frozen=True, array_like=True, gc=False):
    """Events that lie together: their positions, times of arrival, earliest cutoffs and fields."""

    start: int
    stop: int
    first: int
    last: int
    expiry: IdExpiry
    fields: tuple[str, ...]

    @classmethod
    def of(cls, origins: Sequence[Origin], fields: Iterable[str], start: int) -> "BlockMeta":
        rows, times, timed_out, trimmed, _, _, _ = zip(*origins, strict=True)
        expiry = IdExpiry(min(timed_out), min(trimmed))
        return cls(start, start + sum(rows), min(times), max(times), expiry, tuple(fields))


class Sealed(Struct, frozen=True, array_like=True):
    """A file that was found damaged or missing stays on record, in case it is put back."""

    meta: BlockMeta
    file: File
    lost_at: int | None = None

    @classmethod
    def write(cls, blocks: BlockStore, events: Events, start: int, *, as_parquet: bool) -> "Sealed":
        if as_parquet:
            from streameval.storage import parquet  # brings in polars

            file = blocks.write(_PARQUET, [parquet.encode(events)])
        else:
            file = blocks.write(".events", [encoded(events.packed())])
        return cls(BlockMeta.of(events.origins, events.batch.features, start), file)

    @property
    def size(self) -> int:
        return self.file.size if self.lost_at is None else 0

    @property
    def gap(self) -> Gap:
        cause = f"their file {FOLDER}/{self.file.name} is lost"
        return Gap(self.meta.first, self.meta.last, cause)

    def events(self, blocks: BlockStore, model: str, fields: Collection[str] | None) -> Events:
        if not self.file.name.endswith(_PARQUET):
            return Events.unpacked([decoded(blocks.read(self.file), PackedEvents)], model, fields)
        from streameval.storage import parquet

        return parquet.decode(blocks.read(self.file), model, fields)


class Unsealed(Struct, frozen=True, gc=False):
    """Events that are not sealed yet. The store has the same `content` under this `number`."""

    meta: BlockMeta
    number: int
    content: bytes

    @property
    def size(self) -> int:
        return len(self.content)


Piece = Sealed | Unsealed


class Undo(Struct, frozen=True, omit_defaults=True):
    """Of the events before a position, those of a batch, or those that arrived within a time.

    With a `model`, which is this one or its champion, only those that were sent to that. It was
    asked for at `time`.
    """

    stop: int
    batch: str | None = None
    arrived: tuple[int, int] | None = None
    model: str | None = None
    time: int = 0

    def covers(self, events: Events, start: int) -> Mask:
        first, end = self.arrived or (0, 0)
        chosen = [
            (origin.batch == self.batch if self.batch else first <= origin.arrived < end)
            and self.model in (None, origin.shared_by or events.batch.model)
            for origin in events.origins
        ]
        covered: Mask = events.per_row(chosen)
        covered[max(self.stop - start, 0) :] = False
        return covered


class StoredEventLog(Struct, frozen=True):
    """`base` is the key of the generation that sums up all earlier events, if there were any.

    Each of the `timeouts` is a time, and a label_timeout that a rebuild has given all ids by then.
    The events that arrived by `crowded_out` have gone early, for the limit on size. `erased`
    has the positions of the erased events that have yet to be wiped from their files. Its
    `number` tells it from an earlier log of the same model, whose positions were of other events.
    """

    base: str | None = None
    start: int = 0
    files: tuple[Sealed, ...] = ()
    undos: tuple[Undo, ...] = ()
    timeouts: tuple[tuple[int, int], ...] = ()
    crowded_out: int = FIRST
    erased: bytes = b""
    number: int = 0

    @property
    def erased_positions(self) -> Ints:
        return np.frombuffer(self.erased, "<i8")

    def with_erased(self, positions: Ints) -> "StoredEventLog":
        return replace(self, erased=np.unique(positions).astype("<i8").tobytes())

    @property
    def lost(self) -> list[Sealed]:
        return [sealed for sealed in self.files if sealed.lost_at is not None]

    def with_losses(self, lost_at: Mapping[str, int | None]) -> "StoredEventLog":
        """With the files of these names marked as lost or, with None, as found."""
        files = (
            replace(sealed, lost_at=lost_at.get(sealed.file.name, sealed.lost_at))
            for sealed in self.files
        )
        return replace(self, files=(*files,))

    def ids_end(self, settings: ModelConfig) -> int:
        """The ids that arrived by this time have gone early. By default they go with their events,
        and a label_timeout that is set holds whatever the size."""
        return self.crowded_out if settings.label_timeout is None else FIRST

    def rebuilt(self, time: int, timeout: int) -> "StoredEventLog":
        longer = (earlier for earlier in self.timeouts if earlier[1] > timeout)
        return replace(self, timeouts=(*longer, (time, timeout)))


class EventLog(Struct, frozen=True):
    model: str
    blocks: BlockStore
    stored: StoredEventLog
    commits: tuple[Unsealed, ...] = ()
    unsealed_bytes: int = 0
    until: int = LAST  # the events that arrived later are not read

    @property
    def pieces(self) -> Iterator[Piece]:
        """Those that can be read."""
        return chain(
            (sealed for sealed in self.stored.files if sealed.lost_at is None), self.commits
        )

    @property
    def is_mostly_lost(self) -> bool:
        lost = sum(sealed.meta.stop - sealed.meta.start for sealed in self.stored.lost)
        return 2 * lost > self.stop - self.stored.start

    def as_of(self, time: int) -> "EventLog":
        """For a reader: as it stood then, with no later event and no later undo."""
        files = tuple(sealed for sealed in self.stored.files if sealed.meta.first <= time)
        undos = tuple(undo for undo in self.stored.undos if undo.time <= time)
        commits = tuple(commit for commit in self.commits if commit.meta.first <= time)
        stored = replace(self.stored, files=files, undos=undos)
        return replace(self, stored=stored, commits=commits, until=time)

    def verified(self) -> "EventLog":
        """For a reader: with any damage marked that maintenance has yet to find."""
        damaged = {}
        for sealed in (file for file in self.stored.files if file.lost_at is None):
            try:
                self.blocks.verify(sealed.file)
            except Damaged:
                damaged[sealed.file.name] = sealed.meta.last
        return self.with_stored(self.stored.with_losses(damaged))

    @property
    def stop(self) -> int:
        newest = self.commits or self.stored.files
        return newest[-1].meta.stop if newest else self.stored.start

    @property
    def size(self) -> int:
        return self.unsealed_bytes + sum(sealed.size for sealed in self.stored.files)

    @property
    def oldest(self) -> int | None:
        """The time of arrival of the first event."""
        return next((piece.meta.first for piece in self.pieces), None)

    def with_commit(self, commit: Unsealed) -> "EventLog":
        commits, size = (*self.commits, commit), self.unsealed_bytes + len(commit.content)
        return EventLog(self.model, self.blocks, self.stored, commits, size)

    def with_stored(self, stored: StoredEventLog) -> "EventLog":
        """The commits that its files hold, or that lie before its start, are left out."""
        stop = stored.files[-1].meta.stop if stored.files else stored.start
        commits = tuple(commit for commit in self.commits if commit.meta.stop > stop)
        return EventLog(
            self.model,
            self.blocks,
            stored,
            commits,
            sum(commit.size for commit in commits),
            self.until,
        )

    def read(
        self, fields: Collection[str] | None, start: int = 0, stop: int = LAST
    ) -> Iterator[tuple[int, Events]]:
        """The events from a position on, unless undone, erased or lost, and where each chunk ends.

        `stop` must be the end of a piece.
        """
        pieces = (
            piece for piece in self.pieces if piece.meta.stop > start and piece.meta.start < stop
        )
        for chunk in chunks(pieces):
            events, first = self.whole(chunk, fields), chunk[0].meta.start
            wanted = self.standing(events, first)
            wanted[: max(start - first, 0)] = False
            if max(piece.meta.last for piece in chunk) > self.until:
                wanted &= events.per_row(
                    [origin.arrived <= self.until for origin in events.origins]
                )
            yield chunk[-1].meta.stop, events.where(wanted)

    def standing(self, events: Events, first: int) -> Mask:
        """The rows of a whole chunk that are neither erased nor undone."""
        stands: Mask = events.batch.labels != ERASED
        if self.stored.erased:
            stands &= ~np.isin(first + np.arange(len(stands)), self.stored.erased_positions)
        for undo in self.stored.undos:
            if undo.stop > first:
                stands &= ~undo.covers(events, first)
        return stands

    def whole(self, chunk: Sequence[Piece], fields: Collection[str] | None) -> Events:
        files = (piece for piece in chunk if isinstance(piece, Sealed))
        parts = [sealed.events(self.blocks, self.model, fields) for sealed in files]
        if commits := [piece.content for piece in chunk if isinstance(piece, Unsealed)]:
            packed = (decoded(content, PackedEvents) for content in commits)
            parts.append(Events.unpacked(packed, self.model, fields))
        return Events.joined(parts)


def chunks(
    pieces: Iterator[Piece], most_bytes: int = PIECE_BYTES, period: int = LAST
) -> Iterator[list[Piece]]:
    """Neighbours that can be taken together: of the same fields and period, and not too many."""
    chunk, size = list[Piece](), 0
    for piece in pieces:
        meta, size = piece.meta, size + piece.size
        if chunk:
            first = chunk[0].meta
            alike = meta.fields == first.fields and meta.first // period == first.first // period
            alike &= meta.start == chunk[-1].meta.stop  # or a lost file lies between
            if not alike or size > most_bytes or meta.stop - first.start > PIECE_ROWS:
                yield chunk
                chunk, size = [], piece.size
        chunk.append(piece)
    if chunk:
        yield chunk

"""Where a model's data is stored, and what the windows need to know of it.

A generation is all that comes of folding a model's events: counters, segments, ids and panes. They
are stored under its key. A model has a live one, and may have a base and a rebuild under way.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, field

from streameval.panes.axes import Extent
from streameval.results import Hint, Segment
from streameval.sketch.histogram import Split
from streameval.storage.counters import Gap
from streameval.storage.event_log import StoredEventLog
from streameval.storage.grace import FormerLifetimes
from streameval.storage.stored_settings import Spellings, StoredSettings


class Record(Struct, frozen=True):
    live: str
    stored_settings: StoredSettings = field(name="layout")
    event_log: StoredEventLog | None = field(default=None, name="journal")  # None if none are kept
    stale: bool = False  # whether the live generation is due to be made again
    former: FormerLifetimes | None = None
    carried: dict[str, int] = {}  # added to a new generation's counters, so that none of them falls
    champions: tuple[str, ...] = ()  # each `shared_by` that its rows have had
    former_labels: tuple[Spellings, ...] = ()  # those of its earlier settings
    gap: Gap | None = None  # since the state was restored, or lost its last commits
    splits: tuple[Split, ...] = ()  # of the rows in which its scores have crowded
    is_erasing: bool = False  # until no trace of some erased events is left

    @property
    def generations(self) -> list[str]:
        return (
            [self.live, self.event_log.base]
            if self.event_log and self.event_log.base
            else [self.live]
        )

    @property
    def id_lifetime(self) -> int:
        return self.stored_settings.lifetimes["label_timeout"]

    @property
    def all_kept(self) -> bool:
        return bool(self.event_log and not self.event_log.base and not self.event_log.lost)


class StoredWindows(Struct, frozen=True):
    """What a generation's stored panes cover."""

    lacking: dict[str, tuple[int, int]] = {}  # for each axis, the range of panes that lack events
    extent: Extent | None = None
    damaged: list[int] = []  # days that were set aside
    damaged_axes: list[str] = []  # those of windows, of which a pane was


class ModelSnapshot(NamedTuple):
    """A model as of some commit. `rebuild_error` says why a stale one cannot be rebuilt."""

    record: Record
    ranked: int
    segments: Sequence[Segment]
    since: Mapping[str, int]
    hints: list[Hint]
    rebuild_error: str | None = None
    gaps: Sequence[Gap] = ()
    labels_until: int | None = None
    live_since: int | None = None


class Committed(NamedTuple):
    """Every model, as of the row of the store with this number."""

    number: int
    models: Mapping[str, ModelSnapshot]


Row = tuple[int, str, bytes]  # its number, its generation and its content


class Backlog:
    """The rows of changes that the windows have yet to take. The store holds the same.

    One thread may add while another takes.
    """

    def __init__(self, rows: Iterable[Row]) -> None:
        self._rows, self._added, self._taken = deque[Row](), 0, 0
        self.add(rows)

    @property
    def size(self) -> int:
        return self._added - self._taken

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._added += len(row[2])
            self._rows.append(row)

    def take(self, until: int) -> Iterator[Row]:
        while self._rows and self._rows[0][0] <= until:
            self._taken += len(self._rows[0][2])
            yield self._rows.popleft()

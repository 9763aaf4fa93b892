"""Which rows of a query have been read. Every later release must load these positions.

Each poll reads from `start` on. That stays some pages below the highest cursor, and behind the
clock, since a slow transaction or a wrong time puts rows out of order. So a poll meets some rows
again, and knows them by their hashes. Equal rows count as often as they are there.
The hashed columns are chosen once, so that a later setting or a new column repeats no row.

A row that appears below `start` is never seen, which is what `lookback` is for. Only an id tells a
changed row from another row, and a deleted row is not noticed. An undo leaves the hashes, so its
rows are not read again unless they change.
"""

from collections import Counter, deque
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from streameval.sources.sql import cursors

if TYPE_CHECKING:
    from streameval.readers.database import Page

PAGES_READ_AGAIN = 5

_START = "start"
_encode = msgspec.json.Encoder(enc_hook=str).encode


class Position(msgspec.Struct, frozen=True, array_like=True):
    """The start; or the hashes of the rows of one commit, and the highest cursor among them."""

    cursor: cursors.Stored
    hashes: bytes = b""
    columns: tuple[str, ...] = ()
    ids: bytes = b""  # the hashes of those rows' ids, if they have any


Positions = dict[str, Position | None]


class Progress:
    """Follows one poll through its pages, and gives the positions to commit."""

    def __init__(
        self, prefix: str, stored: dict[str, Position], lookback: object, began: datetime
    ) -> None:
        self._prefix, self._lookback, self._began = prefix, lookback, began
        start = stored.pop(prefix + _START, None)
        self.start: Any = cursors.loaded(start.cursor) if start else None
        # Release 0.2.0 let its start run ahead of the clock, and forgot the rows below it.
        self._forgotten_below: Any = None
        if cursors.at_most(self.start, began) != self.start:
            self._forgotten_below, self.start = self.start, cursors.settled(self.start, began)
        self._kept, self.has_handed_over = stored, False
        self._highest = {key: cursors.loaded(kept.cursor) for key, kept in stored.items()}
        self._page_ends = deque[Any](maxlen=PAGES_READ_AGAIN + 2)  # the last may be nearly empty
        self._ranks: dict[str, int] = {}  # of some cursors of text, in the order of the database
        self._columns = next(
            (position.columns for position in (start, *stored.values()) if position), ()
        )
        self._next = 1 + max((int(key.removeprefix(prefix)) for key in stored), default=0)
        hashes = np.frombuffer(b"".join(position.hashes for position in stored.values()), "<u8")
        self._known, self._counts = np.unique(hashes, return_counts=True)
        self._unmet = self._counts.copy()

    @property
    def is_fresh(self) -> bool:
        return self.start is None and not self._kept

    def take(
        self, page: "Page", place: int, hashed: Sequence[str], ids: Sequence[str]
    ) -> tuple[list[Sequence[Any]], Positions]:
        """The new rows of the next page, and the positions to commit with them. Their cursor is at
        `place`, the `hashed` columns make a row the event that it is, and `ids` hold its id."""
        rows, self._columns = page.rows, self._columns or tuple(hashed)
        if not rows:
            return [], {}
        hashes, moved = _hashed(rows, page.names, self._columns), Positions()
        new = self._new(hashes)
        new_rows = [rows[row] for row in new.tolist()]
        if new_rows:
            key, highest = f"{self._prefix}{self._next}", cursors.checked(new_rows[-1][place])
            self._next += 1
            id_hashes = _hashed(new_rows, page.names, ids).tobytes() if ids else b""
            self._highest[key] = highest
            moved[key] = self._kept[key] = Position(
                cursors.stored(highest), hashes[new].tobytes(), self._columns, id_hashes
            )
        moved |= self._follow([row[place] for row in rows])
        if self._forgotten_below and not ids:  # only an id could tell whether they have counted
            new_rows = [
                row for row in new_rows if not self._may_have_counted(cursors.plain(row[place]))
            ]
        return new_rows, moved

    def hand_over(self, page: "Page", place: int) -> tuple[list[bool], Positions]:
        """Which of these rows were read here before they got their cursor, and the positions
        without them. Should such a row still be here, it is another, and is then new again."""
        without_cursor = [[*row[:place], None, *row[place + 1 :]] for row in page.rows]
        wanted = _hashed(without_cursor, page.names, self._columns).tolist()
        unclaimed, moved = Counter(wanted), Positions()
        for key, position in self._kept.items():
            left = []
            for row_hash in np.frombuffer(position.hashes, "<u8").tolist():
                if unclaimed.get(row_hash):
                    unclaimed[row_hash] -= 1
                else:
                    left.append(row_hash)
            if (hashes := np.array(left, "<u8").tobytes()) != position.hashes:
                self._kept[key] = msgspec.structs.replace(position, hashes=hashes)
                moved[key] = self._kept[key] if hashes else None
        self.has_handed_over |= bool(moved)
        were_read = []
        for row_hash in wanted:
            were_read.append(unclaimed[row_hash] <= 0)
            unclaimed[row_hash] -= 1
        return were_read, moved

    def start_afterwards(self) -> Positions:
        """After the last page, store a start that was brought back behind the clock."""
        if not self._forgotten_below:
            return {}
        return {self._prefix + _START: Position(cursors.stored(self.start), columns=self._columns)}

    def without_the_replaced(self) -> Positions:
        """After the last page, forget what changed rows were, so that they can change back.

        A row that is merely absent stays known, since its table may be in the middle of a reload.
        That is, unless the start will never pass it, or its id is not stored.
        """
        if not (self._kept and len(absent := self._known[self._unmet == self._counts])):
            return {}
        keys, kept = [*self._kept], self._kept.values()
        sizes = [len(position.hashes) // 8 for position in kept]
        hashes = np.frombuffer(b"".join(position.hashes for position in kept), "<u8")
        ids = np.frombuffer(
            b"".join(position.ids or bytes(len(position.hashes)) for position in kept), "<u8"
        )
        lasting = np.repeat([not cursors.is_ordinary(self._highest[key]) for key in keys], sizes)
        is_absent = np.isin(hashes, absent)
        forgotten = is_absent & (lasting | (ids == 0) | np.isin(ids, ids[~is_absent]))
        owners, moved = np.repeat(np.arange(len(keys)), sizes), Positions()
        for owner in np.unique(owners[forgotten]).tolist():
            first, end = owners.searchsorted([owner, owner + 1])
            left = first + np.flatnonzero(~forgotten[first:end])
            rest = msgspec.structs.replace(
                self._kept[keys[owner]], hashes=hashes[left].tobytes(), ids=ids[left].tobytes()
            )
            moved[keys[owner]] = rest if len(left) else None
        return moved

    def _may_have_counted(self, cursor: Any) -> bool:
        return cursors.is_ordinary(cursor) and cursors.is_before(cursor, self._forgotten_below)

    def _new(self, hashes: Any) -> Any:
        is_new = np.ones(len(hashes), np.bool_)
        if len(self._known):
            places = self._known.searchsorted(hashes).clip(max=len(self._known) - 1)
            for row in np.flatnonzero(self._known[places] == hashes).tolist():
                is_new[row] = self._unmet[places[row]] <= 0
                self._unmet[places[row]] -= 1
        return is_new.nonzero()[0]

    def _follow(self, page_cursors: Sequence[Any]) -> Positions:
        """Move the start up to the end of an earlier page, as far as the lookback lets it."""
        end = cursors.checked(page_cursors[-1])
        if not cursors.is_ordinary(end) or cursors.is_far_ahead(end, self._began):
            return {}
        if cursors.is_collated(end):
            wanted = {end, *self._highest.values()}
            for value in filter(wanted.__contains__, page_cursors):
                self._ranks.setdefault(value, len(self._ranks))
        self._page_ends.append(end)
        if len(self._page_ends) != self._page_ends.maxlen:
            return {}
        start = cursors.earlier(cursors.settled(self._page_ends[0], self._began), 0)
        if self._lookback:
            further = cursors.earlier(cursors.settled(end, self._began), self._lookback)
            start = further if cursors.is_before(further, start) else start
        return self._advanced(start)

    def _advanced(self, start: Any) -> Positions:
        """It never goes back, since the hashes of earlier rows are gone."""
        if self.start is not None:
            is_later = self.start != start and (
                cursors.is_collated(start) or cursors.is_before(self.start, start)
            )
            if not is_later:
                return {}
        self.start = start
        past = [key for key, highest in self._highest.items() if self._is_past(highest)]
        for key in past:
            del self._kept[key], self._highest[key]
        position = Position(cursors.stored(start), columns=self._columns)
        return {self._prefix + _START: position, **dict.fromkeys(past)}

    def _is_past(self, value: Any) -> bool:
        """Whether it is surely below the start, so that no poll will meet it again."""
        if not cursors.is_ordinary(value):
            return False
        if cursors.is_collated(value) or cursors.is_collated(self.start):
            return value in self._ranks and self._ranks[value] < self._ranks.get(self.start, 0)
        return cursors.is_before(value, self.start)


def _hashed(rows: Sequence[Sequence[Any]], names: Sequence[str], columns: Sequence[str]) -> Any:
    """A hash of each row's values in these columns."""
    places = [names.index(name) for name in columns if name in names]
    texts = (_encode([cursors.plain(row[place]) for place in places]) for row in rows)
    return np.fromiter(map(xxh3_64_intdigest, texts), "<u8", len(rows))

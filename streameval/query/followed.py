"""A model's predictions with their present labels, kept up with its event log."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from streameval.config import Config
from streameval.events.batch import NO_TIME, Batch
from streameval.ingest.model_writer import ModelWriter
from streameval.ingest.replay import ReaderReplay
from streameval.panes.axes import FIRST
from streameval.panes.changes import NEW, Changes
from streameval.results import Segment
from streameval.sketch.arrays import Floats, Ints, Labels
from streameval.sketch.groups import groups
from streameval.stats import whole_numbers
from streameval.stats.sameness import segment_key
from streameval.storage.block_store import BlockStore
from streameval.storage.event_log import EventLog
from streameval.storage.id_entries import HIGH, IdExpiry, hashes
from streameval.storage.id_index import IdIndex

MOST = 20_000_000  # predictions, past which the oldest go
NO_ID = 0


class Followed:
    """Only those made from `since` on. It has its own index of ids, in temporary files."""

    def __init__(self, config: Config, name: str, since: int) -> None:
        self.name, self.settings, self._since = name, config.model(name), since
        self._writer = ModelWriter(name, IdIndex(BlockStore()))
        settings = replace(self.settings, features=())
        self._replay = ReaderReplay(self._writer, 0, config, settings, IdExpiry(FIRST, FIRST))
        self._columns: dict[str, Any] = {}
        self.size = 0
        self.is_timed = True  # whether each has had a timestamp of its own
        self.is_complete = True

    def catch_up(self, event_log: EventLog) -> bool:
        """Says whether anything has changed."""
        replay, changed = self._replay, False
        wanted = (piece.meta.start for piece in event_log.pieces if piece.meta.last >= self._since)
        self.is_complete &= not replay.position or replay.position >= event_log.stored.start
        if not self.size:
            replay.position = max(replay.position, next(wanted, event_log.stop))
        for events, entered in replay.advance(event_log):
            new, rows = entered.predictions
            recent = (new.times >= self._since).nonzero()[0]
            self._add(new.take(recent), events.batch.take(rows[recent]))
            self._relabel(entered.changes)
            changed |= bool(len(entered.changes.scores))
        self.is_complete &= not self._writer.counters.gap
        return changed

    @property
    def ids(self) -> Ints:
        """Half of each id's hash, or NO_ID."""
        return self._column("ids", np.int64)  # type: ignore[no-any-return]

    @property
    def times(self) -> Ints:
        return self._column("times", np.int64)  # type: ignore[no-any-return]

    @property
    def labels(self) -> Labels:
        return self._column("labels", np.int8)  # type: ignore[no-any-return]

    def scored(self, rows: Ints) -> tuple[Floats, Floats]:
        """Their scores and weights."""
        return self._column("scores", np.float64)[rows], self._column("weights", np.float64)[rows]

    def segments(self, rows: Ints) -> dict[Segment, Ints]:
        """The places among these rows of each segment's. Values are spelt by their keys."""
        known, found = self._writer.segments.known, {}
        for field in self.settings.segments:
            for number, places in groups(self._column(f"segment {field}", np.int32)[rows]):
                if number:
                    found[Segment(field, segment_key(known[number - 1].value))] = places
        return found

    def close(self) -> None:
        self._replay.close()

    def _column(self, name: str, kind: Any) -> Any:
        return self._columns.get(name, np.zeros(0, kind))[: self.size]

    def _add(self, new: Changes, batch: Batch) -> None:
        if not (count := len(batch)):
            return
        self.is_timed &= bool((batch.times != NO_TIME).all())
        keys = whole_numbers.keys(batch.ids or [None] * count)
        ids = np.full(count, NO_ID)
        ids[np.array([*map(bool, keys)])] = hashes([*filter(None, keys)])[HIGH]
        columns = {"ids": ids, "serials": new.serials, "times": new.times, "labels": new.labels}
        columns |= {"scores": new.scores, "weights": new.weights}
        kept = [name for name in self.settings.segments if name in batch.features]
        numbers = dict(zip(kept, new.segments.T, strict=False))
        for name in self.settings.segments:
            columns[f"segment {name}"] = numbers.get(name, np.zeros(count)).astype(np.int32)
        dropped = MOST // 4 if self.size + count > MOST else 0
        start = max(self.size - dropped, 0)
        for name, values in columns.items():
            column = self._columns.get(name, values[:0])
            if dropped or start + count > len(column):
                held = column[dropped : self.size]
                column = np.empty(2 * (start + count), values.dtype)
                column[:start] = held
            column[start : start + count] = values
            self._columns[name] = column
        self.size, self.is_complete = start + count, self.is_complete and not dropped

    def _relabel(self, changes: Changes) -> None:
        if self.size and len(moved := (changes.previous != NEW).nonzero()[0]):
            serials = self._column("serials", np.int64)
            rows = serials.searchsorted(changes.serials[moved]).clip(max=self.size - 1)
            known = serials[rows] == changes.serials[moved]
            self.labels[rows[known]] = changes.labels[moved][known]

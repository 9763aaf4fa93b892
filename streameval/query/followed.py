"""A model's predictions with their present labels, kept up with its event log."""

import numpy as np
from msgspec.structs import replace

from streameval.config import Config
from streameval.events.batch import NO_TIME, Batch
from streameval.ingest.model_writer import ModelWriter
from streameval.ingest.replay import ReaderReplay
from streameval.panes.axes import FIRST, LAST
from streameval.panes.changes import NO_CHANGES
from streameval.query.predictions import Predictions
from streameval.results import Segment
from streameval.sketch.arrays import Ints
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
        self.predictions = Predictions(
            "times", "scores", "weights", segments=len(settings.segments), spans=[(since, LAST)]
        )
        self.predictions.extend("ids", np.zeros(0, np.int64))  # half of each id's hash, or NO_ID
        self.is_timed = True  # whether each has had a timestamp of its own
        self.is_complete = True

    def catch_up(self, event_log: EventLog) -> bool:
        """Says whether anything has changed."""
        replay, changed = self._replay, False
        wanted = (piece.meta.start for piece in event_log.pieces if piece.meta.last >= self._since)
        self.is_complete &= not replay.position or replay.position >= event_log.stored.start
        if not self.predictions:
            replay.position = max(replay.position, next(wanted, event_log.stop))
        for events, entered in replay.advance(event_log):
            _, rows = self.predictions.enter(entered)
            batch = events.batch.take(rows)
            self.predictions.extend("ids", _hashed_ids(batch))
            self.is_timed &= bool((batch.times != NO_TIME).all())
            if len(self.predictions) > MOST:
                self.predictions.drop_oldest(MOST // 4)
                self.is_complete = False
            changed |= bool(len(entered.changes.scores))
        self.is_complete &= not self._writer.counters.gap
        return changed

    def segments(self, rows: Ints) -> dict[Segment, Ints]:
        """The places among these rows of each segment's. Values are spelt by their keys."""
        chosen = NO_CHANGES._replace(segments=self.predictions["segments"][rows])
        known, found = self._writer.segments.known, {}
        for number, places in chosen.by_segment(np.arange(len(rows))).items():
            segment = known[number - 1]
            found[Segment(segment.field, segment_key(segment.value))] = places
        return found

    def close(self) -> None:
        self._replay.close()


def _hashed_ids(batch: Batch) -> Ints:
    ids = np.full(len(batch), NO_ID)
    if batch.ids:
        keys = whole_numbers.keys(batch.ids)
        ids[np.array([*map(bool, keys)])] = hashes([*filter(None, keys)])[HIGH]
    return ids

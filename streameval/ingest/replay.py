"""Kept events put through the join again, as they first went through it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from streameval.config import Config, ModelConfig
from streameval.config.durations import microseconds
from streameval.events.batch import Coded
from streameval.ingest.join import Arrival
from streameval.ingest.model_writer import Entered, EntryRules, ModelWriter, enter, joining
from streameval.panes.axes import LAST
from streameval.sketch.arrays import Ints
from streameval.storage.block_store import ScratchBlocks
from streameval.storage.event_log import EventLog
from streameval.storage.events import Events
from streameval.storage.id_entries import IdExpiry
from streameval.storage.id_index import RECENT


@dataclass(slots=True)
class Replay:
    """`rules.room` is for all of the model's segments. `horizon` cuts off the ids that no commit
    to come can need."""

    writer: ModelWriter
    position: int
    rules: EntryRules
    horizon: IdExpiry

    def advance(
        self, event_log: EventLog, stop: int = LAST, fields: Collection[str] | None = ()
    ) -> Iterator[tuple[Events, Entered]]:
        """A chunk at a time. The events hold the model's own fields and `fields`; all if None."""
        settings = self.rules.settings
        wanted = None if fields is None else {*fields, *settings.segments, *settings.kept_fields}
        for end, events in event_log.read(wanted, self.position, stop):
            entered = self._enter(events, event_log) if events.origins else Entered()
            self._move_to(end, event_log)
            if self.writer.ids.unwritten >= RECENT:
                self.writer.ids = self.writer.ids.tidied(self.expiry(event_log))
            yield events, entered
        self._move_to(min(stop, event_log.stop), event_log)

    def expiry(self, event_log: EventLog) -> IdExpiry:
        """What neither the rest of the event log nor any later commit can need."""
        rest = [piece.meta for piece in event_log.pieces if piece.meta.stop > self.position]
        first = min((meta.first for meta in rest), default=LAST)
        soonest = int(self._timed_out(np.array([first]), event_log)[0])
        return self.horizon.earliest(IdExpiry(soonest, LAST), *(meta.expiry for meta in rest))

    @property
    def timeout(self) -> int:
        return microseconds(self.rules.settings.id_lifetime)

    def _move_to(self, position: int, event_log: EventLog) -> None:
        counters = self.writer.counters
        for sealed in event_log.stored.lost:
            if self.position < sealed.meta.stop <= position:
                counters.gap = sealed.gap.merged_with(counters.gap)
        self.position = max(self.position, position)

    def _timed_out(self, arrived: Ints, event_log: EventLog) -> Ints:
        """The cutoff of ids for each arrival: by today's timeout, or by a longer one that an
        earlier rebuild has applied."""
        timed_out = np.maximum(
            arrived - self.timeout, event_log.stored.ids_end(self.rules.settings)
        )
        for until, timeout in event_log.stored.timeouts:
            np.minimum(timed_out, arrived - timeout, out=timed_out, where=arrived <= until)
        return timed_out

    def _enter(self, events: Events, event_log: EventLog) -> Entered:
        """An id lives as long as it did then, or for a later label_timeout if that is longer."""
        kept, names = events.batch.features, self.rules.settings.segments
        segments = {name: Coded.of(kept[name]) for name in names if name in kept}
        batch = replace(events.batch, segments=segments)
        arrived, timed_out_then, trimmed, backfill = events.arrivals()
        timed_out = np.minimum(timed_out_then, self._timed_out(arrived, event_log))
        arrival = Arrival(
            arrived, timed_out, trimmed, backfill, events.shared, self.rules.join_timeout
        )
        join = joining([self.writer], batch, arrival, self.rules)
        if join and (again := join.second_scores & (timed_out < timed_out_then)).any():
            # A prediction that counted, as its id was free again, is not lost to a longer timeout.
            arrival = arrival._replace(timed_out=np.where(again, timed_out_then, timed_out))
            join = None
        rules = self.rules._replace(room=self.rules.room - self.writer.segments.named(names))
        return enter([self.writer], batch, arrival, rules, join)


class ReaderReplay(Replay):
    """It leaves the state as it is: the ids that it remembers go to temporary files."""

    def __init__(
        self,
        writer: ModelWriter,
        position: int,
        config: Config,
        settings: ModelConfig,
        horizon: IdExpiry,
    ) -> None:
        super().__init__(
            writer, position, EntryRules(config, settings, config.limits.segments), horizon
        )
        self._scratch = ScratchBlocks(writer.ids.blocks)
        writer.ids = msgspec.structs.replace(writer.ids, blocks=self._scratch)

    def advance(
        self, event_log: EventLog, stop: int = LAST, fields: Collection[str] | None = ()
    ) -> Iterator[tuple[Events, Entered]]:
        for chunk in super().advance(event_log, stop, fields):
            self._scratch.sweep(self.writer.ids.files)
            yield chunk

    def close(self) -> None:
        self._scratch.close()

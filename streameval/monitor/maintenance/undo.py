"""Taking events back: a mark in the event log, which every later reading of it obeys."""

import logging
from collections.abc import Mapping

import msgspec
import numpy as np

from streameval.errors import Damaged, NotFound, NotKept, shown, suggestion
from streameval.events.times import as_datetime
from streameval.ingest.models import Model
from streameval.monitor.maintenance.context import Context
from streameval.results import Undone
from streameval.sketch.arrays import UNLABELLED
from streameval.storage import batches
from streameval.storage.counters import Counters
from streameval.storage.event_log import EventLog, Undo

log = logging.getLogger(__name__)


class Undoing:
    """Of a batch; or of one model's events that arrived from one time up to another."""

    def __init__(
        self,
        context: Context,
        batch: str | None,
        model: str | None,
        arrived: tuple[int, int] | None,
    ) -> None:
        self._context, self._batch, self._model, self._arrived = context, batch, model, arrived
        self.has_rows = False  # whether the preview found any, even if only shared ones

    def preview(self) -> Undone:
        """Raises unless it can be done in full."""
        store = self._context.store
        with store.blocks.pinned():
            with store.lock:
                event_logs, arrived = self._event_logs(self._context.models.all)
            try:
                counts = {
                    name: self._count(event_log, arrived) for name, event_log in event_logs.items()
                }
            except Damaged as error:
                raise NotKept(
                    f"nothing was undone, as the kept events cannot be read: {error}"
                ) from None
        found = [chunk for chunks in counts.values() for chunk in chunks]
        if not found:
            return Undone([], 0, 0, 0, None, None)
        events, predictions, labels, firsts, lasts = zip(*found, strict=True)
        times = as_datetime(min(firsts)), as_datetime(max(lasts))
        models = sorted(name for name, chunks in counts.items() if chunks)
        return Undone(models, sum(events), sum(predictions), sum(labels), *times)

    def mark(self, undone: Undone) -> list[str]:
        """Mark the events as undone, and give the models that are to be rebuilt. The caller holds
        the lock of maintenance, so that nothing is trimmed after the check."""
        with self._context.models.transaction() as models:
            for name, event_log in (event_logs := self._event_logs(models)[0]).items():
                undos = *event_log.stored.undos, self._undo(event_log)
                stored = msgspec.structs.replace(event_log.stored, undos=undos)
                models[name] = models[name].with_event_log(stored).with_record(stale=True)
            if self._batch:
                batches.mark_undone(self._context.store, self._batch)
        what = f"the batch {shown(self._batch)}" if self._batch else f"of {shown(self._model)}"
        log.info("undone: %s events, %s", f"{undone.events:,}", what)
        return [*event_logs]

    def _undo(self, event_log: EventLog) -> Undo:
        return Undo(event_log.stop, self._batch, self._arrived, self._model, self._context.now())

    def _event_logs(
        self, models: Mapping[str, Model]
    ) -> tuple[dict[str, EventLog], tuple[int, int]]:
        """Those that hold the events, and the time within which they arrived."""
        store = self._context.store
        if self._batch:
            for upload in self._context.models.batches(self._batch):
                if not (upload.kept or upload.undone):
                    raise NotKept(
                        f"not all events of the batch {shown(upload.name)} are kept, so it cannot "
                        "be undone: see keep_events, limits.journal_bytes and the log, or reset "
                        "the model"
                    )
                times = (round(time.timestamp() * 1e6) for time in (upload.first, upload.last))
                names = [] if upload.undone else batches.reached(store, upload.name)
                return {n: _kept(models[n]) for n in names}, (next(times) - 1, next(times) + 2)
            near = suggestion(self._batch, (batch.name for batch in self._context.models.batches()))
            raise NotFound(f"there is no batch {shown(self._batch)}; {near}")
        assert self._model and self._arrived  # noqa: PT018
        if self._model not in models:
            raise NotFound(
                f"there is no model {shown(self._model)}; {suggestion(self._model, models)}"
            )
        event_log = _kept(models[self._model])
        for base in (
            store.notes("tally", Counters, key).values() if (key := event_log.stored.base) else ()
        ):
            if base.last_arrival is not None and base.last_arrival >= self._arrived[0]:
                raise NotKept(
                    f"the events of {shown(self._model)} that arrived by "
                    f"{as_datetime(base.last_arrival):%Y-%m-%dT%H:%M:%S.%fZ} are not kept, so they "
                    "cannot be undone: start after that, or reset the model"
                )
        sharing = {
            name: _kept(model)
            for name, model in models.items()
            if self._model in model.record.champions
        }
        return {self._model: event_log, **sharing}, self._arrived

    def _count(self, event_log: EventLog, arrived: tuple[int, int]) -> list[tuple[int, ...]]:
        """For each lot: its events, predictions and labels, and its first and last arrival."""
        event_log = event_log.verified()
        for sealed in event_log.stored.lost:
            overlaps = sealed.meta.last >= arrived[0] and sealed.meta.first < arrived[1]
            if event_log.is_mostly_lost or (overlaps and not self._batch):
                raise Damaged(str(sealed.gap))
        metas = (piece.meta for piece in event_log.pieces)
        touched = [meta for meta in metas if meta.last >= arrived[0] and meta.first < arrived[1]]
        undo, found = self._undo(event_log), []
        for _, chunk in event_log.read((), touched[0].start, touched[-1].stop) if touched else ():
            if not (chunk.origins and (covered := chunk.where(undo.covers(chunk, 0))).origins):
                continue
            self.has_rows = True
            if (events := covered.unshared).origins:
                batch, times = events.batch, [origin.arrived for origin in events.origins]
                kinds = batch.scores == batch.scores, batch.labels != UNLABELLED
                counts = (int(np.count_nonzero(kind)) for kind in kinds)
                found.append((len(batch), *counts, min(times), max(times)))
        return found


def _kept(model: Model) -> EventLog:
    if not model.event_log:
        raise NotKept(
            f"the events of {shown(model.name)} are not kept, so they cannot be undone: "
            "see keep_events, or reset the model"
        )
    return model.event_log

"""Taking events back: a mark in the event log, which every later reading of it obeys."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from streameval.config.patterns import Scope
from streameval.errors import Damaged, NotFound, NotKept, no_such_model, shown, suggestion
from streameval.events.times import as_datetime
from streameval.ingest.models import Model
from streameval.monitor.maintenance.context import Context
from streameval.results import Undone
from streameval.sketch.arrays import UNLABELLED
from streameval.storage import batches
from streameval.storage.counters import Counters
from streameval.storage.event_log import EventLog, Undo

_Counts = list[tuple[int, ...]]


class Undoing:
    """Of a batch; or of one model's events that arrived from one time up to another.

    Of a batch that several teams share, it takes only what was sent to the models in its scope.
    """

    def __init__(
        self,
        context: Context,
        batch: str | None,
        model: str | None,
        arrived: tuple[int, int] | None,
        scope: Scope,
    ) -> None:
        self._context, self._batch, self._model, self._arrived = context, batch, model, arrived
        self._scope = scope
        self.by_model: defaultdict[str, Undone] = defaultdict(lambda: _sum({}))  # of the preview
        self.has_rows = False  # whether the preview found any, even if only shared ones

    def preview(self) -> Undone:
        """Raises unless it can be done in full."""
        store = self._context.store
        with store.blocks.pinned():
            with store.lock:
                event_logs, arrived = self._event_logs(models := self._context.models.all)
            try:
                counts = {
                    name: self._count(event_log, self._undos(models[name]), arrived)
                    for name, event_log in event_logs.items()
                }
            except Damaged as error:
                raise NotKept(
                    f"nothing was undone, as the kept events cannot be read: {error}"
                ) from None
        self.by_model |= {name: _sum({name: chunks}) for name, chunks in counts.items()}
        return _sum(counts)

    def mark(self) -> list[str]:
        """Mark the events as undone, and give the models that are to be rebuilt. The caller holds
        the lock of maintenance, so that nothing is trimmed after the check."""
        with self._context.models.transaction() as models:
            for name, event_log in (event_logs := self._event_logs(models)[0]).items():
                undos = *event_log.stored.undos, *self._undos(models[name])
                stored = msgspec.structs.replace(event_log.stored, undos=undos)
                models[name] = models[name].with_event_log(stored).with_record(stale=True)
            if self._batch:
                batches.mark_undone(self._context.store, self._batch, self._scope.among(event_logs))
        return [*event_logs]

    def _undos(self, model: Model) -> list[Undo]:
        """The marks for a model, whose rows were sent to itself or to a champion."""
        senders = [model.name, *model.record.champions]
        allowed: Sequence[str | None] = [self._model]
        if self._batch and self._scope.patterns:
            allowed = self._scope.among(dict.fromkeys(senders))
        stop, now = model.event_log.stop if model.event_log else 0, self._context.now()
        return [Undo(stop, self._batch, self._arrived, sender, now) for sender in allowed]

    def _event_logs(
        self, models: Mapping[str, Model]
    ) -> tuple[dict[str, EventLog], tuple[int, int]]:
        """Those that hold the events, and the time within which they arrived."""
        store = self._context.store
        if self._batch:
            for upload in self._context.models.batches(self._scope, self._batch):
                if not (upload.kept or upload.undone):
                    raise NotKept(
                        f"not all events of the batch {shown(upload.name)} are kept, so it cannot "
                        "be undone: see keep_events, limits.journal_bytes and the log, or reset "
                        "the model"
                    )
                times = (round(time.timestamp() * 1e6) for time in (upload.first, upload.last))
                reached = {} if upload.undone else batches.reached(store, upload.name)
                event_logs = {
                    name: self._kept(models[name])
                    for name, is_undone in reached.items()
                    # Its champion's part of the batch may be left.
                    if (not is_undone or models[name].record.champions)
                    and self._undos(models[name])
                }
                return event_logs, (next(times) - 1, next(times) + 2)
            near = suggestion(
                self._batch, (batch.name for batch in self._context.models.batches(self._scope))
            )
            raise NotFound(f"there is no batch {shown(self._batch)}; {near}")
        assert self._model and self._arrived  # noqa: PT018
        if self._model not in models:
            raise no_such_model(self._model, self._scope.among(models))
        event_log = self._kept(models[self._model])
        base = store.note("tally", key, Counters) if (key := event_log.stored.base) else None
        if base and base.last_arrival is not None and base.last_arrival >= self._arrived[0]:
            raise NotKept(
                f"the events of {shown(self._model)} that arrived by "
                f"{as_datetime(base.last_arrival):%Y-%m-%dT%H:%M:%S.%fZ} are not kept, so they "
                "cannot be undone: start after that, or reset the model"
            )
        sharing = {
            name: self._kept(model)
            for name, model in models.items()
            if self._model in model.record.champions
        }
        return {self._model: event_log, **sharing}, self._arrived

    def _count(self, event_log: EventLog, undos: list[Undo], arrived: tuple[int, int]) -> _Counts:
        """For each lot: its events, predictions and labels, and its first and last arrival."""
        event_log = event_log.verified()
        for sealed in event_log.stored.lost:
            overlaps = sealed.meta.last >= arrived[0] and sealed.meta.first < arrived[1]
            if event_log.is_mostly_lost or (overlaps and not self._batch):
                raise Damaged(str(sealed.gap))
        metas = (piece.meta for piece in event_log.pieces)
        touched = [meta for meta in metas if meta.last >= arrived[0] and meta.first < arrived[1]]
        found: _Counts = []
        for _, chunk in event_log.read((), touched[0].start, touched[-1].stop) if touched else ():
            if not chunk.origins:
                continue
            covered = chunk.where(np.logical_or.reduce([undo.covers(chunk, 0) for undo in undos]))
            if not covered.origins:
                continue
            self.has_rows = True
            if (events := covered.unshared).origins:
                batch, times = events.batch, [origin.arrived for origin in events.origins]
                kinds = batch.scores == batch.scores, batch.labels != UNLABELLED
                counts = (int(np.count_nonzero(kind)) for kind in kinds)
                found.append((len(batch), *counts, min(times), max(times)))
        return found

    def _kept(self, model: Model) -> EventLog:
        if not model.event_log:
            if model.name not in self._scope:
                raise NotKept("another team's model took these labels, and cannot give them back")
            raise NotKept(
                f"the events of {shown(model.name)} are not kept, so they cannot be undone: "
                "see keep_events, or reset the model"
            )
        return model.event_log


def _sum(counts: Mapping[str, _Counts]) -> Undone:
    found = [chunk for chunks in counts.values() for chunk in chunks]
    if not found:
        return Undone([], 0, 0, 0, None, None)
    events, predictions, labels, firsts, lasts = zip(*found, strict=True)
    times = as_datetime(min(firsts)), as_datetime(max(lasts))
    models = sorted(name for name, chunks in counts.items() if chunks)
    return Undone(models, sum(events), sum(predictions), sum(labels), *times)

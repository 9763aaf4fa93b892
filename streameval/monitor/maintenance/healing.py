"""Taking damaged records and ids out of use, before they can change a number.

What is left of the model then has a gap, which makes its results partial. If its events are kept it
is also stale, and the rebuild gives a generation with no gap. Damaged panes are set aside where
they are read, in `windows/`.
"""

import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import get_args

from msgspec.structs import replace

from streameval.errors import Damaged, shown
from streameval.ingest.models import Model, Models
from streameval.monitor.maintenance.context import Context
from streameval.storage.blobs import is_intact
from streameval.storage.block_store import BlockFolder, File
from streameval.storage.counters import Counters, Gap
from streameval.storage.event_log import Sealed, StoredEventLog
from streameval.storage.record import Record
from streameval.storage.store import GenerationNote, Note, Store

log = logging.getLogger(__name__)
# Without one of these, a message may come twice, or a count of rejections begin again.
_DISPENSABLE: tuple[Note, ...] = ("alerts", "verdict", "told", "rejected", "rejections")
_PER_BYTE = 8  # microseconds of rest, so that 10 GiB are read once a day
_LEAST_BYTES = 1 << 16  # that a file counts for
_CREDIT = 600 * 10**6  # the rest that can be saved up, which is also what a start has


def set_aside_records(store: Store, now: int) -> None:
    """At a start, before the models are loaded. Raises for damage that nothing can make good."""
    store.require_sound_keys()
    for kind in _DISPENSABLE:
        for name in store.damaged_names(kind):
            log.error("a record of the kind %s in %s is damaged, and is dropped", kind, store.path)
            with store.transaction():
                store.drop(kind, name)
    first_damaged = {
        (kind, key): number
        for kind in ("changes", "ids")
        for number, key, content in reversed(store.recent(kind))
        if not is_intact(content)
    }
    damaged_generations = {
        key for kind in get_args(GenerationNote) for key in store.damaged_names(kind)
    }
    for name, record in store.notes("model", Record).items():
        event_log, live = record.event_log, record.live
        if event_log and event_log.base in damaged_generations:
            with store.transaction():
                _note_gap(store, name, record, base := store.new_key(), now)
                record = replace(record, event_log=replace(event_log, base=base))
                store.put("model", name, record)
        if live in damaged_generations:
            if not (
                event_log and all(store.blocks.holds(sealed.file) for sealed in event_log.files)
            ):
                store.keep_a_copy()  # its panes may be all that is left
            with store.transaction():
                _note_gap(store, name, record, empty := store.new_key(), now)
                store.put("model", name, replace(record, live=empty, stale=bool(event_log)))
        elif {("changes", live), ("ids", live)} & first_damaged.keys():
            with store.transaction():
                # Later changes and ids could move a label from a prediction that is not there.
                first = first_damaged.get(("changes", live), store.number + 1)
                store.drop_recent("changes", live, first)
                store.drop_recent("ids", live, 0)
                store.drop("ids", live)
                _note_gap(store, name, record, live, now)
                store.put("model", name, replace(record, stale=bool(event_log)))


def _note_gap(store: Store, name: str, record: Record, generation: str, now: int) -> None:
    """The generation has lost its ids, so the gap lasts until they would have expired."""
    counters = store.notes("tally", Counters, generation).get(generation, Counters())
    cause = "a record in state.sqlite was damaged"
    gap = Gap(counters.first_arrival or 0, now + record.id_lifetime, cause)
    counters.gap = gap.after(counters.gap)
    store.put("tally", generation, counters)
    log.error("model %s: %s, and is set aside", shown(name), cause)


def set_aside_ids(models: Models, names: Iterable[str] = ()) -> bool:
    """Check the id files of these models, and drop all that are known to be damaged. Says whether
    there were any."""
    blocks = models.store.blocks
    for model in filter(None, map(models.all.get, names)):
        for run in model.writer.ids.stored.runs:
            blocks.is_sound(run.file)
    if not blocks.damaged or all(
        blocks.damaged.isdisjoint(model.writer.ids.files) for model in models.all.values()
    ):
        return False
    with models.transaction() as draft:
        for name, model in draft.items():
            if not blocks.damaged.isdisjoint(model.writer.ids.files):
                writer = model.writer.without_damaged_ids(model.record.id_lifetime)
                writer.save(models.store, model.record.live)
                draft[name] = replace(model, writer=writer).noting(stale=bool(model.event_log))
                log.error("model %s: its damaged ids are set aside", shown(name))
    return True


class Inspector:
    def __init__(self, context: Context) -> None:
        self._context, self._blocks = context, context.store.blocks
        self._unchecked: set[File] = set()  # in this round
        self._rested_at = 0
        for model in context.models.all.values():
            self._look_for_files(model)

    def verify_some(self) -> None:
        """Read the files that are next in turn. The block store notes those that fail."""
        now = self._context.now()
        if self._rested_at > now + _CREDIT:  # the clock has gone back
            self._rested_at = now
        if self._rested_at > now or not isinstance(self._blocks, BlockFolder):
            return
        in_use = {file for model in self._context.models.all.values() for file in _files(model)}
        self._unchecked = (self._unchecked & in_use) or in_use
        self._rested_at = max(self._rested_at, now - _CREDIT)
        while self._unchecked and self._rested_at <= now:
            file = self._unchecked.pop()
            self._rested_at += max(file.size, _LEAST_BYTES) * _PER_BYTE
            with suppress(Damaged):
                self._blocks.verify(file)

    def settle(self, model: Model) -> bool:
        """Record the files of events that have failed or been put back. Says if there were any."""
        if not (model.event_log and self._blocks.damaged):
            return False
        if any(sealed.lost_at is None for sealed in self._suspects(model)):
            self._look_for_files(model)  # they seldom go missing alone
        lost, found = [], []
        for sealed in self._suspects(model):
            if self._is_sound(sealed.file):
                if sealed.lost_at is None:
                    self._blocks.damaged.discard(sealed.file.name)
                else:
                    found.append(sealed)
            elif sealed.lost_at is None:
                lost.append(sealed)
        if lost or found:
            self._record(model.name, model.event_log.stored, lost, found)
        return bool(lost or found)

    def _record(
        self, name: str, event_log: StoredEventLog, lost: list[Sealed], found: list[Sealed]
    ) -> None:
        marks: dict[str, int | None] = {sealed.file.name: None for sealed in found}
        marks |= {sealed.file.name: self._context.now() for sealed in lost}
        with self._context.models.transaction() as models:
            if models[name].event_log:  # a commit may have ended the keeping meanwhile
                model = models[name].with_event_log(event_log.with_losses(marks))
                models[name] = model.noting(stale=True) if found else model
        for sealed in lost:
            log.error("model %s: a file is set aside. In a rebuild, %s", shown(name), sealed.gap)
        for sealed in found:
            log.info("model %s: %s is back", shown(name), self._blocks.place(sealed.file.name))

    def _suspects(self, model: Model) -> list[Sealed]:
        files = model.event_log.stored.files if model.event_log else ()
        return [sealed for sealed in files if sealed.file.name in self._blocks.damaged]

    def _look_for_files(self, model: Model) -> None:
        """Those that are not there become suspects, and those on record as lost stay so."""
        if isinstance(self._blocks, BlockFolder) and model.event_log:
            for sealed in model.event_log.stored.files:
                if sealed.lost_at is not None or not self._blocks.holds(sealed.file):
                    self._blocks.damaged.add(sealed.file.name)

    def _is_sound(self, file: File) -> bool:
        """One that is there and is not sound is set aside. One of another size may be a copy that
        is still being put back, and is left alone."""
        if not (isinstance(self._blocks, BlockFolder) and self._blocks.holds(file)):
            return False
        try:
            self._blocks.verify(file)
        except Damaged:
            self._blocks.set_aside(file)
            return False
        return True


def _files(model: Model) -> list[File]:
    sealed = model.event_log.stored.files if model.event_log else ()
    runs = model.writer.ids.stored.runs
    return [*(piece.file for piece in sealed if piece.lost_at is None), *(run.file for run in runs)]

"""Taking damaged records and ids out of use, before they can change a number.

What is left of the model then has a gap, which makes its results partial. If its events are kept it
is also stale, and the rebuild gives a generation with no gap. Damaged panes are set aside where
they are read, in `windows/`.
"""

import logging
from collections.abc import Iterable
from typing import get_args

from msgspec.structs import replace

from streameval.errors import shown
from streameval.ingest.models import Models
from streameval.storage.blobs import is_intact
from streameval.storage.counters import Counters, Gap
from streameval.storage.record import Record
from streameval.storage.store import GenerationNote, Note, Store

log = logging.getLogger(__name__)

# Without one of these, a message may come twice, or a count of rejections begin again.
_DISPENSABLE: tuple[Note, ...] = ("alerts", "verdict", "versions", "told", "rejected", "rejections")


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
    counters = store.note("tally", generation, Counters) or Counters()
    cause = "a record in state.sqlite was damaged"
    gap = Gap(counters.first_arrival or 0, now + record.id_lifetime, cause)
    counters.gap = gap.merged_with(counters.gap)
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
                draft[name] = replace(model, writer=writer).with_record(stale=bool(model.event_log))
                log.error("model %s: its damaged ids are set aside", shown(name))
    return True

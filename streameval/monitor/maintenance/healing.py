"""Taking damaged records and ids out of use, before they can change a number.

What is left of the model then has a gap, which makes its results partial. If its events are kept it
is also stale, and the rebuild gives a generation with no gap. Damaged panes are set aside where
they are read, in `windows/`.
"""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import get_args

import msgspec

from streameval.errors import Damaged, shown
from streameval.ingest.models import Models
from streameval.storage.blobs import is_intact
from streameval.storage.counters import Counters, Gap
from streameval.storage.record import Record
from streameval.storage.store import GenerationNote, Store

log = logging.getLogger(__name__)


def set_aside_records(store: Store, now: int) -> None:
    """At a start, before the models are loaded. Raises for damage that nothing can make good."""
    damaged_rows = {
        (kind, key): number
        for kind in ("changes", "ids")
        for number, key, content in reversed(store.recent(kind))  # so that the first one counts
        if not is_intact(content)
    }
    for name, record in store.notes("model", Record).items():
        try:
            for kind in get_args(GenerationNote):
                store.notes(kind, msgspec.Raw, record.live)
        except Damaged:
            if not record.event_log:
                raise
            with store.transaction():
                _note_gap(store, name, msgspec.structs.replace(record, live=store.new_key()), now)
            continue
        if {("changes", record.live), ("ids", record.live)} & damaged_rows.keys():
            with store.transaction():
                # Later changes and ids could move a label from a prediction that is not there.
                first = damaged_rows.get(("changes", record.live), store.number + 1)
                store.drop_recent("changes", record.live, first)
                store.drop_recent("ids", record.live, 0)
                store.drop("ids", record.live)
                _note_gap(store, name, record, now)


def _note_gap(store: Store, name: str, record: Record, now: int) -> None:
    counters = store.notes("tally", Counters, record.live).get(record.live, Counters())
    gap = Gap(counters.first_arrival or 0, now, "a record in state.sqlite was damaged")
    counters.gap = gap.after(counters.gap)
    store.put("tally", record.live, counters)
    store.put("model", name, msgspec.structs.replace(record, stale=bool(record.event_log)))
    _report(name, gap, record)


def set_aside_ids(models: Models, names: Iterable[str] = ()) -> bool:
    """Check the id files of these models, and drop all that are known to be damaged. Says whether
    there were any."""
    blocks = models.store.blocks
    for model in filter(None, map(models.all.get, names)):
        for run in model.writer.ids.stored.runs:
            blocks.is_sound(run.file)
    if not blocks.damaged or all(
        blocks.damaged.isdisjoint(m.writer.ids.files) for m in models.all.values()
    ):
        return False
    with models.transaction() as draft:
        for name, model in draft.items():
            if not blocks.damaged.isdisjoint(model.writer.ids.files):
                writer = model.writer.without_damaged_ids()
                writer.save(models.store, model.record.live)
                draft[name] = replace(model, writer=writer).noting(stale=bool(model.event_log))
                _report(name, writer.counters.gap, model.record)
    return True


def _report(name: str, gap: Gap | None, record: Record) -> None:
    outcome = (
        "it is rebuilt from its kept events" if record.event_log else "its results are partial"
    )
    log.error("model %s: %s; %s", shown(name), gap, outcome)

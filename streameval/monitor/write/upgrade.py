"""Bringing a state of format 1 to format 2, in which an id is stored under its key."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from streameval.config import Config
from streameval.events.batch import NO_TIME, Batch
from streameval.monitor.storage.state_file import VERSION
from streameval.monitor.write.model_writer import ModelWriter
from streameval.monitor.write.writer import Writer
from streameval.stats import whole_numbers
from streameval.stats.arrays import UNLABELLED


def upgrade(writer: Writer, now: int) -> None:
    """All of it or none. It must run before the journal is replayed, as it may add to that."""
    if writer.store.version < VERSION:
        with writer.transaction():
            for model_writer in writer.models.values():
                _respell_ids(model_writer, writer.config, now)
            writer.store.mark_upgraded()


def _respell_ids(model_writer: ModelWriter, config: Config, now: int) -> None:
    """A label that has waited under another spelling than its prediction's joins it now.

    Where two spellings both have a prediction, one takes the key, and the other times out.
    """
    store, counters = model_writer.store, model_writer.counters
    spellings = _by_key(store.ids_with_marks(counters.number))
    ids = [each for key, others in spellings.items() for each in (key, *others)]
    entries = {name: entry for name, _, entry in store.recall(counters.number, ids)}
    dropped, renamed, labels = [], {}, {}
    for key, others in spellings.items():
        stored = [name for name in (key, *others) if name in entries]
        scored = [name for name in stored if entries[name].score is not None]
        heir = (scored or stored)[0]
        renamed[heir] = key
        for name in stored:
            if name != heir and name not in scored:
                dropped.append(name)
                if entries[heir].label == UNLABELLED:
                    labels[key] = entries[name].label
    store.drop_ids(counters.number, dropped)
    store.rename_ids(counters.number, renamed)
    counters.remembered -= len(dropped)
    counters.waiting["label"] -= len(dropped)
    if labels:
        seen = counters.events, counters.last_event, counters.last_label
        changes, _ = model_writer.enter(
            _batch(model_writer.name, labels), config, now, backfill=False, room=0
        )
        counters.events, counters.last_event, counters.last_label = (
            seen  # they were counted when they came
        )
        if len(changes.scores):
            store.append(model_writer.name, changes)
    store.put("tally", model_writer.name, counters)


def _by_key(ids: Iterable[str]) -> dict[str, list[str]]:
    spellings = defaultdict(list)
    for name in ids:
        if (key := whole_numbers.key(name)) != name:
            spellings[key].append(name)
    return spellings


def _batch(model: str, labels: dict[str, int]) -> Batch:
    size, values = len(labels), np.array(list(labels.values()), np.int8)
    scores, times = np.full(size, np.nan), np.full(size, NO_TIME)
    return Batch(model, np.arange(size), scores, values, 0 * values, times, None, [*labels], {})

"""Bringing a state of format 1 to format 2, in which an id is stored under its key."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from streameval.config import Config
from streameval.events.batch import NO_TIME, Batch
from streameval.monitor.intake import Intake
from streameval.monitor.ledger import Ledger
from streameval.monitor.state_file import VERSION
from streameval.stats import whole_numbers
from streameval.stats.arrays import UNLABELLED


def upgrade(intake: Intake, now: int) -> None:
    """All of it or none. It must run before the journal is replayed, as it may add to that."""
    if intake.store.version < VERSION:
        with intake.transaction():
            for ledger in intake.ledgers.values():
                _respell_ids(ledger, intake.config, now)
            intake.store.mark_upgraded()


def _respell_ids(ledger: Ledger, config: Config, now: int) -> None:
    """A label that has waited under another spelling than its prediction's joins it now.

    Where two spellings both have a prediction, one takes the key, and the other times out.
    """
    store, tally = ledger.store, ledger.tally
    spellings = _by_key(store.ids_with_marks(tally.number))
    ids = [each for key, others in spellings.items() for each in (key, *others)]
    entries = {name: entry for name, _, entry in store.recall(tally.number, ids)}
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
    store.drop_ids(tally.number, dropped)
    store.rename_ids(tally.number, renamed)
    tally.remembered -= len(dropped)
    tally.waiting["label"] -= len(dropped)
    if labels:
        seen = tally.events, tally.last_event, tally.last_label
        changes, _ = ledger.enter(_batch(ledger.name, labels), config, now, backfill=False, room=0)
        tally.events, tally.last_event, tally.last_label = seen  # they were counted when they came
        if len(changes.scores):
            store.append(ledger.name, changes)
    store.put("tally", ledger.name, tally)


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

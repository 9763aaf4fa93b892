"""The join of predictions and labels by id: the first score wins, and the last label."""

from enum import IntEnum
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streameval.monitor.changes import NEW, UNRANKED, Changes
from streameval.monitor.storage.counters import Counters
from streameval.monitor.storage.ids import Entry
from streameval.stats.arrays import UNLABELLED, Mask

Fates = NDArray[np.int8]


class Fate(IntEnum):
    """What became of a row."""

    WHOLE = 0  # it needs no other
    WAITING = 1
    JOINED = 2
    CORRECTED = 3
    DUPLICATE = 4
    TOO_HEAVY = 5


_FATES = {"joined": Fate.JOINED, "corrected": Fate.CORRECTED}


def first_predictions(ids: list[str | None], scored: Mask, known: dict[str, Entry]) -> Mask:
    """The rows that bring the first score of their id."""
    seen = {key for key, entry in known.items() if entry.score is not None}
    first = scored.copy()
    for row in scored.nonzero()[0].tolist():
        if (key := ids[row]) in seen:
            first[row] = False
        elif key is not None:
            seen.add(key)
    return first


def rank(events: Changes, implied: int, backfill: bool, counters: Counters) -> Changes:
    """The join of events that have no ids, where each row stands alone."""
    labels = np.where(events.labels == UNLABELLED, np.int8(implied), events.labels)
    if backfill:
        return events._replace(labels=labels)
    labelled = labels != UNLABELLED
    ranks = np.where(labelled, labelled.cumsum() + (counters.ranked - 1), UNRANKED)
    counters.ranked += int(np.count_nonzero(labelled))
    return events._replace(labels=labels, ranks=ranks)


def join(
    events: Changes,
    ids: list[str | None],
    known: dict[str, Entry],
    implied: int,
    backfill: bool,
    counters: Counters,
) -> tuple[Changes, dict[str, Entry], Fates]:
    """The changes to count, the entries to remember, and the fate of each event.

    `implied` is what a prediction counts as until its label comes.
    """
    rows: list[tuple[Any, ...]] = []
    changed: dict[str, Entry] = {}
    fates = bytearray(len(ids))
    columns = (events.labels, events.scores, events.weights, events.times, events.days)
    values = zip(ids, *(each.tolist() for each in (*columns, events.segments)), strict=True)
    serial = counters.events
    for row, (key, label, score, weight, time, day, segments) in enumerate(values):
        old = None if key is None else known.get(key)
        had = old.label if old else UNLABELLED
        label = had if label == UNLABELLED else label
        if score == score and (old is None or old.score is None):
            entry = Entry(label, score, weight, time, day, serial, UNRANKED, segments)
            previous, outcome = NEW, "joined" if old else None
        elif old is None:
            entry, previous, outcome = Entry(label), NEW, None
        elif label != had:
            entry = msgspec.structs.replace(old, label=label)
            previous = implied if had == UNLABELLED else had
            outcome = "joined" if had == UNLABELLED else "corrected"
        else:
            fates[row] = Fate.DUPLICATE
            continue

        counted = implied if label == UNLABELLED else label
        if entry.score is not None and counted != previous:
            if counted != UNLABELLED and previous in (NEW, UNLABELLED) and not backfill:
                entry.rank = counters.ranked
                counters.ranked += 1
            _, *prediction, numbers = msgspec.structs.astuple(entry)
            rows.append((*prediction, counted, previous, numbers))
        if key is not None:
            known[key] = changed[key] = entry
            fates[row] = _count(counters, old, entry, outcome)
    counters.join["duplicate"] += fates.count(Fate.DUPLICATE)
    return _as_changes(rows), changed, np.frombuffer(fates, np.int8)


def _count(counters: Counters, old: Entry | None, new: Entry, outcome: str | None) -> int:
    if old is None:
        counters.remembered += 1
    elif side := old.waiting:
        counters.waiting[side] -= 1
    if side := new.waiting:
        counters.waiting[side] += 1
    if outcome:
        counters.join[outcome] += 1
        return _FATES[outcome]
    return side is not None  # WAITING or WHOLE


def _as_changes(rows: list[tuple[Any, ...]]) -> Changes:
    *columns, segments = zip(*rows, strict=True) if rows else [()] * len(Changes._fields)
    width = max(map(len, segments), default=0)
    padded = [each + [0] * (width - len(each)) for each in segments] if width else []
    return Changes.of([*columns, np.reshape(padded, (len(rows), width))])

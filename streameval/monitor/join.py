"""The join of predictions and labels by id: the first score wins, and the last label."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streameval.errors import shown
from streameval.monitor.changes import NEW, UNRANKED, Changes
from streameval.stats.arrays import UNLABELLED, Mask

OUTCOMES = ("joined", "corrected", "duplicate", "expired", "unmatched")
SIDES = ("prediction", "label")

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


class Entry(msgspec.Struct, array_like=True, gc=False):
    """What is remembered of an id: its label, and where its prediction was counted.

    It is stored as an array, and the schema finds `label` and `rank` by their positions.
    """

    label: int = UNLABELLED
    score: float | None = None
    weight: float = 1.0
    time: int = 0
    day: int = 0
    serial: int = 0
    rank: int = UNRANKED
    segments: list[int] = []

    @property
    def waiting(self) -> str | None:
        return "label" if self.score is None else "prediction" if self.label == UNLABELLED else None


class Tally(msgspec.Struct):
    """A model's counters. They are written in the same transaction as what they count."""

    number: int
    events: int = 0
    ranked: int = 0
    remembered: int = 0
    spellings: int = 0
    last_event: int | None = None
    last_prediction: int | None = None
    last_label: int | None = None
    waiting: dict[str, int] = msgspec.field(default_factory=lambda: dict.fromkeys(SIDES, 0))
    join: dict[str, int] = msgspec.field(default_factory=lambda: dict.fromkeys(OUTCOMES, 0))
    waited: dict[str, str] = {}  # of each side, the latest id that had to wait, as it was written
    weighed: int = 0  # predictions, over which `log_weights` is summed
    log_weights: float = 0.0

    def id_examples(self) -> str | None:
        if not all(self.waiting.values()) or len(self.waited) < len(SIDES):
            return None
        prediction, label = (shown(self.waited[side]) for side in SIDES)
        return f"a prediction has the id {prediction}, and a label has {label}"

    def forget(self, entries: Sequence[Entry]) -> None:
        self.remembered -= len(entries)
        for entry in entries:
            if side := entry.waiting:
                self.waiting[side] -= 1
                self.join["expired" if side == "prediction" else "unmatched"] += 1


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


def rank(events: Changes, implied: int, backfill: bool, tally: Tally) -> Changes:
    """The join of events that have no ids, where each row stands alone."""
    labels = np.where(events.labels == UNLABELLED, np.int8(implied), events.labels)
    if backfill:
        return events._replace(labels=labels)
    labelled = labels != UNLABELLED
    ranks = np.where(labelled, labelled.cumsum() + (tally.ranked - 1), UNRANKED)
    tally.ranked += int(np.count_nonzero(labelled))
    return events._replace(labels=labels, ranks=ranks)


def join(
    events: Changes,
    ids: list[str | None],
    known: dict[str, Entry],
    implied: int,
    backfill: bool,
    tally: Tally,
) -> tuple[Changes, dict[str, Entry], Fates]:
    """The changes to count, the entries to remember, and the fate of each event.

    `implied` is what a prediction counts as until its label comes.
    """
    rows: list[tuple[Any, ...]] = []
    changed: dict[str, Entry] = {}
    fates = bytearray(len(ids))
    columns = (events.labels, events.scores, events.weights, events.times, events.days)
    values = zip(ids, *(each.tolist() for each in (*columns, events.segments)), strict=True)
    serial = tally.events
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
                entry.rank = tally.ranked
                tally.ranked += 1
            _, *prediction, numbers = msgspec.structs.astuple(entry)
            rows.append((*prediction, counted, previous, numbers))
        if key is not None:
            known[key] = changed[key] = entry
            fates[row] = _count(tally, old, entry, outcome)
    tally.join["duplicate"] += fates.count(Fate.DUPLICATE)
    return _as_changes(rows), changed, np.frombuffer(fates, np.int8)


def _count(tally: Tally, old: Entry | None, new: Entry, outcome: str | None) -> int:
    if old is None:
        tally.remembered += 1
    elif side := old.waiting:
        tally.waiting[side] -= 1
    if side := new.waiting:
        tally.waiting[side] += 1
    if outcome:
        tally.join[outcome] += 1
        return _FATES[outcome]
    return side is not None  # WAITING or WHOLE


def _as_changes(rows: list[tuple[Any, ...]]) -> Changes:
    *columns, segments = zip(*rows, strict=True) if rows else [()] * len(Changes._fields)
    width = max(map(len, segments), default=0)
    padded = [each + [0] * (width - len(each)) for each in segments] if width else []
    return Changes.of([*columns, np.reshape(padded, (len(rows), width))])

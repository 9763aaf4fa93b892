"""Moving the counters of models on, for the rows that they have taken."""

from collections.abc import Iterator, Sequence
from itertools import compress, pairwise
from typing import Any

import numpy as np

from streameval.events.batch import SPELLINGS, Batch, bounds_of
from streameval.ingest.join import Arrival, JoinOutcomes
from streameval.ingest.join_loop import (
    AMBIGUOUS,
    CORRECTED,
    DUPLICATE,
    JOINED,
    WAITING,
)
from streameval.panes.series import PartialPanes
from streameval.sketch.arrays import UNLABELLED, Ints, Mask
from streameval.sketch.compiled import Written, compiled
from streameval.sketch.groups import groups, totals
from streameval.storage import rolling_counts
from streameval.storage.counters import SIDES, Counters
from streameval.storage.id_entries import ARRIVED, HIGH, KIND, LABEL, UNSCORED, Entries, unmarked
from streameval.storage.id_index import Update
from streameval.storage.id_waiting import union
from streameval.storage.rolling_counts import RollingCounts

SAMPLE = 1024  # of the hashes of a model's ids
_SECOND = 10**6


class _Tally:
    """A batch in stretches: rows of one model that arrived in order, and in one step of the
    rolling counts."""

    def __init__(self, counters: Sequence[Counters], batch: Batch, time: Any) -> None:
        self._times = np.full(len(batch), time)
        self._bounds, self._counters = np.array(batch.bounds), counters
        if np.ndim(time):
            steps = time // (rolling_counts.STEP * _SECOND)
            turns = (steps[1:] != steps[:-1]) | (time[1:] < time[:-1])
            self._bounds = union(self._bounds, turns.nonzero()[0] + 1)
            self._counters = [counters[model] for model in batch.models.codes[self._bounds[:-1]]]

    def of(self, chosen: Mask) -> Iterator[tuple[Counters, int, int, int, int]]:
        """For each stretch with any of these rows: the counters of its model, the number of rows,
        when the first and the last of them arrived, and that last row."""
        found = np.zeros((4, len(self._counters)), np.int64)
        _tally(chosen, self._bounds, self._times, found)
        counts, *rest = found.tolist()
        return compress(zip(self._counters, counts, *rest, strict=True), counts)


@compiled
def _tally(chosen: Mask, bounds: Ints, times: Ints, found: Written[Ints]) -> None:
    for stretch in range(len(bounds) - 1):
        count = first = last = 0
        for row in range(bounds[stretch], bounds[stretch + 1]):
            if chosen[row]:
                first, last = row if count == 0 else first, row
                count += 1
        found[0, stretch], found[3, stretch] = count, last
        found[1, stretch], found[2, stretch] = times[first], times[last]


def count_batch(
    models: Sequence[Counters], batch: Batch, arrival: Arrival, outcomes: JoinOutcomes
) -> None:
    """The batch is sorted by model, and `models` has the counters of each."""
    tally = _Tally(models, batch, arrival.time)
    sent, scored = np.full(len(batch), np.logical_not(arrival.shared)), ~np.isnan(batch.scores)
    accepted, valid = outcomes < DUPLICATE, outcomes != AMBIGUOUS
    labels = accepted & (batch.labels != UNLABELLED)
    for counters, count, first, last, _ in tally.of(np.ones(len(batch), np.bool_)):
        counters.rows += count
        counters.first_arrival = counters.first_arrival or first
        counters.last_arrival = max(last, counters.last_arrival or 0)
    for counters, count, _, last, _ in tally.of(accepted & sent):
        counters.events += count
        counters.last_event = last
    for counters, _, _, last, _ in tally.of(accepted & scored):
        counters.last_prediction = last
    for counters, _, _, last, _ in tally.of(labels):
        counters.last_label = last
    for counters, count, first, last, _ in tally.of(valid & sent):
        counters.rows_lately = _with_rows(counters.rows_lately, count, first, last)
    for counters, count, first, last, _ in tally.of(valid & scored):
        counters.scores_lately = _with_rows(counters.scores_lately, count, first, last)
    for bit in SPELLINGS.values():
        for counters, _, _, _, _ in tally.of(batch.spellings == bit):
            counters.spellings |= bit
    for counters, count, logs in zip(models, *weighed(batch), strict=True):
        counters.weighed += count
        counters.log_weights += logs
    if not batch.ids:
        return
    for name, outcome in (("joined", JOINED), ("corrected", CORRECTED), ("duplicate", DUPLICATE)):
        for counters, count, _, _, _ in tally.of((outcomes == outcome) & (sent | labels)):
            counters.join[name] += count
    for side, on_side in zip(SIDES, (scored, ~scored), strict=True):
        for counters, _, _, _, row in tally.of(on_side & (outcomes == WAITING)):
            counters.waited[side] = batch.ids[row] or ""
    apart = ~scored & sent & (outcomes < CORRECTED)
    for counters, count, first, last, _ in tally.of(apart):
        counters.labels_lately = _with_rows(counters.labels_lately, count, first, last)


def count_labels(counters: Counters, update: Update) -> None:
    """Count the labels that wait for a prediction, and which of those have come before, as in a
    cumulative file.

    The index has forgotten those ids. But a model keeps the lowest hashes of all the ids that have
    ever had a label, which is a fair sample of a fixed size. An id whose hash is that low is either
    in the sample or new.
    """
    sample = np.frombuffer(counters.label_sample, "<u4")
    hashes = update.entries[HIGH].astype(np.uint32)
    is_sampled = update.entries[LABEL] != UNLABELLED
    if len(sample) == SAMPLE:
        is_sampled &= hashes <= sample[-1]
    times, _, strays = update.waits
    if len(moved := strays.nonzero()[0]):
        for second, places in groups(times[moved] // _SECOND):
            change = int(strays[moved[places]].sum())
            counters.labels_lately = rolling_counts.amended(counters.labels_lately, second, change)
        _count_repeats(counters, sample, update.entries[:, is_sampled], update.new)
    if len(hashes := hashes[is_sampled]):
        lowest = union(sample.astype(np.int64), hashes)[:SAMPLE]
        counters.label_sample = lowest.astype("<u4").tobytes()


def count_partial(counters: Counters, partial: PartialPanes, now: int) -> None:
    counters.rows += partial.events
    counters.events += partial.events
    counters.ranked += partial.ranked
    counters.first_arrival = counters.first_arrival or now
    counters.rows_lately = _with_rows(counters.rows_lately, partial.events, now, now)
    counters.scores_lately = counters.rows_lately
    counters.spellings |= partial.spellings
    counters.last_arrival = counters.last_event = counters.last_prediction = now
    if partial.has_labels:
        counters.last_label = now


def weighed(batch: Batch) -> tuple[list[int], list[float]]:
    """For each model: how many scores it has here, and the sum of their weights' logs."""
    scored, size = ~np.isnan(batch.scores), len(batch.models.values)
    models = batch.models.codes[scored]
    logs = np.zeros(size)
    if batch.weights is not None:
        logs = totals(models, np.log(batch.weights[scored]), size)
    return [stop - start for start, stop in pairwise(bounds_of(models, size))], logs.tolist()


def _count_repeats(counters: Counters, sample: Any, entries: Entries, new: Ints) -> None:
    """Note which of the new stray labels among some entries are not in the sample."""
    is_stray = (unmarked(entries[KIND]) == UNSCORED) & np.isin(entries[ARRIVED], new)
    # In a replay, one update can hold an id's first label and a repeat of it.
    order = entries[ARRIVED].argsort(kind="stable")
    distinct, firsts = np.unique(entries[HIGH][order].astype(np.uint32), return_index=True)
    is_new = np.zeros(len(order), np.bool_)
    is_new[order[firsts]] = ~np.isin(distinct, sample)
    is_new, seconds = is_new[is_stray], entries[ARRIVED][is_stray] // _SECOND
    for second, strays in [*groups(seconds)][-SAMPLE:]:
        counts = len(strays), int(is_new[strays].sum())
        counters.sampled_strays = rolling_counts.added(counters.sampled_strays, second, *counts)


def _with_rows(steps: RollingCounts, count: int, first: int, last: int) -> RollingCounts:
    if first != last:
        steps = rolling_counts.added(steps, first // _SECOND, 0)
    return rolling_counts.added(steps, last // _SECOND, count)

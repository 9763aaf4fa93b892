"""Moving a model's counters on, for the rows that it has taken."""

from typing import Any

import numpy as np

from streameval.events.batch import Batch
from streameval.ingest import repeats
from streameval.ingest.id_generations import Arrival
from streameval.ingest.join import JoinOutcome, JoinOutcomes
from streameval.panes.series import PartialPanes
from streameval.sketch.arrays import UNLABELLED, Mask
from streameval.storage import rolling_counts
from streameval.storage.counters import SIDES, Counters
from streameval.storage.id_index import Update


def count_batch(
    counters: Counters,
    batch: Batch,
    arrival: Arrival,
    outcomes: JoinOutcomes | None,
    update: Update | None,
) -> None:
    """Only a batch with ids has `outcomes`, and perhaps an `update` of what is remembered."""
    is_own = np.full(len(batch), np.logical_not(arrival.shared))
    scored, seconds = batch.scores == batch.scores, arrival.time // 10**6
    accepted = (
        np.ones(len(batch), np.bool_) if outcomes is None else outcomes < JoinOutcome.DUPLICATE
    )
    labels = accepted & (batch.labels != UNLABELLED)
    counters.weighed, counters.log_weights = weighed(counters, batch)
    counters.rows += len(batch)
    counters.events += int(np.count_nonzero(accepted & is_own))
    counters.spellings |= int(np.bitwise_or.reduce(batch.spellings))
    valid = True if outcomes is None else outcomes != JoinOutcome.AMBIGUOUS
    counters.rows_lately = _with_rows(counters.rows_lately, seconds, is_own & valid)
    counters.scores_lately = _with_rows(counters.scores_lately, seconds, scored & valid)
    _note_times(
        counters,
        arrival.time,
        last_event=accepted & is_own,
        last_prediction=accepted & scored,
        last_label=labels,
    )
    if outcomes is None or not batch.ids:
        return
    counts = np.bincount(outcomes[is_own | labels], minlength=len(JoinOutcome)).tolist()
    for outcome in (JoinOutcome.JOINED, JoinOutcome.CORRECTED, JoinOutcome.DUPLICATE):
        counters.join[outcome.name.lower()] += counts[outcome]
    for side, on_side in zip(SIDES, (scored, ~scored), strict=True):
        if len(rows := (on_side & (outcomes == JoinOutcome.WAITING)).nonzero()[0]):
            counters.waited[side] = batch.ids[rows[-1]] or ""
    if update:
        apart = ~scored & is_own & (outcomes < JoinOutcome.CORRECTED)
        steps = _with_rows(counters.labels_lately, seconds, apart)
        counters.labels_lately = _with_strays(steps, update)
        repeats.count(counters, update)


def count_partial(counters: Counters, partial: PartialPanes, now: int) -> None:
    counters.rows += partial.events
    counters.events += partial.events
    counters.ranked += partial.ranked
    counters.first_arrival = counters.first_arrival or now
    counters.rows_lately = rolling_counts.added(counters.rows_lately, now // 10**6, partial.events)
    counters.scores_lately = counters.rows_lately
    counters.spellings |= partial.spellings
    counters.last_arrival = counters.last_event = counters.last_prediction = now
    if partial.has_labels:
        counters.last_label = now


def weighed(counters: Counters, batch: Batch) -> tuple[int, float]:
    """With this batch: how many scores there have been, and the sum of their weights' logs."""
    scored = batch.scores == batch.scores
    logs = 0 if batch.weights is None else float(np.log(batch.weights[scored]).sum())
    return counters.weighed + int(np.count_nonzero(scored)), counters.log_weights + logs


def _note_times(counters: Counters, time: Any, **rows_of: Mask) -> None:
    """The rows came at one time or, in a replay, each at its own."""
    has_one_time = isinstance(time, int)
    newest = time if has_one_time else int(time.max())
    counters.first_arrival = counters.first_arrival or int(np.min(time))
    counters.last_arrival = max(newest, counters.last_arrival or 0)
    for name, chosen in rows_of.items():
        if np.count_nonzero(chosen):
            setattr(counters, name, newest if has_one_time else int(time[chosen][-1]))


def _with_rows(
    steps: rolling_counts.RollingCounts, seconds: Any, chosen: Mask
) -> rolling_counts.RollingCounts:
    if not (count := int(np.count_nonzero(chosen))):
        return steps
    if isinstance(seconds, int):
        return rolling_counts.added(steps, seconds, count)
    seconds = seconds[chosen]
    for times in np.split(seconds, np.diff(seconds // rolling_counts.STEP).nonzero()[0] + 1):
        steps = rolling_counts.added(
            rolling_counts.added(steps, int(times[0]), 0), int(times[-1]), len(times)
        )
    return steps


def _with_strays(
    steps: rolling_counts.RollingCounts, update: Update
) -> rolling_counts.RollingCounts:
    """A label is bad for as long as it waits for its prediction."""
    times, _, strays = update.waits
    for time, change in zip(times[strays != 0].tolist(), strays[strays != 0].tolist(), strict=True):
        steps = rolling_counts.amended(steps, time // 10**6, change)
    return steps

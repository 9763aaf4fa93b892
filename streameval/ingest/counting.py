"""Moving the counters of models on for the rows that they take, and the hints that those give."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, pairwise
from typing import Any

import numpy as np

from streameval.config import ModelConfig
from streameval.errors import shown
from streameval.events.batch import NO_TIME, NO_VALUE, OTHER_VALUE, SPELLINGS, Batch, bounds_of
from streameval.ingest.join import Arrival, JoinOutcomes
from streameval.ingest.join_loop import AMBIGUOUS, CORRECTED, DUPLICATE, JOINED, WAITING
from streameval.ingest.segments import Segments
from streameval.ingest.treatments import decision_code, decision_column
from streameval.panes.series import PartialPanes
from streameval.results import Hint
from streameval.sketch.arrays import UNLABELLED, Ints, Mask
from streameval.sketch.compiled import Written, compiled
from streameval.sketch.groups import groups, totals
from streameval.sketch.treatments import PASSED
from streameval.storage import rolling_counts
from streameval.storage.counters import SIDES, Counters
from streameval.storage.id_entries import ARRIVED, HIGH, KIND, LABEL, UNSCORED, Entries, unmarked
from streameval.storage.id_index import Update, union
from streameval.storage.rolling_counts import RollingCounts

SAMPLE = 1024  # of the hashes of a model's ids
_SECOND = 10**6
_MOST_PASSES = 20
_OUTCOMES = {"joined": JOINED, "corrected": CORRECTED, "duplicate": DUPLICATE}

MIXED_NEGATIVES = (
    "Both 0 and -1 have come as labels, and both count as negative. If -1 means unknown, "
    "name it in the setting indeterminate, or send null for it."
)
_NO_PREDICTIONS = (
    "Labels have come for this model, but no row has had a score. Unless its predictions are "
    "still to be read, check the model's name, and that the setting fields.score names the scores."
)
_SIMILAR_SEGMENTS = "These segments differ only in how they are written, but count apart"
_HOUR = 3600 * _SECOND


def count_batch(
    models: Sequence[Counters], batch: Batch, arrival: Arrival, outcomes: JoinOutcomes
) -> None:
    """The batch is sorted by model, and `models` has the counters of each."""
    sent, scored = np.full(len(batch), np.logical_not(arrival.shared)), ~np.isnan(batch.scores)
    accepted, valid = outcomes < DUPLICATE, outcomes != AMBIGUOUS
    labels = accepted & (batch.labels != UNLABELLED)
    is_old = (batch.times != NO_TIME) & (batch.times < arrival.time - _HOUR)
    kinds = {
        "rows": np.ones(len(batch), np.bool_),
        "events": accepted & sent,
        "predictions": accepted & scored,
        "history": (scored & is_old) | arrival.backfill,
        "labels": labels,
        "valid rows": valid & sent,
        "valid scores": valid & scored,
        **{spelling: batch.spellings == bit for spelling, bit in SPELLINGS.items()},
    }
    if np.ndim(arrival.backfill) or arrival.backfill:
        kinds["live"] = kinds["predictions"] & np.logical_not(arrival.backfill)
    if batch.ids:
        kinds |= {name: (outcomes == code) & (sent | labels) for name, code in _OUTCOMES.items()}
        kinds |= zip(SIDES, np.array([scored, ~scored]) & (outcomes == WAITING), strict=True)
        kinds["labels apart"] = ~scored & sent & (outcomes < CORRECTED)
    found = _tallies(models, batch, arrival.time, kinds)
    for counters, count, first, last, _ in found["rows"]:
        counters.rows += count
        counters.first_arrival = counters.first_arrival or first
        counters.last_arrival = max(last, counters.last_arrival or 0)
    for counters, count, _, last, _ in found["events"]:
        counters.events += count
        counters.last_event = last
    predictions = [*found["predictions"]]
    for counters, _, _, last, _ in predictions:
        counters.last_prediction = last
    for counters, count, first, _, _ in found.get("live", predictions):
        counters.live_predictions += count
        counters.live_since = counters.live_since or first
    for counters, _, _, last, _ in found["history"]:
        counters.last_history = last
    for counters, _, _, last, _ in found["labels"]:
        counters.last_label = last
    for counters, count, first, last, _ in found["valid rows"]:
        counters.rows_lately = _with_rows(counters.rows_lately, count, first, last)
    for counters, count, first, last, _ in found["valid scores"]:
        counters.scores_lately = _with_rows(counters.scores_lately, count, first, last)
    for spelling, bit in SPELLINGS.items():
        for counters, _, _, _, _ in found[spelling]:
            counters.spellings |= bit
    for counters, count, logs in zip(models, *weight_totals(batch), strict=True):
        counters.weighed += count
        counters.log_weights += logs
    if not batch.ids:
        return
    for name in _OUTCOMES:
        for counters, count, _, _, _ in found[name]:
            counters.join[name] += count
    for side in SIDES:
        for counters, _, _, _, row in found[side]:
            counters.waited[side] = batch.ids[row] or ""
    for counters, count, first, last, _ in found["labels apart"]:
        counters.labels_lately = _with_rows(counters.labels_lately, count, first, last)


def count_label_times(models: Sequence[Counters], batch: Batch, times: Ints) -> None:
    """`times` has the one that each row's label brought, or NO_TIME."""
    latest = np.maximum.reduceat(
        np.where(batch.labels == UNLABELLED, NO_TIME, times), batch.bounds[:-1]
    )
    for counters, time in zip(models, latest.tolist(), strict=True):
        if time != NO_TIME:
            counters.last_label_time = max(time, counters.last_label_time or time)


def _tallies(
    models: Sequence[Counters], batch: Batch, time: Any, kinds: Mapping[str, Mask]
) -> dict[str, Iterator[tuple[Counters, int, int, int, int]]]:
    """For each kind of row, and each stretch that has any: the counters of its model, the number of
    such rows, when the first and the last of them arrived, and that last row.

    A stretch has rows of one model that arrived in order, and in one step of the rolling counts.
    """
    bounds = np.array(batch.bounds)
    if np.ndim(time):
        steps = time // (rolling_counts.STEP * _SECOND)
        turns = (steps[1:] != steps[:-1]) | (time[1:] < time[:-1])
        bounds = union(bounds, turns.nonzero()[0] + 1)
        models = [models[model] for model in batch.models.codes[bounds[:-1]]]
    found = np.zeros((len(kinds), 4, len(models)), np.int64)
    _tally(np.array([*kinds.values()]), bounds, np.full(len(batch), time), found)
    return {
        kind: compress(zip(models, *columns, strict=True), columns[0])
        for kind, columns in zip(kinds, found.tolist(), strict=True)
    }


@compiled
def _tally(kinds: Mask, bounds: Ints, times: Ints, found: Written[Ints]) -> None:
    for kind in range(len(kinds)):
        for stretch in range(len(bounds) - 1):
            count, first, last = 0, bounds[stretch], bounds[stretch + 1] - 1
            for is_of_kind in kinds[kind, first : last + 1]:
                count += 1 if is_of_kind else 0
            if count == 0:
                continue
            while not kinds[kind, first]:
                first += 1
            while not kinds[kind, last]:
                last -= 1
            found[kind, 0, stretch], found[kind, 3, stretch] = count, last
            found[kind, 1, stretch], found[kind, 2, stretch] = times[first], times[last]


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
    times, _, unmatched, begun = update.waits
    if len(moved := unmatched.nonzero()[0]):
        for second, places in groups(times[moved] // _SECOND):
            change = int(unmatched[moved[places]].sum())
            counters.labels_lately = rolling_counts.amended(counters.labels_lately, second, change)
        _count_repeats(counters, sample, update.entries[:, is_sampled], times[begun > 0])
    if len(hashes := hashes[is_sampled]):
        lowest = union(sample.astype(np.int64), hashes)[:SAMPLE]
        counters.label_sample = lowest.astype("<u4").tobytes()


def count_passes(
    models: Sequence[Counters], batch: Batch, rows: Ints, settings: ModelConfig
) -> None:
    """Count those of these predictions whose decision is in none of the model's lists."""
    values, codes = decision_column(batch, settings)
    for pair, places in groups(codes[rows] * len(models) + batch.models.codes[rows]):
        value, counters = values[pair // len(models)], models[pair % len(models)]
        if decision_code(value, settings.decisions) <= PASSED:
            _add_passes(counters, value, len(places))


def _add_passes(counters: Counters, decision: str, count: int) -> None:
    if decision not in counters.passes and len(counters.passes) >= _MOST_PASSES:
        decision = OTHER_VALUE
    counters.passes = counters.passes | {decision: counters.passes.get(decision, 0) + count}


def count_partial(counters: Counters, partial: PartialPanes, now: int) -> None:
    counters.rows += partial.events
    counters.events += partial.events
    counters.live_predictions += partial.events
    counters.live_since = counters.live_since or now
    counters.ranked += partial.ranked
    counters.first_arrival = counters.first_arrival or now
    counters.rows_lately = _with_rows(counters.rows_lately, partial.events, now, now)
    counters.scores_lately = counters.rows_lately
    counters.spellings |= partial.spellings
    counters.last_arrival = counters.last_event = counters.last_prediction = now
    for decision, count in partial.passes.items():
        _add_passes(counters, decision, count)
    if partial.has_labels:
        counters.last_label = now


def weight_totals(batch: Batch) -> tuple[list[int], list[float]]:
    """For each model: how many scores it has here, and the sum of their weights' logs."""
    scored, size = ~np.isnan(batch.scores), len(batch.models.values)
    models = batch.models.codes[scored]
    logs = np.zeros(size)
    if batch.weights is not None:
        logs = totals(models, np.log(batch.weights[scored]), size)
    return [stop - start for start, stop in pairwise(bounds_of(models, size))], logs.tolist()


def _count_repeats(counters: Counters, sample: Any, entries: Entries, new: Ints) -> None:
    """Note which of the new unmatched labels among some entries are not in the sample."""
    is_unmatched = (unmarked(entries[KIND]) == UNSCORED) & np.isin(entries[ARRIVED], new)
    # In a replay, one update can hold an id's first label and a repeat of it.
    order = entries[ARRIVED].argsort(kind="stable")
    distinct, firsts = np.unique(entries[HIGH][order].astype(np.uint32), return_index=True)
    is_new = np.zeros(len(order), np.bool_)
    is_new[order[firsts]] = ~np.isin(distinct, sample)
    is_new, seconds = is_new[is_unmatched], entries[ARRIVED][is_unmatched] // _SECOND
    for second, unmatched in [*groups(seconds)][-SAMPLE:]:
        counts = len(unmatched), int(is_new[unmatched].sum())
        counters.sampled_unmatched = rolling_counts.added(
            counters.sampled_unmatched, second, *counts
        )


def _with_rows(steps: RollingCounts, count: int, first: int, last: int) -> RollingCounts:
    if first != last:
        steps = rolling_counts.added(steps, first // _SECOND, 0)
    return rolling_counts.added(steps, last // _SECOND, count)


def mixes_negatives(counters: Counters) -> bool:
    return counters.spellings == sum(SPELLINGS.values())


def feed_hints(counters: Counters, segments: Segments) -> list[Hint]:
    """What looks like a mistake in the way that a model's events are written."""
    hints = [Hint("mixed_negatives", MIXED_NEGATIVES)] if mixes_negatives(counters) else []
    if counters.events and not counters.last_prediction:
        hints.append(Hint("no_predictions", _NO_PREDICTIONS))
    passes = counters.passes.copy()
    if undecided := passes.pop(NO_VALUE, 0):
        message = f"{undecided:,} of the predictions have no decision, and go by the threshold."
        hints.append(Hint("no_decision", message))
    if len(passes) > 1:  # one of them may be another spelling of a listed decision
        listed = ", ".join(f"{shown(value)} ({count:,})" for value, count in sorted(passes.items()))
        hints.append(
            Hint(
                "unlisted_decisions",
                f"These decisions all count as passes: {listed}. "
                "If one of them flags or blocks, list it in the setting decisions.",
            )
        )
    if alike := segments.alike:
        pairs = "; ".join(f"{a.field} {shown(a.value)} and {shown(b.value)}" for a, b in alike[:3])
        more = ", and more" if alike[3:] else ""
        hints.append(Hint("similar_segments", f"{_SIMILAR_SEGMENTS}: {pairs}{more}."))
    return hints

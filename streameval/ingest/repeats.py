"""How many of the labels that find no prediction have come before, as in a cumulative file.

The index has forgotten those ids. But a model keeps the lowest hashes of all the ids that have ever
had a label, which is a fair sample of a fixed size. An id whose hash is that low is either in the
sample or new.
"""

import numpy as np

from streameval.sketch.arrays import UNLABELLED
from streameval.storage import rolling_counts
from streameval.storage.counters import Counters
from streameval.storage.id_entries import ARRIVED, HIGH, KIND, LABEL, UNSCORED, unmarked
from streameval.storage.id_index import Update

SAMPLE = 1024


def count(counters: Counters, update: Update) -> None:
    """Note which of the new stray labels are in the sample, and take all the labels into it."""
    sample = np.frombuffer(counters.label_sample, "<u4")
    hashes = update.entries[HIGH].astype(np.uint32)
    highest = sample[-1] if len(sample) == SAMPLE else np.iinfo(np.uint32).max
    is_sampled = (hashes <= highest) & (update.entries[LABEL] != UNLABELLED)
    if not is_sampled.any():
        return
    hashes, entries = hashes[is_sampled], update.entries[:, is_sampled]
    is_stray = (unmarked(entries[KIND]) == UNSCORED) & np.isin(entries[ARRIVED], update.new)
    if is_stray.any():
        # In a replay, one update can hold an id's first label and a repeat of it.
        order = entries[ARRIVED].argsort(kind="stable")
        distinct, firsts = np.unique(hashes[order], return_index=True)
        is_new = np.zeros(len(hashes), np.bool_)
        is_new[order[firsts]] = ~np.isin(distinct, sample)
        seconds = entries[ARRIVED] // 10**6
        for second in np.unique(seconds[is_stray]).tolist()[-SAMPLE:]:
            strays = is_stray & (seconds == second)
            counts = int(strays.sum()), int((strays & is_new).sum())
            counters.sampled_strays = rolling_counts.added(counters.sampled_strays, second, *counts)
    counters.label_sample = np.union1d(sample, hashes)[:SAMPLE].astype("<u4").tobytes()

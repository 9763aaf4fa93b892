"""How often an explanation names the planted field first, on real tables.

A broken input is an incident if it moves the scores by 2% of their ranks, on average. Any other
fault is one if the metric changes by three standard errors. A change of mix is explained by the
mean score in every other trial, and all else by ROC AUC.
"""

import os
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
from scipy.stats import rankdata
from threadpoolctl import threadpool_limits

from benchmarks import tables
from streameval import explain

TRIALS = int(os.environ.get("TRIALS", "30"))  # of each fault, for each table and model
FIRST_SEED = int(os.environ.get("SEED", "0"))


def measured(frame, metric):
    """The metric and its variance, that of AUC by DeLong's placements."""
    if metric == "mean_score":
        return frame["score"].mean(), frame["score"].var() / len(frame)
    ranks, is_positive = rankdata(frame["score"]), frame["label"].to_numpy() == 1
    positives, negatives = (
        (ranks[rows] - rankdata(frame["score"][rows])) / (~rows).sum()
        for rows in (is_positive, ~is_positive)
    )
    return positives.mean(), positives.var() / len(positives) + negatives.var() / len(negatives)


def trial(table, kind, fault, seed):
    """The planted field and the explanation, or None if the fault makes no incident."""
    before, after, field, moved = tables.incident(table, kind, fault, seed)
    metric = "mean_score" if fault is tables.mix and seed % 2 else "roc_auc"
    (old, old_variance), (new, new_variance) = (
        measured(frame, metric) for frame in (before, after)
    )
    fall = (old - new) / np.sqrt(old_variance + new_variance)
    is_incident = (abs(fall) if fault is tables.mix else fall) > 3
    if not (moved > 0.02 if fault in tables.BROKEN else is_incident or fault in tables.HARMLESS):
        return None
    return field if fault in tables.IN_A_FIELD else None, explain(before, after, metric=metric)


def outcome(case):
    with threadpool_limits(1):
        if not (tried := trial(*case)):
            return None
    field, found = tried
    if not found.lead or found.lead.kind == "unexplained":
        return "unexplained"
    if case[2] is tables.inverted_labels and found.lead.kind == "labels":
        return "right"
    return "right" if field and found.lead.field == field else "wrong"


def cases(some_tables, faults, trials=TRIALS):
    choices = product(some_tables, tables.MODELS, faults, range(trials))
    return [(*choice[:3], seed) for seed, choice in enumerate(choices, FIRST_SEED)]


def run():
    groups = {
        "in a field": tables.IN_A_FIELD,
        "in no field": tables.IN_NO_FIELD,
        "no fault": tables.HARMLESS,
    }
    for title, some_tables in (("tuned on", tables.TUNED_ON), ("unseen", tables.UNSEEN)):
        for group, faults in groups.items():
            counts, chosen = defaultdict(Counter), cases(some_tables, faults)
            with ProcessPoolExecutor(2) as pool:
                for case, result in zip(
                    chosen, pool.map(outcome, chosen, chunksize=10), strict=True
                ):
                    for name in (case[0].__name__, case[2].__name__, "all") if result else ():
                        counts[name][result] += 1
            for name in (*(each.__name__ for each in (*some_tables, *faults)), "all"):
                count = counts[name]
                yield (
                    f"{title}, {group}, {name}: of {count.total()}, right {count['right']}, wrong "
                    f"{count['wrong']}, no cause named {count['unexplained']}"
                )

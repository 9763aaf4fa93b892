"""Evaluator against scikit-learn and river, and how it scales."""

import tracemalloc

import numpy as np
from river.metrics import ROCAUC
from sklearn.metrics import roc_auc_score

from benchmarks.samples import race, scored
from streameval import Evaluator

BATCH = 65_536


def in_batches(labels, scores):
    evaluator = Evaluator()
    for start in range(0, len(scores), BATCH):
        evaluator.update_many(labels[start : start + BATCH], scores[start : start + BATCH])
    return evaluator.result().metrics["roc_auc"]


def bincount(labels, scores):
    """The floor: equal-width bins, with no check, no edges and no metric."""
    for start in range(0, len(scores), BATCH):
        cells = (scores[start : start + BATCH] * 4096).astype(np.int64)
        np.bincount(2 * cells + labels[start : start + BATCH], minlength=8194)


def one_by_one(metric, pairs):
    for label, score in pairs:
        metric.update(label, score)
    return metric


def against_scikit_learn(labels, scores):
    size = len(scores)
    (ours, auc), (theirs, exact), (floor, _) = race(
        lambda: in_batches(labels, scores),
        lambda: roc_auc_score(labels, scores),
        lambda: bincount(labels, scores),
    )
    return (
        f"update_many, {size:,} events: {theirs / ours:.1f}x roc_auc_score "
        f"({size / ours / 1e6:.0f} against {size / theirs / 1e6:.1f} M events/s; "
        f"bincount {size / floor / 1e6:.0f}); AUC off by {abs(auc - exact):.1g}"
    )


def run():
    yield against_scikit_learn(*scored(2 * BATCH))
    labels, scores = scored(size := 64 * BATCH)
    yield against_scikit_learn(labels, scores)
    yield against_scikit_learn(*scored(4 * size))

    pairs = list(zip(labels[: 10**6].tolist(), scores[: 10**6].tolist(), strict=True))
    exact = roc_auc_score(labels[: 10**6], scores[: 10**6])
    (ours, auc), (theirs, rough) = race(
        lambda: one_by_one(Evaluator(), pairs).result().metrics["roc_auc"],
        lambda: one_by_one(ROCAUC(), pairs).get(),
        rounds=3,
    )
    yield (
        f"update: {theirs / ours:.1f}x river's ROCAUC ({ours:.2f} against {theirs:.2f} µs an "
        f"event); AUC off by {abs(auc - exact):.1g} against {abs(rough - exact):.1g}"
    )

    small, large = (labels, scores), scored(10 * size, seed=1)
    (once, _), (tenfold, _) = race(lambda: in_batches(*small), lambda: in_batches(*large), rounds=3)
    peaks = []
    for events in (small, large):
        tracemalloc.start()
        in_batches(*events)
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    yield (
        f"ten times the events: {tenfold / once:.1f}x the time; "
        f"peak memory {peaks[0]:.1f} MB, then {peaks[1]:.1f} MB"
    )

"""MulticlassEvaluator against scikit-learn, and what classes cost in a monitor."""

import time
import tracemalloc
from functools import partial

import numpy as np
from prometheus_client import CollectorRegistry, generate_latest
from sklearn.metrics import classification_report, roc_auc_score

from benchmarks.samples import race
from streameval import Monitor, MulticlassEvaluator


def scored(size, classes, seed=0):
    chance = np.random.default_rng(seed)
    labels = chance.integers(classes, size=size)
    odds = chance.normal(size=(size, classes))
    odds[np.arange(size), labels] += 2
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=1, keepdims=True)
    return labels, odds


def ours(labels, scores):
    evaluator = MulticlassEvaluator(range(scores.shape[1]))
    evaluator.update_many(labels, scores)
    return evaluator.result().metrics["roc_auc"]


def theirs(labels, scores):
    classification_report(labels, scores.argmax(axis=1))
    return roc_auc_score(labels, scores, multi_class="ovr")


def in_a_monitor(classes):
    """A day of 48,000 labelled events fills every pane of the default windows."""
    now, registry = [time.time()], CollectorRegistry()
    tracemalloc.start()
    with Monitor(
        {"defaults": {"classes": [*range(classes)], "keep_events": False}}, clock=lambda: now[0]
    ) as monitor:
        registry.register(monitor.collector())
        for step, pause in enumerate([8280] * 12 + [360] * 12):
            now[0] += pause
            labels, scores = scored(2000, classes, step)
            pairs = zip(labels.tolist(), scores.tolist(), strict=True)
            monitor.observe_many({"label": label, "score": row} for label, row in pairs)
        generate_latest(registry)
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        monitor.observe(label=0, score=scores[0])
        start = time.perf_counter()
        series = generate_latest(registry).count(b"\nstreameval_")
        return held / 1e6, time.perf_counter() - start, series


def run():
    for size in (100_000, 1_000_000, 4_000_000):
        events = scored(size, 10)
        (mine, auc), (peer, exact) = race(*(partial(f, *events) for f in (ours, theirs)), rounds=3)
        tracemalloc.start()
        ours(*events)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        yield (
            f"update_many, {size:,} events of 10 classes: {peer / mine:.1f}x scikit-learn "
            f"({mine:.2f} against {peer:.2f} s); AUC off by {abs(auc - exact):.1g}; {peak:.0f} MB"
        )
    for classes in (3, 12, 200):
        held, seconds, series = in_a_monitor(classes)
        yield f"{classes} classes: {held:.0f} MB, {seconds:.2f} s an evaluation, {series:,} series"

"""How far each streaming AUC is from the exact one. torchmetrics joins in if it is installed."""

from importlib.util import find_spec

import numpy as np
from river.metrics import ROCAUC
from sklearn.metrics import roc_auc_score

from benchmarks.library import in_batches, one_by_one
from benchmarks.samples import scored

SIZE = 100_000


def river(thresholds):
    def auc(labels, scores):
        pairs = zip(labels.tolist(), scores.tolist(), strict=True)
        return one_by_one(ROCAUC(thresholds), pairs).get()

    return auc


def torchmetrics(thresholds):
    def auc(labels, scores):
        import torch
        from torchmetrics.classification import BinaryAUROC

        metric = BinaryAUROC(thresholds=thresholds)
        for part in zip(np.array_split(scores, 100), np.array_split(labels, 100), strict=True):
            metric.update(*map(torch.tensor, part))
        return float(metric.compute())

    return auc


def run():
    rivals = {
        "streameval": in_batches,
        "river (10, its default)": river(10),
        "river (200)": river(200),
    }
    if find_spec("torchmetrics"):
        rivals |= {f"torchmetrics ({count})": torchmetrics(count) for count in (200, 4096)}
    labels, scores = scored(SIZE)
    cases = {
        "credit probabilities": (labels, scores),
        "fraud, scores near 0.001": scored(SIZE, prevalence=0.002, offset=-7),
        "scorecard points": (labels, (600 + 30 * np.log(scores / (1 - scores))).round()),
    }
    for case, events in cases.items():
        exact = roc_auc_score(*events)
        errors = (f"{name} {abs(auc(*events) - exact):.1g}" for name, auc in rivals.items())
        yield f"{case} (AUC {exact:.3f}), off by: {', '.join(errors)}"

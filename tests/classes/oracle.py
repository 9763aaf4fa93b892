"""Made-up models with classes, and what scikit-learn says of them."""

import warnings

import numpy as np
import pytest
from sklearn import metrics as sk

NAMES = ["ok", "spam", "abuse", "fraud"]


def multiclass(size, classes=4, seed=0, strength=1.5, digits=3):
    """The place of each event's class, and probabilities with many ties."""
    random = np.random.default_rng(seed)
    shares = 1 / np.arange(1, classes + 1)
    truth = random.choice(classes, size, p=shares / shares.sum())
    odds = np.exp(random.normal(size=(size, classes)) + strength * np.eye(classes)[truth])
    return truth, (odds / odds.sum(axis=1, keepdims=True)).round(digits)


def multilabel(size, classes=4, seed=0):
    random = np.random.default_rng(seed)
    truth = random.random((size, classes)) < 0.3
    scores = 1 / (1 + np.exp(1 - 2 * truth + random.normal(size=truth.shape)))
    return truth.astype(int), scores.round(3)


def expected(truth, scores, weights=None, thresholds=0.5):
    """The model's metrics, those of each class that some event has, and the matrix."""
    truth, scores, given = np.array(truth), np.array(scores), {"sample_weight": weights}
    classes = np.arange(scores.shape[1])
    if truth.ndim == 1:
        guess, marks = scores.argmax(axis=1), np.eye(len(classes), dtype=int)[truth]
        flags = np.eye(len(classes), dtype=int)[guess]
    else:
        guess = flags = (scores >= thresholds).astype(int)
        marks = truth
    own = {
        int(n): _of_one(marks[:, n], scores[:, n], flags[:, n], given)
        for n in classes[marks.any(axis=0)]
    }
    whole = {name: np.mean([each[name] for each in own.values()]) for name in own[min(own)]}
    whole["accuracy"] = sk.accuracy_score(truth, guess, **given)
    given_zero = {**given, "zero_division": 0}
    for kind in ("weighted", "micro"):
        whole[f"{kind}_f1"] = sk.f1_score(truth, guess, average=kind, **given_zero)
    if truth.ndim == 2:
        return whole, own, None
    with warnings.catch_warnings(action="ignore"):  # that rounded scores do not sum to 1
        whole["balanced_accuracy"] = sk.balanced_accuracy_score(truth, guess, **given)
        whole["mcc"] = sk.matthews_corrcoef(truth, guess, **given)
        whole["log_loss"] = sk.log_loss(truth, scores, labels=classes, **given)
    return whole, own, sk.confusion_matrix(truth, guess, labels=classes, **given)


def _of_one(marks, scores, flags, given):
    fpr, tpr, _ = sk.roc_curve(marks, scores, **given)
    return {
        "roc_auc": sk.roc_auc_score(marks, scores, **given),
        "ks": (tpr - fpr).max(),
        "average_precision": sk.average_precision_score(marks, scores, **given),
        "precision": sk.precision_score(marks, flags, zero_division=0, **given),
        "recall": sk.recall_score(marks, flags, **given),
        "f1": sk.f1_score(marks, flags, **given),
    }


def check(result, *events, tolerance=1e-9, **options):
    """Of a Result or of its JSON."""
    result = result if isinstance(result, dict) else result.to_dict()
    whole, own, matrix = expected(*events, **options)
    assert {name: result["metrics"][name] for name in whole} == pytest.approx(whole, abs=tolerance)
    for place, metrics in own.items():
        found = {name: result["classes"][place]["metrics"][name] or 0 for name in metrics}
        assert found == pytest.approx(metrics, abs=tolerance)
    if matrix is None:
        assert result["matrix"] is None
    else:
        assert np.array(result["matrix"]) == pytest.approx(matrix)

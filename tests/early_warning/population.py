"""Generated events, and the short way from them to a reference and a result."""

import numpy as np
from scipy.special import expit

from streameval.sketch.summary import Summary
from streameval.stats.measuring import measure
from streameval.stats.metric_inputs import MetricInputs
from streameval.stats.reference import Reference
from streameval.stats.scoring import Scoring

DEFAULT = Scoring()


def population(seed, size, *, mean=0.0, spread=1.5, meaning=1.0):
    """Scores that rank by risk but are not calibrated. `meaning` is how much that risk matters."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(mean, spread, size)
    labels = rng.random(size) < expit(meaning * risk - 0.5)
    return expit(risk / 2), labels.astype(np.int8)


def events(scores, labels, **fields):
    pairs = zip(scores.tolist(), labels.tolist(), strict=True)
    return [{"score": score, "label": label, **fields} for score, label in pairs]


def summary(scores, labels, weights=None, *, scoring=DEFAULT, bins=4096):
    labels = np.resize(np.asarray(labels, np.int8), len(scores))
    return Summary.of(scoring.spec(bins), np.asarray(scores, float), labels, weights)


def baseline(scores, labels=(0, 1), weights=None, *, scoring=DEFAULT, bins=4096):
    whole = summary(scores, labels, weights, scoring=scoring, bins=bins)
    return Reference.of({None: whole}, scoring).overall


def result(against, scores, labels, weights=None, *, scoring=DEFAULT, bins=4096):
    now = summary(scores, labels, weights, scoring=scoring, bins=bins)
    return measure(MetricInputs(now, scoring, against), with_curves=True)

"""Seeded labels and scores in the shapes that real models give."""

import numpy as np
from scipy.special import expit

from streameval import Evaluator

# The share of positives, and the score as a function of a margin that is normal in each class.
SHAPES = {
    "balanced": (0.5, expit),
    "rare_positive": (0.005, lambda z: expit(1.5 * z - 7)),
    "saturated": (0.4, lambda z: expit(12 * z)),
    "negated": (0.3, lambda z: -expit(-4 * z)),
    "narrow": (0.3, lambda z: 0.37 + 1e-7 * z),
    "logit": (0.3, lambda z: 3 * z),
    "scorecard_points": (0.1, lambda z: np.round(650 + 55 * z, 2)),
    "heavily_tied": (0.3, lambda z: np.where(z < 0.5, np.round(expit(z), 1), expit(z))),
    "far_tailed": (0.2, lambda z: expit(np.where(z < -1, 100 * (z + 1) - 3, 3 * z))),
}


def sample(shape, size, seed=0):
    rng = np.random.default_rng(seed)
    prevalence, score = SHAPES[shape]
    y = (rng.random(size) < prevalence).astype(np.int8)
    return y, score(rng.normal(size=size) + 1.4 * y - 0.7)


def weights(size):
    return np.random.default_rng(1).lognormal(sigma=0.7, size=size)


def evaluated(y, scores, weights=None, amounts=None, **settings):
    evaluator = Evaluator(**settings)
    evaluator.update_many(y, scores, weights, amounts)
    return evaluator.result(curves=True)


def perfect(size, seed):
    """Labels, scores that separate them wholly, and weights."""
    chance, labels = np.random.default_rng(seed), np.arange(size) % 5 == 0
    return labels, 0.1 + 0.5 * labels + 0.3 * chance.random(size), chance.uniform(0.5, 2, size)

import numpy as np
import pytest
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import precision_score, recall_score, roc_auc_score, roc_curve

from streameval.sketch.arrays import UNLABELLED
from streameval.stats.scoring import Scoring
from tests.early_warning.population import baseline, population, result

NAMES = ("roc_auc", "ks", "precision", "recall")


def by_scikit_learn(scores, rates, weights):
    """Each event counts as a positive and as a negative, in proportion to its rate."""
    labels, twice = np.repeat([1, 0], len(scores)), np.tile(scores, 2)
    shares = {"sample_weight": np.concatenate([weights * rates, weights * (1 - rates)])}
    fpr, tpr, _ = roc_curve(labels, twice, **shares)
    return [
        roc_auc_score(labels, twice, **shares),
        (tpr - fpr).max(),
        precision_score(labels, twice >= 0.5, **shares),
        recall_score(labels, twice >= 0.5, **shares),
    ]


def values(metrics, prefix=""):
    return np.array([metrics[prefix + name] for name in NAMES])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("size", "digits", "error"), [(3000, 15, 1e-9), (20_000, 1, 1e-9), (20_000, 15, 1e-3)]
)
def test_estimates_are_those_of_isotonic_regression_on_raw_events(size, digits, error, sign):
    (before, labels), (after, _) = population(1, size), population(2, size, mean=0.7, spread=2)
    before, after = before.round(digits), after.round(digits)
    weights = np.random.default_rng(3).uniform(0.2, 3, size)
    fit = IsotonicRegression(out_of_bounds="clip").fit(before, labels, weights)
    scoring = Scoring(threshold=sign * 0.5, higher_is_positive=sign > 0)
    reference = baseline(sign * before, labels, weights, scoring=scoring)
    found = result(reference, sign * after, UNLABELLED, weights, scoring=scoring)
    expected = by_scikit_learn(after, fit.predict(after), weights)
    assert values(found.metrics, "estimated_") == pytest.approx(expected, abs=error)


def test_estimates_follow_a_shifted_population_at_under_half_the_error_of_assuming_no_change():
    reference = baseline(*population(1, 30_000))
    estimated, unchanged = [], []
    for seed, (mean, spread) in enumerate([(0, 0.7), (-1, 1), (1, 1), (0.5, 2.5), (-1, 2)], 2):
        scores, labels = population(seed, 20_000, mean=mean, spread=spread)
        realised = values(result(None, scores, labels).metrics)
        estimates = values(result(reference, scores, UNLABELLED).metrics, "estimated_")
        estimated.append(abs(estimates - realised))
        unchanged.append(abs(values(reference.metrics) - realised))
    assert (np.mean(estimated, axis=0) < np.mean(unchanged, axis=0) / 2).all()


def test_a_change_of_concept_escapes_psi_and_the_estimates_but_not_the_realised_metrics():
    reference = baseline(*population(1, 30_000))
    metrics = result(reference, *population(2, 20_000, meaning=0.2)).metrics
    assert metrics["psi"] < 0.01
    assert values(metrics, "estimated_") == pytest.approx(values(reference.metrics), abs=0.015)
    assert (values(metrics) < values(reference.metrics) - 0.15).all()


def test_an_estimate_that_has_no_denominator_is_undefined():
    reference = baseline([0.1, 0.9] * 50)
    metrics = result(reference, [0.1] * 100, UNLABELLED).metrics
    assert values(metrics, "estimated_").tolist() == [None] * 4

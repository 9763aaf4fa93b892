import numpy as np
import pytest
from scipy.stats import binomtest, norm

from streameval import Evaluator
from tests.stats.samples import evaluated, sample, weights


def effective_size(w):
    return w.sum() ** 2 / (w @ w)


@pytest.mark.parametrize("shape", ["balanced", "heavily_tied"])
@pytest.mark.parametrize("w", [np.ones(400), weights(400)], ids=["", "weighted"])
def test_the_auc_interval_is_delongs_over_all_pairs(shape, w):
    y, scores = sample(shape, 400)
    wins = (np.sign(scores[y == 1, None] - scores[y == 0]) + 1) / 2
    p, n = w[y == 1], w[y == 0]
    auc = p @ wins @ n / p.sum() / n.sum()
    variance = sum(
        np.cov(placements, aweights=own) / effective_size(own)
        for placements, own in ((wins @ n / n.sum(), p), (p @ wins / p.sum(), n))
    )
    expected = norm.interval(0.95, auc, np.sqrt(variance))
    assert evaluated(y, scores, w).intervals["roc_auc"] == pytest.approx(expected, abs=1e-12)


def test_one_event_of_a_class_gives_no_auc_interval():
    assert "roc_auc" not in evaluated([0, 0, 1], [0.1, 0.6, 0.4]).intervals


@pytest.mark.parametrize(("tp", "fp", "fn"), [(227, 50, 31), (0, 4, 9), (5, 0, 0), (1, 1, 1)])
def test_precision_and_recall_have_scipys_wilson_intervals(tp, fp, fn):
    result = evaluated([1] * tp + [0] * fp + [1] * fn, [0.9] * (tp + fp) + [0.1] * fn)
    for name, trials in (("precision", tp + fp), ("recall", tp + fn)):
        expected = binomtest(tp, trials).proportion_ci(method="wilson")
        assert result.intervals[name] == pytest.approx(tuple(expected), abs=1e-12)


def test_the_ks_interval_reaches_further_down_than_up():
    y, scores = np.repeat([1, 1, 0, 0], [60, 20, 30, 90]), np.repeat([1, 0, 1, 0], [60, 20, 30, 90])
    a, b = 61 / 82, 31 / 122
    error = np.sqrt(a * (1 - a) / 80 + b * (1 - b) / 120)
    expected = 0.5 - 3 * error, 0.5 + 1.645 * error
    assert evaluated(y, scores).intervals["ks"] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("weight", [1e-50, 0.1, 1000, 1e50])
def test_the_scale_of_the_weights_buys_no_confidence(weight):
    y, scores = sample("balanced", 200)
    scaled = evaluated(y, scores, np.full(200, weight)).intervals
    for name, interval in evaluated(y, scores).intervals.items():
        assert scaled[name] == pytest.approx(interval, abs=1e-12)


def coverage(positives, negatives, distance, kind, trials):
    """How often each interval holds the truth, for unit normal classes `distance` apart."""
    rng = np.random.default_rng(0)
    y = np.repeat([1, 0], [positives, negatives])
    recall = norm.cdf(distance / 2)
    truth = {
        "roc_auc": recall if kind == "two-level" else norm.cdf(distance / np.sqrt(2)),
        "ks": 2 * recall - 1,
        "precision": positives * recall / (positives * recall + negatives * (1 - recall)),
        "recall": recall,
    }
    held = dict.fromkeys(truth, 0)
    for _ in range(trials):
        labels = rng.choice(y, len(y))  # the class sizes vary too, as they do in a window
        scores = rng.normal(size=len(y)) + distance * (labels - 0.5)
        w = rng.lognormal(sigma=0.7, size=len(y)) if kind == "weighted" else None
        evaluator = Evaluator(threshold=0)
        evaluator.update_many(labels, np.sign(scores) if kind == "two-level" else scores, w)
        intervals = evaluator.result().intervals
        for name, value in truth.items():
            held[name] += intervals[name][0] <= value <= intervals[name][1]
    return {name: int(count) / trials for name, count in held.items()}


def test_the_intervals_hold_the_truth_about_95_times_in_100():
    held = coverage(200, 200, 1, "smooth", trials=1000)
    assert held.pop("ks") >= 0.95
    assert held == pytest.approx(dict.fromkeys(held, 0.95), abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("positives", "negatives", "distance", "kind"),
    [
        (50, 50, 0, "smooth"),
        (50, 50, 1, "smooth"),
        (500, 500, 1, "smooth"),
        (50, 2000, 1, "smooth"),
        (50, 2000, 2.5, "smooth"),
        (50, 50, 2.5, "smooth"),
        (500, 500, 1, "weighted"),
        (500, 500, 1, "two-level"),
    ],
)
def test_coverage_holds_for_small_lopsided_weighted_and_tied_samples(
    positives, negatives, distance, kind
):
    held = coverage(positives, negatives, distance, kind, trials=4000)
    print(f"\n{positives} + {negatives}, {distance} apart, {kind}: {held}")
    # DeLong's symmetric interval is known to fall short for few events and an AUC near 1.
    assert held.pop("roc_auc") >= (0.87 if distance > 2 else 0.93)
    assert held.pop("ks") >= 0.95
    assert min(held.values()) >= 0.93

import zlib

import msgspec
import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import binomtest, norm

from streameval import Evaluator, Monitor, MulticlassEvaluator
from streameval.stats.exact_auc import LabelledScores, paired
from tests.stats.samples import evaluated, sample, weights


@pytest.mark.parametrize("shape", ["balanced", "heavily_tied"])
@pytest.mark.parametrize("w", [np.ones(2000), weights(2000)], ids=["", "weighted"])
def test_with_events_enough_the_auc_interval_is_delongs_over_all_pairs(shape, w):
    y, scores = sample(shape, 2000)
    wins = (np.sign(scores[y == 1, None] - scores[y == 0]) + 1) / 2
    p, n = w[y == 1] / w[y == 1].sum(), w[y == 0] / w[y == 0].sum()
    auc = p @ wins @ n
    variance = sum(
        shares**2 @ (placements - auc) ** 2 / (1 - shares @ shares)
        for placements, shares in ((wins @ n, p), (p @ wins, n))
    )
    expected = norm.interval(0.95, auc, np.sqrt(variance))
    assert evaluated(y, scores, w).intervals["roc_auc"] == pytest.approx(expected, abs=1e-12)


def test_a_perfect_sample_gets_the_rule_of_three():
    low, high = evaluated([0, 1] * 100, [0.2, 0.8] * 100).intervals["roc_auc"]
    assert high == 1
    assert 1 - 2 / 100 < low < 1 - 1.5 / 100  # three more positives, each ranked at random


@pytest.mark.parametrize(("positives", "negatives"), [(2, 200), (3, 200), (200, 2), (8, 8)])
def test_noise_with_few_of_a_class_seldom_looks_reversed(positives, negatives):
    rng, y = np.random.default_rng(0), np.repeat([1, 0], [positives, negatives])
    results = (evaluated(y, rng.random(len(y))) for _ in range(400))
    assert sum(hint.code == "reversed" for result in results for hint in result.hints) < 0.05 * 400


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
    assert held.pop("ks") >= 0.95
    assert min(held.values()) >= 0.93


def as_stored_by_0_2_0(evaluator):
    """That release kept no squared weights in the rows, which are the ninth part of a summary."""
    data, head = evaluator.to_bytes(), len(b"streameval") + 1
    stored = msgspec.msgpack.decode(zlib.decompress(data[head:]))
    stored["summary"] = stored["summary"][:8]
    return Evaluator.from_bytes(data[:head] + zlib.compress(msgspec.msgpack.encode(stored)))


def shortfalls(measure, size, trials):
    """The intervals that hold the truth in under 93% of samples. `measure` draws so many events and
    gives their result, and the truth is that of a huge sample in which every event is seen."""
    rng = np.random.default_rng(0)
    truth = measure(rng, 2_000_000, sampled=False)
    held = dict.fromkeys(truth.intervals, 0)
    for _ in range(trials):
        for name, (low, high) in measure(rng, size, sampled=True).intervals.items():
            held[name] += low <= truth.metrics[name] <= high
    assert {"roc_auc", "ks", "precision", "recall", "flag_rate", "mean_score"} <= held.keys()
    return {name: count / trials for name, count in held.items() if count < 0.93 * trials}


def some_of(rng, chances):
    """Which events are seen, and their weights."""
    seen = rng.random(len(chances)) < chances
    return seen, 1 / chances[seen]


# The chance that an event is seen, from its label and by how much it passes the threshold.
SAMPLINGS = {
    "flagged": lambda rng, y, z: np.where(z > 0, 0.02, 1),
    "half of the flagged": lambda rng, y, z: np.where(z > 0, rng.choice([0.02, 1], len(z)), 1),
    "passed": lambda rng, y, z: np.where(z > 0, 1, 0.02),
    "by score": lambda rng, y, z: np.exp(z).clip(0.01, 1),
    "negatives": lambda rng, y, z: np.where(y, 1, 0.02),
    "at random": lambda rng, y, z: rng.choice([0.02, 1], len(z)),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sampling", "kind"),
    [
        *((sampling, "smooth") for sampling in SAMPLINGS),
        ("flagged", "two-level"),
        ("flagged", "stored"),
        ("half of the flagged", "stored"),
    ],
)
def test_every_interval_holds_the_truth_whatever_the_weights_depend_on(sampling, kind):
    """Of 4,000 positives a fifth are flagged. Of 2,000 negatives, 66 are."""

    def measure(rng, size, sampled):
        y = rng.random(size) < 2 / 3
        z = rng.normal(size=size) + y - 1.84
        scores = np.where(z > 0, 0.9, 0.1) if kind == "two-level" else expit(z)
        seen, w = some_of(rng, SAMPLINGS[sampling](rng, y, z)) if sampled else (slice(None), None)
        evaluator = Evaluator(max_fpr=0.05, bins=256 if kind == "stored" else 4096)
        evaluator.update_many(y[seen], scores[seen], w, rng.lognormal(0, 0.7, size)[seen])
        return (as_stored_by_0_2_0(evaluator) if kind == "stored" else evaluator).result()

    assert shortfalls(measure, 6000, trials=1500) == {}


@pytest.mark.slow
@pytest.mark.parametrize("sampling", ["flagged", "passed"])
def test_so_does_that_of_a_class_whose_flag_is_not_set_by_its_own_score(sampling):
    def measure(rng, size, sampled):
        y = rng.integers(4, size=size)
        scores = softmax(rng.normal(size=(size, 4)) + np.eye(4)[y] - [1, 0, 0, 0], axis=1)
        lead = scores[:, 0] - scores[:, 1:].max(axis=1)
        seen, w = (
            some_of(rng, SAMPLINGS[sampling](rng, y, lead)) if sampled else (slice(None), None)
        )
        evaluator = MulticlassEvaluator(range(4), bins=256)
        evaluator.update_many(y[seen], scores[seen], w)
        return evaluator.result().classes[0]

    assert shortfalls(measure, 8000, trials=800) == {}


def rare_positives(rng, size):
    """Labels and margins. One event in 40 is positive, and the AUC is 0.92."""
    y = rng.random(size) < 1 / 40
    return y, rng.normal(size=size) + 2 * y


def thinned_results(chance, threshold, trials):
    """The result of a huge sample, and those of 20,000 events that are each seen by `chance`."""
    rng, settings = np.random.default_rng(0), {"threshold": threshold, "max_fpr": 0.01}
    truth = evaluated(*rare_positives(rng, 1_000_000), **settings)
    results = []
    for _ in range(trials):
        y, z = rare_positives(rng, 20_000)
        seen, w = some_of(rng, chance(z))
        results.append(evaluated(y[seen], z[seen], w, **settings))
    return truth, results


@pytest.mark.parametrize(
    ("chance", "threshold"),
    [(lambda z: np.where(z < 1, 0.01, 1), 2.4), (lambda z: np.where(z > 2.7, 0.02, 1), 1.4)],
    ids=["low scores", "high scores"],
)
def test_intervals_allow_for_heavy_positives_that_are_seldom_drawn(chance, threshold):
    truth, results = thinned_results(chance, threshold, trials=400)
    for name in ("recall", "recall_at_fpr", "precision", "roc_auc", "ks"):
        low, high = np.transpose([result.intervals[name] for result in results])
        assert np.mean((low <= truth.metrics[name]) & (truth.metrics[name] <= high)) >= 0.93, name


def test_the_auc_interval_stays_useful_when_events_are_sampled_by_their_score():
    truth, results = thinned_results(lambda z: np.exp(2 * (z - 2)).clip(0.005, 1), 1.4, trials=100)
    low, high = np.transpose([result.intervals["roc_auc"] for result in results])
    assert np.mean((low <= truth.metrics["roc_auc"]) & (truth.metrics["roc_auc"] <= high)) >= 0.93
    assert np.median(low) > 0.6


def test_a_heavy_miss_that_may_be_unseen_lowers_only_the_lower_end_of_recall():
    counts = [300, 100, 500, 2000, 100]
    y, scores = np.repeat([1, 1, 0, 0, 0], counts), np.repeat([0.9, 0.3, 0.9, 0.3, 0.01], counts)
    low, high = evaluated(y, scores, np.where(scores < 0.1, 100, 1)).intervals["recall"]
    assert low < 300 / (400 + 2 * 100)
    assert high == pytest.approx(binomtest(300, 400).proportion_ci(method="wilson").high)


@pytest.mark.parametrize("stored", [False, True])
def test_sixteen_caught_positives_of_weight_50_are_as_sure_as_sixteen(stored):
    evaluator = Evaluator()
    evaluator.update_many([1] * 3216, [0.9] * 16 + [0.1] * 3200, [50] * 16 + [1] * 3200)
    result = (as_stored_by_0_2_0(evaluator) if stored else evaluator).result()
    caught = np.array(binomtest(16, 3216).proportion_ci(method="wilson"))
    expected = tuple(50 * caught / (50 * caught + 1 - caught))
    assert result.intervals["recall"] == pytest.approx(expected)
    assert result.intervals["flag_rate"] == pytest.approx(expected, abs=0.003)


def test_heavy_negatives_leave_the_recall_of_a_broken_model_sure():
    y, scores = np.repeat([1, 0, 0], [100, 20, 980]), np.repeat([0.1, 0.9, 0.1], [100, 20, 980])
    result = evaluated(y, scores, np.where(y, 1, 100))
    expected = binomtest(0, 100).proportion_ci(method="wilson")
    assert result.intervals["recall"] == pytest.approx(tuple(expected))


def test_a_feature_that_only_heavy_events_lack_is_as_sure_as_their_number():
    monitor = Monitor({"defaults": {"features": ["age"]}})
    heavy, light = {"score": 0.9, "sample_weight": 50}, {"score": 0.1, "age": 30}
    monitor.observe_many([heavy] * 16 + [light] * 3200)
    (feature,) = monitor.report(window="all").results[0].features
    low, high = feature.intervals["feature_missing"]
    lacking = 50 * np.array(binomtest(16, 3216).proportion_ci(method="wilson")) * 3216
    least, most = lacking / (lacking + 3200)
    assert least - 0.02 < low < least + 0.001
    assert most - 0.001 < high < most + 0.02


def test_the_error_of_a_difference_follows_the_events_that_are_heavy():
    rng, differences = np.random.default_rng(0), []
    for _ in range(300):
        y = rng.integers(2, size=4000).astype(np.int8)
        z = rng.normal(size=4000) + y - 1
        other = np.where(z > 0, rng.normal(size=4000), z)
        seen, w = some_of(rng, np.where(z > 0, 0.05, 1))
        differences.append(
            paired(LabelledScores(z[seen], y[seen], w), LabelledScores(other[seen], y[seen], w))
        )
    values, errors, _ = np.transpose(differences)
    assert errors.mean() == pytest.approx(values.std(), rel=0.12)


def test_the_most_unequal_weights_still_give_intervals_around_their_values():
    rng = np.random.default_rng(0)
    for _ in range(300):
        y, scores, w = rng.integers(2, size=8), rng.random(8), 10.0 ** rng.choice([-50, 0, 50], 8)
        result = evaluated(y, scores, w, rng.choice([1, 1e15], 8), max_fpr=0.05)
        for name, (low, high) in result.intervals.items():
            assert low - 1e-9 <= result.metrics[name] <= high + 1e-9 < np.inf

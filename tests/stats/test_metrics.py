from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import ks_2samp
from sklearn import metrics as sk

from streameval.stats.metric_inputs import Need
from streameval.stats.metrics import METRICS, ks_band
from tests.stats.samples import SHAPES, evaluated, sample, weights

BETA, MAX_FPR = 2.5, 0.1


def on_flags(metric, **options):
    return lambda d: metric(d.y, d.flags, sample_weight=d.w, **options)


def on_ranks(metric):
    return lambda d: metric(d.y, d.ranks, sample_weight=d.w)


def on_probabilities(metric):
    def twin(d):
        fits = d.sign > 0 and 0 <= d.ranks.min() <= d.ranks.max() <= 1
        return on_ranks(metric)(d) if fits else None

    return twin


def gaps(d):
    fpr, tpr, cuts = sk.roc_curve(d.y, d.ranks, sample_weight=d.w, drop_intermediate=False)
    return tpr - fpr, cuts


def ks(d):
    if d.w is None:
        classes = d.ranks[d.y == 0], d.ranks[d.y == 1]
        return ks_2samp(*classes, alternative="greater", method="asymp").statistic
    return gaps(d)[0].max()


def ks_threshold(d):
    gap, cuts = gaps(d)
    return d.sign * cuts[gap > gap.max() - 1e-13].max()


def break_even(d):
    w = np.ones(len(d.y)) if d.w is None else d.w
    room = positives = w @ d.y
    found = 0
    for score in np.unique(d.ranks)[::-1]:
        tie = d.ranks == score
        taken = min(room, w[tie].sum())
        found += taken * (w[tie] @ d.y[tie]) / w[tie].sum()
        room -= taken
    return found / positives


def normalized_entropy(y, scores, sample_weight):
    always = np.full(len(y), np.average(y, weights=sample_weight))
    losses = [sk.log_loss(y, each, sample_weight=sample_weight) for each in (scores, always)]
    return losses[0] / losses[1]


def calibration_ratio(y, scores, sample_weight):
    return np.average(scores, weights=sample_weight) / np.average(y, weights=sample_weight)


def within_budget(d):
    fpr, tpr, cuts = sk.roc_curve(d.y, d.ranks, sample_weight=d.w, drop_intermediate=False)
    best = tpr[fpr <= MAX_FPR + 1e-13].max()
    return best, d.sign * cuts[tpr == best].max() if best else None


TWINS = {
    "roc_auc": on_ranks(sk.roc_auc_score),
    "gini": lambda d: 2 * on_ranks(sk.roc_auc_score)(d) - 1,
    "ks": ks,
    "ks_threshold": ks_threshold,
    "average_precision": on_ranks(sk.average_precision_score),
    "break_even": break_even,
    "precision": on_flags(sk.precision_score),
    "recall": on_flags(sk.recall_score),
    "f1": on_flags(sk.f1_score),
    "f_beta": on_flags(sk.fbeta_score, beta=BETA),
    "specificity": on_flags(sk.recall_score, pos_label=0),
    "npv": on_flags(sk.precision_score, pos_label=0),
    "fpr": lambda d: 1 - on_flags(sk.recall_score, pos_label=0)(d),
    "accuracy": on_flags(sk.accuracy_score),
    "majority_accuracy": lambda d: max(np.average(d.y == c, weights=d.w) for c in (0, 1)),
    "balanced_accuracy": on_flags(sk.balanced_accuracy_score),
    "mcc": on_flags(sk.matthews_corrcoef),
    "prevalence": lambda d: np.average(d.y, weights=d.w),
    "brier": on_probabilities(sk.brier_score_loss),
    "log_loss": on_probabilities(sk.log_loss),
    "normalized_entropy": on_probabilities(normalized_entropy),
    "calibration_ratio": on_probabilities(calibration_ratio),
    "recall_at_fpr": lambda d: within_budget(d)[0],
    "threshold_at_fpr": lambda d: within_budget(d)[1],
    "amount_recall": lambda d: sk.recall_score(d.y, d.flags, sample_weight=d.money),
    "flag_rate": lambda d: np.average(d.flags, weights=d.w),
    "mean_score": lambda d: d.sign * np.average(d.ranks, weights=d.w),
}
BINNED = {"roc_auc", "gini", "ks", "ks_threshold", "average_precision", "break_even"}
BINNED |= {"recall_at_fpr", "threshold_at_fpr"}

with_and_without_weights = pytest.mark.parametrize("weighted", [False, True], ids=["", "weighted"])
each_shape = pytest.mark.parametrize("shape", SHAPES)


def compared(shape, size, weighted, sign=1, seed=0, **settings):
    """A result, and the same events as the twins take them."""
    y, ranks = sample(shape, size, seed)
    w = weights(size) if weighted else None
    cut = np.sort(ranks)[size * 2 // 3]  # an actual score, to tell >= from >
    settings |= {"threshold": sign * cut, "higher_is_positive": sign > 0, "beta": BETA}
    amounts = np.random.default_rng(2).lognormal(4, 1.5, size).round(-1)  # some are 0
    money = amounts if w is None else amounts * w
    data = SimpleNamespace(y=y, ranks=ranks, flags=ranks >= cut, w=w, sign=sign, money=money)
    return evaluated(y, sign * ranks, w, amounts, max_fpr=MAX_FPR, **settings), data


def assert_equal_to_twins(result, data, names):
    expected = {name: TWINS[name](data) for name in names}
    assert {name: result.metrics[name] for name in names} == pytest.approx(expected, abs=1e-12)


def test_every_metric_that_needs_no_reference_has_a_twin():
    elsewhere = {Need.REFERENCE, Need.GRADES}  # those of grades are in test_calibration.py
    assert set(TWINS) == {name for name, m in METRICS.items() if elsewhere.isdisjoint(m.needs)}


@each_shape
@with_and_without_weights
@pytest.mark.parametrize("sign", [1, -1], ids=["higher", "lower"])
def test_every_metric_is_exact_while_the_scores_fit(shape, weighted, sign):
    result, data = compared(shape, 1000, weighted, sign, bins=1000)
    assert_equal_to_twins(result, data, TWINS)
    bounded = ("roc_auc", "gini", "ks", "recall_at_fpr")
    assert result.bounds == {name: (result.metrics[name],) * 2 for name in bounded}


@with_and_without_weights
def test_counts_and_losses_stay_exact_however_coarse_the_rows(weighted):
    result, data = compared("saturated", 5000, weighted, bins=2)
    assert_equal_to_twins(result, data, TWINS.keys() - BINNED)


@pytest.mark.slow
@each_shape
@pytest.mark.parametrize(("weighted", "sign"), [(False, 1), (True, -1)])
def test_auc_and_ks_stay_close_once_scores_share_rows(shape, weighted, sign):
    result, data = compared(shape, 100_000, weighted, sign)
    assert len(result.curves.threshold) <= 4096 < len(np.unique(data.ranks))
    for name, tolerance in (("roc_auc", 5e-5), ("ks", 1e-3)):
        exact, (low, high) = TWINS[name](data), result.bounds[name]
        assert result.metrics[name] == pytest.approx(exact, abs=tolerance)
        assert low <= exact <= high < low + 0.01


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["rare_positive", "saturated", "far_tailed", "logit"])
@pytest.mark.parametrize("seed", range(2))
def test_recall_at_a_budget_of_one_in_a_thousand_is_close_and_its_cut_off_keeps_it(shape, seed):
    y, scores = sample(shape, 400_000, seed)
    result = evaluated(y, scores, max_fpr=0.001)
    fpr, tpr, _ = sk.roc_curve(y, scores, drop_intermediate=False)
    exact, (low, high) = tpr[fpr <= 0.001].max(), result.bounds["recall_at_fpr"]
    assert result.metrics["recall_at_fpr"] == pytest.approx(exact, abs=0.005)
    assert low <= exact <= high
    flags = scores >= result.metrics["threshold_at_fpr"]
    assert flags[y == 0].mean() <= 0.001
    assert flags[y == 1].mean() == pytest.approx(low)


def test_a_metric_whose_setting_is_unset_is_absent():
    result = evaluated([0, 1], [0.2, 0.8])
    absent = {name for name, metric in METRICS.items() if metric.setting}
    assert "recall_at_fpr" in absent
    assert absent.isdisjoint([*result.metrics, *result.undefined])


@pytest.mark.parametrize(
    ("y", "scores", "name", "why"),
    [
        ([], [], "accuracy", "no labelled events"),
        ([1, 1], [0.2, 0.8], "roc_auc", "no negatives"),
        ([1, 1], [0.2, 0.8], "specificity", "no negatives"),
        ([0, 0], [0.2, 0.8], "average_precision", "no positives"),
        ([0, 0], [0.1, 0.2], "f1", "denominator"),
        ([0, 1], [0.1, 0.2], "precision", "predicted positive"),
        ([0, 1], [0.7, 0.8], "npv", "predicted negative"),
        ([0, 1], [0.7, 0.8], "mcc", "same prediction"),
        ([1, 0], [0.2, 0.8], "ks_threshold", "KS is 0"),
        ([0, 1], [0.2, 1.5], "recall", "no threshold"),
        ([0, 1], [-0.2, 0.8], "brier", "not probabilities"),
        ([0, 1], [0.2, 0.8], "psi", "no reference"),
    ],
)
def test_an_undefined_value_is_none_and_says_why(y, scores, name, why):
    result = evaluated(y, scores)
    assert result.to_dict()["metrics"][name] is None
    assert why in result.undefined[name]
    assert name not in result.intervals
    assert set(result.undefined) == {k for k, value in result.metrics.items() if value is None}


@pytest.mark.parametrize(
    ("edge", "below", "at", "above"),
    [
        (0.2, "none", "marginal", "marginal"),
        (0.4, "marginal", "marginal", "fair"),
        (0.5, "fair", "fair", "good"),
        (0.6, "good", "good", "excellent"),
        (0.75, "excellent", "excellent", "suspicious"),
    ],
)
def test_ks_bands_meet_at_their_edges(edge, below, at, above):
    assert [ks_band(edge + step) for step in (-1e-9, 0, 1e-9)] == [below, at, above]
    assert ks_band(edge - 1e-15) == ks_band(edge + 1e-15) == at


def test_ks_bands_cover_both_ends():
    assert (ks_band(0.0), ks_band(1.0)) == ("none", "suspicious")


def test_the_manual_defines_every_metric(pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "metrics.md").read_text()
    assert [name for name in METRICS if f"\n| `{name}` |" not in manual] == []

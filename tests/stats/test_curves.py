import numpy as np
import pytest
from msgspec.structs import asdict
from numpy.testing import assert_allclose
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve

from tests.stats.samples import evaluated, sample, weights

both_directions = pytest.mark.parametrize("sign", [1, -1], ids=["higher", "lower"])


@both_directions
@pytest.mark.parametrize("w", [None, weights(600)], ids=["", "weighted"])
def test_roc_pr_and_ks_curves_match_scikit_learn(sign, w):
    y, ranks = sample("heavily_tied", 600)
    curves = evaluated(y, sign * ranks, w, higher_is_positive=sign > 0).curves
    fpr, tpr, cuts = roc_curve(y, ranks, sample_weight=w, drop_intermediate=False)
    precision, _, _ = precision_recall_curve(y, ranks, sample_weight=w)
    assert curves.threshold == list(sign * cuts[1:])
    assert_allclose(
        [curves.fpr, curves.tpr, curves.gap, curves.precision],
        [fpr[1:], tpr[1:], (tpr - fpr)[1:], precision[-2::-1]],
        atol=1e-12,
        rtol=0,
    )


@both_directions
@pytest.mark.parametrize("bins", [64, 4096])
@pytest.mark.parametrize("w", [np.ones(1000), weights(1000)], ids=["", "weighted"])
def test_each_line_of_the_gains_table_matches_the_events_in_its_range(sign, bins, w):
    y, ranks = sample("balanced", 1000)
    scores = sign * ranks
    curves = evaluated(y, scores, w, higher_is_positive=sign > 0, bins=bins).curves
    p, n, seen = w * y, w * (1 - y), np.zeros(1000, bool)
    for band in curves.gains:
        inside = (scores >= band.low) & (scores <= band.high)
        seen |= inside
        assert ranks[seen].min() > ranks[~seen].max(initial=-np.inf)
        rate, tpr, fpr = p @ inside / (w @ inside), p @ seen / p.sum(), n @ seen / n.sum()
        assert asdict(band) == pytest.approx(
            {
                "low": scores[inside].min(),
                "high": scores[inside].max(),
                "positives": p @ inside,
                "negatives": n @ inside,
                "positive_rate": rate,
                "population_share": w @ seen / w.sum(),
                "positive_share": tpr,
                "negative_share": fpr,
                "ks": tpr - fpr,
                "lift": rate / np.average(y, weights=w),
            },
            rel=1e-12,
        )
    row_edges = np.array([w @ (ranks >= sign * cut) for cut in curves.threshold]) / w.sum()
    tenths = np.arange(1, 11) / 10
    nearest = np.abs(row_edges - tenths[:, None]).min(axis=1)
    shares = [band.population_share for band in curves.gains]
    assert np.abs(shares - tenths) == pytest.approx(nearest, abs=1e-12)


def test_the_gains_table_never_splits_a_tie():
    gains = evaluated([0, 1] * 50, [0.2] * 75 + [0.9] * 25).curves.gains
    assert [(b.low, b.high, b.positives + b.negatives) for b in gains] == [
        (0.9, 0.9, 25),
        (0.2, 0.2, 75),
    ]


def test_calibration_matches_scikit_learn_by_decile():
    y, scores = sample("balanced", 1000)
    rates, means = calibration_curve(y, scores, n_bins=10, strategy="quantile")
    points = evaluated(y, scores).curves.calibration
    assert [point.mean_score for point in points] == pytest.approx(means, abs=1e-12)
    assert [point.positive_rate for point in points] == pytest.approx(rates, abs=1e-12)


def test_only_probabilities_have_a_calibration():
    assert evaluated(*sample("logit", 100)).curves.calibration == []
    assert evaluated(*sample("balanced", 100), higher_is_positive=False).curves.calibration == []


def test_an_absent_class_has_no_rates():
    curves = evaluated([0, 0], [0.2, 0.8]).curves
    assert (curves.tpr, curves.gap, curves.fpr) == ([], [], [0.5, 1])
    assert {(b.positive_share, b.ks, b.lift) for b in curves.gains} == {(None, None, None)}
    assert evaluated([], []).curves.gains == []

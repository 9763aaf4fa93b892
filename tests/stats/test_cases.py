"""Small inputs that metric libraries are known to get wrong."""

from math import inf, nan

import numpy as np
import pytest

from streameval import Evaluator, StreamevalError
from tests.stats.samples import evaluated


def one_by_one(y, scores, **settings):
    evaluator = Evaluator(**settings)
    for event in zip(y, scores, strict=True):
        evaluator.update(*event)
        evaluator.result()
    return evaluator


def auc_and_ks(result):
    return result.metrics["roc_auc"], result.metrics["ks"]


def test_tiny_scores_keep_their_order():
    result = evaluated([0, 0, 1, 0, 1, 1], np.arange(1, 7) * 1e-6)
    assert auc_and_ks(result) == (8 / 9, 2 / 3)
    assert result.metrics["average_precision"] == pytest.approx(11 / 12)


def test_the_scale_is_not_guessed_event_by_event():
    assert auc_and_ks(one_by_one([0, 0, 1, 1], [-2, 0.9, 1.1, 3]).result()) == (1, 1)


def test_one_class_is_undefined_and_not_zero():
    result = evaluated([0, 0, 0], [0.1, 0.4, 0.7])
    assert (*auc_and_ks(result), result.metrics["recall"], result.ks_band) == (None,) * 4
    assert (result.confusion.tn, result.confusion.fp, result.metrics["precision"]) == (2, 1, 0)


def test_non_finite_scores_are_not_ranked():
    evaluator = one_by_one([0], [0.2])
    for event in ((1, nan), (0, inf)):
        with pytest.raises(StreamevalError, match="finite"):
            evaluator.update(*event)
    evaluator.update(1, 0.8)
    result = evaluator.result()
    assert (result.positives, result.negatives, result.metrics["roc_auc"]) == (1, 1, 1)


def test_the_positive_class_is_not_guessed():
    with pytest.raises(StreamevalError, match=r"'repaid'.*for positive"):
        evaluated(["repaid", "repaid", "default"], [0.2, 0.6, 0.8])


@pytest.mark.parametrize(
    "y", [(-1, 1), ("-1", "+1"), (False, True), ("0", "1"), (0.0, 1.0), ("No", "YES")]
)
@pytest.mark.parametrize("container", [list, np.array])
def test_labels_in_any_usual_convention_agree(y, container):
    y = container(y)
    assert evaluated(y, [0.2, 0.8]).metrics["roc_auc"] == 1
    assert one_by_one(y, [0.2, 0.8]).result().metrics["roc_auc"] == 1


def test_a_reversed_model_does_not_look_healthy():
    result = evaluated([0, 0, 1, 0, 1, 1] * 3, [0.9, 0.8, 0.7, 0.3, 0.2, 0.1] * 3)
    assert auc_and_ks(result) == (1 / 9, 0)
    assert "reversed" in {hint.code for hint in result.hints}


@pytest.mark.parametrize("weight", [1, 0.1, 0.7, 1 / 3])
def test_rounding_does_not_choose_between_equal_scorecard_cut_offs(weight):
    points = [520, 580, 610, 640, 700, 760]
    result = evaluated([1, 1, 0, 1, 0, 0], points, [weight] * 6, higher_is_positive=False)
    assert auc_and_ks(result) == pytest.approx((8 / 9, 2 / 3))
    assert result.metrics["ks_threshold"] == 580


def test_ks_is_read_between_decile_edges():
    result = evaluated([0] * 11 + [1] * 9, np.linspace(0.025, 0.975, 20))
    assert result.metrics["ks"] == 1
    assert max(band.ks for band in result.curves.gains) == pytest.approx(10 / 11)


@pytest.mark.parametrize("order", [1, -1])
def test_partial_results_are_pooled_and_not_averaged(order):
    first, second = [one_by_one([0, 1], scores) for scores in ([0.1, 0.2], [0.7, 0.8])][::order]
    assert auc_and_ks(first.merge(second).result()) == (3 / 4, 1 / 2)

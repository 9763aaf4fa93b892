import numpy as np
import pytest

from streameval import Evaluator
from tests.stats.samples import evaluated


def hints(tp, fn, fp, tn, levels=(0.8, 0.2), **settings):
    counts = [tp, fn, fp, tn]
    result = evaluated(np.repeat([1, 1, 0, 0], counts), np.repeat(levels * 2, counts), **settings)
    return {hint.code for hint in result.hints}


@pytest.mark.parametrize(
    ("code", "applies", "just_does_not"),
    [
        ("too_few", (39, 10, 10, 40), (40, 10, 10, 40)),
        ("too_few", (40, 10, 10, 39), (0, 0, 0, 0)),
        ("leakage", (88, 12, 12, 88), (87, 13, 12, 88)),
        ("rare_positives", (30, 20, 1, 950), (30, 20, 1, 949)),
        ("majority", (30, 30, 30, 110), (30, 30, 29, 111)),
    ],
)
def test_a_hint_appears_alone_and_only_when_it_applies(code, applies, just_does_not):
    assert hints(*applies) == {code}
    assert hints(*just_does_not) == set()


def test_scores_look_reversed_only_beyond_sampling_noise():
    assert "reversed" in hints(40, 60, 60, 40)
    assert "reversed" not in hints(48, 52, 52, 48)
    assert hints(40, 60, 60, 40, higher_is_positive=False) == set()


def test_scores_beyond_the_unit_range_ask_for_a_threshold():
    assert hints(70, 30, 30, 70, levels=(2.0, -2.0)) == {"no_threshold"}
    assert hints(70, 30, 30, 70, levels=(2.0, -2.0), threshold=0) == set()
    assert hints(70, 30, 30, 70, levels=(1.0, 0.0)) == {"hard_scores"}


def test_a_tight_cluster_is_pointed_out_until_bins_are_raised():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=20_000)
    margin = rng.normal(size=len(y)) + y
    scores = np.where(rng.random(len(y)) < 0.5, 0.3 + 1e-12 * margin, rng.random(len(y)))
    coarse, exact = evaluated(y, scores), evaluated(y, scores, bins=20_000)
    assert "coarse_bins" in {hint.code for hint in coarse.hints}
    assert "coarse_bins" not in {hint.code for hint in exact.hints}
    for name, (low, high) in coarse.bounds.items():
        assert low <= exact.metrics[name] <= high


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([-999, 500, 700], True),
        ([0.1, 0.9, 99], True),
        ([300, 700, 999], False),
        ([-99, 0, 200], False),
    ],
)
def test_a_run_of_nines_far_from_the_other_scores_is_pointed_out(scores, expected):
    evaluator = Evaluator()
    evaluator.update_many([0, 1, 0], scores)
    assert ("sentinel" in {hint.code for hint in evaluator.result().hints}) == expected


def test_scores_that_are_only_0_and_1_look_like_predicted_classes():
    assert hints(60, 40, 30, 70, levels=(1, 0)) == {"hard_scores"}
    assert hints(60, 40, 30, 70, levels=(1, 0.1)) == set()

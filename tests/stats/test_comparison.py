import numpy as np
import pytest
from scipy.stats import norm

from streameval import Evaluator, MulticlassEvaluator
from streameval.stats.challenge import Arm, Contest
from streameval.stats.comparison import compare
from streameval.stats.scoring import Scoring
from tests.stats.samples import perfect


def compared(labels, higher=True, weights=None, **scores):
    scoring, labels = Scoring(higher_is_positive=higher), np.array(labels, np.int8)
    weights = np.ones(len(labels)) if weights is None else weights
    return compare(
        [Arm(n, scoring, np.array(s, float), labels, weights) for n, s in scores.items()]
    )


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("weight", [1.0, 0.3])
def test_the_paired_test_is_delongs_by_its_definition(sign, weight):
    chance = np.random.default_rng(1)
    labels = chance.random(300) < 0.3
    a = (labels + chance.normal(size=300)).round(1)
    b = (a + chance.normal(size=300)).round()
    wins = [np.sign(s[labels, None] - s[~labels]) / 2 + 0.5 for s in (a, b)]
    covariance = sum(
        np.cov([each.mean(axis) for each in wins]) / wins[0].shape[1 - axis] for axis in (0, 1)
    )
    z = (wins[0].mean() - wins[1].mean()) / np.sqrt(np.array([1, -1]) @ covariance @ [1, -1])
    (pair,) = compared(labels, sign > 0, np.full(300, weight), a=sign * a, b=sign * b).pairs
    assert (pair.z, pair.p) == pytest.approx((z, 2 * norm.sf(abs(z))), rel=1e-9)


@pytest.mark.slow
def test_equally_good_models_are_rarely_told_apart():
    chance, labels = np.random.default_rng(2), np.arange(200) % 2
    found = [
        compared(labels, **{name: labels + chance.normal(size=200) for name in "abc"})
        for _ in range(300)
    ]
    mistaken = np.mean([any(pair.p_adjusted < 0.05 for pair in each.pairs) for each in found])
    assert 0.02 < mistaken < 0.07


def ranked(order):
    """Scores that put the labels 1111 0000 in this order, from the top."""
    places = sorted(range(len(order)), key=lambda place: order[place] == "0")
    return [-place for place in places]


@pytest.mark.parametrize(
    ("a", "b", "roc", "pr", "words"),
    [
        ("11101000", "10110100", "a", "a", "a leads b: its ROC and PR curves enclose"),
        ("01110100", "01111000", "b", "b", "b leads a"),
        ("11100010", "01110100", None, None, "a leads b: area and break-even"),
        ("11000011", "01111000", None, None, "Neither a nor b leads throughout"),
        ("11010010", "11010010", None, None, "their curves are the same"),
    ],
)
def test_enclosure_decides_and_then_area_and_break_even(a, b, roc, pr, words):
    (pair,) = compared([1] * 4 + [0] * 4, a=ranked(a), b=ranked(b)).pairs
    assert (pair.roc, pair.pr, pair.better) == (roc, pr, None)
    assert words in pair.verdict
    assert a == b or "could be noise" in pair.verdict


@pytest.mark.parametrize(("repeats", "best"), [(2, None), (20, "a")])
def test_a_perfect_model_beats_a_constant_one_once_that_cannot_be_luck(repeats, best):
    found = compared([1, 0] * repeats, a=[1, 0] * repeats, b=[5, 5] * repeats)
    assert (found.best, found.pairs[0].z, found.pairs[0].roc) == (best, None, "a")


@pytest.mark.parametrize("looks", [None, 1])
@pytest.mark.parametrize(("size", "verdict"), [(250, "undecided"), (2500, "no_worse")])
def test_two_perfect_models_are_equal_only_on_enough_events(size, verdict, looks):
    """With weights, their difference and its error are both rounding."""
    for seed in range(10):
        labels, scores, weights = perfect(size, seed)
        arms = (
            Arm(name, Scoring(), own, labels.astype(np.int8), weights)
            for name, own in (("new", scores), ("old", perfect(size, seed + 99)[1]))
        )
        assert Contest(*arms, True, 0.01, looks).challenge().verdict == verdict


def test_a_perfect_model_does_not_differ_from_its_perfect_reference():
    def by_class(labels, scores, weights):
        return labels + 0, np.c_[1 - scores, scores, 0 * scores], weights

    for seed in range(5):
        for make, form in (
            (Evaluator, lambda *columns: columns),
            (lambda: MulticlassEvaluator(["0", "1", "2"]), by_class),
        ):
            then, now = make(), make()
            then.update_many(*form(*perfect(500, seed)))
            now.update_many(*form(*perfect(500, seed + 99)))
            gini, _ = now.result(reference=then.reference()).development.shifts
            assert gini.p == pytest.approx(1)


@pytest.mark.parametrize(
    ("labels", "a", "b", "weights"),
    [
        ([1, 1, 0, 0, 0], [9, 8, 2, 1, 1], [5, 5, 5, 5, 6], None),  # by permutation, p is 0.2
        ([1, 1, 0, 0, 0], [9, 8, 2, 1, 1], [5, 5, 5, 5, 4], np.array([1, 1, 1, 1, 0.001])),
        ([1, 1, 0, 0], [9, 8, 2, 1], [1, 2, 8, 9], None),
    ],
)
def test_a_handful_of_rows_settles_nothing(labels, a, b, weights):
    (pair,) = compared(labels, weights=weights, a=a, b=b).pairs
    assert pair.p > 0.1
    assert -1 <= pair.interval[0] < 0 < pair.interval[1] <= 1


def test_noise_with_two_positives_is_seldom_significant():
    chance, labels = np.random.default_rng(0), np.arange(202) < 2
    found = [compared(labels, a=chance.random(202), b=chance.random(202)) for _ in range(100)]
    assert sum(each.pairs[0].p < 0.05 for each in found) <= 5


def test_a_challenger_that_now_and_then_drops_a_positive_seldom_passes():
    """It loses 1.2% of the positives, and so a little more AUC than the tolerance."""
    chance, verdicts = np.random.default_rng(0), []
    labels, weights = (np.arange(3160) < 160).astype(np.int8), np.ones(3160)
    for _ in range(100):
        scores = chance.normal(2.5 * labels)
        dropped = np.where(labels * (chance.random(3160) < 0.012), -9, scores)
        arms = (Arm("m", Scoring(), own, labels, weights) for own in (dropped, scores))
        verdicts.append(Contest(*arms, True, 0.01).challenge().verdict)
    assert verdicts.count("no_worse") <= 5


def test_a_few_events_of_one_class_do_not_part_a_model_from_its_reference():
    """Both come from one process, which misses the third class one time in five."""
    chance, ps = np.random.default_rng(0), []

    def evaluator(rare):
        labels = np.repeat([0, 1, 2], [500, 500, rare])
        scores = 0.1 + 0.7 * np.eye(3)[labels]
        scores[(labels == 2) & (chance.random(len(labels)) < 0.2)] = 0.45, 0.45, 0.1
        (made := MulticlassEvaluator(["0", "1", "2"])).update_many(labels, scores)
        return made

    for _ in range(40):
        gini, _ = evaluator(5).result(reference=evaluator(60).reference()).development.shifts
        ps.append(gini.p)
    assert sum(p < 0.05 for p in ps) <= 2

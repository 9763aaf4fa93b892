"""Points, grades and the tests of calibration, against SciPy and scikit-learn."""

import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import metrics as sk

from streameval import Evaluator, StreamevalError
from tests.stats.samples import evaluated

SCALE, EDGES = (600, 50, 20), [540, 560, 580, 600]


def scorecard(size=20_000, worse=0.0, seed=0):
    """Labels, whole points and the probabilities that the points stand for."""
    chance = np.random.default_rng(seed)
    points = chance.normal(575, 30, size).round()
    due = 1 / (1 + 50 * 2 ** ((points - 600) / 20))
    return (chance.random(size) < expit(np.log(due / (1 - due)) + worse)).astype(int), points, due


def test_points_stand_for_the_odds_that_they_name():
    for points, odds in ((600, 50), (620, 100), (560, 12.5)):
        (grade, _) = evaluated([1], [points], points=SCALE, grades=[900]).grades
        assert grade.predicted == pytest.approx(1 / (1 + odds))


@pytest.mark.parametrize("bins", [4, 4096])
def test_points_give_the_losses_of_their_probabilities_and_cut_offs_stay_in_points(bins):
    y, points, due = scorecard(worse=0.4)
    w = np.random.default_rng(1).lognormal(size=len(y))
    result = evaluated(y, points, w, points=SCALE, threshold=560, bins=bins)
    expected = {
        "brier": sk.brier_score_loss(y, due, sample_weight=w),
        "log_loss": sk.log_loss(y, due, sample_weight=w),
        "calibration_ratio": (w @ due) / (w @ y),
        "recall": sk.recall_score(y, points <= 560, sample_weight=w),
    }
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected, rel=1e-11)
    assert result.metrics["ks_threshold"] in (points if bins > 4 else [None])
    assert "miscalibrated" in [each.code for each in result.hints]


@pytest.mark.parametrize("bins", [2, 4096])
def test_grades_are_exact_and_tested_as_supervisors_ask(bins):
    y, points, due = scorecard(worse=0.15)
    result = evaluated(y, points, points=SCALE, grades=EDGES, bins=bins)
    ends, terms, gaps = [-np.inf, *EDGES, np.inf], [], []
    for place, grade in enumerate(result.grades):
        own = (points > ends[place]) & (points <= ends[place + 1])
        n, bad, predicted = own.sum(), y[own].sum(), due[own].mean()
        assert (grade.events, grade.positives) == (n, bad)
        p = stats.beta.cdf(predicted, bad + 0.5, n - bad + 0.5)
        assert (grade.predicted, grade.observed, grade.p) == pytest.approx((predicted, bad / n, p))
        terms.append(stats.chisquare([bad, n - bad], [n * predicted, n - n * predicted]).statistic)
        gaps.append(abs(bad - n * predicted))
    assert [each.name for each in result.grades[::2]] == ["up to 540", "560 to 580", "above 600"]
    assert result.metrics["hosmer_lemeshow"] == pytest.approx(sum(terms))
    assert result.metrics["hosmer_lemeshow_p"] == pytest.approx(stats.chi2.sf(sum(terms), 5))
    assert result.metrics["calibration_error"] == pytest.approx(sum(gaps) / len(y))


def test_a_probability_on_an_edge_is_in_the_riskier_grade():
    result = evaluated([0, 1, 1], [0.01, np.nextafter(0.02, 0), 0.02], grades=[0.01, 0.02])
    assert [each.events for each in result.grades] == [0, 2, 1]
    assert (result.grades[0].observed, result.grades[0].p) == (None, None)


def test_an_assigned_probability_needs_no_points():
    grades = [{"name": "B", "upper": 580, "probability": 0.1}, {"name": "A", "probability": 0.02}]
    y, points, _ = scorecard()
    b, a = evaluated(y, points, higher_is_positive=False, grades=grades).grades
    assert (a.name, a.predicted, b.name, b.predicted) == ("A", 0.02, "B", 0.1)
    assert a.p == pytest.approx(
        stats.beta.cdf(0.02, a.positives + 0.5, a.events - a.positives + 0.5)
    )


def test_grades_with_no_probability_are_counted_but_not_tested():
    result = evaluated(*scorecard()[:2], higher_is_positive=False, grades=EDGES)
    assert all(each.observed and each.p is None for each in result.grades)
    assert "no probability" in result.undefined["hosmer_lemeshow"]


@pytest.mark.slow
@pytest.mark.parametrize("kept", [1, 0.1], ids=["all", "a tenth of the negatives"])
def test_a_true_model_passes_as_often_as_the_levels_say(kept):
    runs = []
    for seed in range(300):
        y, points, _ = scorecard(6000, seed=seed)
        rows = (y == 1) | (np.random.default_rng(seed + 999).random(len(y)) < kept)
        w = np.where(y[rows], 1, 1 / kept)
        result = evaluated(y[rows], points[rows], w, points=SCALE, grades=EDGES)
        low, high = result.intervals["calibration_ratio"]
        runs.append(
            [
                not low <= 1 <= high,
                result.metrics["hosmer_lemeshow_p"] < 0.05,
                result.grades[2].p < 0.05,
            ]
        )
    assert np.mean(runs, axis=0) == pytest.approx([0.05] * 3, abs=0.035)


def test_every_setting_survives_single_events_bytes_and_a_merge():
    y, points, _ = scorecard(3000)
    amounts, settings = (
        points % 7,
        {"points": SCALE, "grades": EDGES, "max_fpr": 0.05, "threshold": 560},
    )
    one, other = Evaluator(**settings), Evaluator(**settings)
    for label, score, amount in zip(y[:1000], points[:1000], amounts[:1000], strict=True):
        one.update(label, score, amount=amount)
    other.update_many(y[1000:], points[1000:], amounts=amounts[1000:])
    merged = pickle.loads(pickle.dumps(one)).merge(Evaluator.from_bytes(other.to_bytes())).result()
    whole = evaluated(y, points, None, amounts, **settings)
    assert merged.metrics == pytest.approx(whole.metrics)
    assert [each.events for each in merged.grades] == [each.events for each in whole.grades]
    with pytest.raises(StreamevalError, match="grades"):
        one.merge(Evaluator(**settings | {"grades": [500]}))


def test_positives_with_no_amount_are_left_out_and_counted():
    evaluator = Evaluator()
    evaluator.update(1, 0.1)
    evaluator.update_many([1, 1, 1], [0.9, 0.1, 0.9], amounts=[30, 10, 0])
    result = evaluator.result()
    assert result.metrics["amount_recall"] == 0.75
    assert any(each.message.startswith("1 of the 4 positives") for each in result.hints)


@pytest.mark.slow
def test_the_test_of_a_difference_from_development_keeps_its_level():
    def run(seed):
        then, now = Evaluator(points=SCALE, grades=EDGES), Evaluator(points=SCALE, grades=EDGES)
        then.update_many(*scorecard(3000, seed=seed)[:2])
        now.update_many(*scorecard(2000, seed=seed + 999)[:2])
        found = now.result(reference=then.reference()).development
        return [each.p < 0.05 for each in (*found.shifts, found.grades[1])]

    gini, ks, grade = np.mean([run(seed) for seed in range(250)], axis=0)
    assert (gini, grade) == pytest.approx((0.05, 0.05), abs=0.035)
    assert ks < 0.085


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"points": (600, 50)}, "such as 600,50,20"),
        ({"points": (600, 0, 20)}, "odds"),
        ({"points": (600, 50, 0)}, "double_every is 0"),
        ({"points": SCALE, "higher_is_positive": True}, "lower scores are positive"),
        ({"grades": [0.1, 0.1]}, "given twice"),
        ({"grades": [{"edge": 1}]}, "no key 'edge'"),
        ({"grades": range(101)}, "at most 100"),
        ({"max_fpr": 1}, "between 0 and 1"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(settings, message):
    with pytest.raises(StreamevalError, match=message):
        Evaluator(**settings)

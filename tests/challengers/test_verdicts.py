"""The verdict of a monitor, on a fake clock."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.challengers.pair import Pair, borrowers, outcomes, part, scored
from tests.monitor.rig import DAY


def aucs(new, old):
    return roc_auc_score(new["label"], new["new"]), roc_auc_score(old["label"], -old["old"])


def placements(labels, scores):
    """DeLong's, from every pair of a positive and a negative."""
    wins = (np.sign(scores[labels == 1, None] - scores[labels == 0]) + 1) / 2
    return wins.mean(axis=1), wins.mean(axis=0)


def variance(sides):
    return sum(each.var(ddof=1) / len(each) for each in sides)


def canary(pair, data):
    new, old = part(data, data["id"] % 4 == 0), part(data, data["id"] % 4 != 0)
    pair.send(scored("old", old) + scored("new", new))
    pair.send(outcomes(data))
    return new, old


def test_a_shadow_is_paired_and_has_the_error_of_delong():
    found = Pair().shadow(data := borrowers(3000)).challenge()
    new, old = aucs(data, data)
    sides = placements(data["label"], data["new"]), placements(data["label"], -data["old"])
    assert (found.paired, found.events, found.verdict) == (True, 3000, "better")
    assert found.difference == pytest.approx(new - old)
    gaps = [one - other for one, other in zip(*sides, strict=True)]
    assert found.standard_error == pytest.approx(variance(gaps) ** 0.5, rel=0.002)
    by_new, by_old = data["new"] >= 0.5, data["old"] <= 600
    swapped = {each.flagged_by: each.positives for each in found.swaps}
    assert swapped["challenger"] == data["label"][by_new & ~by_old].sum()
    assert swapped["champion"] == data["label"][by_old & ~by_new].sum()


def test_a_canary_is_unpaired_over_the_time_in_which_both_ran():
    pair, earlier = Pair(), borrowers(2000, 1, old=9, first=10_000)
    pair.send(scored("old", earlier) + outcomes(earlier))
    pair.time += DAY
    new, old = canary(pair, borrowers(3000))
    found = pair.challenge()
    assert (found.paired, found.events) == (False, 3000)
    assert found.difference == pytest.approx(np.subtract(*aucs(new, old)))
    sides = *placements(new["label"], new["new"]), *placements(old["label"], -old["old"])
    assert 1 < found.standard_error / variance(sides) ** 0.5 < 1.2  # its own spread is the smaller


def test_a_canary_that_follows_a_shadow_is_judged_on_its_own_traffic():
    pair = Pair().shadow(borrowers(1000, 1, new=9, first=50_000))
    assert pair.challenge().verdict == "worse"
    pair.time += DAY
    new, old = canary(pair, borrowers(6000))
    found = pair.challenge()
    assert (found.paired, found.events) == (False, 6000)
    assert found.difference == pytest.approx(np.subtract(*aucs(new, old)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "days",
    [
        pytest.param([(0.05, 3), (0.5, 0.3)], id="raised"),
        pytest.param([(0.5, 3), (0, 0.3), (0, 0.3), (0.5, 3)], id="paused"),
        pytest.param([(0.0005, 3), (0, 3), (0.5, 0.3)], id="tried once before"),
    ],
)
def test_an_equal_canary_gains_nothing_from_when_it_ran(days):
    """Each day has the canary's share, and the noise that both models suffer."""
    pair = Pair()
    for day, (share, noise) in enumerate(days):
        data = borrowers(6000, day, old=noise, first=6000 * day)
        data["new"], chosen = -data["old"], np.arange(6000) < 6000 * share
        pair.send(scored("old", part(data, ~chosen)) + scored("new", part(data, chosen)))
        pair.send(outcomes(data))
        pair.time += DAY
    found = pair.challenge()
    assert abs(found.difference) < 2.5 * found.standard_error < 0.04


@pytest.mark.parametrize("lag", [0, 60])
def test_a_canary_does_not_pass_on_the_verdict_of_its_shadow(lag):
    pair = Pair().shadow(borrowers(3000))
    assert pair.challenge().verdict == "better"
    pair.time += DAY
    data = borrowers(1500, 1, new=99, first=3000)
    pair.send(scored("old", part(data, slice(150, None))))
    pair.time += lag
    pair.send(scored("new", part(data, slice(150))) + outcomes(data))
    found = pair.challenge()
    assert (found.paired, found.events) == (False, 1500)


@pytest.mark.parametrize("sampled", ["old", "new"])
def test_a_shadow_may_be_on_a_sample_of_either_model(sampled):
    pair, data = Pair(), borrowers(3000)
    for model in ("new", "old"):
        pair.send(scored(model, part(data, slice(None, None, 3 if model == sampled else 1))))
    pair.send(outcomes(data))
    found = pair.challenge()
    assert (found.paired, found.events) == (True, 1000)


@pytest.mark.parametrize(
    ("size", "old", "new", "verdict"),
    [(3000, 0.5, 1.5, "worse"), (3000, 0.05, 0.05, "no_worse"), (300, 1, 1, "undecided")],
)
def test_verdicts(size, old, new, verdict):
    found = Pair().shadow(borrowers(size, old=old, new=new)).challenge()
    assert found.verdict == verdict
    assert bool(found.needed) == (verdict == "undecided")


def test_predictions_younger_than_the_delay_are_left_out_until_they_are_old_enough():
    pair = Pair(old={"windows": {"all": {}, "ripe": {"span": "10d", "delay": "2d"}}})
    pair.shadow(borrowers(500))
    pair.time += 3 * DAY
    assert pair.shadow(borrowers(400, 1, first=500)).challenge().events == 500
    pair.time += 3 * DAY
    assert pair.challenge().events == 900


def test_a_better_challenger_that_fails_in_one_segment_is_flagged():
    data = borrowers(8000, old=2, new=0.1)
    brokers = data["channel"] == "broker"
    data["new"][brokers] = np.random.default_rng(1).permutation(data["new"][brokers])
    found = Pair().shadow(data).challenge()
    assert found.verdict == "better"
    assert [each.segment.value for each in found.worse_segments] == ["broker"]


def test_a_reversed_champion_loses_to_nobody():
    found = Pair(old={"higher_is_positive": True}).shadow(borrowers(2000)).challenge()
    assert found.verdict == "undecided"
    assert "old look reversed" in found.message


def test_gauges():
    pair = Pair().shadow(borrowers(3000))
    found = pair.challenge()
    samples = {
        (s.name.removeprefix("streameval_challenger_"), *s.labels.values()): s.value
        for family in pair.monitor.collector().collect()
        for s in family.samples
        if "challenger" in s.name
    }
    verdicts = ("better", "no_worse", "worse", "undecided")
    assert samples == {
        ("difference", "new", "old"): found.difference,
        ("difference_lower", "new", "old"): found.interval[0],
        ("difference_upper", "new", "old"): found.interval[1],
        **{("verdict", "new", "old", each): each == "better" for each in verdicts},
        **{
            ("early_gate", "new", "old", each): each == found.early_gate.verdict
            for each in ("pass", "fail", "undecided")
        },
    }

import pytest

from benchmarks.kills import differences, measure


@pytest.mark.slow
def test_kills_at_random_moments_change_no_result():
    outcome = measure(6)
    assert outcome.kills.total() == 6
    assert outcome.events > 1000
    assert outcome.differences == []


def test_the_comparison_forgives_rounding_but_not_a_lost_event_or_result():
    calm = {"results": [{"positives": 10**12, "brier": 0.3}]}
    assert not list(differences({"results": [{"positives": 10**12, "brier": 0.1 + 0.2}]}, calm))
    assert list(differences({"results": [{"positives": 10**12 - 1, "brier": 0.3}]}, calm))
    assert list(differences({"results": []}, calm))

"""The rates that docs/performance.md gives for alerts, from the simulation that prints them."""

from statistics import median

import pytest

from benchmarks.alert_rates import CHANGE, PERIODS, SIZES, change_points, low_alerts, psi_noise


@pytest.mark.slow
@pytest.mark.parametrize("negatives", [100, 9900])
def test_a_ks_of_a_quarter_with_100_positives_is_critical_in_under_1_window_in_1000(negatives):
    assert low_alerts(0.25, 100, negatives, 20_000)["critical"] < 20


@pytest.mark.slow
@pytest.mark.parametrize("negatives", [400, 9800])
def test_a_useless_model_with_200_positives_is_critical_in_99_windows_of_100(negatives):
    assert low_alerts(0, 200, negatives, 20_000)["critical"] >= 19_800


@pytest.mark.slow
@pytest.mark.parametrize("sizes", SIZES)
def test_under_1_steady_period_in_1000_is_a_change_point(sizes):
    assert sum(map(len, change_points(0.8, 0.8, sizes, 200))) < 200 * PERIODS / 1000


@pytest.mark.slow
@pytest.mark.parametrize("sizes", SIZES)
def test_a_lasting_fall_is_found_within_a_few_periods_and_seldom_again(sizes):
    found = [marks for marks in change_points(0.8, 0.75, sizes, 100) if marks]
    assert len(found) >= 90
    assert 0 <= median(marks[0] - CHANGE for marks in found) <= 4
    assert sum(len(marks) > 1 for marks in found) <= 3


def test_300_predictions_keep_the_noise_in_psi_under_a_tenth_and_100_do_not():
    assert (psi_noise(300, 500) > 0.1).mean() < 0.01
    assert (psi_noise(100, 500) > 0.1).mean() > 0.3

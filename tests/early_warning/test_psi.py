import numpy as np
import pytest

from streameval import Evaluator
from streameval.sketch.arrays import UNLABELLED
from streameval.stats.metrics import psi_reading
from streameval.stats.scoring import Scoring
from tests.early_warning.population import baseline, population, result
from tests.monitor.rig import HOUR, Rig

TENTHS = np.arange(1, 10) / 10
BEFORE, AFTER = population(1, 30_000)[0], population(2, 20_000, mean=0.6, spread=1.2)[0]


def direct(before, after, edges, weights=(None, None)):
    """PSI, and the shares now, from the raw scores."""
    expected, shares = (
        np.bincount(np.searchsorted(edges, scores), weight, len(edges) + 1)
        for scores, weight in zip((before, after), weights, strict=True)
    )
    expected, shares = expected / expected.sum(), shares / shares.sum()
    expected[expected == 0] = 0.5 / len(before)
    return ((shares - expected) * np.log(shares / expected)).sum(), shares


def with_common(scores, value, share):
    return np.where(np.arange(len(scores)) < share * len(scores), value, scores)


@pytest.mark.parametrize(("bins", "error"), [(4096, 0.002), (512, 0.01)])
@pytest.mark.parametrize("scale", [lambda s: s, lambda s: 600 - 40 * np.log(s / (1 - s))])
def test_psi_of_continuous_scores_is_that_over_the_raw_deciles(scale, bins, error):
    before, after = scale(BEFORE), scale(AFTER)
    found = result(baseline(before, bins=bins), after, UNLABELLED, bins=bins)
    psi, _ = direct(before, after, np.quantile(before, TENTHS))
    assert psi > 0.2
    assert found.metrics["psi"] == pytest.approx(psi, abs=error)


def test_the_table_has_each_bin_with_its_shares_and_its_part_of_psi():
    found = result(baseline(BEFORE[:3000]), AFTER[:3000], UNLABELLED)
    edges = np.sort(BEFORE[:3000])[299:-1:300].tolist()
    psi, shares = direct(BEFORE[:3000], AFTER[:3000], edges)
    table = found.curves.drift
    assert [each.low for each in table] == [None, *edges]
    assert [each.high for each in table] == [*edges, None]
    assert [each.reference_share for each in table] == pytest.approx([0.1] * 10)
    assert [each.share for each in table] == pytest.approx(shares)
    assert sum(each.psi for each in table) == found.metrics["psi"] == pytest.approx(psi)


def test_tied_scores_are_never_split_between_bins():
    before, after = BEFORE.round(2), AFTER.round(2)
    reference = baseline(before)
    assert reference.edges == pytest.approx(np.quantile(before, TENTHS), abs=0.011)
    psi, _ = direct(before, after, reference.edges)
    assert result(reference, after, UNLABELLED).metrics["psi"] == pytest.approx(psi)


def test_banded_scores_get_a_bin_for_each_band():
    before, after = np.digitize(BEFORE, [0.3, 0.5, 0.6]), np.digitize(AFTER, [0.3, 0.5, 0.6])
    psi, _ = direct(before, after, [0.5, 1.5, 2.5])
    assert result(baseline(before), after, UNLABELLED).metrics["psi"] == pytest.approx(psi)


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_a_dominant_score_at_either_end_has_a_bin_of_its_own(value):
    before, after = with_common(BEFORE, value, 0.96), with_common(BEFORE[::-1], value, 0.7)
    psi, _ = direct(before == value, after == value, [0.5])
    found = result(baseline(before), after, UNLABELLED)
    assert found.metrics["psi"] == pytest.approx(psi, rel=0.02)


@pytest.mark.parametrize("size", [2000, 30_000])
@pytest.mark.parametrize("value", [0.1, 0.3, 0.62, 0.9])
def test_a_common_score_among_continuous_ones_is_not_taken_for_drift(value, size):
    before = with_common(BEFORE[:size], value, 0.5)
    reference = baseline(before)
    for mean in (0, 1):
        after = with_common(population(3, 100_000, mean=mean)[0], value, 0.5)
        found = result(reference, after, UNLABELLED)
        psi, _ = direct(before, after, [each.high for each in found.curves.drift[:-1]])
        assert found.metrics["psi"] == pytest.approx(psi, abs=0.005)
        assert (psi_reading(psi) == "stable") == (mean == 0)


def test_psi_follows_the_weights():
    before, after = BEFORE[:3000], BEFORE[3000:6000]
    weights = 2 - before, 0.1 + 5 * after**2
    reference = baseline(before, weights=weights[0])
    assert reference.shares == pytest.approx([0.1] * 10, abs=0.001)
    psi, _ = direct(before, after, reference.edges, weights)
    assert psi > 0.25
    assert result(reference, after, UNLABELLED, weights[1]).metrics["psi"] == pytest.approx(psi)


def test_labels_play_no_part_in_psi():
    reference = baseline(BEFORE, [0, 1, UNLABELLED])
    assert reference.edges == baseline(BEFORE).edges
    labels = (UNLABELLED, 1, [0, 1, UNLABELLED])
    assert len({result(reference, AFTER, each).metrics["psi"] for each in labels}) == 1


def test_an_empty_bin_gives_a_finite_shift_and_equal_counts_give_none():
    even = [0.2] * 5 + [0.8] * 5
    reference = baseline(even, scoring=Scoring(min_per_class=5))
    assert 0.25 < result(reference, [0.2] * 10, UNLABELLED).metrics["psi"] < 10
    assert result(reference, even, UNLABELLED).metrics["psi"] == 0
    assert result(reference, [], UNLABELLED).metrics["psi"] is None


def test_the_readings_of_psi_turn_at_a_tenth_and_a_quarter():
    readings = [psi_reading(psi) for psi in (0.099, 0.1, 0.25, 0.251)]
    assert readings == ["stable", "drifting", "drifting", "shifted"]


def test_quiet_hours_with_no_drift_raise_no_alert(tmp_path):
    trusted = Evaluator()
    trusted.update_many(np.arange(len(BEFORE)) % 2, BEFORE)
    (path := tmp_path / "reference.json").write_bytes(trusted.reference())
    alerts = [{"metric": "psi", "window": "1h", "max": 0.25}]
    rig, results = Rig(defaults={"reference": path, "alerts": alerts}), []
    for scores in population(9, 20 * 50)[0].reshape(20, 50).tolist():
        rig.time += 2 * HOUR
        rig.send(*({"score": score} for score in scores))
        results.append(rig.result("1h"))
    assert max(found.metrics["psi"] for found in results) > 0.25
    assert not any(found.alerts for found in results)

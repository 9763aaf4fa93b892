"""The metrics that need no label, and what each metric needs for a verdict."""

import numpy as np
import pytest

from streameval import Evaluator
from streameval.errors import StreamevalError
from tests.monitor.rig import Rig, with_ks


def watching(*metrics, **rule):
    return Rig(defaults={"alerts": [{"metric": each, "window": "all", **rule} for each in metrics]})


@pytest.mark.parametrize("higher", [True, False])
def test_they_are_exact_over_all_predictions_however_coarse_the_bins(higher):
    chance = np.random.default_rng(0)
    scores, weights = chance.normal(600, 50, 2000).round(), chance.uniform(0.5, 3, 2000)
    rig = Rig(defaults={"bins": 2, "threshold": 620, "higher_is_positive": higher})
    rig.send(*({"id": n, "score": s, "sample_weight": weights[n]} for n, s in enumerate(scores)))
    for label in (0, 1):
        rig.send(*({"id": n, "label": label} for n in range(700 - 300 * label)))
    flagged = scores >= 620 if higher else scores <= 620
    found = rig.result().metrics
    assert found["flag_rate"] == pytest.approx(np.average(flagged, weights=weights), abs=1e-12)
    assert found["mean_score"] == pytest.approx(np.average(scores, weights=weights), abs=1e-9)
    assert "count window" in rig.result("recent").undefined["flag_rate"]


def test_their_intervals_hold_the_truth_95_times_in_100():
    chance, held = np.random.default_rng(1), {"flag_rate": 0, "mean_score": 0}
    for _ in range(400):
        evaluator = Evaluator(0.9)
        evaluator.update_many([0] * 300, chance.random(300), chance.uniform(1, 3, 300))
        for name, truth in (("flag_rate", 0.1), ("mean_score", 0.5)):
            low, high = evaluator.result().intervals[name]
            held[name] += low <= truth <= high
    assert held == pytest.approx(dict.fromkeys(held, 380), abs=12)


def test_a_tail_that_moves_is_an_alert_against_the_reference_and_can_clear(tmp_path):
    trusted = Evaluator()
    trusted.update_many([0, 1] * 5000, [0.9] * 13 + [0.1] * 9987)
    (tmp_path / "reference").write_bytes(trusted.reference())
    rule = {"metric": "flag_rate", "window": "1h", "max_rise": 1, "max_drop": 0.5}
    rig = Rig(defaults={"reference": tmp_path / "reference", "alerts": [rule]})
    seen = []
    for flagged in (13, 500, 13, 0, 13):
        rig.time += 7200
        rig.send(*[(0.9, None)] * flagged, *[(0.1, None)] * (10_000 - flagged))
        seen += [(each.side, each.severity) for each in rig.result("1h").alerts] or [None]
    assert seen == [None, ("high", "critical"), None, ("low", "critical"), None]
    assert rig.result("1h").checks[0].max == pytest.approx(0.0026)


def test_the_worst_value_gets_a_verdict():
    alerts = [{"metric": "fpr", "max": 0.1}, {"metric": "prevalence", "min": 0.01}]
    rig = Rig(defaults={"alerts": [each | {"window": "all"} for each in alerts]})
    rig.send(*[(0.9, 0)] * 2000)
    assert [each.metric for each in rig.result().alerts] == ["fpr", "prevalence"]


def test_each_metric_waits_for_its_own_events():
    rig = watching("ks", "recall", "fpr", "precision", "npv", "f1", "accuracy", min=0.01)
    rig.send(*[(0.9, 0)] * 30, *[(0.1, 0)] * 300, *[(0.1, 1)] * 20)
    judged = [each.metric for each in rig.result().checks if each.evaluable]
    assert judged == ["fpr", "npv", "f1", "accuracy"]


def test_a_count_window_cannot_have_an_alert_on_all_predictions():
    with pytest.raises(StreamevalError, match="use one with a span"):
        watching("flag_rate", window="recent", max=0.1)


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda event, _: 1 - event["score"], "now_reversed"),
        (lambda event, _: 0.9 - 0.8 * event["label"], "now_reversed"),
        (lambda *_: 0.3, "now_constant"),
        (lambda _, n: n * 7 % 10 / 10, "now_random"),
    ],
)
def test_an_alert_says_what_the_newest_scores_look_like(spoil, code):
    rig = Rig(defaults={"windows": {"recent": {"last": 4000}}})
    while not (rig.engine.models and rig.result("recent").alerts):
        spoilt = rig.engine.models and rig.result("recent").events >= 4000
        rig.send(*(e | {"score": spoil(e, n)} if spoilt else e for n, e in enumerate(with_ks(0.5))))
    assert [hint.code for hint in rig.result("recent").hints if "now" in hint.code] == [code]


def test_reversed_scores_with_one_heavy_event_are_not_called_random():
    rig = Rig()
    events = [{"score": 0.8 - 0.6 * (n % 2), "label": n % 2} for n in range(200)]
    rig.send(*events, {"score": 0.2, "label": 1, "sample_weight": 100})
    assert rig.result("recent").alerts
    assert "now_random" not in [hint.code for hint in rig.result("recent").hints]

"""Grades, points and amounts in a monitor: through late labels, restarts and changed settings."""

import numpy as np
import pytest

from tests.monitor.rig import Rig
from tests.stats.samples import evaluated
from tests.stats.test_calibration import EDGES, SCALE, scorecard

POINTS = dict(zip(("score", "odds", "double_every"), SCALE, strict=True))
PLAIN = {"higher_is_positive": False, "threshold": 560, "segments": ["channel"]}
SET = PLAIN | {"points": POINTS, "grades": EDGES, "max_fpr": 0.05}
AMOUNT = {"amount": "loan"}
Y, SCORES, _ = scorecard(1500)
LOANS = np.arange(1500) % 11 * 100.0


def predictions():
    columns = enumerate(zip(SCORES.tolist(), LOANS.tolist(), strict=True))
    return [{"id": n, "score": s, "loan": a, "channel": "ab"[n % 2]} for n, (s, a) in columns]


def labels(values=Y):
    return [{"id": n, "label": each} for n, each in enumerate(values.tolist())]


def assert_as_in_the_library(result, rows=slice(None)):
    settings = {"points": SCALE, "grades": EDGES, "max_fpr": 0.05, "threshold": 560}
    expected = evaluated(Y[rows], SCORES[rows], None, LOANS[rows], **settings)
    assert result.metrics == pytest.approx(expected.metrics)
    assert [g.to_dict() for g in result.grades] == [
        pytest.approx(g.to_dict()) for g in expected.grades
    ]


@pytest.mark.parametrize("written", [False, True], ids=["recent", "in files"])
def test_early_late_and_corrected_labels_find_their_grade_and_amount(written, tmp_path):
    rig = Rig(tmp_path, defaults=SET, fields=AMOUNT)
    rig.send(*labels()[:200])
    rig.send(*predictions())
    if written:
        rig.write_files()
    rig.send(*labels(1 - Y)[100:900])
    rig.restart(crash=not written)
    rig.send(*labels())
    whole, a, _ = rig.results()
    assert_as_in_the_library(whole)
    assert_as_in_the_library(a, slice(None, None, 2))
    assert rig.result("recent").metrics["amount_recall"] == whole.metrics["amount_recall"]


def test_a_setting_that_comes_later_is_rebuilt_from_the_kept_events():
    rig = Rig(defaults=PLAIN | {"features": ["loan"]})
    rig.send(*predictions())
    rig.send(*labels())
    rig.reload(defaults=SET | {"features": ["loan"]}, fields=AMOUNT)
    rig.maintain()
    assert_as_in_the_library(rig.result())


def test_it_is_undefined_over_summaries_and_defined_where_they_have_left_the_window():
    trimmed = {"keep_events": False}
    rig = Rig(defaults=PLAIN | trimmed)
    rig.send(*predictions())
    rig.send(*labels())
    rig.maintain()
    rig.reload(defaults=SET | trimmed, fields=AMOUNT)
    rig.maintain()
    rig.time += 3 * 3600
    rig.send(
        *(each | {"id": None, "label": int(y)} for each, y in zip(predictions(), Y, strict=True))
    )
    result = rig.result()
    for name in ("calibration_ratio", "hosmer_lemeshow", "amount_recall"):
        assert result.undefined[name].startswith("older events were summed up without")
    assert (result.grades, result.metrics["recall_at_fpr"] > 0) == ([], True)
    assert_as_in_the_library(rig.result("1h"))


def test_amounts_that_were_never_kept_are_not_taken_for_none():
    rig = Rig(defaults=SET)
    rig.send(*predictions())
    rig.reload(defaults=SET, fields=AMOUNT)
    rig.maintain()
    rig.send(*labels(), {"score": 500, "label": 1, "loan": 5})
    assert "without their amounts" in rig.result().undefined["amount_recall"]


def test_a_bad_amount_rejects_its_event_alone():
    rig = Rig(fields=AMOUNT)
    receipt = rig.send(*({"score": 0.9, "label": 1, "loan": a} for a in (0, "12.5", None, -1, "x")))
    assert (receipt.accepted, [each.reason for each in receipt.errors]) == (
        3,
        ["amount_invalid"] * 2,
    )


def test_an_interval_lets_an_alert_be_critical():
    limits = {"gini": 0.9, "calibration_ratio": 0.9, "recall_at_fpr": 0.8, "amount_recall": 0.95}
    alerts = [{"metric": name, "window": "all", "min": low} for name, low in limits.items()]
    rig = Rig(defaults=SET | {"alerts": alerts}, fields=AMOUNT)
    rig.send(*predictions())
    rig.send(*labels(scorecard(1500, worse=0.8)[0]))
    assert {a.metric: a.severity for a in rig.result().alerts} == dict.fromkeys(limits, "critical")

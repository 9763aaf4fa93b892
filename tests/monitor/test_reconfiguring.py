"""What a change of the configuration does where the events are not kept."""

import pytest

from streameval.errors import StreamevalError
from tests.monitor import rig as rigs
from tests.monitor.rig import with_ks


def trimmed(settings):
    return settings | {"defaults": settings.get("defaults", {}) | {"keep_events": False}}


class Rig(rigs.Rig):
    def start(self, settings):
        super().start(trimmed(settings))


@pytest.fixture(params=["reload", "restart", "crash"])
def change(request):
    def apply(rig, **settings):
        if request.param == "reload":
            rig.reload(**trimmed(settings))
        else:
            rig.restart(crash=request.param == "crash", **settings)

    return apply


def test_a_new_threshold_recounts_earlier_events(change, tmp_path):
    rig = Rig(tmp_path)
    rig.send((0.2, 0), (0.4, 1), (0.6, 0), {"id": 1, "score": 0.35})
    change(rig, defaults={"threshold": 0.3})
    rig.send({"id": 1, "label": 1})
    cells = rig.result().confusion
    assert (cells.tp, cells.fp, cells.fn, cells.tn, cells.exact) == (2, 1, 0, 1, True)


def test_a_threshold_inside_a_stored_row_is_marked_inexact(change, tmp_path):
    rig = Rig(tmp_path, defaults={"bins": 8})
    rig.send(*((n / 1000, n % 2) for n in range(1, 1000)))
    rig.engine.checkpoint()
    assert rig.result().confusion.exact
    change(rig, defaults={"bins": 8, "threshold": 0.3})
    assert not rig.result().confusion.exact


def test_new_windows_and_segments_start_empty_and_the_log_says_so(change, tmp_path, caplog):
    rig = Rig(tmp_path)
    rig.send({"id": 1, "score": 0.9, "channel": "web"}, {"id": 2, "score": 0.8, "label": 0})
    rig.engine.checkpoint()
    windows = {"2h": {"span": "2h"}, "renamed": {"span": "60m"}, "few": {"last": 5}, "all": {}}
    change(rig, defaults={"windows": windows, "alerts": [], "segments": ["channel"]})
    assert "'2h' is new" in caplog.text
    assert "'24h' is dropped" in caplog.text
    assert "'channel' lack them" in caplog.text
    assert "renamed" not in caplog.text
    rig.send({"score": 0.1, "label": 0, "channel": "web"})
    rig.send({"id": 1, "label": 1}, {"id": 2, "label": 1})
    rig.restart(crash=True)
    assert rig.counts("2h") == (0, 1, 0)
    assert rig.counts("few") == (1, 1, 0)
    assert rig.counts("renamed") == rig.counts("all") == (2, 1, 0)
    assert [(r.positives, r.negatives, r.unlabelled) for r in rig.results()[1:]] == [(0, 1, 0)]
    complete = {(r.window, bool(r.segment)): r.complete for r in rig.results(None)}
    assert [place for place, each in complete.items() if each] == [
        ("renamed", False),
        ("all", False),
    ]


def test_a_segment_field_taken_out_and_put_back_keeps_its_past(change, tmp_path):
    rig = Rig(tmp_path, defaults={"segments": ["a", "b"]})
    rig.send({"id": 1, "score": 0.9, "a": "x", "b": "y"})
    change(rig, defaults={"segments": ["b"]})
    rig.send({"id": 1, "label": 1}, {"score": 0.5, "label": 1, "b": "y"})
    assert [result.positives for result in rig.results()] == [2, 2]
    change(rig, defaults={"segments": ["a", "b"]})
    assert [result.positives for result in rig.results()] == [2, 1, 2]


@pytest.mark.parametrize("bins", [8, 4096])
def test_other_bins_keep_every_event_and_true_bounds(bins, change, tmp_path):
    rig = Rig(tmp_path, defaults={"bins": 32})
    rig.send(*({"id": n, "score": n / 200} for n in range(200)))
    rig.engine.checkpoint()
    change(rig, defaults={"bins": bins})
    rig.send(*({"id": n, "label": int(n >= 77)} for n in range(200)))
    assert rig.counts() == (123, 77, 0)
    assert rig.result().bounds["roc_auc"][1] == 1


@pytest.mark.parametrize(
    ("defaults", "cause"),
    [
        ({"higher_is_positive": False}, "higher_is_positive"),
        ({"missing_label": "negative", "alerts": []}, "missing_label"),
        ({"positive": [0], "negative": [1]}, "the class of the label"),
    ],
)
def test_a_change_of_meaning_is_refused_and_loses_nothing(defaults, cause, change, tmp_path):
    rig = Rig(tmp_path)
    rig.send((0.9, 1))
    with pytest.raises(StreamevalError, match=f"{cause}.*streameval reset --model 'default'"):
        change(rig, defaults=defaults)
    rig.store.close()
    rig.start({})
    assert rig.counts() == (1, 0, 0)
    rig.engine.reset("default")
    change(rig, defaults=defaults)
    assert rig.results() == []


def test_a_label_may_not_leave_the_rest_for_the_positives(change, tmp_path):
    rig = Rig(tmp_path, defaults={"positive": "bad", "negative": "*"})
    rig.send((0.5, "late"))
    with pytest.raises(StreamevalError, match="the label 'late'"):
        change(rig, defaults={"positive": ["bad", "late"], "negative": "*"})


def test_a_removed_alert_does_not_come_back_firing(change, tmp_path):
    rig = Rig(tmp_path)
    rig.send(*with_ks(0.1, 1000))
    assert rig.result("recent").alerts
    change(rig, defaults={"alerts": []})
    rig.send(*with_ks(0.31, 1000))
    rig.result()
    change(rig, defaults={})
    assert rig.result("recent").metrics["ks"] == 0.205
    assert not rig.result("recent").alerts


def test_a_late_label_stays_on_its_day_when_the_timezone_changes(change, tmp_path):
    rig = Rig(tmp_path)
    rig.send({"id": 1, "score": 0.9})
    change(rig, timezone="Pacific/Kiritimati")
    rig.send({"id": 1, "label": 1})
    assert [(day.positives, day.unlabelled) for day in rig.engine.trend("default")] == [(1, 0)]

import logging

import pytest

from streameval.errors import KeyConflict
from tests.monitor.rig import DAY, HOUR, Rig

LATE = [
    {"id": "a", "score": 0.8},
    {"id": "b", "label": 0},
    {"id": "b", "score": 0.2},
    {"id": "a", "label": 1},
    {"id": "a", "label": 1},
    {"id": "z", "label": 1},
    {"id": "c", "score": 0.5},
]


@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.parametrize("restart_at", range(len(LATE)))
def test_labels_join_in_either_order_with_a_restart_at_any_point(restart_at, crash, tmp_path):
    rig = Rig(tmp_path)
    for index, event in enumerate(LATE):
        rig.send(event)
        if index == restart_at:
            rig.restart(crash=crash)
    feed = rig.feed()
    assert (feed.join["joined"], feed.join["duplicate"]) == (2, 1)
    assert feed.waiting == {"prediction": 1, "label": 1}
    assert rig.result().metrics["roc_auc"] == 1


@pytest.mark.parametrize("key", ["7", 7, 7.0, " 7 "])
def test_an_id_is_the_same_as_text_or_number(key):
    rig = Rig()
    rig.send({"id": 7, "score": 0.5})
    rig.send({"id": key, "label": 1})
    assert rig.counts() == (1, 0, 0)


@pytest.mark.parametrize("key", ['a"b', "a\\", "a'],[", "é😀", "a\nb", "1e5", "nil", "007"])
def test_any_text_can_be_an_id(key):
    rig = Rig()
    rig.send({"id": key, "score": 0.1 + 0.2}, {"id": "7", "score": 0.9})
    rig.send({"id": key, "label": 1}, (0.3, 0))
    assert rig.counts() == (1, 1, 1)
    assert rig.result().metrics["ks_threshold"] == 0.1 + 0.2


def test_without_an_id_field_nothing_is_deduplicated():
    rig = Rig(fields={"id": None})
    assert rig.send(*[{"id": 1, "score": 0.5, "label": 1}] * 2).accepted == 2
    assert rig.counts() == (2, 0, 0)


def test_a_late_label_amends_all_and_history_but_revives_no_expired_pane():
    rig = Rig()
    rig.send({"id": 1, "score": 0.9})
    rig.time += 2 * DAY
    rig.send({"id": 1, "label": 1, "timestamp": "not read"})
    assert rig.counts("24h") == (0, 0, 0)
    assert rig.counts("all") == rig.counts("recent") == (1, 0, 0)
    assert rig.engine.trend("default")[0].positives == 1


def test_a_label_is_not_moved_in_a_pane_made_after_the_clock_stepped_back():
    rig = Rig()
    rig.send({"id": 1, "score": 0.9})
    rig.time += 3 * HOUR
    rig.result()
    rig.time -= 3 * HOUR
    rig.send((0.2, 0), {"id": 1, "label": 1})
    assert rig.counts("1h") == (0, 1, 0)


def test_a_delay_mends_the_window_that_one_early_class_misleads():
    windows = {"fresh": {"span": "1d"}, "matured": {"span": "1d", "delay": "2d"}}
    rig = Rig(defaults={"windows": windows, "alerts": []})
    for day in range(6):
        today, earlier = range(100 * day, 100 * day + 100), range(100 * day - 100, 100 * day)
        rig.send(*({"id": n, "score": 0.5, "label": 1 if n % 10 == 0 else None} for n in today))
        rig.send(*({"id": n, "label": 0} for n in earlier if n % 10 and n > 0))
        rig.time += DAY + 3 * HOUR
    rig.time -= DAY
    assert rig.result("fresh").metrics["prevalence"] == 1
    assert rig.result("matured").metrics["prevalence"] == 0.1


def test_an_idempotency_key_holds_for_a_day_and_within_one_commit():
    rig, event = Rig(), [{"score": 0.5, "label": 1}]
    keys = [("k", "body"), ("k", "body"), ("k", "other")]
    first, repeat, other = rig.engine.commit([rig.submission(event, key=key) for key in keys])
    assert first == repeat
    assert isinstance(other, KeyConflict)
    rig.time += DAY - 1
    rig.send(*event, key=keys[0])
    assert rig.counts() == (1, 0, 0)
    rig.time += 1
    rig.send(*event, key=keys[0])
    assert rig.counts() == (2, 0, 0)


def test_zero_beside_minus_one_earns_one_warning_for_that_model_alone(caplog):
    rig = Rig()
    rig.send({"model": "a", "score": 1, "label": 0}, {"model": "b", "score": 1, "label": -1})
    assert not caplog.records
    for _ in range(2):
        rig.send({"model": "a", "score": 1, "label": "-1"})
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    hinted = [r.model for r in rig.results() if "mixed_negatives" in {h.code for h in r.hints}]
    assert hinted == ["a"]

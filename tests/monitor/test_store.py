import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest
from msgspec.structs import replace

from streameval.errors import StoreUnavailable
from streameval.storage import state_file
from streameval.windows.generation_panes import GenerationPanes
from tests.monitor.rig import DAY, Rig, with_ks

FIXTURES = Path(__file__).parent.parent / "fixtures"
SETTINGS = {"defaults": {"segments": ["channel"], "bins": 16}}
# What an older format did not sum, and is read from its histogram or undefined.
UNSUMMED = {1: ("flag_rate", "mean_score", "calibration_ratio"), 2: ("calibration_ratio",)}


def unpack(version, folder):
    if version == 1:
        stored = (FIXTURES / "state-v1.sqlite.gz").read_bytes()
        (folder / state_file.NAME).write_bytes(gzip.decompress(stored))
    else:
        shutil.unpack_archive(FIXTURES / f"state-v{version}.zip", folder)


def fill(rig):
    """Something of every stored kind, part in files and part in recent rows.

    The fixtures of formats 1 and 2 are what this left behind after a crash.
    """
    rig.send(*with_ks(0.1, channel="web"), {"id": "early", "label": 0}, {"score": "bad"})
    rig.send(*({"id": n, "score": n / 100, "sample_weight": 0.5} for n in range(100)))
    rig.result("recent")
    rig.engine.checkpoint()
    rig.write_files()
    rig.send(*({"id": n, "label": n % 2} for n in range(50)), key=("key", "digest"))
    rig.send(positions={"file:log": [1, 2]})


@pytest.mark.parametrize("version", [1, 2])
def test_the_state_of_every_release_opens_whole(version, tmp_path):
    unpack(version, tmp_path)
    old, new = Rig(tmp_path, **SETTINGS), Rig(**SETTINGS)
    fill(new)
    assert old.store.run("SELECT DISTINCT typeof(value) FROM notes") == [("blob",)]  # checksummed
    seen = []
    for rig in (old, new):
        rig.time += 60
        assert rig.send((0.5, 1), key=("key", "digest")).accepted == 50
        rig.send({"id": 70, "label": 1}, {"id": "early", "score": 0.3})
        engine = rig.engine
        history = engine.history(None, date(2026, 3, 1), date(2026, 3, 2))
        status, rejections = engine.evaluation()[1], engine.recent_rejections()
        feeds = [replace(each, kept_bytes=0, oldest_kept=None) for each in status.feeds]
        status = replace(status, feeds=feeds, firing=[])
        if version == 1:  # it did not record whose a rejection was
            status, rejections = (
                replace(status, rejected={}),
                [replace(each, model=None) for each in rejections],
            )
        values = [engine.report(), history, status, *rejections]
        rounded = [
            json.loads(v.to_json(), parse_float=lambda t: round(float(t), 9)) for v in values
        ]
        for result in (*rounded[0]["results"], *rounded[1]["results"]):
            for part in ("metrics", "intervals", "undefined"):
                result[part] = {k: v for k, v in result[part].items() if k not in UNSUMMED[version]}
        del rounded[0]["health"][3 if version == 1 else 4 :]  # the last is of rejections
        seen.append((rounded, engine.positions(list, "file:")))
    assert seen[0] == seen[1]
    assert old.counts() == (226, 226, 49)
    assert old.result().undefined["calibration_ratio"].startswith("older")  # its rows are coarse
    for name in UNSUMMED[version][:-1]:
        assert old.result().metrics[name] == pytest.approx(new.result().metrics[name], abs=0.03)
    for rig in (old, new):
        rig.reload(defaults=SETTINGS["defaults"] | {"segment_bins": 600})
        rig.maintain()
    assert old.counts() == new.counts() == (226, 226, 49)
    assert old.feed().waiting == new.feed().waiting


def test_a_full_store_applies_nothing_and_recovers(tmp_path):
    rig = Rig(tmp_path, **SETTINGS)
    fill(rig)
    before = rig.engine.report(), rig.status().feeds
    events = [{"id": n, "score": n / 100, "label": 1, "channel": "new"} for n in range(9000)]
    events += [{"model": "new", "score": 1}, {"score": "bad"}]
    rig.store.run("PRAGMA max_page_count = 1")
    with pytest.raises(StoreUnavailable, match="full"):
        rig.send(*events, key=("again", "digest"))
    assert (rig.engine.report(), rig.status().feeds) == before
    assert not rig.status().writable
    rig.store.run("PRAGMA max_page_count = 100000")
    assert rig.send(*events, key=("again", "digest")).accepted == 9001 - 25
    assert rig.status().writable


def test_a_failed_checkpoint_loses_nothing(tmp_path):
    rig = Rig(tmp_path)
    rig.send(*((n / 4000, n % 2) for n in range(4000)))
    rig.store.run("PRAGMA max_page_count = 1")
    with pytest.raises(StoreUnavailable):
        rig.engine.checkpoint()
    rig.store.run("PRAGMA max_page_count = 100000")
    rig.engine.checkpoint()
    rig.restart(crash=True)
    assert rig.counts() == (2000, 2000, 0)


def test_events_and_a_reset_can_come_between_the_steps_of_a_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr("streameval.windows.windows._SAVED_AT_ONCE", 1)
    rig = Rig(tmp_path)
    rig.send(*({"model": model, "score": 0.9, "label": 1} for model in "abcd"))
    steps = rig.engine.checkpoint_steps()
    next(steps)
    rig.send(*({"model": model, "score": 0.1, "label": 0} for model in "ab"))
    rig.engine.evaluation()
    rig.engine.reset("c")
    rig.send({"model": "d", "score": 0.1, "label": 0})
    assert len([*steps]) == 2
    rig.restart(crash=True)
    counts = [(r.model, r.positives, r.negatives) for r in rig.results("all")]
    assert counts == [(model, 1, 1) for model in "abd"]


def test_a_start_takes_events_before_it_folds_those_since_the_checkpoint(tmp_path, monkeypatch):
    rig = Rig(tmp_path)
    rig.send((0.9, 1), (0.2, 0))
    with monkeypatch.context() as patch:
        patch.delattr(GenerationPanes, "fold")
        rig.restart(crash=True)
        assert rig.send((0.8, 1)).accepted == 1
    assert rig.counts() == (2, 1, 0)


def test_a_reset_leaves_nothing_of_its_model_and_all_of_the_others(tmp_path):
    rig = Rig(tmp_path, **SETTINGS)
    rig.send({"model": "other", "id": 1, "score": 0.5})
    fill(rig)
    rig.engine.reset("default")
    rig.restart(crash=True)
    rig.time += DAY
    rig.send({"id": 70, "label": 1}, {"model": "other", "id": 1, "label": 1})
    assert [(r.model, r.positives, r.alerts) for r in rig.results("recent") if not r.segment] == [
        ("default", 0, []),
        ("other", 1, []),
    ]


@pytest.mark.parametrize("is_dropped", [False, True])
def test_a_day_that_format_1_dropped_is_known_to_be_missing(is_dropped, tmp_path):
    unpack(1, tmp_path)
    if is_dropped:
        with closing(sqlite3.connect(tmp_path / state_file.NAME)) as db, db:
            db.execute("DELETE FROM panes WHERE axis = 'days'")
            db.execute("DELETE FROM notes WHERE kind = 'days'")
    history = Rig(tmp_path, **SETTINGS).engine.history(None, date(2026, 3, 1), date(2026, 3, 2))
    assert history.results[0].complete is not is_dropped

"""Slips, outages and damage: nothing is lost that can be saved, and nothing in silence."""

import shutil
import sqlite3
from contextlib import closing
from datetime import date

import pytest

from streameval.errors import NotKept, StateInUse, StoreUnavailable, StreamevalError
from streameval.monitor import migrations
from streameval.monitor.backup import backup
from streameval.results import SourceHealth
from streameval.storage import state_file
from streameval.storage.block_store import BlockFolder
from streameval.storage.store import Store
from tests.monitor.rig import DAY, START, Rig
from tests.monitor.test_kept_events import pairs, pass_days
from tests.monitor.test_store import SETTINGS, unpack

PREDICTIONS = [{"id": n, "score": n / 20} for n in range(20)]
LABELS = [{"id": n, "label": n % 2} for n in range(20)]
MARCH = date(2026, 3, 1), date(2026, 4, 1)


def flip(path, place=-20):
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)


def aged(folder, **settings):
    rig = Rig(folder, defaults=settings)
    rig.send(*PREDICTIONS, batch="first")
    rig.write_files()
    rig.time += 90 * DAY
    pass_days(rig, 2)
    return rig


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("mended", [False, True])
def test_what_a_shorter_setting_cuts_off_comes_back_for_a_day(tmp_path, keep, mended, caplog):
    settings = {"label_timeout": "180d", "keep_events": keep}
    rig = aged(tmp_path, **settings)
    rig.restart(defaults={"retention": "10d", "keep_events": keep})
    assert "label_timeout is shortened from 180d to 30d" in caplog.text
    assert (rig.feed().waiting["prediction"], rig.engine.trend("default")) == (0, [])
    pass_days(rig, 0 if mended else 2)
    rig.restart(defaults=settings)
    assert rig.send(*LABELS).joined == 20 * mended
    rig.maintain()
    march = rig.engine.history(None, *MARCH).results[0]
    assert (march.positives, march.complete) == (10 * mended, mended)


@pytest.mark.parametrize("keep", [False, True])
def test_a_run_with_the_clock_two_years_ahead_deletes_nothing(tmp_path, keep, caplog):
    rig = aged(tmp_path, label_timeout="180d", keep_events=keep)
    rig.send((0.5, 1))
    for leap in (730 * DAY, -730 * DAY):
        rig.time += leap
        rig.restart()
        rig.maintain()
        rig.engine.checkpoint()
    assert "comes back if the clock is set right" in caplog.text
    assert rig.send(*LABELS).joined == 20
    assert rig.engine.history(None, *MARCH).results[0].positives == 10
    assert (rig.result("1h").events, rig.result("1h").complete) == (keep, keep)


def test_ids_outlive_an_outage_until_the_sources_have_caught_up(tmp_path):
    rig = Rig(
        tmp_path, sources=[{"type": "file", "path": "log"}], defaults={"label_timeout": "30d"}
    )
    rig.send(*PREDICTIONS)
    rig.write_files()
    rig.engine.close()
    rig.time += 40 * DAY
    rig.start(rig.settings)
    rig.restart(crash=True)
    rig.maintain()
    assert rig.send(*LABELS[:10]).joined == 10
    rig.engine.set_source_health([])
    assert rig.send(*LABELS[10:]).joined == 0
    rig.reload(defaults={"threshold": 0.3, "label_timeout": "30d"})
    rig.maintain()
    assert rig.counts() == (5, 5, 10)


@pytest.mark.parametrize("keep", [False, True])
def test_a_damaged_day_is_set_aside_or_rebuilt_and_the_rest_go_on(tmp_path, keep, caplog):
    rig = aged(state := tmp_path / "state", label_timeout="180d", keep_events=keep)
    rig.engine.close()
    with closing(sqlite3.connect(state / state_file.NAME)) as db, db:
        blob = bytearray(db.execute("SELECT content FROM panes WHERE axis = 'days'").fetchone()[0])
        blob[-20] ^= 1
        db.execute("UPDATE panes SET content = ? WHERE axis = 'days'", [blob])
    assert "the day 2026-03-01 of the model 'default'" in backup(state, tmp_path / "early")[1][0]
    rig.start(rig.settings)
    rig.send(*LABELS, {"model": "other", "score": 0.5, "label": 1})
    assert [each.positives for each in rig.results()] == [10, 1]
    assert "the day 2026-03-01 is set aside" in caplog.text
    rig.maintain()
    rig.restart()
    march = rig.engine.history("default", *MARCH).results[0]
    assert (march.positives, march.complete) == (10 * keep, keep)
    assert backup(state, tmp_path / "copy")[1] == []


def test_damaged_ids_are_found_by_a_merge_and_rebuilt(tmp_path):
    rig = Rig(tmp_path)
    for prediction in PREDICTIONS[:4]:
        rig.send(prediction)
        rig.write_files()
    flip(next(tmp_path.glob("journal/*.ids")), 0)
    rig.maintain()
    assert rig.send(*LABELS[:4]).joined == 4


def test_commits_lost_from_a_damaged_log_are_reported(tmp_path, caplog):
    rig = Rig(tmp_path / "live")
    for seed in range(10):
        rig.send(*pairs(100, seed))
    for name, damaged in (("sound", False), ("damaged", True)):
        state = shutil.copytree(tmp_path / "live", tmp_path / name)
        log = state / "state.sqlite-wal"
        flip(log, log.stat().st_size // 2) if damaged else None
        result = Rig(state).result()
        assert (result.events < 1000, "may be missing" in caplog.text) == (damaged, damaged)
        assert result.complete != damaged


def test_a_backup_that_was_cut_short_is_no_state(tmp_path, monkeypatch):
    rig = Rig(tmp_path / "state")
    rig.send(*PREDICTIONS, batch="b")
    rig.write_files()
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patched.setattr(BlockFolder, "verify", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        backup(tmp_path / "state", tmp_path / "copy")
    with pytest.raises(StreamevalError, match="cut short"):
        Store(tmp_path / "copy")
    backup(tmp_path / "state", tmp_path / "copy")
    copy = Rig(tmp_path / "copy")
    assert (copy.send(*LABELS).joined, copy.engine.undo("b").events) == (20, 20)


def test_files_stay_while_a_backup_copies_them(tmp_path, monkeypatch):
    rig, verify = Rig(tmp_path / "state"), BlockFolder.verify
    rig.send(*pairs(10))
    rig.write_files()

    def after_a_reset(blocks, file):
        rig.engine.reset("default")
        verify(blocks, file)

    with monkeypatch.context() as patched:
        patched.setattr(BlockFolder, "verify", after_a_reset)
        backup(tmp_path / "state", tmp_path / "copy")
    assert Rig(tmp_path / "copy").feed().kept_bytes
    rig.maintain()
    assert not [*tmp_path.glob("state/journal/*")]


@pytest.mark.parametrize("name", ["", "state.sqlite", "state.sqlite-wal"])
def test_nothing_is_acknowledged_once_the_state_is_taken_away(tmp_path, name):
    rig = Rig(tmp_path / "state")
    rig.send((0.5, 1))
    (tmp_path / "state" / name).rename(tmp_path / "elsewhere")
    with pytest.raises(StoreUnavailable, match="removed or replaced"):
        rig.send((0.5, 1))
    assert not rig.status().writable


def test_a_second_monitor_is_refused_without_the_lock_file(tmp_path):
    rig = Rig(tmp_path)
    (tmp_path / "lock").unlink()
    with pytest.raises(StateInUse):
        Store(tmp_path)
    assert rig.send((0.5, 1)).accepted == 1


def test_a_migration_that_is_cut_short_leaves_format_1(tmp_path, monkeypatch):
    unpack(1, tmp_path)
    whole = migrations._upgrade_model

    def cut_short(*arguments):
        whole(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patched.setattr(migrations, "_upgrade_model", cut_short)
        Rig(tmp_path, **SETTINGS)
    rig = Rig(tmp_path, **SETTINGS)
    rig.maintain()
    assert len([*tmp_path.glob("journal/*")]) == 1
    assert (rig.send({"id": 70, "label": 1}).joined, rig.counts()) == (1, (226, 225, 49))
    with pytest.raises(NotKept):
        rig.engine.undo(None, "default", (0, round(START * 1e6) + 1))


def test_a_migration_that_is_cut_short_leaves_format_2(tmp_path, monkeypatch):
    unpack(2, tmp_path)
    whole = migrations._from_format_2

    def cut_short(store):
        whole(store)
        assert store.version == 2  # a statement, so all that it has queued is written
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patched.setattr(migrations, "_from_format_2", cut_short)
        Rig(tmp_path, **SETTINGS)
    rig = Rig(tmp_path, **SETTINGS)
    assert (rig.send({"id": 70, "label": 1}).joined, rig.counts()) == (1, (226, 225, 49))
    assert rig.feed().waiting == {"prediction": 49, "label": 1}


@pytest.mark.parametrize("version", [1, 2])
def test_a_backup_of_an_older_state_keeps_its_format_and_opens_whole(version, tmp_path):
    (tmp_path / "state").mkdir()
    unpack(version, tmp_path / "state")
    copy, damage = backup(tmp_path / "state", tmp_path / "copy")
    with closing(sqlite3.connect(copy)) as db:
        assert (db.execute("PRAGMA user_version").fetchone(), damage) == ((version,), [])
    rig = Rig(tmp_path / "copy", **SETTINGS)
    assert (rig.send({"id": 70, "label": 1}).joined, rig.counts()) == (1, (226, 225, 49))


def test_labels_that_a_longer_timeout_joined_stay_joined_when_it_is_shortened_again():
    rig = Rig(defaults={"label_timeout": "1h"})
    rig.send(*PREDICTIONS)
    rig.time += DAY / 2
    rig.send(*LABELS)
    for timeout in ("1d", "2h"):
        rig.reload(defaults={"label_timeout": timeout})
        pass_days(rig, 2)
    rig.send((0.5, 1), batch="other")
    rig.engine.undo("other")
    assert rig.counts() == (10, 10, 0)


def test_an_undo_takes_back_no_more_than_was_shown():
    rig = Rig()
    for _ in range(2):
        rig.send((0.5, 1), batch="live")
    with pytest.raises(NotKept, match="now 2 such events and not 1"):
        rig.engine.undo("live", events=1)
    assert rig.counts() == (2, 0, 0)


def test_a_source_that_stays_down_raises_an_alert_that_outlives_a_restart(tmp_path):
    rig = Rig(tmp_path)

    def alerts_after(minutes, **up):
        rig.time += minutes * DAY // 1440
        rig.engine.set_source_health([SourceHealth(name, is_up) for name, is_up in up.items()])
        rig.engine.evaluation()
        return [(each.check, each.message) for each in rig.engine.alert_log.open.values()]

    assert alerts_after(0, loans=False, outcomes=False) == []
    assert alerts_after(9, loans=False, outcomes=True) == []
    [(check, message)] = alerts_after(1, loans=False, outcomes=False)
    assert check == "source_down"
    assert "loans" in message
    assert "outcomes" not in message
    rig.restart()
    assert len(alerts_after(1, loans=False, outcomes=True)) == 1
    assert alerts_after(1, loans=True, outcomes=True) == []

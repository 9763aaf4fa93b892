"""Backups on a schedule."""

import shutil

import pytest

from streameval.config import parse
from streameval.errors import StreamevalError
from streameval.server.backups import Backups
from tests.monitor.rig import HOUR, Rig, with_ks
from tests.programs import wait_for


@pytest.fixture
def rig(tmp_path):
    backup = {"to": tmp_path / "backups", "every": "1h", "keep": 2}
    return Rig(tmp_path / "state", state_dir=tmp_path / "state", backup=backup)


def an_hour_on(rig, backups):
    rig.send(*with_ks(0.5, 5))
    rig.write_files()
    rig.time += HOUR
    backups.step()
    return sorted(rig.engine.config.backup.to.iterdir())


def age(backups):
    return {name: value for name, _, value in backups.rows()}["backup_age_seconds"]


def test_each_is_whole_and_shares_its_sealed_files_and_only_the_latest_stay(rig):
    backups = Backups(rig.engine)
    for _ in range(3):
        older, newer = [None, *an_hour_on(rig, backups)][-2:]
    assert [it.name[:18] for it in sorted(newer.parent.iterdir())] == [
        "2026-03-01T140000Z",
        "2026-03-01T150000Z",
    ]
    inodes = [
        {it.stat().st_ino for it in at.glob("journal/*")} for at in (older, newer, rig.folder)
    ]
    assert (len(inodes[1] - inodes[0]), len(inodes[1]), inodes[1] & inodes[2]) == (1, 3, set())
    shutil.rmtree(older)
    assert Rig(newer).counts() == (15, 15, 0)


def test_a_restart_keeps_the_schedule_and_the_age(rig):
    made = an_hour_on(rig, Backups(rig.engine))
    rig.time += 600
    (backups := Backups(rig.engine)).step()
    assert (sorted(made[0].parent.iterdir()), age(backups)) == (made, 600)


def test_damage_in_an_earlier_backup_is_not_passed_on(rig):
    (first,) = an_hour_on(rig, backups := Backups(rig.engine))
    (file,) = first.glob("journal/*")
    file.write_bytes(file.read_bytes()[::-1])
    _, second = an_hour_on(rig, backups)
    assert (second / "journal" / file.name).read_bytes() == (
        rig.folder / "journal" / file.name
    ).read_bytes()


def test_a_failure_costs_no_older_one_and_shows_in_the_age(rig, monkeypatch, caplog):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    backups = Backups(rig.engine)
    made = [an_hour_on(rig, backups) for _ in range(2)][-1]
    with monkeypatch.context() as patched:
        patched.setattr(shutil, "copyfile", refuse)
        for _ in range(3):
            found = an_hour_on(rig, backups)
    assert (found[:2], len(found), age(backups)) == (made, 3, 3 * HOUR)
    assert "No space left" in caplog.text
    assert (len(an_hour_on(rig, backups)), age(backups)) == (2, 0)


def test_a_backup_that_has_become_a_state_is_never_deleted_nor_is_any_other_folder(rig):
    (restored,) = an_hour_on(rig, backups := Backups(rig.engine))
    Rig(restored).engine.close()
    (other := restored.with_name("photos")).mkdir()
    found = [an_hour_on(rig, backups) for _ in range(4)][-1]
    assert (len(found), restored in found, other in found) == (4, True, True)


def test_the_backups_of_a_state_that_was_lost_stay_and_count_for_nothing(rig, tmp_path):
    (old,) = an_hour_on(rig, Backups(rig.engine))
    fresh = Rig(tmp_path / "fresh", **rig.settings | {"state_dir": tmp_path / "fresh"})
    backups = Backups(fresh.engine)
    counts = [len(an_hour_on(fresh, backups)) for _ in range(4)]
    assert (counts, old.exists()) == ([2, 3, 3, 3], True)


def test_a_monitor_that_was_seeded_from_another_makes_and_deletes_only_its_own(rig, tmp_path):
    (theirs,) = an_hour_on(rig, Backups(rig.engine))
    seed = shutil.copytree(theirs, tmp_path / "seed")
    backup = {"to": theirs.parent, "every": "1h", "keep": 1}
    seeded = Rig(seed, state_dir=seed, backup=backup)
    seeded.time, backups = rig.time, Backups(seeded.engine)
    an_hour_on(seeded, backups)
    first, ours = an_hour_on(seeded, backups)
    assert (first, Rig(ours).counts()) == (theirs, (15, 15, 0))


def test_a_backup_that_a_person_has_packed_or_moved_is_left_alone(rig, tmp_path):
    backups = Backups(rig.engine)
    packed, moved = [an_hour_on(rig, backups) for _ in range(2)][-1]
    (packed / "state.sqlite").rename(packed / "state.sqlite.gz")
    moved.symlink_to(moved.rename(tmp_path / "archive"))
    assert len([an_hour_on(rig, backups) for _ in range(4)][-1]) == 4
    assert Rig(tmp_path / "archive").counts() == (10, 10, 0)


def test_a_restart_does_not_hide_that_backups_fail(rig):
    rig.engine.config.backup.to.touch()
    for _ in range(3):
        rig.time += HOUR
        rig.restart()
        (backups := Backups(rig.engine)).step()
    assert age(backups) == 2 * HOUR


def test_backups_cannot_go_into_the_state():
    with pytest.raises(StreamevalError, match="outside state_dir"):
        parse({"state_dir": "state", "backup": {"to": "state/backups"}})


def test_a_server_makes_them_and_shows_their_age(serve):
    server = serve("{evaluate_every: 100ms, backup: {to: copies, every: 1s}}")
    wait_for(lambda: len([*server.folder.glob("copies/*/state.sqlite")]) > 1)
    assert "\nstreameval_backup_age_seconds " in server.metrics()

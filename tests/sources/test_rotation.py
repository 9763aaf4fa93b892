import gzip
import os
import random
import shutil

import psutil
import pytest

from tests.monitor.rig import DAY, HOUR
from tests.sources.feeds import append, lines

either_glob = pytest.mark.parametrize("pattern", ["app.log", "app.log*"])
up_or_down = pytest.mark.parametrize("down", [False, True], ids=["up", "down"])


@pytest.fixture
def log(tmp_path):
    (tmp_path / "app.log").write_bytes(lines(0, 10))
    return tmp_path / "app.log"


@either_glob
@up_or_down
def test_a_renamed_log_is_finished_and_its_successor_begun(follow, log, pattern, down):
    logs = follow(pattern)
    assert logs.scan() == 10
    append(log, lines(10, 15))
    old = log.rename(f"{log}.1")
    log.write_bytes(lines(15, 40))
    if down:
        logs.restart()
    assert logs.scan() == 40
    append(old, lines(40, 42))  # the writer has not noticed yet
    assert (logs.scan(), logs.scan(HOUR), logs.health.gaps) == (42, 42, 0)


@either_glob
@up_or_down
@pytest.mark.parametrize("regrown", [0, 3, 10, 50])
def test_copy_and_truncate_repeats_and_loses_nothing(follow, log, pattern, down, regrown):
    logs = follow(pattern)
    logs.scan()
    append(log, lines(10, 15))
    shutil.copy(log, f"{log}.1")
    log.write_bytes(lines(15, 15 + regrown))
    if down:
        logs.restart()
    assert (logs.scan(), logs.scan(HOUR), logs.health.gaps) == (15 + regrown, 15 + regrown, 0)


def test_a_copy_that_is_seen_before_the_truncation_is_not_counted(follow, log):
    logs, copy = follow("app.log*"), log.with_name("app.log.1")
    logs.scan()
    for size in (0, 10, 100, None):
        copy.write_bytes(log.read_bytes()[:size])
        assert logs.scan() == 10
    append(log, lines(10, 12))  # too late for the copy, but not for the monitor
    assert logs.scan() == 12
    log.write_bytes(lines(12, 20))
    assert (logs.scan(), logs.scan(HOUR), logs.health.gaps, logs.health.lag) == (20, 20, 0, 0)


def test_a_first_look_between_the_copy_and_the_truncation_counts_each_line_once(follow, log):
    os.utime(shutil.copy(log, f"{log}.1"), (0, 0))  # the older, so it comes first
    append(log, lines(10, 12))
    logs = follow("app.log*")
    assert logs.scan() == 12
    log.write_bytes(lines(12, 20))
    assert (logs.scan(HOUR), logs.health.gaps) == (20, 0)


def test_a_twin_whose_original_is_never_truncated_counts_in_the_end(follow, log):
    logs = follow("*")
    logs.scan()
    shutil.copy(log, log.with_name("app2.log"))
    shutil.copy(log, log.with_name("other.log"))
    assert (logs.scan(), logs.scan(61)) == (20, 30)


def test_a_log_that_only_starts_like_a_lost_one_is_read_whole(follow, log):
    append(log, lines(10, 1000))
    logs = follow("*")
    logs.scan()
    log.unlink()
    logs.scan()
    log.with_name("app2.log").write_bytes(lines(0, 1) + lines(2000, 2009))
    assert logs.scan() == 1010


def test_equal_lines_after_a_rotation_are_new_events(follow, log):
    logs = follow("app.log*")
    logs.scan()
    log.rename(f"{log}.1")
    log.write_bytes(lines(0, 10))
    assert logs.scan() == 20
    log.write_bytes(b"")
    logs.scan()
    append(log, lines(0, 10))
    assert logs.scan() == 30


def test_an_inode_that_holds_another_log_is_read_from_its_start(follow, log):
    logs = follow("*.log")
    logs.scan()
    log.rename(log.with_name("other.log")).write_bytes(lines(100, 130))
    logs.restart()
    assert logs.scan() == 40


@up_or_down
def test_a_log_replaced_by_a_longer_copy_goes_on_where_it_was(follow, log, down):
    logs = follow("app.log")
    logs.scan()
    log.with_name("upload").write_bytes(lines(0, 25))
    log.with_name("upload").replace(log)
    if down:
        logs.restart()
    assert (logs.scan(), logs.health.gaps) == (25, 0)


def test_the_hole_left_by_a_writer_that_does_not_append_is_passed(follow, log):
    logs = follow("app.log")
    with log.open("r+b", buffering=0) as writer:
        writer.seek(0, os.SEEK_END)
        logs.scan()
        os.truncate(log, 0)
        writer.write(lines(10, 15))
    assert (logs.scan(), logs.rig.engine.report().rejected) == (15, {})


@up_or_down
def test_a_log_compressed_at_once_is_finished_or_else_is_a_gap(follow, log, down):
    logs = follow("app.log*")
    logs.scan()
    append(log, lines(10, 15))
    log.with_name("app.log.1.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()
    log.write_bytes(lines(15, 20))
    if down:
        logs.restart()
    assert (logs.scan(), logs.health.gaps) == ((15, 1) if down else (20, 0))
    assert (logs.health.up, logs.health.lag, logs.rig.engine.report().rejected) == (True, 0, {})


def test_a_truncation_with_no_copy_is_one_gap(follow, log, caplog):
    logs = follow("app.log")
    logs.scan()
    log.write_bytes(lines(10, 12))
    assert (logs.scan(), logs.scan(), logs.health.gaps) == (12, 12, 1)
    assert "whatever followed line 10 is lost" in caplog.text


def test_a_folder_that_goes_and_comes_back_is_not_read_again(follow, tmp_path):
    (tmp_path / "volume").mkdir()
    (tmp_path / "volume/app.log").write_bytes(lines(0, 10))
    logs = follow("volume/*.log")
    logs.scan()
    (tmp_path / "volume").rename(tmp_path / "away")
    logs.restart()
    assert (logs.scan(), logs.health.up) == (10, False)
    append(tmp_path / "away/app.log", lines(10, 12))
    (tmp_path / "away").rename(tmp_path / "volume")
    assert (logs.scan(HOUR), logs.health.up) == (12, True)


def test_changing_the_patterns_repeats_nothing_and_drops_what_they_leave_out(follow, log):
    logs = follow("*.log", "app.*")
    log.with_name("other.log").write_bytes(lines(10, 20))
    assert logs.scan() == 20
    logs.restart("app*")
    append(log, lines(20, 21))
    append(log.with_name("other.log"), lines(21, 30))
    assert logs.scan() == 21


def test_many_files_hold_few_descriptors_and_are_forgotten_once_deleted(follow, tmp_path):
    paths = [tmp_path / f"{number:03}.log" for number in range(300)]
    for number, path in enumerate(paths):
        path.write_bytes(lines(number, number + 1))
    logs, before = follow("*.log"), psutil.Process().num_fds()
    assert logs.scan() == 300
    assert psutil.Process().num_fds() - before <= 64
    writes = logs.rig.store._db.total_changes
    assert not logs.watch.scan()
    assert logs.rig.store._db.total_changes == writes
    for path in paths[1:]:
        path.unlink()
    logs.scan()
    assert (logs.scan(DAY + 1), len(logs.positions), logs.health.gaps) == (300, 1, 0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(15))
def test_any_mix_of_writes_rotations_and_restarts_counts_each_line_once(follow, tmp_path, seed):
    chance, log = random.Random(seed), tmp_path / "app.log"
    logs, written, rest = follow("app.log*"), 0, b""
    log.touch()
    for _ in range(80):
        match chance.choice(["write", "write", "scan", "scan", "restart", "rename", "copy"]):
            case "write":
                data = rest + lines(written, written := written + chance.randint(1, 9))
                cut = len(data) - chance.choice([0, 0, 7])
                append(log, data[:cut])
                rest = data[cut:]
            case "scan":
                assert logs.scan(chance.choice([0, HOUR])) == written - bool(rest)
            case "restart":
                logs.restart()
            case how if not rest:
                for number in range(len(list(tmp_path.iterdir())) - 1, 0, -1):
                    shutil.move(f"{log}.{number}", f"{log}.{number + 1}")
                (shutil.move if how == "rename" else shutil.copy)(log, f"{log}.1")
                if chance.random() < 0.5:
                    assert logs.scan() == written
                log.write_bytes(b"")
    append(log, rest)
    assert (logs.scan(HOUR), logs.health.gaps, logs.health.lag) == (written, 0, 0)
    assert logs.rig.engine.report().rejected == {}

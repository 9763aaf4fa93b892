import errno
import io
import os
import random
import shutil

import pytest

from streameval.errors import StreamevalError
from tests.monitor.rig import DAY, HOUR
from tests.sources.feeds import append, lines

CALLS = ["scandir", "listdir", "stat", "fstat", "open", "pread"]


@pytest.fixture
def failing(monkeypatch):
    """Scans while the calls that `fails` picks, by name and first argument, give an error."""

    def scan(logs, fails, code=errno.EMFILE, after=0):
        def wrapped(name, call):
            def wrapper(first, *args, **options):
                if fails(name, str(first)):
                    raise OSError(code, os.strerror(code))
                return call(first, *args, **options)

            return wrapper

        logs.rig.time += after
        with monkeypatch.context() as patch:
            for module, name in [*((os, name) for name in CALLS), (io, "open")]:
                patch.setattr(module, name, wrapped(name, getattr(module, name)))
            logs.watch.scan()

    return scan


@pytest.mark.parametrize("calls", [["scandir", "listdir", "open"], ["stat"], ["open"], ["pread"]])
@pytest.mark.parametrize("code", [errno.EMFILE, errno.EACCES, errno.EIO, errno.ESTALE])
def test_an_error_is_not_taken_for_a_lost_or_a_new_file(follow, failing, tmp_path, calls, code):
    (tmp_path / "a/b").mkdir(parents=True)
    paths = [tmp_path / f"a/b/{number}.log" for number in range(5)]
    for number, path in enumerate(paths):
        path.write_bytes(lines(number * 10, number * 10 + 10))
    logs = follow("**/*.log")
    logs.scan()
    logs.restart()
    append(paths[0], lines(50, 53))
    for after in (0, 2 * DAY):
        failing(logs, lambda name, _: name in calls, code, after)
        assert not logs.health.up
    failing(logs, lambda name, _: name == "open", code)
    assert (logs.scan(), logs.scan(HOUR), logs.health.gaps, logs.health.up) == (53, 53, 0, True)


@pytest.mark.parametrize("broken", ["app.log.1", "locked"])
def test_a_file_or_folder_that_fails_holds_up_no_other(follow, failing, tmp_path, broken, caplog):
    (tmp_path / "locked").mkdir()
    (log := tmp_path / "app.log").write_bytes(lines(0, 10))
    logs = follow("**")
    logs.scan()
    log.rename(f"{log}.1")
    log.write_bytes(lines(10, 15))
    logs.restart()
    failing(logs, lambda name, path: name != "stat" and path.endswith(broken), errno.EACCES)
    assert (sum(logs.rig.counts()), logs.health.up) == (15, False)
    assert f"{broken}: Permission denied" in caplog.text


def test_an_error_while_committing_is_not_blamed_on_the_file(follow, tmp_path, monkeypatch):
    (tmp_path / "app.log").write_bytes(lines(0, 10))
    logs, errors = follow("app.log"), [OSError(errno.EMFILE, "Too many open files")]
    decode = logs.rig.engine.decode

    def once(*args):
        if errors:
            raise errors.pop()
        return decode(*args)

    monkeypatch.setattr(logs.rig.engine, "decode", once)
    with pytest.raises(StreamevalError, match="Too many open files"):
        logs.scan()
    logs.restart()
    assert logs.scan() == 10


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["app.log", "app.log*"])
@pytest.mark.parametrize("seed", range(8))
def test_errors_amid_rotations_and_edits_count_each_line_once(
    follow, failing, tmp_path, pattern, seed
):
    chance, log = random.Random(seed), tmp_path / "app.log"
    log.write_bytes(lines(0, written := 10))
    logs = follow(pattern)
    logs.scan()
    for step in range(12):
        append(log, lines(written, written := written + 5))
        match chance.choice(["rename", "copy", "edit", "nothing"]):
            case "rename":
                log.rename(f"{log}.{step}")
            case "copy":
                shutil.copy(log, f"{log}.{step}")
                log.write_bytes(b"")
            case "edit":
                (tmp_path / "t").write_bytes(log.read_bytes().split(b"\n", 1)[1])
                (tmp_path / "t").replace(log)
        append(log, lines(written, written := written + 8))
        for _ in range(4):
            if chance.random() < 0.3:
                logs.restart()
            rate = chance.choice([0.05, 0.2, 0.5])
            failing(logs, lambda *_, rate=rate: chance.random() < rate, errno.EIO)
        assert logs.scan() == written
    assert (logs.scan(HOUR), logs.health.gaps, logs.health.up) == (written, 0, True)

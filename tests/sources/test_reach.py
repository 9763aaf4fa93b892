"""Logs that are easy to overlook."""

import gzip
import mmap
import os
import shutil
from pathlib import Path

import pytest

from streameval.config import load
from streameval.sources import build
from tests.monitor.rig import HOUR
from tests.sources.feeds import append, lines, rejections


@pytest.mark.parametrize("name", ["app[prod]", "app*", "app?"])
@pytest.mark.parametrize("inside", [False, True])
def test_the_folder_of_the_configuration_is_no_pattern(follow, tmp_path, monkeypatch, name, inside):
    for folder, data in ((name, lines(0, 10)), ("appp", lines(10, 13))):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.log").write_bytes(data)
    (tmp_path / name / "c.yaml").write_text("sources: [{type: file, path: '*.log'}]")
    monkeypatch.chdir(tmp_path / name if inside else tmp_path)
    logs = follow("none")
    (logs.source,) = build(load("c.yaml" if inside else Path(name, "c.yaml")))
    logs.restart()
    assert (logs.scan(), logs.health.up) == (10, True)


@pytest.mark.parametrize("pattern", ["x[prod]/a[1].log", "x[prod]/a[1].log*", "*/a[[]1].lo[gh]"])
def test_brackets_also_stand_for_themselves(follow, tmp_path, pattern):
    (tmp_path / "x[prod]").mkdir()
    (tmp_path / "x[prod]/a[1].log").write_bytes(lines(0, 10))
    assert follow(pattern).scan() == 10


@pytest.mark.parametrize("pattern", ["logs", "logs[1]"])
def test_a_path_that_is_a_folder_is_reported(follow, tmp_path, pattern, caplog):
    (tmp_path / pattern).mkdir()
    logs = follow(pattern)
    assert (logs.scan(), logs.health.up) == (0, False)
    assert "is a folder" in caplog.text


@pytest.mark.parametrize("data", [lines(0, 4), b"score,label\n0.9,1\n0.8,1\n0.2,0\n0.1,0\n"])
@pytest.mark.parametrize(("size", "last"), [(4096, b"\0"), (5 << 20, b"\0"), (4096, b"\n")])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_preallocated_log_is_read_as_it_fills(follow, tmp_path, data, size, last, restarts):
    (log := tmp_path / "app.log").write_bytes(bytes(size - 1) + last)
    logs = follow("app.log")
    assert (logs.scan(), logs.health.lag) == (0, 0)
    with log.open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        for start in range(0, len(data), 11):
            memory.write(data[start : start + 11])
            logs.scan()
            if restarts:
                logs.restart()
    assert (logs.scan(), logs.health.lag, rejections(logs.rig)) == (4, 0, [])
    os.truncate(log, len(data))
    append(log, data.splitlines(keepends=True)[-1])
    assert (logs.scan(), logs.health.gaps) == (5, 0)


@pytest.mark.parametrize("size", [1, 100, 5 << 20])
def test_a_hole_between_lines_is_passed(follow, tmp_path, size):
    (log := tmp_path / "app.log").write_bytes(lines(0, 3) + bytes(size))
    logs = follow("app.log")
    assert logs.scan() == 3
    append(log, lines(3, 5) + bytes(size) + lines(5, 9))
    assert (logs.scan(), logs.health.lag, rejections(logs.rig)) == (9, 0, [])


def test_the_nuls_that_end_an_archive_are_not_watched(follow, tmp_path):
    (tmp_path / "app.log.gz").write_bytes(gzip.compress(lines(0, 3)))
    logs = follow("*")
    logs.scan()
    assert not logs.watch.scan()


@pytest.mark.parametrize("names", ["app.csv.{}", "app-2026030{}.csv"])
@pytest.mark.parametrize("rotate", [shutil.copy, shutil.move])
@pytest.mark.parametrize("known", [False, True])
def test_a_rotated_csv_log_with_no_header_takes_its_kin_s(follow, tmp_path, names, rotate, known):
    (log := tmp_path / "app.csv").write_text("label;score\n1;0.9\n")
    logs = follow("app*")
    if known:
        logs.scan()
    for number in (1, 2, 3):
        os.utime(rotate(log, tmp_path / names.format(number)), (number, number))
        log.write_text(f"0;0.{number}\n")
    logs.restart()
    assert (logs.scan(), logs.scan(HOUR), logs.rig.counts()) == (4, 4, (1, 3, 0))
    assert (logs.health.up, logs.health.gaps) == (True, 0)

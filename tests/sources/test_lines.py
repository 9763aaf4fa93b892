import os
import shutil

import pytest

from streameval.errors import StoreUnavailable
from tests.monitor.rig import HOUR, Rig
from tests.programs import wait_for
from tests.sources.feeds import append, counted, lines, rejections, running

CSV = '\ufeffscore;label;note\r\n0,9;1;"é\r\nb"\r\n\r\n0,8;maybe;\r\n0,1;0;"x ""y"""\r\n'.encode()
NDJSON = '\ufeff{"score": 0.9, "label": 1}\r\n\n\r{"a": {"é": 1}}\n\nnews\n'.encode() + lines(0, 1)


@pytest.mark.parametrize(("data", "bad"), [(CSV, [5]), (NDJSON, [3, 5])], ids=["csv", "ndjson"])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_log_written_a_byte_at_a_time_reads_as_if_whole(follow, tmp_path, data, bad, restarts):
    logs, log = follow("*"), tmp_path / "log"
    for byte in data:
        append(log, bytes([byte]))
        logs.scan()
        if restarts:
            logs.restart()
    assert logs.rig.counts() == (1, 1, 0)
    assert rejections(logs.rig) == [(str(log), line) for line in bad]
    assert (logs.health.up, logs.health.lag) == (True, 0)


def test_a_last_row_with_no_line_end_waits_until_its_log_is_retired(follow, tmp_path):
    logs, log = follow("*.csv"), tmp_path / "app.csv"
    log.write_text("score,label\n0.9,1\n0.1,0")
    assert (logs.scan(), logs.scan(HOUR), logs.health.lag) == (1, 1, 5)
    log.rename(f"{log}.1")
    assert (logs.scan(), logs.scan(HOUR), logs.health.lag) == (1, 2, 0)


def test_logs_with_the_same_header_are_different_logs(follow, tmp_path):
    header = "score,label," + ",".join(f"feature{number}" for number in range(600)) + "\n"
    logs, first, second = follow("*.csv"), tmp_path / "app.csv", tmp_path / "app2.csv"
    first.write_text(header)
    second.write_text(header)
    assert logs.scan() == 0
    append(first, b"0.9,1\n")
    append(second, b"0.1,0\n")
    assert (logs.scan(), logs.health.lag) == (2, 0)
    first.write_text(header + "0.8,1\n0.2,0\n")
    assert logs.scan() == 4


@pytest.mark.parametrize("rows", ["1,0.8\n0,0.2\n", "score,label\n0.8,1\n0.2,0\n"])
def test_a_truncated_csv_log_keeps_its_header_unless_it_gives_another(follow, tmp_path, rows):
    logs, log = follow("app.csv"), tmp_path / "app.csv"
    log.write_text("label,score\n1,0.9\n")
    logs.scan()
    shutil.copy(log, f"{log}.1")
    log.write_text("")
    logs.scan()
    logs.restart()
    log.write_text(rows)
    logs.scan()
    assert (logs.rig.counts(), rejections(logs.rig)) == ((2, 1, 0), [])


def test_a_row_that_would_stop_an_evaluation_is_rejected_alone(follow, tmp_path):
    logs, log = follow("*"), tmp_path / "app.csv"
    log.write_bytes(b"score,label,id,timestamp\n0.9,1,\xe9,\n0.8,1,a,01/02/2026\n0.1,0,b,\n")
    assert logs.scan() == 1
    assert rejections(logs.rig) == [(str(log), 2), (str(log), 3)]


@pytest.mark.parametrize(
    ("head", "tail"), [(lines(0, 2), lines(2, 3)), (b"score,label\n0.9,1\n", b"0.1,0\n0.2,0\n")]
)
def test_an_endless_line_is_rejected_once_and_passed(follow, tmp_path, head, tail):
    logs, log = follow("*"), tmp_path / "log"
    log.write_bytes(head)
    for _ in range(4):
        append(log, b"x" * (3 << 20))
        logs.scan()
        logs.restart()
    assert logs.health.lag == 0
    append(log, b"\n" + tail + b"bad\n")
    assert logs.scan() == 3
    assert rejections(logs.rig) == [(str(log), 3), (str(log), 4 + tail.count(b"\n"))]


@pytest.mark.parametrize(
    ("head", "row"), [(b"\n", lines(0, 1)), (b"score,label\n", b"0.12345,1\n")]
)
def test_lines_keep_their_numbers_across_blocks(follow, tmp_path, head, row):
    count = (2 << 20) // len(row)
    (tmp_path / "log").write_bytes(head + row * count + b"bad\n" + row)
    logs = follow("*")
    assert logs.scan() == count + 1
    assert rejections(logs.rig) == [(str(tmp_path / "log"), count + 2)]


def test_a_file_that_is_no_log_is_reported_and_holds_up_no_other(follow, tmp_path, caplog):
    (tmp_path / "notes").write_text("dear reader,\nhello\n")
    (tmp_path / os.fsdecode(b"caf\xe9")).write_bytes(b"starting\n" + lines(0, 3))
    os.mkfifo(tmp_path / "pipe")
    logs = follow("*")
    assert (logs.scan(), logs.scan(), logs.health.up) == (3, 3, False)
    assert caplog.text.count("notes: this is neither NDJSON nor CSV") == 1
    (tmp_path / "notes").unlink()
    logs.restart()
    assert (logs.scan(), logs.health.up) == (3, True)


def test_a_stored_position_of_the_first_release_still_loads(follow, tmp_path):
    log = tmp_path / "app.csv"
    log.write_text("score;label\n0.9;1\n0.8;1\n0.1;0\nbad\n")
    stored = {
        "pattern": "/logs/*.csv",
        "path": "/logs/app.csv",
        "identity": [2049, 77],
        "size": 24,
        "offset": 24,
        "line": 4,
        "marks": [[0, 18, 821817334], [18, 24, 4032824312]],
        "format": "csv",
        "delimiter": ";",
        "columns": ["score", "label"],
        "skipping": False,
        "lost": 1772366400000000,
    }
    logs = follow("*.csv")
    logs.rig.send(positions={"file::0ede9dbbc9a2461dabeef4c92135aa4a": stored})
    logs.restart()
    logs.scan()
    assert (logs.rig.counts(), rejections(logs.rig)) == ((0, 1, 0), [(str(log), 5)])


@pytest.mark.parametrize("fault", [StoreUnavailable("the disk is full"), KeyError("a bug")])
def test_a_failed_commit_is_logged_and_tried_again(tmp_path, monkeypatch, caplog, fault):
    (tmp_path / "log").write_bytes(lines(0, 10))
    rig = Rig(sources=[{"type": "file", "path": tmp_path / "log", "model": "credit"}])

    def fail(_):
        raise fault

    monkeypatch.setattr(rig.engine, "commit", fail)
    with running(rig) as source:
        wait_for(lambda: fault.args[0] in caplog.text)
        assert not source.health().up
        monkeypatch.undo()
        wait_for(lambda: source.health().up)
    assert (counted(rig), rig.result().model) == (10, "credit")

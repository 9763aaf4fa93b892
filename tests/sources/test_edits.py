import random
import shutil

import msgspec
import pytest

from tests.monitor.rig import DAY, HOUR
from tests.sources.feeds import append, lines, rejections

up_or_down = pytest.mark.parametrize("down", [False, True], ids=["up", "down"])
HEADER = b"score,label\n"


def events(start, stop, csv=False):
    rows = (b"0.%06d1,%d\n" % (n, n % 2) for n in range(start, stop))
    return b"".join(rows) if csv else lines(start, stop)


def changed(rows, index):
    return [*rows[:index], rows[index].replace(b"0.", b"0.99"), *rows[index:][1:]]


EDITS = {
    "first deleted": lambda rows: rows[1:],
    "middle deleted": lambda rows: rows[: len(rows) // 2] + rows[len(rows) // 2 + 1 :],
    "last but one deleted": lambda rows: rows[:-2] + rows[-1:],
    "first changed": lambda rows: changed(rows, 0),
    "middle changed": lambda rows: changed(rows, len(rows) // 2),
    "tail kept": lambda rows: rows[len(rows) * 2 // 5 :],
    "line ends changed": lambda rows: [row.replace(b"\n", b"\r\n") for row in rows],
}


def by_rename(log, data):
    log.with_name("sedX1b2Qz").write_bytes(data)
    log.with_name("sedX1b2Qz").replace(log)


def in_place(log, data):
    log.write_bytes(data)


def with_backup(log, data):
    log.rename(f"{log}~")
    log.write_bytes(data)


each_way = pytest.mark.parametrize("save", [by_rename, in_place, with_backup])


@pytest.fixture
def log(tmp_path):
    return tmp_path / "app.log"


@pytest.mark.slow
@each_way
@up_or_down
@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize(("count", "before", "after"), [(6, 0, 0), (6, 0, 4), (1000, 5, 4)])
def test_an_edit_repeats_and_skips_nothing(follow, log, save, down, edit, count, before, after):
    log.write_bytes(lines(0, count))
    logs, total = follow("*"), count + before + after
    logs.scan()
    rows = EDITS[edit](log.read_bytes().splitlines(keepends=True))
    append(log, lines(count, count + before))
    save(log, b"".join(rows) + lines(count, count + before))
    append(log, lines(count + before, total))
    if down:
        logs.restart()
    assert logs.scan() == total
    append(log, lines(total, total + 3))
    assert (logs.scan(HOUR), logs.health.gaps, logs.health.lag) == (total + 3, 0, 0)


@each_way
@pytest.mark.parametrize("count", [6, 1000])
@pytest.mark.parametrize("header", [HEADER, b""], ids=["kept", "dropped"])
def test_a_trimmed_csv_log_goes_on_with_or_without_its_header(follow, log, save, count, header):
    log.write_bytes(HEADER + events(0, count, csv=True))
    logs = follow("app.log")
    logs.scan()
    for step in (1, 2):
        save(log, header + events(2 * step, count + 2 * step, csv=True))
        logs.restart()
        assert logs.scan() == count + 2 * step
    assert (logs.health.gaps, rejections(logs.rig)) == (0, [])


@each_way
@pytest.mark.parametrize("count", [6, 1000])
def test_lines_that_follow_a_deleted_last_line_count(follow, log, save, count):
    log.write_bytes(lines(0, count))
    logs = follow("app.log")
    logs.scan()
    save(log, lines(0, count - 1))
    assert logs.scan() == count
    logs.restart()
    append(log, lines(count, count + 3) + b"bad\n")
    assert (logs.scan(2 * DAY), logs.health.gaps) == (count + 3, 0)
    assert rejections(logs.rig) == [(str(log), count + 3)]


@each_way
@pytest.mark.parametrize("count", [6, 1000])
def test_a_line_in_place_of_the_last_is_passed_with_a_gap(follow, log, save, count, caplog):
    log.write_bytes(lines(0, count))
    logs = follow("app.log")
    logs.scan()
    save(log, lines(0, count - 1) + lines(5000, 5004))
    assert (logs.scan(), logs.scan(HOUR), logs.health.gaps) == (count + 3, count + 3, 1)
    assert f"its first {count} lines are taken for counted, which is a guess" in caplog.text


@up_or_down
@pytest.mark.parametrize(
    ("data", "total"),
    [
        (lines(999, 1000), 1000),
        (lines(0, 600), 1000),
        (lines(0, 500) + lines(5000, 5001) + lines(500, 1002), 1002),
        (lines(0, 1000).replace(b": ", b":"), 2000),
    ],
    ids=["one line left", "head kept", "a line inserted", "every line changed"],
)
@pytest.mark.parametrize("save", [by_rename, in_place])
def test_an_edit_that_leaves_doubt_is_one_gap(follow, log, save, down, data, total):
    log.write_bytes(lines(0, 1000))
    logs = follow("app.log")
    logs.scan()
    save(log, data)
    if down:
        logs.restart()
    assert (logs.scan(), logs.scan(HOUR), logs.health.gaps) == (total, total, 1)


@pytest.mark.parametrize("cut", [0, 100, 16000])
def test_an_edit_that_is_seen_half_written_repeats_nothing(follow, log, cut):
    log.write_bytes(lines(0, 1000))
    logs, data = follow("app.log"), lines(0, 900) + lines(901, 1005)
    logs.scan()
    log.write_bytes(data[:cut])
    assert logs.scan() == 1000
    append(log, data[cut:])
    assert logs.scan() == 1005


@pytest.mark.parametrize("name", ["t", "sedX1b2Qz", "app.log.tmp", "new.log"])
@pytest.mark.parametrize("count", [6, 1000])
@pytest.mark.parametrize("rename", [False, True])
@pytest.mark.parametrize("seen", [False, True], ids=["seen empty", "seen full"])
def test_the_draft_of_an_edit_is_not_counted(follow, log, name, count, rename, seen):
    log.write_bytes(lines(0, count))
    logs, draft = follow("*"), log.with_name(name)
    logs.scan()
    draft.touch()
    logs.scan()
    draft.write_bytes(lines(count // 3, count))
    if seen:
        assert (logs.scan(), logs.scan(30)) == (count, count)
    if rename:
        draft.replace(log)
    else:
        shutil.copy(draft, log)
        draft.unlink()
    append(log, lines(count, count + 3))
    assert (logs.scan(), logs.scan(HOUR)) == (count + 3, count + 3)
    assert (logs.health.gaps, logs.health.lag) == (0, 0)


@pytest.mark.parametrize(("name", "start"), [("t", 400), ("app.log.bak", 0)])
def test_a_draft_that_stays_is_passed_with_a_gap(follow, log, name, start):
    log.write_bytes(lines(0, 1000))
    logs = follow("*")
    logs.scan()
    log.with_name(name).write_bytes(lines(start, 1000))
    assert (logs.scan(), logs.scan(HOUR), logs.health.gaps) == (1000, 1000, 1)
    log.with_name(name).replace(log)
    append(log, lines(1000, 1003))
    assert logs.scan() == 1003


@pytest.mark.parametrize("first", [0, 2])
def test_an_edit_that_reuses_the_inode_of_a_backup_goes_on_from_the_log(follow, log, first):
    log.write_bytes(lines(0, 50))
    logs = follow("app.log")
    logs.scan()
    with_backup(log, lines(first // 2, 100))
    logs.scan()
    (log.parent / "away").mkdir()
    spare = log.with_name("app.log~").rename(log.parent / "away/spare")
    if not first:
        logs.restart()
        logs.scan()
    log.rename(f"{log}~")
    spare.rename(log).write_bytes(lines(first, 103))
    logs.restart()
    assert logs.scan() == 103


def test_the_end_of_a_rotated_log_in_its_successor_is_passed_with_a_gap(follow, log):
    log.write_bytes(lines(0, 1000))
    logs = follow("*")
    logs.scan()
    log.rename(f"{log}.1")
    log.write_bytes(lines(400, 1003))
    assert (logs.scan(), logs.health.gaps) == (1003, 1)


@pytest.mark.slow
@pytest.mark.parametrize("values", [2, 10, 100, 5000])
@pytest.mark.parametrize("seed", range(3))
def test_lines_that_often_repeat_tell_an_edit_from_a_new_log(follow, log, values, seed):
    chance = random.Random(seed)

    def some(count):
        return [lines(n := chance.randrange(values), n + 1) for _ in range(count)]

    log.write_bytes(b"".join(rows := some(1000)))
    logs = follow("app.log")
    logs.scan()
    by_rename(log, b"".join(rows[400:] + some(50)))
    assert logs.scan() == 1050
    log.write_bytes(b"".join(some(2000)))
    assert logs.scan() == 3050


def test_a_log_of_one_repeated_line_is_not_counted_again(follow, log):
    log.write_bytes(lines(0, 1) * 1000)
    logs = follow("app.log")
    logs.scan()
    by_rename(log, lines(0, 1) * 999)
    assert (logs.scan(), logs.health.gaps) == (1000, 1)


def test_a_position_with_no_landmarks_gains_them(follow, log):
    log.write_bytes(lines(0, 1000))
    logs = follow("app.log")
    logs.scan()
    ((key, stored),) = logs.positions.items()
    del stored["landmarks"]
    logs.rig.send(positions={key: stored})
    logs.restart()
    logs.scan()
    by_rename(log, lines(1, 1003))
    assert (logs.scan(), logs.health.gaps) == (1003, 0)


def test_a_position_stays_small(follow, log):
    logs = follow("app.log")
    for start in range(0, 100_000, 5000):
        append(log, lines(start, start + 5000))
        logs.scan()
    assert len(msgspec.json.encode(logs.positions)) < 1600

"""Every kind of derived thing is damaged in turn. The oracle is a twin that was left alone."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from streameval.errors import KeyConflict, StreamevalError
from streameval.monitor.backup import backup
from tests.monitor.rig import DAY, HOUR, Rig, with_ks
from tests.monitor.test_mishaps import flip
from tests.programs import wait_for

IDS = 900


def predictions(ids, model="default"):
    return [{"model": model, "id": n, "score": n / IDS, "channel": "ab"[n % 2]} for n in ids]


def labels(ids, model="default", shift=0):
    return [{"model": model, "id": n, "label": int((n + shift) % 3 == 0)} for n in ids]


def crashed(folder, **settings):
    """A state with two files of ids, saved panes, and recent rows of every kind."""
    rig = Rig(folder, defaults={"segments": ["channel"], **settings})
    for ids in (range(300), range(300, 600)):
        rig.send(*predictions(ids), *labels(range(ids.start // 3, ids.stop // 3)))
        rig.write_files()
    rig.send(*predictions(range(50), "other"))
    rig.engine.checkpoint()
    rig.send(*predictions(range(600, IDS)))
    rig.send(*labels(range(550, 650)))
    model = rig.model()
    rig.live = model.record.live
    rig.id_file = folder / "journal" / model.writer.ids.files[-1]
    rig.store.close()
    return rig


def in_sqlite(table, column, chosen):
    def damage(rig):
        with closing(sqlite3.connect(rig.folder / "state.sqlite")) as db, db:
            sql = f"SELECT rowid, {column} FROM {table} WHERE {chosen}"
            row, content = db.execute(sql, {"live": getattr(rig, "live", None)}).fetchone()
            content = bytearray(content)
            content[len(content) // 2] ^= 1
            db.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", [content, row])

    return damage


def zero_some(rig):
    with rig.id_file.open("r+b") as file:
        file.write(bytes(1024))


OF_FILES = {
    "ids cut short": lambda rig: rig.id_file.write_bytes(rig.id_file.read_bytes()[:-1]),
    "ids zeroed": zero_some,
    "ids flipped": lambda rig: flip(rig.id_file),
    "ids missing": lambda rig: rig.id_file.unlink(),
}
OF_ROWS = {
    **{
        f"window {axis}": in_sqlite("panes", "content", f"model = :live AND axis LIKE '{axis}%'")
        for axis in ("all", "span 864", "last")
    },
    **{
        f"recent {kind}": in_sqlite("journal", "changes", f"model = :live AND kind = '{kind}'")
        for kind in ("changes", "ids")
    },
}
OF_NOTES = {
    f"note {kind}": in_sqlite("notes", "value", f"name = :live AND kind = '{kind}'")
    for kind in ("tally", "segments", "ids", "days", "windows")
}
DAMAGE = OF_FILES | OF_ROWS | OF_NOTES


def go_on(rig):
    """Labels, corrections and retries for every id, in one commit with the healthy model's."""
    rig.time += 2 * HOUR  # so that the last hour holds nothing from before the damage
    rig.send(*labels(range(IDS), shift=1), *predictions(range(IDS)), *labels(range(50), "other"))


def figures(rig, model=None):
    return [
        (
            result.model,
            result.window,
            result.segment,
            result.complete,
            result.confusion,
            result.events,
        )
        for result in rig.engine.report(model).results
    ]


def require_right_or_partial(rig, twin):
    assert figures(rig, "other") == figures(twin, "other")
    right = figures(twin, "default")
    assert all(found in right for found in figures(rig, "default") if found[3])


@pytest.fixture
def twin(tmp_path):
    rig = crashed(tmp_path / "twin")
    rig.start(rig.settings)
    go_on(rig)
    return rig


@pytest.mark.parametrize("name", DAMAGE)
def test_damage_changes_no_figure_and_is_rebuilt(tmp_path, twin, name):
    DAMAGE[name](rig := crashed(tmp_path / "state"))
    rig.start(rig.settings)
    go_on(rig)
    require_right_or_partial(rig, twin)
    assert figures(rig) != figures(twin)
    rig.restart()
    rig.maintain()
    assert figures(rig) == figures(twin)
    assert backup(rig.folder, tmp_path / "copy")[1] == []


@pytest.mark.parametrize("name", OF_FILES | OF_ROWS)
def test_with_no_kept_events_the_results_are_partial_and_say_why(tmp_path, twin, name):
    DAMAGE[name](rig := crashed(tmp_path / "state", keep_events=False))
    rig.start(rig.settings)
    go_on(rig)
    for _ in range(2):
        rig.maintain()
        require_right_or_partial(rig, twin)
        hints = [hint for result in rig.engine.report().results for hint in result.hints]
        assert any(hint.code == "partial" and "damaged" in hint.message for hint in hints)
        rig.restart()
    rig.time += 32 * DAY
    rig.send({"score": 0.5})
    assert rig.result("24h").complete


@pytest.mark.parametrize("name", OF_FILES)
def test_ids_that_are_damaged_after_they_were_last_used_are_found_too(tmp_path, twin, name):
    rig = crashed(tmp_path / "state")
    rig.start(rig.settings)
    verified = rig.store.blocks._verified
    wait_for(lambda: rig.send(*predictions(range(600))) and rig.id_file.name in verified)
    DAMAGE[name](rig)
    go_on(rig)
    require_right_or_partial(rig, twin)
    rig.maintain()
    assert figures(rig) == figures(twin)


@pytest.mark.parametrize("name", OF_FILES | OF_ROWS)
def test_a_backup_names_the_damage_and_heals_when_it_is_restored(tmp_path, twin, name):
    DAMAGE[name](rig := crashed(tmp_path / "state"))
    (line,) = backup(rig.folder, tmp_path / "copy")[1]
    assert "kept events can rebuild" in line
    restored = Rig(tmp_path / "copy", **rig.settings)
    restored.engine.close_gap()
    go_on(restored)
    restored.maintain()
    assert figures(restored) == figures(twin)


def test_labels_whose_ids_were_lost_do_not_blame_the_feeds(tmp_path):
    OF_FILES["ids flipped"](rig := crashed(tmp_path, keep_events=False))
    rig.start(rig.settings)
    rig.time += 2 * HOUR
    assert rig.send(*labels(range(200, 550))).joined == 0
    rig.time += HOUR / 2
    failing = {check.check for check in rig.engine.report().health if check.level}
    assert "join_failing" not in failing


def with_a_base(folder):
    rig = Rig(folder, defaults={"keep_events": "1d", "label_timeout": "30d"})
    rig.send(*predictions(range(IDS)))
    rig.write_files()
    for _ in range(3):
        rig.time += DAY / 2
        rig.maintain()
    rig.send(*labels(range(IDS)), batch="labels")
    rig.send({"score": 0.5}, batch="wrong")
    rig.live = rig.model().record.event_log.base
    rig.engine.close()
    return rig


def flip_every_file_of_ids(rig):
    for path in rig.folder.glob("journal/*.ids"):
        flip(path)


@pytest.mark.parametrize(
    "damage",
    [flip_every_file_of_ids, OF_ROWS["window all"], OF_NOTES["note ids"], OF_NOTES["note tally"]],
)
def test_damage_to_the_sum_of_trimmed_events_leaves_one_rebuild_partial(tmp_path, damage):
    damage(rig := with_a_base(tmp_path))
    rig.start(rig.settings)
    assert not rig.engine.undo("wrong").rebuilding
    result = rig.result()
    assert (result.complete, "damaged" in result.hints[0].message) == (False, True)
    rig.restart()
    assert not rig.engine.rebuilding


def test_a_challengers_damaged_ids_fail_no_post_to_its_champion(tmp_path):
    rig = Rig(tmp_path, models={"default": {}, "new": {"challenges": "default"}})
    rig.send(*predictions(range(IDS)), *predictions(range(IDS), "new"))
    rig.write_files()
    flip(tmp_path / "journal" / rig.model("new").writer.ids.files[0])
    assert rig.send(*labels(range(IDS))).joined == IDS
    rig.maintain()
    assert rig.result(model="new").labelled == IDS


def flip_a_key(rig):
    """In the index of the notes, or in their table: the two hold it alike."""
    with closing(sqlite3.connect(path := rig.folder / "state.sqlite")) as db:
        db.execute("VACUUM")
    flip(path, path.read_bytes().index(f"segments{rig.live}".encode()))


def test_a_damaged_key_is_not_taken_for_an_absent_record(tmp_path):
    flip_a_key(rig := crashed(tmp_path))
    with pytest.raises(StreamevalError, match="a key of its notes is wrong"):
        rig.start(rig.settings)


@pytest.mark.parametrize("name", OF_NOTES)
def test_a_record_that_no_events_can_rebuild_stops_no_other_model(tmp_path, twin, name):
    OF_NOTES[name](rig := crashed(tmp_path / "state", keep_events=False))
    rig.start(rig.settings)
    go_on(rig)
    rig.maintain()
    require_right_or_partial(rig, twin)
    result = rig.result(model="default")
    assert (result.complete, "damaged" in result.hints[0].message) == (False, True)


def test_panes_are_kept_in_a_copy_if_their_events_are_lost_too(tmp_path):
    OF_NOTES["note days"](rig := crashed(tmp_path))
    for path in tmp_path.glob("journal/*.parquet"):
        path.unlink()
    panes = stored_panes(tmp_path / "state.sqlite", rig.live)
    rig.start(rig.settings)
    rig.maintain()
    assert not rig.result(model="default").complete
    (copy,) = tmp_path.glob("state.sqlite.*.damaged")
    assert stored_panes(copy, rig.live) == panes != []


def stored_panes(path, generation):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("SELECT * FROM panes WHERE model = ?", [generation]).fetchall()


def with_a_history(folder):
    """A state with two alerts, two points of a trend, a receipt, and a rejection."""
    rig = Rig(folder, defaults={"alerts": [{"metric": "ks", "window": "all", "min": 0.2}]})
    rig.send(*with_ks(0, 5000, model="a"), *with_ks(0, 5000, model="b"), {}, key=("key", "body"))
    report, status = rig.engine.evaluation()
    rig.engine.trends().add(report, status.time)
    assert len(rig.engine.alert_log.listed(None)) == 2
    rig.engine.close()
    return rig


def test_a_damaged_change_of_an_alert_is_left_out_and_the_alert_fires_again(tmp_path):
    in_sqlite("alerts", "content", "model = 'a'")(rig := with_a_history(tmp_path))
    rig.start(rig.settings)
    assert [change.model for change in rig.engine.alert_log.listed(None)] == ["b"]
    rig.engine.evaluation()
    assert [change.model for change in rig.engine.alert_log.listed(None)] == ["b", "a"]


def test_a_damaged_point_of_a_trend_is_left_out(tmp_path):
    in_sqlite("points", "content", "model = 'a' AND name = 'all'")(rig := with_a_history(tmp_path))
    rig.start(rig.settings)
    assert [len(rig.engine.trends().points(model, "all")) for model in "ab"] == [0, 1]


def test_a_retry_whose_receipt_is_damaged_is_not_counted_twice(tmp_path):
    in_sqlite("answers", "answer", "true")(rig := with_a_history(tmp_path))
    rig.start(rig.settings)
    with pytest.raises(KeyConflict, match="stored receipt is damaged"):
        rig.send(*with_ks(0, model="a"), key=("key", "body"))
    assert rig.result(model="a").labelled == 10_000


@pytest.mark.parametrize("kind", ["alerts", "rejections"])
def test_a_damaged_record_that_no_figure_needs_is_dropped(tmp_path, caplog, kind):
    in_sqlite("notes", "value", f"kind = '{kind}'")(rig := with_a_history(tmp_path))
    rig.start(rig.settings)
    assert f"of the kind {kind}" in caplog.text
    assert [result.complete for result in rig.results()] == [True, True]


@pytest.mark.parametrize(
    "damage",
    [
        in_sqlite("notes", "value", "kind = 'model'"),
        in_sqlite("journal", "changes", "kind = 'events'"),
    ],
    ids=["the record of a model", "recent events"],
)
def test_damage_that_nothing_can_make_good_is_refused(tmp_path, damage):
    damage(rig := crashed(tmp_path / "state"))
    with pytest.raises(StreamevalError, match=r"state\.sqlite is damaged"):
        rig.start(rig.settings)
    with pytest.raises(StreamevalError, match=r"state\.sqlite is damaged"):
        backup(rig.folder, tmp_path / "copy")


def test_a_state_file_that_was_moved_without_its_folder_is_refused(tmp_path):
    rig = crashed(tmp_path)
    shutil.rmtree(tmp_path / "journal")
    with pytest.raises(StreamevalError, match="restore the state folder as a whole"):
        rig.start(rig.settings)

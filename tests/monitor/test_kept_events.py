"""What is kept, for how long, and in how much room."""

import random
from datetime import date

import polars as pl
import pytest

from streameval import Monitor
from streameval.errors import NotFound, NotKept, StreamevalError
from streameval.monitor.maintenance import trimming
from streameval.query.report import ReportRequest, report
from streameval.storage import id_entries
from tests.monitor.rig import DAY, HOUR, START, Rig, with_ks

WINDOWS = {"recent": {"last": 10_000}, "all": {}, "year": {"span": "365d"}}


def pairs(count, seed=0):
    chance = random.Random(seed)
    return [(chance.random(), n % 2) for n in range(count)]


def pass_days(rig, days):
    for _ in range(2 * days):
        rig.time += DAY / 2
        rig.engine.checkpoint()
        rig.maintain()


def on_disk(folder):
    return b"".join(each.read_bytes() for each in folder.rglob("*") if each.is_file())


def test_each_valid_event_is_in_parquet_with_only_the_named_fields(tmp_path):
    rig = Rig(tmp_path, defaults={"segments": ["channel"], "features": ["age", "note"]})
    event = {"id": "a", "score": 0.5, "channel": "web", "age": 31, "note": True, "name": "secret"}
    rig.send(event, event | {"age": [1], "note": "x" * 999}, {"score": "bad"})
    rig.engine.close()
    kept = pl.read_parquet(tmp_path / "journal/*.parquet")
    columns = kept.select("id", "score", "field.channel", "field.age", "field.note")
    assert columns.rows() == [("a", 0.5, "web", "31", "true"), ("a", 0.5, "web", None, None)]
    assert b"secret" not in on_disk(tmp_path)


@pytest.mark.parametrize("sealed", [False, True])
def test_a_reset_leaves_no_trace_on_disk(tmp_path, sealed):
    rig = Rig(tmp_path, defaults={"features": ["name"]})
    rig.send(*({"id": f"person-{n}", "score": 0.5, "name": "person"} for n in range(3000)))
    rig.send({"model": "other", "score": 0.5})
    rig.write_files() if sealed else None
    assert b"person" in on_disk(tmp_path)
    rig.engine.reset("default")
    assert b"person" not in on_disk(tmp_path)
    assert len([*tmp_path.glob("journal/*")]) == sealed


def test_with_keep_events_false_no_id_is_on_disk_and_nothing_can_be_undone(tmp_path):
    rig = Rig(tmp_path, defaults={"keep_events": False})
    rig.send({"id": "person", "score": 0.5, "label": 1}, batch="b")
    assert b"person" not in on_disk(tmp_path)
    with pytest.raises(NotKept):
        rig.engine.undo("b")
    with pytest.raises(NotKept):
        report(rig.engine, ReportRequest(exact=True))


def test_old_events_go_and_still_count_after_a_rebuild(tmp_path):
    rig = Rig(tmp_path, defaults={"keep_events": "2d"})
    rig.send({"id": 1, "score": 0.9}, batch="old")
    pass_days(rig, 3)
    rig.send({"id": 1, "score": 0.9, "label": 1}, (0.5, 0), batch="new")
    assert rig.feed().oldest_kept.timestamp() == rig.time
    with pytest.raises(NotKept, match="'old'"):
        rig.engine.undo("old")
    with pytest.raises(NotKept, match="are not kept"):
        rig.engine.undo(None, "default", (0, 2**60))
    rig.reload(defaults={"keep_events": "2d", "windows": WINDOWS})
    rig.maintain()
    everything, year = rig.result(), rig.result("year")
    assert (everything.complete, everything.metrics["roc_auc"]) == (True, 1)
    assert (year.complete, year.events, year.start.timestamp()) == (False, 1, rig.time)
    rig.engine.undo("new")
    assert rig.counts() == (0, 0, 1)


def test_the_oldest_of_all_models_go_past_the_limit(tmp_path, caplog):
    rig = Rig(tmp_path, limits={"journal_bytes": 100_000})
    for day in range(40):
        model = "early" if day < 5 else "late"
        rig.send(*({"model": model, "score": s, "label": y} for s, y in pairs(500, day)))
        rig.time += 60
        rig.maintain()
        assert sum(each.kept_bytes for each in rig.status().feeds) <= 100_000
    early, late = rig.status().feeds
    assert early.oldest_kept is None
    assert (
        sum(each.stat().st_size for each in tmp_path.glob("journal/*")) == late.kept_bytes > 70_000
    )
    assert "limits.journal_bytes" in caplog.text
    assert [each.events for each in rig.results()] == [2500, 17_500]


def test_an_audit_of_the_latest_labels_is_partial_if_their_predictions_have_gone(tmp_path):
    rig = Rig(tmp_path, defaults={"keep_events": "2d"})
    rig.send({"id": 1, "score": 0.9})
    rig.write_files()
    pass_days(rig, 1)
    rig.send({"id": 1, "label": 1}, (0.5, 0))
    pass_days(rig, 1)
    rig.time += 6 * HOUR
    rig.maintain()
    (exact,) = report(rig.engine, ReportRequest(window="recent", exact=True)).results
    assert (rig.result("recent").events, exact.events, exact.complete) == (2, 1, False)


def test_a_monitor_in_memory_has_a_limit_of_its_own(monkeypatch):
    monkeypatch.setattr(trimming, "_IN_MEMORY", 50_000)
    monitor = Monitor()
    for seed in range(30):
        monitor.observe_many({"score": s, "label": y} for s, y in pairs(500, seed))
    exact = monitor.report(window="all", exact=True).results[0]
    assert (exact.complete, monitor.report(window="all").results[0].events) == (False, 15_000)
    assert 3000 < exact.events < 6000


def test_no_alert_starts_or_clears_during_a_rebuild():
    rig = Rig()
    rig.send(*with_ks(0.1), batch="bad")
    rig.send(*with_ks(0.5, model="other"))
    assert rig.result("recent").alerts
    rig.engine.undo("bad", wait_seconds=0)
    rig.send(*with_ks(0.6, 1000))
    during, other = rig.results("recent")
    assert (during.complete, bool(during.alerts), during.checks[0].evaluable) == (
        False,
        True,
        False,
    )
    assert [each.rebuilding for each in rig.status().feeds] == [True, False]
    assert other.complete
    rig.maintain()
    after = rig.result("recent")
    assert (after.complete, after.alerts, after.metrics["ks"]) == (True, [], 0.6)


def test_a_rebuild_takes_in_what_comes_during_it_and_survives_a_kill_at_each_step(tmp_path):
    rig = Rig(tmp_path, defaults={"features": ["channel"]})
    rig.send({"id": 0, "score": 0.5, "channel": "web"})
    for steps in range(1, 6):
        rig.reload(defaults={"segments": ["channel"], "threshold": steps / 10})
        for _ in range(steps):
            rig.engine.maintain()
            rig.send({"id": 0, "label": steps % 2}, {"score": 0.2, "label": 0, "channel": "web"})
        rig.restart(crash=True)
    rig.maintain()
    assert [(r.complete, r.positives, r.negatives) for r in rig.results()] == [(True, 1, 15)] * 2
    assert len(rig.store.names("tally")) == 1


def test_a_segment_on_a_field_that_was_not_kept_is_partial():
    rig = Rig()
    rig.send({"score": 0.5, "channel": "web"})
    rig.time += HOUR
    rig.reload(defaults={"segments": ["channel"]})
    rig.send({"score": 0.5, "channel": "web"})
    rig.maintain()
    whole, web = rig.results()
    assert (whole.complete, web.complete, web.start.timestamp()) == (True, False, rig.time)


def test_days_past_retention_are_partial_until_it_is_raised():
    rig, first_year = Rig(), (date(2024, 3, 2), date(2025, 3, 2))
    events = [
        {"score": s, "label": y, "timestamp": START - n * HOUR * 8}
        for n, (s, y) in enumerate(pairs(2000))
    ]
    assert [(note.code, note.rows) for note in rig.send(*events).warnings] == [("too_old", 798)]
    cut = rig.engine.history(None, *first_year).results[0]
    assert (cut.complete, cut.start.date()) == (False, date(2025, 1, 25))
    with pytest.raises(StreamevalError, match="cannot be a reference"):
        rig.engine.reference("default", *first_year)
    rig.reload(defaults={"retention": "3y"})
    rig.maintain()
    whole = rig.engine.history(None, *first_year).results[0]
    assert (whole.complete, whole.events) == (True, 2000 - 364 * 3 - 2)


def test_a_cumulative_extract_counts_once_and_ids_can_be_used_again(tmp_path):
    rig = Rig(tmp_path, defaults={"label_timeout": "180d"})
    extract = [{"id": n, "score": 0.5, "label": 1, "timestamp": START - n} for n in range(100)]
    for _ in range(12):
        rig.send(*extract)
        rig.write_files()
        rig.time += 30 * DAY
        rig.maintain()
    assert rig.counts() == (100, 0, 0)
    again = [each | {"timestamp": rig.time, "label": 0} for each in extract]
    assert rig.send(*again, *extract).duplicates == 100
    assert rig.counts() == (100, 100, 0)


def test_ids_that_share_half_a_hash_stay_apart(monkeypatch):
    whole = id_entries.xxh3_128_digest
    monkeypatch.setattr(id_entries, "xxh3_128_digest", lambda key: key[-1:] * 8 + whole(key)[8:])
    rig = Rig()
    for start in (0, 50):
        rig.send(*({"id": n, "score": n / 100} for n in range(start, start + 50)))
        rig.write_files()
    assert rig.send(*({"id": n, "label": int(n >= 30)} for n in range(110))).joined == 100
    assert (rig.counts(), rig.result().metrics["roc_auc"]) == ((70, 30, 0), 1)


def test_the_hash_of_an_id_never_changes():
    assert id_entries.hashes(["é"]).T.tobytes().hex() == "90326970ab18793af7940a006cf10cb3"


def test_ids_leave_the_disk_after_their_timeout(tmp_path):
    rig = Rig(tmp_path, defaults={"label_timeout": "1d", "keep_events": False})
    for day in range(12):
        rig.send(*({"id": f"{day}/{n}", "score": 0.5} for n in range(100)))
        rig.write_files()
        pass_days(rig, 1)
    assert ([*tmp_path.glob("journal/*")], rig.feed().join["expired"]) == ([], 1200)


@pytest.mark.slow
def test_counts_of_waiting_ids_stay_small_and_add_up():
    rig = Rig(defaults={"label_timeout": "1h", "keep_events": False})
    for n in range(2200):
        rig.time += 1
        rig.send({"id": n, "score": 0.5}, {"id": n - 1000, "label": 1})
    assert rig.feed().waiting == {"prediction": 1000, "label": 1000}
    assert len(rig.model().writer.ids.waiting.ends) < 2048
    rig.time += HOUR - 500
    assert rig.feed().waiting["prediction"] == pytest.approx(500, abs=8)


def test_an_undone_batch_may_be_sent_again_under_its_name():
    rig = Rig()
    rig.send({"id": 1, "score": 0.1}, batch="b")
    assert (rig.engine.undo("b").events, rig.engine.undo("b").events) == (1, 0)
    rig.send({"id": 1, "score": 0.9, "label": 1}, batch="b")
    rig.reload(defaults={"threshold": 0.6})
    rig.maintain()
    assert (rig.result().confusion.tp, rig.feed().events) == (1, 2)
    assert [(each.events, each.undone) for each in rig.engine.batches()] == [(1, False)]
    with pytest.raises(NotFound):
        rig.engine.undo("c")

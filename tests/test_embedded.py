import sqlite3
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from streameval import Monitor, StreamevalError
from tests.monitor.rig import DAY, START


def test_a_monitor_in_memory_writes_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Monitor() as monitor:
        assert monitor.observe(score=0.5, label=1).accepted == 1
    assert list(tmp_path.iterdir()) == []


def test_a_monitor_from_a_file_keeps_its_state(tmp_path):
    (tmp_path / "config.yaml").write_text("defaults: {threshold: 0.9}")
    with Monitor.from_file(tmp_path / "config.yaml") as monitor:
        monitor.observe(model="credit", id="a-17", score=0.83)
    with Monitor.from_file(tmp_path / "config.yaml") as monitor:
        monitor.observe(model="credit", id="a-17", label=1)
        assert monitor.report("credit", "all").results[0].confusion.fn == 1


def test_a_bad_event_is_reported_and_counted_and_never_raises_in_the_callers_request():
    monitor = Monitor()
    assert monitor.observe(score="high").errors[0].reason == "score_not_finite"
    assert monitor.report().rejected == {"score_not_finite": 1}


@pytest.mark.slow
def test_threads_can_observe_and_report_at_once():
    monitor = Monitor()

    def work(number):
        monitor.observe(id=number, score=number / 400)
        monitor.report() if number % 20 == 0 else None
        monitor.observe(id=number, label=number % 2)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(400)))
    assert {(r.positives, r.negatives, r.unlabelled) for r in monitor.report().results} == {
        (200, 200, 0)
    }


def test_observing_alone_keeps_the_state_from_growing():
    now = [START]
    monitor = Monitor(clock=lambda: now[0])
    monitor.observe(id=1, score=0.5)
    now[0] += 401 * DAY
    monitor.observe(score=0.5)
    assert not monitor._store.recent("changes")
    assert monitor._engine.evaluation()[1].feeds[0].join["expired"] == 1


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"model": "defualt"}, "did you mean 'default'"),
        ({"window": "2h"}, "no window '2h'"),
        ({"start": "2026-03-01"}, "both ends"),
        ({"start": "2026-03-01", "end": "2026-03-01"}, "not included"),
        ({"start": "03/04/2026", "end": "2026-05-01"}, "like 2026-03-01"),
        ({"start": "2026-03-01T10:00", "end": "2026-05-01"}, "not a whole day"),
    ],
)
def test_a_report_that_cannot_be_made_says_why(query, message):
    monitor = Monitor()
    monitor.observe(score=0.5)
    with pytest.raises(StreamevalError, match=message):
        monitor.report(**query)


def test_too_old_a_sqlite_is_refused_before_any_state_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(StreamevalError, match=r"needs SQLite 3\.32"):
        Monitor({"state_dir": str(tmp_path / "state")})
    assert list(tmp_path.iterdir()) == []


def test_a_sqlite_without_json_is_refused(monkeypatch):
    class WithoutJson(sqlite3.Connection):
        def execute(self, sql, *values):
            return super().execute(sql.replace("json_", "absent_"), *values)

    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=WithoutJson))
    with pytest.raises(StreamevalError, match="JSON functions"):
        Monitor()


def test_a_closed_monitor_says_so():
    monitor = Monitor()
    monitor.close()
    monitor.close()
    with pytest.raises(StreamevalError, match="closed"):
        monitor.observe(score=0.5)

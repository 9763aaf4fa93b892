"""The SQL source, on SQLite and on a real PostgreSQL. Rows with no id would show any repeat."""

import json
import logging
import random
import re
import signal
import time
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from threading import Event

import pytest

from streameval.config.load import parse
from streameval.errors import StoreUnavailable, StreamevalError
from streameval.files import database as databases
from streameval.sources import build
from tests.databases import PASSWORD, execute
from tests.monitor.rig import Rig
from tests.programs import wait_for
from tests.sources.feeds import counted, running, served

NOON = datetime(2026, 2, 1, 12)
CURSORS = {
    "bigint": (lambda n: 2**60 + n, "5"),
    "numeric": (lambda n: n / 4, "1.25"),
    "timestamp": (lambda n: str(NOON + timedelta(minutes=n)), "5m"),
    "timestamptz": (lambda n: f"{NOON + timedelta(seconds=n):%Y-%m-%dT%H:%M:%S}.5Z", "5"),
    "date": (lambda n: str(NOON.date() - timedelta(300 - n)), "5"),
}


class Feed:
    def __init__(self, url, kind="bigint", folder=None, query="select * from t", **more):
        execute(url, f"create table t (score float, label int, at {kind})")
        source = {"type": "sql", "url": url, "query": query, "cursor": "at", **more}
        self.url, self.rig = url, Rig(folder, sources=[source])

    def add(self, *cursors, score=0.5):
        execute(
            self.url, "insert into t values (:s, 1, :at)", [{"s": score, "at": c} for c in cursors]
        )

    def poll(self):
        (source,) = build(self.rig.engine.config)
        self.rig.time += 1
        source.poll(self.rig.engine, Event())
        return counted(self.rig)


def fail_after(engine, commits):
    commit, made = engine.commit, []

    def failing(submissions):
        if len(made) == commits:
            raise StoreUnavailable("full")
        made.append(submissions)
        return commit(submissions)

    engine.commit = failing


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(databases, "PAGE", 4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", CURSORS)
@pytest.mark.parametrize("late", [0, 5])
def test_ties_and_late_rows_count_once_through_failed_commits(database, kind, late, tmp_path):
    value, lookback = CURSORS[kind]
    feed, chance = (
        Feed(database, kind, tmp_path / "s", lookback=lookback if late else 0),
        random.Random(1),
    )
    top = total = 0
    for _ in range(12):
        steps = [top + chance.randint(-late, 3) for _ in range(chance.randint(1, 11))]
        feed.add(*map(value, steps), score=chance.choice([0.1, 0.9]))
        top, total = max(top, *steps), total + len(steps)
        with suppress(StoreUnavailable):
            fail_after(feed.rig.engine, chance.randint(0, 2))
            feed.poll()
        feed.rig.restart(crash=True)
        assert feed.poll() == feed.poll() == total
    assert len(feed.rig.engine.positions(object, "sql:")) < 14  # older hashes are dropped


def test_a_longer_lookback_does_not_read_again_what_is_forgotten(database):
    feed = Feed(database)
    feed.add(*range(20))
    feed.poll()
    feed.rig.reload(sources=[feed.rig.settings["sources"][0] | {"lookback": 100}])
    feed.add(20)
    assert feed.poll() == feed.poll() == 21


def test_text_is_a_cursor_in_the_order_of_the_database(database):
    feed = Feed(database, "text")
    feed.add("a", "b", "b", "b", "b", "b")
    feed.poll()
    feed.add("b", "c")
    assert feed.poll() == feed.poll() == 8


def test_a_row_from_the_future_hides_no_later_one(database):
    feed = Feed(database, "timestamp")
    feed.add("2026-02-01 00:00:00", "2062-02-01 00:00:00")
    feed.poll()
    feed.add("2026-02-02 00:00:00")
    assert feed.poll() == feed.poll() == 3


def test_a_change_in_a_column_that_is_not_read_repeats_no_row(database):
    feed = Feed(database, lookback=9)
    feed.add(1, 2)
    feed.poll()
    execute(database, "alter table t add column channel text default 'web'")
    feed.rig.reload(**feed.rig.settings, defaults={"segments": ["channel"]})
    feed.poll()
    assert feed.rig.counts() == (2, 0, 0)


def test_a_label_that_is_changed_back_under_one_cursor_is_read_again(database):
    feed = Feed(database, query="select 7 as id, label, at from t")
    feed.rig.send({"id": 7, "score": 0.5})
    feed.add(1)
    for label in (0, 1, 0):
        execute(database, f"update t set label = {label}")
        assert (feed.poll(), feed.rig.result().positives) == (1, label)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "cursors"),
    [
        ("real", [0.7, 0.7]),
        ("text", ["2026-02-01T12:00:00Z", "2026-02-01T12:00:00.500Z"]),
        ("text", ["2025-10-26T02:50:00+02:00", "2025-10-26T02:05:00+01:00"]),
        ("timestamp", ["2026-03-02 23:00:00", "2026-03-01 12:00:01"]),
    ],
)
def test_a_later_row_that_sorts_earlier_is_read(database, kind, cursors):
    feed = Feed(database, kind)
    for count, cursor in enumerate(cursors, 1):
        feed.add(cursor)
        assert feed.poll() == feed.poll() == count


def test_each_shape_of_one_query_has_its_own_rows(database):
    feed = Feed(database, query="select 7 as id, score as p, label, at, at > 1 as known from t")
    (source,) = feed.rig.settings["sources"]
    shapes = {"where": {"known": True}}, {"where": {"known": False}, "fields": {"score": "p"}}
    feed.rig.reload(sources=[source | each for each in shapes])
    execute(database, "insert into t values (0.5, null, 1), (null, 1, 2), (null, null, 3)")
    assert (feed.poll(), feed.rig.engine.recent_rejections()) == (1, [])


def test_a_poll_is_a_batch_whose_rows_stay_undone(database):
    feed = Feed(database, lookback=50)
    feed.add(*range(10))
    feed.poll()
    feed.add(*range(10, 19))
    assert feed.poll() == feed.poll() == 19
    newest, _ = feed.rig.engine.batches()
    feed.rig.engine.undo(newest.name)
    feed.rig.tend()
    assert (newest.events, feed.poll()) == (9, 10)


def test_outcomes_join_are_corrected_and_may_not_be_known_yet(database, caplog):
    query = "select score as loan, label, at, ':x 100%' as note from t -- outcomes;"
    feed = Feed(database, query=query, fields={"id": "loan"})
    feed.rig.send({"id": 1, "score": 0.9}, {"id": 2, "score": 0.1})
    execute(database, "insert into t values (1, 1, 1), (2, null, 1), (3, 1, null)")
    assert (feed.poll(), feed.rig.counts()) == (1, (1, 0, 1))
    execute(database, "update t set label = 0, at = 2 where score < 3")
    assert (feed.poll(), feed.rig.counts(), feed.rig.engine.recent_rejections()) == (
        2,
        (0, 2, 0),
        [],
    )
    assert "1 rows have no at, and are not read" in caplog.text


def test_a_query_that_gives_no_event_passes_no_row(database):
    feed = Feed(database, query="select score as p, label, at from t")
    feed.add(1)
    with pytest.raises(StreamevalError, match="no column 'score'"):
        feed.poll()
    feed.rig.reload(sources=[feed.rig.settings["sources"][0] | {"fields": {"score": "p"}}])
    assert feed.poll() == 1


def test_it_never_writes(database):
    Feed(database).add(1)
    query = "delete from t returning *"
    if "postgres" in database:  # where a cursor can only select
        execute(database, "create function wipe() returns void as 'delete from t' language sql")
        query = "select wipe()"
    with pytest.raises(StreamevalError, match=r"read.?only"):
        [*databases.Database(database, "url").pages(query)]
    assert len(next(databases.Database(database, "url").pages("select * from t")).rows) == 1


def test_a_missing_sqlite_file_is_not_made(tmp_path):
    with pytest.raises(StreamevalError, match="there is no database"):
        next(databases.Database(f"sqlite:///{tmp_path / 'typo.db'}", "url").pages("select 1"))
    assert [*tmp_path.iterdir()] == []


@pytest.mark.parametrize(
    "url",
    [
        "postgresql+psycopg://u:hunter2@x@h/d",
        "nosuch://u:hunter2@h/d",
        "u:hunter2",
        "mysql+pymysql://u:hunter2@h/d",
    ],
)
def test_an_address_that_cannot_work_is_refused_without_its_password(url):
    with pytest.raises(StreamevalError, match=r"sources\[0\]: url: ") as refusal:
        build(Rig(sources=[{"type": "sql", "url": url, "query": "q", "cursor": "c"}]).engine.config)
    assert "hunter2" not in str(refusal.value)


def test_the_password_reaches_no_log_even_if_the_server_repeats_it(postgres, caplog):
    caplog.set_level(logging.DEBUG)
    query = f"select '{PASSWORD}'::int as at"
    rig = Rig(sources=[{"type": "sql", "url": postgres.url, "query": query, "cursor": "at"}])
    with running(rig) as source:
        wait_for(lambda: "invalid input syntax" in caplog.text)
    assert PASSWORD not in caplog.text + source.name + repr(rig.engine.config)


def test_a_query_that_hangs_does_not_hold_up_a_stop(postgres):
    query = "select 1 as at, 1 as score from pg_sleep(600)"
    with running(
        Rig(sources=[{"type": "sql", "url": postgres.url, "query": query, "cursor": "at"}])
    ) as source:
        time.sleep(0.5)
    assert source.health().rows["accepted"] == 0


@pytest.mark.slow
def test_a_kill_of_either_side_loses_and_repeats_nothing(postgres, serve):
    rows = "select random() score, n % 2 as label, n / 25000 as at from generate_series({}, {}) n"
    execute(postgres.url, "create table big as " + rows.format(1, 1))
    source = {
        "type": "sql",
        "url": "${WAREHOUSE}",
        "query": "select * from big",
        "cursor": "at",
        "every": "100ms",
    }
    server = serve(
        json.dumps({"sources": [source], "evaluate_every": "100ms"}),
        env={"WAREHOUSE": postgres.url},
    )
    for turn in range(4):
        first, last = 2 + turn * 300_000, 1 + (turn + 1) * 300_000
        execute(postgres.url, "insert into big " + rows.format(first, last))
        wait_for(lambda first=first: served(server) > first)
        if turn % 2:
            server.stop(signal.SIGKILL)
            server.start()
        else:
            postgres.kill()
            wait_for(lambda: re.search(r"streameval_source_up\S+ 0", server.metrics()))
            postgres.start()
        wait_for(lambda last=last: served(server) >= last)
    time.sleep(1)
    assert served(server) == last
    assert PASSWORD not in server.log + server.metrics()


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("sqlite:///loans.db", "sqlite:////etc/monitor/loans.db"),
        (
            "sqlite+pysqlite:///db/a.db?timeout=3",
            "sqlite+pysqlite:////etc/monitor/db/a.db?timeout=3",
        ),
        ("sqlite:////srv/loans.db", "sqlite:////srv/loans.db"),
        ("sqlite:///${LOANS}", "sqlite:///${LOANS}"),
        ("postgresql:///loans", "postgresql:///loans"),
    ],
)
def test_a_relative_sqlite_file_starts_at_the_folder_of_the_configuration(written, meant):
    source = {"type": "sql", "url": written, "query": "select 1", "cursor": "at"}
    assert parse({"sources": [source]}, Path("/etc/monitor")).sources[0].url == meant

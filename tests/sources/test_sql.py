"""The SQL source, on real databases. Rows with no id would show any repeat."""

import json
import logging
import random
import re
import signal
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from threading import Event

import pytest
import sqlalchemy as sa

from streameval.config.load import parse
from streameval.errors import StoreUnavailable, StreamevalError
from streameval.events.validate import Decoded
from streameval.ingest.submissions import Submission
from streameval.readers import database as databases
from streameval.sources import build
from streameval.sources.sql.cursors import stored
from streameval.sources.sql.progress import Position
from tests.databases import PASSWORD, execute
from tests.monitor.rig import HOUR, START, Rig
from tests.programs import wait_for
from tests.sources.feeds import counted, running, served

NOON = datetime(2026, 2, 1, 12)
MANY = 40  # more rows than the small pages of these tests read again
every_database = pytest.mark.parametrize(
    "database", ["sqlite", "postgres", "mariadb"], indirect=True
)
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
    feed.add(*range(-40, 20))
    feed.poll()
    feed.rig.reload(sources=[feed.rig.settings["sources"][0] | {"lookback": 100}])
    feed.add(20)
    assert feed.poll() == feed.poll() == 61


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


@pytest.mark.slow
@every_database
@pytest.mark.parametrize("zone", [-11, 0, 8])
@pytest.mark.parametrize(
    ("kind", "spelling"),
    [("timestamp", "%Y-%m-%d %H:%M:%S"), ("date", "%Y-%m-%d"), ("text", "%Y-%m-%dT%H:%M:%S")],
)
def test_rows_some_hours_ahead_hide_no_later_one(database, kind, spelling, zone):
    feed = Feed(database, kind, lookback="5m")
    feed.rig.time += (8 - zone) * HOUR  # 20:00 by the clock of the rows

    def clock(hours_ahead):
        moment = datetime.fromtimestamp(feed.rig.time + (zone + hours_ahead) * HOUR, UTC)
        return moment.strftime(spelling)

    feed.add(*[clock(-100)] * MANY, clock(0), *[clock(8)] * MANY)
    for count in range(1, 4):
        feed.rig.time += 3 * HOUR
        feed.add(clock(0))
        assert feed.poll() == feed.poll() == 2 * MANY + 1 + count


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_transaction_that_many_rows_overtake_is_read(database):
    feed = Feed(database, "timestamptz")
    feed.add(*(datetime.fromtimestamp(START - second, UTC) for second in range(MANY)))
    feed.poll()
    feed.add(datetime.fromtimestamp(START - HOUR / 2, UTC))
    assert feed.poll() == feed.poll() == MANY + 1


@pytest.mark.slow
@every_database
@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("bigint", lambda n: n),
        ("text", lambda n: f"{'aBcDeFgHiJkLm'[n // 10]}{n:03}"),  # MariaDB ignores the case
        ("timestamp", lambda n: str(NOON + timedelta(minutes=n))),
        ("bytes", lambda n: n.to_bytes(8)),
    ],
)
def test_by_default_a_row_that_commits_late_is_read_once(database, kind, value):
    if kind == "bytes":
        kind = "bytea" if "postgres" in database else "binary(8)"
    elif kind == "text" and "mysql" not in database:
        value = "row-{:03}".format
    feed = Feed(database, kind)
    feed.add(value(129))  # far above the others
    for first in range(0, 120, 15):
        feed.add(*map(value, range(first + 1, first + 15)))
        feed.poll()
        feed.add(value(first))
        assert feed.poll() == feed.poll() == first + 16
    kept = feed.rig.engine.positions(Position, "sql:").values()
    assert sum(len(position.hashes) for position in kept) < 8 * MANY


@pytest.mark.parametrize(
    ("database", "kind", "odd"),
    [
        ("postgres", "timestamptz", ["infinity", "-infinity", "12026-01-01", "0044-03-15 BC"]),
        ("postgres", "timestamp", ["infinity", "9999-12-31 23:59:59", "0001-01-01"]),
        ("postgres", "date", ["infinity", "-infinity", "12026-01-01"]),
        ("postgres", "float", ["infinity", "-infinity", "nan"]),
        ("postgres", "numeric", ["infinity", "nan"]),
        ("mariadb", "datetime", ["0000-00-00", "2026-02-00", "9999-12-31 23:59:59"]),
        ("mariadb", "datetime not null", ["0000-00-00"]),
        ("sqlite", "text", ["0000-00-00", "infinity", None]),
    ],
    indirect=["database"],
)
def test_a_cursor_that_is_no_time_or_number_counts_once_and_hides_nothing(database, kind, odd):
    feed = Feed(database, kind)
    is_number = kind in ("float", "numeric")
    feed.add(*odd * MANY)
    for day in range(1, 4):
        feed.add(*[day if is_number else f"2026-02-0{day}"] * MANY)
        assert feed.poll() == feed.poll() == (len(odd) + day) * MANY


def test_a_column_for_each_class_counts_before_its_label(database):
    feed = Feed(database, query="select score as p_a, 1 - score as p_b, null as label, at from t")
    feed.rig.reload(**feed.rig.settings, fields={"score": "p_"}, defaults={"classes": ["a", "b"]})
    feed.add(1)
    feed.poll()
    assert feed.rig.counts() == (0, 0, 2)


@every_database
def test_rows_with_no_cursor_count_once(database):
    feed = Feed(database)
    feed.add(None, None, 1)
    execute(database, "insert into t values (0.9, null, null), (null, null, null)")
    assert feed.poll() == feed.poll() == 3
    execute(database, "update t set label = 0, at = 2 where score > 0.8")
    feed.add(None)
    feed.poll()
    assert (feed.rig.counts(), feed.rig.engine.recent_rejections()) == ((4, 1, 0), [])


@every_database
def test_a_row_with_no_id_does_not_count_again_when_it_gets_its_cursor(database):
    feed = Feed(database)
    feed.add(*[None] * 6)
    feed.add(*[None] * 3, score=0.7)
    assert feed.poll() == 9
    execute(database, "update t set at = 1 where score < 0.6")
    assert feed.poll() == feed.poll() == 9
    feed.add(2, score=0.7)  # another row, which equals three that have no cursor
    feed.poll()
    assert feed.poll() == feed.poll() == 10


def test_a_prediction_whose_time_is_the_cursor_waits_for_it(database, caplog):
    query = "select score as id, score, label, at as timestamp from t"
    feed = Feed(database, "timestamp", query=query, cursor="timestamp")
    feed.add(None)
    assert feed.poll() == 0
    assert "they have no timestamp, and count once they do" in caplog.text
    execute(database, "update t set at = '2026-02-01 00:00:00'")
    feed.poll()
    (posted := Rig()).send({"score": 0.5, "label": 1, "timestamp": "2026-02-01T00:00:00Z"})
    posted.time = feed.rig.time
    assert feed.rig.results() == posted.results()


@every_database
def test_a_label_with_no_cursor_does_not_replace_one_that_has_one(database):
    feed = Feed(database, query="select cast(score as char(9)) as id, label, at from t")
    feed.rig.send({"id": "0.5", "score": 0.9}, {"id": "0.25", "score": 0.1})
    feed.add(1)
    feed.poll()
    execute(database, "insert into t values (0.5, 0, null), (0.25, 0, null)")
    feed.poll()
    assert feed.rig.counts() == (1, 1, 0)


@pytest.mark.parametrize(("columns", "missed"), [("*, score as id", 0), ("*", 1)])
def test_a_position_that_release_0_2_left_ahead_of_the_clock_comes_back(database, columns, missed):
    """With no id, a row that it has passed cannot be told from one that it has read."""
    feed = Feed(database, "timestamptz", query=f"select {columns} from t")

    def add(hours_ahead, score):
        feed.add(datetime.fromtimestamp(START + hours_ahead * HOUR, UTC).isoformat(), score=score)

    add(-0.5, 0.1)
    feed.poll()
    ((key, read),) = feed.rig.engine.positions(Position, "sql:").items()
    ahead = datetime.fromtimestamp(START + 8 * HOUR, UTC)
    ahead = ahead if "postgres" in database else ahead.isoformat()
    start = Position(stored(ahead), columns=read.columns)
    positions = {key: None, f"{key.rpartition(':')[0]}:start": start}
    feed.rig.engine.commit([Submission(Decoded(), "", positions=positions)])
    add(-0.1, 0.2)
    assert feed.poll() == 2 - missed
    add(0, 0.3)
    assert feed.poll() == feed.poll() == 3 - missed


@pytest.mark.parametrize("database", ["mariadb"], indirect=True)
@pytest.mark.parametrize("zone", ["+08:00", "-03:30", "system"])
def test_a_mysql_timestamp_is_its_moment_in_any_zone(database, zone):
    execute(database, f"set global time_zone = '{zone}'")
    feed = Feed(database, "timestamp(3)", query="select *, at as timestamp from t")
    summer, winter = START - 200 * 24 * HOUR, START - 60.25
    for count, moment in enumerate([summer, winter], 1):
        execute(database, f"insert into t values (0.5, 1, from_unixtime({moment}))")
        assert feed.poll() == count
    result = feed.rig.result()
    assert (result.start.timestamp(), result.end.timestamp()) == (summer, winter)


@pytest.mark.parametrize(
    ("database", "lock"),
    [("postgres", "lock table t"), ("mariadb", "lock tables t write")],
    indirect=["database"],
)
def test_a_query_behind_a_lock_is_down_until_it_is_answered(database, lock, caplog):
    feed = Feed(database, every="100ms")
    feed.add(1)

    def is_down_a_minute_later():
        feed.rig.time += 60
        return not source.health().up

    with running(feed.rig) as source:
        wait_for(lambda: source.health().lag == 0)
        with sa.create_engine(database, poolclass=sa.NullPool).begin() as locker:
            locker.exec_driver_sql(lock)
            locker.exec_driver_sql("insert into t values (0.5, 1, 2)")
            wait_for(is_down_a_minute_later, 10)
            assert (source.health().lag, "look for a lock" in caplog.text) == (None, True)
        wait_for(lambda: source.health().up and counted(feed.rig) == 2)


@pytest.mark.parametrize("columns", ["*", "at as id, t.*"])
def test_a_table_that_is_polled_in_the_middle_of_a_reload_repeats_no_row(database, columns):
    feed = Feed(database, query=f"select {columns} from t")
    feed.add(*range(10))
    feed.poll()
    execute(database, "delete from t")
    for part in (range(5), range(5, 11)):
        feed.add(*part)
        feed.poll()
    assert [batch.events for batch in feed.rig.engine.batches()] == [1, 10]
    assert feed.rig.feed().join["duplicate"] == 0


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
    feed.rig.maintain()
    assert (newest.events, feed.poll()) == (9, 10)


def test_outcomes_join_are_corrected_and_may_not_be_known_yet(database):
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
    feed.rig.send({"id": 3, "score": 0.5})
    assert feed.rig.counts() == (1, 2, 0)  # its label has no cursor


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
        "mssql+pymssql://u:hunter2@h/d",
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

import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

from streameval.errors import StreamevalError
from streameval.storage.store import Store
from tests.programs import Server, run
from tests.server.asking import PAIR, counts, files, ndjson, refusal


@pytest.fixture(scope="module")
def crashed(tmp_path_factory):
    """A state with 3,000 ids in its file, and as many more in its log."""
    server = Server(tmp_path_factory.mktemp("crashed"))
    for model, how in (("older", signal.SIGTERM), ("newer", signal.SIGKILL)):
        server.start().post(ndjson({"id": n, "score": n} for n in range(3000)), model=model)
        server.stop(how)
    return server.folder / ".streameval"


@pytest.fixture
def state(crashed, tmp_path):
    return shutil.copytree(crashed, tmp_path / ".streameval") / "state.sqlite"


def execute(path, sql):
    """Also moves the log into the file."""
    with closing(sqlite3.connect(path)) as db:
        db.executescript(sql)


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])


def cut_without_log(path):
    execute(path, "PRAGMA wal_checkpoint")
    cut(path, -1)


def foreign(path):
    shutil.rmtree(path.parent)
    path.parent.mkdir()
    execute(path, "CREATE TABLE customers (name)")


def newer_in_log(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
        uncheckpointed = files(path.parent)
    for name, content in uncheckpointed.items():
        path.with_name(name).write_bytes(content)


DAMAGE = {
    "empty": (lambda path: cut(path, 0), "cut short"),
    "cut_with_log": (lambda path: cut(path, -10 * 4096), "cut short"),
    "cut_without_log": (cut_without_log, "cut short"),
    "only_log": (lambda path: path.unlink(), "is missing"),
    "text": (lambda path: path.write_text("score,label\n" * 100), "not streameval's"),
    "foreign": (foreign, "not streameval's"),
    "newer": (lambda path: execute(path, "PRAGMA user_version = 99"), "newer format 99"),
    "newer_in_log": (newer_in_log, "newer format 99"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_an_unusable_state_is_refused_by_name_and_left_untouched(state, name):
    damage, words = DAMAGE[name]
    damage(state)
    before = files(state.parent)
    with pytest.raises(StreamevalError, match=words) as refused:
        Store(state.parent)
    assert str(state) in str(refused.value)
    assert files(state.parent) == before


def test_serve_says_so_in_one_line(state, tmp_path):
    cut(state, 8192)
    line = refusal(run("serve", "--listen", "127.0.0.1:0", cwd=tmp_path))
    assert "state.sqlite is damaged" in line


def test_a_crash_while_sqlite_empties_its_log_is_not_taken_for_damage(state, tmp_path):
    finished = shutil.copytree(state.parent, tmp_path / "finished") / state.name
    execute(finished, "PRAGMA wal_checkpoint")
    assert finished.stat().st_size > state.stat().st_size
    with state.open("r+b") as file:  # the first page, which gives the new size, is written first
        file.write(finished.read_bytes()[:4096])
    server = Server(tmp_path).start()
    try:
        server.post(PAIR, model="newer")
        assert (counts(server, "older"), counts(server, "newer")) == ((0, 0, 3000), (1, 1, 3000))
    finally:
        server.stop(signal.SIGKILL)

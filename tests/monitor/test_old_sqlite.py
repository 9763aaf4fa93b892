"""Our statements on the oldest SQLite that we accept. `.ci/run` installs it as sqlite3-oldest."""

import sqlite3
import subprocess

from tests.monitor.rig import DAY, Rig
from tests.programs import program


def test_the_oldest_sqlite_runs_every_statement(monkeypatch):
    shell, statements, connect = program("sqlite3-oldest"), {}, sqlite3.connect

    class Recording(sqlite3.Connection):
        def execute(self, sql, *values):
            statements[sql] = None
            return super().execute(sql, *values)

        def executescript(self, sql):
            statements[sql] = None
            return super().executescript(sql)

    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, **k, factory=Recording))
    rig = Rig()
    rig.send({"id": 1, "score": 0.5}, {"id": 2, "label": 1}, {"score": "?"}, key=("key", "digest"))
    rig.send({"id": 1, "label": 1}, {"id": 2, "score": 0.5}, positions={"file:log": None})
    rig.engine.checkpoint()
    rig.send((0.5, 1), batch="b")
    rig.engine.batches()
    rig.engine.undo("b")
    rig.reload(defaults={"keep_events": "1d"})
    for _ in range(3):
        rig.time += 40 * DAY
        rig.maintain()
    rig.reload(defaults={"threshold": 0.4})
    rig.maintain()
    rig.engine.reset("default")

    script = "".join(f"{sql};\n" for sql in statements if sql not in ("BEGIN", "COMMIT"))
    assert "ON CONFLICT" in script
    script = script.replace("INSERT INTO panes", "REPLACE INTO panes")  # every value is 0 here
    done = subprocess.run(
        shell, input=script.replace("?", "0"), capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, "")

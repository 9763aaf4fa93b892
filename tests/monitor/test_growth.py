"""With the clock stopped and nobody reading, only its size can bound a backlog."""

import sqlite3
import tracemalloc
from contextlib import closing, contextmanager

import httpx
import pytest

from streameval import Monitor
from streameval.monitor import engine
from streameval.server.run import Service
from tests.monitor.rig import START, Rig
from tests.programs import wait_for
from tests.server.asking import ndjson

MIB = 1 << 20


@pytest.mark.slow
def test_memory_is_bounded_when_commits_outrun_evaluation_and_sealing(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "_BEHIND_BYTES", 2 * MIB)
    import polars  # noqa: F401 - its import is no growth

    rig, held = Rig(tmp_path), []
    submission = rig.submission([{"score": n % 100, "label": n % 2} for n in range(50_000)])
    tracemalloc.start()
    try:
        for _ in range(50):
            rig.engine.submit(submission)
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert max(held) < 15 * MIB
    assert rig.counts() == (1_250_000, 1_250_000, 0)


@contextmanager
def library(folder, settings, events):
    with Monitor({"state_dir": str(folder), **settings}, clock=lambda: START) as monitor:
        yield lambda: monitor.observe_many(events).accepted


@contextmanager
def server(folder, settings, events):
    rig, body = Rig(folder, listen="127.0.0.1:0", **settings), ndjson(events)
    service = Service(rig.engine.config)
    stop = service.start(rig.engine)
    try:
        with httpx.Client(base_url=service.url, timeout=60, trust_env=False) as http:
            yield lambda: http.post("/api/v1/events", content=body).json()["accepted"]
    finally:
        stop()
        rig.engine.close()


def journal_bytes(folder):
    with closing(sqlite3.connect(f"file:{folder}/state.sqlite?mode=ro", uri=True)) as db:
        return db.execute(
            "SELECT total(length(changes)) FROM journal WHERE kind = 'changes'"
        ).fetchone()[0]


@pytest.mark.slow
@pytest.mark.parametrize("opened", [library, server])
def test_a_journal_of_64_mib_is_emptied_without_waiting_for_the_minute(opened, tmp_path):
    # Columns that vary take the most room, so the fewest events are needed.
    events = [
        {"score": n % 100, "sample_weight": 1 + n % 2, "timestamp": START - n % 2 * 86400}
        | dict.fromkeys("abc", "xy"[n % 2])
        for n in range(50_000)
    ]
    with opened(tmp_path, {"defaults": {"segments": list("abc")}}, events) as send:
        sizes = [0]
        while max(sizes) == sizes[-1] < 64 * MIB:
            assert send() == len(events)
            sizes.append(journal_bytes(tmp_path))
            assert len(sizes) < 100
        assert max(sizes) > 16 * MIB  # a checkpoint at each commit would be a fault too
        # What arrives during a checkpoint stays, and how much that is depends on the machine.
        wait_for(lambda: journal_bytes(tmp_path) < max(sizes), 30)

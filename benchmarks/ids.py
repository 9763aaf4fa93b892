"""The join, with three million random ids waiting, against a plain SQLite table keyed by the id."""

import sqlite3
import time
import uuid
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.samples import ndjson, scored
from benchmarks.serving import serving

WAITING, MEASURED, ROWS = 3_000_000, 600_000, 10_000
# As durable as ours, and with a cache of 128 MiB.
PEER = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -131072;
CREATE TABLE events (id TEXT PRIMARY KEY, score REAL, time REAL, label INTEGER);
"""
PREDICT = "INSERT OR IGNORE INTO events VALUES (?, ?, ?, NULL)"
LABEL = "UPDATE events SET label = ? WHERE id = ?"


def parts(values):
    return [values[start : start + ROWS] for start in range(0, len(values), ROWS)]


def predictions(ids):
    return (ndjson(id=own, score=scored(ROWS, seed)[1]) for seed, own in enumerate(parts(ids)))


def rate(server, bodies):
    start = time.perf_counter()
    server.load(bodies, 4)
    return len(bodies) * ROWS / (time.perf_counter() - start)


def peer_rates(waiting, new, labelled):
    """In this process, with no HTTP, no decoding and no metrics."""
    with TemporaryDirectory() as folder, closing(sqlite3.connect(Path(folder, "peer"))) as db:
        db.executescript(PEER)
        with db:
            db.executemany(PREDICT, ((each, 0.5, time.time()) for each in waiting))
        rows = [(each, 0.5, time.time()) for each in new], [(1, each) for each in labelled]
        for sql, own in zip((PREDICT, LABEL), rows, strict=True):
            start = time.perf_counter()
            for batch in parts(own):
                with db:
                    db.executemany(sql, batch)
            yield len(own) / (time.perf_counter() - start)


def run():
    chance = np.random.default_rng(0)
    ids = [str(uuid.UUID(bytes=chance.bytes(16), version=4)) for _ in range(WAITING + MEASURED)]
    waiting, new = ids[:WAITING], ids[WAITING:]
    labelled = [ids[each] for each in chance.permutation(WAITING)[:MEASURED]]
    labels = [ndjson(id=own, label=chance.integers(2, size=ROWS)) for own in parts(labelled)]
    with serving() as server:
        server.load(predictions(waiting), 4)
        ours = [rate(server, list(predictions(new)))]
        size = server.state_megabytes() * 1e6
        ours.append(rate(server, labels))
        peak = server.peak_megabytes()
        server.kill()
        start = time.perf_counter()
        server.start()
        server.wait_until_ready()
        server.get("/-/ready")
        ready = time.perf_counter() - start
        assert server.gauge("join_waiting") == WAITING
        assert server.gauge('join_total.*"joined"') == MEASURED
    theirs = peer_rates(waiting, new[: MEASURED // 3], labelled[: MEASURED // 3])
    for name, fast, slow in zip(("predictions", "labels"), ours, theirs, strict=True):
        yield f"{name}: {fast / slow:.1f}x the table ({fast:,.0f} against {slow:,.0f} a second)"
    yield f"{size / len(ids):.0f} bytes of state an event; peak resident {peak:.0f} MB"
    yield f"ready {ready:.1f} s after SIGKILL"

"""The join, with three million random ids waiting on disk."""

import time
import uuid

import numpy as np

from benchmarks.samples import ndjson, scored
from benchmarks.serving import serving

WAITING, MEASURED, ROWS = 3_000_000, 300_000, 10_000


def ids(numbers):
    """UUIDs, which land all over the index as real ones do."""
    return [str(uuid.uuid5(uuid.NAMESPACE_OID, str(number))) for number in numbers]


def predictions(start, stop):
    for first in range(start, stop, ROWS):
        yield ndjson(id=ids(range(first, first + ROWS)), score=scored(ROWS, first)[1])


def rate(server, bodies):
    start = time.perf_counter()
    server.load(bodies, 4)
    return len(bodies) * ROWS / (time.perf_counter() - start)


def run():
    chance = np.random.default_rng(0)
    chosen = np.split(chance.permutation(WAITING)[:MEASURED], MEASURED // ROWS)
    labels = [ndjson(id=ids(each), label=chance.integers(2, size=ROWS)) for each in chosen]
    more = list(predictions(WAITING, WAITING + MEASURED))
    with serving() as server:
        server.load(predictions(0, WAITING), 4)
        rates = rate(server, more), rate(server, labels)
        yield (
            f"with {WAITING:,} ids waiting: {rates[0]:,.0f} predictions/s, {rates[1]:,.0f} "
            f"labels/s; peak resident {server.peak_megabytes():.0f} MB; "
            f"{server.state_megabytes('*.sqlite') * 1e6 / (WAITING + MEASURED):.0f} bytes an id"
        )
        server.kill()
        start = time.perf_counter()
        server.start()
        server.wait_until_ready()
        server.get("/-/ready")
        yield f"ready {time.perf_counter() - start:.1f} s after SIGKILL"
        assert server.gauge("join_waiting") == WAITING
        assert server.gauge('join_total.*"joined"') == MEASURED

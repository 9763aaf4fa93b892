"""A rebuild with three segment fields, of one and of ten million kept events."""

import signal
import time

import numpy as np

from benchmarks.samples import ndjson, scored
from benchmarks.serving import serving

ROWS, VALUES = 10_000, {"channel": 4, "product": 12, "region": 30}
CONFIG = "evaluate_every: 1s\ndefaults: {{{}: [channel, product, region]}}"


def bodies(count, with_ids):
    """Labelled predictions, made over the last 30 days."""
    times = np.linspace(time.time() - 30 * 86400, time.time(), count * ROWS).reshape(count, ROWS)
    for seed in range(count):
        chance, (labels, scores) = np.random.default_rng(seed), scored(ROWS, seed)
        more = {name: chance.integers(size, size=ROWS) for name, size in VALUES.items()}
        if with_ids:
            more["id"] = [chance.bytes(16).hex() for _ in range(ROWS)]
        yield ndjson(score=scores, label=labels, timestamp=times[seed], **more)


def rebuilt(events, with_ids):
    with serving(CONFIG.format("features")) as server:
        server.load(bodies(events // ROWS, with_ids), 2)
        server.process.send_signal(signal.SIGTERM)
        server.process.wait()
        (server.folder / "config.yaml").write_text(CONFIG.format("segments"))
        server.start()
        server.wait_until_ready()
        start = time.perf_counter()
        server.wait(lambda: ": rebuilt" in server.log.read_text())
        whole, *segments = server.get("/api/v1/report?window=all").json()["results"]
        seconds = time.perf_counter() - start
        assert whole["complete"]
        assert sum(each["positives"] + each["negatives"] for each in segments) == 3 * events
        return f"{events / seconds:,.0f} events/s in {server.peak_megabytes():.0f} MB"


def run():
    for with_ids in (False, True):
        small, large = (rebuilt(events, with_ids) for events in (10**6, 10**7))
        kind = "with" if with_ids else "without"
        yield f"{kind} ids: 1 million at {small}; 10 million at {large}"

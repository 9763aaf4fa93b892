"""The default limits reached: 200 models and 1,000 segments, all busy, with every pane full."""

import math
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle

import numpy as np

from benchmarks.samples import ndjson, scored
from benchmarks.serving import serving

MODELS, VALUES, ROWS = 200, 5, 10_000
SEGMENT_SERIES = 4 * MODELS * VALUES  # of one metric, in four windows


def events(models, seed, **more):
    labels, scores = scored(len(models), seed)
    regions = np.random.default_rng(seed).integers(VALUES, size=len(models))
    return ndjson(model=models, region=regions, score=scores, label=labels, **more)


def filling():
    """For each model, 5,000 events in each pane of the 24h and 1h windows."""
    seeds = count()
    for width in (8640, 360):
        for model in range(MODELS):
            ages = np.repeat(np.arange(11) * width, 5000)
            times = (time.time() - ages).astype(np.int64)
            yield events(np.full(len(ages), model), next(seeds), timestamp=times)


def paced(bodies, rate, is_over):
    began = time.monotonic()
    for number, body in enumerate(cycle(bodies)):
        time.sleep(max(began + number * ROWS / rate - time.monotonic(), 0))
        if is_over():
            return
        yield body


def under_load(server, bodies, rate):
    """For long enough to hold a checkpoint, and three evaluations that began under this load."""
    began, scrapes, evaluations = time.monotonic(), [], {}

    def is_over():
        return time.monotonic() > began + 70 and len(evaluations) >= 5

    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(server.load, paced(bodies, rate, is_over), 1)
        while not load.done():
            time.sleep(1)
            start = time.perf_counter()
            page = server.get("/metrics").content
            scrapes.append(1e3 * (time.perf_counter() - start))
            when, duration = re.findall(rb"\nstreameval_last_evaluation_\w+ (\S+)", page)
            evaluations[when] = float(duration)
    assert page.count(b"\nstreameval_segment_ks{") == SEGMENT_SERIES
    waits, durations = load.result(), list(evaluations.values())[2:]
    seconds = time.monotonic() - began
    return (
        f"at {len(waits) * ROWS / seconds:,.0f} events/s, median (longest): an evaluation "
        f"{statistics.median(durations):.1f} ({max(durations):.1f}) s, a scrape of "
        f"{len(page) / 1e6:.1f} MB {statistics.median(scrapes):.0f} ({max(scrapes):.0f}) ms, "
        f"a post {statistics.median(waits):.2f} ({max(waits):.1f}) s"
    )


def at_rest(server, bodies):
    """Every model gets events just after an evaluation, so that the next has no post beside it."""
    durations = []
    for body in bodies[:5]:
        last = server.gauge("last_evaluation_timestamp")
        server.wait(lambda: server.gauge("last_evaluation_timestamp") > last, 0.5)  # noqa: B023
        durations.append(server.gauge("last_evaluation_duration"))
        server.load([body], 1)
    # Each page has the duration of the evaluation before its own.
    return f"with no posts beside it, an evaluation {statistics.median(durations[2:]):.2f} s"


def run():
    busy = [events(np.arange(ROWS) % MODELS, seed) for seed in range(1000, 1100)]
    with serving("defaults: {segments: [region]}") as server:
        server.load(filling(), 2)
        server.get("/api/v1/report?model=0&window=all")
        yield at_rest(server, busy)
        yield under_load(server, busy, rate=100_000)
        yield "flat out, " + under_load(server, busy, rate=math.inf)
        yield f"peak resident {server.peak_megabytes():.0f} MB"
        server.kill()
        start = time.perf_counter()
        server.start()
        server.wait_until_ready()
        server.load(busy[:1], 1)
        ready = time.perf_counter() - start
        assert server.get("/metrics").content.count(b"\nstreameval_segment_ks{") == SEGMENT_SERIES
        yield (
            f"after SIGKILL, a batch is taken in {ready:.1f} s, "
            f"and the gauges are back in {time.perf_counter() - start:.1f} s"
        )

"""The default limits reached: 200 models and 1,000 segments, all busy, with every pane full."""

import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle, takewhile

import numpy as np

from benchmarks.samples import ndjson, scored
from benchmarks.serving import serving

MODELS, VALUES, ROWS = 200, 5, 10_000
SECONDS = 75  # long enough to hold a checkpoint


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


def run():
    busy = [events(np.arange(ROWS) % MODELS, seed) for seed in range(1000, 1040)]
    with serving("defaults: {segments: [region]}") as server, ThreadPoolExecutor(1) as pool:
        server.load(filling(), 2)
        server.get("/api/v1/report?model=0&window=all")
        end = time.monotonic() + SECONDS
        load = pool.submit(server.load, takewhile(lambda _: time.monotonic() < end, cycle(busy)), 2)
        scrapes, evaluations = [], {}
        while not load.done():
            time.sleep(1)
            start = time.perf_counter()
            page = server.get("/metrics").content
            scrapes.append(time.perf_counter() - start)
            found = re.findall(rb"\nstreameval_last_evaluation_\w+ (\S+)", page)
            evaluations[found[0]] = float(found[1])
        waits, durations = load.result(), list(evaluations.values())[1:]
        assert page.count(b"\nstreameval_segment_ks{") == 4 * MODELS * VALUES
        yield (
            f"an evaluation: median {statistics.median(durations):.1f} s, longest "
            f"{max(durations):.1f} s, of {len(durations)}"
        )
        yield (
            f"a scrape of {len(page) / 1e6:.1f} MB: median {1e3 * statistics.median(scrapes):.0f} "
            f"ms, longest {1e3 * max(scrapes):.0f} ms"
        )
        yield f"peak resident {server.peak_megabytes():.0f} MB"
        yield (
            f"ingestion meanwhile, flat out: {len(waits) * ROWS / SECONDS:,.0f} events/s; a "
            f"request waits a median {1e3 * statistics.median(waits):.0f} ms, at most {max(waits):.1f} s"
        )
        server.kill()
        start = time.perf_counter()
        server.start()
        server.wait_until_ready()
        yield f"ready {time.perf_counter() - start:.1f} s after SIGKILL"

"""The vintages of ten million kept predictions with ids, while posts go on."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.samples import ndjson
from benchmarks.serving import serving

ROWS, POSTS, DAY = 10_000, 1000, 86400
CONFIG = "fields: {label_time: known}\ndefaults: {missing_label: negative, outcome_window: 120d}"


def bodies():
    """A year of predictions. The 2% that are positive are reported within 120 days."""
    now = time.time()
    times = np.linspace(now - 365 * DAY, now, POSTS * ROWS).reshape(POSTS, ROWS)
    for seed in range(POSTS):
        chance = np.random.default_rng(seed)
        ids, is_bad = np.arange(ROWS) + seed * ROWS, chance.random(ROWS) < 0.02
        yield ndjson(id=ids, score=chance.normal(1.5 * is_bad), timestamp=times[seed])
        known = times[seed] + chance.uniform(0, 120 * DAY, ROWS)
        if (is_known := is_bad & (known < now)).any():
            yield ndjson(
                id=ids[is_known], label=np.ones(is_known.sum(), int), known=known[is_known]
            )


def run():
    with serving(CONFIG) as server, ThreadPoolExecutor() as pool:
        server.load(bodies(), 1)
        start, waits = time.perf_counter(), []
        answer = pool.submit(server.get, "/api/v1/vintages")
        while not answer.done():
            waits += server.load([ndjson(score=np.random.default_rng(0).normal(size=1000))], 1)
            time.sleep(0.1)
        seconds, cohorts = time.perf_counter() - start, answer.result().json()["cohorts"]
        assert sum(cohort["predictions"] for cohort in cohorts) >= POSTS * ROWS
        yield (
            f"{len(cohorts)} cohorts in {seconds:.1f} s; the monitor's peak was "
            f"{server.peak_megabytes():.0f} MB; the slowest post took {1000 * max(waits):.0f} ms"
        )

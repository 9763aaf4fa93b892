"""What tokens, a pair and an erasure cost."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from benchmarks.crowd import MODELS, events
from benchmarks.samples import ndjson, race, scored
from benchmarks.serving import SECRET, serving
from streameval import Client

ROWS, EVENTS, ERASED, POSTS_A_SECOND = 10_000, 10_000_000, 1000, 20
PLAIN = f"evaluate_every: 1h\nlimits: {{models: {MODELS + 1}}}\n"
PATTERNS = ["default", *(f"{digit}*" for digit in range(10))]
GUARDED = f"{PLAIN}tokens: [{{name: team, secret: {SECRET}, can: admin, models: {PATTERNS}}}]"


def scoped():
    """A token that has all of 200 models by patterns, against a monitor with no tokens."""
    rows = ndjson(**dict(zip(("label", "score"), scored(ROWS), strict=True))).splitlines()
    with serving(PLAIN) as free, serving(GUARDED) as guarded:
        crowd = [events(np.arange(ROWS) % MODELS, seed) for seed in range(5)]
        for work, do in {
            "batches of 10,000": lambda it: it.load([b"\n".join(rows)] * 40, 4),
            "batches of 500": lambda it: it.load([b"\n".join(rows[:500])] * 200, 1),
            "single events": lambda it: it.load(rows[:4000], 64),
            "requests over 200 models": lambda it: it.load(crowd * 3, 1),
            "a report of 200 models": lambda it: it.get("/api/v1/report"),
            "the page of a model": lambda it: [it.get("/?model=default") for _ in range(5)],
        }.items():
            (plain, _), (ours, _) = race(partial(do, free), partial(do, guarded), rounds=11)
            yield f"{work}, with a token for some models: {ours / plain:.2f} times the time"


def paired():
    def observe(client):
        for number in range(2000):
            client.observe(model="credit", id=number, score=0.5)

    with serving() as first, serving() as second:
        clients = Client(first.url), Client([first.url, second.url])
        times = race(*(partial(observe, client) for client in clients), rounds=9)
        for client in clients:
            client.close(60)
    alone, pair = (seconds / 2000 * 1e6 for seconds, _ in times)
    yield f"Client.observe: {alone:.1f} µs for one monitor, and {pair:.1f} µs for a pair"


def with_ids(first, size):
    labels, scores = scored(size, first)
    ids = [f"loan-{number}" for number in range(first, first + size)]
    return ndjson(id=ids, score=scores, label=labels, channel=np.arange(size) % 5)


def erasure():
    with serving("defaults: {segments: [channel]}") as monitor, ThreadPoolExecutor(1) as pool:
        monitor.load((with_ids(first, ROWS) for first in range(0, EVENTS, ROWS)), 2)
        chosen = np.random.default_rng(0).choice(EVENTS, ERASED, replace=False)
        asked = {"model": "default", "ids": [f"loan-{number}" for number in chosen]}
        began, waits = time.perf_counter(), []
        erasing = pool.submit(monitor.http.post, f"{monitor.url}/api/v1/erasures", json=asked)
        while not erasing.done():
            waits += monitor.load([with_ids(EVENTS + 500 * len(waits), 500)], 1)
            time.sleep(max(began + len(waits) / POSTS_A_SECOND - time.perf_counter(), 0))
        seconds, erased = time.perf_counter() - began, erasing.result().json()["events"]
        (result, *_) = monitor.get("/api/v1/report?window=all").json()["results"]
        assert result["positives"] + result["negatives"] == EVENTS - ERASED + 500 * len(waits)
    yield (
        f"erasing {erased:,} of {EVENTS:,} events: {seconds:.0f} s, beside "
        f"{500 * len(waits) / seconds:,.0f} events a second, whose posts took "
        f"{np.median(waits) * 1000:.0f} ms and at most {max(waits):.1f} s"
    )


def run():
    for part in (scoped, paired, erasure):
        yield from part()

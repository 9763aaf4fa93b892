"""Do memory, state and latency level off, and do the counts add up, as everything turns over?"""

import argparse
import statistics
import time
from collections import deque
from itertools import count

import numpy as np

from benchmarks.samples import ndjson, scored
from benchmarks.serving import serving

CONFIG = """
evaluate_every: 1s
defaults:
  segments: [region]
  label_timeout: 45s
  windows: {recent: {last: 10000}, 30s: {span: 30s}, matured: {span: 30s, delay: 20s}, all: {}}
"""
ROWS, TICK, MODELS = 1000, 0.2, 5
LABELLED, STRAY, LATE = 800, 10, 50  # of each tick's rows; labels with no prediction; ticks


def timed(waits, work):
    start = time.perf_counter()
    work()
    waits.append(1e3 * (time.perf_counter() - start))


def soak(minutes):
    with serving(CONFIG) as server:

        def post(body):
            server.http.post(f"{server.url}/api/v1/events", content=body).raise_for_status()

        due, positives, labelled = deque(), 0, 0
        posts, scrapes, pages = [], [], []
        print("minute, resident MB, state MB, and median ms of a post (p99), a scrape and a page")
        began, numbers, reported = time.monotonic(), np.arange(ROWS), 0
        for tick in count():
            if (elapsed := time.monotonic() - began) >= 120 * (reported + 1):
                reported += 1
                print(
                    f"{2 * reported:3} {server.megabytes():6.0f} {server.state_megabytes():6.0f} "
                    f"{statistics.median(posts):6.0f} ({np.percentile(posts, 99):.0f}) "
                    f"{statistics.median(scrapes):6.0f} {statistics.median(pages):6.0f}",
                    flush=True,
                )
                posts, scrapes, pages = [], [], []
            if elapsed >= 60 * minutes:
                break
            labels, scores = scored(ROWS, tick)
            ids, models = numbers + tick * ROWS, numbers % MODELS
            body = ndjson(model=models, id=ids, score=scores, region=numbers % 21)
            due.append((models[:LABELLED], ids[:LABELLED], labels[:LABELLED]))
            body += ndjson(model=models[:STRAY], id=-1 - ids[:STRAY], label=labels[:STRAY])
            if len(due) > LATE:
                models, ids, labels = due.popleft()
                body += ndjson(model=models, id=ids, label=labels)
                positives, labelled = positives + int(labels.sum()), labelled + LABELLED
            timed(posts, lambda body=body: post(body))
            if tick % 10 == 0:
                timed(scrapes, lambda: server.get("/metrics"))
                timed(pages, lambda t=tick: server.get(f"/?model={t // 10 % MODELS}"))
                server.get("/")
            time.sleep(max(began + (tick + 1) * TICK - time.monotonic(), 0))

        server.wait(lambda: time.sleep(1) or not server.gauge("join_waiting"))
        sums = {
            "events_total": tick * (ROWS + STRAY) + labelled,
            'window_events{label="positive".*window="all"': positives,
            'segment_window_events{label="positive".*window="all"': positives,
            'window_events{label="unlabelled".*window="all"': tick * ROWS - labelled,
            'join_total.*"joined"': labelled,
            'join_total.*"expired"': tick * ROWS - labelled,
            'join_total.*"unmatched"': tick * STRAY,
        }
        found = {name: server.gauge(name) for name in sums}
        assert found == sums, (found, sums)
        print(f"The counts add up, over {sums['events_total']:,} events.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    soak(parser.parse_args().minutes)

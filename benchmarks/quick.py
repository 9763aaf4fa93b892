"""The main ratios in three minutes, for this checkout and for the last release."""

import re
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.crowd import MODELS, events
from benchmarks.ingest import PEER, by_peer, counted
from benchmarks.samples import ndjson, race, scored
from benchmarks.serving import ROOT, serving

RELEASE, COMMIT = "0.2.0", "ceacf54628e20846238a70a68106e3e5d98cb645"
ROWS, ROUNDS = 10_000, 3
UPDATE_MANY = """
from benchmarks.library import BATCH, in_batches, race, roc_auc_score, scored
events = scored(64 * BATCH)
(ours, _), (theirs, _) = race(lambda: in_batches(*events), lambda: roc_auc_score(*events), rounds=3)
print(theirs / ours)
"""


@contextmanager
def release():
    """A folder with the release, taken from this repository's history."""
    with TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", COMMIT], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield Path(folder)


@contextmanager
def servers(roots, config=""):
    with ExitStack() as running:
        yield [running.enter_context(serving(config, root=root)) for root in roots]


def seconds(*rivals):
    return [median for median, _ in race(*rivals, rounds=ROUNDS)]


def python(root, *arguments):
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=root, stderr=subprocess.DEVNULL
    )


def line(work, figures, unit, digits=1):
    now, then = (f"{figure:,.{digits}f}{unit}" for figure in figures)
    return f"{work}: {now} ({RELEASE}: {then})"


def library(roots):
    ratios = [float(python(root, "-c", UPDATE_MANY)) for root in roots]
    yield line("update_many, 4 million events, against scikit-learn", ratios, "x")
    command = "-m", "streameval", "evaluate", "examples/loans.csv"
    times = seconds(*(partial(python, root, *command) for root in roots))
    yield line("evaluate examples/loans.csv", times, " s", 2)


def against_the_peer(roots):
    labels, scores = scored(20 * ROWS)
    rows = ndjson(score=scores, label=labels).splitlines()

    def bodies(size, events):
        return [b"\n".join(rows[start : start + size]) for start in range(0, events, size)]

    loads = [  # with how many times more the monitor is given than the peer
        ("batches of 10,000", bodies(ROWS, len(rows)), 4, 8),
        ("batches of 500", bodies(500, len(rows) // 2), 1, 1),
        ("one event a request, 64 connections", bodies(1, ROWS // 2), 64, 1),
    ]
    with servers(roots) as monitors, serving(command=PEER) as peer:
        for work, load, connections, more in loads:
            *ours, theirs = seconds(
                *(partial(counted, monitor, load * more, connections) for monitor in monitors),
                partial(by_peer, peer, load, connections),
            )
            yield line(f"{work}, against the peer", [more * theirs / t for t in ours], "x", 2)


def many_models(roots):
    """A request's time until it is acknowledged. No evaluation runs beside it."""
    seeds = count()

    def request_time(monitor, models, with_ids):
        loads = [
            events(np.arange(ROWS) % models, seed, **(ids(seed) if with_ids else {}))
            for seed in (next(seeds) for _ in range(7))
        ]
        return statistics.median(monitor.load(loads, 1))

    with servers(roots, "evaluate_every: 1h") as monitors:
        for with_ids in (False, True):
            ratios = [
                request_time(monitor, MODELS, with_ids) / request_time(monitor, 1, with_ids)
                for monitor in monitors
            ]
            kind = "with" if with_ids else "without"
            yield line(f"a request over {MODELS} models against one, {kind} ids", ratios, "x")


def ids(seed):
    chance = np.random.default_rng(seed)
    return {"id": [chance.bytes(16).hex() for _ in range(ROWS)]}


def join(roots):
    keys = [ids(seed) for seed in range(30)]
    predictions = [ndjson(score=scored(ROWS, seed)[1], **key) for seed, key in enumerate(keys)]
    labels = [ndjson(label=scored(ROWS, seed)[0], **key) for seed, key in enumerate(keys)]
    rates = []
    for root in roots:
        with serving(root=root) as monitor:
            began = time.perf_counter()
            assert counted(monitor, predictions + labels, 4)["unlabelled"] == 0
            rates.append(2 * len(keys) * ROWS / (time.perf_counter() - began))
    yield line("predictions and labels joined by id", rates, " a second", 0)


def evaluation(roots):
    """Every histogram of the whole of a model is full, and each evaluation has new events."""
    ages = np.tile(np.arange(10) * 360, 1000)
    filling = [
        events(np.full(len(ages), model), model, timestamp=(time.time() - ages).astype(np.int64))
        for model in range(MODELS)
    ]
    durations = []
    for root in roots:
        with serving("{evaluate_every: 1s, defaults: {segments: [region]}}", root=root) as monitor:
            monitor.load(filling, 2)
            durations.append(statistics.median(evaluations(monitor)))
    yield line(f"an evaluation of {MODELS} models and 1,000 segments", durations, " s", 2)


def evaluations(monitor):
    """The seconds of a few. A page gives those of the evaluation before its own."""

    def page_after(earlier):
        pattern = rb"\nstreameval_last_evaluation_\w+ (\S+)"
        when, duration = re.findall(pattern, monitor.get("/metrics").content)
        return when != earlier and (when, float(duration))

    when, durations = None, []
    for seed in range(3 + ROUNDS):
        monitor.load([events(np.arange(ROWS) % MODELS, seed)], 1)
        when, duration = monitor.wait(partial(page_after, when), pause=0.25)
        durations.append(duration)
    return durations[-ROUNDS:]


def run():
    with release() as released:
        for part in (library, against_the_peer, many_models, join, evaluation):
            yield from part([ROOT, released])

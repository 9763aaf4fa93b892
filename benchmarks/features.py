"""What features cost: in an explanation of a million events, and in ingestion."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.files import python
from benchmarks.ingest import counted
from benchmarks.samples import race
from benchmarks.serving import serving

PEER = "import sys, pandas; [pandas.read_csv(path) for path in sys.argv[1:]]"
ROWS = 10_000


def events(size, count, seed, *, broken=False):
    """A fifth of the features are text. If it is `broken`, x0 is stuck in one value of c0."""
    chance = np.random.default_rng(seed)
    numbers = chance.normal(size=(count - count // 5, size))
    texts = chance.integers(6, size=(count // 5, size))
    effects = 0.8 ** np.arange(len(numbers))
    labels = chance.random(size) < 1 / (1 + np.exp(2.5 - effects @ numbers))
    if broken:
        numbers[0, texts[0] == 0] = 3
    columns = {"score": 1 / (1 + np.exp(2.5 - effects @ numbers)), "label": labels.astype(int)}
    columns |= {f"x{n}": each.round(4) for n, each in enumerate(numbers)}
    columns |= {f"c{n}": pl.Series([*"abcdef"]).gather(each) for n, each in enumerate(texts)}
    return pl.DataFrame(columns)


def on_files(folder, size):
    frames = events(size // 2, 50, 0), events(size // 2, 50, 1, broken=True)
    for kind in ("parquet", "csv") if size <= 10**6 else ("parquet",):
        paths = [folder / f"{name}.{kind}" for name in ("before", "after")]
        for frame, path in zip(frames, paths, strict=True):
            getattr(frame, f"write_{kind}")(path)
        rivals = [lambda paths=paths: python("-m", "streameval", "explain", *paths, "--json")]
        rivals += [lambda paths=paths: python("-c", PEER, *paths)] * (kind == "csv")
        (seconds, (answer, peak)), *peer = race(*rivals, rounds=3)
        cause = json.loads(answer)["explanation"]["causes"][0]
        assert (cause["field"], cause["also"]) == ("x0", "c0")
        against = (
            f"; {seconds / peer[0][0]:.1f}x the time that pandas takes to read it" if peer else ""
        )
        yield f"{size:,} events with 50 features, {kind}: {seconds:.1f} s, {peak:.0f} MB{against}"


def bodies(frame):
    return [each.write_ndjson().encode() for each in frame.iter_slices(ROWS)]


def on_a_server(folder):
    frame = events(200_000, 20, 2)
    names, rich, bare = frame.columns[2:], bodies(frame), bodies(frame["score", "label"])
    frame.write_parquet(trusted := folder / "trusted.parquet")
    flags = [each for name in names for each in ("--feature", name)]
    python("-m", "streameval", "evaluate", trusted, *flags, "--save-reference", folder / "r.json")
    config = json.dumps({"defaults": {"features": names, "reference": str(folder / "r.json")}})
    with serving(config) as ours, serving() as ignoring, serving() as plain:
        (kept, _), (ignored, _), (without, _) = race(
            lambda: counted(ours, rich * 2, 4),
            lambda: counted(ignoring, rich * 2, 4),
            lambda: counted(plain, bare * 2, 4),
            rounds=3,
        )
        yield (
            f"ingestion with 20 features: {2 * len(frame) / kept:,.0f} events/s, which is "
            f"{ignored / kept:.2f} of the speed with the same events and no features set, and "
            f"{without / kept:.2f} of that with events of only a score and a label"
        )
        with ThreadPoolExecutor(1) as pool:
            began, waits = time.perf_counter(), []
            explaining = pool.submit(ours.get, "/api/v1/explanation?window=all")
            while not explaining.done():
                waits += ours.load(rich[:2], 1)
            seconds, periods = time.perf_counter() - began, explaining.result().json()
        size = sum(p["positives"] + p["negatives"] for p in periods["explanation"]["periods"])
        yield (
            f"during an explanation of {size:,} kept events ({seconds:.1f} s): "
            f"{ROWS * len(waits) / seconds:,.0f} events/s, and the longest post {max(waits):.2f} s"
        )


def run():
    with TemporaryDirectory() as folder:
        for size in (1_000_000, 3_000_000):
            yield from on_files(Path(folder), size)
        yield from on_a_server(Path(folder))

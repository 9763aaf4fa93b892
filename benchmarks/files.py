"""`streameval evaluate` on a long CSV, against pandas with scikit-learn, each in a new process."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.samples import race, scored

ROWS = 10_000_000
PEER = """
import sys, pandas
from sklearn import metrics
table = pandas.read_csv(sys.argv[1])
columns = table["label"], table["score"]
metrics.average_precision_score(*columns), metrics.roc_curve(*columns)
print(metrics.roc_auc_score(*columns))
"""
# A child's peak memory starts at its parent's, so a small process in between takes the reading.
METER = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""


def python(*arguments):
    """What it printed, and its peak resident megabytes."""
    lines = subprocess.check_output([sys.executable, "-c", METER, *arguments]).splitlines()
    return b"".join(lines[:-1]), float(lines[-1])


def evaluate(path):
    return python("-m", "streameval", "evaluate", path, "--json", "--curves")


def append_rows(path, seed):
    labels, scores = scored(ROWS, seed)
    with path.open("ab") as file:
        pl.DataFrame({"score": scores, "label": labels}).write_csv(file, include_header=not seed)
        os.fsync(file.fileno())


def run():
    with TemporaryDirectory() as folder:
        append_rows(path := Path(folder, "scores.csv"), 0)
        (ours, (report, peak)), (theirs, (exact, their_peak)) = race(
            lambda: evaluate(path), lambda: python("-c", PEER, path), rounds=3
        )
        auc = json.loads(report)["results"][0]["metrics"]["roc_auc"]
        yield (
            f"10 million rows: {theirs / ours:.1f}x pandas and scikit-learn ({ours:.1f} against "
            f"{theirs:.1f} s; {peak:.0f} against {their_peak:.0f} MB); "
            f"AUC off by {abs(auc - float(exact)):.1g}"
        )
        append_rows(path, 1)
        append_rows(path, 2)
        ((longer, (_, peak)),) = race(lambda: evaluate(path), rounds=1)
        yield f"three times the rows: {longer / ours:.1f}x the time; {peak:.0f} MB"
    command = [sys.executable, "-m", "streameval", "--help"]
    yield f"--help: {race(lambda: subprocess.check_output(command))[0][0]:.2f} s"

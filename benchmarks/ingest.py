"""Events over HTTP, synced to disk, against a peer that stores nothing."""

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.samples import ndjson, race, scored
from benchmarks.serving import serving

PEER = ("uvicorn", "benchmarks.peer:app", "--port", "0", "--no-access-log")
ROWS, BODIES, ROUNDS = 10_000, 20, 3


def counted(server, bodies, connections):
    """Ends with a report, so that the time includes folding every event into every window."""
    server.load(bodies, connections)
    return server.get("/api/v1/report?window=all").json()["results"][0]


def by_peer(peer, bodies, connections):
    peer.load(bodies, connections)
    return peer.get("/auc").json()


def run():
    labels, scores = scored(ROWS * BODIES)
    exact, parts = roc_auc_score(labels, scores), np.split(np.arange(len(scores)), BODIES)
    regions = np.char.add("r", np.random.default_rng(1).integers(100, size=len(scores)).astype(str))
    plain = [ndjson(score=scores[rows], label=labels[rows]) for rows in parts]
    spread = [
        ndjson(score=scores[rows], label=labels[rows], region=regions[rows]) for rows in parts
    ]
    size = 20 * len(scores)
    with (
        serving() as ours,
        serving("defaults: {segments: [region]}") as segmented,
        serving(command=PEER) as peer,
    ):
        (fast, result), (split, _), (slow, rough) = race(
            lambda: counted(ours, plain * 20, 4),
            lambda: counted(segmented, spread * 20, 4),
            lambda: by_peer(peer, plain * 2, 4),
            rounds=ROUNDS,
        )
        assert result["positives"] + result["negatives"] == ROUNDS * size
        yield (
            f"batches of 10,000, four connections: {10 * slow / fast:.1f}x the peer "
            f"({size / fast:,.0f} against {size / 10 / slow:,.0f} events/s); AUC off by "
            f"{abs(result['metrics']['roc_auc'] - exact):.1g} against {abs(rough - exact):.1g}"
        )
        yield f"over 100 segment values: {fast / split:.2f} of that speed ({size / split:,.0f}/s)"

        singles = b"".join(plain[:2]).splitlines()
        small = [b"\n".join(singles[start : start + 500]) for start in range(0, len(singles), 500)]
        (fast, _), (slow, _) = race(
            lambda: counted(ours, small * 10, 1),
            lambda: by_peer(peer, small * 10, 1),
            rounds=ROUNDS,
        )
        yield (
            f"batches of 500, one connection: {slow / fast:.1f}x the peer "
            f"({10 * len(singles) / fast:,.0f} against {10 * len(singles) / slow:,.0f} events/s)"
        )

        (fast, _), (slow, _) = race(
            lambda: counted(ours, singles, 64), lambda: by_peer(peer, singles, 64), rounds=ROUNDS
        )
        yield (
            f"one event a request, 64 connections: {slow / fast:.2f}x the peer "
            f"({len(singles) / fast:,.0f} against {len(singles) / slow:,.0f} requests/s)"
        )

    with serving() as ours:
        seconds, peaks = [], []
        for repeats in (40, 400):  # the shorter run already fills the journal once
            seconds.append(race(lambda n=repeats: counted(ours, plain * n, 4), rounds=1)[0][0])
            peaks.append(ours.peak_megabytes())
        yield (
            f"ten times the events: {seconds[1] / seconds[0]:.1f}x the time; "
            f"peak resident {peaks[0]:.0f} MB, then {peaks[1]:.0f} MB"
        )

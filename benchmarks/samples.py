"""Seeded scores, and the timing of rivals on them."""

import statistics
import time

import msgspec
import numpy as np


def scored(size, seed=0, *, prevalence=0.2, offset=-2.0):
    """The labels and probabilities of a fair model; nearly every score is distinct."""
    chance = np.random.default_rng(seed)
    labels = (chance.random(size) < prevalence).astype(np.int64)
    return labels, 1 / (1 + np.exp(-(chance.normal(size=size) + 1.2 * labels + offset)))


def ndjson(**columns):
    rows = zip(*(np.asarray(each).tolist() for each in columns.values()), strict=True)
    return msgspec.json.Encoder().encode_lines(dict(zip(columns, row, strict=True)) for row in rows)


def race(*rivals, rounds=5):
    """Each one's median seconds and its answer. They take turns, so noise falls on all alike."""
    seconds, answers = [[] for _ in rivals], [None] * len(rivals)
    for _ in range(rounds):
        for index, rival in enumerate(rivals):
            start = time.perf_counter()
            answers[index] = rival()
            seconds[index].append(time.perf_counter() - start)
    return list(zip(map(statistics.median, seconds), answers, strict=True))

"""Events for Spark, and how reports of them are compared."""

import json
import random

import pytest

SCHEMA = "model string, score double, label string, timestamp double, channel string, w double"


def events(count, start, seconds, seed=0):
    """Two models, a few bad events, and channels that do not stop appearing."""
    chance = random.Random(seed)
    rows = []
    for number in range(count):
        label = chance.choice(["1", "0", "0", "-1", None])
        row = {
            "model": chance.choice(["a", "a", "b"]),
            "score": chance.betavariate(4 if label == "1" else 2, 3),
            "label": label,
            "timestamp": float(round(start + seconds * chance.random())),
            "channel": chance.choice(["web", "web", "shop", None, f"c{chance.randrange(999)}"]),
            "w": chance.choice([0.5, 1.0, 2.0]),
        }
        faults = [("score", None), ("label", "maybe"), ("timestamp", 5.0), ("w", -1.0)]
        rows.append(row | dict([chance.choice(faults)] if number % 37 == 5 else []))
    return rows


def plain(report):
    return json.loads(report.to_json())


def to_rounding(value):
    """Sums of floats depend on their order, in the last digits."""
    if isinstance(value, dict):
        return {key: to_rounding(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(to_rounding, value))
    return pytest.approx(value, rel=1e-11, abs=1e-13) if isinstance(value, float) else value

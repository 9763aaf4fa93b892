"""Random histories, played to the engine and to a model that simply keeps every event."""

import random
from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from tests.monitor.rig import DAY, HOUR, Rig

TIMEOUT, LAST, VALUES = 2 * DAY, 25, 3
ZONE = ZoneInfo("America/New_York")  # its clocks change on 2026-03-08, within these histories
SPANS = {"hours": (5 * HOUR, 0), "matured": (10 * HOUR, 7 * HOUR)}


@dataclass
class Prediction:
    score: float
    weight: float
    time: float
    channel: str
    label: int | None = None


@dataclass
class Id:
    arrived: float
    prediction: Prediction | None = None
    label: int | None = None


class BruteForce:
    def __init__(self, implied):
        self.implied = implied
        self.predictions, self.in_label_order, self.channels = [], [], []
        self.ids, self.join = {}, Counter()

    def expire(self, now):
        for key, known in list(self.ids.items()):
            if now - known.arrived >= TIMEOUT:
                del self.ids[key]
                self.join["unmatched"] += known.prediction is None
                self.join["expired"] += known.label is None

    def waiting(self):
        return {
            "prediction": sum(each.label is None for each in self.ids.values()),
            "label": sum(each.prediction is None for each in self.ids.values()),
        }

    def take(self, event, now, backfill):
        """Whether it was a duplicate."""
        self.expire(now)
        seen = event.get("id") in self.ids
        known = self.ids.setdefault(event["id"], Id(now)) if "id" in event else Id(now)
        label = event.get("label")
        if "score" in event and known.prediction is None:
            known.prediction = self.predict(event, now)
            self.join["joined"] += seen
        elif seen and label in (None, known.label):
            self.join["duplicate"] += 1
            return True
        elif seen:
            self.join["joined" if known.label is None else "corrected"] += 1
        known.label = known.label if label is None else label
        counted = self.implied if known.label is None else known.label
        if known.prediction and counted is not None:
            if known.prediction.label is None and not backfill:
                self.in_label_order.append(known.prediction)
            known.prediction.label = counted
        return False

    def predict(self, event, now):
        channel = event.get("channel", "(none)").strip()
        if channel not in (*self.channels, "(none)"):
            self.channels += [channel] * (len(self.channels) < VALUES)
            channel = channel if channel in self.channels else "(other)"
        time = min(event.get("timestamp", now), now)
        self.predictions.append(
            Prediction(event["score"], event.get("sample_weight", 1), time, channel)
        )
        return self.predictions[-1]

    def window(self, whole, now):
        """The events of a window, after checking that it covers what it names."""
        if whole.window == "all":
            return self.predictions
        if whole.window == "recent":
            size, have = whole.positives + whole.negatives, len(self.in_label_order)
            assert min(LAST, have) <= size <= min(1.1 * LAST, have)
            return self.in_label_order[have - size :]
        span, delay = SPANS[whole.window]
        start, end = whole.start.timestamp(), whole.end.timestamp()
        assert span <= end - start <= 1.1 * span
        assert now - delay - span / 10 < end <= now - delay
        assert delay or end == now
        return [p for p in self.predictions if start <= p.time < end or (p.time == end == now)]


def assert_right(result, events, exact):
    if result.segment:
        events = [each for each in events if each.channel == result.segment.value]
    counts = Counter(each.label for each in events)
    assert (result.positives, result.negatives, result.unlabelled) == (
        counts[1],
        counts[0],
        counts[None],
    )
    (high, high_weights), (low, low_weights) = (
        np.array([(e.score, e.weight) for e in events if e.label == label]).reshape(-1, 2).T
        for label in (1, 0)
    )
    cells = result.confusion
    assert (cells.tp, cells.fn, cells.fp, cells.tn) == pytest.approx(
        [
            weights[side].sum()
            for scores, weights in ((high, high_weights), (low, low_weights))
            for side in (scores >= 0.5, scores < 0.5)
        ],
        rel=1e-9,
        abs=0,
    )
    if not (len(high) and len(low)):
        assert result.metrics["roc_auc"] is None
        return
    high_shares, low_shares = high_weights / high_weights.sum(), low_weights / low_weights.sum()
    auc = high_shares @ (np.sign(high[:, None] - low) / 2 + 0.5) @ low_shares
    cuts = np.append(high, low)[:, None]
    ks = ((high >= cuts) @ high_shares - (low >= cuts) @ low_shares).max()
    for name, value in (("roc_auc", auc), ("ks", ks)):
        assert result.bounds[name][0] - 1e-9 <= value <= result.bounds[name][1] + 1e-9
        assert not exact or result.metrics[name] == pytest.approx(value, abs=1e-9)
    errors = (1 - high) ** 2 @ high_weights + low**2 @ low_weights
    assert result.metrics["brier"] == pytest.approx(
        errors / (high_weights.sum() + low_weights.sum())
    )


def random_event(chance, now, weighted, with_ids):
    event = {"model": chance.choice("aaab")}
    kind = chance.choice(["prediction", "label", "both", "anonymous"]) if with_ids else "anonymous"
    if kind != "anonymous":
        event["id"] = chance.randrange(60)
    if kind in ("label", "both") or (kind == "anonymous" and chance.random() < 0.7):
        event["label"] = chance.randrange(2)
    if kind != "label":
        event["score"] = chance.randrange(101) / 100
    if chance.random() < 0.5:
        event["timestamp"] = now - chance.choice([-600, 0, 1800, 4 * HOUR, 9 * HOUR, 3 * DAY])
    if chance.random() < 0.8:
        event["channel"] = chance.choice(["web", " web", "app", "shop", "phone", "mail"])
    if weighted and chance.random() < 0.5:
        event["sample_weight"] = chance.choice([0.1, 0.7, 3.3])
    return event


def compare(rig, models, exact):
    for whole, segments in rig.engine.report().by_window():
        events = models[whole.model].window(whole, rig.time)
        assert {each.channel for each in events} <= {each.segment.value for each in segments}
        for result in (whole, *segments):
            assert_right(result, events, exact)
    first, stop = date(2026, 3, 2), date(2026, 3, 9)
    for result in rig.engine.history(None, first, stop).results:
        predictions = models[result.model].predictions
        days = [first <= datetime.fromtimestamp(p.time, ZONE).date() < stop for p in predictions]
        assert_right(result, [p for p, kept in zip(predictions, days, strict=True) if kept], exact)
    while rig.engine.tend():
        pass
    for feed in rig.status().feeds:
        model = models[feed.model]
        model.expire(rig.time)
        assert feed.waiting == model.waiting()
        assert Counter(feed.join) == model.join


@pytest.mark.parametrize("seed", range(16))
def test_any_history_gives_the_numbers_of_a_model_that_keeps_every_event(seed, tmp_path):
    chance = random.Random(seed)
    weighted, implied, exact = seed & 1, 0 if seed & 2 else None, not seed & 4
    windows = {name: {"span": f"{s}s", "delay": f"{d}s"} for name, (s, d) in SPANS.items()}
    defaults = {
        "segments": ["channel"],
        "label_timeout": f"{TIMEOUT}s",
        "missing_label": "ignore" if implied is None else "negative",
        "bins": 4096 if exact else 16,
        "segment_bins": 512 if exact else 8,
        "windows": {"recent": {"last": LAST}, "all": {}, **windows},
        "alerts": [],
    }
    rig = Rig(tmp_path, defaults=defaults, timezone=ZONE.key, limits={"segment_values": VALUES})
    models = {name: BruteForce(implied) for name in "ab"}

    def commit():
        submissions, duplicates = [], []
        for _ in range(chance.randint(1, 3)):
            backfill, with_ids = chance.random() < 0.15, chance.random() < 0.8
            size = chance.randint(1, 15)
            events = [random_event(chance, rig.time, weighted, with_ids) for _ in range(size)]
            submissions.append(rig.submission(events, backfill=backfill))
            repeats = sum(models[e["model"]].take(e, rig.time, backfill) for e in events)
            duplicates.append((size - repeats, repeats))
        assert [(r.accepted, r.duplicates) for r in rig.engine.commit(submissions)] == duplicates

    def wait():
        rig.time += chance.choice([1, 60, 1800, 1800, HOUR, 3 * HOUR, 8 * HOUR, 2 * DAY])

    steps = {
        commit: 10,
        wait: 5,
        lambda: compare(rig, models, exact): 2,
        lambda: rig.engine.checkpoint(): 1,
        lambda: rig.engine.tend(): 1,
        lambda: rig.restart(crash=chance.random() < 0.7): 1,
    }
    for step in chance.choices(list(steps), list(steps.values()), k=120):
        step()
    compare(rig, models, exact)
    assert min(models["a"].join[each] for each in ("joined", "corrected", "duplicate")) > 0

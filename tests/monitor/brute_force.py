"""A model that simply keeps every event, and random events to play to it and to the engine."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pytest

from tests.monitor.rig import DAY, HOUR, START

TIMEOUT, LAST, VALUES = 2 * DAY, 25, 3
SPANS = {"hours": (5 * HOUR, 0), "matured": (10 * HOUR, 7 * HOUR), "week": (7 * DAY, 0)}
WITHDRAWN = "I"
DECISIONS = {"flagged": ["review"], "blocked": ["block"], "holdout": ["let"]}
HOLDOUT_RATE, SPRING = 0.5, START + 2 * DAY
VERSIONS = {"v2": {"threshold": 0.2}, "spring": {"threshold": 0.8, "holdout_rate": 0.4}}


@dataclass
class Prediction:
    score: float
    weight: float
    time: float
    channel: str
    action: str | None
    version: str
    label: int | None = None

    @property
    def stands_for(self):
        rate = VERSIONS.get(self.version, {}).get("holdout_rate", HOLDOUT_RATE)
        return self.weight / rate if self.action == "let" else self.weight

    def is_flagged(self, settings):
        if self.action:
            return self.action in ("review", "block", "let")
        threshold = VERSIONS.get(self.version, {}).get("threshold", settings.threshold)
        return self.score >= threshold if settings.higher_is_positive else self.score <= threshold


@dataclass
class Id:
    arrived: float
    prediction: Prediction | None = None
    label: int | str | None = None
    stamp: float | None = None
    had: set = field(default_factory=set)
    label_time: float = 0
    began_undated: bool = False

    @property
    def waits(self):
        return self.label is None and not (self.prediction and self.prediction.action == "block")

    def refuses_label(self, label):
        if label == self.label:
            return False
        if "two predictions" in self.had or ("two scores" in self.had and self.label is not None):
            return True
        self.had |= set() if self.label is None else {"two labels"}
        return False

    def refuses_score(self, score, stamp, label, now):
        """The rules of docs/late-labels.md. It may withdraw the label."""
        both = None not in (stamp, self.stamp)
        apart = abs(stamp - self.stamp) if both else now - self.arrived
        if both and apart == 0:
            return False
        if score == self.prediction.score:
            if not both or apart <= 12 * HOUR:
                return False
            corrects = label != self.label and score != round(score, 4)
            may_be_outcome = self.label is None or corrects or "an outcome" in self.had
            if label is None or "two predictions" in self.had or not may_be_outcome:
                return True
            self.had.add("an outcome")
            return False
        retry = apart <= HOUR / 2 and (None in (label, self.label) or label == self.label)
        if not (retry and both):
            if "two labels" in self.had:
                self.had.remove("two labels")
                self.label, retry = WITHDRAWN, False
            self.had.add("two scores" if retry else "two predictions")
        return not retry


class BruteForce:
    def __init__(self, implied, is_told):
        """It `is_told` the decisions, the versions and the times of the labels, or none of them."""
        self.implied, self.is_told = implied, is_told
        self.predictions, self.in_label_order, self.channels = [], [], []
        self.ids, self.by_stamp, self.join = {}, {}, Counter()

    def expire(self, now):
        for key, known in list(self.ids.items()):
            if now - known.arrived >= TIMEOUT:
                del self.ids[key]
                self.join["unmatched"] += known.prediction is None
                self.join["expired"] += known.waits

    def waiting(self):
        return {
            "prediction": sum(each.waits for each in self.ids.values()),
            "label": sum(each.prediction is None for each in self.ids.values()),
        }

    def take(self, event, now, backfill, kept_from):
        """What becomes of an event. `kept_from` is the arrival of the oldest kept event."""
        self.expire(now)
        stamp = None
        if {"id", "score", "timestamp"} <= event.keys():
            stamp = event["id"], min(event["timestamp"], now)
        known = self.by_stamp.get(stamp)
        known = known if known and known.arrived >= kept_from else self.ids.get(event.get("id"))
        if not (seen := bool(known)):
            known = self.ids.setdefault(event["id"], Id(now)) if "id" in event else Id(now)
        label = event.get("label")
        label_time = min(event.get("known_at", now), now) if self.is_told else 0
        if self.is_told and label is not None and "known_at" not in event:
            known.began_undated = label == 0 and (known.label is None or known.began_undated)
            label_time = 0 if known.began_undated else label_time
        if label_time < known.label_time:
            label = None
        time = stamp[1] if stamp else None
        if "score" in event and known.prediction:
            if known.refuses_score(event["score"], time, label, now):
                self.count(known, backfill)
                return "rejected"
        elif "score" not in event and label is not None and known.refuses_label(label):
            return "rejected"
        known.label_time = known.label_time if label is None else label_time
        if "score" in event and known.prediction is None:
            known.prediction, known.stamp = self.predict(event, now), time
            self.by_stamp |= {stamp: known} if stamp else {}
            self.join["joined"] += seen
        elif seen and label in (None, known.label):
            self.join["duplicate"] += 1
            return "duplicate"
        elif seen:
            self.join["joined" if known.label is None else "corrected"] += 1
        known.label = known.label if label is None else label
        self.count(known, backfill)
        return "accepted"

    def count(self, known, backfill):
        counted = {None: self.implied, WITHDRAWN: None}.get(known.label, known.label)
        if (prediction := known.prediction) and prediction.action != "block":
            if counted is None:  # its place in the order stays empty
                self.in_label_order = [
                    p if p is not prediction else None for p in self.in_label_order
                ]
            elif prediction.label is None and not backfill:
                self.in_label_order.append(prediction)
            prediction.label = counted

    def predict(self, event, now):
        channel = event.get("channel", "(none)").strip()
        if channel not in (*self.channels, "(none)"):
            self.channels += [channel] * (len(self.channels) < VALUES)
            channel = channel if channel in self.channels else "(other)"
        time = min(event.get("timestamp", now), now)
        usual = "spring" if self.is_told and time >= SPRING else "(none)"
        treated = event.get("action"), event.get("release", usual)
        self.predictions.append(
            Prediction(event["score"], event.get("sample_weight", 1), time, channel, *treated)
        )
        return self.predictions[-1]

    def window(self, whole, now):
        """The events of a window, after checking that it covers what it names."""
        if whole.window == "all":
            return self.predictions
        if whole.window == "recent":
            for size in range(LAST, int(1.1 * LAST) + 1):
                if len(held := [*filter(None, self.in_label_order[-size:])]) == whole.events:
                    return held
            pytest.fail("the window does not hold what it names")
        span, delay = SPANS[whole.window]
        start, end = whole.start.timestamp(), whole.end.timestamp()
        assert span <= end - start <= 1.1 * span
        assert now - delay - span / 10 < end <= now - delay
        assert delay or end == now
        return [p for p in self.predictions if start <= p.time < end or (p.time == end == now)]


def assert_right(result, events, exact, settings):
    sign = 1 if settings.higher_is_positive else -1
    if segment := result.segment:
        events = [each for each in events if getattr(each, segment.field) == segment.value]
    counts = Counter("blocked" if each.action == "block" else each.label for each in events)
    assert (result.positives, result.negatives, result.unlabelled, result.blocked) == (
        counts[1],
        counts[0],
        counts[None],
        counts["blocked"],
    )
    (high, high_weights), (low, low_weights) = (
        np.array([(sign * e.score, e.stands_for) for e in events if e.label == label])
        .reshape(-1, 2)
        .T
        for label in (1, 0)
    )
    cells = result.confusion
    assert not cells.exact or (cells.tp, cells.fn, cells.fp, cells.tn) == pytest.approx(
        [
            sum(
                e.stands_for
                for e in events
                if (e.label, e.is_flagged(settings)) == (label, flagged)
            )
            for label in (1, 0)
            for flagged in (True, False)
        ],
        rel=1e-9,
        abs=0,
    )
    if events and result.window != "recent" and cells.exact:
        weights = [each.weight for each in events]
        for name, value in (
            ("flag_rate", lambda e: e.is_flagged(settings)),
            ("mean_score", lambda e: e.score),
        ):
            assert result.metrics[name] == pytest.approx(
                np.average([*map(value, events)], weights=weights), abs=1e-9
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
    assert sign < 0 or result.metrics["brier"] == pytest.approx(
        errors / (high_weights.sum() + low_weights.sum())
    )


def random_event(chance, now, weighted, with_ids, is_told):
    event = {"model": chance.choice("aaab")}
    kind = chance.choice(["prediction", "label", "both", "anonymous"]) if with_ids else "anonymous"
    if kind != "anonymous":
        event["id"] = chance.randrange(60)
    if kind in ("label", "both") or (kind == "anonymous" and chance.random() < 0.7):
        event["label"] = chance.choice([0, 1] * 4 + [WITHDRAWN])
    if kind != "label":
        is_usual = "id" in event and chance.random() < 0.7
        event["score"] = (event["id"] if is_usual else chance.randrange(101)) / 100
    if chance.random() < 0.5:
        event["timestamp"] = now - chance.choice([-600, 0, 1800, 4 * HOUR, 9 * HOUR, 3 * DAY])
    if chance.random() < 0.8:
        event["channel"] = chance.choice(["web", " web", "app", "shop", "phone", "mail"])
    if weighted and chance.random() < 0.5:
        event["sample_weight"] = chance.choice([0.1, 0.7, 3.3])
    further = {
        "action": ["pass", "pass", "review", "block", "let"],
        "release": ["v1", "v2"],
        "known_at": [now + 600, now - HOUR, now - DAY],
    }
    for name, values in further.items() if is_told else ():
        if chance.random() < 0.7:
            event[name] = chance.choice(values)
    return event

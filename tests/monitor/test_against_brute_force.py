"""Random histories, played to the engine and to a model that simply keeps every event.

After an undo or a change of settings, that model just reads its whole log again.
"""

import os
import random
from collections import Counter
from copy import deepcopy
from datetime import UTC, date, datetime
from math import inf

import pytest

from streameval.errors import NotKept, StreamevalError
from streameval.query.report import ReportRequest, report
from streameval.storage import event_log, id_runs
from tests.monitor.brute_force import (
    DECISIONS,
    HOLDOUT_RATE,
    LAST,
    SPANS,
    SPRING,
    TIMEOUT,
    VALUES,
    VERSIONS,
    WITHDRAWN,
    BruteForce,
    assert_right,
    random_event,
)
from tests.monitor.rig import DAY, HOUR, Rig

MARCH = date(2026, 3, 2), date(2026, 3, 9)  # New York's clocks change on the 8th
WINDOWS = {name: {"span": f"{s}s", "delay": f"{d}s"} for name, (s, d) in SPANS.items()}
WINDOWS |= {"recent": {"last": LAST}, "all": {}}


class History:
    def __init__(self, seed, folder):
        self.chance, self.weighted, self.exact = random.Random(seed), seed & 1, not seed & 4
        self.keep = [400 * DAY, 3 * DAY, 400 * DAY, 0, 3 * DAY][seed % 5]
        defaults = {
            "segments": ["channel"],
            "features": ["channel"],
            "indeterminate": [WITHDRAWN],
            "label_timeout": f"{TIMEOUT}s",
            "keep_events": f"{self.keep}s",
            "missing_label": "negative" if seed & 2 else "ignore",
            "threshold": 0.5,
            "bins": 4096 if self.exact else 16,
            "segment_bins": 512 if self.exact else 8,
            "windows": WINDOWS,
            "alerts": [],
        }
        limits = {"segment_values": VALUES}
        self.is_told, fields = seed % 4 == 3 or seed % 7 == 6, {}
        if self.is_told:
            fields = {"decision": "action", "version": "release", "label_time": "known_at"}
            spring = VERSIONS["spring"] | {"since": datetime.fromtimestamp(SPRING, UTC)}
            defaults |= {"decisions": DECISIONS, "holdout_rate": HOLDOUT_RATE}
            defaults["versions"] = VERSIONS | {"spring": spring}
        self.rig = Rig(
            folder, defaults=defaults, fields=fields, timezone="America/New_York", limits=limits
        )
        self.log, self.did = [], Counter()  # each entry: a batch, an event and how it came
        self.read_log()

    @property
    def settings(self):
        return self.rig.engine.config.defaults

    def read_log(self):
        implied = 0 if self.settings.missing_label == "negative" else None
        self.models = {name: BruteForce(implied, self.is_told) for name in "ab"}
        for _, event, *how in self.log:
            self.models[event["model"]].take(event, *how)

    def kept_from(self, name):
        feeds = {each.model: each.oldest_kept for each in self.rig.status().feeds}
        oldest = feeds[name].timestamp() if feeds.get(name) else self.rig.time
        return max(oldest, self.rig.time - self.keep + 1e-3) if self.keep else inf

    def commit(self):
        chance, rig, submissions, expected = self.chance, self.rig, [], []
        kept_from = {name: self.kept_from(name) for name in "ab"}
        for _ in range(chance.randint(1, 3)):
            backfill, with_ids = chance.random() < 0.15, chance.random() < 0.8
            size, batch = (
                chance.randint(1, 15),
                f"batch {chance.randrange(len(self.log) // 20 + 1)}",
            )
            events = [
                random_event(chance, rig.time, self.weighted, with_ids, self.is_told)
                for _ in range(size)
            ]
            events += (each[1] for each in chance.sample(self.log, min(len(self.log), 2)))
            submissions.append(rig.submission(events, backfill=backfill, batch=batch))
            new = [(batch, e, rig.time, backfill, kept_from[e["model"]]) for e in events]
            fates = Counter(self.models[entry[1]["model"]].take(*entry[1:]) for entry in new)
            expected.append((fates["accepted"], fates["duplicate"], fates["rejected"]))
            self.log += new
        settled = not rig.engine.rebuilding
        assert [
            (r.accepted, r.duplicates, r.rejected) for r in rig.engine.commit(submissions)
        ] == expected or not settled

    def wait(self):
        self.rig.time += self.chance.choice([1, 60, 1800, HOUR, 3 * HOUR, 8 * HOUR, DAY, 2 * DAY])

    def undo(self):
        if not self.log:
            return
        batch, event, time, *_ = self.chance.choice(self.log[-60:])
        by_batch, name = self.chance.random() < 0.6, event["model"]
        stays = [
            each
            for each in self.log
            if not (
                each[0] == batch
                if by_batch
                else each[1]["model"] == name and time <= each[2] < time + HOUR
            )
        ]
        arrived = round(time * 1e6), round((time + HOUR) * 1e6)
        try:
            undone = self.rig.engine.undo(
                *([batch] if by_batch else [None, name, arrived]), wait_seconds=0
            )
        except NotKept:
            assert self.keep < 400 * DAY
            return
        assert undone.events == len(self.log) - len(stays)
        self.log, self.did["undo"] = stays, self.did["undo"] + 1
        self.read_log()

    def reconfigure(self):
        chance, settings = self.chance, deepcopy(self.rig.settings)
        key, value = chance.choice(
            [
                ("windows", dict(chance.sample([*WINDOWS.items()], 3))),
                ("windows", WINDOWS),
                ("threshold", chance.choice([0.3, 0.5, 0.75])),
                ("higher_is_positive", chance.random() < 0.5),
                ("missing_label", chance.choice(["negative", "ignore"])),
            ]
        )
        if key == "threshold" and self.is_told and self.keep < 400 * DAY:
            return  # the events that are not kept would stay flagged as they were
        settings["defaults"][key] = value
        if self.keep == 400 * DAY:  # else the older events keep their days and their segments
            settings["timezone"] = chance.choice(["America/New_York", "Asia/Tokyo"])
            settings["defaults"]["segments"] = chance.choice([[], ["channel"], ["channel"]])
        try:
            self.rig.reload(**settings)
        except StreamevalError:
            assert self.keep < 400 * DAY
            assert key in ("higher_is_positive", "missing_label")
            return
        self.did["reconfigure"] += 1
        self.read_log()

    def restart(self):
        self.rig.restart(crash=self.chance.random() < 0.7)

    def compare(self):
        rig, engine = self.rig, self.rig.engine
        rig.maintain()
        self.compare_results(engine.report(), engine.history(None, *MARCH), self.exact)
        if self.keep:
            exactly = (
                report(engine, ReportRequest(days=days, exact=True)) for days in (None, MARCH)
            )
            self.compare_results(*exactly, True)
        for feed in rig.status().feeds:
            model = self.models[feed.model]
            model.expire(rig.time)
            assert feed.waiting == model.waiting()
            assert self.did or Counter(feed.join) == model.join

    def compare_results(self, windows, days, exact):
        for whole, segments in windows.by_window():
            if whole.complete:
                events = self.models[whole.model].window(whole, self.rig.time)
                named = {each.segment.value for each in segments}
                assert not self.settings.segments or {each.channel for each in events} <= named
                for result in (whole, *segments):
                    assert result.complete
                    assert_right(result, events, exact, self.settings)
            else:
                assert self.keep < 400 * DAY
        for result in filter(lambda each: each.complete, days.results):
            zone, predictions = (
                self.rig.engine.config.timezone,
                self.models[result.model].predictions,
            )
            own = [
                p
                for p in predictions
                if MARCH[0] <= datetime.fromtimestamp(p.time, zone).date() < MARCH[1]
            ]
            assert_right(result, own, exact, self.settings)


SEEDS = [
    seed if seed in (12, 13) else pytest.param(seed, marks=pytest.mark.slow)
    for seed in range(int(os.environ.get("HISTORIES", "15")))
]


@pytest.mark.parametrize("seed", SEEDS)
def test_any_history_gives_the_numbers_of_a_model_that_keeps_every_event(
    seed, tmp_path, monkeypatch
):
    monkeypatch.setattr(id_runs, "PART", 16)
    monkeypatch.setattr(event_log, "PIECE_ROWS", 40 if seed & 8 else 1000)
    history = History(seed, tmp_path if seed % 3 else None)
    steps = {
        history.commit: 10,
        history.wait: 6,
        history.compare: 1,
        lambda: history.rig.engine.checkpoint(): 1,
        lambda: history.rig.engine.maintain(): 5,
        history.rig.write_files: 3,
        history.restart: bool(history.rig.folder),
    }
    for changing in (0, 1):
        steps |= {history.undo: changing, history.reconfigure: changing}
        for step in history.chance.choices([*steps], [*steps.values()], k=70):
            step()
        history.compare()
    joins = history.models["a"].join
    assert min(joins[each] for each in ("joined", "corrected", "duplicate")) > 0

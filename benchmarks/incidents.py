"""A drill for a fleet: for each fault, how many messages people get, and how soon.

Five teams have five models each, which score rows of a real table. The monitor sends to a pager and
a chat, and real Prometheus and Alertmanager send pages and tickets. A minute takes a second.
"""

import signal
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import tables
from tests.deploy.paging import hurried_streameval, launcher, start_paging
from tests.notify.receiving import Webhook
from tests.programs import Server

SPEED = 60
TEAMS = ("cards", "loans", "fraud", "clicks", "claims")
MODELS = [f"{team}-{number}" for team in TEAMS for number in range(5)]
RATES = dict(zip(MODELS, np.linspace(180, 220, len(MODELS)).astype(int), strict=True))  # a minute
CONFIG = """
evaluate_every: 250ms
notify: [{url: "json://ADDRESS/pager", severity: critical}, {url: "json://ADDRESS/chat"}]
defaults:
  segments: [sex]
  features: [age, kappa, lambda, creatinine]
  expect: {predictions: 10m, labels: 15m}
  windows: {recent: {last: 2000}}
  alerts: [{metric: ks, window: recent, min: 0.43, segments: true}]
models:
  cards-next: {status: planned}
""" + "".join(f'  "{team}-*": {{tags: {{team: {team}}}}}\n' for team in TEAMS)


def broken_input(model, rows):
    return rows.assign(age=60.0)


def bad_release(model, rows):
    return rows.assign(age=130 - rows["age"]) if model == "fraud-2" else rows


def no_labels(model, rows):
    return rows.assign(label=None) if model.startswith("loans") else rows


def little_traffic(model, rows):
    return rows[: len(rows) // 10] if model.startswith("clicks") else rows


def none(model, rows):
    return rows


class Heard(NamedTuple):
    """By one path: the minutes at which it told of a fault, and of its end."""

    firing: list
    resolved: list

    def __str__(self):
        if not self.firing:
            return "nothing"
        return (
            f"{len(self.firing)} after {self.firing[0]} min, and {len(self.resolved)} for the end"
        )


class Fleet:
    def __init__(self, server, webhook):
        self.server, self.webhook = server, webhook
        self._deployed, self._chance = (
            tables.deployed(tables.deaths, "linear"),
            np.random.default_rng(0),
        )
        self.rates, self._minute, self._heard = dict(RATES), 0, []

    def play(self, fault, minutes):
        for _ in range(minutes):
            began, known = time.monotonic(), self._deployed.rows
            frame = pd.concat(
                fault(model, known.sample(rate, random_state=self._chance)).assign(model=model)
                for model, rate in self.rates.items()
            )
            frame["score"] = self._deployed.score(frame)
            self.server.post(frame.to_csv(index=False)).raise_for_status()
            time.sleep(max(began + 60 / SPEED - time.monotonic(), 0))
            self._minute += 1
            self._heard += [(self._minute, it) for it in self.webhook.got[len(self._heard) :]]

    def drill(self, fault, minutes, recovery=25):
        """What each path told, from the start of a fault until some time after its mend."""
        start = self._minute
        self.play(fault, minutes)
        self.play(none, recovery)
        paths = {path: Heard([], []) for path in ("/pager", "/chat", "/page", "/ticket")}
        for minute, message in self._heard:
            if minute > start:
                is_end = message.get("status") == "resolved" or message.get("type") == "success"
                heard = paths[message["path"]]
                (heard.resolved if is_end else heard.firing).append(minute - start)
        return paths

    def retire(self, model, successor):
        config = self.server.config
        config.write_text(f"{config.read_text()}  {model}: {{status: retired}}\n")
        self.server.process.send_signal(signal.SIGHUP)
        self.rates[successor] = self.rates.pop(model)

    def mute(self, **what):
        self.server.http.post("/api/v1/mutes", json=what | {"reason": "known"}).raise_for_status()


def drills(fleet):
    yield "the first 40 minutes", fleet.drill(none, 40, 0)
    yield "one team's traffic falls by 90%", fleet.drill(little_traffic, 35, 15)
    yield "an input breaks in all 25 models", fleet.drill(broken_input, 25)
    yield "one model's release is wrong", fleet.drill(bad_release, 15)
    yield "one team's labels stop", fleet.drill(no_labels, 22, 20)
    fleet.retire("cards-0", "cards-next")
    yield "a planned model replaces a retired one", fleet.drill(none, 35, 0)
    fleet.mute(tag="team=fraud", **{"for": "20m"})
    yield "the wrong release, muted for 20 minutes", fleet.drill(bad_release, 28)


def run():
    with (
        tempfile.TemporaryDirectory() as name,
        closing(Webhook()) as webhook,
        launcher(folder := Path(name), stderr=subprocess.DEVNULL) as launch,
    ):
        config = CONFIG.replace("ADDRESS", webhook.address)
        server = Server(folder / "monitor", config, program=hurried_streameval(SPEED))
        fleet = Fleet(server, webhook)
        server.start()
        try:
            start_paging(launch, folder, webhook, [server], SPEED)
            for title, paths in drills(fleet):
                yield f"{title}: " + "; ".join(f"{path[1:]} {it}" for path, it in paths.items())
        finally:
            server.stop()

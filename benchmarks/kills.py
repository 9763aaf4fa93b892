"""Does every acknowledged event count exactly once, wherever SIGKILL lands?

Clients post to a real server that is killed again and again, and retry as `send` does. Now and
then they post a bad batch and undo it. Then the requests that stand go to a server that is left
alone, and all that the two say must agree. Each round starts from a state of format 1.
"""

import argparse
import gzip
import json
import math
import random
import re
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain, count, cycle, islice, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

import httpx

from benchmarks.serving import ROOT, Server

MODELS = ("loans", "clicks", "plain")
# A longer retention changes no result, but starts a rebuild. Alerts depend on the clock.
CONFIG = """
limits: {{journal_bytes: 300000}}
fields: {{decision: action, version: release, label_time: known_at}}
defaults:
  label_timeout: 50y
  retention: {days}d
  segments: [channel]
  alerts: []
  windows: {{recent: {{last: 2000}}, month: {{span: 30d}}, all: {{}}}}
models:
  clicks:
    missing_label: negative
    decisions: {{flagged: review, blocked: block, holdout: let}}
    holdout_rate: 0.5
    versions: {{v2: {{threshold: 0.3}}}}
"""
_ROWS, _BAD_EVERY, _KILLS_A_ROUND = 200, 15, 25
_LOADED = time.time()
_AIMS = ("serving", "sealing", "rebuilding", "undoing", "start-up")


@dataclass(frozen=True)
class Outcome:
    kills: Counter[str]  # by what the server was doing
    events: int
    differences: list[str]


def measure(kills: int, seed: int = 0) -> Outcome:
    chance, sizes = random.Random(seed), range(kills, 0, -_KILLS_A_ROUND)
    rounds = [_round(min(left, _KILLS_A_ROUND), chance) for left in sizes]
    landed = sum((each.kills for each in rounds), Counter[str]())
    found = [difference for each in rounds for difference in each.differences]
    return Outcome(landed, sum(each.events for each in rounds), found)


def _round(kills: int, chance: random.Random) -> Outcome:
    began, done = time.time(), Event()
    with TemporaryDirectory() as folder, ThreadPoolExecutor(len(MODELS)) as clients:
        with closing(_Server(Path(folder, "killed"))) as server:
            streams = [takewhile(lambda _: not done.is_set(), _bodies(m, began)) for m in MODELS]
            answers = clients.map(server.post_with_mistakes, MODELS, streams)
            landed = _kill_repeatedly(server, kills, chance)
            done.set()
            standing, receipts = zip(*(zip(*own, strict=True) for own in answers), strict=True)
            disturbed = {"receipts": [*map(list, receipts)], **server.findings(began)}
        with closing(_Server(Path(folder, "calm"))) as server:
            server.wait_until_ready()
            again = list(clients.map(server.post_all, MODELS, standing))
            calm = {"receipts": again, **server.findings(began)}
    events = sum(receipt["accepted"] for own in again for receipt in own)
    return Outcome(landed, events, list(differences(disturbed, calm)))


def differences(found: Any, expected: Any, path: str = "") -> Iterator[str]:
    """Running sums may differ by rounding, since a restart adds them up in another order."""
    if isinstance(found, list) and isinstance(expected, list):
        found, expected = dict(enumerate(found)), dict(enumerate(expected))
    if isinstance(found, dict) and isinstance(expected, dict):
        for key in found | expected:
            yield from differences(found.get(key), expected.get(key), f"{path}/{key}")
    elif found != expected:
        floats = isinstance(found, float) and isinstance(expected, float)
        if not (floats and math.isclose(found, expected, rel_tol=1e-10)):
            yield f"{path}: {found}, and undisturbed {expected}"


def _bodies(model: str, began: float) -> Iterator[bytes]:
    """Predictions, repeats, labels before and after them, corrections, and a few bad events."""
    chance = random.Random(model)
    for newest in count(0, _ROWS // 2):
        events: list[dict[str, object]] = []
        for _ in range(_ROWS):
            label = chance.random() < 0.3
            prediction = {
                "score": 1 / (1 + math.exp(1 - chance.gauss(1.5 * label))),
                "timestamp": began - chance.uniform(0, 3 * 86400),
                "channel": chance.choice(["web", "branch", "broker", None]),
                "sample_weight": chance.choice([1, 1, 2]),
                "action": chance.choice(["pass", "pass", "review", "block", "let", None]),
                "release": chance.choice(["v1", "v2"]),
            }
            key = newest + round(chance.gauss(0, chance.choice([_ROWS, 50 * _ROWS])))
            kinds = [
                prediction | {"label": label},
                {"score": "none"},
                prediction | {"id": key},
                {"id": key, "label": label, "known_at": began - chance.uniform(0, 86400)},
            ]
            events += chance.choices(kinds, [20, 1] + [0 if model == "plain" else 40] * 2)
        yield "\n".join(map(json.dumps, events)).encode()


def _mistake(name: str) -> bytes:
    """Its ids are its own, so that no receipt depends on how soon it is taken back."""
    events = (
        {"id": f"{name}/{n}", "score": n / _ROWS, "label": n % 2 or None, "timestamp": _LOADED}
        for n in range(_ROWS)
    )
    return "\n".join(map(json.dumps, events)).encode()


def _kill_repeatedly(server: "_Server", kills: int, chance: random.Random) -> Counter[str]:
    """Aims at each phase in turn, and counts where the kill landed."""
    landed: Counter[str] = Counter()
    starting = 0.1
    for aim in islice(chain(["migrating"] * 3, cycle(_AIMS)), kills):
        server.wait_for_lock()
        if aim in ("migrating", "start-up"):
            time.sleep(chance.uniform(0, starting if aim == "start-up" else 0.03))
        else:
            starting = _seconds(server.wait_until_ready)
            time.sleep(chance.uniform(0.05, 0.5))
            if aim == "rebuilding":
                server.reload()
            server.wait_for_phase(aim)
            time.sleep(chance.uniform(0, 0.002 if aim == "sealing" else 0.03))
        phases = server.phases
        server.kill()
        landed[aim if aim in phases else next(iter(phases - {"sealing"}), "serving")] += 1
        server.start()
    server.wait_until_ready()
    return landed


def _seconds(work: Callable[[], None]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


class _Server(Server):
    def __init__(self, folder: Path) -> None:
        (state := folder / ".streameval").mkdir(parents=True)
        first_format = (ROOT / "tests/fixtures/state-v1.sqlite.gz").read_bytes()
        (state / "state.sqlite").write_bytes(gzip.decompress(first_format))
        super().__init__(folder)
        self._retentions, self._lock = count(20_000), state / "lock"
        self._closed, self._undoing, self._undone, self.files = False, set(), Counter(), set()
        self._configure()
        self.start()

    def start(self) -> None:
        self._reloads, self._last_locked = 0, self._locked()
        super().start()

    def wait_for_lock(self) -> None:
        """The imports are over, and recovery begins."""
        self.wait(lambda: self._locked() != self._last_locked, 0.005)

    def wait_for_phase(self, phase: str) -> None:
        """Or for three seconds."""
        deadline, self.files = time.monotonic() + 3, self.listing()
        self.wait(lambda: phase in ("serving", *self.phases) or time.monotonic() > deadline, 0.004)

    def reload(self) -> None:
        self._configure()
        self._reloads += 1
        self.process.send_signal(signal.SIGHUP)

    def reload_and_wait(self) -> None:
        self.reload()
        self.wait(lambda: self.log.read_text().count("was reloaded") == self._reloads)
        self.wait(lambda: '"rebuilding"' not in self.get("/api/v1/report?window=all").text)

    @property
    def phases(self) -> set[str]:
        """It is sealing if a file has just appeared."""
        log = self.log.read_text()
        if "listening on" not in log:
            return {"migrating" if "to format" in log and "is in format" not in log else "start-up"}
        doing = {
            "sealing": self.listing() - self.files,
            "rebuilding": log.rfind(": rebuilding") > log.rfind(": rebuilt"),
            "undoing": self._undoing,
        }
        return {name for name, each in doing.items() if each}

    def listing(self) -> set[Path]:
        return set(self._lock.parent.glob("journal/*"))

    def close(self) -> None:
        self._closed = True
        super().close()

    def post_with_mistakes(self, model: str, bodies: Iterator[bytes]) -> list[tuple[bytes, Any]]:
        """The bodies that stand, with their receipts. A mistake stands if its undo is refused."""
        standing = []
        for number, body in enumerate(bodies):
            standing.append((body, self._post(model, body, f"{model}-{number}")))
            if number % _BAD_EVERY == 1:
                name = f"{model}-bad-{number}"
                receipt = self._post(model, _mistake(name), name)
                self._undoing.add(name)
                answer = self._request("DELETE", f"batches/{name}")
                self._undoing.remove(name)
                if answer.status_code == 409:
                    standing.append((_mistake(name), receipt))
                else:
                    answer.raise_for_status()
                    self._undone[model] += _ROWS
        return standing

    def post_all(self, model: str, bodies: Iterable[bytes]) -> list[Any]:
        return [self._post(model, body, f"{model}-{n}") for n, body in enumerate(bodies)]

    def findings(self, began: float) -> dict[str, Any]:
        self.reload_and_wait()
        today = datetime.fromtimestamp(began, UTC).date()
        days = f"from={today - timedelta(4)}&to={today + timedelta(1)}"
        windows, history = (self.get(f"/api/v1/report?{query}").json() for query in ("", days))
        del windows["health"]  # it follows the clock
        for result in windows["results"]:
            if result["window"] == "month":  # its edges follow the clock
                del result["start"], result["end"]
        self.reload_and_wait()  # by now the page of the first reload is written
        series = re.findall(r"(?m)^(streameval_(?:join|events)_.*) (.*)", self.get("/metrics").text)
        counters = {name: float(value) for name, value in series}
        for model, undone in self._undone.items():  # a counter does not fall
            counters[f'streameval_events_total{{model="{model}"}}'] -= undone
        return {"windows": windows, "history": history, "counters": counters}

    def _post(self, model: str, body: bytes, key: str) -> Any:
        path, headers = f"events?model={model}&batch={key}", {"Idempotency-Key": key}
        return self._request("POST", path, content=body, headers=headers).raise_for_status().json()

    def _request(self, method: str, path: str, **more: Any) -> httpx.Response:
        while not self._closed:
            if url := self.url:
                with suppress(httpx.TransportError):
                    return self.http.request(method, f"{url}/api/v1/{path}", **more)
            time.sleep(0.03)
        raise RuntimeError("the run was given up")

    def _configure(self) -> None:
        (self.folder / "config.yaml").write_text(CONFIG.format(days=next(self._retentions)))

    def _locked(self) -> int | None:
        return self._lock.stat().st_mtime_ns if self._lock.exists() else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    outcome = measure(**vars(parser.parse_args()))
    print(f"{outcome.kills.total()} kills {dict(outcome.kills)}, {outcome.events:,} events")
    print("\n".join(outcome.differences[:20]) or "No difference from an undisturbed run.")
    sys.exit(bool(outcome.differences))

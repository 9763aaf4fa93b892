"""Does every acknowledged event count exactly once, wherever SIGKILL lands?

Clients post to a real server that is killed again and again, and retry as `send` does. Then the
same requests go to a server that is left alone, and all that the two say must agree.
"""

import argparse
import json
import math
import random
import re
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count, cycle, islice, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

import httpx

from benchmarks.serving import Server

MODELS = ("loans", "clicks", "plain")
# A new retention changes no result, but is saved by a checkpoint. Alerts depend on the clock.
CONFIG = """
defaults:
  retention: {days}d
  segments: [channel]
  alerts: []
  windows: {{recent: {{last: 2000}}, month: {{span: 30d}}, all: {{}}}}
models:
  clicks: {{missing_label: negative}}
"""
_ROWS = 200


@dataclass(frozen=True)
class Outcome:
    kills: Counter[str]  # by what the server was doing
    events: int
    differences: list[str]


def measure(kills: int, seed: int = 0) -> Outcome:
    began, done = time.time(), Event()
    with TemporaryDirectory() as folder, ThreadPoolExecutor(len(MODELS)) as clients:
        with closing(_Server(Path(folder, "killed"))) as server:
            streams = [takewhile(lambda _: not done.is_set(), _bodies(m, began)) for m in MODELS]
            answers = clients.map(server.post_all, MODELS, streams)
            landed = _kill_repeatedly(server, kills, random.Random(seed))
            done.set()
            receipts = list(answers)
            disturbed = {"receipts": receipts, **server.findings(began)}
        with closing(_Server(Path(folder, "calm"))) as server:
            server.wait_until_ready()
            same = [
                islice(_bodies(m, began), len(r)) for m, r in zip(MODELS, receipts, strict=True)
            ]
            receipts = list(clients.map(server.post_all, MODELS, same))
            calm = {"receipts": receipts, **server.findings(began)}
    events = sum(receipt["accepted"] for own in receipts for receipt in own)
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
            }
            key = newest + round(chance.gauss(0, chance.choice([_ROWS, 50 * _ROWS])))
            kinds = [
                prediction | {"label": label},
                {"score": "none"},
                prediction | {"id": key},
                {"id": key, "label": label},
            ]
            events += chance.choices(kinds, [20, 1] + [0 if model == "plain" else 40] * 2)
        yield "\n".join(map(json.dumps, events)).encode()


def _kill_repeatedly(server: "_Server", kills: int, chance: random.Random) -> Counter[str]:
    """Aims at each phase in turn, by how long it last took, and counts where the kill landed."""
    landed: Counter[str] = Counter()
    starting = 0.0
    for aim in islice(cycle(["serving", "checkpoint", "start-up"]), kills):
        server.wait_for_lock()
        if aim == "start-up":
            time.sleep(chance.uniform(0, starting))
        else:
            starting = _seconds(server.wait_until_ready)
            time.sleep(chance.uniform(0.05, 0.3))
            reloading = _seconds(server.reload_and_wait)
            time.sleep(chance.uniform(0.05, 0.5))
        if aim == "checkpoint":
            server.reload()
            time.sleep(chance.uniform(0, reloading))
        server.kill()
        landed[server.phase] += 1
        server.start()
    server.wait_until_ready()
    return landed


def _seconds(work: Callable[[], None]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


class _Server(Server):
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        super().__init__(folder)
        self._retentions, self._lock = count(400), folder / ".streameval" / "lock"
        self._closed = False
        self.start()

    def start(self) -> None:
        self._configure()
        self._reloads, self._last_locked = 0, self._locked()
        super().start()

    def wait_for_lock(self) -> None:
        """The imports are over, and recovery begins."""
        self.wait(lambda: self._locked() != self._last_locked)

    def reload(self) -> None:
        self._configure()
        self._reloads += 1
        self.process.send_signal(signal.SIGHUP)

    def reload_and_wait(self) -> None:
        self.reload()
        self.wait(lambda: self.phase == "serving")

    @property
    def phase(self) -> str:
        log = self.log.read_text()
        if "listening on" not in log:
            return "start-up"
        return "checkpoint" if log.count("was reloaded") < self._reloads else "serving"

    def close(self) -> None:
        self._closed = True
        super().close()

    def post_all(self, model: str, bodies: Iterator[bytes]) -> list[Any]:
        return [self._post(model, body, f"{model}-{n}") for n, body in enumerate(bodies)]

    def findings(self, began: float) -> dict[str, Any]:
        self.reload_and_wait()
        today = datetime.fromtimestamp(began, UTC).date()
        days = f"from={today - timedelta(4)}&to={today + timedelta(1)}"
        windows, history = (self.get(f"/api/v1/report?{query}").json() for query in ("", days))
        for result in windows["results"]:
            if result["window"] == "month":  # its edges follow the clock
                del result["start"], result["end"]
        self.reload_and_wait()  # by now the page of the first reload is written
        counters = re.findall(r"(?m)^streameval_(?:join|events)_.*", self.get("/metrics").text)
        return {"windows": windows, "history": history, "counters": sorted(counters)}

    def _post(self, model: str, body: bytes, key: str) -> Any:
        while not self._closed:
            if url := self.url:
                with suppress(httpx.TransportError):
                    answer = self.http.post(
                        f"{url}/api/v1/events?model={model}",
                        content=body,
                        headers={"Idempotency-Key": key},
                    )
                    return answer.raise_for_status().json()
            time.sleep(0.01)
        raise RuntimeError("the run was given up")

    def _configure(self) -> None:
        (self.folder / "config.yaml").write_text(CONFIG.format(days=next(self._retentions)))

    def _locked(self) -> int | None:
        return self._lock.stat().st_mtime_ns if self._lock.exists() else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    outcome = measure(parser.parse_args().kills)
    print(f"{outcome.kills.total()} kills {dict(outcome.kills)}, {outcome.events:,} events")
    print("\n".join(outcome.differences[:20]) or "No difference from an undisturbed run.")
    sys.exit(bool(outcome.differences))

"""Do memory, state and latency level off, and do the counts add up, as everything turns over?"""

import argparse
import signal
import statistics
import time
from collections import Counter, defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from threading import Thread

import numpy as np

from benchmarks.samples import ndjson, scored
from benchmarks.serving import SECRET, serving

CONFIG = """
notify: [{url: "json://127.0.0.1:PORT/hook", wait: 1s}]
tokens: [{name: soak, secret: SECRET, can: [admin]}]
fields: {decision: action, version: version}
defaults:
  segments: [region]
  segment_bins: BINS
  features: [income, channel]
  label_timeout: 45s
  keep_events: 2m
  windows: {recent: {last: 10000}, 30s: {span: 30s}, matured: {span: 30s, delay: 20s}, all: {}}
models:
  next: {challenges: "0"}
  fraud:
    decisions: {blocked: [block], holdout: [let_through]}
    holdout_rate: 0.1
    outcome_window: 20s
    missing_label: negative
    alerts: [{metric: recall, window: matured, min: 0.1}]
""".replace("SECRET", SECRET)
ROWS, TICK, MODELS = 1000, 0.2, 5
LABELLED, STRAY, LATE = 800, 10, 50  # of each tick's rows; labels with no prediction; ticks
PAYMENTS, ERASED = 200, 10  # of each tick; of the latest whose chargebacks have come
REPORT, REBUILD, BREAK, RELEASE = 120, 240, 60, 300  # seconds between one and the next


class Hook(BaseHTTPRequestHandler):
    messages = 0

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        Hook.messages += 1
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Traffic:
    """The model 0 has a shadow, and the last model is broken every other minute."""

    def __init__(self):
        self.ticks = self.positives = self.labelled = 0
        self._due = deque()

    def body(self, is_broken):
        labels, scores = scored(ROWS, self.ticks)
        numbers, chance = np.arange(ROWS), np.random.default_rng([self.ticks, 1])
        ids, models = numbers + self.ticks * ROWS, numbers % MODELS
        scores = np.where(is_broken & (models == MODELS - 1), chance.random(ROWS), scores)
        fields = {"region": numbers % 21, "income": chance.lognormal(10, 1, ROWS).round()}
        fields["channel"] = chance.choice(["web", "branch", "broker"], ROWS)
        body = ndjson(model=models, id=ids, score=scores, **fields)
        shadow = (scores + chance.normal(0, 0.02, ROWS))[::MODELS]
        body += ndjson(model=["next"] * len(shadow), id=ids[::MODELS], score=shadow)
        body += ndjson(model=models[:STRAY], id=-1 - ids[:STRAY], label=labels[:STRAY])
        self._due.append((models[:LABELLED], ids[:LABELLED], labels[:LABELLED]))
        if len(self._due) > LATE:
            models, ids, labels = self._due.popleft()
            body += ndjson(model=models, id=ids, label=labels)
            self.positives += int(labels.sum())
            self.labelled += LABELLED
        self.ticks += 1
        return body

    def sums(self):
        """What the series of the five models must add up to."""
        own, waiting = r'model="\d"', self.ticks * ROWS - self.labelled
        shadowed = self.labelled // MODELS
        return {
            f"events_total.{own}": self.ticks * (ROWS + STRAY) + self.labelled,
            f'window_events.label="positive",{own},window="all"': self.positives,
            f'segment_window_events.label="positive",{own},segment="region".*"all"': self.positives,
            f'window_events.label="unlabelled",{own},window="all"': waiting,
            'window_events.label="(?:positive|negative)",model="next",window="all"': shadowed,
            f'join_total.{own},outcome="joined"': self.labelled,
            f'join_total.{own},outcome="expired"': waiting,
            f'join_total.{own},outcome="unmatched"': self.ticks * STRAY,
        }


class Payments:
    """A model that blocks, keeps a holdout, hears only of frauds, and has new releases."""

    def __init__(self):
        self.counts, self._ticks = Counter(), deque()

    def body(self, tick, version):
        chance = np.random.default_rng([tick, 2])
        labels, scores = scored(PAYMENTS, 10**6 + tick)
        ids = np.arange(PAYMENTS) + tick * PAYMENTS
        withheld = np.where(chance.random(PAYMENTS) < 0.1, "let_through", "block")
        actions = np.where(scores > np.quantile(scores, 0.9), withheld, "approve")
        body = ndjson(
            model=["fraud"] * PAYMENTS,
            id=ids,
            score=scores,
            action=actions,
            version=[f"v{version}"] * PAYMENTS,
        )
        is_blocked = actions == "block"
        self.counts.update(np.where(is_blocked, "blocked", "negative").tolist())
        self._ticks.append(
            (ids, np.select([is_blocked, labels == 1], ["blocked", "positive"], "negative"))
        )
        if len(self._ticks) > LATE + 1:
            self._ticks.popleft()
        if len(self._ticks) > LATE:
            ids, outcomes = self._ticks[0]
            frauds = ids[outcomes == "positive"]
            body += ndjson(model=["fraud"] * len(frauds), id=frauds, label=[1] * len(frauds))
            self.counts.update(positive=len(frauds), negative=-len(frauds))
        return body

    def erasure(self):
        ids, outcomes = (column[:ERASED].tolist() for column in self._ticks[0])
        self.counts.subtract(outcomes)
        return {"model": "fraud", "ids": [*map(str, ids)]}

    def sums(self):
        series = 'window_events.label="{}",model="fraud",window="all"'
        return {series.format(label): count for label, count in self.counts.items()}


def fixed_loop():
    """Always the same work, so that its time shows how the machine itself drifts."""
    np.sort(np.random.default_rng(0).random(200_000))
    sum(number * number for number in range(100_000))


def line(minute, server, rows, waits):
    post, *others = (waits[name] for name in ("post", "scrape", "page", "loop"))
    return (
        f"{minute:3.0f} {rows / REPORT:6.0f} "
        f"{server.megabytes():6.0f} {server.state_megabytes():6.0f} "
        f"{statistics.median(post):6.0f} ({np.percentile(post, 99):3.0f}) "
        + " ".join(f"{statistics.median(each):6.1f}" for each in others)
    )


def soak(minutes):
    hook = HTTPServer(("127.0.0.1", 0), Hook)
    Thread(target=hook.serve_forever, daemon=True).start()
    config = CONFIG.replace("PORT", str(hook.server_port))
    with serving(config.replace("BINS", "512")) as server:
        traffic, payments, waits = Traffic(), Payments(), defaultdict(list)
        rows = reports = rebuilds = 0
        beside, requests = ThreadPoolExecutor(1), []

        def timed(name, work, *arguments, **keywords):
            start = time.perf_counter()
            answer = work(*arguments, **keywords)
            waits[name].append(1e3 * (time.perf_counter() - start))
            return answer

        print("minute, rows/s, MB resident and on disk; median ms: post (p99), scrape, page, loop")
        began, url = time.monotonic(), f"{server.url}/api/v1/events"
        for tick in count():
            if (elapsed := time.monotonic() - began) // REPORT > reports:
                print(line(elapsed / 60, server, rows, waits), flush=True)
                reports, rows = reports + 1, 0
                waits.clear()
                erasures = f"{server.url}/api/v1/erasures"
                requests.append(beside.submit(server.http.post, erasures, json=payments.erasure()))
                requests.append(beside.submit(server.get, "/api/v1/vintages?model=fraud&every=1m"))
            if elapsed >= 60 * minutes:
                break
            if elapsed // REBUILD > rebuilds:
                rebuilds += 1
                bins = str(512 + rebuilds % 2)
                (server.folder / "config.yaml").write_text(config.replace("BINS", bins))
                server.process.send_signal(signal.SIGHUP)
            body = traffic.body(is_broken=elapsed // BREAK % 2 == 1)
            body += payments.body(tick, version=int(elapsed // RELEASE))
            timed("post", server.http.post, url, content=body).raise_for_status()
            rows += body.count(b"\n")
            if tick % 10 == 0:
                timed("scrape", server.get, "/metrics")
                timed("page", server.get, f"/?model={tick // 10 % MODELS}")
                timed("loop", fixed_loop)
                server.get("/")
            time.sleep(max(began + (tick + 1) * TICK - time.monotonic(), 0))

        for request in requests:
            request.result().raise_for_status()
        server.wait(lambda: not (server.gauge("join_waiting") or server.gauge("rebuilding")), 1)
        expected = traffic.sums() | payments.sums()
        found = {name: server.gauge(name) for name in expected}
        assert found == expected, (found, expected)
        log = server.log.read_text()
        assert "Traceback" not in log, log
        for model in (*range(MODELS), "next"):
            unasked = log.count(f"model '{model}': rebuilt") - rebuilds
            assert 0 <= unasked <= log.count(f"model '{model}': its scores crowd"), log
        print(
            f"The counts add up, over {next(iter(found.values())):,.0f} events, with {rebuilds} "
            f"rebuilds of each model, {reports} erasures and {Hook.messages} messages."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    soak(parser.parse_args().minutes)

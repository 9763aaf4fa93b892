"""Both sources in a real server."""

import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.programs import ROOT, wait_for
from tests.sources.feeds import append, lines, served

STEP = 200


def kill_while_feeding(server, feed, kills):
    """Every line is written once and has no id, so the totals show any loss or repeat."""
    stop = Event()

    def write():
        step = 0
        while not stop.wait(0.03):
            feed(step, step * STEP, (step + 1) * STEP)
            step += 1
        return step * STEP

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            for _ in range(kills):
                before = served(server)
                wait_for(lambda before=before: served(server) > before)
                server.stop(signal.SIGKILL)
                server.start()
        finally:
            stop.set()
    written = writing.result()
    wait_for(lambda: served(server) >= written and gauge(server, "lag") == 0)
    report = server.report(window="all")
    (result,) = report["results"]
    assert (result["positives"], result["negatives"]) == (written / 2, written / 2)
    assert (report["rejected"], gauge(server, "gaps_total"), gauge(server, "up")) == ({}, 0, 1)
    assert server.stop() == 0
    assert "Traceback" not in server.log


def gauge(server, name):
    for line in server.metrics().splitlines():
        if line.startswith(f"streameval_source_{name}{{"):
            return float(line.split()[-1])
    return None


@pytest.mark.slow
def test_a_kill_neither_loses_nor_repeats_a_line(serve):
    server = serve("{evaluate_every: 100ms, sources: [{type: file, path: app.log*}]}")
    log = server.folder / "app.log"

    def feed(step, start, stop):
        data = lines(start, stop)
        append(log, data[:1000])
        append(log, data[1000:])
        if step % 7 == 3:
            (shutil.copy if step % 2 else shutil.move)(log, f"{log}.{step}")
            log.write_bytes(b"")

    kill_while_feeding(server, feed, kills=6)


@pytest.mark.slow
def test_a_kill_neither_loses_nor_repeats_a_message(serve, cluster):
    cluster.send("t", None)
    server = serve(cluster.yaml("t"))
    kill_while_feeding(server, lambda _, start, stop: cluster.spread("t", start, stop), kills=3)


@pytest.mark.slow
def test_the_log_example_runs(serve):
    server = serve((ROOT / "examples/logs/config.yaml").read_text())
    subprocess.run([sys.executable, ROOT / "examples/logs/write.py"], cwd=server.folder, check=True)
    wait_for(lambda: served(server) >= 5000)
    assert served(server) == 5000
    assert (server.folder / "predictions.log.3").exists()


@pytest.mark.slow
def test_the_kafka_example_runs(serve, cluster):
    config = (ROOT / "examples/kafka/config.yaml").read_text()
    assert "brokers: localhost:9092\n" in config
    script = ROOT / "examples/kafka/produce.py"
    subprocess.run([sys.executable, script, cluster.address], check=True)
    server = serve(config.replace("localhost:9092", cluster.address))
    wait_for(lambda: served(server) == 5000)
    assert server.report(window="all")["results"][0]["metrics"]["roc_auc"] > 0.7

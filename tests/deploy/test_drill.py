"""Every kind of incident, played against the shipped rules and against `notify`.

A minute passes in half a second, for the monitor, Prometheus and Alertmanager alike.
"""

import json
import re
import resource
import signal
import sys
import time
from itertools import count

import httpx
import numpy as np
import pytest

from tests import programs
from tests.monitor.rig import with_ks
from tests.programs import ROOT, free_port, wait_for

SPEED, SIZE = 120, 100
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
CONFIG = """
evaluate_every: 250ms
notify: [{url: "json://ADDRESS/direct", severity: critical}]
defaults:
  bins: 512
  segments: [channel]
  tags: {team: risk}
  expect: {predictions: 20m, labels: 30m}
  windows: {recent: {last: 2000}, lately: {span: 30m}}
  alerts:
    - {metric: ks, window: recent, min: 0.2, max: 0.75, segments: true}
    - {metric: flag_rate, window: lately, max: 0.75}
"""
STRANGE = 'random "b"} \\ {{ . }} é&'
# For each model, how its fault is named by the monitor and by Prometheus.
CAUSES = {
    STRANGE: ("no better than random", "look random"),
    "constant": ("are constant", "look constant"),
    "reversed": ("look reversed", "look reversed"),
    "nan": ("score_not_finite", "score_not_finite"),
    "segment": ("channel is 'broker'", '"channel" is "broker"'),
    "flagging": ("Flag rate is", "high flag_rate"),
    "silent": ("No prediction has come", "No predictions are arriving"),
    "unlabelled": ("No label has come", "No labels are arriving"),
    "mismatched": ("a label has 'x", "do not match its predictions"),
}


def hurried(text):
    def shorter(match):
        return f"{max(int(match[1]) * SECONDS[match[2]] * 1000 // SPEED, 250)}ms"

    return re.sub(r"\b(\d+)([smhd])\b", shorter, text)


def discover(folder, servers):
    """Makes these the targets that Prometheus scrapes."""
    targets = [{"targets": [f"127.0.0.1:{server.port}" for server in servers]}]
    (folder / "targets.new").write_text(json.dumps(targets))
    (folder / "targets.new").rename(folder / "targets.json")


def start_paging(launch, folder, webhook, servers):
    """Starts Alertmanager and Prometheus on the shipped files, and gives Prometheus."""
    ports = {"9093": free_port(), "5001": webhook.port}
    static = 'static_configs:\n      - targets: ["127.0.0.1:8642"]'
    for name in ("prometheus/prometheus", "prometheus/rules", "alertmanager/alertmanager"):
        shipped = ROOT / f"deploy/{name}.yml"
        text = shipped.read_text().replace(static, "file_sd_configs: [{files: [targets.json]}]")
        text = re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda m: str(ports[m[0]]), text)
        (folder / shipped.name).write_text(hurried(text))
    discover(folder, servers)
    storage = "--storage.path=notifications", "--cluster.listen-address="
    launch("prometheus-alertmanager", ports["9093"], "--config.file=alertmanager.yml", *storage)
    prometheus = launch("prometheus", free_port(), "--config.file=prometheus.yml")
    wait_for(lambda: prometheus("/api/v1/alertmanagers")["data"]["activeAlertmanagers"])
    return prometheus


def events(model, fault, minute, chance):
    labels, is_broker = np.arange(SIZE) % 2, np.arange(SIZE) % 8 < 2
    noise = chance.normal(size=SIZE)
    good = noise + 1.4 * (labels - 0.5)
    logits = {
        STRANGE: noise,
        "constant": np.full(SIZE, -1.0),
        "reversed": -good,
        "nan": np.full(SIZE, np.nan),
        "segment": np.where(is_broker, -good, good + 0.6 * (labels - 0.5)),
        "flagging": good + 3,
    }.get(fault, good)
    for n, score in enumerate(1 / (1 + np.exp(-logits))):
        own = {"model": model, "id": f"{minute}-{n}"}
        if fault != "silent":
            yield own | {"score": score, "channel": "broker" if is_broker[n] else "web"}
        if fault not in ("silent", "unlabelled"):
            yield own | {"id": "x" * (fault == "mismatched") + own["id"], "label": int(labels[n])}


@pytest.mark.slow
def test_each_incident_reaches_a_person_and_then_its_recovery(
    serve, launch, webhook, tmp_path, monkeypatch
):
    script = [sys.executable, ROOT / "tests/deploy/hurried_server.py", str(SPEED)]
    monkeypatch.setattr(programs, "STREAMEVAL", script)
    server = serve(CONFIG.replace("ADDRESS", webhook.address))
    prometheus = start_paging(launch, tmp_path, webhook, [server])
    wait_for(lambda: prometheus("/api/v1/query", query="up == 1")["data"]["result"])
    chance, minutes = np.random.default_rng(0), count()

    def direct(name):
        return [
            each
            for each in webhook.got
            if f": {name}" in each.get("title", "").replace("\uff3c", "\\")
        ]

    def pages(status, **labels):
        every = (a for each in webhook.got if each["path"] == "/page" for a in each["alerts"])
        return [a for a in every if a["status"] == status and labels.items() <= a["labels"].items()]

    def play(until, *, broken=False):
        def minute():
            began, now = time.monotonic(), next(minutes)
            rows = (e for m in (*CAUSES, "well") for e in events(m, broken and m, now, chance))
            server.post("\n".join(map(json.dumps, rows)))
            time.sleep(max(began + 60 / SPEED - time.monotonic(), 0))
            return until(now)

        wait_for(minute, 150)

    def named(model):
        texts = (
            json.dumps(a["annotations"], ensure_ascii=False) for a in pages("firing", model=model)
        )
        found = str(direct(model)).replace("\\'", "'"), "".join(texts).replace('\\"', '"')
        return all(cause in text for cause, text in zip(CAUSES[model], found, strict=True))

    def recovered(name, **labels):
        firing, resolved = (
            {a["fingerprint"] for a in pages(s, **labels)} for s in ("firing", "resolved")
        )
        return direct(name)[-1]["type"] == "success" and firing == resolved

    play(lambda minute: minute == 22)
    assert [each for each in webhook.got if each["path"] != "/ticket"] == []
    play(lambda _: all(map(named, CAUSES)), broken=True)
    play(lambda _: all(recovered(model, model=model) for model in CAUSES))
    assert direct("well") == pages("firing", model="well") == []
    for model in CAUSES:
        paged = [
            each
            for each in webhook.got
            if each["path"] == "/page" and each["groupLabels"].get("model") == model
        ]
        assert max(len(direct(model)), len(paged)) <= 8, model
        page = pages("firing", model=model)[0]
        assert page["labels"]["team"] == "risk"
        for link in (page["annotations"][key] for key in ("model_url", "runbook")):
            answer = httpx.get(link, trust_env=False)
            assert (answer.status_code, link.partition("#")[2] in answer.text) == (200, True)
    figures = (
        r"ks is 0\.\d+ \(95% interval \S+ to \S+\), against a min of 0\.2\. Events: \d+ negative"
    )
    assert re.search(figures, pages("firing", model="reversed")[0]["annotations"]["description"])

    full = {"alertname": "StreamevalStateNotWritable"}
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, -1))
    play(lambda _: direct("The monitor at") and pages("firing", **full))
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
    play(lambda _: recovered("The monitor at", **full))
    assert direct("well") == []

    groups = prometheus("/api/v1/rules")["data"]["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}
    server.stop(signal.SIGKILL)
    wait_for(lambda: pages("firing", alertname="StreamevalDown"))


@pytest.mark.slow
def test_an_evicted_monitor_pages_and_its_alert_ends_only_with_the_recovery(
    serve, launch, webhook, tmp_path
):
    evicted, neighbour = (serve("evaluate_every: 250ms") for _ in range(2))
    evicted.post(json.dumps(with_ks(0.05)))
    neighbour.post(json.dumps(with_ks(0.5)))
    prometheus = start_paging(launch, tmp_path, webhook, [evicted, neighbour])
    old = f"127.0.0.1:{evicted.port}"

    def heard(status, name, instance):
        pages = (each for each in webhook.got if each["path"] == "/page")
        return any(
            (alert["status"], alert["labels"]["alertname"], alert["labels"].get("instance"))
            == (status, name, instance)
            for page in pages
            for alert in page["alerts"]
        )

    def outlast_the_ranges(selector):
        query = hurried(f"absent_over_time({selector}[15m])")
        wait_for(lambda: prometheus("/api/v1/query", query=query)["data"]["result"])

    wait_for(lambda: heard("firing", "StreamevalKSLowCritical", old))
    # Until both have answered for half an hour, the neighbour may pass for a rollout's successor.
    both_established = f'streameval:monitor:peers{{instance="{old}"}} == 2'
    wait_for(lambda: prometheus("/api/v1/query", query=both_established)["data"]["result"])
    discover(tmp_path, [neighbour])
    outlast_the_ranges(f'up{{instance="{old}"}}')
    wait_for(lambda: heard("firing", "StreamevalDown", old))
    assert not heard("resolved", "StreamevalDown", old)

    evicted.stop()
    evicted.port = free_port()
    new = f"127.0.0.1:{evicted.start().port}"
    discover(tmp_path, [evicted, neighbour])
    wait_for(lambda: heard("resolved", "StreamevalDown", old))
    wait_for(lambda: heard("firing", "StreamevalKSLowCritical", new))
    outlast_the_ranges(f'streameval:monitor:away{{instance="{old}"}}')
    assert not heard("resolved", "StreamevalKSLowCritical", old)

    evicted.post(json.dumps(with_ks(0.5) * 50))
    wait_for(lambda: all(heard("resolved", "StreamevalKSLowCritical", at) for at in (old, new)))
    groups = prometheus("/api/v1/rules")["data"]["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}

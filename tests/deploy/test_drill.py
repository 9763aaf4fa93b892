"""Every kind of incident, played against the shipped rules and against `notify`.

A minute passes in half a second, for the monitor, Prometheus and Alertmanager alike.
"""

import json
import re
import resource
import signal
import time
from itertools import count

import httpx
import numpy as np
import pytest

from tests.deploy.paging import discover, hurried, hurried_streameval, start_paging
from tests.monitor.rig import with_ks
from tests.programs import free_port, wait_for

SPEED, SIZE = 120, 100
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
    "silent": ("No prediction has come", "gets no predictions"),
    "unlabelled": ("No label has come", "gets no labels"),
    "mismatched": ("a label has 'x", "do not match its predictions"),
}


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
def test_each_incident_reaches_a_person_and_then_its_recovery(serve, launch, webhook, tmp_path):
    server = serve(CONFIG.replace("ADDRESS", webhook.address), program=hurried_streameval(SPEED))
    prometheus = start_paging(launch, tmp_path, webhook, [server], SPEED)
    chance, minutes = np.random.default_rng(0), count()

    def direct(name):
        """The messages whose first line names it."""
        sent = (each for each in webhook.got if each["path"] == "/direct")
        return [it for it in sent if name in it["message"].splitlines()[0].replace("\uff3c", "\\")]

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
    assert sum(each["path"] == "/page" for each in webhook.got) < 2 * len(CAUSES)
    for model in CAUSES:
        assert len(direct(model)) <= 8, model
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
    prometheus = start_paging(launch, tmp_path, webhook, [evicted, neighbour], SPEED)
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
        query = hurried(f"absent_over_time({selector}[15m])", SPEED)
        wait_for(lambda: prometheus("/api/v1/query", query=query)["data"]["result"])

    wait_for(lambda: heard("firing", "StreamevalCritical", old))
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
    there = f'streameval_incident_alert{{instance="{new}"}}'
    wait_for(lambda: prometheus("/api/v1/query", query=there)["data"]["result"])
    outlast_the_ranges(f'streameval:monitor:away{{instance="{old}"}}')
    assert not heard("resolved", "StreamevalCritical", old)

    evicted.post(json.dumps(with_ks(0.5) * 50))
    wait_for(lambda: heard("resolved", "StreamevalCritical", old))
    assert not heard("firing", "StreamevalCritical", new)
    groups = prometheus("/api/v1/rules")["data"]["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}


@pytest.mark.slow
def test_models_that_fail_together_page_once_and_a_mute_holds_until_its_end(
    serve, launch, webhook, tmp_path
):
    config = (
        f"evaluate_every: 250ms\nnotify: ['json://{webhook.address}/direct']\n"
        "defaults: {windows: {recent: {last: 400}}, expect: {predictions: 99d, labels: 99d}}"
    )
    server = serve(config, program=hurried_streameval(SPEED))
    models = [f"cards-{number}" for number in range(12)]

    def post(ks):
        server.post(json.dumps([row for name in models for row in with_ks(ks, model=name)]))

    def heard(*paths):
        every = [each for each in webhook.got if each["path"] in paths]
        return [each.get("status") or each["title"].partition(":")[0] for each in every]

    def mute(method, **more):
        target = {"model": "cards-*", **more}
        server.http.request(method, "/api/v1/mutes", params=target).raise_for_status()

    post(0.5)
    prometheus = start_paging(launch, tmp_path, webhook, [server], SPEED)
    mute("POST", reason="a release", **{"for": "1d"})
    post(0.05)
    lasted = hurried("count(streameval:critical offset 20m)", SPEED)
    wait_for(lambda: prometheus("/api/v1/query", query=lasted)["data"]["result"])
    assert webhook.got == []

    mute("DELETE")
    wait_for(lambda: heard("/page") and heard("/direct"))
    mute("POST", reason="we know", **{"for": "15m"})
    wait_for(lambda: len(heard("/page")) == len(heard("/direct")) == 2)
    mute("POST", reason="the mend is on its way", **{"for": "1d"})
    muted = 'ALERTS{alertname="StreamevalMuted"}'
    wait_for(lambda: prometheus("/api/v1/query", query=muted)["data"]["result"])
    post(0.5)
    wait_for(lambda: len(heard("/page")) == len(heard("/direct")) == 3)
    assert heard("/page", "/ticket") == ["firing", "firing", "resolved"]
    assert heard("/direct") == ["CRITICAL", "STILL CRITICAL", "RECOVERED"]
    page = next(each for each in webhook.got if each["path"] == "/page")
    assert sorted(alert["labels"]["model"] for alert in page["alerts"]) == sorted(models)

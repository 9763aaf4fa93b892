"""Two monitors with the same events, behind real Prometheus and Alertmanager."""

import shutil
import signal
import time

import pytest

from streameval import Client
from tests.deploy.paging import hurried, start_paging
from tests.monitor.rig import with_ks
from tests.programs import run, wait_for

pytestmark = pytest.mark.slow

SPEED = 60
CONFIG = "{evaluate_every: 250ms, defaults: {windows: {recent: {last: 400}, all: {}}}}"
MODELS = ["cards", "loans"]


def play(client, ks):
    for model in MODELS:
        for event in with_ks(ks, model=model):
            client.observe(**event, id=time.time_ns())
    client.flush(30)


@pytest.mark.parametrize("dying", [0, 1])
def test_the_loss_of_either_in_mid_incident_neither_recovers_nor_pages_again(
    dying, serve, launch, webhook, tmp_path
):
    pair = [serve(CONFIG), serve(CONFIG)]
    dead, survivor = pair[dying], pair[1 - dying]
    play(client := Client([server.url for server in pair]), 0.5)
    prometheus = start_paging(launch, tmp_path, webhook, pair, SPEED)

    def heard(path):
        sent = (it for it in webhook.got if it["path"] == path)
        return [(it["status"], it["groupLabels"]["alertname"], len(it["alerts"])) for it in sent]

    def until(query):
        wait_for(lambda: prometheus("/api/v1/query", query=hurried(query, SPEED))["data"]["result"])

    until("count(streameval:pair:agreed) == 4")
    play(client, 0.05)
    wait_for(lambda: heard("/page"))
    dead.stop(signal.SIGKILL)
    wait_for(lambda: heard("/ticket"))
    until('ALERTS{alertname="StreamevalPairBroken", alertstate="firing"} offset 8m')
    assert heard("/page") == [("firing", "StreamevalCritical", 2)]

    play(client, 0.05)
    shutil.rmtree(state := dead.folder / ".streameval")
    assert run("backup", state, cwd=survivor.folder).returncode == 0
    play(client, 0.05)
    dead.start()
    wait_for(lambda: client.flush(30))
    assert run("close-gap", "--url", dead.url).returncode == 0
    counts = [[it["positives"] for it in server.report(window="all")["results"]] for server in pair]
    assert counts == [[800, 800]] * 2
    wait_for(lambda: len(heard("/ticket")) == 2)
    until("count(streameval:pair:agreed) == 4")

    survivor.stop(signal.SIGKILL)
    wait_for(lambda: len(heard("/ticket")) == 3)
    assert len(heard("/page")) == 1
    play(client, 0.5)
    wait_for(lambda: len(heard("/page")) == 2)
    assert heard("/page")[1] == ("resolved", "StreamevalCritical", 2)
    assert {name for _, name, _ in heard("/ticket")} == {"StreamevalPairBroken"}
    groups = prometheus("/api/v1/rules")["data"]["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}
    client.close(0)

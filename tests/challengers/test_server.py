"""A verdict as people and pipelines get it from a running monitor."""

import json

import pytest

from tests.challengers.pair import borrowers, config, outcomes, part, scored
from tests.programs import run, wait_for


@pytest.mark.slow
def test_a_verdict_is_sent_once_shown_and_gives_the_exit_status(serve, webhook):
    receiver = {"url": f"json://{webhook.address}", "wait": "0s"}
    settings = config(bad={"challenges": "old"}) | {"evaluate_every": "1s", "notify": [receiver]}
    server, data = serve(json.dumps(settings)), borrowers(3000)

    def check(model):
        return run("compare", "--model", model, "--url", server.url, "--check")

    def recorded():
        changes = server.http.get("/api/v1/alerts").json()["alerts"]
        return sorted((each["model"], each["verdict"]) for each in changes if each["verdict"])

    events = (
        scored("old", data) + scored("new", data) + scored("bad", borrowers(3000, new=9), "new")
    )
    server.post(json.dumps(events + outcomes(part(data, slice(20)))))
    assert check("new").returncode == 3
    server.post(json.dumps(outcomes(data)))
    assert (check("new").returncode, check("bad").returncode) == (0, 1)
    for said in ("new is better than old", "bad is worse than old"):
        wait_for(lambda said=said: any(said in each["message"] for each in webhook.got))
    for model in ("new", "old"):
        assert "new is better than old" in server.http.get("/", params={"model": model}).text
    before = server.report(model="new")["challenges"][0]
    server.stop()
    after = server.start().report(model="new")["challenges"][0]
    assert after["interval"] == pytest.approx(before["interval"])
    assert server.stop() == 0
    server.start()
    assert recorded() == [("bad", "worse"), ("new", "better")]

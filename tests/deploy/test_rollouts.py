"""The queries of the templates for Argo Rollouts and Flagger, against a real Prometheus."""

import json
import re

import httpx
import pytest
import yaml

from tests.challengers.pair import borrowers, config, outcomes, part, scored
from tests.programs import ROOT, free_port, wait_for


def spec(name):
    return specs(name)[0]


def specs(name):
    return [
        template["spec"]
        for template in yaml.safe_load_all((ROOT / "deploy" / "rollouts" / name).read_text())
    ]


@pytest.mark.slow
def test_each_verdict_has_its_number_and_an_unknown_model_has_none(serve, launch, tmp_path):
    challengers = {name: {"challenges": "old"} for name in ("same", "bad", "young")}
    challengers["twin"] = {"challenges": "old", "higher_is_positive": False, "threshold": 600}
    server, data = (
        serve(json.dumps(config(**challengers) | {"evaluate_every": "1s"})),
        borrowers(3000),
    )
    events = scored("old", data) + scored("new", data) + outcomes(data)
    events += scored("same", data | {"same": -data["old"]})
    events += scored("twin", data, "old")
    events += scored("bad", borrowers(3000, new=9), "new")
    events += scored("young", part(data, slice(20)), "new")
    server.post(json.dumps(events)).raise_for_status()
    job = {"job_name": "streameval", "static_configs": [{"targets": [f"127.0.0.1:{server.port}"]}]}
    settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(settings))
    ask = launch("prometheus", free_port(), "--config.file=prometheus.yml")
    expected = {"new": ["1"], "same": ["1"], "bad": ["-1"], "young": ["0"], "unknown": []}

    def answer(query, model):
        filled = re.sub(r"{{ ?(args|variables)\.model ?}}", model, query)
        return [each["value"][1] for each in ask("/api/v1/query", query=filled)["data"]["result"]]

    argo = spec("argo.yml")["metrics"][0]["provider"]["prometheus"]["query"]
    wait_for(lambda: answer(argo, "bad") == ["-1"] and answer(argo, "same") == ["1"])
    for query in (argo, spec("flagger.yml")["query"]):
        assert {model: answer(query, model) for model in expected} == expected
    early = spec("argo-early.yml")["metrics"][0]["provider"]["prometheus"]["query"]
    gates = {
        found["model"]: found["early_gate"]["verdict"] for found in server.report()["challenges"]
    }
    assert len({*gates.values()}) > 1
    for model, verdict in gates.items():
        assert answer(early, model) == [{"pass": "1", "fail": "-1", "undecided": "0"}[verdict]]


def test_the_template_for_versions_finds_the_early_gate(serve):
    server = serve("fields: {version: release}")
    events = [
        {"score": n / 1000 * top, "release": name}
        for n in range(1000)
        for name, top in (("a", 1), ("b", 0.3))
    ]
    server.post(json.dumps(events)).raise_for_status()
    web = specs("argo-early.yml")[1]["metrics"][0]["provider"]["web"]
    arguments = {"streameval": server.url, "model": "default", "versions": "a,b"}
    answer = httpx.get(
        re.sub(r"{{args\.(\w+)}}", lambda found: arguments[found[1]], web["url"])
    ).json()
    for step in re.findall(r"\w+", web["jsonPath"]):
        answer = answer[int(step) if step.isdigit() else step]
    assert answer == "fail"

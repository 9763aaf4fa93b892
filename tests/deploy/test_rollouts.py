"""The queries of the templates for Argo Rollouts and Flagger, against a real Prometheus."""

import json
import re

import pytest
import yaml

from tests.challengers.pair import borrowers, config, outcomes, part, scored
from tests.programs import ROOT, free_port, wait_for


def spec(name):
    return yaml.safe_load((ROOT / "deploy" / "rollouts" / name).read_text())["spec"]


@pytest.mark.slow
def test_each_verdict_has_its_number_and_an_unknown_model_has_none(serve, launch, tmp_path):
    challengers = {name: {"challenges": "old"} for name in ("same", "bad", "young")}
    server, data = (
        serve(json.dumps(config(**challengers) | {"evaluate_every": "1s"})),
        borrowers(3000),
    )
    events = scored("old", data) + scored("new", data) + outcomes(data)
    events += scored("same", data | {"same": -data["old"]})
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

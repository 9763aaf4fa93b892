"""What tools expect of a service: OpenAPI, build information and counts of requests."""

import csv
import json
from importlib.metadata import version

import jsonschema
import openapi_spec_validator
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.programs import ROOT, wait_for

CONFIG = """
evaluate_every: 100ms
fields: {version: channel}
defaults:
  retention: 100y
  segments: [channel]
  features: [points]
  grades: [0.1, 0.3]
  alerts: [{metric: ks, window: all, min: 0.9, segments: true}]
models:
  next: {challenges: credit}
  tickets: {classes: [billing, bug, sales], alerts: []}
"""
DAYS = {"model": "credit", "from": "2026-05-01", "to": "2026-07-01"}
ASKED = [
    ("get", "/api/v1/report", {"curves": "true", "cutoffs": "true"}),
    ("get", "/api/v1/report", {"every": "month", "protected": "channel", **DAYS}),
    ("get", "/api/v1/report", {"model": "credit", "versions": "web,broker"}),
    ("get", "/api/v1/report", {"model": "nobody"}),
    ("get", "/api/v1/reference", DAYS),
    ("get", "/api/v1/reference", {"model": "tickets", "from": "2020-01-01", "to": "2100-01-01"}),
    ("get", "/api/v1/explanation", DAYS),
    ("get", "/api/v1/vintages", {"model": "credit", "age": "30d"}),
    ("get", "/api/v1/export", {"model": "credit", "format": "csv"}),
    ("post", "/api/v1/mutes", {"model": "credit", "for": "1h", "reason": "a release"}),
    ("post", "/api/v1/notes", {"model": "credit", "text": "a release"}),
    *(("get", f"/api/v1/{it}", {}) for it in ("alerts", "incidents", "mutes", "batches")),
    *(("get", f"/api/v1/{it}", {}) for it in ("rejections", "schema", "openapi.json")),
    *(("get", path, {}) for path in ("/metrics", "/-/healthy", "/-/ready")),
    ("delete", "/api/v1/mutes", {"model": "credit"}),
    ("delete", "/api/v1/events", {**DAYS, "to": "2100-01-01", "dry_run": "true"}),
    ("delete", "/api/v1/batches/{batch}", {}),
    ("delete", "/api/v1/models/{model}", {}),
    ("delete", "/api/v1/gap", {}),
    ("post", "/-/reload", {}),
]


@pytest.mark.slow
def test_the_openapi_document_is_valid_and_every_route_answers_as_it_says(serve):
    server = serve(CONFIG)
    document, succeeded = server.http.get("/api/v1/openapi.json").json(), set()
    openapi_spec_validator.validate(document)
    for schema in document["components"]["schemas"].values():  # so that a further key is a fault
        if "properties" in schema and schema["title"] != "Reference":
            schema["additionalProperties"] = False

    def check(value, content):
        jsonschema.validate(value, content["schema"] | {"components": document["components"]})

    def ask(method, path, query, **body):
        operation = document["paths"][path][method]
        assert query.keys() <= {parameter["name"] for parameter in operation["parameters"]}
        if "json" in body:
            check(body["json"], operation["requestBody"]["content"]["application/json"])
        address = path.format(batch="loans", model="tickets")
        answer = server.http.request(method, address, params=query, **body)
        described = operation["responses"]["200" if answer.is_success else "default"]["content"]
        content = described[answer.headers["content-type"].partition(";")[0]]
        if "schema" in content:
            check(answer.json(), content)
        succeeded.update([(method, path)] if answer.is_success else [])

    loans = (ROOT / "examples/loans.csv").read_text()
    scores = [
        it | {"score": it["challenger"], "label": None} for it in csv.DictReader(loans.splitlines())
    ]
    tickets = (ROOT / "examples/tickets.csv").read_text().replace("p_", "score_")
    ask("post", "/api/v1/events", {"model": "credit", "batch": "loans"}, content=loans)
    ask("post", "/api/v1/events", {"model": "next"}, content=json.dumps(scores))
    ask("post", "/api/v1/events", {"model": "tickets"}, content=tickets)
    ask("post", "/api/v1/events", {"model": "credit"}, content='{"score": "high"}')
    logged = {"Ce-Type": "org.kubeflow.serving.inference.response", "Ce-Id": "r-1"}
    ask(
        "post",
        "/api/v1/kserve",
        {"model": "fraud"},
        content='{"predictions": [0.3]}',
        headers=logged,
    )
    ask("post", "/api/v1/erasures", {}, json={"model": "fraud", "ids": ["r-1"]})
    wait_for(lambda: server.http.get("/api/v1/incidents").json()["incidents"])
    for request in ASKED:
        ask(*request)
    assert succeeded == {(method, path) for path, it in document["paths"].items() for method in it}


def test_requests_are_counted_by_their_route_and_no_label_is_a_caller_s_text(serve):
    server = serve()
    for name in ("a", "b"):
        server.post('{"score": 0.5}')
        server.http.delete(f"/api/v1/models/{name}")
        server.http.get(f"/{name}")
    samples = [
        it for family in text_string_to_metric_families(server.metrics()) for it in family.samples
    ]

    def found(name, *labels):
        ours = (it for it in samples if it.name == f"streameval_{name}")
        return {(*map(it.labels.get, labels),): it.value for it in ours}

    assert found("http_requests_total", "method", "route", "code") == {
        ("POST", "/api/v1/events", "200"): 2,
        ("DELETE", "/api/v1/models/{model}", "404"): 2,
        ("other", "other", "404"): 2,
    }
    assert (
        found("http_request_duration_seconds_bucket", "route", "le")["/api/v1/events", "+Inf"] == 2
    )
    assert found("http_request_duration_seconds_sum", "route")["/api/v1/events",] > 0
    assert found("build_info", "version") == {(version("streameval"),): 1}

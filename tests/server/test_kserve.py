import base64
import json
import struct
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from tests.events.served import RESPONSE, cloud_headers

PAIR = [[0.3, 0.7], [0.9, 0.1]]
PACKED = struct.pack("<4f", *PAIR[0], *PAIR[1])


def tensor(name, data, shape, kind="FP64"):
    return {"name": name, "shape": shape, "datatype": kind, "data": data}


def binary(*outputs):
    """An answer in the protocol's extension for binary tensors."""
    header = [
        {"name": n, "datatype": kind, "shape": shape, "parameters": {"binary_data_size": len(raw)}}
        for n, kind, shape, raw in outputs
    ]
    answer = json.dumps({"model_name": "信用", "outputs": header}, ensure_ascii=False)
    return answer.encode() + b"".join(raw for *_, raw in outputs)


def log(server, model, body, headers=None, **query):
    headers = headers or cloud_headers(inferenceservicename=model)
    content = body if isinstance(body, bytes) else json.dumps(body)
    return server.http.post("/api/v1/kserve", content=content, headers=headers, params=query)


def kept(server, model):
    rows = pl.read_parquet(server.http.get("/api/v1/export", params={"model": model}).content)
    return dict(zip(rows["id"], rows["score"], strict=True))


@pytest.mark.parametrize(
    "body",
    [
        {"predictions": [0.7, 0.1]},
        {"predictions": PAIR},
        {"message": "", "batchId": "b", "predictions": PAIR},
        binary(("label", "BYTES", [2], b"\1\0\0\0}\1\0\0\0\xff"), ("p", "FP32", [2, 2], PACKED)),
        {"predictions": [{"scores": each, "label": 1} for each in PAIR]},
        {"outputs": [tensor("output-0", [0.699999988079071, 0.1], [2], "FP32")]},
        {"outputs": [tensor("p", PAIR, [2, 2])]},
        {
            "outputs": [
                tensor("predict", [1, 0], [2, 1], "INT64"),
                tensor("x", [*PAIR[0], *PAIR[1]], [2, 2]),
            ]
        },
    ],
)
def test_each_row_is_an_event_of_the_service_and_counts_once(server, model, body):
    assert [log(server, model, body).json()["accepted"] for _ in range(2)] == [2, 0]
    assert kept(server, model) == {"r1:0": 0.7, "r1:1": 0.1}
    (result,) = server.report(model=model, window="all")["results"]
    assert (result["unlabelled"], result["start"][:19]) == (2, "2026-03-01T09:30:00")


@pytest.mark.parametrize("request_id", ["r1", "a%2Fb", "a%20b", "100%25", "a b+c"])
def test_a_single_row_has_the_request_id_which_a_label_joins(server, model, request_id):
    log(
        server,
        model,
        {"predictions": PAIR[:1]},
        cloud_headers(request_id, inferenceservicename=model),
    )
    label = json.dumps({"id": request_id, "label": 1})
    assert server.post(label, model=model).json()["joined"] == 1


@pytest.mark.parametrize(
    "body", [{"predictions": [0.7, 0.3]}, {"outputs": [tensor("p", [0.7, 0.3], [2])]}]
)
def test_the_protocol_makes_two_rows_of_scores_that_add_up_to_one(server, model, body):
    log(server, model, body)
    assert kept(server, model) == {"r1:0": 0.7, "r1:1": 0.3}


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"# HELP request_predict_seconds latency\n",
        {"status": "alive"},
        {"live": True},
        {"ready": True},
        {"name": "fraud", "ready": True},
        {"models": ["fraud", "1"]},
        {"name": "kserve", "version": "0.15", "extensions": ["model_repository_extension"]},
        {"name": "fraud", "versions": None, "platform": "", "inputs": [], "outputs": []},
        {"name": "m", "platform": "onnx", "inputs": [], "outputs": [{"name": "p", "shape": [-1]}]},
        {"name": "fraud", "load": True},
        [{"name": "fraud", "state": "READY", "reason": ""}],
        {"model_version_status": [{"version": "1", "state": "AVAILABLE"}]},
        {"message": "the model failed", "batchId": "", "predictions": None},
    ],
    ids=str,
)
def test_an_answer_that_predicts_nothing_is_skipped(server, model, body):
    receipt = log(server, model, body).raise_for_status().json()
    assert (receipt["skipped"], receipt["accepted"], receipt["rejected"]) == (1, 0, 0)


@pytest.mark.parametrize(
    "more", [{"kind": RESPONSE.replace("response", "request")}, {"component": "explainer"}]
)
def test_a_request_or_an_explanation_is_acknowledged_and_skipped(server, model, more):
    answer = log(server, model, {"instances": [[1]]}, cloud_headers(**more))
    assert (answer.status_code, answer.json()["skipped"], answer.json()["accepted"]) == (200, 1, 0)


def test_the_query_names_the_model_the_score_and_the_id(server, model):
    body = {"id": "own", "outputs": [tensor("a", [0.1], [1]), tensor("b", [2.0, -1.5], [1, 2])]}
    assert "several outputs" in log(server, model, body).json()["errors"][0]["message"]
    assert "nor two probabilities" in log(server, model, body, score="b").text
    headers = cloud_headers()
    server.http.post(
        "/api/v1/kserve",
        json=body,
        headers=headers,
        params={"model": model, "score": "b.1", "id": "id"},
    )
    assert kept(server, model) == {"own": -1.5}


@pytest.mark.parametrize("key", ["data", "data_base64"])
def test_a_structured_event_is_read_like_a_binary_one(server, model, key):
    data = {"predictions": [0.7]}
    event = {"type": RESPONSE, "id": "r1", "inferenceservicename": model}
    event[key] = data if key == "data" else base64.b64encode(json.dumps(data).encode()).decode()
    log(server, model, event, {"Content-Type": "application/cloudevents+json"})
    assert kept(server, model) == {"r1": 0.7}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"\x00\x01", "not JSON"),
        ({"predictions": []}, "no prediction"),
        ({"risk": [0.7, 0.3]}, "may be the scores of two rows"),
        ([0.7, 0.3], "may be the scores of two rows"),
        (binary(("p", "FP32", [2, 2], PACKED))[:-1], "binary tensors"),
        (binary(("p", "FP32", [3, 2], PACKED)), "fits its shape"),
        ({"predictions": [[0.2, 0.3, 0.5]]}, "not one score"),
        ({"predictions": ["fraud"]}, "not a finite number"),
        ({"outputs": [tensor("p", [1], [10**9, 10**9])]}, "fits its shape"),
        ({"outputs": [{"name": "p", "shape": [1]}]}, "no data in JSON"),
    ],
)
def test_what_gives_no_score_is_rejected_with_its_cause(server, model, body, message):
    answer = log(server, model, body)
    assert (answer.status_code, message in answer.json()["errors"][0]["message"]) == (400, True)


def test_a_plain_event_is_sent_to_its_own_route(server, model):
    assert "/api/v1/events" in log(server, model, {"score": 1}, {"Accept": "*/*"}).json()["error"]


@pytest.mark.slow
@pytest.mark.parametrize("package", ["kserve", "mlserver"])
def test_the_answers_that_the_real_server_writes(server, model, package, tmp_path):
    """Each has an environment of its own, since they pin what they need."""
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path / "env"], check=True)
    python = tmp_path / "env" / "bin" / "python"
    subprocess.run([*uv, "pip", "install", "--python", python, package], check=True)
    script = Path(__file__).with_name("answers_of.py")
    done = subprocess.run([python, script, package], check=True, capture_output=True, text=True)
    for number, line in enumerate(done.stdout.splitlines()):
        headers, body = json.loads(line)
        own = cloud_headers() | headers | {"Ce-Id": f"q{number}", "Ce-Inferenceservicename": model}
        body = bytes.fromhex(body) if isinstance(body, str) else body
        assert log(server, model, body, own).json()["accepted"] == 2
    assert [*kept(server, model).values()] == pytest.approx([0.7, 0.1] * (number + 1))
    assert number == {"kserve": 2, "mlserver": 1}[package]

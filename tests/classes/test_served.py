"""A model with classes on a real server: its ways in, and its page in Chromium."""

import json
import re
import signal
import sqlite3
from contextlib import closing
from itertools import product

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from streameval import Client, Monitor
from streameval.config import Fields, parse
from streameval.events.served.sagemaker import read_captures
from streameval.events.validate import validate
from tests.classes.oracle import NAMES, check, multiclass, multilabel
from tests.classes.test_files import CLASSES, SCORES, TRUTH, wide
from tests.events.served import cloud_headers
from tests.programs import Server, run, wait_for

MARKUP = '<img src=x onerror="window.hit=1">'
CONFIG = {
    "evaluate_every": "200ms",
    "defaults": {"classes": NAMES},
    "models": {
        "odd": {"classes": ["ok", MARKUP, *range(28)], "segments": ["shop"]},
        "topics": {"multilabel": True, "threshold": {"ok": 0.2}},
    },
}
ROWS = [[0.1, 0.7, 0.1, 0.1], [0.2, 0.1, 0.1, 0.6]]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("classes"), json.dumps(CONFIG)).start()
    yield server
    server.stop(signal.SIGKILL)
    assert "Traceback" not in server.log


def result_of(server, model):
    return server.report(model=model, window="all")["results"][0]


def tensor(name, data, shape, kind):
    return {"name": name, "shape": shape, "datatype": kind, "data": data}


@pytest.mark.parametrize(
    ("model", "body"),
    [
        ("lists", {"predictions": ROWS}),
        ("named", {"predictions": [dict(zip(NAMES, row, strict=True)) for row in ROWS]}),
        ("numbered", {"predictions": [dict(enumerate(row)) for row in ROWS]}),
        ("ordered", {"predictions": [{"classes": NAMES[::-1], "scores": r[::-1]} for r in ROWS]}),
        ("beside", {"predictions": [{"label": "ok", "probabilities": row} for row in ROWS]}),
        (
            "tensors",
            {
                "outputs": [
                    tensor("predict", [1, 3], [2], "INT64"),
                    tensor("p", [*ROWS[0], *ROWS[1]], [2, 4], "FP32"),
                ]
            },
        ),
    ],
)
def test_each_shape_of_a_kserve_response(model, body, server):
    headers = cloud_headers(inferenceservicename=model)
    assert server.http.post("/api/v1/kserve", json=body, headers=headers).json()["accepted"] == 2
    labels = [{"id": f"{headers['Ce-Id']}:{n}", "label": "spam"} for n in range(2)]
    server.post(json.dumps(labels), model=model)
    assert result_of(server, model)["matrix"][1] == [0, 1, 0, 1]


@pytest.mark.parametrize("output", ["0.1,0.7,0.1,0.1", "[0.1, 0.7, 0.1, 0.1]"])
def test_a_sagemaker_capture_of_one_row(output):
    capture = {"endpointOutput": {"data": output, "encoding": "CSV"}}
    record = json.dumps({"eventMetadata": {"eventId": "a"}, "captureData": capture}).encode()
    (batch,) = validate([read_captures(record, 1, Fields(), (), NAMES)], parse(CONFIG), 0).batches
    assert batch.classes.scores.tolist() == ROWS[:1]


@pytest.mark.slow
def test_a_file_is_sent_or_posted_and_other_classes_are_refused(server, tmp_path):
    wide().to_csv(path := tmp_path / "a.csv")
    flags = "send", path, "--score", "p_", "--url", server.url, "--model", "sent"
    refused = run(*flags, "--classes", ",".join(NAMES[::-1]))
    assert "give the same, or none" in refused.stderr
    assert run(*flags, *CLASSES).returncode == 0
    server.post(wide("score_").to_csv(), model="posted")
    for model in ("sent", "posted"):
        check(result_of(server, model), TRUTH, SCORES)


def test_a_series_of_scores_goes_by_its_names_and_an_array_by_its_order(server):
    scores = [np.float32(ROWS[0]), pd.Series(ROWS[0], NAMES, np.float32)[::-1]]
    monitor = Monitor(CONFIG)
    with Client(server.url) as client:
        for each, score in product((client, monitor), scores):
            each.observe(model="series", label="spam", score=score)
        assert client.flush(timeout=30)
    for result in (
        result_of(server, "series"),
        monitor.report("series", "all").results[0].to_dict(),
    ):
        assert result["matrix"][1] == [0, 2, 0, 0]
        assert result["classes"][1]["metrics"]["mean_score"] == 0.7


def test_a_report_takes_other_thresholds_by_class(server):
    truth, scores = multilabel(300)
    pairs = zip(truth.tolist(), scores.tolist(), strict=True)
    server.post(json.dumps([{"label": t, "score": s} for t, s in pairs]), model="topics")
    flags = "--model", "topics", "--window", "all", "--threshold", "spam=0.7", "--json"
    (result,) = json.loads(run("report", "--url", server.url, *flags).stdout)["results"]
    check(result, truth, scores, thresholds=[0.2, 0.7, 0.5, 0.5])


@pytest.mark.slow
def test_a_table_and_a_log_with_a_column_for_each_class_are_followed(serve, tmp_path):
    frame = wide("score_").rename_axis("id").reset_index()
    with closing(sqlite3.connect(tmp_path / "a.db")) as database:
        frame.to_sql("scores", database)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    query = "SELECT * FROM scores"
    sources = [
        {
            "type": "sql",
            "url": f"sqlite:///{tmp_path}/a.db",
            "query": query,
            "cursor": "id",
            "model": "table",
        },
        {"type": "file", "path": f"{tmp_path}/a.jsonl", "model": "log"},
    ]
    server = serve(json.dumps(CONFIG | {"sources": sources}))
    wait_for(lambda: len(re.findall("events_total.* 600", server.metrics())) == 2)
    for model in ("table", "log"):
        check(result_of(server, model), TRUTH, SCORES)


@pytest.mark.slow
def test_the_page_leads_from_the_matrix_to_the_curves_of_a_class(server, browser):
    truth, scores = multiclass(4000, 30, strength=4)
    scores[:, 1], names = scores[::-1, 1], CONFIG["models"]["odd"]["classes"]
    pairs = zip(truth, scores.tolist(), strict=True)
    server.post(
        json.dumps([{"label": names[t], "score": s, "shop": "x"} for t, s in pairs]), model="odd"
    )
    wait_for(lambda: "onerror" in server.metrics())
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.goto(server.url)
    page.get_by_role("link", name="odd").click()
    expect(page.locator(".alert").first).to_contain_text("KS of the class '<img")
    expect(page.locator(".heat tbody tr")).to_have_count(24)
    cells = page.locator(".heat tbody td").all_inner_texts()
    assert sum(int(each.replace(",", "")) for each in cells) == 4000
    worst = page.get_by_label("Classes, worst first").get_by_role("link").first
    expect(worst).to_have_text(MARKUP)
    worst.click()
    expect(page.locator("[data-kind=roc] svg").first).to_be_visible()
    expect(page.locator(".summary")).to_contain_text(f"{np.count_nonzero(truth == 1)} positives")
    page.get_by_role("link", name="shop = x").click()
    expect(page.locator("h1")).to_contain_text(f"shop = x / {MARKUP}")
    assert (faults, page.evaluate("window.hit")) == ([], None)
    assert server.http.get("/", params={"model": "odd", "class": "x"}).status_code == 404


@pytest.mark.slow
def test_the_report_draws_the_curves_of_a_class_when_they_are_opened(browser, tmp_path):
    wide().to_csv(tmp_path / "a.csv")
    run("evaluate", tmp_path / "a.csv", *CLASSES, "--score", "p_", "--html", tmp_path / "a.html")
    page = browser.new_page()
    page.goto((tmp_path / "a.html").as_uri())
    expect(page.locator(".heat tbody td")).to_have_count(16)
    expect(page.get_by_label("Most confused")).to_contain_text("spam")
    expect(page.locator("[data-kind=roc] svg")).to_have_count(0)
    page.get_by_text("The curves of abuse").click()
    expect(page.locator("[open] [data-kind=roc] svg").first).to_be_visible()

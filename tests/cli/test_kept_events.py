"""Undo and audit as a user meets them, against scikit-learn."""

import csv
import io
import json
import signal

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from streameval import Monitor, StreamevalError
from tests.programs import Server
from tests.server.asking import counts, ndjson

CONFIG = """
evaluate_every: 100ms
defaults: {bins: 64, segment_bins: 64, segments: [channel], features: [region, income, new]}
models:
  points: {positive: B, negative: G, indeterminate: I, missing_label: negative, alerts: []}
"""
SIZE = 600
CHANCE = np.random.default_rng(0)
LABELS = CHANCE.integers(2, size=SIZE)
SCORES = 1 / (1 + np.exp(-CHANCE.normal(LABELS) * 1e-6))
WEIGHTS = CHANCE.uniform(0.5, 2, SIZE)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    shared = Server(tmp_path_factory.mktemp("kept"), CONFIG).start()
    predictions = [
        {"id": n, "score": SCORES[n], "sample_weight": WEIGHTS[n], "channel": "=web"}
        | {"region": "ns"[n % 2], "income": n + 0.5, "new": n < 9}
        for n in range(SIZE)
    ]
    shared.post(ndjson(predictions), model="audit")
    for labels in (1 - LABELS, LABELS):
        shared.post(ndjson({"id": n, "label": int(y)} for n, y in enumerate(labels)), model="audit")
    yield shared
    shared.stop(signal.SIGKILL)


@pytest.fixture
def ask(cli, server):
    return lambda *arguments: cli(*arguments, "--url", server.url)


def assert_exact(result, rows=slice(None)):
    given = {"y_true": LABELS[rows], "y_score": SCORES[rows], "sample_weight": WEIGHTS[rows]}
    fpr, tpr, _ = metrics.roc_curve(**given)
    expected = (
        metrics.roc_auc_score(**given),
        max(tpr - fpr),
        metrics.average_precision_score(**given),
    )
    found = [result["metrics"][name] for name in ("roc_auc", "ks", "average_precision")]
    assert found == pytest.approx(expected, abs=1e-12)


def test_an_exact_report_on_any_kept_field_is_scikit_learns(ask):
    asked = "report", "--model", "audit", "--window", "all", "--json"
    assert "--exact" in str(ask(*asked).result["hints"])
    whole, north, south = json.loads(ask(*asked, "--exact", "--segment", "region").out)["results"]
    for result, rows in (
        (whole, slice(None)),
        (north, slice(0, None, 2)),
        (south, slice(1, None, 2)),
    ):
        assert_exact(result, rows)
    assert "did you mean 'region'" in ask(*asked, "--segment", "regoin").err


def test_another_threshold_gives_exact_counts_and_a_goal_its_cutoff(ask):
    cut = float(np.sort(SCORES)[217])
    flags = "--threshold", repr(cut), "--min-recall", "0.9", "--json"
    result = ask("report", "--model", "audit", "--window", "all", *flags).result
    assert result["confusion"]["tp"] == pytest.approx(
        WEIGHTS[(cut <= SCORES) & (LABELS == 1)].sum()
    )
    assert result["cutoffs"]["min_recall"]["recall"] >= 0.9
    assert "keeps recall" in ask("report", "--model", "audit", "--min-recall", "0.9").out


@pytest.mark.parametrize("name", ["audit.parquet", "audit.csv"])
def test_evaluate_on_an_export_gives_the_monitors_numbers(ask, cli, server, tmp_path, name):
    path = tmp_path / name
    assert "600 predictions" in ask("export", "--model", "audit", path).err
    assert_exact(cli("evaluate", path, "--exact", "--json").result)
    binned = cli("evaluate", path, "--config", server.config, "--json").result
    live = server.report(model="audit", window="all")["results"][0]
    assert binned["metrics"] == pytest.approx(live["metrics"])
    read = pl.read_csv if name.endswith("csv") else pl.read_parquet
    first = read(path).select("channel", "region", "income", "new").row(0)
    assert first == ("'=web" if name.endswith("csv") else "=web", "n", 0.5, True)


def test_an_export_spells_labels_as_the_monitor_reads_them(ask, server, tmp_path):
    labels = ["B", "G", None, "I"]
    server.post(ndjson({"id": n, "score": n, "label": "B"} for n in (0, 1, 3)), model="points")
    server.post(
        ndjson({"id": n, "score": n, "label": y} for n, y in enumerate(labels)), model="points"
    )
    assert counts(server, "points") == (1, 2, 1)
    ask("export", "--model", "points", path := tmp_path / "points.csv")
    rows = csv.DictReader(io.StringIO(path.read_text()))
    assert {row["id"]: row["label"] for row in rows} == {"0": "B", "1": "G", "2": "G", "3": "I"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["export", "--model", "audit", "a.txt"], "must end in"),
        (["export", "--model", "adit", "a.csv"], "did you mean 'audit'"),
        (["undo"], "give --batch"),
        (["undo", "--batch", "none"], "no batch 'none'"),
        (["undo", "--model", "audit", "--from", "noon", "--to", "2030-01-01"], "not a time"),
        (["report", "--threshold", "nan"], "a finite number"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(ask, arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in ask(*arguments).err
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("name", [None, "../a b/..?"])
def test_a_bad_file_is_taken_back_once_that_is_confirmed(ask, server, tmp_path, monkeypatch, name):
    model = f"undo-{bool(name)}"
    server.post(ndjson([{"id": 1, "score": 0.9, "label": 1}]), model=model)
    (path := tmp_path / "bad day.csv").write_text("id,score,label\n1,,0\n2,0.99,0\n")
    sent = ask("send", path, "--model", model, *(["--batch", name] if name else []))
    batch = sent.out.splitlines()[-1].removeprefix("batch ")
    assert batch in ask("batches").out
    for answer, expected in (("\n", (0, 2, 0)), ("y\n", (1, 0, 0))):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        assert "2 events" in ask("undo", "--batch", batch).err
        assert counts(server, model) == expected
    assert server.post(ndjson([{"id": 2, "score": 0.1}]), model=model).json()["accepted"] == 1
    ask("undo", "--model", model, "--from", "2020-01-01", "--to", "2100-01-01", "--yes")
    assert counts(server, model) == (0, 0, 0)


def test_a_file_may_name_indeterminate_labels(cli, tmp_path):
    (path := tmp_path / "a.csv").write_text("score,label\n0.9,B\n0.5,I\n0.1,G\n")
    result = cli("evaluate", path, "--positive", "B", "--indeterminate", "i", "--json").result
    assert (result["positives"], result["negatives"], result["unlabelled"]) == (1, 1, 1)


def test_the_library_has_the_same_verbs_and_rebuilds_in_the_call(tmp_path):
    events = [
        {"score": s, "label": y, "sample_weight": w}
        for s, y, w in zip(SCORES, LABELS, WEIGHTS, strict=True)
    ]
    with Monitor({"state_dir": tmp_path, "defaults": {"higher_is_positive": False}}) as monitor:
        monitor.observe_many(events)
        monitor.observe_many(events[:9], batch="twice")
        assert [each.name for each in monitor.batches()] == ["twice"]
        assert monitor.undo("twice").events == 9
        assert monitor.export(tmp_path / "all.parquet").rows == SIZE
    with Monitor({"state_dir": tmp_path}) as monitor:
        assert_exact(monitor.report(window="all").results[0].to_dict())


def test_the_only_model_needs_no_name_to_be_exported(tmp_path):
    monitor = Monitor()
    monitor.observe(model="credit", score=0.2, label=0)
    assert monitor.export(tmp_path / "out.csv").rows == 1
    monitor.observe(model="fraud", score=0.2, label=0)
    with pytest.raises(StreamevalError, match="say which model"):
        monitor.export(tmp_path / "out.csv")


def test_labels_that_look_like_formulas_come_back_from_a_csv_export(cli, tmp_path):
    settings = {"defaults": {"positive": "+", "negative": "-"}}
    monitor = Monitor(settings)
    monitor.observe_many({"score": n / 10, "label": "+-"[n < 7]} for n in range(10))
    monitor.export(tmp_path / "out.csv")
    result = cli("evaluate", "out.csv", "--config", "c", "--json", c=str(settings)).result
    assert (result["positives"], result["negatives"]) == (3, 7)

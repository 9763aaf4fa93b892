"""Queries and SageMaker's records in place of files."""

from pathlib import Path

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from tests.databases import PASSWORD, execute
from tests.events.served import capture, truth
from tests.programs import ROOT

LOANS = ROOT / "examples" / "loans.csv"


@pytest.fixture
def warehouse(database):
    rows = pl.read_csv(LOANS).to_dicts()
    kinds = "id int, timestamp timestamp, channel text, score numeric, challenger float, points int"
    execute(database, f"create table loans ({kinds}, label int)")
    execute(database, f"insert into loans values ({', '.join(f':{k}' for k in rows[0])})", rows)
    return "--sql", database


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "evaluate --segment channel --every month",
        "compare --score score --score challenger",
        "explain --split 2026-05-01",
    ],
)
def test_a_query_gives_what_its_file_gives(cli, warehouse, command):
    query = "select * from loans order by id -- " + "long " * 100
    assert (
        cli(*command.split(), query, *warehouse, "--json").report
        == cli(*command.split(), LOANS, "--json").report
    )


def test_scores_in_a_file_join_labels_in_a_database(cli, warehouse):
    pl.read_csv(LOANS).drop("label").write_csv("scores.csv")
    labels = "--labels", "select id, label from loans where id <= 4000"
    assert (
        cli("evaluate", "scores.csv", *labels, *warehouse, "--json").report["join"]["joined"]
        == 4000
    )


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select * from loan", "the query failed"),
        ("select label from loans", "no column 'score'"),
        ("select score, label from loans where id < 0", "no row could be used"),
        ("select score, challenger as score, label from loans", "two columns are named"),
    ],
)
def test_a_bad_query_gets_one_clear_line(cli, warehouse, query, message):
    outcome = cli("evaluate", query, *warehouse)
    assert (outcome.status, message in outcome.err, PASSWORD in outcome.err) == (2, True, False)


def test_an_address_in_the_place_of_the_query_is_not_repeated(cli):
    outcome = cli("evaluate", f"postgresql://u:{PASSWORD}@h/d", "--sql", "select 1")
    assert (outcome.status, PASSWORD in outcome.err) == (2, False)


@pytest.mark.parametrize("labels", [["truth"], ["--labels", "truth"]], ids=["beside", "joined"])
def test_sagemakers_folders_are_joined(cli, labels):
    rows = pl.read_csv(LOANS)[:300]
    for hour, part in enumerate(rows.iter_slices(100)):
        texts = {
            "capture": [
                capture(f"e{n}", str(s), "BASE64", inferenceId=f"i{n}")
                for n, s in part["id", "score"].rows()
            ],
            "truth": [truth(f"i{n}", y) for n, y in part["id", "label"].rows()],
        }
        for name, lines in texts.items():
            (folder := Path(name, "2026", str(hour))).mkdir(parents=True)
            (folder / "part.jsonl").write_text("".join(lines))
    result = cli("evaluate", "capture", *labels, "--format", "sagemaker", "--json").result
    assert result["metrics"]["roc_auc"] == pytest.approx(
        roc_auc_score(rows["label"], rows["score"])
    )
    assert "--format sagemaker" in cli("evaluate", "capture/2026/0/part.jsonl").err


def test_sagemakers_records_can_be_sent(cli, serve):
    server = serve()
    cli(
        "send",
        "f",
        "--format",
        "sagemaker",
        "--url",
        server.url,
        f=capture("e", "0.9\n0.2") + truth("e:0", 1),
    )
    (result,) = server.report(window="all")["results"]
    assert (result["positives"], result["unlabelled"]) == (1, 1)

import json
import runpy
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from streameval.errors import StreamevalError
from tests.cli.scorecards import FLAGS, book
from tests.cli.test_decisions import HELD, paid
from tests.spark.samples import SCHEMA, events, plain, to_rounding
from tests.test_docs import blocks

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
START = datetime(2025, 1, 1, tzinfo=UTC).timestamp()
ROWS = events(20_000, START, 120 * 86400)


@pytest.fixture
def evaluate(spark):
    from streameval.spark import evaluate

    return evaluate


def spread(spark, rows, schema=SCHEMA, partitions=9):
    """Nine partitions are enough for the merge to have a level between executors."""
    return spark.createDataFrame(spark.sparkContext.parallelize(rows, partitions), schema)


def one_machine(folder, rows, *flags):
    pl.DataFrame(rows, infer_schema_length=None).write_parquet(file := folder / "rows.parquet")
    command = [sys.executable, "-m", "streameval", "evaluate", file, "--json", *flags]
    return to_rounding(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))


def test_segments_months_curves_and_rejections_are_those_of_one_machine(spark, evaluate, tmp_path):
    (config := tmp_path / "c.yaml").write_text("timezone: Asia/Tokyo\nlimits: {segment_values: 6}")
    report = evaluate(
        spread(spark, ROWS),
        segment="channel",
        weight="w",
        every="month",
        threshold=0.6,
        min_recall=0.9,
        config=config,
        curves=True,
    )
    flags = "--segment channel --weight w --every month --threshold 0.6 --min-recall 0.9 --curves"
    assert plain(report) == one_machine(tmp_path, ROWS, *flags.split(), "--config", config)
    assert len(report.rejected) == 4
    assert "(other)" in {each.segment.value for each in report.results if each.segment}


def test_grades_points_budgets_and_amounts_are_those_of_one_machine(spark, evaluate, tmp_path):
    rows = book(5000).drop("timestamp").to_dicts()
    settings = {"points": (600, 50, 20), "grades": [540, 560, 580, 600], "threshold": 560}
    report = evaluate(spread(spark, rows, None), amount="loan", max_fpr=0.05, **settings)
    assert plain(report) == one_machine(tmp_path, rows, *FLAGS, "--amount=loan", "--max-fpr=0.05")
    assert report.results[0].metrics["amount_recall"] > 0 < report.results[0].grades[0].p


def test_decisions_are_those_of_one_machine_and_versions_are_refused(spark, evaluate, tmp_path):
    rows = paid().select("score", "label", "action").to_dicts()
    decisions = {"flagged": "review", "blocked": "block", "holdout": "let_through"}
    config = {
        "fields": {"decision": "action"},
        "defaults": {"decisions": decisions, "holdout_rate": 0.1},
    }
    df = spread(spark, rows, None)
    report = evaluate(df, config=config)
    assert plain(report) == one_machine(tmp_path, rows, *HELD)
    assert report.results[0].blocked > 0 < report.results[0].metrics["recall"]
    with pytest.raises(StreamevalError, match="Spark takes no versions"):
        evaluate(df, config={"fields": {"version": "action"}})


def test_periods_of_rows_follow_a_sort(spark, evaluate, tmp_path):
    rows = sorted(ROWS, key=lambda row: row["score"] or 0, reverse=True)
    df = spread(spark, ROWS).repartitionByRange(5, "score").orderBy("score", ascending=False)
    spark.conf.set("spark.sql.adaptive.enabled", False)  # which would leave one partition
    try:
        report = evaluate(df, every=1500, lower_is_positive=True)
    finally:
        spark.conf.unset("spark.sql.adaptive.enabled")
    assert plain(report) == one_machine(tmp_path, rows, "--every", "1500", "--lower-is-positive")


def test_the_driver_gets_summaries_and_no_events(spark, evaluate, monkeypatch):
    from streameval.spark import partition

    df = spark.range(0, 2_000_000, 1, 2).selectExpr(
        "(id * 7919 % 1000) / 1000 AS score", "id % 3 = 0 AS label", "string(id) AS customer"
    )
    parts = []
    monkeypatch.setattr(
        "streameval.spark.evaluation.run", lambda *a: parts.append(partition.run(*a)) or parts[-1]
    )
    whole, *segments = evaluate(df, segment="customer").results
    ids = pl.int_range(2_000_000, eager=True)
    exact = roc_auc_score(ids % 3 == 0, ids * 7919 % 1000 / 1000)
    assert whole.metrics["roc_auc"] == pytest.approx(exact, abs=1e-12)
    assert {each.segment.value for each in segments} == {*map(str, range(100)), "(other)"}
    assert max(len(partition.pickle.dumps(part)) for part in parts) < 200_000


def test_columns_may_be_nested_oddly_named_or_of_sparks_own_types(spark, evaluate):
    schema = "out struct<p: decimal(4, 3)>, `Is.Bad` string, timestamp timestamp, day date"
    time = datetime(2025, 3, 1, 9, 30, tzinfo=UTC)
    pairs = [("0.2", "repaid"), ("0.6", "repaid"), ("0.8", "default"), ("0.9", "NA")]
    rows = [((Decimal(p),), label, time, time.date()) for p, label in pairs]
    spark.conf.set("spark.sql.session.timeZone", "+05:30")
    try:
        df = spread(spark, rows, schema, partitions=5)
        report = evaluate(df, score="out.p", label="is.bad", positive="default", segment="day")
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
    whole, day = report.results
    assert (whole.metrics["roc_auc"], whole.metrics["precision"], whole.unlabelled) == (1, 0.5, 1)
    assert (whole.start, day.segment.value) == (time, "2025-03-01")


def test_a_date_that_could_go_either_way_is_rejected(spark, evaluate):
    rows = [(0.2, 0, "03/04/2025"), (0.8, 1, "2025-04-03")]
    report = evaluate(spread(spark, rows, "score double, label int, timestamp string", 1))
    assert report.rejected == {"timestamp_invalid": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"score": "scor"}, "no column 'scor'; did you mean 'score'"),
        ({"segment": "region"}, "no column 'region'"),
        ({"score": "vector"}, "array<bigint>: name one value"),
        ({"threshold": float("nan")}, "threshold"),
        ({"negative": 0}, "positive and negative go together"),
        ({"label": "three", "positive": 1}, "both '0' and '2' are not positive"),
        ({"score": "word"}, "no row could be used: word 'high' is not a finite number"),
        ({"every": "1s"}, "over 10,000 periods"),
        ({"segment": "three", "config": {"limits": {"segments": 2}}}, "raise limits.segments"),
        ({"config": {"defaults": {"classes": ["a", "b"]}}}, "cannot have the Spark adapter"),
    ],
)
def test_what_cannot_be_done_is_refused_in_a_line(spark, evaluate, arguments, message):
    df = spark.range(0, 22_000, 1, 2).selectExpr(
        "id AS score",
        "id % 2 AS label",
        "id % 3 AS three",
        "'high' AS word",
        "array(id) AS vector",
        f"{START} + id AS timestamp",
    )
    with pytest.raises(StreamevalError, match=message) as refusal:
        evaluate(df, **arguments)
    assert "\n" not in str(refusal.value)


def test_the_example_joins_late_labels_to_the_same_auc(spark, capsys):
    runpy.run_path(str(EXAMPLES / "spark_loans.py"))
    loans = pl.read_csv(EXAMPLES / "loans.csv")
    auc = f"AUC {roc_auc_score(loans['label'], loans['score']):.4f}"
    lines = capsys.readouterr().out.splitlines()
    assert {f"all   from 2026-01-01: {auc}", f"stream: {auc}"} <= set(lines)


def test_a_missing_extra_says_what_to_install():
    code = "import sys; sys.modules['pyspark'] = None; import streameval.spark"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "pip install '.[spark]'" in errors.splitlines()[-1]


def test_the_manuals_example_runs(spark):
    path = str(EXAMPLES / "loans.csv")
    names = {"df": spark.read.csv(path, header=True, inferSchema=True)}
    exec(blocks("docs/spark.md", "python")[0], names)
    assert len(names["report"].results) == (1 + 6) * (1 + 3)


def test_indeterminate_labels_do_not_make_the_negative_one_ambiguous(spark, evaluate):
    df = spark.range(0, 90, 1, 2).selectExpr("id AS score", "id % 3 AS label")
    config = {"defaults": {"positive": [1], "negative": [0], "indeterminate": [2]}}
    (result,) = evaluate(df, positive=1, config=config).results
    assert (result.positives, result.negatives) == (30, 30)

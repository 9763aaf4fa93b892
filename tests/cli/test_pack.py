"""The validation report as a committee reads it, with protected groups and special scores."""

import csv
import html
import io
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from tests.programs import wait_for

START = datetime(2024, 1, 1, tzinfo=UTC)
CARD = ("--points", "600,20,20", "--threshold", "570", "--special-scores", "9999,-1")


def applications(seed, size=24_000, no_record=0.03, last_odds=1.0):
    """A year of them. Those of the group "b" score lower, and some have no bureau record."""
    chance = np.random.default_rng(seed)
    days, groups = chance.uniform(0, 365, size), chance.choice([*"aabbc"], size)
    points = chance.normal(np.where(groups == "b", 570, 600), 30).round()
    risks = (
        -np.log(20) - (points - 600) * np.log(2) / 20 + np.where(days > 335, np.log(last_odds), 0)
    )
    is_bad = chance.random(size) < expit(risks)
    made = pl.Series([START + timedelta(day) for day in days])
    waits = pl.Series(
        [timedelta(day) for day in np.where(is_bad, chance.uniform(20, 360, size), 365)]
    )
    return pl.DataFrame(
        {
            "score": np.where(chance.random(size) < no_record, 9999, points),
            "label": is_bad.astype(int),
            "group": groups,
            "timestamp": made,
            "known": made + waits,
        }
    )


def text_of(name):
    page = re.sub(r"(?s)<(script|style)>.*?</\1>", "", Path(name).read_text())
    return html.unescape(" ".join(re.sub(r"<[^>]*>", " ", page).split()))


def findings(name):
    page = Path(name).read_text()
    overall = re.findall(r"(Overall) result: ([\w ]+)", page)
    return overall + re.findall(r'<dt>([\w ]+) <span class="state ([\w-]+)">', page)


@pytest.fixture
def reference(cli):
    applications(0).write_parquet("development")
    assert cli("evaluate", "development", *CARD, "--save-reference", "r").status == 0
    return "--reference", "r"


def test_special_scores_are_counted_apart_and_drift_as_bins_of_their_own(cli, reference):
    (frame := applications(1, no_record=0.3)).write_csv("f")
    Path("c.yaml").write_text("defaults: {score_range: [300, 900]}")
    flags = *CARD, *reference, "--config", "c.yaml", "--segment", "group", "--json", "--curves"
    report = cli("evaluate", "f", *flags).report
    (result, *segments), ranked = report["results"], frame.filter(pl.col("score") < 9999)
    unused, code = result["special"]
    assert (report["rejected"], unused["score"], unused["positive_rate"]) == ({}, -1, None)
    assert result["metrics"]["roc_auc"] == pytest.approx(
        roc_auc_score(ranked["label"], -ranked["score"])
    )
    assert result["positives"] + code["positives"] == frame["label"].sum()
    assert code["positive_rate"] == pytest.approx(frame.filter(score=9999)["label"].mean())
    assert sum(part["special"][1]["negatives"] for part in segments) == code["negatives"]
    now, before = 1 - len(ranked) / len(frame), code["reference_share"]
    assert (code["share"], before) == (pytest.approx(now), pytest.approx(0.03, abs=0.005))
    two_bins = (now - before) * np.log(now / before * (1 - before) / (1 - now))
    assert result["metrics"]["psi"] == pytest.approx(two_bins, abs=0.005)
    assert "other special_scores" in cli("evaluate", "f", *CARD[:4], *reference).err


def test_special_scores_take_late_labels_and_outlast_a_restart(tmp_path):
    from tests.monitor.rig import Rig

    rig = Rig(tmp_path, defaults={"special_scores": [9999]})
    rig.send({"id": "a", "score": 9999}, {"id": "b", "score": 9999})
    rig.restart()
    rig.send({"id": "a", "label": 1}, (0.9, 1), (0.1, 0))
    rig.restart()
    for window, waiting in (("all", 1), ("recent", 0)):
        (code,) = (result := rig.result(window)).special
        assert (code.positives, code.unlabelled, result.positives) == (1, waiting, 1)
        assert result.metrics["brier"] == pytest.approx(0.01)
    rig.reload(defaults={})
    rig.maintain()
    assert (rig.counts(), rig.result().special) == ((2, 1, 1), [])
    rig.engine.close()


def test_the_screen_of_protected_groups_agrees_with_fairlearn(cli):
    from fairlearn import metrics as fair

    frame = applications(2, no_record=0)
    lucky = frame.head(20).with_columns(group=pl.lit("tiny"), score=700.0)
    pl.concat([frame, lucky]).write_csv("f")
    *groups, tiny = cli("evaluate", "f", *CARD, "--protected", "group", "--json").result[
        "protected"
    ]
    seen = {"y_true": frame["label"].to_numpy(), "sensitive_features": frame["group"].to_numpy()}
    flagged = (frame["score"] <= 570).to_numpy().astype(int)
    rates = {"flagged": fair.selection_rate, "fpr": fair.false_positive_rate}
    rates["fnr"] = fair.false_negative_rate
    expected = fair.MetricFrame(metrics=rates, y_pred=flagged, **seen).by_group
    for group in groups:
        found = 1 - group["pass_rate"], group["metrics"]["fpr"], group["metrics"]["fnr"]
        assert found == pytest.approx(expected.loc[group["value"]].tolist())
    lowest = fair.demographic_parity_ratio(y_pred=1 - flagged, **seen)
    assert min(group["ratio"] for group in groups) == pytest.approx(lowest)
    assert [group["is_adverse"] for group in groups] == [False, True, False]
    assert tiny["ratio"] > 1
    out = " ".join(cli("evaluate", "f", *CARD, "--protected", "group").out.split())
    assert re.search(r"amber Protected groups: Where group is .b.*no legal test", out)


def test_pass_rates_and_a_failing_check_do_not_wait_for_young_outcomes(cli):
    is_young, frame = pl.col("timestamp").dt.month() > 6, applications(7, no_record=0)
    frame = frame.with_columns(
        score=pl.col("score").shuffle(0) - 40 * (is_young & (pl.col("group") == "c")),
        timestamp=pl.col("timestamp") + (datetime.now(UTC) - START - timedelta(370)),
    )
    frame.write_csv("f")
    flags = *CARD, "--protected", "group", "--outcome-window", "200d"
    groups = cli("evaluate", "f", *flags, "--every", "month", "--json").result["protected"]
    passes = (frame.filter(group="c")["score"] > 570).mean()
    assert (groups[2]["pass_rate"], groups[2]["is_adverse"]) == (pytest.approx(passes), True)
    for every in ((), ("--every", "year"), ("--every", "month")):
        assert cli("evaluate", "f", *flags, *every, "--check", "--json").status == 1


def test_the_interval_of_a_ratio_covers():
    from streameval import Monitor

    chance, covered = np.random.default_rng(0), 0
    for _ in range(150):
        monitor = Monitor({"defaults": {"protected": "g"}})
        events = [("a", 0.9)] * 300 + [("b", 0.63)] * 60
        monitor.observe_many({"g": g, "score": 1.0 * (chance.random() > p)} for g, p in events)
        low, high = monitor.report(window="all").results[0].protected[1].intervals["ratio"]
        covered += low <= 0.7 <= high
    assert 137 <= covered < 150


@pytest.mark.parametrize(("last_odds", "colour"), [(1, "green"), (1.8, "red")])
def test_the_verdict_is_one_and_does_not_depend_on_every(cli, reference, last_odds, colour):
    applications(3, last_odds=last_odds).write_parquet("f")
    pages = []
    for every in ((), *(("--every", period) for period in ("week", "month", "year", "5000"))):
        done = cli("evaluate", "f", *CARD, *reference, *every, "--html", "r.html")
        assert findings("r.html")[0] == ("Overall", colour)
        assert f"{colour} Calibration" in " ".join(done.out.split())
        pages.append(text_of("r.html").partition("Verdict")[2].partition("What was judged")[0])
    assert len({*pages}) == 1


def test_a_scorecards_pack_has_no_advice_on_page_one_and_no_metric_of_a_classifier(cli, reference):
    applications(4).write_parquet("f")
    alerts = "[{metric: gini, window: matured, min: 0.9, segments: true}]"
    Path("c.yaml").write_text(f"defaults: {{alerts: {alerts}}}")
    flags = (
        "--protected",
        "group",
        "--every",
        "quarter",
        "--label-time",
        "known",
        "--config",
        "c.yaml",
    )
    cli("evaluate", "f", *CARD, *reference, *flags, "--outcome-window", "12mo", "--html", "r.html")
    text = text_of("r.html")
    first_page = text.partition("Development and now")[0]
    assert not re.search(r"--\w|`|critical|warning|Check ", first_page)
    assert findings("r.html")[:2] == [("Overall", "red"), ("Discrimination", "red")]
    assert "A label is final 365d after its prediction" in first_page
    assert not re.search(r"\b(Accuracy|Precision|F1|MCC|prec\.)", text)
    assert re.search(r"By period \(quarter\) from pos neg rate", text)
    assert "Cumulative positive rate by age" in text
    assert "Special scores" in text


def test_a_fall_in_the_young_cohorts_stands_on_page_one(cli):
    frame = applications(6, 60_000, no_record=0)
    is_young, cut = pl.col("timestamp").dt.month() > 9, START + timedelta(400)
    frame.with_columns(
        score=pl.when(is_young).then(pl.col("score").shuffle(0)).otherwise("score"),
        label=pl.when(pl.col("known") < cut).then("label"),
        known=pl.when(pl.col("known") < cut).then("known"),
    ).write_csv("f")
    flags = *CARD[:2], "--label-time", "known", "--outcome-window", "12mo"
    assert "The cohorts since 2024-" in cli("vintages", "f", "--lower-is-positive", *flags[2:]).err
    cli("evaluate", "f", *flags, "--html", "r.html")
    assert "young cohorts fare worse" in text_of("r.html").partition("What was judged")[0]


def test_vintages_of_a_file_in_each_form(cli):
    (frame := applications(5)).write_csv("f")
    flags = "--lower-is-positive", "--special-scores", "9999", "--label-time", "known"
    flags += "--every", "quarter", "--age", "6mo,90d"
    found = cli("vintages", "f", *flags, "--json", "--html", "v.html").report
    first = frame.filter(pl.col("timestamp").dt.quarter() == 1, pl.col("score") < 9999)
    by_then = (first["label"] == 1) & (first["known"] - first["timestamp"] <= timedelta(90))
    assert found["ages"] == ["90d", "6mo"]
    assert found["cohorts"][0]["ages"][0]["metrics"]["roc_auc"] == pytest.approx(
        roc_auc_score(by_then, -first["score"])
    )
    rows = [
        *csv.DictReader(
            io.StringIO(cli("vintages", "f", *flags, "--csv", "--segment", "group").out)
        )
    ]
    assert (len(rows), float(rows[0]["positive_rate"])) == (32, pytest.approx(by_then.mean()))
    assert re.search(
        rf"2024 Q1 +{len(first):,} +{100 * by_then.mean():.2f}% ±", cli("vintages", "f", *flags).out
    )
    assert "the range of 3 older cohorts" in text_of("v.html")
    then = cli("vintages", "f", *flags, "--as-of", "2024-08-01", "--json").report["cohorts"]
    assert [[bool(age) for age in cohort["ages"]] for cohort in then] == [[1, 0], [0, 0], [0, 0]]
    assert "cannot be aged" in cli("vintages", "f").err


@pytest.mark.slow
def test_a_monitor_warns_draws_and_makes_its_pack_again(cli, serve):
    now, frame = datetime.now(UTC), applications(6, 30_000, no_record=0)
    shift, is_young = now - START - timedelta(400), pl.col("timestamp").dt.month() > 8
    frame.with_row_index("id").with_columns(
        score=pl.when(is_young).then(pl.col("score").shuffle(0)).otherwise("score"),
        timestamp=pl.col("timestamp") + shift,
        label=pl.when(pl.col("known") + shift < now).then("label"),
        known=pl.when(pl.col("known") + shift < now).then(pl.col("known") + shift),
    ).write_csv("f")
    settings = "outcome_window: 12mo, higher_is_positive: false, features: [group]"
    server = serve(
        f"evaluate_every: 200ms\nfields: {{label_time: known}}\ndefaults: {{{settings}}}"
    )
    url = "--url", server.url
    assert cli("send", "f", *url, "--backfill").status == 0
    wait_for(lambda: "young cohorts" in server.http.get("/?model=default").text.lower())
    page = wait_for(
        lambda: re.search("(?s)ROC AUC fell.*", server.http.get("/?model=default").text)
    )
    assert "Cumulative positive rate by age" in page[0]
    flags = "--json", "--every", "quarter", "--age", "90d"
    of_file = cli("vintages", "f", "--lower-is-positive", "--label-time", "known", *flags).report
    assert cli("vintages", *url, *flags).report["cohorts"] == of_file["cohorts"]

    asked = "report", *url, "--every", "quarter", "--as-of", datetime.now(UTC).isoformat()
    figures = cli(*asked, "--json").report
    cli("send", "late", *url, "--batch", "late", late="id,label\n1,1\n2,1\n3,1\n")
    assert cli(*asked, "--json", "--html", "then.html").report == figures
    cli("undo", *url, "--batch", "late", "--yes")
    cli(*asked[:-2], "--html", "now.html")
    assert "use only the events that had arrived by then" in text_of("then.html")
    assert "The batch 'late' was taken back" in text_of("now.html")

"""Decisions, versions and the outcome window on files, as a lender meets them."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
from scipy.special import expit, logit
from sklearn.metrics import recall_score

from streameval.config import load
from tests.monitor.rig import DAY, START, Rig
from tests.monitor.test_decisions import payments

NOW = datetime.now(UTC)
DECIDED = ("--decision", "action", "--flagged", "review", "--blocked", "block")
HELD = (*DECIDED, "--holdout", "let_through", "--holdout-rate", "0.1")


def book(seed, cutoff=0.15, odds=1.0, size=3000):
    """A month of applications: scores, whether each is declined, and the days until its outcome.

    A default is known at any time within the year, and a repayment only at its end.
    """
    chance = np.random.default_rng(seed)
    scores = expit(chance.normal(-2.6, 1.3, size))
    bad = chance.random(size) < expit(logit(scores) + np.log(odds))
    return scores, scores >= cutoff, bad, np.where(bad, chance.uniform(30, 360, size), 360)


def loans(months, tripled_from=None):
    """As a file that is cut today. The cut-off is tighter in the last two years."""
    frames = []
    for age in range(months):
        odds = 3 if tripled_from is not None and age <= tripled_from else 1
        scores, declined, bad, days = book(age, 0.08 if age < 24 else 0.2, odds)
        made = NOW.replace(day=1) - timedelta(days=30.5 * age + 15)
        is_known = ~declined & (days <= (NOW - made).days)
        columns = {
            "score": scores,
            "action": np.where(declined, "decline", "accept"),
            "timestamp": made,
        }
        frames.append(
            pl.DataFrame(columns).with_columns(
                label=pl.when(pl.Series(is_known)).then(pl.Series(bad))
            )
        )
    return pl.concat(frames)


LENDER = ("--decision", "action", "--blocked", "decline", "--outcome-window", "12mo")


@pytest.mark.parametrize("tripled_from", [None, 15])
def test_a_lender_gets_a_red_finding_only_when_the_odds_triple(cli, tripled_from):
    loans(36, tripled_from).write_parquet("loans")
    until = f"{NOW - timedelta(days=800):%F}"
    assert cli("evaluate", "loans", *LENDER, "--to", until, "--save-reference", "r").status == 0
    since = f"{NOW - timedelta(days=700):%F}"
    flags = "--reference", "r", "--every", "quarter", "--from", since, "--grades", "0.02,0.04"
    out = " ".join(cli("evaluate", "loans", *LENDER, *flags).out.split())
    assert "green Discrimination" in out
    assert ("red Calibration" in out, "green Calibration" in out) == (
        bool(tripled_from),
        not tripled_from,
    )
    assert "left out" in out


def test_young_loans_pass_no_check_and_make_no_reference(cli):
    loans(6).write_parquet("loans")
    result = cli("evaluate", "loans", *LENDER, "--json").result
    assert (result["mature"], result["negatives"], result["blocked"] > 0) == (False, 0, True)
    for more in ((), ("--every", "month")):
        done = cli("evaluate", "loans", *LENDER, "--check", *more)
        assert (done.status, "until the outcomes are final" in " ".join(done.out.split())) == (
            3,
            True,
        )
    assert "cannot be a reference" in cli("evaluate", "loans", *LENDER, "--save-reference", "r").err


@pytest.mark.slow
def test_a_lender_with_declines_and_early_defaults_gets_no_false_alert_in_two_years(cli):
    loans(36).filter(pl.col("timestamp") < NOW - timedelta(days=800)).write_parquet("old")
    cli("evaluate", "old", *LENDER, "--save-reference", "r")
    alerts = [
        {"metric": "ks", "window": "matured", "max_drop": 0.3},
        {"metric": "gini", "window": "matured", "max_drop": 0.3},
        {"metric": "calibration_ratio", "window": "matured", "min": 0.8, "max": 1.25},
        {"metric": "psi", "window": "all", "max": 0.1},
    ]
    settings = {"outcome_window": "12mo", "decisions": {"blocked": "decline"}, "reference": "r"}
    settings |= {"alerts": alerts, "expect": {"predictions": "35d"}}
    rig, due, judged = Rig(fields={"decision": "action"}, defaults=settings), [], 0
    for month in range(36):
        scores, declined, bad, days = book(100 + month, 0.2 if month < 12 else 0.08)
        ids = (month * 10**4 + np.arange(len(scores))).tolist()
        actions = np.where(declined, "decline", "accept").tolist()
        rig.send(
            *(
                {"id": n, "score": s, "action": a}
                for n, s, a in zip(ids, scores.tolist(), actions, strict=True)
            )
        )
        due += [
            (rig.time + wait * DAY, n, label)
            for wait, n, label, out in zip(days, ids, bad.tolist(), declined, strict=True)
            if not out
        ]
        rig.time += 30 * DAY
        if come := [{"id": n, "label": label} for time, n, label in due if time <= rig.time]:
            rig.send(*come)
        due = [outcome for outcome in due if outcome[0] > rig.time]
        judged += all(check.evaluable for check in rig.engine.report(record=True).results[0].checks)
    assert rig.time - START > 1000 * DAY
    assert judged >= 22
    assert rig.engine.alert_log.listed(None) == []


def paid(size=5000):
    scores, labels, actions = payments(size, 0)
    made = [NOW - timedelta(days=900 - day % 300) for day in range(size)]
    frame = pl.DataFrame({"id": range(size), "timestamp": made, "score": scores, "action": actions})
    return frame.with_columns(
        pl.col("action").replace({"let": "let_through"}),
        label=pl.when(pl.col("action") != "block").then(pl.Series(labels)),
        model_version=pl.Series(["v1", "v2"]).gather(np.arange(size) % 2),
        reported_at=pl.col("timestamp") + timedelta(days=20),
    )


def test_flags_give_decisions_and_a_threshold_asks_what_if(cli):
    (frame := paid()).write_csv("f")
    seen = frame.drop_nulls("label")
    weights = np.where(seen["action"] == "let_through", 10, 1)
    for more, flagged in (
        ((), seen["action"] != "approve"),
        (("--threshold", "0.6"), seen["score"] >= 0.6),
    ):
        result = cli("evaluate", "f", *HELD, *more, "--json").result
        assert result["metrics"]["recall"] == pytest.approx(
            recall_score(seen["label"], flagged, sample_weight=weights)
        )
    assert "say what the decisions mean" in cli("evaluate", "f", "--decision", "action").err
    assert "--decision" in cli("evaluate", "f", *HELD[:1], "acton", *HELD[2:]).err


def test_two_versions_of_a_file_are_compared(cli):
    paid(20_000).write_csv("f")
    flags = "--version", "model_version", "--versions", "v1,v2", "--json"
    (found,) = cli("compare", "f", *HELD, *flags).report["challenges"]
    _, first, second = cli("evaluate", "f", *HELD, *flags[:2], "--exact", "--json").report[
        "results"
    ]
    assert found["difference"] == pytest.approx(
        second["metrics"]["roc_auc"] - first["metrics"]["roc_auc"], abs=2e-3
    )
    assert found["early_gate"]["flag_rate"] == pytest.approx(
        second["metrics"]["flag_rate"], abs=2e-3
    )


@pytest.mark.parametrize("has_labels", [True, False])
def test_two_columns_have_a_recall_only_if_the_holdout_has_labels(cli, has_labels):
    is_known = (pl.col("action") != "let_through") | has_labels
    paid().with_columns(new=pl.col("score") ** 2, label=pl.when(is_known).then("label")).write_csv(
        "f"
    )
    flags = "--score", "score", "--score", "new", "--json"
    (found,) = cli("compare", "f", *HELD, *flags).report["challenges"]
    assert (found["metrics"]["recall"] is not None) == has_labels


def test_labels_join_by_several_columns_and_the_latest_wins(cli):
    scores = "account;month;score\nA;31.01.2026;0,1\nA;28.02.2026;0,9\n"
    labels = """acct,period,label,known
A,2026-02-28,1,15/06/2026
A,2026-01-31,0,15/05/2026
A,2026-02-28,0,15/05/2026
"""
    flags = (
        "--id",
        "account,month",
        "--timestamp",
        "month",
        "--labels-id",
        "acct,period",
        "--label-time",
        "known",
    )
    report = cli("evaluate", "s", "--labels", "l", *flags, "--json", s=scores, l=labels).report
    assert (report["results"][0]["metrics"]["roc_auc"], report["join"]["duplicate"]) == (1, 1)


def test_init_finds_the_columns_and_loses_no_label_and_no_day(cli):
    frame = paid().with_columns(id=pl.col("id") // 2)  # each account is scored twice
    frame.write_csv("f")
    assert "How long after a prediction is its label final" in " ".join(
        cli("init", "f", "--output", "a").err.split()
    )
    assert cli("init", "f", "--outcome-window", "90d").status == 0
    config = load("config.yaml")
    fields, model = config.fields, config.defaults
    assert (fields.decision, fields.version, fields.label_time) == (
        "action",
        "model_version",
        "reported_at",
    )
    assert (fields.id, model.decisions.holdout) == (("id", "timestamp"), ("let_through",))
    assert (model.holdout_rate, model.alerts[0].window) == (pytest.approx(0.1, abs=0.04), "matured")
    assert NOW - model.retention < frame["timestamp"].min()
    rig = Rig(**yaml.safe_load(Path("config.yaml").read_text()))
    rig.time = NOW.timestamp()
    receipt = rig.send(*json.loads(frame.write_json()))
    assert (receipt.accepted, receipt.warnings) == (len(frame), [])
    assert rig.result().labelled == frame["label"].count()


def test_an_extract_that_was_cut_before_the_outcomes_were_final_is_not_judged(cli):
    cut_long_ago = loans(18).with_columns(pl.col("timestamp") - timedelta(days=240))
    cut_long_ago.write_parquet("loans")
    until = f"{NOW - timedelta(days=400):%F}"
    result = cli("evaluate", "loans", *LENDER, "--to", until, "--json").result
    assert (result["mature"], result["checks"][0]["evaluable"]) == (True, False)
    assert "have not been sent" in str(result["hints"])


def final_after_a_year(days_behind):
    """Loans of 15 to 12 months ago, with the outcomes that an extract of that age has."""
    chance, size = np.random.default_rng(0), 18_000
    scores = chance.uniform(0.01, 0.2, size)
    is_bad, age = chance.random(size) < scores, np.linspace(455, 366, size)
    known_for = age - np.where(is_bad, 100, 365)
    frame = pl.DataFrame({"score": scores, "label": is_bad, "timestamp": START - age * 86400})
    frame = frame.with_columns(known=START - pl.Series(known_for) * 86400)
    is_known = pl.Series(known_for >= days_behind)
    return frame.with_columns(pl.when(is_known).then(pl.col("label", "known")))


@pytest.mark.parametrize(("days_behind", "lags"), [(0, False), (16, True)])
def test_calibration_waits_for_the_good_loans_that_an_old_extract_lacks(cli, days_behind, lags):
    alerts = [
        {"metric": "calibration_ratio", "window": "matured", "min": 0.9},
        {"metric": "gini", "window": "matured", "min": 0.1},
    ]
    settings = {"outcome_window": "12mo", "grades": [0.1], "alerts": alerts}
    rig, frame = (
        Rig(fields={"label_time": "known"}, defaults=settings),
        final_after_a_year(days_behind),
    )
    rig.send(*frame.to_dicts())
    result = rig.result(window="matured")
    assert (result.alerts, [check.evaluable for check in result.checks]) == ([], [not lags, True])
    assert ("lagging_labels" in [hint.code for hint in result.hints]) == lags
    frame.write_parquet("loans")
    flags = "--outcome-window", "12mo", "--label-time", "known", "--grades", "0.1"
    of_the_file = cli("evaluate", "loans", *flags, "--json").result
    doubts = {hint["code"] for hint in of_the_file["hints"]} & {"lagging_labels", "immature_labels"}
    assert bool(doubts) == lags


def test_a_reference_is_saved_with_the_settings_that_name_it_from_a_sample_with_no_decisions(cli):
    loans(18).filter(pl.col("label").is_not_null()).drop("action").write_parquet("sample")
    alerts = [{"metric": "psi", "window": "24h", "max": 0.25}]
    model = {"decisions": {"blocked": "decline"}, "reference": "first.json", "alerts": alerts}
    Path("c.yaml").write_text(yaml.safe_dump({"fields": {"decision": "action"}, "defaults": model}))
    assert (
        cli("evaluate", "sample", "--config", "c.yaml", "--save-reference", "first.json").status
        == 0
    )
    assert load("c.yaml").defaults.reference
    assert "no column 'action'" in cli("evaluate", "sample", "--config", "c.yaml").err


def test_init_finds_the_direction_of_a_book_that_has_no_negative_yet(cli):
    loans(6).with_columns(score=-20 * pl.col("score").log()).write_csv("f")
    assert cli("init", "f", "--outcome-window", "12mo").status == 0
    assert not load("config.yaml").defaults.higher_is_positive

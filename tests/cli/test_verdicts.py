"""What `evaluate` and `report` conclude: of immature labels, of grades, and under `--check`."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from tests.cli.scorecards import FLAGS, SETTINGS, book
from tests.cli.test_validation import by_month, group_auc, read, validated

LOANS = Path(__file__).parents[2] / "examples" / "loans.csv"
MONTH, MONTHLY = pl.col("timestamp").dt.month(), ("--every", "month")
NEGATIVE, TRIPLED = pl.col("label") == 0, np.log(3)
PREDICTED = 1 / (1 + 50 * 2 ** ((pl.col("score") - 600) / 20))


def hiding(frame, share, among=True):
    """Without the labels of a random share of some rows."""
    drawn = pl.Series(np.random.default_rng(1).random(len(frame)) < share)
    return frame.with_columns(label=pl.when(~(pl.lit(drawn) & among)).then("label"))


def redrawn(frame, chance):
    draws = pl.Series(np.random.default_rng(2).random(len(frame)))
    return frame.with_columns(label=(draws < chance).cast(int))


def saved(cli, frame):
    frame.write_csv("dev.csv")
    assert cli("evaluate", "dev.csv", *FLAGS, "--save-reference", "ref.json").status == 0
    return [*FLAGS, "--reference", "ref.json"]


def opening(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    ("missing_then", "missing_now", "worse"),
    [
        (0.24, 0.24, TRIPLED),
        (0.24, 0.24, -TRIPLED),
        (0.7, 0.7, TRIPLED),
        (0, 0.24, TRIPLED),
        (0, 0.7, TRIPLED),
        (None, 0.24, TRIPLED),
        (None, 0.7, TRIPLED),
    ],
)
def test_another_rate_of_positives_is_not_taken_for_immaturity(
    cli, missing_then, missing_now, worse
):
    flags = FLAGS
    if missing_then is not None:
        flags = saved(cli, hiding(book(12_000, 2024, seed=9), missing_then))
    frame = hiding(book(24_000, worse=worse), missing_now)
    _, text, colours = validated(cli, frame, *flags, "--every", "quarter")
    assert (colours[1], "immature" in text) == ("red", False)


@pytest.mark.parametrize("missing_before", [0, 0.24])
def test_a_bad_last_month_is_judged_though_some_of_its_loans_have_no_label(cli, missing_before):
    earlier, last = hiding(book(24_000), missing_before), hiding(book(24_000, worse=TRIPLED), 0.24)
    _, text, colours = validated(cli, by_month(earlier, [12], last), *FLAGS, *MONTHLY)
    assert (colours[1], "immature" in text) == ("red", False)
    assert "In 2025-12, the latest period, the scores predict" in text


def test_positives_that_came_first_are_noticed_with_no_reference(cli):
    _, text, colours = validated(cli, hiding(book(12_000), 0.8, NEGATIVE), *FLAGS)
    assert (colours[1], "The labels look immature" in text) == ("no-verdict", True)


def test_the_unlabelled_are_ranked_against_the_labelled(cli):
    frame = hiding(hiding(book(6000), 0.8, NEGATIVE), 1, pl.col("score") < 530)
    frame.write_csv("f.csv")
    found = cli("evaluate", "f.csv", *FLAGS, "--json").result["unlabelled_scores"]
    rest = frame.filter(pl.col("score") >= frame.drop_nulls("label")["score"].min())
    auc = roc_auc_score(rest["label"].is_null(), -rest["score"])
    assert found == {"beyond": len(frame) - len(rest), "auc": pytest.approx(auc)}


def left_out(cli, frame):
    """The months whose labels look immature."""
    frame.write_csv("f.csv")
    _, *months = cli("evaluate", "f.csv", *FLAGS, *MONTHLY, "--json").report["results"]
    codes = ([hint["code"] for hint in month["hints"]] for month in months)
    return [number for number, found in enumerate(codes, 1) if "immature_labels" in found]


@pytest.mark.parametrize("factor", [2.2, 0.4])
def test_a_month_in_which_more_applicants_are_refused_is_judged(cli, factor):
    frame = book(48_000).with_columns(score=pl.col("score") - 35 * (MONTH == 12))
    frame = redrawn(frame, pl.when(MONTH == 12).then(factor * PREDICTED).otherwise(PREDICTED))
    assert left_out(cli, hiding(frame, 1, pl.col("score") < 555)) == []


@pytest.mark.parametrize(("missing_before", "missing"), [(0, 0.5), (0.24, 0.7)])
def test_a_bad_month_whose_labels_are_a_small_but_fair_sample_is_judged(
    cli, missing_before, missing
):
    earlier, last = hiding(book(24_000), missing_before), book(24_000, worse=TRIPLED)
    assert left_out(cli, by_month(earlier, [12], hiding(last, missing))) == []


def test_a_month_that_lacks_most_of_its_few_positives_is_left_out(cli):
    assert left_out(cli, hiding(book(48_000), 0.6, ~NEGATIVE & (MONTH == 12))) == [12]


@pytest.mark.parametrize("refused", [0.05, 0.2])
def test_a_month_that_lacks_negatives_is_left_out_though_some_applicants_are_refused(cli, refused):
    frame = book(96_000)
    is_refused = pl.col("score") < frame["score"].quantile(refused)
    frame = hiding(hiding(frame, 0.7, NEGATIVE & (MONTH == 12)), 1, is_refused & (MONTH == 12))
    assert left_out(cli, frame) == [12]


def test_a_month_with_its_usual_count_of_a_rare_class_and_few_others_is_left_out(cli):
    frame = redrawn(book(240_000), PREDICTED / 15)
    assert left_out(cli, hiding(frame, 0.6, NEGATIVE & (MONTH == 12))) == [12]


def test_a_small_month_is_not_left_out_with_a_distant_immature_one(cli):
    frame = book(24_000).filter((MONTH != 3) | (pl.col("id") % 8 == 0))
    frame = hiding(hiding(frame, 0.5, MONTH == 3), 0.9, NEGATIVE & (MONTH == 12))
    assert left_out(cli, frame) == [12]


def test_a_saved_reference_lacks_the_month_that_the_totals_lack(cli):
    frame = hiding(book(24_000), 0.9, NEGATIVE & (MONTH == 12))
    frame.write_csv("f.csv")
    cli("evaluate", "f.csv", *FLAGS, *MONTHLY, "--save-reference", "ref.json")
    overall = json.loads(Path("ref.json").read_text())["overall"]
    mature = frame.filter(MONTH != 12)
    assert (overall["positives"], overall["unlabelled"]) == (mature["label"].sum(), 0)


def test_an_explanation_does_not_take_tripled_odds_for_immaturity(cli):
    book(12_000, 2024, seed=9).drop("user").write_csv("before.csv")
    later = book(12_000).drop("user")
    weaker = redrawn(later, pl.Series(expit(-1.8 - (later["score"].to_numpy() - 585) / 70)))
    hiding(weaker, 0.24).write_csv("after.csv")
    out = cli("explain", "before.csv", "after.csv", "--lower-is-positive").out
    assert ("fell" in out, "immature" in out) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("months", "never_labelled", "named"),
    [
        ([12], 0, "2025-12 is"),
        ([12], 0.24, "2025-12 is"),
        ([5], 0, "2025-05 is"),
        ([10, 11, 12], 0, "2025-10, 2025-11 and 2025-12 are"),
    ],
)
def test_months_that_lack_their_negatives_are_left_out_by_name(cli, months, never_labelled, named):
    frame = book(24_000).with_columns(
        label=pl.when(pl.col("id") % 100 < 100 * (1 - never_labelled)).then("label")
    )
    frame = hiding(frame, 0.9, NEGATIVE & MONTH.is_in(months))
    Path("c").write_text("defaults: {alerts: [{metric: calibration_ratio, window: all, min: 0.6}]}")
    flags = *FLAGS, *MONTHLY, "--config", "c", "--check"
    _, text, colours = validated(cli, frame, *flags)
    assert colours[1] == "green"
    terminal = opening(cli("evaluate", "now.csv", *flags).out)
    for view in (text, terminal, cli("evaluate", "now.csv", *flags, "--csv").err):
        assert f"{named} left out of the totals" in view
    total = cli("evaluate", "now.csv", *flags, "--json").result
    kept = frame.filter(~MONTH.is_in(months)).drop_nulls("label")
    assert total["metrics"]["roc_auc"] == pytest.approx(
        roc_auc_score(kept["label"], -kept["score"])
    )
    assert sum(grade["events"] for grade in total["grades"]) == len(kept)
    assert "periods_left_out" in [hint["code"] for hint in total["hints"]]


def test_group_auc_leaves_out_the_same_month(cli):
    frame = hiding(book(6000).with_columns(pl.col("user") % 10), 0.9, NEGATIVE & (MONTH == 5))
    frame.write_csv("f.csv")
    total = cli("evaluate", "f.csv", *FLAGS, *MONTHLY, "--group", "user", "--json").result
    assert total["metrics"]["group_auc"] == pytest.approx(group_auc(frame.filter(MONTH != 5)))


def test_days_too_small_to_judge_alone_are_left_out_together(cli):
    frame = hiding(book(24_000).filter(MONTH > 9), 0.9, NEGATIVE & (MONTH == 12))
    frame.write_csv("f.csv")
    notes = opening(cli("evaluate", "f.csv", *FLAGS, "--every", "day", "--csv").err)
    assert "31 periods from 2025-12-01 to 2025-12-31 are left out" in notes


def test_a_month_whose_few_labels_are_a_fair_sample_stays_in(cli):
    frame = hiding(book(24_000), 0.5, MONTH == 12)
    frame.write_csv("f.csv")
    total = cli("evaluate", "f.csv", *FLAGS, *MONTHLY, "--json").result
    assert total["positives"] + total["negatives"] == frame["label"].count()


def test_a_month_that_is_left_out_still_fails_the_check_if_it_no_longer_ranks(cli):
    score = pl.when(MONTH == 12).then(pl.col("score").shuffle(0)).otherwise("score")
    frame = hiding(book(48_000).with_columns(score=score), 0.9, NEGATIVE & (MONTH == 12))
    frame.write_csv("f.csv")
    outcome = cli("evaluate", "f.csv", *FLAGS, *MONTHLY, "--check")
    assert (outcome.status, "2025-12 is left out" in outcome.out) == (1, True)


def test_safe_grades_that_default_twice_as_often_in_the_last_month_are_amber_and_named(cli):
    is_doubled = (MONTH == 12) & (pl.col("score") > 590)
    frame = redrawn(book(48_000), pl.when(is_doubled).then(2 * PREDICTED).otherwise(PREDICTED))
    flags = *FLAGS[:2], "--grades", "530,550,570,590,610", *MONTHLY
    _, text, colours = validated(cli, frame, *flags)
    assert colours[1] == "amber"
    for view in (text, opening(cli("evaluate", "now.csv", *flags).out)):
        assert re.search(
            "In 2025-12, .*understated in 2 of 6 grades: '590 to 610'.*'above 610'", view
        )
        assert "Grades in 2025-12, predicted against observed" in view


@pytest.mark.parametrize(("below", "colour"), [(1000, "red"), (0, "green")])
def test_grades_that_overstate_risk_are_marked_in_every_view(cli, below, colour):
    chance = pl.when(pl.col("score") < below).then(PREDICTED / 1.8).otherwise(PREDICTED)
    _, text, colours = validated(cli, redrawn(book(24_000), chance), *FLAGS)
    marked = 5 if below else 0
    grades = cli("evaluate", "now.csv", *FLAGS, "--json").result["grades"]
    assert [grade["risk"] for grade in grades].count("overstated") == marked
    for view in (text, opening(cli("evaluate", "now.csv", *FLAGS).out)):
        table = view.partition("Grades, predicted against observed")[2]
        assert re.split("Definitions|Grades in", table)[0].count("overstated") == marked
    assert colours[1] == colour


def test_grades_that_overstate_risk_are_a_finding_though_the_mean_is_right(cli):
    chance = pl.when(pl.col("score") > 600).then(PREDICTED / 1.8).otherwise(PREDICTED)
    _, text, colours = validated(cli, redrawn(book(48_000), chance), *FLAGS)
    assert (colours[1], "overstates risk: 'above 600'" in text) == ("amber", True)


SOUND = "".join(f"a,{n % 7 + 4 * (n % 2)},{n % 2}\n" for n in range(400))


@pytest.mark.parametrize(
    ("rows", "alerts", "status", "reason"),
    [
        (SOUND, "ks", 0, "The check passed. No alert fires."),
        ("a,1,\n" * 400, "ks", 3, "too little data for a verdict on KS"),
        (SOUND + "b,1,1\n", "ks", 3, "'b': There is too little data"),
        (SOUND + "b,oops,1\n", "ks", 3, "'b': It has no events to judge."),
        (SOUND, "calibration_ratio", 3, "a verdict on Calibration ratio"),
        (SOUND, None, 3, "No alert is set"),
        (SOUND + "b,1,1\n" + "c,1,1\nc,1,0\n" * 99, "ks", 1, "'c': An alert fires on KS."),
    ],
    ids=["sound", "unlabelled", "one of two", "rejected", "undefined", "no alert", "one fails"],
)
def test_a_check_passes_only_if_every_model_was_judged(cli, rows, alerts, status, reason):
    rule = f"{{metric: {alerts}, window: all, min: 0.2}}" if alerts else ""
    files = {"f": f"model,id,score,label\n{with_ids(rows)}", "c": f"defaults: {{alerts: [{rule}]}}"}
    flags = "evaluate", "f", "--config", "c", "--id", "id", "--check"
    outcome = cli(*flags, "--html", "out.html", **files)
    assert outcome.status == status, outcome.err
    assert reason in outcome.out.splitlines()[0]
    assert reason in read("out.html")[1].partition("Discrimination")[0]
    assert cli(*flags, "--json").status == cli(*flags, "--csv").status == status


def with_ids(rows):
    return "".join(row.replace(",", f",{n},", 1) for n, row in enumerate(rows.splitlines(True)))


@pytest.mark.parametrize(
    ("rule", "flags", "reason"),
    [
        ("min: 0.2", MONTHLY, "An alert fires on KS in 2 of 6 periods."),
        ("min: 0.3, segments: true", ("--segment", "channel"), "KS for channel = broker."),
    ],
)
def test_a_report_does_not_open_with_ok_when_a_period_or_a_segment_fails(cli, rule, flags, reason):
    Path("c").write_text(
        f"defaults: {{segments: channel, alerts: [{{metric: ks, window: all, {rule}}}]}}"
    )
    command = "evaluate", LOANS, "--config", "c", *flags
    assert re.search(f"(warning|critical) .*{reason} Over all: KS", cli(*command).out)
    checked = cli(*command, "--check", "--html", "out.html")
    assert (checked.status, re.search("^ *ok ", checked.out, re.M)) == (1, None)
    for view in (checked.out.splitlines()[0], checked.err, read("out.html")[1]):
        assert re.search(f"The check failed. .*{reason}", view)


ALIKE = (
    "score,other,label,channel\n.1,.2,0,broker\n.9,.8,1,BROKER\n.2,.3,0,BROKER\n.7,.6,1,broker\n"
)


@pytest.mark.parametrize(
    "command",
    [
        "evaluate --csv",
        "evaluate --csv --every 2",
        "evaluate --json",
        "evaluate --html out.html",
        "compare --score score --score other --json",
    ],
)
def test_hints_reach_standard_error_in_every_format(cli, command):
    outcome = cli(*command.split(), "f", "--segment", "channel", f=ALIKE)
    assert outcome.err.count("differ only in how they are written") == 1


def test_a_fall_has_one_date_in_every_view(cli):
    command = "evaluate", LOANS, *MONTHLY
    assert re.findall(r"(\S+) .*AUC fell", cli(*command, "--html", "out.html").out) == ["2026-05"]
    rows = csv.DictReader(io.StringIO(cli(*command, "--csv").out))
    assert [row["start"][:7] for row in rows if row["change_point"] == "true"] == ["2026-05"]
    results = cli(*command, "--json").report["results"]
    assert [result["start"][:7] for result in results if result["change_point"]] == ["2026-05"]
    text = read("out.html")[1]
    assert "AUC fell in 2026-05" in text
    assert "the rows from 2026-05-01" in text
    figure = re.search('data-kind="trend" data-figure="(.*?)"', Path("out.html").read_text())[1]
    traces, _ = json.loads(figure.replace("&#34;", '"'))
    (mark,) = (trace for trace in traces if "AUC fell" in str(trace))
    assert mark["x"] == ["2026-05-01 00:00:00"]


@pytest.mark.slow
def test_a_monitor_leaves_out_an_immature_month_as_a_file_does(cli, serve, tmp_path):
    saved(cli, book(12_000, 2024, seed=9))
    server = serve(SETTINGS.format(reference=tmp_path / "ref.json").replace("features", "#"))
    frame = hiding(book(24_000), 0.9, NEGATIVE & MONTH.is_in([5, 12]))
    frame.write_csv("now.csv")
    assert cli("send", "now.csv", "--url", server.url).status == 0
    for more in ([], ["--exact"]):
        outcome = cli("report", "--url", server.url, *MONTHLY, *more, "--json")
        total = outcome.result
        assert total["positives"] == frame.filter(~MONTH.is_in([5, 12]))["label"].sum()
        assert "2025-05 and 2025-12 are left out of the totals" in outcome.err


@pytest.mark.slow
def test_the_check_of_a_monitor_has_one_verdict_and_its_hints_are_not_lost(cli, serve):
    server = serve(
        "defaults: {retention: 100y, segments: channel, windows: {all: {}}, alerts: "
        "[{metric: ks, window: all, min: 0.2}]}"
    )
    report = "report", "--url", server.url, "--check"
    assert cli(*report).status == 3
    assert cli("send", LOANS, "--url", server.url).status == 0
    assert cli(*report).status == 0
    monthly = cli(*report, *MONTHLY, "--html", "out.html")
    assert (monthly.status, re.search("^ *ok ", monthly.out, re.M)) == (1, None)
    for view in (monthly.out.splitlines()[0], read("out.html")[1]):
        assert "The check failed. An alert fires on KS in 2 of 6 periods." in view
    assert cli(*report, "--from", "2020-01-01", "--to", "2020-02-01").status == 3

    cli("send", "f", "--url", server.url, "--model", "small", f=ALIKE)
    for flags in (["--csv"], ["--json"], [*MONTHLY, "--csv", "--model", "small"]):
        outcome = cli(*report, *flags)
        assert (outcome.status, "differ only in how they are written" in outcome.err) == (3, True)
    assert cli(*report, "--model", "default").status == 0

"""What a validation asks of `evaluate` and `report`, and what their HTML says."""

import csv
import html
import io
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from tests.cli.scorecards import FLAGS, SETTINGS, book
from tests.programs import wait_for


@pytest.fixture
def developed(cli):
    book(12_000, 2024, seed=9).write_csv("dev.csv")
    cli("evaluate", "dev.csv", *FLAGS, "--feature", "income", "--save-reference", "ref.json")
    return [*FLAGS, "--reference", "ref.json"]


def read(path):
    """The headings of a report, its text, and the colour of each finding."""
    page = re.sub(r"(?s)<(script|style)>.*?</\1>", "", Path(path).read_text())
    colours = re.findall(r'<dt>\w+ <span class="state ([\w-]+)', page)
    text = " ".join(html.unescape(re.sub("<[^>]+>", " ", page)).split())
    return re.findall("<h2>(.*?)</h2>", page), text, colours


def validated(cli, frame, *flags):
    frame.write_csv("now.csv")
    outcome = cli("evaluate", "now.csv", *flags, "--html", "out.html")
    assert outcome.status == 0, outcome.err
    return read("out.html")


def group_auc(frame):
    groups = [each for each in frame.partition_by("user") if each["label"].n_unique() == 2]
    aucs = [roc_auc_score(each["label"], -each["score"]) for each in groups]
    return np.average(aucs, weights=[len(each) for each in groups])


def test_a_sound_model_is_green_and_has_no_empty_section(cli, developed):
    headings, text, colours = validated(cli, book(12_000), *developed, "--every", "quarter")
    assert colours == ["green"] * 3
    assert headings == [
        *("Verdict", "What was judged", "Development and now", "Calibration", "Stability"),
        *("Evidence", "Definitions"),
    ]
    assert "2025 Q4" in text
    assert not re.search("no better than|default|n/a", text)


def test_a_model_that_ranks_well_but_understates_risk_is_red(cli, developed):
    _, text, colours = validated(cli, book(12_000, worse=0.5), *developed)
    assert colours == ["green", "red", "green"]
    assert re.search(r"scores predict 5\.\d% positives, against 8\.\d% observed", text)
    assert re.search(r"red +Calibration", cli("evaluate", "now.csv", *developed).out)


@pytest.mark.parametrize("flags", [["--every", "month"], ["--from", "2025-08-01"]], ids=str)
def test_a_fall_is_explained_from_the_earlier_rows(cli, developed, flags):
    headings, text, colours = validated(cli, book(24_000, broken=range(8, 13)), *developed, *flags)
    assert colours[0] == "red"
    assert "Why it fell" in headings
    assert "income is stuck" in text


@pytest.mark.parametrize("alerts", ["[]", "[{metric: psi, window: all, max: 0.25}]"])
def test_an_unlabelled_month_that_has_shifted_is_named_with_its_table(cli, developed, alerts):
    last = pl.col("timestamp").dt.month() == 12
    frame = book(12_000).with_columns(
        score=pl.col("score") - 30 * last, label=pl.when(~last).then("label")
    )
    Path("c").write_text(f"defaults: {{alerts: {alerts}}}")
    _, text, colours = validated(cli, frame, *developed, "--every", "month", "--config", "c")
    assert colours[2] == "red"
    assert "In 2025-12, the latest period, they are shifted" in text
    assert "Score drift from the reference, in 2025-12" in text
    assert ("PSI is too high in 2025-12" in text) == ("psi" in alerts)


def by_month(frame, months, other):
    inside = pl.col("timestamp").dt.month().is_in(list(months))
    return pl.concat([frame.filter(~inside), other.filter(inside)], how="vertical_relaxed")


def test_a_bad_last_month_is_not_lost_in_the_mean(cli, developed):
    frame = by_month(book(24_000, worse=-0.05), [12], book(24_000, worse=0.8))
    _, text, colours = validated(cli, frame, *developed, "--every", "month")
    assert colours[1] == "red"
    assert "In 2025-12, the latest period, the scores predict" in text


def test_months_with_no_label_yet_do_not_hide_what_the_others_show(cli, developed):
    frame = book(24_000, worse=0.6)
    frame = by_month(frame, range(7, 13), frame.with_columns(label=None))
    _, text, colours = validated(cli, frame, *developed, "--every", "month")
    assert (colours[1], "immature" in text) == ("red", False)


def test_a_few_rows_neither_show_stability_nor_clear_a_drift(cli, developed):
    frame = book(12_000)
    assert validated(cli, frame[:30], *developed)[2][2] == "no-verdict"
    shifted = by_month(frame, [11], frame.with_columns(pl.col("score") - 30))
    stub = shifted.filter((pl.col("timestamp").dt.month() < 12) | (pl.col("id") > 11_995))
    _, text, colours = validated(cli, stub, *developed, "--every", "month")
    assert (colours[2], "In 2025-11, the latest period that can be judged" in text) == ("red", True)


def test_an_alert_that_has_cleared_is_dated_and_in_the_past(cli):
    _, text, colours = validated(cli, book(24_000, broken=[1, 2]), *FLAGS, "--every", "month")
    assert "past KS was too low from 2025-01 to 2025-02" in text
    assert "It has been in range since 2025-03." in text
    assert colours[0] == "green"


def test_immature_labels_get_no_colour_and_a_warning_when_saved(cli, developed):
    known = np.random.default_rng(0).random(12_000) < 0.12 + 0.4 * book(12_000)["label"].to_numpy()
    frame = book(12_000).with_columns(label=pl.when(pl.Series(known)).then("label"))
    _, text, colours = validated(cli, frame, *developed)
    assert colours == ["no-verdict", "no-verdict", "green"]
    assert "The labels look immature: only 14%" in text
    saved = cli("evaluate", "now.csv", *FLAGS, "--save-reference", "early.json")
    assert "warning: only 14% of the reference's predictions have a label" in saved.err


def test_the_settings_and_the_rejected_rows_come_before_all_evidence(cli, developed):
    spelt = pl.col("label").replace_strict({0: "good", 1: "bad"})
    frame = book(3000).with_columns(
        label=pl.when(pl.col("id") % 3 > 0).then(spelt).otherwise(pl.lit("?"))
    )
    _, text, _ = validated(cli, frame, *developed, "--positive", "bad", "--negative", "good")
    first = text.partition("Development and now")[0]
    for fact in (
        "'ref.json'",
        "label is 'bad'",
        "Lower scores mean",
        "1,000 label_unknown",
        "At 600",
        "1,000 rows were rejected",
    ):
        assert fact in first


def test_five_digit_points_are_written_out(cli):
    frame = book(2000).with_columns(pl.col("score") * 21)
    _, text, _ = validated(cli, frame, "--lower-is-positive")
    assert re.search(r" 12\d{3} ", text)
    assert "e+0" not in text


def test_a_range_takes_its_predictions_and_labels_outside_it_are_no_strays(cli):
    frame = book(3000)
    frame.drop("label").write_csv("scores.csv")
    frame.select("id", "label").write_csv("labels.csv")
    days = "--from", "2025-02-15", "--to", "2025-07-01", "--every", "quarter"
    outcome = cli("evaluate", "scores.csv", "--labels", "labels.csv", *FLAGS, *days, "--json")
    own = frame.filter(
        pl.col("timestamp").is_between(pl.date(2025, 2, 15), pl.date(2025, 7, 1), "left")
    )
    whole, first, _ = outcome.report["results"]
    assert whole["metrics"]["roc_auc"] == pytest.approx(roc_auc_score(own["label"], -own["score"]))
    assert (first["start"], first["end"]) == ("2025-02-15T00:00:00Z", "2025-04-01T00:00:00Z")
    assert "2025 Q1 (part)" in cli("evaluate", "scores.csv", "--labels", "labels.csv", *days).out
    assert f"{3000 - len(own):,} predictions outside" in outcome.err
    assert outcome.report["join"]["unmatched"] == 0
    assert (
        "all 3,000 predictions lie outside"
        in cli("evaluate", "scores.csv", "--labels", "labels.csv", "--to", "2020-01-01").err
    )


def test_3m_is_said_to_be_minutes(cli):
    book(20).write_csv("f.csv")
    assert "3m is minutes" in cli("evaluate", "f.csv", "--every", "3m").err
    assert "minutes" not in cli("evaluate", "f.csv", "--every", "3mo").err


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "parquet", "ndjson"])
@pytest.mark.parametrize(
    "user",
    [pl.col("user"), pl.col("user") + 2**60, "u" + pl.col("user").cast(str)],
    ids=["small", "huge", "text"],
)
def test_group_auc_is_the_mean_within_groups_that_have_both_classes(cli, suffix, user):
    frame = book(3000).with_columns(user=user)
    getattr(frame, f"write_{suffix}")(f"f.{suffix}")
    result = cli(
        "evaluate", f"f.{suffix}", "--lower-is-positive", "--group", "user", "--json"
    ).result
    assert result["metrics"]["group_auc"] == pytest.approx(group_auc(frame))
    assert result["features"] == []


def test_groups_that_look_like_one_number_stay_apart(cli):
    rows = "score,label,u\n.1,0,1E2\n.2,1,1E2\n.8,0,10E1\n.9,1,10E1\n"
    assert (
        cli("evaluate", "f", "--group", "u", "--json", f=rows).result["metrics"]["group_auc"] == 1
    )


@pytest.mark.parametrize("flag", ["--group", "--amount"])
def test_a_misspelt_column_is_an_error(cli, flag):
    book(20).write_csv("f.csv")
    outcome = cli("evaluate", "f.csv", flag, "usr")
    assert (outcome.status, flag in outcome.err) == (2, True)


@pytest.mark.slow
def test_a_monitor_gives_the_periods_of_a_file_with_its_record_and_its_explanation(
    cli, serve, developed, tmp_path
):
    server = serve(SETTINGS.format(reference=tmp_path / "ref.json"))
    book(24_000, broken=range(8, 13)).write_csv("now.csv")
    assert cli("send", "now.csv", "--url", server.url).status == 0
    asked = "--from", "2025-02-01", "--to", "2026-01-01", "--every", "quarter", "--max-fpr", "0.05"
    for more in ([], ["--group", "user"]):
        theirs = cli("report", "--url", server.url, *asked, *more, "--csv").out
        ours = cli(
            "evaluate", "now.csv", *developed, "--amount", "loan", *asked, *more, "--csv"
        ).out
        rows = [list(csv.DictReader(io.StringIO(each))) for each in (theirs, ours)]
        assert len(rows[0]) == 4
        for one, other in zip(*rows, strict=True):
            assert (one["start"], one["end"]) == (other["start"], other["end"])
            for name in (
                "ks",
                "psi",
                "hosmer_lemeshow",
                "amount_recall",
                "recall_at_fpr",
                *["group_auc"] * bool(more),
            ):
                assert float(one[name]) == pytest.approx(float(other[name]))
    server.report()
    wait_for(lambda: server.http.get("/api/v1/alerts").json()["alerts"])
    cli("report", "--url", server.url, "--every", "month", "--html", "out.html")
    headings, text, colours = read("out.html")
    assert headings[4:7] == ["Stability", "Why it fell", "The record of alerts"]
    assert (colours[0], "income is stuck" in text) == ("red", True)

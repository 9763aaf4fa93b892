import csv
import gzip
import io
import json
import os
import subprocess
import sys

import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from streameval import Monitor
from tests.programs import ROOT, STREAMEVAL, run

LOANS = ROOT / "examples" / "loans.csv"
loans = pl.read_csv(LOANS, try_parse_dates=True)


def auc(frame):
    return pytest.approx(roc_auc_score(frame["label"], frame["score"]), abs=1e-12)


def periods(outcome):
    return [each for each in outcome.report["results"] if each["window"] != "all"]


def test_a_file_gives_the_numbers_of_scikit_learn_and_of_the_live_engine(cli):
    outcome = cli("evaluate", LOANS, "--json")
    metrics = outcome.result["metrics"]
    assert metrics["roc_auc"] == auc(loans)
    expected = average_precision_score(loans["label"], loans["score"])
    assert metrics["average_precision"] == pytest.approx(expected, abs=1e-12)
    monitor = Monitor(clock=lambda: 1.8e9)
    monitor.observe_many(loans.to_dicts())
    live = monitor.report(window="all").to_dict()["results"][0]
    assert metrics == pytest.approx(live["metrics"], abs=1e-12)
    for key in ("start", "end", "confusion", "bounds", "intervals", "ks_band"):
        assert outcome.result[key] == live[key]
    assert "score 'score', label 'label'" in outcome.err


def test_several_files_of_different_formats_are_one_evaluation(cli, tmp_path):
    parts = [loans[start : start + 1500] for start in range(0, 6000, 1500)]
    parts[0].write_parquet(tmp_path / "a")
    parts[1].write_excel(tmp_path / "b.xlsx")
    parts[2].write_json(tmp_path / "c")
    (tmp_path / "d").write_bytes(gzip.compress(parts[3].write_csv(separator="\t").encode()))
    result = cli("evaluate", "a", "b.xlsx", "c", "d", "--json").result
    assert (result["metrics"]["roc_auc"], result["positives"]) == (auc(loans), loans["label"].sum())


@pytest.mark.slow
def test_standard_input_works_and_results_alone_go_to_standard_output():
    done = run("evaluate", "-", "--json", stdin=loans.write_ndjson())
    assert json.loads(done.stdout)["results"][0]["metrics"]["roc_auc"] == auc(loans)
    assert "standard input" in done.stderr


def test_help_imports_nothing_heavy():
    code = "import sys, streameval.cli; print({'numpy', 'polars', 'httpx'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_terminal_shows_each_part_with_the_worst_segment_first(cli):
    out = cli("evaluate", LOANS, "--segment", "channel").out
    tp = loans.filter(label=1).filter(pl.col("score") >= 0.5).height
    for part in ("95% interval", f"{tp} TP", "Cut-offs", "Gains by decile", "KS cut-off"):
        assert part in out
    assert out.index("channel = broker") < out.index("channel = web")


def test_names_stay_text_in_the_terminal_and_the_spreadsheet(cli):
    names = ["[bold]x[/nope]", "\x1b[2Jy", "=1+1"]
    rows = [{"model": name, "score": 0.5, "label": 1, "c": name} for name in names]
    out = cli("evaluate", "f", "--segment", "c", f=json.dumps(rows)).out
    assert "c = [bold]x[/nope]" in out
    assert "\x1b" not in out
    table = list(csv.DictReader(io.StringIO(cli("evaluate", "f", "--segment", "c", "--csv").out)))
    assert {(row["model"], row["value"]) for row in table} >= {("'=1+1", "'=1+1")}


def test_scorecard_points_keep_their_units(cli):
    text = "score,label\n520,1\n580,1\n610,0\n640,1\n700,0\n760,0\n"
    result = cli("evaluate", "f", "--lower-is-positive", "--json", f=text).result
    assert result["metrics"]["roc_auc"] == pytest.approx(8 / 9)
    assert (result["metrics"]["ks_threshold"], result["confusion"]) == (580, None)
    assert result["start"] is None


def test_labels_are_never_guessed_and_positive_alone_needs_just_one_other(cli):
    text = "score,label\n0.2,repaid\n0.6,repaid\n0.8,default\n"
    refused = cli("evaluate", "f", f=text)
    assert refused.status == 2
    assert "'repaid', 'default'" in refused.err
    assert "--positive" in refused.err
    metrics = cli("evaluate", "f", "--positive", "DEFAULT", "--json").result["metrics"]
    assert (metrics["roc_auc"], metrics["precision"]) == (1, 0.5)
    three = cli("evaluate", "f", "--positive", "default", f=text + "0.5,pending\n")
    assert (three.status, "'pending'" in three.err) == (2, True)
    assert cli("evaluate", "f", "--positive", "default", "--negative", "*").status == 0


def test_bad_rows_are_counted_with_their_lines_or_fatal_when_strict(cli):
    outcome = cli("evaluate", "f", "--json", f="score,label\n0.2,0\nNaN,1\n\n,1\n0.8,1\nx,0\n")
    assert outcome.report["rejected"] == {"score_not_finite": 2, "score_missing": 1}
    assert "(lines 3, 7)" in outcome.err
    strict = cli("evaluate", "f", "--strict")
    assert (strict.status, strict.out) == (2, "")
    assert "f, line 3" in strict.err


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("score,label\n", [], "no row could be used"),
        ("prob,label\n1,1\n", [], "the columns are 'prob', 'label'"),
        ("score,y\n1,1\n", [], "--label"),
        ("score,label\n1,1\n", ["--weight", "w"], "no column 'w'"),
        ("score,label\n1,1\n", ["--segment", "c"], "no column 'c'"),
        ("score,label\n1,1\n", ["--every", "day"], "--timestamp"),
        ("score,label\n1,1\n", ["--every", "0"], "not a period"),
        ("score,label\n" + "1,1\n" * 10_001, ["--every", "1"], "give a longer one"),
        ("score,label\n1,1\n", ["--labels", "f"], "--id"),
        ("score,label\n1,1\n", ["--min-recall", "90"], "such as 0.9"),
        ("score,label\n1,1\n", ["--cost-fp", "1"], "both costs"),
        ("score,label\n1,1\n", ["--json", "--csv"], "not both"),
        ("score,label,timestamp\n1,1,03/04/2026\n", [], "--time-format"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_exit_2_with_its_cause(text, flags, message, cli):
    outcome = cli("evaluate", "f", *flags, f=text)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err.splitlines()[-1]


def test_ids_are_ignored_without_a_file_of_labels(cli):
    assert (
        cli("evaluate", "f", "--json", f="id,score,label\n1,1,1\n1,1,1\n").result["positives"] == 2
    )


def test_labels_join_by_id_and_row_periods_follow_the_predictions(cli):
    outcomes = loans[100:].select("id", "label").reverse().write_csv() + "x,1\n5,\n"
    scores = pl.concat([loans[:3000], loans[:1], loans[3000:]]).drop("label").write_csv()
    outcome = cli("evaluate", "p", "--labels", "l", "--every", 2000, "--json", p=scores, l=outcomes)
    assert outcome.report["join"] == {
        "joined": 5900,
        "corrected": 0,
        "duplicate": 1,
        "unlabelled": 100,
        "unmatched": 1,
    }
    assert outcome.report["rejected"] == {}
    expected = [auc(loans[100:2000]), auc(loans[2000:4000]), auc(loans[4000:])]
    assert [each["metrics"]["roc_auc"] for each in periods(outcome)] == expected
    assert "1 matched no prediction" in cli("evaluate", "p", "--labels", "l").out


def test_labels_that_name_no_model_are_for_every_model(cli):
    scores = "model,id,score\na,1,0.9\na,2,0.1\nb,1,0.1\nb,2,0.9\n"
    report = cli(
        "evaluate", "p", "--labels", "l", "--json", p=scores, l="id,label\n1,1\n2,0\n3,?"
    ).report
    assert [(r["model"], r["metrics"]["roc_auc"]) for r in report["results"]] == [
        ("a", 1),
        ("b", 0),
    ]
    assert report["rejected"] == {"label_unknown": 1}


@pytest.mark.parametrize(
    ("every", "unit"), [("month", "1mo"), ("week", "1w"), ("day", "1d"), ("12h", "12h")]
)
def test_periods_of_time_are_those_of_the_calendar(every, unit, cli):
    found = periods(cli("evaluate", LOANS, "--every", every, "--json"))
    groups = loans.group_by(start=pl.col("timestamp").dt.truncate(unit), maintain_order=True)
    expected = groups.agg(pl.col("label").sum()).iter_rows()
    assert [(each["window"], each["start"], each["positives"]) for each in found] == [
        (every, f"{start.isoformat()}Z", positives) for start, positives in expected
    ]


def test_days_are_those_of_the_configured_zone_and_a_row_needs_its_time(cli):
    text = "score,label,timestamp\n1,1,2026-03-01T22:59Z\n1,1,2026-03-01T23:00Z\n1,1,\n"
    flags = ("evaluate", "f", "--every", "day", "--config", "c")
    outcome = cli(*flags, "--json", f=text, c="timezone: Europe/Berlin")
    assert [p["start"] for p in periods(outcome)] == [
        "2026-02-28T23:00:00Z",
        "2026-03-01T23:00:00Z",
    ]
    assert outcome.report["rejected"] == {"timestamp_invalid": 1}
    assert "\n  2026-03-02 " in cli(*flags).out


def test_alerts_are_replayed_over_the_periods_and_check_makes_them_exit_1(cli):
    config = "defaults: {alerts: [{metric: ks, window: recent, min: 0.3}]}"
    flags = ("evaluate", LOANS, "--config", "c", "--every", "month")
    table = list(csv.DictReader(io.StringIO(cli(*flags, "--csv", c=config).out)))
    assert [bool(row["alerts"]) for row in table] == [False] * 4 + [True] * 2
    assert float(table[0]["roc_auc"]) == auc(loans.filter(pl.col("timestamp").dt.month() == 1))
    assert (cli(*flags).status, cli(*flags, "--check").status) == (0, 1)


def test_with_no_config_check_applies_the_default_range_to_the_whole_file(cli):
    assert cli("evaluate", LOANS, "--check", **{"config.yaml": "of: something else"}).status == 0
    backwards = cli("evaluate", LOANS, "--score", "points", "--check")
    assert (backwards.status, "look reversed" in backwards.out) == (1, True)
    few = cli("evaluate", "f", "--check", f="score,label\n0.1,1\n0.9,0\n")
    assert (few.status, "too little data for a verdict" in few.err) == (3, True)


def test_the_example_file_is_what_its_script_writes(tmp_path):
    script = tmp_path / "make_loans.py"
    script.write_text(LOANS.with_name(script.name).read_text())
    subprocess.run([sys.executable, script], check=True)
    assert (tmp_path / "loans.csv").read_text() == LOANS.read_text()


def test_a_label_that_one_of_several_models_took_is_not_unmatched(cli):
    scores, labels = "model,id,score\na,1,0.9\nb,2,0.1\n", "id,label\n1,1\n2,0\n3,0\n"
    join = cli("evaluate", "p", "--labels", "l", "--json", p=scores, l=labels).report["join"]
    assert (join["joined"], join["unmatched"]) == (2, 1)


def test_hours_are_those_of_the_local_clock(cli):
    text = "score,label,timestamp\n1,1,2026-03-01 00:10\n1,1,2026-03-01 00:50\n"
    flags = ("--every", "1h", "--config", "c", "--json")
    (hour,) = periods(cli("evaluate", "f", *flags, f=text, c="timezone: Asia/Kolkata"))
    assert (hour["start"], hour["positives"]) == ("2026-02-28T18:30:00Z", 2)


def test_a_segment_with_wide_bounds_shows_them_in_place_of_its_number(cli):
    """Its row has too few events to be split."""
    rows = [f"{1 + n / 1e6},{int(n >= 15)},x" for n in range(30)]
    text = "\n".join(["score,label,c", "-1,0,x", *rows])
    flags = ("--segment", "c", "--config", "c")
    out = cli("evaluate", "f", *flags, f=text, c="defaults: {segment_bins: 2}").out
    assert "0.12 to 1.00" in out.splitlines()[-1]
    assert "raise bins or segment_bins" in out


def test_a_file_of_labels_with_no_usable_row_never_passes_the_check(cli):
    files = {"p": "id,score\n1,0.9\n", "l": "id,label\n1,default\n"}
    outcome = cli("evaluate", "p", "--labels", "l", "--check", **files)
    assert (outcome.status, "--positive" in outcome.err) == (2, True)


def test_an_alert_in_one_segment_of_some_periods_is_named(cli):
    rule = "{metric: ks, window: all, min: 0.2, segments: true}"
    config = f"defaults: {{segments: channel, alerts: [{rule}]}}"
    out = cli("evaluate", LOANS, "--every", "month", "--config", "c", c=config).out
    assert "critical  KS is too low from 2026-05 to 2026-06 for channel = broker" in out


@pytest.mark.slow
def test_names_are_written_in_utf_8_whatever_the_locale():
    event = json.dumps({"model": "Zoë", "score": 1, "label": 1})
    assert "Zoë" in run("evaluate", "-", stdin=event, env={"PYTHONIOENCODING": "ascii"}).stdout


@pytest.mark.parametrize(("stream", "flags"), [("stdout", []), ("stderr", ["--html", "a.html"])])
def test_a_closed_pipe_does_not_pass_for_an_alert(stream, flags, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*STREAMEVAL, "evaluate", LOANS, "--check", *flags]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: writer}
    done = subprocess.run(command, cwd=tmp_path, timeout=60, **streams)
    os.close(writer)
    assert done.returncode == 141
    assert b"BrokenPipeError" not in (done.stderr or b"")

"""`init`, the pages of --help, and shell completion."""

import re
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
import typer
import yaml

from streameval import Monitor
from streameval.cli import app
from streameval.config import load
from tests.programs import ROOT, run

LOANS = pl.read_csv(ROOT / "examples/loans.csv")


def started(cli, tmp_path, frame, *flags):
    frame.write_csv(tmp_path / "a.csv")
    done = cli("init", "a.csv", *flags)
    assert done.status == 0, done.err
    return load(tmp_path / "config.yaml"), done.err


def test_a_scorecard_in_its_own_words_gets_the_numbers_of_the_plain_file(cli, tmp_path):
    frame = LOANS.select(
        LoanId="id",
        scored_at="timestamp",
        channel="channel",
        points="points",
        Outcome=pl.when(pl.col("label") == 1).then(pl.lit("bad")).otherwise(pl.lit("no")),
    )
    config, said = started(cli, tmp_path, frame)
    fields, own = config.fields, config.defaults
    assert (fields.id, fields.timestamp, own.segments) == (("LoanId",), "scored_at", ("channel",))
    assert (own.positive, own.negative, own.higher_is_positive) == (("bad",), ("no",), False)
    assert re.findall(r"Check (\S+), which is a guess", said) == [
        *("fields.label", "positive", "fields.score", "fields.timestamp", "fields.id"),
        "higher_is_positive",
    ]
    mine = cli("evaluate", "a.csv", "--config", "config.yaml", "--json").result
    flags = "--score", "points", "--lower-is-positive", "--json"
    plain = cli("evaluate", ROOT / "examples/loans.csv", *flags).result
    assert mine["metrics"]["ks"] == plain["metrics"]["ks"]
    assert own.threshold == plain["metrics"]["ks_threshold"]


def test_classes_are_found_by_their_columns_and_such_events_are_then_taken(cli, tmp_path):
    tickets = pl.read_csv(ROOT / "examples/tickets.csv").drop("timestamp")
    config, _ = started(cli, tmp_path, tickets)
    assert config.defaults.classes == ("billing", "bug", "sales")
    with Monitor.from_file(tmp_path / "config.yaml") as monitor:
        assert monitor.observe_many(tickets.to_dicts()).accepted == 3000
        assert len(monitor.report(window="recent").results[0].checks) == 4


@pytest.mark.slow
@pytest.mark.parametrize(("prevalence", "gap"), [(0.3, 0.6), (0.02, 1.0), (0.1, 2.2)])
def test_its_alert_is_quiet_on_more_of_the_same_and_fires_when_the_model_fades(
    prevalence, gap, cli, tmp_path
):
    random = np.random.default_rng(0)

    def events(size, gap):
        labels = (random.random(size) < prevalence).astype(int)
        return pl.DataFrame({"score": random.normal(size=size) + gap * labels, "label": labels})

    config, _ = started(cli, tmp_path, events(20_000, gap))
    size = config.defaults.windows["recent"].last

    def alerts(frame):
        frame.write_csv(tmp_path / "later.csv")
        flags = "--config", "config.yaml", "--every", size, "--json"
        return [
            bool(each["alerts"]) for each in cli("evaluate", "later.csv", *flags).report["results"]
        ]

    assert not any(alerts(events(20 * size, gap)))
    assert all(alerts(events(3 * size, gap / 5)))


def test_names_stay_text(cli, tmp_path):
    odd, bad, good = 'a: b #"\n[é', "no: {x}", "010"
    frame = pl.DataFrame(
        {"score": [0.9, 0.2, 0.1], "label": [bad, good, good], odd: ["x", "y", "x"]}
    )
    own = started(cli, tmp_path, frame)[0].defaults
    assert (own.segments, own.positive, own.negative) == ((odd,), (bad,), (good,))


@pytest.mark.parametrize("name", ["churned", "is_click"])
def test_a_label_of_churn_or_clicks_is_found_and_a_count_of_them_is_not(name, cli, tmp_path):
    frame = LOANS.rename({"label": name}).with_columns(click_count=pl.col("id") % 3)
    assert started(cli, tmp_path, frame)[0].fields.label == name


def test_scores_with_no_labels_get_the_usual_limit(cli, tmp_path):
    config, _ = started(cli, tmp_path, LOANS.drop("label"))
    assert [each.min for each in config.defaults.alerts] == [0.2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("old_score,new_score,label\n0.1,0.2,1\n", "name the score with --score"),
        ("score,status,target\n0.1,a,1\n0.2,b,0\n", "name the label with --label"),
        ("score,label\n0.1,G\n0.2,B\n0.3,I\n", "say which is which with --positive"),
        ("score,label\n", "has no rows"),
        ("model,score,label\na,0.1,0\nb,0.2,1\n", "several models, such as 'a' and 'b'"),
    ],
)
def test_what_it_cannot_tell_is_asked_for(text, message, cli, tmp_path):
    assert message in cli("init", "a", a=text).err
    assert not (tmp_path / "config.yaml").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--threshold", "0.3"], "there is no threshold"),
        (["--segment", "shop"], "no column 'shop'"),
    ],
)
def test_flags_that_do_not_fit_the_file_are_refused(flags, message, cli, tmp_path):
    assert message in cli("init", ROOT / "examples/tickets.csv", *flags).err
    assert not (tmp_path / "config.yaml").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("frame", "warning"),
    [
        (pl.concat([LOANS, LOANS.head(5000)]), "5,000 rows repeat an id"),
        (LOANS.with_columns(pl.col("id") % 1000), "is scored more than once"),
        (LOANS.with_columns(pl.col("id") % 1000).drop("timestamp"), "rows repeat an id"),
        (LOANS.with_columns(label=pl.col("score") > 0.3), "the label is not the prediction"),
        (LOANS.rename({"label": "Ausfall"}), "no label was found"),
        (LOANS.with_columns(pl.col("score").reverse()), "check the columns"),
    ],
)
def test_a_doubtful_file_gets_a_warning(frame, warning, cli, tmp_path):
    assert warning in started(cli, tmp_path, frame)[1]


def test_a_nested_log_with_its_labels_in_later_rows(cli, tmp_path):
    scores = LOANS.select("id", output=pl.struct("score")).write_ndjson()
    assert cli("init", "a", a=scores + LOANS.select("id", "label").write_ndjson()).status == 0
    assert load(tmp_path / "config.yaml").fields.score == "output.score"
    assert "KS 0.322" in (tmp_path / "config.yaml").read_text()


def test_uneven_weights_lower_the_limit(cli, tmp_path):
    weights = pl.Series(np.random.default_rng(0).lognormal(0, 1.5, len(LOANS)))
    even = started(cli, tmp_path, LOANS)[0].defaults.alerts[0].min
    (tmp_path / "config.yaml").unlink()
    uneven = started(cli, tmp_path, LOANS.with_columns(sample_weight=weights))[0].defaults.alerts[0]
    assert uneven.min < even - 0.05


def test_it_never_writes_over_a_file(cli, tmp_path):
    done = cli("init", ROOT / "examples/loans.csv", **{"config.yaml": "mine"})
    assert (done.status, (tmp_path / "config.yaml").read_text()) == (2, "mine")


def test_each_page_of_help_names_every_flag_and_no_python_type(cli):
    for name, command in typer.main.get_command(app).commands.items():
        page = cli(name, "--help").out
        assert not re.search(r"<\w+|None|\[default", page)
        for option in (each for each in command.params if each.param_type_name == "option"):
            value = "" if option.is_flag else " [A-Z]"
            assert bool(re.search(rf"(?m)^  {option.opts[0]}{value}", page)) != option.hidden
    assert re.search(r"(?s)Start:.*init.*Watch:.*serve.*Look after", cli("--help").out)


@pytest.mark.slow
def test_the_shell_is_offered_commands_and_flags():
    def offered(*words):
        typed = {"COMP_WORDS": " ".join(["streameval", *words]), "COMP_CWORD": str(len(words))}
        return run(env={"_STREAMEVAL_COMPLETE": "complete_bash", **typed}).stdout.split()

    assert offered("ex") == ["explain", "export"]
    assert offered("evaluate", "--cla") == ["--classes"]
    assert offered("evaluate", "--every", "q") == ["quarter"]
    assert offered("evaluate", "--format", "s") == ["sagemaker"]
    assert offered("explain", "--metric", "ro") == ["roc_auc"]


def test_labels_in_a_table_are_joined_and_the_source_that_is_offered_is_valid(cli, tmp_path):
    query = "select loan, outcome, updated_at\nfrom outcomes -- all: #1"
    with closing(sqlite3.connect(tmp_path / "bank.db")) as database, database:
        database.execute("create table outcomes (loan, outcome, updated_at)")
        rows = [(key, ["paid", "bad"][y], "2026-07-01") for key, y in LOANS["id", "label"].rows()]
        database.executemany("insert into outcomes values (?, ?, ?)", rows)
    frame = LOANS.select("id", "points", status="channel")
    flags = "--sql", "sqlite:///bank.db", "--labels", query, "--labels-id", "loan"
    config, _ = started(cli, tmp_path, frame, *flags)
    assert (config.fields.label, config.fields.timestamp) == ("outcome", "timestamp")
    assert (config.defaults.positive, config.defaults.segments) == (("bad",), ("status",))
    plain = cli(
        "evaluate", ROOT / "examples/loans.csv", "--score=points", "--lower-is-positive", "--json"
    )
    text = (tmp_path / "config.yaml").read_text()
    assert f"KS is {plain.result['metrics']['ks']:.2f} in the file" in text
    assert "# points: {" in text
    offered = re.search(r"(?m)^# sources:\n(#  .*\n)+", text)[0]
    (source,) = yaml.safe_load(re.sub("(?m)^# ", "", offered))["sources"]
    assert (source["query"], source["fields"]) == (query, {"id": "loan"})


def test_labels_that_cannot_be_joined_are_put_down_to_their_cause(cli):
    files = {"s": "id,score,status\n1,0.2,approved\n2,0.7,declined\n"}
    clash = cli("init", "s", "--labels", "l", l="id,status\n1,good\n2,bad\n", **files)
    assert "'status' would be the label, but the scores have such a column too" in clash.err
    strays = cli("init", "s", "--labels", "l", "--labels-id", "ref", l="ref,label\n8,0\n9,1\n")
    assert "The column of --id must hold the same ids" in strays.err
    assert "in a command of their own, with --id ref" in strays.err


def test_a_column_that_may_hold_ids_is_named_but_not_taken(cli, tmp_path):
    config, said = started(cli, tmp_path, LOANS.select("score", "label", Ticket="id"))
    assert config.fields.id == ("id",)
    assert "a column of ids, such as 'Ticket': give --id" in said


def test_a_database_given_as_a_file_is_known_for_one(cli, tmp_path):
    with closing(sqlite3.connect(tmp_path / "bank.db")) as database:
        database.execute("create table loans (score, label)")
    assert "--sql sqlite:///FILE" in cli("init", "bank.db").err
    assert (
        cli("evaluate", "a.csv", **{"a.csv": "SQLite,score,label\nx,0.2,0\ny,0.7,1\n"}).status == 0
    )

import json

import polars as pl
import pytest

from streameval import explain
from tests.explanations.loans import BROKERS, loans, top
from tests.programs import run

BEFORE, AFTER = loans(4000, 0), loans(4000, 1, broken=True, first=4000)
FILES = {"b": BEFORE.write_csv(), "a": AFTER.write_csv()}


def essence(found):
    return found["before"], found["after"], found["causes"], found["features"]


@pytest.fixture(scope="module")
def expected():
    return essence(explain(BEFORE, AFTER).to_dict())


def test_it_prints_a_few_sentences_and_what_it_left_out(cli, tmp_path):
    done = cli("explain", "b", "a", "--html", "why.html", **FILES)
    assert done.status == 0
    assert done.out.startswith("income is stuck at 0 where channel is 'broker'.\nKS fell from 0.")
    text = " ".join(done.out.split())
    assert "That is so in 100% of those events, against 0" in text
    assert "Left out: id (an id)." in text
    assert "Share of events by income" in (tmp_path / "why.html").read_text()


def grouped(frame):
    return frame.with_columns(pl.col("income").map_elements("{:,.2f}".format, pl.String))


@pytest.mark.slow
@pytest.mark.parametrize(
    "save",
    [
        pl.DataFrame.write_csv,
        pl.DataFrame.write_ndjson,
        lambda f: f.to_pandas().to_csv(sep=";", decimal=",", index=False),
        lambda f: "Monthly extract\n\n" + f.write_csv(separator="\t").replace("\n", "\r\n"),
        lambda f: grouped(f).write_csv(),
    ],
)
def test_files_as_people_save_them_give_the_answer_of_the_frames(cli, save, expected):
    found = cli("explain", "b", "a", "--json", b=save(BEFORE), a=save(AFTER)).report["explanation"]
    assert top(found) == BROKERS
    assert essence(found) == expected


def test_r_s_marker_is_missing_and_codes_with_leading_zeros_stay_names(cli):
    def saved(frame):
        code = pl.col("channel").replace({"branch": "001", "web": "01", "broker": "007"})
        debt = pl.when(pl.col("id") % 4 > 0).then("debt")
        return frame.with_columns(code, debt).write_csv(null_value="NA")

    found = cli("explain", "b", "a", "--json", b=saved(BEFORE), a=saved(AFTER)).report[
        "explanation"
    ]
    assert top(found)[:3] == ("input", "income", "007")
    assert {f["field"]: f["missing_after"] for f in found["features"]}["debt"] == 0.25


def test_one_file_is_split_at_a_day_and_labels_may_come_apart(cli):
    days = (
        BEFORE.with_columns(timestamp=pl.lit("2026-02-28")),
        AFTER.with_columns(timestamp=pl.lit("2026-03-01")),
    )
    both = pl.concat(days)
    files = {
        "all": both.drop("label").write_csv(),
        "outcomes": both["id", "label"][::-1].write_csv(),
    }
    done = cli("explain", "all", "--split", "2026-03-01", "--labels", "outcomes", "--json", **files)
    (cause,) = (found := done.report["explanation"])["causes"]
    assert cause["summary"] == "income is stuck at 0 where channel is 'broker', since 2026-03-01."
    assert essence(found | {"causes": []}) == essence(
        explain(BEFORE, AFTER).to_dict() | {"causes": []}
    )


def test_the_keys_of_a_nested_object_are_features(cli):
    b, a = (
        f.select("score", "label", x=pl.struct("channel", "income")).write_ndjson()
        for f in (BEFORE, AFTER)
    )
    found = cli("explain", "b", "a", "--json", b=b, a=a).report["explanation"]
    assert top(found) == ("input", "x.income", "broker", "x.channel")


def test_only_named_features_are_used_and_an_absent_one_is_told_of(cli):
    flags = ["--feature", "debt", "--feature", "seconds", "--metric", "roc_auc", "--json"]
    found = cli(
        "explain", "b", "a", *flags, b=FILES["b"], a=AFTER.drop("seconds").write_csv()
    ).report
    assert {each["field"] for each in found["explanation"]["features"]} == {"debt", "seconds"}
    assert found["explanation"]["metric"] == "roc_auc"
    assert "has no such column: 'seconds'" in found["explanation"]["notes"][0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["b"], "give two files"),
        (["b", "a", "--window", "1h"], "--window is for a monitor"),
        (["--feature", "debt"], "those flags are for files"),
        (["b", "a", "--feature", "dept"], "did you mean 'debt'?"),
        (["b", "--split", "2026-03-01"], "there is no column 'timestamp'"),
        (["b", "--split", "soon"], "'soon' is not a time"),
        (["b", "a", "--model", "other", "--html", "a"], "also an input"),
        (["b", "-"], "name its features with --feature"),
        (["b", "two"], "say which with --model"),
    ],
)
def test_what_cannot_be_explained_is_refused_with_the_cause(cli, arguments, cause):
    two = AFTER.with_columns(model=pl.col("channel")).write_csv()
    done = cli("explain", *arguments, **FILES, two=two)
    assert (done.status, done.out) == (2, "")
    assert cause in done.err


@pytest.mark.slow
def test_a_monitor_explains_its_alerting_window_and_names_are_only_text(serve, tmp_path):
    server = serve(
        "defaults: {segments: [channel], features: [income, debt], windows: {now: {last: 4000}},\n"
        "  alerts: [{metric: ks, window: now, min: 0.45}]}"
    )
    for frame in (BEFORE, AFTER):
        named = frame.with_columns(pl.col("channel").replace("broker", "<b>\x1b[2J"))
        server.post(named.write_csv(), model="m")
    done = run("explain", "--model", "m", "--url", server.url, "--html", tmp_path / "why.html")
    assert "channel is '<b>\\x1b[2J', since" in done.stdout
    assert "Why KS of m changed" in (tmp_path / "why.html").read_text()
    assert "<b>\\" not in (tmp_path / "why.html").read_text()
    answer = server.http.get("/api/v1/explanation", params={"model": "m"}).json()
    assert json.loads(run("explain", "--url", server.url, "--json").stdout) == answer
    assert [side["positives"] for side in answer["explanation"]["periods"]] == [
        frame["label"].sum() for frame in (BEFORE, AFTER)
    ]
    refused = {
        "model=x": 404,
        "model=m&window=x": 404,
        "model=m&from=2026-01-01": 400,
        "modle=m": 400,
    }
    refused |= {"model=m&from=2020-01-01&to=2020-02-01": 409, "model=m&metric=f3": 400}
    assert {q: server.http.get(f"/api/v1/explanation?{q}").status_code for q in refused} == refused

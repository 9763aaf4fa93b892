import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from tests.programs import ROOT

LOANS = ROOT / "examples" / "loans.csv"
BOTH = ("--score", "score", "--score", "challenger")


def test_the_better_model_is_named_with_exact_metrics_beside_the_other(cli):
    report, loans = cli("compare", LOANS, *BOTH, "--json").report, pl.read_csv(LOANS)
    assert {each["model"]: each["metrics"]["roc_auc"] for each in report["results"]} == {
        name: pytest.approx(roc_auc_score(loans["label"], loans[name]), abs=1e-12)
        for name in BOTH[1::2]
    }
    assert report["comparison"]["best"] == "challenger"
    out = cli("compare", LOANS, *BOTH, "--segment", "channel").out
    assert out.startswith("challenger is better than score")
    assert "channel = broker" in out


def test_a_row_that_is_bad_for_one_model_counts_for_none_and_is_rejected_once(cli):
    rows = ["0.1,0.2,0", "0.2,0.1,0", "0.8,0.9,1", "0.9,0.8,1", "x,y,1", "0.5,,1", "0.5,0.5,"]
    report = cli(
        "compare", "f", *BOTH, "--json", f="\n".join(["score,challenger,label", *rows])
    ).report
    assert report["rejected"] == {"score_not_finite": 1, "score_missing": 1}
    assert [(each["positives"], each["unlabelled"]) for each in report["results"]] == [(2, 1)] * 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (BOTH[:2], "two or more"),
        (BOTH[:2] * 2, "different"),
        ((*BOTH[:3], "chalenger"), "did you mean 'challenger'"),
        (BOTH, "two positives"),
    ],
)
def test_what_cannot_be_compared_says_why(flags, message, cli):
    outcome = cli("compare", "f", *flags, f="score,challenger,label\n1,1,1\n0,0,0\n")
    assert (outcome.status, message in outcome.err) == (2, True)


def test_the_test_and_the_metrics_follow_the_same_settings_of_the_named_model(cli):
    rows = ["0.1,0.2,1", "0.3,0.1,1", "0.2,0.9,", "0.9,0.8,", "0.25,0.15,"]
    config = "models: {m: {missing_label: negative, higher_is_positive: false, alerts: []}}"
    flags = ("compare", "f", *BOTH, "--config", "c", "--json")
    files = {"f": "\n".join(["score,challenger,label", *rows]), "c": config}
    report = cli(*flags, "--model", "m", **files).report
    assert [each["metrics"]["roc_auc"] for each in report["results"]] == [4 / 6, 5 / 6]
    assert report["comparison"]["pairs"][0]["auc_difference"] == pytest.approx(-1 / 6)
    assert "--model" in cli(*flags).err

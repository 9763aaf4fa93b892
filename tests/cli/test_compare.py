import re

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from tests.challengers.pair import Pair, borrowers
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


def pair_file(size, **noise):
    return pl.DataFrame(borrowers(size, **noise)).write_csv()


PAIR = ("f", "--score", "old", "--score", "new")


@pytest.mark.parametrize(
    ("size", "noise", "status"),
    [(3000, 0.3, 0), (3000, 3, 1), (300, 1, 3)],
)
def test_check_gives_the_verdict_as_the_exit_status(size, noise, status, cli):
    outcome = cli("compare", *PAIR, "--lower", "old", "--check", f=pair_file(size, new=noise))
    assert outcome.status == status


def test_points_against_probabilities_have_no_winner_until_the_direction_is_given(cli):
    file = pair_file(3000, old=0.2, new=2)
    outcome = cli("compare", *PAIR, "--json", f=file)
    assert outcome.report["comparison"]["best"] is None
    assert "reversed" in outcome.report["comparison"]["verdict"]
    assert cli("compare", *PAIR, "--check").status == 3
    assert cli("compare", *PAIR, "--lower", "old", "--json").report["comparison"]["best"] == "old"


def test_labels_in_a_file_of_their_own_give_the_same_answer(cli):
    whole, flags = pl.DataFrame(borrowers(1000)), (*PAIR, "--lower", "old", "--json")
    expected = cli("compare", *flags, f=whole.write_csv()).report
    files = {"f": whole.drop("label").write_csv(), "g": whole["id", "label"].reverse().write_csv()}
    found = cli("compare", *flags, "--labels", "g", **files).report
    assert found["challenges"][0]["events"] == 1000
    assert found["challenges"][0]["interval"] == pytest.approx(
        expected["challenges"][0]["interval"]
    )


def test_the_exported_events_have_the_standard_error_of_the_monitor(cli, tmp_path):
    pair, exported = Pair().shadow(borrowers(3000)), []
    for name in ("old", "new"):
        pair.monitor.export(tmp_path / f"{name}.csv", model=name)
        exported.append(pl.read_csv(tmp_path / f"{name}.csv").rename({"score": name}))
    both = exported[0].select("id", "old", "label").join(exported[1].select("id", "new"), on="id")
    flags = "--score", "old", "--score", "new", "--lower", "old", "--json"
    (found,) = cli("compare", "f", *flags, f=both.write_csv()).report["challenges"]
    assert found["standard_error"] == pytest.approx(pair.challenge().standard_error, rel=0.002)


@pytest.mark.parametrize(("spread", "cross"), [(1, False), (3, True)])
def test_curves_are_said_to_cross_only_beyond_noise(spread, cross, cli):
    """Both models have the same AUC. One may spread its positives wider."""
    random, label = np.random.default_rng(0), np.arange(4000) % 2
    shift = ((1 + spread**2) / 2) ** 0.5
    columns = {
        "label": label,
        "score": label + random.normal(size=4000),
        "challenger": label * shift + np.where(label, spread, 1) * random.normal(size=4000),
    }
    out = cli("compare", "f", *BOTH, f=pl.DataFrame(columns).write_csv()).out
    assert ("curves cross" in " ".join(out.split())) == cross


@pytest.mark.parametrize(("scale", "expected"), [(1, False), (1000, True)])
def test_segments_on_different_scales_get_a_hint(scale, expected, cli):
    data = borrowers(4000)
    data["new"][data["channel"] == "web"] *= scale
    flags = "--score", "new", "--segment", "channel", "--json"
    hints = cli("evaluate", "f", *flags, f=pl.DataFrame(data).write_csv()).result["hints"]
    assert ("mixed_scales" in [each["code"] for each in hints]) == expected


@pytest.mark.parametrize(("noise", "verdict"), [(1.05, "no worse"), (3, "worse")])
def test_the_report_gives_the_terminals_verdict_within_a_tolerance(noise, verdict, cli, tmp_path):
    flags = "--lower", "old", "--tolerance", "0.05", "--html", "out.html"
    said = " ".join(cli("compare", *PAIR, *flags, f=pair_file(3000, new=noise)).out.split())
    sentence = re.search(rf"new is {verdict} than old, .*? both scored\.", said)[0]
    report = (tmp_path / "out.html").read_text()
    assert sentence in report
    assert "Against the champion, old" in report


@pytest.mark.parametrize(
    ("size", "blur", "others", "reason"),
    [
        (3000, 1, [], None),
        (3000, 1, ["--score", "old", "--lower", "old"], "2 challengers"),
        (400, 0.01, [], "rare failures"),
    ],
)
def test_a_verdicts_interval_is_the_paired_tests_or_says_why_it_is_wider(
    size, blur, others, reason, cli
):
    events = pl.DataFrame(borrowers(size))
    events = events.with_columns(blurred=pl.col("new") + blur * pl.col("new").shuffle(seed=1))
    flags = "--score", "new", "--score", "blurred", *others, "--json"
    report = cli("compare", "f", *flags, f=events.write_csv()).report
    (low, high), found = report["comparison"]["pairs"][0]["interval"], report["challenges"][0]
    if reason:
        assert found["interval"][0] < -high < -low < found["interval"][1]
        assert reason in found["message"]
    else:
        assert found["interval"] == pytest.approx([-high, -low], abs=1e-6)
        assert "wider" not in found["message"]

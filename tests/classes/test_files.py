"""Files of a model with classes, as people save them."""

import csv
import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from tests.classes.oracle import NAMES, check, multiclass, multilabel

CLASSES = ("--classes", ",".join(NAMES))
TRUTH, SCORES = multiclass(600)
LABELS = np.take(NAMES, TRUTH).tolist()
SUFFIXED = {name: f"{name}_proba" for name in NAMES}
MAPS = [dict(zip(NAMES[::-1], row[::-1], strict=True)) for row in SCORES.tolist()]


def wide(prefix="p_"):
    return pd.DataFrame(
        {"label": LABELS} | {prefix + n: SCORES[:, NAMES.index(n)] for n in NAMES[::-1]}
    )


def cells(values):
    return pd.DataFrame({"score": values, "label": LABELS})


def typed(values, kind=None):
    return pl.DataFrame({"score": pl.Series(values, dtype=kind), "label": LABELS})


@pytest.mark.parametrize(
    ("save", "flags"),
    [
        (lambda p: wide().to_csv(p), ["--score", "p_"]),
        (lambda p: wide().to_csv(p, sep=";", decimal=",", index=False), ["--score", "p_*"]),
        (lambda p: wide().rename(columns=str.upper).to_csv(p, sep="\t"), ["--score", "p"]),
        (
            lambda p: p.write_text("Moderation, week 9\n\n" + wide().to_csv(index=False)),
            ["--score", "p_"],
        ),
        (lambda p: wide("").to_csv(p), ["--score", "*"]),
        (lambda p: wide("").rename(columns=SUFFIXED).to_csv(p), ["--score", "*_proba"]),
        (lambda p: wide("").rename(columns=SUFFIXED).to_parquet(p), ["--score", "*_Proba"]),
        (
            lambda p: wide().to_json(p, orient="records"),
            ["--score", "p_ok, p_spam, p_abuse, p_fraud"],
        ),
        (lambda p: wide().to_csv(p), ["--score", "p_fraud,p_ok,p_abuse,p_spam"]),
        (lambda p: wide("score.").to_csv(p), []),
        (lambda p: wide().to_parquet(p), ["--score", "p_"]),
        (lambda p: wide().to_json(p, orient="records", lines=True), ["--score", "p_"]),
        (lambda p: pl.DataFrame(wide().to_dict("list")).write_excel(p), ["--score", "p_"]),
        (lambda p: cells(SCORES.tolist()).to_csv(p), []),
        (lambda p: cells([*SCORES]).to_csv(p), []),
        (lambda p: cells(MAPS).to_csv(p), []),
        (lambda p: cells([f"{{{','.join(map(str, r))}}}" for r in SCORES.tolist()]).to_csv(p), []),
        (lambda p: cells(MAPS).to_json(p, orient="records"), []),
        (lambda p: typed(SCORES.tolist()).write_ndjson(p), []),
        (lambda p: typed(SCORES.tolist(), pl.List(pl.Float32)).write_parquet(p), []),
        (lambda p: typed(SCORES).write_parquet(p), []),
        (lambda p: typed(MAPS).write_parquet(p), []),
    ],
)
def test_every_way_to_save_the_scores_gives_the_same_result(save, flags, cli, tmp_path):
    save(tmp_path / "scores.xlsx")  # a file's format is told by its content
    check(cli("evaluate", "scores.xlsx", *CLASSES, *flags, "--json").result, TRUTH, SCORES)


@pytest.mark.parametrize(
    "spelt",
    [str, json.dumps, lambda names: "|".join(names) or "[]", lambda n: f"{{{','.join(n)}}}", None],
)
def test_every_way_to_save_several_labels(spelt, cli, tmp_path):
    truth, scores = multilabel(400)
    frame = pd.DataFrame(scores, columns=[f"p_{name}" for name in NAMES])
    if spelt:
        frame["label"] = [
            spelt([n for n, has in zip(NAMES, row, strict=True) if has]) for row in truth
        ]
    else:
        frame[[f"label_{name}" for name in NAMES]] = truth
    frame.to_csv(tmp_path / "a", index=False)
    flags = "--score", "p_", "--multilabel", "--threshold", "spam=0.3,fraud=0.6", "--json"
    check(
        cli("evaluate", "a", *CLASSES, *flags).result,
        truth,
        scores,
        thresholds=[0.5, 0.3, 0.5, 0.6],
    )


@pytest.mark.slow
@pytest.mark.parametrize("numbered", [False, True], ids=["a suffix", "numbered labels"])
def test_every_command_takes_columns_by_a_pattern_or_a_list(numbered, cli, serve, tmp_path):
    if numbered:
        frame, spam = wide().assign(label=TRUTH), "1"
        flags = "--classes", "0,1,2,3", "--score", ",".join(f"p_{name}" for name in NAMES)
    else:
        frame, spam = wide("").rename(columns=SUFFIXED), "spam"
        flags = *CLASSES, "--score", "*_proba"
    frame.to_csv(tmp_path / "a", index=False)
    auc = pytest.approx(np.mean([roc_auc_score(n == TRUTH, SCORES[:, n]) for n in range(4)]))
    assert cli("evaluate", "a", *flags, "--json").result["metrics"]["roc_auc"] == auc
    explained = cli("explain", "a", "a", *flags, "--class", spam, "--json").report
    assert explained["explanation"]["class"] == spam
    assert cli("init", "a", *flags).status == 0
    written = serve((tmp_path / "config.yaml").read_text() + "\nevaluate_every: 100ms")
    plain = serve(f"defaults: {{classes: [{flags[1]}]}}\nevaluate_every: 100ms")
    for server, given in ((written, ()), (plain, flags)):
        assert cli("send", "a", "--url", server.url, *given).status == 0
        assert server.report(window="all")["results"][0]["metrics"]["roc_auc"] == auc


def test_init_finds_columns_that_start_with_their_class(cli, tmp_path):
    wide("").rename(columns=SUFFIXED).to_csv(tmp_path / "a", index=False)
    assert cli("init", "a").status == 0
    result = cli("evaluate", "a", "--config", "config.yaml", "--json").result
    assert result["metrics"]["accuracy"] == pytest.approx(np.mean(SCORES.argmax(axis=1) == TRUTH))


def test_numbered_labels_beside_named_classes_get_the_mend(cli, tmp_path):
    wide().assign(label=TRUTH).to_csv(tmp_path / "a")
    assert "--classes 0,1,2 --score p_bad," in cli("evaluate", "a", *CLASSES, "--score", "p_").err


def test_an_empty_cell_among_several_labels_is_pointed_out(cli):
    text = 'score,label\n"[0.9,0.1]",a\n"[0.1,0.1]",\n'
    done = cli("evaluate", "a", "--classes", "a,b", "--multilabel", "--json", a=text)
    assert done.result["labelled_share"] == 0.5
    assert "write [] for an event with none of the classes" in done.err


def test_a_class_may_be_called_like_a_total_or_a_missing_value(cli):
    text = "label,p_all,p_NA\nall,0.9,0.1\nNA,0.2,0.8\nall,0.3,0.7\nTotal,,\n"
    done = cli("evaluate", "a", "--classes", "all,NA", "--score", "p_", "--json", a=text)
    assert done.result["matrix"] == [[1, 1], [0, 1]]


def test_labels_are_joined_from_another_file(cli, tmp_path):
    wide().drop(columns="label").to_csv(tmp_path / "a", index_label="id")
    wide()[["label"]][::-1].to_csv(tmp_path / "b", index_label="id")
    done = cli("evaluate", "a", *CLASSES, "--score", "p_", "--labels", "b", "--json")
    check(done.result, TRUTH, SCORES)


def test_the_terminal_and_the_spreadsheet_show_each_class(cli, tmp_path):
    wide().to_csv(tmp_path / "a")
    flags = "evaluate", "a", *CLASSES, "--score", "p_"
    result, done = cli(*flags, "--json").result, cli(*flags)
    assert "score 'p_ok' to 'p_fraud', label 'label'" in done.err
    listed = done.out.partition("Classes, worst first")[2].splitlines()[3:7]
    by_f1 = sorted(result["classes"], key=lambda each: each["metrics"]["f1"])
    assert [line.split()[0] for line in listed] == [each["name"] for each in by_f1]
    assert " ".join(["spam", *map(str, result["matrix"][1])]) in " ".join(done.out.split())
    assert all(each["curves"] is None for each in result["classes"])
    rows = [*csv.DictReader(io.StringIO(cli(*flags, "--every", 300, "--csv").out))]
    assert [row["class"] for row in rows] == ["", *NAMES] * 2
    assert int(rows[2]["positives"]) == np.count_nonzero(TRUTH[:300] == 1)


def test_one_class_is_explained_as_its_binary_model_is(cli, tmp_path):
    for name, seed in (("before", 0), ("after", 1)):
        truth, scores = multiclass(6000, seed=seed, strength=3)
        shops = np.random.default_rng(7).choice(["x", "y"], 6000)
        if seed:
            scores[shops == "y", 1] = scores[shops == "y", 1][::-1]
        frame = pd.DataFrame(scores, columns=[f"p_{each}" for each in NAMES])
        frame.assign(label=np.take(NAMES, truth), shop=shops).to_csv(tmp_path / name, index=False)
    common = "explain", "before", "after", "--json"
    found = cli(*common, *CLASSES, "--score", "p_", "--class", "Spam").report["explanation"]
    flags = "--score", "p_spam", "--positive", "spam", "--negative", "*", "--feature", "shop"
    binary = cli(*common, *flags).report["explanation"]
    assert (found["class"], found["causes"][0]["value"]) == ("spam", "y")
    assert found | {"class": None, "message": ""} == binary | {"message": ""}
    assert cli(*common, *CLASSES, "--score", "p_").report["explanation"] == found


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["evaluate", "--classes", "ok,spam,other", "--score", "p_"], "no column 'p_other'"),
        (["evaluate", *CLASSES], "like --score p_"),
        (["evaluate", "--score", "p_ok"], "name them all with --classes"),
        (["evaluate", *CLASSES, "--score", "p_ok,p_spam"], "lists 2 columns, and there are 4"),
        (["evaluate", "--score", "p_ok,p_spam"], "give --classes"),
        (["evaluate", "--multilabel"], "name the classes too"),
        (["evaluate", *CLASSES, "--threshold", "0.4"], "there is no threshold"),
        (["evaluate", *CLASSES, "--grades", "0.4"], "cannot have grades"),
        (["evaluate", *CLASSES, "--amount", "p_ok"], "cannot have --amount"),
        (["evaluate", *CLASSES, "--score", "p_", "--group", "p_ok"], "cannot have a group AUC"),
        (["compare", *CLASSES, "--score", "p_", "--score", "q_"], "cannot have a comparison"),
    ],
)
def test_a_mistake_is_named(arguments, message, cli, tmp_path):
    wide().to_csv(tmp_path / "a")
    done = cli(*arguments, "a")
    assert done.status == 2
    assert message in done.err


def test_the_period_in_which_the_mean_fell_names_the_class_that_fell_most(cli, tmp_path):
    truth, scores = multiclass(12_000, seed=3, strength=3)
    scores[9000:, 1] = scores[9000:, 1][::-1]
    frame = pd.DataFrame(scores, columns=[f"p_{each}" for each in NAMES])
    frame.assign(label=np.take(NAMES, truth)).to_csv(tmp_path / "a", index=False)
    out = cli("evaluate", "a", *CLASSES, "--score", "p_", "--every", "3000").out
    *earlier, last = (
        roc_auc_score(truth[n : n + 3000] == 1, scores[n : n + 3000, 1])
        for n in range(0, 12_000, 3000)
    )
    [line] = [each for each in out.splitlines() if "AUC fell" in each and "9,001" in each]
    assert f"{NAMES[1]} {last - np.median(earlier):+.3f}" in line

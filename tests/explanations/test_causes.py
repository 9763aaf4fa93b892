"""Planted faults in trained models, and what is said of them."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

from streameval import explain
from tests.explanations import applicants
from tests.stats.samples import perfect

SIZES = 12_000, 12_000


def planted(fault, seed, strength=1.0, model="logistic"):
    return applicants.incident(fault, model, strength, seed, SIZES)


def healthy(seed=0):
    return planted(applicants.nothing, seed)[:2]


def rescored(frame, model="logistic"):
    return frame.assign(score=applicants.model(model).predict_proba(frame[applicants.INPUTS])[:, 1])


def ks(frame):
    by_class = (frame["score"][frame["label"] == label] for label in (0, 1))
    return ks_2samp(*by_class, alternative="greater", method="asymp").statistic


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda f: f.assign(income=np.nan), "income is missing. That is so in 100%"),
        (lambda f: f.assign(debt=f["debt"].mask(f.index % 2 == 0, 1.5)), "stuck at 1.5 in 50%"),
        (lambda f: f.assign(debt=100 * f["debt"]), "about 100 times what it was"),
        (lambda f: f.assign(debt=f["debt"] * (1 + 99 * (f.index % 3 == 0))), "in about 33% of"),
        (lambda f: f.assign(debt=f["debt"] + 99 * (f.index % 3 == 0)), "outside its usual"),
        (lambda f: f.assign(debt=f["debt"].to_numpy()[::-1]), "debt looks shuffled"),
    ],
)
def test_a_broken_input_is_named_with_how_it_broke_and_not_a_field_that_drifts_more(change, words):
    before, after = healthy()
    changed = change(after)
    (name,) = (each for each in after if not after[each].equals(changed[each]))
    found = explain(before, rescored(changed))
    assert (found.verdict, found.causes[0].kind, found.causes[0].field) == ("fell", "input", name)
    assert words in found.causes[0].message
    assert found.message.startswith(f"{name} ")
    assert "cause" not in str(found)


def test_unseen_values_are_quoted():
    before, after = (each.copy() for each in healthy())
    rows = after.index % 3 == 0
    after.loc[rows, "housing"] = "council"
    after.loc[rows, "score"] = after["score"].to_numpy()[::-1][rows]
    cause = explain(before, after).causes[0]
    assert (cause.kind, cause.field) == ("input", "housing")
    assert cause.summary == "housing has unseen values ('council') in 33% of the events."


@pytest.mark.slow
@pytest.mark.parametrize("broken", [lambda debt: 1.0, lambda debt: 1 - debt])
def test_a_feature_that_broke_in_one_channel_is_named_with_the_channel(broken):
    before, after = healthy()
    after = rescored(
        after.assign(debt=after["debt"].mask(after["channel"] == "web", broken(after["debt"])))
    )
    (cause,) = explain(before, after).causes
    assert (cause.kind, cause.field, cause.also, cause.value) == ("input", "debt", "channel", "web")
    assert " where channel is 'web'" in cause.summary


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["ks", "roc_auc"])
def test_the_figures_and_a_slices_share_are_those_of_an_independent_count(metric):
    before, after = (each.copy() for each in healthy())
    cars, everywhere = after["product"] == "car", after.index % 25 == 0
    after.loc[cars | everywhere, "score"] = after["score"].to_numpy()[::-1][cars | everywhere]
    measure = ks if metric == "ks" else lambda f: roc_auc_score(f["label"], f["score"])
    found = explain(before, after, metric=metric)
    assert [found.before, found.after] == pytest.approx([measure(before), measure(after)])
    assert found.interval[0] < found.after - found.before < found.interval[1] < 0
    rest = [measure(each[each["product"] != "car"]) for each in (before, after)]
    share = 1 - (rest[1] - rest[0]) / (found.after - found.before)
    cause = found.causes[0]
    assert (cause.kind, cause.field, cause.value) == ("slice", "product", "car")
    assert 0.5 < cause.share == pytest.approx(share)
    assert [cause.evidence.bars[1].before, cause.evidence.bars[1].after] == pytest.approx(rest)


@pytest.mark.slow
def test_a_range_and_a_pair_are_found():
    before, after = (each.copy() for each in healthy())
    rows = after["income"] > 50_000
    after.loc[rows, "score"] = after["score"].to_numpy()[::-1][rows]
    cause = explain(before, after).causes[0]
    assert (cause.kind, cause.field) == ("slice", "income")
    assert float(cause.value.split()[1]) == pytest.approx(50_000, rel=0.1)
    cause = explain(*planted(applicants.failing_pair, 1)[:2]).causes[0]
    assert (cause.kind, {cause.field, cause.also}) == ("slice", {"age", "channel"})


def test_a_change_of_mix_is_no_failing_slice_and_a_twin_field_is_its_rival():
    before, after = applicants.incident(applicants.nothing, "logistic", 0, 2, (12_000, 30_000))[:2]
    after = after[(after["channel"] == "broker") | (after.index % 7 == 0)]
    frames = [
        f.assign(desk=(f["channel"] == "broker") ^ (f.index % 97 == 1)) for f in (before, after)
    ]
    cause = explain(*frames).causes[0]
    assert (cause.kind, {cause.field, *cause.rivals}) == ("mix", {"channel", "desk"})
    assert "from 20% to 6" in cause.message


@pytest.mark.slow
def test_two_faults_are_both_named_with_the_larger_first():
    before, after = (each.copy() for each in healthy())
    rows = (after["product"] == "loan") | (after["region"] == "region 3")
    after.loc[rows, "score"] = 1 - after.loc[rows, "score"]
    first, second = explain(before, after, metric="roc_auc").causes[:2]
    assert [(first.field, first.value), (second.field, second.value)] == [
        ("product", "loan"),
        ("region", "region 3"),
    ]
    assert first.share + second.share == pytest.approx(1, abs=0.1)
    assert f"That is {(after['product'] == 'loan').mean():.0%} of the later" in first.message
    share = (after["region"][after["product"] != "loan"] == "region 3").mean()
    assert f"With the other cause set aside, that is {share:.1%} of the later" in second.message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "strength", "words"),
    [
        (applicants.inverted_labels, 1, "The labels look inverted"),
        (applicants.inverted_labels, 0.2, "of the labels look inverted"),
        (applicants.immature_labels, 1, "The labels look immature"),
        (applicants.bad_batch, 1, "The labels of the batch 'day 12' look wrong"),
        (applicants.changed_world, 1, "The fall is unexplained"),
        (applicants.noisy_scores, 1, "The fall is unexplained"),
    ],
)
def test_a_fall_that_lies_in_no_feature_blames_none(fault, strength, words):
    before, after, kind, fields = planted(fault, 4, strength)
    (cause,) = explain(before, after).causes
    assert cause.kind == kind
    assert cause.field in fields
    assert words in cause.message
    assert "undo" not in cause.message  # there is no monitor to undo it in


def test_positives_that_are_not_yet_reported_are_not_put_down_to_a_slice():
    before, after = healthy()
    is_late = np.random.default_rng(0).random(len(after)) < 0.8 * after["score"].rank(pct=True) ** 4
    (cause,) = explain(before, after.assign(label=after["label"].mask(is_late, 0))).causes
    assert (cause.kind, "yet to be reported" in cause.message) == ("labels", True)


def test_a_second_fault_is_a_cause_of_its_own_and_no_rival():
    before, after = healthy()
    after = rescored(after.assign(income=np.nan))
    rows = after["region"].isin(["region 1", "region 2"])
    after.loc[rows, "score"] = after["score"].to_numpy()[::-1][rows]
    causes = explain(before, after, metric="roc_auc").findings
    assert {cause.field for cause in causes} == {"income", "region"}
    assert not any(cause.rivals for cause in causes)


def test_a_slice_whose_scores_have_only_shifted_is_said_to_have():
    before, after = healthy()
    after = after.assign(
        score=after["score"].mask(after["product"] == "car", after["score"] ** 0.2)
    )
    assert "moved toward positive" in explain(before, after).causes[0].message


def test_a_stuck_text_of_very_many_values_is_named_and_has_a_psi():
    chance = np.random.default_rng(0)
    risks, frames = chance.normal(size=1000), []
    for is_stuck in (False, True):
        codes, debt = chance.integers(1000, size=10_000), chance.normal(size=10_000)
        labels = chance.logistic(size=10_000) < risks[codes] + debt / 2 - 1
        zips = np.char.add("z", (codes * (not is_stuck)).astype(str))
        scores = risks[codes] * (not is_stuck) + debt / 2
        frames.append(pd.DataFrame({"score": scores, "label": labels, "zip": zips, "debt": debt}))
    found = explain(*frames)
    assert (found.causes[0].kind, found.causes[0].field) == ("input", "zip")
    assert max(each.psi for each in found.features) > 1


def test_reversed_scores_are_not_taken_for_inverted_labels():
    before, after = healthy()
    (cause,) = explain(before, after.assign(score=1 - after["score"])).causes
    assert cause.kind == "unexplained"
    assert "scores look reversed" in cause.message


def test_a_batch_whose_scores_are_at_fault_is_not_blamed_for_its_labels():
    before, after = (each.copy() for each in healthy())
    after["batch"] = np.where(after.index % 3 == 0, "tuesday", "monday")
    rows = after["batch"] == "tuesday"
    after.loc[rows, "score"] = after["score"].to_numpy()[::-1][rows]
    (cause,) = explain(before, after).causes
    assert (cause.kind, cause.summary) == ("batch", "The scores of the batch 'tuesday' look wrong.")


def test_a_rise_is_traced_to_a_slice_that_was_mended():
    after, before, *_ = planted(applicants.failing_pair, 1)
    found = explain(before, after)
    assert (found.verdict, found.causes[0].kind) == ("rose", "slice")
    assert "of the rise" in found.causes[0].message


def test_without_labels_features_are_ranked_by_how_far_they_move_the_score():
    before, after = healthy()
    after = rescored(after.assign(income=0.7 * after["income"], age=after["age"] - 3))
    found = explain(before, after.drop(columns="label"))
    assert (found.verdict, found.after, found.interval, found.causes) == (None, None, None, [])
    assert found.features[0].field == "income"
    assert "is in income" in found.message
    harmless = max(found.features, key=lambda each: each.psi)
    assert harmless.psi > 2 > 20 * found.features[0].score_shift * harmless.score_shift
    logits = [np.log(f["score"] / (1 - f["score"])) for f in (before, after)]
    moved = (logits[1].mean() - logits[0].mean()) / logits[0].std()
    assert sum(each.score_shift for each in found.features[:2]) == pytest.approx(moved, rel=0.3)


def test_psi_and_missing_shares_are_those_of_the_earlier_deciles():
    before, after = healthy()
    edges = [-np.inf, *before["referrer"].quantile(np.arange(1, 10) / 10), np.inf]
    old, new = (
        pd.cut(each["referrer"], edges).value_counts(normalize=True, dropna=False).sort_index()
        for each in (before, after)
    )
    (found,) = (each for each in explain(before, after).features if each.field == "referrer")
    assert found.psi == pytest.approx(((new - old) * np.log(new / old)).sum(), rel=1e-3)
    missing = [each["referrer"].isna().mean() for each in (before, after)]
    assert [found.missing_before, found.missing_after] == pytest.approx(missing)


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(1500, 1500), (200, 12_000), (12_000, 200)])
def test_with_no_fault_the_verdict_is_seldom_a_fall_whatever_the_sizes(sizes):
    chance = np.random.default_rng(0)

    def frame(size):
        labels = chance.random(size) < 0.15
        return pd.DataFrame({"score": chance.normal(size=size) + labels, "label": labels})

    found = [explain(*map(frame, sizes)) for _ in range(150)]
    assert sum(each.verdict != "noise" for each in found) <= 11  # 7.5 are expected at most
    assert sum(bool(each.causes) for each in found) <= 7
    assert not any(each.causes for each in found if each.verdict == "noise")


@pytest.mark.slow
def test_the_first_cause_names_the_planted_field_in_nine_falls_of_ten():
    outcomes = []
    for seed, fault in enumerate(applicants.FAULTS * 4):
        model, strength = (
            applicants.MODELS[seed // len(applicants.FAULTS) % 2],
            0.7 + seed % 3 * 0.15,
        )
        before, after, _, fields = planted(fault, 1000 + seed, strength, model)
        found = explain(before, after)
        if found.before - found.after > 3 * (found.interval[1] - found.interval[0]) / 3.92:
            outcomes.append(found.causes[0].field in fields)
    assert len(outcomes) > 25
    assert np.mean(outcomes) >= 0.9


@pytest.mark.parametrize(
    ("earlier", "later", "verdict"),
    [
        ("fair", "constant", "fell"),
        ("fair", "inverted", "fell"),
        ("perfect", "fair", "fell"),
        ("fair", "perfect", "rose"),
        ("perfect", "perfect", "noise"),
    ],
)
def test_scores_whose_auc_has_no_spread_still_get_a_verdict(earlier, later, verdict):
    chance = np.random.default_rng(0)
    labels = chance.random(2000) < 0.2
    scores = {
        "fair": (labels + 2 * chance.random(2000)) / 3,
        "constant": 0.3,
        "perfect": 0.2 + 0.6 * labels,
        "inverted": 0.8 - 0.6 * labels,
    }
    frames = [pd.DataFrame({"label": labels, "score": scores[each]}) for each in (earlier, later)]
    found = explain(*frames, metric="roc_auc")
    before, after = (roc_auc_score(each["label"], each["score"]) for each in frames)
    assert found.verdict == verdict
    assert after - before - 0.05 < found.interval[0] < after - before < found.interval[1]


def test_the_rounding_of_weights_is_no_change_in_a_perfect_model():
    columns = "label", "score", "weight"
    frames = [pd.DataFrame(dict(zip(columns, perfect(500, n), strict=True))) for n in range(12)]
    found = (explain(*pair, weight="weight", metric="roc_auc") for pair in pairwise(frames))
    assert {each.verdict for each in found} == {"noise"}


@pytest.mark.parametrize(
    ("every", "later", "words"),
    [
        (2, lambda f: 1 - f["score"], "check too that the labels are not inverted"),
        (5, lambda f: 0.8 - 0.6 * f["label"], "ROC AUC is 0.00."),
    ],
)
def test_reversed_scores_are_taken_neither_for_bad_labels_nor_for_a_fallback(every, later, words):
    labels = (np.arange(2000) % every == 0) + 0
    scores = (labels + 2 * np.random.default_rng(0).random(2000)) / 3
    before = pd.DataFrame({"label": labels, "score": scores})
    (cause,) = explain(before, before.assign(score=later(before))).causes
    assert cause.message.startswith("The later scores look reversed")
    assert words in cause.message


def scored_frame(chance, rate, size):
    labels = (chance.random(size) < rate) + 0
    return pd.DataFrame({"label": labels, "score": (labels + 2 * chance.random(size)) / 3})


def test_a_fallback_that_takes_most_positives_is_not_called_reversed():
    chance = np.random.default_rng(0)
    before, after = (scored_frame(chance, 0.3, 5000) for _ in range(2))
    after.loc[chance.random(5000) < 0.2 + 0.5 * after["label"], "score"] = 0
    assert roc_auc_score(after["label"], after["score"]) < 0.4
    (cause,) = explain(before, after).causes
    assert "of the later scores are one and the same" in cause.message


@pytest.mark.parametrize("rate", [0.43, 0.56])
@pytest.mark.parametrize(("column", "kind"), [("label", "labels"), ("score", "unexplained")])
def test_near_even_classes_a_mirrored_positive_rate_tells_inverted_labels(rate, column, kind):
    chance = np.random.default_rng(0)
    before, after = (scored_frame(chance, rate, 20_000) for _ in range(2))
    (cause,) = explain(before, after.assign(**{column: 1 - after[column]})).causes
    assert cause.kind == kind

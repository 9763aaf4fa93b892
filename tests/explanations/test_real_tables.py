"""Faults upstream of models that were trained on real tables."""

import re

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.datasets import load_breast_cancer

from benchmarks import causes, tables
from streameval import explain


def halves(table, kind, change, seed=0):
    """The later half is changed, and then scored."""
    before, after, *_ = tables.incident(table, kind, tables.nothing, seed)
    after = change(after)
    return before, after.assign(score=tables.deployed(table, kind).score(after))


@pytest.mark.parametrize("kind", tables.MODELS)
@pytest.mark.parametrize(("factor", "words"), [(30, "30"), (0.1, "0.1")])
def test_an_input_in_other_units_is_named_and_no_field_that_goes_with_it(kind, factor, words):
    change = lambda f: f.assign(yrs_married=f["yrs_married"] * factor)  # noqa: E731
    found = explain(*halves(tables.affairs, kind, change))
    assert found.message.startswith(f"yrs_married is in other units, about {words} times what")
    assert [cause.field for cause in found.findings] == ["yrs_married"]


@pytest.mark.parametrize(
    ("name", "factor", "percent"), [("kappa", 10, 25), ("kappa", 12, 85), ("age", 0.001, 50)]
)
def test_an_input_that_only_some_senders_give_in_other_units_is_named_with_their_share(
    name, factor, percent
):
    def change(frame):
        return frame.assign(
            **{name: frame[name] * np.where(frame.index % 100 < percent, factor, 1)}
        )

    lead = explain(*halves(tables.deaths, "linear", change)).lead
    found = re.match(r"(\w+) is in other units, about (\S+) times .* about (\d+)% of", lead.summary)
    assert found[1] == name
    assert [float(found[2]), float(found[3])] == pytest.approx([factor, percent], rel=0.12)


def test_a_new_group_with_larger_amounts_has_no_broken_input():
    def with_a_ward(frame):
        is_new, spread = (
            frame.index % 7 == 0,
            np.random.default_rng(0).lognormal(0, 0.3, len(frame)),
        )
        return frame.assign(
            kappa=frame["kappa"] * np.where(is_new, 10 * spread, 1),
            ward=np.where(is_new, "renal", "general"),
        )

    before, after = halves(tables.deaths, "linear", with_a_ward)
    found = explain(before.assign(ward="general"), after, metric="mean_score")
    assert (found.verdict, found.broken) == ("rose", [])
    assert "input" not in [cause.kind for cause in found.causes]


def test_a_new_category_is_no_respelling_of_one_that_it_has_only_thinned_out():
    before, after = halves(tables.deaths, "linear", lambda f: f)
    frames = []
    for frame, new_share in ((before, 0), (after, 25)):
        ward = np.select([frame.index % 100 < new_share, frame.index % 7 == 0], ["C", "B"], "A")
        frames.append(frame.assign(ward=ward, score=frame["score"] / np.where(ward == "A", 1, 3)))
    messages = [it.message for it in explain(*frames, metric="mean_score").findings]
    assert "'C'" in messages[0]
    assert "now written" not in messages[0]


@pytest.mark.parametrize("seed", [6, 30, 54])
def test_a_fall_in_all_the_events_is_not_put_down_to_those_where_the_model_was_strongest(seed):
    frames = tables.incident(tables.visits, "linear", tables.changed_world, seed)[:2]
    assert explain(*frames).lead.kind == "unexplained"


def test_a_category_that_is_respelt_is_named_with_both_spellings():
    frames = halves(tables.deaths, "linear", lambda f: f.replace({"sex": {"M": "male"}}))
    assert explain(*frames).lead.summary == "sex is now written 'male' for 'M'."


def test_a_broken_input_is_named_with_no_labels_and_when_the_metric_hardly_moves():
    before, after = halves(tables.deaths, "linear", lambda f: f.assign(kappa=0.0))
    for later, verdict in ((after, "noise"), (after.drop(columns="label"), None)):
        found = explain(before, later)
        assert (found.verdict, found.causes) == (verdict, [])
        assert [(one.field, one.summary) for one in found.broken] == [
            ("kappa", "kappa is stuck at 0.")
        ]


def test_a_null_input_of_a_linear_model_is_named():
    found = explain(*halves(tables.deaths, "linear", lambda f: f.assign(age=np.nan)))
    assert [(cause.kind, cause.summary) for cause in found.causes] == [("input", "age is missing.")]


@pytest.mark.parametrize("kind", tables.MODELS)
@pytest.mark.parametrize("value", [np.nan, 1.0])
def test_a_broken_column_that_only_resembles_an_input_is_never_named(kind, value):
    found = explain(*halves(tables.deaths, kind, lambda f: f.assign(flc_grp=value)))
    assert not found.findings
    assert max(found.features, key=lambda feature: feature.psi).field == "flc_grp"


def test_more_events_of_one_age_range_are_a_mix_of_age():
    change = lambda f: f[(f["age"] <= 22) | (f.index % 6 == 0)]  # noqa: E731
    (cause,) = explain(*halves(tables.affairs, "linear", change), metric="mean_score").causes
    assert (cause.kind, cause.field) == ("mix", "age")
    assert cause.summary.endswith("more events where age is 17.5 to 22.")


def test_the_strongest_input_is_kept_and_a_grade_of_the_score_is_not():
    before, after = halves(tables.deaths, "linear", lambda f: f)
    frames = [
        f.assign(
            score=(score := f["age"] / 200 + f["lambda"].clip(0, 4) / 100), grade=score // 0.03
        )
        for f in (before, after)
    ]
    assert explain(*frames).left_out == {"grade": "a near copy of the score"}


@pytest.mark.parametrize(
    ("metric", "oracle"),
    [
        ("recall", lambda f: metrics.recall_score(f["label"], f["score"] >= 0.3)),
        ("precision", lambda f: metrics.precision_score(f["label"], f["score"] >= 0.3)),
        ("f1", lambda f: metrics.f1_score(f["label"], f["score"] >= 0.3)),
        ("gini", lambda f: 2 * metrics.roc_auc_score(f["label"], f["score"]) - 1),
        ("brier", lambda f: metrics.brier_score_loss(f["label"], f["score"])),
        ("flag_rate", lambda f: (f["score"] >= 0.3).mean()),
        ("calibration_ratio", lambda f: f["score"].sum() / f["label"].sum()),
    ],
)
def test_any_metric_is_explained_with_the_figures_of_an_independent_count(metric, oracle):
    frames = halves(tables.deaths, "trees", lambda f: f.assign(age=f["age"] / 10))
    found = explain(*frames, metric=metric, threshold=0.3)
    assert [found.before, found.after] == pytest.approx([*map(oracle, frames)])
    assert found.verdict != "noise"
    assert (found.metric, found.lead.field) == (metric, "age")


def test_drift_of_the_scores_is_explained_with_no_labels():
    frames = halves(tables.deaths, "trees", lambda f: f.assign(age=f["age"] / 10))
    found = explain(*(frame.drop(columns="label") for frame in frames), metric="psi")
    assert (found.verdict, found.before, found.causes[0].field) == ("rose", pytest.approx(0), "age")


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["recall", "f1", "log_loss", "calibration_ratio", "psi"])
def test_with_no_fault_any_metric_is_seldom_said_to_have_changed(metric):
    def verdict(seed):
        frames = tables.incident(tables.deaths, "linear", tables.nothing, seed)[:2]
        return explain(*frames, features=[], metric=metric).verdict

    assert sum(verdict(seed) != "noise" for seed in range(60)) <= 7  # 3 are expected at most


@pytest.mark.slow
def test_the_planted_field_comes_first_in_nine_incidents_of_ten():
    cases = causes.cases([tables.affairs, tables.deaths], tables.IN_A_FIELD, 4)
    outcomes = [*filter(None, map(causes.outcome, cases))]
    assert outcomes.count("right") >= 0.9 * len(outcomes) > 40
    assert outcomes.count("wrong") <= 1


def with_a_lookalike(frame, seed):
    """Adds a column that the model never saw, which goes closely with its strongest input."""
    noise = np.random.default_rng(seed).normal(0, 4, len(frame))
    return frame.assign(pension_years=frame["age"] + noise)


def test_a_lookalike_that_breaks_beside_the_input_is_not_named():
    before, after = halves(tables.deaths, "linear", lambda f: f.assign(age=f["age"] / 2))
    found = explain(with_a_lookalike(before, 0), after.assign(pension_years=np.nan), metric="brier")
    assert [cause.field for cause in found.findings] == ["age"]


def test_scores_that_are_recalibrated_are_blamed_on_no_lookalike_and_not_on_the_labels():
    before, after = halves(tables.deaths, "linear", lambda f: f)
    after = after.assign(score=after["score"] ** 0.5, pension_years=0.0)
    (cause,) = explain(with_a_lookalike(before, 0), after, metric="calibration_ratio").findings
    assert cause.kind == "unexplained"
    assert "The same values of the fields now get other scores" in cause.message


def test_of_two_broken_inputs_the_one_that_moves_the_score_most_is_first():
    change = lambda f: f.assign(age=f["age"] * 3, kappa=0.0)  # noqa: E731
    assert explain(*halves(tables.deaths, "linear", change)).lead.field == "age"


def test_other_units_are_seen_when_the_earlier_period_has_some_of_the_fault():
    before, after = halves(tables.deaths, "linear", lambda f: f.assign(age=f["age"] / 100))
    before = before.assign(age=before["age"].where(before.index % 7 > 0, before["age"] / 100))
    before = before.assign(score=tables.deployed(tables.deaths, "linear").score(before))
    assert explain(before, after).lead.summary.startswith("age is in other units, about 0.01")


def test_an_offset_is_not_called_other_units():
    found = explain(*halves(tables.deaths, "linear", lambda f: f.assign(age=f["age"] + 60)))
    assert found.lead.summary == "age is off by about +60."


def test_numbers_that_have_become_text_are_named():
    before, after = halves(tables.deaths, "linear", lambda f: f.assign(kappa=np.nan, age=np.nan))
    after = after.assign(age=[f"{50 + row % 40} years" for row in range(len(after))])
    assert explain(before, after).lead.summary == "age is no longer a number."


def test_neither_the_month_nor_an_input_of_a_model_with_tied_scores_is_a_copy_of_the_score():
    frames = [
        frame.assign(score=(frame["lambda"] - 2.5).clip(0, 9) / 10, month=month)
        for frame, month in zip(halves(tables.deaths, "linear", lambda f: f), "AB", strict=True)
    ]
    assert not explain(*frames).left_out


def test_an_input_that_sticks_at_a_common_value_for_one_group_is_no_change_of_mix():
    change = lambda f: f.assign(age=f["age"].where(f["sex"] == "F", 50.0))  # noqa: E731
    before, after = halves(tables.deaths, "linear", change)
    before = before.assign(age=before["age"].where(before.index % 10 > 0, 50.0))
    before = before.assign(score=tables.deployed(tables.deaths, "linear").score(before))
    assert explain(before, after).lead.summary == "age is stuck at 50 where sex is 'M'."


def test_a_new_group_is_a_change_of_mix_though_it_shares_one_value_of_an_input():
    def with_a_fee(frame):
        fee = np.where(frame["age"] >= 76, 666, 200 + np.arange(len(frame)) % 300)
        return frame.assign(fee=fee, score=frame["age"] / 200 + frame["kappa"] / 50 + fee / 5000)

    before, after = map(with_a_fee, halves(tables.deaths, "linear", lambda f: f))
    after = after[(after["fee"] == 666) | (after.index % 5 == 0)]
    found = explain(before[before["fee"] < 666], after, metric="mean_score")
    assert (found.broken, found.lead.kind) == ([], "mix")


def tumours():
    """Street, Wolberg and Mangasarian (1993): 569 of them, whose radius gives their area too."""
    table, labels = load_breast_cancer(return_X_y=True, as_frame=True)
    return table.iloc[:, :10], labels, "mean area"


@pytest.mark.parametrize("name", ["mean radius", "mean perimeter", "mean smoothness", "mean area"])
def test_one_of_several_inputs_that_go_together_is_told_from_a_column_that_is_none(name):
    found = explain(*halves(tumours, "linear", lambda f: f.assign(**{name: np.nan})))
    assert [cause.field for cause in found.broken] == [name] * (name != "mean area")


@pytest.mark.parametrize("kind", tables.MODELS)
@pytest.mark.parametrize("beside", ["an input", "a version"])
def test_an_unused_column_that_breaks_beside_a_real_change_is_not_named(kind, beside):
    change = lambda f: f.assign(age=70.0) if beside == "an input" else f  # noqa: E731
    before, after = halves(tables.deaths, kind, change)
    if beside == "a version":
        other = tables.deployed(tables.deaths, tables.MODELS[kind == "linear"])
        before = before.assign(version="v1")
        after = after.assign(version="v2", score=other.score(after))
    found = explain(before, after.assign(flc_grp=np.nan))
    assert [cause.field for cause in found.broken] == ["age"] * (beside == "an input")


def test_an_offset_within_the_usual_range_is_named_with_no_labels():
    change = lambda f: f.assign(**{"lambda": f["lambda"] + 0.3})  # noqa: E731
    before, after = halves(tables.deaths, "linear", change)
    found = explain(before, after.drop(columns="label"))
    assert [(cause.field, cause.fault) for cause in found.broken] == [("lambda", "offset")]


@pytest.mark.parametrize("size", [10, 30, 50])
def test_a_few_sound_events_have_no_stuck_input(size):
    before, after = halves(tables.deaths, "linear", lambda f: f)
    assert [explain(before, after[first : first + size]).broken for first in (0, 99)] == [[], []]


def with_a_failing_part(frame, column, rows):
    shuffled = frame.copy()
    shuffled.loc[rows, column] = np.random.default_rng(0).permutation(frame.loc[rows, column])
    return shuffled


@pytest.mark.parametrize("column", ["score", "label"])
def test_a_failing_slice_is_found_in_a_few_hundred_events(column):
    before, after = halves(tables.digits, "trees", lambda f: f)
    found = explain(before, with_a_failing_part(after, column, after["pixel_5_1"] > 0))
    assert len(after) < 700
    assert (found.lead.kind, found.lead.field) == ("slice", "pixel_5_1")


@pytest.mark.parametrize("column", ["score", "label"])
def test_a_failure_of_some_events_at_random_is_no_slice(column):
    before, after = halves(tables.digits, "trees", lambda f: f)
    found = explain(before, with_a_failing_part(after, column, after.index % 5 < 2))
    assert (found.verdict, found.lead.kind) == ("fell", "unexplained")


@pytest.mark.parametrize(("kind", "seed"), [("linear", 4), ("linear", 6), ("trees", 7)])
def test_two_slices_that_fail_at_once_are_both_named(kind, seed):
    before, after = halves(tables.deaths, kind, lambda f: f, seed)
    for rows in (after["lambda"] <= 1.13, after["kappa"] >= 1.98):
        after = with_a_failing_part(after, "label", rows)
    found = {(cause.kind, cause.field) for cause in explain(before, after, metric="ks").causes}
    assert found == {("slice", "lambda"), ("slice", "kappa")}


@pytest.mark.parametrize(
    ("table", "seed", "quantile"), [(tables.deaths, 11, 0.8), (tables.visits, 1, 0.85)]
)
def test_labels_lost_among_the_top_scores_are_no_slice_of_what_made_those_high(
    table, seed, quantile
):
    before, after = halves(table, "linear", lambda f: f, seed)
    is_lost = (after["score"] > after["score"].quantile(quantile)) & (after.index % 5 < 3)
    after = after.assign(label=after["label"].mask(is_lost, 0))
    assert explain(before, after, metric="ks").lead.kind == "labels"


def test_a_weak_input_whose_units_press_every_score_against_one_is_named():
    def rescored(frame, unit):
        days = unit * np.random.default_rng(unit).lognormal(3, 0.5, len(frame))
        return frame.assign(days=days, score=expit(logit(frame["score"]) + days / 10_000))

    before, after = map(rescored, halves(tables.deaths, "linear", lambda f: f), [1, 1_000_000])
    assert after["score"].min() == 1
    assert explain(before, after).lead.summary.startswith("days is in other units")


@pytest.mark.parametrize("sign", [1, -1])
def test_a_cap_on_all_scores_is_no_slice_of_the_input_that_made_them_high(sign):
    before, after = halves(tables.deaths, "linear", lambda f: f)
    capped = (before["score"], after["score"].clip(upper=0.2))
    frames = (f.assign(score=sign * s) for f, s in zip((before, after), capped, strict=True))
    (cause,) = explain(*frames, metric="roc_auc", higher_is_positive=sign > 0).causes
    assert cause.summary == f"The later scores are cut off at {sign * 0.2}."
    assert f"{(after['score'] >= 0.2).mean():.0%} of them have that value" in cause.message


def test_a_score_of_zero_for_all_is_a_fallback_and_no_cap():
    before, after = halves(tables.deaths, "linear", lambda f: f)
    lead = explain(before, after.assign(score=0.0)).lead
    assert lead.summary == "100% of the later scores are one and the same."

"""Faults that look like another, or like one of another time or place."""

import json

import numpy as np
import pandas as pd
import pytest

from streameval import explain
from tests.explanations import applicants
from tests.explanations.test_causes import healthy, rescored
from tests.programs import run

SPLIT = pd.Timestamp("2026-05-01", tz="UTC")


def dated():
    """Sixty days before the split and sixty after it, with each later event's day."""
    before, after = healthy()
    days = np.linspace(0, 60, len(after), endpoint=False)
    times = SPLIT + pd.to_timedelta(days, "D").round("s")
    return (
        before.assign(timestamp=times - pd.Timedelta(60, "D")),
        after.assign(timestamp=times),
        days,
    )


@pytest.mark.parametrize(("since", "extent"), [(0, ","), (30, ", in about")])
def test_two_swapped_inputs_are_not_said_to_be_in_other_units(since, extent):
    before, after, days = dated()
    age, income = (after[name] for name in ("age", "income"))
    late = (days >= since) & income.notna()
    after = after.assign(age=age.mask(late, income), income=income.mask(late, age))
    lead = explain(before, rescored(after), timestamp="timestamp").lead
    (other,) = {"age", "income"} - {lead.field}
    assert lead.fault == "swapped"
    assert lead.summary.startswith(f"{lead.field} looks swapped with {other}{extent}")


def test_two_inputs_that_break_towards_each_other_are_no_swap():
    before, after = healthy()
    after = after.assign(age=1000 * after["age"], income=after["income"] / 1000)
    assert {cause.fault for cause in explain(before, rescored(after)).broken} == {"units"}


@pytest.mark.parametrize("is_gradual", [True, False])
def test_a_fault_that_grows_is_not_dated_to_the_middle_of_its_growth(is_gradual):
    before, after, days = dated()
    chances = days / 60 if is_gradual else 0.5
    is_stuck = np.random.default_rng(0).random(len(days)) < chances
    after = rescored(after.assign(debt=after["debt"].mask(is_stuck, 0)))
    lead = explain(before, after, timestamp="timestamp").lead
    earliest, latest = lead.between
    assert earliest <= SPLIT <= latest
    assert latest - earliest < pd.Timedelta(20 if is_gradual else 1, "D")
    assert ("and then grew" in lead.message) == is_gradual


@pytest.mark.slow
@pytest.mark.parametrize(("released", "also"), [(10, None), (20, "version")])
def test_an_input_is_tied_to_a_version_only_if_it_broke_with_it(released, also, tmp_path):
    before, after, days = dated()
    after = after.assign(debt=after["debt"].mask(days >= 20, 100 * after["debt"]))
    after = rescored(after).assign(version=np.where(days >= released, "v2", "v1"))
    pd.concat([before.assign(version="v1"), after]).to_csv(tmp_path / "loans.csv", index=False)
    done = run("explain", tmp_path / "loans.csv", "--split", "2026-05-01", "--json")
    found = json.loads(done.stdout)["explanation"]
    assert [(cause["field"], cause["also"]) for cause in found["causes"]] == [("debt", also)]


def test_an_input_that_is_stuck_everywhere_is_not_confined_to_where_it_had_other_values():
    before, after = (
        frame.assign(housing=frame["housing"].mask(frame["product"] == "car", "rent"))
        for frame in healthy()
    )
    (cause,) = explain(rescored(before), rescored(after.assign(housing="rent"))).broken
    assert (cause.field, cause.also) == ("housing", None)


def test_the_commonest_value_in_other_units_is_among_the_broken_ones():
    before, after, days = dated()
    before, after = (frame.assign(enquiries=frame["enquiries"] + 1) for frame in (before, after))
    after = after.assign(enquiries=after["enquiries"].mask(days >= 20, 20 * after["enquiries"]))
    (cause,) = explain(rescored(before), rescored(after)).causes
    assert (cause.field, cause.share) == ("enquiries", pytest.approx(1, abs=0.2))


def test_labels_of_which_most_are_inverted_are_not_said_to_be_late():
    chance = np.random.default_rng(0)
    scores = chance.uniform(0.4, 0.9, (2, 12_000))
    labels = chance.random(scores.shape) < scores
    labels[1, 4000:] ^= True
    frames = (pd.DataFrame({"score": s, "label": y}) for s, y in zip(scores, labels, strict=True))
    assert "of the labels look inverted" in explain(*frames).lead.summary


def test_a_column_with_no_say_is_named_only_with_that_doubt():
    before, after, *_ = applicants.incident(
        applicants.nothing, "boosted trees", 0, 0, (12_000,) * 2
    )
    before, after = (frame.assign(squared=frame["age"] ** 2) for frame in (before, after))
    is_late = after.index >= 4000
    scores = after["score"].mask(is_late, after["score"] ** 0.8)
    found = explain(before, after.assign(squared=after["squared"].mask(is_late), score=scores))
    assert ["next to no say" in cause.message for cause in found.broken] == [True]
    sure = explain(before, rescored(after.assign(debt=0.0), "boosted trees")).broken
    assert ["next to no say" in cause.message for cause in sure] == [False]

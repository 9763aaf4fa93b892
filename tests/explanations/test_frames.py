import numpy as np
import pandas as pd
import polars as pl
import pytest

from streameval import StreamevalError, explain
from streameval.events import sample
from streameval.explanations.sentences import roughly
from streameval.query import explain_files
from tests.explanations.loans import BROKERS, loans, top

BEFORE, AFTER = loans(4000, 0), loans(4000, 1, broken=True)


def test_pandas_polars_points_and_named_labels_give_one_answer():
    found = explain(BEFORE, AFTER)
    assert top(found) == BROKERS
    frames = [each.to_pandas() for each in (BEFORE, AFTER)]
    assert explain(*frames) == found
    typed = (
        f.astype({"channel": "category", "label": "boolean", "debt": "Float64"}) for f in frames
    )
    assert explain(*typed) == found
    own = (
        f.assign(score=600 - 128 * f["score"], label=np.where(f["label"], "bad", "good")).rename(
            columns={"score": "Points", "label": "outcome"}
        )
        for f in frames
    )
    points = explain(
        *own, score="points", label="outcome", positive="bad", higher_is_positive=False
    )
    assert (points.before, points.after, top(points)) == (found.before, found.after, BROKERS)


def test_a_weight_counts_as_its_row_repeated():
    weighted = [each.with_columns(w=1 + pl.col("id") % 3) for each in (BEFORE, AFTER)]
    repeated = [each[np.repeat(np.arange(len(each)), each["w"])].drop("w") for each in weighted]
    one, other = explain(*weighted, weight="w"), explain(*repeated, features=["channel", "income"])
    assert [one.before, one.after, one.causes[0].share] == pytest.approx(
        [other.before, other.after, other.causes[0].share]
    )
    assert one.interval[0] < other.interval[0]  # there are fewer events than the weights add up to


def test_columns_that_cannot_serve_are_listed_unless_they_are_named():
    def with_more(frame):
        return frame.to_pandas().assign(
            reference=lambda f: "L-" + f["id"].astype(str),
            remark=lambda f: "called about loan " + f["id"].astype(str),
            made=pd.Timestamp("2026-01-05"),
            points=lambda f: (600 - 50 * f["score"]).round(1),
            declined=lambda f: f["score"] > 0.4,
            days_late=lambda f: f["label"] * (90 + f["id"] % 60),
            country="DE",
            empty=None,
        )

    frames = [*map(with_more, (BEFORE, AFTER))]
    assert explain(*frames).left_out == {
        **dict.fromkeys(["id", "reference"], "an id"),
        **dict.fromkeys(["points", "declined"], "a near copy of the score"),
        "days_late": "a near copy of the label",
        "remark": "free text",
        "made": "a time",
        "country": "only one value",
        "empty": "no values in the earlier period",
    }
    named = explain(*frames, features=["points", "debt"])
    assert ({each.field for each in named.features}, named.left_out) == ({"points", "debt"}, {})


def test_past_the_limit_fields_are_sampled_and_it_says_so_but_the_figures_are_exact(monkeypatch):
    frames = loans(30_000, 0), loans(2000, 1, broken=True)
    whole = explain(*frames)
    monkeypatch.setattr(explain_files, "SAMPLED", 6000)
    found = explain(*frames)
    assert (found.before, found.after, found.interval) == (
        whole.before,
        whole.after,
        whole.interval,
    )
    assert top(found) == BROKERS
    (note,) = found.notes
    assert "of the 32,000 events" in note
    assert int(note.split("those of ")[1].split()[0].replace(",", "")) == pytest.approx(
        6000, rel=0.05
    )
    # The small period is kept whole, and weights make up for what the other has lost.
    bars = [each.causes[0].evidence.bars for each in (found, whole)]
    assert max(bar.after for bar in bars[0]) == max(bar.after for bar in bars[1]) == 1
    assert found.causes[0].share == pytest.approx(whole.causes[0].share, abs=0.2)


def test_a_sample_holds_no_more_than_its_room_however_the_rows_come(monkeypatch):
    monkeypatch.setattr(sample, "MOST_CELLS", 2000)
    drawn = []
    for step in (100, 50_000):
        held = sample.Sample()
        for serials in np.split(np.arange(50_000), 50_000 // step):
            held.add(serials, serials * 0, np.ones(step), {"a": 1.0 * serials, "b": 1.0 * serials})
            assert sum(len(part.serials) for part in held._parts) < 1250
        drawn.append(held.drawn())
    assert drawn[0].serials.tolist() == drawn[1].serials.tolist()
    assert drawn[0].weights.sum() == pytest.approx(50_000, rel=0.1)
    assert np.concatenate(drawn[0].columns["a"]).tolist() == drawn[0].serials.tolist()


def test_segments_keep_their_names_and_are_ranked_by_their_part_in_the_fall():
    frames = (f.with_columns(pl.col("channel").replace("broker", "NA")) for f in (BEFORE, AFTER))
    first, *others = explain(*frames, segments="channel").segments
    assert (first.value, first.share > 0.9) == ("NA", True)
    assert first.after < first.before - 0.2
    assert [each.share for each in others] == [0, 0]


def test_a_few_bad_rows_are_told_of():
    after = AFTER.with_columns(score=pl.when(pl.col("id") == 7).then(np.inf).otherwise("score"))
    assert "1 rows of after were rejected, such as row 7" in explain(BEFORE, after).notes[0]


@pytest.mark.parametrize(
    ("before", "after", "options", "cause"),
    [
        (BEFORE.to_dicts(), AFTER, {}, "give a pandas or polars DataFrame"),
        (BEFORE, AFTER.drop("score"), {}, "after has no column 'score'"),
        (BEFORE, AFTER, {"features": ["incme"]}, "did you mean 'income'"),
        (BEFORE, AFTER, {"label": "bad"}, "before has no column 'bad'"),
        (BEFORE, AFTER, {"metric": "recal"}, "did you mean 'recall'"),
        (BEFORE, AFTER.head(0), {}, "no predictions in the frame after"),
        (BEFORE, AFTER.with_columns(label=pl.lit("x")), {}, "4,000 rows of after were rejected"),
    ],
)
def test_what_cannot_be_explained_is_refused_with_the_cause(before, after, options, cause):
    with pytest.raises(StreamevalError, match=cause):
        explain(before, after, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        lambda f: f.head(1),
        lambda f: f.with_columns(label=1),
        lambda f: f.with_columns(score=0.5),
        lambda f: f.with_columns(income=pl.lit("unknown"), channel=pl.col("id") % 2),
        lambda f: f.with_columns(
            income=1e300 * pl.col("debt"), debt=None, score=1e300 * pl.col("debt")
        ),
    ],
)
def test_odd_periods_give_an_answer_that_json_can_hold(change):
    for frames in (
        (BEFORE, change(AFTER)),
        (change(BEFORE), AFTER),
        (change(BEFORE), change(AFTER)),
    ):
        found = explain(*frames)
        assert type(found).__name__ == "Explanation"
        numbers = [n for f in found.features for n in (f.psi, f.score_shift)]
        assert np.isfinite([*numbers, *(each.share for each in found.causes)]).all()


def test_a_rare_share_is_not_written_as_zero():
    shares = [0, 0.0004, 0.0000123, 0.0042, 0.042, 0.42]
    assert [*map(roughly, shares)] == ["0%", "0.040%", "0.0012%", "0.42%", "4.2%", "42%"]


def test_a_share_short_of_all_is_not_written_as_all():
    assert [*map(roughly, [0.996, 0.99999, 1])] == ["99.6%", "99.9%", "100%"]


@pytest.mark.parametrize(("values", "rest"), [(4, ""), (20, ", for the values that changed most")])
def test_a_chart_that_leaves_out_values_says_so(values, rest):
    chance = np.random.default_rng(0)
    shops = chance.integers(values, size=20_000)
    risk = shops / values * 4 - 3
    labels = chance.random(len(shops)) < 1 / (1 + np.exp(-risk))
    before = pd.DataFrame({"score": risk, "label": labels, "shop": [f"s{n}" for n in shops]})
    before["score"] += chance.normal(size=len(shops))
    after = before.copy()
    after.loc[::2, "shop"] = None
    after.loc[::2, "score"] -= risk[::2]
    cause = explain(before, after).causes[0]
    assert cause.evidence.title == f"Share of events by shop{rest}"

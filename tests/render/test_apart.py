"""Shortened text and rounded numbers can be told from their neighbours."""

import re
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval
from streameval.render import formats, result_tables
from streameval.stats.sameness import told_apart
from tests.challengers.pair import borrowers
from tests.programs import run, wait_for

BOXES = "all => all.map(label => label.getBoundingClientRect().toJSON())"


@given(st.lists(st.floats(allow_nan=False), max_size=8), st.floats(-1e6, 1e6))
def test_rounded_numbers_keep_their_order_and_stay_near(values, crowded):
    values += [crowded + step * 1e-9 for step in range(4)]
    texts = told_apart(values)
    read = [float(texts[value]) for value in sorted(set(values))]
    assert all(low < high for low, high in pairwise(read))
    assert float(texts[crowded]) == pytest.approx(crowded, rel=5.1e-4)


def test_numbers_get_no_more_digits_than_they_need():
    texts = told_apart([0.123456, 612.3456, 0.9999712, 123456.7])
    assert [*texts.values()] == ["0.1235", "0.99997", "1", "612.3", "123457"]
    assert formats.span((0.99971, 0.99993)) == "0.9997 to 0.9999"
    assert [*map(formats.percent, (0.9996, 1, 0.5))] == ["99.96%", "100.0%", "50.0%"]


@pytest.mark.parametrize(("least", "width"), [(0.9999, 1e-4), (640_000, 3), (-5, 1e-6)])
def test_the_edges_of_the_gains_table_part_the_scores_as_its_counts_do(least, width):
    scores = least + width * (np.arange(1000) + 0.5) / 1000
    evaluator = streameval.Evaluator()
    evaluator.update_many(np.arange(1000) % 3 == 0, scores)
    rows = result_tables.of_result(evaluator.result(curves=True), [])["gains"].rows
    edges = [float(edge) for row in rows[::-1] for edge in row[:2]]
    assert all(low < high for low, high in pairwise(edges))
    assert edges[::2] == pytest.approx(scores[::100], abs=width / 20)


def with_a_broken_slice(field, is_broken):
    """The explanation of a fall that lies only in the later events for which `is_broken`."""
    chance = np.random.default_rng(0)
    frames = []
    for is_later in (False, True):
        labels = chance.random(len(field)) < 0.3
        signal = np.where(is_broken & is_later, 0.6, 2 * labels)
        scores = signal + chance.normal(size=len(field))
        frames.append(pl.DataFrame({"score": scores, "label": labels, "field": field}))
    return streameval.explain(*frames, features=["field"]).causes[0]


def test_a_cause_names_a_long_value_in_full():
    values = [f"partner/{'campaign-' * 8}{n}/{'landing-' * 8}" for n in range(4)]
    field = np.array(values * 2000)
    assert f"'{values[2]}'" in with_a_broken_slice(field, field == values[2]).message


def test_a_cause_gives_a_narrow_range_its_digits():
    latitude = np.linspace(51.501, 51.502, 8000)
    cause = with_a_broken_slice(latitude, (latitude > 51.5014) & (latitude <= 51.5017))
    ends = re.search(r"above ([\d.]+) and up to ([\d.]+\d)", cause.message).groups()
    assert [*map(float, ends)] == pytest.approx([51.5014, 51.5017], abs=6e-5)


def labels_of(page, kind, axis="x"):
    ticks = page.locator(f"[data-kind={kind}] .{axis}tick text")
    ticks.first.wait_for(state="attached")
    return ticks


@pytest.mark.slow
@pytest.mark.parametrize("days", [range(24), [*range(7), 90]])
def test_the_dates_scores_and_shares_on_a_reports_axes_stand_apart(days, browser, tmp_path):
    size = 200 * len(days)
    dates = np.datetime64("2026-03-01") + np.resize(days, size)
    labels = np.arange(size) // len(days) % 2
    events = {
        "score": np.linspace(0.9999, 1, size),
        "label": labels,
        "timestamp": dates.astype(str),
    }
    pl.DataFrame(events).write_csv(tmp_path / "days.csv")
    run("evaluate", "days.csv", "--every", "day", "--html", "out.html", cwd=tmp_path)
    page = browser.new_page()
    page.goto((tmp_path / "out.html").as_uri())
    for kind in ("trend", "ks", "scores"):
        boxes = labels_of(page, kind).evaluate_all(BOXES)
        assert len(boxes) > 1
        assert all(after["left"] - before["right"] > 10 for before, after in pairwise(boxes))
    shares = labels_of(page, "scores", "y").all_text_contents()
    assert len(set(shares)) == len(shares) > 2


@pytest.mark.slow
@pytest.mark.parametrize("size", [1200, 4000])
def test_the_axis_of_a_challengers_events_reads_as_rising_numbers(size, serve, browser):
    server = serve("evaluate_every: 100ms\nmodels: {new: {challenges: old}}")
    events = pl.DataFrame(borrowers(size))
    challenger = events.select("id", score="new", model=pl.lit("new"))
    champion = events.select("id", "label", score=-pl.col("old"), model=pl.lit("old"))
    server.post(challenger.write_ndjson() + champion.write_ndjson())
    wait_for(lambda: f"on {size:,} labelled" in server.http.get("/?model=new").text)
    page = browser.new_page()
    page.goto(f"{server.url}/?model=new")
    ticks = [int(text.replace(",", "")) for text in labels_of(page, "gap").all_text_contents()]
    assert len(ticks) > 1
    assert ticks == sorted(set(ticks))
    assert 30 < ticks[0] < ticks[-1] <= size

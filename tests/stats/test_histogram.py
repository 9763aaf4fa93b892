"""The promises of the histogram, against definitions in plain integers and fractions."""

import struct
from fractions import Fraction
from itertools import pairwise, product
from sys import float_info

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from streameval.sketch import binning
from streameval.sketch.arrays import MAX_WEIGHT, MIN_WEIGHT, NEGATIVE, POSITIVE, UNLABELLED
from streameval.sketch.binning import EXACT, WEIGHTS
from streameval.sketch.spec import SketchSpec
from streameval.sketch.stored import StoredSummary
from streameval.sketch.summary import WHOLE, Postings, SummaryTable
from streameval.stats.measuring import measure
from streameval.stats.metric_inputs import MetricInputs
from streameval.stats.metrics import METRICS
from streameval.stats.scoring import Scoring
from tests.stats.samples import SHAPES, sample

SEAMS = [0.0, 5e-324, float_info.min, 2.0**-40, 0.5, 1 - 2.0**-40, 1.0, 1e308]
EXTREMES = [
    sign * float(score)
    for seam in SEAMS
    for score in (np.nextafter(seam, 0), seam, np.nextafter(seam, np.inf), float_info.max)
    for sign in (1, -1)
]
scores = (
    st.floats(allow_nan=False, allow_infinity=False)
    | st.floats(0, 1)
    | st.sampled_from(EXTREMES)
    | st.integers(0, 20).map(lambda n: n / 20)
)
labels = st.sampled_from([NEGATIVE, POSITIVE, UNLABELLED])
whole_weights = st.integers(1, 4).map(float)
any_weights = st.floats(MIN_WEIGHT, MAX_WEIGHT) | st.floats(0.1, 10)
bins = st.integers(2, 24)


def events(weights=whole_weights):
    return st.lists(st.tuples(scores, labels, weights), min_size=4, max_size=40)


def postings(events, signs=None):
    x, y, w = np.array(events, float).reshape(-1, 3).T
    signs = None if signs is None else np.array(signs, float)
    return Postings(x, y.astype(np.int8), None if (w == 1).all() else w, signs)


def summary(grid, events, signs=None):
    table = SummaryTable(grid)
    table.fold(postings(events, signs))
    return table[WHOLE]


def merged(grid, summaries):
    table = SummaryTable(grid)
    for part in summaries:
        table.add_summaries({WHOLE: part})
    return table[WHOLE]


def measured(summary, grid):
    scoring = Scoring(threshold=grid.threshold, higher_is_positive=grid.higher_is_positive)
    return measure(MetricInputs(summary, scoring), with_curves=True)


def rows(summary):
    h = summary.histogram
    return h.shift, np.vstack([h.low, h.high, h.counts, h.weights]).T.tolist()


def bits(x):
    return struct.unpack("q", struct.pack("d", x))[0]


def key(x):
    if x < 0:
        return -key(-x)
    if x > 1:
        return key(1.0) + bits(x) - bits(1.0)
    if x > 0.5:
        return 2 * key(0.5) - key(1 - x)
    tail = min(bits(abs(x)), bits(2.0**-40))
    return tail // 32 + bits(abs(x)) - tail


def defined_rows(events, bins):
    keyed = [(key(event[0]), event) for event in events]
    for shift in range(EXACT, 64):
        cells = {}
        for k, event in keyed:
            cells.setdefault(event[0] if shift == EXACT else k >> shift, []).append(event)
        if len(cells) <= bins:
            lowest, highest = min(events)[0], max(events)[0]
            parts = (
                [event for event in cells[cell] if (event[0] > lowest, event[0] == highest) == side]
                for cell in sorted(cells)
                for side in product((False, True), repeat=2)
            )
            return shift, [defined_row(part) for part in parts if part]
    raise AssertionError("no shift fits")


def defined_row(events):
    classes = [[w for _, y, w in events if y == code] for code in range(3)]
    return [min(events)[0], max(events)[0], *map(len, classes), *map(sum, classes)]


def flagged(events, label, cut, higher):
    return sum(
        Fraction(w) for x, y, w in events if y == label and (x >= cut if higher else x <= cut)
    )


@given(st.lists(scores, min_size=1))
@example(EXTREMES)
def test_the_key_is_monotone_odd_and_as_defined(values):
    ascending = sorted(values)
    found = [*map(binning.key, ascending)]
    assert found == sorted(found) == [*map(key, ascending)]
    assert [binning.key(-score) for score in ascending] == [-k for k in found]


@given(events(), bins, st.data())
def test_any_order_batching_or_merging_gives_the_defined_rows(events, bins, data):
    grid = SketchSpec(bins, 0.5, True)
    shuffled = data.draw(st.permutations(events))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(events)), max_size=5)))
    batches = [shuffled[a:b] for a, b in pairwise([0, *cuts, len(events)])]
    parts = [summary(grid, batch) for batch in batches]
    nested = merged(grid, [merged(grid, parts[i::2]) for i in (1, 0)])
    table = SummaryTable(grid)
    for batch in batches:
        table.fold(postings(batch))
    running = table[WHOLE]
    for built in (summary(grid, events), merged(grid, parts), nested, running):
        assert rows(built) == defined_rows(events, bins)
        assert built.cells == running.cells


@pytest.mark.parametrize("shape", SHAPES)
def test_long_batches_give_the_defined_rows_too(shape):
    y, x = sample(shape, 9000)
    events = list(zip(x.tolist(), y.tolist(), [1.0] * 9000, strict=True))
    grid = SketchSpec(64, 0.5, True)
    parts = summary(grid, events[100:]), summary(grid, events[:100])
    assert rows(summary(grid, events)) == rows(merged(grid, parts)) == defined_rows(events, 64)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_trickle_gives_each_segment_of_a_table_its_defined_rows(shape):
    y, x = sample(shape, 400)
    weights = [2.0 if n in (200, 333) else 1.0 for n in range(400)]
    events = list(zip(x.tolist(), y.tolist(), weights, strict=True))
    grid = SketchSpec(16, 0.5, True, segment_bins=5)
    table, held = SummaryTable(grid), {WHOLE: [], 7: [], 3: [], 9: []}
    for n in range(0, 400, 5):
        runs = {(7, 3, 9)[n % 3]: events[n : n + 2], WHOLE: events[n + 2 : n + 5]}
        part, before = table if n % 2 else SummaryTable(grid), dict(table.versions)
        part.fold(postings(events[n : n + 5]), {segment: len(run) for segment, run in runs.items()})
        if part is not table:
            table.add(part)
        assert {key for key in table if table.versions[key] != before.get(key)} == runs.keys()
        for segment, run in runs.items():
            held[segment] += run
        for segment in table if n % 20 == 0 else ():
            assert rows(table[segment]) == defined_rows(held[segment], 5 if segment else 16)


def test_the_two_zeros_are_one_score():
    histogram = summary(SketchSpec(2, 0.5, True), [(-0.0, 1, 1), (0.0, 0, 1)]).histogram
    assert histogram.low.tobytes() == histogram.high.tobytes() == bytes(8)


@given(events(st.just(1.0)) | events(any_weights), scores, scores, bins, st.booleans())
def test_the_bounds_hold_the_exact_auc_and_ks(events, one, other, bins, higher):
    events = [*events, (one, POSITIVE, 1.0), (other, NEGATIVE, 1.0)]
    p, n = ([(x, Fraction(w)) for x, y, w in events if y == c] for c in (POSITIVE, NEGATIVE))
    total_p, total_n = (sum(w for _, w in each) for each in (p, n))
    wins = sum(v * w * (1 if a == b else 2 * ((a > b) == higher)) for a, v in p for b, w in n)
    exact = {
        "roc_auc": wins / (2 * total_p * total_n),
        "ks": max(
            flagged(events, POSITIVE, cut, higher) / total_p
            - flagged(events, NEGATIVE, cut, higher) / total_n
            for cut, _, _ in events
        ),
    }
    exact["gini"] = 2 * exact["roc_auc"] - 1
    grid = SketchSpec(bins, 0.5, higher)
    result = measured(summary(grid, events), grid)
    for name, (low, high) in result.bounds.items():
        # Where no row hides an order the bounds are the value itself, and sums of weights round.
        rounding = 1e-12 if low == high and any(w != 1 for *_, w in events) else 0
        rounding += 1e-15 * (name == "gini")
        assert low - rounding <= float(exact.pop(name)) <= high + rounding
    assert not exact


@given(events(any_weights), bins, scores, st.booleans())
def test_extreme_scores_and_weights_keep_every_value_in_its_range(events, bins, cut, higher):
    grid = SketchSpec(bins, cut, higher)
    result = measured(summary(grid, events), grid)
    assert result.to_dict()["metrics"] == result.metrics
    for name in result.metrics.keys() - result.undefined.keys():
        assert METRICS[name].range[0] <= result.metrics[name] <= METRICS[name].range[1], name
    for name, (low, high) in (*result.bounds.items(), *result.intervals.items()):
        least, most = METRICS[name].range
        assert (
            least
            <= low
            <= (low if name in result.undefined else result.metrics[name])
            <= high
            <= most
        )
    for name, (low, high) in result.bounds.items():
        assert (name in result.undefined) == (high - low > 0.05)


@given(events(), bins, scores, st.booleans())
def test_a_reported_cut_off_reproduces_its_counts(events, bins, threshold, higher):
    grid = SketchSpec(bins, threshold, higher)
    result = measured(summary(grid, events), grid)
    c, confusion = result.curves, result.confusion
    reported = [*zip(c.threshold, c.tp, c.fp, strict=True), (threshold, confusion.tp, confusion.fp)]
    for cut, tp, fp in reported:
        assert [tp, fp] == [flagged(events, y, cut, higher) for y in (POSITIVE, NEGATIVE)]
    if (cut := result.metrics["ks_threshold"]) is not None:
        assert c.gap[c.threshold.index(cut)] == result.metrics["ks"] == max(c.gap)


def relabelled(grid, before, events, labels):
    """The summary after each event has moved to its new label, and the events as they now are."""
    moved = [(x, y, w) for (x, _, w), y in zip(events, labels, strict=False)]
    signs = [-1] * len(moved) + [1] * len(moved)
    change = summary(grid, events[: len(moved)] + moved, signs)
    return merged(grid, [before, change]), moved + events[len(moved) :]


@given(events(st.just(1.0)) | events(st.floats(0.1, 10)), st.lists(labels), bins, st.booleans())
def test_moving_labels_equals_building_afresh(events, labels, bins, squeezed):
    grid = SketchSpec(bins, 0.5, True)
    events = [(abs(x) % 1 if squeezed else x, y, w) for x, y, w in events]
    moved, events = relabelled(grid, summary(grid, events), events, labels)
    fresh = summary(grid, events)
    assert moved.histogram.shift == fresh.histogram.shift
    # A relative tolerance allows rounding, but no residue where the fresh value is zero.
    np.testing.assert_allclose(rows(moved)[1], rows(fresh)[1], rtol=1e-11)
    np.testing.assert_allclose(moved.cells, fresh.cells, rtol=1e-11)
    found, expected = (
        np.array([*measured(each, grid).metrics.values()], float) for each in (moved, fresh)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-10, equal_nan=True)


def test_rounding_residue_does_not_pass_for_an_event():
    grid = SketchSpec(8, 0.5, True)
    events = [(0.8, POSITIVE, w) for w in (0.1, 0.2, 0.3)]
    state = summary(grid, events)
    for event in events:
        state, _ = relabelled(grid, state, [event], [NEGATIVE])
    assert state.histogram.rows[0, WEIGHTS + POSITIVE] > 0
    result = measured(state, grid)
    assert (result.positives, result.confusion.tp, result.curves.tp) == (0, 0, [0])
    assert result.metrics["roc_auc"] is result.metrics["recall"] is None


@given(events(), bins, scores, st.booleans())
def test_a_new_threshold_is_exact_unless_a_labelled_row_straddles_it(events, bins, cut, higher):
    old, new = SketchSpec(bins, -0.123, higher), SketchSpec(bins, cut, higher)
    changed, fresh = merged(new, [summary(old, events)]), summary(new, events)
    straddled = any(
        (low < cut <= high if higher else low <= cut < high) and negatives + positives
        for low, high, negatives, positives, *_ in defined_rows(events, bins)[1]
    )
    assert measured(changed, new).confusion.exact == (not straddled)
    assert merged(new, [fresh, changed]).exact == (not straddled)
    assert [sum(changed.cells[:2]), sum(changed.cells)] == [sum(fresh.cells[:2]), sum(fresh.cells)]
    assert straddled or changed.cells == fresh.cells


@given(events(), st.lists(labels), st.integers(2, 4), scores)
@example([(0.26, POSITIVE, 1), (0.4, 2, 1), (0.45, 2, 1), (-1, 2, 1)], [UNLABELLED], 2, 0.3)
@example([(0, 0, 1), (0, 0, 1), (0, 1, 3), (0, 0, 1), (2, 0, 1), (1e35, 0, 1)], [0, 1, 0, 1], 2, 1)
def test_a_label_that_leaves_a_straddling_row_leaves_the_confusion_too(events, labels, bins, cut):
    grid = SketchSpec(bins, cut, True)
    changed = merged(grid, [summary(SketchSpec(bins, -0.123, True), events)])
    moved, events = relabelled(grid, changed, events, labels)
    c = measured(moved, grid).confusion
    totals = [flagged(events, y, -np.inf, True) for y in (POSITIVE, NEGATIVE)]
    assert [c.tp + c.fn, c.fp + c.tn] == pytest.approx(totals, abs=1e-12)


@pytest.mark.parametrize("most", [255, 256, 65_536, 2**32])
def test_counts_are_stored_as_small_as_they_allow(most):
    grid = SketchSpec(4096, 0.5, True)
    counted = summary(grid, [(0.1, 1, 1), (0.2, 1, 1), (0.3, 0, 1)], [most, 1, 2])
    stored = StoredSummary.of(counted)
    assert stored.counts[0] == {255: 1, 256: 2, 65_536: 4, 2**32: 8}[most]
    assert merged(grid, [stored.summary(grid)] * 2).histogram.counts[1].tolist() == [2 * most, 2, 0]


@pytest.mark.parametrize(("weight", "sign"), [(0.5, 1), (1, -1)])
def test_weights_and_moved_labels_are_not_rounded_by_storing(weight, sign):
    grid = SketchSpec(4096, 0.5, True)
    counted = summary(grid, [(0.1, 1, weight)], [sign])
    stored = StoredSummary.of(counted).summary(grid)
    assert stored.histogram.rows.tolist() == counted.histogram.rows.tolist()

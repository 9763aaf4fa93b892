"""One value is one value whatever carried it, a common one is missed, and luck is no drift."""

import json
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from streameval import Evaluator, Monitor, explain
from streameval.render import result_tables
from tests.monitor.rig import START
from tests.programs import run

CARRIERS = {
    "float64": float,
    "widened": lambda value: float(np.float32(value)),
    "float32": np.float32,
    "text": repr,
    "widened text": lambda value: repr(float(np.float32(value))),
    "decimal": lambda value: Decimal(f"{value:.12f}"),
}
NUMBERS = {
    "few": [0.1, 0.2, 0.3] * 100,
    "thirds": [0, 1 / 3, 2 / 3] * 100,
    "constant": [0.7] * 300,
    "common": [n / 10 for n in range(12)] * 25,
    "on the deciles": [n / 100 for n in range(25)] * 12,
    "a code for none": [0, 1, 99_999_999] * 100,
    "close rates": [1.0831, 1.0832, 1.0833, 1.0834] * 75,
    "close latitudes": [round(51.5 + n * 0.0013, 4) for n in range(12)] * 25,
}
FROM_ONE = [*range(1, 301)]


def rows(values, weights=None):
    weights = [1] * len(values) if weights is None else weights
    return [
        {"score": n % 7 / 7, "label": n % 2, "x": value, "sample_weight": float(weight)}
        for n, (value, weight) in enumerate(zip(values, weights, strict=True))
    ]


def reference_of(values, weights=None, role="features"):
    monitor = Monitor({"defaults": {role: ["x"]}}, clock=lambda: START)
    monitor.observe_many(rows(values, weights))
    return json.loads(monitor.reference(start="2026-03-01", end="2026-03-02"))


@pytest.fixture
def feature_psi(tmp_path):
    def measured(reference, values):
        (path := tmp_path / "reference.json").write_text(json.dumps(reference))
        monitor = Monitor({"defaults": {"features": ["x"], "reference": path}})
        monitor.observe_many(rows(values))
        return monitor.report(window="all").results[0].features[0].metrics["feature_psi"]

    return measured


def with_feature(**baseline):
    """A reference whose feature has the bins that 0.2.0 gave it."""
    return reference_of([1] * 300) | {"features": {"x": baseline}}


def score_psi(before, after):
    trusted, later = Evaluator(), Evaluator()
    trusted.update_many(np.arange(len(before)) % 2, before)
    later.update_many(np.arange(len(after)) % 2, after)
    return later.result(reference=trusted.reference()).metrics["psi"]


def explained(before, after):
    """The drift of the feature, and the causes named, where the model has lost its skill."""
    rng, frames = np.random.default_rng(0), []
    for values, skill in ((before, 2), (after, 0.5)):
        label = rng.integers(2, size=len(values))
        score = rng.normal(size=len(values)) + skill * label
        frames.append(pl.DataFrame({"score": score, "label": label, "x": values}))
    found = explain(*frames, features="x")
    return found.features[0].psi, [cause.field for cause in found.causes]


def codes(seed, size=1000, different=400, prefix="c"):
    drawn = np.random.default_rng(seed).integers(different, size=size)
    return [f"{prefix}{code}" for code in drawn]


def with_spike(value, mean, spread):
    """Normal numbers, and a fifth that all have this value."""
    return np.append(np.full(400, value), np.random.default_rng(0).normal(mean, spread, 1600))


@pytest.mark.parametrize("first", ["float64", "widened"])
@pytest.mark.parametrize("numbers", NUMBERS)
def test_a_feature_is_the_same_whatever_carries_it(feature_psi, numbers, first):
    reference = reference_of([*map(CARRIERS[first], NUMBERS[numbers])])
    for name, carrier in CARRIERS.items():
        assert feature_psi(reference, [*map(carrier, NUMBERS[numbers])]) < 1e-9, name


@pytest.mark.parametrize("numbers", NUMBERS)
def test_a_reference_may_hold_both_spellings(feature_psi, numbers):
    plain, widened = NUMBERS[numbers], [*map(CARRIERS["widened"], NUMBERS[numbers])]
    reference = reference_of(plain + widened)
    assert max(feature_psi(reference, plain), feature_psi(reference, widened)) < 1e-9


@pytest.mark.parametrize("numbers", NUMBERS)
def test_so_is_a_score_and_so_is_a_feature_in_an_explanation(numbers):
    plain = np.array(NUMBERS[numbers] * 10, float)
    widened = plain.astype(np.float32).astype(float)
    for before, after in ((plain, widened), (widened, plain)):
        assert score_psi(before, after) < 1e-9
        psi, fields = explained(before, after)
        assert psi < 1e-9
        assert "x" not in fields


def test_true_is_one(feature_psi):
    spellings = [False, True, True], [0, 1, 1], ["FALSE", "True", "true"], [0.0, "1.0", True]
    for first in spellings:
        reference = reference_of(first * 100)
        assert max(feature_psi(reference, later * 100) for later in spellings) < 1e-9
    for before, after in (spellings[:2], spellings[1::-1]):
        assert explained(before * 500, after * 500)[0] < 1e-9


@pytest.mark.slow
def test_a_file_of_float32_fits_a_reference_of_its_widened_numbers(tmp_path):
    frame = pl.DataFrame(rows(NUMBERS["thirds"]), infer_schema_length=None)
    frame.cast({"x": pl.Float32}).write_parquet(tmp_path / "later.parquet")
    reference = reference_of([*map(CARRIERS["widened"], NUMBERS["thirds"])])
    (tmp_path / "r.json").write_text(json.dumps(reference))
    done = run("evaluate", "later.parquet", "--reference", "r.json", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["results"][0]["features"][0]["metrics"]["feature_psi"] < 1e-9


def test_the_bins_of_an_older_reference_take_other_spellings_too(feature_psi):
    values = {"values": ["0.1", "0.2", "0.30000001192092896"]}
    for bins in (values, {"edges": [0.1, 0.2]}):
        reference = with_feature(**bins, shares=[1 / 3] * 3 + [0, 0], events=300)
        for carrier in CARRIERS.values():
            assert feature_psi(reference, [*map(carrier, NUMBERS["few"])]) < 1e-9


@pytest.mark.parametrize("before", [[20260101], [20260101, 20260103], [*range(20260101, 20260131)]])
def test_long_numbers_that_a_float32_would_confuse_stay_apart(feature_psi, before):
    later = [max(before) + 1] * 300
    assert feature_psi(reference_of(before * 300), later) > 1


@pytest.mark.parametrize(
    "values",
    [
        [0, *range(20260101, 20260106)],
        [*range(1_700_000_000, 1_700_000_012)],
        [2460000 + n / 10 for n in range(6)],
        [1.0831, 1.0832, 1.0833, 1.0834],
    ],
)
def test_a_move_from_one_close_number_to_the_next_is_drift(feature_psi, values):
    before, after = values * 100, [*values[:-1], values[-2]] * 100
    assert feature_psi(reference_of(before), after) > 0.25
    assert score_psi(before, after) > 0.25


@pytest.mark.parametrize(
    ("numbers", "decimals"),
    [
        (with_spike(0.03712345678, 0.1, 0.05), 4),
        (with_spike(0.03712345678, 0.1, 0.05), 8),
        (with_spike(41.3712345, 41, 12), 1),
        (with_spike(41.3712345, 41, 12), 4),
        (with_spike(52345.678, 50_000, 9000), 0),
        (np.array(NUMBERS["thirds"] * 3), 6),
        (np.append(NUMBERS["thirds"], np.float32(NUMBERS["thirds"])), 4),
    ],
)
def test_rounding_a_common_value_is_no_drift(feature_psi, numbers, decimals):
    rounded = numbers.round(decimals)
    assert feature_psi(reference_of(numbers.tolist()), rounded.tolist()) < 0.01
    assert score_psi(numbers, rounded) < 0.01
    assert explained(numbers, rounded)[0] < 0.01


@pytest.mark.parametrize(("common", "moved"), [(0.0371, 0.036), (0.001, 0.002), (0.004, 0)])
def test_a_small_move_that_is_no_rounding_is_drift(feature_psi, common, moved):
    for before, after in (
        ([common] * 300, [moved] * 300),
        [with_spike(value, 0.1, 0.05).tolist() for value in (common, moved)],
    ):
        assert feature_psi(reference_of(before), after) > 0.25
        assert score_psi(before, after) > 0.25


def test_a_segment_is_one_whatever_carries_its_value_and_finds_its_reference(tmp_path):
    (path := tmp_path / "r.json").write_text(
        json.dumps(reference_of([float(np.float32(0.1))] * 200 + [1] * 200, role="segments"))
    )
    monitor = Monitor({"defaults": {"segments": ["x"], "reference": path}})
    apart = ["1.1", "1.10", "400100.001", "400100.002"]
    monitor.observe_many(rows([0.1, float(np.float32(0.1)), True, 1, "TRUE", *apart]))
    found = {r.segment.value: r for r in monitor.report(window="all").results if r.segment}
    expected = {"0.1": 2, "true": 3, **dict.fromkeys(apart, 1)}
    assert {value: result.events for value, result in found.items()} == expected
    assert all(found[value].metrics["psi"] is not None for value in ("0.1", "true"))


@pytest.mark.parametrize("copies", [300, 25])
@pytest.mark.parametrize(
    ("common", "moved"), [(0, -999), (0, 0.5), (999, 9999), (150.5, 150.25), (150, 150.5)]
)
def test_a_common_value_is_missed_wherever_it_goes(feature_psi, common, moved, copies):
    before, after = ([float(value)] * copies + FROM_ONE for value in (common, moved))
    reference = reference_of(before)
    assert feature_psi(reference, before) < 1e-9
    assert score_psi(before, before) < 1e-9
    assert feature_psi(reference, after) > 0.25
    assert score_psi(before, after) > 0.25
    assert explained(np.array(before * 3), np.array(after * 3))[0] > 0.25


@pytest.mark.parametrize(("common", "moved"), [(0, -999), (300, 0), (850, 9999)])
def test_so_is_a_common_score_among_more_scores_than_there_are_rows(common, moved):
    rng = np.random.default_rng(0)

    def scores(value):
        return np.append(np.full(20_000, value), rng.uniform(300, 850, 20_000))

    assert score_psi(scores(common), scores(common)) < 0.01
    assert score_psi(scores(common), scores(moved)) > 0.25


@pytest.mark.parametrize("seed", [0, 2, 4])
def test_many_equally_likely_codes_drift_only_as_sampling_makes_them(feature_psi, seed):
    limit = 0.06  # ten bins of 1,000 events a side pass it once in 2,000 times
    before, after = codes(seed), codes(seed + 1)
    assert feature_psi(reference_of(before), after) < limit
    psi, fields = explained(before, after)
    assert psi < limit
    assert "x" not in fields
    assert feature_psi(reference_of(before), after[:700] + ["unknown"] * 300) > 0.25


@pytest.mark.parametrize(("different", "size"), [(100, 1000), (150, 3000), (400, 1000)])
def test_codes_that_the_reference_never_saw_are_drift(feature_psi, different, size):
    before, same = codes(0, size, different), codes(1, size, different)
    reference, renamed = reference_of(before), codes(1, size, different, prefix="C-")
    assert feature_psi(reference, renamed) > 1
    assert explained(before, renamed)[0] > 1
    assert feature_psi(reference, same[::2] + renamed[::2]) > 0.25
    assert feature_psi(reference, same) < 0.06
    assert feature_psi(reference, before) < 1e-9
    assert reference_of(before[::-1])["features"] == reference["features"]


@pytest.mark.parametrize("different", [2000, 5000, 10**9])
def test_as_many_new_values_as_sampling_gives_are_no_drift(feature_psi, different):
    assert feature_psi(reference_of(codes(0, 3000, different)), codes(1, 3000, different)) < 0.03


def test_a_code_gets_no_bin_for_one_heavy_event():
    heavy = np.where(np.arange(20_000) % 1000, 1, 500)
    assert reference_of(codes(0, 20_000), heavy)["features"]["x"]["values"] == []


def test_the_lucky_codes_of_an_older_reference_are_no_drift(feature_psi):
    values, counts = np.unique(codes(0), return_counts=True)
    lucky = np.argsort(-counts)[:30]
    rest = reference_of([code for code in codes(0) if code not in values[lucky]])["features"]["x"]
    assert (rest["values"], rest["buckets"]) == ([], 10)
    shares = [*(counts[lucky] / 1000), *(np.array(rest["shares"]) * rest["events"] / 1000)]
    reference = with_feature(values=values[lucky].tolist(), buckets=10, shares=shares, events=1000)
    assert feature_psi(reference, codes(1)) < 0.06


def test_the_table_of_drift_names_the_bin_of_a_common_score():
    trusted, later = Evaluator(), Evaluator()
    trusted.update_many([0, 1] * 300, [0] * 300 + FROM_ONE)
    later.update_many([0, 1] * 300, [-999] * 300 + FROM_ONE)
    for evaluator, first in ((later, [("", "under 0")]), (trusted, [])):
        drift = evaluator.result(curves=True, reference=trusted.reference()).curves.drift
        expected = [*first, ("under 0", "0"), ("0", "60")]
        assert [row[:2] for row in result_tables.drift(drift).rows[: len(expected)]] == expected

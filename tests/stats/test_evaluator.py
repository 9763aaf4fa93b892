import copy
import doctest
import json
import pickle
import subprocess
import sys
import tracemalloc
import zlib
from math import inf, nan
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

from streameval import Evaluator, StreamevalError
from streameval.stats import evaluator as module
from tests.stats.samples import evaluated, sample, weights

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMAT_1, FORMAT_2 = ((FIXTURES / f"evaluator-v{n}.bin").read_bytes() for n in (1, 2))
HEADER = len(b"streameval") + 1


def filled():
    """What the fixture of format 1 holds: weights, shared rows and no default setting."""
    evaluator = Evaluator(0.25, higher_is_positive=False, bins=16, beta=2)
    for n in range(200):
        evaluator.update(n * 37 % 100 > n // 3 + 20, (n - 40) / 128, 1 + n % 3 / 2)
    return evaluator


@pytest.mark.parametrize("w", [np.ones(70_000), weights(70_000).round() + 1], ids=["", "weighted"])
def test_single_events_give_what_arrays_give(w):
    y, scores = sample("logit", 70_000)
    evaluator = Evaluator(0)
    for event in zip(y.tolist(), scores.tolist(), w.tolist(), strict=True):
        evaluator.update(*event)
    one, other = evaluator.result(curves=True), evaluated(y, scores, w, threshold=0)
    for part in ("metrics", "intervals"):  # a sum depends on its order in the last digit
        assert getattr(one, part).pop("mean_score") == pytest.approx(
            getattr(other, part).pop("mean_score"), abs=1e-12
        )
    assert one == other


@pytest.mark.parametrize("limits", [(0.4, None), (None, 0.6), (0.4, 0.6)])
def test_the_ties_at_a_floor_or_a_cap_leave_no_doubt(limits):
    chances = np.random.default_rng(0).random(100_000)
    y, scores = np.random.default_rng(1).random(100_000) < chances, chances.clip(*limits)
    result = evaluated(y, scores)
    assert result.bounds["roc_auc"] == pytest.approx([roc_auc_score(y, scores)] * 2, abs=1e-4)
    assert result.metrics["ks"] == pytest.approx(ks_2samp(scores[y], scores[~y])[0], abs=1e-3)


def test_memory_does_not_follow_the_events(monkeypatch):
    monkeypatch.setattr(module, "_BUFFER", 500)
    evaluator = Evaluator(bins=16)
    tracemalloc.start()
    for n in range(20_000):
        evaluator.update(1, n / 7, 1 if n < 10_000 else 2)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 200_000


@pytest.mark.parametrize(
    "column",
    [tuple, pl.Series, lambda x: np.array(x, np.float32), lambda x: list(map(str, x))],
    ids=["tuple", "series", "float32", "text"],
)
def test_any_kind_of_column_is_read(column):
    columns = [0, 1, 0, 1], [0.25, 0.5, 0.75, 1.0], [1, 2, 3, 4]
    assert evaluated(*map(column, columns)) == evaluated(*columns)


@pytest.mark.parametrize(
    "shaped",
    [lambda x: x[:, None], lambda x: x[:, None].tolist(), pd.DataFrame, pl.DataFrame],
    ids=["array", "lists", "pandas", "polars"],
)
def test_a_table_of_one_column_is_a_column(shaped):
    columns = (*sample("balanced", 100), weights(100))
    assert evaluated(*map(shaped, columns)) == evaluated(*columns)


def test_events_of_weight_0_are_left_out():
    y, scores = sample("balanced", 300)
    w = np.arange(300) % 3
    scores[0] = 7  # if it counted, the scores would not be probabilities
    expected, evaluator = evaluated(y[w > 0], scores[w > 0], w[w > 0]), Evaluator()
    assert evaluated(y, scores, w) == expected
    for event in zip(y, scores, w, strict=True):
        evaluator.update(*event)
    evaluator.update_many([0, 1], [0.1, 0.2], [0, -0.0])
    evaluator.update_many([], [], [])
    assert evaluator.result().confusion == expected.confusion
    assert evaluator.result().metrics == pytest.approx(expected.metrics)
    assert evaluator.result().positives == expected.positives


NARROW_COLUMNS = {
    "array": lambda x: x,
    "big-endian": lambda x: x.astype(">f4"),
    "list": list,
    "mixed list": lambda x: [*x[:-1], float(str(x[-1]))],
    "objects": lambda x: np.array(list(x), object),
    "pandas": pd.Series,
    "nullable": lambda x: pd.Series(x, dtype="Float32"),
    "nullable frame": lambda x: pd.DataFrame(x, dtype="Float32"),
    "polars": pl.Series,
    "polars frame": pl.DataFrame,
}


@pytest.mark.parametrize("column", NARROW_COLUMNS.values(), ids=NARROW_COLUMNS)
def test_float32_reads_as_it_is_written(column):
    y, columns = [1, 1, 1, 0], ([0.7, 0.7, 0.7, 0.1], [0.1, 0.3, 1.1, 2.0])
    narrow = (column(np.array(each, np.float32)) for each in columns)
    assert evaluated(y, *narrow, threshold=0.7) == evaluated(y, *columns, threshold=0.7)


@pytest.mark.parametrize("higher", [True, False])
@pytest.mark.parametrize("kind", [np.float32, np.float16])
def test_narrow_scores_are_flagged_as_numpy_flags_them(kind, higher):
    for number in [0.3, 0.7, 0.0, -2 / 3, *np.random.default_rng(0).random(10).tolist()]:
        score = kind(number)
        scores = np.array([score, *np.nextafter(score, np.array([-9, 9], kind))])
        for threshold in (number, score, float(score)):
            many, single = (Evaluator(threshold, higher_is_positive=higher) for _ in range(2))
            many.update_many([1, 1, 1], scores)
            for each in (scores[0], scores[1], np.array(scores[2])):
                single.update(1, each)
            assert many.result().confusion.tp == single.result().confusion.tp == 2


def test_a_narrow_threshold_reads_as_it_is_written_and_a_huge_one_is_no_trouble():
    assert evaluated([1], [0.3], threshold=np.float32(0.3)).confusion.tp == 1
    assert evaluated([1], np.ones(1, np.float16), threshold=1e9).confusion.fn == 1


def test_the_callers_arrays_are_neither_changed_nor_kept():
    columns = (*sample("balanced", 100), weights(100))
    originals, evaluator = copy.deepcopy(columns), Evaluator()
    evaluator.update_many(*columns)
    np.testing.assert_equal(columns, originals)
    for column in columns:
        column[:] = 1
    assert evaluator.result(curves=True) == evaluated(*originals)


def assert_refused(call, arguments, message):
    evaluator = filled()
    with pytest.raises(StreamevalError, match=message) as error:
        call(evaluator, *arguments)
    assert "\n" not in str(error.value)
    assert len(str(error.value)) < 200
    assert evaluator.result() == filled().result()


@pytest.mark.parametrize("label", [2, 0.5, nan, None, "maybe", "", [1], np.ones(2)], ids=type)
def test_a_bad_label_raises_at_once(label):
    assert_refused(Evaluator.update, (label, 0.5), "y_true is .*: give 1")


@pytest.mark.parametrize(
    "bad", [nan, -inf, None, "x" * 999, [0.5], np.ones(2), 10**400, 1j], ids=type
)
def test_a_bad_number_raises_at_once(bad):
    assert_refused(Evaluator.update, (1, bad), "score is .*: give a finite")
    assert_refused(Evaluator.update, (1, 0.5, bad), "weight is .*: give a number above 0")


@pytest.mark.parametrize("weight", [-1, nan, 1e-51, 1e51])
def test_a_weight_beyond_the_limits_is_refused(weight):
    assert_refused(Evaluator.update, (1, 0.5, weight), "weight is")
    assert_refused(Evaluator.update_many, ([0, 1], [0.2, 0.5], [0, weight]), r"weights\[1\] is")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (([0, 2], [0.1, 0.2]), r"y_true\[1\] is 2"),
        (([0, None], [0.1, 0.2]), r"y_true\[1\] is None"),
        (([0, 1], [0.1, nan]), r"scores\[1\] is nan"),
        (([0, 1], [inf, 0.2]), r"scores\[0\] is inf"),
        (([0, 1], [0.1, "high"]), r"scores\[1\] is 'high'"),
        (([0, 1], np.array([0.1, 1j])), r"scores\[0\] is"),
        (([0, 1], [0.1]), "y_true has 2 values and scores has 1"),
        (([0, 1], [0.1, 0.2], [1]), "weights has 1 values"),
        (([0, 1], [[0.9, 0.1], [0.2, 0.8]]), "predict_proba"),
        (([0, 1], [[0.9], [0.2, 0.8]]), "scores is not a column"),
        ((1, 0.5), "one value for each event"),
    ],
)
def test_a_bad_column_adds_nothing(columns, message):
    assert_refused(Evaluator.update_many, columns, message)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("threshold", nan),
        ("threshold", "high"),
        ("bins", 1),
        ("bins", 10**9),
        ("bins", 64.5),
        ("beta", 0),
        ("beta", None),
        ("higher_is_positive", "false"),
    ],
)
def test_a_bad_setting_is_refused_by_name(name, value):
    with pytest.raises(StreamevalError, match=f"^{name} is .*: give"):
        Evaluator(**{name: value})


@pytest.mark.parametrize("other", [{"bins": 32}, {"threshold": 0.3}, {"higher_is_positive": True}])
def test_unlike_evaluators_do_not_merge(other):
    settings = {"threshold": 0.25, "higher_is_positive": False, "bins": 16} | other
    assert_refused(Evaluator.merge, [Evaluator(**settings)], f"with {next(iter(other))} ")


def test_only_an_evaluator_merges():
    assert_refused(Evaluator.merge, [FORMAT_1], "give an Evaluator")


def test_merging_counts_buffered_events_and_spares_the_other():
    mine, other, itself = filled(), filled(), filled()
    assert mine.merge(other) is mine
    assert other.result() == filled().result()
    assert mine.result().positives == 2 * other.result().positives
    assert itself.merge(itself).result() == mine.result()


@pytest.mark.parametrize("make", [filled, Evaluator])
@pytest.mark.parametrize(
    "clone",
    [
        lambda e: Evaluator.from_bytes(e.to_bytes()),
        lambda e: pickle.loads(pickle.dumps(e)),
        copy.copy,
    ],
    ids=["bytes", "pickle", "copy"],
)
def test_a_copy_carries_on_like_its_original(make, clone):
    original = make()
    twin = clone(original)
    for evaluator in (original, twin):
        evaluator.update(1, 0.3)
    assert twin.result(curves=True) == original.result(curves=True)


def test_format_2_gives_what_its_release_gave():
    """The JSON lacks the metrics that are now undefined, as their bounds are so wide."""
    released = json.loads((FIXTURES / "evaluator-v2.json").read_text())
    found, new = (
        evaluator.result(curves=True).to_dict()
        for evaluator in (Evaluator.from_bytes(FORMAT_2), filled())
    )
    for part in ("metrics", "confusion"):
        found[part] = {name: found[part][name] for name in released[part]}
    assert {part: found[part] for part in released} == released
    # It kept the squared weights of a class only as a total.
    assert found["intervals"] == {
        name: pytest.approx(ends, abs=0.01) for name, ends in new["intervals"].items()
    }


@pytest.mark.parametrize("merged", [False, True])
def test_format_1_still_loads_and_merges_and_reads_its_mean_from_its_rows(merged):
    old, new = (
        (evaluator.merge(filled()) if merged else evaluator).result(curves=True).to_dict()
        for evaluator in map(Evaluator.from_bytes, (FORMAT_1, FORMAT_2))
    )
    for part in ("metrics", "intervals"):
        assert old[part].pop("mean_score") == pytest.approx(new[part].pop("mean_score"), abs=0.005)
    assert old == new


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(StreamevalError, match="newer format 4: upgrade"):
        Evaluator.from_bytes(b"streameval\x04" + FORMAT_1[HEADER:])


@pytest.mark.parametrize("data", [b"", b"streameval", pickle.dumps([]), "streameval1", None])
def test_other_data_is_not_taken_for_an_evaluator(data):
    with pytest.raises(StreamevalError, match="not a serialised evaluator"):
        Evaluator.from_bytes(data)


def test_a_cut_or_changed_byte_is_noticed():
    for at in range(HEADER, len(FORMAT_1)):
        changed = FORMAT_1[:at] + bytes([FORMAT_1[at] ^ 0xFF]) + FORMAT_1[at + 1 :]
        for data in (FORMAT_1[:at], changed):
            with pytest.raises(StreamevalError, match="damaged"):
                Evaluator.from_bytes(data)


@pytest.mark.parametrize(("field", "value"), [(2, 64), (3, 1), (3, "5"), (4, b""), (5, b"1")])
def test_a_summary_whose_parts_do_not_fit_is_refused(field, value):
    stored = msgspec.msgpack.decode(zlib.decompress(FORMAT_1[HEADER:]))
    stored["summary"][field] = value
    with pytest.raises(StreamevalError, match="damaged"):
        Evaluator.from_bytes(FORMAT_1[:HEADER] + zlib.compress(msgspec.msgpack.encode(stored)))


def test_pickles_of_release_0_2_open():
    stored = (FIXTURES / "evaluators-v2.pickle").read_bytes()
    binary, with_classes = pickle.loads(stored)
    assert binary.result().metrics["roc_auc"] == with_classes.result().metrics["accuracy"] == 0.75


def test_the_example_in_the_docstring_runs():
    outcome = doctest.testmod(module)
    assert outcome.attempted
    assert not outcome.failed


def test_an_evaluator_needs_only_numpy_numba_and_msgspec():
    program = """
import sys, msgspec, numba, numpy
before = set(sys.modules)
import streameval
streameval.Evaluator().result(curves=True)
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert set(loaded) - {"numpy", "numba", "llvmlite", "msgspec"} == {"streameval"}

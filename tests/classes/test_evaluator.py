"""MulticlassEvaluator against scikit-learn, on made-up and on real outputs."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import datasets, naive_bayes
from river import metrics as river_metrics
from sklearn import metrics as sk
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from streameval import Evaluator, MulticlassEvaluator, StreamevalError
from tests.classes.oracle import NAMES, check, multiclass, multilabel
from tests.programs import ROOT


def of(truth, scores, weights=None, classes=None, **options):
    evaluator = MulticlassEvaluator(classes or range(np.shape(scores)[1]), **options)
    evaluator.update_many(truth, scores, weights)
    return evaluator


def codes(result):
    return {each.code: each.message for each in result.hints}


@pytest.mark.parametrize("classes", [2, 3, 12, 70])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_metric_equals_scikit_learns(classes, weighted):
    truth, scores = multiclass(2000, classes, seed=classes, digits=2)
    weights = np.random.default_rng(1).exponential(size=2000) if weighted else None
    check(of(truth, scores, weights).result(), truth, scores, weights)


@pytest.mark.parametrize("thresholds", [0.5, [0.2, 0.5, 0.7, 0.999]])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_multilabel_metric_equals_scikit_learns(thresholds, weighted):
    truth, scores = multilabel(2000)
    weights = np.random.default_rng(1).exponential(size=2000) if weighted else None
    result = of(truth, scores, weights, multilabel=True, threshold=thresholds).result()
    check(result, truth, scores, weights, thresholds=thresholds)


def test_a_model_of_handwritten_digits():
    images, digits = load_digits(return_X_y=True)
    model = LogisticRegression(max_iter=300).fit(images[:300] / 16, digits[:300])
    truth, scores = digits[300:], model.predict_proba(images[300:] / 16)
    result = of(truth, scores, classes=[*model.classes_]).result()
    check(result, truth, scores)
    macro = sk.roc_auc_score(truth, scores, multi_class="ovr")
    assert result.metrics["roc_auc"] == pytest.approx(macro, abs=1e-12)


def test_a_model_that_learns_from_a_stream_of_image_segments():
    stream = [*datasets.ImageSegments().take(900)]
    names, model = sorted({label for _, label in stream}), naive_bayes.GaussianNB()
    evaluator, theirs, rows = MulticlassEvaluator(names), river_metrics.MacroF1(), []
    for place, (features, label) in enumerate(stream):
        if place >= 100:
            evaluator.update(label, scores := model.predict_proba_one(features))
            theirs.update(label, max(names, key=scores.get))
            rows.append((names.index(label), [scores[name] for name in names]))
        model.learn_one(features, label)
    check(evaluator.result(), *zip(*rows, strict=True))
    assert evaluator.result().metrics["f1"] == pytest.approx(theirs.get())


def test_binned_scores_stay_within_their_bounds_and_within_a_ten_thousandth():
    truth, scores = multiclass(100_000, 5, digits=15)
    result = of(truth, scores).result()
    exact = sk.roc_auc_score(truth, scores, multi_class="ovr")
    low, high = result.bounds["roc_auc"]
    assert low < exact < high
    assert result.metrics["roc_auc"] == pytest.approx(exact, abs=1e-4)


def test_a_class_is_measured_as_a_binary_model_of_it_would_be():
    truth, scores = multiclass(3000)
    binary = Evaluator()
    binary.update_many(truth == 2, scores[:, 2])
    own, theirs = of(truth, scores).result(curves=True).classes[2], binary.result(curves=True)
    assert (own.positives, own.negatives) == (theirs.positives, theirs.negatives)
    assert own.intervals["ks"] == theirs.intervals["ks"]
    assert (own.bounds, own.curves.tpr) == (theirs.bounds, theirs.curves.tpr)


def test_the_first_of_equal_scores_is_the_prediction():
    result = of([0, 1, 2], [[0.4, 0.4, 0.2], [0.2, 0.4, 0.4], [0.3, 0.3, 0.3]]).result()
    assert result.matrix == [[1, 0, 0], [0, 1, 0], [1, 0, 0]]


def test_a_class_with_no_events_is_left_out_and_named():
    truth, scores = multiclass(1000)
    truth, scores = truth[truth != 2], scores[truth != 2]
    result = of(np.take(NAMES, truth), scores, classes=NAMES).result()
    check(result, truth, scores)
    assert result.classes[2].metrics["precision"] is None
    assert result.classes[2].undefined["roc_auc"] == "no event has this class"
    assert "'abuse', so the averages are over the 3 left" in codes(result)["empty_classes"]


def test_a_result_keeps_every_key_of_a_binary_one():
    result, binary = of(*multiclass(100)).result().to_dict(), Evaluator().result().to_dict()
    assert result.keys() == binary.keys()
    assert result["metrics"].keys() >= binary["metrics"].keys()
    assert (result["positives"], result["negatives"]) == (100, 300)
    assert result["confusion"] is result["ks_band"] is result["metrics"]["brier"] is None


def test_classes_in_the_wrong_order_are_pointed_out():
    truth, scores = multiclass(2000, strength=3)
    assert "class_order" not in codes(of(truth, scores).result())
    swapped = of(np.take(NAMES, truth), scores[:, [0, 2, 1, 3]], classes=NAMES).result()
    assert "'spam' is mostly predicted as 'abuse'" in codes(swapped)["class_order"]


@pytest.mark.parametrize(
    "dressed",
    [
        lambda scores: scores.tolist(),
        lambda scores: scores.astype(np.float32),
        lambda scores: [dict(zip(NAMES[::-1], row[::-1], strict=True)) for row in scores],
        lambda scores: pd.DataFrame(scores, columns=NAMES)[NAMES[::-1]],
        lambda scores: pl.DataFrame(scores, schema=[f"p_{n}" for n in NAMES])[:, [2, 0, 3, 1]],
    ],
)
def test_scores_are_read_in_any_container_and_by_name_where_they_have_one(dressed):
    truth, scores = multiclass(300)
    check(of(np.take(NAMES, truth), dressed(scores), classes=NAMES).result(), truth, scores)


def test_any_way_to_add_the_same_events_gives_the_same_result():
    truth, scores = multiclass(900, digits=9)
    whole, parts = of(truth, scores, bins=64), of(truth[:300], scores[:300], bins=64)
    for label, row in zip(truth[300:600], scores[300:600], strict=True):
        parts.update(label, row)
    parts = pickle.loads(pickle.dumps(parts)).merge(of(truth[600:], scores[600:], bins=64))
    assert parts.result().matrix == whole.result().matrix
    assert parts.result().metrics == pytest.approx(whole.result().metrics)


@pytest.mark.parametrize(
    ("label", "score", "message"),
    [
        ("ok", [0.5, 0.5], "has 2 values, and the model has 4 classes"),
        ("ok", [0.5, float("nan"), 0, 0], "has nan for 'spam'"),
        ("ok", 0.5, "is not a list"),
        ("ok", {"ok": 1, "spam": 0, "abuse": 0}, "has no score for 'fraud'"),
        ("spma", [1, 0, 0, 0], "there is no class 'spma'; did you mean 'spam'"),
        (["ok", "spam"], [1, 0, 0, 0], "names 2 classes"),
    ],
)
def test_a_bad_event_is_refused_and_adds_nothing(label, score, message):
    evaluator = MulticlassEvaluator(NAMES)
    with pytest.raises(StreamevalError, match=message):
        evaluator.update(label, score)
    with pytest.raises(StreamevalError, match=rf"\[1\].*{message}"):
        evaluator.update_many(["ok", label], [[1, 0, 0, 0], score])
    assert evaluator.result().events == 0


@pytest.mark.parametrize(
    ("classes", "options", "message"),
    [
        (range(201), {}, "2 to 200 classes"),
        (["a", "b", "a"], {}, "given twice"),
        ({"a", "b"}, {}, "as a list"),
        (NAMES, {"threshold": 0.3}, "there is no threshold"),
        (NAMES, {"multilabel": True, "threshold": {"spma": 0.3}}, "no class 'spma'"),
        (NAMES, {"multilabel": True, "threshold": [0.3, 0.4]}, "one for each of the 4"),
    ],
)
def test_bad_settings_are_refused(classes, options, message):
    with pytest.raises(StreamevalError, match=message):
        MulticlassEvaluator(classes, **options)


def test_classes_in_another_order_are_never_merged():
    with pytest.raises(StreamevalError, match="classes differ"):
        MulticlassEvaluator(NAMES).merge(MulticlassEvaluator(NAMES[::-1]))


def test_a_reference_gives_each_class_the_psi_of_its_binary_model():
    (truth, scores), (later, moved) = multiclass(3000), multiclass(3000, seed=1, strength=3)
    result = of(later, moved).result(reference=of(truth, scores).reference())
    psis = []
    for place in range(4):
        then, now = Evaluator(), Evaluator()
        then.update_many(truth == place, scores[:, place])
        now.update_many(later == place, moved[:, place])
        psis.append(now.result(reference=then.reference()).metrics["psi"])
    assert [each.metrics["psi"] for each in result.classes] == pytest.approx(psis)
    assert result.metrics["psi"] == pytest.approx(np.mean(psis))
    with pytest.raises(StreamevalError, match="reference is of a binary model"):
        of(truth, scores).result(reference=then.reference())


def test_memory_does_not_grow_with_the_events():
    peaks = []
    for size in (150_000, 600_000):
        events = multiclass(size, 10, digits=15)
        tracemalloc.start()
        of(*events)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_a_stored_evaluator_and_reference_open_whole():
    stored = (ROOT / "tests/fixtures/multiclass-evaluator-v2.bin").read_bytes()
    evaluator = MulticlassEvaluator.from_bytes(stored)
    evaluator.update("ok", [0.5, 0.25, 0.25])
    reference = (ROOT / "tests/fixtures/multiclass-reference-v2.json").read_bytes()
    result = evaluator.result(reference=reference)
    assert result.matrix == [[61, 20, 0], [0, 70, 10], [30, 0, 50]]
    assert 0 < result.metrics["psi"] < 0.001
    with pytest.raises(StreamevalError, match="not a serialised evaluator"):
        Evaluator.from_bytes(stored)

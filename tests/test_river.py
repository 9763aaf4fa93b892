import pickle
import runpy
from datetime import datetime, timedelta
from functools import partial
from math import isnan

import numpy as np
import pytest
from river import (
    anomaly,
    bandit,
    base,
    datasets,
    evaluate,
    linear_model,
    metrics,
    model_selection,
    preprocessing,
    utils,
)
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

from streameval import Evaluator, StreamevalError
from streameval.river import KS, ROCAUC, AveragePrecision
from tests.programs import ROOT

pytestmark = pytest.mark.usefixtures("any_river")


def ks_score(y_true, scores, sample_weight=None):
    fpr, tpr, _ = roc_curve(y_true, scores, sample_weight=sample_weight)
    return (tpr - fpr).max()


TWINS = {ROCAUC: roc_auc_score, KS: ks_score, AveragePrecision: average_precision_score}
each_metric = pytest.mark.parametrize("kind", TWINS)


def twin(kind, events):
    labels, scores, *weights = zip(*events, strict=True)
    return TWINS[kind](labels, scores, sample_weight=weights[0] if weights else None)


def stream(size, centre=0.0, spread=1.0, seed=0):
    random = np.random.default_rng(seed)
    labels = random.random(size) < 0.3
    scores = centre + spread * random.normal(labels)
    return list(zip(labels.tolist(), scores.tolist(), random.uniform(0.1, 3, size), strict=True))


def fed(metric, events):
    for event in events:
        metric.update(*event)
    return metric


@each_metric
def test_a_window_that_fits_the_bins_is_exact_all_along_a_drifting_stream(kind):
    events = stream(700, spread=1e6) + stream(700, 0.7, 1e-9) + stream(700, -5)
    rolling = utils.Rolling(kind, window_size=128, bins=128)
    for end in range(150, len(events), 150):
        fed(rolling, events[end - 150 : end])
        assert rolling.get() == pytest.approx(twin(kind, events[end - 128 : end]), abs=1e-12)


@each_metric
def test_a_larger_window_regains_its_resolution_when_the_scores_bunch_up(kind):
    wide, tight = stream(3000, spread=1e6), stream(3000, 0.7, 1e-9)
    events = wide + tight
    events[::9] = [(label, 0.7, 1.0) for label, _, _ in events[::9]]  # a tie that never leaves
    rolling = utils.Rolling(kind, window_size=1000, bins=512)
    for end in range(500, len(events) + 1, 500):
        fed(rolling, events[end - 500 : end])
        if not 3000 < end < 5000:
            expected = twin(kind, events[max(end - 1000, 0) : end])
            assert rolling.get() == pytest.approx(expected, abs=0.01)


def test_a_long_run_holds_no_more_than_a_short_one():
    rolling, sizes = utils.Rolling(ROCAUC, window_size=1000, bins=256), []
    for lap in range(20):
        fed(rolling, stream(1500, centre=10 * lap, seed=lap))
        sizes.append(len(pickle.dumps(rolling.obj)))
    assert max(sizes) < 2 * sizes[0]


@pytest.mark.parametrize(("bins", "error"), [(400, 1e-12), (128, 0.01)])
def test_events_can_be_reverted_in_any_order(bins, error):
    random, held = np.random.default_rng(1), stream(300, seed=1)
    metric = fed(ROCAUC(bins=bins), held)
    for step, event in enumerate(stream(3000)):
        metric.revert(*held.pop(random.integers(len(held))))
        metric.update(*event)
        held.append(event)
        if step % 170 == 0:
            assert metric.get() == pytest.approx(twin(ROCAUC, held), abs=error)
    for event in held:
        metric.revert(*event)
    assert isnan(metric.get())
    assert fed(metric, stream(50, 3, 1e-9)).get() == pytest.approx(twin(ROCAUC, stream(50)))


def test_a_time_window_takes_events_out_of_order():
    events, start = stream(1000), datetime(2026, 3, 1)
    seconds = np.arange(1000) + np.random.default_rng(2).integers(20, size=1000)
    rolling = utils.TimeRolling(KS, period=timedelta(seconds=200))
    for event, second in zip(events, seconds.tolist(), strict=True):
        rolling.update(*event, t=start + timedelta(seconds=second))
    window = [events[at] for at in np.flatnonzero(seconds > seconds.max() - 200)]
    assert rolling.get() == pytest.approx(twin(KS, window))


def test_a_binned_value_is_that_of_evaluator():
    events, evaluator = stream(10_000), Evaluator(bins=256)
    expected = fed(evaluator, events).result().metrics["roc_auc"]
    assert fed(ROCAUC(bins=256), events).get() == pytest.approx(expected, abs=1e-12)


class Recorder(metrics.ROCAUC):
    """Keeps what river hands to a metric."""

    def __init__(self):
        self.events = []

    def update(self, y_true, y_pred, w=1.0):
        self.events.append((y_true, y_pred[True] if isinstance(y_pred, dict) else y_pred))


MODELS = {
    "classifier": preprocessing.StandardScaler() | linear_model.LogisticRegression(),
    "detector": preprocessing.StandardScaler() | anomaly.OneClassSVM(),
    "filter": anomaly.QuantileFilter(anomaly.OneClassSVM(), q=0.8),
}


@pytest.mark.parametrize("delay", [None, 30])
@pytest.mark.parametrize("name", MODELS)
def test_progressive_validation_agrees_with_scikit_learn(name, delay):
    ours, recorder = ROCAUC() + KS() + AveragePrecision(), Recorder()
    for metric in (ours, recorder):
        data = datasets.Phishing().take(300)
        evaluate.progressive_val_score(data, MODELS[name].clone(), metric, delay=delay)
    assert ours.get() == pytest.approx([twin(kind, recorder.events) for kind in TWINS])


def test_it_adds_to_a_metric_that_wants_labels():
    both = metrics.Accuracy() + KS()
    fed(both, [(label, {True: p, False: 1 - p}) for label, p in [(0, 0.1), (1, 0.2), (1, 0.9)]])
    assert repr(both) == "Accuracy: 66.67%\nKS: 100.00%"
    assert both[1].is_better_than(fed(KS(), [(0, 0.5), (1, 0.5)]))
    assert not KS().works_with(linear_model.LinearRegression())


def test_an_undefined_value_is_nan():
    assert all(isnan(fed(kind(), [(False, 0.1)]).get()) for kind in TWINS)
    assert repr(fed(ROCAUC() + AveragePrecision(), [(1, 0.1)])).split() == [
        *("ROCAUC:", "nan%", "AveragePrecision:", "100.00%")
    ]


@each_metric
def test_a_defined_metric_is_better_than_a_fresh_one(kind):
    good = fed(kind(), [(0, 0.1), (1, 0.9)])
    for fresh in (kind(), utils.Rolling(kind, window_size=5), metrics.ROCAUC()):
        assert good.is_better_than(fresh)
        assert not fresh.is_better_than(good)
    assert fed(metrics.ROCAUC(), [(0, 0.1), (1, 0.9)]).is_better_than(kind())
    assert not kind().is_better_than(kind())
    assert not kind().get() < 0.6  # a program's own alarm stays quiet


SELECTORS = {
    "ucb": partial(model_selection.BanditClassifier, policy=bandit.UCB(delta=1, seed=1)),
    "timid ucb": partial(model_selection.BanditClassifier, policy=bandit.UCB(delta=0.01, seed=1)),
    "greedy": partial(model_selection.BanditClassifier, policy=bandit.EpsilonGreedy(0.1, seed=1)),
    "halving": partial(model_selection.SuccessiveHalvingClassifier, budget=200),
}
if hasattr(model_selection, "HoeffdingRaceClassifier"):  # not in the oldest river that we allow
    SELECTORS["race"] = model_selection.HoeffdingRaceClassifier


class Column(base.Classifier):
    """Its scores lie between the thresholds of river's ROCAUC, which is then exact."""

    def __init__(self, name):
        self.name = name

    def learn_one(self, x, y):
        pass

    def predict_proba_one(self, x):
        score = (np.clip(round(x[self.name] * 2 + 3), 0, 8) + 0.5) / 9
        return {True: score, False: 1 - score}


@pytest.mark.parametrize("selector", SELECTORS.values(), ids=SELECTORS)
def test_a_selector_chooses_as_it_does_with_rivers_own_metric(selector):
    choices = []
    for metric in (ROCAUC(), metrics.ROCAUC()):
        random, model = np.random.default_rng(3), selector([Column(n) for n in range(3)], metric)
        choices.append([])
        for y in (random.random(200) < 0.2).tolist():
            model.learn_one(dict(enumerate(random.normal(y * np.array([0.2, 2, 0.8])))), y)
            choices[-1].append(model.best_model.name)
    assert choices[0] == choices[1]


def test_a_float32_score_ties_with_its_spelling():
    assert (
        fed(ROCAUC(), [(1, {True: np.float32(0.7)}), (0, 0.7), (0, np.float16(0.7))]).get() == 0.5
    )


def test_a_pickle_of_format_1_reverts_the_float32_events_that_it_holds():
    events = [(True, np.float32(0.7)), (False, np.float32(0.1)), (True, np.float32(0.3))]
    cast = fed(ROCAUC(), [(y, float(score)) for y, score in events])  # as format 1 held them
    pos_val, data = cast.__getstate__()
    cast.__setstate__((pos_val, b"\x01" + data[1:]))
    metric = pickle.loads(pickle.dumps(cast))
    metric.revert(*events[0])
    assert metric.get() == 1


def test_pos_val_picks_the_label_and_its_probability_and_survives_a_clone():
    events = [("spam", {"spam": 0.4, "ham": 0.6}), ("ham", {"ham": 1.0})]
    clone = fed(ROCAUC(pos_val="spam", bins=16), events).clone()
    assert (isnan(clone.get()), clone.bins) == (True, 16)
    assert fed(clone, events).get() == 1


@pytest.mark.parametrize(
    ("event", "message"),
    [
        (("spam", 0.5), "y_true is 'spam'.*pos_val"),
        ((True, np.nan), "y_pred is nan"),
        ((True, {True: np.inf}), "y_pred is inf"),
        ((True, None), "y_pred is None"),
        ((True, 0.5, -1), "w is -1"),
    ],
)
def test_a_bad_event_raises_and_adds_nothing(event, message):
    metric = fed(ROCAUC(), [(-1, 0.6), (np.True_, np.float32(0.7)), (True, 0.1, 0)])
    with pytest.raises(StreamevalError, match=message):
        metric.update(*event)
    assert metric.get() == 1


def test_reverting_what_was_never_added_is_an_error_and_not_a_number():
    with pytest.raises(StreamevalError, match="not added"):
        KS().revert(True, 0.5)
    metric = fed(KS(), stream(10))
    metric.revert(True, 0.5)
    with pytest.raises(StreamevalError, match="not added"):
        metric.get()


def sawtooth(start, end):
    return [
        (n % 3 == 0, n * 37 % 101 + 30 * (n % 3 == 0), 1 + n % 4 / 2) for n in range(start, end)
    ]


def test_a_pickle_from_now_or_from_the_first_release_carries_on_mid_window():
    live = fed(utils.Rolling(ROCAUC, window_size=60, bins=32), sawtooth(0, 150)).obj
    stored = [(ROOT / f"tests/fixtures/river-v{n}.pickle").read_bytes() for n in (1, 2)]
    copies = pickle.dumps(live), *stored
    values = []
    for metric in (live, *map(pickle.loads, copies)):
        values.append([])
        for old, new in zip(sawtooth(90, 190), sawtooth(150, 250), strict=True):
            metric.revert(*old)
            metric.update(*new)
            values[-1].append(metric.get())
    assert values[0] == values[1] == values[2] == values[3]
    assert values[0][-1] == pytest.approx(twin(ROCAUC, sawtooth(190, 250)), abs=0.02)


@pytest.mark.parametrize(("data", "message"), [(b"\x03", "newer format 3"), (b"\x01?", "damaged")])
def test_a_newer_or_damaged_pickle_is_refused_by_name(data, message):
    with pytest.raises(StreamevalError, match=message):
        KS().__setstate__((True, data))


def test_the_example_finds_that_its_model_has_learnt():
    recent = runpy.run_path(str(ROOT / "examples/river_metrics.py"))["recent"]
    events = [(event["y_true"], event["y_pred"][True]) for _, event in recent.window]
    assert recent.get()[1:] == pytest.approx([twin(kind, events) for kind in TWINS])
    assert recent.get()[1] > 0.9

"""When a cause began, and causes that are a version, a batch or a class."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from streameval import Monitor, StreamevalError, explain
from tests.explanations.loans import BROKERS, loans, top

START = datetime(2026, 3, 1, 12, tzinfo=UTC)
SETTINGS = {
    "features": ["channel", "income", "debt"],
    "windows": {"now": {"last": 3000}},
    "alerts": [{"metric": "ks", "window": "now", "min": 0.45}],
}


class Feed:
    """An event each second, from noon on."""

    def __init__(self, fields=None, **settings):
        self.sent = 0
        config = {"fields": fields or {}, "defaults": SETTINGS | settings}
        self.monitor = Monitor(config, clock=lambda: START.timestamp() + self.sent)

    def send(self, size, change=lambda frame: frame, *, broken=False, batch=None):
        frame = change(loans(size, self.sent, broken=broken, first=self.sent))
        frame = frame.with_columns(timestamp=pl.col("id") + START.timestamp())
        self.sent += size
        self.monitor.observe_many(frame.to_dicts(), batch=batch)
        return self


def version(name, score=None):
    return lambda frame: frame.with_columns(
        release=pl.lit(name), score=score if score is not None else "score"
    )


WEAKER = 1 / (1 + (1.5 - pl.col("debt")).exp())  # it has lost the income


def test_a_fault_that_is_older_than_the_window_is_dated_to_the_minute_with_its_batch():
    feed = Feed().send(13_980).send(9000, broken=True, batch="afternoon")
    (cause,) = feed.monitor.explain().causes
    assert cause.summary == "income is stuck at 0 where channel is 'broker', since 15:53."
    assert cause.between[0] <= START + timedelta(seconds=13_980) <= cause.between[1]
    assert cause.coincides == ["The batch 'afternoon' began."]


@pytest.mark.slow
def test_a_faint_fault_is_dated_only_roughly_and_its_range_holds_the_true_time():
    holds, widths = 0, []
    for seed in range(20):
        frame = loans(12_000, seed).with_columns(
            time=pl.col("id") * 60 + int(START.timestamp()) - 10**6
        )
        is_flipped = (pl.col("id") >= 7000) & (pl.col("id") % 6 == 0)
        frame = frame.with_columns(
            label=pl.when(is_flipped).then(1 - pl.col("label")).otherwise("label")
        )
        (cause,) = explain(frame[:6000], frame[6000:], timestamp="time", features=[]).causes
        holds += cause.between[0].timestamp() <= frame["time"][7000] <= cause.between[1].timestamp()
        widths.append(cause.between[1] - cause.between[0])
        assert ", since about " in cause.summary
    assert holds >= 18
    assert np.median(widths) < timedelta(hours=8)


def test_a_fault_that_has_ended_is_given_both_times():
    feed = Feed(windows={"now": {"last": 6000}}).send(9000).send(3000, broken=True).send(3000)
    assert feed.monitor.explain().lead.summary.endswith(", from 14:30 to 15:19.")


def test_a_new_version_is_a_cause_of_its_own_kind():
    feed = Feed({"version": "release"}).send(9000, version("v1")).send(3500, version("v2", WEAKER))
    (cause,) = feed.monitor.explain().causes
    assert (cause.kind, cause.value) == ("version", "v2")
    assert cause.summary == "The fall came with the version 'v2', since 14:30."
    found = feed.monitor.explain(versions=["v1", "v2"], metric="roc_auc")
    assert (found.periods[0].name, found.causes[0].kind) == ("the version 'v1'", "version")
    with pytest.raises(StreamevalError, match="there is no version 'v3'"):
        feed.monitor.explain(versions="v1,v3")


def test_a_version_that_scores_as_before_is_only_what_happened_then():
    feed = Feed({"version": "release"}).send(9000, version("v1"))
    found = feed.send(3500, version("v2"), broken=True).monitor.explain()
    assert top(found)[:2] == BROKERS[:2]
    assert found.causes[0].coincides == ["The version 'v2' began."]


def test_a_batch_of_shuffled_scores_that_is_most_of_the_window_is_named_with_its_undo():
    shuffled = lambda frame: frame.with_columns(pl.col("score").shuffle(0))  # noqa: E731
    (cause,) = Feed().send(9000).send(2400, shuffled, batch="rerun").monitor.explain().causes
    assert (cause.kind, cause.summary) == ("batch", "The scores of the batch 'rerun' look wrong.")
    assert cause.message.endswith("streameval undo --batch rerun")


@pytest.mark.parametrize(
    ("alert", "verdict"),
    [
        ({"metric": "gini", "min": 0.55}, "fell"),
        ({"metric": "precision", "min": 0.55}, "fell"),
        ({"metric": "calibration_ratio", "max": 1.3}, "rose"),
    ],
)
def test_with_no_metric_named_it_is_the_one_that_alerts(alert, verdict):
    feed = Feed(alerts=[alert | {"window": "now"}]).send(9000).send(6000, broken=True)
    found = feed.monitor.explain()
    (result,) = feed.monitor.report().results
    assert (found.metric, found.verdict, top(found)) == (alert["metric"], verdict, BROKERS)
    assert found.after == pytest.approx(result.metrics[alert["metric"]], abs=1e-4)


def test_an_input_that_broke_after_the_last_label_is_named_too():
    unlabelled = lambda frame: frame.drop("label")  # noqa: E731
    found = (
        Feed()
        .send(9000)
        .send(2000, unlabelled)
        .send(1000, unlabelled, broken=True)
        .monitor.explain()
    )
    assert found.message.startswith("income is stuck at 0 where channel is 'broker', since 15:03.")
    assert not found.causes


def test_an_input_that_only_gets_more_events_blocked_is_named():
    def decided(frame):
        is_blocked = pl.col("score") > 0.6
        decision = pl.when(is_blocked).then(pl.lit("stop")).otherwise(pl.lit("go"))
        return frame.with_columns(decision=decision, label=pl.when(~is_blocked).then("label"))

    alerts = [{"metric": "flag_rate", "window": "now", "max": 0.25}]
    settings = {"decisions": {"blocked": ["stop"]}, "windows": {"now": {"span": "50m"}}}
    feed = Feed({"decision": "decision"}, alerts=alerts, **settings).send(9000, decided)
    found = feed.send(3000, decided, broken=True).monitor.explain()
    assert (found.metric, found.verdict, top(found)) == ("flag_rate", "rose", BROKERS)


def tickets(size, seed, mistaken=0.0):
    """Some of the class c are given the scores of an event of the class e."""
    chance = np.random.default_rng(seed)
    truth = chance.integers(5, size=size)
    like = np.where((truth == 2) & (chance.random(size) < mistaken), 4, truth)
    odds = np.exp(chance.normal(size=(size, 5)) + 3 * np.eye(5)[like])
    columns = (
        truth.tolist(),
        (odds / odds.sum(axis=1, keepdims=True)).tolist(),
        chance.normal(truth),
    )
    return [
        {"label": "abcde"[t], "score": s, "length": n} for t, s, n in zip(*columns, strict=True)
    ]


def test_an_alert_on_accuracy_names_the_class_that_is_now_taken_for_another():
    alerts = [{"metric": "accuracy", "window": "now", "min": 0.88}]
    settings = SETTINGS | {"classes": [*"abcde"], "features": ["length"], "alerts": alerts}
    monitor = Monitor({"defaults": settings})
    monitor.observe_many(tickets(9000, 0))
    monitor.observe_many(tickets(3300, 1, mistaken=0.55))
    found = monitor.explain()
    assert (found.metric, found.class_name, found.verdict) == ("accuracy", "c", "fell")
    assert found.after == pytest.approx(monitor.report().results[0].metrics["accuracy"])
    for asked in ({}, {"class_name": "c", "metric": "ks"}, {"class_name": "e", "metric": "ks"}):
        (cause,) = monitor.explain(**asked).causes
        assert cause.summary.startswith("The class 'c' is now taken for 'e'")
    apart = [monitor.explain(class_name="e", against=name, metric="roc_auc") for name in "ac"]
    assert [found.verdict for found in apart] == ["noise", "fell"]

"""A label sent to the champion reaches its challengers."""

from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest
from sklearn.metrics import roc_auc_score

from streameval import Monitor, StreamevalError
from tests.challengers.pair import Pair, borrowers, config, outcomes, part, scored
from tests.monitor.rig import Rig

DATA = borrowers(400)
SPOILT = DATA | {"label": 1 - DATA["label"]}


def assert_labelled(pair, data, model="new"):
    result = pair.result(model)
    assert (result.positives, result.negatives) == (data["label"].sum(), (1 - data["label"]).sum())
    assert result.metrics["roc_auc"] == pytest.approx(
        roc_auc_score(data["label"], data["new"]), abs=2e-3
    )


@pytest.mark.parametrize("order", [*permutations(range(3))])
@pytest.mark.parametrize("together", [False, True])
def test_labels_arrive_in_any_order(order, together):
    pair, sent = Pair(), [scored("old", DATA), scored("new", DATA), outcomes(DATA)]
    posts = [sent[each] for each in order]
    for events in [[row for post in posts for row in post]] if together else posts:
        assert pair.send(events).accepted == len(events)
    assert_labelled(pair, DATA)
    assert pair.challenge().events == 400


def test_each_of_several_challengers_gets_the_labels_of_its_own_ids():
    pair, half = Pair(newer={"challenges": "old"}).shadow(DATA), part(DATA, slice(200))
    pair.send(scored("newer", half, "new"))
    assert_labelled(pair, half, "newer")
    found = pair.monitor.report(model="old").challenges
    assert [(each.model, each.events) for each in found] == [("new", 400), ("newer", 200)]


def test_a_correction_and_its_undo_reach_the_challenger_and_last(tmp_path):
    pair = Pair(tmp_path).shadow(DATA)
    before = pair.challenge()
    pair.send(outcomes(SPOILT), batch="bad")
    assert_labelled(pair, SPOILT)
    assert pair.challenge().difference == pytest.approx(-before.difference)
    pair.monitor.undo(batch="bad")
    for _ in range(2):
        assert_labelled(pair, DATA)
        assert pair.challenge().interval == before.interval
        pair.monitor.close()
        pair.open()
    pair.monitor.close()


def test_a_batch_that_was_news_only_to_the_challenger_can_be_undone(tmp_path):
    pair = Pair(tmp_path, new={}).shadow(DATA)
    pair.monitor.close()
    pair = Pair(tmp_path)
    pair.send(outcomes(DATA), batch="again")
    assert_labelled(pair, DATA)
    pair.monitor.undo(batch="again")
    assert (pair.result("new").unlabelled, pair.result("old").unlabelled) == (400, 0)
    pair.monitor.close()


@pytest.mark.parametrize("labels_first", [False, True])
def test_a_label_that_only_the_challenger_can_use_is_no_stray(labels_first):
    pair, own = Pair(old={"label_timeout": "1h"}), borrowers(300, 1, first=1000)
    posts = [scored("old", DATA) + scored("new", own), outcomes(DATA) + outcomes(own)]
    for events in posts[:: -1 if labels_first else 1]:
        pair.send(events)
    pair.send([{"model": "old", "id": "of neither", "label": 1}])
    pair.time += 3 * 3600
    pair.send([{"model": "old", "id": "later", "score": 600, "channel": "web"}])
    assert_labelled(pair, own)
    assert (joins(pair, "old")["unmatched"], joins(pair, "new")["unmatched"]) == (1, 0)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"challenges": "third"}, "cannot challenge itself"),
        ({"challenges": "new"}, "is a challenger itself"),
        ({"challenges": "oldd"}, "unless you mean 'old'"),
        ({"challenges": "old", "tolerance": -1}, "tolerance"),
    ],
)
def test_a_challenge_that_makes_no_sense_is_refused(other, message):
    with pytest.raises(StreamevalError, match=message):
        Monitor(config(third=other))


def joins(pair, model):
    samples = (s for family in pair.monitor.collector().collect() for s in family.samples)
    own = (s for s in samples if s.name.endswith("join_total") and s.labels["model"] == model)
    return {s.labels["outcome"]: s.value for s in own}


@pytest.mark.parametrize("order", [*permutations(range(3))])
def test_each_model_counts_each_join_once(order):
    pair, sent = Pair(), [scored("old", DATA), scored("new", DATA), outcomes(DATA)]
    for each in order:
        pair.send(sent[each])
    assert (joins(pair, "old")["joined"], joins(pair, "new")["joined"]) == (400, 400)


def test_a_challenger_that_scores_first_does_not_use_up_the_timeout_of_its_champion():
    pair = Pair(old={"label_timeout": "1h"})
    for events in (scored("new", DATA), scored("old", DATA), outcomes(DATA)):
        pair.send(events)
        pair.time += 40 * 60
    assert pair.result("old").unlabelled == 0


def test_a_correction_in_a_cumulative_extract_reaches_the_challenger():
    pair = Pair(old={"label_timeout": "1h"})
    stamp = {"timestamp": pair.time}

    def extract(data):
        made = scored("old", data)
        return [row | label | stamp for row, label in zip(made, outcomes(data), strict=True)]

    pair.send([row | stamp for row in scored("new", DATA)] + extract(DATA))
    pair.time += 5 * 3600
    assert pair.send(extract(SPOILT)).corrected == 400
    assert_labelled(pair, SPOILT)


def test_an_undo_by_time_reaches_a_model_that_is_no_longer_a_challenger(tmp_path):
    pair = Pair(tmp_path).shadow(DATA)
    pair.time += 60
    start = datetime.fromtimestamp(pair.time, UTC)
    pair.send(outcomes(SPOILT))
    pair.monitor.close()
    pair = Pair(tmp_path, new={})
    pair.time += 600
    pair.monitor.undo(model="old", start=start, end=start + timedelta(minutes=1))
    assert_labelled(pair, DATA)
    pair.monitor.close()


def test_ids_scored_before_the_challenge_was_set_are_no_strays(tmp_path):
    pair, own = Pair(tmp_path, new={}), borrowers(300, 1, first=1000)
    pair.send(scored("old", DATA) + scored("new", own))
    pair.monitor.close()
    pair = Pair(tmp_path)
    receipt = pair.send(outcomes(own))
    assert (receipt.accepted, receipt.waiting) == (300, 0)
    assert_labelled(pair, own)
    pair.monitor.close()


def test_a_positive_sent_to_the_challenger_alone_stands_against_an_assumed_negative():
    pair = Pair(old={"missing_label": "negative"})
    positives = part(DATA, DATA["label"] == 1)
    pair.send(scored("old", DATA) + scored("new", DATA))
    pair.send([row | {"model": "new"} for row in outcomes(positives)])
    assert pair.challenge().difference == pytest.approx(Pair().shadow(DATA).challenge().difference)


@pytest.mark.parametrize("own_first", [False, True])
def test_within_one_request_a_challengers_own_label_wins_over_a_shared_one(own_first):
    pair, own = Pair(), [row | {"model": "new"} for row in outcomes(DATA)]
    pair.send(scored("old", DATA) + scored("new", DATA))
    pair.send(own + outcomes(SPOILT) if own_first else outcomes(SPOILT) + own)
    assert_labelled(pair, DATA)


@pytest.mark.parametrize("rebuilt", [False, True])
def test_a_label_does_not_wait_for_the_next_use_of_its_id(rebuilt):
    """Customers are scored every 35 days, and the challenger joins in the second round."""
    models = {"a": {"label_timeout": "30d"}, "b": {"challenges": "a"}}
    rig = Rig(models={"a": models["a"]})
    rig.send({"model": "a", "id": "c", "score": 0.9})
    rig.reload(models=models)
    for day, events in (
        (20, [{"model": "a", "label": 1}]),
        (15, [{"model": "a", "score": 0.1}, {"model": "b", "score": 0.1}]),
        (20, [{"model": "a", "label": 0}]),
    ):
        rig.time += day * 86400
        rig.send(*(each | {"id": "c"} for each in events))
        rig.write_files()
    if rebuilt:
        rig.reload(models=models, defaults={"bins": 100})
        rig.maintain()
    result = rig.result(model="b")
    assert (result.positives, result.negatives, result.unlabelled) == (0, 1, 0)

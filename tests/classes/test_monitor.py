"""Models with classes in the monitor, against a replay by hand and scikit-learn."""

import re
import zipfile

import numpy as np
import polars as pl
import pytest
from prometheus_client import CollectorRegistry, generate_latest

from streameval import Monitor, StreamevalError
from tests.classes.oracle import NAMES, check, multiclass, multilabel
from tests.monitor.rig import DAY, START, Rig
from tests.programs import ROOT


def settings(**more):
    return {"defaults": {"classes": NAMES, **more}}


def events_of(truth, scores, **more):
    return [
        {"score": row, "label": NAMES[place], **more}
        for place, row in zip(truth, scores.tolist(), strict=True)
    ]


def traffic(names, is_multilabel, seed):
    """Predictions, repeats and labels that are early, late, corrected or withdrawn, shuffled."""
    random, rows = np.random.default_rng(seed), []
    _, scores = (multilabel if is_multilabel else multiclass)(400, len(names), seed)
    for number, row in enumerate([*scores.tolist(), *scores[:100].tolist()]):
        about = {"id": number % 400, "country": "ab"[number % 2], "sample_weight": 1 + number % 3}
        rows.append({"score": row, **about})
        for _ in range(random.integers(3)):
            label = names[random.integers(len(names))]
            if is_multilabel:
                label = [name for name in names if random.random() < 0.3]
            label = "unsure" if random.random() < 0.1 else label
            rows.append(
                (rows.pop() if random.random() < 0.2 else {"id": number % 400}) | {"label": label}
            )
    return [rows[each] for each in random.permutation(len(rows))]


def by_hand(rows, names, country=None):
    """The first score of each id, with its last label."""
    first = {row["id"]: row for row in rows[::-1] if "score" in row}
    last = {row["id"]: row["label"] for row in rows if "label" in row}
    known = [
        (last[key], row)
        for key, row in first.items()
        if last.get(key, "unsure") != "unsure" and country in (None, row["country"])
    ]
    truth = [
        [int(name in label) for name in names] if isinstance(label, list) else names.index(label)
        for label, _ in known
    ]
    return truth, [row["score"] for _, row in known], [row["sample_weight"] for _, row in known]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "is_multilabel"),
    [(4, False), (4, True), pytest.param(66, True, marks=pytest.mark.slow)],
)
def test_labels_in_any_order_through_files_crashes_and_a_rebuild(size, is_multilabel, tmp_path):
    names = [f"c{n}" for n in range(size)]
    own = {"classes": names, "multilabel": is_multilabel, "indeterminate": ["unsure"]}
    rig, rows = (
        Rig(tmp_path, **settings(**own, segments=["country"])),
        traffic(names, is_multilabel, size),
    )
    for step, first in enumerate(range(0, len(rows), 150)):
        assert not rig.send(*rows[first : first + 150]).rejected
        if step % 3 == 1:
            rig.write_files()
        if step % 2:
            rig.restart(crash=step % 4 == 1)
    for window in ("all", "recent", "24h"):
        whole, a, _ = rig.results(window)
        check(whole, *by_hand(rows, names))
    check(a, *by_hand(rows, names, "a"))
    assert rig.result().events == 400
    windows = {"recent": {"last": 5000}, "new": {"span": "3d"}}
    rig.reload(**settings(**own, segments=["country"], windows=windows))
    rig.maintain()
    assert rig.result("new").complete
    check(rig.result("new"), *by_hand(rows, names))


def test_another_class_is_a_correction_and_the_same_is_a_duplicate():
    rig = Rig(**settings())
    rig.send({"id": 1, "score": [0.7, 0.1, 0.1, 0.1]}, {"id": 1, "label": "ok"})
    assert rig.send({"id": 1, "label": "OK"}).duplicates == 1
    assert rig.send({"id": 1, "label": "abuse"}).corrected == 1
    assert [row[0] for row in rig.result("recent").matrix] == [0, 0, 1, 0]


def test_no_class_at_all_is_a_label_where_there_can_be_several():
    rig = Rig(**settings(multilabel=True))
    rig.send({"score": [0.1] * 4, "label": []}, {"score": [0.1] * 4, "label": None})
    assert rig.counts() == (0, 4, 4)
    assert rig.result().metrics["accuracy"] == 1


@pytest.mark.parametrize(
    ("event", "reason", "message"),
    [
        ({"score": [0.5, 0.5]}, "score_not_finite", "has 2 values, and the model has 4"),
        ({"score": [0.5, float("nan"), 0, 0]}, "score_not_finite", "has nan for 'spam'"),
        ({"score": [0.5, None, 0, 0]}, "score_not_finite", "for 'spam'"),
        ({"score": [True, False, False, False]}, "score_not_finite", "for 'ok'"),
        ({"score": 0.5}, "score_not_finite", "is not a list"),
        ({"score": {"ok": 1, "spma": 0}}, "score_not_finite", "no class 'spma'"),
        ({"score": [2, 0, 0, 0]}, "score_out_of_range", "outside score_range"),
        ({"score": [1, 0, 0, 0], "label": "junk"}, "label_unknown", "no class 'junk'"),
        ({"score": [1, 0, 0, 0], "label": 1}, "label_unknown", "no class 1"),
        ({"label": "ok"}, "score_missing", "there is no score"),
    ],
)
def test_a_bad_event_is_rejected_alone(event, reason, message):
    rig, good = Rig(**settings(score_range=[0, 1])), {"score": [1, 0, 0, 0], "label": "ok"}
    (error,) = rig.send(good, event, good).errors
    assert (error.line, error.reason) == (2, reason)
    assert message in error.message
    assert rig.result().matrix[0][0] == rig.result().events == 2


def test_binary_models_and_those_with_classes_share_a_request():
    rig = Rig(defaults={"threshold": 0.3}, models={"m": {"classes": NAMES}})
    mine = {"model": "m", "score": np.float32([0.7, 0.1, 0.1, 0.1]), "label": "ok"}
    receipt = rig.send((0.4, 1), mine, {"score": [0.7, 0.2, 0.1]})
    assert "name the model's classes" in receipt.errors[0].message
    assert rig.result(model="default").confusion.tp == 1
    assert rig.result(model="m").classes[0].metrics["mean_score"] == 0.7


@pytest.mark.parametrize(
    "changed",
    [{"classes": NAMES[::-1]}, {"classes": [*NAMES, "new"]}, {"classes": []}, {"multilabel": True}],
)
def test_other_classes_are_refused_while_anything_is_stored(changed, tmp_path):
    rig = Rig(tmp_path, **settings())
    rig.send(*events_of(*(events := multiclass(200))))
    with pytest.raises(StreamevalError, match=r"(has changed|no longer given) .* would be misread"):
        rig.reload(**settings(**changed))
    with pytest.raises(StreamevalError, match="would be misread"):
        rig.restart(**settings(**changed))
    rig.start(settings())
    check(rig.result(), *events)


def test_events_that_were_read_under_other_classes_are_not_committed():
    rig = Rig(**settings())
    submission = rig.submission([{"score": [1, 0, 0, 0], "label": "ok"}])
    rig.reload(**settings(classes=NAMES[::-1]))
    assert "classes changed" in rig.engine.submit(submission).errors[0].message
    assert not rig.engine.models


def test_new_thresholds_hold_for_the_past():
    (truth, scores), rig = multilabel(500), Rig(**settings(multilabel=True, bins=16))
    rig.send(
        *({"score": s, "label": t} for t, s in zip(truth.tolist(), scores.tolist(), strict=True))
    )
    rig.reload(**settings(multilabel=True, threshold={"spam": 0.3}))
    rig.maintain()
    check(rig.result(), truth, scores, thresholds=[0.5, 0.3, 0.5, 0.5])


def with_a_broken_class(size, seed, broken=None):
    """Twelve classes. The model loses sight of one where the country is b."""
    truth, scores = multiclass(size, 12, seed, strength=4)
    random = np.random.default_rng(seed + 99)
    countries = random.choice(["a", "b"], size, p=[0.1, 0.9])
    if broken is not None:
        scores[countries == "b", broken] = random.permutation(scores[countries == "b", broken])
    columns = zip(truth.tolist(), scores.tolist(), countries.tolist(), strict=True)
    return [{"label": f"c{t}", "score": s, "country": c} for t, s, c in columns]


@pytest.mark.slow
def test_one_broken_class_in_twelve_is_named_and_explained():
    own = {"classes": [f"c{n}" for n in range(12)], "segments": ["country"]}
    monitor, registry = Monitor({"defaults": own}), CollectorRegistry()
    registry.register(monitor.collector())
    monitor.observe_many(with_a_broken_class(20_000, 0))
    healthy = monitor.report(window="recent").results[0]
    assert healthy.metrics["ks"] > 0.9
    assert not healthy.alerts
    assert not monitor.explain().broken
    monitor.observe_many(with_a_broken_class(11_000, 1, broken=3))
    (alert,) = monitor.report(window="recent").results[0].alerts
    assert (alert.class_name, alert.side, alert.severity) == ("c3", "low", "critical")
    text = generate_latest(registry).decode()
    assert re.findall(r'streameval_class_alert{class="(\w+)".*} 2', text) == ["c3"]
    assert len(re.findall("(?m)^streameval_class_(roc_auc|ks|precision|recall){", text)) == 192
    found = monitor.explain()
    assert found.figures.startswith("KS of the class 'c3' fell")
    assert {each.value: each.after < 0.2 for each in found.segments} == {"a": False, "b": True}
    assert monitor.explain(class_name="c4").verdict == "noise"


def test_the_alert_of_a_class_outlives_a_restart_and_is_in_the_record(tmp_path):
    rig = Rig(tmp_path, **settings(classes=[f"c{n}" for n in range(12)]))
    rig.send(*with_a_broken_class(5000, 1, broken=3))
    before = rig.result("recent").checks
    rig.time += 60
    rig.restart()
    assert rig.result("recent").checks == before
    (change,) = (each for each in rig.engine.alert_log.listed("default") if each.window)
    assert change.class_name == "c3"
    assert re.search(r"KS of the class 'c3' is .* on \d+ events of the class", change.message)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("is_multilabel", [False, True])
def test_undo_exact_reports_and_export(suffix, is_multilabel, tmp_path):
    monitor = Monitor(
        settings(multilabel=is_multilabel, indeterminate=["unsure"], segments=["country"], bins=8)
    )
    monitor.observe_many(rows := traffic(NAMES, is_multilabel, 0))
    monitor.observe_many([{"id": n, "label": "ok"} for n in range(400)], batch="wrong")
    assert monitor.report(window="all").results[0].classes[0].positives == 400
    monitor.undo("wrong")
    check(monitor.report(window="all", exact=True).results[0], *by_hand(rows, NAMES))
    path = tmp_path / f"out.{suffix}"
    assert monitor.export(path).rows == 400
    frame = (pl.read_csv if suffix == "csv" else pl.read_parquet)(path)
    frame = frame.drop("label_time", "label_batch").drop_nulls()
    truth = (
        frame.select("^label_.*$").rows() if is_multilabel else [*map(NAMES.index, frame["label"])]
    )
    exported = truth, frame.select("^score_.*$").rows(), frame["sample_weight"].to_list()
    check(monitor.report(window="all", exact=True).results[0], *exported)


def test_past_days_and_their_reference(tmp_path):
    then, now = multiclass(2000), multiclass(2000, seed=1, strength=0.5)
    monitor = Monitor(settings(), clock=lambda: START)
    monitor.observe_many(events_of(*then, timestamp=START - 3 * DAY) + events_of(*now))
    days = {"start": "2026-02-26", "end": "2026-02-27"}
    check(monitor.report(**days).results[0], *then)
    (tmp_path / "then.json").write_bytes(monitor.reference(**days))
    rule = {"metric": "f1", "window": "all", "max_drop": 0.2, "classes": True}
    rig = Rig(**settings(reference=str(tmp_path / "then.json"), alerts=[rule]))
    rig.send(*events_of(*now))
    result, usual = rig.result(), monitor.report(**days).results[0]
    assert [each.class_name for each in result.alerts] == [None, *NAMES]
    limits = [0.8 * each.metrics["f1"] for each in (usual, *usual.classes)]
    assert [each.min for each in result.checks] == pytest.approx(limits)


@pytest.mark.parametrize(
    ("strength", "limit", "verdict"), [(0, 0.7, "fires"), (4, 0.6, "ok"), (4, 0.8, "none")]
)
def test_one_event_of_a_rare_class_silences_a_mean_only_if_it_could_matter(
    strength, limit, verdict
):
    truth, scores = multiclass(5000, strength=strength)
    rig = Rig(**settings(alerts=[{"metric": "f1", "window": "all", "min": limit}]))
    rig.send(
        *events_of(truth[truth < 3], scores[truth < 3]), {"score": [1, 0, 0, 0], "label": "fraud"}
    )
    (check,), alerts = rig.result().checks, rig.result().alerts
    assert ("fires" if alerts else "ok" if check.evaluable else "none") == verdict


def test_a_class_that_is_never_predicted_fails_its_alert_on_precision():
    truth, scores = multiclass(2000, strength=4)
    rule = {"metric": "precision", "window": "all", "min": 0.5, "classes": True}
    rig = Rig(**settings(alerts=[rule]))
    rig.send(*events_of(truth, scores * [1, 1, 1, 1e-6]))
    assert [each.class_name for each in rig.result().alerts] == ["fraud"]


def test_a_field_for_each_class_beside_lists_and_binary_scores():
    rig = Rig(models={"m": {"classes": ["a", "b"]}})
    rows = {"score_a": 0.1, "score_b": 0.9}, {"score": [0.8, 0.2]}, {"score_a": 0.1}
    receipt = rig.send(
        (0.4, 1), *({"model": "m", "id": n, "label": "a", **row} for n, row in enumerate(rows))
    )
    assert [each.line for each in receipt.errors] == [4]
    assert rig.result(model="m").matrix == [[1, 1], [0, 0]]
    (alone,) = rig.send({"model": "m", "id": 9, "label": "a", "score_a": 0.1}).errors
    assert "has no score for 'b'" in alone.message


def test_a_row_for_each_of_several_labels_is_pointed_out():
    rig = Rig(**settings(multilabel=True))
    (note,) = rig.send(*({"id": 1, "score": [0.5] * 4, "label": n} for n in NAMES)).warnings
    assert (note.code, note.rows) == ("replaced_labels", 3)
    assert not rig.send({"id": 1, "label": "ok"}).warnings


def test_exact_results_leave_out_curves_that_would_not_fit(monkeypatch):
    monitor = Monitor(settings(bins=256))
    monitor.observe_many(events_of(*multiclass(2000)))
    monkeypatch.setattr("streameval.windows.results._CURVES_UP_TO", 100_000)
    binned, exact = (
        monitor.report(window="all", curves=True, exact=e).results[0] for e in (False, True)
    )
    assert binned.classes[0].curves
    assert not exact.classes[0].curves


def test_many_classes_share_the_room_for_segments():
    rig = Rig(**settings(classes=[*range(200)], segments=["shop"]))
    rig.send(*({"score": [0.005] * 200, "shop": n} for n in range(100)))
    _, *segments = rig.results()
    assert len(segments) == 1 + rig.engine.config.limits.segment_values // 8
    assert sum(each.events for each in segments) == 100


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"grades": [0.1, 0.5]}, "cannot have grades"),
        ({"challenges": "default"}, "cannot have challengers"),
        ({"max_fpr": 0.1}, "cannot have max_fpr"),
        ({"higher_is_positive": False}, "a higher score always"),
        ({"alerts": [{"metric": "brier", "window": "all", "max": 0.1}]}, "only each class has it"),
    ],
)
def test_what_is_not_built_is_refused_by_name(given, message):
    with pytest.raises(StreamevalError, match=message):
        Monitor({"models": {"default": {}, "m": {"classes": NAMES, **given}}})


def test_a_stored_state_opens_whole(tmp_path):
    """It has panes, sealed events and ids, and recent rows of each kind."""
    zipfile.ZipFile(ROOT / "tests/fixtures/multiclass-state-v2.zip").extractall(tmp_path)
    rig = Rig(tmp_path, **settings(classes=NAMES[:3]))
    assert rig.result().matrix == [[60, 20, 0], [0, 70, 10], [30, 0, 50]]
    assert rig.send({"id": 0, "label": "abuse"}, {"id": 239, "label": "ok"}).corrected == 2
    rig.reload(**settings(classes=NAMES[:3], bins=100))
    rig.maintain()
    assert rig.result().matrix == [[59, 20, 1], [0, 70, 10], [31, 0, 49]]

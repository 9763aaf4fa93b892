"""Versions of one model, the time of a label, ids of several fields, and shared labels."""

import logging
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit
from sklearn.metrics import brier_score_loss, roc_auc_score

from streameval import Monitor
from streameval.errors import NotFound
from streameval.query.export import export
from streameval.query.versions import compare_kept
from streameval.render import prometheus
from streameval.stats.reference import reference_json
from tests.monitor.rig import DAY, START, Rig, with_ks

FIELDS = {"version": "release"}


def by_version(results):
    return {result.segment.value: result for result in results if result.segment}


def milestones(rig):
    return [change.message for change in rig.engine.alert_log.milestones("default")]


def test_a_version_from_today_leaves_closed_periods_as_they_were(caplog):
    rig = Rig(defaults={"threshold": 0.5})
    rig.send((0.6, 1), (0.2, 0))
    rig.time += 2 * DAY

    def recalls():
        rig.maintain()
        days = [(date(2026, 3, day), date(2026, 3, day + 1)) for day in (1, 3)]
        results = [rig.engine.history(None, *span).results[0] for span in days]
        return [(result.metrics["recall"], result.confusion.threshold) for result in results]

    rig.send((0.6, 1), (0.2, 0))
    with caplog.at_level(logging.WARNING):
        rig.reload(defaults={"threshold": 0.7})
    assert recalls() == [(0, 0.7), (0, 0.7)]
    assert "versions: {NAME: {since: 2026-03-03, threshold: 0.7}}" in caplog.text
    assert milestones(rig) == ["The setting threshold is now 0.7, for earlier predictions too."]
    versions = {"spring": {"since": "2026-03-03", "threshold": 0.7}}
    rig.reload(defaults={"threshold": 0.5, "versions": versions})
    assert recalls() == [(1, 0.5), (0, 0.7)]
    assert (rig.result().metrics["recall"], rig.result().confusion.threshold) == (0.5, None)


def test_each_version_has_its_own_points():
    scales = {"old": (600, 1, 20), "new": (500, 50, 40)}
    chance, sent, chances = np.random.default_rng(0), [], []
    for name, (score, odds, step) in scales.items():
        for risk in chance.uniform(0.01, 0.6, 300):
            points = score + step * (-logit(risk) - np.log(odds)) / np.log(2)
            sent.append({"id": len(sent), "score": points, "release": name})
            chances.append(risk)
    labels = chance.random(600) < chances
    rig = Rig(
        fields=FIELDS,
        defaults={"points": scales["old"], "versions": {"new": {"points": scales["new"]}}},
    )
    rig.send(*sent)
    rig.send(*({"id": number, "label": label} for number, label in enumerate(labels.tolist())))
    whole, *versions = rig.results()
    assert whole.metrics["brier"] == pytest.approx(brier_score_loss(labels, chances))
    brier = brier_score_loss(labels[300:], chances[300:])
    assert by_version(versions)["new"].metrics["brier"] == pytest.approx(brier)


def test_a_version_is_held_to_its_own_reference(tmp_path):
    for name, ks in (("old", 0.8), ("new", 0.4)):
        (earlier := Rig()).send(*with_ks(ks))
        reference = earlier.engine.reference("default", date(2026, 3, 1), date(2026, 3, 2))
        (tmp_path / name).write_bytes(reference_json(reference))
    alerts = [{"metric": "ks", "window": "all", "max_drop": 0.25, "segments": True}]
    settings = {"reference": tmp_path / "old", "versions": {"v2": {"reference": tmp_path / "new"}}}
    rig = Rig(fields=FIELDS, defaults=settings | {"alerts": alerts})
    rig.send(*with_ks(0.4, release="v1"), *with_ks(0.4, 500, release="v2"))
    whole, old, new = rig.results()
    assert [result.checks[0].min for result in (whole, old, new)] == pytest.approx([0.3, 0.6, 0.3])
    assert [bool(result.alerts) for result in (whole, old, new)] == [False, True, False]


def test_a_release_a_week_meets_no_limit_and_is_recorded_once(tmp_path):
    rig = Rig(
        tmp_path,
        fields=FIELDS,
        defaults={"segments": ["channel"], "retention": "5y"},
        limits={"segments": 2},
    )
    for week in range(150):
        rig.send({"score": 0.5, "release": f"w{week}", "channel": "ab"[week % 2]})
        rig.time += 7.1 * DAY
    assert len(by_version(rig.results())) == 150 + 2
    rig.restart()
    page = prometheus.gauges(*rig.engine.evaluation()).page()
    assert (b'value="w149"' in page, b'value="w148"' in page) == (True, False)
    first, *_ = recorded = rig.engine.alert_log.milestones("default")
    assert (len(recorded), first.time.timestamp(), first.segment.value) == (150, START, "w0")


def released(rig, name, seed, size=6000, noise=0.0, shift=0.0):
    chance = np.random.default_rng(seed)
    risks = chance.normal(-1.5, 1.5, size)
    labels, scores = (
        chance.random(size) < expit(risks),
        expit(risks + shift + chance.normal(0, noise, size)),
    )
    rig.send(
        *(
            {"id": f"{name}-{n}", "score": score, "release": name}
            for n, score in enumerate(scores.tolist())
        )
    )
    return [
        {"id": f"{name}-{n}", "label": label} for n, label in enumerate(labels.tolist())
    ], roc_auc_score(labels, scores)


def test_two_versions_get_an_early_gate_at_once_and_a_verdict_with_their_labels():
    rig = Rig(fields=FIELDS, defaults={"threshold": 0.3})
    sent = {
        "a": released(rig, "a", 0),
        "same": released(rig, "same", 1),
        "shifted": released(rig, "shifted", 2, shift=1),
        "noisy": released(rig, "noisy", 3, noise=2.5),
    }
    early = {name: compare_kept(rig.engine, None, ("a", name)) for name in ("same", "shifted")}
    assert [(found.verdict, found.early_gate.verdict) for found in early.values()] == [
        ("undecided", "pass"),
        ("undecided", "fail"),
    ]
    rig.send(*(label for labels, _ in sent.values() for label in labels))
    found = compare_kept(rig.engine, None, ("a", "noisy"))
    assert (found.verdict, found.champion, found.model) == ("worse", "a", "noisy")
    assert found.difference == pytest.approx(sent["noisy"][1] - sent["a"][1])
    with pytest.raises(NotFound, match="did you mean 'noisy'"):
        compare_kept(rig.engine, None, ("a", "nosy"))


def test_a_version_that_replaced_another_is_compared_whole_and_that_is_said():
    rig = Rig(fields=FIELDS)
    rig.send(*released(rig, "a", 0)[0])
    rig.time += 7 * DAY
    rig.send(*released(rig, "b", 1, noise=2.5)[0])
    found = compare_kept(rig.engine, None, ("a", "b"))
    assert (found.verdict, "hardly ran at the same time" in found.message) == ("worse", True)


def test_an_older_cumulative_file_undoes_no_correction_and_export_says_whose_label_stands(tmp_path):
    models = {"main": {}, "bureau": {"labels_from": "main"}}
    rig = Rig(fields={"label_time": "known"}, models=models)
    january = [{"model": "main", "id": n, "label": 0, "known": "2026-01-31"} for n in (1, 2)]
    rig.send(*january, batch="january")
    rig.send(
        *({"model": model, "id": n, "score": n / 10} for n in (1, 2, 3, 4) for model in models)
    )
    rig.send({"model": "main", "id": 1, "label": 1, "known": "2026-02-28"}, batch="february")
    assert rig.send(*january, batch="again").duplicates == 2
    rig.send({"model": "main", "id": 3, "label": 0})
    for model in models:
        result = rig.result(model=model)
        assert (result.positives, result.negatives, result.unlabelled) == (1, 2, 1)
        export(rig.engine, model, None, tmp_path / "kept.parquet", "parquet")
        assert pl.read_parquet(tmp_path / "kept.parquet")[
            "label", "known", "label_batch"
        ].rows() == [
            (1, datetime(2026, 2, 28, tzinfo=UTC), "february"),
            (0, datetime(2026, 1, 31, tzinfo=UTC), "january"),
            (0, datetime.fromtimestamp(START, UTC), None),
            (None, None, None),
        ]
    assert rig.engine.config.challengers() == []


def test_an_id_of_several_fields_is_one_however_each_is_spelt(tmp_path):
    with Monitor({"fields": {"id": ["account", "month"], "timestamp": "month"}}) as monitor:
        for account in (1000, "a/b"):
            monitor.observe(account=account, month="2026-01-31", score=0.1)
            monitor.observe(account=account, month="2026-02-28", score=0.9)
        assert monitor.observe(account="1000.0", month="2026-02-28T00:00:00Z", label=1).joined == 1
        assert monitor.observe(account=1000, label=1).errors[0].reason == "score_missing"
        monitor.export(path := tmp_path / "kept.parquet")
    assert pl.read_parquet(path)["account", "score", "label"].rows() == [
        ("1000", 0.1, None),
        ("1000", 0.9, 1),
        ("a/b", 0.1, None),
        ("a/b", 0.9, None),
    ]


def test_an_extract_that_dates_only_its_positives_loses_none_when_it_is_sent_again():
    rig = Rig(fields={"label_time": "defaulted"})
    earlier = {"id": "a", "score": 0.4, "label": 0, "timestamp": START - 90 * DAY}
    later = earlier | {"label": 1, "defaulted": START - 9 * DAY}
    for row in (earlier, later, earlier):
        rig.send(row)
    assert rig.counts() == (1, 0, 0)
    rig.send(earlier | {"defaulted": START - DAY})
    assert rig.counts() == (0, 1, 0)


def test_a_date_in_an_id_is_the_same_as_its_midnight():
    rig = Rig(fields={"id": ["account", "month"]})
    rig.send({"account": "a", "month": "2026-01-31", "score": 0.4})
    rig.send({"account": "a", "month": datetime(2026, 1, 31), "label": 1})
    assert rig.counts() == (1, 0, 0)

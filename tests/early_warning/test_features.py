"""Each feature's drift and missing share, against pandas."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streameval import Monitor, StreamevalError
from streameval.config import parse
from streameval.render import prometheus
from streameval.results import Alert
from tests.explanations.loans import loans
from tests.monitor.rig import HOUR, START, Rig
from tests.programs import ROOT, run

NAMES = ["income", "channel", "seconds"]
TRUSTED = loans(5000, 0)
LATER = loans(3000, 1, broken=True).with_columns(
    seconds=pl.when(pl.col("id") % 5 > 0).then("seconds"),
    channel=pl.when(pl.col("id") % 10 > 0).then("channel").otherwise(pl.lit("phone")),
)
ALERTS = [
    {"metric": "feature_psi", "window": "1h", "max": 0.8},
    {"metric": "feature_missing", "window": "1h", "max": 0.1},
]


def saved(frame, path):
    monitor = Monitor({"defaults": {"features": NAMES}}, clock=lambda: START)
    monitor.observe_many(frame.to_dicts())
    path.write_bytes(monitor.reference(start="2026-03-01", end="2026-03-02"))
    return path


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return saved(TRUSTED, tmp_path_factory.mktemp("features") / "reference.json")


def oracle(name, later, trusted=TRUSTED, weights=None):
    old, new = trusted[name].to_pandas(), later[name].to_pandas()
    if name != "channel":
        edges = [-np.inf, *old.quantile(np.arange(1, 10) / 10, "lower"), np.inf]
        old, new = (pd.cut(each, edges, labels=False).fillna(-1) for each in (old, new))
    weights = pd.Series(np.ones(len(new)) if weights is None else weights)
    shares = pd.DataFrame(
        {0: old.value_counts(normalize=True), 1: weights.groupby(new).sum() / weights.sum()}
    )
    shares = shares.fillna({0: 0.5 / len(old), 1: 0.5 / len(new)})
    psi = ((shares[1] - shares[0]) * np.log(shares[1] / shares[0])).sum()
    missing = np.average(later[name].is_null(), weights=weights)
    return pytest.approx({"feature_psi": psi, "feature_missing": missing}, rel=0.01)


def measured(result):
    return {each.field: each.metrics for each in result.features}


def test_windows_count_each_prediction_once_through_late_labels_duplicates_and_a_crash(
    reference, tmp_path
):
    rig = Rig(
        tmp_path, defaults={"features": NAMES, "segments": ["channel"], "reference": reference}
    )
    rig.send(*TRUSTED.with_columns(id=-1 - pl.col("id")).to_dicts())
    rig.time += 2 * HOUR
    weighted = LATER.with_columns(sample_weight=1 + pl.col("id") % 4)
    rig.send(*LATER["id", "label"][:500].to_dicts(), *weighted.drop("label")[:1000].to_dicts())
    rig.engine.checkpoint()
    rig.send(
        *weighted.to_dicts(), *weighted.with_columns(label=1 - pl.col("label"), income=1).to_dicts()
    )
    rig.restart(crash=True)
    expected = {name: oracle(name, LATER, weights=weighted["sample_weight"]) for name in NAMES}
    assert measured(rig.result("1h")) == expected
    assert [(each.events, each.complete) for each in rig.result("all").features] == [
        (8000, True)
    ] * 3
    assert rig.result("recent").features == []  # it holds only the labelled


@pytest.mark.slow
def test_files_days_and_an_audit_agree_and_so_do_their_references(reference, tmp_path):
    expected = {name: oracle(name, LATER) for name in NAMES}
    monitor = Monitor(
        {"defaults": {"features": NAMES, "reference": reference}}, clock=lambda: START
    )
    monitor.observe_many(LATER.to_dicts())
    assert measured(monitor.report(start="2026-03-01", end="2026-03-02").results[0]) == expected
    assert measured(monitor.report(window="1h", exact=True).results[0]) == expected

    TRUSTED.write_csv(tmp_path / "old.csv")
    LATER.drop("seconds", "label").to_pandas().to_csv(
        tmp_path / "new.csv", sep=";", decimal=",", index=False
    )
    flags = [each for name in NAMES for each in ("--feature", name)]
    run("evaluate", "old.csv", *flags, "--save-reference", "file.json", cwd=tmp_path)
    own, other = (json.loads(path.read_text()) for path in (tmp_path / "file.json", reference))
    assert (own["version"], own["features"]) == (3, other["features"])
    done = run("evaluate", "new.csv", "--reference", "file.json", "--json", cwd=tmp_path)
    found = {f["field"]: f["metrics"] for f in json.loads(done.stdout)["results"][0]["features"]}
    assert found == {name: expected[name] for name in NAMES[:2]}
    assert "not in the file: 'seconds'" in done.stderr


def test_alerts_judge_each_feature_and_have_a_family_of_their_own(reference, tmp_path):
    settings = {
        "features": NAMES,
        "reference": reference,
        "alerts": ALERTS,
        "tags": {"team": "risk"},
    }
    rig = Rig(tmp_path, defaults=settings)
    rig.send(*LATER[:150].to_dicts())
    evaluable = {(c.metric, c.feature): c.evaluable for c in rig.result("1h").checks}
    assert not evaluable["feature_psi", "income"]  # ten bins read high by chance on so few
    assert evaluable["feature_missing", "income"]
    rig.send(*LATER[150:].to_dicts())
    alerts = [
        Alert("feature_psi", "high", "warning", "seconds"),
        Alert("feature_missing", "high", "critical", "seconds"),
    ]
    assert rig.result("1h").alerts == alerts
    rows = {
        (name, *labels.values()): value
        for name, labels, value in prometheus.gauges(*rig.engine.evaluation()).rows()
    }
    assert rows["feature_missing", "default", "1h", "seconds"] == 0.2
    assert rows["feature_alert", "default", "1h", "feature_missing", "seconds", "high", "risk"] == 2
    assert rows["feature_alert", "default", "1h", "feature_psi", "channel", "high", "risk"] == 0
    assert not any(key[0] == "alert" for key in rows)

    rig.restart(defaults=settings | {"features": NAMES[:2]})
    rig.engine.evaluation()
    *_, missing, ended, _ = (c for c in rig.engine.alert_log.listed(None) if c.feature == "seconds")
    assert "no longer configured" in ended.message
    assert missing.severity
    assert rig.engine.alert_log.open == {}


@pytest.mark.parametrize("kept", [True, False])
def test_counts_under_an_earlier_reference_are_rebuilt_or_set_aside_but_never_misread(
    reference, tmp_path, kept
):
    settings = {"features": NAMES, "keep_events": kept}
    rig = Rig(
        tmp_path / "state", defaults=settings | {"reference": saved(LATER, tmp_path / "other.json")}
    )
    rig.send(*LATER[:2000].to_dicts())
    rig.restart(crash=True, defaults=settings | {"reference": reference})
    rig.send(*LATER[2000:].to_dicts())
    rig.maintain()
    income = rig.result().features[0]
    assert (income.events, income.complete) == ((3000, True) if kept else (1000, False))
    assert income.metrics == oracle("income", LATER if kept else LATER[2000:])


def test_with_no_reference_what_is_missing_is_still_counted_however_it_is_written():
    rig = Rig(defaults={"features": ["a"]})
    values = [1, "2.5", "text", True, None, "", "NA", "null", float("nan"), [1]]
    rig.send(*({"score": 0.5, "a": value} for value in values))
    assert measured(rig.result()) == {"a": {"feature_psi": None, "feature_missing": 0.6}}


@pytest.mark.parametrize(
    ("old", "new"),
    [([0], [5, 900]), ([0, 1], [0, 100]), ([f"z{n}" for n in range(400)], ["unknown"])],
)
def test_a_constant_a_flag_and_very_varied_text_show_their_changes(old, new, tmp_path):
    def frame(values):
        return TRUSTED.with_columns(seconds=pl.Series(values).gather(np.arange(5000) % len(values)))

    rig = Rig(defaults={"features": NAMES, "reference": saved(frame(old), tmp_path / "r.json")})
    rig.send(*frame(old).drop("id").to_dicts())
    assert measured(rig.result("1h"))["seconds"]["feature_psi"] == pytest.approx(0, abs=1e-9)
    rig.time += 2 * HOUR
    rig.send(*frame(new).drop("id").to_dicts())
    assert measured(rig.result("1h"))["seconds"]["feature_psi"] > 1


def test_a_reference_leaves_out_a_feature_that_is_not_kept_for_all_its_days(tmp_path, caplog):
    for features in (NAMES[:1], NAMES):
        config = {"defaults": {"features": features}, "state_dir": tmp_path}
        with Monitor(config, clock=lambda: START) as monitor:
            monitor.observe_many(TRUSTED.drop("id").to_dicts())
            made = json.loads(monitor.reference(start="2026-03-01", end="2026-03-02"))
    assert [*made["features"]] == ["income"]
    assert "lacks the features 'channel', 'seconds'" in caplog.text


def test_a_reference_of_the_second_format_still_loads_and_means_the_same():
    """Its `size` is a half at 1 and a half at 2, and its `kind` a half a and a half b."""
    path = ROOT / "tests/fixtures/reference-v2.json"
    rig = Rig(defaults={"features": ["size", "kind"], "reference": path})
    rig.send(*({"score": 0.5, "size": 1 + (n > 0), "kind": "ab"[n % 2]} for n in range(4)))
    psis = [each.metrics["feature_psi"] for each in rig.result().features]
    assert psis == pytest.approx([0.25 * np.log(3), 0])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"features": []}, "names no features"),
        ({"reference": None}, "needs the setting reference"),
        ({"reference": ROOT / "tests/fixtures/reference-v1.json"}, "holds none of the features"),
        ({"alerts": [ALERTS[1] | {"window": "recent"}]}, "a count window"),
        ({"alerts": [ALERTS[1] | {"segments": True}], "segments": ["a"]}, "leave segments out"),
        ({"alerts": [ALERTS[0] | {"max_rise": 1}]}, "has no feature_psi for max_rise"),
    ],
)
def test_an_alert_that_could_never_be_judged_is_refused(reference, settings, cause):
    with pytest.raises(StreamevalError, match=cause):
        parse(
            {"defaults": {"features": NAMES, "reference": reference, "alerts": ALERTS} | settings}
        )

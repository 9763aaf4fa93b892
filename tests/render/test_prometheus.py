import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from streameval import Monitor
from streameval.render import prometheus
from tests.monitor.rig import START, Rig, with_ks
from tests.programs import program, wait_for

GOLDEN = Path(__file__).with_name("metrics.golden.txt")


def samples(page):
    return {
        (sample.name, *sorted(sample.labels.items())): sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
    }


def scrape(monitor):
    registry = CollectorRegistry()
    registry.register(monitor.collector())
    return generate_latest(registry).decode()


def test_the_page_of_the_real_program_is_the_golden_one_and_passes_promtool(serve):
    """UPDATE_GOLDEN=1 rewrites the file."""
    server = serve(
        "evaluate_every: 50ms\n"
        "defaults: {segments: [channel], min_per_class: 2, windows: {all: {}},\n"
        "  alerts: [{metric: ks, window: all, min: 0.7, max: 0.9, segments: true}]}"
    )
    rows = ["0.1,0", "0.2,0", "0.3,1", "0.6,0", "0.7,1", "0.9,1", "0.5,", "NaN,1"]
    body = "id,channel,score,label\n" + "\n".join(f"{n},web,{row}" for n, row in enumerate(rows))
    server.post(body, model="credit")
    page = wait_for(lambda: "incident_alert" in (text := server.metrics()) and text)
    # The versions and the requests differ from run to run.
    steady = re.sub(r"(?m)^(# \w+ )?streameval_(build_info|http_).*\n", "", page)
    if os.environ.get("UPDATE_GOLDEN"):
        GOLDEN.write_text(steady)

    def timeless(text):
        varying = ("_seconds", "_bytes")
        return {k: 0 if k[0].endswith(varying) else value for k, value in samples(text).items()}

    def comments(text):
        return [line for line in text.splitlines() if line.startswith("#")]

    assert timeless(steady) == pytest.approx(timeless(GOLDEN.read_text()), abs=1e-12)
    assert comments(steady) == comments(GOLDEN.read_text())
    check = [program("promtool"), "check", "metrics"]
    linted = subprocess.run(check, input=page, text=True, capture_output=True, check=False)
    assert (linted.returncode, linted.stderr) == (0, "")


def test_gauges_do_not_outlive_the_feed():
    now = [START]
    defaults = {"windows": {"minute": {"span": "60s"}}, "alerts": []}
    monitor = Monitor({"defaults": defaults}, clock=lambda: now[0])
    monitor.observe_many([{"score": 0.2, "label": 0}, {"score": 0.8, "label": 1}])
    assert "streameval_ks{" in scrape(monitor)
    now[0] += 120
    found = samples(scrape(monitor))
    assert not [key for key in found if key[0].startswith("streameval_ks")]
    assert [v for key, v in found.items() if key[0] == "streameval_window_events"] == [0, 0, 0]


def test_one_class_gives_no_series_for_what_is_undefined_and_no_alert():
    monitor = Monitor()
    monitor.observe_many({"score": score, "label": 0} for score in (0.1, 0.4, 0.7))
    found = {}
    for (name, *labels), value in samples(scrape(monitor)).items():
        if ("window", "recent") in labels:
            found.setdefault(name.removeprefix("streameval_"), []).append(value)
    assert not found.keys() & {"roc_auc", "ks", "recall", "ks_band"}
    assert (found["precision"], found["confusion"]) == ([0], [0, 1, 0, 2])
    assert (found["alert"], found["alert_evaluable"]) == ([0, 0], [0])


def test_any_text_is_escaped_or_rejected_and_the_page_still_parses():
    monitor = Monitor({"defaults": {"segments": ["channel"]}}, clock=lambda: START)
    names = ['a"b', "a\nb", "a\\", "}{,=", "\ud800"]
    receipt = monitor.observe_many({"model": n, "score": 1, "channel": n} for n in names)
    assert [error.reason for error in receipt.errors] == ["text_invalid"]
    engine = monitor._engine
    found = samples(prometheus.gauges(*engine.evaluation()).page().decode())
    assert found == samples(scrape(monitor))
    labels = [dict(key[1:]) for key in found]
    assert {(e["model"], e["value"]) for e in labels if "value" in e} == {(n, n) for n in names[:4]}


def test_an_alert_shows_its_level_on_its_side():
    monitor = Monitor()
    monitor.observe_many(with_ks(0.05))
    page = scrape(monitor)
    assert 'streameval_alert{metric="ks",model="default",side="low",window="recent"} 2.0' in page
    assert 'streameval_alert{metric="ks",model="default",side="high",window="recent"} 0.0' in page


@pytest.mark.parametrize("alerts", [[], [{"metric": "f1", "min": 0.9, "segments": True}]])
def test_an_evaluation_gives_the_gauges_and_the_advice_of_a_full_report(alerts):
    rules = [{**each, "window": "all"} for each in alerts]
    rig, random = Rig(defaults={"segments": ["channel"], "alerts": rules}), np.random.default_rng(0)
    for channel, unit, size in [("web", 1, 900), ("shop", 600, 900), ("post", 1, 3)]:
        scores = random.random(size)
        labels = (random.random(size) < scores).tolist()
        pairs = zip((scores * unit).tolist(), labels, strict=True)
        rig.send(*({"score": score, "label": label, "channel": channel} for score, label in pairs))
    brief, status = rig.engine.evaluation()
    full = rig.engine.report()
    assert prometheus.gauges(brief, status).page() == prometheus.gauges(full, status).page()
    assert "mixed_scales" in [hint.code for hint in brief.results[0].hints]
    assert brief.results[0] == full.results[0]
    assert all("gini" in each.metrics for each in full.results)
    assert not all("gini" in each.metrics for each in brief.results)

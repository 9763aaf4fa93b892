"""One set of events through the server, `evaluate` and the library."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from streameval import Evaluator, Monitor
from tests.early_warning.population import events, population
from tests.programs import run, wait_for

EARLY = ("psi", "estimated_roc_auc", "estimated_ks", "estimated_precision", "estimated_recall")
CONFIG = """
evaluate_every: 50ms
defaults:
  segments: [channel]
models:
  live:
    reference: {reference}
    alerts: [{{metric: ks, window: all, max_drop: 0.1}}]
"""


def day(number):
    return str(datetime.now(UTC).date() + timedelta(days=number - 20))


def days(model, *meanings):
    return [
        event
        for number, meaning in enumerate(meanings)
        for seed, channel in enumerate(["app", "wëb"], 2 * number + 100 * len(meanings))
        for event in events(
            *population(seed, 400, mean=len(meanings) / 10, meaning=meaning),
            model=model,
            channel=channel,
            timestamp=day(number),
        )
    ]


def ndjson(rows):
    return "\n".join(map(json.dumps, rows))


def parsed(text):
    return json.loads(text, parse_float=lambda number: round(float(number), 9))


def output(*arguments, stdin=None):
    done = run(*arguments, stdin=stdin)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_server_evaluate_and_the_library_agree(serve, tmp_path):
    trusted, live = days("trusted", 1, 1), days("live", 1, 1, 1, 1, 1, 0, 0)
    saved, served = tmp_path / "saved.json", tmp_path / "served.json"
    output(
        "evaluate", "-", "--segment", "channel", "--save-reference", saved, stdin=ndjson(trusted)
    )
    server = serve(CONFIG.format(reference=saved))
    server.post(ndjson(trusted + live)).raise_for_status()
    config = tmp_path / "config.yaml"
    config.write_text(server.config.read_text())
    with Monitor.from_file(config) as monitor:
        monitor.observe_many(trusted + live)
        embedded = parsed(monitor.report("live", "all").to_json())["results"]
        made = monitor.reference("trusted", start=day(0), end=day(3))

    span = ["--model", "trusted", "--from", day(0), "--to", day(3)]
    output("report", "--url", server.url, *span, "--save-reference", served)
    assert served.read_bytes() == made
    of_days, of_file = parsed(made), parsed(saved.read_bytes())
    # One is dated by the days asked for, and the other by its first and last prediction.
    assert of_days["overall"].pop("start") <= of_file["overall"].pop("start")
    assert of_days["overall"].pop("end") >= of_file["overall"].pop("end")
    assert of_days == of_file

    options = ["--config", config, "--reference", served, "--every", "day", "--json"]
    offline = parsed(output("evaluate", "-", *options, stdin=ndjson(live)))["results"]
    online = parsed(json.dumps(server.report(model="live", window="all")))["results"]
    for key in ("metrics", "alerts"):
        found = ([each[key] for each in results[:3]] for results in (offline, online, embedded))
        assert next(found) == next(found) == next(found)
    assert all(each["metrics"][name] for each in online for name in EARLY)
    assert online[0]["alerts"] == [{"metric": "ks", "side": "low", "severity": "critical"}]

    evaluator = Evaluator()
    evaluator.update_many([each["label"] for each in live], [each["score"] for each in live])
    assert evaluator.result(reference=made).metrics == pytest.approx(online[0]["metrics"])

    page = wait_for(lambda: "last_change_point_timestamp_seconds{" in (t := server.metrics()) and t)
    gauges = {
        sample.name.removeprefix("streameval_"): sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
        if sample.labels.get("model") == "live" and sample.labels.get("window", "all") == "all"
    }
    assert [gauges[n] for n in EARLY] == pytest.approx([online[0]["metrics"][n] for n in EARLY])
    assert gauges["alert_limit"] == pytest.approx(0.9 * parsed(made)["overall"]["metrics"]["ks"])
    fell = datetime.fromtimestamp(gauges["last_change_point_timestamp_seconds"], UTC)
    falls = [each["start"][:10] for each in offline if each["change_point"]]
    assert falls == [str(fell.date())] == [day(5)]

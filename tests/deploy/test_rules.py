"""The shipped Prometheus and Alertmanager files, judged by promtool and amtool."""

import re

import pytest
import yaml

from streameval.render import html
from streameval.render.prometheus import NAMES
from streameval.rules.health import CHECKS
from tests.programs import ROOT

PROMETHEUS = ROOT / "deploy/prometheus"
ALERTMANAGER = ROOT / "deploy/alertmanager/alertmanager.yml"

RULES_TEXT = (PROMETHEUS / "rules.yml").read_text()
RULES = [rule for group in yaml.safe_load(RULES_TEXT)["groups"] for rule in group["rules"]]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}
TOLD = ALERTS.keys() - {"StreamevalMuted"}


def test_prometheus_accepts_the_config_and_finds_every_rule(output):
    said = output("promtool", "check", "config", PROMETHEUS / "prometheus.yml")
    assert f"{len(RULES)} rules found" in said


@pytest.mark.slow
def test_the_rules_fire_and_stay_quiet_as_their_cases_say(output):
    assert "SUCCESS" in output("promtool", "test", "rules", PROMETHEUS / "rules_test.yml")


def test_every_alert_has_a_firing_and_a_quiet_case():
    tests = yaml.safe_load((PROMETHEUS / "rules_test.yml").read_text())["tests"]
    cases = {
        (case["alertname"], bool(case.get("exp_alerts")))
        for test in tests
        for case in test.get("alert_rule_test", ())
    }
    assert cases == {(name, firing) for name in ALERTS for firing in (True, False)}


@pytest.mark.parametrize("name", sorted(TOLD))
def test_an_alert_waits_and_explains_itself(name):
    annotations = ALERTS[name]["annotations"]
    assert ALERTS[name]["for"]
    assert annotations["summary"]
    assert annotations["description"]
    # A monitor that is down cannot serve its runbook.
    assert name == "StreamevalDown" or "/runbook#" in annotations["runbook"]


def test_the_runbook_has_an_entry_for_each_alert_and_no_other():
    entries = re.findall(r'<h2 id="(\w+)">.*</h2>\n<p>', html.runbook())
    of_metrics = {"ks_low", "ks_high", "psi", "metric", "segment", "feature", "class"}
    of_rules = {*re.findall(r"/runbook#(\w+)\n", RULES_TEXT), "streamevaldown"}
    assert sorted(entries) == sorted({*of_metrics, *of_rules, *CHECKS})


def test_the_rules_read_only_series_that_exist():
    # A template completes a name that ends in %s with the alert's metric.
    assert set(re.findall(r"streameval_\w+\b(?!%s)", RULES_TEXT)) <= set(NAMES)
    recorded = {rule["record"] for rule in RULES if "record" in rule}
    assert set(re.findall(r"streameval:[\w:]+", RULES_TEXT)) == recorded


def test_what_is_critical_pages_and_so_does_a_monitor_that_cannot_watch(output):
    def receiver(name):
        labels = [f"{key}={value}" for key, value in ALERTS[name]["labels"].items()]
        route = ("config", "routes", "test", f"--config.file={ALERTMANAGER}")
        return output("amtool", *route, f"alertname={name}", *labels).strip()

    paging = ("Critical", "StreamevalDown", "Stalled", "NotWritable")
    expected = {name: "page" if name.endswith(paging) else "ticket" for name in TOLD}
    assert {name: receiver(name) for name in ALERTS} == expected | {"StreamevalMuted": "nobody"}


NOT_HELD = {
    f"Streameval{name}" for name in ("Critical", "Warning", "Down", "PairBroken", "PairDiffers")
}


@pytest.mark.parametrize("name", sorted(TOLD - NOT_HELD))
def test_an_alert_stands_while_its_monitor_is_away(name):
    """Those of an incident stand by streameval:reported, as their cases show."""
    assert ALERTS[name]["expr"].endswith(f'streameval:held{{alertname="{name}"}}\n')

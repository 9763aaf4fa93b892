"""What each kind of service gets. Whatever host Apprise calls, a mock on loopback answers."""

import hashlib
import json
import random
import socket
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from apprise.plugins import N_MGR, NotifyBase
from requests.adapters import HTTPAdapter
from typer.testing import CliRunner

from streameval.cli import app
from streameval.notify.messages import Message, fitted
from streameval.results import Change
from tests.monitor.rig import DAY, HOUR
from tests.notify.receiving import Mailbox
from tests.notify.test_incidents import FLEET, Fleet
from tests.notify.test_receiver_queue import BROKEN, DEFAULTS, GOOD, POOR, Pager

PAGERDUTY = "pagerduty://key@token"
TEAMS_PATH = "/powerautomate/automations/direct/workflows/abc123/triggers/manual/paths/invoke"
TEAMS = f"https://a.environment.api.powerplatform.com:443{TEAMS_PATH}?api-version=1&sig=s1g"
MANY_ALERTS = DEFAULTS | {
    "windows": {"now": {"last": 400}, "longer": {"last": 800}},
    "alerts": [
        {"metric": metric, "window": window, "min": 0.45 if metric == "ks" else 0.7}
        for metric in ("ks", "roc_auc")
        for window in ("now", "longer")
    ],
}


@pytest.fixture(autouse=True)
def _every_host_is_the_mock(webhook, monkeypatch):
    send = HTTPAdapter.send

    def to_the_mock(adapter, request, **options):
        request.url = urlsplit(request.url)._replace(scheme="http", netloc=webhook.address).geturl()
        return send(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(HTTPAdapter, "send", to_the_mock)
    monkeypatch.setattr(NotifyBase, "throttle", lambda *_, **__: None)


def actions(webhook):
    return [event["event_action"] for event in webhook.got]


def open_incidents(webhook):
    latest = {event["dedup_key"]: event["event_action"] for event in webhook.got}
    return [key for key, action in latest.items() if action == "trigger"]


def summary(event):
    return event.get("payload", {}).get("summary", "")


def try_out(url, folder):
    (folder / "config.yaml").write_text(json.dumps({"notify": [url]}))
    return CliRunner().invoke(app, ["notify", "--test", "--config", str(folder / "config.yaml")])


@pytest.mark.parametrize("model", ["credit", "信用" * 8])
def test_four_alerts_fit_pagerdutys_summary_with_their_links(tmp_path, webhook, model):
    webhook.refuses = lambda event: len(summary(event).encode()) > 1024
    rig = Pager(tmp_path, PAGERDUTY)
    rig.restart(defaults=MANY_ALERTS, notify=[PAGERDUTY])
    rig.play(BROKEN, model=model)
    (event,) = webhook.got
    *text, see, runbook = summary(event).splitlines()
    assert len(webhook.calls) == 1
    assert sum(line.startswith("Critical: ") for line in text) == 4
    assert see.endswith(("&window=now", "&window=longer"))
    assert "/runbook#" in runbook


@pytest.mark.parametrize("word", ["a_b.c ", "信用"])
def test_a_long_message_fits_every_service_that_apprise_knows(word):
    """The oracle is Apprise's own truncation, which must find nothing to cut."""
    links = [("See", "https://m.example/?model=a"), ("What to do", "https://m.example/runbook#a")]
    message = Message(f"CRITICAL: {word * 60}", [word * 90] * 8, links, "failure", "")
    tried = 0
    for plugin in N_MGR.plugins():
        if not isinstance(plugin.body_maxlen, int) or not isinstance(plugin.title_maxlen, int):
            continue  # its limits depend on its address
        # It gets no address, so it has no session to log out of when it is collected.
        service = object.__new__(type(plugin.__name__, (plugin,), {"__del__": lambda _: None}))
        NotifyBase.__init__(service)
        try:
            text = fitted(message, service)
        except AttributeError:  # so does its markup
            continue
        whole, cut = (
            service._apply_overflow(text.body, text.title, mode, text.format, False)
            for mode in ("upstream", "truncate")
        )
        assert whole == cut, plugin
        assert "CRITICAL" in text.title, plugin
        assert links[0][1] in whole[0]["body"], plugin
        assert links[1][1] in whole[0]["body"] or plugin.body_maxlen < 140, plugin
        tried += 1
    assert tried > 100


def test_a_service_that_takes_less_than_it_should_gets_the_title_and_links(tmp_path, webhook):
    webhook.refuses = lambda event: len(summary(event)) > 200
    Pager(tmp_path, PAGERDUTY).play(BROKEN)
    (event,) = webhook.got
    assert summary(event).startswith("CRITICAL: default: KS too low")
    assert "?model=default" in summary(event)


def test_a_refused_message_does_not_hold_up_the_recovery(tmp_path, webhook):
    webhook.refuses = lambda event: "CRITICAL" in summary(event)
    rig = Pager(tmp_path, PAGERDUTY)
    rig.play(POOR)
    rig.play(BROKEN)
    assert rig.queue.is_failing
    rig.play(GOOD)
    assert (actions(webhook), open_incidents(webhook)) == (["trigger", "resolve"], [])
    assert (rig.statuses, rig.queue.is_failing) == (
        ["sent"] * 2 + ["failed"] * 2 + ["sent"] * 2,
        False,
    )


def test_a_refused_mail_does_not_hold_up_the_next(tmp_path):
    with closing(Mailbox(refused=b"CRITICAL")) as mail:
        rig = Pager(tmp_path, mail.url)
        rig.play(BROKEN)
        rig.play(GOOD)
    assert [letter["Subject"].partition(":")[0] for letter in mail.got] == ["RECOVERED"]


def test_nothing_is_lost_while_a_service_refuses_everything(tmp_path, webhook):
    rig, webhook.status = Pager(tmp_path, PAGERDUTY), 403
    for ks in (BROKEN, GOOD, POOR):
        rig.play(ks)
    webhook.status = 200
    rig.wait(60)
    assert actions(webhook) == ["trigger", "resolve", "trigger"]


def test_an_incident_is_resolved_from_another_host(tmp_path, webhook, monkeypatch):
    rig = Pager(tmp_path, PAGERDUTY)
    for host, ks in enumerate((POOR, BROKEN, GOOD)):
        monkeypatch.setattr(socket, "gethostname", lambda host=host: f"pod-{host}")
        rig.restart(crash=True)
        rig.play(ks)
    assert actions(webhook) == ["trigger", "trigger", "resolve"]
    assert len({event["dedup_key"] for event in webhook.got}) == 1
    assert webhook.got[1]["payload"]["severity"] == "critical"


@pytest.mark.parametrize(
    ("url", "path"),
    [("opsgenie://key", "/v2/alerts"), ("jira://key", "/jsm/ops/integration/v2/alerts")],
)
def test_an_alert_is_closed_by_its_alias_after_a_restart_and_after_a_test(
    tmp_path, webhook, url, path
):
    webhook.answer = b'{"requestId": "1"}'
    rig = Pager(tmp_path, url)
    rig.play(BROKEN)
    rig.restart(crash=True)
    rig.play(GOOD)
    assert try_out(url, tmp_path).exit_code == 0
    aliases = [opened["alias"] for opened in webhook.got[::2]]
    closings = [f"{path}/{alias}/close?identifierType=alias" for alias in aliases]
    assert webhook.calls == [path, closings[0], path, closings[1]]


def test_an_incident_of_release_0_2_is_resolved(tmp_path, webhook, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "old")
    rig = Pager(tmp_path, PAGERDUTY)
    with monkeypatch.context() as release:
        release.setattr("streameval.rules.incidents.Grouping.incident", lambda *_: None)
        rig.play(BROKEN)
    with rig.store.transaction():
        for name, (told,) in rig.store.notes("told", list[dict]).items():
            del told["topic"]
            rig.store.put("told", name, [told])
    rig.restart()
    monkeypatch.setattr(socket, "gethostname", lambda: "new")
    rig.restart()
    rig.play(GOOD)
    old_key = hashlib.sha256(b"old:8642 default").hexdigest()
    assert (actions(webhook)[-1], webhook.got[-1]["dedup_key"]) == ("resolve", old_key)


def test_two_monitors_of_one_model_name_have_an_incident_each(tmp_path, webhook):
    first, second = (Pager(tmp_path / name, PAGERDUTY) for name in "ab")
    first.play(BROKEN)
    second.play(BROKEN)
    first.play(GOOD)
    assert open_incidents(webhook) == [webhook.got[1]["dedup_key"]]


def reset_before_the_recovery_is_sent(rig):
    rig.play(GOOD, 0)
    rig.engine.reset("default")


def reset_while_stopped(rig):
    rig.engine.close()
    command = ["reset", "--model", "default", "--state-dir", str(rig.folder)]
    assert CliRunner().invoke(app, command).exit_code == 0
    rig.start(rig.settings)


def follow_another_model(rig):
    rig.restart(defaults=DEFAULTS, notify=[{"url": PAGERDUTY, "models": ["other"]}])


def want_only_what_is_critical(rig):
    rig.restart(defaults=DEFAULTS, notify=[{"url": PAGERDUTY, "severity": "critical"}])


@pytest.mark.parametrize(
    "act",
    [
        reset_before_the_recovery_is_sent,
        reset_while_stopped,
        follow_another_model,
        want_only_what_is_critical,
    ],
)
def test_an_incident_whose_recovery_will_never_be_sent_is_resolved(tmp_path, webhook, act):
    rig = Pager(tmp_path, PAGERDUTY)
    rig.play(POOR)
    act(rig)
    rig.wait(61)
    rig.wait(61)
    assert (actions(webhook), open_incidents(webhook)) == (["trigger", "resolve"], [])


@pytest.mark.parametrize("severity", ["warning", "critical"])
@pytest.mark.parametrize("seed", range(4))
def test_whatever_happens_a_pager_ends_up_with_just_the_incidents_that_fire(
    tmp_path, webhook, seed, severity
):
    rig, chance = Fleet(tmp_path, PAGERDUTY, severity=severity), random.Random(seed)
    for _ in range(6):
        for _ in range(8):
            model, seconds = chance.choice(FLEET[:3]), chance.choice([1, 61, 61, 900, HOUR, DAY])
            if chance.random() < 0.2:
                rig.mute(chance.choice([100, HOUR]), model)
            rig.play(chance.choice([GOOD, POOR, BROKEN]), seconds, model=model)
            if chance.random() < 0.1:
                rig.restart(crash=True)
        for _ in range(4):
            rig.wait(HOUR)
        alerts = rig.engine.alert_log.open.values()
        firing = {it.incident for it in alerts if rig.queue.receiver.level(it.severity)}
        topics = (rig.queue._topic(number).encode() for number in firing)
        assert {*open_incidents(webhook)} == {hashlib.sha256(it).hexdigest() for it in topics}


def test_a_verdict_is_resolved_at_once_and_leaves_the_models_incident_open(tmp_path, webhook):
    rig = Pager(tmp_path, PAGERDUTY)
    rig.play(BROKEN)
    about = {"model": "default", "check": "challenger", "champion": "old", "verdict": "worse"}
    verdict = Change(time=rig.status().time, severity=None, message="It is worse.", **about)
    rig.engine.alert_log.announce(verdict)
    rig.wait(61)
    assert actions(webhook) == ["trigger", "trigger", "resolve"]
    assert open_incidents(webhook) == [webhook.got[0]["dedup_key"]]


def test_a_trial_is_resolved_at_once(tmp_path, webhook):
    assert try_out(PAGERDUTY, tmp_path).exit_code == 0
    assert (actions(webhook), open_incidents(webhook)) == (["trigger", "resolve"], [])


@pytest.mark.parametrize(
    ("url", "key", "action", "resolved"),
    [
        ("splunk://route@key", "entity_id", "message_type", "RECOVERY"),
        ("signl4://secret", "X-S4-ExternalID", "X-S4-Status", "resolved"),
        ("pagertree://int_abcdefghijk", "id", "event_type", "resolve"),
    ],
)
def test_other_pagers_have_a_key_for_each_incident(tmp_path, webhook, url, key, action, resolved):
    rig = Pager(tmp_path, url)
    rig.play(BROKEN, HOUR, model="a")
    rig.play(BROKEN, model="b")
    rig.play(GOOD, model="a")
    first, second, recovery = webhook.got
    assert (first[key] != second[key], recovery[key], recovery[action]) == (
        True,
        first[key],
        resolved,
    )


@pytest.mark.parametrize(
    ("url", "taken", "refused"),
    [
        ("dingtalk://abc123", {"errcode": 0}, {"errcode": 310000, "errmsg": "abc123"}),
        ("wecombot://abc123", {"errcode": 0}, {"errcode": 93000}),
        ("feishu://abc123", {"code": 0}, {"code": 19024}),
        ("lark://abc123", {"code": 0}, {"code": 19024}),
    ],
)
def test_an_error_in_an_answer_of_200_is_a_failure(tmp_path, webhook, url, taken, refused):
    webhook.answer = json.dumps(taken).encode()
    assert try_out(url, tmp_path).exit_code == 0
    webhook.answer = json.dumps(refused).encode()
    done = try_out(url, tmp_path)
    assert (done.exit_code, "failed: it answered with" in done.output) == (1, True)
    assert "abc123" not in done.output


def test_teams_gets_paragraphs_and_links_at_the_webhooks_own_address(tmp_path, webhook):
    Pager(tmp_path, TEAMS).play(BROKEN)
    (card,) = webhook.got
    assert urlsplit(card["path"]).path == TEAMS_PATH
    paragraphs = card["attachments"][0]["content"]["body"][-1]["text"].split("\n\n")
    assert paragraphs[1].startswith("Critical: ")
    assert paragraphs[-2:] == [
        "[See](http://127.0.0.1:8642/?model=default&window=now)",
        "[What to do](http://127.0.0.1:8642/runbook#ks_low)",
    ]

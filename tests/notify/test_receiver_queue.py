"""What a real webhook hears, on a fake clock."""

import pytest

from streameval.config import parse
from streameval.notify.receiver_queue import ReceiverQueue
from streameval.notify.receivers import receivers
from streameval.query.explainer import Explainer
from tests.monitor.rig import DAY, HOUR, Rig, with_ks

GOOD, POOR, BROKEN = 0.5, 0.18, 0.05
DEFAULTS = {
    "windows": {"now": {"last": 400}},
    "alerts": [{"metric": "ks", "window": "now", "min": 0.2, "segments": True}],
    "segments": ["channel"],
    "expect": {"predictions": "99d", "labels": "99d"},
}


class Pager(Rig):
    def __init__(self, folder, url, **receiver):
        super().__init__(folder, defaults=DEFAULTS, notify=[{"url": url, **receiver}])

    def start(self, settings):
        super().start(settings)
        (receiver,) = receivers(self.engine.config)
        self.engine.alert_log.receivers = lambda change: [receiver.name] * receiver.wants(change)
        self.queue = ReceiverQueue(self.engine, receiver, Explainer(self.engine))
        self.queue.catch_up()

    def play(self, ks, seconds=61, **fields):
        """The window takes this KS, and so much time passes."""
        self.send(*with_ks(ks, **fields))
        self.engine.evaluation()
        self.wait(seconds)

    def wait(self, seconds):
        self.time += seconds
        self.queue.step()

    @property
    def statuses(self):
        return [d.status for each in self.engine.alert_log.listed(None) for d in each.deliveries]


@pytest.fixture
def pager(tmp_path, webhook):
    return lambda **receiver: Pager(tmp_path, f"json://{webhook.address}/hook", **receiver)


def states(webhook):
    return [title.partition(":")[0] for title in webhook.titles]


@pytest.mark.slow
@pytest.mark.parametrize("restarting", [False, True])
@pytest.mark.parametrize(
    ("severity", "expected"),
    [
        ("warning", ["WARNING", "CRITICAL", "RECOVERED"]),
        ("critical", ["CRITICAL", "DOWN TO A WARNING"]),
    ],
)
def test_a_receiver_hears_once_of_each_level_it_wants(
    pager, webhook, severity, expected, restarting
):
    rig = pager(severity=severity)
    for ks in (GOOD, POOR, POOR, BROKEN, BROKEN, 0.19, GOOD, GOOD):
        rig.play(ks)
        if restarting:
            rig.restart(crash=True)
    assert states(webhook) == expected
    assert webhook.got[-1]["type"] == "success"


def test_a_message_gathers_a_models_changes_and_has_the_figures_and_links(pager, webhook):
    rig = pager()
    rig.play(BROKEN, 59, channel="broker")
    assert webhook.got == []
    rig.wait(1)
    (message,) = webhook.got
    assert message["title"] == "CRITICAL: default: KS too low"
    low, high = rig.result("now").intervals["ks"]
    line = (
        f"Critical: The model separates the classes poorly. KS is 0.05 (95% interval {low:.3g} to "
        f"{high:.3g}), below its limit of 0.2, on 200 positives and 200 negatives in the "
        "window 'now'. The newest scores are constant: all are 0.1."
    )
    assert message["message"].splitlines()[1:] == [
        line,
        "The same holds for channel = broker.",
        "See: http://127.0.0.1:8642/?model=default&window=now",
        "What to do: http://127.0.0.1:8642/runbook#ks_low",
    ]


def test_a_flicker_either_way_is_recorded_but_not_sent(pager, webhook):
    rig = pager()
    rig.play(BROKEN, 10)
    rig.play(GOOD)
    assert (webhook.got, rig.statuses) == ([], ["folded"] * 4)
    rig.play(BROKEN)
    rig.play(GOOD, 10)
    rig.play(BROKEN)
    assert states(webhook) == ["CRITICAL"]


def test_messages_outlive_a_kill_and_an_hour_with_no_receiver(pager, webhook, caplog):
    rig, webhook.status = pager(), 503
    rig.play(BROKEN, 0)
    rig.restart(crash=True)
    rig.wait(120)
    rig.play(GOOD)
    for _ in range(360):
        rig.wait(10)
    assert (rig.queue.is_failing, rig.statuses) == (True, ["waiting"] * 4)
    assert 55 < len(webhook.calls) < 70
    assert caplog.text.count("cannot notify json, and will go on trying: it answered 503") == 1
    webhook.status = 200
    rig.wait(60)
    assert (states(webhook), rig.queue.is_failing) == (["CRITICAL", "RECOVERED"], False)
    assert rig.statuses == ["sent"] * 4


def test_a_long_backlog_is_two_messages_and_is_given_up_after_a_week(pager, webhook):
    rig, webhook.status = pager(), 500
    rig.play(BROKEN, 8 * DAY)
    for ks in (GOOD, BROKEN) * 10:
        rig.play(ks)
    webhook.status = 200
    rig.wait(60)
    assert states(webhook) == ["RECOVERED", "CRITICAL"]
    assert "more changes" in webhook.got[0]["message"]
    assert (rig.statuses[:2], webhook.got[1]["type"]) == (["failed"] * 2, "failure")


def test_a_reminder_has_the_present_value_and_stops_with_the_alert(pager, webhook):
    rig = pager(repeat="4h")
    rig.play(BROKEN)
    rig.play(0.07, 4 * HOUR - 1)
    rig.wait(1)
    assert "KS is 0.07 " in webhook.got[-1]["message"]
    rig.play(GOOD)
    rig.wait(9 * HOUR)
    assert states(webhook) == ["CRITICAL", "STILL CRITICAL", "RECOVERED"]


def test_a_receiver_that_begins_to_follow_a_model_hears_what_is_firing(pager, webhook):
    rig = pager(models=["other"])
    rig.play(BROKEN)
    assert webhook.got == []
    rig.restart(defaults=DEFAULTS, notify=[f"json://{webhook.address}"])
    rig.wait(1)
    assert states(webhook) == ["CRITICAL"]


@pytest.mark.parametrize("cause", ["reset", "no longer configured"])
def test_an_end_that_is_no_recovery_says_so(pager, webhook, cause):
    rig = pager()
    rig.play(BROKEN)
    if cause == "reset":
        rig.engine.reset("default")
    else:
        rig.reload(defaults=DEFAULTS | {"alerts": []})
    rig.engine.evaluation()
    rig.wait(60)
    assert states(webhook) == ["CRITICAL", "ENDED"]
    assert cause in webhook.got[-1]["message"]


def test_names_stay_text(pager, webhook):
    name = "<!channel> @here *b* [x](https://e.example) =?utf-8?q?x?=\r\nBcc: x"
    pager().play(BROKEN, model=name, channel=name)
    *text, see, _ = [webhook.got[0]["title"], *webhook.got[0]["message"].split("\n")]
    assert len(text) == 4
    assert [mark for mark in (*"<>@*[\r", "://", "=?") if mark in "".join(text)] == []
    assert "model=%3C%21channel%3E+%40here" in see


def test_another_address_under_the_same_name_hears_what_is_firing(pager, webhook):
    rig = pager()
    rig.play(BROKEN)
    rig.restart(defaults=DEFAULTS, notify=[f"json://{webhook.address}/new"])
    rig.wait(1)
    assert [each["path"] for each in webhook.got] == ["/hook", "/new"]


def test_no_two_receivers_share_a_name():
    url = "json://127.0.0.1:9"
    found = receivers(parse({"notify": [url, url, {"url": url, "name": "json-2"}]}))
    assert [each.name for each in found] == ["json", "json-3", "json-2"]

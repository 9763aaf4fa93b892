"""One message for one cause, and mutes, as a real webhook hears them on a fake clock."""

from datetime import timedelta
from functools import partial

import pytest

from streameval.config import parse
from streameval.errors import NotFound, StreamevalError, TooLarge
from streameval.events.times import as_datetime
from streameval.query.explainer import gravest_first
from streameval.render import words
from streameval.results import Change, Mute, Shared, Why
from streameval.rules.incidents import cause_of, incidents
from tests.monitor.rig import DAY, HOUR, with_ks
from tests.notify.test_receiver_queue import BROKEN, DEFAULTS, GOOD, POOR, Pager, states

FLEET = [f"{team}-{number}" for team in ("cards", "loans") for number in range(3)]
TEAMS = {f"{team}-*": {"tags": {"team": team}} for team in ("cards", "loans")}


class Fleet(Pager):
    def __init__(self, folder, url, defaults=DEFAULTS, **receiver):
        super().__init__(folder, url, **receiver)
        self.restart(**self.settings | {"defaults": defaults, "models": TEAMS})
        self.all_play(GOOD)

    def all_play(self, ks, models=FLEET, seconds=61):
        self.send(*(row for model in models for row in with_ks(ks, model=model)))
        self.engine.evaluation()
        self.wait(seconds)

    def mute(self, seconds, model=None, tag=None, check=None):
        now = as_datetime(self.engine.now())
        mute = Mute(model, tag, check, "a release", now, now + timedelta(seconds=seconds))
        self.engine.mutes.add(mute, FLEET)


@pytest.fixture
def fleet(tmp_path, webhook):
    return lambda **receiver: Fleet(tmp_path, f"json://{webhook.address}/hook", **receiver)


def test_an_alert_with_a_cause_speaks_for_its_model_before_one_that_is_unexplained():
    alert = partial(Change, time=as_datetime(0), model="m", severity="warning", message="")
    fall = alert(check="early_fall", cause=Why("", "unexplained"))
    drift = alert(check="psi", window="24h", cause=Why("", "input", "income"))
    assert cause_of([fall, drift]).field == "income"
    assert gravest_first([fall, drift]) == [drift, fall]


def test_an_incident_lists_each_of_its_causes_once():
    alert = partial(Change, time=as_datetime(0), model="m", severity="warning", message="")
    found = [
        Why("nothing is known", "unexplained"),
        Why("income is stuck", "input", "income"),
        Why("age is missing", "input", "age"),
        Why("income is stuck too", "input", "income"),
    ]
    alerts = [
        alert(check="psi", window=f"{days}d", cause=cause, incident=1)
        for days, cause in enumerate(found)
    ]
    (incident,) = incidents(alerts, parse({}), lambda _: None)
    assert words.causes(incident) == ["income is stuck", "age is missing"]


@pytest.mark.parametrize("restarting", [False, True])
def test_one_fault_in_many_models_is_one_message_and_one_recovery(fleet, webhook, restarting):
    rig = fleet()
    for ks, seconds in ((BROKEN, 5), (GOOD, 300)):
        for model in FLEET:
            rig.play(ks, seconds, model=model)
            if restarting:
                rig.restart(crash=True)
        rig.wait(61)
    assert webhook.titles == [
        "CRITICAL: 6 models: KS too low",
        "RECOVERED: 6 models (was: KS too low)",
    ]
    assert all(", ".join(FLEET) in each["message"] for each in webhook.got)
    (incident,) = rig.engine.incidents()
    assert (incident.models, incident.severity, len(incident.members)) == (FLEET, "critical", 12)
    assert (incident.end - incident.start).total_seconds() == 6 * 5 + 61 + 5 * 300


def test_a_teams_dead_feed_is_one_message_that_names_what_they_share(fleet, webhook):
    rig = fleet(defaults=DEFAULTS | {"expect": {"predictions": "1h"}})
    rig.time += HOUR
    rig.all_play(GOOD, FLEET[3:])
    assert webhook.titles == ["CRITICAL: 3 models: predictions stopped"]
    assert "They share the feed of predictions and the tag team=cards." in webhook.got[0]["message"]
    shared = [Shared("feed", "predictions"), Shared("tag", "team=cards")]
    assert [incident.shared for incident in rig.engine.incidents()] == [shared]


def test_a_member_that_joins_or_gets_worse_is_told_as_soon_as_the_first(fleet, webhook):
    rig = fleet()
    rig.play(POOR, 60, model="cards-0")
    rig.play(BROKEN, 60, model="loans-0")
    rig.play(BROKEN, 60, model="cards-0")
    expected = ("WARNING: cards-0", "CRITICAL: loans-0", "CRITICAL: cards-0")
    assert webhook.titles == [f"{title}: KS too low" for title in expected]
    assert len(rig.engine.incidents()) == 1


def test_a_segment_that_only_follows_its_model_needs_no_message(fleet, webhook):
    rig = fleet()
    for channel in ("web", "shop", "phone"):
        rig.play(BROKEN, 2 * HOUR, model="cards-0", channel=channel)
    assert states(webhook) == ["CRITICAL"]
    assert len(rig.engine.incidents()[0].members) == 4


def test_a_segment_that_breaks_as_its_model_recovers_is_told_at_once(fleet, webhook):
    rig = fleet()
    rig.play(BROKEN, 600, model="cards-0", channel="web")
    rig.send(*with_ks(0.7, 140, model="cards-0", channel="web"))
    rig.send(*with_ks(0.0, 60, model="cards-0", channel="shop"))
    rig.engine.evaluation()
    rig.wait(60)
    assert webhook.titles[1:] == ["CRITICAL: cards-0: KS too low for channel = shop"]


def test_a_return_to_critical_is_told_after_a_reminder_of_the_warning(fleet, webhook):
    rig = fleet(repeat="30m")
    for ks, seconds in ((BROKEN, 61), (POOR + 0.01, 1800), (BROKEN, 61)):
        rig.play(ks, seconds, model="cards-0")
    assert states(webhook) == ["CRITICAL", "STILL WARNING", "CRITICAL"]


def test_a_restart_within_a_flicker_pages_no_second_time(fleet, webhook):
    rig = fleet()
    rig.play(BROKEN, model="cards-0")
    rig.play(GOOD, 10, model="cards-0")
    rig.restart(crash=True)
    rig.play(BROKEN, 120, model="cards-0")
    assert (states(webhook), len(rig.engine.incidents())) == (["CRITICAL"], 1)


def test_a_last_message_does_not_speak_of_a_warning_that_has_ended(fleet, webhook):
    rig = fleet(severity="critical")
    rig.all_play(BROKEN, FLEET[:2])
    for ks, model in ((POOR + 0.01, "cards-0"), (GOOD, "cards-0"), (GOOD, "cards-1")):
        rig.play(ks, model=model)
    (last,) = webhook.got[1:]
    assert (last["type"], "warning" in str(last).lower()) == ("success", False)


def test_alerts_that_start_apart_or_are_of_two_kinds_are_two_incidents(fleet):
    rig = fleet()
    rig.play(BROKEN, 11 * 60, model="cards-0")
    rig.play(BROKEN, model="loans-0")
    rig.send(*[{"model": "loans-1", "score": "NaN"}] * 1000)
    rig.engine.evaluation()
    assert [it.models for it in rig.engine.incidents()] == [["cards-0"], ["loans-0"], ["loans-1"]]


def test_one_models_recovery_waits_no_more_than_an_hour_for_the_others(fleet, webhook):
    rig = fleet()
    rig.all_play(BROKEN)
    rig.play(GOOD, HOUR, model="cards-0")
    assert states(webhook) == ["CRITICAL"]
    rig.wait(1)
    assert webhook.titles[1:] == ["RECOVERED: cards-0 (was: KS too low)"]
    assert "Other alerts of this incident still stand." in webhook.got[1]["message"]
    assert webhook.got[1]["type"] == "failure"  # so a pager does not resolve it


def test_models_with_old_warnings_that_turn_critical_together_page_once(fleet, webhook):
    rig = fleet(severity="critical")
    for model in FLEET:
        rig.play(POOR, DAY, model=model)
    began = as_datetime(rig.engine.now())
    rig.all_play(BROKEN)
    assert webhook.titles == ["CRITICAL: 6 models: KS too low"]
    *warnings, page = rig.engine.incidents()
    assert ([it.end for it in warnings], page.start, page.models) == ([began] * 6, began, FLEET)


def test_a_recovery_that_waits_is_dropped_if_the_model_breaks_again(fleet, webhook):
    rig = fleet()
    rig.all_play(BROKEN, FLEET[:2])
    rig.play(GOOD, 40 * 60, model="cards-0")
    rig.play(BROKEN, model="cards-0")
    rig.wait(2 * HOUR)
    rig.play(GOOD, model="cards-1")
    assert [title.split(" (")[0] for title in webhook.titles[1:]] == [
        "CRITICAL: cards-0: KS too low",
        "RECOVERED: cards-1",
    ]
    assert webhook.got[-1]["type"] == "success"


def test_a_relapse_under_a_mute_is_not_told_as_a_recovery(fleet, webhook):
    rig = fleet()
    rig.all_play(BROKEN, FLEET[:2])
    rig.play(GOOD, model="cards-0")
    rig.mute(600, "cards-0")
    rig.play(BROKEN, model="cards-0")
    rig.wait(600)
    rig.play(GOOD, 2 * HOUR, model="cards-1")
    assert webhook.titles[1:] == [
        "STILL CRITICAL: cards-0: KS too low",
        "RECOVERED: cards-1 (was: KS too low)",
    ]
    assert webhook.got[-1]["type"] == "failure"


def test_a_mute_replaces_its_like_and_its_end_leaves_a_narrower_one(fleet):
    rig = fleet()
    rig.mute(DAY, "cards-0")
    rig.mute(HOUR, "cards-0")
    rig.mute(DAY, "cards-0", check="ks")
    for check in (None, "ks"):
        (ended,) = rig.engine.mutes.end("cards-0", None, None, as_datetime(rig.engine.now()))
        assert ended.check == check


def test_an_incident_keeps_its_name_for_prometheus_when_its_first_model_is_gone(fleet):
    rig = fleet()
    rig.play(BROKEN, model="loans-1")
    rig.play(BROKEN, model="cards-0")
    rig.engine.reset("loans-1")
    rig.restart(crash=True)
    assert {(name, alert.model) for name, alert in rig.status().firing} == {("loans-1", "cards-0")}


@pytest.mark.parametrize(
    ("receiver", "title"),
    [
        ({"tags": {"team": "loans"}}, "3 models"),
        ({"tags": {"team": ["loans", "cards"]}}, "6 models"),
        ({"models": ["*-1"]}, "2 models"),
        ({"models": ["*-1"], "tags": {"team": "cards"}}, "cards-1"),
    ],
)
def test_a_receiver_chooses_by_tags_and_patterns(fleet, webhook, receiver, title):
    fleet(**receiver).all_play(BROKEN)
    assert webhook.titles == [f"CRITICAL: {title}: KS too low"]


@pytest.mark.parametrize(
    "target", [{"model": "cards-*"}, {"tag": "team=cards"}, {"model": "cards-*", "check": "ks"}]
)
def test_a_mute_outlasts_a_kill_and_what_still_fires_at_its_end_is_sent(fleet, webhook, target):
    rig = fleet()
    rig.mute(2 * HOUR, **target)
    rig.restart(crash=True)
    rig.all_play(BROKEN, FLEET[:4])
    assert webhook.titles == ["CRITICAL: loans-0: KS too low"]
    assert rig.result("now", "cards-0").alerts[0].muted.reason == "a release"
    assert rig.result("now", "loans-0").alerts[0].muted is None
    rig.play(GOOD, HOUR + 1, model="cards-1")
    assert len(webhook.got) == 1
    rig.wait(HOUR)
    assert webhook.titles[1:] == ["CRITICAL: 2 models: KS too low"]
    assert webhook.got[1]["message"].startswith("cards-0, cards-2, 2026")
    assert rig.result("now", "cards-0").alerts[0].muted is None


def test_a_mute_of_another_check_hides_nothing(fleet, webhook):
    rig = fleet()
    rig.mute(HOUR, check="volume")
    rig.all_play(BROKEN)
    assert states(webhook) == ["CRITICAL"]


def test_a_mute_stops_reminders_and_escalations_but_not_the_recovery(fleet, webhook):
    rig = fleet(repeat="10m")
    rig.play(POOR, model="cards-0")
    rig.mute(DAY, "cards-0")
    rig.play(BROKEN, HOUR, model="cards-0")
    rig.play(GOOD, model="cards-0")
    rig.wait(DAY)
    assert states(webhook) == ["WARNING", "RECOVERED"]


@pytest.mark.parametrize(("ks", "told"), [(POOR, "STILL WARNING"), (BROKEN, "CRITICAL")])
def test_what_was_told_before_a_mute_is_told_once_more_at_its_end(fleet, webhook, ks, told):
    rig = fleet()
    rig.play(POOR, model="cards-0")
    rig.mute(DAY, "cards-0")
    rig.play(ks, HOUR, model="cards-0")
    rig.engine.mutes.end("cards-0", None, None, as_datetime(rig.engine.now()))
    for _ in range(3):
        rig.wait(61)
    assert states(webhook) == ["WARNING", told]


@pytest.mark.parametrize(
    ("seconds", "target", "error", "said"),
    [
        (91 * DAY, {"model": "cards-0"}, StreamevalError, "90d at most"),
        (0, {"model": "cards-0"}, StreamevalError, "above zero"),
        (60, {}, StreamevalError, "name a model, a tag or a check"),
        (60, {"model": "card-0"}, NotFound, "cards-0"),
        (60, {"tag": "cards"}, StreamevalError, "team=cards"),
        (60, {"tag": "team=risk"}, NotFound, "no such model has the tag"),
        (60, {"check": "volumes"}, NotFound, "volume"),
    ],
)
def test_a_mute_that_would_cover_nothing_or_last_too_long_is_refused(
    fleet, seconds, target, error, said
):
    rig = fleet()
    with pytest.raises(error, match=said):
        rig.mute(seconds, **target)
    assert rig.engine.mutes.all == []


def test_there_is_a_limit_to_mutes(fleet, monkeypatch):
    monkeypatch.setattr("streameval.rules.mutes._MOST", 1)
    rig = fleet()
    rig.mute(60, "cards-0")
    with pytest.raises(TooLarge):
        rig.mute(60, "cards-1")
    rig.time += 60
    rig.mute(60, "cards-1")

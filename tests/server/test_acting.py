"""Incidents, mutes and notes, through the API and the commands of a real server."""

import json
import signal

import pytest

from streameval.config.patterns import EVERYTHING
from streameval.events.times import as_datetime
from streameval.panes.axes import FIRST, LAST
from streameval.rules import readings
from streameval.server.timeline import entries
from tests.monitor.rig import Rig, with_ks
from tests.programs import run, wait_for
from tests.server.asking import gauge, refusal

CONFIG = """
evaluate_every: 100ms
defaults: {windows: {recent: {last: 400}, all: {}}}
models: {"cards-*": {tags: {team: cards}}}
"""
OWN_PAGE = {"Sec-Fetch-Site": "same-origin"}


@pytest.fixture
def paging(serve):
    """Two models of a team are critical, and another is well."""
    server = serve(CONFIG)
    broken = [row for name in ("cards-a", "cards-b") for row in with_ks(0.05, model=name)]
    server.post(json.dumps([*broken, *with_ks(0.5, model="loans")]), batch="first")
    wait_for(lambda: incidents(server))
    return server


def incidents(server, **query):
    return server.http.get("/api/v1/incidents", params=query).raise_for_status().json()["incidents"]


def said(server, *arguments):
    done = run(*arguments, "--url", server.url)
    assert done.returncode == 0, done.stderr
    return " ".join((done.stdout + done.stderr).split())


def test_an_incident_has_its_members_and_what_they_share_and_is_found_by_model_and_day(paging):
    (incident,) = incidents(paging)
    assert (incident["title"], incident["end"]) == ("2 models: KS too low", None)
    assert incident["shared"] == [{"kind": "tag", "name": "team=cards"}]
    assert [it["alert"]["model"] for it in incident["members"]] == ["cards-a", "cards-b"]
    for query, count in [
        ({"model": "cards-b"}, 1),
        ({"model": "loans"}, 0),
        ({"to": "2020-01-01"}, 0),
        ({"from": "2099-01-01"}, 1),  # it has not ended
    ]:
        assert len(incidents(paging, **query)) == count
    assert paging.http.get("/api/v1/incidents?model=loan").status_code == 404
    place = {"window": "recent", "check": "ks", "metric": "ks", "side": "low", "team": "cards"}
    assert gauge(paging, "incident_alert", incident="cards-a", model="cards-b", **place) == 2


@pytest.mark.slow
def test_the_commands_mute_note_and_list(paging):
    mute = ("mute", "--tag", "team=cards")
    assert "is muted until" in said(paging, *mute, "--for", "2h", "--reason", "[b]known")
    said(paging, "note", "--model", "loans", "Release 7 \x1b[31m[red]")
    paging.stop(signal.SIGKILL)
    paging.start()
    assert "Every model with the tag 'team=cards' is muted until" in said(paging, "mute")
    assert gauge(paging, "muted", model="cards-a", check="ks") == 1
    assert gauge(paging, "muted", model="loans") is None
    listed = said(paging, "alerts")
    assert listed.count("2 models: KS too low. Since") == 1
    assert listed.count("Muted until") == 2
    assert ("loans: Release 7" in listed, "[red]" in listed, "\x1b" in listed) == (
        True,
        True,
        False,
    )
    assert ": [b]known" in said(paging, "report", "--model", "cards-a")
    assert "is no longer muted" in said(paging, *mute, "--end")
    assert said(paging, "mute") == "Nothing is muted."
    assert gauge(paging, "muted", model="cards-a", check="ks") is None
    endless = run("mute", "--model", "loans", "--reason", "x", "--url", paging.url)
    assert "a mute always expires" in refusal(endless)


@pytest.mark.parametrize(
    ("route", "body", "status", "problem"),
    [
        ("mutes", {"check": "ks", "reason": "x"}, 400, "always expires"),
        ("mutes", {"check": "ks", "for": "2h"}, 400, "give a reason"),
        ("mutes", {"check": "ks", "for": "soon", "reason": "x"}, 400, "soon"),
        ("mutes", {"check": "ks", "for": "99999y", "reason": "x"}, 400, "y"),
        ("mutes", {"check": "ks", "for": 2, "reason": "x"}, 400, "JSON object of texts"),
        ("mutes", {"check": "ks", "for": "2h", "reason": "x" * 1001}, 413, "1,000 characters"),
        ("mutes", {"reason": "x" * 70_000}, 413, "65,536 bytes"),
        ("notes", {"model": "nobody", "text": "x"}, 404, "no model 'nobody'"),
        ("notes", {"text": "x"}, 400, "needs a model"),
        ("notes", {"model": "m", "txt": "x"}, 400, "text"),
    ],
)
def test_a_bad_mute_or_note_is_refused_with_its_reason(server, route, body, status, problem):
    answer = server.http.post(f"/api/v1/{route}", json=body)
    assert (answer.status_code, problem in answer.json()["error"]) == (status, True)


def test_only_the_monitors_own_page_can_send_its_forms(paging):
    forms = {
        "/mute": {"model": "loans", "for": "2h", "reason": "x"},
        "/unmute": {"model": "loans"},
        "/note": {"model": "loans", "text": "x"},
        "/undo": {"batch": "first", "events": "1200"},
    }
    foreign = [
        {},
        {"Origin": "null"},
        {"Origin": "http://other.example"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ]
    for path, form in forms.items():
        before = paging.http.get("/api/v1/alerts?model=loans").json()
        for headers in foreign:
            assert paging.http.post(path, data=form, headers=headers).status_code == 403
        assert paging.http.get(path, params=form, headers=OWN_PAGE).status_code == 405
        assert paging.http.get("/api/v1/alerts?model=loans").json() == before
        assert paging.http.post(path, data=form, headers=OWN_PAGE).status_code == 303
        assert paging.http.get("/api/v1/alerts?model=loans").json() != before


def test_a_long_timeline_is_cut_into_pages_that_leave_nothing_out():
    rig, times, seen = Rig(), (FIRST, LAST), []
    for number in range(25):
        rig.time += number % 2
        note = readings.entry("m", "note", str(number), as_datetime(rig.engine.now()))
        rig.engine.alert_log.announce(note)
    for _ in range(7):
        listed, earlier = entries(rig.engine, None, times, 5, EVERYTHING)
        seen += [int(note.message) for note in listed]
        times = FIRST, round(earlier.timestamp() * 1e6) if earlier else FIRST
    assert seen == [*range(25)][::-1]


def test_an_undo_from_the_page_takes_back_no_more_than_it_showed(paging):
    paging.post(json.dumps(with_ks(0.5, model="loans")), batch="first")
    form = {"batch": "first", "events": "1200"}
    assert paging.http.post("/undo", data=form, headers=OWN_PAGE).status_code == 409
    assert paging.report(model="loans", window="all")["results"][0]["positives"] == 400

"""Muting, noting and undoing on the page, in a real Chromium at a phone's width."""

import json
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect

from tests.monitor.rig import with_ks
from tests.programs import wait_for
from tests.render.test_page import MARKUP
from tests.server.test_acting import CONFIG, incidents

pytestmark = pytest.mark.slow


@pytest.fixture
def server(serve):
    server = serve(CONFIG)
    server.post(json.dumps(with_ks(0.5, model="cards-a")), batch="good.csv")
    wrong = [row for name in ("cards-a", "cards-b") for row in with_ks(0.05, model=name)]
    server.post(json.dumps(wrong), batch=MARKUP)
    wait_for(lambda: incidents(server))
    return server


@pytest.fixture
def phone(browser):
    context = browser.new_context(viewport={"width": 360, "height": 740})
    page = context.new_page()
    yield page
    assert not page.evaluate("window.hit")
    context.close()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_an_alert_is_muted_from_where_it_is_shown(server, phone):
    phone.goto(f"{server.url}/?model=cards-a")
    phone.get_by_role("link", name="Mute", exact=True).first.click()
    phone.get_by_label("Reason").fill(MARKUP)
    assert fits(phone)
    phone.get_by_role("button", name="Mute", exact=True).click()
    expect(phone.get_by_text("The check ks of the model 'cards-a' is muted").first).to_be_visible()
    for path in ("/", "/?model=cards-a", "/alerts"):
        phone.goto(server.url + path)
        expect(phone.get_by_text("Muted until").first).to_contain_text(MARKUP)
        assert fits(phone), path
    phone.get_by_role("button", name="End the mute").click()
    expect(phone.get_by_text("is no longer muted")).to_be_visible()
    assert server.http.get("/api/v1/mutes").json() == {"mutes": []}


def test_a_note_is_on_the_timeline_and_on_the_trend(server, phone):
    phone.goto(f"{server.url}/alerts?model=cards-a")
    phone.get_by_text("Add a note").click()
    phone.get_by_role("textbox", name="Note").fill(MARKUP)
    phone.get_by_role("button", name="Add").click()
    expect(phone.get_by_text(MARKUP, exact=True)).to_be_visible()
    wait_for(lambda: "▶ note" in server.http.get("/?model=cards-a").text)
    phone.goto(f"{server.url}/alerts?model=cards-a&to=2020-01-01")
    expect(phone.get_by_text("No alert is on record")).to_be_visible()


def test_a_wrong_file_is_found_shown_and_undone(server, phone):
    phone.goto(f"{server.url}/batches")
    phone.get_by_role("listitem").filter(has_text=MARKUP).get_by_role("link").click()
    expect(phone.get_by_text("This takes back")).to_contain_text("800")
    assert fits(phone)
    assert not incidents(server)[0]["end"]
    phone.get_by_role("button", name="Take them back").click()
    expect(phone.get_by_text("undone")).to_be_visible()
    wait_for(lambda: server.report(model="cards-a")["results"][0]["metrics"]["ks"] == 0.5)
    phone.goto(f"{server.url}/alerts?model=cards-a")
    expect(phone.locator(".state", has_text="undo")).to_be_visible()


def test_a_form_on_another_site_changes_nothing(server, serve, phone):
    elsewhere = f"{serve().url}/-/healthy"
    for path in ("/mute", "/api/v1/mutes"):
        phone.goto(elsewhere)
        fields = "".join(
            f"<input name={it}>" for it in ("check value=ks", "for value=2h", "reason value=x")
        )
        phone.set_content(f"<form method=post action={server.url}{path}>{fields}<button>Go")
        with phone.expect_response(server.url + path) as answer:
            phone.get_by_role("button").click()
        assert answer.value.status == 403
        phone.wait_for_url(server.url + path)  # the answer comes before the page that shows it
    assert server.http.get("/api/v1/mutes").json() == {"mutes": []}


def test_every_link_leads_to_a_page_and_each_alert_to_its_entry_in_the_runbook(server, phone):
    links = set()
    for path in ("/", "/?model=cards-a", "/alerts", "/batches", "/rejections"):
        phone.goto(server.url + path)
        found = phone.locator("a[href]:not([download])").evaluate_all("all => all.map(a => a.href)")
        links.update(found)
    assert urljoin(server.url, "runbook#ks_low") in links
    for link in links:
        answer, anchor = server.http.get(link), link.partition("#")[2]
        assert answer.status_code == 200, link
        assert "json" not in answer.headers["content-type"], link
        assert not anchor or f'id="{anchor}"' in answer.text, link

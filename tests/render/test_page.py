"""The page and the HTML report, in a real Chromium."""

import json
import re
import signal
from datetime import date, timedelta
from html import unescape
from urllib.parse import urljoin

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from streameval import Evaluator
from streameval.render.figures import thinned
from tests.explanations.loans import loans as lender
from tests.monitor.rig import with_ks
from tests.programs import ROOT, Server, run, wait_for

MARKUP = '<img src=x onerror="window.hit=1"></script><b>&amp;"\'</b>'
CONFIG = """
evaluate_every: 200ms
defaults: {segments: [channel]}
models: {card: {higher_is_positive: false}}
"""
loans = pl.read_csv(ROOT / "examples" / "loans.csv")[:3000]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("page"), CONFIG).start()
    first = date.today() - timedelta(days=20)
    days = pl.Series("timestamp", [str(first + timedelta(days=n // 300)) for n in range(3000)])
    dated = loans.with_columns(days)
    server.post(dated.write_ndjson(), model="loans")
    server.post(dated.with_columns(score="points").write_ndjson(), model="card")
    server.post(json.dumps([*with_ks(0.05, channel=MARKUP), {"score": MARKUP}]), model=MARKUP)
    wait_for(lambda: re.search("streameval_events_total.*onerror", server.metrics()))
    yield server
    server.stop(signal.SIGKILL)


@pytest.fixture
def visit(browser):
    """Opens pages. The test fails if one logs an error, runs a name or asks another host."""
    context, faults = browser.new_context(), []

    def open_page(url, expected_errors=False):
        page, own = context.new_page(), "/".join(url.split("/")[:3])
        page.on("pageerror", faults.append)
        page.on("request", lambda r: r.url.startswith(own) or faults.append(r.url))
        if not expected_errors:
            page.on("console", lambda m: m.type == "error" and faults.append(m.text))
        page.goto(url)
        return page

    yield open_page
    assert not any(page.evaluate("window.hit") for page in context.pages)
    context.close()
    assert faults == []


def drawn(page):
    """The kinds of the charts that have a line on the screen."""
    expect(page.locator(".plot:not(:has(.scatterlayer path.js-line))")).to_have_count(0)
    return {each.get_attribute("data-kind") for each in page.locator(".plot").all()}


def shown(page):
    cells = page.locator("[data-show]").all()
    found = {each.get_attribute("data-show"): each.inner_text().replace(",", "") for each in cells}
    return found | {"threshold": page.get_by_label("Type a threshold").input_value()}


@pytest.mark.slow
def test_the_overview_is_worst_first_and_names_stay_text_on_every_page(server, visit):
    page = visit(server.url)
    assert page.locator(".model h2").first.inner_text() == MARKUP
    expect(page.locator(".alert")).to_contain_text("KS is 0.050, below 0.2 since")
    page.get_by_role("link", name="See why").click()
    expect(page.locator(".rejections")).to_contain_text("<img src=x")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("h1")).to_have_text(f"Rejections / {MARKUP}")
    page.get_by_role("link", name="Alerts").click()
    expect(page.locator(".entries")).to_contain_text(MARKUP)
    page.get_by_role("link", name="streameval").click()
    page.get_by_role("link", name=MARKUP).click()
    page.get_by_role("link", name=f"channel = {MARKUP}").click()
    expect(page.locator("h1")).to_have_text(f"Models / {MARKUP} / channel = {MARKUP}")
    assert "ks" in drawn(page)
    assert page.locator("main img").count() == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "column", "sign"), [("loans", "score", 1), ("card", "points", -1)]
)
def test_the_slider_gives_the_true_counts_moves_the_marks_and_is_in_the_link(
    model, column, sign, server, visit
):
    page = visit(f"{server.url}/?model={model}&window=all")
    assert drawn(page) >= {"ks", "roc", "pr", "scores", "trend"}
    thresholds = []
    for keys in ([], ["PageDown", "PageDown", "ArrowLeft"], ["End"]):
        for key in keys:
            page.get_by_label("Threshold", exact=True).press(key)
        cut = shown(page)
        thresholds.append(float(cut["threshold"]))
        flagged = loans.filter(sign * pl.col(column) >= sign * thresholds[-1])["label"]
        tp, positives = flagged.sum(), loans["label"].sum()
        counts = tp, len(flagged) - tp, positives - tp, 3000 - len(flagged) - positives + tp
        assert tuple(int(cut[cell]) for cell in ("tp", "fp", "fn", "tn")) == counts
        assert float(cut["precision"]) == pytest.approx(tp / len(flagged), abs=5e-4)
        mark = page.locator("[data-kind=roc]").evaluate("plot => plot.data.at(-1)")
        assert mark["y"] == [pytest.approx(tp / positives)]
    assert len(set(thresholds)) == 3
    assert shown(visit(page.url)) == shown(page)


@pytest.mark.slow
def test_a_threshold_is_applied_as_given_to_every_figure_and_kept(server, visit):
    def follows(threshold, events=loans):
        flagged = events.filter(pl.col("score") >= threshold)["label"]
        precision = f"{flagged.mean():.3f}" if len(flagged) else "n/a"
        expect(page.locator(".tile", has_text="Precision").locator("b").last).to_have_text(
            precision
        )
        cut = shown(page)
        assert (cut["threshold"], cut["tp"]) == (str(threshold), str(flagged.sum()))

    page = visit(f"{server.url}/?model=loans&window=all#threshold=0.3")
    follows(0.3)
    page.goto(page.url.replace("=0.3", "=0.999"))
    follows(0.999)
    page.get_by_label("Type a threshold").fill("0.25")
    page.get_by_label("Type a threshold").press("Enter")
    follows(0.25)
    page.get_by_role("link", name="channel = web").click()
    follows(0.25, loans.filter(channel="web"))


@pytest.mark.slow
def test_every_badge_agrees_and_the_focus_stays_with_its_model(serve, visit):
    rule = "{metric: ks, window: 24h, min: 0.2, segments: true}"
    server = serve(f"evaluate_every: 200ms\ndefaults: {{segments: [channel], alerts: [{rule}]}}")
    for model, ks in (("first", 0.4), ("second", 0.7)):
        server.post(json.dumps(with_ks(ks, channel="web", sample_weight=1e-5)), model=model)
    page = visit(server.url)
    page.get_by_role("link", name="second").focus()
    server.post(json.dumps(with_ks(0, channel="b" * 200, sample_weight=1e-5)), model="second")
    expect(page.locator(".model .title")).to_have_text(
        [re.compile(r"second\s+critical"), re.compile(r"first\s+ok")]
    )
    page.keyboard.press("Enter")
    expect(page.locator(".title")).to_contain_text(re.compile(r"second\s+critical"))
    expect(page.locator("[aria-current]")).to_have_text("24h")
    expect(page.locator("[data-show=tp]")).to_have_text("0.0014")
    table = page.get_by_role("region", name="Segments")
    assert table.evaluate("each => each.scrollWidth <= each.clientWidth")
    page.get_by_role("link", name="recent").click()
    expect(page.locator(".title")).to_contain_text(re.compile(r"second\s+critical"))
    expect(page.locator(".alert")).to_contain_text("24h, channel = bbb")
    expect(page.locator(".entries")).to_contain_text("KS where channel is 'bbb")


def test_rejections_are_grouped_by_model_and_name_the_line_of_the_file(serve, tmp_path):
    server = serve("evaluate_every: 100ms")
    rows = ["0.5,1"] * 25_000 + ["0.5,maybe"] * 38
    rows[3], rows[24_998] = "", "high,1"
    (tmp_path / "monday.csv").write_text("\n".join(["score,label", *rows]))
    run("send", tmp_path / "monday.csv", "--model", "sent", "--url", server.url)
    server.post('{"score": "x"}\n' * 20, model="never")
    text = server.http.get("/?model=sent").text
    assert re.search(
        r"sent: 1 score_not_finite.*Send each score.*\s.*monday.csv, line 25000,", text
    )
    assert ("sent: 38 label_unknown" in text, "never" in text) == (True, False)
    wait_for(lambda: "20 of 20 recent scores" in server.http.get("/?model=never").text)


@pytest.mark.slow
def test_a_range_of_days_can_be_chosen_and_undefined_says_why(server, visit):
    page = visit(f"{server.url}/?model=card&window=1h")
    expect(page.locator(".lead .tile")).to_have_text("KS n/a there are no labelled events")
    first = date.today() - timedelta(days=20)
    page.get_by_label("From").fill(str(first))
    page.get_by_label("to before").fill(str(first + timedelta(days=2)))
    page.get_by_role("button", name="Show days").press("Enter")
    expect(page.locator(".summary")).to_contain_text(f"{loans[:600]['label'].sum()} positives")
    expect(page.locator("figure", has_text="Calibration")).to_contain_text(
        "n/a: the scores are not"
    )


@pytest.mark.slow
def test_the_page_fits_a_phone_and_follows_the_dark(server, visit):
    for address in ("/", "/?model=loans&window=all"):
        page = visit(server.url + address)
        page.set_viewport_size({"width": 360, "height": 700})
        wait_for(lambda page=page: page.evaluate("document.documentElement.scrollWidth") <= 360)
    plot = page.locator("[data-kind=ks]")
    light = plot.evaluate("plot => plot.layout.paper_bgcolor")
    page.emulate_media(color_scheme="dark")
    wait_for(lambda: plot.evaluate("plot => plot.layout.paper_bgcolor") != light)


@pytest.mark.slow
def test_any_two_periods_of_a_model_can_be_explained_from_its_page(server, visit):
    page = visit(server.url + "/?model=loans&window=all")
    page.get_by_role("link", name="Explain a change").click()
    form = page.get_by_role("form", name="Two periods")
    ago = {"before_from": 20, "before_to": 17, "from": 15, "to": 10}
    asked = {name: str(date.today() - timedelta(days=days)) for name, days in ago.items()}
    for name, day in asked.items():
        form.locator(f"[name={name}]").fill(f"{day}T00:00")
    form.get_by_label("Metric").select_option("roc_auc")
    form.get_by_role("button").click()
    asked |= {"model": "loans", "metric": "roc_auc"}
    found = server.http.get("/api/v1/explanation", params=asked).json()["explanation"]
    expect(page.locator("main")).to_contain_text(found["message"].rpartition("ROC AUC")[2])
    page.set_viewport_size({"width": 360, "height": 700})
    wait_for(lambda: page.evaluate("document.documentElement.scrollWidth") <= 360)


def test_a_wrong_address_is_explained(server):
    answer = server.http.get("/", params={"model": "lones"})
    assert (answer.status_code, "did you mean &#39;loans&#39;" in answer.text) == (404, True)
    assert server.http.get("/", params={"model": "loans", "from": "x"}).status_code == 400
    text = server.http.get("/?model=loans&from=2026-03-01&to=2026-03-01").text
    assert ("the last date is not included" in text, "Show days" in text) == (True, True)
    assert re.search(r"newest prediction is 1[01] days old", server.http.get("/?model=loans").text)


@pytest.mark.slow
def test_the_page_refreshes_in_place_and_says_when_the_server_is_gone(serve, visit):
    server = serve("evaluate_every: 200ms")
    page = visit(server.url, expected_errors=True)
    expect(page.locator("pre")).to_contain_text(f"curl {server.url}/api/v1/events")
    server.post(loans[:1000].write_ndjson())
    page.get_by_role("link", name="default").click()
    drawn(page)
    slider = page.get_by_label("Threshold", exact=True)
    slider.press("PageDown")
    place = page.evaluate("scrollY"), shown(page)["threshold"]
    server.post(loans[1000:].write_ndjson())
    expect(page.locator(".summary")).to_contain_text(f"{loans['label'].sum()} positives")
    expect(slider).to_be_focused()
    assert shown(page)["threshold"] == place[1]
    assert page.evaluate("scrollY") > 0 or place[0] == 0
    expect(slider).to_be_in_viewport()

    server.stop()
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    server.start()
    expect(page.locator("#gone")).to_be_hidden()


@pytest.mark.slow
@pytest.mark.parametrize("command", ["evaluate", "compare", "report"])
def test_the_report_is_one_file_with_the_verdict_first(command, server, visit, tmp_path):
    data = loans.rename({"challenger": MARKUP}).with_columns(channel=pl.lit(MARKUP))
    data.write_csv(tmp_path / "data.csv")
    arguments = {
        "evaluate": ["data.csv", "--model", MARKUP, "--segment", "channel", "--every", "500"],
        "compare": ["data.csv", "--score", "score", "--score", MARKUP],
        "report": ["--url", server.url, "--model", MARKUP, "--window", "recent"],
    }[command]
    done = run(command, *arguments, "--html", "out.html", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["results"][0]["curves"] is None, done.stderr
    page = visit((tmp_path / "out.html").as_uri())
    headings = page.locator("h2").all_inner_texts()
    assert headings[:2] + headings[-2:] == ["Verdict", "What was judged", "Evidence", "Definitions"]
    expect(page.locator("h1")).to_contain_text(MARKUP)
    assert drawn(page) >= ({"rocs", "prs"} if command == "compare" else {"roc", "pr"})
    assert page.locator("main img").count() == 0
    page.emulate_media(media="print")
    widths = "all => all.map(each => each.scrollWidth - each.clientWidth)"
    assert set(page.locator(".scroll").evaluate_all(widths)) == {0}


def test_a_thinned_curve_keeps_its_ks_point():
    chance, evaluator = np.random.default_rng(0), Evaluator()
    labels = chance.random(50_000) < 0.1
    evaluator.update_many(labels, labels + chance.normal(size=50_000))
    result = evaluator.result(curves=True)
    rows = thinned(result.curves)
    assert len(rows) < 500 < len(result.curves.gap)
    assert np.take(result.curves.gap, rows).max() == result.metrics["ks"]


@pytest.mark.slow
def test_why_stands_under_the_alert_and_segments_are_ranked_and_have_their_trends(serve, visit):
    server = serve(
        "evaluate_every: 200ms\n"
        "defaults: {segments: [channel], features: [income], windows: {now: {last: 4000}},\n"
        "  alerts: [{metric: ks, window: now, min: 0.45}]}"
    )
    for days, broken in ((2, False), (1, True)):
        frame = lender(4000, days, broken=broken, first=4000 * days).with_columns(
            pl.col("channel").replace("broker", MARKUP),
            timestamp=pl.lit(str(date.today() - timedelta(days=days))),
        )
        server.post(frame.write_ndjson(), model="m")
    page = visit(f"{server.url}/?model=m")
    why = page.locator(".alerts + .group > .why")
    expect(why).to_contain_text(f"income is stuck at 0 where channel is '{MARKUP[:20]}")
    before, after = (each.bounding_box()["width"] for each in why.locator("dd i").all()[:2])
    assert after < 0.7 * before
    first = page.get_by_role("region", name="by their part in the change").locator("tbody tr").first
    expect(first).to_contain_text(re.compile(r"onerror.*-0\.\d+\s*(9\d|100)%", re.DOTALL))
    first.get_by_role("link").click()
    by_day = page.locator("figure", has_text="KS and AUC by day").locator(".plot")
    ks = next(
        t["y"]
        for t in json.loads(by_day.get_attribute("data-figure"))[0]
        if "KS" in t.get("hovertemplate", "")
    )
    own = frame.filter(channel=MARKUP)
    evaluator = Evaluator()
    evaluator.update_many(own["label"], own["score"])
    assert ks[0] > 0.45
    assert ks[1] == pytest.approx(evaluator.result().metrics["ks"], abs=0.01)


def test_a_model_with_no_fields_has_no_panel_under_its_alert(serve):
    server = serve("evaluate_every: 50ms")
    server.post(json.dumps(with_ks(0.05)), model="m")
    text = server.http.get("/", params={"model": "m"}).text
    assert "alert critical" in text
    assert "<h2>Why" not in text


def true_positives(threshold):
    return str(loans.filter(pl.col("score") >= float(threshold))["label"].sum())


@pytest.mark.slow
def test_the_box_follows_the_slider_and_reset_after_its_own_number_is_retyped(server, visit):
    page = visit(f"{server.url}/?model=loans&window=all")
    box = page.get_by_label("Type a threshold")
    for leave in (
        lambda: page.get_by_label("Threshold", exact=True).press("PageUp"),
        page.get_by_role("button", name="Reset").click,
    ):
        held = box.input_value()
        box.press("ControlOrMeta+a")
        box.press_sequentially(held)
        leave()
        expect(box).not_to_have_value(held)
        # The count is marked as approximate until the monitor has answered.
        wait_for(lambda: (cut := shown(page))["tp"] == true_positives(cut["threshold"]))


@pytest.mark.slow
def test_a_threshold_in_the_query_is_shown_outlasts_an_empty_window_and_can_be_reset(server, visit):
    def shows(threshold):
        expect(page.get_by_label("Type a threshold")).to_have_value(threshold)
        expect(page.locator("[data-show=tp]")).to_have_text(true_positives(threshold))
        recall = int(true_positives(threshold)) / loans["label"].sum()
        expect(page.locator(".tile", has_text="Recall").locator("b")).to_have_text(f"{recall:.3f}")

    page = visit(f"{server.url}/?model=loans&window=all&threshold=0.3")
    shows("0.3")
    page.get_by_role("link", name="1h").click()
    expect(page.locator(".lead .tile")).to_contain_text("no labelled events")
    page.wait_for_load_state()
    page.get_by_role("link", name="all", exact=True).click()
    shows("0.3")
    page.goto(f"{server.url}/?model=loans&window=all&threshold=0.2")
    page.get_by_role("button", name="Reset").click()
    shows("0.5")


def states(server, **query):
    """The states in a page's heading, of the model as a whole, and on its windows' tabs."""
    text = server.http.get("/", params={"model": "m", **query}).text
    heading = re.search(r'</h1>\s*<span class="state[^>]*>(.*?)<', text)[1]
    whole = re.search(r'as a whole</a> is now\s*<span class="state[^>]*>(.*?)<', text)
    return heading, whole and whole[1], re.findall(r'<a class="(\w+)" href="\?', text)


def test_a_segment_or_past_days_have_their_own_state_beside_the_models(serve):
    rule = "{metric: ks, window: 24h, min: 0.4, segments: true}"
    server = serve(f"evaluate_every: 50ms\ndefaults: {{segments: [channel], alerts: [{rule}]}}")
    day = date.today() - timedelta(days=40)
    events = with_ks(0.7, channel="web", timestamp=str(day)) + with_ks(0.7, channel="web")
    server.post(json.dumps(events + with_ks(0, 1000, channel="shop")), model="m")
    wait_for(lambda: "critical" in server.http.get("/").text)
    web, shop = ({"segment": "channel", "value": value} for value in ("web", "shop"))
    assert states(server, window="24h") == ("critical", None, ["critical"])
    assert states(server, window="24h", **web) == ("ok", "critical", [])
    assert states(server, window="all", **web) == ("no alert set", "critical", [])
    assert states(server, window="24h", **shop) == ("critical", "critical", ["critical"])
    past = {"from": day - timedelta(days=1), "to": day + timedelta(days=2)}
    assert states(server, **past)[:2] == ("ok", "critical")


def test_a_class_has_its_own_state_beside_the_models(serve):
    rule = "{metric: recall, window: all, min: 0.8, classes: true}"
    server = serve(f"evaluate_every: 50ms\ndefaults: {{classes: [a, b, c], alerts: [{rule}]}}")
    answers = {"a": [0.8, 0.1, 0.1], "b": [0.1, 0.8, 0.1], "c": [0.1, 0.8, 0.1]}
    events = [{"score": scores, "label": label} for label, scores in answers.items()]
    server.post(json.dumps(events * 200), model="m")
    assert states(server, window="all", **{"class": "a"}) == ("ok", "critical", [])
    assert states(server, window="all", **{"class": "c"})[:2] == ("critical", "critical")


@pytest.mark.slow
def test_rejections_have_a_page_that_their_alert_and_its_message_lead_to(serve, webhook):
    server = serve(
        f"evaluate_every: 100ms\nnotify: [{{url: 'json://{webhook.address}', wait: 0s}}]"
    )
    server.post('{"score": "x"}\n' * 20, model="a & b")
    wait_for(lambda: webhook.got)
    address = "rejections?model=a+%26+b"
    assert f"{server.url}/{address}" in str(webhook.got)
    for number in range(40):
        server.post('{"score": "x"}', model=f"model{number}")
    assert f'href="{address}"' in server.http.get("/").text
    followed = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    text = server.http.get(f"/{address}", headers=followed).text
    assert ("a &amp; b: 20 score_not_finite" in text, "model7" in text) == (True, False)
    assert server.http.get("/rejections").text.count(" score_not_finite.</strong>") == 41


@pytest.mark.slow
def test_every_link_but_that_to_the_gauges_leads_to_a_page(serve):
    server = serve("evaluate_every: 100ms\ndefaults: {segments: [channel]}")
    server.post(json.dumps([*with_ks(0.05, channel="web"), *[{"score": "x"}] * 20]), model="m")
    wait_for(lambda: "The whole record" in server.http.get("/?model=m").text)
    seen, waiting = {f"{server.url}/metrics"}, {f"{server.url}/"}
    while waiting:
        seen.add(address := waiting.pop())
        answer = server.http.get(address)
        assert answer.headers["content-type"].startswith("text/html"), address
        found = map(unescape, re.findall(r'<a [^>]*href="([^"#]+)', answer.text))
        waiting |= {urljoin(address, link) for link in found if "://" not in link} - seen
    assert "KS is 0.05" in server.http.get("/alerts?model=m").text
    assert f"{server.url}/alerts?model=m" in seen

"""The HTML report on A4, read back from the PDF."""

import re

import polars as pl
import pytest
from pypdf import PdfReader

from tests.cli.scorecards import FLAGS, book
from tests.monitor.rig import with_ks
from tests.programs import run

pytestmark = pytest.mark.slow

BOXES = "all => all.map(each => each.getBoundingClientRect().toJSON())"


@pytest.fixture(scope="module")
def widest(tmp_path_factory):
    """Thirteen months, with every column that the table of periods can have."""
    folder = tmp_path_factory.mktemp("report")
    book(12_000, 2024, seed=9).write_csv(folder / "dev.csv")
    unlabelled = book(24_000, 2026)[:1500].with_columns(label=None)
    frames = book(24_000, broken=range(8, 13)), unlabelled
    pl.concat(frames, how="vertical_relaxed").write_csv(folder / "now.csv")
    run("evaluate", "dev.csv", *FLAGS, "--save-reference", "ref.json", cwd=folder)
    more = "--reference ref.json --every month --amount loan --max-fpr 0.05 --group user"
    done = run("evaluate", "now.csv", *FLAGS, *more.split(), "--html", "out.html", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "out.html"


@pytest.mark.parametrize("width", [600, 1400])
def test_it_prints_whole_from_any_window(widest, browser, width, tmp_path):
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.goto(widest.as_uri())
    page.wait_for_function("[...document.querySelectorAll('.plot')].every(each => each.data)")
    drawn = page.locator(".plot .main-svg:first-child").evaluate_all(BOXES)
    page.pdf(path=tmp_path / "out.pdf", format="A4")
    first, *rest = (
        " ".join(p.extract_text().split()) for p in PdfReader(tmp_path / "out.pdf").pages
    )
    for part in ("Discrimination", "Calibration", "Stability", "No event was rejected"):
        assert part in first
    assert rest[0].startswith("Development and now")
    (periods,) = (each for each in rest if "By period" in each)
    assert "alert change" in periods
    assert "AUC fell" in periods

    page.set_viewport_size({"width": 703, "height": 800})  # A4, less its margins
    page.emulate_media(media="print")
    cards = page.locator("figure:has(.plot)").evaluate_all(BOXES)
    assert len(cards) == 5
    assert all(plot["width"] <= card["width"] for plot, card in zip(drawn, cards, strict=True))


def test_ticks_name_periods_and_keys_differ_without_colour(widest, browser):
    page = browser.new_page()
    page.goto(widest.as_uri())
    ticks = page.locator("[data-kind=trend] .xtick")
    ticks.first.wait_for()
    assert ticks.all_text_contents()[:2] == ["2025-01", "2025-03"]
    keys = page.locator("figure:has([data-kind=ks]) .legend line").all()
    assert len({each.get_attribute("stroke-dasharray") for each in keys}) == 2


@pytest.mark.parametrize("source", ["file", "monitor"])
def test_several_models_get_a_summary_and_then_each_starts_a_page(source, browser, serve, tmp_path):
    quality = {"cards": 0.6, "loans": 0.0, "mortgages": 0.5}
    events = pl.DataFrame([row for name, ks in quality.items() for row in with_ks(ks, model=name)])
    if source == "file":
        events.write_csv(tmp_path / "three.csv")
        run("evaluate", "three.csv", "--html", "out.html", cwd=tmp_path)
    else:
        server = serve()
        server.post(events.write_ndjson())
        run("report", "--url", server.url, "--html", "out.html", cwd=tmp_path)
    page = browser.new_page()
    page.goto((tmp_path / "out.html").as_uri())
    page.pdf(path=tmp_path / "out.pdf", format="A4")
    first, *rest = (
        " ".join(p.extract_text().split()) for p in PdfReader(tmp_path / "out.pdf").pages
    )
    assert "Summary" in first
    for name, ks in quality.items():
        colour = "green" if ks else "red"
        assert re.search(rf"{name} \w+ {0.5 + ks / 2:.3f} {ks:.3f} \W*{colour}", first)
    assert [text.split()[0] for text in rest if text.split()[1] == "Verdict"] == [*quality]

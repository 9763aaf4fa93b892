"""The manual's examples run, and its tables agree with the code."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml

import streameval
from streameval.cli import app
from streameval.config import AlertRule, Config, Fields, Limits, ModelConfig, Window, parse
from streameval.config.load import _NOT_KEYS
from streameval.events.values import REASONS
from streameval.render.prometheus import NAMES
from streameval.results import Result
from streameval.stats.metrics import CLASS_METRICS, METRICS
from tests.programs import ROOT, environment, program, run, wait_for

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "deploy" / "README.md"])
PAGES.append(ROOT / "streameval" / "render" / "runbook.md")
ADDRESS = "127.0.0.1:8642"


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text())


def table(page, heading):
    """The rows of the first table under a heading, by the names in their first column."""
    text = (ROOT / "docs" / page).read_text().partition(f"# {heading}\n")[2]
    rows = re.search(r"(?m)(^\|.*\n)+", text)[0].splitlines()[2:]
    cells = [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows]
    return {name: rest for first, *rest in cells for name in re.findall("`(.+?)`", first)}


def shell(script, server):
    """Beside a running monitor, which takes the place of the one that the page starts."""
    program("curl")
    examples = server.folder / "examples"
    examples.exists() or examples.symlink_to(ROOT / "examples")
    script = re.sub(r"(?m)^streameval serve.*", "", script)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script.replace(ADDRESS, f"127.0.0.1:{server.port}")],
        cwd=server.folder,
        env=environment({"PATH": path, "STREAMEVAL_URL": server.url}),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("command", ["serve", pytest.param("demo", marks=pytest.mark.slow)])
def test_the_readme_gives_the_gauges_that_it_shows(command, serve):
    server = serve("evaluate_every: 100ms", command=[command])
    _, curl, files = blocks("README.md", "sh")
    (gauges,) = blocks("README.md", "text")
    assert shell(curl, server).endswith(gauges)
    assert re.search("(?s)KS fell.*challenger is better", shell(files, server))


def followed(page, cause, serve):
    """Follows a guide. Gives the output of each step from the third on, and the pack."""
    server = serve()
    server.stop()
    (config,), (files, look, *steps) = blocks(page, "yaml"), blocks(page, "sh")
    assert count_of_settings(yaml.safe_load(config)) < 15  # and one more, for a receiver
    shell(files.splitlines()[-1].replace("../", ""), server)
    (server.folder / "config.yaml").write_text(config)
    outputs = [shell(look, server)]
    server.start()
    *steps, pack = (f"exec 2>&1\n{step}" for step in steps)
    outputs += (shell(step, server) for step in steps)
    wait_for(lambda: causes(server) == [cause])
    wait_for(lambda: leading(server, "dt") != "KS")  # but the metric that alerts
    assert float(leading(server, "b")) > 0
    shell(pack, server)
    printed = " ".join("".join(outputs).split())
    for line in "".join(blocks(page, "text")).splitlines():
        assert re.search(re.escape(" ".join(line.split())).replace(r"\.\.\.", ".*"), printed)
    return outputs, (server.folder / "pack.html").read_text()


def count_of_settings(config):
    (model,) = config["models"].values()
    return len(config["fields"]) + len(model)


def leading(server, tag):
    """The title or the figure that leads the model's card."""
    return re.search(rf'(?s)class="lead">.*?<{tag}>(.*?)<', server.http.get("/").text)[1]


def causes(server):
    incidents = server.http.get("/api/v1/incidents").json()["incidents"]
    return [incident["cause"]["field"] for incident in incidents if incident["cause"]]


@pytest.mark.slow
def test_the_lenders_guide_goes_as_it_says(serve):
    (development, book, *_), pack = followed("docs/lender.md", "income", serve)
    assert re.search("green +Calibration", development)
    assert re.search("matured .* ok", book)
    assert all(words in pack for words in ("development.json", "Vintages", "scored again"))
    assert re.search("Green: discrimination, calibration", pack)
    assert re.search("(Red|Amber): [^.]*stability", pack)


@pytest.mark.slow
def test_the_payments_guide_goes_as_it_says(serve):
    (file, history, *_), pack = followed("docs/payments.md", "distance", serve)
    assert all(words in file for words in ("Amount recall", "Recall at max FPR"))
    assert re.search("matured .* ok", history)
    assert all(words in pack for words in ("country = DE", "Vintages", "rolled back"))
    assert "Red: stability" in pack


@pytest.mark.slow
def test_the_model_with_classes_goes_as_its_page_says(serve):
    server = serve(blocks("docs/classes.md", "yaml")[0])
    posted, files = (shell(each, server) for each in blocks("docs/classes.md", "sh"))
    assert re.search(r"abuse +ok +1 ", posted)
    assert "KS of the class 'bug' fell" in files
    assert "channel is 'chat'" in " ".join(files.split())


@pytest.mark.slow
def test_the_explanation_is_the_one_that_its_page_shows():
    (text,) = blocks("docs/explain.md", "text")
    done = run("explain", ROOT / "examples/loans.csv", "--split", "2026-05-01")
    assert " ".join(done.stdout.split()).startswith(" ".join(text.split()))


@pytest.mark.slow
def test_the_commands_of_the_manual_run(serve):
    server = serve("defaults: {retention: 100y}")
    pages = (
        "api",
        "configuration",
        "files",
        "metrics",
        "sources",
        "kept-events",
        "drift",
        "explain",
        "alerts",
        "operations",
    )
    script = "".join(block for page in pages for block in blocks(f"docs/{page}.md", "sh"))
    assert script.count("\n") > 12
    shell(script, server)
    left = {result["model"]: result for result in server.report(window="all")["results"]}
    assert set(left) == {"credit", "fraud"}  # the other has been reset
    assert left["fraud"]["unlabelled"] == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    ["docs/python.md", "docs/explain.md", "docs/classes.md"],
)
def test_the_python_of_the_manual_runs(page, serve, tmp_path, monkeypatch, any_river):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    code = "\n".join(blocks(page, "python"))
    assert "assert" in code
    if ADDRESS in code:
        code = code.replace(ADDRESS, f"127.0.0.1:{serve().port}")
    exec(code, {})


def test_every_configuration_in_the_manual_is_valid(tmp_path):
    evaluator = streameval.Evaluator()
    evaluator.update_many([0] * 99 + [1, 0] + [1] * 50 + [0] * 60 + [1] * 90, range(301))
    (tmp_path / "credit.json").write_bytes(evaluator.reference())
    scorecard = streameval.Evaluator(points=(600, 20, 20), grades=[580, 600, 620, 640])
    scorecard.update_many([1, 0] * 99, range(198))
    (tmp_path / "development.json").write_bytes(scorecard.reference())
    found = [yaml.safe_load(each) for page in PAGES for each in blocks(page, "yaml")]
    ours = [each for each in found if set(each) & set(Config.__struct_fields__)]
    assert len([parse(each, tmp_path) for each in ours]) > 6


@pytest.mark.parametrize(
    ("heading", "kind", "example"),
    [
        ("Top level", Config, lambda given: parse(given)),
        ("Settings of a model", ModelConfig, lambda given: parse({"defaults": given}).defaults),
        ("Fields", Fields, lambda given: parse({"fields": given}).fields),
        ("Limits", Limits, lambda given: parse({"limits": given}).limits),
        ("Windows", Window, None),
        ("Alerts", AlertRule, None),
    ],
)
def test_the_tables_of_settings_have_every_key_with_its_true_default(heading, kind, example):
    rows = table("configuration.md", heading)
    derived = {*_NOT_KEYS} if kind is ModelConfig else {"patterns"}
    assert set(rows) == set(kind.__struct_encode_fields__) - derived
    if example:
        stated = {k: re.fullmatch("`([^`]+)`", cells[0]) for k, cells in rows.items()}
        assert example({k: yaml.safe_load(v[1]) for k, v in stated.items() if v}) == example({})


def test_the_tables_of_the_api_are_whole():
    assert tuple(table("api.md", "Rejections")) == tuple(REASONS)
    assert set(table("api.md", "The Report")) == set(Result.__struct_fields__)
    series = table("api.md", "Prometheus series")
    names = {name for name in series if "<" not in name} | {*METRICS, *CLASS_METRICS}
    names |= {f"{m}_{end}" for m in METRICS if METRICS[m].interval for end in ("lower", "upper")}
    by_segment = {*re.findall("`(.+?)`", series["segment_<name>"][-1]), *(names - set(series))}
    names |= {f"segment_{name}" for name in by_segment}
    by_class = [name for name, each in METRICS.items() if not each.setting]
    by_class += re.findall("`(.+?)`", series["class_<name>"][-1])
    names |= {f"class_{name}" for name in by_class}
    assert {f"streameval_{name}" for name in names} == set(NAMES)


def test_every_flag_and_exported_name_is_in_the_manual():
    text = "".join(page.read_text() for page in PAGES)
    commands = typer.main.get_command(app).commands
    flags = {flag for each in commands.values() for option in each.params for flag in option.opts}
    public = [*commands, *(flag for flag in flags if flag.startswith("--")), *streameval.__all__]
    assert [name for name in public if not re.search(rf"{name}\b", text)] == []


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            titles = re.findall("(?m)^#+ (.*)", target.read_text()) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []

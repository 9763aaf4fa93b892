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
from tests.programs import ROOT, environment, program, run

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
    _, curl, explain, decide = blocks("README.md", "sh")
    (gauges,) = blocks("README.md", "text")
    assert shell(curl, server).endswith(gauges)
    assert "KS fell" in shell(explain, server)
    assert "challenger is better" in shell(decide, server)


@pytest.mark.slow
def test_the_scorecard_goes_as_its_page_says(serve):
    page = "docs/scorecard.md"
    (config,), (live, alert) = blocks(page, "yaml"), blocks(page, "text")
    assert parse(yaml.safe_load(live)).defaults.blocks
    look, save, *rest = blocks(page, "sh")
    server = serve()
    file, _ = shell(look, server), shell(save, server)
    server.stop()
    for name in ("config.yaml", "scorecard.yaml"):
        (server.folder / name).write_text(config)
    server.start()
    _, scored, early, late, review, from_file = (shell(each, server) for each in rest)
    assert re.search("2026-04.*ok.*\n.*2026-05.*warning", file)
    assert "no verdict" in scored
    assert not re.search("critical|warning|no verdict", early)
    assert re.search(re.escape(alert.strip()).replace(r"\.\.\.", ".*"), late)
    assert "channel = broker: KS is" in review
    assert re.search("red +Discrimination", review)
    assert "AUC fell in 2026-05." in " ".join(from_file.split())
    why = (server.folder / "review.html").read_text().partition("<h2>Why it fell</h2>")[2]
    assert "KS fell where channel is &#39;broker&#39;" in why


@pytest.mark.slow
def test_the_fraud_model_goes_as_its_page_says(serve):
    server = serve(*blocks("docs/fraud.md", "yaml"))
    *_, file = (shell(each, server) for each in blocks("docs/fraud.md", "sh"))
    assert "Recall at max FPR" in file
    (result,) = server.report(window="1h")["results"]
    assert (result["metrics"]["amount_recall"], result["confusion"]["tn"]) == (1, 100)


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
        "serving",
        "late-labels",
        "kept-events",
        "reference",
        "explain",
        "incidents",
        "operations",
    )
    lines = "".join(each for page in pages for each in blocks(f"docs/{page}.md", "sh")).splitlines()
    local = [line for line in lines if not re.search("benchmarks|monitor.example", line)]
    assert len(local) > 12
    shell("\n".join(local), server)
    (left,) = server.report(window="all")["results"]  # the others have been reset
    assert (left["model"], left["unlabelled"]) == ("fraud", 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    ["docs/python.md", "docs/reference.md", "docs/explain.md", "docs/classes.md"],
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
    scorecard = streameval.Evaluator(higher_is_positive=False)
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

import pytest

from tests.programs import ROOT, run
from tests.server.asking import refusal


def test_the_shipped_configuration_is_valid():
    finished = run("check-config", cwd=ROOT)
    assert finished.returncode == 0
    assert "the last 10,000 labelled events; alert if ks is below 0.2 or above" in finished.stdout


def test_a_delayed_window_is_put_in_words_and_no_state_is_made(tmp_path):
    (tmp_path / "a.yaml").write_text(
        'models: {"a\\e[2J": {label_timeout: 180d, windows: {matured: {span: 30d, delay: 90d}},'
        " alerts: [{metric: ks, window: matured, min: 0.3}]}}"
    )
    assert run("check-config", "a.yaml", cwd=tmp_path).stdout.splitlines()[1:3] == [
        "a\\x1b[2J:",
        "  matured: predictions made 120d to 90d ago; alert if ks is below 0.3",
    ]
    assert [path.name for path in tmp_path.iterdir()] == ["a.yaml"]


@pytest.mark.slow
def test_a_missing_or_bad_file_is_one_line_with_the_mend(tmp_path):
    assert "cannot read config.yaml" in refusal(run("check-config", cwd=tmp_path))
    (tmp_path / "config.yaml").write_text("defaults: {treshold: 0.4}")
    line = refusal(run("check-config", cwd=tmp_path))
    assert "defaults.treshold: unknown key; did you mean 'threshold'?" in line


def test_a_delay_past_the_label_timeout_and_minutes_for_months_stand_out(cli):
    windows = "{late: {span: 30d, delay: 2y}, short: {span: 2m, delay: 1m}}"
    out = cli("check-config", "c", c=f"defaults: {{windows: {windows}, alerts: []}}").out
    assert out.count("over label_timeout") == 1
    assert "3 min to 1 min ago" in out


def test_the_file_can_be_named_as_it_is_for_serve(cli):
    positional = cli("check-config", "a", a="defaults: {alerts: []}", b="")
    assert positional.out.startswith("a is valid")
    assert cli("check-config", "--config", "a") == positional
    both = cli("check-config", "a", "--config", "b")
    assert (both.status, both.out) == (2, "")
    assert "one at a time" in both.err


def test_challengers_and_sources_are_listed_without_a_password(cli):
    settings = """
models: {old: {}, new: {challenges: old}}
sources:
  - {type: file, path: "logs/*.csv", model: old}
  - {type: kafka, brokers: "127.0.0.1:1", topics: [a, b]}
  - {type: sql, url: "postgresql+psycopg://u:hidden@127.0.0.1:1/d", query: select 1, cursor: at}
"""
    out = cli("check-config", "c", c=settings).out
    assert "new:\n  challenges 'old'\n" in out
    assert "sources[0]: the files logs/*.csv, for 'old'\nsources[1]: the topics a, b\n" in out
    assert "sources[2]: a query every 1 min, in the order of 'at'" in out
    assert "hidden" not in out

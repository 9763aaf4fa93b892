import signal

import pytest

from tests.programs import run
from tests.server.asking import PAIR, counts, refusal


@pytest.mark.slow
def test_a_running_monitor_is_found_by_its_state_or_its_address(serve):
    server = serve()
    for model in ("..", "x", "a/b?é", "kept"):
        server.post(PAIR, model=model)
    assert run("reset", "--model", "..", cwd=server.folder).returncode == 0
    elsewhere = {"STREAMEVAL_URL": "not an address:"}
    assert run("reset", "--model", "x", "--config", server.config, env=elsewhere).returncode == 0
    assert run("reset", "--model", "a/b?é", "--url", server.url).returncode == 0
    assert {each["model"] for each in server.report()["results"]} == {"kept"}
    assert "did you mean 'kept'" in refusal(run("reset", "--model", "kep", "--url", server.url))


@pytest.mark.slow
def test_a_change_of_meaning_stops_start_up_until_an_offline_reset(serve):
    server, event = serve("models: {turned: {keep_events: false}}"), '{"id": 1, "score": 0.5}'
    for model in ("turned", "kept"):
        server.post(event, model=model)
    server.stop(signal.SIGKILL)
    server.config.write_text("models: {turned: {higher_is_positive: false}}")
    line = refusal(run("serve", "--listen", "127.0.0.1:0", cwd=server.folder))
    assert "streameval reset --model 'turned'" in line
    assert "'turned'?" in refusal(run("reset", "--model", "turn", "--config", server.config))
    assert run("reset", "--model", "turned", "--config", server.config).returncode == 0
    server.start()
    assert (counts(server, "turned"), counts(server, "kept")) == ((0, 0, 0), (0, 0, 1))
    assert server.post(event, model="turned").json()["accepted"] == 1


def test_a_folder_without_state_is_refused_and_left_empty(tmp_path):
    assert "no state in" in refusal(run("reset", "--model", "m", "--state-dir", tmp_path))
    assert not list(tmp_path.iterdir())

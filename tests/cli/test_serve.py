import os
import signal
import socket
import subprocess
from contextlib import suppress

import pytest

from tests.programs import STREAMEVAL, environment, run, wait_for
from tests.server.asking import PAIR, answer, connect, counts, gauge, post_once, refusal, upload


@pytest.mark.slow
def test_events_ids_and_keys_outlive_a_stop_and_a_kill(serve):
    server, body = serve(), PAIR + '{"id": "a", "score": 0.9}'
    first = post_once(server, body, "key").json()
    for how, status in ((signal.SIGKILL, -9), (signal.SIGTERM, 0)):
        assert server.stop(how) == status
        server.start()
        assert post_once(server, body, "key").json() == first
        assert post_once(server, PAIR, "key").status_code == 409
    server.post('{"id": "a", "label": 1}')
    assert counts(server) == (2, 1, 0)
    assert server.stop(signal.SIGINT) == 0
    assert "Traceback" not in server.log


def stop_during_upload(server):
    def is_closed():
        with suppress(ConnectionError), connect(server):
            return False
        return True

    connection = upload(server, len(PAIR), "default")
    server.process.terminate()
    wait_for(is_closed)
    return connection


@pytest.mark.slow
def test_a_stop_answers_the_request_under_way(serve):
    server = serve()
    with stop_during_upload(server) as connection:
        connection.sendall(PAIR.encode())
        assert answer(connection)[0] == 200
    assert server.process.wait(60) == 0


@pytest.mark.slow
def test_a_stalled_upload_does_not_spoil_a_stop(serve):
    server = serve()
    with stop_during_upload(server):
        assert server.process.wait(60) == 0
    assert "Traceback" not in server.log


def test_signals_during_start_up_wait_for_it(tmp_path):
    os.mkfifo(config := tmp_path / "config.yaml")
    command = [*STREAMEVAL, "serve", "--listen", "127.0.0.1:0"]
    process = subprocess.Popen(command, cwd=tmp_path, env=environment())
    try:
        with config.open("w"):  # returns once the server is reading its configuration
            config.unlink()
            process.send_signal(signal.SIGHUP)
            process.terminate()
        assert process.wait(60) == 0
    finally:
        process.kill()


@pytest.mark.slow
def test_a_reload_takes_a_good_file_and_keeps_the_old_one_otherwise(serve):
    server = serve("evaluate_every: 1h")
    server.post(PAIR)

    def reload(text):
        before, evaluated = len(server.log), gauge(server, "last_evaluation_timestamp_seconds")
        server.config.write_text(f"evaluate_every: 1h\n{text}") if text else server.config.unlink()
        server.process.send_signal(signal.SIGHUP)
        wait_for(lambda: gauge(server, "last_evaluation_timestamp_seconds") != evaluated)
        return gauge(server, "config_reload_success"), server.log[before:]

    good = "defaults: {threshold: 0.9, windows: {recent: {last: 10000}, all: {}, new: {span: 2h}}}"
    for text, success, words in (
        (good, 1, "'24h' is dropped"),
        ("defaults: {treshold: 0.1}", 0, "did you mean 'threshold'"),
        ("defaults: {positive: 0, negative: 1}", 0, "streameval reset"),
        (None, 0, "cannot read config.yaml"),
        (f"{good}\nstate_dir: other", 1, "state_dir has changed"),
    ):
        gauged, logged = reload(text)
        assert (gauged, words in logged) == (success, True), logged
        wait_for(lambda: not gauge(server, "rebuilding", model="default"))
        confusion = server.report(window="all")["results"][0]["confusion"]
        assert (confusion["threshold"], confusion["fn"]) == (0.9, 1)
        assert counts(server, window="new") == (1, 1, 0)


def test_a_taken_port_is_one_line_and_makes_no_state(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        line = refusal(run("serve", "--listen", address, cwd=tmp_path))
    assert f"{address}: address already in use" in line
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_second_monitor_on_one_state_is_refused_and_the_first_goes_on(serve):
    server = serve()
    assert "another monitor" in refusal(run("serve", "--listen", "127.0.0.1:0", cwd=server.folder))
    assert server.post(PAIR).status_code == 200


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("tls: {cert: config.yaml, key: config.yaml}", "not a PEM certificate"),
        ("state_dir: config.yaml", "cannot use the state folder"),
    ],
)
def test_a_start_that_cannot_work_is_one_line(tmp_path, config, words):
    (tmp_path / "config.yaml").write_text(config)
    assert words in refusal(run("serve", "--listen", "127.0.0.1:0", cwd=tmp_path))

"""What becomes of a client's queue when its process ends, in scripts and in real web servers."""

import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from uuid import uuid4

import httpx
import pytest

from tests.programs import Server, environment, wait_for

LONG = 60
# Waits of an hour: a test ends only if the exit cuts them short, and nothing leaves before it.
PATIENT = """
import os, sys
from streameval.client import Client, outbox
outbox.WAIT_SECONDS = outbox._SILENT_SECONDS = outbox._LINGER_SECONDS = 3600
"""
APP = """
import asyncio, functools

client = functools.cache(Client)
if os.environ.get("EAGER"):
    client()

def observe():
    client().observe(model=os.environ.get("MODEL"), score=0.9, label=1)

def wsgi(environ, start_response):
    observe()
    start_response("200 OK", [])
    return []

async def asgi(scope, receive, send):
    if scope["type"] == "lifespan":
        for step in ("startup", "shutdown"):
            await receive()
            if step == "shutdown":
                observe()
            open(f"started-{os.getpid()}", "w").close()
            await send({"type": f"lifespan.{step}.complete"})
    else:
        await asyncio.to_thread(observe)
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body"})
"""
UVICORN = "uvicorn app:asgi --fd {fd} --log-level warning"
GUNICORN = "gunicorn --bind fd://{fd} --no-control-socket"
HOSTS = {
    "uvicorn": (UVICORN, {"EAGER": "1"}),
    "uvicorn, client made in a thread": (UVICORN, {}),
    "uvicorn workers": (f"{UVICORN} --workers 2", {"EAGER": "1"}),
    "gunicorn": (f"{GUNICORN} app:wsgi --preload --max-requests 4", {"EAGER": "1"}),
    "uvicorn in gunicorn": (f"{GUNICORN} app:asgi -k uvicorn.workers.UvicornWorker", {}),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("exit")).start()
    yield server
    server.stop(signal.SIGKILL)


@pytest.fixture
def down():
    """An address of the test's own that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield {"STREAMEVAL_URL": f"http://127.0.0.1:{held.getsockname()[1]}"}


@contextmanager
def running(folder, arguments, env, **options):
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment(env), stderr=log, **options
        )
    try:
        yield process
        process.wait(LONG)
    finally:
        process.kill()
    assert "Traceback" not in (folder / "log").read_text()


def dropped(folder):
    return sum(map(int, re.findall(r"dropped (\d+) event", (folder / "log").read_text())))


def serve_and_terminate(folder, command, env):
    """The number of events that were observed."""
    (folder / "app.py").write_text(PATIENT + APP)
    with socket.create_server(("127.0.0.1", 0)) as door, httpx.Client(trust_env=False) as http:
        arguments = ["-m", *command.format(fd=door.fileno()).split()]
        with running(folder, arguments, env, pass_fds=[door.fileno()]) as process:
            for _ in range(10):
                http.get(f"http://127.0.0.1:{door.getsockname()[1]}", timeout=LONG)
            if "--workers" in command:
                wait_for(lambda: len(list(folder.glob("started-*"))) == 2)
            process.terminate()
    if command == UVICORN:
        assert process.returncode == -signal.SIGTERM
    return 10 + len(list(folder.glob("started-*")))  # one at the end of each lifespan


@pytest.mark.slow
@pytest.mark.parametrize(("command", "env"), HOSTS.values(), ids=HOSTS)
def test_a_web_server_sends_its_last_events(tmp_path, server, command, env):
    env = env | {"STREAMEVAL_URL": server.url, "MODEL": uuid4().hex}
    observed = serve_and_terminate(tmp_path, command, env)
    assert server.report(model=env["MODEL"], window="all")["results"][0]["positives"] == observed


@pytest.mark.slow
@pytest.mark.parametrize(("command", "env"), HOSTS.values(), ids=HOSTS)
def test_a_web_server_does_not_wait_for_a_monitor_that_is_down(tmp_path, down, command, env):
    assert serve_and_terminate(tmp_path, command, env | down) == dropped(tmp_path)


@pytest.mark.slow
def test_exit_timeout_outlasts_an_outage(tmp_path, serve):
    server = serve()
    server.stop()
    program = "import streameval; streameval.Client(exit_timeout=600).observe(score=1, label=1)"
    with running(tmp_path, ["-c", program], {"STREAMEVAL_URL": server.url}):
        wait_for(lambda: "trying again" in (tmp_path / "log").read_text())
        server.start()
    assert server.report(window="all")["results"][0]["positives"] == 1


def test_an_exit_timeout_of_0_does_not_wait_for_a_silent_monitor(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        program = f"Client('127.0.0.1:{silent.getsockname()[1]}', exit_timeout=0).observe(score=1)"
        with running(tmp_path, ["-c", PATIENT + program], {}):
            pass
    assert dropped(tmp_path) == 1


def test_every_event_observed_after_close_is_logged_by_the_end(tmp_path, down):
    program = "client = Client(); client.close(); [client.observe(score=1) for _ in range(50)]"
    with running(tmp_path, ["-c", PATIENT + program], down):
        pass
    assert dropped(tmp_path) == 50


def test_a_signal_that_the_host_handles_leaves_the_client_open(tmp_path, server):
    program = """
import signal
seen, client = [], Client()
signal.signal(signal.SIGTERM, lambda number, frame: seen.append(number))
client.observe(score=1)
signal.raise_signal(signal.SIGTERM)
client.observe(score=1)
assert client.flush(60) and client.counts.accepted == 2 and seen == [signal.SIGTERM]
"""
    with running(tmp_path, ["-c", PATIENT + program], {"STREAMEVAL_URL": server.url}) as process:
        pass
    assert process.returncode == 0

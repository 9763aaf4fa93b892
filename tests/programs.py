"""Real processes for tests: streameval itself, and the programs that it works with."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parent.parent
STREAMEVAL = [sys.executable, "-m", "streameval"]
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 40
_PORTS = cycle(range(11_000 + 500 * _WORKER, 11_500 + 500 * _WORKER))


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def free_port():
    """One that neither the system nor another worker will hand out before it is used."""
    while True:
        port = next(_PORTS)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def wait_for(condition, seconds=60):
    """The first true value of a condition that another process will bring about."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s: {condition}"
        time.sleep(0.03)
    return value


def environment(extra=None):
    own = {key: value for key, value in os.environ.items() if not key.startswith("STREAMEVAL_")}
    return own | (extra or {})


def run(*arguments, cwd=None, stdin=None, env=None):
    return subprocess.run(
        [*STREAMEVAL, *map(str, arguments)],
        cwd=cwd,
        input=stdin,
        env=environment(env),
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


class Server:
    """`streameval serve` in a folder of its own. It keeps its port and state across restarts."""

    def __init__(self, folder, config="", env=None, command=("serve",), program=None):
        self.folder, self.env, self.command = folder, env, command
        self.program = program
        self.config, self._log = folder / "config.yaml", folder / "server.log"
        folder.mkdir(parents=True, exist_ok=True)
        self.config.write_text(config)
        self._log.touch()
        self.port = free_port()
        self.process = self.url = self.http = None

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        before = len(self.log)
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                [
                    *(self.program or STREAMEVAL),
                    *self.command,
                    "--listen",
                    f"127.0.0.1:{self.port}",
                ],
                cwd=self.folder,
                env=environment(self.env),
                stdout=log,
                stderr=log,
            )

        def listening():
            assert self.process.poll() is None, self.log
            return re.search(r"listening on (\S+)", self.log[before:])

        self.url = wait_for(listening)[1]
        self.http = httpx.Client(base_url=self.url, timeout=60, verify=False)
        return self

    def stop(self, how=signal.SIGTERM):
        """The exit status."""
        if self.http:
            self.http.close()
        self.process.send_signal(how)
        return self.process.wait(60)

    def post(self, content, **query):
        return self.http.post("/api/v1/events", content=content, params=query)

    def report(self, **query):
        return self.http.get("/api/v1/report", params=query).raise_for_status().json()

    def metrics(self):
        return self.http.get("/metrics").raise_for_status().text

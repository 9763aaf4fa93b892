"""A real PostgreSQL and a real MariaDB, each in a folder of its own."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from getpass import getuser
from pathlib import Path

import psutil
import pytest
import sqlalchemy as sa

from tests.programs import free_port, wait_for

PASSWORD = "hunter2-s3cret"


class Postgres:
    def __init__(self):
        found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
        if not any(found):
            pytest.skip("PostgreSQL is not installed")
        self._programs = Path(next(filter(None, found))).resolve().parent
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._folder, self._port = Path(tempfile.mkdtemp()), free_port()
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run(
            "initdb",
            "-D",
            "data",
            "-U",
            "monitor",
            "-A",
            "scram-sha-256",
            "--pwfile",
            "password",
            "-N",
        ).wait()
        self.url = f"postgresql+psycopg://monitor:{PASSWORD}@127.0.0.1:{self._port}/postgres"
        self.start()

    def start(self):
        self._server = self._run(
            "postgres", "-D", "data", "-p", str(self._port), "-h", "127.0.0.1", "-k", ""
        )

        def answers():
            assert self._server.poll() is None
            with suppress(sa.exc.OperationalError):
                return execute(self.url, "select 1") is None

        wait_for(answers)

    def kill(self):
        main = psutil.Process(self._server.pid)
        main.suspend()
        for each in (processes := [*main.children(), main]):
            with suppress(psutil.NoSuchProcess):
                each.send_signal(signal.SIGKILL)
        self._server.wait()
        wait_for(lambda: not any(map(_generations, processes)))

    def close(self):
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait()
        shutil.rmtree(self._folder)

    def _run(self, name, *arguments):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        command = [self._programs / name, *arguments]
        return subprocess.Popen(command, cwd=self._folder, user=self._user, **quiet)


class MariaDB:
    """Its clock is New York's, with summer time, under a name that tells a client nothing."""

    def __init__(self):
        server = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
        if not server:
            pytest.skip("MariaDB is not installed")
        self._folder, port = Path(tempfile.mkdtemp()), free_port()
        self._server = subprocess.Popen(
            [
                *(server, "--no-defaults", f"--datadir={self._folder}", f"--user={getuser()}"),
                *("--bind-address=127.0.0.1", f"--port={port}", f"--socket={self._folder}/socket"),
                *("--skip-grant-tables", "--innodb-log-file-size=8M", "--sql-mode="),
            ],
            env=os.environ | {"TZ": "EST5EDT,M3.2.0,M11.1.0"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        address = f"mysql+pymysql://monitor@127.0.0.1:{port}"
        self.url = f"{address}/loans?ssl_disabled=1"

        def answers():
            assert self._server.poll() is None
            with suppress(sa.exc.OperationalError):
                return execute(address, "create database loans") is None

        wait_for(answers)

    def close(self):
        self._server.kill()
        self._server.wait()
        shutil.rmtree(self._folder)


def _generations(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def execute(url, statement, rows=None):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        connection.execute(sa.text(statement), rows)

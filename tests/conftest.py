import os
import signal
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from streameval.monitor.rehearsal import rehearse
from tests.databases import MariaDB, Postgres, execute
from tests.notify.receiving import Webhook
from tests.programs import Server

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_sessionstart():
    """Compile the loops before any test waits on a server that has to."""
    rehearse()


@pytest.fixture
def serve(tmp_path):
    """Starts real servers, given the text of a configuration, and kills them afterwards."""
    servers = []

    def start(config="", **options):
        servers.append(Server(tmp_path / f"server{len(servers)}", config, **options))
        return servers[-1].start()

    yield start
    for server in servers:
        server.stop(signal.SIGKILL)


@pytest.fixture
def any_river(monkeypatch):
    from tests.old_river import let_rolling_take_a_class  # river is slow to import

    let_rolling_take_a_class(monkeypatch)


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with closing(MariaDB()) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """The URL of one that has no tables. A test may also ask for "mariadb", indirectly."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'warehouse.db'}"
    url = request.getfixturevalue(request.param).url
    if request.param == "mariadb":
        execute(url, "set global time_zone = system")
        execute(url, "create or replace database loans")
        return url
    execute(url, "drop schema public cascade; create schema public")
    return url


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A test may skip for want of a program on a user's machine, but never in CI."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture
def webhook():
    with closing(Webhook()) as hook:
        yield hook

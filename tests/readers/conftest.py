import signal

import pytest

from tests.cli.conftest import cli  # noqa: F401
from tests.programs import Server
from tests.readers.ways import Ways


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    shared = Server(tmp_path_factory.mktemp("ways")).start()
    yield shared
    shared.stop(signal.SIGKILL)


@pytest.fixture
def ways(cli, server, tmp_path, caplog):  # noqa: F811
    return Ways(cli, server, tmp_path, caplog)


@pytest.fixture(params=["evaluate", "send", "post", "log"])
def way(request, ways):
    return getattr(ways, request.param)

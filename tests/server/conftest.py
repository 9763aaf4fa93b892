import re
import signal

import pytest

from tests.programs import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for the tests that neither stop nor strain it."""
    config = (
        "{evaluate_every: 1s, allowed_hosts: [Monitor.example], limits: {request_bytes: 200000}}"
    )
    shared = Server(tmp_path_factory.mktemp("shared"), config).start()
    yield shared
    shared.stop(signal.SIGKILL)
    assert "Traceback" not in shared.log


@pytest.fixture
def model(request):
    """A name that no other test uses."""
    return re.sub(r"\W", "_", request.node.name)[-200:]

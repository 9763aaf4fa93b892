"""A kill cannot show a missing sync, as the kernel still writes its cache. strace can."""

import re
import subprocess
import sys

from tests import programs
from tests.programs import program, wait_for

IDS = [f"event-{n}-of-five" for n in range(5)]
OBSERVE = """
import os, sys
from streameval import Monitor

with Monitor({"state_dir": "state"}) as monitor:
    for id in sys.argv[1:]:
        monitor.observe(id=id, score=0.5)
        os.write(1, b"observed")
"""


def strace(trace):
    """The program stays our own child, and each call is one line, written when it has succeeded."""
    calls = "trace=write,writev,pwrite64,sendto,sendmsg,fsync,fdatasync"
    options = ["-D", "-f", "-z", "-y", "--seccomp-bpf", "-s", "4096", "-e", calls]
    return [program("strace"), *options, "-o", str(trace)]


def assert_synced_before(acknowledgement, trace):
    wait_for(lambda: trace.read_text().count(acknowledgement) == len(IDS))
    for id, calls in zip(IDS, trace.read_text().split(acknowledgement), strict=False):
        written = re.search(rf"write\w*\(\d+(</[^>]+>), .*{id}", calls)
        assert written, f"{id} was acknowledged before it was written"
        synced = re.search(rf"sync\(\d+{re.escape(written[1])}\)", calls[written.end() :])
        assert synced, f"{id} was acknowledged before {written[1]} was synced"


def test_the_server_syncs_an_event_before_it_answers(serve, tmp_path, monkeypatch):
    trace = tmp_path / "trace"
    monkeypatch.setattr(programs, "STREAMEVAL", [*strace(trace), *programs.STREAMEVAL])
    server = serve()
    for id in IDS:
        server.post(f'{{"id": "{id}", "score": 0.5}}').raise_for_status()
    assert_synced_before("HTTP/1.1 200", trace)


def test_the_library_syncs_an_event_before_it_returns(tmp_path):
    command = [*strace(tmp_path / "trace"), sys.executable, "-c", OBSERVE, *IDS]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=120)
    assert_synced_before("observed", tmp_path / "trace")

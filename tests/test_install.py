"""The product as a user installs it: outside the checkout, with only its declared dependencies."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests import programs
from tests.programs import ROOT, Server, run, wait_for

pytestmark = pytest.mark.slow


def test_every_part_works_from_a_wheel(tmp_path, monkeypatch):
    """INSTALL_PYTHON and INSTALL_FROM try another interpreter, and another source such as git."""
    source = os.environ.get("INSTALL_FROM")
    if not source:
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)
        (source,) = tmp_path.glob("*.whl")
    venv = tmp_path / "venv"
    subprocess.run(
        [os.environ.get("INSTALL_PYTHON", sys.executable), "-m", "venv", venv], check=True
    )
    subprocess.run([venv / "bin" / "pip", "install", "--quiet", source], check=True)
    monkeypatch.setattr(programs, "STREAMEVAL", [str(venv / "bin" / "streameval")])
    assert list(venv.glob("lib/*/site-packages/streameval/py.typed"))

    shutil.copy(ROOT / "examples" / "loans.csv", tmp_path)
    done = run("evaluate", "loans.csv", "--every", "month", "--html", "out.html", cwd=tmp_path)
    assert "AUC fell" in done.stdout, done.stderr
    assert "plotly.js v" in (tmp_path / "out.html").read_text()

    for command in ("demo", "serve"):
        server = Server(tmp_path / command, "evaluate_every: 100ms", command=[command]).start()
        try:
            sent = run("send", "loans.csv", "--url", server.url, "--model", "file", cwd=tmp_path)
            assert sent.stdout.startswith("6,000 accepted"), sent.stderr
            wait_for(lambda server=server: 'streameval_ks{model="file"' in server.metrics())
            for path in ("/", "/?model=file", "/assets/page.js", "/assets/plotly.js"):
                assert server.http.get(path).status_code == 200
        finally:
            status = server.stop(signal.SIGTERM)
        assert (status, "Traceback" in server.log) == (0, False)

    (tmp_path / "kafka.yaml").write_text("sources: [{type: kafka, brokers: b, topics: t}]")
    refused = run("check-config", "kafka.yaml", cwd=tmp_path)
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert "pip install" in refused.stderr

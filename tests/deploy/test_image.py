"""The commands of the Dockerfile, Compose and the unit, in a clean virtual environment.

A folder stands for the root of the file system, and a free loopback port for 8642.
"""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import venv
from contextlib import contextmanager

import httpx
import pytest
import yaml

from tests.programs import ROOT, environment, free_port, wait_for

pytestmark = pytest.mark.slow


class Image:
    def __init__(self, root):
        self.root, self.address = root, f"127.0.0.1:{free_port()}"
        path = f"{root}/opt/streameval/bin:{os.environ['PATH']}"
        self.env = environment({"PATH": path, "STREAMEVAL_TOKEN": "secret"})
        self.dockerfile = self.read("docker/Dockerfile").replace("\\\n", "")

    def read(self, name):
        text = (ROOT / "deploy" / name).read_text()
        text = re.sub(r"/(opt|etc|var)/", rf"{self.root}\g<0>", text)
        return re.sub(r"(0\.0\.0\.0|127\.0\.0\.1):8642", self.address, text)

    def steps(self, instruction):
        return re.findall(rf"^{instruction} (.+)", self.dockerfile, re.M)

    def command(self, instruction):
        (step,) = self.steps(instruction)
        return json.loads(step[step.index("[") :])

    def build(self):
        venv.create(self.root / "opt/streameval", with_pip=True)
        context = (ROOT / ".dockerignore").read_text().splitlines()
        for *sources, target in map(str.split, self.steps("COPY")):
            (self.root / target).mkdir(parents=True, exist_ok=True)
            for source in sources:
                assert f"!{source}" in context
                if (ROOT / source).is_dir():
                    shutil.copytree(ROOT / source, target, dirs_exist_ok=True)
                else:
                    shutil.copy(ROOT / source, target)
        (install,) = (step for step in self.steps("RUN") if "pip install" in step)
        subprocess.run(install, shell=True, env=self.env, cwd=self.root, check=True)

    def is_healthy(self):
        check = self.command("HEALTHCHECK")
        return not subprocess.run(check, env=self.env, capture_output=True, check=False).returncode

    @contextmanager
    def running(self, command):
        """Gives a client that has the token. SIGTERM must then end the process cleanly."""
        with subprocess.Popen(command, env=self.env, cwd=self.root) as process:
            try:
                wait_for(lambda: process.poll() is not None or self.is_healthy())
                # A first post waits until the loops are compiled.
                url = f"http://{self.address}"
                with httpx.Client(base_url=url, auth=("", "secret"), timeout=60) as http:
                    yield http
                process.send_signal(signal.SIGTERM)
                assert process.wait(60) == 0
            finally:
                process.kill()


def test_a_clean_install_runs_as_the_image_compose_and_systemd_start_it(tmp_path):
    image = Image(tmp_path)
    image.build()
    entrypoint = image.command("ENTRYPOINT")
    assert not image.is_healthy()

    with image.running(entrypoint + image.command("CMD")) as http:
        assert http.get("/metrics", auth=None).status_code == 401
        assert http.post("/api/v1/events", json={"score": 0.9, "label": 1}).json()["accepted"] == 1
    (volume,) = image.steps("VOLUME")
    assert any((tmp_path / volume).iterdir())

    unit = re.search(r"^ExecStart=(.+)", image.read("systemd/streameval.service"), re.M)[1]
    with image.running([*shlex.split(unit), "--listen", image.address]) as http:
        assert http.get("/api/v1/report?window=all").json()["results"][0]["positives"] == 1

    demo = yaml.safe_load(image.read("compose/compose.yml"))["services"]["streameval"]["command"]
    shutil.copy(ROOT / "deploy/compose/config.yaml", tmp_path / "etc/streameval")
    image.env |= {f"{name}_TOKEN": name for name in ("SCRAPE", "SEND", "READ")}
    scraper = "", "SCRAPE"
    with image.running(entrypoint + demo) as http:
        wait_for(lambda: "\nstreameval_ks{" in http.get("/metrics", auth=scraper).text)
        assert http.get("/api/v1/report", auth=scraper).status_code == 403

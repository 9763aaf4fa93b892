"""Real Prometheus and Alertmanager on the shipped files, with their durations shortened."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import httpx

from tests.programs import ROOT, free_port, program, wait_for

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


@contextmanager
def launcher(folder, **options):
    """Gives a function that starts a program on a port, and gives one that reads JSON from it."""
    with ExitStack() as running:

        def start(name, port, *arguments):
            command = [program(name), f"--web.listen-address=127.0.0.1:{port}", *arguments]
            if name == "prometheus":  # Debian's default folder is shared by the whole machine
                command.append("--storage.tsdb.path=samples")
            process = running.enter_context(subprocess.Popen(command, cwd=folder, **options))
            running.callback(process.kill)
            http = running.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}"))

            def ready():
                assert process.poll() is None, f"{name} has exited"
                with suppress(httpx.TransportError):
                    return http.get("/-/ready").is_success

            wait_for(ready)
            return lambda path, **query: http.get(path, params=query).raise_for_status().json()

        yield start


def hurried_streameval(speed):
    return [sys.executable, ROOT / "tests/deploy/hurried_server.py", str(speed)]


def hurried(text, speed):
    def shorter(match):
        return f"{max(int(match[1]) * SECONDS[match[2]] * 1000 // speed, 250)}ms"

    return re.sub(r"\b(\d+)([smhd])\b", shorter, text)


def discover(folder, servers):
    """Makes these the targets that Prometheus scrapes."""
    targets = [{"targets": [f"127.0.0.1:{server.port}" for server in servers]}]
    (folder / "targets.new").write_text(json.dumps(targets))
    (folder / "targets.new").rename(folder / "targets.json")


def start_paging(launch, folder, webhook, servers, speed):
    """Starts Alertmanager and Prometheus, and gives Prometheus."""
    ports = {"9093": free_port(), "5001": webhook.port}
    static = 'static_configs:\n      - targets: ["127.0.0.1:8642"]'
    for name in ("prometheus/prometheus", "prometheus/rules", "alertmanager/alertmanager"):
        shipped = ROOT / f"deploy/{name}.yml"
        text = shipped.read_text().replace(static, "file_sd_configs: [{files: [targets.json]}]")
        text = re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda m: str(ports[m[0]]), text)
        (folder / shipped.name).write_text(hurried(text, speed))
    discover(folder, servers)
    storage = "--storage.path=notifications", "--cluster.listen-address="
    launch("prometheus-alertmanager", ports["9093"], "--config.file=alertmanager.yml", *storage)
    prometheus = launch("prometheus", free_port(), "--config.file=prometheus.yml")
    wait_for(lambda: prometheus("/api/v1/alertmanagers")["data"]["activeAlertmanagers"])
    wait_for(lambda: prometheus("/api/v1/query", query="up == 1")["data"]["result"])
    return prometheus

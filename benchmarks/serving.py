"""A real server in its own process, and a client light enough to share two cores with it."""

import asyncio
import os
import re
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil
import uvloop

ROOT = Path(__file__).parent.parent
SERVE = ("streameval", "serve", "--listen", "127.0.0.1:0")
SECRET = "benchmark"  # which a monitor with no tokens ignores


class Server:
    def __init__(self, folder, command=SERVE, root=ROOT):
        """`root` is the folder that holds the package."""
        self._root = root
        self.folder, self._command, self.log = folder, command, folder / "log"
        self.http = httpx.Client(timeout=300, trust_env=False, auth=("", SECRET))
        self.url = self.process = None

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", *self._command],
                cwd=self.folder,
                env=os.environ | {"STREAMEVAL_TOKEN": "", "PYTHONPATH": str(self._root)},
                stderr=log,
            )

    def wait_until_ready(self):
        self.url = self.wait(lambda: re.search(r" on (http\S+)\s", self.log.read_text()))[1]

    def wait(self, condition, pause=0.02):
        deadline = time.monotonic() + 120
        while not (value := condition()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the server failed:\n{self.log.read_text()}")
            time.sleep(pause)
        return value

    def kill(self):
        self.url = None
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        self.http.close()

    def get(self, path):
        return self.http.get(f"{self.url}{path}").raise_for_status()

    def gauge(self, name):
        """The sum of the series that begin like this."""
        pattern = rf"(?m)^streameval_{name}.* (\S+)$"
        return sum(map(float, re.findall(pattern, self.get("/metrics").text)))

    def megabytes(self):
        return psutil.Process(self.process.pid).memory_info().rss / 1e6

    def peak_megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6

    def state_megabytes(self):
        size = 0
        for path in self.folder.glob(".streameval/**/*"):
            with suppress(FileNotFoundError):  # the server has just deleted it
                size += path.stat().st_size
        return size / 1e6

    def load(self, bodies, connections):
        """Post every body, and give the seconds that each took to be acknowledged."""
        try:
            return uvloop.run(_load(httpx.URL(self.url).port, iter(bodies), connections))
        except RuntimeError as error:
            error.add_note(f"The log of the server in {self._root}:\n{self.log.read_text()}")
            raise


@contextmanager
def serving(config="", command=SERVE, root=ROOT):
    with TemporaryDirectory() as folder, closing(Server(Path(folder), command, root)) as server:
        (server.folder / "config.yaml").write_text(config)
        server.start()
        server.wait_until_ready()
        yield server


async def _load(port, bodies, connections):
    head = b"POST /api/v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    head = head.replace(b"Host", f"Authorization: Bearer {SECRET}\r\nHost".encode())
    waits = []

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for body in bodies:
            start = time.perf_counter()
            writer.write(head % len(body) + body)
            headers = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(re.search(rb"length: (\d+)", headers)[1]))
            if not headers.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(answer)
            waits.append(time.perf_counter() - start)
        writer.close()

    await asyncio.gather(*(connection() for _ in range(connections)))
    return waits

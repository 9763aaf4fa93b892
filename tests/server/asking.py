"""Short ways to put a question to a real server."""

import json
import socket
from http.client import HTTPResponse

from prometheus_client.parser import text_string_to_metric_families

PAIR = '{"score": 0.8, "label": 1}\n{"score": 0.2, "label": 0}\n'


def ndjson(events):
    return "\n".join(map(json.dumps, events))


def counts(server, model="default", window="all"):
    """Positives, negatives and unlabelled events."""
    whole = server.report(model=model, window=window)["results"][0]
    return whole["positives"], whole["negatives"], whole["unlabelled"]


def gauge(server, name, **labels):
    for family in text_string_to_metric_families(server.metrics()):
        for sample in family.samples:
            if (sample.name, sample.labels) == (f"streameval_{name}", labels):
                return sample.value
    return None


def post_once(server, body, key, **query):
    headers = {"Idempotency-Key": key}
    return server.http.post("/api/v1/events", content=body, params=query, headers=headers)


def connect(server, first_bytes=b""):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    connection.sendall(first_bytes)
    return connection


def upload(server, length, model):
    """A connection that has announced a body, and has been told to go on."""
    head = f"POST /api/v1/events?model={model} HTTP/1.1\r\nContent-Length: {length}\r\n"
    connection = connect(server, f"{head}Expect: 100-continue\r\n\r\n".encode())
    assert connection.recv(1000).startswith(b"HTTP/1.1 100")
    return connection


def answer(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response.status, response.read().decode()


def refusal(finished):
    """The one line with which a command gave up."""
    assert (finished.returncode, finished.stdout) == (2, ""), finished.stderr
    (line,) = finished.stderr.splitlines()
    return line


def files(folder):
    """The state and its log. The lock and SQLite's shared memory hold no data."""
    paths = (folder / "state.sqlite", folder / "state.sqlite-wal")
    return {path.name: path.read_bytes() for path in paths if path.exists()}

import asyncio
import gzip
import re
import resource
import select
import signal
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import HTTPResponse
from pathlib import Path

import pytest
import trustme

from streameval.server.application import Application
from streameval.server.requests import STALL_SECONDS
from streameval.server.scheduler import Scheduler
from tests.monitor.rig import Rig
from tests.programs import Server, wait_for
from tests.server.asking import PAIR, answer, connect, counts, gauge, ndjson, post_once, upload

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and prlimit")
MIB = 1 << 20
TAKEN, BUSY = (200, None), (503, b"1")


@pytest.fixture(scope="module")
def strained(tmp_path_factory):
    """With the default limits."""
    server = Server(tmp_path_factory.mktemp("strained"), "defaults: {segments: [shop]}").start()
    server.post(PAIR, model="bystander")
    server.post('{"score": 0.5}', model="shops")
    yield server
    server.stop(signal.SIGKILL)


def post_beside_another_client(server, body, **query):
    """The other client must lose nothing, and the server must stay under 600 MiB."""
    before, posts = counts(server, "bystander")[0], 0
    with ThreadPoolExecutor(1) as pool:
        response = pool.submit(server.post, body, **query)
        while not posts or not response.done():
            posts += server.post(f" {PAIR}", model="bystander").json()["accepted"] // 2
    assert counts(server, "bystander")[0] == before + posts
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) < 600 * 1024
    return response.result()


def case(name, body, status, words, *marks):
    return pytest.param(body, status, words, id=name, marks=marks)


@pytest.mark.slow
@linux
@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        case("gzip_bomb", lambda: gzip.compress(b"0" * 8 * MIB) * 500, 413, "request_bytes"),
        case("deep_arrays", lambda: b"[" * MIB, 400, "malformed"),
        case("deep_objects", lambda: b'{"score":' * 100_000, 400, "nested too deeply"),
        case("endless_body", lambda: (b"x" * MIB for _ in range(100)), 413, "request_bytes"),
        case("endless_row", lambda: b"x" * 30 * MIB, 400, "a line is over"),
        case("wide_value", lambda: b'{"score":[%s1]}' % (b"{}," * 10 * MIB), 413, "JSON values"),
        case("countless_lines", lambda: b"{\n" * 15 * MIB, 413, "lines"),
        case("broken_document", lambda: b"{\n" * 999_999, 400, "not valid JSON"),
        case("bad_json", lambda: b'{"\n' * 999_999, 413, "malformed", pytest.mark.slow),
        case("bad_items", lambda: b"[%s1]" % (b"1," * 3 * MIB), 413, "malformed", pytest.mark.slow),
        case("bad_csv", lambda: b"score\n" + b'"\t"x\n' * 999_999, 413, "quote", pytest.mark.slow),
    ],
)
def test_a_monstrous_body_is_refused_while_others_go_on(strained, body, status, words):
    response = post_beside_another_client(strained, body())
    assert response.status_code == status
    assert words in response.text


@pytest.mark.slow
@linux
def test_countless_segment_values_pool_and_the_total_stays_right(strained):
    body = ndjson({"score": 0.5, "label": 1, "shop": f"s{n}"} for n in range(100_000))
    assert post_beside_another_client(strained, body, model="shops").json()["accepted"] == 100_000
    whole, *parts = strained.report(model="shops", window="all")["results"]
    found = {part["segment"]["value"]: part["positives"] for part in parts}
    assert found == {f"s{n}": 1 for n in range(100)} | {"(other)": 99_900, "(none)": 0}
    assert whole["positives"] == 100_000


@pytest.mark.slow
@linux
def test_countless_model_names_are_rejected_past_the_limit(strained):
    body = ndjson({"score": 0.5, "model": f"m{n}"} for n in range(100_000))
    receipt = post_beside_another_client(strained, body).json()
    assert (receipt["accepted"], receipt["rejected"]) == (198, 99_802)
    assert [each["reason"] for each in receipt["errors"]] == ["too_many_models"] * 100


@pytest.mark.parametrize(
    "start",
    [
        b"GET /",
        b"GET / HTTP/1.1\r\nName: ",
        b"POST /api/v1/events HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nTrailer: ",
    ],
    ids=["address", "header", "trailer"],
)
def test_an_endless_header_is_cut_off(server, start):
    with connect(server, start) as connection, pytest.raises(ConnectionError):
        connection.sendall(b"a" * 64 * MIB)
    assert server.http.get("/-/ready").status_code == 200


@pytest.mark.slow
def test_stalled_clients_are_dropped_and_count_nothing(server, model):
    note = b"POST /api/v1/notes HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{"
    connect(server, note).close()
    with (
        connect(server) as silent,
        connect(server, b"POST /api/v1/events HTTP/1.1\r\nHo") as in_headers,
        upload(server, 1000, model) as in_body,
        connect(server, note) as in_a_note,
    ):
        in_body.sendall(PAIR.encode())
        assert server.post(PAIR, model=model).status_code == 200
        assert answer(in_body)[0] == answer(in_a_note)[0] == 408
        assert [each.recv(1) for each in (silent, in_headers, in_body)] == [b""] * 3
    assert counts(server, model) == (1, 1, 0)
    assert "Traceback" not in server.log


def test_large_bodies_are_asked_to_wait_while_small_ones_pass(server, model):
    """Four of these fit and five do not. Which is refused depends on the order of reading."""
    large = PAIR.ljust(190_000).encode()
    with ExitStack() as opened:
        held = [opened.enter_context(upload(server, len(large), model)) for _ in range(5)]
        for connection in held:
            connection.sendall(large[:-1])
        (refused,), _, _ = select.select(held, [], [], 60)
        assert answer(refused)[0] == 503
        assert server.post(PAIR, model=model).status_code == 200
        held.remove(refused)
        for connection in held:
            connection.sendall(large[-1:])
        assert [answer(connection)[0] for connection in held] == [200] * 4
    assert server.post(large, model=model).status_code == 200
    assert counts(server, model) == (6, 6, 0)


def beside_unfinished_posts(count, size, bodies):
    """The answers to these bodies, then to the same once the unfinished posts have gone.

    It calls the route itself, because over a socket nothing says when a part has been read.
    """
    engine, gone = Rig(limits={"request_bytes": 200_000}).engine, asyncio.Event()
    application = Application(engine, Scheduler(engine, lambda: engine.config, []))
    route = {"method": "POST", "path": "/api/v1/events"}

    async def post(body, more=False):
        parts, sent = [{"type": "http.request", "body": body, "more_body": more}], []

        async def receive():
            if not parts:
                await gone.wait()
            return parts.pop() if parts else {"type": "http.disconnect"}

        async def send(message):
            sent.append(message)

        await application(
            {"type": "http", "headers": [], "query_string": b"", **route}, receive, send
        )
        return sent[0]["status"], dict(sent[0]["headers"]).get(b"retry-after")

    async def both_times():
        unfinished = [asyncio.create_task(post(b" " * size, more=True)) for _ in range(count)]
        await asyncio.sleep(0)  # each runs until it waits for its next part
        answers = [await post(body) for body in bodies]
        gone.set()
        await asyncio.gather(*unfinished)
        return answers, [await post(body) for body in bodies]

    return asyncio.run(both_times())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "size", "small", "large"),
    [
        pytest.param(4095, 1, TAKEN, TAKEN, id="room_for_a_post"),
        pytest.param(4096, 1, BUSY, BUSY, id="too_many_posts"),
        pytest.param(3, 200_000, TAKEN, TAKEN, id="room_for_a_body"),
        pytest.param(4, 200_000, TAKEN, BUSY, id="too_many_bytes"),
    ],
)
def test_posts_under_way_are_bounded_in_number_and_bytes(count, size, small, large):
    body = PAIR.ljust(200_000).encode()
    bodies = [PAIR.encode(), body, gzip.compress(body)]
    assert beside_unfinished_posts(count, size, bodies) == ([small, large, large], [TAKEN] * 3)


def sockets(server):
    links = []
    for descriptor in Path(f"/proc/{server.process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            links.append(str(descriptor.readlink()))
    return {link for link in links if link.startswith("socket:")}


@linux
@pytest.mark.slow
@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_clients_that_never_read_are_dropped_and_a_slow_reader_is_not(serve, tmp_path, tls):
    authority, pem, trust = trustme.CA(), tmp_path / "a.pem", ssl.create_default_context()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.configure_trust(trust)
    server = serve("evaluate_every: 1s\n" + f"tls: {{cert: {pem}, key: {pem}}}" * tls)
    names = [f"{n:0250}" for n in range(200)]
    server.post(ndjson({"model": m, "score": n, "label": n} for m in names for n in (0, 1)))
    wait_for(lambda: len(server.metrics()) > 4 * MIB)  # more than the kernel takes at once
    request, before = b"GET /metrics HTTP/1.1\r\n\r\n", sockets(server)

    def ask(requests):
        connection = connect(server)
        if tls:
            connection = trust.wrap_socket(connection, server_hostname="127.0.0.1")
        connection.sendall(requests)
        return opened.enter_context(connection)

    with ExitStack() as opened:
        closing = request.replace(b"\r\n", b"\r\nConnection: close\r\n", 1)
        for requests in [request, request * 3, closing, request + b"GET /"] * 5:
            ask(requests).recv(1)
        unread = sockets(server) - before
        assert len(unread) == 20
        page = HTTPResponse(ask(request))
        page.begin()
        size = page.length
        # 50 kB a second, until well past the limit
        parts = [time.sleep(0.1) or page.read(5000) for _ in range(15 * STALL_SECONDS)]
        assert len(b"".join(parts) + page.read()) == size
        wait_for(lambda: not unread & sockets(server), 30)
    assert "Traceback" not in server.log


@pytest.mark.slow
@linux
def test_a_full_disk_applies_nothing_serves_readers_and_is_recovered_from(serve):
    server = serve("{evaluate_every: 1s, defaults: {segments: [shop]}}")
    server.post(PAIR)
    before = server.report(window="all")
    body = ndjson(
        {"model": ["default", "new"][n % 2], "id": n, "score": n / 5000, "label": 1, "shop": n % 3}
        for n in range(5000)
    )
    log = server.folder / ".streameval" / "state.sqlite-wal"
    unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    room = log.stat().st_size + 20_000  # for a part of the commit
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (room, unlimited[1]))

    refused = post_once(server, body, "key")
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert server.report(window="all") == before
    wait_for(lambda: gauge(server, "store_writable") == 0)
    assert gauge(server, "events_total", model="default") == 2

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
    assert post_once(server, body, "key").json()["accepted"] == 5000
    wait_for(lambda: gauge(server, "store_writable") == 1)
    server.stop(signal.SIGKILL)
    server.start()
    assert (counts(server), counts(server, "new")) == ((2501, 1, 0), (2500, 0, 0))

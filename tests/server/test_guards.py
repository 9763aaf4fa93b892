import gzip
import re
import resource
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.programs import Server, wait_for
from tests.server.asking import PAIR, answer, connect, counts, gauge, ndjson, post_once, upload

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and prlimit")
MIB = 1 << 20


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


@linux
def test_countless_segment_values_pool_and_the_total_stays_right(strained):
    body = ndjson({"score": 0.5, "label": 1, "shop": f"s{n}"} for n in range(100_000))
    assert post_beside_another_client(strained, body, model="shops").json()["accepted"] == 100_000
    whole, *parts = strained.report(model="shops", window="all")["results"]
    found = {part["segment"]["value"]: part["positives"] for part in parts}
    assert found == {f"s{n}": 1 for n in range(100)} | {"(other)": 99_900, "(none)": 0}
    assert whole["positives"] == 100_000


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
    with (
        connect(server) as silent,
        connect(server, b"POST /api/v1/events HTTP/1.1\r\nHo") as in_headers,
        upload(server, 1000, model) as in_body,
    ):
        in_body.sendall(PAIR.encode())
        assert server.post(PAIR, model=model).status_code == 200
        assert answer(in_body)[0] == 408
        assert [each.recv(1) for each in (silent, in_headers, in_body)] == [b""] * 3
    assert counts(server, model) == (1, 1, 0)


def test_large_bodies_are_asked_to_wait_while_small_ones_pass(server, model):
    large = PAIR.ljust(200_000)
    with ExitStack() as opened:
        held = [opened.enter_context(upload(server, len(large), model)) for _ in range(4)]
        for connection in held:
            connection.sendall(large[:-1].encode())
        wait_for(lambda: server.post("[]".ljust(200_000)).status_code == 503)
        refused = server.post(large, model=model)
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert server.post(PAIR, model=model).status_code == 200
    wait_for(lambda: server.post(large, model=model).status_code == 200)
    assert counts(server, model) == (2, 2, 0)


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

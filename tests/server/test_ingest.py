import gzip
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.programs import program
from tests.server.asking import PAIR, answer, connect, counts, post_once

EVENTS = [{"score": 0.8, "label": 1, "more": {"a": 1}}, {"score": 0.2, "label": 0}]
SHAPES = {
    "ndjson": PAIR,
    "ndjson_from_windows": "\ufeff" + PAIR.replace("\n", "\r\n\r\n"),
    "array": json.dumps(EVENTS),
    "indented_array": json.dumps(EVENTS, indent=2),
    "csv": "score,label\n0.8,1\n0.2,0",
    "csv_with_semicolons": "Score;Label\r\n0,8;yes\r\n0,2;no\r\n",
    "csv_with_brackets": "note,score,label\n[a],0.8,1\n{b},0.2,0\n",
}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_body_gives_the_same_events(server, model, shape, packed):
    body = SHAPES[shape].encode()
    response = server.http.post(
        f"/api/v1/events?model={model}",
        content=gzip.compress(body) if packed else body,
        headers={"Content-Encoding": "gzip"} if packed else {},
    )
    rest = dict.fromkeys(("duplicates", "rejected", "joined", "corrected", "waiting"), 0)
    skipped = body.count(b"\r\n\r\n")
    assert response.json() == {
        "accepted": 2,
        "skipped": skipped,
        "errors": [],
        "warnings": [],
        **rest,
    }
    confusion = server.report(model=model, window="all")["results"][0]["confusion"]
    assert [confusion[cell] for cell in ("tp", "fp", "fn", "tn")] == [1, 0, 0, 1]


@pytest.mark.parametrize("indent", [None, 2])
def test_one_object_is_one_event_however_it_is_indented(server, model, indent):
    server.post(json.dumps(EVENTS[0], indent=indent), model=model)
    assert counts(server, model) == (1, 0, 0)


@pytest.mark.parametrize("flags", [[], ["--http2"], ["-H", "Transfer-Encoding: chunked"]])
def test_a_bare_curl_works_even_if_it_offers_an_upgrade(server, model, flags):
    url = f"{server.url}/api/v1/events?model={model}"
    command = [program("curl"), "-fsS", "--noproxy", "*", *flags, "-d", PAIR, url, url]
    subprocess.run(command, check=True, capture_output=True, timeout=60)
    assert counts(server, model) == (2, 2, 0)


@pytest.mark.parametrize("request_line", [b"CONNECT 127.0.0.1:1 HTTP/1.1", b"hello"])
def test_what_is_no_request_for_us_is_refused(server, request_line):
    with connect(server, request_line + b"\r\n\r\n") as connection:
        assert answer(connection)[0] == 400


def test_pipelined_posts_are_answered_in_order_and_none_after_an_upgrade(server, model):
    def request(body, more=""):
        head = f"POST /api/v1/events?model={model} HTTP/1.1\r\nContent-Length: {len(body)}\r\n"
        return f"{head}{more}\r\n{body}".encode()

    last = request('{"score": 0.5}', "Connection: close\r\n")
    with connect(server, request(PAIR) + request(PAIR * 2) + last) as connection:
        answers = connection.makefile("rb").read()
    assert re.findall(rb'"accepted":(\d)', answers) == [b"2", b"4", b"1"]
    upgrade = request(PAIR, "Connection: Upgrade\r\nUpgrade: h2c\r\n")
    with connect(server, b"GET /-/ready HTTP/1.1\r\n\r\n" + upgrade + request(PAIR)) as connection:
        assert answer(connection) == (400, "this is not a proxy, and speaks only HTTP/1.1\n")
    assert counts(server, model) == (3, 3, 1)


def test_a_bad_event_is_reported_with_its_line_and_its_neighbours_count(server, model):
    body = f're": 0.1}}\n{PAIR}\n{{"score": NaN}}\n{{"score": 1, "label": "maybe"}}'
    response = server.post(body, model=model)
    assert response.status_code == 200
    assert [(each["line"], each["reason"]) for each in response.json()["errors"]] == [
        (1, "malformed"),
        (5, "score_not_finite"),
        (6, "label_unknown"),
    ]
    assert counts(server, model) == (1, 1, 0)


@pytest.mark.parametrize(
    "body", [b"", b"hello", b"score=0.8&label=1", b"score,label\n", b"\xff\xfe\0", b"[{", b"p\n1"]
)
def test_a_body_without_a_good_event_is_never_a_success(server, body):
    response = server.post(body)
    assert (response.status_code, response.json()["rejected"]) == (400, 1)


def test_an_empty_array_and_a_body_of_duplicates_are_successes(server, model):
    assert server.post("[]").status_code == 200
    server.post('{"id": 7, "score": 0.5}', model=model)
    again = server.post('{"id": "7", "score": 0.9}\n{}', model=model)
    assert (again.status_code, again.json()["duplicates"], again.json()["rejected"]) == (200, 1, 1)


@pytest.mark.parametrize(
    ("encoding", "body"),
    [("br", b"{}"), ("gzip", b"{}"), ("gzip", gzip.compress(b"{}")[:-4])],
    ids=["unknown", "plain", "cut"],
)
def test_a_body_that_cannot_be_unpacked_is_refused(server, encoding, body):
    headers = {"Content-Encoding": encoding}
    response = server.http.post("/api/v1/events", content=body, headers=headers)
    assert response.status_code == 400
    assert "gzip" in response.json()["error"]


@pytest.mark.parametrize("way", [bytes, gzip.compress, lambda body: iter([body])])
def test_the_size_limit_is_exact_for_plain_packed_and_chunked_bodies(server, model, way):
    assert server.post(way(PAIR.encode().ljust(200_000)), model=model).status_code == 200
    response = server.post(way(PAIR.encode().ljust(200_001)), model=model)
    assert response.status_code == 413
    assert "limits.request_bytes" in response.json()["error"]
    assert counts(server, model) == (1, 1, 0)


def test_an_events_own_model_wins_over_the_requests(server, model):
    server.post(f'{PAIR}{{"score": 0.5, "model": "{model}2"}}', model=model)
    assert (counts(server, model), counts(server, f"{model}2")) == ((1, 1, 0), (0, 0, 1))


def test_backfill_stays_out_of_count_windows(server, model):
    server.post(PAIR, model=model, backfill="true")
    assert (counts(server, model), counts(server, model, "recent")) == ((1, 1, 0), (0, 0, 0))


def test_a_repeated_key_gets_its_first_answer_and_counts_nothing(server, model):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: post_once(server, PAIR, model, model=model), range(24)))
    assert {(each.status_code, each.json()["accepted"]) for each in answers} == {(200, 2)}
    assert counts(server, model) == (1, 1, 0)


def test_a_key_with_another_body_or_query_is_a_conflict(server, model):
    post_once(server, PAIR, model, model=model)
    assert post_once(server, PAIR * 2, model, model=model).status_code == 409
    assert post_once(server, PAIR, model, model="another").status_code == 409
    assert post_once(server, PAIR, "k" * 257, model=model).status_code == 400
    assert counts(server, model) == (1, 1, 0)


def test_requests_that_share_a_commit_each_get_their_own_answer(server, model):
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda n: server.post(PAIR * n, model=model).json(), range(1, 41))
        assert [each["accepted"] for each in answers] == list(range(2, 82, 2))
    assert counts(server, model) == (820, 820, 0)


def test_x_gzip_is_gzip(server, model):
    headers, body = {"Content-Encoding": "x-gzip"}, gzip.compress(PAIR.encode())
    response = server.http.post(f"/api/v1/events?model={model}", content=body, headers=headers)
    assert response.json()["accepted"] == 2


def test_bytes_that_are_not_text_cost_their_row_and_no_flag_is_advised(server, model):
    receipt = server.post("score,label,a\n0.5,1,é\n0.4,0,b\n".encode("cp1252"), model=model).json()
    assert (receipt["accepted"], receipt["errors"][0]["model"]) == (1, model)
    assert "send it in UTF-8" in server.post("score,label\n1,1\n".encode("utf-16")).text


def test_a_lone_event_gets_its_own_warning(server, model):
    receipt = server.post('{"score": 0.5, "id": "NA"}', model=model).json()
    assert [each["code"] for each in receipt["warnings"]] == ["id_missing"]


@pytest.mark.parametrize("query", [{"delimiter": "ab"}, {"delimiter": '"'}, {"decimal": ";"}])
def test_a_mark_that_cannot_be_one_is_refused(server, query):
    assert "is not a de" in server.post("score,label\n1,1\n", **query).json()["error"]


def test_a_model_with_a_line_break_can_be_reset(server):
    server.post(PAIR, model="a\nb")
    assert server.http.delete("/api/v1/models/a%0Ab").json() == {"reset": "a\nb"}

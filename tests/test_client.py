import csv
import gc
import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import uuid4

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streameval import Client, StreamevalError
from streameval.client import Counts
from streameval.client.encoding import as_line, copied
from streameval.connection import Connection
from streameval.errors import Unreachable
from tests.programs import ROOT, Server, environment, wait_for

LONG = 60
RENAMED = "fields: {timestamp: meta.at}\nlimits: {request_bytes: 65536}"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("client"), RENAMED).start()
    yield server
    server.stop(signal.SIGKILL)


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def model():
    return uuid4().hex


@pytest.fixture
def frozen(server):
    """The monitor takes connections and answers nothing."""
    server.process.send_signal(signal.SIGSTOP)
    yield
    server.process.send_signal(signal.SIGCONT)


def total(server, model):
    return server.report(model=model, window="all")["results"][0]


def on_day(server, model, day):
    days = {"from": f"{day:%F}", "to": f"{day + timedelta(1):%F}"}
    return server.report(model=model, **days)["results"][0]


def python(server, *arguments):
    done = subprocess.run(
        [sys.executable, *arguments],
        env=environment({"STREAMEVAL_URL": server.url}),
        capture_output=True,
        text=True,
        timeout=LONG,
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout


def test_events_from_many_threads_count_once_each(server, client, model):
    with ThreadPoolExecutor(8) as pool:
        pool.map(lambda n: client.observe(model=model, score=n / 5000, label=n % 2), range(5000))
    assert client.flush(LONG)
    assert client.counts == Counts(accepted=5000)
    assert total(server, model)["positives"] == 2500


def test_events_leave_without_a_flush_and_repeats_count_as_duplicates(client, model):
    for _ in range(2):
        client.observe(model=model, id=7, score=0.5)
    wait_for(lambda: not client.counts.queued)
    assert client.counts == Counts(accepted=1, duplicates=1)


def test_numpy_values_and_times_keep_their_meaning(server, client, model):
    class Timestamp(datetime):
        pass

    day = datetime.now(UTC).replace(hour=12, tzinfo=None) - timedelta(3)
    times = [day, day.date(), Timestamp.fromisoformat(day.isoformat()), day.replace(tzinfo=UTC)]
    times += [np.datetime64(day, unit) for unit in ("D", "s", "ns")]
    scores = [np.float32(0.5), np.float64(0.6), np.int64(1), np.array(0.7), Decimal("0.8"), 1, "1"]
    for at, score in zip(times, scores, strict=True):
        client.observe(
            model=np.str_(model), id=uuid4(), score=score, label=np.True_, meta={"at": at}
        )
    assert client.flush(LONG)
    assert on_day(server, model, day)["confusion"]["tp"] == 7


CIRCULAR = []
CIRCULAR.append(CIRCULAR)


class Odd(Exception):
    def tolist(self):
        raise self

    def __repr__(self):
        raise self


@pytest.mark.parametrize(
    "score",
    [
        object(),
        CIRCULAR,
        b"1",
        10**5000,
        1j,
        np.longdouble(1),
        np.ones(2),
        "\ud800",
        np.nan,
        Odd(),
        pd.Series([0.1, 0.2]),
        pd.DataFrame([0.1]),
        pl.Series([0.1]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_bad_value_costs_only_its_own_event(client, model, caplog, score):
    for number, value in enumerate([0.1, score, 0.9]):
        client.observe(model=model, id=number, score=value, label=1, self="any field name")
    assert client.close(LONG)
    assert client.counts == Counts(accepted=2, rejected=1)
    wait_for(lambda: "rejected 1 event" in caplog.text)


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        (pd.NA, None),
        (pd.NaT, None),
        (np.float32(0.7), 0.7),
        (np.array(0.7, np.float16), 0.7),
        (np.array([[0.7, 1e-30]], np.float32), [[0.7, 1e-30]]),
        (np.float64(np.float32(0.7)), 0.699999988079071),
        (pd.Series([0.7, None], dtype="Float32"), [0.7, None]),
        (pl.Series([0.7, None], dtype=pl.Float32), [0.7, None]),
    ],
)
def test_a_value_goes_out_as_it_is_written(value, sent):
    assert json.loads(as_line(copied({"x": value}), None, 0)) == {"x": sent}


def test_what_pandas_marks_as_missing_is_absent(server, client, model):
    client.observe(model=model, score=0.9, label=pd.NA, id=pd.NA, meta={"at": pd.NaT})
    client.observe(model=model, score=0.9, label=pd.Series([1, 0]))
    assert client.flush(LONG)
    assert client.counts == Counts(accepted=1, rejected=1)


@pytest.mark.parametrize(
    ("field", "event", "stamped"),
    [
        ("timestamp", {"TimeStamp": 5}, False),
        ("scored_at", {"Scored At": 5, 7: 1}, False),
        ("meta.at", {"Meta.At": 5}, False),
        ("outputs.1.time", {"Outputs": ({}, {"Time": 5})}, False),
        ("outputs.1.time", {"outputs": [{"time": 5}]}, True),
        ("meta.at", {"meta": "at"}, True),
        ("timestamp", {"Timestamp": " ", "timestamp": np.nan}, True),
    ],
)
def test_a_stamp_never_hides_a_time_that_the_event_has(field, event, stamped):
    assert (json.loads(as_line(copied(event), field, 9)).get(field) == 9) == stamped


def test_changing_a_value_after_observe_does_not_change_the_event(server, client, model):
    score = np.array(0.9)
    client.observe(model=model, score=score, label=1)
    score[()] = 0.1
    assert client.flush(LONG)
    assert total(server, model)["confusion"]["tp"] == 1


def test_an_event_has_the_time_of_observe_under_the_monitors_name_for_it(
    server, client, model, monkeypatch
):
    then = datetime.now(UTC) - timedelta(3)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", then.timestamp)
        for more in ({}, {"meta": {"at": None}}):
            client.observe(model=model, score=0.9, label=1, **more)
    assert client.flush(LONG)
    assert on_day(server, model, then)["positives"] == 2


def test_a_lost_answer_does_not_count_events_twice(server, client, model, monkeypatch):
    post, answers = Connection.post_events, []

    def lose_the_first_answer(*arguments):
        answers.append(post(*arguments))
        if len(answers) == 1:
            raise Unreachable("cut off")
        return answers[-1]

    monkeypatch.setattr(Connection, "post_events", lose_the_first_answer)
    client.observe(model=model, score=0.9, label=1)
    assert client.flush(LONG)
    assert (len(answers), total(server, model)["positives"]) == (2, 1)


def test_a_batch_that_is_too_large_is_split_and_only_a_giant_event_is_lost(client, model, caplog):
    for number in range(200):
        client.observe(model=model, score=0.5, note="x" * (5_000_000 if number == 77 else 1000))
    assert client.close(LONG)
    assert client.counts == Counts(accepted=199, rejected=1)
    wait_for(lambda: "request_bytes" in caplog.text)


@pytest.mark.usefixtures("frozen")
def test_a_silent_monitor_holds_nobody_up_and_every_loss_is_counted(server, model, caplog):
    client = Client(server.url, max_queue=10)
    for _ in range(1000):
        client.observe(model=model, score=0.5)
    assert not client.flush(0.01)
    assert client.counts == Counts(queued=10, dropped=990)
    assert not client.close(0.01)
    client.observe(model=model, score=0.5)
    assert client.counts == Counts(dropped=1001)
    assert [record.args[:2] for record in caplog.records] == [("dropped", 1000), ("dropped", 1)]


@pytest.mark.slow
def test_events_outlast_a_refused_token_and_an_outage(serve, caplog):
    server = serve(env={"STREAMEVAL_TOKEN": "the-older-token-0123"})
    kept, closed = (Client(server.url, token="the-newer-token-0123") for _ in range(2))
    for client in (kept, closed):
        client.observe(score=0.9, label=1)
    assert not closed.close(10 * LONG)  # waiting does not mend a refusal
    assert closed.counts == Counts(dropped=1)
    wait_for(lambda: "token" in caplog.text)  # the sending thread logs it
    assert "token-0123" not in caplog.text
    server.stop(signal.SIGKILL)
    assert not kept.flush(0.1)
    server.env = {"STREAMEVAL_TOKEN": "the-newer-token-0123"}
    server.start()
    assert kept.close(LONG)
    assert kept.counts == Counts(accepted=1)


def test_a_forgotten_client_sends_its_events_and_ends_its_thread(server, model):
    before = set(threading.enumerate())
    client = Client(server.url)
    client.observe(model=model, score=0.9, label=1)
    (thread,) = set(threading.enumerate()) - before
    del client
    gc.collect()
    thread.join(LONG)
    assert not thread.is_alive()
    assert total(server, model)["positives"] == 1


FAMILY = """
import multiprocessing, os, sys
from streameval import Client

client = Client()

def observe(count):
    for _ in range(count):
        client.observe(model=sys.argv[1], score=0.9, label=1)

if __name__ == "__main__":
    observe(1)
    if not (pid := os.fork()):
        observe(10)
        sys.exit()
    for method, count in ("fork", 100), ("spawn", 1000):
        child = multiprocessing.get_context(method).Process(target=observe, args=(count,))
        child.start()
        child.join()
    os.waitpid(pid, 0)
    observe(1)
    print(*{name.partition(".")[0] for name in sys.modules})
"""


def test_each_process_sends_its_own_events_at_exit_and_loads_nothing_heavy(server, model, tmp_path):
    (tmp_path / "family.py").write_text(FAMILY)
    loaded = set(python(server, tmp_path / "family.py", model).split())
    assert total(server, model)["positives"] == 1112
    assert "httpx" in loaded
    assert not loaded & {
        "numpy",
        "pandas",
        "polars",
        "scipy",
        "river",
        "starlette",
        "uvicorn",
        "yaml",
    }


def test_the_thread_imports_nothing_that_a_fork_could_leave_half_loaded(server):
    program = """
import sys, streameval
client, before = streameval.Client(), set(sys.modules)
client.observe(score=0.5)
print(client.flush(60), *set(sys.modules) - before)
"""
    assert python(server, "-c", program) == "True\n"


@pytest.mark.usefixtures("frozen")
def test_a_process_can_exit_while_the_monitor_is_silent(server):
    program = """
import logging, sys, streameval.client
logging.basicConfig(stream=sys.stdout)
streameval.client.outbox.WAIT_SECONDS = 3600
streameval.Client().observe(score=0.5)
"""
    assert "dropped 1 event" in python(server, "-c", program)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "ftp://127.0.0.1"}, "not an address"),
        ({"max_queue": 0}, "max_queue is 0"),
        ({"exit_timeout": -1}, "exit_timeout is -1"),
    ],
)
def test_bad_settings_raise_when_the_client_is_made(options, message):
    with pytest.raises(StreamevalError, match=message):
        Client(**options)


def test_the_example_joins_its_labels(server):
    assert "accepted=4000" in python(server, ROOT / "examples/send_with_client.py")
    result = total(server, "credit")
    assert result["positives"] + result["negatives"] == 2000


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_one_of_two_monitors_that_is_dead_or_hangs_delays_nothing_and_catches_up(fault, serve):
    first, second = serve(), serve()
    with Client(f"{first.url}, {second.url}") as client:
        client.observe(id=1, score=0.5)
        assert client.flush(60)
        first.stop(fault) if fault == signal.SIGKILL else first.process.send_signal(fault)
        client.observe(id=1, label=1)
        assert not client.flush(float("inf"))
        assert [it.queued for it in client.counts_by_url.values()] == [1, 0]
        first.start() if fault == signal.SIGKILL else first.process.send_signal(signal.SIGCONT)
        wait_for(client.flush)
        assert client.counts.accepted == 4
    exports = [
        it.http.get("/api/v1/export?model=default&format=csv").text for it in (first, second)
    ]
    ours, theirs = (next(csv.DictReader(text.splitlines())) for text in exports)
    assert (ours["label"], ours["timestamp"]) == (theirs["label"], theirs["timestamp"]) != ("", "")


def test_closing_waits_for_the_one_of_two_that_is_restarting(serve):
    first, second = serve(), serve()
    first.stop()
    client = Client([first.url, second.url])
    client.observe(score=0.5)
    (starting := threading.Thread(target=first.start)).start()
    assert (client.close(60), client.counts.accepted) == (True, 2)
    starting.join()


def test_one_address_twice_is_refused():
    with pytest.raises(StreamevalError, match="twice"):
        Client(["127.0.0.1:1", "http://127.0.0.1:1/"])

import signal
import socket
import subprocess

import pytest

from streameval.cli import sender
from streameval.cli.options import FileFlags
from streameval.connection import Connection
from streameval.errors import StreamevalError, Unreachable
from tests.programs import STREAMEVAL, Server, environment, run, wait_for
from tests.server.asking import PAIR, counts, refusal

CONFIG = """
evaluate_every: 200ms
limits: {request_bytes: 2000}
fields: {score: out.p, label: outcome, weight: null}
defaults: {segments: [channel]}
models:
  loans: {positive: [default], negative: [repaid]}
  fraud: {positive: [fraud], negative: "*"}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    shared = Server(tmp_path_factory.mktemp("send"), CONFIG).start()
    yield shared
    shared.stop(signal.SIGKILL)


@pytest.fixture
def send(server, tmp_path):
    """In this process, which saves starting a command."""

    def call(text, model, rate=None, connection=None, **flags):
        (path := tmp_path / "events").write_text(text)
        connection = connection or Connection(server.url)
        flags = FileFlags(**flags, score="p", model=model)
        sender.Sender(connection, flags, rate, False).send(str(path))

    return call


def test_a_file_goes_out_in_the_monitors_names_and_spellings(server, tmp_path):
    (tmp_path / "a.csv").write_text(
        "Exported today\n\nP,Status,Channel,Note\n"
        '0.9,bad,web,"two\nlines"\n0.2,good,shop,\n\n0.4,default,web,\nx,good,web,\n0.5,,web,\n'
    )
    flags = "--score P --label Status --positive bad --negative good --model loans --backfill"
    finished = run("send", "a.csv", *flags.split(), "--url", server.url, cwd=tmp_path)
    assert (finished.returncode, finished.stdout.partition("@")[0]) == (
        0,
        "3 accepted, 0 duplicates, 2 rejected, 3 skipped\nbatch a.csv",
    )
    assert "label_unknown (line 8): Status 'default' is neither positive (bad)" in finished.stderr
    assert "score_not_finite (line 9)" in finished.stderr
    assert (counts(server, "loans"), counts(server, "loans", "recent")) == ((1, 1, 1), (0, 0, 0))
    parts = server.report(model="loans", window="all")["results"][1:]
    assert {part["segment"]["value"]: part["positives"] for part in parts} == {"web": 1, "shop": 0}


def test_one_positive_flag_is_respelt_for_each_rows_own_model(server, send):
    rows = "model,p,y\nfraud,0.9,B\nfraud,0.1,G\n,0.8,B\n,0.7,B\n,0.2,G\n"
    send(rows, "respelt", label="y", positive=["B"])
    assert (counts(server, "fraud"), counts(server, "respelt")) == ((1, 1, 0), (2, 1, 0))


def test_lines_stay_true_when_a_file_is_split_to_fit_the_limit(server, send, capsys):
    lines = ['{"p": 0.5, "outcome": 1}'] * 500
    lines[9], lines[99], lines[449] = "", "oops", '{"p": NaN}'
    send("\n".join(lines), "split")
    said = capsys.readouterr().err
    assert "malformed (line 100)" in said
    assert "score_not_finite (line 450)" in said
    assert counts(server, "split") == (497, 0, 0)


def test_a_rate_spreads_the_rows_over_time(server, send, monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds
            moments.append(self.now)

    moments = []
    monkeypatch.setattr(sender, "time", Clock())
    send("p,outcome\n" + "0.5,1\n" * 10, "paced", rate=5)
    assert moments == pytest.approx([n / 5 for n in range(1, 11)])
    assert counts(server, "paced")[0] == 10


def test_a_request_whose_answer_was_lost_counts_once(server, send):
    class Lossy(Connection):
        answers = 0

        def post_events(self, *arguments, **query):
            receipt = super().post_events(*arguments, **query)
            self.answers += 1
            if self.answers == 1:
                raise Unreachable("the line went dead")
            return receipt

    send("p,outcome\n0.5,1\n", "lossy", connection=(lossy := Lossy(server.url)))
    assert (lossy.answers, counts(server, "lossy")) == (2, (1, 0, 0))


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ("p,outcome\n0.1,paid\n0.9,lost\n", {}, "'paid', 'lost'.*--positive"),
        ("p,outcome\n0.1,a\n0.5,b\n0.9,c\n", {"positive": ["a"]}, "--negative"),
        ("p,outcome\n", {}, "no event was accepted"),
        ("p,outcome\n0.1,0\n", {"label": "outcom"}, "did you mean 'outcome'"),
        ("p,w\n0.1,2\n", {"weight": "w"}, "reads no weight"),
        ("p\n0.1\n", {"threshold": 0.3}, "threshold: 0.3"),
        ("p\n0.1\n", {"lower_is_positive": True}, "higher_is_positive: false"),
        ("p,shop\n0.1,a\n", {"segment": ["shop"]}, "segments:"),
    ],
)
def test_what_cannot_be_sent_as_meant_is_refused_with_the_mend(server, send, text, flags, words):
    with pytest.raises(StreamevalError, match=words):
        send(text, "refused", **flags)
    assert server.http.get("/api/v1/report?model=refused").status_code == 404


@pytest.mark.slow
def test_a_pipe_is_sent_as_it_comes_and_across_a_restart(serve):
    server = serve()
    command = [*STREAMEVAL, "send", "-", "--url", server.url]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(command, env=environment(), text=True, **pipes)
    try:
        print(PAIR, file=process.stdin, flush=True)
        wait_for(lambda: server.report()["results"])
        server.stop(signal.SIGKILL)
        print(PAIR, file=process.stdin, flush=True)
        assert "Retrying" in process.stderr.readline()
        server.start()
        said = process.communicate(timeout=60)[0]
        assert said.startswith("4 accepted, 0 duplicates, 0 rejected, 2 skipped\nbatch stdin@")
    finally:
        process.kill()
    assert counts(server) == (2, 2, 0)


@pytest.mark.slow
def test_an_unreachable_monitor_is_one_line_without_the_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        line = refusal(run("send", "-", "--url", f"http://me:secret@{address}", stdin=PAIR))
    assert f"cannot reach http://{address}" in line
    assert "secret" not in line


def test_rows_that_a_later_request_joins_no_longer_wait(send, capsys, monkeypatch):
    monkeypatch.setattr(sender, "_ROWS", 3)
    rows = [f"{n},0.5," for n in range(7)] + [f"{n}.0,,1" for n in range(2, 10)] + ["2,,0"]
    send("\n".join(["id,p,outcome", *rows]), "halves")
    assert capsys.readouterr().out.splitlines()[:2] == [
        "16 accepted, 0 duplicates, 0 rejected, 0 skipped",
        "5 joined, 1 corrected, 5 waiting",
    ]


def test_a_file_with_no_score_says_so_as_does_the_page(server, cli):
    flags = "--url", server.url, "--model", "scoreless"
    outcome = cli("send", "f", *flags, f="id,prob,outcome\n1,0.5,1\n2,0.4,0\n")
    assert "0 joined, 0 corrected, 2 waiting" in outcome.out
    assert "No row had a score in 'out.p'" in outcome.err
    assert "--model" not in outcome.err
    assert "no row has had a score" in server.http.get("/?model=scoreless").text
    wait_for(lambda: "No row has had a score" in server.http.get("/").text)


def test_times_go_out_in_the_zone_of_the_senders_configuration(server, send, tmp_path):
    (config := tmp_path / "own.yaml").write_text("timezone: Europe/Oslo")
    send("p,timestamp\n0.5,2026-07-01 12:00\n", "zoned", config=config)
    (result, _) = server.report(model="zoned", window="all")["results"]
    assert result["start"] == "2026-07-01T10:00:00Z"


def test_labels_sent_with_no_model_come_with_the_way_back(serve, cli):
    server = serve()
    said = cli("send", "f", "--url", server.url, f="id,label\n1,1\n").err
    command = said.partition("its name in --model. `streameval ")[2].partition("`")[0]
    assert cli(*command.split()).status == 0
    assert server.http.get("/api/v1/report").json()["results"] == []

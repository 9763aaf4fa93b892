"""Messages from the real program."""

import csv
import json
import resource
import signal
from contextlib import closing

import pytest

from streameval import Monitor
from tests.monitor.rig import with_ks
from tests.notify.receiving import Mailbox, Webhook
from tests.programs import free_port, run, wait_for
from tests.server.asking import gauge

SECRET = "s3cr3t-t0ken"
BROKEN = json.dumps(with_ks(0.05))


def config(*urls, wait="0s", more=""):
    listed = ", ".join(f'{{url: "{url}", wait: {wait}}}' for url in urls)
    return f"evaluate_every: 100ms\nnotify: [{listed}]\n{more}"


@pytest.mark.slow
def test_mail_and_a_webhook_hear_though_another_receiver_hangs(serve, webhook):
    with closing(Mailbox()) as mail, closing(Webhook()) as stuck:
        stuck.awake.clear()
        urls = f"json://{stuck.address}/?rto=600", mail.url, f"json://{webhook.address}"
        server = serve(config(*urls, more=f"heartbeat: http://{webhook.address}/beat"))
        server.post(BROKEN, model="信用\nBcc: x@example.com")
        (letter,) = wait_for(lambda: webhook.got and stuck.calls and mail.got)
        assert letter["Subject"] == webhook.titles[0]
        assert letter["Subject"].startswith("CRITICAL: 信用")
        assert (letter["Bcc"], letter.get_content_type()) == (None, "text/plain")
        assert "KS is 0.05" in letter.get_content()
        wait_for(lambda: gauge(server, "notify_waiting", receiver="json-2") == 0)
        assert gauge(server, "notify_waiting", receiver="json") == 1
        assert webhook.calls.count("/beat") == 1


@pytest.mark.slow
def test_a_message_survives_a_kill_and_its_secret_is_nowhere(serve, webhook):
    webhook.status, url = 500, f"{webhook.address}/{SECRET}"
    env = {"HOOK": f"json://user:{SECRET}@{url}", "BEAT": f"http://{url}"}
    server = serve(config("${HOOK}", more='heartbeat: "${BEAT}"'), env=env)
    server.post(BROKEN, model="=credit")
    wait_for(lambda: gauge(server, "notify_failing", receiver="json"))
    wait_for(lambda: gauge(server, "heartbeat_failing"))
    paths = "/", "/?model==credit", "/metrics", "/api/v1/alerts", "/api/v1/schema"
    seen = [server.http.get(path).raise_for_status().content for path in paths]
    server.stop(signal.SIGKILL)
    seen += (each.read_bytes() for each in server.folder.rglob("*") if each.is_file())
    assert not any(SECRET.encode() in each for each in seen)

    webhook.status = 200
    server.start()
    assert wait_for(lambda: webhook.titles) == ["CRITICAL: =credit: KS too low"]
    wait_for(lambda: '"sent"' in server.http.get("/api/v1/alerts").text)
    (row,) = csv.DictReader(run("alerts", "--url", server.url, "--csv").stdout.splitlines())
    assert (row["model"], row["level"], row["limit"]) == ("'=credit", "critical", "0.2")
    assert (float(row["value"]), row["deliveries"][:9]) == (pytest.approx(0.05), "json sent")
    assert "json: sent" in run("alerts", "--url", server.url, "--from", "2020-01-01").stdout
    assert server.http.get("/api/v1/alerts?to=2020-01-01").json() == {"alerts": []}
    assert server.http.get("/api/v1/alerts?model=credit").status_code == 404
    assert run("report", "--url", server.url, "--check").returncode == 1


@pytest.mark.slow
def test_a_full_disk_is_told_from_memory_and_recorded_afterwards(serve, webhook):
    server = serve(config(f"json://{webhook.address}", more="external_url: https://m.example/se"))
    assert run("report", "--url", server.url, "--check").returncode == 3  # no event yet
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, -1))
    assert server.post(BROKEN).status_code == 503
    (title,) = wait_for(lambda: webhook.titles)
    assert title == "CRITICAL: The monitor at m.example/se: state not writable"
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
    assert server.post('{"score": 1}').status_code == 200
    wait_for(lambda: webhook.titles[1:])
    assert webhook.titles[1] == "RECOVERED: The monitor at m.example/se (was: state not writable)"
    server.stop(signal.SIGKILL)
    record = server.start().http.get("/api/v1/alerts").json()["alerts"]
    assert [each["severity"] for each in record] == ["critical", None]


@pytest.mark.slow
def test_a_reload_brings_in_a_receiver_or_is_refused_whole(serve, webhook):
    server = serve("evaluate_every: 100ms")
    server.post(BROKEN)
    for url, word in (
        ("${UNSET}", "UNSET is not set"),
        (f"json://{webhook.address}", "was reloaded"),
    ):
        server.config.write_text(config(url))
        server.process.send_signal(signal.SIGHUP)
        wait_for(lambda word=word: word in server.log)
    assert wait_for(lambda: webhook.titles) == ["CRITICAL: default: KS too low"]


def test_the_trial_says_which_receiver_fails(tmp_path, webhook):
    dead = f"json://127.0.0.1:{free_port()}/{SECRET}"
    (tmp_path / "config.yaml").write_text(config(dead, f"json://{webhook.address}"))
    done = run("notify", "--test", cwd=tmp_path)
    assert (done.returncode, done.stderr, webhook.titles) == (1, "", ["TEST: streameval"])
    assert done.stdout.splitlines() == [
        "json: failed: it is out of reach, or refused the message",
        "json-2: sent",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"notify: [slack://{SECRET}]", "notify[0].url: Apprise cannot use"),
        (f"notify: ['https://[{SECRET}']", "notify[0].url: Apprise cannot use"),
        (f"notify: [{{slack://{SECRET}}}]", "unknown key"),
        (f"heartbeat: file:///{SECRET}", "heartbeat: give an address"),
    ],
)
def test_a_bad_address_stops_the_start_and_is_not_repeated(tmp_path, text, cause):
    (tmp_path / "config.yaml").write_text(text)
    done = run("serve", "--listen", "127.0.0.1:0", cwd=tmp_path)
    assert (done.returncode, cause in done.stderr, SECRET in done.stderr) == (2, True, False)


def test_the_library_judges_and_owes_no_message():
    monitor = Monitor({"notify": [{"url": "${UNSET}"}]})
    monitor.observe_many(with_ks(0.05))
    assert monitor.report().results[0].alerts
    assert [each.deliveries for each in monitor._engine.alert_log.listed(None)] == [[]]

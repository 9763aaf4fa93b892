import signal
import ssl

import httpx
import pytest
import trustme

from streameval.config import parse
from streameval.errors import StreamevalError
from streameval.server.access import require_protection
from streameval.server.tokens import Tokens
from tests.programs import Server, run
from tests.server.asking import PAIR, counts, refusal

TOKEN = "sésame-0123456789"
ROUTES = [
    ("POST", "/api/v1/events"),
    ("DELETE", "/api/v1/models/default"),
    ("GET", "/metrics"),
    ("GET", "/"),
    *(("GET", f"/api/v1/{name}") for name in ("report", "reference", "rejections", "schema")),
]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """With a token and TLS."""
    folder, authority = tmp_path_factory.mktemp("guarded"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "a.pem")
    server = Server(folder, "tls: {cert: a.pem, key: a.pem}", {"STREAMEVAL_TOKEN": TOKEN}).start()
    yield server
    server.stop(signal.SIGKILL)


def bearer(token):
    return {b"Authorization": f"Bearer {token}".encode()}


def test_all_but_the_probes_need_the_token_and_it_reaches_no_log(guarded):
    for headers in ({}, bearer(TOKEN[:-1]), bearer(TOKEN + "0"), {"Authorization": "Basic %"}):
        for method, path in ROUTES:
            response = guarded.http.request(method, path, headers=headers, params={"token": TOKEN})
            assert response.status_code == 401
            assert response.headers["WWW-Authenticate"].startswith("Basic")
    assert [guarded.http.get(f"/-/{each}").text for each in ("healthy", "ready")] == ["ok\n"] * 2
    assert "0123456789" not in guarded.log


def test_the_token_is_taken_as_bearer_or_password_under_any_host_name(guarded):
    headers = {**bearer(TOKEN), "Host": "any.example"}
    assert guarded.http.get("/metrics", headers=headers).status_code == 200
    assert guarded.http.get("/metrics", auth=("anyone", TOKEN)).status_code == 200


def test_a_browser_that_holds_the_password_still_cannot_act_for_another_site(guarded):
    headers = {"Origin": "https://other.example"}
    assert guarded.http.post("/api/v1/events", auth=("", TOKEN), headers=headers).status_code == 403


def test_tls_presents_the_certificate_and_plain_http_gets_nothing(guarded):
    trust = ssl.create_default_context(cafile=guarded.folder / "ca.pem")
    assert httpx.get(f"{guarded.url}/-/ready", verify=trust).status_code == 200
    with pytest.raises(httpx.TransportError):
        httpx.get(f"http://127.0.0.1:{guarded.port}/-/ready")


@pytest.mark.slow
def test_commands_need_both_trust_and_the_token_and_say_which_is_missing(guarded):
    trust, token = {"SSL_CERT_FILE": str(guarded.folder / "ca.pem")}, {"STREAMEVAL_TOKEN": TOKEN}

    def send(env):
        return run("send", "-", "--url", guarded.url, stdin=PAIR, env=env)

    assert "SSL_CERT_FILE" in refusal(send(token))
    assert "STREAMEVAL_TOKEN" in refusal(send(trust))
    assert send(trust | token).stdout.startswith("2 accepted")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Host": "[broken"},
    ],
)
def test_another_site_can_neither_write_nor_read(server, headers):
    for method, path in ROUTES:
        response = server.http.request(method, path, headers=headers)
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers


@pytest.mark.parametrize("host", ["localhost:80", "[::1]:80", "monitor.EXAMPLE"])
def test_the_monitors_own_page_can_write_under_each_of_its_names(server, model, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    server.http.post(f"/api/v1/events?model={model}", content=PAIR, headers=headers)
    assert counts(server, model) == (1, 1, 0)


def test_a_link_from_another_site_may_open_the_page_but_not_frame_it(server):
    def refused(path, use):
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": use}
        return server.http.get(path, headers=headers).status_code == 403

    assert not refused("/", "document")
    assert refused("/", "iframe")
    assert refused("/metrics", "document")


@pytest.mark.parametrize("listen", ["0.0.0.0:80", "[::]:80", "monitor.example:80"])
def test_an_address_beyond_loopback_needs_a_token_or_consent(listen):
    with pytest.raises(StreamevalError, match="STREAMEVAL_TOKEN"):
        require_protection(parse({"listen": listen}), Tokens(parse({})))
    guarded = parse({"listen": listen, "tokens": [{"name": "a", "secret": TOKEN, "can": "read"}]})
    require_protection(guarded, Tokens(guarded))
    require_protection(parse({"listen": listen, "allow_anonymous": True}), Tokens(parse({})))

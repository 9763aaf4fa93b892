"""Proxy variables. Every connection goes to a server on loopback that the test has started."""

import os
import socket
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from streameval import Client
from streameval.connection import Connection


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        # A proxy is asked for a whole address, and a monitor for a path.
        self.wfile.write(b'"direct"' if self.path.startswith("/") else b'"proxy"')

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def address():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.server_address
        server.shutdown()


@pytest.fixture
def route(address, monkeypatch):
    """How a request travels. Whatever host it is meant for, the test's server gets it."""
    connect = socket.create_connection
    monkeypatch.setattr(socket, "create_connection", lambda *_, **__: connect(address))
    monkeypatch.setitem(sys.modules, "socksio", None)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    def route(host, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        Client(f"http://{host}:8642").close()
        connection = Connection(f"http://{host}:8642")
        try:
            return connection.call("GET", "/", str)
        finally:
            connection.close()

    return route


@pytest.mark.parametrize(
    "host",
    [
        "127.0.0.1",
        "127.8.9.1",
        "127.1",
        "LocalHost.",
        "a.localhost",
        "0.0.0.0",
        "[::1]",
        "[::ffff:127.0.0.1]",
    ],
)
def test_loopback_goes_direct(route, host):
    assert route(host, HTTP_PROXY="http://proxy.test", ALL_PROXY="socks5://proxy.test") == "direct"


@pytest.mark.parametrize("name", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
def test_a_remote_monitor_is_reached_through_the_proxy(route, name):
    odd = {"NO_PROXY": "fd00::/8,[,a:b:c,*:x,,é..,<local>,.", "HTTPS_PROXY": "ftp://["}
    assert route("monitor.test", **{name: "me:secret@proxy.test:3128"}, **odd) == "proxy"


@pytest.mark.parametrize(
    ("host", "exempt", "other"),
    [
        ("monitor.test", "*", ""),
        ("a.monitor.test", "x, Monitor.test", "nitor.test"),
        ("a.monitor.test", ".monitor.test", ".a.monitor"),
        ("a.monitor.test", "*.monitor.test", "*.other.test"),
        ("monitor.test", "http://monitor.test:8642", "monitor.test:80"),
        ("192.0.2.7", "192.0.2.0/24", "198.51.100.0/24"),
        ("192.0.2.7", "192.0.2.7:8642", "fd00::/8"),
        ("[2001:db8::7]", "2001:db8::/32", "192.0.2.0/24"),
        ("[2001:db8::7]", "[2001:db8::7]:8642", "2001:db8::8"),
    ],
)
def test_no_proxy_exempts_just_the_hosts_that_it_names(route, host, exempt, other):
    assert route(host, HTTP_PROXY="proxy.test", NO_PROXY=exempt) == "direct"
    assert route(host, HTTP_PROXY="proxy.test", NO_PROXY=other) == "proxy"


@pytest.mark.parametrize(
    "proxy",
    [
        "socks5://me:secret@proxy.test",
        "socks://proxy.test",
        "http://",
        "[",
        "a:b",
        "a..test",
        "proxy.test:99999",
        "\udcff",
    ],
    ids=ascii,
)
def test_a_proxy_that_cannot_be_used_is_named_and_left_out(route, proxy, caplog):
    assert route("monitor.test", ALL_PROXY=proxy) == "direct"
    assert "ALL_PROXY cannot be used" in caplog.text
    assert "secret" not in caplog.text

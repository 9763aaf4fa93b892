"""The page behind nginx, with TLS and a token, under a path of its own."""

import json
import socket
import subprocess
from contextlib import suppress

import pytest
import trustme
from playwright.sync_api import expect

from tests.monitor.rig import with_ks
from tests.programs import free_port, program, wait_for

NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
  uwsgi_temp_path .; scgi_temp_path .;
  server {
    listen 127.0.0.1:%d ssl;
    ssl_certificate own.pem; ssl_certificate_key own.pem;
    location /tools/streameval/ { proxy_pass http://127.0.0.1:%d/; }
  }
}
"""


@pytest.fixture
def proxied(serve, tmp_path):
    url = f"https://127.0.0.1:{(port := free_port())}/tools/streameval"
    server = serve(f"evaluate_every: 200ms\nexternal_url: {url}", env={"STREAMEVAL_TOKEN": "first"})
    certificate = trustme.CA().issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "own.pem")
    (tmp_path / "nginx.conf").write_text(NGINX % (port, server.port))

    def listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(
        [program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "log"]
    ) as nginx:
        try:
            wait_for(listening)
            yield server, url
        finally:
            nginx.kill()


@pytest.mark.slow
def test_sign_in_refresh_and_a_changed_token(proxied, browser):
    server, url = proxied

    def signed_in(password):
        credentials = {"username": "anyone", "password": password}
        page = browser.new_context(
            ignore_https_errors=True, http_credentials=credentials
        ).new_page()
        page.goto(f"{url}/")
        return page

    expect(signed_in("wrong").locator("body")).to_contain_text("token as the password")
    page = signed_in("first")
    expect(page.locator("pre")).to_contain_text(f"curl {url}/api/v1/events")
    server.http.headers["Authorization"] = "Bearer first"
    server.post(json.dumps(with_ks(0.05)))
    page.get_by_role("link", name="default").click()
    expect(page.locator("[data-kind=roc] path.js-line").first).to_be_attached()
    server.post(json.dumps(with_ks(0.9)))
    expect(page.locator(".summary")).to_contain_text("400 positives")
    assert page.url.startswith(f"{url}/?model=default")

    server.stop()
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    server.env = {"STREAMEVAL_TOKEN": "second"}
    server.start()
    expect(page.get_by_role("alert")).to_contain_text("Sign in again")

"""The caller's side of the HTTP API."""

from __future__ import annotations

import logging
import os
import re
import socket
import ssl
from contextlib import closing, suppress
from ipaddress import IPv4Address, IPv6Address, ip_network
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote
from urllib.request import getproxies
from zoneinfo import ZoneInfo

import httpx
import msgspec

from .errors import NotFound, StreamevalError, TooLarge, Unreachable, shown

T = TypeVar("T")

_PASSING = (408, 429, 500, 502, 503, 504)
log = logging.getLogger("streameval.client")


class Connection:
    def __init__(self, url: str, token: str | None = None, timeout: float = 60) -> None:
        token = (token or os.environ.get("STREAMEVAL_TOKEN", "")).strip()
        if not token.isprintable():
            raise StreamevalError("the token holds a line break or another control character")
        if re.search(r",\s*https?://", url):
            raise StreamevalError("this asks one monitor: give --url, and run it for each of them")
        try:
            base = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host:
            raise StreamevalError(f"{shown(url)} is not an address like http://127.0.0.1:8642")
        self.url = str(base.copy_with(userinfo=b"")).rstrip("/")
        # Loading the system's certificates is slow, so plain HTTP gets a context with none.
        secure = base.scheme == "https"
        trust = ssl.create_default_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        proxied = _through_proxy(base, trust)
        self._route = " through the proxy, which NO_PROXY would avoid" if proxied else ""
        self._http = httpx.Client(
            base_url=base,
            headers={b"Authorization": f"Bearer {token}".encode()} if token else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 5)),
            # Given a transport, httpx leaves the proxy variables alone: it raises on many of them.
            transport=proxied or httpx.HTTPTransport(trust),
        )

    def post_events(self, kind: type[T], body: bytes, key: str, **query: object) -> T:
        """Safe to repeat with the same key."""
        headers = {"Content-Type": "application/x-ndjson", "Idempotency-Key": key}
        response = self._request("POST", "/api/v1/events", query, content=body, headers=headers)
        if response.status_code in (400, 403) and response.content.startswith(b'{"accepted"'):
            response.status_code = 200
        receipt: T = self._read(response, kind)
        return receipt

    def call(self, method: str, path: str, kind: Any, **query: object) -> Any:
        return self._read(self._request(method, path, query), kind)

    def post(self, path: str, kind: Any, content: object) -> Any:
        return self._read(self._request("POST", path, {}, json=content), kind)

    def download(self, path: str, target: Path, **query: object) -> httpx.Headers:
        """Under its own name the file is whole, or as it was before."""
        partial = target.with_name(target.name + ".partial")
        try:
            with (
                partial.open("wb") as file,
                closing(self._request("GET", path, query, stream=True)) as response,
            ):
                if response.status_code != 200:
                    response.read()
                    self._read(response, None)
                file.writelines(response.iter_bytes())
            partial.replace(target)
        except OSError as error:
            raise StreamevalError(f"cannot write {target}: {error.strerror}") from None
        except httpx.HTTPError as error:
            raise Unreachable(f"the download from {self.url} broke off ({error})") from None
        finally:
            with suppress(OSError):
                partial.unlink()
        return response.headers

    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.call("GET", "/api/v1/schema", dict)["timezone"])

    def close(self) -> None:
        self._http.close()

    def _request(
        self, method: str, path: str, query: Any, stream: bool = False, **more: Any
    ) -> httpx.Response:
        given = {name: value for name, value in query.items() if value}
        try:
            return self._http.send(
                self._http.build_request(method, path, params=given, **more), stream=stream
            )
        except httpx.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise StreamevalError(
                    f"the certificate of {self.url} is not trusted ({error}): use the name that it "
                    "is made out to, and give its authority in SSL_CERT_FILE"
                ) from None
            raise Unreachable(
                f"cannot reach {self.url}{self._route} ({str(error) or type(error).__name__}): "
                "is `streameval serve` running there?"
            ) from None

    def _read(self, response: httpx.Response, kind: Any) -> Any:
        status = response.status_code
        try:
            if status == 200:
                return msgspec.json.decode(response.content, type=kind)
            problem = msgspec.json.decode(response.content, type=dict[str, str])["error"]
        except (msgspec.DecodeError, KeyError):
            problem = f"{self.url} answered {status}, and not as streameval does: check the address"
        if status in _PASSING:
            error = Unreachable(problem)
            if (wait := response.headers.get("retry-after", "")).isdecimal():
                error.wait = min(float(wait), 30)
            raise error
        raise {404: NotFound, 413: TooLarge}.get(status, StreamevalError)(problem)


def step(name: str) -> str:
    """A name as one step of a path. Dots are escaped too, or ".." would lead a step back."""
    return quote(name, safe="", errors="replace").replace(".", "%2E")


def _through_proxy(url: httpx.URL, trust: ssl.SSLContext) -> httpx.HTTPTransport | None:
    """The way through the environment's proxy, or None to go direct."""
    proxies, host = getproxies(), url.raw_host.decode().lower().rstrip(".")
    scheme = url.scheme if url.scheme in proxies else "all"
    proxy = proxies.get(scheme, "").strip()
    port = url.port or (443 if url.scheme == "https" else 80)
    exempt = proxies.get("no", "").lower().replace(",", " ").split()
    if not proxy or _is_local(host) or any(_covers(entry, host, port) for entry in exempt):
        return None
    with suppress(httpx.InvalidURL, ValueError, ImportError):
        address = httpx.URL(proxy if "://" in proxy else f"http://{proxy}")
        # httpx lets such hosts and ports pass, and the socket then raises.
        if (
            re.fullmatch(rb"[\w.:-]+", address.host.encode("idna"))
            and 0 <= (address.port or 0) < 65536
        ):
            return httpx.HTTPTransport(trust, proxy=address)
    log.warning(  # without the value, which may hold a password
        "%s_PROXY cannot be used, so the monitor is reached directly: give an address like "
        "http://proxy:3128, or for socks5:// install httpx[socks]",
        scheme.upper(),
    )
    return None


def _is_local(host: str) -> bool:
    if address := _address(host):
        return address.is_loopback or address.is_unspecified
    return f".{host}".endswith(".localhost")


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether an entry of NO_PROXY, such as *, .example.com, db:8642 or fd00::/8, fits a host."""
    entry = entry.rpartition("://")[2].rstrip("/")
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", entry):
        if with_port[2] != str(port):
            return False
        entry = with_port[1]
    if entry == "*":
        return True
    if address := _address(host):
        with suppress(ValueError):
            return address in ip_network(re.sub(r"[][]", "", entry), strict=False)
    return f".{host}".endswith("." + entry.lstrip("*").strip("."))


def _address(host: str) -> IPv4Address | IPv6Address | None:
    """None for a name."""
    with suppress(OSError):
        return IPv4Address(socket.inet_aton(host))  # which also reads short forms like 127.1
    with suppress(ValueError):
        address = IPv6Address(host)
        return address.ipv4_mapped or address
    return None

"""The caller's side of the HTTP API."""

import os
import random
import ssl
from collections.abc import Iterator
from typing import Any

import httpx
import msgspec

from streameval.errors import NotFound, StreamevalError, TooLarge, shown
from streameval.report import Receipt

_PASSING = (408, 429, 500, 502, 503, 504)


class Unreachable(StreamevalError):
    """A fault that may pass. `wait` is how long the server asked to be left alone."""

    wait = 0.0


class Connection:
    def __init__(self, url: str, token: str | None = None, timeout: float = 60) -> None:
        token = (token or os.environ.get("STREAMEVAL_TOKEN", "")).strip()
        if not token.isprintable():
            raise StreamevalError("the token holds a line break or another control character")
        try:
            base = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host:
            raise StreamevalError(f"{shown(url)} is not an address like http://127.0.0.1:8642")
        self.url = str(base.copy_with(userinfo=b"")).rstrip("/")
        self._http = httpx.Client(
            base_url=base,
            headers={b"Authorization": f"Bearer {token}".encode()} if token else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 5)),
            # Loading the system's certificates is slow, so plain HTTP gets a context with none.
            verify=ssl.create_default_context()
            if base.scheme == "https"
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )

    def post_events(self, body: bytes, key: str, **query: object) -> Receipt:
        """Safe to repeat with the same key."""
        headers = {"Content-Type": "application/x-ndjson", "Idempotency-Key": key}
        response = self._request("POST", "/api/v1/events", query, content=body, headers=headers)
        if response.status_code == 400 and response.content.startswith(b'{"accepted"'):
            response.status_code = 200
        receipt: Receipt = self._read(response, Receipt)
        return receipt

    def call(self, method: str, path: str, kind: Any, **query: object) -> Any:
        return self._read(self._request(method, path, query), kind)

    def close(self) -> None:
        self._http.close()

    def _request(self, method: str, path: str, query: Any, **more: Any) -> httpx.Response:
        given = {name: value for name, value in query.items() if value}
        try:
            return self._http.request(method, path, params=given, **more)
        except httpx.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise StreamevalError(
                    f"the certificate of {self.url} is not trusted ({error}): use the name that it "
                    "is made out to, and give its authority in SSL_CERT_FILE"
                ) from None
            raise Unreachable(
                f"cannot reach {self.url} ({str(error) or type(error).__name__}): "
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


def pauses(longest: float = 5.0) -> Iterator[float]:
    """Waits between tries: doubling, and scattered so that many senders do not return at once."""
    pause = 0.05
    while True:
        yield pause * random.uniform(0.5, 1)
        pause = min(2 * pause, longest)

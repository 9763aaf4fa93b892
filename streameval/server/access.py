"""Who may ask: the token, and what a browser can be tricked into sending."""

import base64
import ipaddress
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from streameval.config import Config
from streameval.errors import StreamevalError, shown

PROBES = ("/-/healthy", "/-/ready")
_PAGES = ("/", "/alerts", "/batches", "/explain", "/rejections", "/runbook")
_SIGN_IN = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Sign in</title>
<meta name="viewport" content="width=device-width"><body style="font: 16px system-ui; margin: 2em">
<h1>Sign in to streameval</h1><p>Give any user name, and the monitor's token as the password.
Whoever runs the monitor has it, as STREAMEVAL_TOKEN.</p><p><a href="">Try again</a></p>"""


def require_protection(config: Config, token: str | None) -> None:
    host, _ = config.address
    address = _address(host)
    if not (
        token or config.allow_anonymous or host == "localhost" or (address and address.is_loopback)
    ):
        raise StreamevalError(
            f"anyone who can reach {config.listen} could read and write: set STREAMEVAL_TOKEN, "
            "or allow_anonymous: true"
        )


class Access:
    def __init__(self, app: ASGIApp, config: Callable[[], Config], token: str | None) -> None:
        self._app, self._config = app, config
        self._token = token.encode() if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] == "http" and scope["path"] not in PROBES:
            refusal = self._refusal(scope, dict(scope["headers"]))
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope, headers: dict[bytes, bytes]) -> Response | None:
        host = headers.get(b"host", b"localhost").decode("latin-1").lower()
        if _is_cross_site(scope, headers, host, self._config()):
            return JSONResponse({"error": "a page of another site may not use this monitor"}, 403)
        if self._token:
            if not secrets.compare_digest(_presented(headers), self._token):
                return _sign_in(headers)
        elif not _is_own_host(host, self._config()):
            problem = f"the host {shown(host)} is unknown: add it to allowed_hosts, or set a token"
            return JSONResponse({"error": problem}, 403)
        return None


def _sign_in(headers: dict[bytes, bytes]) -> Response:
    """An open page's refresh gets no challenge, which would put up a dialog every few seconds."""
    challenge = {"WWW-Authenticate": 'Basic realm="streameval", charset="UTF-8"'}
    if b"text/html" in headers.get(b"accept", b""):
        return HTMLResponse(_SIGN_IN, 401, challenge)
    problem = "give the token (STREAMEVAL_TOKEN) as a Bearer token or Basic password"
    refreshing = headers.get(b"sec-fetch-dest") == b"empty" and b"authorization" in headers
    return JSONResponse({"error": problem}, 401, None if refreshing else challenge)


def _is_cross_site(scope: Scope, headers: dict[bytes, bytes], host: str, config: Config) -> bool:
    """Following a link to the page is allowed: the linking site sees nothing of it."""
    if site := headers.get(b"sec-fetch-site"):
        is_page = scope["method"] == "GET" and scope["path"] in _PAGES
        is_link = is_page and headers.get(b"sec-fetch-dest") == b"document"
        return site not in (b"same-origin", b"none") and not is_link
    if (origin := headers.get(b"origin")) is None:
        return False
    outer = urlsplit(config.external_url).netloc.lower() if config.external_url else host
    return origin.decode("latin-1").lower().partition("://")[2] not in (host, outer)


def _presented(headers: dict[bytes, bytes]) -> bytes:
    scheme, _, value = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip() if scheme.lower() == b"bearer" else b""


def _is_own_host(host: str, config: Config) -> bool:
    """A site can point a name of its own at this address, and would then be the same origin.

    It can do that neither with a bare address nor with a name that has no dot, such as a
    container's.
    """
    if host == config.listen:
        return True
    name, is_address = _named(host)
    if name is None:
        return False
    if is_address or name == "localhost":
        return True
    known_hosts = (
        urlsplit(config.external_url or "").hostname,
        config.address[0],
        *map(str.lower, config.allowed_hosts),
    )
    return name in known_hosts or (config.allow_anonymous and "." not in name)


@lru_cache(16)
def _named(host: str) -> tuple[str | None, bool]:
    """The name in a Host header, unless that is malformed, and whether it is a bare address."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return None, False
    return name, bool(_address(name))


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(host)
    return None

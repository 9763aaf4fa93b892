"""Who is asking: the token that they present, and what a browser can be tricked into sending."""

import base64
import ipaddress
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.responses import HTMLResponse, JSONResponse, Response

from streameval.config import Config
from streameval.errors import Forbidden, StreamevalError, shown
from streameval.server.tokens import ANYONE, Caller, Tokens

Headers = dict[bytes, bytes]

_SIGN_IN = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Sign in</title>
<meta name="viewport" content="width=device-width"><body style="font: 16px system-ui; margin: 2em">
<h1>Sign in to streameval</h1><p>Give any user name, and your token as the password.
Whoever runs the monitor can give you one.</p><p><a href="">Try again</a></p>"""


def require_protection(config: Config, tokens: Tokens) -> None:
    host, _ = config.address
    address = _address(host)
    if not (
        tokens or config.allow_anonymous or host == "localhost" or (address and address.is_loopback)
    ):
        raise StreamevalError(
            f"anyone who can reach {config.listen} could read and write: set STREAMEVAL_TOKEN, "
            "tokens, or allow_anonymous: true"
        )


def identify(headers: Headers, config: Config, tokens: Tokens, *, is_page: bool) -> Caller | None:
    """None if the caller has yet to sign in."""
    host = headers.get(b"host", b"localhost").decode("latin-1").lower()
    if _is_cross_site(headers, host, config, is_page):
        raise Forbidden("a page of another site may not use this monitor")
    if tokens:
        return tokens.caller(_presented(headers))
    if not _is_own_host(host, config):
        raise Forbidden(
            f"the host {shown(host)} is unknown: add it to allowed_hosts, or set a token"
        )
    return ANYONE


def sign_in(headers: Headers) -> Response:
    """An open page's refresh gets no challenge, which would put up a dialog every few seconds."""
    challenge = {"WWW-Authenticate": 'Basic realm="streameval", charset="UTF-8"'}
    if b"text/html" in headers.get(b"accept", b""):
        return HTMLResponse(_SIGN_IN, 401, challenge)
    problem = "give a valid token (STREAMEVAL_TOKEN) as a Bearer token or Basic password"
    refreshing = headers.get(b"sec-fetch-dest") == b"empty" and b"authorization" in headers
    return JSONResponse({"error": problem}, 401, None if refreshing else challenge)


def _is_cross_site(headers: Headers, host: str, config: Config, is_page: bool) -> bool:
    """Following a link to a page is allowed: the linking site sees nothing of it."""
    if site := headers.get(b"sec-fetch-site"):
        is_link = is_page and headers.get(b"sec-fetch-dest") == b"document"
        return site not in (b"same-origin", b"none") and not is_link
    if (origin := headers.get(b"origin")) is None:
        return False
    outer = urlsplit(config.external_url).netloc.lower() if config.external_url else host
    return origin.decode("latin-1").lower().partition("://")[2] not in (host, outer)


def _presented(headers: Headers) -> bytes:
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

"""What uvicorn's HTTP protocol lacks: bounds on headers and stalls, and declining an upgrade."""

import asyncio
import socket
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from streameval.server.ingest import STALL_SECONDS

_HEADER_BYTES = 64 << 10


class Protocol(HttpToolsProtocol):
    _buffered = 0  # at most what the parser holds of headers that have not ended
    _answering: RequestResponseCycle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_if_stalled()
        # Only the kernel sees a slow reader's progress: its buffer hides megabytes of it from us.
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            transport.get_extra_info("socket").setsockopt(
                socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALL_SECONDS * 1000
            )

    def connection_lost(self, exc: Exception | None) -> None:
        """uvicorn tells only the last of pipelined requests, and the one under way would raise."""
        self.cycle = self._answering or self.cycle
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._buffered += len(data)
        while data:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                if self.scope["method"] == "CONNECT":  # an upgrade whatever its headers say
                    return self.send_400_response("this is not a proxy\n")
                data = self._without_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError:
                return self.send_400_response("this is not an HTTP/1.1 request\n")
        if self._buffered > _HEADER_BYTES:
            return self.send_400_response(f"the headers are over {_HEADER_BYTES} bytes\n")
        return self._close_if_stalled()

    def on_headers_complete(self) -> None:
        self._buffered = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._buffered = 0
        super().on_body(body)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._answering = cycle
        super()._start_asgi_task(cycle, app)

    def _should_upgrade(self) -> bool:
        """Keeps uvicorn from starting a request that is about to be parsed again."""
        return True

    def _without_upgrade(self) -> bytes:
        """Java's client offers HTTP/2 unasked, and the parser would drop that request's body."""
        lines = [b"%s %s HTTP/1.1" % (self.scope["method"].encode(), self.url)]
        lines += (b"%s: %s" % header for header in self.headers if header[0] != b"upgrade")
        self.parser = httptools.HttpRequestParser(self)
        return b"\r\n".join([*lines, b"", b""])

    def _close_if_stalled(self) -> None:
        """Once a request is under way, its route keeps the time."""
        if self.cycle is None or self.cycle.response_complete:
            self.timeout_keep_alive_task = self.loop.call_later(STALL_SECONDS, self.transport.close)
